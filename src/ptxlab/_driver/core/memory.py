"""The one address space of all devices.

Device memory has addresses of its own, far from anything that the host maps. So the host crashes on a device pointer
as it does with a real GPU, wide gaps between allocations cost nothing, and a freed address is not used again.
"""

import bisect
import collections
import ctypes
import enum
import itertools
import mmap
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ptxlab._driver import journal, settings
from ptxlab._driver.core import process
from ptxlab._driver.core.devices import Device
from ptxlab._driver.status import Failure, Status, require
from ptxlab._engine.faults import relative
from ptxlab._engine.memory import Allocation, Buffer, Grants
from ptxlab._isa.symbols import round_up
from ptxlab._tools import written

if TYPE_CHECKING:
    from ptxlab._driver.core.contexts import Context
    from ptxlab._driver.core.pools import Pool

DEVICE_ADDRESSES = range(0x2000_0000_0000, 0x4000_0000_0000)
_GAP = 1 << 20
_REMEMBERED = 8192
"""Freed blocks. Those in host memory keep their addresses for that long."""
_LARGEST_HOST_BLOCK = 1 << 40
_NO_RESERVE = 0x4000
_ENTRY = struct.Struct("3QqQ")
_ids = itertools.count(1)
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Memory(enum.StrEnum):
    DEVICE = "device memory"
    PINNED = "pinned host memory"
    MANAGED = "managed memory"
    REGISTERED = "registered host memory"
    VARIABLE = "a module's variable"
    IMAGE_OBJECTS = "the table of texture and surface objects"


@dataclass(eq=False, slots=True)
class Block:
    kind: Memory
    size: int
    device: Device
    context: "Context | None" = None
    pool: "Pool | None" = None
    flags: int = 0
    start: int = 0
    host: int = 0
    """Where its bytes are."""
    storage: Any = None
    owners: int = 0
    """The bits of the devices that reach it without peer access, or 0 for all."""
    name: str = ""
    is_writable: bool = True
    is_live: bool = False
    is_imported: bool = False
    """From another process."""
    is_planned: bool = False
    """A graph allocates it, at the same address on each launch."""
    notes: dict[object, Any] = field(default_factory=dict)
    """What a program has set and can ask for again."""
    id: int = field(default_factory=_ids.__next__)

    @property
    def is_managed(self) -> bool:
        return self.kind is Memory.MANAGED or (self.kind is Memory.VARIABLE and not self.context)

    def described(self, peers: int = -1) -> Allocation:
        name = self.name or self.kind.value
        if self.is_live and self.owners and not self.owners & peers:
            name += f" of GPU {self.device.ordinal}, to which peer access is not enabled"
        return Allocation(
            self.start, self.size, self.is_writable, "freed " * (not self.is_live) + name, not self.is_live
        )


class _Sorted:
    def __init__(self) -> None:
        self.starts: list[int] = []
        self.blocks: list[Block] = []

    def add(self, block: Block) -> int:
        index = bisect.bisect(self.starts, block.start)
        self.starts.insert(index, block.start)
        self.blocks.insert(index, block)
        return index

    def discard(self, block: Block) -> int | None:
        index = bisect.bisect_left(self.starts, block.start)
        if self.blocks[index : index + 1] != [block]:
            return None
        del self.starts[index], self.blocks[index]
        return index

    def around(self, address: int) -> list[Block]:
        index = bisect.bisect(self.starts, address)
        return self.blocks[max(index - 1, 0) : index + 1]

    def overlapping(self, address: int, size: int = 1) -> Block | None:
        index = bisect.bisect_left(self.starts, address + size) - 1
        return self.blocks[index] if index >= 0 and address < self.starts[index] + self.blocks[index].size else None


