"""ptxas's rules for the operands of an instruction.

Each function returns ptxas's objection, if it has one. It raises `Invalid` if there is no plain meaning either.
"""

import itertools
from collections.abc import Sequence

from ptxlab._isa.chapters.video import is_selector
from ptxlab._isa.definition import Form, Parameter
from ptxlab._isa.floors import Floor
from ptxlab._isa.variants import Invalid
from ptxlab._ptx.declarations import TYPE_BITS
from ptxlab._validate.findings import Need
from ptxlab._validate.laxities import has_layer, takes_any_vector
from ptxlab._validate.registers import family, fits, fits_with_offset, has_instructions_type, is_integer
from ptxlab._validate.typed import Typed

_SPACES = ("global", "shared", "local", "const", "param")
_ALWAYS_BRACED = ("mma", "wmma", "ldmatrix", "stmatrix", "tcgen05", "spcompress", "spdecompress", "cp", "applypriority")
_NEVER_BRACED = ("atom", "red", "multimem")
"""Of a vector with one element."""
_PLAIN_ACCESSES = "ld ldu st atom red discard applypriority prefetch prefetchu mbarrier multimem".split()
_ROUTINES = ("div|rem u64|s64", "div rz|rm|rp", "rcp|sqrt rz|rm|rp f64", "st|red async release !cluster")
"""ptxas makes calls of these, so it is stricter about their operands."""
_ROUTINES_BEFORE_HOPPER = ("shfl|vote|match|redux sync", "bar warp", "barrier !aligned")
_TAKE_NO_FUNCTIONS = ("istypep|isspacep|clmad|bmsk|nanosleep|tcgen05|createpolicy|sust", "redux !f32", "atom|st b128")
_TAKE_SPECIAL_ADDRESSES = "ld|ld_reduce|ldmatrix|stmatrix|wmma|createpolicy|fence|async|tensormap|valid_addr"
_CACHE_HINTS = "prefetch|prefetchu|discard|applypriority !local|tensormap|async|valid_addr"
_TAKE_NO_SUMS = ("stackrestore", "istypep")
_NARROWED_SPECIALS = ("%tid", "%ntid", "%ctaid", "%nctaid", "%gridid")
"""These were narrower in early versions, and can still be read that way."""


def of_instruction(form: Form, guard: Typed | None, operands: dict[Parameter, Typed]) -> str:
    """The rules that concern more than one operand."""
    negated = [number for number, operand in enumerate(operands.values()) if operand.mark == "-"]
    if len(negated) == 2 and negated[1] == len(operands) - 1:
        raise Invalid(f"'{form}' can negate its product or its addend, but not both")
    named = {parameter.name.strip("_"): operand for parameter, operand in operands.items()}
    if any(each.name == "_policy" for each in form.parameters) and ("policy" in named) != ("L2::cache_hint" in form):
        return f"'{form}' takes a cache policy as its last operand if, and only if, it has .L2::cache_hint"
    if "filled" in named and (named["filled"].value or 0) > (named["size"].value or 0):
        return f"'{form}' cannot read more bytes than it copies"
    if guard and any(item.note == "argument" for operand in operands.values() for item in operand.items):
        return f"'{form}' cannot have a guard, since it reaches an argument or a result of a call"
    return ""


def needs_of(form: Form, operand: Typed) -> list[Need]:
    """For a value or an address that ptxas can assemble only for some targets."""
    if (operand.is_component or operand.mark == "+") and any(map(form.satisfies, _ROUTINES_BEFORE_HOPPER)):
        return [Need(f"{form.name} with a sum or a component", Floor.parse("1.0 sm_90"), is_vital=False)]
    base = operand.items[0] if operand.what == "address" else None
    if base and base.what == "register" and TYPE_BITS[base.type] < 32 and form.satisfies(_CACHE_HINTS):
        feature = f"{form.name} with a narrow address"
        return [Need(feature, Floor.parse("1.0"), Floor.parse("1.0 sm_100"), is_vital=False)]
    return []


