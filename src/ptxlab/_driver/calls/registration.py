"""What nvcc's generated code tells the runtime: which host address stands for which kernel or variable."""

import os

from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE, MemoryKind
from ptxlab._device.status import Failure, Status, require
from ptxlab._driver.abi import Word, export, object_at
from ptxlab._driver.functions import STUBS, CudaFunction
from ptxlab._driver.libraries import CudaLibrary
from ptxlab._driver.loading import read_image
from ptxlab._driver.threads import current

_libraries: dict[int, CudaLibrary] = {}
_variables: dict[int, tuple[CudaLibrary, str]] = {}
_managed_pointers: dict[int, tuple[CudaLibrary, str]] = {}


def _library(binary: int) -> CudaLibrary:
    with LOCK:
        if binary not in _libraries:
            name = f"<PTX of {os.path.basename(object_at(binary))}>"
            _libraries[binary] = CudaLibrary(lambda: read_image(binary), name)
        return _libraries[binary]


@export("__cudaRegisterFunction", needs_init=False)
def register_kernel(binary: int, stub: int, unused: int, name: str) -> None:
    STUBS.setdefault(stub, _library(binary).kernel(name))


@export("__cudaRegisterVar", needs_init=False)
def register_variable(binary: int, shadow: int, unused: int, name: str) -> None:
    _variables.setdefault(shadow, (_library(binary), name))


@export("__cudaRegisterManagedVar", needs_init=False)
def register_managed(binary: int, pointer: int, unused: int, name: str) -> None:
    _managed_pointers.setdefault(pointer, (_library(binary), name))


@export("__cudaUnregisterFatBinary", needs_init=False)
def unregister(binary: int) -> None:
    """Another library may come to have the same addresses. Nothing waits for a lock, since this runs at exit too."""
    library = _libraries.pop(binary, None)
    for stub in [stub for stub, kernel in list(STUBS.items()) if kernel.library is library]:
        del STUBS[stub]
    for table in (_variables, _managed_pointers):
        for address in [address for address, (owner, _) in list(table.items()) if owner is library]:
            del table[address]


@export("__cudaInitModule")
def point_to_managed() -> None:
    """For every binary, since with separate compilation a variable's user is not the one that registered it."""
    for pointer, (library, name) in _managed_pointers.items():
        if not Word.from_address(pointer).value:
            library.module(current())
            require(name in library.managed, Status.INVALID_SYMBOL, f"the PTX has no managed variable '{name}'")
            Word.from_address(pointer).value = library.managed[name][0].start


def symbol(shadow: int) -> tuple[int, int]:
    """The address and the size of the variable that the host knows by this address."""
    context = current()
    if shadow in _variables:
        library, name = _variables[shadow]
        address, memory = library.module(context).variable(name)
        return address, len(memory)
    block = SPACE.find(shadow)
    if not (block and block.kind is MemoryKind.VARIABLE and block.is_managed and block.start == shadow):
        raise Failure(Status.INVALID_SYMBOL, f"{shadow:#x} is not a __device__ or __constant__ variable")
    return block.start, block.size


@export("cudaGetSymbolAddress")
def symbol_address(result: Word, shadow: int) -> None:
    result.value, _ = symbol(shadow)


@export("cudaGetSymbolSize")
def symbol_size(result: Word, shadow: int) -> None:
    _, result.value = symbol(shadow)


@export("__cudaGetKernel cudaGetKernel")
def kernel_of(result: Word, stub: int) -> None:
    require(stub in STUBS, Status.INVALID_DEVICE_FUNCTION)
    result.value = STUBS[stub].handle


@export("cudaGetFuncBySymbol cuKernelGetFunction")
def function_of(result: Word, function: CudaFunction) -> None:
    result.value = function.handle
