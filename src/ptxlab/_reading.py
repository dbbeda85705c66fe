"""Text as people wrote it: files in any encoding, C++ names, and the source line of a report."""

import ctypes
import functools
import os
import re

_OF_A_TOOLKIT = re.compile(r"/(nvidia|cuda[^/]*|targets/[^/]+)/.*include/|^/usr/(local/)?include/|/triton/language/")
_LARGEST_SOURCE = 1 << 24
_LONGEST_NAME, _LONGEST_LINE = 300, 160


@functools.lru_cache(1024)
def demangled(symbol: str) -> str:
    """By the C++ runtime. Without one, or if it is no C++ name, it stays as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return symbol
    demangle.restype = ctypes.c_void_p
    if not (found := demangle(symbol.encode(errors="replace"), None, None, None)):
        return symbol
    name = ctypes.string_at(found).decode(errors="replace").removeprefix("void ")
    ctypes.CDLL(None).free(ctypes.c_void_p(found))
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def text_of(data: bytes) -> str:
    """By its byte order mark, or else as UTF-8, or else as Windows' Latin-1."""
    # Nearly all PTX is this, and the import takes longer than a first launch.
    if data.isascii():
        return data.decode()
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""


@functools.cache
def is_the_users(file: str) -> bool:
    return not _OF_A_TOOLKIT.search(file)


def lines_of(file: str) -> list[str]:
    """None at all if it cannot be read."""
    try:
        if not os.path.isfile(file) or os.path.getsize(file) > _LARGEST_SOURCE:
            return []
        with open(file, "rb") as opened:
            return text_of(opened.read()).replace("\r\n", "\n").split("\n")
    except (OSError, ValueError):
        return []


def quoted(file: str, line: int | None) -> str:
    """A place, with its text if that can be read."""
    text = " ".join("".join(lines_of(file)[line - 1 : line]).split()) if line else ""
    shown = "".join(char if char.isprintable() else "\ufffd" for char in text[:_LONGEST_LINE])
    return f"{file}:{line}: {shown}" if shown else f"{file}:{line}"
