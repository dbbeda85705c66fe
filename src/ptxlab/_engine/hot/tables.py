"""What the scheduler must know of a fused function, to take a warp into it and out of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ptxlab._engine.hot.machine import Machine
from ptxlab._engine.hot.registers import State
from ptxlab._isa.symbols import round_up
from ptxlab._lanes.affine import Offsets
from ptxlab._lanes.formats import SINGLE
from ptxlab._lanes.values import WARP

Rows = Sequence[Sequence[int]]


class Tables(NamedTuple):
    """Plain numbers, so that they can be stored. `state.h` describes the rows."""

    points: Rows
    compacts: Rows
    waits: Rows
    offsets: Rows
    ranges: Rows
    """For each point, its first record and the one after its last."""
    stops: Sequence[int]
    """The words of the records before which handlers must return."""
    sites: int
    slot_bytes: int
    handled: Sequence[str] = ()
    """The instructions that are left to their handlers."""


def describe(machine: Machine, points: Sequence[tuple[int, int, State]], stops: Sequence[int]) -> Tables:
    listing, flow = machine.job.listing, machine.flow
    rows: list[Sequence[int]] = [(0,)]
    compacts: list[Sequence[int]] = []
    waits: list[Sequence[int]] = []
    offsets: dict[Offsets, int] = {}
    for first, _, state in points:
        place = listing.records[first].word, flow.ranks[first], state.is_whole
        rows.append((*place, len(compacts), len(state.shapes), len(waits), len(state.waiting)))
        for register, shape in state.shapes.items():
            slot = machine.slot_of(register, shape) if 0 < shape.groups < WARP else 0
            nan = SINGLE.nan if shape.is_raw else 0
            how = shape.groups, min(shape.zeros, 64), nan, offsets.setdefault(shape.offsets, len(offsets))
            compacts.append((register, slot, listing.bits[register] // 8, *how))
        waits += [(machine.slot(rank, 4), flow.edges[rank].word) for rank in sorted(state.waiting)]
    ranges = [(0, 0), *((first, end) for first, end, _ in points)]
    return Tables(
        rows, compacts, waits, [*offsets], ranges, stops, len(machine.sites), round_up(machine.slot_bytes, 64)
    )


def native_array(struct: Any, rows: Rows) -> Any:
    return (struct * len(rows))(*(struct(*row) for row in rows))
