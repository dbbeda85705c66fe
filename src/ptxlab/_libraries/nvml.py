"""NVML, as far as programs use it to find GPUs. It ignores CUDA_VISIBLE_DEVICES, and does not start CUDA."""

import ctypes
import functools

from ptxlab._device.devices import DEVICES
from ptxlab._device.status import Status, require
from ptxlab._driver import abi, installed
from ptxlab._driver.abi import U32, Int, Word, laid_out, lasting_string, words, write_string
from ptxlab._driver.calls.startup import VERSION
from ptxlab._driver.installed import InstalledGpu
from ptxlab._errors import SetupError
from ptxlab._libraries.failures import LibraryFailure

DRIVER_VERSION = "615.00.00"
"""Made up, and above any that a toolkit of our version of CUDA asks for."""
_NOT_FOUND, _TOO_SMALL, _NO_DRIVER = 6, 7, 9
_TEXTS = {
    0: "Success",
    1: "Uninitialized",
    2: "Invalid Argument",
    3: "Not Supported",
    _NOT_FOUND: "Not Found",
    _TOO_SMALL: "Insufficient Size",
    _NO_DRIVER: "Driver Not Loaded",
}
_FIRST_HANDLE, _VENDOR = 0x1000, 0x10DE
_users: list[list[InstalledGpu]] = []
"""An entry for each initialisation that has not been shut down."""
export = functools.partial(abi.export, needs_init=False)


def _gpus() -> list[InstalledGpu]:
    require(_users, Status.NOT_INITIALIZED)
    return _users[0]


class ManagedGpu(InstalledGpu):
    """As a parameter."""

    @staticmethod
    def find(word: int) -> InstalledGpu:
        require(0 <= word - _FIRST_HANDLE < len(_gpus()))
        return _gpus()[word - _FIRST_HANDLE]


@export("nvmlInit nvmlInit_v2 nvmlInitWithFlags")
def initialise() -> None:
    try:
        _users.append(installed.all_gpus())
    except SetupError as error:
        raise LibraryFailure(_NO_DRIVER, str(error)) from None


@export("nvmlShutdown")
def shut_down() -> None:
    _gpus()
    _users.pop()


@export("nvmlErrorString")
def status_text(status: U32) -> int:
    return lasting_string(_TEXTS.get(status, "Unknown Error"))


def _write(address: int, capacity: int, text: str) -> None:
    if len(text) >= capacity:
        raise LibraryFailure(_TOO_SMALL)
    write_string(address, capacity, text)


@export("nvmlSystemGetDriverVersion")
def driver_version(address: int, capacity: U32) -> None:
    _write(address, capacity, DRIVER_VERSION)


@export("nvmlSystemGetNVMLVersion")
def own_version(address: int, capacity: U32) -> None:
    _write(address, capacity, f"{VERSION // 1000}.{DRIVER_VERSION}")


@export("nvmlSystemGetCudaDriverVersion nvmlSystemGetCudaDriverVersion_v2")
def cuda_version(result: Int) -> None:
    result.value = VERSION


@export("nvmlDeviceGetCount nvmlDeviceGetCount_v2")
def count(result: Int) -> None:
    result.value = len(_gpus())


@export("nvmlDeviceGetHandleByIndex nvmlDeviceGetHandleByIndex_v2")
def by_index(index: U32, result: Word) -> None:
    require(index < len(_gpus()))
    result.value = _FIRST_HANDLE + index


def _only(found: list[InstalledGpu]) -> int:
    if not found:
        raise LibraryFailure(_NOT_FOUND)
    return _FIRST_HANDLE + found[0].position


@export("nvmlDeviceGetHandleByUUID")
def by_uuid(text: str, result: Word) -> None:
    result.value = _only([each for each in _gpus() if f"GPU-{each.uuid}" == text])


@export("nvmlDeviceGetHandleByPciBusId nvmlDeviceGetHandleByPciBusId_v2")
def by_bus(text: str, result: Word) -> None:
    result.value = _only([each for each in _gpus() if text.upper().endswith(each.bus_id.upper().partition(":")[2])])


@export("nvmlDeviceGetIndex nvmlDeviceGetMinorNumber")
def index(gpu: ManagedGpu, result: Int) -> None:
    result.value = gpu.position


@export("nvmlDeviceGetName")
def name(gpu: ManagedGpu, address: int, capacity: U32) -> None:
    _write(address, capacity, gpu.name)


@export("nvmlDeviceGetUUID")
def uuid(gpu: ManagedGpu, address: int, capacity: U32) -> None:
    _write(address, capacity, f"GPU-{gpu.uuid}")


@export("nvmlDeviceGetCudaComputeCapability")
def capability(gpu: ManagedGpu, major: Int, minor: Int) -> None:
    major.value, minor.value = divmod(gpu.profile.sm, 10)


@laid_out
class _BusAddress(ctypes.Structure):
    short_text: ctypes.c_char * 16  # type: ignore[valid-type]
    domain: U32
    bus: U32
    device: U32
    product: U32
    subsystem: U32
    text: ctypes.c_char * 32  # type: ignore[valid-type]


@export("nvmlDeviceGetPciInfo_v3")
def bus_address(gpu: ManagedGpu, result: _BusAddress) -> None:
    text = gpu.bus_id.upper().encode()
    abi.write_bytes(
        ctypes.addressof(result), bytes(_BusAddress(text, 0, gpu.position + 1, 0, _VENDOR, 0, b"0000" + text))
    )


@export("nvmlDeviceGetMemoryInfo")
def memory(gpu: ManagedGpu, result: int) -> None:
    """Only the calling process uses any."""
    total, used = (
        gpu.profile.memory_gib << 30,
        sum(each.used_bytes for each in DEVICES if each.position == gpu.position),
    )
    words(result, 3)[:] = total, total - used, used


@export("nvmlDeviceGetMemoryInfo_v2")
def memory_with_reserve(gpu: ManagedGpu, result: int) -> None:
    fields = words(result, 5)
    memory(gpu, result + 2 * ctypes.sizeof(Word))
    fields[1], fields[2] = fields[2], 0


@export("nvmlDeviceGetComputeMode")
def compute_mode(gpu: ManagedGpu, result: Int) -> None:
    result.value = 0


@export("nvmlDeviceGetMigMode")
def partitioning(gpu: ManagedGpu, current: Int, pending: Int) -> None:
    current.value = pending.value = 0


@export("nvmlDeviceGetMemoryBusWidth")
def bus_width(gpu: ManagedGpu, result: Int) -> None:
    result.value = gpu.profile.bus_bits
