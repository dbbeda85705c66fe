"""cuRAND's host API. XORWOW and Philox are computed here, and the other generators are borrowed."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ptxlab._device.handles import Handle
from ptxlab._device.status import unsupported
from ptxlab._driver.abi import U32, Double, Float, Word, export
from ptxlab._libraries import borrowed, versions  # noqa: F401 - importing versions registers it
from ptxlab._libraries.elements import F32, F64, U64, Element
from ptxlab._libraries.elements import U32 as WORD
from ptxlab._libraries.failures import LibraryFailure
from ptxlab._libraries.operations import Array, DeviceArray, StreamUser, host_value
from ptxlab._libraries.sequences import Distribution, PhiloxSequence, XorwowSequence

_Sequence = PhiloxSequence | XorwowSequence
_KINDS: dict[int, type[_Sequence]] = {100: XorwowSequence, 101: XorwowSequence, 161: PhiloxSequence}
_USUAL_ORDERINGS = (100, 101)
_WRONG_KIND, _LENGTH_NOT_MULTIPLE = 103, 105
_SEED, _OFFSET = "PseudoRandomGeneratorSeed", "GeneratorOffset"
_ORDERING, _DIMENSIONS = "GeneratorOrdering", "QuasiRandomGeneratorDimensions"


class RandomGenerator(Handle):
    def __init__(self, user: StreamUser | None) -> None:
        """Without a user of streams, it fills the host's memory."""
        super().__init__()
        self.user = user

    def set(self, setting: str, value: int) -> None:
        """`setting` is what follows `curandSet`."""
        raise NotImplementedError

    def filler(self, name: str, count: int, element: Element, *parameters: Any) -> Callable[[Array], object]:
        """What puts the next values in an array. `name` is what follows `curandGenerate`."""
        raise NotImplementedError

    def generate(self, name: str, address: int, count: int, element: Element, *parameters: Any) -> None:
        fill = self.filler(name, count, element, *parameters)
        if self.user:
            self.user.submit(fill, DeviceArray("the output", address, element, (count,), (1,), is_written=True))
        else:
            fill(host_value("the output", address, element, count))


class _OwnGenerator(RandomGenerator):
    def __init__(self, kind: int, user: StreamUser | None) -> None:
        super().__init__(user)
        self._kind, self._settings = _KINDS[kind], {_SEED: 0, _OFFSET: 0}
        self._sequence: _Sequence | None = None

    def set(self, setting: str, value: int) -> None:
        if setting == _DIMENSIONS:
            raise LibraryFailure(_WRONG_KIND, "only a quasirandom generator has dimensions")
        if setting == _ORDERING and value not in _USUAL_ORDERINGS:
            raise unsupported(f"the ordering {value}: it has the default one")
        self._settings[setting], self._sequence = value, None

    def filler(self, name: str, count: int, element: Element, *parameters: Any) -> Callable[[Array], object]:
        if name == "LongLong":
            raise LibraryFailure(_WRONG_KIND, "only a quasirandom generator of 64 bits gives those")
        if name == "Poisson":
            raise unsupported("Poisson values from XORWOW or Philox")
        distribution = _distribution(name, *(each.value for each in parameters))
        if count % distribution.values and self._kind is XorwowSequence:
            raise LibraryFailure(_LENGTH_NOT_MULTIPLE, f"normal values come in pairs, and {count:,} is odd")
        sequence = self._sequence = self._sequence or self._kind(self._settings[_SEED], self._settings[_OFFSET])
        return lambda values: sequence.fill(values, distribution)


class _BorrowedGenerator(RandomGenerator):
    def __init__(self, kind: int, user: StreamUser | None) -> None:
        self._theirs = ctypes.c_void_p()
        borrowed.call("curandCreateGeneratorHost", ctypes.byref(self._theirs), kind)
        super().__init__(user)

    def close(self) -> None:
        borrowed.call("curandDestroyGenerator", self._theirs)
        super().close()

    def set(self, setting: str, value: int) -> None:
        borrowed.call(f"curandSet{setting}", self._theirs, value)

    def filler(self, name: str, count: int, element: Element, *parameters: Any) -> Callable[[Array], object]:
        made = np.empty(count, element)
        borrowed.call(f"curandGenerate{name}", self._theirs, made.ctypes.data, count, *parameters)
        return lambda values: np.copyto(values, made)


