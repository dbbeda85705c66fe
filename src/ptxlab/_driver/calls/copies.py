"""Copies. A function that returns a `Copy` serves both streams and graphs."""

import ctypes
import itertools
from collections.abc import Callable

from ptxlab._device.arrays import CudaArray
from ptxlab._device.contexts import CudaContext
from ptxlab._device.devices import CudaDevice
from ptxlab._device.memory import DEVICE_ADDRESSES, SPACE
from ptxlab._device.status import Status, require
from ptxlab._device.streams import Stream
from ptxlab._device.timeline import TIMELINE
from ptxlab._device.transfers import Copy, Extent, Side
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Word, array, export, joined, laid_out, put, words
from ptxlab._driver.calls.registration import symbol

_HOST, _DEVICE, _ARRAY, _UNIFIED = range(1, 5)
_TO_DEVICE, _FROM_DEVICE, _INFERRED = 1, 2, 4
"""cudaMemcpyKind. The first two are its bits."""
_POINTER_OPERAND, _ARRAY_OPERAND = 1, 2
_SOURCE_ORDERS = range(1, 4)


def directions(direction: int) -> tuple[bool, bool]:
    """Whether the target, and the source, must be device memory."""
    require(direction <= _INFERRED, Status.INVALID_DIRECTION)
    return bool(direction & _TO_DEVICE), bool(direction & _FROM_DEVICE)


def _is_inferred(side: Side) -> bool:
    return not side.is_device and side.base in DEVICE_ADDRESSES


def runtime_array(array: CudaArray, position: tuple[int, int, int], direction: int, *, is_target: bool) -> Side:
    is_device = directions(direction)[not is_target] or direction == _INFERRED
    require(is_device, Status.INVALID_DIRECTION, "an array is device memory, and the copy's direction says otherwise")
    return Side.of(array, *position)


def _element_bytes(*arrays: CudaArray | None) -> int:
    """What the width of a 3D copy counts: texels if it has an array, and otherwise bytes."""
    sizes = {each.format.texel_bytes for each in arrays if each}
    require(len(sizes) <= 1, note="the arrays must have texels of one size")
    return max(sizes, default=1)


def _typed(given: "_CopiedPlane | _CopiedVolume", pitch: int, rows: int, position: tuple[int, int, int]) -> Side:
    if given.type == _ARRAY:
        return Side.of(CudaArray.find(given.array), *position)
    require(given.type in (_HOST, _DEVICE, _UNIFIED))
    return Side(given.host if given.type == _HOST else given.device, given.type == _DEVICE, pitch, rows, position)


@laid_out
class _CopiedPlane(ctypes.Structure):
    x: int
    y: int
    type: U32
    host: int
    device: int
    array: int
    pitch: int

    def side(self, width: int) -> Side:
        return _typed(self, self.pitch or width, 0, (self.x, self.y, 0))


@laid_out
class _Planes(ctypes.Structure):
    source: _CopiedPlane
    target: _CopiedPlane
    width: int
    height: int


@laid_out
class _CopiedVolume(ctypes.Structure):
    x: int
    y: int
    z: int
    level: int
    type: U32
    host: int
    device: int
    array: int
    context: int
    pitch: int
    rows: int

    def side(self, extent: Extent) -> Side:
        return _typed(self, self.pitch or extent.width, self.rows or extent.height, (self.x, self.y, self.z))

    @classmethod
    def of(cls, side: Side) -> "_CopiedVolume":
        if side.array:
            return cls(*side.position, 0, _ARRAY, 0, 0, side.array.handle)
        type = _DEVICE if side.is_device else _UNIFIED if _is_inferred(side) else _HOST
        host, device = (side.base, 0) if type == _HOST else (0, side.base)
        return cls(*side.position, 0, type, host, device, 0, 0, side.pitch, side.rows)


