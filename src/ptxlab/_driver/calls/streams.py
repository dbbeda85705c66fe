"""Streams, and host functions in them."""

import ctypes

from ptxlab._device.host import HostCall, StreamCallback
from ptxlab._device.pools import release_surplus
from ptxlab._device.status import Status, require
from ptxlab._device.streams import NON_BLOCKING, Stream
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._driver.abi import I32, U32, Int, Word, export, put, write_bytes
from ptxlab._driver.threads import current

ATTRIBUTE_BYTES = 64
_LEAST_PRIORITY, _GREATEST_PRIORITY = 0, -5
PRIORITY = 8
_ATTRIBUTES = (1, 3, PRIORITY, 9, 10, 16)


@export("cudaStreamCreate", without="flags priority")
@export("cuStreamCreate cudaStreamCreateWithFlags", without="priority")
@export("cuStreamCreateWithPriority cudaStreamCreateWithPriority")
def create(result: Word, flags: U32, priority: I32) -> None:
    require(flags <= NON_BLOCKING)
    result.value = Stream(current(), flags, min(max(priority, _GREATEST_PRIORITY), _LEAST_PRIORITY)).handle


@export("cuCtxGetStreamPriorityRange cudaDeviceGetStreamPriorityRange")
def priorities(least: Int | None, greatest: Int | None) -> None:
    current()
    put(least, _LEAST_PRIORITY)
    put(greatest, _GREATEST_PRIORITY)


@export("cuStreamDestroy cuStreamDestroy_v2 cudaStreamDestroy")
def destroy(handle: int) -> None:
    require(handle > threads.PER_THREAD, Status.INVALID_HANDLE)
    threads.find_stream(handle).close()


def _forbid_waiting(stream: Stream) -> None:
    # These two have codes of their own.
    if not stream.capture and not stream.implied_capture():
        threads.forbid_during_capture()


@export("cuStreamSynchronize cudaStreamSynchronize")
def synchronize(stream: Stream) -> None:
    _forbid_waiting(stream)
    stream.synchronize()
    release_surplus()


@export("cuStreamQuery cudaStreamQuery")
def query(stream: Stream) -> None:
    _forbid_waiting(stream)
    require(TIMELINE.poll(stream.latest()), Status.NOT_READY)


@export("cuStreamGetFlags cudaStreamGetFlags")
def flags(stream: Stream, result: Int) -> None:
    result.value = stream.flags


@export("cuStreamGetPriority cudaStreamGetPriority")
def priority(stream: Stream, result: Int) -> None:
    result.value = stream.priority


@export("cuStreamGetId cudaStreamGetId")
def id_of(stream: Stream, result: Word) -> None:
    result.value = stream.id


@export("cuStreamGetDevice cudaStreamGetDevice")
def device_of(stream: Stream, result: Int) -> None:
    result.value = stream.context.device.ordinal


@export("cuStreamGetCtx", without="green")
@export("cuStreamGetCtx_v2")
def context_of(stream: Stream, result: Word | None, green: Word | None) -> None:
    put(result, stream.context.handle)
    put(green, 0)


@export("cuStreamGetGreenCtx")
def green_context_of(stream: Stream, result: Word) -> None:
    context_of(stream, None, result)


@export("cuStreamSetAttribute cudaStreamSetAttribute")
def set_attribute(stream: Stream, number: U32, value: int) -> None:
    require(number in _ATTRIBUTES and value)
    stream.attributes[number] = ctypes.string_at(value, ATTRIBUTE_BYTES)


@export("cuStreamGetAttribute cudaStreamGetAttribute")
def attribute(stream: Stream, number: U32, result: int) -> None:
    require(number in _ATTRIBUTES)
    write_bytes(result, attribute_value(stream, number))


def attribute_value(stream: Stream, number: int) -> bytes:
    default = bytes(Int(stream.priority if number == PRIORITY else 0)).ljust(ATTRIBUTE_BYTES, b"\0")
    return stream.attributes.get(number, default)


@export("cuStreamCopyAttributes cudaStreamCopyAttributes")
def copy_attributes(target: Stream, source: Stream) -> None:
    require(target.context is source.context, note="the streams are of different contexts")
    target.attributes = dict(source.attributes)


@export("cuLaunchHostFunc cuLaunchHostFunc_v2 cudaLaunchHostFunc cudaLaunchHostFunc_v2")
def call_host(stream: Stream, function: int, data: int) -> None:
    require(function)
    stream.enqueue(HostCall(function, data))


@export("cuStreamAddCallback cudaStreamAddCallback")
def add_callback(handle: int, function: int, data: int, flags: U32) -> None:
    stream = threads.find_stream(handle)
    require(function and not flags)
    if stream.capture:
        stream.capture.spoil(Status.CAPTURE_UNSUPPORTED, "a callback cannot be captured, but a host function can")
    stream.enqueue(StreamCallback(function, data, handle))
