"""Writes down when each operation ran, for the timeline of a profile and for `exec --times`."""

import time

from ptxlab._device import journal, origins
from ptxlab._device.modules import Launch
from ptxlab._device.operations import NodeType, Operation
from ptxlab._device.streams import Stream
from ptxlab._device.timeline import Observer

_INSTANT = (NodeType.EMPTY, NodeType.WAIT_EVENT, NodeType.EVENT_RECORD)


class ScheduleWriter(Observer):
    def __init__(self) -> None:
        self._calls: dict[Operation, str] = {}
        self._starts: dict[Operation, float] = {}

    def submitted(self, operation: Operation) -> None:
        self._calls[operation] = origins.current_call()[0]

    def turn_begins(self, operation: Operation) -> None:
        self._starts[operation] = time.monotonic()

    def turn_ends(self, operation: Operation) -> None:
        action, start = operation.action, self._starts.pop(operation)
        if action.type not in _INSTANT:
            stream = operation.stream.title if isinstance(operation.stream, Stream) else "the host"
            name = action.title or self._calls.get(operation) or action.type.name.lower()
            is_timed = isinstance(action, Launch)
            journal.append("turns", [name, action.type.name.lower(), stream, start, time.monotonic() - start, is_timed])

    def finished(self, operation: Operation) -> None:
        self._calls.pop(operation, None)