def of_pair(form: Form, predicate: Parameter, operand: Typed) -> str | None:
    """For an operand that may be `d|p`."""
    if operand.what != "pair":
        return "must be two predicates, as in p|q" if form.satisfies("setp f16x2|bf16x2") else None
    if form.satisfies("setp f16|bf16"):
        return "must be one predicate"
    first, second = operand.items
    if first.is_component:
        return "cannot have a vector's component before its '|'"
    if second.what == "sink" and (first.what == "sink" or "$" not in predicate.flags):
        return "cannot discard its predicate"
    return None


def of_braces(form: Form, parameter: Parameter, operand: Typed, items: Sequence[Typed]) -> str | None:
    if operand.what != "vector":
        return "must be a vector of 1 element" if parameter.length and form.name in _ALWAYS_BRACED else None
    if not (parameter.length or takes_any_vector(form, parameter)) or (
        parameter.length == 1 and form.name in _NEVER_BRACED
    ):
        return "must not be a vector"
    if any(item.mark in ("+", "[") for item in operand.items):
        if any(item.mark == "[" or (item.mark == "+" and item.what != "symbol") for item in operand.items):
            raise Invalid("must have plain registers or constants in its braces")
        return "cannot have an offset in its braces"
    if any(item.mark == "!" for item in operand.items):
        return "cannot have '!' in its braces"
    sorts = [_sort(item) for item in operand.items]
    if has_layer(form, parameter) and sorts.pop(0) == "float" and form.name in ("tex", "tld4"):
        return "must start with an integer, which is the layer"
    if any({*neighbours} == {"integer", "float"} for neighbours in itertools.pairwise(sorts)):
        return "mixes integers with floating-point values"
    if all(item.what == "sink" for item in items):
        return "must have a register"
    are_doubles = all((item.what, item.type) == ("real", "f64") for item in operand.items)
    if form.name == "mma" and parameter.type.name == "f32" and are_doubles:
        return "needs its constants written as in 0f00000000"
    if len({TYPE_BITS[item.type] for item in items if item.what == "register"}) > 1:
        return "mixes registers of different sizes"
    return None


def _sort(item: Typed) -> str:
    if item.what == "integer" or family(item.type) == "integer":
        return "integer"
    return "float" if item.type in ("f16", "f32", "f64") else "either"


def may_skip_elements(form: Form, parameter: Parameter) -> bool:
    """By writing `_` for them."""
    is_optional = parameter.role == "destination" or ("-" in parameter.flags and (parameter.length or 0) > 1)
    return is_optional and form.satisfies("!wgmma|spcompress|spdecompress") and not form.satisfies("tcgen05 red")


def of_base(form: Form, parameter: Parameter, base: Typed) -> str | None:
    """For what comes first in the brackets of an address."""
    if base.what == "special":
        is_taken = form.satisfies(_TAKE_SPECIAL_ADDRESSES) and form.name not in ("applypriority", "tcgen05")
        is_taken &= not parameter.items or (parameter.type.bits != 32 and "override::global_address" not in form)
        return None if is_taken else "cannot be a special register"
    if base.what != "symbol" and ("param::func" in form or form.satisfies("st param")):
        return "must name a parameter"
    if base.what == "register":
        return _of_pointer(form, parameter, base)
    if base.what == "integer":
        return None if form.space == "local" else "can be a plain number only in the .local space"
    if base.what == "image":
        return None if "&" in parameter.flags else "must have a register or a variable in its brackets"
    if base.type not in _spaces(form, parameter):
        return f"cannot be a variable in .{base.type}"
    if form.name == "st" and base.note in ("input", "kernel"):
        return "is an input parameter, which cannot be written"
    return "is a result, which cannot be read" if form.name == "ld" and base.note == "result" else None


