"""Which tools are on, and where what they find goes."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

from ptxlab._errors import Hazard, HazardWarning
from ptxlab._tools.suppressions import Suppression


def _warn(hazard: Hazard) -> None:
    warnings.warn(HazardWarning(hazard), stacklevel=_frames_inside())


def _frames_inside() -> int:
    import inspect

    frame, count = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("ptxlab."):
        frame, count = frame.f_back, count + 1
    return count


class ChosenTools(NamedTuple):
    checks: frozenset[str] = frozenset()
    seed: int | None = None
    suppressions: tuple[Suppression, ...] = ()
    note: Callable[[Hazard], None] = _warn
    """Is told of what does not fail a run."""
    traced: tuple[int, int] | None = None
    """A block's number and a thread's, both counted along x first."""
    write_trace: Callable[[str], None] = print
    is_profiled: bool = False
