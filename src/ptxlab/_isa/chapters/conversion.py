"""`cvt`, between integers and floats of every width."""

from ptxlab._isa.chapters.floating_point import FLUSHING, ROUNDING, flushed_result
from ptxlab._isa.definition import Form, Op, instruction, traits
from ptxlab._isa.types import DataType
from ptxlab._lanes import arithmetic
from ptxlab._lanes.control import rarely
from ptxlab._lanes.formats import BFLOAT, DOUBLE, HALF, SINGLE, TF32, UE8M0, Format
from ptxlab._lanes.operations import absolute, is_nan, join, reverse_bits, round_to_integer, saturate, split
from ptxlab._lanes.values import F64, S8, U8, U16, U32, U64, Type, Value, select

_INTEGERS = "u8|u16|u32|u64|s8|s16|s32|s64"
_FLOATS = "f16|bf16|f32|f64"
_TO_INTEGER = "rni|rzi|rmi|rpi"
_FLOORS = {**FLUSHING, "ftz u8|s8 rn|rz|rm|rp": "1.5", "ftz u64|s64 rni|rzi|rmi|rpi": "1.5", "bf16": "7.8 sm_90"}
_MEANINGLESS = ["ftz !f32", "sat bf16"]
_FP8 = "e4m3x2|e5m2x2"
_FP6_FP4 = "e2m3x2|e3m2x2|e2m1x2"
_BLACKWELL = "sm_100f sm_110f sm_120f"
_FIRST_FP8 = "7.8 sm_90, 8.1 sm_89"
_RUBIN = "9.4 sm_107f"
_STOCHASTIC = "8.7 sm_100a sm_103a sm_107a"
_FIXED_POINT = "9.1 sm_100a sm_103a sm_107a sm_110a sm_120a sm_121a"
_ONE_SCALE, _TWO_SCALES = "scaled::n1::ue8m0", "scaled::n2::ue8m0"


def _can_saturate(form: Form) -> bool:
    to, source = (type.lanes_type for type in form.types)
    return "sat" not in form or source.lowest < to.lowest or source.highest > to.highest


@instruction(f"cvt.sat?.{_INTEGERS}.{_INTEGERS} d+, a:2+", when=_can_saturate)
@traits(is_bitwise="!sat")
def integer_to_integer(op: Op, a: Value) -> Value:
    to = op.result.lanes_type
    return (saturate(a, to) if "sat" in op else a).to(to)


@instruction(f"cvt.{ROUNDING}.ftz?.sat?.{_FLOATS}.{_INTEGERS} d+, a:2+", "1.0", _FLOORS, never=_MEANINGLESS)
def integer_to_float(op: Op, a: Value) -> Value:
    return _finish(op, arithmetic.from_integer(op.result.format, op.rounding, a))


def _to_integer(value: Value, rounding: str, type: Type) -> Value:
    """Rounded and clamped. What NaN gives is left to the caller."""
    whole = value if rounding == "rz" else round_to_integer(value, rounding)
    return select(
        whole >= float(type.highest + 1), type.highest, select(whole > float(type.lowest), whole.to(type), type.lowest)
    )


@instruction(
    f"cvt.{_TO_INTEGER}.ftz?.sat?.{_INTEGERS}.{_FLOATS} d+, a:2+", "1.0", _FLOORS, never=["ftz !f32", "sat bf16"]
)
def float_to_integer(op: Op, a: Value) -> Value:
    to, value = op.result.lanes_type, _number(op, a)
    for_nan = 1 << to.bits - 1 if to.bits == 64 or "f64" in op else 0
    return select(is_nan(value), for_nan, _to_integer(value, op.rounding, to))


def _number(op: Op, bits: Value) -> Value:
    """The source's value. Hardware does not flush on the way to f16, whatever the manual says."""
    format = op.sources[0].format
    flushes = ("ftz" in op and format == SINGLE and op.result.name != "f16") or _ONE_SCALE in op
    return format.decode(format.flush(bits) if flushes else bits)


def _finish(op: Op, bits: Value) -> Value:
    format = op.result.format
    if "ftz" in op and format == SINGLE:
        bits = format.flush(bits)
    if "pzo" in op:
        bits = select(bits == format.sign, 0, bits)
    return format.clamp_to_unit(bits) if "sat" in op else format.rectify(bits) if "relu" in op else bits


def _round(op: Op, value: Value, random: Value | None = None) -> Value:
    format = op.result.format
    bits = format.encode(value, op.rounding if random is None else random, finite="satfinite" in op)
    if "ftz" in op and format == SINGLE and value.type == F64:
        bits = flushed_result(format, op.rounding, bits, lambda: value)
    return _finish(op, bits)


def _rounds_as_it_must(form: Form) -> bool:
    to, source = form.types
    if form.pick(_TO_INTEGER):
        return to == source
    if form.satisfies("f16 bf16") or (source.name == "bf16" and to.bits > 16):
        return True
    return bool(form.pick(ROUNDING)) == (to.bits < source.bits)


