"""Runs a definition inside a segment: its operands are the segment's values, and its warp knows the layout."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, cast

from ptxlab._engine.handlers.context import Context
from ptxlab._engine.handlers.operands import Operands, run_definition
from ptxlab._engine.handlers.warp import HandlerWarp, window
from ptxlab._engine.hot.access import Accesses
from ptxlab._engine.hot.batches import Use
from ptxlab._engine.hot.exits import Exits, NotFused
from ptxlab._engine.hot.listing import ListedRecord
from ptxlab._engine.hot.machine import Machine
from ptxlab._engine.hot.registers import RegisterFile, State
from ptxlab._engine.hot.shapes import PLAIN
from ptxlab._engine.native import C
from ptxlab._isa.definition import REFERENCES, Parameter
from ptxlab._isa.variants import Kind
from ptxlab._isa.warp import Pointer, Warp
from ptxlab._lanes import memory
from ptxlab._lanes.affine import Affine
from ptxlab._lanes.builder import current
from ptxlab._lanes.control import Mutable, when
from ptxlab._lanes.operations import permute
from ptxlab._lanes.values import U32, U64, WARP, Mask, Type, Value, ballot, constant, per_lane


class Segment:
    """Straight code, with at most one way in."""

    def __init__(self, machine: Machine, state: State) -> None:
        self.machine, self.state = machine, state
        self.registers, self.exits = RegisterFile(machine, state), Exits(machine)
        self.accesses = Accesses(machine, self.exits)
        self.postponed: list[Callable[[], None]] = []
        """What must be done once only, and so waits until the segment can no longer be abandoned."""
        self._carry: Value | None = None
        self.live = constant(U32, machine.job.layout.lanes) if state.is_whole else machine.warp.live.get()
        self.lanes = machine.warp.hot_lanes.get() if state.waiting else self.live

    def carry_bits(self) -> Value:
        return self.machine.warp.carry.get() if self._carry is None else self._carry

    def set_carry_bits(self, bits: Value) -> None:
        if self._carry is None:
            self.postponed.append(lambda: self.machine.warp.carry.set(self.carry_bits()))
        self._carry = bits

    def guard(self, record: ListedRecord) -> Value | None:
        kind = record.variant.guard
        return None if kind is None else _SegmentOperands(self, record, None).register(kind, 0)

    def run(self, record: ListedRecord, is_careful: bool) -> int:
        """Returns the lines of IR that the definition took."""
        guard = self.guard(record)
        warp = _SegmentWarp(self, record, guard, is_careful)
        current().assume = None if is_careful else warp.assume
        try:
            return run_definition(record.variant, _SegmentOperands(self, record, guard, warp), self.machine.job.sm)
        finally:
            current().assume = None

    def require_together(self, are_apart: Value) -> None:
        self.exits.need_checkpoint()
        self.exits.leave_if(are_apart, "apart")


class _SegmentOperands(Operands):
    def __init__(
        self, segment: Segment, record: ListedRecord, guard: Value | None, warp: "_SegmentWarp | None" = None
    ) -> None:
        super().__init__(lambda: cast(Warp, warp))
        self._segment, self._record, self._guard = segment, record, guard
        self._writes: list[tuple[int, Value]] = []

    def _field(self, field: int) -> int:
        number = self._record.fields[field]
        assert number is not None
        return number

    def number(self, kind: Kind, field: int) -> Value:
        machine = self._segment.machine
        if self._record.fields[field] is None:
            return Affine(U64, memory.load(machine.records + 8 * (self._record.word + 1 + field), U64))
        number = Affine.of_number(U64, self._field(field))
        if kind.note == "shared" and machine.job.layout.is_clustered:
            return number + Affine(U64, machine.block.inner("spaces", C.SPACE_SHARED).start.get(), zeros=C.RANK_SHIFT)
        return number

    def register(self, kind: Kind, field: int) -> Value:
        value = self._segment.registers.read(self._field(field))
        return ~value if kind.bits == 1 and kind.prefix else value

    def set_register(self, kind: Kind, field: int, value: Value) -> None:
        self._writes.append((self._field(field), value))

    def commit(self) -> None:
        for register, value in self._writes:
            self._segment.registers.write(register, value, self._guard)

    def read(self, parameter: Parameter, kind: Kind, fields: Iterator[int]) -> Any:
        if parameter.role in REFERENCES:
            raise NotFused
        return super().read(parameter, kind, fields)


class _SegmentWarp:
    """The part of `Warp` that needs no scheduler."""

    def __init__(self, segment: Segment, record: ListedRecord, guard: Value | None, is_careful: bool) -> None:
        self._segment, self._machine, self._word = segment, segment.machine, record.word
        self.active = segment.lanes if guard is None else segment.lanes & ballot(guard)
        is_by_all = guard is None and segment.state.is_whole and not segment.state.waiting
        self._has_updated = False
        self._use = Use(record.word, self.active, is_by_all, guard is None, is_careful, self._handler)

    def __getattr__(self, name: str) -> NoReturn:
        raise NotFused

    def _handler(self) -> HandlerWarp:
        machine = self._machine
        pc = machine.records + 8 * self._word
        return HandlerWarp(Context(pc, machine.frame, self.active, machine.warp_address, 0), None, None)

    def assume(self, truth: Value) -> None:
        is_wrong = (ballot(~truth) & self.active if truth.lanes == WARP else ballot(~truth)) != 0
        if (fact := f"not {is_wrong.ref}") not in current().known:
            self._segment.exits.need_checkpoint()
            self._segment.exits.leave_if(is_wrong, "guessed")
            current().known[fact] = ""

    def geometry(self, name: str, axis: int) -> Value:
        layout = self._machine.job.layout
        if name == "ntid":
            return Affine.of_number(U32, layout.block[axis])
        if name == "packed":
            return Affine.of_numbers(U32, layout.block_offsets(axis))
        if name == "ctaid":
            step = layout.pack[axis]
            return Affine(U32, self._machine.block.ctaid.at(axis).get(), zeros=(step & -step).bit_length() - 1)
        if name != "tid":
            return Affine(U32, self._handler().geometry(name, axis))
        shape, ids = layout.thread_ids(axis), self._machine.warp.tid.at(axis * WARP)
        if shape == PLAIN:
            return ids.get(WARP)
        if shape.groups <= 1:
            return Affine(U32, ids.get() if shape.groups else None, shape.offsets, shape.zeros)
        firsts = range(0, WARP, WARP // shape.groups)
        bases = permute(ids.get(WARP), firsts) - per_lane(U32, [shape.offsets[lane] for lane in firsts])
        return Affine(U32, bases, shape.offsets, shape.zeros)

    def fact(self, name: str) -> Value:
        return self._handler().fact(name)

    def window(self, space: str) -> int:
        return window(space)

    def fence(self, ordering: str) -> None:
        memory.fence(ordering)

    def load(self, pointer: Pointer, type: Type, count: int) -> list[Value]:
        return self._segment.accesses.load(self._use, pointer, type, count)

    def store(self, pointer: Pointer, type: Type, values: Sequence[Value | None]) -> None:
        self._segment.accesses.store(self._use, pointer, type, values)

    def update(
        self,
        pointer: Pointer,
        type: Type,
        operands: Sequence[Sequence[Value]],
        combine: Callable[..., Value],
        with_host: bool = True,
    ) -> list[Value]:
        """Where no two lanes meet and nothing else runs, it is a load and a store."""
        accesses, is_shared = self._segment.accesses, pointer.space in ("shared", "cluster")
        self._has_updated = True
        if len(operands) == 1 and (is_shared or not with_host) and accesses.are_apart(self._use, pointer):
            if not is_shared:
                self.assume(self._handler().context.launch.is_alone.get() != 0)
            [old] = accesses.load(self._use, pointer, type, 1)
            accesses.store(self._use, pointer, type, [combine(old, *operands[0]).view(type)])
            return [old]
        current().assume = None
        pointer = pointer._replace(address=pointer.address.spread(WARP))
        olds = [Mutable.of(constant(type, 0).spread(WARP)) for _ in operands]
        with when(self.active != 0):
            for each, found in zip(
                olds, self._handler().update(pointer, type, operands, combine, with_host), strict=True
            ):
                each.set(found)
        self._segment.exits.has_effects = True
        return [each.get() for each in olds]

    def polled(self, pointer: Pointer, value: Value) -> None:
        if not self._has_updated:
            raise NotFused
        # The scheduler takes a hot warp's records to be those that its handlers run on.
        pc = self._machine.block.stopping_records.get() + 8 * self._word
        with when(self.active != 0):
            HandlerWarp(
                Context(pc, self._machine.frame, self.active, self._machine.warp_address, 0), None, None
            ).polled(pointer, value)

    def carry(self) -> Value:
        return Mask(self._segment.carry_bits())

    def set_carry(self, carry: Value) -> None:
        segment = self._segment
        segment.set_carry_bits(segment.carry_bits() & ~self.active | ballot(carry) & self.active)

    def count(self, counter: Value) -> None:
        self._segment.postponed.append(lambda: self._handler().count(counter))

    def took(self, value: Value, source: Value, is_present: Value) -> None:
        """Only a watcher cares."""

    def meet(self, members: Value, value: Value) -> tuple[Value, Value]:
        present = members & self._segment.live
        if not self._use.is_by_all:
            self._segment.require_together((ballot((present & ~self.active) != 0) & self.active) != 0)
        return present, value.spread(WARP)
