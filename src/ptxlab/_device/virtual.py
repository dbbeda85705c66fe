"""Virtual memory: reserved addresses, and the physical memory that is mapped into them.

Physical memory is a file, and a reservation has host pages of its own that those files are mapped over. So neighbours
on the device are neighbours on the host, and two mappings of the same memory see each other's writes.
"""

import ctypes
import itertools
import mmap
import os
from dataclasses import dataclass, field

from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.handles import Handle
from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind, map_pages
from ptxlab._device.status import Failure, Status, require
from ptxlab._engine.memory import Allocation
from ptxlab._isa.symbols import round_up

GRANULE = 2 << 20
NO_ACCESS, READ, READ_WRITE = 0, 1, 3
_FIXED = 0x10
_map = ctypes.CDLL(None).mmap
_map.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
_map.restype = ctypes.c_void_p
RESERVATIONS: list["Reservation"] = []


def require_whole_granules(**sizes: int) -> None:
    for name, size in sizes.items():
        require(size % GRANULE == 0, note=f"the {name} is {size:#x}, and must be a multiple of {GRANULE:#x}")


class PhysicalMemory(Handle):
    """It lasts while the program holds it, or has it mapped."""

    invalid = Status.INVALID_VALUE

    def __init__(self, device: CudaDevice, size: int, properties: bytes, file: int | None = None) -> None:
        """file: that of another process's."""
        require(device.used_bytes + size <= device.memory_bytes, Status.OUT_OF_MEMORY)
        super().__init__()
        self.device, self.size, self.properties = device, size, properties
        self.references, self.mappings = 1, 0
        self.file = os.memfd_create("ptxlab") if file is None else os.dup(file)
        os.ftruncate(self.file, size)
        device.used_bytes += size

    def free_if_unused(self) -> None:
        if not self.references and not self.mappings:
            self.close()
            os.close(self.file)
            self.device.used_bytes -= self.size


@dataclass
class MappedRange:
    start: int
    size: int
    memory: PhysicalMemory
    access: dict[int, int] = field(default_factory=dict)
    """By the ordinal of each device that has any."""


class _Closed(MemoryBlock):
    """It is there to be named in a fault."""

    def described(self, peers: int = -1) -> Allocation:
        return Allocation(self.start, self.size, False, self.name)


class Reservation:
    def __init__(self, size: int, alignment: int) -> None:
        self.start, self.size = round_up(SPACE.device_address(size + alignment), alignment), size
        self._pages, self._host = map_pages(size)
        self.ranges: list[MappedRange] = []
        self._blocks: list[MemoryBlock] = []
        self._publish()
        RESERVATIONS.append(self)

    @staticmethod
    def holding(address: int, size: int = 1) -> "Reservation":
        for each in RESERVATIONS:
            if each.start <= address and address + size <= each.start + each.size:
                return each
        raise Failure(Status.INVALID_VALUE, f"the {size:,} bytes at {address:#x} do not lie in one reservation")

    def overlapping(self, address: int, size: int = 1) -> list[MappedRange]:
        return [each for each in self.ranges if each.start < address + size and address < each.start + each.size]

    def covering(self, address: int, size: int) -> list[MappedRange]:
        found = self.overlapping(address, size)
        is_exact = found and found[0].start == address and found[-1].start + found[-1].size == address + size
        note = f"the {size:,} bytes at {address:#x} are not made of whole mappings"
        require(is_exact and sum(each.size for each in found) == size, note=note)
        return found

    def map(self, address: int, size: int, memory: PhysicalMemory) -> None:
        require(not self.overlapping(address, size), note=f"some of the {size:,} bytes at {address:#x} are mapped")
        self._cover(address, size, mmap.MAP_SHARED, memory.file)
        self.ranges = sorted([*self.ranges, MappedRange(address, size, memory)], key=lambda each: each.start)
        memory.mappings += 1
        self._publish()

    def unmap(self, address: int, size: int) -> None:
        for each in self.covering(address, size):
            self.ranges.remove(each)
            each.memory.mappings -= 1
            each.memory.free_if_unused()
        self._cover(address, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1)
        self._publish()

    def set_access(self, address: int, size: int, access: dict[int, int]) -> None:
        for each in self.covering(address, size):
            each.access = {ordinal: flags for ordinal, flags in (each.access | access).items() if flags}
        self._publish()

    def free(self) -> None:
        require(not self.ranges, note="the reservation still has memory mapped into it")
        self._withdraw()
        RESERVATIONS.remove(self)

    def _cover(self, address: int, size: int, flags: int, file: int) -> None:
        host = self._host + address - self.start
        is_done = _map(host, size, mmap.PROT_READ | mmap.PROT_WRITE, flags | _FIXED, file, 0) == host
        require(is_done, Status.OUT_OF_MEMORY, f"the host cannot map {size:,} bytes")

    def _withdraw(self) -> None:
        for block in self._blocks:
            SPACE.release(block)
            SPACE.dead.discard(block)
        self._blocks.clear()

    def _publish(self) -> None:
        """Neighbours with the same access are one block, since a copy or a tile may run across their seam."""
        self._withdraw()
        stretches: list[tuple[MappedRange | None, int]] = []
        end = self.start
        for each in self.ranges:
            stretches += [(None, each.start - end), (each, each.size)]
            end = each.start + each.size
        stretches.append((None, self.start + self.size - end))
        start = self.start
        for _, group in itertools.groupby((each for each in stretches if each[1]), lambda it: it[0] and it[0].access):
            ranges, sizes = zip(*group, strict=True)
            self._add_block(start, sum(sizes), ranges[0])
            start += sum(sizes)

    def _add_block(self, start: int, size: int, first: MappedRange | None) -> None:
        if first and first.access:
            block = MemoryBlock(MemoryKind.MAPPED, size, first.memory.device)
            block.start, block.host, block.storage = start, self._host + start - self.start, self._pages
            block.owners = sum(DEVICES[ordinal].granted_bit for ordinal in first.access)
            block.is_writable = READ_WRITE in first.access.values()
            SPACE.commit(block)
        else:
            name = "mapped memory that cuMemSetAccess has not opened" if first else "a reservation with nothing mapped"
            block = _Closed(MemoryKind.MAPPED, size, DEVICES[0], name=name)
            block.start = start
            SPACE.dead.add(block)
        self._blocks.append(block)