@instruction(
    f"cvt.{ROUNDING}|{_TO_INTEGER}?.ftz?.sat?.{_FLOATS}.{_FLOATS} d+, a:2+",
    "1.0",
    {**FLUSHING, "ftz f64 !rn|rz|rm|rp": "1.5", "bf16 !f32": "7.8 sm_90"},
    never=[*_MEANINGLESS, "bf16 f32"],
    when=_rounds_as_it_must,
)
@instruction(f"cvt.{ROUNDING}.ftz?.bf16.f32 d, a:2+", "7.0 sm_80")
@instruction(f"cvt.{ROUNDING}?.ftz?.f32.bf16 d+, a:2", "7.1 sm_80", {"ftz": "7.8 sm_90"})
@instruction(
    "cvt.rn|rz.relu?.satfinite?.pzo?.f16|bf16.f32 d+, a:2+",
    "7.0 sm_70",
    {"relu|bf16": "7.0 sm_80", "satfinite": "8.1", "pzo": _RUBIN},
    never=["!relu|satfinite|pzo"],
)
def float_to_float(op: Op, a: Value) -> Value:
    source, to = op.sources[0].format, op.result.format
    if (source, to) == (BFLOAT, SINGLE) and "ftz" not in op:
        return a.to(U32) << 16
    if source == to and to in (SINGLE, DOUBLE) and not op.pick(f"{_TO_INTEGER}|ftz|sat"):
        # A plain move, so even a signalling NaN is kept. That is not so for f16 and bf16.
        return a
    value = _number(op, a)
    result = _round(op, round_to_integer(value, op.rounding) if op.pick(_TO_INTEGER) else value)
    if DOUBLE not in (source, to) or "sat" in op:
        return result
    # Flushing an f32 makes its NaN the usual one.
    bits = source.canonical(a) if "ftz" in op and source == SINGLE else a
    return rarely(is_nan(value), lambda: _nan_with_payload(source, to, bits), result)


def _nan_with_payload(source: Format, to: Format, bits: Value) -> Value:
    """To and from f64, a NaN keeps its sign and the top of its payload, and becomes quiet."""
    wide = bits.to(U64)
    payload = wide << 64 - source.fraction_bits >> 64 - to.fraction_bits
    sign = wide >> source.magnitude_bits << to.magnitude_bits
    return (sign | to.largest + 1 | 1 << to.fraction_bits - 1 | payload).to(to.storage)


@instruction("cvt.rna.satfinite?.tf32.f32 d, a:2", "7.0 sm_80", {"satfinite": "8.1"})
@instruction("cvt.rn|rz.satfinite?.relu?.pzo?.tf32.f32 d, a:2", "7.8 sm_90", {"satfinite": "8.6 sm_100", "pzo": _RUBIN})
def to_tf32(op: Op, a: Value) -> Value:
    dropped = SINGLE.fraction_bits - TF32.fraction_bits
    result = _round(op, SINGLE.decode(a))
    if "rna" in op:
        # `.rna` only cuts a NaN short, which can leave an infinity. `.satfinite` then steps down by one, as from that.
        result = select(SINGLE.is_nan(a), (a >> dropped) - int("satfinite" in op), result)
    return result << dropped


def _scales(op: Op, scale: Value | None) -> list[Value | None]:
    """The factor of each element of a pair, lowest first."""
    if scale is None:
        return [None, None]
    return [UE8M0.decode(part).to(F64) for part in split(scale, U8) * (2 if _ONE_SCALE in op else 1)]


def _to_fixed_point(op: Op, value: Value) -> Value:
    code = _to_integer(value * 64, op.rounding, S8)
    return select(is_nan(value), S8.highest, select(code < 0, 0, code) if "relu" in op else code)


def _narrow_pair(op: Op, elements: list[Value], scale: Value | None) -> Value:
    codes = []
    for bits, factor in zip(elements, _scales(op, scale), strict=True):
        value = _number(op, bits) if factor is None else _number(op, bits).to(F64) / factor
        if op.result.element == "s2f6":
            codes.append(_to_fixed_point(op, value))
        else:
            codes.append(_round(op, value if op.result.format.has_sign else absolute(value)))
    return op.result.pack(codes)


def from_two(op: Op, high: Value, low: Value, scale: Value | None = None) -> Value:
    return _narrow_pair(op, [low, high], scale)


def from_pair(op: Op, a: Value, scale: Value | None = None) -> Value:
    return _narrow_pair(op, op.sources[0].unpack(a), scale)


def _declare_narrowing(syntax: str, pairs: str, floor: str, higher: dict[str, str], scale: str = "") -> None:
    """The same conversion from two f32, and from the given packed types."""
    instruction(f"cvt.{syntax}.f32 d+, high:2+, low:2+{scale}", floor, higher)(from_two)
    if pairs:
        instruction(f"cvt.{syntax}.{pairs} d+, a:2{scale}", floor, higher)(from_pair)


