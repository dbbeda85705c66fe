"""Accesses of one size by the same lanes, whose addresses are the same but for a constant.

A batch has one check, before its first access. Its code is written last, when the whole batch is known.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ptxlab._engine import native
from ptxlab._engine.handlers.structs import Struct
from ptxlab._engine.handlers.warp import HandlerWarp
from ptxlab._engine.hot import scattered
from ptxlab._engine.hot.exits import Exits
from ptxlab._engine.hot.machine import Machine
from ptxlab._engine.hot.scattered import Fetch
from ptxlab._engine.hot.windows import LINE, Window, prefetch_after
from ptxlab._engine.native import C
from ptxlab._lanes import control
from ptxlab._lanes.affine import Affine
from ptxlab._lanes.control import JumpLabel, Mutable, when
from ptxlab._lanes.memory import Field, load_scattered, prefetch
from ptxlab._lanes.operations import leading_zeros, maximum, minimum, subtract_saturating, trailing_zeros
from ptxlab._lanes.values import BOOL, S64, U32, U64, WARP, Mask, Type, Value, ballot, constant

_NEIGHBOURS = 4
"""Elements that are fetched together. That costs little more than one does."""
_PATIENCE = 256
"""Fetches in a row without consecutive addresses, after which they are no longer looked for."""


class Use(NamedTuple):
    """An instruction that accesses memory."""

    word: int
    active: Value
    is_by_all: bool
    """All lanes of the layout are active."""
    is_by_some: bool
    """At least one is."""
    is_careful: bool
    handler: Callable[[], HandlerWarp]


class Batch:
    def __init__(self, machine: Machine, use: Use, space: str, address: Affine, size: int, writes: bool) -> None:
        self.machine, self.use, self.first_address, self.size = machine, use, address, size
        self.space, self._writes = space, writes
        self.site = Struct(C.Reach, site := machine.site(use.word, writes=writes))
        self._site_address = site
        self.lowest = self.highest = address.offsets[0]
        self.gap = control.Gap()

    def include(self, address: Affine) -> int:
        """Returns its constant."""
        shift = address.offsets[0]
        self.lowest, self.highest = min(self.lowest, shift), max(self.highest, shift)
        return shift

    @property
    def span(self) -> int:
        """The bytes of one lane."""
        return self.highest - self.lowest + self.size

    def lowest_addresses(self) -> Value:
        return self.first_address + (self.lowest - self.first_address.offsets[0])

    def wrong_lanes(self, distances: Value, extent: Value) -> Value:
        are_outside = distances >= subtract_saturating(extent, self.span - 1)
        are_misaligned = (self.lowest_addresses().spread(WARP).to(U32) & self.size - 1) != 0
        return ballot(are_outside | are_misaligned) & self.use.active

    def miss(self, exits: Exits, address: Value, span: int) -> None:
        details = {
            "span": span,
            "size": self.size,
            "space": native.constant("space", self.space),
            "writes": self._writes,
        }
        exits.miss(site=self._site_address, address=address.to(U64), **details)

    def some_address(self) -> Value:
        return self.lowest_addresses().spread(WARP).lane(trailing_zeros(self.use.active) & WARP - 1)

    def emit(self, exits: Exits) -> None:
        raise NotImplementedError


class RegularBatch(Batch):
    """Its lanes' addresses differ by constants."""

    def __init__(self, machine: Machine, use: Use, space: str, address: Affine, size: int, writes: bool) -> None:
        # No valid address in a 32-bit space has its top bit, but that of an idle lane may be just below zero.
        self._bases = constant(U64, 0) if address.base is None else address.base.signed.to(S64).to(U64)
        super().__init__(machine, use, space, address, size, writes)
        self.touches_idle_lanes = use.is_by_all
        delta = self.site.inner("region").delta.get()
        self._hosts = [self._bases.lane(group) + delta for group in range(self._bases.lanes)]
        self._prefetched: list[int] = []

    def hosts(self, address: Affine, plan: Sequence[Window], type: Type) -> list[Value]:
        """Of one more access: each group's base, moved by the first lane's offset."""
        shift = self.include(address)
        hosts = [host + shift for host in self._hosts]
        if self.space == "global" and all(abs(shift - other) >= LINE for other in self._prefetched):
            self._prefetched.append(shift)
            prefetch_after(plan, hosts, type)
        return hosts

    def lowest_addresses(self) -> Value:
        return Affine(U64, self._bases, self.first_address.offsets) + (self.lowest - self.first_address.offsets[0])

    def emit(self, exits: Exits) -> None:
        own, width, step = self.first_address.offsets, self.machine.job.layout.width, WARP // self._bases.lanes
        offsets = [offset - own[0] + self.lowest for offset in own[:width]]
        groups = [offsets[first : first + step] for first in range(0, width, step)]
        origin, shift = self.site.origin.get(), self.size.bit_length() - 1
        distances = (self._bases.lane(index) + min(group) - origin for index, group in enumerate(groups))
        # Rotated, a misaligned distance is too large.
        farthest = functools.reduce(maximum, (each >> shift | each << 64 - shift for each in distances))
        with when(farthest >= self.site.count.get(), likely=False), control.block() as fine:
            address = self._bases.lane(0) + offsets[0] if self.use.is_by_all else self._excuse_idle_lanes(offsets, fine)
            self.miss(exits, address, max(max(group) - min(group) for group in groups) + self.span)

    def _excuse_idle_lanes(self, offsets: list[int], fine: JumpLabel) -> Value:
        """Goes to the label if only idle lanes are outside, and may be. Else gives the address of another."""
        region, active, step = self.site.inner("region"), self.use.active, offsets[:2][-1] - offsets[0]
        start, extent = region.start.get(), region.size.get()
        if self._bases.lanes > 1 or offsets != [offsets[0] + step * lane for lane in range(len(offsets))]:
            if not self.touches_idle_lanes:
                fine.goto_if(self.wrong_lanes(self.lowest_addresses().spread(WARP) - start, extent) == 0)
            return self.some_address()
        ends = trailing_zeros(active), WARP - 1 - leading_zeros(active)
        first, last = (self._bases + offsets[0] + lane.to(U64) * step for lane in ends)
        if not self.touches_idle_lanes:
            are_inside = maximum(first - start, last - start) < subtract_saturating(extent, self.span - 1)
            fine.goto_if(are_inside & ((first & self.size - 1) == 0) | (active == 0))
        return first


