"""Decides when a kernel is fused, and hands the result to its launches."""

import ctypes
import hashlib
import json
import math
from array import array
from functools import cache
from typing import Any

from ptxlab._engine.handlers.store import loader, stop_handler
from ptxlab._engine.hot import tables
from ptxlab._engine.hot.fuser import fuse
from ptxlab._engine.hot.layout import Layout
from ptxlab._engine.hot.listing import Listing
from ptxlab._engine.hot.machine import Job
from ptxlab._engine.native import C
from ptxlab._engine.program import Program, preparing
from ptxlab._isa.binder import bind


class Fused:
    """A `struct Hot`, and all that it points to."""

    def __init__(self, program: Program, layout: Layout, careful: frozenset[int] = frozenset()) -> None:
        self._program, self.careful = program, careful
        with preparing():
            bound = bind(program.memory.module, program.kernel)
            listing = Listing(bound, program.starts, program.words, program.words.buffer_info()[0])
        self._job = Job(listing, layout, program.gpu.sm, program.parameter_bytes, loader().has_avx512, careful)
        text = f"{listing} {self._job[1:-1]} {sorted(careful)}"
        self._key = "kernel " + hashlib.sha256(text.encode()).hexdigest()
        self.address = 0

    def is_cached(self) -> bool:
        return loader().cache.get(self._key + " tables") is not None

    def link(self) -> None:
        generate, store = cache(lambda: fuse(self._job)), loader()
        with preparing():
            run, entry = store.load(self._key, lambda: generate()[0]), store.cache.get(self._key + " tables")
            if entry is None:
                store.cache.put(self._key + " tables", entry := json.dumps(generate()[1]).encode())
            found, words = tables.Tables(*json.loads(entry)), self._program.words
            stopping = self._program.copy_records()
            for word in found.stops:
                stopping[word] = stop_handler()
        self._ranges, self._losses = found.ranges, array("Q", bytes(8 * len(found.points)))
        self._arrays: list[Any] = [
            tables.native_array(C.Point, found.points),
            tables.native_array(C.Compact, found.compacts),
            tables.native_array(C.Wait, found.waits),
            tables.native_array(ctypes.c_int64 * C.LANES, found.offsets),
        ]
        buffers = (each.buffer_info()[0] for each in (words, stopping, self._losses))
        sizes = len(found.points), found.sites, found.slot_bytes, self._job.layout.lanes
        self._native = C.Hot(run, *map(ctypes.addressof, self._arrays), *buffers, *sizes)
        self.address = ctypes.addressof(self._native)

    def lost(self) -> int:
        """The instructions that tier 1 ran because a guess was wrong."""
        return sum(self._losses)

    def wrong_records(self) -> frozenset[int]:
        least = max(self._losses) // 64
        ranges = (each for each, loss in zip(self._ranges, self._losses, strict=True) if loss > least)
        return frozenset(index for first, end in ranges for index in range(first, end))


_FUSING = 0.005, 0.0007
"""Seconds for a kernel, and for each of its instructions."""
_LOADING = 0.002, 0.00004
_INSTRUCTION_SECONDS = 5e-9
"""For a warp, in tier 1."""


class Tiering:
    """For one kernel and layout. Fusing waits until it is likely to save more time than it takes."""

    def __init__(self, program: Program, layout: Layout, is_forced: bool) -> None:
        self._program, self._layout, self._is_forced = program, layout, is_forced
        self._fusing, self._loading = (fixed + each * program.length for fixed, each in (_FUSING, _LOADING))
        self._linked: list[Fused] = []
        """Launches in flight may still use the older ones."""
        self._next: Fused | None = None
        self._cost = 0.0 if is_forced else self._loading
        self._spent, self._launches = 0.0, 0
        self.address = 0

    def add_launch(self, seconds: float) -> None:
        self._spent += seconds
        self._launches += 1

    def _gain(self, elapsed: float, finished: float) -> float:
        if self._linked:
            return self._linked[-1].lost() * _INSTRUCTION_SECONDS
        # A kernel that has come back is taken to run as long again, and twice as long if it has done so often.
        later = self._spent * min(self._launches / 2, 2)
        return later + elapsed * ((1 - finished) / finished if finished else 1) / 2

    def update(self, elapsed: float = 0.0, finished: float = 0.0) -> int:
        """Returns the address of the `struct Hot` to use, or 0. A running launch gives its time and progress."""
        if self._gain(elapsed, finished) >= self._cost:
            with preparing():
                self._advance(self._gain(elapsed, finished))
        return self.address

    def _advance(self, gain: float) -> None:
        if gain < self._cost:
            return
        careful = self._linked[-1].careful | self._linked[-1].wrong_records() if self._linked else frozenset()
        if self._linked and careful == self._linked[-1].careful:
            self._cost = math.inf
            return
        if self._next is None or self._next.careful != careful:
            self._next = Fused(self._program, self._layout, careful)
        if gain >= self._fusing or self._is_forced or self._next.is_cached():
            self._next.link()
            self._linked.append(self._next)
            self.address, self._next, self._cost = self._next.address, None, self._loading
        else:
            self._cost = self._fusing
