"""Copies. A function that returns a `Copy` serves both streams and graphs."""

import ctypes
from collections.abc import Callable

from ptxlab._driver.abi import U32, Word, export, joined, laid_out, put, words
from ptxlab._driver.calls.registration import symbol
from ptxlab._driver.core.contexts import Context
from ptxlab._driver.core.devices import Device
from ptxlab._driver.core.memory import DEVICE_ADDRESSES
from ptxlab._driver.core.streams import Stream
from ptxlab._driver.core.transfers import Copy, Extent, Side
from ptxlab._driver.status import Status, require, unsupported

_HOST, _DEVICE, _ARRAY, _UNIFIED = range(1, 5)
_TO_DEVICE, _FROM_DEVICE, _INFERRED = 1, 2, 4
"""cudaMemcpyKind. The first two are its bits."""


def _directions(direction: int) -> tuple[bool, bool]:
    """Whether the target, and the source, must be device memory."""
    require(direction <= _INFERRED, Status.INVALID_DIRECTION)
    return bool(direction & _TO_DEVICE), bool(direction & _FROM_DEVICE)


def _is_inferred(side: Side) -> bool:
    return not side.is_device and side.base in DEVICE_ADDRESSES


def _typed(type: int, host: int, device: int, pitch: int, rows: int, position: tuple[int, int, int]) -> Side:
    if type == _ARRAY:
        raise unsupported("CUDA arrays")
    require(type in (_HOST, _DEVICE, _UNIFIED))
    return Side(host if type == _HOST else device, type == _DEVICE, pitch, rows, position)


@laid_out
class _Plane(ctypes.Structure):
    x: int
    y: int
    type: U32
    host: int
    device: int
    array: int
    pitch: int

    def side(self, width: int) -> Side:
        return _typed(self.type, self.host, self.device, self.pitch or width, 0, (self.x, self.y, 0))


@laid_out
class _Planes(ctypes.Structure):
    source: _Plane
    target: _Plane
    width: int
    height: int


@laid_out
class _Volume(ctypes.Structure):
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
        position = self.x, self.y, self.z
        return _typed(
            self.type, self.host, self.device, self.pitch or extent.width, self.rows or extent.height, position
        )

    @classmethod
    def of(cls, side: Side) -> "_Volume":
        type = _DEVICE if side.is_device else _UNIFIED if _is_inferred(side) else _HOST
        host, device = (side.base, 0) if type == _HOST else (0, side.base)
        return cls(*side.position, 0, type, host, device, 0, 0, side.pitch, side.rows)


@laid_out
class _Extent(ctypes.Structure):
    width: int
    height: int
    depth: int

    def read(self) -> Extent:
        return Extent(self.width, self.height, self.depth)


@laid_out
class Volumes(ctypes.Structure):
    """CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER."""

    source: _Volume
    target: _Volume
    extent: _Extent

    def describe(self, copy: Copy) -> None:
        self.source, self.target, self.extent = _Volume.of(copy.source), _Volume.of(copy.target), _Extent(*copy.extent)


@laid_out
class _Pitched(ctypes.Structure):
    array: int
    x: int
    y: int
    z: int
    base: int
    pitch: int
    width: int
    rows: int

    def side(self, is_device: bool) -> Side:
        if self.array:
            raise unsupported("CUDA arrays")
        return Side(self.base, is_device, self.pitch, self.rows, (self.x, self.y, self.z))


@laid_out
class PitchedVolumes(ctypes.Structure):
    """cudaMemcpy3DParms."""

    source: _Pitched
    target: _Pitched
    extent: _Extent
    direction: U32

    def describe(self, copy: Copy) -> None:
        sides = copy.source, copy.target
        self.source, self.target = (_Pitched(0, *s.position, s.base, s.pitch, copy.extent.width, s.rows) for s in sides)
        self.extent = _Extent(*copy.extent)
        stated = _TO_DEVICE * copy.target.is_device | _FROM_DEVICE * copy.source.is_device
        self.direction = _INFERRED if any(map(_is_inferred, sides)) else stated


@laid_out
class _PeerVolumes(ctypes.Structure):
    source: _Pitched
    source_device: U32
    target: _Pitched
    target_device: U32
    extent: _Extent


def _finish(copy: Copy, stream: Stream) -> None:
    """The program may reuse pageable memory as soon as the call returns."""
    is_late = not stream.capture and stream.pending() and all(copy.extent)
    if is_late and copy.source.is_pageable:
        copy.stage_source()
    stream.enqueue(copy)
    if is_late and copy.target.is_pageable:
        stream.synchronize()


