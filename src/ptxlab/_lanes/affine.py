"""Integers whose lanes differ in a way that is known while code is generated.

`threadIdx.x * 4 + base` is one scalar and 32 constants. Sums and products with constants keep that form, so an
address costs scalar arithmetic, and an access knows which lanes are neighbours. Where a warp spans several rows of a
block, each group of lanes has a base of its own, and at worst each lane. Any other operation gets the plain vector.
"""

import functools
import operator
from collections.abc import Callable

from ptxlab._lanes.builder import current
from ptxlab._lanes.operations import permute
from ptxlab._lanes.values import U32, WARP, Operand, Type, Value, constant, numbers_of, per_lane

Offsets = tuple[int, ...]
NO_OFFSETS: Offsets = (0,) * WARP
GROUPS = (1, 2, 4, 8)
"""How many bases are worth keeping apart from a plain vector."""
_ANY = 64
"""The trailing zeros of 0."""
_NEAR = 1 << 24
"""Offsets below this are taken for those of an index, which is then assumed not to wrap."""


def trailing_zeros_of(number: int) -> int:
    return (number & -number).bit_length() - 1 if number else _ANY


@functools.lru_cache(maxsize=4096)
def groups_of(offsets: Offsets) -> int:
    """The fewest equal groups of lanes within which they do not change."""
    changes = [lane for lane in range(1, WARP) if offsets[lane] != offsets[lane - 1]]
    groups = WARP >> min(map(trailing_zeros_of, [*changes, WARP]))
    return groups if groups in GROUPS else WARP


@functools.lru_cache(maxsize=4096)
def combined(operation: Callable[[int, int], int], a: Offsets, b: Offsets, bits: int) -> Offsets:
    """As signed numbers of this width."""
    half = 1 << bits - 1
    return tuple((number + half) % (2 * half) - half for number in map(operation, a, b))


def _same(number: int) -> Offsets:
    return (number,) * WARP


