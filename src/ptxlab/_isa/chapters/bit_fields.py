"""Counting, finding and moving bits: the second half of the chapter on integer arithmetic."""

from ptxlab._isa.definition import Op, instruction, traits
from ptxlab._lanes.operations import absolute, count_ones, extend, leading_zeros, low_bits, minimum, reverse_bits
from ptxlab._lanes.values import U32, Value, constant, select


@instruction("popc.b32|b64 d:u32, a", "2.0 sm_20")
def population(op: Op, a: Value) -> Value:
    return count_ones(a).to(U32)


@instruction("clz.b32|b64 d:u32, a", "2.0 sm_20")
def count_leading_zeros(op: Op, a: Value) -> Value:
    return leading_zeros(a).to(U32)


@instruction("brev.b32|b64 d, a", "2.0 sm_20")
@traits(is_bitwise=True)
def reverse(op: Op, a: Value) -> Value:
    return reverse_bits(a)


@instruction("bfind.shiftamt?.u32|u64|s32|s64 d:u32, a", "2.0 sm_20")
def find_highest(op: Op, a: Value) -> Value:
    """The highest bit that differs from the sign."""
    differing = select(a < 0, ~a, a)
    above = leading_zeros(differing).to(U32)
    return select(differing == 0, -1, above if "shiftamt" in op else a.type.bits - 1 - above)


@instruction("fns.b32 d, mask, base:u32%, offset:s32%", "6.0 sm_30")
def find_nth(op: Op, mask: Value, base: Value, offset: Value) -> Value:
    downward = offset < 0
    candidates = select(downward, reverse_bits(mask) >> 31 - base, mask >> base)
    candidates = select(offset == 0, candidates & 1, candidates)
    wanted = select(offset == 0, 1, absolute(offset)).unsigned
    distance = constant(U32, 0)
    for step in (16, 8, 4, 2, 1):
        distance += select(count_ones(candidates & low_bits(U32, distance + step)) < wanted, constant(U32, step), 0)
    found = select(count_ones(candidates) < wanted, -1, select(downward, base - distance, base + distance))
    # The manual's |offset| overflows for the lowest offset. A GPU then gives 0, whatever the mask.
    return select(offset == offset.type.lowest, 0, found)


def _field(width: int, start: Value, length: Value) -> tuple[Value, Value]:
    """The start, and the length that fits. Hardware reads all 32 bits in the 64-bit forms, despite the manual."""
    if width == 32:
        start, length = start & 0xFF, length & 0xFF
    start = minimum(start, width)
    return start, minimum(length, width - start)


@instruction("bfe.u32|u64|s32|s64 d, a, start:u32=0-255, length:u32=0-255", "2.0 sm_20")
@traits(is_bitwise=True, first_chooser="start")
def extract(op: Op, a: Value, start: Value, length: Value) -> Value:
    is_empty = (length & (0xFF if a.type.bits == 32 else -1)) == 0
    start, length = _field(a.type.bits, start, length)
    # A field that starts beyond the top is all sign.
    return select(is_empty, 0, extend(a >> start, select(length == 0, 1, length)))


@instruction("bfi.b32|b64 d, a, b, start:u32=0-255, length:u32=0-255", "2.0 sm_20")
@traits(is_bitwise=True, first_chooser="start")
def insert(op: Op, a: Value, b: Value, start: Value, length: Value) -> Value:
    start, length = _field(a.type.bits, start, length)
    field = low_bits(a.type, length) << start
    return b & ~field | a << start & field


def clamp_or_wrap(op: Op, count: Value) -> Value:
    return minimum(count, 32) if "clamp" in op else count & 31


@instruction("szext.clamp|wrap.u32|s32 d, a, bits:u32", "7.6 sm_70")
@traits(is_bitwise=True, first_chooser="bits")
def extend_from(op: Op, a: Value, bits: Value) -> Value:
    return extend(a, clamp_or_wrap(op, bits))


@instruction("bmsk.clamp|wrap.b32 d^, start^, length^", "7.6 sm_70")
def bit_mask(op: Op, start: Value, length: Value) -> Value:
    return low_bits(U32, clamp_or_wrap(op, length)) << clamp_or_wrap(op, start)
