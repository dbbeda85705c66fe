"""A linked kernel as the debugger sees it: sites with their lines, and observers that can be armed one by one."""

import bisect
import functools
import os
import re
from collections.abc import Iterable

from ptxlab import _reading
from ptxlab._engine.handlers.store import handlers
from ptxlab._engine.program import Program
from ptxlab._isa.effects import ends_block
from ptxlab._ptx.mangling import plain_name
from ptxlab._reading import is_the_users
from ptxlab._tools import sites
from ptxlab._tools.debugging.dwarf import DebugInformation
from ptxlab._tools.debugging.values import BOOL, DOUBLE, FLOAT, INT, NAMED_TYPES, CType, DebugError
from ptxlab._tools.findings import KnownSite
from ptxlab._tools.native import W
from ptxlab._tools.places import Chain, chains_of
from ptxlab._validate.binder import Bound

_FLOATS = {
    ("f32", 32): FLOAT,
    ("f64", 64): DOUBLE,
    ("f16", 16): NAMED_TYPES["half"],
    ("bf16", 16): NAMED_TYPES["__nv_bfloat16"],
}
_WHOLE = {1: BOOL, 8: NAMED_TYPES["char"], 16: NAMED_TYPES["short"], 32: INT, 64: NAMED_TYPES["unsigned long"]}
_WRITING = (W.EFFECT_STORE, W.EFFECT_UPDATE, W.EFFECT_REACH, W.EFFECT_PRODUCT, W.EFFECT_BARRIER_INIT)


class DebuggedCode:
    def __init__(self, program: Program, known: list[KnownSite], has_other_tools: bool) -> None:
        self.program, self.sites, self._has_other_tools = program, known, has_other_tools
        files = program.memory.module.files
        self.chains: list[Chain] = [chain for bound in program.bounds.values() for chain in chains_of(bound, files)]
        self._names = {id(bound): function.name for function, bound in program.bounds.items()}
        self._writing = {at for at, each in enumerate(known) if sites.template(each.step[0]).effect in _WRITING}
        self._armed: set[int] | None = None
        self._registers: dict[int, dict[str, tuple[int, CType]]] = {}
        self.found: dict[object, list[int]] = {}
        """The sites of breakpoints, by their places."""

    @functools.cached_property
    def information(self) -> DebugInformation:
        try:
            return DebugInformation(self.program.memory.module)
        except (ValueError, LookupError) as error:
            raise DebugError(f"the debug information cannot be read: {error}") from None

    def arm(self, wanted: Iterable[int] | None) -> None:
        """With None, all. Any other site costs only a jump."""
        armed = None if wanted is None or self._has_other_tools else self._writing.union(wanted)
        if armed == self._armed:
            return
        everything = range(len(self.sites))
        old, new = (set(everything) if each is None else each for each in (self._armed, armed))
        store, words, starts = handlers(self.program.gpu.sm, True), self.program.words, self.program.starts
        for site in old ^ new:
            words[starts[site]] = store.observe if site in new else store.skip
        self._armed = armed

    def site_at(self, pc: int) -> int:
        return bisect.bisect_right(self.program.starts, (pc - self.program.address_of(0)) // 8) - 1

    def function_name(self, site: int) -> str:
        return _reading.demangled(self._names[id(self.sites[site].function)])

    def ptx_line(self, site: int) -> int:
        return self.sites[site].step[2]

    def nearest_chain(self, site: int) -> Chain:
        """The compiler's own instructions go with those before them."""
        first = site - self.sites[site].position
        return next((chain for chain in reversed(self.chains[first : site + 1]) if chain), ())

    def place(self, site: int) -> str:
        own = [each for each in self.nearest_chain(site) if is_the_users(each.file)]
        return f"{own[0].file}:{own[0].line}" if own else f"PTX line {self.ptx_line(site)}"

    def registers_of(self, function: Bound) -> dict[str, tuple[int, CType]]:
        """Each with its offset. It is a float if some instruction computes with it as one."""
        if id(function) not in self._registers:
            types: dict[object, CType] = {}
            for variant, fields, _ in function.steps:
                for leaf in (each for each in sites.template(variant).leaves if each.kind <= W.OPERAND_NEGATED):
                    float_type = _FLOATS.get((sites.FORMAT_NAMES[leaf.format], leaf.bits))
                    types[fields[leaf.field]] = float_type or types.get(fields[leaf.field]) or _WHOLE[leaf.bits]
            named = {name: offsets[0] for offsets, name in function.usage.registers.items() if offsets[0] in types}
            self._registers[id(function)] = {
                name: (at, FLOAT if re.fullmatch(r"%f\d+", name) else types[at])
                for name, at in named.items()
                if name[0] != "#"
            }
        return self._registers[id(function)]

    def lines(self, site: int) -> tuple[tuple[str, int], ...]:
        """The user's, outermost first. Without line information there is the line of PTX."""
        if not self.program.memory.module.files:
            return (("", self.ptx_line(site)),)
        return tuple(each[:2] for each in reversed(self.chains[site]) if is_the_users(each.file))

    def sites_of_line(self, file: str, line: int) -> list[int]:
        """The first in each run of straight code, unless the line only goes on there."""
        found: list[int] = []
        has_found, previous = False, False
        for site, chain in enumerate(self.chains):
            is_here = any(each.line == line and _is_same_file(each.file, file) for each in chain)
            if is_here and not has_found and not previous:
                found.append(site)
            has_found = (has_found or is_here) and not ends_block(self.sites[site].form)
            previous = is_here if chain else previous
        return found

    def sites_of_ptx_line(self, line: int) -> list[int]:
        return [site for site in range(len(self.sites)) if self.ptx_line(site) == line][:1]

    def sites_of_function(self, name: str) -> list[int]:
        """After it has taken its arguments: at its second line, if it has several."""
        found = []
        for start in (site for site, each in enumerate(self.sites) if not each.position):
            symbol = self._names[id(self.sites[start].function)]
            if name in (
                "*" if not start else symbol,
                symbol,
                plain_name(symbol),
                plain_name(symbol).rpartition("::")[2],
            ):
                found.append(self._after_prologue(start))
        return found

    def is_in_prologue(self, site: int) -> bool:
        """There, the arguments are not yet where the debug information says."""
        return site < self._after_prologue(site - self.sites[site].position)

    def _after_prologue(self, start: int) -> int:
        for site in range(start, start + len(self.sites[start].function.steps)):
            is_later = self.chains[start] and self.chains[site] and self.chains[site][-1] != self.chains[start][-1]
            if is_later or (self.chains[start] and ends_block(self.sites[site].form)):
                return site
        return start


@functools.cache
def _is_same_file(file: str, given: str) -> bool:
    """A user may leave folders out, and a compiler may too."""
    file, given = os.path.normpath(file), os.path.normpath(given)
    return file.endswith(f"/{given}") or os.path.realpath(file) == os.path.realpath(given)
