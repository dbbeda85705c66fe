"""The order in which operations run. It depends on the program and on the seed, but not on any clock.

Operations run on the program's own threads, within its calls, so Ctrl-C reaches them. Without a seed each runs when it
is submitted. With one, none runs until the host waits for something, and then those that are ready run in a random
order until that wait is over. An operation that gives way gets another turn whenever any other is submitted or ends.

The host can also wait without a call, by watching memory or for a callback. So if it stays away from operations that
it could be waiting for, a thread of ours runs them. Only that depends on the host.
"""

import collections
import contextlib
import heapq
import itertools
import threading
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ptxlab._device import journal
from ptxlab._device.contexts import CudaContext
from ptxlab._device.devices import CudaDevice
from ptxlab._device.handles import Handle
from ptxlab._device.journal import ReportKind
from ptxlab._device.locking import LOCK, unlocked
from ptxlab._device.memory import SPACE, MemoryBlock
from ptxlab._device.operations import NOTHING, Action, NodeType, Operation
from ptxlab._device.process import ThreadWatch
from ptxlab._device.status import Failure, Status

if TYPE_CHECKING:
    from random import Random

TICK_SECONDS = 0.01
"""The host's absence is counted in these. They do not pass while the process is stopped, or starved of a processor."""
_TICKS_IF_SEEN, _TICKS_IF_PERHAPS_SEEN = 10, 200
_POLL_SECONDS = 0.001
_LONGEST_DELAY = 128
"""In later operations. A host that keeps submitting may be watching memory meanwhile."""


class Observer:
    """Is told what happens on the timeline. An operation that is performed only has its turn."""

    def submitted(self, operation: Operation) -> None: ...

    def turn_begins(self, operation: Operation) -> None: ...

    def turn_ends(self, operation: Operation) -> None: ...

    def finished(self, operation: Operation) -> None: ...

    def awaited(self, operations: Iterable[Operation]) -> None:
        """The host has learnt that they are done."""

    def awaited_all(self, is_meant: Callable[[CudaContext], bool]) -> None:
        """The same, for all operations of some contexts."""

    def is_awaited(self, operation: Operation) -> bool:
        return True