@laid_out
class _CopiedExtent(ctypes.Structure):
    width: int
    height: int
    depth: int

    def read(self, element_bytes: int = 1) -> Extent:
        return Extent(self.width * element_bytes, self.height, self.depth)


@laid_out
class Volumes(ctypes.Structure):
    """CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER."""

    source: _CopiedVolume
    target: _CopiedVolume
    extent: _CopiedExtent

    def describe(self, copy: Copy) -> None:
        self.source, self.target, self.extent = (
            _CopiedVolume.of(copy.source),
            _CopiedVolume.of(copy.target),
            _CopiedExtent(*copy.extent),
        )


@laid_out
class _PitchedSide(ctypes.Structure):
    array: int
    x: int
    y: int
    z: int
    base: int
    pitch: int
    width: int
    rows: int

    def side(self, direction: int, *, is_target: bool) -> Side:
        if not self.array:
            return Side(
                self.base, directions(direction)[not is_target], self.pitch, self.rows, (self.x, self.y, self.z)
            )
        require(not self.base, note="one side of a copy is an array or a pointer, not both")
        found = CudaArray.find(self.array)
        # Unlike the other copies, this one corrects a direction that puts an array on the host.
        directions(direction)
        return Side.of(found, self.x * found.format.texel_bytes, self.y, self.z)

    @classmethod
    def of(cls, side: Side, width: int) -> "_PitchedSide":
        x, y, z = side.position
        if side.array:
            return cls(side.array.handle, x // side.array.format.texel_bytes, y, z)
        return cls(0, x, y, z, side.base, side.pitch, width, side.rows)


def _pitched_copy(given: "PitchedVolumes | _PeerVolumes", direction: int) -> Copy:
    target, source = given.target.side(direction, is_target=True), given.source.side(direction, is_target=False)
    return Copy(target, source, given.extent.read(_element_bytes(target.array, source.array)))


@laid_out
class PitchedVolumes(ctypes.Structure):
    """cudaMemcpy3DParms."""

    source: _PitchedSide
    target: _PitchedSide
    extent: _CopiedExtent
    direction: U32

    def describe(self, copy: Copy) -> None:
        sides = copy.source, copy.target
        width = copy.extent.width // max((side.array.format.texel_bytes for side in sides if side.array), default=1)
        self.source, self.target = (_PitchedSide.of(side, width) for side in sides)
        self.extent = _CopiedExtent(width, *copy.extent[1:])
        stated = (_TO_DEVICE if copy.target.is_device else 0) | (_FROM_DEVICE if copy.source.is_device else 0)
        self.direction = _INFERRED if any(map(_is_inferred, sides)) else stated


@laid_out
class _PeerVolumes(ctypes.Structure):
    source: _PitchedSide
    source_device: U32
    target: _PitchedSide
    target_device: U32
    extent: _CopiedExtent


@laid_out
class _Operand(ctypes.Structure):
    """CUmemcpy3DOperand. After an array comes an offset; after a pointer, the elements in a row and rows in a slice."""

    type: U32
    array_or_address: int
    first: int
    second: int
    third: int

    def array(self) -> CudaArray | None:
        require(self.type in (_POINTER_OPERAND, _ARRAY_OPERAND))
        return CudaArray.find(self.array_or_address) if self.type == _ARRAY_OPERAND else None

    def side(self, extent: Extent, element_bytes: int) -> Side:
        if found := self.array():
            return Side.of(found, self.first * element_bytes, self.second, self.third)
        pitch = self.first * element_bytes or extent.width
        return Side(self.array_or_address, False, pitch, self.second or extent.height)


@laid_out
class _Hints(ctypes.Structure):
    source_order: U32
    locations: ctypes.c_uint32 * 4  # type: ignore[valid-type]
    flags: U32


@laid_out
class _BatchedCopy(ctypes.Structure):
    source: _Operand
    target: _Operand
    extent: _CopiedExtent
    source_order: U32
    flags: U32

    def read(self) -> Copy:
        extent = self.extent.read(element_bytes := _element_bytes(self.target.array(), self.source.array()))
        require(all(extent) and self.source_order in _SOURCE_ORDERS)
        return Copy(self.target.side(extent, element_bytes), self.source.side(extent, element_bytes), extent)


def _devices_of(*sides: Side) -> set[CudaDevice]:
    blocks = (SPACE.find(side.address, or_planned=True) for side in sides if not side.is_seen_by_host)
    return {block.device for block in blocks if block}


def finish(copy: Copy, stream: Stream) -> None:
    """It blocks only where the manual's "API synchronization behavior" promises that."""
    is_synchronous = threads.local.thread.site.is_synchronous
    if stream.capture or (TIMELINE.runs_at_once and not TIMELINE.is_race_checked):
        stream.enqueue(copy)
        if is_synchronous:
            stream.synchronize()
        return
    source, target = copy.source, copy.target
    if is_synchronous and len(devices := _devices_of(source, target)) > 1:
        # It is ordered with all work, earlier and later, of both devices and of the current one.
        TIMELINE.wait_for_devices(stream.context, devices | {stream.context.device})
        stream.submit(copy)
        stream.synchronize()
        return
    if source.is_pageable and not target.is_seen_by_host:
        # The program may reuse its memory as soon as the call returns, but the data need not have arrived by then.
        if is_synchronous:
            stream.synchronize()
        copy.stage_source()
        blocks = False
    elif is_synchronous:
        blocks = source.is_seen_by_host or target.is_seen_by_host
    else:
        blocks = source.is_pageable or target.is_pageable
    stream.submit(copy)
    if blocks:
        stream.synchronize()


def copying(symbols: str, is_synchronous: bool = False) -> Callable[[Callable[..., Copy]], Callable[..., Copy]]:
    def register(make: Callable[..., Copy]) -> Callable[..., Copy]:
        without = "stream" if is_synchronous else ""
        export(symbols, without=without, is_synchronous=is_synchronous)(joined(finish, copy=make))
        return make

    return register


@copying("cudaMemcpy{Async}")
def linear(target: int, source: int, size: int, direction: U32) -> Copy:
    to_device, from_device = directions(direction)
    return Copy(Side(target, to_device), Side(source, from_device), Extent(size))


def _in_direction(symbols: str, direction: int) -> None:
    @copying(symbols)
    def make(target: int, source: int, size: int) -> Copy:
        return linear(target, source, size, direction)


_in_direction("cuMemcpy{Async}", _INFERRED)
_in_direction("cuMemcpyHtoD{Async}_v2", _TO_DEVICE)
_in_direction("cuMemcpyDtoH{Async}_v2", _FROM_DEVICE)
_in_direction("cuMemcpyDtoD{Async}_v2", _TO_DEVICE | _FROM_DEVICE)


@copying("cuMemcpyPeer{Async}")
def between_contexts(target: int, to: CudaContext | None, source: int, of: CudaContext | None, size: int) -> Copy:
    return linear(target, source, size, _TO_DEVICE | _FROM_DEVICE)


@copying("cudaMemcpyPeer{Async}")
def between_devices(target: int, to: CudaDevice, source: int, of: CudaDevice, size: int) -> Copy:
    return linear(target, source, size, _TO_DEVICE | _FROM_DEVICE)


def _within(name: int, size: int, offset: int) -> int:
    address, capacity = symbol(name)
    require(
        not size or offset + size <= capacity,
        note=f"{size:,} bytes at offset {offset:,} do not fit a variable of {capacity:,}",
    )
    return address + offset


@copying("cudaMemcpyToSymbol{Async}")
def to_symbol(name: int, source: int, size: int, offset: int, direction: U32) -> Copy:
    require(direction & (_TO_DEVICE | _INFERRED), Status.INVALID_DIRECTION)
    return linear(_within(name, size, offset), source, size, direction)


@copying("cudaMemcpyFromSymbol{Async}")
def from_symbol(target: int, name: int, size: int, offset: int, direction: U32) -> Copy:
    require(direction & (_FROM_DEVICE | _INFERRED), Status.INVALID_DIRECTION)
    return linear(target, _within(name, size, offset), size, direction)


@copying("cudaMemcpy2D{Async}")
def rows(
    target: int, target_pitch: int, source: int, source_pitch: int, width: int, height: int, direction: U32
) -> Copy:
    to_device, from_device = directions(direction)
    if height == 1:
        require(
            all(width <= pitch for pitch in (target_pitch, source_pitch) if pitch), note="a row is wider than its pitch"
        )
    return Copy(Side(target, to_device, target_pitch), Side(source, from_device, source_pitch), Extent(width, height))


@copying("cuMemcpy2DUnaligned_v2", is_synchronous=True)
@copying("cuMemcpy2D{Async}_v2")
def planes(given: _Planes) -> Copy:
    return Copy(given.target.side(given.width), given.source.side(given.width), Extent(given.width, given.height))


@copying("cuMemcpy3D{Async}_v2 cuMemcpy3DPeer{Async}")
def volumes(given: Volumes) -> Copy:
    extent = given.extent.read()
    return Copy(given.target.side(extent), given.source.side(extent), extent)


@copying("cudaMemcpy3D{Async}")
def pitched_volumes(given: PitchedVolumes) -> Copy:
    return _pitched_copy(given, given.direction)


@copying("cudaMemcpy3DPeer{Async}")
def peer_volumes(given: _PeerVolumes) -> Copy:
    require(CudaDevice.find(given.source_device) and CudaDevice.find(given.target_device))
    return _pitched_copy(given, _TO_DEVICE | _FROM_DEVICE)


@export("cuMemcpyWithAttributesAsync cudaMemcpyWithAttributesAsync")
def with_hints(target: int, source: int, size: int, hints: int, stream: Stream) -> None:
    finish(linear(target, source, size, _INFERRED), stream)


@export("cuMemcpyBatchAsync cudaMemcpyBatchAsync@12")
@export("cuMemcpyBatchAsync_v2 cudaMemcpyBatchAsync@13", without="failed")
def batch(
    targets: int,
    sources: int,
    sizes: int,
    count: int,
    hints: int,
    hint_starts: int,
    hint_count: int,
    failed: Word | None,
    stream: Stream,
) -> None:
    require(count and not stream.is_legacy)
    starts, copies = [*words(hint_starts, hint_count), count], []
    require(starts[0] == 0 and all(a < b for a, b in itertools.pairwise(starts)), note="each copy needs its attributes")
    require(all(each.source_order in _SOURCE_ORDERS for each in array(_Hints, hints, hint_count)))
    for index, each in enumerate(zip(words(targets, count), words(sources, count), words(sizes, count), strict=True)):
        put(failed, index)
        copies.append(linear(*each, _INFERRED))
    put(failed, -1)
    for copy in copies:
        finish(copy, stream)


@export("cuMemcpy3DWithAttributesAsync cudaMemcpy3DWithAttributesAsync")
def volume_with_hints(operation: _BatchedCopy, flags: int, stream: Stream) -> None:
    require(not flags)
    finish(operation.read(), stream)


@export("cuMemcpy3DBatchAsync cudaMemcpy3DBatchAsync@12")
@export("cuMemcpy3DBatchAsync_v2 cudaMemcpy3DBatchAsync@13", without="failed")
def batch_of_volumes(count: int, operations: int, failed: Word | None, flags: int, stream: Stream) -> None:
    require(count and not flags and not stream.is_legacy)
    copies = []
    for index, operation in enumerate(array(_BatchedCopy, operations, count)):
        put(failed, index)
        copies.append(operation.read())
    put(failed, -1)
    for copy in copies:
        finish(copy, stream)
