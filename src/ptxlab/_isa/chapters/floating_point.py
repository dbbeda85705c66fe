"""Exactly rounded floating point. The manual's chapters on single, half, mixed and 8-bit precision share meanings."""

from collections.abc import Callable

from ptxlab._isa.definition import Op, declare, instruction, packed
from ptxlab._lanes import arithmetic
from ptxlab._lanes.control import rarely
from ptxlab._lanes.formats import DOUBLE, Format
from ptxlab._lanes.operations import absolute
from ptxlab._lanes.values import F64, Value, constant, select

ROUNDING = "rn|rz|rm|rp"
HALVES = "f16|f16x2|bf16|bf16x2"
DOUBLES = "1.0 (1.0 sm_13)"
"""On older targets ptxas turns doubles into singles, with a warning."""
FLUSHING = {"ftz": "1.4", "f64": DOUBLES}
_SINGLES = {"rm|rp f32": "2.0 sm_20", "f32x2": "8.6 sm_100", **FLUSHING, "rm|rp f64": "1.0 sm_13"}
_NO_BFLOAT_MODES = "ftz|sat bf16|bf16x2"
_MIXED = "8.6 sm_100"
_MIXED_PAIRS = "9.4 sm_107f"
_FP8 = "e5m2x4|e4m3x4"
_NARROW = f"{_FP8}|e3m2x4|e2m3x4|e2m1x4|e2m1p4x4|ue8m0x4"
_NARROW_FLOOR = "9.4 sm_100a sm_103a"
OUT_OF_BOUNDS_NAN = 0x7FF7
"""What a tensor copy fills with. The manual does not give it; it is what a B200 and a GB10 were seen to write."""
_QUIET = 1 << 51
"""The bit that makes an f64 NaN quiet."""
_BASIC: dict[str, Callable[..., Value]] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
}


def flushed(op: Op, format: Format, bits: Value) -> Value:
    return format.flush(bits) if "ftz" in op else bits


def numbers(op: Op, *operands: Value) -> list[Value]:
    """The values of the first operands, after `.ftz`."""
    formats = [type.format for type in op.sources[: len(operands)]]
    return [format.decode(flushed(op, format, bits)) for format, bits in zip(formats, operands, strict=True)]


def flushed_result(format: Format, rounding: str, bits: Value, exact: Callable[[], Value]) -> Value:
    """A GPU asks whether a result is too small after rounding it to full precision, as if exponents had no end.

    So it flushes some that round to the smallest normal number. `exact` gives an f64 that is exact, or rounded to odd.
    """
    smallest = 1 << format.fraction_bits

    def judged() -> Value:
        return select((format.encode(exact() * 2, rounding) & format.nan) < 2 * smallest, bits & format.sign, bits)

    return rarely(absolute(format.decode(bits)) == 2.0 ** (1 - format.bias), judged, format.flush(bits))


def finish(op: Op, bits: Value, exact: Callable[[], Value] | None = None) -> Value:
    """Apply the modifiers that act on a rounded result. `exact` is needed if a tiny result can be inexact."""
    format = op.result.format
    bits = flushed_result(format, op.rounding, bits, exact) if exact and "ftz" in op else flushed(op, format, bits)
    return format.clamp_to_unit(bits) if "sat" in op else format.rectify(bits) if "relu" in op else bits


@instruction(f"add|sub|mul.{ROUNDING}?.ftz?.sat?.f32|f32x2|f64 d, a, b", "1.0", _SINGLES, never=["ftz f64", "sat !f32"])
@instruction(
    f"add|sub|mul.rn?.ftz?.sat?.{HALVES} d, a, b", "4.2 sm_53", {"bf16|bf16x2": "7.8 sm_90"}, never=[_NO_BFLOAT_MODES]
)
@instruction(f"add|sub.{ROUNDING}?.sat?.f32.f16|bf16 d, a:2, b", _MIXED)
@instruction(f"add|sub.{ROUNDING}?.f32x2.f16x2|bf16x2.f32x2 d, a:2, b", _MIXED_PAIRS)
@instruction("add|sub|mul.rz.ftz.f16x2.f32x2.f32x2 d, a:2, b:3", _MIXED_PAIRS)
@instruction("add|sub|mul.rz.bf16x2.f32x2.f32x2 d, a:2, b:3", _MIXED_PAIRS)
@instruction(f"add|sub.rn?.satfinite?.{_FP8}.{_NARROW} d, a:2, b", _NARROW_FLOOR)
@instruction(f"mul.rn?.satfinite?.{_FP8}.{_NARROW}.{_NARROW} d, a:2, b:3", _NARROW_FLOOR)
@packed
def basic(op: Op, a: Value, b: Value) -> Value:
    x, y = numbers(op, a, b)
    result = _BASIC[op.name](op.result.format, op.rounding, x, y, finite="satfinite" in op)
    return finish(op, result, (lambda: x.to(F64) * y.to(F64)) if op.name == "mul" else None)


