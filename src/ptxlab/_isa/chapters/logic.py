"""Logic and shifts."""

from ptxlab._isa.chapters.bit_fields import clamp_or_wrap
from ptxlab._isa.chapters.integer import INTEGERS
from ptxlab._isa.definition import Op, instruction, traits
from ptxlab._lanes.values import Mask, Value

BITS = "b16|b32|b64"


def combine(operation: str, a: Value, b: Value) -> Value:
    if isinstance(a, Mask) and isinstance(b, Mask):
        return Mask(combine(operation, a.bits, b.bits), a.lanes)
    return a & b if operation == "and" else a | b if operation == "or" else a ^ b


@instruction(f"and|or|xor.pred|{BITS} d, a, b")
@traits(is_bitwise=True)
def bitwise(op: Op, a: Value, b: Value) -> Value:
    return combine(op.name, a, b)


@instruction(f"not.pred|{BITS} d, a")
@traits(is_bitwise=True)
def complement(op: Op, a: Value) -> Value:
    return ~a


@instruction(f"cnot.{BITS} d, a")
def is_zero(op: Op, a: Value) -> Value:
    return (a == 0).to(a.type)


@instruction("lop3.b32 d$, a, b, c, table#", "4.3 sm_50")
@traits(is_bitwise=True)
def look_up(op: Op, a: Value, b: Value, c: Value, table: Value) -> Value:
    """Bit `4a + 2b + c` of the table, for each bit position."""
    entries = [-(table >> index & 1) for index in range(8)]
    for chooser in (c, b, a):
        entries = [clear ^ (clear ^ set_) & chooser for clear, set_ in zip(entries[::2], entries[1::2], strict=True)]
    return entries[0]


@instruction("lop3.and|or.b32 d$|p:pred, a, b, c, table#, q:pred", "8.2 sm_70")
@traits(is_bitwise=True)
def look_up_and_test(op: Op, a: Value, b: Value, c: Value, table: Value, q: Value) -> tuple[Value, Value]:
    result = look_up(op, a, b, c, table)
    return result, combine(op.pick("and|or"), result != 0, q)


@instruction("shf.l|r.clamp|wrap.b32 d, low, high, count:u32", "3.1 sm_32")
@traits(is_bitwise=True, first_chooser="count")
def funnel_shift(op: Op, low: Value, high: Value, count: Value) -> Value:
    count = clamp_or_wrap(op, count)
    return high << count | low >> 32 - count if "l" in op else high << 32 - count | low >> count


@instruction(f"shl.{BITS} d, a, count:u32")
@traits(is_bitwise=True, first_chooser="count")
def shift_left(op: Op, a: Value, count: Value) -> Value:
    return a << count


@instruction(f"shr.{BITS}|{INTEGERS} d, a, count:u32")
@traits(is_bitwise=True, first_chooser="count")
def shift_right(op: Op, a: Value, count: Value) -> Value:
    return a >> count
