"""Scopes: turns an operand into its types and fields, and gives registers their places."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from ptxlab._errors import did_you_mean
from ptxlab._isa.special import SPECIALS
from ptxlab._isa.symbols import AddressOf, Field, Mark, Placed
from ptxlab._isa.variants import Invalid
from ptxlab._lanes.values import WARP
from ptxlab._ptx.declarations import OPAQUE_TYPES, TYPE_BITS
from ptxlab._ptx.module import Function, ParsedModule
from ptxlab._ptx.syntax import Address, Element, Group, Operand, Prefixed, Real, Reference, Targets, Variable
from ptxlab._validate.registers import is_integer
from ptxlab._validate.typed import Typed, typed

Resolved: TypeAlias = tuple[Typed, tuple[Field, ...]]
_MASK = (1 << 64) - 1
_INTEGER = typed("integer")
_REGISTERS = {type: typed("register", type) for type in TYPE_BITS}
_REALS = {bits: typed("real", f"f{bits}") for bits in (32, 64)}
_COMPONENTS = {name: index % 4 for index, name in enumerate("xyzwrgba")}
_DIGITS = "0123456789"
_LINE = 64
_BYTES = {bits: max(bits * WARP // 8, _LINE) for bits in TYPE_BITS.values()}


class Pending(Exception):
    """Valid PTX that ptxlab cannot run."""


class Usage:
    """What a function uses, as opposed to what it declares."""

    def __init__(self) -> None:
        self.shared: set[Variable] = set()
        self.functions: set[Function] = set()
        self.statics: list[Variable] = []
        """Its own variables in .global, .const and .shared, which take their room even if it does not use them."""
        self.cta_groups: set[str] = set()
        self.reserves_shared = self.reads_workspace = False
        self.register_bytes = 0
        self.labels: dict[str, int] = {}
        self.placed: dict[str, Placed] = {}
        """These two are by name, which is how debug information refers to them."""
        self.declared_local_bytes = 0
        """Of its largest variable in .local, which is all of them where LLVM has made it."""
        self.registers: dict[tuple[int, ...], str] = {}
        """Their names, by the offsets of their components."""
        self._predicates = 0

    def absorb(self, callee: "Usage") -> None:
        """Of a function that is inlined. Its registers come after those so far."""
        self.register_bytes += callee.register_bytes
        self.shared = self.shared | callee.shared
        self.reserves_shared |= callee.reserves_shared
        self.reads_workspace |= callee.reads_workspace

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


@dataclass(slots=True, eq=False, repr=False)
class Register:
    """One that the function uses, and so has room."""

    type: str
    offsets: tuple[int, ...]
    """One for each component."""


Entry: TypeAlias = Register | Variable | Placed | Function | Mark | Targets


@functools.lru_cache(maxsize=1 << 16)
def _readings(name: str) -> list[tuple[str, int, str]]:
    """The ways to read a name as a member of a range: a prefix, an index, and the member's name without leading zeros.

    ptxas takes all the last digits for the index. The other readings are for a prefix that itself ends in digits.
    """
    first = max(len(name.rstrip(_DIGITS)), len(name) - 9)
    splits = (at for at in range(first, len(name)) if name[at] != "0" or at in (first, len(name) - 1))
    return [(name[:at], int(name[at:]), f"{name[:at]}{int(name[at:])}") for at in splits]


@functools.lru_cache(maxsize=1 << 16)
def _as_compilers_write(name: str) -> tuple[str, int]:
    """The prefix and the index, if the name is plainly a member of a range. Otherwise no prefix."""
    found = re.fullmatch(r"([^.]*[^.\d])(0|[1-9]\d{0,8})", name)
    return (found[1], int(found[2])) if found else ("", 0)


class Names:
    def __init__(
        self,
        module: ParsedModule,
        function: Function,
        usage: Usage,
        tolerate: Callable[[str], None],
        outer: "Names | None" = None,
    ) -> None:
        self.module, self.function, self.usage, self.tolerate, self.outer = module, function, usage, tolerate, outer
        self.entries: dict[str, Entry] = {}
        self.ranges: dict[str, Variable] = {}
        """Declarations such as `%r<9>`, whose members enter `entries` when they are first used."""
        self.ahead: set[str] = outer.ahead if outer else set()
        """Lists of targets that have not been reached. Unlike a label, one must come before its use."""
        self.resolved: dict[Operand, Resolved] = {}

    def inner(self) -> "Names":
        return Names(self.module, self.function, self.usage, self.tolerate, self)

    def declare(self, name: str, entry: Entry) -> None:
        if name in self.entries:
            raise Invalid(f"'{name}' is declared twice in one scope")
        if self.ranges and self._is_member(name):
            self.tolerate(f"'{name}' is declared twice in one scope")
        self.entries[name] = entry
        self.resolved.clear()

    def declare_range(self, variable: Variable) -> None:
        if variable.name in self.ranges:
            raise Invalid(f"'{variable.name}<>' is declared twice in one scope")
        self.ranges[variable.name] = variable
        self.resolved.clear()
        for name, entry in self.entries.items():
            if type(entry) is not Mark and name.rstrip(_DIGITS) == variable.name and self._is_member(name):
                self.tolerate(f"'{name}' is declared twice in one scope")

    def _is_member(self, name: str) -> bool:
        return any(
            prefix in self.ranges and index < (self.ranges[prefix].count or 0)
            for prefix, index, _ in _readings(name)[:1]
        )

    def find(self, name: str) -> Entry | None:
        scope: Names | None = self
        while scope is not None:
            entry = scope.entries.get(name)
            if entry is None:
                for prefix, index, member in _readings(name):
                    if (variable := scope.ranges.get(prefix)) and index < (variable.count or 0):
                        if prefix[-1] in _DIGITS:
                            self.tolerate(f"'{name}' is not declared: ptxas does not read it as one of '{prefix}<>'")
                        name, entry = member, scope.entries.get(member, variable)
                        break
            if entry is not None:
                if type(entry) is Variable and entry.space == "reg":
                    offsets = tuple(map(self.usage.allocate, [TYPE_BITS[entry.type]] * entry.vector))
                    entry = scope.entries[name] = Register(entry.type, offsets)
                    self.usage.registers[offsets] = name
                elif type(entry) is Targets and name in self.ahead:
                    self.tolerate(f"'{name}' is not declared before this line")
                return entry
            scope = scope.outer
        if self.module.positions.get(name, 0) > self.function.place.position:
            self.tolerate(f"'{name}' is not declared before this line")
        return self.module.variables.get(name) or self.module.functions.get(name)

    def require(self, name: str) -> Entry:
        return self.find(name) or self._undeclared(name)

    def _undeclared(self, name: str) -> NoReturn:
        stem = name.rstrip(_DIGITS)
        known = [each for each in SPECIALS if not each[-1].isdigit() or len(name) > 5]
        known += [*self.module.variables, *self.module.functions][:500]
        scope: Names | None = self
        while scope is not None:
            if variable := scope.ranges.get(stem):
                raise Invalid(f"'{name}' is not among the registers of '{stem}<{variable.count}>'")
            known += list(scope.entries)[:500]
            scope = scope.outer
        raise Invalid(f"'{name}' is not declared{did_you_mean(name, known)}")

    def resolve(self, operand: Operand) -> Resolved:
        """`look_up`, remembered."""
        resolved = self.resolved.get(operand)
        if resolved is None:
            resolved = self.resolved[operand] = self.look_up(operand)
        return resolved

    def look_up(self, operand: Operand) -> Resolved:
        if isinstance(operand, str):
            # Most names are the first use of a scalar register such as `%r7`, so that is not left to `find`.
            prefix, index = _as_compilers_write(operand)
            variable = self.ranges.get(prefix)
            if variable and index < (variable.count or 0) and variable.vector == 1 and operand not in self.entries:
                offsets = (self.usage.allocate(TYPE_BITS[variable.type]),)
                self.entries[operand], self.usage.registers[offsets] = Register(variable.type, offsets), operand
                return _REGISTERS[variable.type], offsets
            return self._name(operand)
        if isinstance(operand, int):
            return _INTEGER, (operand & _MASK,)
        if isinstance(operand, Address):
            return self._address(operand)
        if isinstance(operand, Real):
            return _REALS[operand.width], (operand.bits,)
        if isinstance(operand, Group):
            if operand.mark == "(" or not operand.items:
                raise Invalid("this list is empty or out of place")
            return self._joined("vector" if operand.mark == "{" else "pair", [*map(self.resolve, operand.items)])
        if isinstance(operand, Prefixed):
            kind, fields = self.resolve(operand.name)
            if kind.what not in ("register", "special"):
                raise Invalid(f"'{operand.prefix}' applies only to a register")
            return kind.but(mark=operand.prefix), fields
        return self._element(operand) if isinstance(operand, Element) else self._sum(operand)

    def _joined(self, what: str, parts: list[Resolved]) -> Resolved:
        kinds, fields = zip(*parts, strict=True)
        return typed(what, "", "", "", kinds), sum(fields, ())

    def _name(self, name: str) -> Resolved:
        stem, _, suffix = name.partition(".")
        entry = self.find(stem)
        if type(entry) is Register:
            kind = _REGISTERS[entry.type]
            if len(entry.offsets) == 1:
                return kind.but(note=suffix) if suffix else kind, entry.offsets
            if not suffix:
                return typed("vector", items=(kind,) * len(entry.offsets)), entry.offsets
            if _COMPONENTS.get(suffix, 8) >= len(entry.offsets):
                raise Invalid(f"'{stem}' has no component '.{suffix}'")
            return kind.but(is_component=True), (entry.offsets[_COMPONENTS[suffix]],)
        if entry is None:
            return self._builtin(name)
        if suffix:
            raise Invalid(f"'{stem}' has no component '.{suffix}'")
        if isinstance(entry, Mark):
            return typed("label"), (entry,)
        if isinstance(entry, Targets):
            marks = [mark for target in entry.names if isinstance(mark := self.find(target), Mark)]
            if entry.directive != "branchtargets" or len(marks) != len(entry.names):
                raise Invalid(f"'{name}' is not a list of this function's labels")
            return typed("table"), (marks,)
        assert not isinstance(entry, Register)
        return self._symbol(entry), (AddressOf(entry, 0),)

    def _builtin(self, name: str) -> Resolved:
        if name == "_":
            return typed("sink"), ()
        if name + ".x" in SPECIALS:
            return self._joined("vector", [self._builtin(f"{name}.{axis}") for axis in "xyzw"])
        if name not in SPECIALS:
            self._undeclared(name)
        self.usage.reserves_shared |= name.startswith("%reserved_smem")
        self.usage.reads_workspace |= name == "%envreg2"
        bits = SPECIALS[name].type.bits
        return typed("special", "pred" if bits == 1 else f"u{bits}", name), ()

    def _symbol(self, entry: Variable | Placed | Function) -> Typed:
        if isinstance(entry, Function):
            self.usage.functions.add(entry)
            return typed("symbol", "code")
        variable = entry.variable if isinstance(entry, Placed) else entry
        if variable.type in OPAQUE_TYPES or variable.space == "tex":
            return typed("image", variable.space, variable.name)
        if isinstance(entry, Placed):
            return typed("symbol", variable.space, entry.role, holds=variable.type)
        if entry.space not in ("global", "const", "shared"):
            raise Pending(f"'{entry.name}' is in .{entry.space}, so it must be declared inside a function")
        if entry.space == "shared":
            self.usage.shared.add(entry)
        return typed("symbol", entry.space, holds=entry.type)

    def _displaced(self, name: str, offset: int) -> Resolved:
        """A variable's field takes the offset in. A register's is followed by it."""
        kind, fields = self.resolve(name)
        if "." in name:
            self.tolerate(f"'{name}' must be moved to a register of its own before it is used like this")
        if kind.what in ("register", "special"):
            return kind, (*fields, offset & _MASK)
        if kind.what not in ("symbol", "image"):
            raise Invalid(f"'{name}' is neither a scalar register nor a variable in memory")
        assert isinstance(fields[0], AddressOf)
        return kind, (AddressOf(fields[0].target, offset),)

    def _address(self, address: Address) -> Resolved:
        if address.base is None:
            base: Resolved = _INTEGER, (address.offset & _MASK,)
        else:
            base = self._displaced(address.base, address.offset)
        if address.coordinates:
            return self._joined("address", [base, *map(self.resolve, address.coordinates)])
        return typed("address", "", "", "", (base[0],)), base[1]

    def _sum(self, reference: Reference) -> Resolved:
        kind, fields = self._displaced(reference.name, reference.offset)
        return kind.but(mark="+"), fields

    def _element(self, element: Element) -> Resolved:
        """The binder computes its address, so its field is only that of the array."""
        kind, fields = self.resolve(element.array)
        entry = self.find(element.array)
        variable = entry.variable if isinstance(entry, Placed) else entry
        if not isinstance(variable, Variable):
            raise Invalid(f"'{element.array}' is not an array")
        if not variable.shape:
            self.tolerate(f"'{element.array}' is not an array")
        if element.index is not None and not is_integer(self.resolve(element.index)[0].type):
            self.tolerate(f"the index '{element.index}' must be an integer register")
        return kind.but(mark="["), fields
