"""Scopes: turns an operand into its kind and fields, and gives registers and local variables their places."""

import functools
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from ptxlab._errors import did_you_mean
from ptxlab._isa.special import SPECIALS
from ptxlab._isa.symbols import AddressOf, Field, Mark, Placed, element_bytes
from ptxlab._isa.variants import INTEGER, SINK, Invalid, Kind
from ptxlab._lanes.values import WARP
from ptxlab._ptx.declarations import OPAQUE_TYPES, TYPE_BITS
from ptxlab._ptx.module import Function, Module
from ptxlab._ptx.syntax import Address, Element, Group, Operand, Prefixed, Real, Targets, Variable

Resolved: TypeAlias = tuple[Kind, tuple[Field, ...]]
MASK = (1 << 64) - 1
_REGISTERS = {bits: Kind("register", bits) for bits in TYPE_BITS.values()}
_REALS = {bits: Kind("real", bits) for bits in (32, 64)}
_COMPONENTS = {name: index % 4 for index, name in enumerate("xyzwrgba")}
_LABEL, _TABLE = Kind("label"), Kind("table")
_LINE = 64
_BYTES = {bits: max(bits * WARP // 8, _LINE) for bits in TYPE_BITS.values()}


class Pending(Exception):
    """Valid PTX that ptxlab cannot run."""


class Usage:
    """What a function uses, as opposed to what it declares."""

    def __init__(self) -> None:
        self.shared: set[Variable] = set()
        self.reserves_shared = self.reads_workspace = False
        self.register_bytes = 0
        self.registers: dict[tuple[int, ...], str] = {}
        """Their names, by the offsets of their components."""
        self._predicates = 0

    def allocate(self, bits: int) -> int:
        """A register's byte offset. Its 32 lanes lie side by side, and a predicate is 32 bits."""
        offset = self.register_bytes
        if bits > 1:
            self.register_bytes += _BYTES[bits]
            return offset
        if self._predicates % _LINE == 0:
            self._predicates = offset
            self.register_bytes += _LINE
        self._predicates += 4
        return self._predicates - 4


@dataclass(slots=True, eq=False)
class Register:
    bits: int
    offsets: tuple[int, ...]
    """One for each component."""


Entry: TypeAlias = Register | Variable | Placed | Function | Mark | Targets


@functools.lru_cache(maxsize=1 << 16)
def range_readings(name: str) -> list[tuple[str, int]]:
    """The ways to read a name as a member of a range, whose prefix may itself end in digits."""
    splits = range(max(len(name.rstrip("0123456789")), len(name) - 9), len(name))
    return [(name[:at], int(name[at:])) for at in splits if name[at] != "0" or at == len(name) - 1]


class Names:
    def __init__(self, module: Module, usage: Usage, outer: "Names | None" = None) -> None:
        self.module, self.usage, self.outer = module, usage, outer
        self.entries: dict[str, Entry] = {}
        self.ranges: dict[str, Variable] = {}
        """Declarations such as `%r<9>`, whose members enter `entries` when they are first used."""
        self.resolved: dict[Operand, Resolved] = {}

    def declare(self, name: str, entry: Entry) -> None:
        if name in self.entries:
            raise Invalid(f"'{name}' is declared twice in one scope")
        self.entries[name] = entry
        self.resolved.clear()

    def declare_range(self, variable: Variable) -> None:
        if variable.name in self.ranges:
            raise Invalid(f"'{variable.name}<>' is declared twice in one scope")
        self.ranges[variable.name] = variable
        self.resolved.clear()

    def find(self, name: str) -> Entry | None:
        scope: Names | None = self
        while scope is not None:
            entry = scope.entries.get(name) or scope._member(name)
            if entry is not None:
                if type(entry) is Variable and entry.space == "reg":
                    bits = TYPE_BITS[entry.type]
                    offsets = tuple(map(self.usage.allocate, (bits,) * entry.vector))
                    entry = scope.entries[name] = Register(bits, offsets)
                    self.usage.registers[offsets] = name
                return entry
            scope = scope.outer
        return self.module.variables.get(name) or self.module.functions.get(name)

    def _member(self, name: str) -> Variable | None:
        for prefix, index in range_readings(name):
            variable = self.ranges.get(prefix)
            if variable and index < (variable.count or 0):
                return variable
        return None

    def resolve(self, operand: Operand) -> Resolved:
        """`look_up`, remembered."""
        resolved = self.resolved.get(operand)
        if resolved is None:
            resolved = self.resolved[operand] = self.look_up(operand)
        return resolved

    def look_up(self, operand: Operand) -> Resolved:
        if isinstance(operand, str):
            return self._name(operand)
        if isinstance(operand, int):
            return INTEGER, (operand & MASK,)
        if isinstance(operand, Address):
            return self._address(operand)
        if isinstance(operand, Real):
            return _REALS[operand.width], (operand.bits,)
        if isinstance(operand, Group):
            if operand.mark == "(" or not operand.items:
                raise Invalid("this list is empty or out of place")
            items = [self.resolve(item) for item in operand.items]
            kind = Kind("vector" if operand.mark == "{" else "pair", items=tuple(kind for kind, _ in items))
            return kind, tuple(field for _, fields in items for field in fields)
        if isinstance(operand, Prefixed):
            kind, fields = self.resolve(operand.name)
            if kind.what != "register":
                raise Invalid(f"'{operand.prefix}' applies only to a register")
            return kind._replace(prefix=operand.prefix), fields
        if isinstance(operand, Element):
            raise Invalid("an array element cannot stand here")
        return self._symbol(operand.name, operand.offset)

    def stride(self, array: str) -> int:
        entry = self.find(array)
        if not isinstance(entry, Variable | Placed):
            raise Invalid(f"'{array}' is not an array")
        return element_bytes(entry.variable if isinstance(entry, Placed) else entry)

    def _name(self, name: str) -> Resolved:
        stem, _, suffix = name.partition(".")
        entry = self.find(stem)
        if type(entry) is Register:
            kind = _REGISTERS[entry.bits]
            if len(entry.offsets) == 1:
                return kind._replace(note=suffix) if suffix else kind, entry.offsets
            if not suffix:
                return Kind("vector", items=(kind,) * len(entry.offsets)), entry.offsets
            if _COMPONENTS.get(suffix, 8) >= len(entry.offsets):
                raise Invalid(f"'{stem}' has no component '.{suffix}'")
            return kind, (entry.offsets[_COMPONENTS[suffix]],)
        if entry is None:
            return self._builtin(name)
        if isinstance(entry, Mark) and not suffix:
            return _LABEL, (entry,)
        if isinstance(entry, Targets) and entry.directive == "branchtargets":
            marks = [mark for target in entry.names if isinstance(mark := self.find(target), Mark)]
            if len(marks) != len(entry.names):
                raise Invalid(f"'{name}' lists something that is not a label of this function")
            return _TABLE, (marks,)
        return self._symbol(name, 0)

    def _builtin(self, name: str) -> Resolved:
        if name == "_":
            return SINK, ()
        if name + ".x" in SPECIALS:
            return Kind("vector", items=tuple(self._builtin(f"{name}.{axis}")[0] for axis in "xyzw")), ()
        if name not in SPECIALS:
            self.undeclared(name)
        if SPECIALS[name].read is None:
            raise Pending(f"the special register '{name}' is not supported")
        self.usage.reserves_shared |= name.startswith("%reserved_smem")
        self.usage.reads_workspace |= name == "%envreg2"
        return Kind("special", SPECIALS[name].type.bits, name), ()

    def undeclared(self, name: str) -> NoReturn:
        stem, known = name.rstrip("0123456789"), [*SPECIALS, *self.module.variables, *self.module.functions][:2000]
        scope: Names | None = self
        while scope is not None:
            if stem != name and (variable := scope.ranges.get(stem)):
                raise Invalid(f"'{name}' is not among the registers of '{stem}<{variable.count}>'")
            known += list(scope.entries)[:2000]
            scope = scope.outer
        raise Invalid(f"'{name}' is not declared{did_you_mean(name, known)}")

    def _symbol(self, name: str, offset: int) -> Resolved:
        entry = self.find(name)
        if entry is None:
            self.undeclared(name)
        if isinstance(entry, Placed):
            space = entry.space if entry.variable.space == entry.space else f"{entry.variable.space} in {entry.space}"
        elif isinstance(entry, Function):
            space = "code"
        elif not isinstance(entry, Variable):
            raise Invalid(f"'{name}' is not a variable in memory")
        elif entry.type in OPAQUE_TYPES or entry.space == "tex":
            raise Pending(f"'{name}' is a texture or surface reference, and these are not supported")
        elif entry.space not in ("global", "const", "shared"):
            raise Invalid(f"'{name}' is in .{entry.space}, so it must be declared inside a function")
        else:
            space = entry.space
            if space == "shared":
                self.usage.shared.add(entry)
        return Kind("symbol", note=space), (AddressOf(entry, offset),)

    def _address(self, address: Address) -> Resolved:
        if address.coordinates:
            parts = [self._address(Address(address.base, address.offset)), *map(self.resolve, address.coordinates)]
            return Kind("located", items=tuple(kind for kind, _ in parts)), sum((fields for _, fields in parts), ())
        if address.base is None:
            return Kind("address", items=(INTEGER,)), (address.offset & MASK,)
        kind, fields = self.resolve(address.base)
        if kind.what == "register":
            return Kind("address", items=(kind, INTEGER)), (*fields, address.offset & MASK)
        kind, fields = self._symbol(address.base, address.offset)
        return Kind("address", items=(kind,)), fields
