"""What a device can be asked to do, and the record of one time that it was asked."""

import enum
from collections.abc import Generator, Sequence
from typing import Any, ClassVar, NamedTuple

from ptxlab._device.contexts import CudaContext
from ptxlab._device.handles import Handle

Steps = Generator[bool, None, None]
"""Runs without the lock, and yields to give way: True if it has been computing, and False if it only waits."""


class NodeType(enum.IntEnum):
    KERNEL, MEMCPY, MEMSET, HOST, GRAPH, EMPTY, WAIT_EVENT, EVENT_RECORD = range(8)
    MEM_ALLOC, MEM_FREE, BATCH_MEM_OP, CONDITIONAL = range(10, 14)


class Range(NamedTuple):
    """Of addresses, as the program knows them."""

    start: int
    size: int
    is_written: bool


class Action:
    """Something for a stream to do, or for a graph to keep. This one does nothing."""

    type: ClassVar[NodeType] = NodeType.EMPTY
    runs_after_error: ClassVar[bool] = False

    def ranges(self) -> list[Range]:
        return []

    def run(self, context: CudaContext) -> Steps | None:
        """Is called with the lock held. What may take long returns its steps."""
        return None

    def graphs(self) -> Sequence[Any]:
        """Those that it owns."""
        return ()

    def copy(self) -> "Action":
        """One that later changes to this leave alone."""
        return self


NOTHING = Action()


class Operation:
    """A kernel, a copy, a fill, a callback or a wait, on the timeline."""

    is_done = is_running = has_given_way = has_run_unattended = False
    steps: Steps | None = None
    priority = 0.0
    """Of those that are ready, the lowest runs first, and then the oldest."""
    number = unmet = 0
    """Its place in the order of submission, which is 0 if it is performed instead, and its unfinished predecessors."""
    finished_at = 0.0

    def __init__(
        self, action: Action, context: CudaContext, stream: Handle | None, after: Sequence["Operation"]
    ) -> None:
        """stream: None if the host itself waits for it. after: its predecessors, done or not."""
        self.action, self.context, self.stream, self.after = action, context, stream, after
        self.followers: list[Operation] = []