def _of_pointer(form: Form, parameter: Parameter, base: Typed) -> str | None:
    bits = TYPE_BITS[base.type]
    if not is_integer(base.type) or bits > 64 or base.note:
        return f"needs an integer register for its address, not a .{base.type}"
    if (parameter.type.bits == 32 or "&" in parameter.flags) and bits != parameter.type.bits:
        return f"needs a {parameter.type.bits}-bit register for its address"
    if form.satisfies("tcgen05 mma") and base.type != "b32":
        return f"needs a .b32 register for its address, not a .{base.type}"
    if bits < (least := _narrowest_address(form, bits)):
        return f"needs a register of {least} bits for a {form.space} address"
    return None


def _narrowest_address(form: Form, given: int) -> int:
    is_plain = form.name in _PLAIN_ACCESSES and form.satisfies("!async|bulk|tensormap")
    if given == 32:
        # It would make the module 32-bit code, which ptxas no longer assembles.
        return 64 if is_plain and form.space in ("generic", "global") else 32
    is_widened = form.name in ("fence", "clusterlaunchcontrol") or form.satisfies("cp|cp_fenceproxy")
    is_widened |= form.satisfies("ldmatrix|stmatrix shared|shared::cta")
    return 8 if (is_plain and not form.satisfies("multimem red")) or is_widened else 32


def _spaces(form: Form, parameter: Parameter) -> list[str]:
    """Those whose variables an address may name."""
    named = [space for word in form.words if (space := word.partition("::")[0]) in _SPACES]
    if parameter.type.bits == 32 or "&" in parameter.flags:
        return []
    is_cancel = form.satisfies("try_cancel shared::cta")
    if parameter.points_to == "mbarrier" and (form.name in ("mbarrier", "cp", "fabric") or is_cancel):
        return ["shared"]
    if parameter.name == "map" and "tensor" in form:
        return ["global"]
    if named and parameter.points_to != "mbarrier":
        return [named[-1 if parameter.points_to == "source" else 0]]
    return ["global"] if form.name == "prefetchu" else ["global", "shared", "local"]


def of_value(form: Form, parameter: Parameter, operand: Typed) -> str | None:
    """For a scalar, or one element of a vector."""
    wanted = parameter.type
    if parameter.role == "destination":
        if operand.what == "sink":
            return None if "$" in parameter.flags else "must be a register"
        if operand.what != "register" or operand.mark:
            raise Invalid("must be '_'" if parameter.name == "d_" else "must be a register")
        if parameter.name == "d_":
            return "must be '_'"
    if "#" in parameter.flags and operand.what != "integer":
        raise Invalid("must be a constant integer")
    if (operand.is_component or operand.mark == "+") and _wants_plain_register(form, parameter, operand):
        return "must be a plain register"
    if operand.mark == "+" and operand.type != "code" and not (operand.holds and form.name in ("mov", "cvta")):
        if operand.holds and (wanted.is_float or form.name == "clmad"):
            return f"must be a .{wanted.name} value, not an address"
        declared = operand.holds or operand.type
        is_taken = declared in TYPE_BITS and fits_with_offset(declared, parameter) and form.name not in _TAKE_NO_SUMS
        return None if is_taken else f"must be .{wanted.name}, not .{declared} with an offset"
    if operand.what == "register":
        return _of_register(form, parameter, operand)
    if "!" in parameter.flags:
        return "must be a register"
    if operand.what in ("integer", "real"):
        return _of_constant(parameter, operand)
    if operand.what == "special":
        return _of_special(form, parameter, operand)
    if operand.what in ("symbol", "image"):
        return _of_name(form, parameter, operand)
    raise Invalid(f"must be a .{wanted.name} register or constant")


def _wants_plain_register(form: Form, parameter: Parameter, operand: Typed) -> bool:
    """In place of `v.x` or `x + 1`. ptxas pastes these operands into text of its own, which then does not parse."""
    if any("~" in each.flags for each in form.parameters):
        return operand.is_component or "~" in parameter.flags or form.name[-1] in "24"
    return any(map(form.satisfies, _ROUTINES))


