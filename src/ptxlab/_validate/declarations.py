"""ptxas's rules for variables and for the headers of functions.

Each function yields ptxas's objections. It raises `Invalid` where the declaration has no plain meaning either.
"""

import math
from collections.abc import Iterable, Iterator

from ptxlab._isa.special import SPECIALS
from ptxlab._isa.symbols import alignment, round_up, size_of
from ptxlab._isa.variants import Invalid
from ptxlab._ptx.declarations import OPAQUE_TYPES, TYPE_BITS
from ptxlab._ptx.module import Function, ParsedModule
from ptxlab._ptx.source import Source
from ptxlab._ptx.syntax import Variable

PREDEFINED = frozenset({"A7", *(name.partition(".")[0] for name in SPECIALS)})
"""Names that ptxas has declared at the top level before it reads a module."""
_EXCLUSIVE = (("maxntid", "reqntid"), ("reqnctapercluster", "maxclusterrank"))
_FOR_FUNCTIONS = ("noreturn", "abi_preserve", "abi_preserve_control")
_POSITIVE = ("maxntid", "reqntid", "maxnreg", "minnctapersm")
_MOST_ARGUMENT_ALIGN = 128


def of_variable(variable: Variable) -> Iterator[str]:
    """Wherever it is declared."""
    if variable.space == "reg" and (variable.shape or variable.type not in TYPE_BITS):
        raise Invalid("a register holds a scalar or a vector of a fundamental type")
    if variable.initialiser and variable.space not in ("global", "const"):
        raise Invalid("only .global and .const variables can be initialised")
    if variable.initialiser and (variable.external or variable.type in ("f16", "f16x2")):
        yield "neither an .extern nor an .f16 variable can be initialised"
    if variable.type == "pred" and (variable.space != "reg" or variable.vector > 1):
        yield "a predicate must be a scalar register"
    if variable.vector > 4 or variable.vector * TYPE_BITS.get(variable.type, 0) > 128:
        yield "a vector variable may have 4 elements and 128 bits"
    if variable.space == "param" and (variable.vector > 1 or variable.type == "f16x2"):
        yield "a .param variable is neither a vector nor an .f16x2"
    if variable.space != "global" and (variable.linkage == ".common" or variable.is_managed):
        yield "a .common or .managed variable must be in .global"
    if 0 in variable.shape[1:]:
        yield f"only the first extent of '{variable.name}' can be left open"


def of_statement(variable: Variable) -> Iterator[str]:
    """A variable that is declared in a function's body."""
    yield from of_variable(variable)
    if variable.linkage or variable.type in OPAQUE_TYPES:
        yield f"a {variable.linkage or '.' + variable.type} variable must be declared outside functions"
    if variable.shape[:1] == (0,) and not variable.initialiser:
        yield f"'{variable.name}' needs a size"


def of_item(variable: Variable, module: ParsedModule) -> Iterator[str]:
    """A variable at the top level."""
    yield from of_variable(variable)
    if variable.space == "param":
        yield "a .param variable must be declared inside a function"
    if variable.type in OPAQUE_TYPES and variable.space != "global":
        yield f"a .{variable.type} must be in .global"
    if variable.type == "samplerref" and "texmode_independent" not in module.target_options:
        yield "a .samplerref needs the target option 'texmode_independent'"
    if not (math.prod(variable.shape) or variable.external or variable.initialiser):
        yield f"'{variable.name}' needs a size, unless it is .extern"


def of_redeclared_variable(old: Variable, new: Variable) -> Iterator[str]:
    is_sized_alike = old.shape == new.shape or (len(old.shape) == len(new.shape) and 0 in old.shape + new.shape)
    if (old.space, old.type, old.vector) != (new.space, new.type, new.vector) or not is_sized_alike:
        yield f"'{new.name}' has another type on line {old.line}"
    if old.external and not new.linkage:
        yield f"'{new.name}' is .extern on line {old.line}, so its definition must be .visible"


def of_header(function: Function) -> Iterator[str]:
    (results, parameters), directives, _ = function.header
    if function.is_kernel and (results or any(each.space != "param" for each in parameters)):
        raise Invalid("a kernel has no results, and its parameters are in .param")
    for variable in results + parameters:
        yield from of_variable(variable)
        if 0 in variable.shape and (function.is_kernel or variable not in parameters[-1:]):
            yield "only the last parameter of a .func can be an array without a size"
        if not function.is_kernel:
            if variable.points_to or variable.type in OPAQUE_TYPES:
                yield f"only a kernel's parameter can be a .{'ptr' if variable.points_to else variable.type}"
            if variable.name == "_":
                yield "only a prototype can leave its parameters unnamed"
            if alignment(variable) > _MOST_ARGUMENT_ALIGN:
                yield f"a function's parameter can be aligned to at most {_MOST_ARGUMENT_ALIGN} bytes"
    if function.is_defined and function.linkage == ".extern":
        yield f"'{function.name}' is .extern, so it cannot have a body"
    if len(results) > 1 and any(each.space == "param" for each in results):
        yield "several results must all be in .reg"
    if directives:
        yield from _of_directives(function)


def _of_directives(function: Function) -> Iterator[str]:
    directives = function.header.directives
    yield from (f".{a} and .{b} exclude each other" for a, b in _EXCLUSIVE if a in directives and b in directives)
    for name, numbers in directives.items():
        if (name in _FOR_FUNCTIONS) == function.is_kernel and name != "local_maxnreg":
            yield f".{name} does not apply to a {'kernel' if function.is_kernel else 'function'}"
        if 0 in numbers and name in _POSITIVE:
            yield f".{name} takes only positive numbers"
    if "blocksareclusters" in directives and not {"reqntid", "reqnctapercluster"} <= directives.keys():
        yield ".blocksareclusters needs .reqntid and .reqnctapercluster"
    if "noreturn" in directives and function.header.signature.results:
        yield "a .noreturn function cannot have a result"
    if function.is_kernel and not function.is_defined:
        yield "a kernel without a body takes no directives"


def _interface(function: Function) -> object:
    """What all of its declarations must agree on."""
    signature, directives, _ = function.header
    layouts = [
        [(each.space, each.type, each.vector, each.shape, alignment(each)) for each in part] for part in signature
    ]
    return function.is_kernel, layouts, [directives.get(name) for name in _FOR_FUNCTIONS]


def of_redeclared_function(old: Function, new: Function) -> Iterator[str]:
    if old.is_defined:
        yield f"'{new.name}' is declared again after its definition on line {old.place.line}"
    elif _interface(old) != _interface(new):
        yield f"'{new.name}' has other parameters, results or directives on line {old.place.line}"
    elif new.linkage != old.linkage and (new.linkage or old.linkage == ".extern"):
        yield f"'{new.name}' has another linkage on line {old.place.line}"


def of_alias(name: str, declared: Function | None, function: Function) -> Iterator[str]:
    if declared is None or declared.is_defined:
        yield f"'{name}' must be declared, and not defined, before it becomes an alias"
    elif function.is_kernel or not function.is_defined or function.linkage == ".weak":
        yield f"'{function.name}' cannot have an alias, unless it is a .func that is defined here and is not .weak"
    elif _interface(declared) != _interface(function):
        yield f"'{name}' and '{function.name}' differ in their parameters or results"


def laid_out(variables: Iterable[Variable], source: Source, end: int = 0) -> int:
    """Their bytes, with the padding between them."""
    for variable in variables:
        if size := size_of(variable, source):
            end = round_up(end, alignment(variable)) + size
    return end
