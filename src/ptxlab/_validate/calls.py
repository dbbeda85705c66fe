"""Reads the operands of `call`, and checks them against what is called."""

from typing import NamedTuple

from ptxlab._isa.symbols import Shape
from ptxlab._isa.variants import Invalid
from ptxlab._ptx import declarations
from ptxlab._ptx.module import Function
from ptxlab._ptx.syntax import Group, Instruction, Operand, Reference, Signature, Targets, Variable
from ptxlab._validate.names import Names, Pending, Register


class Call(NamedTuple):
    target: str
    callee: Function | None
    shape: Shape
    results: list[tuple[Operand, Variable]]
    """Each with the declaration that it answers to."""
    arguments: list[tuple[Operand, Variable]]


def read_call(instruction: Instruction, names: Names) -> Call:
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
    entry = names.find(target) or names.undeclared(target)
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
    if any(variable.type == "pred" for part in signature for variable in part):
        raise Pending("predicates as parameters or results are not supported")
    pairs = list(zip(results, signature.results, strict=True)), list(zip(arguments, parameters, strict=True))
    return Call(target, entry if isinstance(entry, Function) else None, shape, *pairs)


def _indirect_signature(name: str, names: Names) -> Signature:
    """From a prototype, a list of targets, or an array of function pointers."""
    entry = names.find(name) or names.undeclared(name)
    first = ""
    if isinstance(entry, Targets):
        if entry.signature:
            return entry.signature
        first = entry.names[0]
    elif isinstance(entry, Variable) and entry.initialiser:
        table = declarations.initialiser(names.module.source, entry.initialiser)
        first = table[0].name if isinstance(table, list) and table and isinstance(table[0], Reference) else ""
    if first not in names.module.functions:
        raise Invalid(f"'{name}' is neither a prototype nor a list of functions")
    return names.module.functions[first].header.signature
