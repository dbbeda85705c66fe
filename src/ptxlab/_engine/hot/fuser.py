"""Turns a kernel into one function.

Its blocks run in the order of their ranks, as the scheduler would run them, each for the lanes that wait there. What is
known at the start of a segment depends on all that lead to it, so segments are generated until that settles. The
code on the edges between them, which writes registers back, comes last.
"""

import heapq
from collections.abc import Callable
from typing import NamedTuple

from ptxlab._engine.hot import tables
from ptxlab._engine.hot.exits import NeedsCheckpoint, NotFused, leave_at
from ptxlab._engine.hot.instruction import Segment
from ptxlab._engine.hot.listing import Edge, Record
from ptxlab._engine.hot.machine import Job, Machine
from ptxlab._engine.hot.registers import State
from ptxlab._engine.native import C
from ptxlab._isa.variants import Variant
from ptxlab._lanes import control
from ptxlab._lanes.builder import Code, current
from ptxlab._lanes.control import Label, when
from ptxlab._lanes.memory import load
from ptxlab._lanes.values import U64, Mask, Value, ballot

_LONGEST_DEFINITION = 160
"""Lines of IR beyond which an instruction is left to its handler. Fusing it would gain little, and compile slowly."""
_LONGEST_SEGMENT = 400
_is_fusable: dict[tuple[Variant, int], bool] = {}


class _Place(NamedTuple):
    """A record to run from or, without one, where the lanes that wait at a rank are looked for."""

    rank: int
    record: int = -1


class _Way(NamedTuple):
    label: Label | None
    """None if only tier 1 goes this way."""
    to: _Place
    state: State
    barrier: Record | None = None


class _Node:
    def __init__(self, state: State) -> None:
        self.state, self.label = state, Label()
        self.lines: list[str] = []
        self.ways: list[_Way] = []
        self.segment: Segment | None = None
        self.end = 0
        """The record after its last."""


def fuse(job: Job) -> tuple[Code, tables.Tables]:
    found: list[tables.Tables] = []
    code = control.function(lambda *given: found.append(_Fuser(Machine(job, *given)).emit()), [U64] * 6, threaded=False)
    return code, found[0]


def _is_plain_barrier(record: Record) -> bool:
    variant = record.variant
    if variant.guard or not variant.form.satisfies("bar|barrier sync !warp|cluster") or variant.operands[1]:
        return False
    return not record.reads and len(record.fields) == 1 and record.fields[0] in range(C.BARRIERS)


def _is_control(record: Record) -> bool:
    return record.variant.form.name in ("bra", "ret", "exit") or _is_plain_barrier(record)


class _Fuser:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.flow, self.records = machine, machine.flow, machine.job.listing.records
        self.nodes: dict[_Place, _Node] = {}
        self._stale: list[_Place] = []
        self._handled = [not _is_control(record) and not self._can_fuse(record) for record in self.records]

    def _can_fuse(self, record: Record) -> bool:
        variant, bits = record.variant, self.machine.job.listing.bits
        if (key := (variant, self.machine.job.sm)) not in _is_fusable:
            is_wide = "b128" in variant.form or any(bits[each] > 64 for each in record.reads + record.writes)
            _is_fusable[key] = not is_wide and all("@" not in each.flags for each in variant.form.parameters)
            try:
                with control.aside():
                    segment = Segment(self.machine, State(0, {}, frozenset(), False))
                    _is_fusable[key] = _is_fusable[key] and segment.run(record, True) <= _LONGEST_DEFINITION
            except NotFused:
                _is_fusable[key] = False
        return _is_fusable[key]

    def _at(self, record: int) -> _Place:
        return _Place(self.flow.ranks[record], record)

    def _handled_run(self, first: int) -> range:
        """Handlers go from one to the next by themselves."""
        end = first
        while self._handled[end] and (end == first or self.records[end - 1].goes_on):
            end += 1
        return range(first, end)

    def _reach(self, place: _Place, state: State) -> None:
        if place.record >= 0:
            written = {each for index in self._handled_run(place.record) for each in self.records[index].writes}
            state = state._replace(shapes={key: shape for key, shape in state.shapes.items() if key not in written})
        node = self.nodes.get(place)
        if node is None:
            self.nodes[place] = _Node(state)
        elif (joined := node.state.joined(state, self.machine)) != node.state:
            node.state = joined
        else:
            return
        if place not in self._stale:
            heapq.heappush(self._stale, place)

    def emit(self) -> tables.Tables:
        self._reach(self._at(0), State(self.flow.live[0], {}, frozenset(), not self.machine.job.layout.is_ragged))
        while self._stale:
            node = self.nodes[place := heapq.heappop(self._stale)]
            with control.aside() as node.lines:
                _Writer(self, place, node).write()
            for way in node.ways:
                self._reach(way.to, way.state)
        reached = [self._at(0)]
        for place in (seen := set(reached)) and reached:
            reached += (new := dict.fromkeys(way.to for way in self.nodes[place].ways if way.to not in seen))
            seen.update(new)
        starts = sorted((place for place in reached if place.record >= 0), key=lambda place: place.record)
        points = {place: number for number, place in enumerate(starts, 1)}
        control.switch(self.machine.warp.point.get(), {points[place]: self.nodes[place].label for place in starts})
        for place in sorted(reached):
            self._emit_node(self.nodes[place], points.get(place, 0), points)
        described = [(place.record, self.nodes[place].end, self.nodes[place].state) for place in starts]
        stops = [self.records[end - 1] for first, end, _ in described if self._handled[first]]
        return tables.describe(self.machine, described, [record.end for record in stops if record.goes_on])

    def _emit_node(self, node: _Node, point: int, points: dict[_Place, int]) -> None:
        assert node.segment is not None
        node.label.place_apart()
        current().lines += node.lines
        for label, to, state, barrier in node.ways:
            if label is None:
                continue
            label.place_apart()
            node.segment.registers.save(state, self.nodes[to].state)
            if barrier is None:
                self.nodes[to].label.goto()
            else:
                self.machine.warp.pc.set(self.machine.records + 8 * barrier.word)
                self.machine.warp.key.set(barrier.fields[0] or 0)
                leave_at(self.machine, points[to], "barrier")
        node.segment.exits.emit(point)


