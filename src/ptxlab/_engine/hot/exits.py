"""The ways in which a segment returns to the scheduler."""

from ptxlab._engine import native
from ptxlab._engine.hot.machine import Machine
from ptxlab._lanes.control import JumpLabel, leave
from ptxlab._lanes.values import Value


class NotFused(Exception):
    """The instruction needs something that only its handler can do."""


class NeedsCheckpoint(Exception):
    """The instruction may have to abandon its segment, which has already changed memory. So it starts a new one."""


class Exits:
    """All but a fault leave the warp at the segment's start, from where it is run again by either tier."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._labels = machine, dict[str, JumpLabel]()
        self.has_effects = False

    def need_checkpoint(self) -> None:
        if self.has_effects:
            raise NeedsCheckpoint

    def _label(self, outcome: str) -> JumpLabel:
        return self._labels.setdefault(outcome, JumpLabel())

    def leave_if(self, condition: Value, outcome: str) -> None:
        self._label(outcome).goto_if(condition, likely=False)

    def miss(self, **details: Value | int) -> None:
        """The members of a `struct Miss`."""
        for name, value in details.items():
            getattr(self._machine.warp.inner("miss"), name).set(value)
        self._label("missed").goto()

    def emit(self, point: int) -> None:
        for outcome, label in self._labels.items():
            label.place_apart()
            leave_at(self._machine, point, outcome)


def leave_at(machine: Machine, point: int, outcome: str) -> None:
    machine.warp.point.set(point)
    machine.warp.outcome.set(native.constant("hot", outcome))
    leave()
