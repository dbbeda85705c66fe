"""ptxas's rules for variables and for the headers of functions."""

import math
from collections.abc import Iterator

from ptxlab._isa.symbols import alignment, round_up, size_of
from ptxlab._isa.variants import Invalid
from ptxlab._ptx import declarations
from ptxlab._ptx.declarations import OPAQUE_TYPES, TYPE_BITS
from ptxlab._ptx.module import Function
from ptxlab._ptx.source import Source
from ptxlab._ptx.syntax import Initial, Reference, Variable
from ptxlab._validate.scopes import Scope

_EXCLUSIVE = (("maxntid", "reqntid"), ("reqnctapercluster", "maxclusterrank"))
_FOR_FUNCTIONS = ("noreturn", "abi_preserve", "abi_preserve_control", "local_maxnreg")


def check_variable(variable: Variable, source: Source, scope: Scope) -> None:
    if variable.space == "reg" and variable.shape:
        raise Invalid("a register cannot be an array")
    if variable.type == "pred" and (variable.space != "reg" or variable.vector > 1):
        raise Invalid("a predicate must be a scalar register")
    if variable.vector > 4 or variable.vector * TYPE_BITS.get(variable.type, 0) > 128:
        raise Invalid("a vector variable may have 4 elements and 128 bits")
    if variable.linkage == ".common" and variable.space != "global":
        raise Invalid("a .common variable must be in .global")
    if variable.name == "_":
        raise Invalid("'_' cannot be declared")
    if not (math.prod(variable.shape) or variable.external or variable.initialiser or variable.space == "param"):
        raise Invalid(f"'{variable.name}' needs a size, unless it is .extern")
    if variable.initialiser and variable.type not in OPAQUE_TYPES:
        if variable.space not in ("global", "const") or variable.external or variable.type in ("f16", "f16x2"):
            raise Invalid("only .global and .const variables that are neither .extern nor .f16 can be initialised")
        extents = variable.shape + (variable.vector,) * (variable.vector > 1)
        _check_values(variable, declarations.initialiser(source, variable.initialiser), extents, scope)


def _check_values(variable: Variable, values: Initial, extents: tuple[int, ...], scope: Scope) -> None:
    if isinstance(values, list) != bool(extents):
        raise Invalid(f"the braces in the initialiser of '{variable.name}' do not fit its shape")
    if isinstance(values, list):
        if 0 < extents[0] < len(values):
            raise Invalid(f"'{variable.name}' has more initial values than elements")
        if variable.vector > 1 and len(extents) == 1 and len(values) != variable.vector:
            raise Invalid(f"each vector of '{variable.name}' needs {variable.vector} initial values")
        for value in values:
            _check_values(variable, value, extents[1:], scope)
    elif isinstance(values, Reference):
        scope.require(values.name)
    elif isinstance(values, int) == (variable.type[0] == "f") and variable.type[0] != "b":
        raise Invalid(f"the initialiser of '{variable.name}' has a value that is not a .{variable.type}")


def laid_out(variables: list[Variable], source: Source) -> int:
    """Their bytes, with the padding between them."""
    end = 0
    for variable in variables:
        end = round_up(end, alignment(variable)) + size_of(variable, source) if not variable.external else end
    return end


def _layout(variable: Variable) -> tuple[object, ...]:
    return variable.space, TYPE_BITS.get(variable.type), variable.vector


def check_redeclared_variable(old: Variable, new: Variable) -> None:
    if _layout(old) != _layout(new) or (old.shape != new.shape and 0 not in old.shape + new.shape):
        raise Invalid(f"'{new.name}' has another type on line {old.line}")
    if old.external and not new.linkage:
        raise Invalid(f"'{new.name}' is .extern on line {old.line}, so its definition must be .visible")


def redeclaration_problems(old: Function, new: Function) -> Iterator[str]:
    def layouts(function: Function) -> list[list[object]]:
        return [[(_layout(each), each.shape) for each in part] for part in function.header.signature]

    if layouts(old) != layouts(new):
        yield f"'{new.name}' has other parameters or results on line {old.place.line}"
    if new.is_defined and (old.linkage, bool(new.linkage)) in (("", True), (".extern", False)):
        yield f"'{new.name}' has another linkage on line {old.place.line}"


def header_problems(function: Function) -> Iterator[str]:
    signature, directives = function.header.signature, function.header.directives
    yield from (f".{a} and .{b} exclude each other" for a, b in _EXCLUSIVE if a in directives and b in directives)
    for name, numbers in directives.items():
        if (name in _FOR_FUNCTIONS) == function.is_kernel:
            yield f".{name} does not apply to a {'kernel' if function.is_kernel else 'function'}"
        if len(numbers) > 3 or (0 in numbers and name in ("maxntid", "reqntid", "maxnreg")):
            yield f".{name} takes up to three positive numbers"
    if function.is_defined and function.linkage == ".extern":
        yield f"'{function.name}' is .extern, so it cannot have a body"
    if len(signature.results) > 1 and any(each.space == "param" for each in signature.results):
        yield "several results must all be in .reg"
    if not function.is_kernel and any(each.points_to for each in signature.parameters):
        yield ".ptr applies only to the parameters of a kernel"
    is_plain = all(each.space == "param" and each.vector == 1 and 0 not in each.shape for each in signature.parameters)
    if function.is_kernel and (signature.results or not is_plain):
        yield "a kernel has no results, and its parameters are scalars or sized arrays in .param"
