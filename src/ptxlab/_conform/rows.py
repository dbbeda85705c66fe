"""Seeded inputs: special values against each other, rounding ties, and random bits."""

import zlib

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ptxlab._conform.kernels import members_column, shared_effects
from ptxlab._conform.numbers import lowest_exponent
from ptxlab._conform.operation import Bits, Column, Table, to_table
from ptxlab._isa.chapters import movement
from ptxlab._isa.definition import Form
from ptxlab._isa.effects import ALL_LANES
from ptxlab._isa.types import DataType
from ptxlab._lanes.formats import Format
from ptxlab._lanes.values import WARP

_SPECIALS = 18
"""For each type. The first rows cross those of the first two operands."""
_COUNTS = ("count", "start", "length", "bits")
"""Operands whose interesting values are small."""
_EDGE_COUNTS = [0, 1, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 264, 2**31, 2**32 - 1]
_MASKS = {"e2m3": 0x3F, "e3m2": 0x3F, "e2m1p4": 0xF}
"""Bits above these must be zero."""


def generate(form: Form, columns: tuple[Column, ...], rows: int) -> Table:
    """Forms that differ only in modifiers get the same table, so a recording stores it once."""
    result = form.types[0] if form.types and form.name == "cvt" else None
    rng = np.random.default_rng(zlib.crc32(f"{columns} {result}".encode()))
    values = {column.name: _column(rng, column, index, result, rows) for index, column in enumerate(columns)}
    floats = [column for column in columns if column.type.is_float]
    if len(floats) > 1 and result is None and floats[0].type == floats[-1].type:
        _relate(rng, floats[0].type, values[floats[0].name], values[floats[-1].name])
    if members_column(form) in values:
        _diverge(rng, form, values)
    if "base" in values:
        values["base"] &= 31
    if "random" in values and "f16x2" in form:
        values["random"] &= 0x1FFF1FFF
    if "expected" in values:
        values["expected"][::2] = values["cell"][::2]
    return to_table(columns, list(values.values()))


def _random(rng: Generator, bits: int, rows: int) -> Bits:
    return rng.integers(1 << bits, size=rows, dtype=np.uint64)