def _of_register(form: Form, parameter: Parameter, operand: Typed) -> str | None:
    is_negatable = form.name == "vmad" and "-" in parameter.flags
    if (operand.mark == "!" and operand.type != "pred") or (operand.mark == "-" and not is_negatable):
        raise Invalid(f"cannot take '{operand.mark}'")
    if operand.note and not ("~" in parameter.flags and is_selector(form, operand.note, parameter.name == "d")):
        raise Invalid(f"cannot take the selector '.{operand.note}'")
    if form.satisfies("cvt bf16|bf16x2|tf32|scaled::n1::ue8m0"):
        parameter = parameter._replace(flags=parameter.flags.replace("+", ""))
    if not fits(operand.type, parameter):
        return f"must be .{parameter.type.name}, but the register is .{operand.type}"
    return None


def _of_constant(parameter: Parameter, operand: Typed) -> str | None:
    wanted, value = parameter.type, operand.value
    if operand.what == "integer":
        if wanted.is_float or family(wanted.name) == "other":
            return f"must be a .{wanted.name} value, not an integer"
        if value is not None and not parameter.admits(int(value)):
            return f"must be {_in_words(parameter.values)}, and not {value}"
        return None
    is_bits = wanted.name == f"b{TYPE_BITS[operand.type]}" and "^" not in parameter.flags
    if wanted.name not in ("f32", "f64") and not is_bits:
        return f"must be a .{wanted.name} value, not a floating-point constant"
    if parameter.name == "_fraction" and value is not None and not 0 < value <= 1:
        return "must be above 0 and at most 1"
    return None


def _of_special(form: Form, parameter: Parameter, operand: Typed) -> str | None:
    if not form.satisfies("mov|cvt !pack") or any(type.is_float for type in form.types):
        return "is a special register, which only an integer 'mov' or 'cvt' can read"
    is_narrowed = operand.note.startswith(_NARROWED_SPECIALS) and 16 <= parameter.type.bits < TYPE_BITS[operand.type]
    if not is_narrowed and not fits(operand.type, parameter):
        return f"must be .{parameter.type.name}, but {operand.note} is .{operand.type}"
    return None


def _of_name(form: Form, parameter: Parameter, operand: Typed) -> str | None:
    """For a variable or a function, which stands for its address."""
    if operand.type == "code" and operand.mark:
        return "is a function, whose address cannot have an offset"
    if operand.note == "argument":
        return "is an argument or a result of a call, which has no address"
    if operand.type == "code" and form.name == "call":
        return None
    if operand.type == "code" and (form.name not in ("mov", "cvta") or "to" in form):
        # ptxas takes a function for a value of the instruction's type, nearly whatever that is.
        is_taken = has_instructions_type(parameter) and parameter.type.bits != 8 and (parameter.length or 1) == 1
        is_taken &= not any(map(form.satisfies, _ROUTINES + _TAKE_NO_FUNCTIONS))
        return None if is_taken else "cannot be a function"
    if form.name == "cvta":
        is_taken = operand.type == form.space and ("to" not in form or operand.mark == "+")
    elif form.name == "mov":
        is_taken = is_integer(parameter.type.name)
        if (operand.what, operand.type, operand.mark, parameter.type.bits) == ("symbol", "global", "", 32):
            return None if parameter.length else "is in .global, so its address needs 64 bits"
    elif form.name in ("getctarank", "mapa"):
        is_taken = operand.type == "shared" and "&" in parameter.flags
    else:
        is_taken = "&" in parameter.flags and (operand.what == "image") == (form.name == "istypep")
    return None if is_taken else f"must be a .{parameter.type.name} register or constant"


def _in_words(values: str) -> str:
    if "/" in values or values.isdigit():
        return values.replace("/", " or ")
    span, _, step = values.partition("%")
    low, _, high = span.partition("-")
    return f"from {low}" + (f" to {high}" if high else "") + (f" in steps of {step}" if step else "")
