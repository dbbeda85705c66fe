"""The one address space of all devices.

Device memory has addresses of its own, far from anything that the host maps. So the host crashes on a device pointer
as it does with a real GPU, wide gaps between allocations cost nothing, and a freed address is not used again.
"""

import collections
import ctypes
import enum
import itertools
import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from ptxlab._device import journal, process
from ptxlab._device.contexts import CudaContext
from ptxlab._device.devices import CudaDevice
from ptxlab._device.handles import Handle
from ptxlab._device.locking import LOCK
from ptxlab._device.ordered import OrderedBlocks
from ptxlab._device.origins import CallOrigin
from ptxlab._device.status import Failure, Status, require
from ptxlab._engine.faults import relative
from ptxlab._engine.memory import Allocation, Buffer, Grants
from ptxlab._engine.native import C, packer
from ptxlab._isa.symbols import round_up

DEVICE_ADDRESSES = range(0x2000_0000_0000, 0x4000_0000_0000)
_GAP = 1 << 20
_REMEMBERED = 8192
"""Freed blocks. Those in host memory keep their addresses for that long."""
_LARGEST_HOST_BLOCK = 1 << 40
_NO_RESERVE = 0x4000
_ENTRY = packer(C.Allocation)
_ids = itertools.count(1)
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class MemoryKind(enum.StrEnum):
    DEVICE = "device memory"
    PINNED = "pinned host memory"
    MANAGED = "managed memory"
    REGISTERED = "registered host memory"
    MAPPED = "mapped memory"
    VARIABLE = "a module's variable"
    IMAGE_OBJECTS = "the table of texture and surface objects"


POOL_GRAIN = 32 << 20
"""Bytes by which a GPU's pool grows and shrinks."""


class Account(Handle):
    """Of the memory that a pool has handed out, and of what it would keep after that is freed."""

    used = peak_used = reserved = peak_reserved = 0

    def account(self, change: int) -> None:
        self.used += change
        self.reserved = max(self.reserved, round_up(self.used, POOL_GRAIN))
        self.peak_used, self.peak_reserved = max(self.peak_used, self.used), max(self.peak_reserved, self.reserved)

    def trim(self, kept_bytes: int) -> None:
        self.reserved = round_up(max(self.used, min(self.reserved, kept_bytes)), POOL_GRAIN)


class MemoryBlock:
    start = host = 0
    """Its address for the program, and where its bytes are."""
    storage: Any = None
    pool: Account | None = None
    origin: CallOrigin | None = None
    """Under the race check."""
    regions: "dict[int, int] | None" = None
    """If the program has declared it a pool of its own: the size of each part that may be used, by its start."""
    owners = 0
    """A device's `bit`, or the `granted_bit` of each that it is open to, or 0 for all."""
    is_writable = True
    is_live = _is_counted = False
    is_imported = is_exported = False
    """From another process, and to one."""
    is_collected = False
    """Its owner frees it by itself, so it is no leak."""
    is_planned = False
    """A graph allocates it, at the same address on each launch."""
    graphs: tuple[Handle, ...] = ()
    """That one, and then those that free it."""

    def __init__(
        self,
        kind: MemoryKind,
        size: int,
        device: CudaDevice,
        context: CudaContext | None = None,
        flags: int = 0,
        name: str = "",
    ) -> None:
        self.kind, self.size, self.device, self.context, self.flags = kind, size, device, context, flags
        self.name, self.id = name or kind.value, next(_ids)
        self.notes: dict[object, Any] = {}
        """What a program has set and can ask for again."""

    @property
    def is_managed(self) -> bool:
        return self.kind is MemoryKind.MANAGED or (self.kind is MemoryKind.VARIABLE and not self.context)

    @property
    def is_on_host(self) -> bool:
        return self.kind in (MemoryKind.PINNED, MemoryKind.REGISTERED)

    @property
    def is_seen_by_host(self) -> bool:
        """Whether something other than this process's operations can read and write it."""
        return self.is_on_host or self.is_managed or self.is_imported or self.is_exported

    def count_as(self, is_used: bool) -> None:
        """In the accounts of its device and pool. What is freed in a stream leaves them at once, before its turn."""
        if is_used == self._is_counted:
            return
        self._is_counted, change = is_used, self.size if is_used else -self.size
        if self.kind is MemoryKind.DEVICE:
            self.device.used_bytes += change
        if self.pool:
            self.pool.account(change)

    def listed_regions(self) -> list[tuple[int, int]]:
        end = self.start + self.size
        return sorted((start, min(size, end - start)) for start, size in (self.regions or {}).items())

    def label(self) -> str:
        return self.name

    def described(self, peers: int = -1) -> Allocation:
        name = self.label() if self.is_live else f"freed {self.label().removeprefix('the ')}"
        if self.is_live and self.owners and not self.owners & peers:
            opener = "cudaMemPoolSetAccess" if self.pool else "cuMemSetAccess"
            reason = f"which {opener} has not opened to this one"
            reason = "to which peer access is not enabled" if self.owners & self.device.bit else reason
            name += f" of GPU {self.device.ordinal}, {reason}"
        return Allocation(self.start, self.size, self.is_writable, name, not self.is_live)


