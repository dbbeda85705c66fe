"""Operands that the manual does not allow, but ptxas lets pass. Each is replaced by what ptxas takes it for."""

from ptxlab._isa.chapters.images import LAYERED
from ptxlab._isa.definition import Form, Parameter
from ptxlab._ptx.declarations import TYPE_BITS
from ptxlab._validate.registers import family, is_integer, is_packed_float
from ptxlab._validate.typed import Typed, typed

_WORD = typed("register", "b32")
_LAX_SUMS = "sp|sp::ordered_metadata f16|bf16|tf32"
_MIND_SELECTORS = "tex|sust|sured|wmma|wgmma|fabric|spcompress|async !cp"
_PASSED_ON = ("wmma load|store", "spcompress|spdecompress")
"""ptxas hands their operands to functions of its own, which are strict."""


def lone(form: Form, parameter: Parameter, operand: Typed) -> Typed:
    is_f32 = (operand.what, operand.type) == ("real", "f32")
    if parameter.type.name == "b32" and form.name in ("mma", "wgmma", "movmatrix", "stmatrix", "spdecompress"):
        is_free = (is_f32 and parameter.role == "source") or (operand.type == "pred" and not parameter.length)
        return _WORD if is_free else operand
    if form.name == "isspacep" and operand.what == "register" and operand.type in ("b32", "u32", "s32"):
        return operand.but(type="b64") if parameter.role == "source" else operand
    if operand.holds and operand.mark == "+" and (form.name == "isspacep" or form.satisfies("cvta to")):
        return typed("register", parameter.type.name)
    is_free = is_f32 or operand.type == "code" or (operand.mark == "+" and is_integer(operand.type))
    return _WORD if is_free and form.name == "fns" and parameter.role == "source" else operand


def takes_other_length(form: Form, parameter: Parameter, operand: Typed) -> bool:
    """A scalar in place of a vector, or the reverse."""
    if operand.what != "vector":
        return parameter.name == "offsets" and form.satisfies("tld4|s32 !3d") and operand.what == "register"
    is_stored = form.satisfies("sust !v2|v4") and parameter.name != "at"
    return len(operand.items) in (2, 4) and (is_stored or takes_any_vector(form, parameter))


def takes_any_vector(form: Form, parameter: Parameter) -> bool:
    return form.name in ("add", "sub", "mul", "fma") and is_packed_float(parameter)


def has_layer(form: Form, parameter: Parameter) -> bool:
    """A texture's layer is an integer, ahead of coordinates that may be floats."""
    return parameter.name == "at" and bool(form.pick(LAYERED))


def in_vector(form: Form, parameter: Parameter, items: tuple[Typed, ...]) -> list[Typed]:
    """ptxas gives a vector one type, and looks less closely at its elements."""
    seen = list(items)
    if has_layer(form, parameter) and (items[0].what == "integer" or is_integer(items[0].type)):
        seen[0] = _WORD if items[0].what == "integer" or TYPE_BITS[items[0].type] == 32 else items[0]
    if not any(map(form.satisfies, _PASSED_ON)):
        seen = [_as_register(item) for item in seen]
        if not form.satisfies(_MIND_SELECTORS) or (form.name == "tex" and parameter.role == "destination"):
            seen = [item.but(note="") if item.what == "register" else item for item in seen]
        if bits := next((item.type for item in seen if item.what == "register" and family(item.type) == "bits"), None):
            seen = [_beside(bits, form, parameter, item, index == 0) for index, item in enumerate(seen)]
    families = {family(item.type) for item in seen if item.what == "register"}
    takes_integers = not (parameter.is_fixed and parameter.type.name == "f32") or (
        form.name == "mma" and form.satisfies(_LAX_SUMS)
    )
    is_float = family(parameter.type.name) in ("f16", "f32", "f64")
    if "pred" not in families and (len(families) > 1 or (families == {"integer"} and is_float and takes_integers)):
        return [item.but(type=f"b{TYPE_BITS[item.type]}") if item.what == "register" else item for item in seen]
    return seen


def _as_register(item: Typed) -> Typed:
    return typed("register", item.holds or item.type) if item.holds or item.what == "special" else item


def _beside(bits: str, form: Form, parameter: Parameter, item: Typed, is_first: bool) -> Typed:
    """Next to a register of bits, most constants pass for another, and a predicate passes for 32 bits."""
    is_strict = form.name in ("stmatrix", "red", "cp", "applypriority") or (
        form.satisfies("tex f16x2") and parameter.role == "destination"
    )
    if item.type == "pred" and not is_strict:
        return _WORD
    takes_integer = is_first or "!" in parameter.flags or form.name in ("mma", "wgmma", "red")
    is_free = item.what == "real" or (item.what == "integer" and takes_integer)
    return typed("register", bits) if is_free and parameter.role != "destination" else item


def address_base(form: Form, parameter: Parameter, base: Typed) -> Typed:
    """The type of a tensor map's register goes unchecked."""
    is_free = (
        parameter.name.strip("_") == "map" and form.name in ("cp", "applypriority", "fence") and base.what == "register"
    )
    return base.but(type="b64") if is_free else base
