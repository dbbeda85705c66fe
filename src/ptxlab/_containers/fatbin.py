"""Fatbins: one translation unit, as an entry for each target and form that it was compiled to."""

import struct
from collections.abc import Iterator

from ptxlab._containers import cubin, errors
from ptxlab._containers.bounds import fields, part
from ptxlab._containers.elf import Elf
from ptxlab._containers.entries import CUBIN, LTO_IR, PTX, FatbinEntry, read

MAGIC = b"\x50\xed\x55\xba"
HEADER = struct.Struct("<4s2xHQ")
"""The magic number, the size of the header, and the size of the entries."""


def split(data: memoryview) -> Iterator[list[FatbinEntry]]:
    """The entries of each fatbin in a row of them, which a linker may have padded."""
    offset = 0
    while offset < len(data):
        if data[offset] == 0:
            offset += 1
            continue
        magic, header_size, size = fields(HEADER, data, offset, "a fatbin's header")
        if magic != MAGIC or header_size < HEADER.size:
            raise errors.damaged("a fatbin's header is malformed")
        yield list(read(part(data, offset + header_size, size, "a fatbin")))
        offset += header_size + size


def lacks_ptx(entries: list[FatbinEntry]) -> bool:
    """Whether there is code, but no PTX for any GPU."""
    if not entries or any(entry.kind == PTX for entry in entries):
        return False
    return not any(cubin.has_ptx(each) or cubin.is_empty(each) for each in _cubins(entries))


def ptx_for(entries: list[FatbinEntry], sm: int) -> list[str]:
    best_first = sorted(entries, key=lambda entry: (entry.target.sm, " fa".find(entry.target.suffix)), reverse=True)
    for entry in best_first:
        if entry.kind == PTX and entry.target.runs_on(sm):
            return [_text(entry)]
    runnable = [entry for entry in best_first if entry.kind == CUBIN and cubin.runs_on(entry.target, sm)]
    for each in _cubins(runnable):
        if cubin.has_ptx(each):
            return cubin.ptx_for(each, sm)
    deciding = runnable or [entry for entry in entries if entry.kind == CUBIN]
    if (deciding or not entries) and all(map(cubin.is_empty, _cubins(deciding))):
        return []
    raise _refusal(entries, runnable, sm)


def _cubins(entries: list[FatbinEntry]) -> Iterator[Elf]:
    return (Elf(entry.content()) for entry in entries if entry.kind == CUBIN)


def _text(entry: FatbinEntry) -> str:
    text = bytes(entry.content()).partition(b"\0")[0]
    if b".version" not in text:
        raise errors.damaged("a fatbin's PTX entry holds no PTX")
    return text.decode(errors="replace")


def _refusal(entries: list[FatbinEntry], runnable: list[FatbinEntry], sm: int) -> errors.NoPtx | errors.WrongGpu:
    if runnable:
        return errors.machine_code_only(runnable[0].target)
    if any(entry.kind == LTO_IR and entry.target.runs_on(sm) for entry in entries):
        return errors.lto_only(sm)
    known = [entry for entry in entries if entry.kind in (PTX, CUBIN, LTO_IR)]
    if not known:
        return errors.NoPtx(f"the fatbin has neither PTX nor cubins: build with {errors.ptx_option(sm)}")
    suggested = min(known, key=lambda entry: (entry.kind, abs(entry.target.sm - sm)))
    return errors.wrong_gpu(sm, (entry.target for entry in known), suggested.target)
