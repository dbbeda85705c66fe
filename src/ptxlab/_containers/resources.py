"""What an image says about its kernels' registers. Of a cubin, only a table of attributes is read."""

import re
import struct

from ptxlab._containers import cubin, elf, fatbin
from ptxlab._containers.bounds import fields
from ptxlab._containers.entries import CUBIN

_ATTRIBUTE, _COUNT = struct.Struct("<BBH"), struct.Struct("<II")
_HAS_SIZE, _REGISTERS = 4, 0x2F


def registers_of(image: bytes, kernel: str, sm: int) -> int:
    """In the machine code that this GPU would run, or 0 if there is none."""
    data = memoryview(image)
    if image.startswith(elf.MAGIC):
        return _from_cubin(elf.Elf(data), kernel)
    entries = [entry for each in fatbin.split(data) for entry in each] if image.startswith(fatbin.MAGIC) else []
    runnable = [entry for entry in entries if entry.kind == CUBIN and cubin.runs_on(entry.target, sm)]
    best_first = sorted(runnable, key=lambda entry: -entry.target.sm)
    return next(filter(None, (_from_cubin(elf.Elf(entry.content()), kernel) for entry in best_first)), 0)


def register_limit(image: bytes) -> list[str]:
    """As options of ptxas. A fatbin keeps those that its PTX is to be assembled with."""
    found = re.search(rb"-maxrregcount[ =]+(\d{1,3})", image) if image.startswith(fatbin.MAGIC) else None
    return [f"--maxrregcount={int(found[1])}"] if found else []


def _from_cubin(file: elf.Elf, kernel: str) -> int:
    if ".nv.info" not in file.names or file.header.machine != cubin.MACHINE:
        return 0
    table, symbols, at = file.content_of(".nv.info"), [name for name, _, _ in file.symbols()], 0
    while at < len(table):
        form, attribute, size = fields(_ATTRIBUTE, table, at, "a cubin's attribute")
        at += _ATTRIBUTE.size
        if form == _HAS_SIZE and attribute == _REGISTERS:
            symbol, count = fields(_COUNT, table, at, "a cubin's attribute")
            if symbols[symbol : symbol + 1] == [kernel]:
                return int(count)
        at += size if form == _HAS_SIZE else 0
    return 0
