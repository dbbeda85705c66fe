"""The warp that definitions talk to, as tier 1 implements it."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ptxlab._engine import native
from ptxlab._engine.handlers.access import CheckedAccess, reach
from ptxlab._engine.handlers.context import Context
from ptxlab._engine.handlers.deferred import defer
from ptxlab._engine.handlers.operands import merge_bits, write_lanes
from ptxlab._engine.handlers.structs import Struct
from ptxlab._engine.native import C
from ptxlab._isa.definition import Form
from ptxlab._isa.warp import OFFSET_MASK, RANK_SHIFT, Pointer, TensorMemory
from ptxlab._lanes import control, memory
from ptxlab._lanes.control import call, leave, when
from ptxlab._lanes.operations import count_ones, reduce, trailing_zeros
from ptxlab._lanes.values import S32, U32, U64, WARP, Mask, Type, Value, as_value, ballot, constant, select

assert (C.LANES, C.RANK_SHIFT) == (WARP, RANK_SHIFT), "state.h and the definitions disagree"
_MIX = 0x9E3779B97F4A7C15


def window(space: str) -> int:
    return 0 if space == "global" else int(C.WINDOW_TAG + native.constant("space", space)) << 32


def _offset(barrier: Pointer) -> Value:
    return barrier.address.to(U32) & OFFSET_MASK


class HandlerWarp:
    def __init__(self, context: Context, form: Form | None, otherwise: Value | None) -> None:
        self.context, self._state, self._form = context, context.warp, form
        self._otherwise = otherwise
        """The edge that lanes follow if they do not take a branch."""
        self.may_complete = False
        """Whether the scheduler may run the handler a second time, only to write its results."""

    @property
    def active(self) -> Value:
        return self.context.active

    def carried(self) -> list[Value]:
        return [self.context.warp_address, self.context.pc, self.active]

    def received(self, values: Sequence[Value]) -> "HandlerWarp":
        """In a routine, which has no frame and cannot ask the scheduler."""
        state, pc, lanes, *_ = values
        return type(self)(Context(pc, constant(U64, 0), lanes, state, 0), None, None)

    def returned(self) -> None:
        with when(self._state.failed.get() != 0, likely=False):
            leave()

    def _first(self, value: Value) -> Value:
        return value.lane(trailing_zeros(self.active))

    def geometry(self, name: str, axis: int) -> Value:
        if name in ("tid", "packed"):
            return (self._state.tid if name == "tid" else self._state.packed).at(axis * C.LANES).get(C.LANES)
        array: memory.Field = getattr(
            self.context.block if name in ("ctaid", "cluster_ctaid") else self.context.launch, name
        )
        return array.at(axis).get()

    def fact(self, name: str) -> Value:
        launch = self.context.launch
        program = Struct(C.Program, launch.program.get())
        if name == "smid":
            return self.context.block.number.get() % program.sms.get()
        elsewhere = {
            "warpid": self._state.index,
            "completing": self._state.completing,
            "cluster_ctarank": self.context.block.rank,
            "cluster_nctarank": self.context.cluster.size,
            "nsmid": program.sms,
            "nwarpid": program.warps_per_sm,
        }
        field: memory.Field = elsewhere.get(name) or getattr(launch, name)
        return field.get()

    def nanoseconds(self) -> Value:
        return call("ptxlab_nanoseconds", U64)

    def carry(self) -> Value:
        return Mask(self._state.carry.get())

    def set_carry(self, carry: Value) -> None:
        merge_bits(self._state.carry, self.active, ballot(carry))

    def window(self, space: str) -> int:
        return window(space)

    def load(self, pointer: Pointer, type: Type, count: int) -> list[Value]:
        return CheckedAccess(self.context, pointer, type, count, writes=False).load()

    def store(self, pointer: Pointer, type: Type, values: Sequence[Value | None]) -> None:
        CheckedAccess(self.context, pointer, type, len(values), writes=True).store(values)

    def update(
        self,
        pointer: Pointer,
        type: Type,
        operands: Sequence[Sequence[Value]],
        combine: Callable[..., Value],
        with_host: bool = True,
    ) -> list[Value]:
        return CheckedAccess(self.context, pointer, type, len(operands), writes=True).update(
            operands, combine, with_host
        )

    def reach(self, pointer: Pointer, size: Value | int, align: Value | int, *, writes: bool) -> Value:
        return reach(self.context, pointer, size, align, writes, trailing_zeros(self.active))

    def reach_cells(
        self, rank: Value, cell: Value, lanes: Value | int, columns: Value | int, *, writes: bool
    ) -> memory.Field:
        return memory.Field(self._block(rank).tensor_memory.get(), U32).at(cell)

    def reach_barrier(self, barrier: Pointer) -> memory.Field:
        return memory.Field(reach(self.context, barrier.in_cluster, 8, 8, True, trailing_zeros(self.active)), U64)

    def signalled(self, word: memory.Field, ends_phase: Value) -> None:
        """One host thread runs the whole cluster, so an mbarrier needs no fence."""

    def awaited(self, word: memory.Field, lanes: Value) -> None:
        """As for `signalled`."""

    def require(self, truth: Value, complaint: str, *numbers: Value, kind: str = "misuse") -> None:
        wrong = ballot(~truth) & self.active
        with when(wrong != 0, likely=False):
            lane, zero = trailing_zeros(wrong), constant(U64, 0)
            shown = [*(number.lane(lane).to(U64) for number in numbers), zero, zero][:2]
            details = constant(U32, native.constant("fault", kind)), control.text(complaint), *shown
            self._call("complain", self.context.pc, lane, *details)
            leave()

    def _call(self, name: str, *arguments: Value | int) -> Value:
        return call(f"ptxlab_{name}", U32, self.context.warp_address, *(as_value(each, U32) for each in arguments))

    @contextmanager
    def _only(self, lanes: Value) -> Iterator[None]:
        before, self.context.active = self.active, lanes
        yield
        self.context.active = before

    @contextmanager
    def each_thread(self, among: int = -1) -> Iterator[Value]:
        with control.each_lane(self.active & among) as lane, self._only(constant(U32, 1) << lane):
            yield lane

    @contextmanager
    def each_group(self, keys: Value) -> Iterator[Value]:
        with control.each_group(self.active, keys) as (key, lanes), self._only(lanes):
            yield key

    def gather(self) -> None:
        with when(self.active != U32.highest, likely=False):
            live = self._state.live.get()
            self.require(live == U32.highest, "this needs all 32 lanes of its warp, which has only {:#010x}", live)
            self.context.ask("gather")

    def later(self, queue: str, body: Callable[..., None], *arguments: Any, signals: Pointer | None = None) -> None:
        defer(self.context, self, queue, _offset(signals) if signals else C.NO_SIGNAL, body, arguments)

    def commit(self, queue: str) -> None:
        groups = self._state.groups.at(native.constant("queue", queue) * C.LANES)
        groups.set(groups.get(C.LANES) + Mask(self.active).widened(32).to(U32))

    def wait(self, queue: str, newest: Value | None = None) -> None:
        which = native.constant("queue", queue)
        with when(self._state.inner("queues", which).first.get() != 0):
            if newest is None:
                self._call("wait_for_all", which, self.active)
            else:
                self._call("wait_for_groups", which, self.active, newest)
            self.returned()
        if queue == "products":
            with when(self.active == U32.highest), when(self._call("is_ahead_of_warpgroup") != 0):
                self.try_again()

    def complete_next(self, barrier: Pointer) -> Value:
        found = self._call("complete_next", _offset(barrier)) != 0
        self.returned()
        return found

    def blocked(self, barrier: Pointer, bits: Value) -> None:
        self._call("blocked", self.context.pc, _offset(barrier), bits)

    def progressed(self) -> None:
        self._state.progressed.set(1)

    def try_again(self) -> None:
        self._call("blocked", self.context.pc, C.NO_SIGNAL, constant(U64, 0))
        self.context.ask("gather")

    def claim_registers(self, count: Value) -> Value:
        return self._call("claim_registers", count) != 0

    def count(self, counter: Value) -> None:
        word = memory.Field(self.context.block.counts.get(), U64).at(counter)
        word.set(word.get() + count_ones(self.active).to(U64))

    def cluster_barrier(self, step: str) -> None:
        self.context.ask(f"cluster_{step}")

    def cancel_cluster(self, into: Value) -> Value:
        return self._call("cancel_cluster", into) != 0

    def tensor_memory(self, rank: Value | None = None) -> TensorMemory:
        context = self.context
        if rank is None:
            self._call("open_tensor_memory", context.pc)
            self.returned()
        block = context.block if rank is None else self._block(rank)
        return TensorMemory(block.tensor_columns, block.tensor_relinquished, block.tensor_granted)

    def _block(self, rank: Value) -> Struct:
        return Struct(C.Block, self.context.cluster.blocks.at(rank).get())

    def fence(self, ordering: str) -> None:
        memory.fence(ordering)

    def polled(self, pointer: Pointer, value: Value) -> None:
        reading = (self._first(pointer.address).to(U64) * _MIX + self._first(value).to(U64)) * _MIX
        self._call("polled", self.context.pc, reading)

    def sleep(self) -> None:
        self._call("stall")

    def stack_top(self) -> Value:
        return self._state.stack_top.get(C.LANES)

    def move_stack_top(self, top: Value) -> None:
        context, highest = self.context, reduce("max", select(Mask(self.active), top, 0))
        with when(self._call("grow_stack", context.pc, highest, trailing_zeros(self.active)) == 0):
            leave()
        self._deposit(self._state.stack_top, top.to(U32))

    def _deposit(self, field: memory.Field, value: Value) -> None:
        write_lanes(self.context, [(field.address, value.spread(C.LANES))])

    def meet(self, members: Value, value: Value) -> tuple[Value, Value]:
        state, self.may_complete = self._state, True
        deposit = state.deposit64 if value.type.bits == 64 else state.deposit32
        present = members & state.live.get()
        with when(state.completing.get() == 0, likely=True):
            self._deposit(deposit, value)
            with when((ballot((present & ~self.active) != 0) & self.active) != 0, likely=False):
                self._deposit(state.members, members)
                self.context.ask("meet", key=zlib.crc32(str(self._form).encode()))
        return present, deposit.get(C.LANES).view(value.type)

    def took(self, value: Value, source: Value, is_present: Value) -> None:
        """Only a watcher cares."""

    def _arrive(self, request: str, number: Value, threads: Value | None) -> None:
        self.context.ask(request, key=self._first(number), threads=0 if threads is None else self._first(threads))

    def barrier(self, number: Value, threads: Value | None, *, wait: bool) -> None:
        self._arrive("sync" if wait else "arrive", number, threads)

    def count_at_barrier(self, number: Value, threads: Value | None, truth: Value) -> Value:
        self.may_complete = True
        with when(self._state.completing.get() == 0):
            merge_bits(self._state.votes, self.active, ballot(truth))
            self._arrive("reduce", number, threads)
        return self._state.tally.get()

    def branch(self, target: Value) -> None:
        context, state = self.context, self._state

        def follow(address: Value) -> None:
            edge = Struct(C.Edge, address)
            budget = state.budget.get() - edge.cost.get().to(S32)
            state.budget.set(budget)
            with when((budget > 0) & (edge.rank.get() < state.limit.get()), likely=True):
                state.rank.set(edge.block_rank.get())
                context.go_on(edge.pc.get())
            context.ask("branch", operand=address, asking=context.lanes)

        if self._otherwise is None:
            return follow(target)
        with when(self.active == context.lanes):
            follow(target)
        with when(self.active == 0):
            follow(self._otherwise)
        state.budget.set(state.budget.get() - Struct(C.Edge, target).cost.get().to(S32))
        context.ask("branch", operand=target, otherwise=self._otherwise)

    def branch_indexed(self, table: Value, index: Value) -> None:
        self._deposit(self._state.deposit32, index)
        self.context.ask("indexed", operand=table)

    def call(self, site: Value, function: Value) -> None:
        self._deposit(self._state.deposit32, function)
        self.context.ask("call", operand=site)

    def finish(self, how: str) -> None:
        self.context.ask(how)
