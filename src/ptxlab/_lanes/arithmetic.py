"""Correctly rounded arithmetic in every format and mode, from the host's round-to-nearest f32 and f64.

Below f64, the result is computed in a wider type, rounded to odd where it can be inexact, and rounded from there.
For f64, the nearest result moves one step if the exact error points the way of the rounding.
Operands are exact values; results are bits.
"""

import math
from collections.abc import Callable

from ptxlab._lanes import host
from ptxlab._lanes.control import rarely
from ptxlab._lanes.formats import BFLOAT, DOUBLE, HALF, SINGLE, Format
from ptxlab._lanes.operations import absolute, fused, is_nan, maximum, square_root
from ptxlab._lanes.values import F32, F64, S64, U32, U64, Value, constant, select

_DEFAULT_NAN = 0xFFF8 << 48
_QUIET = 1 << 51
_FAR = 200
"""Binades apart at which the smaller of two f64 terms matters by its sign alone."""
_ROUNDED_AS_SINGLES = SINGLE, HALF, BFLOAT
"""Rounding a sum or a product of their numbers to f32 first does no harm, since that has over twice their bits."""


def add(format: Format, rounding: str, a: Value, b: Value, *, finite: bool = False) -> Value:
    if format in _ROUNDED_AS_SINGLES and rounding == "rn" and a.type == F32:
        return format.encode(a + b, finite=finite)
    if format == DOUBLE:
        nearest = _sum(rounding, a, b)
        return _finish_double(rounding, nearest, lambda: _sum_error(a, b, nearest), b, a)
    return format.encode(odd_sum(a.to(F64), b.to(F64), rounding), rounding, finite=finite)


def subtract(format: Format, rounding: str, a: Value, b: Value, *, finite: bool = False) -> Value:
    # An f64 NaN keeps its sign.
    return add(format, rounding, a, select(is_nan(b), b, -b) if format == DOUBLE else -b, finite=finite)


def multiply(format: Format, rounding: str, a: Value, b: Value, *, finite: bool = False) -> Value:
    if format == DOUBLE:
        nearest = a * b
        return _finish_double(rounding, nearest, lambda: _fused_error(a, b, constant(F64, 0), nearest), b, a)
    carrier = F32 if format in _ROUNDED_AS_SINGLES and rounding == "rn" else F64
    return format.encode(a.to(carrier) * b.to(carrier), rounding, finite=finite)


def multiply_add(format: Format, rounding: str, a: Value, b: Value, c: Value, *, finite: bool = False) -> Value:
    if format == SINGLE and rounding == "rn":
        return format.encode(fused(a, b, c))
    if format == DOUBLE:
        nearest = _flip(fused(_flip(a), b, _flip(c))) if rounding == "rm" else fused(a, b, c)
        return _finish_double(rounding, nearest, lambda: _fused_error(a, b, c, nearest), b, c, a)
    if format == HALF and rounding == "rn" and not finite and host.has("avx512fp16"):
        return HALF.canonical(host.fused_halves(a, b, c))
    carrier = F32 if format == HALF else F64
    total = odd_sum(a.to(carrier) * b.to(carrier), c.to(carrier), rounding)
    return format.encode(total, rounding, finite=finite)


def divide(format: Format, rounding: str, a: Value, b: Value) -> Value:
    if format != DOUBLE:
        # An inexact quotient of two f32 lies too far from every f32 for f64's rounding to reach one.
        return format.encode(a / b if rounding == "rn" else a.to(F64) / b.to(F64), rounding)
    nearest = a / b

    def error() -> Value:
        (x, x_exponent), (y, y_exponent) = _normalise(a), _normalise(b)
        return fused(-_scale(nearest, y_exponent - x_exponent), y, x) * y

    return _finish_double(rounding, nearest, error, a, b, exact=b == 0)


def root(format: Format, rounding: str, a: Value) -> Value:
    if format != DOUBLE:
        # As for a quotient, f64's rounding is harmless.
        return format.encode(square_root(a if rounding == "rn" else a.to(F64)), rounding)
    nearest = square_root(a)

    def error() -> Value:
        scaled, exponent = _normalise(nearest)
        return fused(-scaled, scaled, _scale(a, exponent * -2))

    return _finish_double(rounding, nearest, error, a)


