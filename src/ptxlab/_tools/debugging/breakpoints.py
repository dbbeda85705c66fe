"""Breakpoints and watchpoints, and what of them the C can test by itself."""

import contextlib
from typing import Any, NamedTuple

from ptxlab._engine.native import C
from ptxlab._tools.debugging import expressions
from ptxlab._tools.debugging.code import DebuggedCode
from ptxlab._tools.debugging.expressions import Expression
from ptxlab._tools.debugging.threads import FrameScope, register_of
from ptxlab._tools.debugging.values import CType, DebugError
from ptxlab._tools.native import W

_INDICES = {"blockIdx": W.FILTER_BLOCK, "threadIdx": W.FILTER_THREAD}


class Breakpoint(NamedTuple):
    number: int
    function: str = ""
    """`*` is every kernel."""
    file: str = ""
    line: int = 0
    """Of the PTX, without a file."""
    condition: str = ""

    def sites_in(self, code: DebuggedCode) -> list[int]:
        if (key := self[1:4]) not in code.found:
            if self.function:
                code.found[key] = code.sites_of_function(self.function)
            else:
                code.found[key] = (
                    code.sites_of_line(self.file, self.line) if self.file else code.sites_of_ptx_line(self.line)
                )
        return code.found[key]

    def holds(self, scope: FrameScope) -> bool:
        return not self.condition or bool(expressions.evaluate(expressions.parse(self.condition), scope).number)


def _filter(term: Expression, number: int, site: int, code: DebuggedCode) -> Any:
    if term.operator == "." and term.parts[0].operator == "name" and term.parts[1] in ("x", "y", "z"):
        kind = _INDICES.get(term.parts[0].parts[0])
        return kind and W.Filter(site, kind, "xyz".index(term.parts[1]), 32, number)
    found = register_of(code, site, term.parts[0]) if term.operator == "name" else None
    return found and number < 1 << found[1] - 1 and W.Filter(site, W.FILTER_REGISTER, *found, number)


def filters_for(breakpoint: Breakpoint, site: int, code: DebuggedCode) -> list[Any]:
    """Python is asked only about lanes that pass these, which a condition's equalities give."""
    found = [W.Filter(site, W.FILTER_START)]
    with contextlib.suppress(DebugError):
        equalities = expressions.equalities(expressions.parse(breakpoint.condition or "1"))
        found += filter(None, (_filter(term, number, site, code) for term, number in equalities))
    return found


class Watchpoint(NamedTuple):
    text: str
    address: int
    type: CType
    block: int
    """Whose shared memory it is in, if it is."""

    @classmethod
    def of(cls, text: str, address: int | None, type: CType, block: int) -> "Watchpoint":
        if address is None or (address >> 32) - C.WINDOW_TAG in (C.SPACE_LOCAL, C.SPACE_CONST, C.SPACE_PARAM):
            raise DebugError(f"{text} is in neither global nor shared memory")
        return cls(text, address, type, block)

    def native(self, regions: list[tuple[int, int, int]]) -> Any:
        """None if this launch cannot reach it."""
        if self.address >> 32 == C.WINDOW_TAG + C.SPACE_SHARED:
            return W.Watched(self.address % (1 << C.RANK_SHIFT), self.type.size, True, self.block)
        hosts = (self.address + delta for start, size, delta in regions if 0 <= self.address - start < size)
        return next((W.Watched(host % (1 << 64), self.type.size) for host in hosts), None)
