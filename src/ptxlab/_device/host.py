"""What a stream does with the host: callbacks, and words that it waits for."""

import ctypes
import threading
from collections.abc import Callable
from dataclasses import dataclass

from ptxlab._device.contexts import CudaContext
from ptxlab._device.locking import LOCK
from ptxlab._device.operations import Action, NodeType, Patch, Range, Steps
from ptxlab._device.process import ThreadWatch
from ptxlab._device.timeline import TICK_SECONDS
from ptxlab._device.transfers import Extent, Side

_CALLBACK_TICKS = 20
"""After which a callback is taken to be waiting for the rest of the program."""
_HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_uint64)
_StreamCallback = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_int, ctypes.c_uint64)


class _CallbackThread(threading.local):
    is_this = False


callback_thread = _CallbackThread()


@dataclass(eq=False)
class HostCall(Action):
    type = NodeType.HOST
    function: int
    data: int

    def run(self, context: CudaContext) -> Steps:
        """On a thread of its own, since it may need a lock that the program holds."""
        thread = threading.Thread(target=self._enter, args=(context,), name="ptxlab callback", daemon=True)
        thread.start()
        thread.join(TICK_SECONDS)
        ticks = 0
        while thread.is_alive() and ticks < _CALLBACK_TICKS:
            watch = ThreadWatch(thread.native_id)
            thread.join(TICK_SECONDS)
            if watch.has_had_its_chance():
                ticks += 1
        while thread.is_alive():
            yield False

    def _enter(self, context: CudaContext) -> None:
        callback_thread.is_this = True
        self._call(context)

    def _call(self, context: CudaContext) -> None:
        _HostFunction(self.function)(self.data)


@dataclass(eq=False)
class StreamCallback(HostCall):
    runs_after_error = True
    stream: int

    def _call(self, context: CudaContext) -> None:
        _StreamCallback(self.function)(self.stream, context.error, self.data)


@dataclass(eq=False)
class AwaitValue(Action):
    type = NodeType.BATCH_MEM_OP
    place: Side
    size: int
    is_met: Callable[[int], object]

    def ranges(self) -> list[Range]:
        return self.place.ranges(Extent(self.size), is_written=False)

    def accesses(self) -> list[Patch]:
        return [Patch(self.place.address, self.size, is_written=False, is_polled=True)]

    def run(self, context: CudaContext) -> Steps:
        while not self.is_met(self._read()):
            yield False

    def _read(self) -> int:
        with LOCK:
            (host,) = self.place.row_starts(Extent(self.size))
            return int.from_bytes(ctypes.string_at(host, self.size), "little")