class MemoryObserver(Protocol):
    def allocated(self, block: MemoryBlock) -> None: ...

    def released(self, block: MemoryBlock) -> None: ...

    def forget(self, start: int, size: int) -> None:
        """Of memory that is reused by means that it cannot see."""


class AddressSpace:
    def __init__(self) -> None:
        self.observer: MemoryObserver | None = None
        self.live, self.dead = OrderedBlocks[MemoryBlock](_ENTRY.size), OrderedBlocks[MemoryBlock]()
        self._deaths = collections.deque[MemoryBlock]()
        self._cursor, self._has_wrapped = DEVICE_ADDRESSES.start, False
        self._frozen_table = b""
        self.has_offered_host_memory = False
        """The program asked for a device pointer to its own memory, and was given one."""
        self.is_host_memory_refused = False
        """The program has device memory for its tensors, so a CPU tensor is as wrong as on a GPU."""
        self.postponed = collections.deque[Callable[[], None]]()
        """Frees that were asked for where no lock could be taken. The next call does them."""
        self.arenas: set[MemoryBlock] = set()
        """The blocks that have regions."""
        self._launches = 0
        self._doomed: list[Any] = []
        """Storage that was freed while a kernel might still reach it."""

    def do_postponed(self) -> None:
        while self.postponed:
            self.postponed.popleft()()

    def allocate(self, block: MemoryBlock) -> MemoryBlock:
        self.commit(self.place(block))
        return block

    def place(self, block: MemoryBlock) -> MemoryBlock:
        """Gives it an address."""
        if block.kind is MemoryKind.DEVICE:
            require(block.size <= block.device.memory_bytes, Status.OUT_OF_MEMORY)
            block.start, block.owners = self.device_address(block.size), block.owners or block.device.bit
        else:
            require(block.size <= _LARGEST_HOST_BLOCK, Status.OUT_OF_MEMORY)
            block.storage, block.start = map_pages(block.size + mmap.PAGESIZE)
            block.host = block.start
        if block.is_planned:
            self.dead.add(block)
        return block

    def device_address(self, size: int) -> int:
        span = round_up(size, _GAP) + 2 * _GAP
        while True:
            if self._cursor + span >= DEVICE_ADDRESSES.stop:
                self._cursor, self._has_wrapped = DEVICE_ADDRESSES.start, True
            start = self._cursor
            taken = self._has_wrapped and (self.live.overlapping(start, span) or self.dead.overlapping(start, span))
            if not taken:
                self._cursor += span
                return start + _GAP
            self._cursor = round_up(taken.start + taken.size, _GAP)

    def commit(self, block: MemoryBlock) -> None:
        is_written = block.storage is not None
        if block.kind is MemoryKind.DEVICE:
            require(block.device.used_bytes + block.size <= block.device.memory_bytes, Status.OUT_OF_MEMORY)
            if not is_written:
                block.storage, block.host = _fresh_memory(block.size)
        block.is_live = True
        block.count_as(is_used=True)
        _tell_checks(block, is_written)
        if self.observer:
            self.observer.allocated(block)
        if block.is_planned:
            self.dead.discard(block)
        self.live.add(block, _entry(block))
        self._frozen_table = b""

    def update(self, block: MemoryBlock) -> None:
        if self.live.discard(block):
            self.live.add(block, _entry(block))
        self._frozen_table = b""

    def release(self, block: MemoryBlock, keeps_history: bool = False) -> None:
        if not self.live.discard(block):
            return
        self._frozen_table = b""
        block.is_live = False
        self.arenas.discard(block)
        block.count_as(is_used=False)
        _tell_checks(block, is_written=True)
        if self.observer and not keeps_history:
            self.observer.released(block)
        if self._launches:
            self._doomed.append(block.storage)
        if block.kind in (MemoryKind.REGISTERED, MemoryKind.MAPPED, MemoryKind.VARIABLE):
            return
        if block.kind is MemoryKind.DEVICE:
            block.storage = None
            block.notes.clear()
        elif not block.is_planned:
            block.storage.madvise(mmap.MADV_DONTNEED)
            if not self._launches:
                _protect(block.start, block.size, 0)
        self.dead.add(block)
        if not block.is_planned:
            self._deaths.append(block)
        if len(self._deaths) > _REMEMBERED:
            self.dead.discard(self._deaths.popleft())

    def release_all(self, context: CudaContext) -> None:
        for block in [block for block in self.live if block.context is context]:
            self.release(block)

    def find(self, address: int, or_planned: bool = False) -> MemoryBlock | None:
        if (block := self.live.overlapping(address)) or not or_planned:
            return block
        return block if (block := self.dead.overlapping(address)) and block.is_planned else None

    def to_free(self, address: int, *kinds: MemoryKind, or_planned: bool = False) -> MemoryBlock:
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
        if block and address + size <= block.start + block.size:
            return block.host + address - block.start
        if block := block or self.dead.overlapping(address):
            problem = "use after free" if block.described().is_freed else "out of bounds"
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
        block = self.find(address)
        if block and block.regions is not None:
            name = "a region of the program's own pool"
            return [Allocation(*each, block.is_writable, name) for each in block.listed_regions()]
        return [block.described(peers) for block in self.live.around(address) + self.dead.around(address)]

    def table(self) -> bytes:
        """What kernels check their accesses against. It is the same object for as long as nothing changes."""
        self._frozen_table = self._frozen_table or (self._with_regions() if self.arenas else self.live.table())
        return self._frozen_table

    @contextmanager
    def granted(self, peers: int, may_use_host: bool) -> Iterator[Grants]:
        """For the length of a launch, which does not hold the lock."""
        with LOCK:
            table = self.table()
            self._launches += 1
        try:
            yield Grants(table, peers, lambda address: self.near(address, peers), may_use_host)
        finally:
            with LOCK:
                self._launches -= 1
                if not self._launches:
                    self._doomed.clear()

    def _with_regions(self) -> bytes:
        table = bytearray(self.live.table())
        for block in sorted(self.arenas, key=lambda each: -each.start):
            at, delta = self.live.rank(block) * _ENTRY.size, block.host - block.start
            rest = block.is_writable, delta % (1 << 64), block.owners
            table[at : at + _ENTRY.size] = b"".join(_ENTRY.pack(*each, *rest) for each in block.listed_regions())
        return bytes(table)

    def export(self, block: MemoryBlock, storage: object, host: int) -> None:
        ctypes.memmove(host, block.host, block.size)
        # Another process may write it from now on.
        _mark(block, is_written=True)
        if self._launches:
            self._doomed.append(block.storage)
        block.storage, block.host, block.is_exported = storage, host, True
        self.update(block)


