"""What judging a module turns up."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from ptxlab._errors import ValidationError
from ptxlab._isa.definition import Form
from ptxlab._isa.floors import TARGETS, VERSIONS, Floor
from ptxlab._ptx.module import ParsedModule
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
    is_vital: bool = True
    """False if only a quirk of ptxas keeps it from other headers."""

    @staticmethod
    @functools.cache
    def of(feature: str, floor: str, withdrawn: str | None = None) -> "Need":
        return Need(feature, Floor.parse(floor), Floor.parse(withdrawn) if withdrawn else None)

    def span(self, target: Target, named_from: Mapping[Target, Version] = TARGETS) -> Span | None:
        if (lowest := self.floor.version_on(target)) is None:
            return None
        first = max(lowest, named_from.get(target, VERSIONS[0]))
        end = self.withdrawn.version_on(target) if self.withdrawn else None
        return (first, end) if end is None or first < end else None

    def unmet(self, version: Version, target: Target) -> str | None:
        if self.withdrawn and not self.withdrawn.unmet(version, target):
            where = f" on sm_{self.withdrawn.sm} and higher" if self.withdrawn.sm > min(TARGETS).sm else ""
            return f"'{self.feature}' is not allowed from .version {self.withdrawn.ptx}{where}"
        problem = self.floor.unmet(version, target)
        return problem and f"'{self.feature}' {problem}"


class Findings:
    """A module that is to run is held to its own header, and stops at its first error.

    Any other is read to its end, and its needs are kept, so that they can be held to any header and toolkit.
    """

    def __init__(self, module: ParsedModule) -> None:
        self._module, self.tolerate = module, module.source.tolerate
        self.needs: dict[Need, list[int]] = {}
        """With the lines that have each."""

    def refuse(self, line: int, message: str) -> None:
        if self._module.is_for_running:
            raise self._module.source.error(ValidationError, message, line) from None
        self.tolerate(line, message)

    def need(self, need: Need, *lines: int, is_vital: bool = False) -> None:
        """If it is vital, even a lenient load insists on it."""
        if not self._module.is_for_running:
            self.needs.setdefault(need, []).extend(lines)
        elif problem := need.unmet(self._module.version, self._module.target):
            for line in lines:
                (self.refuse if is_vital else self.tolerate)(line, problem)
