"""The loads and stores of a segment, each by the quickest way that its address allows."""

import operator
from collections.abc import Sequence

from ptxlab._engine.hot import scattered, windows
from ptxlab._engine.hot.batches import RegularBatch, ScatteredBatch, Use
from ptxlab._engine.hot.exits import Exits, NotFused
from ptxlab._engine.hot.machine import Machine
from ptxlab._engine.hot.windows import Window
from ptxlab._engine.native import C
from ptxlab._isa.warp import Pointer
from ptxlab._lanes import host
from ptxlab._lanes.affine import Affine, Offsets, combined
from ptxlab._lanes.memory import Field, load
from ptxlab._lanes.operations import subtract_saturating
from ptxlab._lanes.values import U32, WARP, Type, Value, ballot, per_lane

_MOST_WINDOWS, _MOST_NARROW_WINDOWS = 8, 2


class Accesses:
    def __init__(self, machine: Machine, exits: Exits) -> None:
        self._machine, self._exits = machine, exits
        self._regular: dict[object, RegularBatch] = {}
        self._scattered: dict[object, ScatteredBatch] = {}

    def emit_checks(self) -> None:
        for batch in (*self._regular.values(), *self._scattered.values()):
            with batch.gap.filling():
                batch.emit(self._exits)

    def _plan(self, address: Affine, type: Type, count: int) -> Sequence[Window] | None:
        groups = 1 if address.base is None else address.base.lanes
        found = groups < WARP and windows.plan(_pattern(address), groups, self._machine.job.layout.width, type, count)
        return found if found and len(found) <= _MOST_WINDOWS else None

    def _plan_load(self, address: Affine, type: Type, count: int) -> Sequence[Window] | None:
        """Many windows of narrow elements take longer to shuffle together than to gather."""
        plan = self._plan(address, type, count)
        is_fiddly = plan and len(plan) > _MOST_NARROW_WINDOWS and type.bits < 32
        return None if is_fiddly and host.has_quick_gathers() else plan

    def _batch(self, use: Use, space: str, address: Affine, size: int, *, writes: bool) -> RegularBatch:
        if (key := (*_key(use, space, address, size), writes)) not in self._regular:
            self._exits.need_checkpoint()
            self._regular[key] = RegularBatch(self._machine, use, space, address, size, writes)
        return self._regular[key]

    def _mover(self, active: Value | None) -> windows.Mover:
        return windows.Mover(active, self._machine.job.has_avx512, self._machine.warp_address)

    def _parameter(self, pointer: Pointer, size: int) -> Value | None:
        """The host address, if it is known to be valid."""
        address = Affine.of(pointer.address) if pointer.space == "param" else None
        offset = None if address is None else address.number
        if offset is None or offset % size or not 0 <= offset <= self._machine.job.parameter_bytes - size:
            return None
        return self._machine.block.inner("spaces", C.SPACE_PARAM).delta.get() + offset

    def _is_quick_local(self, use: Use, pointer: Pointer, type: Type) -> bool:
        return pointer.space == "local" and not use.is_careful and self._machine.job.has_avx512 and type.bits >= 32

    def _local_places(self, use: Use, pointer: Pointer, size: int) -> tuple[Value, Value]:
        """An origin, and each lane's offset from it. It is left to tier 1 to find the fault of a wrong address."""
        warp, address = self._machine.warp, pointer.address.to(U32).spread(WARP)
        are_wrong = (address >= subtract_saturating(warp.stack_top.get(WARP), size - 1)) | ((address & size - 1) != 0)
        self._exits.need_checkpoint()
        self._exits.leave_if((ballot(are_wrong) & use.active) != 0, "guessed")
        return warp.local.get(), address + per_lane(U32, range(WARP)) * warp.local_stride.get().to(U32)

    def are_apart(self, use: Use, pointer: Pointer) -> bool:
        """Whether each lane is known to have an address of its own."""
        address, width = _address(use, pointer), self._machine.job.layout.width
        if address is None or (address.base is not None and address.base.lanes > 1):
            return False
        return len(set(_pattern(address)[:width])) == width

    def load(self, use: Use, pointer: Pointer, type: Type, count: int) -> list[Value]:
        if (place := self._parameter(pointer, type.bytes * count)) is not None:
            return [load(place + index * type.bytes, type) for index in range(count)]
        if self._is_quick_local(use, pointer, type):
            origin, offsets = self._local_places(use, pointer, type.bytes * count)
            return [scattered.load_each(origin + at * type.bytes, offsets, type, use.active) for at in range(count)]
        if (address := _address(use, pointer)) is None:
            into, site = Field(self._machine.block.gathered.address, type), self._machine.site(use.word, writes=False)
            how = type, count, self._machine.job.has_avx512
            scattered.gather(use.handler(), _spread(pointer), *how, site, into.address)
            return [into.at(index * WARP).get(WARP) for index in range(count)]
        if plan := self._plan_load(address, type, count):
            wholly = use.is_by_all or any(window.is_shared for window in plan)
            batch = self._batch(use, pointer.space, address, type.bytes * count, writes=False)
            batch.touches_idle_lanes |= wholly
            hosts = batch.hosts(address, plan, type)
            is_safe = wholly or (use.is_by_some and address.lanes == 1)
            return self._mover(None if is_safe else use.active).read(plan, hosts, type)
        # Its batch loads at its first, which must not come before a store.
        self._exits.need_checkpoint()
        if (key := (*_key(use, pointer.space, address, type.bytes * count), type)) not in self._scattered:
            self._scattered[key] = ScatteredBatch(self._machine, use, pointer.space, address, type, count)
        return self._scattered[key].load(address)

    def store(self, use: Use, pointer: Pointer, type: Type, values: Sequence[Value | None]) -> None:
        present, address = [value for value in values if value is not None], _address(use, pointer)
        plan = None if address is None or len(present) < len(values) else self._plan(address, type, len(values))
        if address is not None and plan and (use.is_by_all or not any(window.is_shared for window in plan)):
            hosts = self._batch(use, pointer.space, address, type.bytes * len(values), writes=True).hosts(
                address, plan, type
            )
            for window in plan:
                self._mover(None if use.is_by_all else use.active).write(window, hosts[window.group], present)
        elif present and self._is_quick_local(use, pointer, type):
            origin, offsets = self._local_places(use, pointer, type.bytes * len(values))
            for at, value in enumerate(values):
                if value is not None:
                    scattered.store_each(origin + at * type.bytes, offsets, value.spread(WARP), use.active)
        elif present:
            vectors = [None if value is None else value.spread(WARP) for value in values]
            scattered.scatter(use.handler(), _spread(pointer), type, vectors, self._machine.site(use.word, writes=True))
        else:
            raise NotFused
        self._exits.has_effects = True


def _address(use: Use, pointer: Pointer) -> Affine | None:
    """None if it cannot count on one region for all lanes."""
    return None if use.is_careful or pointer.space == "local" else Affine.of(pointer.address)


def _key(use: Use, space: str, address: Affine, size: int) -> tuple[object, ...]:
    base = None if address.base is None else address.base.ref
    return space, base, _pattern(address), size, address.offsets[0] % size, use.active.ref


def _pattern(address: Affine) -> Offsets:
    return combined(operator.sub, address.offsets, (address.offsets[0],) * WARP, address.type.bits)


def _spread(pointer: Pointer) -> Pointer:
    return pointer._replace(address=pointer.address.spread(WARP))