def _copies(symbols: str) -> Callable[[Callable[..., Copy]], Callable[..., Copy]]:
    def register(make: Callable[..., Copy]) -> Callable[..., Copy]:
        export(symbols)(joined(_finish, copy=make))
        return make

    return register


@_copies("cudaMemcpy{Async}")
def linear(target: int, source: int, size: int, direction: U32) -> Copy:
    to_device, from_device = _directions(direction)
    return Copy(Side(target, to_device), Side(source, from_device), Extent(size))


def _in_direction(symbols: str, direction: int) -> None:
    @_copies(symbols)
    def make(target: int, source: int, size: int) -> Copy:
        return linear(target, source, size, direction)


_in_direction("cuMemcpy{Async}", _INFERRED)
_in_direction("cuMemcpyHtoD{Async}_v2", _TO_DEVICE)
_in_direction("cuMemcpyDtoH{Async}_v2", _FROM_DEVICE)
_in_direction("cuMemcpyDtoD{Async}_v2", _TO_DEVICE | _FROM_DEVICE)


@_copies("cuMemcpyPeer{Async}")
def between_contexts(target: int, to: Context | None, source: int, of: Context | None, size: int) -> Copy:
    return linear(target, source, size, _TO_DEVICE | _FROM_DEVICE)


@_copies("cudaMemcpyPeer{Async}")
def between_devices(target: int, to: Device, source: int, of: Device, size: int) -> Copy:
    return linear(target, source, size, _TO_DEVICE | _FROM_DEVICE)


def _within(name: int, size: int, offset: int) -> int:
    address, capacity = symbol(name)
    require(
        offset + size <= capacity, note=f"{size:,} bytes at offset {offset:,} do not fit a variable of {capacity:,}"
    )
    return address + offset


@_copies("cudaMemcpyToSymbol{Async}")
def to_symbol(name: int, source: int, size: int, offset: int, direction: U32) -> Copy:
    require(direction & (_TO_DEVICE | _INFERRED), Status.INVALID_DIRECTION)
    return linear(_within(name, size, offset), source, size, direction)


@_copies("cudaMemcpyFromSymbol{Async}")
def from_symbol(target: int, name: int, size: int, offset: int, direction: U32) -> Copy:
    require(direction & (_FROM_DEVICE | _INFERRED), Status.INVALID_DIRECTION)
    return linear(target, _within(name, size, offset), size, direction)


@_copies("cudaMemcpy2D{Async}")
def rows(
    target: int, target_pitch: int, source: int, source_pitch: int, width: int, height: int, direction: U32
) -> Copy:
    to_device, from_device = _directions(direction)
    return Copy(Side(target, to_device, target_pitch), Side(source, from_device, source_pitch), Extent(width, height))


@_copies("cuMemcpy2D{Async}_v2")
def planes(given: _Planes) -> Copy:
    return Copy(given.target.side(given.width), given.source.side(given.width), Extent(given.width, given.height))


@export("cuMemcpy2DUnaligned_v2")
def unaligned_planes(given: _Planes) -> None:
    _finish(planes(given), stream := Stream.find(0))
    stream.synchronize()


@_copies("cuMemcpy3D{Async}_v2 cuMemcpy3DPeer{Async}")
def volumes(given: Volumes) -> Copy:
    extent = given.extent.read()
    return Copy(given.target.side(extent), given.source.side(extent), extent)


@_copies("cudaMemcpy3D{Async}")
def pitched_volumes(given: PitchedVolumes) -> Copy:
    to_device, from_device = _directions(given.direction)
    return Copy(given.target.side(to_device), given.source.side(from_device), given.extent.read())


@_copies("cudaMemcpy3DPeer{Async}")
def peer_volumes(given: _PeerVolumes) -> Copy:
    require(Device.find(given.source_device) and Device.find(given.target_device))
    return Copy(given.target.side(True), given.source.side(True), given.extent.read())


@export("cuMemcpyWithAttributesAsync cudaMemcpyWithAttributesAsync")
def with_hints(target: int, source: int, size: int, hints: int, stream: Stream) -> None:
    _finish(linear(target, source, size, _INFERRED), stream)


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
    copies = []
    for index, each in enumerate(zip(words(targets, count), words(sources, count), words(sizes, count), strict=True)):
        put(failed, index)
        copies.append(linear(*each, _INFERRED))
    put(failed, -1)
    for copy in copies:
        _finish(copy, stream)
