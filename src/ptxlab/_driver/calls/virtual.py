"""Virtual memory."""

import ctypes
import os

from ptxlab._device import pools
from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.status import Status, require, unsupported
from ptxlab._device.timeline import TIMELINE
from ptxlab._device.virtual import (
    GRANULE,
    NO_ACCESS,
    READ,
    READ_WRITE,
    MappedRange,
    PhysicalMemory,
    Reservation,
    require_whole_granules,
)
from ptxlab._driver import threads
from ptxlab._driver.abi import I32, U32, Int, Word, array, export, laid_out, write_bytes
from ptxlab._driver.calls.pools import PoolAccess
from ptxlab._engine import native

_DESCRIPTOR = 1
"""The one kind of handle that can go to another process."""
_MOST_RESERVED = 1 << 42


@laid_out
class _Wanted(ctypes.Structure):
    type: U32
    shared_as: U32
    location: U32
    number: I32
    for_windows: int
    flags: int

    def device(self) -> CudaDevice:
        require(self.type == pools.PINNED)
        if self.location != pools.ON_DEVICE or self.shared_as > _DESCRIPTOR:
            raise unsupported("physical memory outside a device, or with a handle that is no file descriptor")
        return CudaDevice.find(self.number)


@export("cuMemGetAllocationGranularity")
def granularity(result: Word, wanted: _Wanted, option: U32) -> None:
    require(option <= 1)
    result.value = GRANULE


@export("cuMemAddressReserve")
def reserve(result: Word, size: int, alignment: int, wish: int, flags: int) -> None:
    require(size and not flags and not alignment & alignment - 1)
    require_whole_granules(size=size)
    require(max(size, alignment) <= _MOST_RESERVED, Status.OUT_OF_MEMORY)
    result.value = Reservation(size, max(alignment, GRANULE)).start


@export("cuMemAddressFree")
def free(address: int, size: int) -> None:
    reservation = Reservation.holding(address, size)
    require(reservation.size == size, note=f"the reservation has {reservation.size:,} bytes, not {size:,}")
    reservation.free()


@export("cuMemCreate")
def create(result: Word, size: int, wanted: _Wanted, flags: int) -> None:
    require(size and not flags)
    require_whole_granules(size=size)
    result.value = PhysicalMemory(wanted.device(), size, bytes(wanted)).handle


@export("cuMemRelease")
def release(memory: PhysicalMemory) -> None:
    require(memory.references, note="the handle has been released already")
    memory.references -= 1
    memory.free_if_unused()


@export("cuMemGetAllocationPropertiesFromHandle")
def properties(result: int, memory: PhysicalMemory) -> None:
    write_bytes(result, memory.properties)


@export("cuMemMap")
def map_memory(address: int, size: int, offset: int, memory: PhysicalMemory, flags: int) -> None:
    require(memory.references and not flags)
    require(not offset, Status.NOT_SUPPORTED, "the offset must be 0")
    require_whole_granules(address=address, size=size)
    require(0 < size <= memory.size, note=f"the memory has {memory.size:,} bytes, and {size:,} are to be mapped")
    Reservation.holding(address, size).map(address, size, memory)


@export("cuMemUnmap")
def unmap(address: int, size: int) -> None:
    TIMELINE.wait_for_devices(threads.any_context(), set(DEVICES))
    Reservation.holding(address, size).unmap(address, size)


@export("cuMemSetAccess")
def set_access(address: int, size: int, given: int, count: int) -> None:
    access = {}
    for each in array(PoolAccess, given, count):
        require(each.flags in (NO_ACCESS, READ, READ_WRITE))
        access[CudaDevice.find(each.number).ordinal] = each.flags
    require(access)
    Reservation.holding(address, size).set_access(address, size, access)


def _mapped_at(address: int) -> MappedRange:
    found = Reservation.holding(address).overlapping(address)
    require(found, note=f"nothing is mapped at {address:#x}")
    return found[0]


@export("cuMemGetAccess")
def get_access(result: Word, location: int, address: int) -> None:
    result.value = _mapped_at(address).access.get(array(Int, location, 2)[1], NO_ACCESS)


@export("cuMemRetainAllocationHandle")
def retain(result: Word, address: int) -> None:
    memory = _mapped_at(address).memory
    memory.references += 1
    result.value = memory.handle


@export("cuMemExportToShareableHandle")
def share(result: Int, memory: PhysicalMemory, kind: U32, flags: int) -> None:
    is_shareable = _Wanted.from_buffer_copy(memory.properties).shared_as == _DESCRIPTOR
    require(kind == _DESCRIPTOR and is_shareable and not flags, note="the memory was not made for that kind of handle")
    native.library().ptxlab_share_memory()
    result.value = os.dup(memory.file)


@export("cuMemImportFromShareableHandle")
def open_shared(result: Word, file: int, kind: U32) -> None:
    require(kind == _DESCRIPTOR)
    native.library().ptxlab_share_memory()
    path = f"/proc/self/fd/{file}"
    require(os.path.exists(path) and "memfd:ptxlab" in os.readlink(path), note=f"{file} is no descriptor of GPU memory")
    device = threads.current_device()
    wanted = _Wanted(pools.PINNED, _DESCRIPTOR, pools.ON_DEVICE, device.ordinal)
    result.value = PhysicalMemory(device, os.fstat(file).st_size, bytes(wanted), file).handle