class Space:
    def __init__(self) -> None:
        self.live, self.dead = _Sorted(), _Sorted()
        self._deaths = collections.deque[Block]()
        self._cursor = DEVICE_ADDRESSES.start
        self._table, self._frozen_table = bytearray(), b""
        self.has_offered_host_memory = False
        """The program asked for a device pointer to its own memory, and was given one."""
        self._launches = 0
        self._doomed: list[Any] = []
        """Storage that was freed while a kernel might still reach it."""

    def allocate(self, block: Block) -> Block:
        self.commit(self.place(block))
        return block

    def place(self, block: Block) -> Block:
        """Gives it an address."""
        if block.kind is Memory.DEVICE:
            require(block.size <= block.device.memory_bytes, Status.OUT_OF_MEMORY)
            block.start, block.owners = self._device_address(block.size), block.owners or block.device.bit
        else:
            require(block.size <= _LARGEST_HOST_BLOCK, Status.OUT_OF_MEMORY)
            block.storage, block.start = map_pages(block.size + mmap.PAGESIZE)
            block.host = block.start
        if block.is_planned:
            self.dead.add(block)
        return block

    def _device_address(self, size: int) -> int:
        span = round_up(size, _GAP) + 2 * _GAP
        while True:
            if self._cursor + span >= DEVICE_ADDRESSES.stop:
                self._cursor = DEVICE_ADDRESSES.start
            start = self._cursor
            if not (taken := self.live.overlapping(start, span) or self.dead.overlapping(start, span)):
                self._cursor += span
                return start + _GAP
            self._cursor = round_up(taken.start + taken.size, _GAP)

    def commit(self, block: Block) -> None:
        if block.kind is Memory.DEVICE and not block.storage:
            require(block.device.used_bytes + block.size <= block.device.memory_bytes, Status.OUT_OF_MEMORY)
            if block.size < _GAP:
                block.storage = Buffer(block.size)
                block.host = block.storage.address
            else:
                block.storage, block.host = map_pages(block.size)
        self._account(block, 1)
        _watch(block)
        self.dead.discard(block)
        at = self.live.add(block) * _ENTRY.size
        self._table[at:at] = bytes(_ENTRY.size)
        self.update(block)

    def _account(self, block: Block, sign: int) -> None:
        block.is_live = sign > 0
        block.device.used_bytes += sign * block.size * (block.kind is Memory.DEVICE)
        if block.pool:
            block.pool.account(sign * block.size)

    def update(self, block: Block) -> None:
        at = bisect.bisect_left(self.live.starts, block.start) * _ENTRY.size
        entry = block.start, block.size, block.is_writable, block.host - block.start, block.owners
        _ENTRY.pack_into(self._table, at, *entry)
        self._frozen_table = b""

    def release(self, block: Block) -> None:
        if (index := self.live.discard(block)) is None:
            return
        del self._table[index * _ENTRY.size : (index + 1) * _ENTRY.size]
        self._frozen_table = b""
        self._account(block, -1)
        _watch(block)
        if self._launches:
            self._doomed.append(block.storage)
        if block.kind in (Memory.REGISTERED, Memory.VARIABLE):
            return
        if block.kind is Memory.DEVICE:
            block.storage = None
        elif not block.is_planned:
            block.storage.madvise(mmap.MADV_DONTNEED)
            if not self._launches:
                _protect(block.start, block.size, 0)
        self.dead.add(block)
        if not block.is_planned:
            self._deaths.append(block)
        if len(self._deaths) > _REMEMBERED:
            self.dead.discard(self._deaths.popleft())

    def release_all(self, context: "Context") -> None:
        for block in [block for block in self.live.blocks if block.context is context]:
            self.release(block)

    def find(self, address: int, or_planned: bool = False) -> Block | None:
        if (block := self.live.overlapping(address)) or not or_planned:
            return block
        return block if (block := self.dead.overlapping(address)) and block.is_planned else None

    def to_free(self, address: int, *kinds: Memory, or_planned: bool = False) -> Block:
        block = self.find(address, or_planned)
        if block and block.start == address and block.kind in kinds:
            return block
        if block:
            problem = "not its start" if block.kind in kinds else "which this function does not free"
            note = f"{address:#x} is {relative(address, 0, block.described())}, {problem}"
        elif (dead := self.dead.overlapping(address)) and dead.start == address:
            note = f"double free of {dead.kind.value} ({dead.size:,} bytes at {address:#x})"
        else:
            note = f"{address:#x} was not allocated by CUDA"
        raise Failure(Status.INVALID_VALUE, note)

    def locate(self, address: int, size: int, may_be_pageable: bool, or_planned: bool = False) -> int:
        """The host address of a range, which must lie in one block unless it is in none."""
        block = self.find(address, or_planned)
        # The memory beside a registered range is the program's own.
        is_plain = may_be_pageable and block and block.kind is Memory.REGISTERED
        if block and (address + size <= block.start + block.size or is_plain):
            return block.host + address - block.start
        if block := block or self.dead.overlapping(address):
            problem = "out of bounds" if block.is_live else "use after free"
            note = f"{problem}: {size:,} bytes {relative(address, size, block.described())}"
        elif address not in DEVICE_ADDRESSES:
            if may_be_pageable and process.is_mapped(address, size):
                return address
            problem = (
                f"{size:,} bytes at {address:#x} are not mapped"
                if may_be_pageable
                else f"{address:#x} is not device memory"
            )
            note = problem if address else "a pointer is null"
        else:
            nearest = min(self.near(address), key=lambda each: abs(each.start - address), default=None)
            note = f"out of bounds: {address:#x} is {relative(address, size, nearest) if nearest else 'not allocated'}"
        raise Failure(Status.INVALID_VALUE, note)

    def near(self, address: int, peers: int = -1) -> list[Allocation]:
        return [block.described(peers) for block in self.live.around(address) + self.dead.around(address)]

    @contextmanager
    def granted(self, peers: int) -> Iterator[Grants]:
        """For the length of a launch."""
        self._frozen_table = self._frozen_table or bytes(self._table)
        self._launches += 1
        try:
            # Without a GPU, torch's tensors are in host memory.
            may_use_host = self.has_offered_host_memory or "torch" in sys.modules
            yield Grants(self._frozen_table, peers, lambda address: self.near(address, peers), may_use_host)
        finally:
            self._launches -= 1
            if not self._launches:
                self._doomed.clear()

    def move(self, block: Block, storage: object, host: int) -> None:
        ctypes.memmove(host, block.host, block.size)
        # Another process may write it from now on.
        written.mark(block.host, block.size, is_written=True)
        if self._launches:
            self._doomed.append(block.storage)
        block.storage, block.host = storage, host
        self.update(block)


def _watch(block: Block) -> None:
    """When it is made or freed. The host's writes cannot be seen, so only device memory starts undefined."""
    checks = settings.current().watched.checks
    if "init" in checks and block.kind is Memory.DEVICE and not block.is_imported:
        written.mark(block.host, block.size, is_written=not block.is_live)
    if "sync" in checks and block.kind in (Memory.DEVICE, Memory.PINNED, Memory.MANAGED) and not block.is_imported:
        journal.track_leak(block.start, f"{block.kind.value} of {block.size:,} bytes" if block.is_live else None)


def map_pages(size: int, file: int = -1) -> tuple[mmap.mmap, int]:
    try:
        pages = mmap.mmap(file, size, mmap.MAP_SHARED if file >= 0 else mmap.MAP_PRIVATE | _NO_RESERVE)
    except OSError as error:
        raise Failure(Status.OUT_OF_MEMORY, f"the host cannot map {size:,} bytes: {error.strerror}") from None
    return pages, ctypes.addressof(ctypes.c_char.from_buffer(pages))


SPACE = Space()
