"""The race check between operations, and against the host.

Each operation gets a vector clock when it ends, and its accesses are then entered in the history, which `native` keeps.
All threads of the host share one clock: their own locks cannot be seen, so what one has waited for, all may know.
"""

import atexit
import collections
import ctypes
import itertools
import mmap
from array import array
from collections.abc import Callable, Iterable

from ptxlab._device import clashes, origins
from ptxlab._device.clashes import Actor
from ptxlab._device.contexts import CudaContext
from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind
from ptxlab._device.native import H, library
from ptxlab._device.operations import Clock, NodeType, Operation, Patch
from ptxlab._device.streams import Stream
from ptxlab._device.timeline import TIMELINE, Observer
from ptxlab._isa.symbols import round_up
from ptxlab._tools.chosen import ChosenTools
from ptxlab._tools.native import W

_REMEMBERED_CLOCKS = 4096
_WITHOUT_ACCESSES = (NodeType.EMPTY, NodeType.WAIT_EVENT, NodeType.EVENT_RECORD, NodeType.HOST)
_Reporter = ctypes.CFUNCTYPE(None, ctypes.POINTER(H.Clash), ctypes.c_void_p)


def _joined(first: Clock, second: Clock) -> Clock:
    if first is second or not first or not second:
        return first or second
    return tuple(map(max, itertools.zip_longest(first, second, fillvalue=0)))


def _knows(clock: Clock, chain: int, time: int) -> bool:
    return chain < len(clock) and clock[chain] >= time


