"""Integer arithmetic with a carry flag."""

from ptxlab._isa.chapters.integer import multiply
from ptxlab._isa.definition import Op, instruction
from ptxlab._lanes.values import BOOL, Value, constant

_TYPES = "u32|s32|u64|s64"
_WIDE = {"u64|s64 cc": "4.3 sm_20"}


def _add_with_carry(op: Op, a: Value, b: Value, carry: Value) -> Value:
    partial = a.unsigned + b.unsigned
    total = partial + carry.to(partial.type)
    if "cc" in op:
        op.warp.set_carry((partial < a.unsigned) | (total < partial))
    return total


@instruction(f"add|sub.cc.{_TYPES} d, a, b", "1.2", {**_WIDE, "sub|subc": "1.3"})
@instruction(f"addc|subc.cc?.{_TYPES} d, a, b", "1.2", {**_WIDE, "sub|subc": "1.3"})
def add(op: Op, a: Value, b: Value) -> Value:
    """Hardware subtracts by adding the complement, so its flag means that there was no borrow."""
    subtracts = op.name.startswith("sub")
    carry = op.warp.carry() if op.name.endswith("c") else constant(BOOL, subtracts)
    return _add_with_carry(op, a, ~b if subtracts else b, carry)


@instruction(f"mad.lo|hi.cc.{_TYPES} d, a, b, c", "3.0 sm_20", _WIDE)
@instruction(f"madc.lo|hi.cc?.{_TYPES} d, a, b, c", "3.0 sm_20", _WIDE)
def multiply_add(op: Op, a: Value, b: Value, c: Value) -> Value:
    return _add_with_carry(op, multiply(op, a, b), c, op.warp.carry() if op.name == "madc" else constant(BOOL, 0))
