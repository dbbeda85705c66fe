"""Copies whose functions name a CUDA array. Those that take a structure are with the other copies."""

from collections.abc import Iterator

from ptxlab._device.arrays import CudaArray
from ptxlab._device.status import require
from ptxlab._device.streams import Stream
from ptxlab._device.transfers import Copy, Extent, Side
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, export
from ptxlab._driver.calls.copies import copying, directions, finish, runtime_array


@copying("cuMemcpyHtoA{Async}_v2")
def from_host(target: CudaArray, offset: int, source: int, size: int) -> Copy:
    return Copy(Side.of(target, offset), Side(source, False), Extent(size))


@copying("cuMemcpyAtoH{Async}_v2")
def to_host(target: int, source: CudaArray, offset: int, size: int) -> Copy:
    return Copy(Side(target, False), Side.of(source, offset), Extent(size))


@copying("cuMemcpyDtoA_v2", is_synchronous=True)
def from_device(target: CudaArray, offset: int, source: int, size: int) -> Copy:
    return Copy(Side.of(target, offset), Side(source, True), Extent(size))


@copying("cuMemcpyAtoD_v2", is_synchronous=True)
def to_device(target: int, source: CudaArray, offset: int, size: int) -> Copy:
    return Copy(Side(target, True), Side.of(source, offset), Extent(size))


@copying("cuMemcpyAtoA_v2", is_synchronous=True)
def between(target: CudaArray, target_offset: int, source: CudaArray, source_offset: int, size: int) -> Copy:
    texel_bytes = target.format.texel_bytes
    is_whole = texel_bytes == source.format.texel_bytes and size % texel_bytes == 0
    require(is_whole, note="the arrays must have texels of one size, and whole texels must be copied")
    return Copy(Side.of(target, target_offset), Side.of(source, source_offset), Extent(size))


def _memory(address: int, pitch: int, direction: int, *, is_target: bool) -> Side:
    return Side(address, directions(direction)[not is_target], pitch)


@copying("cudaMemcpy2DToArray{Async}")
def rows_in(
    target: CudaArray, x: int, y: int, source: int, pitch: int, width: int, height: int, direction: U32
) -> Copy:
    into = runtime_array(target, (x, y, 0), direction, is_target=True)
    return Copy(into, _memory(source, pitch, direction, is_target=False), Extent(width, height))


@copying("cudaMemcpy2DFromArray{Async}")
def rows_out(
    target: int, pitch: int, source: CudaArray, x: int, y: int, width: int, height: int, direction: U32
) -> Copy:
    out_of = runtime_array(source, (x, y, 0), direction, is_target=False)
    return Copy(_memory(target, pitch, direction, is_target=True), out_of, Extent(width, height))


@copying("cudaMemcpy2DArrayToArray", is_synchronous=True)
def rows_between(
    target: CudaArray, to_x: int, to_y: int, source: CudaArray, x: int, y: int, width: int, height: int, direction: U32
) -> Copy:
    into = runtime_array(target, (to_x, to_y, 0), direction, is_target=True)
    return Copy(into, runtime_array(source, (x, y, 0), direction, is_target=False), Extent(width, height))


def _advanced(side: Side, size: int) -> Side:
    if not side.array:
        return side._replace(base=side.base + size)
    rows, x = divmod(side.position[0] + size, side.array.row_bytes)
    return side._replace(position=(x, side.position[1] + rows, 0))


def _pieces(target: Side, source: Side, size: int) -> Iterator[Copy]:
    """The rectangles of a run of bytes, which goes on from the end of one row to the next."""
    while size:
        rows = [(side.position[0], side.array.row_bytes) for side in (target, source) if side.array]
        require(all(x < length for x, length in rows), note="the copy starts beyond the end of a row")
        width = min(size, *(length - x for x, length in rows))
        height = size // width if all(length == width for _, length in rows) else 1
        into, out_of = (side if side.array else side._replace(pitch=width) for side in (target, source))
        yield Copy(into, out_of, Extent(width, height))
        target, source = _advanced(target, width * height), _advanced(source, width * height)
        size -= width * height


def _run(target: Side, source: Side, size: int, stream: Stream) -> None:
    # All are checked before any runs.
    for copy in list(_pieces(target, source, size)):
        finish(copy, stream)


@export("cudaMemcpyToArray{Async}")
def run_in(target: CudaArray, x: int, y: int, source: int, size: int, direction: U32, stream: Stream) -> None:
    into = runtime_array(target, (x, y, 0), direction, is_target=True)
    _run(into, _memory(source, 0, direction, is_target=False), size, stream)


@export("cudaMemcpyFromArray{Async}")
def run_out(target: int, source: CudaArray, x: int, y: int, size: int, direction: U32, stream: Stream) -> None:
    out_of = runtime_array(source, (x, y, 0), direction, is_target=False)
    _run(_memory(target, 0, direction, is_target=True), out_of, size, stream)


@export("cudaMemcpyArrayToArray", is_synchronous=True)
def run_between(
    target: CudaArray, to_x: int, to_y: int, source: CudaArray, x: int, y: int, size: int, direction: U32
) -> None:
    into, stream = runtime_array(target, (to_x, to_y, 0), direction, is_target=True), threads.find_stream(0)
    _run(into, runtime_array(source, (x, y, 0), direction, is_target=False), size, stream)