def from_integer(format: Format, rounding: str, value: Value) -> Value:
    if rounding == "rn" and format in (SINGLE, DOUBLE):
        return value.to(F32 if format == SINGLE else F64).unsigned
    if value.type.bits <= 32:
        return format.encode(value.to(F64), rounding)
    high, low = (value >> 32).to(value.type.resized(32)).to(F64) * 2.0**32, value.to(U32).to(F64)
    return add(format, rounding, high, low) if format == DOUBLE else format.encode(odd_sum(high, low), rounding)


def odd_sum(a: Value, b: Value, rounding: str = "rn") -> Value:
    """a + b, with the last bit set if it is inexact. The rounding only decides the sign of a zero."""
    nearest = _sum(rounding, a, b)
    error = _sum_error(a, b, nearest)
    bits = nearest.unsigned
    overshot = (error.unsigned ^ bits).signed < 0
    return select(absolute(error) > 0, (bits - overshot.to(bits.type)) | 1, bits).view(a.type)


def _flip(value: Value) -> Value:
    return (value.unsigned ^ 1 << value.type.bits - 1).view(value.type)


def _sum(rounding: str, a: Value, b: Value) -> Value:
    # When rounding down, terms that cancel give -0.
    return _flip(_flip(a) + _flip(b)) if rounding == "rm" else a + b


def _sum_error(a: Value, b: Value, nearest: Value) -> Value:
    """Dekker's exact error. Ordering the terms first avoids the overflow that Knuth's form can meet."""
    ordered = absolute(a) >= absolute(b)
    return select(ordered, b, a) - (nearest - select(ordered, a, b))


def _normalise(value: Value) -> tuple[Value, Value]:
    """m and e with value = m * 2^e and 1 <= |m| < 2. Zero gives itself and an exponent below all others."""
    tiny = DOUBLE.is_tiny(value.unsigned)
    bits = select(tiny, value * 2.0**64, value).unsigned
    exponent = (bits >> 52 & 0x7FF).signed - select(tiny, constant(S64, DOUBLE.bias + 64), DOUBLE.bias)
    mantissa = (bits & ~(0x7FF << 52) | DOUBLE.one).view(F64)
    return select(value == 0, value, mantissa), select(value == 0, -10_000, exponent)


def _scale(value: Value, exponent: Value) -> Value:
    """value * 2^exponent, where that is not large. Anything smaller than 2^-_FAR becomes about that."""
    mantissa, own = _normalise(value)
    power = (maximum(own + exponent, -_FAR) + DOUBLE.bias) << 52
    return select(value == 0, value, mantissa * power.view(F64))


def _fused_error(a: Value, b: Value, c: Value, nearest: Value) -> Value:
    """Has the sign of a * b + c - nearest. All is scaled to near 1 first, so that nothing underflows."""
    (x, x_exponent), (y, y_exponent) = _normalise(a), _normalise(b)
    shift = -maximum(x_exponent + y_exponent, _normalise(c)[1] - _FAR)
    z, result = _scale(c, shift), _scale(nearest, shift)
    # Boldo and Muller's exact error of an FMA, which needs the result at full precision.
    full, product = fused(x, y, z), x * y
    product_error = fused(x, y, -product)
    small = z + product_error
    large = product + small
    error = ((large - full) + _sum_error(product, small, large)) + _sum_error(z, product_error, small)
    return select(full == result, error, full - result)


def _finish_double(
    rounding: str, nearest: Value, error: Callable[[], Value], *operands: Value, exact: Value | None = None
) -> Value:
    """Redirect a result that was rounded to nearest, and make its NaN the same on every host.

    The first of `operands` that is a NaN gives its payload. Callers list them as a GB300 was seen to prefer them.
    """
    bits = nearest.unsigned
    if rounding != "rn":
        exact = exact if exact is not None else nearest != nearest
        for operand in operands:
            exact |= absolute(operand) == math.inf
        negative = bits.signed < 0
        outward = select(negative, -(residue := error()), residue)
        outward = select(absolute(nearest) == math.inf, -1.0, outward)
        away = {"rz": negative & False, "rm": negative, "rp": ~negative}[rounding]
        step = (away & (outward > 0)).to(U64) - (~away & (outward < 0)).to(U64)
        bits = select(exact, bits, bits + step)

    def propagated() -> Value:
        result = constant(U64, _DEFAULT_NAN)
        for operand in reversed(operands):
            result = select(is_nan(operand), operand.unsigned | _QUIET, result)
        return result

    return rarely(is_nan(nearest), propagated, bits)
