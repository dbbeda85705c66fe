"""A GPU's unit for approximate functions: one quadratic interpolator, and the ways in which each function uses it.

These are the bare functions, which flush subnormal numbers. They work on the bits of an f32, or an f64's upper word.
"""

from collections.abc import Callable

from ptxlab._isa import tables
from ptxlab._isa.tables import GRAIN, WIDTHS, WIRINGS
from ptxlab._lanes.elementary import ROUNDER
from ptxlab._lanes.formats import SINGLE, Format
from ptxlab._lanes.memory import look_up
from ptxlab._lanes.operations import absolute, maximum, minimum
from ptxlab._lanes.values import F32, F64, S32, S64, U16, U32, U64, Value, constant, select

_MANTISSA = (1 << 23) - 1
_INFINITY = SINGLE.largest + 1
_ROUNDER_BITS = 0x4338 << 48
_LOGARITHM_BITS = 36
_DROPPED_BITS = 13


def _square(k: Value) -> Value:
    """Of 17 bits, without the small partial products, over 2^19."""
    high, low = (k >> 9).to(U16), k.to(U16)
    square = (high * high) >> 1
    for bit in range(2, 9):
        square += select((low & 1 << bit) != 0, high >> 9 - bit, 0)
    return square.to(S32)


def _coefficients(name: str, position: Value) -> tuple[Value, Value, Value]:
    """A row is two words. The middle coefficient has its lowest bits in the first."""
    rows, number = tables.current()[name].rows, position >> WIRINGS[name].low_bits
    packed = [c0 | c1 % (1 << WIDTHS[1]) << WIDTHS[0] | c2 << 64 - WIDTHS[2] for c0, c1, c2 in rows]
    low, high = (look_up(f"{name}_{at}", [row >> at & U32.highest for row in packed], number) for at in (0, 32))
    c1 = ((high << WIDTHS[2]).signed >> 32 - WIDTHS[1]) | (low >> WIDTHS[0]).signed
    return (low & (1 << WIDTHS[0]) - 1).signed, c1, high.signed >> 32 - WIDTHS[2]


def _factors(name: str, position: Value) -> tuple[Value, Value, int]:
    """Of the two upper coefficients, and how far the second's product is shifted."""
    wiring = WIRINGS[name]
    spare, k = 17 - wiring.low_bits, position & (1 << wiring.low_bits) - 1
    return (k << wiring.shift1 - GRAIN).signed, _square(k << spare), 2 - 2 * spare


def _sum(name: str, position: Value) -> Value:
    """The polynomial as an integer, without the bits that are always 0."""
    c0, c1, c2 = _coefficients(name, position)
    linear, square, shift = _factors(name, position)
    lowest = (c0.to(S64) << WIRINGS[name].shift0 - GRAIN) + (tables.current()[name].bias >> GRAIN)
    return lowest + c1.to(S64) * linear.to(S64) + ((c2 * square).to(S64) << shift)


def _near_one(name: str, position: Value) -> Value:
    """As `_polynomial`, for one that is above a quarter. An f32 then keeps so little that words can hold the sum."""
    c0, c1, c2 = _coefficients(name, position)
    linear, square, shift = _factors(name, position)
    wiring, bias, curve = WIRINGS[name], tables.current()[name].bias >> GRAIN, c2 * square
    # Each product is split at bit 10, and the lower parts give only their carry.
    lower = c1 * (linear & 1023) + (curve << shift & 1023) + (bias & 1023)
    upper = c1 * (linear >> 10) + (curve >> 10 - shift) + (bias >> 10) + (lower >> 10)
    total = (c0 << wiring.shift0 - GRAIN - _DROPPED_BITS) + (upper >> _DROPPED_BITS - 10)
    nearest = total.to(F32)
    exponent = wiring.fraction_bits - GRAIN - _DROPPED_BITS
    return nearest.unsigned - (nearest.to(S32) > total).to(U32) - (exponent << 23)


def _real(whole: Value, fraction_bits: int) -> Value:
    """Only AVX-512 converts 64-bit integers, so it is done by adding."""
    return (whole + (_ROUNDER_BITS - (fraction_bits << 52))).view(F64) - ROUNDER * 2.0**-fraction_bits


def chopped(value: Value) -> Value:
    """The bits of an f64 that is cut towards zero to an f32."""
    return (value.unsigned & -1 << 29).view(F64).to(F32).unsigned


def _polynomial(name: str, position: Value) -> Value:
    return chopped(_real(_sum(name, position), WIRINGS[name].fraction_bits - GRAIN))


def _parts(format: Format, x: Value) -> tuple[Value, Value]:
    """The exponent, and the fraction in 23 bits."""
    exponent = ((x & format.nan) >> format.fraction_bits).signed - format.bias
    return exponent, x << 23 - format.fraction_bits & _MANTISSA


