"""Typed values with Python's operators. A value is one scalar or one element per lane; scalars spread as needed."""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from ptxlab._lanes.builder import current

WARP = 32


class Type(NamedTuple):
    kind: str
    """`u`, `s`, `f`, or `p` for truth values."""
    bits: int

    @property
    def bytes(self) -> int:
        return self.bits // 8

    @property
    def is_signed(self) -> bool:
        return self.kind == "s"

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def highest(self) -> int:
        return (1 << self.bits - self.is_signed) - 1

    def resized(self, bits: int) -> "Type":
        return Type(self.kind, bits)

    def ir(self, lanes: int = 1) -> str:
        return _ir(self, lanes)

    def literal(self, number: float) -> str:
        if self.kind == "f":
            return "0x" + struct.pack(">d", number).hex()
        return str(int(number) & (1 << self.bits) - 1)


@functools.cache
def _ir(type: Type, lanes: int) -> str:
    element = {32: "float", 64: "double"}[type.bits] if type.kind == "f" else f"i{type.bits}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


@functools.lru_cache(maxsize=4096)
def _vector(type: Type, numbers: tuple[int, ...]) -> str:
    return "<" + ", ".join(f"{type.ir()} {type.literal(number)}" for number in numbers) + ">"


BOOL = Type("p", 1)
U8, U16, U32, U64 = (Type("u", bits) for bits in (8, 16, 32, 64))
S8, S16, S32, S64 = (Type("s", bits) for bits in (8, 16, 32, 64))
F32, F64 = Type("f", 32), Type("f", 64)

Operand: TypeAlias = "Value | float"
_Operator: TypeAlias = "Callable[[Value, Operand], Value]"


def _binary(integer: str, floating: str = "", *, reflected: bool = False) -> _Operator:
    def apply(self: "Value", other: Operand) -> "Value":
        a, b = unify(other, self) if reflected else unify(self, other)
        name = floating if a.type.kind == "f" else integer.replace("?", a.type.kind)
        return emit(a.type, a.lanes, f"{name} {a.typed}, {b.ref}")

    return apply


def _comparison(integer: str, floating: str) -> _Operator:
    def apply(self: "Value", other: Operand) -> "Value":
        a, b = unify(self, other)
        test = f"fcmp {floating}" if a.type.kind == "f" else f"icmp {integer.replace('?', a.type.kind)}"
        return emit(BOOL, a.lanes, f"{test} {a.typed}, {b.ref}")

    return apply


class Value:
    """Integer arithmetic wraps. Float arithmetic rounds to nearest and is never fused. `!=` is true for NaN."""

    def __init__(self, type: Type, lanes: int, ref: str) -> None:
        self.type, self.lanes, self.ref = type, lanes, ref

    @property
    def typed(self) -> str:
        return f"{_ir(self.type, self.lanes)} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a lane value has no truth while code is generated: use select() or when()")

    __add__ = __radd__ = _binary("add", "fadd")
    __mul__ = __rmul__ = _binary("mul", "fmul")
    __sub__, __rsub__ = _binary("sub", "fsub"), _binary("sub", "fsub", reflected=True)
    __truediv__, __rtruediv__ = _binary("", "fdiv"), _binary("", "fdiv", reflected=True)
    # Towards zero. The host traps on a zero divisor and on overflow, so callers rule those out.
    __floordiv__, __mod__ = _binary("?div"), _binary("?rem")
    __rfloordiv__ = _binary("?div", reflected=True)
    __and__ = __rand__ = _binary("and")
    __or__ = __ror__ = _binary("or")
    __xor__ = __rxor__ = _binary("xor")
    __lt__, __le__ = _comparison("?lt", "olt"), _comparison("?le", "ole")
    __gt__, __ge__ = _comparison("?gt", "ogt"), _comparison("?ge", "oge")
    __eq__: _Operator = _comparison("eq", "oeq")  # type: ignore[assignment]
    __ne__: _Operator = _comparison("ne", "une")  # type: ignore[assignment]

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        return emit(self.type, self.lanes, f"fneg {self.typed}") if self.type.kind == "f" else 0 - self

    def __lshift__(self, count: "Value | int") -> "Value":
        return self._shift("shl", count)

    def __rshift__(self, count: "Value | int") -> "Value":
        return self._shift("ashr" if self.type.is_signed else "lshr", count)

    def _shift(self, name: str, count: "Value | int") -> "Value":
        """Counts are unsigned, and one of the width or more shifts everything out."""
        last, shift = self.type.bits - 1, _binary(name)
        if isinstance(count, int):
            return shift(self, min(count, last)) if count <= last or name == "ashr" else self & 0
        in_range = count.unsigned <= last
        if name == "ashr":
            return shift(self, select(in_range, count, last).to(self.type))
        return select(in_range, shift(self, count.to(self.type)), 0)

    def to(self, type: Type) -> "Value":
        """The same number in another type, as in C. A float must be in the integer type's range."""
        source = self.type
        if source.kind == "f" and type.kind != "f":
            name = f"fpto{type.kind}i"
        elif source.kind != "f" and type.kind == "f":
            name = "sitofp" if source.is_signed else "uitofp"
        elif source.bits == type.bits:
            return Value(type, self.lanes, self.ref)
        elif type.kind == "f":
            name = "fpext" if type.bits > source.bits else "fptrunc"
        else:
            name = "trunc" if type.bits < source.bits else "sext" if source.is_signed else "zext"
        return emit(type, self.lanes, f"{name} {self.typed} to {type.ir(self.lanes)}")

    def view(self, type: Type) -> "Value":
        """The same bits as another type. If its width differs, so does the number of lanes."""
        if type.ir() == self.type.ir():
            return self.to(type)
        lanes = self.lanes * self.type.bits // type.bits
        return emit(type, lanes, f"bitcast {self.typed} to {type.ir(lanes)}")

    @property
    def unsigned(self) -> "Value":
        return self.view(Type("u", self.type.bits))

    @property
    def signed(self) -> "Value":
        return self.view(Type("s", self.type.bits))

    def spread(self, lanes: int) -> "Value":
        if self.lanes == lanes:
            return self
        assert self.lanes == 1, "lane counts differ"
        vector, typed = self.type.ir(lanes), self.typed
        if "%" not in typed:
            return Value(self.type, lanes, f"splat ({typed})")
        first = current().assign(f"insertelement {vector} poison, {typed}, i32 0")
        zeros = f"<{lanes} x i32> zeroinitializer"
        return emit(self.type, lanes, f"shufflevector {vector} {first}, {vector} poison, {zeros}")

    def lane(self, index: "Value | int") -> "Value":
        """One lane's element, as a scalar."""
        if self.lanes == 1:
            return self
        return emit(self.type, 1, f"extractelement {self.typed}, {as_value(index, U32).typed}")


