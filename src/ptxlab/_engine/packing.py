"""Blocks much smaller than a warp share one, where the kernel cannot tell."""

import functools
import math
from collections.abc import Iterable

from ptxlab._isa.effects import effects_of
from ptxlab._isa.special import SPECIALS
from ptxlab._isa.variants import Variant
from ptxlab._lanes.values import WARP

Shape = tuple[int, int, int]
ALONE = (1, 1, 1)


@functools.cache
def is_private(variant: Variant) -> bool:
    """Whether it gives a thread no way to learn who else is in its warp. The launch must have no shared memory."""
    leaves = (leaf for kind in variant.operands if kind for leaf in kind.leaves())
    specials = (SPECIALS[leaf.note] for leaf in leaves if leaf.what == "special")
    return all(special.is_private for special in specials) and effects_of(variant.form).is_private


def box(variants: Iterable[Variant], grid: Shape, threads: int) -> Shape:
    """The blocks of one warp, for a kernel with these variants."""
    best = _best_box(grid, threads)
    return best if best != ALONE and all(map(is_private, variants)) else ALONE


@functools.lru_cache(maxsize=256)
def _best_box(grid: Shape, threads: int) -> Shape:
    """Only in x may it leave a remainder, and only for a clear gain."""
    most = max(WARP // threads, 1)
    boxes = [
        (x, y, z)
        for z in range(1, most + 1)
        if grid[2] % z == 0
        for y in range(1, most // z + 1)
        if grid[1] % y == 0
        for x in range(min(most // (y * z), grid[0]), 0, -1)
    ]

    def warps(box: Shape) -> float:
        return -(-grid[0] // box[0]) * (1.3 if grid[0] % box[0] else 1) / math.prod(box[1:])

    return min(boxes, key=warps)
