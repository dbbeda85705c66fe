"""Seeded matrices for D = A * B + C.

One infinity spoils a whole row of D, so values are not mixed at random. Each row of A and each column of B has a
style, and D crosses the styles. Only a few styles have values that are not finite.
"""

import functools
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ptxlab._conform.numbers import lowest_exponent
from ptxlab._conform.operation import Bits
from ptxlab._isa.types import TYPES
from ptxlab._lanes.formats import FORMATS, SINGLE, Format

_ROW_STYLES = (
    "close cancelling wide dominant subnormal full cancelling tiny "
    "zeros dominant huge wide special cancelling few close"
).split()
_COLUMN_STYLES = (
    "ones close wide level full small close subnormal ones dominant tiny few special wide huge zeros"
).split()
ORDERED = (0b0100, 0b1000, 0b1001, 0b1100, 0b1101, 0b1110)
UNORDERED = (*ORDERED, 0b0001, 0b0010, 0b0110, 0b0011, 0b0111, 0b1011)
_OF_TF32 = (0b0100, 0b1110)


def seeded(*keys: object) -> Generator:
    return np.random.default_rng(zlib.crc32(" ".join(map(str, keys)).encode()))


class Matrices(NamedTuple):
    """Codes, with the products along the first axis. K is the last axis of both A and B."""

    a: Bits
    b: Bits
    c: Bits


class ProductProblem(NamedTuple):
    """Operations with equal problems multiply the same matrices, however they lay them out."""

    m: int
    n: int
    k: int
    a: str
    b: str
    c: str
    is_sparse: bool = False
    products: int = 1

    @property
    def kept(self) -> int:
        """Of the elements in a row of A."""
        return self.k >> self.is_sparse

    def matrices(self) -> Matrices:
        return _matrices(self)


@functools.lru_cache(maxsize=16)
def _matrices(problem: ProductProblem) -> Matrices:
    rng, (m, n, k), products = seeded(*problem), problem[:3], problem.products
    if problem.c == "s32":
        a, b = _integers(rng, problem.a, products * m, problem.kept), _integers(rng, problem.b, products * n, k)
        c = _integer_sums(rng, (products, m, n))
    else:
        a, row_sizes = _lines(rng, problem.a, problem.c, _ROW_STYLES, products * m, problem.kept)
        b, column_sizes = _lines(rng, problem.b, problem.c, _COLUMN_STYLES, products * n, k)
        c = _sums(rng, FORMATS[problem.c], row_sizes.reshape(-1, m, 1) + column_sizes.reshape(-1, 1, n))
    return Matrices(a.reshape(products, m, -1), b.reshape(products, n, k), c)


def _integers(rng: Generator, type: str, count: int, length: int) -> Bits:
    """Three lines in eight have only one extreme value."""
    top = 1 << TYPES[type].bits - 1
    codes = rng.integers(2 * top, size=(count, length), dtype=np.uint64)
    codes[2::8], codes[4::8], codes[7::8] = top, top - 1, 2 * top - 1
    return codes


def _integer_sums(rng: Generator, shape: tuple[int, ...]) -> Bits:
    """Half of them are near an overflow."""
    near = rng.integers(-(1 << 17), 1 << 17, shape) >> rng.integers(18, size=shape)
    return ((near + (rng.integers(2, size=shape) << 31)) % 2**32).astype(np.uint64)


def _highest_exponent(format: Format) -> int:
    return (format.largest >> format.fraction_bits) - format.bias


def _encode(format: Format, exponent: NDArray[Any], fraction: Bits, is_negative: NDArray[Any]) -> Bits:
    """Cut to the format's finite range."""
    lowest, hidden = lowest_exponent(format), 1 << format.fraction_bits
    above = np.clip(exponent - lowest, 0, _highest_exponent(format) - lowest).astype(np.uint64)
    below = np.clip(lowest - exponent, 0, 63).astype(np.uint64)
    magnitude = np.minimum(above * hidden + ((fraction | hidden) >> below), format.largest)
    codes: Bits = magnitude | is_negative.astype(np.uint64) * format.sign
    return codes


def _specials(format: Format) -> Bits:
    """Infinities, a quiet NaN and a signalling one, or the nearest that the format has."""
    infinity = min(format.largest + 1, format.nan)
    return np.array([infinity, format.nan, infinity | format.sign, min(infinity + 1, format.nan)], np.uint64)


