"""What happens around every call of an exported function: arguments, the lock, and errors."""

import functools
import signal
import struct
import traceback
import typing
from collections.abc import Callable
from typing import Any

from ptxlab._device import journal
from ptxlab._device.handles import Handle
from ptxlab._device.host import callback_thread
from ptxlab._device.journal import ReportKind
from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._driver import (
    abi,
    calls,  # noqa: F401 - importing the calls registers them
    installed,
    threads,
)
from ptxlab._driver.native import STREAM_SUFFIXES

_ARGUMENT_BYTES = 24 * 8
_CALLER_AND_THREAD = struct.Struct("2Q")
_REALS_OFFSET = _ARGUMENT_BYTES + _CALLER_AND_THREAD.size
_NEEDS_CONTEXT = {"cudaGraphCreate": True} | dict.fromkeys(
    ("cudaMallocAsync", "cudaEventQuery", "cudaEventSynchronize"), False
)
"""Where NVIDIA's runtime departs from `_takes_an_object`."""


def implementation(library: str, symbol: str) -> abi.Exported | None:
    name = symbol[:-5] if symbol.endswith(STREAM_SUFFIXES) else symbol
    return abi.EXPORTED.get(f"{name}@{library.rpartition('.')[2]}") or abi.EXPORTED.get(name)


def dispatcher(library: str, symbol: str, code_of: Callable[[Failure], int] | None = None) -> Callable[[bytes], int]:
    """code_of: for a library with statuses of its own. Such a one starts CUDA by itself, as the runtime does."""
    exported = implementation(library, symbol) or abi.Exported(_refuse, (), False, False)
    invoke = _invoker(exported)
    is_runtime = library.startswith("libcudart") or code_of is not None
    site = threads.CallSite(is_runtime, symbol.endswith(STREAM_SUFFIXES), exported.is_synchronous, library, symbol)

    needs_context = library.startswith("libcudart") and _NEEDS_CONTEXT.get(symbol, _takes_an_object(exported))

    def dispatch(call: bytes) -> int:
        caller, serial = _CALLER_AND_THREAD.unpack_from(call, _ARGUMENT_BYTES)
        thread = threads.enter(serial)
        outer, thread.site, thread.caller = thread.site, site, caller
        try:
            if not exported.needs_init:
                return invoke(call)
            installed.ensure_started(site.is_runtime)
            require(not callback_thread.is_this, Status.NOT_PERMITTED, "a host callback may not call CUDA")
            with LOCK:
                if SPACE.postponed:
                    SPACE.do_postponed()
                if needs_context and not thread.contexts:
                    threads.bound()
                return invoke(call)
        except Failure as raised:
            failure = raised.with_traceback(None)
            if failure.note:
                journal.report(failure.kind, f"{symbol.lstrip('_')}: {failure.note}")
        except MemoryError:
            failure = Failure(Status.OUT_OF_MEMORY)
        except Exception as error:
            if _came_from_signal_handler(error):
                raise
            journal.report(ReportKind.NOT_RUN, journal.describe_bug(symbol))
            failure = Failure(Status.UNKNOWN)
        finally:
            thread.site = outer
        if code_of:
            return code_of(failure)
        if not site.is_runtime:
            return failure.status
        if failure.runtime_status != Status.NOT_READY:
            thread.last_error = failure.runtime_status
        return failure.runtime_status

    return dispatch


def _takes_an_object(exported: abi.Exported) -> bool:
    """Such as a stream or an event. The runtime gives a thread its context before it looks at one."""
    kinds = typing.get_type_hints(exported.function).values()
    return any(isinstance(kind, type) and issubclass(kind, Handle) for kind in kinds)


def _refuse() -> None:
    raise unsupported("this function")


@functools.cache
def _invoker(exported: abi.Exported) -> Callable[[bytes], int]:
    function, without = exported.function, exported.without
    hints = typing.get_type_hints(function, include_extras=True)
    readers = {name: abi.reader(annotation) for name, annotation in hints.items() if name != "return"}
    reals = "".join(readers.pop(name)[0] for name, annotation in hints.items() if annotation in (abi.Float, abi.Double))
    layout = "".join(format for name, (format, _) in readers.items() if name not in without)
    if reals:
        layout += f"{_REALS_OFFSET - struct.calcsize(layout)}x{reals}"
    unpack = struct.Struct(layout).unpack_from
    absent = [index for index, name in enumerate(readers) if name in without]
    conversions = [(index, read) for index, (_, read) in enumerate(readers.values()) if read]

    def invoke(call: bytes) -> int:
        arguments: list[Any] = [*unpack(call)]
        for index in absent:
            arguments.insert(index, 0)
        for index, read in conversions:
            arguments[index] = read(arguments[index])
        return function(*arguments) or 0

    return invoke


def _came_from_signal_handler(error: Exception) -> bool:
    """Python runs the program's handlers in the middle of our code, and what they raise is the program's."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))