def _regrouped(base: Value, groups: int) -> Value:
    return base if base.lanes == groups else permute(base, [each * base.lanes // groups for each in range(groups)])


class Affine(Value):
    """A lane holds its group's base, which has at least `zeros` trailing zero bits, plus its offset."""

    def __init__(self, type: Type, base: Value | None, offsets: Offsets = NO_OFFSETS, zeros: int = 0) -> None:
        self.type, self.offsets = type, offsets
        self.base = None if base is None else Value(type, base.lanes, base.ref)
        self.zeros = _ANY if base is None else min(zeros, _ANY)
        self.groups = max(groups_of(offsets), 1 if base is None else base.lanes)
        """Within which all lanes are equal."""
        self.lanes = 1 if self.groups == 1 else WARP

    @staticmethod
    def of_number(type: Type, number: int) -> "Affine":
        return Affine.of_numbers(type, _same(number))

    @staticmethod
    def of_numbers(type: Type, numbers: Offsets) -> "Affine":
        return Affine(type, None, combined(operator.add, numbers, NO_OFFSETS, type.bits))

    @staticmethod
    def of(value: Value) -> "Affine | None":
        if isinstance(value, Affine):
            return value
        if value.type.kind not in "us":
            return None
        ref = value.ref
        if ref[0] == "<" and value.lanes == WARP:
            return Affine.of_numbers(value.type, numbers_of(value))
        if ref[-1] == ")" and value.lanes == WARP:
            ref = ref[ref.rindex(" ") + 1 : -1]
        if ref.isdigit():
            return Affine.of_number(value.type, int(ref))
        return Affine(value.type, value) if value.lanes in (1, WARP) else None

    @property
    def number(self) -> int | None:
        """If it is one constant."""
        return self.offsets[0] if self.base is None and self.lanes == 1 else None

    @property
    def ref(self) -> str:  # type: ignore[override]
        return self.in_groups(self.lanes).ref

    def in_groups(self, groups: int, less: Offsets = NO_OFFSETS) -> Value:
        """One element for each, taken from its first lane."""
        if self.offsets is less and self.base is not None:
            return _regrouped(self.base, groups)
        numbers = combined(operator.sub, self.offsets, less, self.type.bits)[:: WARP // groups]
        offsets = per_lane(self.type, numbers) if groups > 1 else constant(self.type, numbers[0])
        if self.base is None:
            return offsets
        return _regrouped(self.base, groups) + offsets if any(numbers) else _regrouped(self.base, groups)

    @property
    def all_zeros(self) -> int:
        """The trailing zeros of every lane."""
        return min(self.zeros, trailing_zeros_of(functools.reduce(operator.or_, self.offsets)))

    def _other(self, other: Operand) -> "Affine | None":
        if not isinstance(other, Value):
            return Affine.of_number(self.type, int(other))
        assert other.type == self.type, f"types differ: {self.type} and {other.type}"
        return Affine.of(other)

    def _offsets(self, operation: Callable[[int, int], int], others: Offsets) -> Offsets:
        return combined(operation, self.offsets, others, self.type.bits)

    def _by_group(self, operation: Callable[[Value, Value], Value], other: "Affine", zeros: int = 0) -> Value:
        groups = max(self.groups, other.groups)
        result = operation(self.in_groups(groups), other.in_groups(groups))
        return result if groups == WARP else Affine(self.type, result, NO_OFFSETS, zeros)

    def _bases(self, operation: Callable[[Value, Value], Value], other: "Affine") -> Value | None:
        """For an operation that leaves a number as it is if the other is 0."""
        if self.base is None or other.base is None:
            return other.base if self.base is None else self.base
        groups = max(self.base.lanes, other.base.lanes)
        return operation(_regrouped(self.base, groups), _regrouped(other.base, groups))

    def __add__(self, other: Operand) -> Value:
        if (b := self._other(other)) is None:
            return Value.__add__(self, other)
        offsets = self._offsets(operator.add, b.offsets)
        total = Affine(self.type, self._bases(operator.add, b), offsets, min(self.zeros, b.zeros))
        if total.base is None or total.base.lanes < WARP or groups_of(offsets) == 1:
            return total
        # Beside a base for each lane, only a constant that all have is worth keeping apart.
        return Affine(self.type, total.in_groups(WARP, _same(offsets[0])), _same(offsets[0]))

    def __sub__(self, other: Operand) -> Value:
        b = self._other(other)
        return Value.__sub__(self, other) if b is None else self + b * -1

    def __rsub__(self, other: Operand) -> Value:
        a = self._other(other)
        return Value.__rsub__(self, other) if a is None else a + self * -1

    def __mul__(self, other: Operand) -> Value:
        if (b := self._other(other)) is None:
            return Value.__mul__(self, other)
        if self.base is None and b.base is None:
            return Affine(self.type, None, self._offsets(operator.mul, b.offsets))
        if b.number is None:
            return (
                b * self if self.number is not None else self._by_group(operator.mul, b, self.all_zeros + b.all_zeros)
            )
        base = None if self.base is None or b.number == 0 else self.base * b.number
        return Affine(self.type, base, self._offsets(operator.mul, b.offsets), self.zeros + b.all_zeros)

    def _carry_free(self, zeros: int) -> "Affine | None":
        """The same, with offsets that lie wholly below a bit and a base that lies from it up."""
        if self.base is None or zeros >= self.type.bits:
            return self
        upper = self._offsets(operator.and_, _same(-1 << zeros))
        if not any(upper):
            return self
        if (groups := max(groups_of(upper), self.base.lanes)) == WARP:
            return None
        lower = self._offsets(operator.sub, upper)
        return Affine(self.type, self.in_groups(groups, lower), lower, zeros)

    def _bitwise(self, operation: Callable[..., Value], other: Operand) -> Value:
        """Acts on the bits of the bases and on those of the offsets apart."""
        if (given := self._other(other)) is None:
            return operation(self.in_groups(self.lanes), other)
        zeros = min(self.zeros, given.zeros)
        if self.base is None and given.base is None:
            return Affine(self.type, None, self._offsets(operation, given.offsets))  # type: ignore[arg-type]
        a, b = (each._carry_free(zeros) for each in (self, given))
        if a is not None and b is not None and zeros < self.type.bits:
            lower = [each._offsets(operator.and_, _same(~(-1 << zeros))) for each in (a, b)]
            upper = [
                Affine(self.type, each.base, each._offsets(operator.sub, low), zeros)
                for each, low in zip((a, b), lower, strict=True)
            ]
            offsets = combined(operation, *lower, self.type.bits)
            if operation is operator.and_ and any(each.number == 0 for each in upper):
                return Affine(self.type, None, offsets)
            if max(each.groups for each in upper) < WARP:
                kept = max(each.all_zeros for each in upper) if operation is operator.and_ else zeros
                return upper[0]._by_group(operation, upper[1], kept) + Affine(self.type, None, offsets)
        return self._by_group(operation, given)

    def __and__(self, other: Operand) -> Value:
        return self._bitwise(operator.and_, other)

    def __or__(self, other: Operand) -> Value:
        return self._bitwise(operator.or_, other)

    def __xor__(self, other: Operand) -> Value:
        return self._bitwise(operator.xor, other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def _count(self, count: Value | int) -> "Value | int":
        number = count.number if isinstance(count, Affine) else None
        return count if number is None or isinstance(count, int) else number % (1 << count.type.bits)

    def __lshift__(self, count: Value | int) -> Value:
        count = self._count(count)
        return self * (1 << min(count, _ANY)) if isinstance(count, int) else self._shifted(operator.lshift, count)

    def __rshift__(self, count: Value | int) -> Value:
        count = self._count(count)
        if isinstance(count, int) and count >= self.type.bits - 1 and self._is_taken_for_positive():
            return Affine.of_number(self.type, 0)
        if not isinstance(count, int) or (parts := self._carry_free(self.zeros)) is None:
            return self._shifted(operator.rshift, count)
        numbers = parts.offsets if self.type.is_signed else tuple(each & self.type.highest for each in parts.offsets)
        offsets = combined(operator.rshift, numbers, _same(min(count, _ANY)), self.type.bits)
        if parts.base is None or self.zeros >= self.type.bits:
            return Affine(self.type, None, offsets)
        return Affine(self.type, parts.base >> count, offsets, max(self.zeros - count, 0))

    def _is_taken_for_positive(self) -> bool:
        """A signed division looks at the sign, which would make the shape of an index unknown."""
        assume, is_index = current().assume, self.type.bits == 32 and self.lanes == WARP
        if not (assume and is_index and self.base is not None and self.base.lanes == 1):
            return False
        if min(self.offsets) < 0 or max(self.offsets) >= _NEAR:
            return False
        assume(self.base.view(U32) < (1 << 31) - _NEAR)
        return True

    def _shifted(self, operation: Callable[[Value, Value | int], Value], count: Value | int) -> Value:
        if self.groups == WARP or (isinstance(count, Value) and count.lanes > 1):
            return operation(self.in_groups(self.lanes), count)
        return Affine(self.type, operation(self.in_groups(self.groups), count))

    def to(self, type: Type) -> Value:
        if type.kind not in "us":
            return super().to(type)
        if type.bits > self.type.bits:
            return self._widened(type)
        base = None if self.base is None or self.zeros >= type.bits else self.base.to(type)
        return Affine(type, base, combined(operator.add, self.offsets, NO_OFFSETS, type.bits), self.zeros)

    def _widened(self, type: Type) -> Value:
        if self.base is None or self.zeros >= self.type.bits:
            mask = -1 if self.type.is_signed else self.type.highest
            return Affine.of_numbers(type, tuple(each & mask for each in self.offsets))
        lowest, highest, assume = min(self.offsets), max(self.offsets), current().assume
        if lowest >= 0 and highest < 1 << self.zeros:
            return Affine(type, self.base.to(type), self.offsets, self.zeros)
        # A plain vector is an index only if it is signed and has had a constant added, and even then it may not be.
        is_index = self.base.lanes < self.groups or (self.groups == WARP and self.type.is_signed and lowest == highest)
        if assume is None or not is_index or self.type.bits != 32 or max(-lowest, highest) >= _NEAR:
            wide = self.in_groups(self.groups).to(type)
            return wide if self.groups == WARP else Affine(type, wide, NO_OFFSETS, self.all_zeros)
        # No lane wraps if the base is far from where numbers do. Signed ones share this test among their offsets.
        start = -(1 << 30) if self.type.is_signed else -lowest
        assume((self.base - start).view(U32) < (1 << 31) - 2 * _NEAR)
        return Affine(type, self.base.signed.to(type), self.offsets, self.zeros)

    def _below(self, bound: "Affine | None") -> Value | None:
        """As one truth, if the bound cannot fall among the lanes."""
        if bound is None or bound.lanes > 1 or self.base is None or self.base.lanes > 1 or self.lanes == 1:
            return None
        parts = self._carry_free(min(self.zeros, bound.all_zeros, self.type.bits - 1))
        return None if parts is None or parts.base is None or parts.base.lanes > 1 else parts.base < bound.in_groups(1)

    def __lt__(self, other: Operand) -> Value:
        truth = self._below(self._other(other))
        return Value.__lt__(self, other) if truth is None else truth

    def __ge__(self, other: Operand) -> Value:
        truth = self._below(self._other(other))
        return Value.__ge__(self, other) if truth is None else ~truth

    def _next_constant(self, other: Operand) -> int | None:
        bound = self._other(other)
        if bound is None or bound.number is None or not 0 <= bound.number < self.type.highest >> 1:
            return None
        return bound.number + 1

    def __le__(self, other: Operand) -> Value:
        bound = self._next_constant(other)
        return Value.__le__(self, other) if bound is None else self < bound

    def __gt__(self, other: Operand) -> Value:
        bound = self._next_constant(other)
        return Value.__gt__(self, other) if bound is None else self >= bound


def constant_of(value: Value) -> int | None:
    """The number that all lanes are known to hold, as a signed one."""
    return value.number if isinstance(value, Affine) else None
