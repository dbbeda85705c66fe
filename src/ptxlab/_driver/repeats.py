"""A launch like an earlier one, with nothing to wait for, skips what the dispatcher and the checks would find again."""

import os
import struct
from collections.abc import Callable
from dataclasses import replace

from ptxlab._device.host import callback_thread
from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE
from ptxlab._device.streams import CAPTURES, Stream
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._driver.functions import DriverLaunch
from ptxlab._driver.threads import REPEATABLE
from ptxlab._engine.brief import NullArgument

_OF_RUNTIME = struct.Struct("QQI4xQI4x8xQQ"), struct.Struct("40xQ152xQ")
_OF_DRIVER = struct.Struct("Q" + "I4x" * 7 + "Q8xQ"), struct.Struct("72xQ120xQ")
LAYOUTS = {"cudaLaunchKernel": _OF_RUNTIME, "__cudaLaunchKernel": _OF_RUNTIME, "cuLaunchKernel": _OF_DRIVER}
"""Of a `struct Call`: all that must be the same, and then the pointers to its arguments and its thread."""
_MOST_REMEMBERED = 4096
os.register_at_fork(after_in_child=REPEATABLE.clear)


def with_shortcut(
    symbol: str, dispatch: Callable[[bytes], int], layouts: tuple[struct.Struct, ...]
) -> Callable[[bytes], int]:
    read_key, read_rest = (each.unpack_from for each in layouts)

    def repeat(launch: DriverLaunch, stream: Stream, thread: threads.HostThread, pointers: int) -> bool:
        context = stream.context
        if CAPTURES or SPACE.postponed or callback_thread.is_this or not TIMELINE.is_idle or not pointers:
            return False
        if not (launch.function.is_open and stream.is_open and thread.contexts and thread.contexts[-1] is context):
            return False
        if threads.local.lent or not launch.can_run_at_once(context):
            return False
        try:
            begun = launch.begin(context, pointers)
        except NullArgument:
            return False
        if begun:
            stream.submit(replace(launch, parameters=begun.parameters[:-1], begun=begun))
        return True

    def launch_quickly(call: bytes) -> int:
        pointers, serial = read_rest(call)
        key = symbol, serial, read_key(call)
        with LOCK:
            if (known := REPEATABLE.get(key)) and repeat(*known, pointers):
                return 0
        thread = threads.enter(serial)
        thread.latest_launch = None
        if not (status := dispatch(call)) and thread.latest_launch:
            if len(REPEATABLE) >= _MOST_REMEMBERED:
                REPEATABLE.clear()
            REPEATABLE[key] = (*thread.latest_launch, thread)
        return status

    return launch_quickly
