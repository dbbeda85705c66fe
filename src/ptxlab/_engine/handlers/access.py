"""Checked memory accesses.

A full warp whose groups of eight lanes each read one address, or consecutive ones, moves whole groups at once.
Anything else goes lane by lane. An address outside the region that the instruction last used goes to the
scheduler, which finds its allocation or reports the fault.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ptxlab._engine import native
from ptxlab._engine.handlers.context import Context
from ptxlab._engine.handlers.structs import Struct
from ptxlab._engine.native import C
from ptxlab._isa.warp import Pointer
from ptxlab._lanes.control import Mutable, block, call, each_lane, leave, loop, when
from ptxlab._lanes.memory import compare_and_swap, load, store
from ptxlab._lanes.operations import concatenate, permute, reduce, split, subtract_saturating, trailing_zeros
from ptxlab._lanes.values import BOOL, U32, U64, Type, Value, as_value, constant, per_lane

_GROUP = 8
_GROUPS = range(0, C.LANES, _GROUP)
_ALL_LANES = (1 << C.LANES) - 1


def remembered_region(context: Context, space: str, writes: bool) -> Struct:
    if space in ("global", "generic"):
        return context.block.inner("written" if writes else "read", context.pc >> 3 & C.SITES - 1)
    return context.block.inner("spaces", native.constant("space", "shared" if space == "cluster" else space))


def _region(context: Context, space: str, writes: bool, lane: Value | None = None) -> tuple[Value, Value, Value]:
    """The start, size and host offset of memory that is known to be valid."""
    if space == "local":
        assert lane is not None
        stack = context.warp.local.get() + lane.to(U64) * context.warp.local_stride.get()
        return constant(U64, 0), context.warp.stack_top.at(lane).get().to(U64), stack
    region = remembered_region(context, space, writes)
    return region.start.get(), region.size.get(), region.delta.get()


def reach(
    context: Context, pointer: Pointer, size: Value | int, align: Value | int, writes: bool, lane: Value
) -> Value:
    """The host address of one lane's bytes."""
    start, extent, delta = _region(context, pointer.space, writes, lane)
    address, size, align = (as_value(each, U64).to(U64) for each in (pointer.address, size, align))
    host = Mutable.of(address + delta)
    with when((address - start >= subtract_saturating(extent, size - 1)) | ((address & align - 1) != 0), False):
        kinds = (constant(U32, number) for number in (native.constant("space", pointer.space), writes))
        details = address, size.to(U32), align.to(U32), *kinds, lane
        host.set(call("ptxlab_translate", U64, context.warp_address, context.pc, *details))
        with when(host.get() == 0):
            leave()
    return host.get()


