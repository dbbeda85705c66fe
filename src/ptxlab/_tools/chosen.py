"""Which tools are on, and where what they find goes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
    traced_if_there: Sequence[Sequence[int]] | None = None
    """A block's index and a thread's, for launches whose shapes are not known yet."""
    is_profiled: bool = False
    open_profile: Callable[[Any, int], int] | None = None
    """Is given a description and a size, and returns the address at which all launches are to count."""
    debugger: Any = None
    count_hidden: Callable[[], None] = lambda: None

    def hides(self, hazard: Hazard) -> bool:
        if is_hidden := is_habit(hazard) or any(each.covers(hazard) for each in self.suppressions):
            self.count_hidden()
        return is_hidden
