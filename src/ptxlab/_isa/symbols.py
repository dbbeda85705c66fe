"""What names stand for, and the fields of an instruction that only the engine can turn into numbers."""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ptxlab._errors import UnsupportedError, ValidationError
from ptxlab._ptx import declarations, limits
from ptxlab._ptx.module import Function
from ptxlab._ptx.source import Source
from ptxlab._ptx.syntax import Signature, Variable

_ARGUMENT_ALIGN = 16


def round_up(value: int, step: int) -> int:
    return value + -value % step


def element_bytes(variable: Variable) -> int:
    return max(declarations.TYPE_BITS.get(variable.type, 64) // 8, 1) * variable.vector


def alignment(variable: Variable) -> int:
    return variable.align or element_bytes(variable)


def size_of(variable: Variable, source: Source) -> int:
    """In bytes. An array without an extent takes it from its initialiser, or has none."""
    if variable.type == "pred" and variable.space != "reg":
        raise source.error(ValidationError, "a predicate must be a register", variable.line)
    if variable.shape[:1] == (0,) and variable.initialiser:
        values = declarations.initialiser(source, variable.initialiser)
        variable.shape = (len(values) if isinstance(values, list) else 1, *variable.shape[1:])
    size = element_bytes(variable) * math.prod(variable.shape)
    if size > limits.VARIABLE_BYTES:
        message = f"'{variable.name}' has {size:,} bytes; the limit is {limits.VARIABLE_BYTES:,}"
        raise source.error(UnsupportedError, message, variable.line)
    return size


@dataclass(slots=True, eq=False, repr=False)
class Placed:
    """A variable at an offset: in the kernel's parameters, or in its function's part of local memory."""

    variable: Variable
    space: str
    offset: int
    size: int
    role: str = ""
    """Of a `.param`: a `kernel` parameter, a function's `input` or `result`, or the `argument` of a call."""


class AddressOf(NamedTuple):
    target: Variable | Placed | Function
    offset: int


@dataclass(slots=True, eq=False, repr=False)
class Mark:
    """A label."""

    step: int = -1


class Shape(NamedTuple):
    """The sizes of a function's results and parameters. An array of any size has 0."""

    results: tuple[int, ...]
    parameters: tuple[int, ...]

    @staticmethod
    def of(signature: Signature, source: Source) -> "Shape":
        return Shape(*(tuple(size_of(variable, source) for variable in part) for part in signature))


def argument_offsets(sizes: list[int]) -> list[int]:
    """Where a callee finds its results and then its parameters, and last where they end."""
    offsets = [0]
    for size in sizes:
        offsets.append(round_up(offsets[-1] + size, _ARGUMENT_ALIGN))
    return offsets


class Site(NamedTuple):
    shape: Shape
    results: list[Placed]
    arguments: list[Placed]
    callee: Function | None
    """None in an indirect call."""


Field: TypeAlias = int | AddressOf | Mark | list[Mark] | Site
