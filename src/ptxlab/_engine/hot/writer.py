"""Writes one node of a fused function: a segment with its branch, a run of handlers, or a look for waiting lanes."""

from collections.abc import Callable
from typing import NamedTuple

from ptxlab._engine.hot.exits import NeedsCheckpoint
from ptxlab._engine.hot.instruction import Segment
from ptxlab._engine.hot.listing import Edge, Flow, ListedRecord
from ptxlab._engine.hot.machine import Machine
from ptxlab._engine.hot.registers import State
from ptxlab._engine.hot.selection import Selection, is_control, is_plain_barrier
from ptxlab._engine.native import C
from ptxlab._lanes import control
from ptxlab._lanes.builder import current
from ptxlab._lanes.control import JumpLabel, when
from ptxlab._lanes.memory import load
from ptxlab._lanes.values import U64, Mask, Value, ballot

_LONGEST_SEGMENT = 400


class Destination(NamedTuple):
    """A record to run from or, without one, where the lanes that wait at a rank are looked for."""

    rank: int
    record: int = -1

    @staticmethod
    def of(flow: Flow, record: int) -> "Destination":
        return Destination(flow.ranks[record], record)


class WayOut(NamedTuple):
    label: JumpLabel | None
    """None if only tier 1 goes this way."""
    to: Destination
    state: State
    barrier: ListedRecord | None = None


class Node:
    def __init__(self, state: State) -> None:
        self.state, self.label = state, JumpLabel()
        self.lines: list[str] = []
        self.ways: list[WayOut] = []
        self.segment: Segment | None = None
        self.end = 0
        """The record after its last."""


