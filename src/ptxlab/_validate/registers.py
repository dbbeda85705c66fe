"""Which registers may stand for which types."""

import functools
import re

from ptxlab._isa.definition import Parameter
from ptxlab._ptx.declarations import TYPE_BITS


@functools.cache
def family(type: str) -> str:
    """Types of one size can stand for each other if they are of one family, or if either is bits."""
    if type in ("f16", "f16x2", "f32", "f64", "pred"):
        return type
    if re.match(r"b\d", type):
        return "bits"
    return "integer" if re.fullmatch(r"[us]\d+", type) else "other"


def is_integer(type: str) -> bool:
    return family(type) in ("bits", "integer")


def is_packed_float(parameter: Parameter) -> bool:
    """Four in one register, such as `.e4m3x4`."""
    return parameter.type.length == 4 and family(parameter.type.element) != "integer"


def has_instructions_type(parameter: Parameter) -> bool:
    """As ptxas sees it. It looks less closely at such operands."""
    return not (parameter.is_fixed or "^" in parameter.flags or "%" in parameter.flags or is_packed_float(parameter))


def fits_with_offset(declared: str, parameter: Parameter) -> bool:
    """In `x + 1`, the size of `x` matters to ptxas only if the operand's type is not the instruction's."""
    if not has_instructions_type(parameter):
        return fits(declared, parameter)
    ours, theirs = family(declared), family(parameter.type.name)
    if "pred" in (ours, theirs):
        return ours == theirs
    return "bits" in (ours, theirs) or (ours == "integer") == (theirs == "integer")


def fits(declared: str, parameter: Parameter) -> bool:
    wanted, bits = parameter.type, TYPE_BITS[declared]
    ours, theirs = family(declared), family(wanted.name)
    if "%" in parameter.flags:
        theirs = "bits"
    elif "^" in parameter.flags:
        theirs = "integer"
    elif ours == "f16x2" and not parameter.is_fixed and family(wanted.element) == "integer":
        ours = theirs  # ptxas takes it for an integer too.
    if bits == (wanted.bits if wanted.bits in (1, 8, 16, 32, 64, 128) else 32):
        return "bits" in (ours, theirs) or ours == theirs
    if "+" not in parameter.flags or not 1 < wanted.bits < bits or theirs == "other":
        return False
    return "bits" in (ours, theirs) or ours == theirs == "integer"
