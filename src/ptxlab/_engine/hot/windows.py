"""Moves the elements of lanes whose addresses differ by constants, as a few runs of memory and shuffles."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ptxlab._lanes.affine import Offsets
from ptxlab._lanes.control import Mutable, block, when
from ptxlab._lanes.memory import load, load_lanes, prefetch, store, store_lanes
from ptxlab._lanes.operations import concatenate, leading_zeros, opaque, permute, with_lane
from ptxlab._lanes.values import BOOL, WARP, Mask, Type, Value, constant, per_lane, select

_WIDEST_GAP = 8
"""Elements between two that are used, beyond which the second starts a new window."""
LINE = 64
"""Bytes, in the host's caches."""


class Window(NamedTuple):
    group: int
    start: int
    """In elements, from the group's base."""
    length: int
    """A power of two."""
    places: dict[int, int]
    """For each of its lanes, where the first element is."""
    width: int
    """The elements of each lane."""

    @property
    def is_one_place(self) -> bool:
        return self.length == self.width

    @property
    def is_shared(self) -> bool:
        """Some lanes, but not all, have the same place."""
        return not self.is_one_place and len(set(self.places.values())) < len(self.places)

    @property
    def lanes(self) -> int:
        return sum(1 << lane for lane in self.places)

    def owners(self) -> list[int | None]:
        """The last lane that uses each element."""
        found: list[int | None] = [None] * self.length
        for lane, place in self.places.items():
            found[place : place + self.width] = [lane] * self.width
        return found

    def mask(self, active: Value | None) -> Value | None:
        """Of the elements that the active lanes use, or all lanes. None if that is all."""
        owners = self.owners()
        if active is not None:
            return self.mask_of(active)
        return per_lane(BOOL, [owner is not None for owner in owners]) if None in owners else None

    def mask_of(self, active: Value) -> Value:
        owners = self.owners()
        first = owners[0] or 0
        if owners == [*range(first, first + self.length)]:
            return Mask(active >> first, self.length)
        return permute(Mask(active), [WARP if each is None else each for each in owners], per_lane(BOOL, [0] * WARP))


@functools.lru_cache(maxsize=1024)
def plan(offsets: Offsets, groups: int, width: int, type: Type, count: int) -> tuple[Window, ...] | None:
    """For `width` lanes, by their offsets in bytes. None if they are misaligned."""
    if any(offset % (type.bytes * count) for offset in offsets[:width]):
        return None
    runs: list[tuple[int, dict[int, int]]] = []
    previous = -1, 0
    for group, element, lane in sorted(
        (lane * groups // WARP, offsets[lane] // type.bytes, lane) for lane in range(width)
    ):
        if group != previous[0] or element - previous[1] - count >= _WIDEST_GAP:
            runs.append((group, {}))
        runs[-1][1][lane], previous = element, (group, element)
    windows = []
    for group, elements in runs:
        start, end = min(elements.values()), max(elements.values()) + count
        places = {lane: elements[lane] - start for lane in sorted(elements)}
        windows.append(Window(group, start, 1 << (end - start - 1).bit_length(), places, count))
    return tuple(windows)


def _merged(parts: Sequence[tuple[Window, Value]], index: int) -> Value:
    """Each lane's element, from the window that has it."""
    result = None
    for window, elements in parts:
        if len(window.places) == 1:
            (lane,) = window.places
            result = with_lane(
                constant(elements.type, 0).spread(WARP) if result is None else result, lane, elements.lane(index)
            )
            continue
        first = next(iter(window.places.values()))
        part = permute(elements, [window.places.get(lane, first) + index for lane in range(WARP)])
        if window.is_one_place and len(parts) > 1:
            part = opaque(part)
        choices = [lane + WARP if lane in window.places else lane for lane in range(WARP)]
        result = part if result is None else permute(result, choices, part)
    assert result is not None
    return result


class Mover(NamedTuple):
    active: Value | None
    """If it is given, memory is not touched for the other lanes."""
    has_masks: bool
    """Otherwise masked accesses are slow, and a window whose lanes are all active avoids them."""
    spare: Value
    """Memory to read for nobody."""

    def _load(self, window: Window, host: Value, type: Type) -> Value:
        if window.is_one_place:
            is_used = None if self.active is None else (self.active & window.lanes) != 0
            return load(host if is_used is None else select(is_used, host, self.spare), type, window.length)
        if self.has_masks and (mask := window.mask(self.active)) is not None:
            return load_lanes(host, type, mask)
        used, result = max(window.places.values()) + window.width, Mutable(type, window.length)
        with block() as done:
            if self.active is not None:
                with when((self.active & window.lanes) != window.lanes, likely=False):
                    result.set(load_lanes(host, type, window.mask_of(self.active)))
                    done.goto()
            result.set(permute(load(host, type, used), [min(at, used - 1) for at in range(window.length)]))
        return result.get()

    def read(self, windows: Sequence[Window], hosts: Sequence[Value], type: Type) -> list[Value]:
        parts = [(each, self._load(each, hosts[each.group] + each.start * type.bytes, type)) for each in windows]
        window, elements = parts[0]
        if len(parts) == 1 and window.is_one_place:
            return [elements.lane(index) for index in range(window.width)]
        return [_merged(parts, index) for index in range(window.width)]

    def write(self, window: Window, host: Value, values: Sequence[Value]) -> None:
        """Of lanes with the same place the last wins, as in tier 1. With `active`, the window must not be shared."""
        host += window.start * values[0].type.bytes
        if self.active is not None and window.is_one_place:
            with when((lanes := self.active & window.lanes) != 0):
                for index, value in enumerate(values):
                    store(host + index * value.type.bytes, value.lane(WARP - 1 - leading_zeros(lanes)))
            return
        owners, source = window.owners(), concatenate([value.spread(WARP) for value in values])
        elements = permute(source, [at % window.width * WARP + (owner or 0) for at, owner in enumerate(owners)])
        with block() as done:
            if self.active is not None and not self.has_masks and None not in owners:
                with when((self.active & window.lanes) == window.lanes, likely=True):
                    store(host, elements)
                    done.goto()
            mask = window.mask(self.active)
            store(host, elements) if mask is None else store_lanes(host, elements, mask)


def prefetch_after(windows: Sequence[Window], hosts: Sequence[Value], type: Type) -> None:
    """Later warps are likely to go on from here, and too much runs between them for the processor to overlap them."""
    for window in windows:
        size = window.length * type.bytes
        # The rows of a tile go on only with the next block.
        ahead = 32 * LINE if len(windows) == 1 else max(4 * size, 2 * LINE)
        for offset in range(0, size if len(window.places) > 4 and not window.is_one_place else 0, LINE):
            prefetch(hosts[window.group] + (window.start * type.bytes + offset + ahead))
