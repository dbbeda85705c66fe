"""Turns a kernel into one function.

Its blocks run in the order of their ranks, as the scheduler would run them, each for the lanes that wait there. What is
known at the start of a segment depends on all that lead to it, so segments are generated until that settles. The
code on the edges between them, which writes registers back, comes last.
"""

import heapq
import itertools
import json

from ptxlab._engine.hot import tables
from ptxlab._engine.hot.exits import leave_at
from ptxlab._engine.hot.layout import TooIntricate
from ptxlab._engine.hot.machine import Job, Machine
from ptxlab._engine.hot.registers import State
from ptxlab._engine.hot.selection import Selection
from ptxlab._engine.hot.writer import Destination, Node, Writer
from ptxlab._lanes import control
from ptxlab._lanes.builder import FunctionCode, current
from ptxlab._lanes.values import U64

_SHAPES_IN_ALL, _FEWEST_SHAPES, _MOST_WAITING = 1 << 15, 16, 128


def fuse(job: Job) -> FunctionCode:
    """Its note is its tables, as JSON."""
    found: list[tables.Tables] = []
    code = control.function(lambda *given: found.append(_Fuser(Machine(job, *given)).emit()), [U64] * 6, threaded=False)
    return code._replace(note=json.dumps(found[0]))


class _Fuser:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.records, self.selection = machine, machine.job.listing.records, Selection(machine)
        self.nodes: dict[Destination, Node] = {}
        self._stale: list[Destination] = []
        self._most_shapes = max(_FEWEST_SHAPES, _SHAPES_IN_ALL // len(set(machine.flow.ranks)))

    def _bounded(self, state: State) -> State:
        """Each segment lists its shapes, so many registers that live across many branches must be plain."""
        if len(state.waiting) > _MOST_WAITING:
            raise TooIntricate(f"its lanes may wait at over {_MOST_WAITING} places at once")
        if len(state.shapes) <= self._most_shapes:
            return state
        return state._replace(shapes=dict(itertools.islice(state.shapes.items(), self._most_shapes)))

    def _reach(self, place: Destination, state: State) -> None:
        if place.record >= 0:
            written = {
                each for index in self.selection.handled_run(place.record) for each in self.records[index].writes
            }
            state = state._replace(shapes={key: shape for key, shape in state.shapes.items() if key not in written})
        node = self.nodes.get(place)
        if node is None:
            self.nodes[place] = Node(self._bounded(state))
        elif (joined := self._bounded(node.state.joined(state, self.machine))) != node.state:
            node.state = joined
        else:
            return
        if place not in self._stale:
            heapq.heappush(self._stale, place)

    def _settle(self) -> set[Destination]:
        """Returns the places that are still reached. A segment's end can move as its shapes change."""
        flow, start = self.machine.flow, Destination(0, 0)
        self._reach(start, State(flow.live[0], {}, frozenset(), not self.machine.job.layout.is_ragged))
        while self._stale:
            node = self.nodes[place := heapq.heappop(self._stale)]
            with control.aside() as node.lines:
                Writer(self.machine, self.selection, place, node).write()
            for way in node.ways:
                self._reach(way.to, way.state)
        reached, pending = {start}, [start]
        while pending:
            found = {way.to for way in self.nodes[pending.pop()].ways} - reached
            reached |= found
            pending += found
        return reached

    def emit(self) -> tables.Tables:
        reached = self._settle()
        starts = sorted((place for place in reached if place.record >= 0), key=lambda place: place.record)
        points = {place: number for number, place in enumerate(starts, 1)}
        control.switch(self.machine.warp.point.get(), {points[place]: self.nodes[place].label for place in starts})
        for place in sorted(reached):
            self._emit_node(self.nodes[place], points.get(place, 0), points)
        described = [(place.record, self.nodes[place].end, self.nodes[place].state) for place in starts]
        stops = [self.records[end - 1] for first, end, _ in described if self.selection.is_handled[first]]
        found = tables.describe(self.machine, described, [record.end for record in stops if record.goes_on])
        handled = itertools.compress(self.records, self.selection.is_handled)
        return found._replace(handled=sorted({record.variant.form.name for record in handled}))

    def _emit_node(self, node: Node, point: int, points: dict[Destination, int]) -> None:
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