_NARROW_FLOORS = {
    _FP6_FP4: f"8.6 {_BLACKWELL}",
    "bf16x2": f"9.1 {_BLACKWELL}",
    f"f16x2 {_FP6_FP4}": "9.1",
    "rz|pzo": _RUBIN,
}
_NARROW = f"rn|rz.satfinite.relu?.pzo?.{{}}{_FP8}|{_FP6_FP4}"
_declare_narrowing("rn|rz.relu?.satfinite?.pzo?.f16x2|bf16x2", "", "7.0 sm_80", {"satfinite": "8.1", "pzo": _RUBIN})
_declare_narrowing(_NARROW.format(""), "f16x2|bf16x2", _FIRST_FP8, _NARROW_FLOORS)
_declare_narrowing(_NARROW.format(_ONE_SCALE + "."), "f16x2|bf16x2", _RUBIN, {}, ", scale:b8+!")
_declare_narrowing("rz|rp.satfinite?.ue8m0x2", "bf16x2", f"8.6 {_BLACKWELL}", {})
_declare_narrowing("rn|rz|rp.satfinite?.ue5m3x2", "f16x2|bf16x2", _RUBIN, {})
_declare_narrowing(f"rn|rz.satfinite?.{_ONE_SCALE}.ue5m3x2", "f16x2|bf16x2", _RUBIN, {}, ", scale:b8+!")
_declare_narrowing("rn.satfinite.relu?.s2f6x2", "bf16x2", _FIXED_POINT, {})
_declare_narrowing(f"rn.satfinite.relu?.{_TWO_SCALES}.s2f6x2", "bf16x2", _FIXED_POINT, {}, ", scale:b16!")


def _element_value(type: DataType, code: Value) -> Value:
    return code.to(F64) * 2.0**-6 if type.element == "s2f6" else type.format.decode(code)


_WIDENING_FLOORS = {"s2f6x2": _FIXED_POINT, "!s2f6x2": f"9.2 {_BLACKWELL}", "ue5m3x2": _RUBIN}
_TO_BFLOAT = f"cvt.rn.relu?.satfinite?.{{}}bf16x2.{_FP8}|{_FP6_FP4}|s2f6x2|ue5m3x2 d, a:2+"


@instruction(
    f"cvt.rn.relu?.f16x2.{_FP8}|{_FP6_FP4}|ue5m3x2 d, a:2+",
    _FIRST_FP8,
    {_FP6_FP4: f"8.6 {_BLACKWELL}", "ue5m3x2": _RUBIN},
    never=["relu ue5m3x2"],
)
@instruction("cvt.rn.bf16x2.ue8m0x2 d, a:2+", f"8.6 {_BLACKWELL}")
@instruction(_TO_BFLOAT.format(""), "9.1", _WIDENING_FLOORS, never=["relu ue5m3x2"])
@instruction(_TO_BFLOAT.format(_TWO_SCALES + ".") + ", scale:b16!", "9.1", _WIDENING_FLOORS, never=["relu ue5m3x2"])
def widen_pair(op: Op, a: Value, scale: Value | None = None) -> Value:
    values = [_element_value(op.sources[0], code) for code in op.sources[0].unpack(a)]
    scaled = [v if factor is None else v.to(F64) * factor for v, factor in zip(values, _scales(op, scale), strict=True)]
    return op.result.pack([_round(op, value) for value in scaled])


@instruction("cvt.rs.relu?.satfinite?.f16x2|bf16x2.f32 d, high:2, low:2, random:b32!", _STOCHASTIC)
def stochastic_pair(op: Op, high: Value, low: Value, random: Value) -> Value:
    unused = 19 if op.result.format == HALF else 16
    pairs = zip((low, high), split(random, U16), strict=True)
    return op.result.pack([_round(op, SINGLE.decode(bits), noise.to(U32) << unused) for bits, noise in pairs])


@instruction("cvt.rs.relu?.satfinite.e4m3x4|e5m2x4|e2m3x4|e3m2x4|e2m1x4.f32 d, a:2*4, random:b32!", _STOCHASTIC)
def stochastic_four(op: Op, a: list[Value], random: Value) -> Value:
    """Two elements share 16 random bits, the first reading them backwards, as a B200 was seen to do."""
    bytes_ = split(random, U8)
    fields = [join(bytes_[::2]), join(bytes_[1::2])] if "e2m1x4" in op else split(random, U16)
    noises = [noise.to(U32) << 16 for field in fields for noise in (field, reverse_bits(field))]
    return op.result.pack([_round(op, SINGLE.decode(bits), noise) for bits, noise in zip(a[::-1], noises, strict=True)])


@instruction("cvt.pack.sat.u16|s16.s32 d:u32, a:2, b:2", "6.5 sm_72")
@instruction("cvt.pack.sat.u8|s8|u4|s4|u2|s2.s32.b32 d:u32, a:2, b:2, c:3", "6.5 sm_72", {"!u8|s8": "6.5 sm_75"})
def pack_integers(op: Op, a: Value, b: Value, c: Value | None = None) -> Value:
    part = op.types[0].lanes_type
    high, low = (saturate(value, part).unsigned & (1 << part.bits) - 1 for value in (a, b))
    return high << part.bits | low if c is None else (c << part.bits | high) << part.bits | low
