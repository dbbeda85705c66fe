"""What a user has asked to have watched."""

import numbers
import os
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from ptxlab._errors import Hazard, HazardWarning, SetupError, did_you_mean
from ptxlab._tools import suppressions
from ptxlab._tools.suppressions import KINDS, Suppression

if TYPE_CHECKING:
    from ptxlab._tools.watcher import Watcher

Rules = str | os.PathLike[str] | Iterable[str]


def _warn(hazard: Hazard) -> None:
    warnings.warn(HazardWarning(hazard), stacklevel=_frames_inside())


def _frames_inside() -> int:
    import inspect

    frame, count = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("ptxlab."):
        frame, count = frame.f_back, count + 1
    return count


class Settings(NamedTuple):
    checks: frozenset[str] = frozenset()
    seed: int | None = None
    suppressions: tuple[Suppression, ...] = ()
    note: Callable[[Hazard], None] = _warn
    """Is told of what does not fail a run."""
    traced: tuple[int, int] | None = None
    """A block's number and a thread's, both counted along x first."""
    write_trace: Callable[[str], None] = print
    is_profiled: bool = False

    def watcher(self) -> "Watcher | None":
        """For one program."""
        if not (self.checks or self.seed is not None or self.traced or self.is_profiled):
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
    chosen = frozenset(names + ["race"] * (not {"same-value", "volatile"}.isdisjoint(names)))
    return Settings(chosen, None if seed is None else int(seed), suppressions.read(suppress))
