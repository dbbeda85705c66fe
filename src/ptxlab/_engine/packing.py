"""Blocks much smaller than a warp share one, where the kernel cannot tell."""

import functools
import math

from ptxlab._isa.variants import Variant
from ptxlab._lanes.values import WARP

Shape = tuple[int, int, int]
_PRIVATE_CHAPTERS = (
    *("approximate", "bit_fields", "comparison", "control_flow", "conversion", "extended_precision"),
    *("floating_point", "integer", "logic", "memory", "movement", "video"),
)
_SPECIALS = ("%tid.", "%ntid.", "%ctaid.", "%nctaid.")


@functools.cache
def is_private(variant: Variant) -> bool:
    """Whether it gives a thread no way to learn who else is in its warp. The launch must have no shared memory."""
    chapter = variant.form.definition.meaning.__module__.rpartition(".")[2]
    leaves = (leaf for kind in variant.operands if kind for leaf in kind.leaves())
    return (
        chapter in _PRIVATE_CHAPTERS
        and variant.form.satisfies("!shfl|call|volatile|relaxed|acquire|release|cv")
        and all(leaf.note.startswith(_SPECIALS) for leaf in leaves if leaf.what == "special")
    )


@functools.lru_cache(maxsize=256)
def box(grid: Shape, threads: int) -> Shape:
    """The blocks of one warp. Only in x may it leave a remainder, and only for a clear gain."""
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
