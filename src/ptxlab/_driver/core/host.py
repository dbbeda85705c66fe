"""What a stream does with the host: callbacks, and words that it writes or waits for."""

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass

from ptxlab._driver.core import threads
from ptxlab._driver.core.contexts import Context
from ptxlab._driver.core.transfers import Extent, Side
from ptxlab._driver.core.work import Action, NodeType, Steps

_POLL_SECONDS = 0.001
_HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_uint64)
_StreamCallback = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_int, ctypes.c_uint64)


@dataclass(eq=False)
class HostCall(Action):
    type = NodeType.HOST
    needs_own_thread = True
    function: int
    data: int

    def run(self, context: Context) -> None:
        threads.local.in_callback = True
        try:
            with threads.unlocked():
                self._call(context)
        finally:
            threads.local.in_callback = False

    def _call(self, context: Context) -> None:
        _HostFunction(self.function)(self.data)


@dataclass(eq=False)
class StreamCallback(HostCall):
    runs_after_error = True
    stream: int

    def _call(self, context: Context) -> None:
        _StreamCallback(self.function)(self.stream, context.error, self.data)


@dataclass(eq=False)
class AwaitValue(Action):
    type = NodeType.BATCH_MEM_OP
    place: Side
    size: int
    is_met: Callable[[int], object]

    def run(self, context: Context) -> Steps:
        while True:
            (host,) = self.place.row_starts(Extent(self.size))
            if self.is_met(int.from_bytes(ctypes.string_at(host, self.size), "little")):
                return
            yield True
            with threads.unlocked():
                time.sleep(_POLL_SECONDS)
