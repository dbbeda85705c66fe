"""What nvcc's generated code tells the runtime: which host address stands for which kernel or variable."""

from ptxlab._device.memory import SPACE, MemoryKind
from ptxlab._device.status import Failure, Status, require
from ptxlab._driver import registered
from ptxlab._driver.abi import Word, export, words
from ptxlab._driver.functions import CudaFunction
from ptxlab._driver.threads import current


@export("__cudaRegisterFatBinaryEnd", needs_init=False)
def register(binary: int, table: int, count: int) -> None:
    registered.add(binary, words(table, 3 * count)[:])


@export("__cudaUnregisterFatBinary", needs_init=False)
def unregister(binary: int) -> None:
    registered.remove(binary)


@export("__cudaInitModule")
def point_to_managed() -> None:
    """For every binary, since with separate compilation a variable's user is not the one that registered it."""
    for pointer, library, name in registered.managed_variables():
        if not Word.from_address(pointer).value:
            library.module(current())
            require(name in library.managed, Status.INVALID_SYMBOL, f"the PTX has no managed variable '{name}'")
            Word.from_address(pointer).value = library.managed[name][0].start


def symbol(shadow: int) -> tuple[int, int]:
    """The address and the size of the variable that the host knows by this address."""
    context = current()
    if found := registered.variable(shadow):
        library, name = found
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
    if not (kernel := registered.kernel(stub)):
        raise Failure(Status.INVALID_DEVICE_FUNCTION)
    result.value = kernel.handle


@export("cudaGetFuncBySymbol cuKernelGetFunction")
def function_of(result: Word, function: CudaFunction) -> None:
    result.value = function.handle