class _Writer:
    """Of one node's code, but for what is on its ways out."""

    def __init__(self, fuser: _Fuser, place: _Place, node: _Node) -> None:
        self.fuser, self.place, self.node = fuser, place, node
        self.machine, self.flow, self.waiting = fuser.machine, fuser.flow, node.state.waiting
        self.segment = node.segment = Segment(self.machine, node.state)
        node.ways = []

    def write(self) -> None:
        first = self.place.record
        if first < 0:
            return self._choose(self.place.rank)
        if first in self.flow.heads:
            self.segment.exits.leave_if(self.machine.warp.budget.get() <= 0, "paused")
        if self.fuser._handled[first]:
            return self._call_handlers(self.fuser._handled_run(first))
        self.node.end = end = self._fuse_from(first)
        record, finish = self.fuser.records[end], self._run_on
        if _is_plain_barrier(record):
            if self.waiting and not self._attempt(self._require_all):
                return self._end(end, finish)
            finish = self._barrier
        elif _is_control(record):
            finish = self._branch if record.edges else self._exit
        return self._end(end, finish)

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
        for index in range(first, first + _LONGEST_SEGMENT):
            record, is_careful = self.fuser.records[index], index in self.machine.job.careful
            if (
                self.fuser._handled[index]
                or _is_control(record)
                or not self._attempt(self.segment.run, record, is_careful)
            ):
                break
        return index

    def _require_all(self) -> None:
        self.segment.require_together(self.segment.lanes != self.segment.live)
        self.waiting = frozenset()

    def _end(self, index: int, finish: Callable[[int, Value | None], None]) -> None:
        guard = self.segment.guard(self.fuser.records[index]) if finish != self._run_on else None
        if self.waiting:
            self.segment.registers.spare_others(Mask(self.segment.lanes))
        finish(index, guard)
        self.segment.accesses.emit_checks()

    def _way(self, to: _Place, waiting: frozenset[int], *, has_lost_lanes: bool = False) -> _Way:
        live = self.flow.awaited(waiting) | (self.flow.live[to.record] if to.record >= 0 else 0)
        return _Way(
            Label(), to, self.segment.registers.state(live, waiting, self.node.state.is_whole and not has_lost_lanes)
        )

    def _go(self, way: _Way, lanes: Value | None = None) -> None:
        assert way.label is not None
        if lanes is not None:
            self.machine.warp.hot_lanes.set(lanes)
        self.node.ways.append(way)
        way.label.goto()

    def _go_to_lowest(self, waiting: frozenset[int], *, has_lost_lanes: bool = False) -> None:
        self._go(self._way(_Place(min(waiting)), waiting, has_lost_lanes=has_lost_lanes))

    def _run_on(self, index: int, _guard: Value | None = None) -> None:
        self._go(self._way(self.fuser._at(index), self.waiting))

    def _choose(self, rank: int) -> None:
        field, others = self.machine.waiting_at(rank), self.waiting - {rank}
        lanes = field.get()
        if others:
            with when(lanes == 0):
                self._go_to_lowest(others)
        field.set(0)
        self._go(self._way(self.fuser._at(self.flow.edges[rank].target), others), lanes)

    def _wait(self, edge: Edge, lanes: Value) -> None:
        field = self.machine.waiting_at(edge.rank)
        field.set(field.get() | lanes if edge.rank in self.waiting else lanes)

    def _follow(self, edge: Edge) -> None:
        """With all lanes that are here."""
        if all(edge.rank < rank for rank in self.waiting):
            return self._go(self._way(self.fuser._at(edge.target), self.waiting))
        self._wait(edge, self.segment.lanes)
        return self._go_to_lowest(self.waiting | {edge.rank})

    def _branch(self, index: int, guard: Value | None) -> None:
        edges, budget, lanes = self.fuser.records[index].edges, self.machine.warp.budget, self.segment.lanes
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
                self._go(self._way(self.fuser._at(early.target), waiting), first)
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
                self._way(self.fuser._at(index + 1), self.waiting, has_lost_lanes=guard.lanes > 1), lanes ^ leaving
            )
        control.leave()

    def _barrier(self, index: int, _guard: Value | None) -> None:
        self._go(self._way(self.fuser._at(index + 1), self.waiting)._replace(barrier=self.fuser.records[index]))

    def _call_handlers(self, run: range) -> None:
        """On a copy of the records, in which the one after them returns."""
        machine, records = self.machine, self.fuser.records[run.start : run.stop]
        reads, writes = ({each for record in records for each in getattr(record, name)} for name in ("reads", "writes"))
        self.node.end = run.stop
        self.segment.registers.lend(reads, writes)
        pc = machine.block.stopping_records.get() + 8 * records[0].word
        machine.warp.ask.set(C.ASK_NOTHING)
        control.enter(load(pc, U64), pc, machine.frame, self.segment.lanes, machine.warp_address)
        self.segment.exits.leave_if(machine.warp.ask.get() != C.ASK_NOTHING, "asked")
        for edge in (edge for record in records for edge in record.edges):
            self.node.ways.append(self._way(self.fuser._at(edge.target), frozenset())._replace(label=None))
        if records[-1].goes_on:
            self._run_on(run.stop)
        control.leave()
