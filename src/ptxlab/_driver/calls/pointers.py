"""What is known about an address."""

import struct

from ptxlab._device.memory import DEVICE_ADDRESSES, SPACE, MemoryBlock, MemoryKind
from ptxlab._device.status import Failure, Status, require
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Int, array, export, words, write_bytes

_UNREGISTERED, _HOST, _DEVICE, _MANAGED = range(4)
_DEVICE_POINTER, _HOST_POINTER, _SYNC_MEMOPS, _ORDINAL = 3, 4, 6, 9
_NO_DEVICE = -2
# By CUpointer_attribute. Where the reference says "boolean", programs pass one byte or four zeroed ones.
_FORMATS = dict(enumerate("Q I Q Q - ? Q ? i ? Q Q ? I ? I Q Q Q Q ? i".split(), start=1))


def _is_reachable(block: MemoryBlock) -> bool:
    contexts = threads.local.thread.contexts
    return bool(not block.owners or not contexts or block.owners & contexts[-1].reachable)


def _attributes(address: int, block: MemoryBlock | None) -> dict[int, int]:
    """The rest are 0."""
    if not block:
        return {_HOST_POINTER: 0 if address in DEVICE_ADDRESSES else address, _ORDINAL: _NO_DEVICE}
    return {
        1: block.context.handle if block.context else 0,
        2: _HOST if block.is_on_host else _DEVICE,
        _DEVICE_POINTER: address if _is_reachable(block) else 0,
        _HOST_POINTER: address if block.is_on_host or block.is_managed else 0,
        _SYNC_MEMOPS: block.notes.get(_SYNC_MEMOPS, block.is_managed),
        7: block.id,
        8: block.is_managed,
        _ORDINAL: block.device.ordinal,
        10: block.kind is MemoryKind.DEVICE and not block.pool,  # can be shared with another process
        11: block.start,
        12: block.size,
        13: True,  # mapped
        16: 3 if block.is_writable else 1,  # access
        17: block.pool.handle if block.pool else 0,
        18: block.size,
        19: block.start,
        20: block.id,
        22: -1,  # locality domain
    }


def _write(result: int, number: int, values: dict[int, int]) -> None:
    require(_FORMATS.get(number, "-") != "-")
    write_bytes(result, struct.pack(_FORMATS[number], values.get(number, 0)))


@export("cuPointerGetAttribute")
def attribute(result: int, number: U32, address: int) -> None:
    values = _attributes(address, block := SPACE.find(address))
    if not block:
        # Triton asks this of each tensor, and without a GPU those are in host memory.
        require(number == _DEVICE_POINTER and values[_HOST_POINTER] and not SPACE.dead.overlapping(address))
        require(not SPACE.is_host_memory_refused)
        values[_DEVICE_POINTER], SPACE.has_offered_host_memory = address, True
    elif number == _DEVICE_POINTER and not values[number]:
        # Triton only guesses that it is a CPU tensor.
        raise Failure(Status.INVALID_VALUE, f"{address:#x} is in {block.described(threads.current().reachable).name}")
    require(number != _HOST_POINTER or values[number])
    _write(result, number, values)


@export("cuPointerGetAttributes")
def attributes(count: U32, numbers: int, results: int, address: int) -> None:
    values = _attributes(address, SPACE.find(address))
    for number, result in zip(array(Int, numbers, count), words(results, count), strict=True):
        _write(result, number, values)


@export("cuPointerSetAttribute")
def set_attribute(value: Int, number: U32, address: int) -> None:
    if number != _SYNC_MEMOPS or not (block := SPACE.find(address)):
        raise Failure(Status.INVALID_VALUE)
    block.notes[_SYNC_MEMOPS] = bool(value.value & 0xFF)


@export("cudaPointerGetAttributes")
def summary(result: int, address: int) -> None:
    """Only the fields that every version of the struct has."""
    values = _attributes(address, block := SPACE.find(address))
    kind = _UNREGISTERED if not block else _MANAGED if block.is_managed else values[2]
    write_bytes(
        result, struct.pack("iiQQ", kind, values[_ORDINAL], values.get(_DEVICE_POINTER, 0), values[_HOST_POINTER])
    )
