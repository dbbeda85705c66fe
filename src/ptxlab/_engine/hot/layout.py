"""Which threads the lanes of a launch's warps stand for. Fused code is made for one layout."""

import functools
import math
from typing import NamedTuple

from ptxlab._engine.hot.shapes import RegisterShape, join
from ptxlab._lanes.affine import Offsets
from ptxlab._lanes.values import WARP

Extents = tuple[int, int, int]


def _coordinate(index: int, extents: Extents, axis: int) -> int:
    return index // math.prod(extents[:axis]) % extents[axis]


class Layout(NamedTuple):
    block: Extents
    pack: Extents
    """The box of blocks that share one warp."""
    is_ragged: bool
    """Some warps have fewer lanes than others."""
    is_clustered: bool

    @staticmethod
    def of(grid: Extents, block: Extents, pack: Extents, is_clustered: bool) -> "Layout":
        threads = math.prod(block)
        return Layout(block, pack, grid[0] % pack[0] != 0 or (threads > WARP and threads % WARP != 0), is_clustered)

    @property
    def width(self) -> int:
        """The lanes of the fullest warp."""
        return min(math.prod(self.block) * math.prod(self.pack), WARP)

    @property
    def lanes(self) -> int:
        return (1 << self.width) - 1

    def _by_lane(self, first: int, step: int, extents: Extents, axis: int) -> Offsets:
        # Lanes that do not exist repeat the last, which keeps a uniform value uniform.
        return tuple(_coordinate((first + min(lane, self.width - 1)) // step, extents, axis) for lane in range(WARP))

    def block_offsets(self, axis: int) -> Offsets:
        return self._by_lane(0, math.prod(self.block), self.pack, axis)

    def thread_ids(self, axis: int) -> RegisterShape:
        """What `%tid` has in common in all warps."""
        firsts = range(0, math.prod(self.block), WARP)
        shapes = (RegisterShape(0, self._by_lane(first, 1, self.block, axis), 32) for first in firsts)
        return functools.reduce(lambda old, new: join(old, new, 32), shapes)


class TooIntricate(Exception):
    """Fusing would take time and memory out of proportion to the kernel's length. The argument says why."""