class ScatteredBatch(Batch):
    """Of loads, which all happen at the first."""

    def __init__(self, machine: Machine, use: Use, space: str, address: Affine, type: Type, count: int) -> None:
        super().__init__(machine, use, space, address, type.bytes * count, writes=False)
        self._type, self._count = type, count
        self._results: dict[int, Mutable] = {}

    def load(self, address: Affine) -> list[Value]:
        first = self.include(address)
        shifts = range(first, first + self.size, self._type.bytes)
        return [self._results.setdefault(shift, Mutable(self._type, WARP)).get() for shift in shifts]

    def emit(self, exits: Exits) -> None:
        region, type, addresses = self.site.inner("region"), self._type, self.lowest_addresses().spread(WARP)
        start, extent = region.start.get(), minimum(region.size.get(), scattered.LARGEST_EXTENT)
        distances = Value(addresses.type, WARP, addresses.ref) - start.to(addresses.type)
        with when(self.wrong_lanes(distances, extent.to(addresses.type)) != 0, likely=False):
            self.miss(exits, self.some_address(), self.span)
        origin, into = start + region.delta.get(), Field(self.machine.block.gathered.address, type)
        shifts, most = sorted(self._results), max(self._count, _NEIGHBOURS)
        fetches: list[tuple[Fetch, dict[int, int]]] = []
        while shifts:
            places = {shift: at for shift in shifts if (at := (shift - shifts[0]) // type.bytes) < most}
            how = type, max(places.values()) + 1, self.machine.job.has_avx512
            where = origin + (shifts[0] - self.lowest), distances.to(U32), self.use.active, into.address
            fetches.append((Fetch(*how, *where), places))
            del shifts[: len(places)]

        if not self.use.is_by_some:
            for result in self._results.values():
                result.set(0)

        def collect(places: dict[int, int]) -> None:
            for shift, at in places.items():
                self._results[shift].set(into.at(at * WARP).get(WARP))

        # Where a warp spans the rows of an odd block, this reaches the next block's part of each.
        # Where the lanes are near each other, later warps are likely to go on from there.
        for lane in (0, 10, 21, 31) if self.space == "global" else ():
            place = origin + distances.to(U32).lane(lane).to(U64)
            prefetch(place + 3 * LINE)
            prefetch(place + 32 * LINE, is_far_ahead=True)
        bases = self.first_address.base
        is_open = bases is not None and bases.lanes == WARP
        with control.block() as done:
            is_hopeless = self.site.disappointments.get() > _PATIENCE if is_open else constant(BOOL, 1)
            with when(is_hopeless if self.use.is_by_some else is_hopeless & (self.use.active != 0)):
                for fetch, places in fetches:
                    if fetch.is_one_instruction:
                        (shift,) = places
                        self._results[shift].set(load_scattered(fetch.origin, fetch.offsets, type, Mask(fetch.active)))
                    else:
                        scattered.fetch_blindly(fetch)
                        collect(places)
                done.goto()
            for fetch, places in fetches if is_open else ():
                scattered.fetch_hopefully(fetch, self.site.disappointments)
                collect(places)
