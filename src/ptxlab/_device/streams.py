"""Streams and events: what must wait for what, and capture into graphs."""

import itertools
from dataclasses import dataclass
from typing import NoReturn

from ptxlab._device.contexts import CudaContext
from ptxlab._device.devices import DEVICES
from ptxlab._device.graphs import ChildGraph, Graph, GraphNode
from ptxlab._device.handles import Handle
from ptxlab._device.operations import NOTHING, Action, NodeType, Operation
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.timeline import TIMELINE

NON_BLOCKING = 1
GLOBAL_MODE, THREAD_MODE, RELAXED_MODE = range(3)
CAPTURES: list["Capture"] = []
_PROGRAMMATIC_EDGE = bytes([1, 0, 1]).ljust(8, b"\0")
"""A CUgraphEdgeData: the port that it leaves, the port that it enters, and its type."""


class Capture:
    _ids = itertools.count(1)

    def __init__(self, origin: "Stream", graph: Graph | None, mode: int, thread: object) -> None:
        self.origin, self.graph, self.mode, self.thread = origin, graph or Graph(), mode, thread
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
        reached, pending = set[GraphNode](), list(self.origin.frontier)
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


def synchronize(context: CudaContext) -> None:
    for capture in CAPTURES:
        if capture.origin.context is context:
            capture.spoil(Status.CAPTURE_UNSUPPORTED, "a stream of this context is being captured")
    TIMELINE.wait_for_context(context)
    context.check()


def default_stream(context: CudaContext, thread: object = None) -> "Stream":
    """The legacy stream, or a thread's own."""
    if thread not in context.default_streams:
        context.default_streams[thread] = Stream(context, is_legacy=thread is None)
    stream: Stream = context.default_streams[thread]
    return stream


