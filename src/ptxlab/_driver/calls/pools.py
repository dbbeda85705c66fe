"""Allocation in stream order."""

import ctypes

from ptxlab._device import pools
from ptxlab._device.devices import CudaDevice
from ptxlab._device.graphs import Allocate, Allocated, Free
from ptxlab._device.memory import SPACE, MemoryKind
from ptxlab._device.pools import ON_DEVICE, PINNED, Pool, location_in
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._device.streams import Stream
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver.abi import I32, U32, Int, Word, array, at, export, laid_out
from ptxlab._driver.threads import forbid_during_capture

_RESERVED, _PEAK_RESERVED, _USED, _PEAK_USED = range(5, 9)
_TYPE, _HANDLE_TYPES, _LOCATION_NUMBER, _LOCATION_KIND, _MOST_BYTES, _CAN_DECOMPRESS = range(9, 15)
_WIDE = (pools.THRESHOLD, _RESERVED, _PEAK_RESERVED, _USED, _PEAK_USED, _MOST_BYTES)
_GRAPH_ATTRIBUTES = (_RESERVED, _PEAK_RESERVED) * 2
"""What graphs have freed stays mapped to them, and so counts as used, until it is trimmed."""


@laid_out
class Properties(ctypes.Structure):
    type: U32
    handle_types: U32
    location: int
    security: int
    most_bytes: int
    reserved: ctypes.c_uint64 * 7  # type: ignore[valid-type]


@laid_out
class PoolAccess(ctypes.Structure):
    kind: I32
    number: I32
    flags: U32


@export("cuMemPoolCreate cudaMemPoolCreate")
def create(result: Word, properties: Properties) -> None:
    if properties.handle_types:
        raise unsupported("pools that are shared between processes")
    result.value = Pool(location_in(properties.location), properties.type, properties.most_bytes).handle


@export("cuMemPoolDestroy cudaMemPoolDestroy")
def destroy(pool: Pool) -> None:
    require(pool is not pools.default_pool(pool.location, pool.type))
    if pools.CHOSEN.get((pool.location, pool.type)) is pool:
        del pools.CHOSEN[pool.location, pool.type]
    pool.close()


@export("cuDeviceGetDefaultMemPool cudaDeviceGetDefaultMemPool")
def default_of_device(result: Word, device: CudaDevice) -> None:
    result.value = pools.default_pool((ON_DEVICE, device.ordinal), PINNED).handle


@export("cuDeviceGetMemPool cudaDeviceGetMemPool")
def current_of_device(result: Word, device: CudaDevice) -> None:
    result.value = pools.current_pool((ON_DEVICE, device.ordinal), PINNED).handle


@export("cuDeviceSetMemPool cudaDeviceSetMemPool")
def choose_for_device(device: CudaDevice, pool: Pool) -> None:
    choose(Word(ON_DEVICE | device.ordinal << 32), PINNED, pool)


@export("cuMemGetDefaultMemPool cudaMemGetDefaultMemPool")
def default(result: Word, location: Word, type: U32) -> None:
    result.value = pools.default_pool(location_in(location.value), type).handle


@export("cuMemGetMemPool cudaMemGetMemPool")
def current(result: Word, location: Word, type: U32) -> None:
    result.value = pools.current_pool(location_in(location.value), type).handle


@export("cuMemSetMemPool cudaMemSetMemPool")
def choose(location: Word, type: U32, pool: Pool) -> None:
    require((pool.location, pool.type) == (location_in(location.value), type))
    pools.CHOSEN[pool.location, pool.type] = pool


@export("cuMemPoolTrimTo cudaMemPoolTrimTo")
def trim(pool: Pool, kept_bytes: int) -> None:
    forbid_during_capture()
    pool.trim(kept_bytes)


@export("cuDeviceGraphMemTrim cudaDeviceGraphMemTrim")
def trim_for_graphs(device: CudaDevice) -> None:
    pools.graph_pool(device).trim(0)


