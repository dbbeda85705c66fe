"""NVTX's memory API, by which a program says which parts of a pool of its own are in use. Those get exact bounds."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE, MemoryBlock
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver.abi import U32, Word, laid_out

_MEMORY_MODULE, _SUB_ALLOCATOR, _VIRTUAL_ADDRESS = 1, 1, 1
_Slot = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64)
_heaps: dict[int, tuple[MemoryBlock, int]] = {}
"""Each with its size, by its start, which is also its handle. So is a region's."""


@laid_out
class _Extension(ctypes.Structure):
    versions: U32
    identity: U32
    segment_count: int
    segments: int


@laid_out
class _SlotTable(ctypes.Structure):
    number: int
    count: int
    slots: int


@laid_out
class _HeapDescription(ctypes.Structure):
    header: int
    usage: U32
    type: U32
    extent_bytes: int
    extent: int


@laid_out
class _NewRegions(ctypes.Structure):
    header: U32
    type: U32
    heap: int
    count: int
    step: int
    extents: int
    handles: int


@laid_out
class _OldRegions(ctypes.Structure):
    header: U32
    type: U32
    count: int
    step: int
    items: int


def _extent(address: int) -> tuple[int, int]:
    size, start = (Word * 2).from_address(address)
    return start, size


def _changing(address: int) -> dict[int, int]:
    """The regions of the pool that has an address. Work that was submitted before still has the old ones."""
    block = SPACE.find(address)
    if not block or block.regions is None:
        return {}
    TIMELINE.catch_up()
    SPACE.update(block)
    return block.regions


def _register_heap(address: int) -> int:
    given = _HeapDescription.from_address(address)
    if (given.usage, given.type) != (_SUB_ALLOCATOR, _VIRTUAL_ADDRESS):
        return 0
    start, size = _extent(given.extent)
    if not (block := SPACE.find(start)):
        return 0
    if block.regions is None:
        block.regions = {block.start: block.size}
        SPACE.arenas.add(block)
    # What lies round the heap stays in use.
    regions = _changing(start)
    for first, length in list(regions.items()):
        if first <= start < first + length:
            del regions[first]
            rest = {first: start - first, start + size: first + length - start - size}
            regions |= {at: each for at, each in rest.items() if each > 0}
    _heaps[start] = block, size
    return start


def _reset_heap(start: int) -> None:
    if start in _heaps:
        regions = _changing(start)
        for first in [each for each in regions if 0 <= each - start < _heaps[start][1]]:
            del regions[first]


def _unregister_heap(start: int) -> None:
    _reset_heap(start)
    if heap := _heaps.pop(start, None):
        block, size = heap
        _changing(start)[start] = size
        if all(each is not block for each, _ in _heaps.values()):
            block.regions = None
            SPACE.arenas.discard(block)


def _register_regions(address: int) -> None:
    given = _NewRegions.from_address(address)
    for index in range(given.count if given.type == _VIRTUAL_ADDRESS else 0):
        start, size = _extent(given.extents + index * given.step)
        _changing(start)[start] = size
        if given.handles:
            Word.from_address(given.handles + 8 * index).value = start


def _resize_regions(address: int) -> None:
    given = _OldRegions.from_address(address)
    for index in range(given.count):
        start, size = _extent(given.items + index * given.step)
        _changing(start)[start] = size


def _unregister_regions(address: int) -> None:
    given = _OldRegions.from_address(address)
    for index in range(given.count):
        start = Word.from_address(given.items + index * given.step).value
        _changing(start).pop(start, None)


def _slot(function: Callable[[int], int | None]) -> Any:
    def call(domain: int, argument: int) -> int:
        with LOCK:
            return (argument and function(argument)) or 0

    return _Slot(call)


@functools.cache
def _slots() -> list[Any]:
    """In NVTX's order. Names and permissions follow, which are left out."""
    functions = _register_heap, _unregister_heap, _reset_heap, _register_regions, _resize_regions, _unregister_regions
    return [*map(_slot, functions)]


def attach(call: bytes) -> int:
    """NVTX calls this once for each of its extensions that the program uses."""
    extension = _Extension.from_address(Word.from_buffer_copy(call).value)
    if extension.identity & 0xFFFF == _MEMORY_MODULE and extension.segment_count:
        table = _SlotTable.from_address(extension.segments)
        for index, slot in enumerate(_slots()[: table.count]):
            Word.from_address(table.slots + 8 * index).value = ctypes.cast(slot, ctypes.c_void_p).value or 0
    return 1
