"""Facts about the process that we are a guest in."""

import contextlib
import ctypes
import mmap
from collections.abc import Iterator

from ptxlab._device.status import Status, require

_libc = ctypes.CDLL(None)
_libc.calloc.restype = ctypes.c_void_p
_MS_ASYNC = 1
# It must outlive Python.
_exited_at = ctypes.c_long.from_address(_libc.calloc(1, ctypes.sizeof(ctypes.c_long)))


@contextlib.contextmanager
def before_exit() -> Iterator[None]:
    """For work that uses LLVM, whose statics are destroyed before the program's older ones."""
    require(
        not _exited_at.value, Status.DEINITIALIZED, "a kernel cannot be prepared after the program has begun to exit"
    )
    try:
        yield
    finally:
        # Exit handlers run last to first, so this one comes before any of LLVM's so far.
        _libc.__cxa_atexit(_libc.time, ctypes.byref(_exited_at), None)


def is_mapped(address: int, size: int) -> bool:
    start = address & -mmap.PAGESIZE
    return size < 1 << 63 and not _libc.msync(
        ctypes.c_void_p(start), ctypes.c_size_t(address + size - start), _MS_ASYNC
    )


def allows(address: int, size: int, access: str) -> bool:
    """Whether a range is mapped with permissions that start as `access` does."""
    end = address + size
    with open("/proc/self/maps", errors="replace") as maps:
        for extent, permissions, *_ in map(str.split, maps):
            start, stop = (int(number, 16) for number in extent.split("-"))
            if start <= address < stop and permissions.startswith(access):
                address = stop
            if address >= end:
                return True
    return False


class ThreadWatch:
    """Tells a thread that is busy or asleep from one that the system is keeping waiting."""

    def __init__(self, thread_id: int | None) -> None:
        self._path = f"/proc/self/task/{thread_id}/stat"
        _, self._used = self._read()

    def has_had_its_chance(self) -> bool:
        """Since this was last asked."""
        before, (state, self._used) = self._used, self._read()
        return state not in (b"R", b"D") or self._used != before

    def _read(self) -> tuple[bytes, list[bytes]]:
        """Its state, and its processor time in both modes. Nothing once it has ended."""
        try:
            with open(self._path, "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
        except OSError:
            return b"", []
        return b"".join(fields[:1]), fields[11:13]
