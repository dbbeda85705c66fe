"""What reading a module turns up, whatever its header."""

from collections.abc import Mapping
from typing import NamedTuple

from ptxlab._isa.definition import Form
from ptxlab._isa.floors import TARGETS, VERSIONS, Floor
from ptxlab._ptx.target import Target, Version

Span = tuple[Version, Version | None]
"""The first version that has something, and the first that has it no more."""


class Problem(NamedTuple):
    line: int | None
    message: str


class Need(NamedTuple):
    """A feature that not every header allows."""

    feature: str
    floor: Floor
    withdrawn: Floor | None = None
    form: Form | None = None

    def span(self, target: Target, named_from: Mapping[Target, Version] = TARGETS) -> Span | None:
        if (lowest := self.floor.version_on(target)) is None:
            return None
        first = max(lowest, named_from.get(target, VERSIONS[0]))
        end = self.withdrawn.version_on(target) if self.withdrawn else None
        return (first, end) if end is None or first < end else None

    def unmet(self, version: Version, target: Target) -> str | None:
        if self.withdrawn and not self.withdrawn.unmet(version, target):
            where = f" on sm_{self.withdrawn.sm} and higher" * (self.withdrawn.sm > min(TARGETS).sm)
            return f"'{self.feature}' is not allowed from .version {self.withdrawn.ptx}{where}"
        problem = self.floor.unmet(version, target)
        return problem and f"'{self.feature}' {problem}"


class Findings:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.needs: dict[Need, list[int]] = {}
        """With the lines that have each."""

    def need(self, need: Need, line: int) -> None:
        self.needs.setdefault(need, []).append(line)

    def problem(self, line: int | None, message: str) -> None:
        self.problems.append(Problem(line, message))