def _new(kind: int, user: StreamUser | None) -> int:
    return (_OwnGenerator if kind in _KINDS else _BorrowedGenerator)(kind, user).handle


@export("curandCreateGenerator")
def create(result: Word, kind: U32) -> None:
    result.value = _new(kind, StreamUser())


@export("curandCreateGeneratorHost", needs_init=False)
def create_for_host(result: Word, kind: U32) -> None:
    result.value = _new(kind, None)


@export("curandDestroyGenerator")
def destroy(generator: RandomGenerator) -> None:
    generator.close()
    if generator.user:
        generator.user.close()


@export("curandSetStream")
def set_stream(generator: RandomGenerator, stream: int) -> None:
    if generator.user:
        generator.user.stream_word = stream


@export(f"curandSet{_SEED}")
def set_seed(generator: RandomGenerator, seed: int) -> None:
    generator.set(_SEED, seed)


@export(f"curandSet{_OFFSET}")
def set_offset(generator: RandomGenerator, offset: int) -> None:
    generator.set(_OFFSET, offset)


@export(f"curandSet{_ORDERING}")
def set_ordering(generator: RandomGenerator, ordering: U32) -> None:
    generator.set(_ORDERING, ordering)


@export(f"curandSet{_DIMENSIONS}")
def set_dimensions(generator: RandomGenerator, dimensions: U32) -> None:
    generator.set(_DIMENSIONS, dimensions)


def _tables(bits: int) -> None:
    @export(f"curandGetDirectionVectors{bits}", needs_init=False)
    def direction_vectors(result: int, family: U32) -> None:
        borrowed.call(f"curandGetDirectionVectors{bits}", result, family)

    @export(f"curandGetScrambleConstants{bits}", needs_init=False)
    def scramble_constants(result: int) -> None:
        borrowed.call(f"curandGetScrambleConstants{bits}", result)


_tables(32)
_tables(64)


@export("curandGenerateSeeds")
def prepare(generator: RandomGenerator) -> None:
    """It only moves the cost of starting."""


def _singles(words: Array) -> Array:
    """Above 0, and up to 1."""
    fractions: Array = words.astype(F32) * F32.type(2**-32) + F32.type(2**-33)
    return fractions


def _doubles(words: Array) -> Array:
    fractions: Array = (words[0::2] ^ words[1::2] << 21) * 2.0**-53 + 2.0**-54
    return fractions


def _distribution(name: str, mean: float = 0, deviation: float = 1) -> Distribution:
    if not name:
        return Distribution(1, 1, lambda words: words)
    words, fractions = (2, _doubles) if name.endswith("Double") else (1, _singles)
    if name.startswith("Uniform"):
        return Distribution(words, 1, fractions)

    def box_muller(rows: Array) -> Array:
        first, second = fractions(rows)
        radius, angle = np.sqrt(-2 * np.log(first)), math.tau * second
        values: Array = np.array([radius * np.sin(angle), radius * np.cos(angle)]) * deviation + mean
        return np.exp(values) if name.startswith("Log") else values

    return Distribution(2 * words, 2, box_muller)


def _plain(name: str, element: Element) -> None:
    @export(f"curandGenerate{name}")
    def generate(generator: RandomGenerator, address: int, count: int) -> None:
        generator.generate(name, address, count, element)


def _normals(name: str) -> None:
    @export(f"curandGenerate{name}")
    def singles(generator: RandomGenerator, address: int, count: int, mean: Float, deviation: Float) -> None:
        generator.generate(name, address, count, F32, ctypes.c_float(mean), ctypes.c_float(deviation))

    @export(f"curandGenerate{name}Double")
    def doubles(generator: RandomGenerator, address: int, count: int, mean: Double, deviation: Double) -> None:
        generator.generate(f"{name}Double", address, count, F64, ctypes.c_double(mean), ctypes.c_double(deviation))


@export("curandGeneratePoisson")
def generate_poisson(generator: RandomGenerator, address: int, count: int, rate: Double) -> None:
    generator.generate("Poisson", address, count, WORD, ctypes.c_double(rate))


_plain("", WORD)
_plain("LongLong", U64)
_plain("Uniform", F32)
_plain("UniformDouble", F64)
_normals("Normal")
_normals("LogNormal")
