"""Operations beyond Python's operators: on numbers, on bit fields, and across lanes."""

from collections.abc import Sequence

from ptxlab._lanes.builder import current
from ptxlab._lanes.values import BOOL, F32, U32, Operand, Type, Value, constant, emit, per_lane, unify

_FALSE = constant(BOOL, 0)


def _intrinsic(name: str, *arguments: Value, reduces: bool = False) -> Value:
    type, lanes = arguments[0].type, arguments[0].lanes
    symbol = f"@llvm.{name}.{f'v{lanes}' if lanes > 1 else ''}{'f' if type.kind == 'f' else 'i'}{type.bits}"
    result = type.ir(1 if reduces else lanes)
    parameters = ", ".join(argument.type.ir(argument.lanes) for argument in arguments)
    current().declarations[symbol] = f"declare {result} {symbol}({parameters})"
    return emit(type, 1 if reduces else lanes, f"call {result} {symbol}({', '.join(a.typed for a in arguments)})")


def _by_sign(name: str, a: Operand, b: Operand) -> Value:
    a, b = unify(a, b)
    return _intrinsic(a.type.kind + name, a, b)


def minimum(a: Operand, b: Operand) -> Value:
    """Of integers."""
    return _by_sign("min", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    """Of integers."""
    return _by_sign("max", a, b)


def clamp(value: Value, lowest: Operand, highest: Operand) -> Value:
    return minimum(maximum(value, lowest), highest)


def saturate(value: Value, type: Type) -> Value:
    """Limit an integer to the range of another type, keeping its own."""
    return clamp(value, max(type.lowest, value.type.lowest), min(type.highest, value.type.highest))


def add_saturating(a: Operand, b: Operand) -> Value:
    return _by_sign("add.sat", a, b)


def subtract_saturating(a: Operand, b: Operand) -> Value:
    return _by_sign("sub.sat", a, b)


def absolute(value: Value) -> Value:
    return _intrinsic("fabs", value) if value.type.kind == "f" else _intrinsic("abs", value, _FALSE)


def count_ones(value: Value) -> Value:
    return _intrinsic("ctpop", value)


def leading_zeros(value: Value) -> Value:
    return _intrinsic("ctlz", value, _FALSE)


def trailing_zeros(value: Value) -> Value:
    return _intrinsic("cttz", value, _FALSE)


def reverse_bits(value: Value) -> Value:
    return _intrinsic("bitreverse", value)


def low_bits(type: Type, count: Value) -> Value:
    """`count` ones at the bottom; any count is allowed."""
    return ~(constant(type, -1) << count)


def extend(value: Value, bits: "Value | int") -> Value:
    """Keep the low bits, from 1 to all, extended by the value's signedness."""
    unused = value.type.bits - bits
    return (value << unused) >> unused


def split(value: Value, part: Type) -> list[Value]:
    """The equal parts of an integer, lowest first."""
    return [(value >> shift).to(part) for shift in range(0, value.type.bits, part.bits)]


def join(parts: Sequence[Value], stride: int | None = None) -> Value:
    """The inverse of `split`. Parts must be no wider than a stride, in bits, or be zero above it."""
    stride = stride or parts[0].type.bits
    whole = Type("u", stride * len(parts))
    result = parts[0].unsigned.to(whole)
    for index, part in enumerate(parts[1:], 1):
        result |= part.unsigned.to(whole) << index * stride
    return result


def square_root(value: Value) -> Value:
    return _intrinsic("sqrt", value)


def fused(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c, rounded once."""
    return _intrinsic("fma", *unify(a, b, c))


def round_to_integer(value: Value, rounding: str) -> Value:
    return _intrinsic({"rn": "rint", "rz": "trunc", "rm": "floor", "rp": "ceil"}[rounding], value)


def is_nan(value: Value) -> Value:
    return value != value


def reduce(operation: str, value: Value) -> Value:
    """`add`, `and`, `or`, `xor`, `min` or `max` of an integer over all lanes."""
    name = value.type.kind + operation if operation in ("min", "max") else operation
    return value if value.lanes == 1 else _intrinsic(f"vector.reduce.{name}", value, reduces=True)


def permute(value: Value, lanes: Sequence[int], second: Value | None = None) -> Value:
    """The listed lanes, counted on through `second`."""
    if value.lanes == 1:
        return value.spread(len(lanes))
    if len(lanes) == 1 and second is None:
        return value.lane(lanes[0])
    other = second.typed if second is not None else f"{value.type.ir(value.lanes)} poison"
    return emit(value.type, len(lanes), f"shufflevector {value.typed}, {other}, {per_lane(U32, lanes).typed}")


def concatenate(parts: Sequence[Value]) -> Value:
    """The lanes of a power-of-two number of equal vectors, in order."""
    if len(parts) == 1:
        return parts[0]
    low, high = concatenate(parts[: len(parts) // 2]), concatenate(parts[len(parts) // 2 :])
    return permute(low, range(2 * low.lanes), high)


def pick(sources: Sequence[Value], places: Sequence[tuple[int, int]]) -> Value:
    """For each lane, the element of one of several equal vectors, named by the vector and its lane."""
    result = None
    for source in dict.fromkeys(source for source, _ in places):
        part = permute(sources[source], [lane for _, lane in places])
        choices = [index + (len(places) if each == source else 0) for index, (each, _) in enumerate(places)]
        result = part if result is None else permute(result, choices, part)
    assert result is not None
    return result


def opaque(value: Value) -> Value:
    """A whole warp's value that LLVM cannot see into. It would take a blend of two splats apart, lane by lane."""
    return _intrinsic("arithmetic.fence", value.view(F32)).view(value.type)


def with_lane(value: Value, lane: int, element: Value) -> Value:
    return emit(value.type, value.lanes, f"insertelement {value.typed}, {element.typed}, i32 {lane}")


def assemble(elements: Sequence[Value]) -> Value:
    """A vector, from its scalars."""
    result = Value(elements[0].type, len(elements), "poison")
    for lane, element in enumerate(elements):
        result = with_lane(result, lane, element)
    return result


def gather(value: Value, indices: Value) -> Value:
    """For each lane, the element of the lane that it names."""
    return assemble([value.lane(indices.lane(lane)) for lane in range(value.lanes)])
