"""What a device can be asked to do, and the record of one time that it was asked."""

import enum
from collections.abc import Generator, Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from ptxlab._device.contexts import CudaContext
from ptxlab._device.handles import Handle
from ptxlab._device.origins import CallOrigin

Clock = tuple[int, ...]
"""What `races.py` knows to be before something."""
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


class Patch(NamedTuple):
    """The very bytes that were accessed: runs of `width`, from the lowest address."""

    start: int
    width: int
    is_written: bool
    steps: Sequence[tuple[int, int]] = ()
    """A count and a stride in bytes, for each dimension."""
    is_polled: bool = False


class Home(NamedTuple):
    """Where a copy's or a fill's memory is."""

    kind: str
    device: object = None
    context: CudaContext | None = None
    """Pools and mappings have none."""

    def is_like(self, other: "Home") -> bool:
        return self[:2] == other[:2] and (self.context is other.context or not self.context or not other.context)


class KernelTraits(NamedTuple):
    context: CudaContext
    is_cooperative: bool
    has_children: bool


class Action:
    """Something for a stream to do, or for a graph to keep. This one does nothing."""

    type: ClassVar[NodeType] = NodeType.EMPTY
    runs_after_error: ClassVar[bool] = False

    starts_early = False
    is_empty = False
    """It is a copy or a fill of no bytes, which a graph cannot have."""
    """It may overlap the kernel before it, until it says that it waits for that."""
    advice = ""
    """What a report of a race should add."""

    @property
    def title(self) -> str:
        """For reports. Without one, it goes by the call that submitted it."""
        return ""

    @property
    def kernel_name(self) -> str:
        return ""

    @property
    def kernel_traits(self) -> KernelTraits | None:
        return None

    @cached_property
    def homes(self) -> Sequence[Home]:
        """As they were when this was first asked, since an update of a graph may come after their memory is freed."""
        return ()

    def ranges(self) -> list[Range]:
        """What it may access."""
        return []

    def accesses(self) -> Iterable[Patch | bytes]:
        """What its last run did access, under the race check. A kernel gives its `struct Touch`es."""
        return [Patch(*each) for each in self.ranges()]

    def run(self, context: CudaContext) -> Steps | None:
        """Is called with the lock held. What may take long returns its steps."""
        return None

    def runs_at_once(self, context: CudaContext) -> bool:
        """Is called with the lock held while the timeline is idle. If it is True, it is over and needs no operation."""
        return False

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
    origin: CallOrigin | None = None
    clock: Clock = ()
    clock_at_start: Clock = ()
    """These three are the race check's."""

    def __init__(
        self, action: Action, context: CudaContext, stream: Handle | None, after: Sequence["Operation"]
    ) -> None:
        """stream: None if the host itself waits for it. after: its predecessors, done or not."""
        self.action, self.context, self.stream, self.after = action, context, stream, after
        self.followers: list[Operation] = []
