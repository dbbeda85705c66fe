"""Allocating and freeing."""

from ptxlab._device import process
from ptxlab._device.memory import DEVICE_ADDRESSES, SPACE, MemoryBlock, MemoryKind
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Int, Word, export, object_at, put, words
from ptxlab._driver.threads import current, forbid_during_capture
from ptxlab._isa.symbols import round_up

_PITCH = 512
_ATTACH_GLOBAL, _ATTACH_HOST = 1, 2
_ALLOCATION_FLAGS, _REGISTRATION_FLAGS, _MAPPED, _READ_ONLY = 0x7, 0xF, 0x2, 0x8


def _allocate(kind: MemoryKind, size: int, flags: int = 0) -> int:
    context = current()
    forbid_during_capture()
    block = MemoryBlock(kind, size, context.device, context, flags)
    # PyTorch keeps its pinned memory until the process ends.
    block.is_collected = kind is MemoryKind.PINNED and "libtorch_cuda" in object_at(threads.local.thread.caller)
    return SPACE.allocate(block).start if size else 0


def _release(block: MemoryBlock) -> None:
    """Like NVIDIA's, it first waits for what may still use the memory."""
    if block.context:
        TIMELINE.wait_for_context(block.context, block)
    SPACE.release(block)


@export("cuMemAlloc_v2 cudaMalloc")
def allocate(result: Word, size: int) -> None:
    require(size or threads.local.thread.site.is_runtime)
    result.value = _allocate(MemoryKind.DEVICE, size)


@export("cudaMallocPitch")
def allocate_rows(result: Word, pitch: Word, width: int, height: int) -> None:
    allocate(result, round_up(width, _PITCH) * height)
    pitch.value = round_up(width, _PITCH)


@export("cuMemAllocPitch_v2")
def allocate_rows_of(result: Word, pitch: Word, width: int, height: int, element_bytes: U32) -> None:
    require(element_bytes in (4, 8, 16))
    allocate_rows(result, pitch, width, height)


@export("cudaMalloc3D")
def allocate_slices(result: int, extent: int) -> None:
    width, height, depth = words(extent, 3)
    pitched = words(result, 4)
    pitched[:] = (
        _allocate(MemoryKind.DEVICE, round_up(width, _PITCH) * height * depth),
        round_up(width, _PITCH),
        width,
        height,
    )


@export("cuMemAllocManaged cudaMallocManaged")
def allocate_managed(result: Word, size: int, flags: U32) -> None:
    require((size or threads.local.thread.site.is_runtime) and flags in (_ATTACH_GLOBAL, _ATTACH_HOST))
    result.value = _allocate(MemoryKind.MANAGED, size, flags)


@export("cuMemAllocHost_v2 cudaMallocHost", without="flags")
@export("cuMemHostAlloc cudaHostAlloc")
def allocate_pinned(result: Word, size: int, flags: U32) -> None:
    require(flags <= _ALLOCATION_FLAGS)
    result.value = _allocate(MemoryKind.PINNED, size, flags | _MAPPED)


def _prepare_to_free() -> None:
    """The driver finds the context by the address. `cudaFree(0)` is how programs make one."""
    thread = threads.local.thread
    if thread.site.is_runtime or thread.contexts:
        current()
    forbid_during_capture()


@export("cuMemFree_v2 cudaFree")
def free(address: int) -> None:
    _prepare_to_free()
    if address:
        block = SPACE.find(address)
        is_pooled = block and block.pool and block.kind is MemoryKind.PINNED
        _release(
            SPACE.to_free(address, *([MemoryKind.PINNED] if is_pooled else [MemoryKind.DEVICE, MemoryKind.MANAGED]))
        )


@export("cuMemFreeHost cudaFreeHost")
def free_pinned(address: int) -> None:
    _prepare_to_free()
    if address:
        _release(SPACE.to_free(address, MemoryKind.PINNED))


@export("cuMemHostRegister cuMemHostRegister_v2 cudaHostRegister")
def register(address: int, size: int, flags: U32) -> None:
    context = current()
    forbid_during_capture()
    require(address and size and flags <= _REGISTRATION_FLAGS and address not in DEVICE_ADDRESSES)
    if taken := SPACE.live.overlapping(address, size):
        is_registered = taken.kind is MemoryKind.REGISTERED
        raise Failure(Status.HOST_MEMORY_ALREADY_REGISTERED if is_registered else Status.INVALID_VALUE)
    access = "r" if flags & _READ_ONLY else "rw"
    require(
        process.allows(address, size, access), note=f"the {size:,} bytes at {address:#x} are not all mapped '{access}'"
    )
    block = MemoryBlock(MemoryKind.REGISTERED, size, context.device, context, flags | _MAPPED)
    block.start = block.host = address
    block.is_writable = not flags & _READ_ONLY
    SPACE.commit(block)


@export("cuMemHostUnregister cudaHostUnregister")
def unregister(address: int) -> None:
    current()
    forbid_during_capture()
    require(address)
    if not (block := SPACE.find(address)):
        raise Failure(Status.HOST_MEMORY_NOT_REGISTERED)
    require(block.kind is MemoryKind.REGISTERED and block.start == address)
    _release(block)


def _host_block(address: int) -> MemoryBlock:
    current()
    block = SPACE.find(address)
    if not block or not block.is_on_host:
        raise Failure(Status.INVALID_VALUE)
    return block


@export("cuMemHostGetDevicePointer_v2 cudaHostGetDevicePointer")
def device_pointer(result: Word, address: int, flags: U32) -> None:
    require(_host_block(address) and not flags)
    result.value = address


@export("cuMemHostGetFlags cudaHostGetFlags")
def host_flags(result: Int, address: int) -> None:
    result.value = _host_block(address).flags


@export("cuMemGetInfo_v2 cudaMemGetInfo")
def usage(free: Word | None, total: Word | None) -> None:
    device = current().device
    put(free, device.memory_bytes - device.used_bytes)
    put(total, device.memory_bytes)


@export("cuMemGetAddressRange_v2")
def address_range(start: Word | None, size: Word | None, address: int) -> None:
    current()
    if not (block := SPACE.find(address)):
        raise Failure(Status.NOT_FOUND)
    put(start, block.start)
    put(size, block.size)
