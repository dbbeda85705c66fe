"""Making, describing and freeing CUDA arrays."""

import ctypes

from ptxlab._device.arrays import CUBEMAP, LAYERED, ArrayShape, CudaArray, MipmappedArray, TexelFormat
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Int, Word, export, laid_out, put, words
from ptxlab._driver.calls.formats import DriverFormat, RuntimeFormat
from ptxlab._driver.threads import current, forbid_during_capture


@laid_out
class _ArrayDescriptor(ctypes.Structure):
    width: int
    height: int
    format: DriverFormat


@laid_out
class _Array3DDescriptor(ctypes.Structure):
    width: int
    height: int
    depth: int
    format: DriverFormat
    flags: U32

    @property
    def shape(self) -> ArrayShape:
        return ArrayShape(self.width, self.height, self.depth, self.flags)


def _create(format: TexelFormat, shape: ArrayShape, levels: int | None = None) -> int:
    context = current()
    forbid_during_capture()
    shape.check(context.device.gpu, is_mipmapped=levels is not None)
    return (
        CudaArray(context, format, shape) if levels is None else MipmappedArray(context, format, shape, levels)
    ).handle


def _shape(extent: int, flags: int) -> ArrayShape:
    width, height, depth = words(extent, 3)
    return ArrayShape(width, height, depth, flags)


@export("cuArrayCreate_v2")
def create_plane(result: Word, given: _ArrayDescriptor) -> None:
    result.value = _create(given.format.read(), ArrayShape(given.width, given.height, 0, 0))


@export("cuArray3DCreate_v2")
def create_volume(result: Word, given: _Array3DDescriptor) -> None:
    result.value = _create(given.format.read(), given.shape)


@export("cuMipmappedArrayCreate")
def create_levels(result: Word, given: _Array3DDescriptor, levels: U32) -> None:
    result.value = _create(given.format.read(), given.shape, levels)


@export("cudaMallocArray")
def allocate_plane(result: Word, format: RuntimeFormat, width: int, height: int, flags: U32) -> None:
    require(not flags & (LAYERED | CUBEMAP), note="layers and cubemaps come from cudaMalloc3DArray")
    result.value = _create(format.read(), ArrayShape(width, height, 0, flags))


@export("cudaMalloc3DArray")
def allocate_volume(result: Word, format: RuntimeFormat, extent: int, flags: U32) -> None:
    result.value = _create(format.read(), _shape(extent, flags))


@export("cudaMallocMipmappedArray")
def allocate_levels(result: Word, format: RuntimeFormat, extent: int, levels: U32, flags: U32) -> None:
    result.value = _create(format.read(), _shape(extent, flags), levels)


def _destroy(array: CudaArray | MipmappedArray | None) -> None:
    current()
    require(array or threads.local.thread.site.is_runtime, Status.INVALID_HANDLE)
    if array:
        forbid_during_capture()
        TIMELINE.wait_for_context(array.context)
        array.close()


@export("cuArrayDestroy cudaFreeArray")
def destroy(array: CudaArray | None) -> None:
    require(not array or not array.is_level, note="a level is freed with its mipmapped array")
    _destroy(array)


@export("cuMipmappedArrayDestroy cudaFreeMipmappedArray")
def destroy_levels(array: MipmappedArray | None) -> None:
    _destroy(array)


@export("cuMipmappedArrayGetLevel cudaGetMipmappedArrayLevel")
def level(result: Word, array: MipmappedArray, number: U32) -> None:
    require(number < len(array.levels))
    result.value = array.levels[number].handle


@export("cuArrayGetDescriptor_v2")
def describe_plane(result: _ArrayDescriptor, array: CudaArray) -> None:
    require(not array.shape.depth, note="an array with a depth is described by cuArray3DGetDescriptor")
    result.width, result.height = array.shape[:2]
    result.format.describe(array.format)


@export("cuArray3DGetDescriptor_v2")
def describe_volume(result: _Array3DDescriptor, array: CudaArray) -> None:
    result.width, result.height, result.depth, result.flags = array.shape
    result.format.describe(array.format)


@export("cudaGetChannelDesc")
def describe_format(result: RuntimeFormat, array: CudaArray) -> None:
    result.describe(array.format)


@export("cudaArrayGetInfo")
def describe(format: RuntimeFormat | None, extent: int, flags: Int | None, array: CudaArray) -> None:
    if format is not None:
        format.describe(array.format)
    if extent:
        words(extent, 3)[:] = array.shape[:3]
    put(flags, array.shape.flags)


@export("cuArrayGetSparseProperties cudaArrayGetSparseProperties")
@export("cuArrayGetMemoryRequirements cudaArrayGetMemoryRequirements cuArrayGetPlane cudaArrayGetPlane")
def describe_special(result: int, array: CudaArray) -> None:
    raise Failure(Status.INVALID_VALUE, "the array is not sparse, mapped later, or planar")


@export("cuMipmappedArrayGetSparseProperties cudaMipmappedArrayGetSparseProperties")
@export("cuMipmappedArrayGetMemoryRequirements cudaMipmappedArrayGetMemoryRequirements")
def describe_special_levels(result: int, array: MipmappedArray) -> None:
    describe_special(result, array.levels[0])
