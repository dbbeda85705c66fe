"""The source lines of a function's steps."""

from collections.abc import Mapping
from typing import NamedTuple

from ptxlab._ptx.syntax import Location
from ptxlab._validate.binder import Bound


class SourceLine(NamedTuple):
    file: str
    line: int
    column: int = 0


Chain = tuple[SourceLine, ...]
"""A line, and then those into which it was inlined. The compiler's own instructions have none."""


def chains_of(bound: Bound, files: Mapping[int, str]) -> list[Chain]:
    """For each step."""
    latest: dict[tuple[int, int, int], Chain] = {}

    def chain_of(location: Location) -> Chain:
        known = location.line and location.file in files
        own = (SourceLine(files[location.file], location.line, location.column),) if known else ()
        if not (outer := location.inlined_at):
            return own
        # A call site that is itself inlined has its own, earlier `.loc`.
        return own + (latest.get(outer[:3]) or chain_of(outer))

    chains: list[Chain] = []
    chain: Chain = ()
    for step, location in bound.locations:
        assert location, "what is watched or counted is not inlined"
        chains += [chain] * (step - len(chains))
        chain = latest[location[:3]] = chain_of(location)
    return chains + [chain] * (len(bound.steps) - len(chains))
