"""Holds a variable's initial values to its shape and type. A table can be megabytes long, so this waits for a need."""

from collections.abc import Iterator
from typing import NamedTuple

from ptxlab._errors import ValidationError
from ptxlab._isa.symbols import element_bytes, size_of
from ptxlab._ptx import declarations
from ptxlab._ptx.expressions import real_bits
from ptxlab._ptx.module import Function, ParsedModule
from ptxlab._ptx.syntax import Initial, Real, Reference, Variable


class Link(NamedTuple):
    """A value that is an address."""

    target: Variable | Function
    reference: Reference


Row = tuple[int, list[int | Link]]
"""A run of scalars as bits, with its byte offset."""


def rows(module: ParsedModule, variable: Variable) -> list[Row]:
    if variable.initialiser is None or variable.type in declarations.OPAQUE_TYPES:
        return []
    size, values = size_of(variable, module.source), declarations.initialiser(module.source, variable.initialiser)
    reader = _Reader(module, variable, variable.initialiser.position)
    if not size:
        reader.tolerate("gives it no size")
    shape = (*variable.shape, variable.vector) if variable.vector > 1 else variable.shape
    return list(reader.rows(values, shape, 0, size))


class _Reader:
    def __init__(self, module: ParsedModule, variable: Variable, position: int) -> None:
        self.module, self.variable, self.position = module, variable, position
        self.bits = 8 * element_bytes(variable) // variable.vector

    def tolerate(self, problem: str) -> None:
        self.module.source.tolerate(self.variable.line, f"the initialiser of '{self.variable.name}' {problem}")

    def _invalid(self, problem: str) -> ValidationError:
        message = f"the initialiser of '{self.variable.name}' {problem}"
        return self.module.source.error(ValidationError, message, self.variable.line)

    def rows(self, values: Initial, shape: tuple[int, ...], offset: int, size: int) -> Iterator[Row]:
        if isinstance(values, list) != bool(shape) or (isinstance(values, list) and len(values) > shape[0]):
            raise self._invalid("does not have the variable's shape")
        if not isinstance(values, list):
            yield offset, [self._scalar(values)]
        elif len(shape) > 1:
            for index, inner in enumerate(values):
                yield from self.rows(inner, shape[1:], offset + index * size // shape[0], size // shape[0])
        else:
            if self.variable.vector > 1 and len(values) != self.variable.vector:
                self.tolerate(f"needs {self.variable.vector} values for each vector")
            takes_integers = self.variable.type[0] != "f"
            yield offset, [each if takes_integers and type(each) is int else self._scalar(each) for each in values]

    def _scalar(self, value: Initial) -> int | Link:
        type = self.variable.type
        if isinstance(value, list):
            raise self._invalid("does not have the variable's shape")
        if isinstance(value, Reference):
            return self._link(value)
        if isinstance(value, Real) and type not in ("f32", "f64", "b32", "b64"):
            raise self._invalid(f"has a value that is not a .{type}")
        if isinstance(value, int) and type[0] == "f":
            self.tolerate(f"has a value that is not a .{type}")
        return real_bits(value, self.bits) if isinstance(value, Real) or type in ("f32", "f64") else value

    def _link(self, reference: Reference) -> Link:
        name, module, siblings = reference.name, self.module, self.variable.siblings or {}
        target = siblings.get(name) or module.functions.get(name) or module.variables.get(name)
        if target is None or (isinstance(target, Variable) and target.space not in ("global", "const")):
            raise self._invalid(f"names '{name}', which is no function and no .global or .const variable")
        if name not in siblings and module.positions.get(name, 0) > self.position:
            self.tolerate(f"names '{name}', which is not declared before this line")
        if self.variable.type not in ("u32", "u64") and not (reference.mask and self.variable.type == "u8"):
            self.tolerate(f"has an address, which needs a .u32 or a .u64 and not a .{self.variable.type}")
        if isinstance(target, Function) and (reference.generic or reference.offset):
            self.tolerate(f"can only name the function '{name}', with no offset and no 'generic'")
        return Link(target, reference)
