"""Runs what is put in streams.

Work runs at once, on the thread that submits it, so a program behaves the same on every run and Ctrl-C reaches it.
Only work that seems to wait for the host is parked: it goes on in the background, and so does whatever must follow it.
"""

import collections
import enum
import threading
import time
import traceback
from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING, ClassVar

from ptxlab._driver import journal
from ptxlab._driver.core.contexts import Context
from ptxlab._driver.core.threads import CHANGED, LOCK
from ptxlab._driver.journal import Kind
from ptxlab._driver.status import Failure, Status

if TYPE_CHECKING:
    from ptxlab._driver.core.streams import Stream

PATIENCE = 0.1
"""The seconds without progress after which work is taken to be waiting."""
Steps = Generator[bool, None, None]
"""Yields whether it seems to be waiting."""


class NodeType(enum.IntEnum):
    KERNEL, MEMCPY, MEMSET, HOST, GRAPH, EMPTY, WAIT_EVENT, EVENT_RECORD = range(8)
    MEM_ALLOC, MEM_FREE, BATCH_MEM_OP = range(10, 13)


class Action:
    """Something for a stream to do, or for a graph to keep. This one does nothing."""

    type: ClassVar[NodeType] = NodeType.EMPTY
    needs_own_thread: ClassVar[bool] = False
    runs_after_error = False

    def submit(self, stream: "Stream") -> None:
        stream.submit(self)

    def run(self, context: Context) -> Steps | None:
        return None

    def copy(self) -> "Action":
        """One that later changes to this leave alone."""
        return self


class Work:
    def __init__(self, action: Action, stream: "Stream", after: Iterable["Work | None"]) -> None:
        self.is_done: bool = False
        self.is_parked: bool = False
        self._action, self._stream, self._context = action, stream, stream.context
        self._after = [work for work in after if work and not work.is_done]
        self._steps = self._run()
        self.finished_at = 0.0

    def start(self) -> None:
        self._context.busy.add(self._stream)
        try:
            if self._after:
                CHANGED.wait_for(lambda: all(work.is_done or work.is_parked for work in self._after))
            is_ready = all(work.is_done for work in self._after)
            if not is_ready or self._action.needs_own_thread or any(self._steps):
                self._stream.queue.add(self)
                self.is_parked = True
                CHANGED.notify_all()
        finally:
            if not self.is_parked:
                self._finish()
        if is_ready and self.is_parked and self._action.needs_own_thread:
            CHANGED.wait_for(lambda: self.is_done, PATIENCE)

    def complete(self) -> None:
        try:
            CHANGED.wait_for(lambda: all(work.is_done for work in self._after))
            for _ in self._steps:
                if self._context.error:
                    break
        except Exception:
            journal.report(Kind.NOT_RUN, f"work in a stream met a bug in ptxlab:\n{traceback.format_exc().rstrip()}")
            self._context.fail(Status.UNKNOWN)
        finally:
            self._finish()

    def _run(self) -> Steps:
        context = self._context
        try:
            if (not context.error or self._action.runs_after_error) and (steps := self._action.run(context)):
                yield from steps
        except Failure as failure:
            journal.report(failure.kind, failure.note)
            context.fail(failure.status)

    def _finish(self) -> None:
        self._steps.close()
        self._action, self._after = _NOTHING, []
        self.is_done, self.finished_at = True, time.perf_counter()
        if self._stream.last is self:
            self._context.busy.discard(self._stream)
        CHANGED.notify_all()


_NOTHING = Action()


class Queue:
    """A stream's parked work. It has a thread while it has any."""

    def __init__(self) -> None:
        self._parked = collections.deque[Work]()

    def add(self, work: Work) -> None:
        if not self._parked:
            threading.Thread(target=self._drain, name="ptxlab stream", daemon=True).start()
        self._parked.append(work)

    def _drain(self) -> None:
        with LOCK:
            while self._parked:
                self._parked[0].complete()
                self._parked.popleft()