def _column(rng: Generator, column: Column, position: int, result: DataType | None, rows: int) -> Bits:
    type, value = column.type, np.zeros(rows, np.uint64)
    stride = type.bits // type.length
    for index in range(type.length):
        if type.is_float:
            specials, codes = _float_specials(type.format), _floats(rng, type.format, result, rows)
        elif column.name in _COUNTS or column.name == "offset":
            specials, codes = (
                _EDGE_COUNTS,
                (rng.integers(72, size=rows) - (36 if column.name == "offset" else 0)).view(np.uint64),
            )
        else:
            specials, codes = _integer_specials(stride), _integers(rng, stride, result, rows)
        crossed = np.arange(_SPECIALS**2)
        chosen = (crossed % _SPECIALS, crossed // _SPECIALS, rng.permutation(crossed) % _SPECIALS)[min(position, 2)]
        codes[: len(crossed)] = np.array([code % 2**64 for code in specials], np.uint64)[
            (chosen + 5 * index) % _SPECIALS
        ]
        value |= (codes & _MASKS.get(type.element, (1 << stride) - 1)) << index * stride
    return value


def _integer_specials(bits: int) -> list[int]:
    top, half = 1 << bits - 1, 1 << bits // 2
    return [0, 1, 2, 3, -1, -2, top, top - 1, top + 1, half, half - 1, -half, 0x7F, 0x80, 0xFF, 0x8000, 31, 32]


def _float_specials(format: Format) -> list[int]:
    normal, infinity = 1 << format.fraction_bits, min(format.largest + 1, format.nan)
    both_signs = [0, 1, normal - 1, normal, format.one, format.largest, infinity]
    others = [format.one + 1, format.one - 1, format.nan ^ 1 if format.specials == "ieee" else format.nan]
    return [
        *both_signs,
        *(code | format.sign for code in both_signs),
        *others,
        min(infinity + 1, format.nan) | format.sign,
    ]


def _near_tie(rng: Generator, codes: Bits, dropped: NDArray[np.int64]) -> Bits:
    """The low bits become half a unit, or just beside it, or nothing."""
    shift = np.clip(dropped, 1, 63).astype(np.uint64)
    half = np.uint64(1) << shift - 1
    low_bits = np.choose(rng.integers(5, size=len(codes)), [half, half, half + 1, half - 1, half * 0])
    near: Bits = (codes >> shift << shift) + low_bits
    return near


def _integers(rng: Generator, bits: int, result: DataType | None, rows: int) -> Bits:
    length = np.where(rng.random(rows) < 0.4, bits, rng.integers(1, bits + 1, rows))
    codes: Bits = (_random(rng, 64, rows) | 1 << 63) >> (64 - length).astype(np.uint64)
    if result and result.is_float:
        codes[::2] = _near_tie(rng, codes, length - 1 - result.format.fraction_bits)[::2]
    return np.where(rng.random(rows) < 0.4, ~codes + 1, codes)


def _floats(rng: Generator, format: Format, result: DataType | None, rows: int) -> Bits:
    """Near 1 and near the ends of the result's range, most of them close to a tie."""
    kept = result.format if result and result.is_float else format
    ends = [0, 0, kept.bias, lowest_exponent(kept), lowest_exponent(kept) - kept.fraction_bits, format.bias // 2]
    if result and (not result.is_float or kept == format):
        ends = [0, 3, 7, 15, format.fraction_bits, result.bits // result.length - 1]
    exponent = rng.choice(ends, rows) + rng.integers(-2, 3, rows)
    if result is None:
        # Products and sums are ties when their operands are short.
        dropped = format.fraction_bits // 2 + rng.integers(-1, 3, rows)
    elif result.is_float and kept != format:
        dropped = format.fraction_bits - kept.fraction_bits + np.maximum(lowest_exponent(kept) - exponent, 0)
    else:
        dropped = format.fraction_bits - exponent
    fraction = _random(rng, format.fraction_bits, rows)
    fraction = np.where(rng.random(rows) < 0.7, _near_tie(rng, fraction, dropped), fraction) % (
        1 << format.fraction_bits
    )
    field = np.clip(exponent + format.bias, 0, format.largest >> format.fraction_bits).astype(np.uint64)
    codes: Bits = field << format.fraction_bits | fraction | _random(rng, 1, rows) * format.sign
    codes[-rows // 4 :] = _random(rng, format.magnitude_bits + format.has_sign, rows // 4)
    return codes


def _relate(rng: Generator, type: DataType, first: Bits, last: Bits) -> None:
    """In some rows, make the last operand nearly cancel the first, or be half its last place."""
    format, stride = type.format, type.bits // type.length
    rows = np.arange(_SPECIALS**2, len(first), 6)
    field = (first[rows] & format.nan) >> format.fraction_bits
    half_unit = np.maximum(field, format.fraction_bits + 2) - (format.fraction_bits + 1) << format.fraction_bits
    related = np.where(rng.random(len(rows)) < 0.5, half_unit, first[rows] ^ _random(rng, 2, len(rows)))
    lowest = np.uint64((1 << stride) - 1)
    last[rows] = last[rows] & ~lowest | (related ^ _random(rng, 1, len(rows)) * format.sign) & lowest


def _diverge(rng: Generator, form: Form, values: dict[str, Bits]) -> None:
    """Split each warp into groups and idle lanes. A lane's `members` is its group, or 0 if it is idle."""
    effects, members = shared_effects(form.definition), values[members_column(form)].reshape(-1, WARP)
    is_aimed = form.definition.meaning is movement.shuffle
    if effects.exchanged is not None and not is_aimed:
        # It may read any lane, and to read one that is no member is undefined.
        members[:] = ALL_LANES
        return
    lanes = np.arange(WARP, dtype=np.uint64)
    for index, warp in enumerate(members):
        # Without an operand for them, the members are whichever lanes are active.
        groups = index % 4 if effects.members is not None else min(index % 2, 1)
        labels = rng.integers(groups + 1, size=WARP) if groups else np.ones(WARP, int)
        warp[:] = ((labels[:, None] == labels) << lanes).sum(1) * (labels != 0)
    if effects.traits.compared:
        # Equal values must be common, within a warp and across all of it.
        a = values[effects.traits.compared].reshape(-1, WARP)
        a[:] = np.take_along_axis(a, rng.integers(3, size=a.shape) * (np.arange(len(a)) % 3 != 0)[:, None], 1)
    if is_aimed:
        _aim_shuffles(rng, form, values)


def _aim_shuffles(rng: Generator, form: Form, values: dict[str, Bits]) -> None:
    """Clamps and segments of every size. Reading a lane that is no member is undefined, so such a lane reads itself."""
    rows = len(values["b"])
    lane, step = np.arange(rows) % WARP, rng.integers(WARP, size=rows) >> rng.integers(3, size=rows)
    segment = rng.choice([0, 0, 16, 24, 28, 30], rows)
    clamp = np.where(rng.random(rows) < 0.5, 0 if "up" in form else 31, rng.integers(WARP, size=rows))
    source = movement.shuffle_source(form, lane, step, segment)
    is_member = values["members"] >> (source % WARP).astype(np.uint64) & 1
    step = np.where(is_member, step, lane if "idx" in form else 0)
    values["a"] = _random(rng, 32, rows)
    values["b"] = (step | rng.choice([0, 0, 32, 256], rows)).astype(np.uint64)
    values["c"] = (segment << 8 | clamp).astype(np.uint64)