def _entry(block: MemoryBlock) -> bytes:
    """In the table that kernels check their accesses against."""
    return _ENTRY.pack(block.start, block.size, block.is_writable, (block.host - block.start) % (1 << 64), block.owners)


def _fresh_memory(size: int) -> tuple[object, int]:
    if size >= _GAP:
        return map_pages(size)
    buffer = Buffer(size)
    return buffer, buffer.address


def _mark(block: MemoryBlock, is_written: bool) -> None:
    if "init" in block.device.watched.checks:
        from ptxlab._tools import written

        written.mark(block.host, block.size, is_written)


def _tell_checks(block: MemoryBlock, is_written: bool) -> None:
    """When it is made or freed. The host's writes cannot be seen, so only device memory starts undefined."""
    if not block.device.watched.checks or block.is_imported:
        return
    if block.kind is MemoryKind.DEVICE:
        _mark(block, is_written)
    can_leak = block.kind in (MemoryKind.DEVICE, MemoryKind.PINNED, MemoryKind.MANAGED) and not block.is_collected
    if can_leak and "sync" in block.device.watched.checks:
        journal.track_leak(block.start, f"{block.kind.value} of {block.size:,} bytes" if block.is_live else None)


def map_pages(size: int, file: int = -1) -> tuple[mmap.mmap, int]:
    try:
        pages = mmap.mmap(file, size, mmap.MAP_SHARED if file >= 0 else mmap.MAP_PRIVATE | _NO_RESERVE)
    except OSError as error:
        raise Failure(Status.OUT_OF_MEMORY, f"the host cannot map {size:,} bytes: {error.strerror}") from None
    return pages, ctypes.addressof(ctypes.c_char.from_buffer(pages))


SPACE = AddressSpace()
