"""A library's call as an operation on the timeline, with the arrays that it reads and writes."""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ptxlab._device import journal
from ptxlab._device.contexts import CudaContext
from ptxlab._device.handles import Handle
from ptxlab._device.journal import ReportKind
from ptxlab._device.memory import SPACE
from ptxlab._device.operations import Action, NodeType, Patch, Range
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._driver.abi import Word, export
from ptxlab._libraries.elements import U64, Element
from ptxlab._tools import written

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class DeviceArray:
    name: str
    """As the library's manual calls it."""
    address: int
    """Its lowest, also if a stride is negative."""
    element: Element
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    """In elements, as is `batch_stride`."""
    is_written: bool = False
    batch_stride: int = 0
    is_indirect: bool = False
    """The address is that of an array of pointers, one for each of a batch."""
    may_be_anywhere: bool = False
    """On any GPU or on the host, since the library copies it to where it computes."""

    @property
    def span(self) -> int:
        last = sum((size - 1) * abs(stride) for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.element.itemsize if all(self.shape) else 0

    def in_batch(self, index: int, context: CudaContext) -> "DeviceArray":
        if self.is_indirect:
            pointer = DeviceArray(f"the array of pointers to {self.name}", self.address + index * U64.itemsize, U64)
            return replace(self, name=f"{self.name}[{index}]", address=int(pointer.view(context)), is_indirect=False)
        return replace(self, address=self.address + index * self.batch_stride * self.element.itemsize)

    def range(self, batch: int) -> Range:
        if self.is_indirect:
            return Range(self.address, batch * U64.itemsize, is_written=False)
        reach = (batch - 1) * self.batch_stride * self.element.itemsize
        return Range(self.address + min(reach, 0), self.span + abs(reach), self.is_written)

    def patch(self) -> Patch:
        size = self.element.itemsize
        steps = [(count, stride * size) for count, stride in zip(self.shape, self.strides, strict=True)]
        return Patch(self.address, size, self.is_written, steps)

    def view(self, context: CudaContext) -> Array:
        """It faults where a kernel would."""
        if not self.span:
            return np.empty(self.shape, self.element)
        try:
            host = SPACE.locate(self.address, self.span, self.may_be_anywhere)
        except Failure as failure:
            raise Failure(Status.ILLEGAL_ADDRESS, f"{self._description()}: {failure.note}") from None
        block = SPACE.find(self.address)
        if not block or self.may_be_anywhere:
            return self.at(host)
        if block.owners and not block.owners & context.reachable:
            raise Failure(Status.ILLEGAL_ADDRESS, f"{self.name} lies in {block.described(context.reachable).name}")
        if self.is_written and not block.is_writable:
            raise Failure(Status.ILLEGAL_ADDRESS, f"{self.name} is written, but {block.label()} is read-only")
        if self.address % self.element.itemsize:
            raise Failure(Status.MISALIGNED_ADDRESS, f"{self._description()} is misaligned, at {self.address:#x}")
        return self.at(host)

    def at(self, host: int) -> Array:
        steps = [stride * self.element.itemsize for stride in self.strides]
        first = sum((size - 1) * -step for size, step in zip(self.shape, steps, strict=True) if step < 0)
        memory = memoryview((ctypes.c_char * self.span).from_address(host))
        return np.ndarray(self.shape, self.element, memory, first, steps)

    def _description(self) -> str:
        is_dense = self.span == math.prod(self.shape) * self.element.itemsize
        strides = "" if is_dense else f" with strides {list(self.strides)}"
        return f"{self.name}, {self.element}{list(self.shape)}{strides}"


Argument = DeviceArray | Array | None
"""An array of the host's is a value that was read at the call, or the place for a result that the caller waits for."""


def host_value(name: str, address: int, element: Element, *shape: int) -> Array:
    """Over the program's own memory. A device pointer here would crash a GPU's library."""
    given = DeviceArray(name, address, element, shape, (1,) * len(shape))
    require(address, note=f"{name} is null")
    block = SPACE.find(address)
    if block and not block.is_seen_by_host:
        note = f"{name} must point to the host's memory, but it points to {block.label()}: is the pointer mode right?"
        raise Failure(Status.INVALID_VALUE, note, ReportKind.FAULT)
    return given.at(SPACE.locate(address, given.span, may_be_pageable=True))


class LibraryCall(Action):
    type = NodeType.KERNEL

    def __init__(self, compute: Callable[..., object], arguments: Sequence[Argument], batch: int) -> None:
        """`compute` is given a NumPy array for each argument, once for each of the batch."""
        self._name = threads.local.thread.site.symbol
        self._compute, self._arguments, self._batch = compute, arguments, batch
        self._patches: list[Patch] = []

    def ranges(self) -> list[Range]:
        return [each.range(self._batch) for each in self._arguments if isinstance(each, DeviceArray) and each.span]

    @property
    def title(self) -> str:
        return self._name

    def accesses(self) -> list[Patch]:
        patches, self._patches = self._patches, []
        return patches

    def run(self, context: CudaContext) -> None:
        journal.count("library_calls")
        try:
            with np.errstate(all="ignore"):
                for index in range(self._batch):
                    self._run_one(index, context)
        except Failure as failure:
            raise Failure(failure.status, f"{self._name}: {failure.note}", ReportKind.FAULT) from None

    def _run_one(self, index: int, context: CudaContext) -> None:
        members = [each.in_batch(index, context) if isinstance(each, DeviceArray) else each for each in self._arguments]
        arrays = [each.view(context) if isinstance(each, DeviceArray) else each for each in members]
        if TIMELINE.is_race_checked:
            on_device = [each for each in members if isinstance(each, DeviceArray) and SPACE.find(each.address)]
            self._patches += [each.patch() for each in on_device]
        self._compute(*arrays)
        for argument, array in zip(self._arguments, arrays, strict=True):
            if isinstance(argument, DeviceArray) and argument.is_written and array is not None:
                mark_written(array, context)


def mark_written(array: Array, context: CudaContext) -> None:
    """With the gaps between its elements."""
    if "init" in context.device.watched.checks and array.size:
        start, end = np.lib.array_utils.byte_bounds(array)
        written.mark(start, end - start, is_written=True)


class StreamUser(Handle):
    """A library's handle, plan or generator. It belongs to the context that was current when it was made."""

    def __init__(self) -> None:
        self.context = threads.current()
        super().__init__(self.context)
        self.stream_word = 0

    def submit(self, compute: Callable[..., object], *arguments: Argument, batch: int = 1, waits: bool = False) -> None:
        note = (
            f"it was made on GPU {self.context.device.ordinal}, and GPU {threads.current_device().ordinal} is current"
        )
        require(threads.current_device() is self.context.device, Status.LAUNCH_FAILED, note)
        stream = threads.find_stream(self.stream_word)
        stream.enqueue(LibraryCall(compute, arguments, batch))
        if waits:
            stream.synchronize()


@export("cublasSetStream_v2 cusparseSetStream")
def set_stream(user: StreamUser, stream: int) -> None:
    user.stream_word = stream


@export("cublasGetStream_v2 cusparseGetStream")
def get_stream(user: StreamUser, result: Word) -> None:
    result.value = user.stream_word


@export("cublasDestroy_v2 cublasXtDestroy cusparseDestroy")
def destroy(user: StreamUser) -> None:
    user.close()