@export("cuMemPoolGetAttribute cudaMemPoolGetAttribute")
def attribute(pool: Pool, number: U32, result: int) -> None:
    values = {
        **pool.policies,
        _RESERVED: pool.reserved,
        _PEAK_RESERVED: pool.peak_reserved,
        _USED: pool.used,
        _PEAK_USED: pool.peak_used,
        _TYPE: pool.type,
        _HANDLE_TYPES: 0,
        _LOCATION_KIND: pool.location[0],
        _LOCATION_NUMBER: pool.location[1],
        _MOST_BYTES: pool.most_bytes,
        _CAN_DECOMPRESS: False,
    }
    require(number in values)
    at(Word if number in _WIDE else Int, result).value = values[number]


@export("cuMemPoolSetAttribute cudaMemPoolSetAttribute")
def set_attribute(pool: Pool, number: U32, address: int) -> None:
    value = at(Word if number in _WIDE else Int, address).value
    require(number in pool.policies or (number in (_PEAK_RESERVED, _PEAK_USED) and not value))
    if number == _PEAK_RESERVED:
        pool.peak_reserved = pool.reserved
    elif number == _PEAK_USED:
        pool.peak_used = pool.used
    else:
        pool.set_policy(number, value)


@export("cuDeviceGetGraphMemAttribute cudaDeviceGetGraphMemAttribute")
def graph_attribute(device: CudaDevice, number: U32, result: int) -> None:
    require(number < len(_GRAPH_ATTRIBUTES))
    attribute(pools.graph_pool(device), _GRAPH_ATTRIBUTES[number], result)


@export("cuDeviceSetGraphMemAttribute cudaDeviceSetGraphMemAttribute")
def set_graph_attribute(device: CudaDevice, number: U32, address: int) -> None:
    require(number < len(_GRAPH_ATTRIBUTES))
    set_attribute(pools.graph_pool(device), _GRAPH_ATTRIBUTES[number], address)


@export("cuMemPoolSetAccess cudaMemPoolSetAccess")
def set_access(pool: Pool, accesses: int, count: int) -> None:
    for access in array(PoolAccess, accesses, count):
        pool.set_access(location_in(access.kind | access.number << 32), access.flags)


@export("cuMemPoolGetAccess cudaMemPoolGetAccess")
def get_access(result: Int, pool: Pool, location: Word) -> None:
    result.value = pool.access.get(location_in(location.value), 0)


@export("cuMemAllocAsync cudaMallocAsync")
def allocate(result: Word, size: int, stream: Stream) -> None:
    allocate_from(result, size, pools.current_pool((ON_DEVICE, stream.context.device.ordinal), PINNED), stream)


@export("cuMemAllocFromPoolAsync cudaMallocFromPoolAsync")
def allocate_from(result: Word, size: int, pool: Pool, stream: Stream) -> None:
    if not size:
        result.value = 0
    elif not stream.capture:
        forbid_during_capture()
        block = pool.block(size, is_planned=False)
        if TIMELINE.is_race_checked:
            stream.submit(Allocated(block))
        result.value = block.start
    else:
        require(pool.kind is MemoryKind.DEVICE, Status.CAPTURE_UNSUPPORTED)
        block = pools.graph_pool(pool.device).block(size, is_planned=True)
        block.owners = pool.owners
        stream.enqueue(Allocate(block))
        result.value = block.start


@export("cuMemFreeAsync cudaFreeAsync")
def free(address: int, stream: Stream) -> None:
    if address:
        is_later = bool(stream.capture or stream.pending())
        block = SPACE.to_free(address, MemoryKind.DEVICE, MemoryKind.MANAGED, MemoryKind.PINNED, or_planned=is_later)
        require(block.is_planned or not stream.capture, note="a graph can free only what a graph has allocated")
        if not block.pool and block.kind is not MemoryKind.DEVICE:
            status = Status.NOT_SUPPORTED if block.is_managed else Status.INVALID_VALUE
            raise Failure(status, f"{block.label()} is not from a pool, so it cannot be freed in a stream")
        if not stream.capture:
            forbid_during_capture()
            block.count_as(is_used=False)
        stream.enqueue(Free(block))
