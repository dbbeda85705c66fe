"""What `torch.cuda.memory_stats` says. Nothing is cached, so reserved memory is allocated memory."""

import collections
from typing import TYPE_CHECKING, Any

import numpy as np

from ptxlab._device.locking import LOCK

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ROUNDING, _LARGEST_SMALL = 512, 1 << 20
"""As in PyTorch's allocator, since tests compare these figures with a GPU's."""
_POOLS = ("all", "small_pool", "large_pool")
_MEASURES = {
    **dict.fromkeys(("allocation", "segment", "active"), "count"),
    **dict.fromkeys(("allocated_bytes", "reserved_bytes", "active_bytes"), "rounded"),
    **dict.fromkeys(("inactive_split", "inactive_split_bytes"), "none"),
    "requested_bytes": "exact",
}
_COUNTERS = "num_alloc_retries num_ooms max_split_size num_sync_all_streams num_device_alloc num_device_free".split()


class _Figure:
    current = peak = allocated = 0
    start = 0
    """What `current` was when the totals were reset."""

    def add(self, changes: "NDArray[np.int64]") -> None:
        levels = self.current + np.cumsum(changes)
        self.current, self.peak = int(levels[-1]), max(self.peak, int(levels.max()))
        self.allocated += int(changes[changes > 0].sum())

    def as_dict(self) -> dict[str, int]:
        freed = self.start + self.allocated - self.current
        return {"current": self.current, "peak": self.peak, "allocated": self.allocated, "freed": freed}


_figures = collections.defaultdict[tuple[int, str, str], _Figure](_Figure)
_changes = collections.defaultdict[int, list[int]](list)
_MOST_CHANGES = 4096


def count(device: int, size: int) -> None:
    """A negative size is freed. The sums are put off, since few programs ask for them."""
    _changes[device].append(size)
    if size > 0 and len(_changes[device]) > _MOST_CHANGES:
        _catch_up(device)


def _catch_up(device: int) -> None:
    with LOCK:
        # A collection of garbage may append meanwhile.
        exact = np.array(_changes[device][:], np.int64)
        del _changes[device][: len(exact)]
        signs, rounded = np.sign(exact), -(-abs(exact) // _ROUNDING) * _ROUNDING
        for pool, is_in_it in zip(
            _POOLS, (rounded > 0, rounded <= _LARGEST_SMALL, rounded > _LARGEST_SMALL), strict=True
        ):
            for measure, changes in (("count", signs), ("rounded", signs * rounded), ("exact", exact)):
                if is_in_it.any():
                    _figures[device, pool, measure].add(changes[is_in_it])


def _of(device: int) -> list[_Figure]:
    _catch_up(device)
    return [figure for key, figure in list(_figures.items()) if key[0] == device]


def as_dict(device: int) -> dict[str, Any]:
    _catch_up(device)
    return {
        **{name: {pool: _figures[device, pool, each].as_dict() for pool in _POOLS} for name, each in _MEASURES.items()},
        **{name: _Figure().as_dict() for name in ("oversize_allocations", "oversize_segments")},
        **dict.fromkeys(_COUNTERS, 0),
    }


def reset_peaks(device: int) -> None:
    for figure in _of(device):
        figure.peak = figure.current


def reset_totals(device: int) -> None:
    for figure in _of(device):
        figure.start, figure.allocated = figure.current, 0
