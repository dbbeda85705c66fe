"""Tells the init check which bytes a driver has allocated, written or copied."""

from ctypes import c_uint64

from ptxlab._tools import native


def mark(host: int, size: int, is_written: bool) -> None:
    if not native.library().ptxlab_mark(c_uint64(host), c_uint64(size), is_written) & 1:
        raise MemoryError


def copy(to: int, source: int, size: int) -> None:
    if not native.library().ptxlab_copy_marks(c_uint64(to), c_uint64(source), c_uint64(size)) & 1:
        raise MemoryError