class Timeline:
    def __init__(self) -> None:
        self.observers: list[Observer] = []
        self.is_race_checked = self._are_launches_observed = False
        self._waiters = 0
        self.pending: dict[Operation, None] = {}
        self._ready: list[tuple[float, int, Operation]] = []
        """A heap of those that are neither running nor waiting for a predecessor."""
        self._numbers = itertools.count(1)
        self._random: Random | None = None
        self._put_off = collections.deque[Operation]()
        self._changed = threading.Condition(LOCK)
        self._visits = self._visitors = 0
        """The calls that the program has made to run operations, and those that it is still in."""
        self._last_visitor = 0
        self._attendant: threading.Thread | None = None
        self._is_attending = False

    def observe(self, observer: Observer, sees_launches: bool = True) -> None:
        """Without `sees_launches`, it is not told of a kernel that runs within its call."""
        self.observers.append(observer)
        self._are_launches_observed |= sees_launches

    def shuffle(self, seed: int) -> None:
        from random import Random

        self._random = Random(seed)

    @property
    def is_shuffled(self) -> bool:
        return self._random is not None

    @property
    def runs_at_once(self) -> bool:
        """Whether a copy that was submitted now would surely be done when the call returned."""
        return not self._random and not self.pending

    @property
    def is_idle(self) -> bool:
        """And nobody would be told of a launch."""
        return not (self.pending or self._random or self._are_launches_observed)

    def add(self, action: Action, context: CudaContext, stream: Handle | None, after: list[Operation]) -> Operation:
        """Records an operation. `advance` must follow."""
        operation = Operation(action, context, stream, after)
        operation.number = next(self._numbers)
        if self._random and stream:
            operation.priority = self._random.random()
            self._put_off.append(operation)
        self.pending[operation] = None
        for observer in self.observers:
            observer.submitted(operation)
        for predecessor in after:
            if not predecessor.is_done:
                predecessor.followers.append(operation)
                operation.unmet += 1
        if not operation.unmet:
            self._make_ready(operation)
        return operation

    def advance(self, newest: Operation) -> None:
        """Runs what a submission calls for."""
        if self._random:
            self._visit(lambda: not self._is_overdue(newest))
            return
        self._visit(lambda: False)
        # Another thread is at work on a predecessor, and must not be left with all that this one submits.
        while any(each.is_running and not each.has_given_way for each in newest.after):
            self._changed.wait()
            self._visit(lambda: False)

    def _is_overdue(self, newest: Operation) -> bool:
        while self._put_off and self._put_off[0].is_done:
            self._put_off.popleft()
        return bool(self._put_off) and self._put_off[0].number < newest.number - _LONGEST_DELAY

    def perform(self, action: Action, context: CudaContext, stream: Handle | None = None) -> None:
        """For a caller that waits for each of its operations, and takes their errors itself. It needs no lock."""
        operation = Operation(action, context, stream, ())
        self.pending[operation] = None
        for observer in self.observers:
            observer.turn_begins(operation)
        try:
            for _ in action.run(context) or ():
                pass
        finally:
            del self.pending[operation]
            for observer in self.observers:
                observer.turn_ends(operation)

    def wait(self, context: CudaContext, operations: list[Operation]) -> None:
        if awaited := [each for each in operations if not each.is_done]:
            wait = self.add(NOTHING, context, None, awaited)
            self._waiters += 1
            try:
                while not wait.is_done:
                    if not self._visit(lambda: wait.is_done) and not wait.is_done:
                        self._changed.wait(_POLL_SECONDS)
            finally:
                self._waiters -= 1
        for observer in self.observers:
            observer.awaited(operations)

    def is_awaited(self, operation: Operation) -> bool:
        """Whether the host can be sure that it is done. Only the race check tells that from its being done."""
        return operation.is_done and all(observer.is_awaited(operation) for observer in self.observers)

    def is_all_that_can_run(self, action: Action) -> bool:
        """During its turn: the host waits, nothing else is ready, and it has no memory that the host could write."""
        return self._waiters > 0 and not self._ready and not _is_seen_by_host(action)

    def wait_for_context(self, context: CudaContext, block: MemoryBlock | None = None) -> None:
        """And for any other context's operations that use the block. Not for what another thread is performing."""
        submitted = [each for each in list(self.pending) if each.number]
        self.wait(context, [each for each in submitted if each.context is context or _uses(each, block)])
        for observer in self.observers:
            observer.awaited_all(lambda each: each is context)

    def wait_for_devices(self, context: CudaContext, devices: set[CudaDevice]) -> None:
        self.wait(context, [each for each in list(self.pending) if each.number and each.context.device in devices])
        for observer in self.observers:
            observer.awaited_all(lambda each: each.device in devices)

    def poll(self, operations: list[Operation]) -> bool:
        """Whether they were done. If not they get a turn, since a program may ask until they are."""
        if all(each.is_done for each in operations):
            for observer in self.observers:
                observer.awaited(operations)
            return True
        self._visit(lambda: all(each.is_done for each in operations))
        return False

    def catch_up(self) -> None:
        """Runs all that can run without the host."""
        self._visit(lambda: False)

    def _visit(self, is_enough: Callable[[], bool]) -> bool:
        self._visits += 1
        self._visitors += 1
        try:
            while self._is_attending and threading.current_thread() is not self._attendant:
                self._changed.wait()
            return self._run(is_enough)
        finally:
            self._visitors -= 1
            if self._ready:
                self._last_visitor = threading.get_native_id()
                if not self._attendant:
                    self._start_attendant()

    def _run(self, is_enough: Callable[[], bool]) -> bool:
        """Until it is enough, or all that are ready have given way. Returns whether any of those was computing."""
        given_way: list[Operation] = []
        has_computed = False
        try:
            while self._ready and not is_enough():
                operation = heapq.heappop(self._ready)[-1]
                has_computed |= self._give_turn(operation)
                if not operation.is_done:
                    operation.has_run_unattended |= self._is_attending
                    given_way.append(operation)
                    continue
                while given_way:
                    self._make_ready(given_way.pop())
        finally:
            while given_way:
                self._make_ready(given_way.pop())
        return has_computed

    def _make_ready(self, operation: Operation) -> None:
        heapq.heappush(self._ready, (operation.priority, operation.number, operation))

    def _give_turn(self, operation: Operation) -> bool:
        """Runs it until it ends or gives way. Ctrl-C ends it too."""
        action, context = operation.action, operation.context
        was_computing = None
        operation.is_running = True
        for observer in self.observers:
            observer.turn_begins(operation)
        try:
            if not context.error or action.runs_after_error:
                operation.steps = operation.steps or action.run(context)
                if operation.steps:
                    with unlocked():
                        was_computing = next(operation.steps, None)
        except Failure as failure:
            journal.report(failure.kind, failure.note)
            context.fail(failure.status)
        finally:
            operation.is_running = False
            for observer in self.observers:
                observer.turn_ends(operation)
            if was_computing is None:
                self._finish(operation)
            else:
                operation.has_given_way = True
            self._changed.notify_all()
        return bool(was_computing)

    def _finish(self, operation: Operation) -> None:
        del self.pending[operation]
        operation.is_done, operation.finished_at = True, time.perf_counter()
        for observer in self.observers:
            observer.finished(operation)
        for follower in operation.followers:
            follower.unmet -= 1
            if not follower.unmet:
                self._make_ready(follower)
        steps = operation.steps
        # A stream or an event keeps its last operation, which must not keep the whole history.
        operation.action, operation.steps, operation.after, operation.followers = NOTHING, None, (), []
        if steps:
            steps.close()

    def _start_attendant(self) -> None:
        attendant = threading.Thread(target=self._attend, name="ptxlab timeline", daemon=True)
        # Python starts no thread once it has begun to exit.
        with contextlib.suppress(RuntimeError):
            attendant.start()
            self._attendant = attendant

    def _attend(self) -> None:
        with LOCK:
            ticks = 0
            while self._ready or self._visitors:
                visits = self._visits
                has_host_waited = any(operation.has_run_unattended for _, _, operation in self._ready)
                with unlocked():
                    host = ThreadWatch(self._last_visitor)
                    time.sleep(_POLL_SECONDS if has_host_waited else TICK_SECONDS)
                    is_tick = has_host_waited or host.has_had_its_chance()
                if self._visitors or self._visits != visits:
                    ticks = 0
                elif is_tick:
                    ticks += 1
                    if has_host_waited or self._may_host_be_waiting(ticks):
                        self._run_unattended()
                        ticks = 0
            self._attendant = None

    def _may_host_be_waiting(self, ticks: int) -> bool:
        if ticks == _TICKS_IF_SEEN:
            return any(_is_seen_by_host(each.action) for each in list(self.pending))
        # A kernel can also find its way to the host's memory through a pointer that is not an argument.
        return ticks == _TICKS_IF_PERHAPS_SEEN and any(block.is_seen_by_host for block in SPACE.live)

    def _run_unattended(self) -> None:
        """Until the program calls again."""
        visits, self._is_attending = self._visits, True
        try:
            while self._ready and self._visits == visits:
                if not self._run(lambda: self._visits != visits):
                    self._changed.wait(_POLL_SECONDS)
        except Exception:
            journal.report(ReportKind.NOT_RUN, journal.describe_bug("work in a stream"))
            for operation in list(self.pending):
                operation.context.fail(Status.UNKNOWN)
        finally:
            self._is_attending = False
            self._changed.notify_all()


def _uses(operation: Operation, block: MemoryBlock | None) -> bool:
    return block is not None and any(SPACE.find(each.start) is block for each in operation.action.ranges())


def _is_seen_by_host(action: Action) -> bool:
    blocks = (SPACE.find(each.start) for each in action.ranges())
    return action.type is NodeType.HOST or any(block and block.is_seen_by_host for block in blocks)


TIMELINE = Timeline()
