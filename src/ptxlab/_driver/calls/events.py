"""Events. The time between two is the host's."""

import ctypes

from ptxlab._device.operations import Operation
from ptxlab._device.pools import release_surplus
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.streams import AwaitEvent, Event, RecordEvent, Stream
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver.abi import U32, Word, export
from ptxlab._driver.threads import current, forbid_during_capture

NO_TIMING, INTERPROCESS, _ALL_FLAGS = 2, 4, 7
_EXTERNAL = 1


@export("cudaEventCreate", without="flags")
@export("cuEventCreate cudaEventCreateWithFlags")
def create(result: Word, flags: U32) -> None:
    require(flags <= _ALL_FLAGS and (flags & NO_TIMING or not flags & INTERPROCESS))
    result.value = Event(current(), flags).handle


@export("cuEventDestroy cuEventDestroy_v2 cudaEventDestroy")
def destroy(event: Event) -> None:
    event.close()


@export("cuEventRecord cudaEventRecord", without="flags")
@export("cuEventRecordWithFlags cudaEventRecordWithFlags")
def record(event: Event, stream: Stream, flags: U32) -> None:
    require(flags <= _EXTERNAL)
    require(
        event.context is stream.context, Status.INVALID_HANDLE, "the event and the stream are of different contexts"
    )
    if flags:
        require(stream.capture, Status.ILLEGAL_STATE)
        stream.enqueue(RecordEvent(event))
    else:
        stream.record(event)


@export("cuStreamWaitEvent cudaStreamWaitEvent")
def wait(stream: Stream, event: Event, flags: U32) -> None:
    require(flags <= _EXTERNAL)
    if flags:
        require(stream.capture, Status.ILLEGAL_STATE)
        stream.enqueue(AwaitEvent(event))
    else:
        stream.wait(event)


def _awaitable(event: Event) -> list[Operation]:
    latest = event.latest()
    forbid_during_capture()
    return latest


@export("cuEventQuery cudaEventQuery")
def query(event: Event) -> None:
    require(TIMELINE.poll(_awaitable(event)), Status.NOT_READY)


@export("cuEventSynchronize cudaEventSynchronize")
def synchronize(event: Event) -> None:
    TIMELINE.wait(event.context, _awaitable(event))
    event.context.check()
    release_surplus()


@export("cuEventElapsedTime cuEventElapsedTime_v2 cudaEventElapsedTime cudaEventElapsedTime_v2")
def elapsed(milliseconds: ctypes.c_float, start: Event, end: Event) -> None:
    for event in (start, end):
        event.check_capture()
        require(not event.captured, Status.CAPTURED_EVENT, "the event was last recorded in a capture")
    recorded = start.latest() + end.latest()
    # Under the race check, a time is not ready unless the host has made sure of that.
    are_awaited = all(map(TIMELINE.is_awaited, recorded))
    are_done = TIMELINE.poll(recorded)
    if (
        not start.operation
        or not end.operation
        or (start.flags | end.flags) & NO_TIMING
        or start.context is not end.context
    ):
        raise Failure(Status.INVALID_HANDLE)
    require(are_done, Status.NOT_READY)
    require(are_awaited, Status.NOT_READY, "nothing has waited for the event, so a GPU may not have reached it")
    milliseconds.value = (end.operation.finished_at - start.operation.finished_at) * 1000
