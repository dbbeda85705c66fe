"""Moving data between registers and lanes."""

from typing import Any

from ptxlab._isa.chapters.floating_point import DOUBLES
from ptxlab._isa.chapters.integer import INTEGERS
from ptxlab._isa.chapters.logic import BITS
from ptxlab._isa.definition import Form, Op, instruction, traits
from ptxlab._isa.warp import exchange
from ptxlab._lanes.operations import join, split
from ptxlab._lanes.values import U32, WARP, Value, constant, per_lane, select

LANE = per_lane(U32, range(WARP))
_WIDEST = "8.3 sm_70"
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@instruction(f"mov.pred|{BITS}|{INTEGERS}|f32|f64|b128 d, a", "1.0", {"f64": DOUBLES, "b128": _WIDEST})
@instruction(f"mov.v2|v4.{BITS}|{INTEGERS}|f32|f64 d*v, a*v", never=["v4 b64|u64|s64|f64"])
@traits(is_move=True, is_bitwise=True)
def move(op: Op, a: Value | list[Value]) -> Value | list[Value]:
    return a


@traits(is_bitwise=True)
def pack(op: Op, parts: list[Value]) -> Value | list[Value]:
    return [join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])] if "b128" in op else join(parts)


@traits(is_bitwise=True)
def unpack(op: Op, a: Value | list[Value]) -> list[Value]:
    return [part for word in (a if isinstance(a, list) else [a]) for part in split(word, op.result.lanes_type)]


for _bits, _count in ((16, 2), (32, 2), (32, 4), (64, 2), (64, 4), (128, 2), (128, 4)):
    _parts = f"b{_bits // _count}*{_count}"
    instruction(f"mov.b{_bits} d, parts:{_parts}", "1.0", {"b128": _WIDEST})(pack)
    instruction(f"mov.b{_bits} d:{_parts}, a", "1.0", {"b128": _WIDEST})(unpack)


@instruction(f"prmt.b32.{'|'.join(_PERMUTATIONS)}? d, a, b, control", "2.0 sm_20")
@traits(is_bitwise=True, first_chooser="control")
def permute_bytes(op: Op, a: Value, b: Value, control: Value) -> Value:
    """Each nibble of the control picks a byte of b:a, or with its top bit that byte's sign."""
    if mode := op.pick("|".join(_PERMUTATIONS)):
        first, second, third, fourth = _PERMUTATIONS[mode]
        pair = select((control & 2) == 0, constant(U32, second << 16 | first), fourth << 16 | third)
        control = pair >> (control & 1) * 16
    result = constant(U32, 0)
    for index in range(4):
        nibble = control >> 4 * index
        byte = (select((nibble & 4) == 0, a, b) << (~nibble & 3) * 8).signed
        result |= (select((nibble & 8) == 0, byte, byte >> 31).unsigned >> 24) << 8 * index
    return result


def shuffle_source(form: Form, lane: Any, step: Any, segment: Any) -> Any:
    """Before it is clamped. The conformance suite aims its inputs by this too, with arrays."""
    if "idx" in form:
        return lane & segment | step & ~segment
    return lane - step if "up" in form else lane + step if "down" in form else lane ^ step


@instruction("shfl.sync.up|down|bfly|idx.b32 d|p:pred$?, a, b, c, members^", "6.0 sm_30")
@instruction("shfl.up|down|bfly|idx.b32 d|p:pred$?, a, b, c", "3.0 sm_30", withdrawn="6.4 sm_70")
def shuffle(op: Op, a: Value, b: Value, c: Value, members: Value | None = None) -> tuple[Value, Value]:
    lane, segment = LANE.signed, (c >> 8 & 31).signed
    bound = lane & segment | c.signed & 31 & ~segment
    source = shuffle_source(op, lane, (b & 31).signed, segment)
    in_range = source >= bound if "up" in op else source <= bound
    members = op.warp.active if members is None else members
    return exchange(op.warp, members, a, select(in_range, source, lane)), in_range
