"""Modules and libraries."""

from ptxlab._device.status import Status, require
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Int, Word, export, put, words
from ptxlab._driver.calls.linking import Logs
from ptxlab._driver.functions import CudaFunction
from ptxlab._driver.libraries import CudaLibrary, CudaModule, LibraryKernel
from ptxlab._driver.loading import ASSEMBLED, parse, read_file, read_image
from ptxlab._driver.threads import current

_LAZY_LOADING = 2


def _load(image: bytes, name: str) -> int:
    context = current()
    cubin = next((cubin for text, cubin in list(ASSEMBLED) if image.startswith(text)), image)
    return CudaModule(context, parse(image, context.device.gpu, name), lambda: cubin).handle


@export("cuModuleLoad")
def load_file(result: Word, path: str) -> None:
    result.value = _load(read_file(path), path)


@export("cuModuleLoadData cuModuleLoadFatBinary", without="count options values")
@export("cuModuleLoadDataEx")
def load(result: Word, image: int, count: U32, options: int, values: int) -> None:
    with Logs(count, options, values).written():
        result.value = _load(read_image(image), "<module>")


@export("cuModuleUnload")
def unload(module: CudaModule) -> None:
    require(not module.library, Status.NOT_PERMITTED, "this module belongs to a library")
    TIMELINE.wait_for_context(module.context)
    module.close()


@export("cuModuleGetLoadingMode")
def loading_mode(result: Int) -> None:
    result.value = _LAZY_LOADING


@export("cuModuleGetFunction")
def function(result: Word, module: CudaModule, name: str) -> None:
    require(name)
    result.value = CudaFunction.of(module, name).handle


@export("cuModuleGetFunctionCount")
def function_count(result: Int, module: CudaModule) -> None:
    result.value = len(module.parsed.kernels)


@export("cuModuleEnumerateFunctions")
def functions(results: int, count: U32, module: CudaModule) -> None:
    names = list(module.parsed.kernels)[:count]
    words(results, len(names))[:] = [CudaFunction.of(module, name).handle for name in names]


@export("cuModuleGetGlobal_v2")
def variable(address: Word | None, size: Word | None, module: CudaModule, name: str) -> None:
    require(address is not None or size is not None)
    require(name not in module.parsed.kernels, note=f"'{name}' is a kernel")
    start, memory = module.variable(name)
    put(address, start)
    put(size, len(memory))


def _open_library(image: bytes, name: str) -> int:
    library = CudaLibrary(lambda: image, name)
    try:
        library.kernel_names()
    except BaseException:
        library.close()
        raise
    return library.handle


@export("cuLibraryLoadData cudaLibraryLoadData")
def load_library(result: Word, image: int, options: int, values: int, count: U32) -> None:
    with Logs(count, options, values).written():
        result.value = _open_library(read_image(image), "<library>")


@export("cuLibraryLoadFromFile cudaLibraryLoadFromFile")
def load_library_file(result: Word, path: str, options: int, values: int, count: U32) -> None:
    with Logs(count, options, values).written():
        result.value = _open_library(read_file(path), path)


@export("cuLibraryUnload cudaLibraryUnload")
def unload_library(library: CudaLibrary) -> None:
    for context in list(library.modules):
        TIMELINE.wait_for_context(context)
    library.close()


@export("cuLibraryGetModule")
def module_of_library(result: Word, library: CudaLibrary) -> None:
    result.value = library.module(current()).handle


@export("cuLibraryGetKernel cudaLibraryGetKernel")
def kernel(result: Word, library: CudaLibrary, name: str) -> None:
    require(name in library.kernel_names(), Status.NOT_FOUND)
    result.value = library.kernel(name).handle


@export("cuLibraryGetKernelCount cudaLibraryGetKernelCount")
def kernel_count(result: Int, library: CudaLibrary) -> None:
    result.value = len(library.kernel_names())


@export("cuLibraryEnumerateKernels cudaLibraryEnumerateKernels")
def kernels(results: int, count: U32, library: CudaLibrary) -> None:
    names = list(library.kernel_names())[:count]
    words(results, len(names))[:] = [library.kernel(name).handle for name in names]


@export("cuLibraryGetGlobal cudaLibraryGetGlobal")
def library_variable(address: Word | None, size: Word | None, library: CudaLibrary, name: str) -> None:
    variable(address, size, library.module(current()), name)


@export("cuLibraryGetManaged cudaLibraryGetManaged")
def managed_variable(address: Word | None, size: Word | None, library: CudaLibrary, name: str) -> None:
    library.module(threads.any_context())
    require(name in library.managed, Status.NOT_FOUND)
    block, _ = library.managed[name]
    put(address, block.start)
    put(size, block.size)


@export("cuKernelGetLibrary")
def library_of(result: Word, kernel: LibraryKernel) -> None:
    result.value = kernel.library.handle
