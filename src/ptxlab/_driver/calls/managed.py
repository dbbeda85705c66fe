"""Advice about managed memory. It moves nothing, since all memory is the host's, but programs can ask for it again."""

import mmap

from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.memory import SPACE, MemoryBlock
from ptxlab._device.operations import Action
from ptxlab._device.pools import ON_DEVICE, ON_HOST, ON_NEAREST_NODE, Location, location_in
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.streams import Stream
from ptxlab._driver.abi import I32, U32, Int, array, export, words
from ptxlab._driver.threads import forbid_during_capture

_CPU, _NOWHERE = -1, -2
_READ_MOSTLY, _PREFERRED, _ACCESSED_BY, _PREFETCHED = range(1, 5)
_DETAILS = {5: (_PREFERRED, 0), 6: (_PREFERRED, 1), 7: (_PREFETCHED, 0), 8: (_PREFETCHED, 1)}
"""Attributes that are one half of a location."""
_ATTACH_FLAGS = _, _, _ATTACH_SINGLE = 1, 2, 4


class _Pages:
    def __init__(self, address: int, size: int) -> None:
        block = SPACE.find(address)
        if not (block and block.is_managed and size and address + size <= block.start + block.size):
            raise Failure(Status.INVALID_VALUE, f"the {size:,} bytes at {address:#x} are not managed memory")
        self.block: MemoryBlock = block
        self._pages = range(address // mmap.PAGESIZE, -(-(address + size) // mmap.PAGESIZE))

    def set(self, key: object, value: Location | None) -> None:
        self.block.notes.setdefault(("advice", key), {}).pop(self._pages, None)
        self.block.notes["advice", key][self._pages] = value

    def get(self, key: object) -> Location | None:
        """What all of the pages have, if they agree."""
        runs: dict[range, Location | None] = self.block.notes.get(("advice", key), {})
        edges = {self._pages.start, *(edge for run in runs for edge in (run.start, run.stop) if edge in self._pages)}
        values = {next((runs[run] for run in reversed(runs) if edge in run), None) for edge in edges}
        return values.pop() if len(values) == 1 else None


def _check_migration(device: CudaDevice) -> None:
    note = f"{device.gpu.name} has no concurrentManagedAccess"
    require(device.gpu.has_concurrent_managed_access, Status.INVALID_DEVICE, note)


def _checked(location: Location) -> Location:
    require(ON_DEVICE <= location[0] <= ON_NEAREST_NODE)
    if location[0] == ON_DEVICE:
        _check_migration(CudaDevice.find(location[1]))
    return (ON_HOST, 0) if location[0] == ON_HOST else location


def _word_for(device: int) -> int:
    return ON_HOST if device == _CPU else ON_DEVICE | device << 32


def _as_device(location: Location | None) -> int:
    return _NOWHERE if not location else location[1] if location[0] == ON_DEVICE else _CPU


@export("cuMemAdvise_v2 cudaMemAdvise_v2 cudaMemAdvise@13")
def advise(address: int, size: int, advice: U32, location: int) -> None:
    forbid_during_capture()
    pages, (attribute, is_unset) = _Pages(address, size), divmod(advice + 1, 2)
    require(_READ_MOSTLY <= attribute <= _ACCESSED_BY)
    is_ignored = attribute == _READ_MOSTLY or (attribute == _PREFERRED and is_unset)
    place = (ON_HOST, 0) if is_ignored else _checked(location_in(location))
    pages.set((attribute, _as_device(place)) if attribute == _ACCESSED_BY else attribute, None if is_unset else place)


@export("cuMemAdvise cudaMemAdvise@12")
def advise_for_device(address: int, size: int, advice: U32, device: I32) -> None:
    advise(address, size, advice, _word_for(device))


@export("cuMemPrefetchAsync_v2 cudaMemPrefetchAsync_v2 cudaMemPrefetchAsync@13")
def prefetch(address: int, size: int, location: int, flags: U32, stream: Stream) -> None:
    require(not flags)
    stream.refuse_capture("a prefetch cannot be captured")
    _check_migration(stream.context.device)
    _Pages(address, size).set(_PREFETCHED, _checked(location_in(location)))
    stream.enqueue(Action())


@export("cuMemPrefetchAsync cudaMemPrefetchAsync@12")
def prefetch_to_device(address: int, size: int, device: I32, stream: Stream) -> None:
    prefetch(address, size, _word_for(device), 0, stream)


@export("cuStreamAttachMemAsync cudaStreamAttachMemAsync")
def attach(stream: Stream, address: int, size: int, flags: U32) -> None:
    block = _Pages(address, size or 1).block
    require(flags in _ATTACH_FLAGS)
    require(address == block.start and size in (0, block.size), note="only a whole allocation can be attached")
    require(flags != _ATTACH_SINGLE or not stream.is_legacy, note="the legacy stream cannot have memory to itself")
    stream.refuse_capture("attaching memory cannot be captured")
    forbid_during_capture()


@export("cuMemRangeGetAttribute cudaMemRangeGetAttribute")
def range_attribute(result: int, result_bytes: int, number: U32, address: int, size: int) -> None:
    pages = _Pages(address, size)
    require(result_bytes and result_bytes % 4 == 0 and (result_bytes == 4 or number == _ACCESSED_BY))
    if number == _ACCESSED_BY:
        values = [device for device in (*range(len(DEVICES)), _CPU) if pages.get((number, device))]
    elif number in _DETAILS:
        attribute, half = _DETAILS[number]
        values = [(pages.get(attribute) or (0, _NOWHERE))[half]]
    else:
        require(number in (_READ_MOSTLY, _PREFERRED, _PREFETCHED))
        values = [bool(pages.get(number)) if number == _READ_MOSTLY else _as_device(pages.get(number))]
    count = result_bytes // 4
    array(Int, result, count)[:] = (values + [_NOWHERE] * count)[:count]


@export("cuMemRangeGetAttributes cudaMemRangeGetAttributes")
def range_attributes(results: int, sizes: int, numbers: int, count: int, address: int, size: int) -> None:
    for asked in zip(words(results, count), words(sizes, count), array(Int, numbers, count), strict=True):
        range_attribute(asked[0], asked[1], asked[2], address, size)
