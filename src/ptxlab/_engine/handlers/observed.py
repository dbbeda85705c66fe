"""The same warp, for handlers that tell a watcher what they reach, and which lanes they read.

Plain loads, stores and atomics need none of this, since the watcher reads their operands itself.
"""

from ptxlab._engine.handlers.warp import HandlerWarp
from ptxlab._isa.effects import effects_of
from ptxlab._isa.variants import Variant
from ptxlab._isa.warp import Pointer
from ptxlab._lanes.control import call_at
from ptxlab._lanes.memory import Field
from ptxlab._lanes.values import U32, Value, as_value, ballot


def tells_watcher(variant: Variant) -> bool:
    effects = effects_of(variant.form)
    return effects.reaches_memory or "took" in effects.asks


class ObservedWarp(HandlerWarp):
    def _tell(self, event: str, lanes: Value, *details: Value | int) -> None:
        context, function = self.context, getattr(self.context.listener, event).get()
        call_at(function, context.warp_address, context.pc, lanes, *(as_value(each, U32) for each in details))

    def reach(self, pointer: Pointer, size: Value | int, align: Value | int, *, writes: bool) -> Value:
        host = super().reach(pointer, size, align, writes=writes)
        self._tell("reached", self.active, host, as_value(size, U32).to(U32), int(writes))
        return host

    def reach_cells(self, rank: Value, cell: Value, lanes: Value | int, columns: Value | int, *, writes: bool) -> Field:
        corner = super().reach_cells(rank, cell, lanes, columns, writes=writes)
        self._tell("reached_cells", self.active, corner.address, lanes, columns, int(writes))
        return corner

    def reach_barrier(self, barrier: Pointer) -> Field:
        word = super().reach_barrier(barrier)
        self._tell("reached_barrier", self.active, word.address)
        return word

    def signalled(self, word: Field, ends_phase: Value) -> None:
        self._tell("signalled", self.active, word.address, ends_phase.to(U32))

    def awaited(self, word: Field, lanes: Value) -> None:
        self._tell("awaited", lanes, word.address)

    def took(self, value: Value, source: Value, is_present: Value) -> None:
        sources = self.context.stash(source.to(U32))
        self._tell("took", self.active, self.context.frame, sources.address, ballot(is_present))
