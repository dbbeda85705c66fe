"""Joins translation units into one module, as text.

Each unit is cut into its top-level items. Every linked name gets one owner, whose items are kept while the others' are
dropped; private names that collide get a suffix. Function bodies are never parsed.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from ptxlab._errors import UnsupportedError, ValidationError
from ptxlab._ptx.cursor import IDENTIFIER, STRING, Cursor
from ptxlab._ptx.declarations import TYPE_BITS
from ptxlab._ptx.module import PROVIDED_BY_THE_DRIVER, Function, ParsedModule
from ptxlab._ptx.source import Source
from ptxlab._ptx.syntax import Variable
from ptxlab._ptx.target import Target, Version

_DROPPED = (".address_size", ".target", ".section", ".nv_intermediate_source_section", ".metadata_section", "@@DWARF")
_LINKAGE = re.compile(r"\.(visible|extern|weak|common)\b")
# Neither a modifier, nor an opcode (a function may be called `add`), nor the stem of `r<4>`.
_SYMBOL = re.compile(rf"{STRING}|(?<![\w$%.])(?<!::)({IDENTIFIER})(?!\.(?![xyzw]\b)|<\d)")
_FILE_NUMBER = re.compile(rf"{STRING}|(\.file\s+|\.loc\s+|inlined_at\s+)(\d+)")


class _Claim(IntEnum):
    """How strongly an item claims a name. The strongest owns it."""

    DECLARED = 0
    WEAK = 1
    COMMON = 2
    STRONG = 3
    PRIVATE = 4


_CLAIMS = {"weak": _Claim.WEAK, "common": _Claim.COMMON, "visible": _Claim.STRONG}


@dataclass
class _Item:
    text: str = ""
    names: list[str] = field(default_factory=list)
    defines: bool = False


class _Unit(ParsedModule):
    """A module that remembers the text of each item, and what it claims."""

    def __init__(self, text: str, name: str) -> None:
        self.items: list[_Item] = []
        self.numbered: set[str] = set()
        super().__init__(Source(text, name))
        self.claims = self._claims()

    def _item(self, cursor: Cursor, aliases: list[tuple[str, str, int]]) -> None:
        start, item = cursor.start, _Item()
        self.items.append(item)
        super()._item(cursor, aliases)
        item.text = self.source.code[start : cursor.start].rstrip()
        if item.text.startswith(".alias"):
            item.names, item.defines = [aliases[-1][0]], True
        elif item.text.startswith(_DROPPED):
            self.items.pop()

    def _function(self, cursor: Cursor, found: re.Match[str]) -> Function:
        function = super()._function(cursor, found)
        self.items[-1].names, self.items[-1].defines = [function.name], function.is_defined
        return function

    def _expand(self, variable: Variable) -> list[Variable]:
        variables = super()._expand(variable)
        self.items[-1].names += [each.name for each in variables]
        self.items[-1].defines = not variable.external
        if variable.count is not None:
            self.numbered.update(each.name for each in variables)
        return variables

    def _claims(self) -> dict[str, _Claim]:
        linkages: dict[str, str] = {}
        for item in self.items:
            # An alias takes its linkage from its prototype.
            if (found := _LINKAGE.match(item.text)) and found[1] != "extern":
                linkages.update(dict.fromkeys(item.names, found[1]))
        defined = {name for item in self.items if item.defines for name in item.names}
        return {
            name: _CLAIMS.get(linkages.get(name, ""), _Claim.PRIVATE) if name in defined else _Claim.DECLARED
            for item in self.items
            for name in item.names
        }

    def kind(self, name: str) -> str:
        return f"a .{self.variables[name].space} variable" if name in self.variables else "a function"

    def rank(self, name: str) -> tuple[_Claim, int]:
        """Of common variables the largest wins, and of dynamic shared arrays the most aligned."""
        claim, variable = self.claims[name], self.variables.get(name)
        if variable is None or claim not in (_Claim.COMMON, _Claim.DECLARED):
            return claim, 0
        bits = TYPE_BITS.get(variable.type, 0) * variable.vector
        return claim, bits * math.prod(variable.shape) if claim == _Claim.COMMON else variable.align or bits // 8


def link(units: Sequence[str]) -> str:
    """One module's text. Names that no unit defines stay declared: see `undefined`."""
    if len(units) == 1:
        return units[0]
    parsed = [_Unit(text, f"<unit {number}>") for number, text in enumerate(units, 1)]
    owners = _owners(parsed)
    names = _LinkedNames(parsed, owners)
    file_numbers = itertools.count(1)
    version = max((unit.version for unit in parsed), default=Version(6, 3))
    parts = [f".version {version}\n.target {_common_target(parsed)}\n.address_size 64"]
    for unit in parsed:
        text = "\n".join(_kept_items(unit, owners, names))
        parts.append(_renumber_files(_rename(text, names.for_private(unit)), file_numbers))
    return "\n\n".join(parts) + "\n"


