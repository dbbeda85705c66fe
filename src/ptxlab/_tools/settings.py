"""What a user has asked to have watched."""

import numbers
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ptxlab._errors import SetupError, did_you_mean
from ptxlab._tools import suppressions
from ptxlab._tools.chosen import ChosenTools
from ptxlab._tools.suppressions import KINDS, NOTES

if TYPE_CHECKING:
    from ptxlab._tools.watcher import Watcher

Rules = str | os.PathLike[str] | Iterable[str]


class Settings(ChosenTools):
    def watcher(self) -> "Watcher | None":
        """For one program."""
        sights = self.traced, self.traced_if_there, self.is_profiled, self.open_profile, self.debugger
        if not (self.checks or self.seed is not None or any(sights)):
            return None
        from ptxlab._tools.watcher import Watcher

        return Watcher(self)


def read(checks: Iterable[str], seed: object, suppress: Rules = ()) -> Settings:
    if not isinstance(checks, Iterable):
        raise SetupError(f"checks must be a list of names from {KINDS}, not {checks!r}")
    names = [name.strip() for name in checks.split(",")] if isinstance(checks, str) and checks else list(checks)
    for name in names:
        if name not in KINDS:
            raise SetupError(f"{name!r} is not one of the checks {KINDS}{did_you_mean(str(name), KINDS)}")
    if seed is not None and not (isinstance(seed, numbers.Integral) and 0 <= int(seed) < 1 << 63):
        raise SetupError(f"the seed must be a whole number from 0 to 2^63 - 1, not {seed!r}")
    if any(name in NOTES for name in names):
        names.append("race")
    if {"race", "init", "sync"}.intersection(names):
        names.append("bounds")
    return Settings(frozenset(names), None if seed is None else int(seed), suppressions.read(suppress))
