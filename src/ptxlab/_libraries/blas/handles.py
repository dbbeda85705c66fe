"""A cuBLAS handle and its settings, the names of the statuses, and the library's own copies."""

from collections.abc import Callable

from ptxlab._device.devices import DEVICES
from ptxlab._device.status import require
from ptxlab._device.streams import Stream
from ptxlab._device.transfers import Copy, Extent, Side
from ptxlab._driver import threads
from ptxlab._driver.abi import I32, U32, Int, Word, array, export, lasting_string
from ptxlab._driver.calls import copies
from ptxlab._libraries.operations import Argument, StreamUser

_WORKSPACE_ALIGNMENT = 256
_STATUSES = {
    0: "SUCCESS",
    1: "NOT_INITIALIZED",
    3: "ALLOC_FAILED",
    7: "INVALID_VALUE",
    8: "ARCH_MISMATCH",
    11: "MAPPING_ERROR",
    13: "EXECUTION_FAILED",
    14: "INTERNAL_ERROR",
    15: "NOT_SUPPORTED",
    16: "LICENSE_ERROR",
}


class BlasHandle(StreamUser):
    def __init__(self) -> None:
        super().__init__()
        self.settings = dict.fromkeys(("PointerMode_v2", "AtomicsMode", "MathMode", "SmCountTarget"), 0)

    @property
    def has_scalars_on_device(self) -> bool:
        return bool(self.settings["PointerMode_v2"])


@export("cublasCreate_v2")
def create(result: Word) -> None:
    result.value = BlasHandle().handle


class SpreadBlasHandle(BlasHandle):
    """cuBLASXt's. How it would share a call among GPUs makes no difference to the result."""

    tile_size = 1024
    pins_memory = 0

    def submit(self, compute: Callable[..., object], *arguments: Argument, batch: int = 1, waits: bool = False) -> None:
        self.context = threads.current()
        super().submit(compute, *arguments, batch=batch, waits=waits)


@export("cublasXtCreate")
def create_spread(result: Word) -> None:
    result.value = SpreadBlasHandle().handle


@export("cublasXtDeviceSelect")
def select_devices(handle: SpreadBlasHandle, count: I32, ordinals: int) -> None:
    require(count > 0 and all(0 <= each < len(DEVICES) for each in array(Int, ordinals, count)), note="no such GPU")


@export("cublasXtSetBlockDim")
def set_tile_size(handle: SpreadBlasHandle, size: I32) -> None:
    require(size > 0)
    handle.tile_size = size


@export("cublasXtGetBlockDim")
def tile_size(handle: SpreadBlasHandle, result: Int) -> None:
    result.value = handle.tile_size


@export("cublasXtSetPinningMemMode")
def set_pinning(handle: SpreadBlasHandle, mode: U32) -> None:
    require(mode <= 1)
    handle.pins_memory = mode


@export("cublasXtGetPinningMemMode")
def pinning(handle: SpreadBlasHandle, result: Int) -> None:
    result.value = handle.pins_memory


@export("cublasSetWorkspace_v2")
def set_workspace(handle: BlasHandle, address: int, size: int) -> None:
    require(address % _WORKSPACE_ALIGNMENT == 0, note=f"the workspace must be aligned to {_WORKSPACE_ALIGNMENT} bytes")


def _setting(name: str, limit: int) -> None:
    """Only the pointer mode has an effect."""

    @export(f"cublasSet{name}")
    def change(handle: BlasHandle, value: U32) -> None:
        require(value < limit)
        handle.settings[name] = value

    @export(f"cublasGet{name}")
    def ask(handle: BlasHandle, result: Int) -> None:
        result.value = handle.settings[name]


_setting("PointerMode_v2", 2)
_setting("AtomicsMode", 2)
_setting("MathMode", 32)
_setting("SmCountTarget", 1 << 31)


@export("cublasGetStatusName cublasLtGetStatusName", needs_init=False)
def status_name(status: U32) -> int:
    return lasting_string(f"CUBLAS_STATUS_{_STATUSES[status]}" if status in _STATUSES else "unknown status")


@export("cublasGetStatusString cublasLtGetStatusString", needs_init=False)
def status_text(status: U32) -> int:
    return lasting_string(_STATUSES.get(status, "unknown status").lower().replace("_", " "))


def _copies(verb: str, is_to_device: bool) -> None:
    @export(f"cublas{verb}Matrix{{Async}}")
    def matrix(
        rows: I32, columns: I32, size: I32, source: int, lda: I32, target: int, ldb: I32, stream: Stream
    ) -> None:
        require(min(rows, columns) >= 0 and min(size, lda, ldb) > 0, note="a size or a stride is not positive")
        sides = Side(target, is_to_device, ldb * size), Side(source, not is_to_device, lda * size)
        copies.finish(Copy(*sides, Extent(rows * size, columns)), stream)

    @export(f"cublas{verb}Vector{{Async}}")
    def vector(count: I32, size: I32, source: int, incx: I32, target: int, incy: I32, stream: Stream) -> None:
        if incx == incy == 1:
            matrix(count, 1, size, source, 1, target, 1, stream)
        else:
            matrix(1, count, size, source, incx, target, incy, stream)


_copies("Set", is_to_device=True)
_copies("Get", is_to_device=False)