@instruction("mul.bf16x2.bf16x2.f16x2 d, a, b:3", _MIXED_PAIRS)
@instruction("mul.f16x2.f16x2.bf16x2 d, a, b:3", _MIXED_PAIRS)
@packed
def multiply_converted(op: Op, a: Value, b: Value) -> Value:
    format, (x, y) = op.result.format, numbers(op, a, b)
    return arithmetic.multiply(format, "rn", x, format.decode(format.encode(y)))


@instruction(f"fma|mad.{ROUNDING}.ftz?.sat?.f32 d, a, b, c", "2.0 sm_20")
@instruction("mad.ftz?.sat?.f32 d, a, b, c", "1.0", FLUSHING, withdrawn="3.2 sm_20")
@instruction(f"fma|mad.{ROUNDING}.f64 d, a, b, c", DOUBLES, {"fma": "1.4", "rm|rp": "1.0 sm_13"})
@instruction(f"fma.{ROUNDING}.ftz?.f32x2 d, a, b, c", "8.6 sm_100")
@instruction(
    f"fma.rn.ftz?.oob?.sat|relu?.{HALVES} d, a, b, c",
    "4.2 sm_53",
    {"relu|bf16|bf16x2": "7.0 sm_80", "oob": "8.1 sm_90"},
    never=[_NO_BFLOAT_MODES, "oob ftz"],
)
@instruction(f"fma.{ROUNDING}.sat?.f32.f16|bf16 d, a:2, b:2, c", _MIXED)
@instruction(f"fma.{ROUNDING}.f32x2.f16x2|bf16x2.f32x2.f32x2 d, a:2, b, c", _MIXED_PAIRS)
@instruction(f"fma.rn?.satfinite?.{_FP8}.{_NARROW}.{_NARROW} d, a:2, b:3, c", _NARROW_FLOOR)
@packed
def multiply_add(op: Op, a: Value, b: Value, c: Value) -> Value:
    x, y, z = numbers(op, a, b, c)
    result = arithmetic.multiply_add(op.result.format, op.rounding, x, y, z, finite="satfinite" in op)
    result = finish(op, result, lambda: arithmetic.odd_sum(x.to(F64) * y.to(F64), z.to(F64)))
    return select((a == OUT_OF_BOUNDS_NAN) | (b == OUT_OF_BOUNDS_NAN), 0, result) if "oob" in op else result


_ROUNDED = {"f32": "2.0 sm_20", "rz|rm|rp": "2.0 sm_20"}


@instruction(
    f"div.{ROUNDING}.ftz?.f32|f64 d, a, b", "1.0 (1.4 sm_13)", {"f32|rz|rm|rp": "1.4 sm_20"}, never=["ftz f64"]
)
def divide(op: Op, a: Value, b: Value) -> Value:
    x, y = numbers(op, a, b)
    return finish(op, arithmetic.divide(op.result.format, op.rounding, x, y), lambda: x.to(F64) / y.to(F64))


@instruction(f"rcp.{ROUNDING}.ftz?.f32|f64 d, a", "1.4 (1.4 sm_13)", _ROUNDED, never=["ftz f64"])
def reciprocal(op: Op, a: Value) -> Value:
    (x,) = numbers(op, a)
    return finish(op, arithmetic.divide(op.result.format, op.rounding, constant(x.type, 1), x), lambda: 1 / x.to(F64))


