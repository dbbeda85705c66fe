"""The entries of a fatbin: a header, then code that may be compressed."""

import functools
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ptxlab._containers import compression
from ptxlab._containers.bounds import fields, part
from ptxlab._containers.errors import damaged
from ptxlab._ptx.target import Target

PTX, CUBIN, LTO_IR = 1, 2, 8

_GROUP = 0x100
_LZ4, _ZSTD, _ARCHITECTURE_SPECIFIC, _FAMILY_SPECIFIC = 1 << 13, 1 << 15, 1 << 20, 1 << 21
_HEADER = struct.Struct("<H2xIQII4xIIIQ8xQ")
_PAIR = struct.Struct("<II")
_WHAT = "a fatbin entry"


class FatbinEntry(NamedTuple):
    kind: int
    target: Target
    content: Callable[[], memoryview]
    """Most entries are for other GPUs, and are never expanded."""


class _EntryHeader(NamedTuple):
    kind: int
    content_at: int
    size: int
    packed_size: int
    options_at: int
    sm: int
    name_at: int
    name_size: int
    flags: int
    expanded_size: int

    @property
    def target(self) -> Target:
        suffix = "a" if self.flags & _ARCHITECTURE_SPECIFIC else "f" if self.flags & _FAMILY_SPECIFIC else ""
        return Target(self.sm, suffix)


def read(data: memoryview) -> Iterator[FatbinEntry]:
    while data:
        header = _EntryHeader(*fields(_HEADER, data, 0, _WHAT))
        if header.content_at < _HEADER.size or header.packed_size > header.size:
            raise damaged("a fatbin entry's header is malformed")
        stored = part(data, header.content_at, header.size, _WHAT)
        content = functools.cache(functools.partial(_expand, header, stored))
        if header.kind == _GROUP:
            yield from _members(data[_HEADER.size : header.content_at], content)
        else:
            yield FatbinEntry(header.kind, header.target, content)
        data = data[header.content_at + header.size :]


def _members(table: memoryview, content: Callable[[], memoryview]) -> Iterator[FatbinEntry]:
    """`nvcc --concat` compresses several entries as one, and lists their headers in its own."""
    count, _ = fields(_PAIR, table, 0, _WHAT)
    table = table[_PAIR.size :]
    for _ in range(count):
        header = _EntryHeader(*fields(_HEADER, table, 0, _WHAT))
        yield FatbinEntry(header.kind, header.target, functools.partial(_member_content, header, content))
        table = table[_length(header, table) :]


def _length(header: _EntryHeader, data: memoryview) -> int:
    """Of a header with the name and options that follow it, each ending in NUL and padded to 8 bytes."""
    strings = [(header.name_at, header.name_size)]
    if header.options_at:
        strings.append(fields(_PAIR, data, header.options_at, _WHAT))
    return max(_HEADER.size, *((at + size + 8) & ~7 for at, size in strings))


def _member_content(header: _EntryHeader, group: Callable[[], memoryview]) -> memoryview:
    return _expand(header, part(group(), header.content_at, header.size, _WHAT))


def _expand(header: _EntryHeader, stored: memoryview) -> memoryview:
    if header.flags & _ZSTD:
        return memoryview(compression.expand_zstd(stored[: header.packed_size], header.expanded_size))
    if header.flags & _LZ4:
        return memoryview(compression.expand_lz4(stored[: header.packed_size], header.expanded_size))
    return stored