def _scaled(format: Format, single: Value, exponent: Value) -> Value:
    """What would be subnormal is 0."""
    bits = (single >> 23 - format.fraction_bits).signed + (
        exponent + (format.bias - SINGLE.bias) << format.fraction_bits
    )
    return select(bits < 1 << format.fraction_bits, 0, bits).unsigned


def reciprocal(x: Value, format: Format = SINGLE) -> Value:
    exponent, fraction = _parts(format, x)
    result = select(format.is_tiny(x), format.largest + 1, _scaled(format, _near_one("rcp", fraction), -exponent))
    return select(format.is_nan(x), format.nan, result | x & format.sign)


def _of_root(format: Format, x: Value, ordinary: Value, of_zero: int, of_infinity: int) -> Value:
    result = select(x == format.largest + 1, of_infinity, select(x > format.largest, format.nan, ordinary))
    return select(format.is_tiny(x), x & format.sign | of_zero, result)


def root(x: Value) -> Value:
    exponent, fraction = _parts(SINGLE, x)
    result = _near_one("sqrt", fraction | (exponent.unsigned & 1) << 23) + (exponent >> 1 << 23).unsigned
    return _of_root(SINGLE, x, result, 0, _INFINITY)


def reciprocal_root(x: Value, format: Format = SINGLE) -> Value:
    exponent, fraction = _parts(format, x)
    position = fraction | (exponent.unsigned & 1) << 23
    result = _scaled(format, select(position == 0, SINGLE.one, _near_one("rsqrt", position)), -(exponent >> 1))
    return _of_root(format, x, result, format.largest + 1, 0)


def power_of_two(x: Value) -> Value:
    fixed = (minimum(x & SINGLE.nan, 0x43000000).view(F32) * 2.0**23).to(S32)
    fixed = select(x.signed < 0, select((fixed & _MANTISSA) == 0, -fixed, ~fixed), fixed)
    result = _scaled(SINGLE, _near_one("ex2", fixed.unsigned & _MANTISSA), fixed >> 23)
    return select(SINGLE.is_nan(x), SINGLE.nan, select(x.signed >= 0x43000000, _INFINITY, result))


def logarithm(x: Value) -> Value:
    exponent, fraction = _parts(SINGLE, x)
    bits = WIRINGS["lg2"].fraction_bits - GRAIN
    total = (exponent.to(S64) << bits) + _sum("lg2", fraction)
    cut = (total + (total >> 63 & (1 << bits - _LOGARITHM_BITS) - 1)) >> bits - _LOGARITHM_BITS
    result = select(x == SINGLE.one, 0, chopped(_real(cut, _LOGARITHM_BITS)))
    result = select(x == _INFINITY, x, select(x > _INFINITY, SINGLE.nan, result))
    return select(SINGLE.is_tiny(x), SINGLE.sign | _INFINITY, result)


def _of_turns(turns: Value, quarters: int, sign: Value) -> Value:
    exponent, fraction = _parts(SINGLE, turns)
    whole, shift = fraction | 1 << 23, exponent + 2
    # A count that is negative shifts everything out.
    angle = (whole << shift | whole >> -shift) + (quarters << 23)
    position = select((angle & 1 << 23) != 0, ~angle, angle) & _MANTISSA
    result = _polynomial("sin", position) ^ (sign ^ angle << 7) & SINGLE.sign
    return select((turns & SINGLE.nan) > SINGLE.largest, SINGLE.nan, result)


def sine(turns: Value) -> Value:
    return _of_turns(turns, 0, turns)


def cosine(turns: Value) -> Value:
    return _of_turns(turns, 1, constant(U32, 0))


def _nibbles(numbers: list[int], index: Value) -> Value:
    packed = sum(number << 4 * at for at, number in enumerate(numbers))
    return (constant(U64, packed) >> (index << 2).to(U64)).to(U32) & 15


def hyperbolic_tangent(x: Value) -> Value:
    exponent, fraction = _parts(SINGLE, x)
    binade = minimum(maximum(exponent + 8, 0), len(tables.TANH_FIRST_ROW) - 1).unsigned
    first = _nibbles([row % 16 for row in tables.TANH_FIRST_ROW], binade)
    first += _nibbles([row // 16 for row in tables.TANH_FIRST_ROW], binade) << 4
    position = (first << 17) + (fraction >> _nibbles([23 - bits for bits in tables.TANH_MANTISSA_BITS], binade))
    result = select(absolute(x.view(F32)) >= 8, SINGLE.one, _polynomial("tanh", position)) | x & SINGLE.sign
    return select(SINGLE.is_nan(x), SINGLE.nan, select(exponent < -8, x, result))


BARE: dict[str, Callable[..., Value]] = {
    "rcp": reciprocal,
    "sqrt": root,
    "rsqrt": reciprocal_root,
    "ex2": power_of_two,
    "lg2": logarithm,
    "sin": sine,
    "cos": cosine,
    "tanh": hyperbolic_tangent,
}