def undefined(text: str) -> list[str]:
    """The functions and the global and constant variables that are declared and used, but not defined."""
    unit = _Unit(text, "<linked>")
    missing = [
        name
        for name, claim in unit.claims.items()
        if claim == _Claim.DECLARED
        and name not in PROVIDED_BY_THE_DRIVER
        and (name in unit.functions or unit.variables[name].space in ("global", "const"))
    ]
    if not missing:
        return []
    used = {name for item in unit.items if item.defines for name in _SYMBOL.findall(item.text)}
    return [name for name in missing if name in used]


def _common_target(units: list[_Unit]) -> Target:
    targets = [unit.target for unit in units] or [Target(50)]
    sm, suffixes = max(targets).sm, {target.suffix for target in targets}
    for target in targets:
        if not target.runs_on(sm):
            raise ValidationError(f"code for {target} cannot be linked with code for sm_{sm}: build all for one target")
    return Target(sm, "a" if "a" in suffixes else max(suffixes))


def _owners(units: list[_Unit]) -> dict[str, _Unit]:
    """For each name that is not private, the unit whose definition, or failing that declaration, is kept."""
    owners: dict[str, _Unit] = {}
    for unit in units:
        for name, claim in unit.claims.items():
            if claim == _Claim.PRIVATE or (owner := owners.setdefault(name, unit)) is unit:
                continue
            here, there = unit.source.name, owner.source.name
            if unit.kind(name) != owner.kind(name):
                raise ValidationError(f"'{name}' is {owner.kind(name)} in {there} and {unit.kind(name)} in {here}")
            if claim == owner.claims[name] == _Claim.STRONG:
                raise ValidationError(f"'{name}' is defined twice, in {there} and in {here}")
            if unit.rank(name) > owner.rank(name):
                owners[name] = unit
    return owners


class _LinkedNames:
    """Hands out the names of the linked module."""

    def __init__(self, units: list[_Unit], owners: dict[str, _Unit]) -> None:
        self._taken = set(owners)
        self._in_some_unit = {name for unit in units for name in unit.claims}
        self._suffixes = itertools.count(1)

    def fresh(self, unit: _Unit, name: str) -> str:
        if name in unit.numbered:
            raise UnsupportedError(f"'{name}' is in several units: to link them, declare it without `<N>`")
        candidates = (f"{name}${suffix}" for suffix in self._suffixes)
        return next(each for each in candidates if each not in self._in_some_unit)

    def for_private(self, unit: _Unit) -> dict[str, str]:
        private = [name for name, claim in unit.claims.items() if claim == _Claim.PRIVATE]
        renamed = {name: self.fresh(unit, name) for name in private if name in self._taken}
        self._taken.update(private)
        return renamed


def _kept_items(unit: _Unit, owners: dict[str, _Unit], names: _LinkedNames) -> Iterator[str]:
    for item in unit.items:
        lost = [name for name in item.names if unit.claims[name] != _Claim.PRIVATE and owners[name] is not unit]
        if not lost:
            yield item.text
        elif len(lost) < len(item.names):
            # In `.weak .global .u32 a, b;` the one that lost stays, under a name that nothing uses.
            yield _rename(item.text, {name: names.fresh(unit, name) for name in lost})


def _rename(text: str, renamed: dict[str, str]) -> str:
    return _SYMBOL.sub(lambda found: renamed.get(found[1], found[0]), text) if renamed else text


def _renumber_files(text: str, unused: Iterator[int]) -> str:
    numbers: defaultdict[int, int] = defaultdict(unused.__next__)
    return _FILE_NUMBER.sub(lambda found: f"{found[1]}{numbers[int(found[2])]}" if found[1] else found[0], text)
