"""The launches, each with the result that NumPy expects in its first argument, which starts as zeros."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from . import generated


class Job(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    inputs: tuple
    expected: np.ndarray
    tolerance: float = 1e-4
    sources: Callable[[], dict] = dict
    """By language, for a kernel that is not in kernels.cu."""

    def arguments(self):
        """Each peer has copies, aligned as a GPU's would be."""
        given = (np.zeros_like(self.expected), *self.inputs)
        return tuple(np.int32(each) if isinstance(each, int) else _aligned(each) for each in given)

    def is_met_by(self, result):
        found, expected = result.astype(float), self.expected.astype(float)
        return np.allclose(found, expected, 0, self.tolerance * np.abs(expected).max() * (result.dtype.kind != "i"))


def _aligned(array):
    spare = np.empty(array.nbytes + 256, np.uint8)
    copy = spare[-spare.ctypes.data % 256 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


_random = np.random.default_rng(0)


def _floats(*shape):
    return _random.random(shape, np.float32)


def _integers(below, count, dtype=np.int32):
    return _random.integers(0, below, count).astype(dtype)


def triad(n=1 << 22):
    b, c = _floats(2, n)
    return Job((n // 256,), (256,), (b, c, n), b + 3 * c)


def stencil(n=2048):
    x = _floats(n, n)
    inner = 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])
    return Job((n // 16, n // 16), (16, 16), (x, n), np.pad(inner, 1))


def transpose(n=2048):
    x = _floats(n, n)
    return Job((n // 32, n // 32), (32, 8), (x, n), x.T.copy(), 0)


def reduction(n=1 << 22):
    x = _floats(n // 256, 256)
    return Job((n // 256,), (256,), (x, n), x.sum(1))


def scan(n=1 << 21):
    x = _integers(1000, (n // 256, 256))
    return Job((n // 256,), (256,), (x, n), x.cumsum(1, np.int32))


def histogram(n=1 << 22):
    x = _integers(256, n, np.uint8)
    return Job((max(n >> 16, 1),), (256,), (x, n), np.bincount(x, minlength=256).astype(np.int32))


def spmv(n=1 << 17):
    starts = np.cumsum([0, *(_integers(31, n) + 1)], dtype=np.int32)
    columns, values, x = _integers(n, starts[-1]), _floats(starts[-1]), _floats(n)
    return Job((n // 128,), (128,), (starts, columns, values, x, n), np.add.reduceat(values * x[columns], starts[:-1]))


def nbody(n=4096):
    bodies, pulls = _floats(n, 4), np.zeros((n, 4), np.float32)
    for own, pull in zip(bodies, pulls, strict=True):
        apart = bodies[:, :3] - own[:3]
        pull[:3] = bodies[:, 3] * ((apart**2).sum(1) + 0.01) ** -1.5 @ apart
    return Job((n // 128,), (128,), (bodies, n), pulls)


def sort(n=1 << 19):
    x = _integers(1 << 30, (n // 256, 256))
    return Job((n // 256,), (256,), (x, n), np.sort(x))


def sgemm(n=512):
    a, b = _floats(2, n, n)
    return Job((n // 16, n // 16), (16, 16), (a, b, n), a @ b)


def collatz(n=1 << 17):
    x, lengths = np.arange(1, n + 1), np.zeros(n, np.int32)
    while (running := x != 1).any():
        lengths += running
        x = np.where(running, np.where(x % 2, 3 * x + 1, x // 2), 1)
    return Job((n // 128,), (128,), (n,), lengths)


def convolution():
    """For these sizes tinygrad chooses blocks of four threads."""
    x, weights = _floats(14, 16, 51, 51), _floats(14, 16, 3, 3)
    patches = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    grid, block, sources = generated.convolution(x.shape, weights.shape)
    return Job(
        grid, block, (x, weights), np.einsum("nchwij,ocij->nohw", patches, weights, order="C"), 1e-4, lambda: sources
    )


def attention(heads=4, length=1024):
    q, k, v = _random.standard_normal((3, heads, length, 64)).astype(np.float16)
    scores = q.astype(np.float32) @ k.astype(np.float32).mT / 8
    shares = np.tril(np.exp(scores - scores.max(2, keepdims=True)))
    expected = shares / shares.sum(2, keepdims=True) @ v.astype(np.float32)
    return Job((length // 128, heads), (128,), (q, k, v, length), expected, 2e-3, generated.attention)


def _of_learning(blocks, threads, inputs, expected, tolerance=1e-4):
    return Job((blocks,), (threads,), inputs, expected, tolerance, generated.learning)


def rmsnorm(rows=2048, width=1024):
    x, gains = _floats(rows, width).astype(np.float16), _floats(width).astype(np.float16)
    expected = x / np.sqrt((x.astype(np.float32) ** 2).mean(1, keepdims=True) + 1e-6) * gains
    return _of_learning(rows, 128, (x, gains, width // 2), expected.astype(np.float16), 2e-3)


def swiglu(n=1 << 21):
    gates, x = _floats(2, n).astype(bfloat16)
    wide = gates.astype(np.float32)
    return _of_learning(n // 256, 256, (gates, x, n), (x * wide / (1 + np.exp(-wide))).astype(bfloat16), 8e-3)


def q8_matvec(n=4096):
    matrix, x, scales = _integers(256, (n, n), np.int8), _integers(256, n, np.int8), _floats(n, n // 32).astype("f2")
    sums = (matrix * x.astype(np.int32)).reshape(n, -1, 32).sum(2)
    return _of_learning(n // 4, 128, (matrix, scales, x, n // 4), (sums * scales).sum(1).astype(np.float32))


def scatter_rows(rows=4096, width=512):
    x, targets, sums = _floats(rows, width), _integers(512, rows), np.zeros((512, width), np.float32)
    np.add.at(sums, targets, x)
    return _of_learning(rows, 128, (x, targets, width), sums)


def dropout(n=1 << 21):
    x, counter, other = _floats(n), np.arange(n, dtype=np.uint64), 0
    for round in range(5):
        high, low = np.divmod(counter * 0xD256D193, 1 << 32)
        counter, other = high ^ other ^ (42 + round * 0x9E3779B9) % (1 << 32), low
    return _of_learning(n // 256, 256, (x, n), np.where(counter < 1 << 31, 2 * x, 0), 0)


def eighth_largest(columns=16256, rows=64):
    x = _floats(rows, columns)
    return _of_learning(columns // 128, 128, (x, columns, rows), np.sort(x, 0)[-8], 0)


JOBS = {
    each.__name__: each
    for each in (
        triad,
        stencil,
        transpose,
        reduction,
        scan,
        histogram,
        spmv,
        nbody,
        sort,
        sgemm,
        collatz,
        convolution,
        attention,
        rmsnorm,
        swiglu,
        q8_matvec,
        scatter_rows,
        dropout,
        eighth_largest,
    )
}
