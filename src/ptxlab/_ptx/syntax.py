"""What the parser produces.

A name is a `str` and an integer an `int`. Other operands hash by identity, so that they can key a cache cheaply.
They have no `repr`, since compiling one for each class slows every start.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias


@dataclass(slots=True, eq=False, repr=False)
class Real:
    """A floating-point literal, kept as bits so that a NaN keeps its payload."""

    bits: int
    width: int


@dataclass(slots=True, eq=False, repr=False)
class Reference:
    """A name plus a byte offset. Initialisers may also ask for the generic address, or for one byte of it."""

    name: str
    offset: int = 0
    generic: bool = False
    mask: int | None = None


@dataclass(slots=True, eq=False, repr=False)
class Element:
    """`array[index + offset]`, counted in elements."""

    array: str
    index: str | None
    offset: int


@dataclass(slots=True, eq=False, repr=False)
class Address:
    """`[base + offset]`. Texture and tensor instructions put `coordinates` after it."""

    base: str | None
    offset: int
    coordinates: "tuple[Operand, ...]" = ()


@dataclass(slots=True, eq=False, repr=False)
class Prefixed:
    """`!p` or `-a`."""

    prefix: str
    name: str


@dataclass(slots=True, eq=False, repr=False)
class Group:
    """`{a, b}`, `(a, b)` or `d|p`, told apart by the first mark."""

    mark: str
    items: "tuple[Operand, ...]"


Operand: TypeAlias = str | int | Real | Reference | Element | Address | Prefixed | Group
Initial: TypeAlias = "int | Real | Reference | list[Initial]"


class Place(NamedTuple):
    """Where text that has not been parsed yet starts."""

    position: int
    line: int


class Instruction(NamedTuple):
    opcode: str
    operands: tuple[Operand, ...]
    guard: Operand | None
    line: int


@dataclass(slots=True, eq=False, repr=False)
class Variable:
    """A register, a parameter or a variable in memory, as it was declared."""

    name: str
    space: str
    type: str
    line: int
    vector: int = 1
    align: int | None = None
    shape: tuple[int, ...] = ()
    """An omitted first extent is 0."""
    count: int | None = None
    """The N of `%r<N>`."""
    linkage: str = ""
    initialiser: Place | None = None
    points_to: str | None = None
    """The state space after `.ptr`, or `generic` if it names none."""
    is_managed: bool = False
    siblings: "dict[str, Variable] | None" = None
    """Inside a function, the variables there that its initialiser can name."""

    @property
    def external(self) -> bool:
        return self.linkage == ".extern"


class Label(NamedTuple):
    name: str
    line: int


class Location(NamedTuple):
    """`.loc`: where in the source the following instructions came from."""

    file: int
    line: int
    column: int = 0
    """Kept only for inlined code, whose callers it tells apart."""
    inlined_at: "Location | None" = None


class UsedBytes(NamedTuple):
    """`.pragma "used_bytes_mask"`: the compiler widened the next load, and the rest of it may be out of bounds."""

    mask: int


class Signature(NamedTuple):
    results: list[Variable]
    parameters: list[Variable]


class Targets(NamedTuple):
    """`name: .branchtargets`, `.calltargets` or `.callprototype`."""

    name: str
    directive: str
    names: list[str]
    signature: Signature | None
    line: int


class Prototype(NamedTuple):
    """A function that is declared inside another."""

    name: str
    place: Place
    is_external: bool


Statement: TypeAlias = "Instruction | Variable | Location | UsedBytes | Label | Targets | Prototype | Scope"


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    """What stands between a pair of braces."""

    statements: list[Statement] = field(default_factory=list)
    labels: list[Label | Targets] = field(default_factory=list)
    """Those among the statements, since a label is visible before it is defined."""
    end_line: int = 0
