"""Capturing a stream's work into a graph."""

import ctypes

from ptxlab._device.graphs import Graph
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.streams import CAPTURES, RELAXED_MODE, Capture, Stream
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Int, Word, export, put
from ptxlab._driver.calls.graphs import PLAIN_EDGE, edges_from

_NONE, _ACTIVE, _INVALIDATED = range(3)
_REPLACE = 1


def _capture_of(stream: Stream) -> Capture:
    if not stream.capture:
        raise Failure(Status.ILLEGAL_STATE)
    return stream.capture


@export("cuStreamBeginCapture", without="graph nodes data count mode")
@export("cuStreamBeginCapture_v2 cudaStreamBeginCapture", without="graph nodes data count")
@export("cuStreamBeginCaptureToGraph cudaStreamBeginCaptureToGraph")
def begin(stream: Stream, graph: Graph | None, nodes: int, data: int, count: int, mode: U32) -> None:
    require(not stream.is_legacy, Status.CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured")
    require(not stream.capture, Status.ILLEGAL_STATE)
    frontier = edges_from(nodes, data, count)
    require(mode <= RELAXED_MODE and all(node.graph is graph for node in frontier))
    CAPTURES.append(capture := Capture(stream, graph, mode, threads.local.thread))
    capture.join(stream)
    stream.frontier = frontier


@export("cuStreamEndCapture cudaStreamEndCapture")
def end(stream: Stream, result: Word | None) -> None:
    put(result, 0)
    capture = _capture_of(stream)
    if capture.origin is not stream:
        capture.spoil(Status.CAPTURE_UNMATCHED, "the capture began in another stream")
    is_own = capture.mode == RELAXED_MODE or capture.thread is threads.local.thread
    require(is_own, Status.CAPTURE_WRONG_THREAD)
    is_joined = capture.is_joined()
    capture.end()
    if not capture.is_valid or not is_joined:
        capture.discard()
        require(capture.is_valid, Status.CAPTURE_INVALIDATED)
        raise Failure(Status.CAPTURE_UNJOINED, "a stream has work that the first never waited for")
    put(result, capture.graph.handle)


@export("cuStreamIsCapturing cudaStreamIsCapturing")
def status(stream: Stream, result: Int) -> None:
    require(not stream.implied_capture(), Status.CAPTURE_IMPLICIT)
    result.value = _NONE if not stream.capture else _ACTIVE if stream.capture.is_valid else _INVALIDATED


@export("cuStreamGetCaptureInfo cudaStreamGetCaptureInfo@12", without="graph nodes data count")
@export("cuStreamGetCaptureInfo_v2 cudaStreamGetCaptureInfo_v2", without="data")
@export("cuStreamGetCaptureInfo_v3 cudaStreamGetCaptureInfo_v3 cudaStreamGetCaptureInfo@13")
def describe(
    stream: Stream,
    result: Int,
    id: Word | None,
    graph: Word | None,
    nodes: Word | None,
    data: Word | None,
    count: Word | None,
) -> None:
    status(stream, result)
    if not stream.capture or not stream.capture.is_valid:
        return
    require(data is not None or nodes is None or not any(stream.frontier.values()), Status.LOSSY_QUERY)
    handles = (Word * len(stream.frontier))(*[node.handle for node in stream.frontier])
    edges = ctypes.create_string_buffer(b"".join(edge or PLAIN_EDGE for edge in stream.frontier.values()))
    stream.kept = handles, edges
    put(id, stream.capture.id)
    put(graph, stream.capture.graph.handle)
    put(nodes, ctypes.addressof(handles))
    put(data, ctypes.addressof(edges))
    put(count, len(handles))


@export("cuStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies@12", without="data")
@export("cuStreamUpdateCaptureDependencies_v2 cudaStreamUpdateCaptureDependencies_v2")
@export("cudaStreamUpdateCaptureDependencies@13")
def depend(stream: Stream, nodes: int, data: int, count: int, flags: U32) -> None:
    capture, added = _capture_of(stream), edges_from(nodes, data, count)
    require(flags <= _REPLACE and all(node.graph is capture.graph for node in added))
    stream.frontier = added if flags else stream.frontier | added


@export("cuThreadExchangeStreamCaptureMode cudaThreadExchangeStreamCaptureMode")
def exchange_mode(mode: Int) -> None:
    require(0 <= mode.value <= RELAXED_MODE)
    thread = threads.local.thread
    thread.capture_mode, mode.value = mode.value, thread.capture_mode