class CheckedAccess:
    """Of `count` consecutive elements by each active lane."""

    def __init__(self, context: Context, pointer: Pointer, type: Type, count: int, *, writes: bool) -> None:
        self.context, self.type, self.count, self.writes = context, type, count, writes
        self.space, self.address = pointer
        self.size = type.bytes * count

    def _host(self, address: Value, lane: Value) -> Value:
        return reach(self.context, Pointer(self.space, address), self.size, self.size, self.writes, lane)

    @contextmanager
    def _each_lane(self) -> Iterator[tuple[Value, Value]]:
        """Each active lane, and the host address that it accesses."""
        addresses = self.context.stash(self.address) if self.address.lanes > 1 else None
        active = self.context.active
        first = self.context.warp.rotation.get() if self.writes else constant(U32, 0)
        with each_lane(active >> first | active << (-first & C.LANES - 1)) as index:
            lane = index + first & C.LANES - 1
            yield lane, self._host(addresses.at(lane).get() if addresses else self.address, lane)

    def _in_groups(self, patterns: Sequence[tuple[int, Callable[[list[Value]], None]]]) -> None:
        """Run the first action whose stride all groups follow, on the host address of each group."""
        if self.space == "local" or self.address.lanes == 1:
            return
        with when(self.context.active == _ALL_LANES, likely=True):
            steps = self.address - permute(self.address, [lane & -_GROUP for lane in range(C.LANES)])
            heads = [self.address.lane(lane).to(U64) for lane in _GROUPS]
            start, size, delta = _region(self.context, self.space, self.writes)
            is_aligned = ((heads[0] | heads[1] | heads[2] | heads[3]) & self.size - 1) == 0
            for stride, action in patterns:
                expected = per_lane(steps.type, [lane % _GROUP * stride for lane in range(C.LANES)])
                with when(reduce("or", steps ^ expected) == 0):
                    bound, is_valid = subtract_saturating(size, stride * (_GROUP - 1) + self.size - 1), is_aligned
                    for head in heads:
                        is_valid &= head - start < bound
                    with when(is_valid, likely=True):
                        action([head + delta for head in heads])

    def load(self) -> list[Value]:
        type, count, size = self.type, self.count, self.size
        if self.address.lanes == 1 and self.space not in ("local", "generic"):
            host = self._host(self.address, trailing_zeros(self.context.active))
            return [load(host + index * type.bytes, type) for index in range(count)]
        results = [Mutable(type, C.LANES) for _ in range(count)]
        with block() as done:

            def consecutive(hosts: list[Value]) -> None:
                groups = [load(host, type, _GROUP * count) for host in hosts]
                for index, result in enumerate(results):
                    result.set(concatenate([permute(group, range(index, group.lanes, count)) for group in groups]))
                done.goto()

            def shared_by_group(hosts: list[Value]) -> None:
                for index, result in enumerate(results):
                    result.set(concatenate([load(host + index * type.bytes, type).spread(_GROUP) for host in hosts]))
                done.goto()

            self._in_groups([(size, consecutive), (0, shared_by_group)])
            buffers = [self.context.scratch(type, C.LANES) for _ in results]
            with self._each_lane() as (lane, host):
                for index, buffer in enumerate(buffers):
                    buffer.at(lane).set(load(host + index * type.bytes, type))
            for result, buffer in zip(results, buffers, strict=True):
                result.set(buffer.get(C.LANES))
        return [result.get() for result in results]

    def store(self, values: Sequence[Value | None]) -> None:
        present = {index: value.spread(C.LANES) for index, value in enumerate(values) if value is not None}
        with block() as done:

            def consecutive(hosts: list[Value]) -> None:
                interleaved = [index * _GROUP + lane for lane in range(_GROUP) for index in range(self.count)]
                for host, first in zip(hosts, _GROUPS, strict=True):
                    parts = [permute(value, range(first, first + _GROUP)) for value in present.values()]
                    store(host, permute(concatenate(parts), interleaved))
                done.goto()

            if len(present) == self.count:
                self._in_groups([(self.size, consecutive)])
            buffers = {index: self.context.stash(value) for index, value in present.items()}
            with self._each_lane() as (lane, host):
                for index, buffer in buffers.items():
                    store(host + index * self.type.bytes, buffer.at(lane).get())

    def update(
        self, operands: Sequence[Sequence[Value]], combine: Callable[..., Value], with_host: bool
    ) -> list[Value]:
        is_alone = constant(BOOL, 0) if with_host else self.context.launch.is_alone.get() != 0
        word = self.type.resized(min(self.type.bits, 64))
        stashed = [[self.context.stash(value) for value in row] for row in operands]
        buffers = [self.context.scratch(word, C.LANES) for _ in range(self.size // word.bytes)]
        with self._each_lane() as (lane, host):
            olds = [
                self._exchange(
                    host + index * self.type.bytes, [field.at(lane).get() for field in row], combine, is_alone
                )
                for index, row in enumerate(stashed)
            ]
            for buffer, part in zip(buffers, (part for old in olds for part in split(old, word)), strict=True):
                buffer.at(lane).set(part)
        return [buffer.get(C.LANES) for buffer in buffers]

    def _exchange(self, host: Value, operands: list[Value], combine: Callable[..., Value], is_alone: Value) -> Value:
        old = Mutable.of(load(host, self.type))
        if self.space in ("shared", "cluster"):
            # One host thread runs the whole cluster.
            store(host, combine(old.get(), *operands))
            return old.get()
        with loop() as end:
            new = combine(old.get(), *operands).view(self.type)
            with when(is_alone):
                store(host, new)
                end.goto()
            found, swapped = compare_and_swap(host, old.get(), new)
            old.set(found)
            with when(swapped, likely=True):
                end.goto()
        return old.get()
