"""cuRAND's host API, for XORWOW and Philox."""

import math
from collections.abc import Callable

import numpy as np

from ptxlab._device.handles import Handle
from ptxlab._device.status import unsupported
from ptxlab._driver.abi import U32, Double, Float, Word, export
from ptxlab._libraries import versions  # noqa: F401 - importing it registers it
from ptxlab._libraries.elements import F32, F64, Element
from ptxlab._libraries.elements import U32 as WORD
from ptxlab._libraries.failures import LibraryFailure
from ptxlab._libraries.operations import Array, DeviceArray, StreamUser, host_value
from ptxlab._libraries.sequences import Distribution, PhiloxSequence, XorwowSequence

_Sequence = PhiloxSequence | XorwowSequence
_KINDS: dict[int, type[_Sequence]] = {100: XorwowSequence, 101: XorwowSequence, 161: PhiloxSequence}
_USUAL_ORDERINGS = (100, 101)
_LENGTH_NOT_MULTIPLE = 105


class RandomGenerator(Handle):
    def __init__(self, kind: int, user: StreamUser | None) -> None:
        """Without a user of streams, it fills the host's memory."""
        if kind not in _KINDS:
            raise unsupported(f"the generator {kind}: it has XORWOW and Philox")
        super().__init__()
        self.user, self._kind = user, _KINDS[kind]
        self.restart(0, 0)

    def restart(self, seed: int, offset: int) -> None:
        self.seed, self.offset = seed, offset
        self._sequence: _Sequence | None = None

    def generate(self, address: int, count: int, element: Element, distribution: Distribution) -> None:
        if count % distribution.values and self._kind is XorwowSequence:
            raise LibraryFailure(_LENGTH_NOT_MULTIPLE, f"normal values come in pairs, and {count:,} is odd")
        sequence = self._sequence = self._sequence or self._kind(self.seed, self.offset)
        if self.user:
            target = DeviceArray("the output", address, element, (count,), (1,), is_written=True)
            self.user.submit(lambda values: sequence.fill(values, distribution), target)
        else:
            sequence.fill(host_value("the output", address, element, count), distribution)


@export("curandCreateGenerator")
def create(result: Word, kind: U32) -> None:
    result.value = RandomGenerator(kind, StreamUser()).handle


@export("curandCreateGeneratorHost", needs_init=False)
def create_for_host(result: Word, kind: U32) -> None:
    result.value = RandomGenerator(kind, None).handle


@export("curandDestroyGenerator")
def destroy(generator: RandomGenerator) -> None:
    generator.close()
    if generator.user:
        generator.user.close()


@export("curandSetStream")
def set_stream(generator: RandomGenerator, stream: int) -> None:
    if generator.user:
        generator.user.stream_word = stream


@export("curandSetPseudoRandomGeneratorSeed")
def set_seed(generator: RandomGenerator, seed: int) -> None:
    generator.restart(seed, generator.offset)


@export("curandSetGeneratorOffset")
def set_offset(generator: RandomGenerator, offset: int) -> None:
    generator.restart(generator.seed, offset)


@export("curandSetGeneratorOrdering")
def set_ordering(generator: RandomGenerator, ordering: U32) -> None:
    if ordering not in _USUAL_ORDERINGS:
        raise unsupported(f"the ordering {ordering}: it has the default one")
    generator.restart(generator.seed, generator.offset)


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


@export("curandGenerate")
def generate_words(generator: RandomGenerator, address: int, count: int) -> None:
    generator.generate(address, count, WORD, Distribution(1, 1, lambda words: words))


@export("curandGenerateUniform")
def generate_singles(generator: RandomGenerator, address: int, count: int) -> None:
    generator.generate(address, count, F32, Distribution(1, 1, _singles))


@export("curandGenerateUniformDouble")
def generate_doubles(generator: RandomGenerator, address: int, count: int) -> None:
    generator.generate(address, count, F64, Distribution(2, 1, _doubles))


def _normals(name: str, finish: Callable[[Array], Array]) -> None:
    def box_muller(fractions: Array, mean: float, deviation: float) -> Array:
        radius, angle = np.sqrt(-2 * np.log(fractions[0])), math.tau * fractions[1]
        return finish(np.array([radius * np.sin(angle), radius * np.cos(angle)]) * deviation + mean)

    @export(f"curandGenerate{name}")
    def singles(generator: RandomGenerator, address: int, count: int, mean: Float, deviation: Float) -> None:
        pairs = Distribution(2, 2, lambda words: box_muller(_singles(words), mean, deviation))
        generator.generate(address, count, F32, pairs)

    @export(f"curandGenerate{name}Double")
    def doubles(generator: RandomGenerator, address: int, count: int, mean: Double, deviation: Double) -> None:
        pairs = Distribution(4, 2, lambda words: box_muller(_doubles(words), mean, deviation))
        generator.generate(address, count, F64, pairs)


_normals("Normal", lambda values: values)
_normals("LogNormal", np.exp)
