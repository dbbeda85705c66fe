"""Moves the elements of lanes whose addresses differ by constants, as a few runs of memory and shuffles."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ptxlab._lanes.affine import Offsets
from ptxlab._lanes.memory import load, load_lanes, prefetch, store, store_lanes
from ptxlab._lanes.operations import concatenate, permute, with_lane
from ptxlab._lanes.values import BOOL, WARP, Mask, Type, Value, constant, per_lane, select

_WIDEST_GAP = 8
"""Elements between two that are used, beyond which the second starts a new window."""
_PREFETCHED = 2048
"""Bytes ahead."""


class Window(NamedTuple):
    group: int
    start: int
    """In elements, from the group's base."""
    length: int
    """A power of two."""
    places: dict[int, int]
    """For each of its lanes, where the first element is."""
    count: int
    """The elements of each lane."""

    @property
    def is_one_place(self) -> bool:
        return self.length == self.count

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
            found[place : place + self.count] = [lane] * self.count
        return found

    def mask(self, active: Value | None) -> Value | None:
        """Of the elements that the active lanes use, or all lanes. None if that is all."""
        owners = self.owners()
        if active is None:
            return per_lane(BOOL, [owner is not None for owner in owners]) if None in owners else None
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
        choices = [lane + WARP * (lane in window.places) for lane in range(WARP)]
        result = part if result is None else permute(result, choices, part)
    assert result is not None
    return result


def read(
    windows: Sequence[Window], hosts: Sequence[Value], type: Type, active: Value | None, spare: Value
) -> list[Value]:
    """If `active` is given, nothing is read for the other lanes; `spare` is memory to read instead."""
    parts = []
    for window in windows:
        host = hosts[window.group] + window.start * type.bytes
        if window.is_one_place:
            host = host if active is None else select((active & window.lanes) != 0, host, spare)
            parts.append((window, load(host, type, window.length)))
        else:
            mask = window.mask(active)
            parts.append((window, load(host, type, window.length) if mask is None else load_lanes(host, type, mask)))
    window, elements = parts[0]
    if len(parts) == 1 and window.is_one_place:
        return [elements.lane(index) for index in range(window.count)]
    return [_merged(parts, index) for index in range(window.count)]


def prefetch_after(windows: Sequence[Window], hosts: Sequence[Value], type: Type) -> None:
    """Later warps are likely to go on from here, and too much runs between them for the processor to overlap them."""
    for window in windows:
        for offset in range(
            0, window.length * type.bytes if len(window.places) > 4 and not window.is_one_place else 0, 64
        ):
            prefetch(hosts[window.group] + (window.start * type.bytes + offset + _PREFETCHED))


def write(window: Window, host: Value, values: Sequence[Value], active: Value | None) -> None:
    """With `active`, no two of its lanes may have the same place."""
    source = concatenate([value.spread(WARP) for value in values])
    sources = [(at % window.count) * WARP + (owner or 0) for at, owner in enumerate(window.owners())]
    elements, mask = permute(source, sources), window.mask(active)
    host += window.start * source.type.bytes
    if mask is None:
        store(host, elements)
    else:
        store_lanes(host, elements, mask)
