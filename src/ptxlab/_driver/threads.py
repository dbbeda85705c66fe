"""Each host thread's state: the call that it is in, and the context and streams that its calls mean."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from ptxlab._device.contexts import CudaContext, primary
from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.status import Status, require
from ptxlab._device.streams import CAPTURES, GLOBAL_MODE, RELAXED_MODE, Stream, default_stream
from ptxlab._engine.memory import Allocation

PER_THREAD = 2
"""The highest of the handles that stand for a default stream."""


class CallSite(NamedTuple):
    """What the symbol that was called implies."""

    is_runtime: bool = False
    has_stream_per_thread: bool = False
    is_synchronous: bool = False
    """It is a copy or a fill without `Async` in its name."""
    library: str = ""
    symbol: str = ""


class HostThread:
    def __init__(self) -> None:
        self.contexts: list[CudaContext] = []
        self.last_error = Status.SUCCESS
        self.capture_mode = GLOBAL_MODE
        self.site = CallSite()
        self.caller = 0
        self.latest_launch: tuple[Any, Stream] | None = None


class _Local(threading.local):
    thread: HostThread
    lent: Sequence[Allocation] = ()
    """Host arrays whose extents an adapter knows, for the launch that it is about to make."""


local = _Local()
REPEATABLE: dict[object, tuple[Any, Stream, HostThread]] = {}
"""The launches that `repeats.py` knows. Whatever changes a kernel, or takes one away, empties it."""
# Python forgets a C thread between calls, so its own thread-local storage cannot keep these.
_by_serial: dict[int, HostThread] = {}


def enter(serial: int) -> HostThread:
    thread = local.thread = _by_serial.get(serial) or _by_serial.setdefault(serial, HostThread())
    return thread


def current_call() -> tuple[str, int]:
    thread = getattr(local, "thread", None)
    return (thread.site.symbol.lstrip("_"), thread.caller) if thread else ("", 0)


def hold_for_runtime(context: CudaContext) -> CudaContext:
    if not context.is_held_by_runtime or not context.references:
        context.is_held_by_runtime = True
        context.references += 1
    return context


def make_current(context: CudaContext | None) -> None:
    local.thread.contexts[-1:] = [context] if context else []


def bound() -> CudaContext:
    """The current context, whatever its error. The runtime falls back on the first device's."""
    thread = local.thread
    if not thread.contexts:
        require(thread.site.is_runtime, Status.INVALID_CONTEXT)
        thread.contexts.append(hold_for_runtime(primary(DEVICES[0])))
    context = thread.contexts[-1]
    if not context.references:
        require(thread.site.is_runtime and context.is_primary, Status.CONTEXT_IS_DESTROYED)
        hold_for_runtime(context)
    return context


def current() -> CudaContext:
    context = bound()
    context.check()
    return context


def any_context(device: CudaDevice | None = None) -> CudaContext:
    """For a call that needs none to be current."""
    stack = local.thread.contexts
    if stack and stack[-1].references and device in (None, stack[-1].device):
        return stack[-1]
    return primary(device or DEVICES[0])


def current_device() -> CudaDevice:
    """Without waking a context."""
    contexts = local.thread.contexts
    return contexts[-1].device if contexts else DEVICES[0]


def find_stream(word: int) -> Stream:
    if word > PER_THREAD:
        return Stream.find(word)
    is_own = word == PER_THREAD or (not word and local.thread.site.has_stream_per_thread)
    return default_stream(current(), local.thread if is_own else None)


def forbid_during_capture() -> None:
    """For a call that a graph could not repeat."""
    thread = local.thread
    for capture in CAPTURES:
        is_near = capture.thread is thread or capture.mode == thread.capture_mode == GLOBAL_MODE
        if is_near and RELAXED_MODE not in (capture.mode, thread.capture_mode):
            capture.spoil(Status.CAPTURE_UNSUPPORTED, "this is not allowed while a stream is being captured")
