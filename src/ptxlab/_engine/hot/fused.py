"""A fused function, from the cache or compiled, with the tables that the scheduler needs."""

import ctypes
import hashlib
import json
from array import array
from typing import Any

from ptxlab._cache import KERNEL
from ptxlab._engine.handlers.store import loader, stop_handler
from ptxlab._engine.hot import tables
from ptxlab._engine.hot.layout import Layout
from ptxlab._engine.hot.listing import Listing
from ptxlab._engine.hot.machine import Caution, Job
from ptxlab._engine.native import C
from ptxlab._engine.program import Program, preparing
from ptxlab._lanes.builder import FunctionCode


class Fused:
    """A `struct Hot`, and all that it points to."""

    def __init__(self, program: Program, layout: Layout, caution: Caution) -> None:
        self._program, self._lanes, self.caution = program, layout.lanes, caution
        with preparing():
            bound = program.kernel_steps()
            listing = Listing(bound, program.starts, program.words, program.words.buffer_info()[0])
        self._job = Job(listing, layout, program.gpu.sm, program.parameter_bytes, loader().has_avx512, caution)
        text = f"{listing} {self._job[1:-1]} {sorted(caution.careful)} {sorted(caution.split)}"
        self._key = KERNEL + hashlib.sha256(text.encode()).hexdigest()
        self.address = 0

    def is_cached(self) -> bool:
        return self._key in loader().loaded or loader().cache.get(self._key) is not None

    def _generate(self) -> FunctionCode:
        from ptxlab._engine.hot.fuser import fuse

        return fuse(self._job)

    def link(self) -> None:
        with preparing():
            self._code = loader().borrow(self._key, self._generate)
            found, words = tables.Tables(*json.loads(self._code.note)), self._program.words
            stopping = self._program.copy_records()
            for word in found.stops:
                stopping[word] = stop_handler()
        del self._job
        self.handled = found.handled
        self._ranges, self._losses = found.ranges, array("Q", bytes(8 * len(found.points)))
        self._arrays: list[Any] = [
            tables.native_array(C.Point, found.points),
            tables.native_array(C.Compact, found.compacts),
            tables.native_array(C.Wait, found.waits),
            tables.native_array(ctypes.c_int64 * C.LANES, found.offsets),
        ]
        buffers = (each.buffer_info()[0] for each in (words, stopping, self._losses))
        sizes = len(found.points), found.sites, found.slot_bytes, self._lanes
        self._native = C.Hot(self._code.address, *map(ctypes.addressof, self._arrays), *buffers, *sizes)
        self.address = ctypes.addressof(self._native)

    def lost(self) -> int:
        """The instructions that tier 1 ran because a guess was wrong."""
        return sum(self._losses)

    def wrong_records(self) -> frozenset[int]:
        least = max(self._losses) // 64
        ranges = (each for each, loss in zip(self._ranges, self._losses, strict=True) if loss > least)
        return frozenset(index for first, end in ranges for index in range(first, end + 1))
