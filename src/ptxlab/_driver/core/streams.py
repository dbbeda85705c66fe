"""Streams and events: what must wait for what, and capture into graphs."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from ptxlab._driver.core import contexts, threads
from ptxlab._driver.core.contexts import Context
from ptxlab._driver.core.graphs import Graph, Node
from ptxlab._driver.core.handles import Handle
from ptxlab._driver.core.work import Action, NodeType, Queue, Work
from ptxlab._driver.status import Failure, Status, require

LEGACY, PER_THREAD = 1, 2
NON_BLOCKING = 1
GLOBAL_MODE, THREAD_MODE, RELAXED_MODE = range(3)
CAPTURES: list["Capture"] = []


class Capture:
    _ids = itertools.count(1)

    def __init__(self, origin: "Stream", graph: Graph | None, mode: int) -> None:
        self.origin, self.graph, self.mode, self.thread = origin, graph or Graph(), mode, threads.local.thread
        self.id, self._owns_graph = next(self._ids), not graph
        self.streams: set[Stream] = set()
        self.is_valid = True

    def spoil(self, status: Status, note: str) -> NoReturn:
        self.is_valid = False
        raise Failure(status, note)

    def join(self, stream: "Stream") -> None:
        self.streams.add(stream)
        stream.capture, stream.frontier = self, {}

    def is_joined(self) -> bool:
        """Whether the first stream waits for all that the others did."""
        reached, pending = set[Node](), list(self.origin.frontier)
        while pending:
            if (node := pending.pop()) not in reached:
                reached.add(node)
                pending += node.dependencies
        return all(node in reached for stream in self.streams for node in stream.frontier)

    def discard(self) -> None:
        if self._owns_graph:
            self.graph.close()

    def end(self) -> None:
        CAPTURES.remove(self)
        for stream in self.streams:
            stream.capture, stream.frontier = None, {}


def forbid_during_capture() -> None:
    """For a call that a graph could not repeat."""
    thread = threads.local.thread
    for capture in CAPTURES:
        is_near = capture.thread is thread or capture.mode == thread.capture_mode == GLOBAL_MODE
        if is_near and RELAXED_MODE not in (capture.mode, thread.capture_mode):
            capture.spoil(Status.CAPTURE_UNSUPPORTED, "this is not allowed while a stream is being captured")


def synchronize(context: Context) -> None:
    for capture in CAPTURES:
        if capture.origin.context is context:
            capture.spoil(Status.CAPTURE_UNSUPPORTED, "a stream of this context is being captured")
    context.wait()
    context.check()


class Stream(Handle):
    def __init__(self, context: Context, flags: int = 0, priority: int = 0, is_legacy: bool = False) -> None:
        super().__init__(context)
        self.context, self.flags, self.priority, self.is_legacy = context, flags, priority, is_legacy
        self.attributes: dict[int, bytes] = {}
        self.capture: Capture | None = None
        self.frontier: dict[Node, bytes] = {}
        """What the next captured node will depend on, with each edge's data."""
        self.kept: object = None
        """Memory that a call has lent to the program."""
        self.last: Work | None = None
        self.queue = Queue()

    @classmethod
    def find(cls, word: int) -> "Stream":
        if word > PER_THREAD:
            return super().find(word)
        context, thread = contexts.current(), threads.local.thread
        owner = thread if word == PER_THREAD or (not word and thread.site.has_stream_per_thread) else None
        if owner not in context.default_streams:
            context.default_streams[owner] = Stream(context, is_legacy=owner is None)
        return context.default_streams[owner]

    def close(self) -> None:
        super().close()
        if self.capture and self.capture.origin is self:
            self.capture.end()

    def enqueue(self, action: Action) -> None:
        if not self.capture:
            action.submit(self)
        else:
            require(self.capture.is_valid, Status.CAPTURE_INVALIDATED)
            self.frontier = {self.capture.graph.add(action, self.frontier): b""}

    def submit(self, action: Action, after: Work | None = None) -> Work:
        work = self.last = Work(action, self, [after, *self._predecessors()])
        work.start()
        return work

    def _predecessors(self) -> Iterable[Work | None]:
        """The legacy stream and the blocking streams wait for each other."""
        if self.is_legacy:
            if capture := self.implied_capture():
                capture.spoil(Status.CAPTURE_IMPLICIT, "the legacy stream is used while a blocking stream is captured")
            return [stream.last for stream in self.context.busy if not stream.flags & NON_BLOCKING]
        legacy = None if self.flags & NON_BLOCKING else self.context.default_streams.get(None)
        return self.last, legacy.last if legacy else None

    def implied_capture(self) -> Capture | None:
        for capture in CAPTURES if self.is_legacy else ():
            if any(each.context is self.context and not each.flags & NON_BLOCKING for each in capture.streams):
                return capture
        return None

    def pending(self) -> list[Work]:
        if self.capture:
            self.capture.spoil(Status.CAPTURE_UNSUPPORTED, "a stream cannot be waited for while it is being captured")
        return [work for work in self._predecessors() if work and not work.is_done]

    def synchronize(self) -> None:
        if pending := self.pending():
            threads.CHANGED.wait_for(lambda: all(work.is_done for work in pending))
        self.context.check()

    def record(self, event: "Event") -> None:
        if not self.capture:
            Record(event).submit(self)
        else:
            require(self.capture.is_valid, Status.CAPTURE_INVALIDATED)
            event.captured = self.capture, dict(self.frontier)

    def wait(self, event: "Event") -> None:
        if not event.captured:
            if self.capture and event.work:
                self.capture.spoil(Status.CAPTURE_ISOLATION, "a captured stream waits for work outside the capture")
            if not self.capture:
                Wait(event).submit(self)
            return
        capture, nodes = event.captured
        require(capture in CAPTURES, note="the event was recorded in a capture that has ended")
        if self.is_legacy:
            capture.spoil(Status.CAPTURE_IMPLICIT, "the legacy stream cannot join a capture")
        if not self.capture:
            capture.join(self)
        elif self.capture is not capture:
            self.capture.spoil(Status.CAPTURE_MERGE, "the event belongs to another capture")
        self.frontier |= nodes


class Event(Handle):
    def __init__(self, context: Context, flags: int) -> None:
        super().__init__(context)
        self.context, self.flags = context, flags
        self.work: Work | None = None
        self.captured: tuple[Capture, dict[Node, bytes]] | None = None

    def is_done(self) -> bool:
        if self.captured:
            self.captured[0].spoil(Status.CAPTURED_EVENT, "the event was last recorded in a capture")
        return not self.work or self.work.is_done


@dataclass(eq=False)
class Record(Action):
    type = NodeType.EVENT_RECORD
    event: Event

    def submit(self, stream: Stream) -> None:
        self.event.work, self.event.captured = stream.submit(self), None


@dataclass(eq=False)
class Wait(Action):
    type = NodeType.WAIT_EVENT
    event: Event

    def submit(self, stream: Stream) -> None:
        stream.submit(self, self.event.work)