class Writer:
    """Of one node's code, but for what is on its ways out."""

    def __init__(self, machine: Machine, selection: Selection, place: Destination, node: Node) -> None:
        self.selection, self.place, self.node = selection, place, node
        self.machine, self.flow, self.waiting = machine, machine.flow, node.state.waiting
        self.records = machine.job.listing.records
        self.segment = node.segment = Segment(self.machine, node.state)
        node.ways = []

    def write(self) -> None:
        first = self.place.record
        if first < 0:
            return self._choose(self.place.rank)
        if first in self.flow.heads:
            self.segment.exits.leave_if(self.machine.warp.budget.get() <= 0, "paused")
        if self.selection.is_handled[first]:
            return self._call_handlers(self.selection.handled_run(first))
        self.node.end = end = self._fuse_from(first)
        record = self.records[end]
        ends_here = is_control(record)
        if is_plain_barrier(record) and self.waiting:
            ends_here = self._attempt(self._require_all)
        goes_one_way = ends_here and self._is_taken_to_go_one_way(record)
        if goes_one_way:
            ends_here = self._attempt(self._require_one_way, record)
        for action in self.segment.postponed:
            action()
        guard = self.segment.guard(record) if ends_here else None
        if guard is not None and goes_one_way:
            guard = (ballot(guard) & self.segment.lanes) != 0
        if self.waiting:
            self.segment.registers.spare_others(Mask(self.segment.lanes))
        if not ends_here:
            self._run_on(end)
        elif is_plain_barrier(record):
            # A warp whose other lanes have skipped the barrier to exit comes back after it from tier 1.
            may_lack_lanes = bool(self.node.state.waiting) and end in self.machine.job.caution.careful
            way = self._way(Destination.of(self.flow, end + 1), self.waiting, has_lost_lanes=may_lack_lanes)
            self._go(way._replace(barrier=record))
        elif record.edges:
            self._branch(record.edges, guard)
        else:
            self._exit(end, guard)
        return self.segment.accesses.emit_checks()

    def _attempt(self, action: Callable[..., object], *arguments: object) -> bool:
        builder = current()
        lines, known = len(builder.lines), len(builder.known)
        try:
            action(*arguments)
        except NeedsCheckpoint:
            del builder.lines[lines:]
            builder.forget(known)
            self.segment.registers.forget_reads()
            return False
        return True

    def _fuse_from(self, first: int) -> int:
        """Returns the first record that it has not fused."""
        for index in range(first, first + _LONGEST_SEGMENT):
            record = self.records[index]
            if self.selection.is_handled[index] or is_control(record):
                return index
            if not self._attempt(self.segment.run, record, index in self.machine.job.caution.careful):
                return index
        return first + _LONGEST_SEGMENT

    def _require_all(self) -> None:
        self.segment.require_together(self.segment.lanes != self.segment.live)
        self.waiting = frozenset()

    def _is_taken_to_go_one_way(self, record: ListedRecord) -> bool:
        """Then no lanes wait, and so indices keep their shapes."""
        if len(record.edges) != 2 or record.edges[1].word in self.machine.job.caution.split:
            return False
        guard = self.segment.guard(record)
        return guard is not None and guard.lanes > 1

    def _require_one_way(self, record: ListedRecord) -> None:
        guard = self.segment.guard(record)
        assert guard is not None
        taken = ballot(guard) & self.segment.lanes
        self.segment.require_together((taken != 0) & (taken != self.segment.lanes))

    def _way(self, to: Destination, waiting: frozenset[int], *, has_lost_lanes: bool = False) -> WayOut:
        live = self.flow.awaited(waiting) | (self.flow.live[to.record] if to.record >= 0 else 0)
        return WayOut(
            JumpLabel(),
            to,
            self.segment.registers.state(live, waiting, self.node.state.is_whole and not has_lost_lanes),
        )

    def _go(self, way: WayOut, lanes: Value | None = None) -> None:
        assert way.label is not None
        if lanes is not None:
            self.machine.warp.hot_lanes.set(lanes)
        self.node.ways.append(way)
        way.label.goto()

    def _go_to_lowest(self, waiting: frozenset[int], *, has_lost_lanes: bool = False) -> None:
        self._go(self._way(Destination(min(waiting)), waiting, has_lost_lanes=has_lost_lanes))

    def _run_on(self, index: int) -> None:
        self._go(self._way(Destination.of(self.flow, index), self.waiting))

    def _choose(self, rank: int) -> None:
        field, others = self.machine.waiting_at(rank), self.waiting - {rank}
        lanes = field.get()
        if others:
            with when(lanes == 0):
                self._go_to_lowest(others)
        field.set(0)
        self._go(self._way(Destination.of(self.flow, self.flow.edges[rank].target), others), lanes)

    def _wait(self, edge: Edge, lanes: Value) -> None:
        field = self.machine.waiting_at(edge.rank)
        field.set(field.get() | lanes if edge.rank in self.waiting else lanes)

    def _follow(self, edge: Edge) -> None:
        """With all lanes that are here."""
        if all(edge.rank < rank for rank in self.waiting):
            return self._go(self._way(Destination.of(self.flow, edge.target), self.waiting))
        self._wait(edge, self.segment.lanes)
        return self._go_to_lowest(self.waiting | {edge.rank})

    def _branch(self, edges: tuple[Edge, ...], guard: Value | None) -> None:
        budget, lanes = self.machine.warp.budget, self.segment.lanes
        budget.set(budget.get() - edges[0].cost)
        if guard is None or edges[0].rank == edges[1].rank:
            return self._follow(edges[0])
        if guard.lanes == 1:
            with when(guard):
                self._follow(edges[0])
            return self._follow(edges[1])
        taken = lanes & ballot(guard)
        (early, first), (late, second) = sorted(
            zip(edges, (taken, lanes ^ taken), strict=True), key=lambda x: x[0].rank
        )
        self._wait(late, second)
        waiting = self.waiting | {late.rank}
        if all(early.rank < rank for rank in waiting):
            with when(first != 0):
                self._go(self._way(Destination.of(self.flow, early.target), waiting), first)
        else:
            self._wait(early, first)
            waiting |= {early.rank}
        return self._go_to_lowest(waiting)

    def _exit(self, index: int, guard: Value | None) -> None:
        lanes, live = self.segment.lanes, self.segment.live
        leaving = lanes if guard is None else lanes & ballot(guard)
        self.segment.exits.leave_if(leaving == live, "exited")
        can_lose_lanes = bool(self.waiting) or (guard is not None and guard.lanes > 1)
        if can_lose_lanes:
            self.machine.warp.live.set(live ^ leaving)
        if self.waiting:
            with when(leaving == lanes):
                self._go_to_lowest(self.waiting, has_lost_lanes=True)
        if guard is not None:
            self._go(
                self._way(Destination.of(self.flow, index + 1), self.waiting, has_lost_lanes=guard.lanes > 1),
                lanes ^ leaving,
            )
        control.leave()

    def _call_handlers(self, run: range) -> None:
        """On a copy of the records, in which the one after them returns."""
        machine, records = self.machine, self.records[run.start : run.stop]
        reads, writes = ({each for record in records for each in getattr(record, name)} for name in ("reads", "writes"))
        self.node.end = run.stop
        self.segment.registers.lend(reads, writes)
        pc = machine.block.stopping_records.get() + 8 * records[0].word
        machine.warp.ask.set(C.ASK_NOTHING)
        control.enter(load(pc, U64), pc, machine.frame, self.segment.lanes, machine.warp_address)
        self.segment.exits.leave_if(machine.warp.ask.get() != C.ASK_NOTHING, "asked")
        for edge in (edge for record in records for edge in record.edges):
            self.node.ways.append(self._way(Destination.of(self.flow, edge.target), frozenset())._replace(label=None))
        if records[-1].goes_on:
            self._run_on(run.stop)
        control.leave()
