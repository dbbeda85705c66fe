"""Fatbins: one translation unit, as an entry for each target and form that it was compiled to."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from ptxlab._containers import compression, cubin, errors
from ptxlab._containers.bounds import fields, part
from ptxlab._containers.elf import Elf
from ptxlab._ptx.target import Target

MAGIC = b"\x50\xed\x55\xba"
HEADER = struct.Struct("<4s2xHQ")
"""The magic number, the size of the header, and the size of the entries."""

_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN, _LTO_IR = 1, 2, 8
_LZ4, _ZSTD, _ARCHITECTURE_SPECIFIC, _FAMILY_SPECIFIC = 1 << 13, 1 << 15, 1 << 20, 1 << 21


class Entry(NamedTuple):
    kind: int
    target: Target
    flags: int
    stored: memoryview
    expanded_size: int

    def content(self) -> memoryview:
        if self.flags & _ZSTD:
            return memoryview(compression.expand_zstd(self.stored, self.expanded_size))
        if self.flags & _LZ4:
            return memoryview(compression.expand_lz4(self.stored, self.expanded_size))
        return self.stored


def split(data: memoryview) -> Iterator[list[Entry]]:
    """The entries of each fatbin in a row of them, which a linker may have padded."""
    offset = 0
    while offset < len(data):
        if data[offset] == 0:
            offset += 1
            continue
        magic, header_size, size = fields(HEADER, data, offset, "a fatbin's header")
        if magic != MAGIC or header_size < HEADER.size:
            raise errors.damaged("a fatbin's header is malformed")
        yield list(_entries(part(data, offset + header_size, size, "a fatbin")))
        offset += header_size + size


def _entries(data: memoryview) -> Iterator[Entry]:
    offset = 0
    while offset < len(data):
        kind, header_size, size, packed_size, sm, flags, expanded_size = fields(_ENTRY, data, offset, "a fatbin entry")
        if header_size < _ENTRY.size or packed_size > size:
            raise errors.damaged("a fatbin entry's header is malformed")
        stored = part(data, offset + header_size, size, "a fatbin entry")
        suffix = "a" if flags & _ARCHITECTURE_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
        yield Entry(kind, Target(sm, suffix), flags, stored[: packed_size or size], expanded_size)
        offset += header_size + size


def lacks_ptx(entries: list[Entry]) -> bool:
    """Whether there is code, but no PTX for any GPU."""
    if not entries or any(entry.kind == _PTX for entry in entries):
        return False
    return not any(cubin.has_ptx(each) or cubin.is_empty(each) for each in _cubins(entries))


def ptx_for(entries: list[Entry], sm: int) -> list[str]:
    best_first = sorted(entries, key=lambda entry: (entry.target.sm, " fa".find(entry.target.suffix)), reverse=True)
    for entry in best_first:
        if entry.kind == _PTX and entry.target.runs_on(sm):
            return [_text(entry)]
    runnable = [entry for entry in best_first if entry.kind == _CUBIN and cubin.runs_on(entry.target, sm)]
    for each in _cubins(runnable):
        if cubin.has_ptx(each):
            return cubin.ptx_for(each, sm)
    if all(entry.kind == _CUBIN for entry in entries) and all(map(cubin.is_empty, _cubins(entries))):
        return []
    raise _refusal(entries, runnable, sm)


def _cubins(entries: list[Entry]) -> Iterator[Elf]:
    return (Elf(entry.content()) for entry in entries if entry.kind == _CUBIN)


def _text(entry: Entry) -> str:
    text = bytes(entry.content()).partition(b"\0")[0]
    if b".version" not in text:
        raise errors.damaged("a fatbin's PTX entry holds no PTX")
    return text.decode(errors="replace")


def _refusal(entries: list[Entry], runnable: list[Entry], sm: int) -> errors.NoPtx | errors.WrongGpu:
    if runnable:
        return errors.machine_code_only(runnable[0].target)
    if any(entry.kind == _LTO_IR and entry.target.runs_on(sm) for entry in entries):
        return errors.lto_only(sm)
    known = [entry for entry in entries if entry.kind in (_PTX, _CUBIN, _LTO_IR)]
    if not known:
        return errors.NoPtx(f"the fatbin has neither PTX nor cubins: build with {errors.ptx_option(sm)}")
    suggested = min(known, key=lambda entry: (entry.kind, abs(entry.target.sm - sm)))
    return errors.wrong_gpu(sm, (entry.target for entry in known), suggested.target)
