"""The two generators of cuRAND that ptxlab has, for many threads at once, and the order of their results."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    # PyTorch's start-up would pay for the narrow types that it brings.
    from ptxlab._libraries.operations import Array

_LOW = 0xFFFFFFFF
_MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint64)
_ROUNDS = 10
_STATE_WORDS, _WEYL_STEP, _SPACING_BITS = 5, 362437, 67


class Distribution(NamedTuple):
    """It turns rows of words into rows of values, with a column for each thread."""

    words: int
    values: int
    convert: Callable[[Array], Array]


def philox(seed: int, counters: int | Array, threads: Array) -> Array:
    """Philox4x32-10: four rows of 32-bit words. It works in place, since seeded tests spend much of their time here."""
    words = np.zeros((4, len(threads)), np.uint64)
    words[0], words[1], words[2] = counters & _LOW, counters >> 32, threads
    even, odd = words[0::2], words[1::2]
    key, products = np.array([[seed & _LOW], [seed >> 32]], np.uint64), np.empty_like(even)
    for _ in range(_ROUNDS):
        np.multiply(even[::-1], _MULTIPLIERS[::-1], out=products)
        np.right_shift(products, 32, out=even)
        even ^= odd
        even ^= key
        np.bitwise_and(products, _LOW, out=odd)
        key += _KEY_STEPS
        key &= _LOW
    return words


class PhiloxSequence:
    """Its threads take turns to give four values. If a call ends among those, the next makes them anew."""

    THREADS, GROUP = 65536, 4

    def __init__(self, seed: int, offset: int) -> None:
        rounds, self._place = divmod(offset, self.THREADS * self.GROUP)
        self._seed, self._counters = seed, np.full(self.THREADS, rounds, np.uint64)
        self._counters[: self._place // self.GROUP] += 1

    def fill(self, target: Array, distribution: Distribution) -> None:
        draws = distribution.words // distribution.values
        while len(target):
            end = min(self._place + len(target), self.THREADS * self.GROUP)
            first, skipped = divmod(self._place, self.GROUP)
            threads = np.arange(first, -(-end // self.GROUP))
            words = np.vstack([philox(self._seed, self._counters[threads] + turn, threads) for turn in range(draws)])
            parts = np.split(words, len(words) // distribution.words)
            values = np.vstack([distribution.convert(part) for part in parts]).T.ravel()
            count = end - self._place
            target[:count] = values[skipped : skipped + count]
            self._counters[first : end // self.GROUP] += draws
            target, self._place = target[count:], end % (self.THREADS * self.GROUP)


def _step(state: Array) -> None:
    """Marsaglia's xorshift, on five rows."""
    oldest, newest = state[0] ^ state[0] >> 2, state[-1] ^ state[-1] << 4
    state[:-1] = state[1:]
    state[-1] = newest ^ oldest ^ oldest << 1


def _bits(state: Array) -> Array:
    return (state[:, None] >> np.arange(32, dtype=np.uint32)[:, None] & 1).reshape(_STATE_WORDS * 32, -1)


def _words(bits: Array) -> Array:
    shifted = bits.astype(np.uint32).reshape(_STATE_WORDS, 32, -1) << np.arange(32, dtype=np.uint32)[:, None]
    words: Array = shifted.sum(1, dtype=np.uint32)
    return words


@functools.cache
def _jump(power: int) -> Any:
    """A step is linear in the state's bits. This is the matrix of 2^power of them."""
    if power:
        return _jump(power - 1) @ _jump(power - 1) % 2
    basis = _words(np.eye(_STATE_WORDS * 32))
    _step(basis)
    return _bits(basis).astype(np.float32)


class XorwowSequence:
    """Its threads are 2^67 steps apart, and take turns to give one value, or one pair."""

    THREADS = 4096

    def __init__(self, seed: int, offset: int) -> None:
        low = 1099087573 * (seed & _LOW ^ 0xAAD26B49)
        high = 2591861531 * (seed >> 32 ^ 0xF7DCEFDD)
        start = [123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low]
        bits = _bits(np.array([[word & _LOW] for word in start], np.uint32)).astype(np.float32)
        steps, self._next = divmod(offset, self.THREADS)
        for power in range(steps.bit_length()):
            bits = _jump(power) @ bits % 2 if steps >> power & 1 else bits
        for power in range(self.THREADS.bit_length() - 1):
            bits = np.hstack((bits, _jump(_SPACING_BITS + power) @ bits % 2))
        self._state = _words(bits)
        self._sums = np.full(self.THREADS, 6615241 + low + high + steps * _WEYL_STEP & _LOW, np.uint32)
        self._draw(slice(self._next))

    def _draw(self, threads: slice) -> Array:
        _step(self._state[:, threads])
        self._sums[threads] += _WEYL_STEP
        words: Array = self._state[-1, threads] + self._sums[threads]
        return words

    def fill(self, target: Array, distribution: Distribution) -> None:
        while len(target):
            end = min(self._next + len(target) // distribution.values, self.THREADS)
            words = np.array([self._draw(slice(self._next, end)) for _ in range(distribution.words)], np.uint64)
            values = distribution.convert(words).T.ravel()
            target[: len(values)] = values
            target, self._next = target[len(values) :], end % self.THREADS
