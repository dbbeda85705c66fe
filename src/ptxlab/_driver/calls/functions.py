"""A kernel's attributes, and how many of its blocks fit on a multiprocessor."""

import ctypes
import math
import struct

from ptxlab._device import contexts
from ptxlab._device.devices import CudaDevice
from ptxlab._device.locking import unlocked
from ptxlab._device.status import Status, require
from ptxlab._driver import functions, threads
from ptxlab._driver.abi import I32, U32, Int, Word, export, lasting_string, put, write_bytes
from ptxlab._driver.calls.launch import Configuration
from ptxlab._driver.functions import CudaFunction
from ptxlab._driver.libraries import LibraryKernel
from ptxlab._isa import limits

_ALL_ATTRIBUTES = struct.Struct("3N13i")
_ORDER = (1, 2, 3, 0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14)
"""Of the attributes in `cudaFuncAttributes`, as far as every version has them."""
_WARP = 32
_SharedBytesFor = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)


def _on(kernel: LibraryKernel, device: CudaDevice) -> CudaFunction:
    return CudaFunction.find(kernel.handle, threads.any_context(device))


@export("cuFuncGetAttribute")
def attribute(result: Int, number: I32, function: CudaFunction) -> None:
    result.value = function.attribute(number)


@export("cudaFuncGetAttributes")
def attributes(result: int, function: CudaFunction) -> None:
    write_bytes(result, _ALL_ATTRIBUTES.pack(*map(function.attribute, _ORDER)))


@export("cuFuncSetAttribute cudaFuncSetAttribute")
def set_attribute(function: CudaFunction, number: I32, value: I32) -> None:
    function.set_attribute(number, value)


@export("cuKernelGetAttribute")
def kernel_attribute(result: Int, number: I32, kernel: LibraryKernel, device: CudaDevice) -> None:
    attribute(result, number, _on(kernel, device))


@export("cuKernelSetAttribute")
def set_kernel_attribute(number: I32, value: I32, kernel: LibraryKernel, device: CudaDevice) -> None:
    _on(kernel, device).check_attribute(number, value)
    kernel.attributes.setdefault(device.ordinal, {})[number] = value


@export("cudaKernelSetAttributeForDevice")
def set_for_device(kernel: LibraryKernel, number: I32, value: I32, device: CudaDevice) -> None:
    set_kernel_attribute(number, value, kernel, device)


@export("cuFuncSetCacheConfig cudaFuncSetCacheConfig")
def prefer_cache(function: CudaFunction, config: U32) -> None:
    require(config <= contexts.LAST_CACHE_CONFIG)


@export("cuKernelSetCacheConfig")
def prefer_kernel_cache(kernel: LibraryKernel, config: U32, device: CudaDevice) -> None:
    prefer_cache(_on(kernel, device), config)


@export("cuFuncSetSharedMemConfig cudaFuncSetSharedMemConfig")
def prefer_banks(function: CudaFunction, config: U32) -> None:
    require(config <= contexts.LAST_BANK_CONFIG)


@export("cuFuncGetModule")
def module_of(result: Word, function: CudaFunction) -> None:
    result.value = function.module.handle


@export("cuFuncGetName cudaFuncGetName")
def name(result: Word, function: CudaFunction) -> None:
    result.value = lasting_string(function.name)


@export("cuKernelGetName")
def kernel_name(result: Word, kernel: LibraryKernel) -> None:
    result.value = lasting_string(kernel.name)


@export("cuFuncLoad")
def load(function: CudaFunction) -> None:
    require(function.program)


@export("cuFuncIsLoaded")
def is_loaded(result: Int, function: CudaFunction) -> None:
    result.value = "loaded" in vars(function)


@export("cuFuncGetParamInfo cudaFuncGetParamInfo")
def parameter(function: CudaFunction, index: int, offset: Word | None, size: Word | None) -> None:
    require(index < len(function.program.parameters))
    put(offset, function.program.parameters[index].offset)
    put(size, function.program.parameters[index].size)


@export("cuKernelGetParamInfo")
def kernel_parameter(kernel: LibraryKernel, index: int, offset: Word | None, size: Word | None) -> None:
    parameter(_on(kernel, threads.current_device()), index, offset, size)


@export("cuFuncGetParamCount cudaFuncGetParamCount")
def parameter_count(function: CudaFunction, result: Word) -> None:
    result.value = len(function.program.parameters)


@export("cuKernelGetParamCount")
def kernel_parameter_count(kernel: LibraryKernel, result: Word) -> None:
    parameter_count(_on(kernel, threads.current_device()), result)


def _resident_blocks(function: CudaFunction, block: int, dynamic: int) -> int:
    """As on a GPU, `__launch_bounds__` does not count."""
    if block > limits.MAX_THREADS or dynamic > function.most_dynamic_shared():
        return 0
    shared = function.attribute(functions.SHARED_BYTES) + dynamic
    return function.program.gpu.resident_blocks(block, shared, function.registers.exact)


@export("cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
@export("cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def resident_blocks(result: Int, function: CudaFunction, block: I32, dynamic: int) -> None:
    require(block > 0)
    result.value = _resident_blocks(function, block, dynamic)


@export("cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags")
def best_block(grid: Int, block: Int, function: CudaFunction, bytes_for: int, dynamic: int, limit: I32) -> None:
    require(limit >= 0)
    most = min(limit or 1 << 31, function.attribute(functions.MAX_THREADS))
    sizes = [most, *range((most - 1) // _WARP * _WARP, 0, -_WARP)]
    with unlocked():
        needs = [_SharedBytesFor(bytes_for)(size) if bytes_for else dynamic for size in sizes]
    choices = [(_resident_blocks(function, size, need), size) for size, need in zip(sizes, needs, strict=True)]
    blocks, size = max(choices, key=lambda choice: choice[0] * choice[1])
    grid.value, block.value = blocks * function.program.gpu.multiprocessors, size if blocks else 0


@export("cuOccupancyAvailableDynamicSMemPerBlock cudaOccupancyAvailableDynamicSMemPerBlock")
def spare_shared_memory(result: Word, function: CudaFunction, blocks: I32, block: I32) -> None:
    require(block > 0 and 0 < blocks <= _resident_blocks(function, block, 0))
    gpu = function.program.gpu
    share = gpu.shared_kib_per_multiprocessor * 1024 // blocks // gpu.shared_unit * gpu.shared_unit
    spare = share - function.attribute(functions.SHARED_BYTES) - gpu.reserved_shared_bytes
    result.value = min(spare, function.most_dynamic_shared())


@export("cuOccupancyMaxPotentialClusterSize cudaOccupancyMaxPotentialClusterSize")
def largest_cluster(result: Int, function: CudaFunction, given: Configuration) -> None:
    required = function.cluster(None)
    result.value = math.prod(required) if required else function.most_cluster_blocks(given.form().cluster_mode)


@export("cuOccupancyMaxActiveClusters cudaOccupancyMaxActiveClusters")
def resident_clusters(result: Int, function: CudaFunction, given: Configuration) -> None:
    """As if a cluster could take any multiprocessors. A GPU's are in groups, and it may hold a few clusters less."""
    size, block = math.prod(function.cluster(given.form().cluster) or (0,)), math.prod(given.block.read())
    require(0 < size <= function.most_cluster_blocks(given.form().cluster_mode), Status.INVALID_CLUSTER_SIZE)
    require(block > 0)
    result.value = function.program.gpu.multiprocessors * _resident_blocks(function, block, given.shared) // size
