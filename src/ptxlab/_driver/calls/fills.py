"""Fills, and single words that a stream writes or waits for."""

import ctypes
from collections.abc import Callable

from ptxlab._device.host import AwaitValue
from ptxlab._device.status import require, unsupported
from ptxlab._device.streams import Stream
from ptxlab._device.transfers import Extent, Fill, Side
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, array, export, laid_out, words


def _pattern(value: int, size: int) -> bytes:
    return value.to_bytes(8, "little")[:size]


@laid_out
class Rows(ctypes.Structure):
    """A graph's fill."""

    target: int
    pitch: int
    value: U32
    element_bytes: U32
    width: int
    height: int

    def describe(self, fill: Fill) -> None:
        self.target, self.pitch, self.element_bytes = fill.target.base, fill.target.pitch, len(fill.pattern)
        self.value = int.from_bytes(fill.pattern, "little")
        self.width, self.height = fill.extent.width // len(fill.pattern), fill.extent.height


def rows(given: Rows) -> Fill:
    require(given.element_bytes in (1, 2, 4))
    return _fill(given.target, given.pitch, _pattern(given.value, given.element_bytes), given.width, given.height)


def _fill(target: int, pitch: int, pattern: bytes, count: int, height: int) -> Fill:
    return Fill(Side(target, True, pitch), pattern, Extent(count * len(pattern), height))


def _finish(fill: Fill, stream: Stream) -> None:
    """Even without `Async`, it blocks only if the host can see the memory."""
    stream.enqueue(fill)
    if threads.local.thread.site.is_synchronous and (stream.capture or fill.target.is_seen_by_host):
        stream.synchronize()


def _of_elements(size: int, linear: str, planar: str) -> None:
    @export(linear)
    def fill(target: int, value: int, count: int, stream: Stream) -> None:
        _finish(_fill(target, 0, _pattern(value, size), count, 1), stream)

    @export(planar)
    def fill_rows(target: int, pitch: int, value: int, count: int, height: int, stream: Stream) -> None:
        _finish(_fill(target, pitch, _pattern(value, size), count, height), stream)


_of_elements(1, "cudaMemset{Async} cuMemsetD8{Async:_v2}", "cudaMemset2D{Async} cuMemsetD2D8{Async:_v2}")
_of_elements(2, "cuMemsetD16{Async:_v2}", "cuMemsetD2D16{Async:_v2}")
_of_elements(4, "cuMemsetD32{Async:_v2}", "cuMemsetD2D32{Async:_v2}")


@export("cudaMemset3D{Async}")
def fill_slices(target: int, value: int, extent: int, stream: Stream) -> None:
    base, pitch, _, height = words(target, 4)
    _finish(Fill(Side(base, True, pitch, height), _pattern(value, 1), Extent(*words(extent, 3))), stream)


def _of_words(bits: int) -> tuple[Callable[..., None], Callable[..., None]]:
    mask = (1 << bits) - 1

    @export(f"cuStreamWriteValue{bits} cuStreamWriteValue{bits}_v2")
    def write(stream: Stream, address: int, value: int, flags: U32) -> None:
        require(flags <= 1)
        stream.enqueue(_fill(address, 0, _pattern(value, bits // 8), 1, 1))

    @export(f"cuStreamWaitValue{bits} cuStreamWaitValue{bits}_v2")
    def wait(stream: Stream, address: int, value: int, flags: U32) -> None:
        conditions: list[Callable[[int], object]] = [
            lambda found: (found - value) & mask <= mask >> 1,
            lambda found: found == value & mask,
            lambda found: found & value,
            lambda found: ~(found | value) & mask,
        ]
        require(flags < len(conditions) and address % (bits // 8) == 0)
        Side(address, True).check(Extent(bits // 8))
        stream.enqueue(AwaitValue(Side(address, True), bits // 8, conditions[flags]))

    return wait, write


_OPERATIONS = dict(zip((1, 2, 4, 5), (*_of_words(32), *_of_words(64)), strict=True))
_FLUSH, _BARRIER = 3, 6


@laid_out
class _MemoryOperation(ctypes.Structure):
    kind: U32
    address: int
    value: int
    flags: U32
    alias: int
    padding: int


@export("cuStreamBatchMemOp cuStreamBatchMemOp_v2")
def batch(stream: Stream, count: U32, operations: int, flags: U32) -> None:
    require(not flags)
    for each in array(_MemoryOperation, operations, count):
        if each.kind in _OPERATIONS:
            _OPERATIONS[each.kind](stream, each.address, each.value, each.flags)
        elif each.kind not in (_FLUSH, _BARRIER):
            raise unsupported(f"stream memory operation {each.kind}")
