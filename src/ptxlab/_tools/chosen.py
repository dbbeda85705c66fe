"""Which tools are on, and where what they find goes."""

from collections.abc import Callable
from typing import NamedTuple

from ptxlab._errors import Hazard, HazardWarning, warn_caller
from ptxlab._tools.suppressions import Suppression


def _warn(hazard: Hazard) -> None:
    warn_caller(HazardWarning(hazard))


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
