"""Reads the operands of `call`, and checks them against what is called."""

import contextlib
from typing import NamedTuple

from ptxlab._errors import Error
from ptxlab._isa.definition import Parameter
from ptxlab._isa.symbols import Placed, Shape, alignment, size_of
from ptxlab._isa.types import TYPES
from ptxlab._isa.variants import Invalid
from ptxlab._ptx import declarations
from ptxlab._ptx.module import Function, ParsedModule
from ptxlab._ptx.syntax import Group, Instruction, Operand, Reference, Signature, Targets, Variable
from ptxlab._validate.names import Names, Register
from ptxlab._validate.registers import family, fits

_NOT_IN_THE_ABI = ("pred", "u8", "s8", "u16", "s16")


class Call(NamedTuple):
    target: str
    callee: Function | None
    shape: Shape
    results: list[tuple[Operand, Variable]]
    """Each with the declaration that it answers to."""
    arguments: list[tuple[Operand, Variable]]


def read_call(instruction: Instruction, names: Names) -> Call:
    """call (results)? function (arguments)? (prototype | targets)?"""
    operands = list(instruction.operands)

    def take_list() -> tuple[Operand, ...]:
        first = operands[0] if operands else None
        if not isinstance(first, Group) or first.mark != "(":
            return ()
        del operands[0]
        return first.items

    results = take_list()
    target = operands.pop(0) if operands else None
    arguments = take_list()
    if not isinstance(target, str):
        raise Invalid("a call must name a function or a register")
    entry = names.require(target)
    if isinstance(entry, Function) and not operands:
        if entry.is_kernel:
            raise Invalid(f"'{target}' is a kernel, and only functions can be called")
        signature = entry.header.signature
    elif isinstance(entry, Register) and len(operands) == 1 and isinstance(operands[0], str):
        signature = _indirect_signature(operands[0], names)
    else:
        raise Invalid("a call takes either a function, or a register and then its prototype or targets")
    shape, parameters = Shape.of(signature, names.module.source), signature.parameters
    if shape.parameters[-1:] == (0,) and len(arguments) == len(parameters) - 1:
        parameters = parameters[:-1]
    if (len(results), len(arguments)) != (len(signature.results), len(parameters)):
        wanted = f"{len(parameters)} arguments and {len(signature.results)} results"
        raise Invalid(f"'{target}' has {wanted}, but the call has {len(arguments)} and {len(results)}")
    pairs = list(zip(results, signature.results, strict=True)), list(zip(arguments, parameters, strict=True))
    for value, formal in pairs[0] + pairs[1]:
        if formal.type in _NOT_IN_THE_ABI and not formal.shape and _follows_the_abi(names.module):
            names.tolerate(f"a call cannot pass or return a .{formal.type}: widen '{formal.name}' to 32 bits")
        if not (value == "_" and formal in signature.results) and (problem := _mismatch(value, formal, names)):
            names.tolerate(f"{problem}, so it cannot stand for '{formal.name}' of '{target}'")
    return Call(target, entry if isinstance(entry, Function) else None, shape, *pairs)


def _follows_the_abi(module: ParsedModule) -> bool:
    """ptxas gives it up for a whole module in which some function has several results."""
    for function in module.functions.values():
        with contextlib.suppress(Error):
            if len(function.header.signature.results) > 1:
                return False
    return True


def _mismatch(value: Operand, formal: Variable, names: Names) -> str | None:
    """ptxas's objection to an argument or a result, if it has one."""
    source, actual = names.module.source, names.find(value) if isinstance(value, str) else None
    if isinstance(actual, Placed):
        variable = actual.variable
        if actual.role == "kernel":
            raise Invalid(f"'{value}' is a parameter of the kernel, and must be loaded before it is passed on")
        if (size := size_of(formal, source)) and actual.size != size:
            raise Invalid(f"'{value}' has {actual.size} bytes, but the function's '{formal.name}' has {size}")
        if actual.role != "argument":
            return f"'{value}' is not a .param variable of this function's body"
        if formal.shape and variable.shape:
            return None if alignment(variable) == alignment(formal) else f"'{value}' has another alignment"
        is_fitting = not (formal.shape or variable.shape) and _fits(variable.type, formal)
        return None if is_fitting else f"'{value}' has another type"
    if formal.shape:
        raise Invalid(f"'{formal.name}' is an array, so it must be passed in a .param variable")
    if isinstance(actual, Register):
        is_fitting = len(actual.offsets) == formal.vector and _fits(actual.type, formal)
        return None if is_fitting else f"'{value}' has another type"
    what = names.resolve(value)[0].what
    if what not in ("integer", "real"):
        return "this operand is not a plain register, a constant or a .param variable"
    families = ("bits", "integer") if what == "integer" else ("bits", "f32", "f64")
    return None if family(formal.type) in families else "this constant has another type"


def _fits(type: str, formal: Variable) -> bool:
    return formal.type not in TYPES or fits(type, Parameter("", "", TYPES[formal.type], None, ""))


def _indirect_signature(name: str, names: Names) -> Signature:
    """From a prototype, a list of targets, or an array of function pointers."""
    entry, source = names.require(name), names.module.source
    listed: list[str] = []
    if isinstance(entry, Targets):
        if entry.signature:
            return entry.signature
        listed = entry.names
    elif isinstance(entry, Variable) and entry.initialiser:
        table = declarations.initialiser(source, entry.initialiser)
        listed = [each.name for each in table if isinstance(each, Reference)] if isinstance(table, list) else []
    functions = [names.module.functions[each] for each in listed if each in names.module.functions]
    if not functions:
        raise Invalid(f"'{name}' is neither a prototype nor a list of functions")
    if isinstance(entry, Targets) and len({Shape.of(each.header.signature, source) for each in functions}) > 1:
        names.tolerate(f"the functions of '{name}' differ in their parameters or results")
    return functions[0].header.signature
