"""Each host thread's state, and the one lock that every call holds except while it waits or runs a kernel."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from ptxlab._driver.status import Status
from ptxlab._engine.memory import Allocation

if TYPE_CHECKING:
    from ptxlab._driver.core.contexts import Context

LOCK = threading.RLock()
CHANGED = threading.Condition(LOCK)
"""Notified when work finishes or moves to the background."""


class Site(NamedTuple):
    """What the symbol that was called implies."""

    is_runtime: bool
    has_stream_per_thread: bool


class Thread:
    def __init__(self) -> None:
        self.contexts: list[Context] = []
        self.last_error = Status.SUCCESS
        self.capture_mode = 0
        self.site = Site(False, False)
        self.caller = 0


class _Local(threading.local):
    thread: Thread
    in_callback = False
    lent: Sequence[Allocation] = ()
    """Host arrays whose extents an adapter knows, for the launch that it is about to make."""


local = _Local()
# Python forgets a C thread between calls, so its own thread-local storage cannot keep these.
_by_serial: dict[int, Thread] = {}


def enter(serial: int) -> Thread:
    thread = local.thread = _by_serial.get(serial) or _by_serial.setdefault(serial, Thread())
    return thread


def by_api(driver: Status, runtime: Status) -> Status:
    return runtime if local.thread.site.is_runtime else driver


@contextmanager
def unlocked() -> Iterator[None]:
    LOCK.release()
    try:
        yield
    finally:
        LOCK.acquire()
