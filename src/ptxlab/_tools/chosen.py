"""Which tools are on, and where what they find goes."""

from collections.abc import Callable
from typing import NamedTuple

from ptxlab._errors import Hazard, HazardWarning, warn_caller
from ptxlab._tools.habits import is_habit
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
    count_hidden: Callable[[], None] = lambda: None

    def hides(self, hazard: Hazard) -> bool:
        if is_hidden := is_habit(hazard) or any(each.covers(hazard) for each in self.suppressions):
            self.count_hidden()
        return is_hidden