class RaceCheck(Observer):
    def __init__(self, tools: ChosenTools) -> None:
        self._tools, self._history = tools, library()
        self._host: Clock = ()
        self._latest: list[int] = []
        """The time of each chain's last operation."""
        self._of_contexts: dict[CudaContext, Clock] = {}
        self._clocks = collections.OrderedDict[tuple[int, int], Clock]()
        """Of recent operations, for whoever turns out to follow one through a flag."""
        self._actors: list[Actor] = []
        self._numbers: dict[Actor, int] = {}
        self._reporter = _Reporter(self._host_has_clashed)
        self._is_guarding = False

    def submitted(self, operation: Operation) -> None:
        operation.clock = self._host
        if operation.action.type not in _WITHOUT_ACCESSES:
            operation.origin = origins.here()

    def turn_begins(self, operation: Operation) -> None:
        if operation.action.type is not NodeType.HOST:
            self._history.ptxlab_at_work(1)
        else:
            # A callback is the host, and may tell the rest of it.
            self.awaited(operation.after)

    def turn_ends(self, operation: Operation) -> None:
        if operation.action.type is not NodeType.HOST:
            self._history.ptxlab_at_work(-1)

    def finished(self, operation: Operation) -> None:
        early = clock = operation.clock
        for before in operation.after:
            clock = _joined(clock, before.clock)
            if operation.action.starts_early:
                early = _joined(early, before.clock_at_start if before.stream is operation.stream else before.clock)
        operation.clock = operation.clock_at_start = clock
        if operation.origin:
            self._enter(operation, early)
        elif operation.action.type is NodeType.EVENT_RECORD:
            # It has a time of its own, since the host can know all that came before it, and yet not of it.
            chain = self._chain_for(operation)
            self._latest[chain] += 1
            operation.clock = _joined(clock, (0,) * chain + (self._latest[chain],))
        self._of_contexts[operation.context] = _joined(self._of_contexts.get(operation.context, ()), operation.clock)

    def awaited(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            self._learn(operation.clock)

    def awaited_all(self, is_meant: Callable[[CudaContext], bool]) -> None:
        for context, clock in list(self._of_contexts.items()):
            if is_meant(context):
                self._learn(clock)
            if not context.is_open:
                del self._of_contexts[context]

    def is_awaited(self, operation: Operation) -> bool:
        return all(_knows(self._host, chain, time) for chain, time in enumerate(operation.clock) if time)

    def _learn(self, clock: Clock) -> None:
        if (known := _joined(self._host, clock)) != self._host:
            self._host, words = known, array("Q", known)
            self._history.ptxlab_host_knows(*words.buffer_info())

    def _chain_for(self, operation: Operation) -> int:
        """One whose last operation it follows. Streams come and go, but chains are only as many as can run at once."""
        stream = operation.stream if isinstance(operation.stream, Stream) else None
        usual = [stream.chain] if stream and stream.chain < len(self._latest) else []
        chains = itertools.chain(usual, range(len(self._latest)))
        chain = next((each for each in chains if _knows(operation.clock, each, self._latest[each])), len(self._latest))
        if chain == len(self._latest):
            self._latest.append(0)
        if stream:
            stream.chain = chain
        return chain

    def _enter(self, operation: Operation, early: Clock) -> None:
        actor, chain = Actor.of(operation), self._chain_for(operation)
        number = self._numbers.setdefault(actor, len(self._actors))
        if number == len(self._actors):
            self._actors.append(actor)
        self._latest[chain] += 1
        time, count = self._latest[chain], len(self._latest)
        times, early_times = (array("Q", each + (0,) * (count - len(each))) for each in (operation.clock, early))
        entering = H.Entering((time, chain, number), times.buffer_info()[0], early_times.buffer_info()[0], count)
        for accessed in operation.action.accesses():
            self._enter_one(entering, accessed)
        self._history.ptxlab_at_work(0)
        times[chain] = time
        operation.clock, found = tuple(times), entering.clashes[: entering.clash_count]
        flags: Clock = ()
        for clash in found:
            if clash.is_handshake:
                flags = _joined(flags, self._clock_of(clash.earlier.chain, clash.earlier.time))
        operation.clock = self._clocks[chain, time] = _joined(operation.clock, flags)
        if len(self._clocks) > _REMEMBERED_CLOCKS:
            self._clocks.popitem(last=False)
        for clash in found:
            if not _knows(flags, clash.earlier.chain, clash.earlier.time):
                is_early = _knows(operation.clock_at_start, clash.earlier.chain, clash.earlier.time)
                clashes.report(self._tools, clash, self._actors[clash.earlier.actor], actor, is_early)

    def _enter_one(self, entering: ctypes.Structure, accessed: Patch | bytes) -> None:
        if isinstance(accessed, bytes):
            count = len(accessed) // ctypes.sizeof(W.Touch)
            is_entered = self._history.ptxlab_enter_touches(ctypes.byref(entering), accessed, count)
        else:
            is_entered = self._history.ptxlab_enter_pattern(ctypes.byref(entering), ctypes.byref(_pattern(accessed)))
        if not is_entered:
            raise MemoryError

    def _clock_of(self, chain: int, time: int) -> Clock:
        return self._clocks.get((chain, time)) or (0,) * chain + (time,)

    def _host_has_clashed(self, pointer: "ctypes._Pointer[ctypes.Structure]", place: int) -> None:
        """It runs in the handler of a signal, on the thread that made the access, and so takes no lock."""
        clash = pointer[0]
        if clash.is_handshake:
            self._learn(self._clock_of(clash.earlier.chain, clash.earlier.time))
        else:
            clashes.report(self._tools, clash, self._actors[clash.earlier.actor], Actor.host(place), is_early=False)

    def allocated(self, block: MemoryBlock) -> None:
        if not block.is_collected and block.kind is not MemoryKind.VARIABLE:
            block.origin = block.origin or origins.here()
        if pages := _own_pages(block):
            if not self._is_guarding:
                self._is_guarding = self._history.ptxlab_guard(self._reporter)
                atexit.register(self._history.ptxlab_guard, None)
            self._history.ptxlab_add_host_memory(*pages)

    def released(self, block: MemoryBlock) -> None:
        self.forget(block.start, block.size)
        if pages := _own_pages(block):
            self._history.ptxlab_remove_host_memory(pages[0])

    def forget(self, start: int, size: int) -> None:
        self._history.ptxlab_forget(start, size)


def _own_pages(block: MemoryBlock) -> tuple[int, int] | None:
    """Those that the host can see, and that hold nothing else."""
    start, end = block.start, block.start + block.size
    if block.kind in (MemoryKind.PINNED, MemoryKind.MANAGED):
        return start, round_up(end, mmap.PAGESIZE)
    start, end = round_up(start, mmap.PAGESIZE), end - end % mmap.PAGESIZE
    return (start, end) if block.kind is MemoryKind.REGISTERED and block.is_writable and start < end else None


def _pattern(patch: Patch) -> ctypes.Structure:
    """With the dimensions that are dense made part of the width."""
    width, steps = patch.width, sorted((abs(stride), size) for size, stride in patch.steps if size > 1 and stride)
    while steps and (steps[0][0] <= width or len(steps) > H.MOST_DIMENSIONS):
        stride, size = steps.pop(0)
        width += stride * (size - 1)
    if not all(size for size, _ in patch.steps):
        width = 0
    kind = W.TOUCH_WRITE if patch.is_written else W.TOUCH_ATOMIC | W.TOUCH_SIGNAL if patch.is_polled else 0
    strides, sizes = zip(*reversed(steps), strict=True) if steps else ((), ())
    pattern: ctypes.Structure = H.Pattern(patch.start, width, kind, len(steps), sizes, strides)
    return pattern


def start(tools: ChosenTools) -> None:
    check = RaceCheck(tools)
    TIMELINE.observe(check)
    TIMELINE.is_race_checked, SPACE.observer = True, check
