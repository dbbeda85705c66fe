"""Routines for accesses whose addresses show no pattern while code is generated."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ptxlab._engine.handlers.access import CheckedAccess, remembered_region
from ptxlab._engine.handlers.structs import Struct
from ptxlab._engine.handlers.warp import HandlerWarp
from ptxlab._engine.hot.windows import LINE
from ptxlab._engine.native import C
from ptxlab._isa.warp import Pointer
from ptxlab._lanes import host
from ptxlab._lanes.control import JumpLabel, Mutable, block, buffer, each_lane, leave, when
from ptxlab._lanes.memory import Field, load, load_lanes, load_scattered, prefetch, store, store_lanes, store_scattered
from ptxlab._lanes.operations import (
    assemble,
    concatenate,
    count_ones,
    minimum,
    permute,
    subtract_saturating,
    trailing_zeros,
)
from ptxlab._lanes.routines import routine
from ptxlab._lanes.values import S32, U32, U64, WARP, Mask, Type, Value, ballot, constant, per_lane, select

LARGEST_EXTENT = S32.highest - 3
"""Offsets are 32 bits wide, so the rest of a larger region is reached in tier 1's way."""
_PREFETCHED = 2048
"""Bytes ahead."""
_HALF = WARP // 2
"""Each half is looked at alone, since in a block of 16 by 16 it is a row."""


def _stashed(value: Value) -> Field:
    """In memory, from where its elements are quicker to get than from a vector."""
    field = Field(buffer(value.type.bytes * value.lanes), value.type)
    store(field.address, value, is_volatile=True)
    return field


def load_each(origin: Value, offsets: Value, type: Type, active: Value) -> Value:
    """With AVX-512. A slow gather takes as long for an idle lane as for any, so there this goes through the others."""
    if host.has_quick_gathers():
        return load_scattered(origin, offsets, type, Mask(active))
    places, result = _stashed(offsets), Mutable.of(constant(type, 0).spread(WARP))
    with when(active != 0), each_lane(active) as lane:
        element = load(origin + places.at(lane).get().to(U64), type)
        result.set(select(Mask(constant(U32, 1) << lane), element.spread(WARP), result.get()))
    return result.get()


def store_each(origin: Value, offsets: Value, value: Value, active: Value) -> None:
    if host.has_quick_gathers():
        return store_scattered(origin, offsets, value, Mask(active))
    places, elements = _stashed(offsets), _stashed(value)
    with when(active != 0), each_lane(active) as lane:
        store(origin + places.at(lane).get().to(U64), elements.at(lane).get())


