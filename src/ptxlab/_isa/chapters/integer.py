"""Integer arithmetic."""

from ptxlab._isa.definition import Op, instruction, packed, traits
from ptxlab._lanes import host
from ptxlab._lanes.affine import constant_of
from ptxlab._lanes.control import Mutable, counting
from ptxlab._lanes.elementary import ROUNDER
from ptxlab._lanes.operations import (
    absolute,
    add_saturating,
    extend,
    maximum,
    minimum,
    round_to_integer,
    split,
    subtract_saturating,
)
from ptxlab._lanes.values import F64, S64, Value, constant, select, unify

INTEGERS = "u16|u32|u64|s16|s32|s64"
_HALVES = "8.0 sm_90"
_QUARTERS = "9.2 sm_107f sm_120f"


@instruction(f"add.{INTEGERS}|u16x2|s16x2|u8x4|s8x4 d, a, b", "1.0", {"u16x2|s16x2": _HALVES, "u8x4|s8x4": _QUARTERS})
@instruction("add.sat.s32|u32|u16x2|s16x2|u8x4|s8x4 d, a, b", "1.0", {"!s32": _QUARTERS})
@traits(carries="!sat")
@packed
def add(op: Op, a: Value, b: Value) -> Value:
    return add_saturating(a, b) if "sat" in op else a + b


@instruction(f"sub.{INTEGERS}|u8x4|s8x4 d, a, b", "1.0", {"u8x4|s8x4": _QUARTERS})
@instruction("sub.sat.s32|u8x4|s8x4 d, a, b", "1.0", {"!s32": _QUARTERS})
@traits(carries="!sat")
@packed
def subtract(op: Op, a: Value, b: Value) -> Value:
    return subtract_saturating(a, b) if "sat" in op else a - b


def _high_product_64(a: Value, b: Value) -> Value:
    (a_low, a_high), (b_low, b_high) = ((x.unsigned & 0xFFFFFFFF, x.unsigned >> 32) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    high = (a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)).view(a.type)
    # A negative factor, read as unsigned, is too large by 2^64.
    return high - (a >> 63 & b) - (b >> 63 & a) if a.type.is_signed else high


@instruction(f"mul.lo|hi.{INTEGERS} d, a, b")
@instruction("mul.wide.u16|u32|s16|s32 d:wide, a, b")
@traits(carries="!hi")
def multiply(op: Op, a: Value, b: Value) -> Value:
    bits = a.type.bits
    if "lo" in op:
        return a * b
    if bits == 64:
        return _high_product_64(a, b)
    product = a.to(a.type.resized(2 * bits)) * b.to(a.type.resized(2 * bits))
    return product if "wide" in op else (product >> bits).to(a.type)


@instruction(f"mad.lo|hi.{INTEGERS} d, a, b, c")
@instruction("mad.hi.sat.s32 d, a, b, c")
@instruction("mad.wide.u16|u32|s16|s32 d:wide, a, b, c:wide")
@traits(carries="!hi")
def multiply_add(op: Op, a: Value, b: Value, c: Value) -> Value:
    product = multiply(op, a, b)
    return add_saturating(product, c) if "sat" in op else product + c


@instruction("mul24.lo|hi.u32|s32 d, a, b")
def multiply_24(op: Op, a: Value, b: Value) -> Value:
    product = extend(a, 24).to(S64) * extend(b, 24).to(S64)
    return (product >> 16 if "hi" in op else product).to(a.type)


@instruction("mad24.lo|hi.u32|s32 d, a, b, c")
@instruction("mad24.hi.sat.s32 d, a, b, c")
def multiply_add_24(op: Op, a: Value, b: Value, c: Value) -> Value:
    product = multiply_24(op, a, b)
    return add_saturating(product, c) if "sat" in op else product + c


@instruction("clmad.lo|hi.u64 d, a, b, c", "9.3 sm_80")
def carryless_multiply_add(op: Op, a: Value, b: Value, c: Value) -> Value:
    a, b, c = unify(a, b, c)
    total = Mutable.of(c)
    with counting(64) as bit:
        term = b << bit if "lo" in op else b >> 64 - bit
        total.set(total.get() ^ term & -(a >> bit & 1))
    return total.get()


@instruction(f"sad.{INTEGERS} d, a, b, c")
def add_absolute_difference(op: Op, a: Value, b: Value, c: Value) -> Value:
    return c + (maximum(a, b) - minimum(a, b))


@instruction(f"div|rem.{INTEGERS} d, a, b")
@traits(is_long="u64|s64")
def divide(op: Op, a: Value, b: Value) -> Value:
    """Towards zero. The manual leaves division by zero open; here it gives all ones."""
    if constant_of(b) not in (None, 0, -1):
        return a // b if op.name == "div" else a % b
    divisor = select(b == 0, 1, b)
    if a.type.bits < 64:
        # Hosts have no vector integer division, and f64 holds these quotients closely enough to truncate.
        x, y = a.to(F64), divisor.to(F64)
        # Moved away from zero by a half, a product with the reciprocal is close enough too.
        ratio = x / y if y.lanes > 1 else (x + select(a < 0, constant(F64, -0.5), 0.5)) * (1 / y)
        quotient = (round_to_integer(ratio, "rz") + ROUNDER).unsigned.to(a.type)
    elif a.type.is_signed:
        quotient = select(b == -1, -a, a // select(b == -1, 1, divisor))
    else:
        quotient = a // divisor
    return select(b == 0, -1, quotient if op.name == "div" else a - quotient * b)


@instruction("abs.s16|s32|s64 d, a")
def magnitude(op: Op, a: Value) -> Value:
    return absolute(a)


@instruction("neg.s16|s32|s64|s8x4 d, a", "1.0", {"s8x4": _QUARTERS})
@traits(carries=True)
@packed
def negate(op: Op, a: Value) -> Value:
    return -a


@instruction(
    f"min|max.relu?.{INTEGERS}|u16x2|s16x2|u8x4|s8x4 d, a, b",
    "1.0",
    {"relu|u16x2|s16x2": _HALVES, "u8x4|s8x4": _QUARTERS},
    never=["relu !s32|s16x2|s8x4"],
)
@packed
def extreme(op: Op, a: Value, b: Value) -> Value:
    result = minimum(a, b) if op.name == "min" else maximum(a, b)
    return maximum(result, 0) if "relu" in op else result


@instruction("dp4a.u32|s32.u32|s32 d^, a, b:2, c^", "5.0 sm_61")
@instruction("dp2a.lo|hi.u32|s32.u32|s32 d^, a, b:2, c^", "5.0 sm_61")
def dot_product(op: Op, a: Value, b: Value, c: Value) -> Value:
    if op.name == "dp4a" and max(a.lanes, b.lanes) > 1 and host.has("avx512vnni"):
        return host.add_products_of_bytes(c, a, b).view(c.type)
    left = split(a, a.type.resized(8 if op.name == "dp4a" else 16))
    right = split(b, b.type.resized(8))[2 if "hi" in op else 0 :]
    for x, y in zip(left, right, strict=False):
        c += x.to(c.type) * y.to(c.type)
    return c