class Stream(Handle):
    _numbers = itertools.count(1)
    chain = 0
    """The race check's, in which its last operation is."""

    def __init__(self, context: CudaContext, flags: int = 0, priority: int = 0, is_legacy: bool = False) -> None:
        super().__init__(context)
        self.context, self.flags, self.priority, self.is_legacy = context, flags, priority, is_legacy
        kind = "non-blocking stream" if flags & NON_BLOCKING else "stream"
        self.title = "the legacy stream" if is_legacy else f"{kind} {next(self._numbers)}"
        if len(DEVICES) > 1:
            self.title += f" of GPU {context.device.ordinal}"
        self.attributes: dict[int, bytes] = {}
        self.capture: Capture | None = None
        self.frontier: dict[GraphNode, bytes] = {}
        """What the next captured node will depend on, with each edge's data."""
        self.kept: object = None
        """Memory that a call has lent to the program."""
        self.last: Operation | None = None
        self._legacy = self if is_legacy else None if flags & NON_BLOCKING else default_stream(context)
        self._unjoined: dict[Stream, Operation] = {}
        """Of the legacy stream: the last operation of each stream that has had any since its own."""

    def close(self) -> None:
        super().close()
        if self.capture and self.capture.origin is self:
            self.capture.end()
        if self._legacy and self.last and TIMELINE.is_awaited(self.last):
            self._legacy._unjoined.pop(self, None)

    def refuse_capture(self, note: str) -> None:
        if self.capture:
            self.capture.spoil(Status.CAPTURE_UNSUPPORTED, note)

    def enqueue(self, action: Action) -> None:
        if self.capture:
            require(self.capture.is_valid, Status.CAPTURE_INVALIDATED)
            if action.is_empty:
                return
            edges = dict(self.frontier)
            if action.starts_early:
                edges |= {node: _PROGRAMMATIC_EDGE for node in edges if node.action.type is NodeType.KERNEL}
            self.frontier = {self.capture.graph.add(action, edges): b""}
        elif CAPTURES or not TIMELINE.is_idle or not action.runs_at_once(self.context):
            self.submit(action)

    def submit(self, action: Action, *after: Operation) -> Operation:
        operation = self.last = self._add(action, [*after, *self._predecessors()])
        if self.is_legacy:
            self._unjoined.clear()
        if self._legacy:
            self._legacy._unjoined[self] = operation
        TIMELINE.advance(operation)
        return operation

    def perform(self, action: Action) -> None:
        """At once, when nothing is pending before it. The caller takes its errors, and does not hold the lock."""
        TIMELINE.perform(action, self.context, self)

    def _add(self, action: Action, after: list[Operation]) -> Operation:
        if isinstance(action, ChildGraph):
            return self._add_graph(action.graph, after)
        if isinstance(action, AwaitEvent) and action.event.operation:
            after = [*after, action.event.operation]
        operation = TIMELINE.add(action, self.context, self, after)
        if isinstance(action, RecordEvent):
            action.event.operation, action.event.captured = operation, None
        return operation

    def _add_graph(self, graph: Graph, after: list[Operation]) -> Operation:
        """Only their edges order its nodes. Returns an operation that follows them all."""
        added: dict[GraphNode, Operation] = {}
        start = after if TIMELINE.is_idle else [self._add(NOTHING, after)]
        for node in graph.in_order():
            action, was_idle = node.action if node.is_enabled else NOTHING, TIMELINE.is_idle
            if was_idle and action.runs_at_once(self.context):
                continue
            added[node] = self._add(action, [added[each] for each in node.dependencies if each in added] or start)
            if added[node].origin and node.origin:
                added[node].origin = node.origin
            if was_idle:
                TIMELINE.advance(added[node])
        return self._add(NOTHING, [*start, *added.values()])

    def _predecessors(self) -> list[Operation]:
        """The legacy stream and the blocking streams wait for each other."""
        if not self.is_legacy:
            return [each.last for each in (self, self._legacy) if each and each.last]
        if capture := self.implied_capture():
            capture.spoil(Status.CAPTURE_IMPLICIT, "the legacy stream is used while a blocking stream is captured")
        return [*self._unjoined.values()]

    def implied_capture(self) -> Capture | None:
        for capture in CAPTURES if self.is_legacy else ():
            if any(each.context is self.context and not each.flags & NON_BLOCKING for each in capture.streams):
                return capture
        return None

    def latest(self) -> list[Operation]:
        """What a wait for it is a wait for."""
        self.refuse_capture("a stream cannot be waited for while it is being captured")
        return self._predecessors()

    def pending(self) -> list[Operation]:
        return [each for each in self.latest() if not each.is_done]

    def synchronize(self) -> None:
        TIMELINE.wait(self.context, self.latest())
        self.context.check()

    def record(self, event: "Event") -> None:
        if not self.capture:
            self.submit(RecordEvent(event))
            if event.is_shared:
                self.synchronize()
        else:
            require(self.capture.is_valid, Status.CAPTURE_INVALIDATED)
            event.captured = self.capture, dict(self.frontier)

    def wait(self, event: "Event") -> None:
        if not event.captured:
            if self.capture and event.operation:
                self.capture.spoil(Status.CAPTURE_ISOLATION, "a captured stream waits for work outside the capture")
            if not self.capture:
                self.submit(AwaitEvent(event))
            return
        event.check_capture()
        capture, nodes = event.captured
        if self.is_legacy:
            capture.spoil(Status.CAPTURE_IMPLICIT, "the legacy stream cannot join a capture")
        if not self.capture:
            capture.join(self)
        elif self.capture is not capture:
            self.capture.spoil(Status.CAPTURE_MERGE, "the event belongs to another capture")
        self.frontier |= nodes


class Event(Handle):
    is_shared = False
    """With another process. Recording it then waits for its stream, so the other always finds it complete."""

    def __init__(self, context: CudaContext, flags: int) -> None:
        super().__init__(context)
        self.context, self.flags = context, flags
        self.operation: Operation | None = None
        """That last recorded it."""
        self.captured: tuple[Capture, dict[GraphNode, bytes]] | None = None

    def check_capture(self) -> None:
        if self.captured:
            require(self.captured[0] in CAPTURES, note="the event was recorded in a capture that has ended")

    def latest(self) -> list[Operation]:
        self.check_capture()
        if self.captured:
            self.captured[0].spoil(Status.CAPTURED_EVENT, "the event was last recorded in a capture")
        return [self.operation] if self.operation else []


@dataclass(eq=False)
class RecordEvent(Action):
    type = NodeType.EVENT_RECORD
    event: Event


@dataclass(eq=False)
class AwaitEvent(Action):
    type = NodeType.WAIT_EVENT
    event: Event
