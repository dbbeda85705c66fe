"""cuFFT's plans and transforms, in single and double precision."""

import ctypes
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptxlab._device.devices import CudaDevice
from ptxlab._device.status import Status, require, unsupported
from ptxlab._driver.abi import I32, I64, Int, Word, array, export, joined, words
from ptxlab._libraries import elements
from ptxlab._libraries.elements import C32, C64, F32, F64, Element
from ptxlab._libraries.failures import LibraryFailure
from ptxlab._libraries.operations import Array, DeviceArray, StreamUser

_KINDS = {
    0x2A: ("R2C", F32, C32),
    0x2C: ("C2R", C32, F32),
    0x29: ("C2C", C32, C32),
    0x6A: ("D2Z", F64, C64),
    0x6C: ("Z2D", C64, F64),
    0x69: ("Z2Z", C64, C64),
}
_FORWARD, _INVERSE = -1, 1
_INVALID_TYPE, _INVALID_SIZE = 3, 8
_MOST_DIMENSIONS = 3
_numbers = itertools.count(1)


class _Embedding(NamedTuple):
    """In elements. Without extents, the transforms lie one after another."""

    extents: Sequence[int] = ()
    stride: int = 1
    distance: int = 0


class Transform(NamedTuple):
    kind: int
    sizes: Sequence[int]
    batch: int
    source: _Embedding = _Embedding()
    target: _Embedding = _Embedding()

    def check(self) -> None:
        if self.kind not in _KINDS:
            raise LibraryFailure(_INVALID_TYPE, f"{self.kind:#x} is no cufftType")
        if min(*self.sizes, self.batch) < 1:
            raise LibraryFailure(_INVALID_SIZE, f"the sizes are {[*self.sizes]}, and the batch is {self.batch}")
        for is_target, embedding in enumerate((self.source, self.target)):
            shape = self._shape(bool(is_target))
            is_short = any(extent < size for extent, size in zip(embedding.extents[1:], shape[1:], strict=False))
            require(not is_short, note=f"an embedding of {[*embedding.extents]} cannot hold {shape}")
            require(embedding.stride > 0 and embedding.distance >= 0, note="a stride or a distance is too small")

    @property
    def is_complex(self) -> bool:
        _, source, target = _KINDS[self.kind]
        return source == target

    def check_direction(self, direction: int) -> None:
        require(not self.is_complex or direction in (_FORWARD, _INVERSE), note=f"the direction is {direction}")

    def _shape(self, is_target: bool) -> list[int]:
        """The complex side of a real transform has only half of the last dimension."""
        _, source, target = _KINDS[self.kind]
        is_halved = source != target and (target if is_target else source).kind == "c"
        return [*self.sizes[:-1], self.sizes[-1] // 2 + 1 if is_halved else self.sizes[-1]]

    def side(self, address: int, is_target: bool, is_in_place: bool) -> DeviceArray:
        element: Element = _KINDS[self.kind][1 + is_target]  # type: ignore[assignment]
        shape, (extents, stride, distance) = self._shape(is_target), self.target if is_target else self.source
        if not extents:
            # In place, each real row is padded to the length of its complex one.
            extents = [*shape[:-1], (shape[-1] // 2 + 1) * 2 if is_in_place and element.kind == "f" else shape[-1]]
            distance = math.prod(extents)
        strides = [stride * math.prod(extents[axis + 1 :]) for axis in range(len(shape))]
        name = "odata" if is_target else "idata"
        return DeviceArray(name, address, element, (self.batch, *shape), (distance, *strides), is_target)

    def compute(self, direction: int, source: Array, target: Array) -> None:
        """Neither direction is normalised."""
        axes = range(1, source.ndim)
        if source.dtype.kind == "f":
            target[...] = np.fft.rfftn(source, axes=axes)
        elif target.dtype.kind == "f":
            target[...] = np.fft.irfftn(source, self.sizes, axes, "forward")
        elif direction == _FORWARD:
            target[...] = np.fft.fftn(source, axes=axes)
        else:
            target[...] = np.fft.ifftn(source, axes=axes, norm="forward")


class FourierPlan(StreamUser):
    """Its handle is an `int`."""

    word_format = "i4x"
    transform: Transform | None = None

    def __init__(self) -> None:
        super().__init__()
        self.devices: list[CudaDevice] = []
        """If it is for several."""
        self.number = next(_numbers)
        _handles[self.number] = self.handle

    @classmethod
    def find(cls, word: int) -> "FourierPlan":
        return super().find(_handles.get(word, 0))


_handles: dict[int, int] = {}


@export("cufftCreate")
def create(result: Int) -> None:
    result.value = FourierPlan().number


@export("cufftDestroy")
def destroy(plan: FourierPlan) -> None:
    plan.close()
    del _handles[plan.number]


@export("cufftSetStream")
def set_stream(plan: FourierPlan, stream: int) -> None:
    plan.stream_word = stream


@export("cufftSetAutoAllocation cufftSetWorkArea cufftXtSetWorkAreaPolicy")
def choose_work_area(plan: FourierPlan) -> None:
    """No plan needs one."""


@export("cufftGetSize")
def work_area(plan: FourierPlan, size: Word) -> None:
    """There is one for each GPU."""
    count = len(plan.devices) or 1
    words(ctypes.addressof(size), count)[:] = [0] * count


def _create_planned(result: Int, transform: Transform) -> None:
    transform.check()
    plan = FourierPlan()
    plan.transform, result.value = transform, plan.number


def _make(plan: FourierPlan, transform: Transform, size: Word | None) -> None:
    transform.check()
    require(not plan.transform, Status.INVALID_HANDLE, "the plan has been made already")
    plan.transform = transform
    if size is not None:
        work_area(plan, size)


def _estimate(transform: Transform, size: Word) -> None:
    transform.check()
    size.value = 0


def _estimate_for(plan: FourierPlan, transform: Transform, size: Word) -> None:
    _estimate(transform, size)


def _line(size: I32, kind: I32, batch: I32) -> Transform:
    return Transform(kind, [size], batch)


def _plane(rows: I32, columns: I32, kind: I32) -> Transform:
    return Transform(kind, [rows, columns], 1)


def _volume(planes: I32, rows: I32, columns: I32, kind: I32) -> Transform:
    return Transform(kind, [planes, rows, columns], 1)


def _embedded(integer: Any, rank: int, sizes: int, kind: int, batch: int, *sides: tuple[int, int, int]) -> Transform:
    """Both embeddings are ignored if either is null."""
    if not 0 < rank <= _MOST_DIMENSIONS:
        raise LibraryFailure(_INVALID_SIZE, f"the rank is {rank}, and must be 1, 2 or 3")
    embeddings = []
    if all(extents for extents, _, _ in sides):
        embeddings = [_Embedding([*array(integer, extents, rank)], *steps) for extents, *steps in sides]
    return Transform(kind, [*array(integer, sizes, rank)], batch, *embeddings)


def _many(
    rank: I32,
    n: int,
    inembed: int,
    istride: I32,
    idist: I32,
    onembed: int,
    ostride: I32,
    odist: I32,
    kind: I32,
    batch: I32,
) -> Transform:
    return _embedded(ctypes.c_int32, rank, n, kind, batch, (inembed, istride, idist), (onembed, ostride, odist))


def _many_wide(
    rank: I32,
    n: int,
    inembed: int,
    istride: I64,
    idist: I64,
    onembed: int,
    ostride: I64,
    odist: I64,
    kind: I32,
    batch: I64,
) -> Transform:
    return _embedded(ctypes.c_int64, rank, n, kind, batch, (inembed, istride, idist), (onembed, ostride, odist))


def _many_typed(
    rank: I32,
    n: int,
    inembed: int,
    istride: I64,
    idist: I64,
    source: I32,
    onembed: int,
    ostride: I64,
    odist: I64,
    target: I32,
    batch: I64,
) -> Transform:
    types = elements.numbered(source), elements.numbered(target)
    kinds = [kind for kind, (_, *sides) in _KINDS.items() if tuple(sides) == types]
    if not kinds:
        raise unsupported("a transform from {} to {}".format(*types))
    return _many_wide(rank, n, inembed, istride, idist, onembed, ostride, odist, kinds[0], batch)


def _plans(ending: str, make: Callable[..., Transform]) -> None:
    export(f"cufftPlan{ending}")(joined(_create_planned, transform=make))
    export(f"cufftEstimate{ending}")(joined(_estimate, transform=make))
    _plans_in_two_steps("", ending, make)


def _plans_in_two_steps(start: str, ending: str, make: Callable[..., Transform]) -> None:
    export(f"cufft{start}MakePlan{ending}")(joined(_make, transform=make))
    export(f"cufft{start}GetSize{ending}")(joined(_estimate_for, transform=make))


_plans("1d", _line)
_plans("2d", _plane)
_plans("3d", _volume)
_plans("Many", _many)
_plans_in_two_steps("", "Many64", _many_wide)
_plans_in_two_steps("Xt", "Many", _many_typed)


@export("cufftXtExec")
def execute(plan: FourierPlan, source: int, target: int, direction: I32) -> None:
    transform = plan.transform
    require(transform, Status.INVALID_HANDLE, "the plan has not been made")
    assert transform
    require(not plan.devices, Status.INVALID_HANDLE, "the plan is for several GPUs, and takes descriptors")
    transform.check_direction(direction)
    require(source and target, note="idata or odata is null")
    sides = transform.side(source, False, source == target), transform.side(target, True, source == target)
    alignment = max(side.element.itemsize for side in sides)
    require((source | target) % alignment == 0, note=f"idata and odata must be aligned to {alignment} bytes")
    plan.submit(lambda *arrays: transform.compute(direction, *arrays), *sides)


def _executor(kind: int, name: str) -> None:
    @export(f"cufftExec{name}", without="" if name[0] == name[-1] else "direction")
    def execute_kind(plan: FourierPlan, source: int, target: int, direction: I32) -> None:
        if plan.transform and plan.transform.kind != kind:
            raise LibraryFailure(_INVALID_TYPE, f"the plan is for {_KINDS[plan.transform.kind][0]}")
        execute(plan, source, target, direction)


for _kind, (_name, _, _) in _KINDS.items():
    _executor(_kind, _name)
