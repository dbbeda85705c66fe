"""The one lock on the devices' state. A call holds it except while it waits, or runs a kernel or the program's code."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

LOCK = threading.RLock()


@contextmanager
def unlocked() -> Iterator[None]:
    LOCK.release()
    try:
        yield
    finally:
        LOCK.acquire()


os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