_UNDOCUMENTED = "the manual has neither a directed rounding for bf16, nor .ftz for an exactly rounded f64"
declare("fma.rz|rm|rp.oob?.relu?.bf16|bf16x2 d, a, b, c", "7.0 sm_80", {"oob": "8.1 sm_90"}, reason=_UNDOCUMENTED)
declare(f"rcp.{ROUNDING}.ftz.f64 d, a", "1.4", {"rz|rm|rp": "2.0 sm_20"}, reason=_UNDOCUMENTED)


@instruction(f"sqrt.{ROUNDING}.ftz?.f32|f64 d, a", "1.0 (1.4 sm_13)", _ROUNDED, never=["ftz f64"])
def root(op: Op, a: Value) -> Value:
    return finish(op, arithmetic.root(op.result.format, op.rounding, *numbers(op, a)))


@instruction("abs|neg.ftz?.f32|f64 d, a", "1.0", FLUSHING, never=["ftz f64"])
@instruction(
    f"abs|neg.ftz?.{HALVES} d, a", "6.0 sm_53", {"abs": "6.5", "bf16|bf16x2": "7.0 sm_80"}, never=[_NO_BFLOAT_MODES]
)
@packed
def change_sign(op: Op, a: Value) -> Value:
    format = op.result.format
    result = flushed(op, format, a & format.nan if op.name == "abs" else a ^ format.sign)
    # An f64 NaN keeps its sign and becomes quiet, though the manual says that `abs` leaves it unchanged.
    return select(format.is_nan(a), a | _QUIET if format == DOUBLE else format.nan, result)


@instruction("copysign.f32|f64 d, a, b", "2.0 sm_20")
def copy_sign(op: Op, a: Value, b: Value) -> Value:
    return a & op.result.format.sign | b & op.result.format.nan


def order(bits: Value) -> Value:
    """A signed integer that sorts as the float does, with -0 below +0. It is its own inverse."""
    return (bits.unsigned ^ (bits.signed >> bits.type.bits - 1).unsigned >> 1).signed


def extreme_of(format: Format, which: str, a: Value, b: Value, *, nan_wins: bool = False) -> Value:
    """`min` or `max` of two floats."""
    a_is_nan, b_is_nan = format.is_nan(a), format.is_nan(b)
    a_wins = order(a) < order(b) if which == "min" else order(a) > order(b)
    result = select(b_is_nan | a_wins & ~a_is_nan, a, b)
    nan = b | _QUIET if format == DOUBLE else format.nan
    return select(a_is_nan | b_is_nan if nan_wins else a_is_nan & b_is_nan, nan, result)


_EXTREMES = {"ftz": "1.4", "NaN": "7.0 sm_80", "xorsign": "7.2 sm_86"}
_XORSIGN_WITH_ABS = ["xorsign !abs", "abs !xorsign"]


@instruction("min|max.ftz?.NaN?.xorsign?.abs?.f32 d, a, b", "1.0", _EXTREMES, never=_XORSIGN_WITH_ABS)
@instruction("min|max.ftz?.NaN?.abs?.f32 d, a, b, c", "8.8 sm_100")
@instruction("min|max.f64 d, a, b", DOUBLES)
@instruction(
    f"min|max.ftz?.NaN?.xorsign?.abs?.{HALVES} d, a, b",
    "7.0 sm_80",
    _EXTREMES,
    never=[*_XORSIGN_WITH_ABS, _NO_BFLOAT_MODES],
)
@packed
def extreme(op: Op, *operands: Value) -> Value:
    format = op.result.format
    result, *others = (flushed(op, format, bits & format.nan if "abs" in op else bits) for bits in operands)
    for other in others:
        result = extreme_of(format, op.name, result, other, nan_wins="NaN" in op)
    return format.canonical(result | (operands[0] ^ operands[1]) & format.sign) if "xorsign" in op else result


@instruction("testp.finite|infinite|number|notanumber|normal|subnormal.f32|f64 p:pred, a", "2.0 sm_20")
def classify(op: Op, a: Value) -> Value:
    """Zero counts as normal."""
    format = op.sources[0].format
    magnitude = a & format.nan
    finite, subnormal = magnitude <= format.largest, format.is_tiny(a) & (magnitude != 0)
    return {
        "finite": finite,
        "infinite": magnitude == format.largest + 1,
        "number": ~format.is_nan(a),
        "notanumber": format.is_nan(a),
        "normal": finite & ~subnormal,
        "subnormal": subnormal,
    }[op.words[0]]
