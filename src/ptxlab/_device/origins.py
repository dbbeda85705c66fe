"""Where in the host's program a call was made. That is cheap to note, and is put into words only for a report."""

import ctypes
import functools
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSTALLED = (_PACKAGE, sysconfig.get_path("stdlib") + os.sep, "<")
_DEEPEST, _KEPT = 96, 8
_NOT_THE_USERS = re.compile(r"/(include|crt|nvidia|sysdeps)/|tmpxft_|\.stub\.c$")
_GENERATED = re.compile(r"_*(wrapper__)?device_stub|_*cudaLaunch|cudaError cuda|cuda[A-Z]")
_FIXED_ADDRESSES = b"\2\0"
_backtrace = ctypes.CDLL(None).backtrace


class HostPlace(NamedTuple):
    file: str | None
    line: int | None
    function: str = ""

    def __str__(self) -> str:
        return f"at {self.file}:{self.line}" if self.file else f"in {self.function}" if self.function else ""


class CallOrigin(NamedTuple):
    symbol: str
    """Of the function of CUDA's that was called, if any."""
    python: HostPlace | None
    returns: tuple[int, ...]

    def place(self, kernel: str = "") -> HostPlace:
        """A kernel has a function of its own name on the host, which only launches it."""
        if self.python:
            return self.python
        frames = [
            frame
            for address in self.returns
            for frame in _frames_at(address)
            if not _GENERATED.match(frame.function) and not (kernel and re.search(_call_of(kernel), frame.function))
        ]
        located = (frame for frame in frames if frame.file and not _NOT_THE_USERS.search(frame.file))
        named = (HostPlace(None, None, frame.function) for frame in frames if frame.function)
        return next(located, None) or next(named, HostPlace(None, None))


def _call_of(kernel: str) -> str:
    return rf"\b{re.escape(kernel.rpartition('::')[2])}([<(]|$)"


current_call: Callable[[], tuple[str, int]] = lambda: ("", 0)  # noqa: E731 - the driver replaces it
"""The symbol that this thread has called, and the address that it returns to."""


def here(native_place: int = 0) -> CallOrigin:
    symbol, caller = ("", native_place) if native_place else current_call()
    if place := _python_place():
        return CallOrigin(symbol, place, ())
    stack = (ctypes.c_uint64 * _DEEPEST)()
    returns = stack[: _backtrace(stack, _DEEPEST)]
    start = returns.index(caller) if caller in returns else len(returns)
    first = caller + 1 if native_place else caller
    return CallOrigin(symbol, None, (first, *returns[start + 1 : start + _KEPT]))


@functools.cache
def _is_installed(file: str) -> bool:
    return file.startswith(_INSTALLED) or "-packages/" in file


def _python_place() -> HostPlace | None:
    """The innermost in the user's own files, or else in any that is not ours."""
    frame: Any = sys._getframe()
    other = None
    while frame:
        file = frame.f_code.co_filename
        if not _is_installed(file):
            return HostPlace(file, frame.f_lineno)
        if not other and "-packages/" in file and not file.startswith(_PACKAGE):
            other = HostPlace(file, frame.f_lineno)
        frame = frame.f_back
    return other


def _file_at(address: int) -> tuple[str, int] | None:
    """With the address as its debug information has it."""
    starts: dict[str, int] = {}
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        for extent, *_, path in (line.rstrip("\n").split(maxsplit=5) for line in maps):
            start, stop = (int(number, 16) for number in extent.split("-"))
            starts.setdefault(path, start)
            if start <= address < stop and os.path.isfile(path):
                with open(path, "rb") as file:
                    return path, address if file.read(18)[16:] == _FIXED_ADDRESSES else address - starts[path]
    return None


@functools.cache
def _frames_at(return_address: int) -> list[HostPlace]:
    """Innermost first, by binutils, which any host compiler brings."""
    import subprocess

    found = _file_at(return_address - 1)
    if not found or re.search(r"/lib(c|stdc\+\+|pthread)[.-]", found[0]):
        return []
    try:
        command = ["addr2line", "-fiCe", found[0], hex(found[1])]
        lines = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.splitlines()
    except OSError:
        return []
    return [*_parsed(lines)]


def _parsed(lines: list[str]) -> Iterator[HostPlace]:
    for function, place in zip(lines[0::2], lines[1::2], strict=False):
        found = re.match(r"(.*):([1-9]\d*)", place)
        name = "" if function == "??" else function
        yield HostPlace(found[1], int(found[2]), name) if found else HostPlace(None, None, name)