def _lines(rng: Generator, type: str, sum: str, styles: list[str], count: int, length: int) -> tuple[Bits, Bits]:
    """The codes of each line, and the exponent of its large elements."""
    # A tf32 has all 32 bits, to show what becomes of the lowest.
    format = SINGLE if type == "tf32" else FORMATS[type]
    # A short range must leave room below, for terms that the alignment cuts.
    usual = 0 if format.exponent_bits >= 8 or sum == "f16" else _highest_exponent(format) - 1
    lines = [_line(rng, format, styles[at % len(styles)], at // len(styles), usual, length) for at in range(count)]
    return np.array([codes for codes, _ in lines]), np.array([size for _, size in lines])


def _line(rng: Generator, format: Format, style: str, turn: int, usual: int, length: int) -> tuple[Bits, int]:
    lowest, highest, hidden = lowest_exponent(format), _highest_exponent(format), 1 << format.fraction_bits
    size = {"subnormal": lowest - 1, "tiny": lowest + 1, "small": max(usual - 12, lowest), "huge": highest}
    top = size.get(style, usual)
    deepest = min(max(28, format.fraction_bits + 4), usual - lowest + format.fraction_bits)
    spread = {"wide": min(14, deepest), "huge": min(8, deepest), "subnormal": format.fraction_bits}.get(style, 2)
    exponent = top - rng.integers(spread, size=length)
    fraction, is_negative = rng.integers(hidden, size=length, dtype=np.uint64), rng.random(length) < 0.5
    first, second = rng.permutation(length)[:2]
    if style in ("dominant", "cancelling"):
        # Against a level column the large pair cancels, and leaves what the alignment kept of the others.
        exponent = top - rng.integers(deepest // 3, deepest + 1) + rng.integers(3, size=length)
        exponent[first] = top
        if style == "cancelling":
            exponent[second], fraction[second], is_negative[second] = top, fraction[first], not is_negative[first]
    elif style in ("ones", "level", "full"):
        exponent[:], is_negative[:] = top, turn % 2
        fraction[:] = {"ones": 0, "level": fraction[0], "full": hidden - 1}[style]
    codes = _encode(format, exponent, fraction, is_negative)
    if style == "zeros":
        codes = codes & format.sign if turn % 2 else np.full_like(codes, format.sign)
    elif style == "few":
        codes[np.arange(length) != first] &= format.sign
    elif style == "special":
        codes[first] = _specials(format)[turn % 4]
    return codes, top


def _sums(rng: Generator, format: Format, sizes: Bits) -> Bits:
    """Mostly of the size of the products, or just far enough from it for one side to be cut."""
    shape, far = sizes.shape, format.fraction_bits + 3
    distance = np.where(rng.random(shape) < 0.6, rng.integers(-3, 3, shape), rng.integers(-far, far, shape))
    fraction = rng.integers(1 << format.fraction_bits, size=shape, dtype=np.uint64)
    codes = _encode(format, sizes + distance, fraction, rng.random(shape) < 0.5)
    kind = rng.random(shape)
    codes = np.where(kind < 0.35, codes & format.sign, codes)
    codes = np.where(kind < 0.03, codes | fraction, codes)
    return np.where(kind > 0.985, rng.choice(_specials(format), shape), codes)


def metadata(type: str, indices: tuple[int, ...], shape: tuple[int, ...]) -> Bits:
    """Words that are valid throughout, whichever of them a selector chooses."""
    nibbles = seeded("metadata").choice(_OF_TF32 if type == "tf32" else indices, (*shape, 8))
    words: Bits = (nibbles << 4 * np.arange(8)).sum(-1)
    return words


def scales(name: str, type: str, shape: tuple[int, ...]) -> Bits:
    """Words of four scale factors: most near 1, some far from it, and a few at the ends of the range or NaN."""
    rng, shape = seeded(name, type), (*shape, 4)
    one, near, far, ends = (127, 2, 20, (0, 1, 254, 255)) if type == "ue8m0" else (56, 12, 56, (0, 1, 126, 127))
    kind = rng.random(shape)
    codes = one + np.where(kind < 0.7, rng.integers(-near, near + 1, shape), rng.integers(-far, far + 1, shape))
    words: Bits = (np.where(kind > 0.975, rng.choice(ends, shape), codes) << 8 * np.arange(4)).sum(-1)
    return words


def random_bytes(size: int) -> Bits:
    """For one block."""
    return seeded("bytes").integers(256, size=(1, size), dtype=np.uint8)
