"""Copies and fills, of up to three dimensions."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ptxlab._device.arrays import CudaArray
from ptxlab._device.attributes import MOST_PITCH
from ptxlab._device.contexts import CudaContext
from ptxlab._device.journal import ReportKind
from ptxlab._device.memory import SPACE, MemoryKind
from ptxlab._device.operations import Action, Home, NodeType, Patch, Range
from ptxlab._device.status import Failure, Status, require
from ptxlab._tools import written


class Extent(NamedTuple):
    """Bytes, rows and slices."""

    width: int
    height: int = 1
    depth: int = 1


class Side(NamedTuple):
    base: int
    is_device: bool
    """Whether the call says so. Otherwise it may be any memory."""
    pitch: int = 0
    rows: int = 0
    """In a slice."""
    position: tuple[int, int, int] = (0, 0, 0)
    array: CudaArray | None = None

    @classmethod
    def of(cls, array: CudaArray, x: int, y: int = 0, z: int = 0) -> "Side":
        return cls(array.block.start, True, array.pitch, array.rows, (x, y, z), array)

    @property
    def address(self) -> int:
        x, y, z = self.position
        return self.base + x + (y + z * self.rows) * self.pitch

    @property
    def is_pageable(self) -> bool:
        return not SPACE.find(self.address, or_planned=True)

    @property
    def is_seen_by_host(self) -> bool:
        block = SPACE.find(self.address, or_planned=True)
        return not block or block.is_on_host or block.is_managed

    def home(self) -> Home:
        if not (block := SPACE.find(self.address, or_planned=True)):
            return Home("pageable")
        if block.is_on_host or block.is_managed:
            return Home("pinned" if block.is_on_host else "managed")
        return Home("array" if self.array else "device", block.device, block.context)

    def span(self, extent: Extent) -> int:
        return extent.width + (extent.height - 1 + (extent.depth - 1) * self.rows) * self.pitch

    def ranges(self, extent: Extent, is_written: bool) -> list[Range]:
        """With the gaps between its rows."""
        return [Range(self.address, self.span(extent), is_written)] if all(extent) else []

    def patches(self, extent: Extent, is_written: bool) -> list[Patch]:
        steps = (extent.height, self.pitch), (extent.depth, self.rows * self.pitch)
        return [] if self.is_pageable else [Patch(self.address, extent.width, is_written, steps)]

    def locate(self, extent: Extent, or_planned: bool = False) -> int:
        return SPACE.locate(self.address, self.span(extent), not self.is_device, or_planned)

    def check(self, extent: Extent) -> None:
        if self.array:
            limits = {"bytes in a row": self.array.row_bytes, "rows": self.array.rows, "slices": self.array.slices}
            for (name, limit), start, size in zip(limits.items(), self.position, extent, strict=True):
                require(
                    start + size <= limit, note=f"the copy needs {start + size:,} {name} of an array with {limit:,}"
                )
        if extent.height > 1 or extent.depth > 1:
            status = (Status.INVALID_VALUE, Status.INVALID_PITCH)
            require(self.position[0] + extent.width <= self.pitch, status, "a row is wider than its pitch")
        if extent.depth > 1:
            require(self.position[1] + extent.height <= self.rows, note="a slice has more rows than its height")
        self.locate(extent, or_planned=True)

    def row_starts(self, extent: Extent) -> Iterator[int]:
        try:
            host = self.locate(extent)
        except Failure as failure:
            raise Failure(
                Status.ILLEGAL_ADDRESS, f"a copy or fill in a stream: {failure.note}", ReportKind.FAULT
            ) from None
        return (host + (y + z * self.rows) * self.pitch for z in range(extent.depth) for y in range(extent.height))


@dataclass(eq=False)
class Copy(Action):
    type = NodeType.MEMCPY
    target: Side
    source: Side
    extent: Extent

    def __post_init__(self) -> None:
        self.is_empty = not all(self.extent)
        if not self.is_empty:
            is_too_wide = self.extent.height > 1 and max(self.target.pitch, self.source.pitch) > MOST_PITCH
            require(
                not is_too_wide, (Status.INVALID_VALUE, Status.INVALID_PITCH), "a pitch is above the device's limit"
            )
            self.target.check(self.extent)
            self.source.check(self.extent)

    @cached_property
    def homes(self) -> Sequence[Home]:
        return self.target.home(), self.source.home()

    def ranges(self) -> list[Range]:
        return self.source.ranges(self.extent, is_written=False) + self.target.ranges(self.extent, is_written=True)

    def accesses(self) -> list[Patch]:
        return self.source.patches(self.extent, is_written=False) + self.target.patches(self.extent, is_written=True)

    def stage_source(self) -> None:
        self.advice = "A copy from pageable memory can return before its data has arrived, even without `Async`"
        size = self.source.span(self.extent) if all(self.extent) else 0
        self._staged = (ctypes.c_char * size).from_buffer_copy((ctypes.c_char * size).from_address(self.source.address))
        self.source = self.source._replace(base=ctypes.addressof(self._staged), position=(0, 0, 0))

    def run(self, context: CudaContext) -> None:
        if all(self.extent):
            rows = zip(self.target.row_starts(self.extent), self.source.row_starts(self.extent), strict=True)
            for target, source in rows:
                ctypes.memmove(target, source, self.extent.width)
                if "init" in context.device.watched.checks:
                    self._mark(target, source)

    def _mark(self, target: int, source: int) -> None:
        """A copy passes on which bytes are undefined, unless it goes where the host may write them."""
        block = SPACE.find(self.target.address)
        if block and block.kind is MemoryKind.DEVICE and not block.is_seen_by_host:
            written.copy(target, source, self.extent.width)


@dataclass(eq=False)
class Fill(Action):
    type = NodeType.MEMSET
    target: Side
    pattern: bytes
    extent: Extent

    def __post_init__(self) -> None:
        self.is_empty = not all(self.extent)
        if not self.is_empty:
            pitch = self.target.pitch if self.extent.height > 1 else 0
            is_aligned = (self.target.base | pitch) % len(self.pattern) == 0
            require(is_aligned, note=f"the address and the pitch must be multiples of {len(self.pattern)}")
            is_narrow = self.extent[1:] == (1, 1) or self.extent.width <= self.target.pitch
            require(is_narrow, note="a row is wider than its pitch")
            self.target.check(self.extent)

    @cached_property
    def homes(self) -> Sequence[Home]:
        return (self.target.home(),)

    def ranges(self) -> list[Range]:
        return self.target.ranges(self.extent, is_written=True)

    def accesses(self) -> list[Patch]:
        return self.target.patches(self.extent, is_written=True)

    def run(self, context: CudaContext) -> None:
        width, is_uniform = self.extent.width, len(set(self.pattern)) == 1
        for row in self.target.row_starts(self.extent) if all(self.extent) else ():
            if "init" in context.device.watched.checks:
                written.mark(row, width, is_written=True)
            if is_uniform:
                ctypes.memset(row, self.pattern[0], width)
                continue
            ctypes.memmove(row, self.pattern, done := len(self.pattern))
            while done < width:
                ctypes.memmove(row + done, row, min(done, width - done))
                done *= 2