class Mask(Value):
    """Truth values that came from one bit per lane. Logic on masks stays scalar."""

    def __init__(self, bits: Value, lanes: int = WARP) -> None:
        self.bits = bits
        unpacked = current().assign(f"bitcast {bits.to(Type('u', lanes)).typed} to {BOOL.ir(lanes)}")
        super().__init__(BOOL, lanes, unpacked)

    def __invert__(self) -> "Mask":
        return Mask(~self.bits, self.lanes)

    def widened(self, bits: int) -> Value:
        """The same truth, in the form that AVX2 selects elements of this width by most cheaply."""
        if bits < 32:
            return self
        type = Type("u", bits)
        return (self.bits.to(type) & per_lane(type, [1 << lane for lane in range(self.lanes)])) != 0


def emit(type: Type, lanes: int, expression: str) -> Value:
    return Value(type, lanes, current().assign(expression))


def perform(type: Type, lanes: int, operation: str) -> Value:
    """As `emit`, for what reads memory or has an effect."""
    return Value(type, lanes, current().perform(operation))


def constant(type: Type, number: float) -> Value:
    return Value(type, 1, type.literal(number))


def per_lane(type: Type, numbers: Sequence[int]) -> Value:
    return Value(type, len(numbers), _vector(type, tuple(numbers)))


def numbers_of(literal: Value) -> tuple[int, ...]:
    """The inverse of `per_lane`."""
    return tuple(int(element.split()[1]) for element in literal.ref[1:-1].split(", "))


def as_value(operand: Operand, type: Type) -> Value:
    return operand if isinstance(operand, Value) else constant(type, operand)


def unify(*operands: Operand) -> list[Value]:
    """The operands with one type and lane count. Plain numbers take the type of the others."""
    first, lanes = None, 1
    for each in operands:
        if isinstance(each, Value):
            first, lanes = each if first is None else first, max(lanes, each.lanes)
            assert each.type == first.type, f"types differ: {first.type} and {each.type}"
    assert first is not None
    return [as_value(each, first.type).spread(lanes) for each in operands]


def select(condition: Value, yes: Operand, no: Operand) -> Value:
    a, b = unify(yes, no)
    if isinstance(condition, Mask):
        condition = condition.widened(a.type.bits)
    lanes = max(a.lanes, condition.lanes)
    return emit(a.type, lanes, f"select {condition.typed}, {a.spread(lanes).typed}, {b.spread(lanes).typed}")


def ballot(truth: Value) -> Value:
    """One bit per lane, as a scalar u32. A scalar counts for every lane."""
    if isinstance(truth, Mask):
        return truth.bits
    if truth.lanes == 1:
        return -truth.to(U32)
    return emit(Type("u", truth.lanes), 1, f"bitcast {truth.typed} to i{truth.lanes}").to(U32)