class _Half:
    """Of a warp, whose active lanes access `origin + offsets`."""

    def __init__(self, first: int, origin: Value, offsets: Value, active: Value) -> None:
        self.lanes, self.origin = range(first, first + _HALF), origin
        self.active = active >> first & (1 << _HALF) - 1
        self.mask = Mask(self.active, _HALF)
        self.offsets = select(self.mask, permute(offsets, self.lanes), 0)
        self._stash = _stashed(self.offsets)

    @property
    def is_full(self) -> Value:
        return self.active == (1 << _HALF) - 1

    def host(self, lane: Value | int) -> Value:
        """For an idle lane, the origin."""
        return self.origin + self._stash.at(lane).get().to(U64)

    @contextmanager
    def when_consecutive(self, size: int, done: JumpLabel) -> Iterator[Value]:
        """Gives the host address that the first lane has, or would have."""
        first = trailing_zeros(self.active)
        are_off = (
            self.offsets - per_lane(U32, range(0, _HALF * size, size)) != self._stash.at(first).get() - first * size
        )
        with when((ballot(are_off) & self.active) == 0):
            yield self.host(first) - first.to(U64) * size
            done.goto()

    def element_mask(self, count: int) -> Value:
        return permute(self.mask, [at // count for at in range(_HALF * count)])


def _halves(origin: Value, offsets: Value, active: Value) -> Iterator[tuple[_Half, JumpLabel]]:
    """Emits its user's code for each half that has active lanes. The label is that code's end."""
    for first in (0, _HALF):
        half = _Half(first, origin, offsets, active)
        with block() as done, when(half.active != 0):
            yield half, done


class Fetch(NamedTuple):
    """Of `length` consecutive elements for each lane, with no check. It leaves as many vectors, one after the other."""

    type: Type
    length: int
    has_gathers: bool
    origin: Value
    offsets: Value
    active: Value
    into: Value

    @property
    def is_one_instruction(self) -> bool:
        return self.has_gathers and self.length == 1 and self.type.bits >= 32

    def leave_behind(self, half: _Half, elements: Value, stride: int) -> None:
        for index in range(self.length):
            result = Field(self.into, self.type).at(index * WARP + half.lanes[0])
            result.set(permute(elements, range(index, _HALF * stride, stride)))

    def _by_gathers(self, half: _Half) -> None:
        """Each takes as many elements as fit in two words, or in one."""
        first, size = 0, self.type.bytes
        while first < self.length:
            length = next((each // size for each in (8, 4) if size <= each <= size * (self.length - first)), 1)
            origin = self.origin + first * size
            if length * size >= 4:
                elements = load_scattered(origin, half.offsets, Type("u", 8 * length * size), half.mask).view(self.type)
            else:
                # The aligned word round an element is on the same page.
                offsets = half.offsets + (origin & 3).to(U32)
                words = load_scattered(origin & -4, offsets & -4, U32, half.mask)
                elements = (words >> (offsets & 3) * 8).to(self.type)
            self._replace(length=length, into=self.into + first * WARP * size).leave_behind(half, elements, length)
            first += length

    def lane_by_lane(self, half: _Half) -> None:
        if self.is_one_instruction:
            return self.leave_behind(half, load_scattered(self.origin, half.offsets, self.type, half.mask), 1)
        # Each lane is likely to go on through a row of its own, and processors see no streams in that.
        for lane in range(_HALF) if self.length * self.type.bytes >= 16 else ():
            prefetch(half.host(lane) + 2 * _PREFETCHED, is_far_ahead=True)
        if self.type.bits <= 32 and host.has_quick_gathers():
            return self._by_gathers(half)
        rows = [load(half.host(lane), self.type, self.length) for lane in range(_HALF)]
        if self.length == 1:
            return self.leave_behind(half, assemble(rows), 1)
        stride = 1 << (self.length - 1).bit_length()
        padded = [permute(row, [at % self.length for at in range(stride)]) for row in rows]
        return self.leave_behind(half, concatenate(padded), stride)


@routine
def fetch_hopefully(fetch: Fetch, disappointments: Field) -> None:
    """Looks for consecutive addresses, and counts how often in a row it has found none."""
    disappointments.set(disappointments.get() + 1)
    for half, done in _halves(fetch.origin, fetch.offsets, fetch.active):
        with half.when_consecutive(fetch.type.bytes * fetch.length, done) as host:
            disappointments.set(select(count_ones(half.active) > 2, 0, disappointments.get()))
            prefetch(host + _PREFETCHED)
            with when(half.is_full):
                fetch.leave_behind(half, load(host, fetch.type, _HALF * fetch.length), fetch.length)
                done.goto()
            fetch.leave_behind(half, load_lanes(host, fetch.type, half.element_mask(fetch.length)), fetch.length)
        fetch.lane_by_lane(half)


@routine
def fetch_blindly(fetch: Fetch) -> None:
    """It has no branch to mispredict. Some lane must be active."""
    for first in (0, _HALF):
        fetch.lane_by_lane(_Half(first, fetch.origin, fetch.offsets, fetch.active))


def _deliver(values: Sequence[Value | None], origin: Value, offsets: Value, active: Value) -> None:
    present = {index: value for index, value in enumerate(values) if value is not None}
    count, type = len(values), next(iter(present.values())).type
    for half, done in _halves(origin, offsets, active):
        parts = {index: permute(value, half.lanes) for index, value in present.items()}
        if len(parts) == count:
            with half.when_consecutive(type.bytes * count, done) as host:
                interleaved = [index * _HALF + lane for lane in range(_HALF) for index in range(count)]
                prefetch(host + _PREFETCHED)
                elements = permute(concatenate([*parts.values()]), interleaved)
                with when(half.is_full):
                    store(host, elements)
                    done.goto()
                store_lanes(host, elements, half.element_mask(count))
        stashed = {index: _stashed(part) for index, part in parts.items()}

        def store_for(lane: Value | int, half: _Half = half, stashed: dict[int, Field] = stashed) -> None:
            elements = Field(half.host(lane), type)
            for index, field in stashed.items():
                elements.at(index).set(field.at(lane).get())

        for end in (0, _HALF - 1):
            prefetch(half.host(end) + 3 * LINE)
        with when(half.is_full):
            for number in range(_HALF):
                store_for(number)
            done.goto()
        with each_lane(half.active) as lane:
            store_for(lane)


@contextmanager
def _when_valid(warp: HandlerWarp, pointer: Pointer, size: int, site: Value) -> Iterator[tuple[Value, Value]]:
    """Gives an origin and offsets, and then returns, if all lanes are in the region that the site remembers."""
    address, state, region = pointer.address, warp.context.warp, Struct(C.Reach, site).inner("region")
    if pointer.space == "local":
        distance, extent, origin = address, state.stack_top.get(WARP), state.local.get()
    else:
        start, extent = region.start.get(), minimum(region.size.get(), LARGEST_EXTENT).to(address.type)
        distance, origin = address - start.to(address.type), start + region.delta.get()
    are_wrong = (distance >= subtract_saturating(extent, size - 1)) | ((address.to(U32) & size - 1) != 0)
    with when((ballot(are_wrong) & warp.active) == 0, likely=True):
        stride = state.local_stride.get().to(U32) if pointer.space == "local" else 0
        yield origin, distance.to(U32) + per_lane(U32, range(WARP)) * stride
        leave()


def _remember(warp: HandlerWarp, space: str, site: Value, *, writes: bool) -> None:
    """The region that tier 1's way has just found."""
    if space != "local":
        found = remembered_region(warp.context, space, writes).start.address
        store(Struct(C.Reach, site).inner("region").start.address, load(found, U64, ctypes.sizeof(C.Region) // 8))


@routine
def gather(
    warp: HandlerWarp, pointer: Pointer, type: Type, count: int, has_gathers: bool, site: Value, into: Value
) -> None:
    """As a `Fetch`, but it checks, and faults by itself."""
    with _when_valid(warp, pointer, type.bytes * count, site) as (origin, offsets):
        fetch_hopefully(
            Fetch(type, count, has_gathers, origin, offsets, warp.active, into), Struct(C.Reach, site).disappointments
        )
    for index, value in enumerate(CheckedAccess(warp.context, pointer, type, count, writes=False).load()):
        Field(into, type).at(index * WARP).set(value.spread(WARP))
    _remember(warp, pointer.space, site, writes=False)


@routine
def scatter(warp: HandlerWarp, pointer: Pointer, type: Type, values: list[Value | None], site: Value) -> None:
    with _when_valid(warp, pointer, type.bytes * len(values), site) as (origin, offsets):
        _deliver(values, origin, offsets, warp.active)
    CheckedAccess(warp.context, pointer, type, len(values), writes=True).store(values)
    _remember(warp, pointer.space, site, writes=True)
