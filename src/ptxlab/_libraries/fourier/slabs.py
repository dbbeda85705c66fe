"""Complex transforms in place, of data that is cut into a slab for each of several GPUs."""

import ctypes
import math

import numpy as np

from ptxlab._device import journal
from ptxlab._device.contexts import primary
from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind
from ptxlab._device.status import Status, require, unsupported
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver.abi import I32, Int, Word, array, export, laid_out
from ptxlab._libraries.fourier.plans import FourierPlan, Transform
from ptxlab._libraries.operations import Array, DeviceArray, host_value, mark_written

_NATURAL, _SHUFFLED = 2, 3
_TO_DEVICE, _TO_HOST, _BETWEEN_DEVICES = range(3)
_MOST_GPUS, _VERSION = 64, 0x0100_0000


@laid_out
class _Slabs(ctypes.Structure):
    version: I32
    count: I32
    gpus: ctypes.c_int32 * _MOST_GPUS  # type: ignore[valid-type]
    addresses: ctypes.c_uint64 * _MOST_GPUS  # type: ignore[valid-type]
    sizes: ctypes.c_uint64 * _MOST_GPUS  # type: ignore[valid-type]
    state: int


@laid_out
class _SlabHeader(ctypes.Structure):
    version: I32
    slabs: int
    library: I32
    order: I32
    plan: int


class SpreadArray:
    """The program's `cudaLibXtDesc`."""

    def __init__(self, transform: Transform, devices: list[CudaDevice], order: int) -> None:
        self.transform, self.devices = transform, devices
        self.whole = transform.side(0, is_target=True, is_in_place=True)
        self.slabs = _Slabs(_VERSION, len(devices))
        self.header = _SlabHeader(_VERSION, ctypes.addressof(self.slabs), 0, order)
        shape = np.broadcast_to(0, self.whole.shape)
        for index, (device, *cuts) in enumerate(
            zip(devices, self._cut(shape, _NATURAL), self._cut(shape, _SHUFFLED), strict=True)
        ):
            size = max(cut.size for cut in cuts) * self.whole.element.itemsize
            block = SPACE.allocate(MemoryBlock(MemoryKind.DEVICE, size, device, primary(device)))
            self.slabs.gpus[index], self.slabs.addresses[index] = device.ordinal, block.start
            self.slabs.sizes[index] = size

    @classmethod
    def find(cls, address: int) -> "SpreadArray":
        require(address in _arrays, note=f"{address:#x} is not from cufftXtMalloc")
        return _arrays[address]

    def _cut(self, whole: Array, order: int) -> list[Array]:
        if len(whole) > 1:
            return np.array_split(whole, len(self.devices))
        if whole.ndim > 2:
            return np.array_split(whole, len(self.devices), 1 if order == _NATURAL else 2)
        # One line has an order of the library's own choosing.
        return np.array_split(whole[0] if order == _NATURAL else whole[0, ::-1], len(self.devices))

    def _pairs(self, whole: Array) -> list[tuple[Array, Array]]:
        """Each part of the whole, beside its slab."""
        TIMELINE.wait_for_devices(primary(self.devices[0]), set(self.devices))
        pairs = []
        for part, device, address in zip(
            self._cut(whole, self.header.order), self.devices, self.slabs.addresses, strict=False
        ):
            slab = DeviceArray("a slab", address, whole.dtype, (part.size,), (1,))
            pairs.append((part, slab.view(primary(device)).reshape(part.shape)))
        return pairs

    def gather(self) -> Array:
        whole = np.empty(self.whole.shape, self.whole.element)
        for part, slab in self._pairs(whole):
            part[...] = slab
        return whole

    def scatter(self, whole: Array) -> None:
        for part, slab in self._pairs(whole):
            slab[...] = part
            mark_written(slab, primary(self.devices[0]))

    def on_host(self, address: int) -> Array:
        flat = host_value("the host's array", address, self.whole.element, math.prod(self.whole.shape))
        return flat.reshape(self.whole.shape)


_arrays: dict[int, SpreadArray] = {}


@export("cufftXtSetGPUs")
def choose_gpus(plan: FourierPlan, count: I32, ordinals: int) -> None:
    require(not plan.transform, Status.INVALID_HANDLE, "the GPUs must be chosen before the plan is made")
    chosen = [*array(Int, ordinals, count)]
    require(1 < count <= _MOST_GPUS and all(0 <= each < len(DEVICES) for each in chosen), note=f"the GPUs are {chosen}")
    plan.devices = [DEVICES[each] for each in chosen]


@export("cufftXtMalloc")
def allocate(plan: FourierPlan, result: Word, order: I32) -> None:
    require(plan.transform and plan.devices, Status.INVALID_HANDLE, "the plan has not been made for several GPUs")
    assert plan.transform
    if order not in (_NATURAL, _SHUFFLED) or not plan.transform.is_complex or plan.transform.source.extents:
        raise unsupported("this transform on several GPUs: it must be complex, in place, and have no embedding")
    spread = SpreadArray(plan.transform, plan.devices, order)
    result.value = ctypes.addressof(spread.header)
    _arrays[result.value] = spread


@export("cufftXtFree")
def free(spread: SpreadArray) -> None:
    TIMELINE.wait_for_devices(primary(spread.devices[0]), set(spread.devices))
    for address in spread.slabs.addresses[: len(spread.devices)]:
        SPACE.release(SPACE.to_free(address, MemoryKind.DEVICE))
    del _arrays[ctypes.addressof(spread.header)]


@export("cufftXtMemcpy")
def copy(plan: FourierPlan, target: int, source: int, kind: I32) -> None:
    require(_TO_DEVICE <= kind <= _BETWEEN_DEVICES)
    whole = SpreadArray.find(target).on_host(source) if kind == _TO_DEVICE else SpreadArray.find(source).gather()
    if kind == _TO_HOST:
        SpreadArray.find(source).on_host(target)[...] = whole
        return
    spread = SpreadArray.find(target)
    require(spread.whole.shape == whole.shape, note="the two arrays have different shapes")
    if kind == _BETWEEN_DEVICES:
        spread.header.order = _NATURAL
    spread.scatter(whole)


@export("cufftXtExecDescriptor cufftXtExecDescriptorC2C cufftXtExecDescriptorZ2Z")
def execute(plan: FourierPlan, source: SpreadArray, target: SpreadArray, direction: I32) -> None:
    if source is not target:
        raise unsupported("transforms on several GPUs that are not in place")
    require(plan.transform == source.transform, note="the array was allocated for another transform")
    source.transform.check_direction(direction)
    journal.count("library_calls")
    whole = source.gather()
    source.transform.compute(direction, whole, whole)
    if len(whole) == 1:
        source.header.order = _SHUFFLED if source.header.order == _NATURAL else _NATURAL
    source.scatter(whole)
