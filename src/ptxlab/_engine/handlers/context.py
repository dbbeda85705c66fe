"""The arguments of a handler, and the ways in which it can end."""

from ptxlab._engine import native
from ptxlab._engine.handlers.structs import Struct
from ptxlab._engine.native import C
from ptxlab._lanes.control import jump, leave
from ptxlab._lanes.memory import Field, load, store
from ptxlab._lanes.values import U64, Type, Value


class Context:
    def __init__(self, pc: Value, frame: Value, lanes: Value, warp: Value, fields: int) -> None:
        self.pc, self.frame, self.warp_address = pc, frame, warp
        self.lanes = lanes
        """Those that are at this instruction."""
        self.active = lanes
        """Those of them whose guard is true."""
        self.warp = Struct(C.Warp, warp)
        self.next = pc + 8 * (1 + fields)
        self._scratch = 0

    def field(self, index: int) -> Value:
        return load(self.pc + 8 * (1 + index), U64)

    @property
    def block(self) -> Struct:
        return Struct(C.Block, self.warp.block.get())

    @property
    def cluster(self) -> Struct:
        return Struct(C.Cluster, self.block.cluster.get())

    @property
    def launch(self) -> Struct:
        return Struct(C.Launch, self.block.launch.get())

    @property
    def listener(self) -> Struct:
        """Only of a launch that is watched."""
        return Struct(native.listener_layout(), self.warp.listener.get())

    def scratch(self, type: Type, count: int) -> Field:
        """An array that lasts until the handler ends."""
        start, self._scratch = self._scratch, self._scratch + type.bytes * count
        assert self._scratch <= C.SCRATCH_BYTES
        return Field(self.block.scratch.address + start, type)

    def stash(self, value: Value) -> Field:
        """A copy in memory, where a loop over lanes can index it."""
        copy = self.scratch(value.type, C.LANES)
        store(copy.address, value.spread(C.LANES))
        return copy

    def go_on(self, pc: Value | None = None) -> None:
        pc = self.next if pc is None else pc
        jump(load(pc, U64), pc, self.frame, self.lanes, self.warp_address)

    def ask(self, request: str, **details: Value | int) -> None:
        """Return to the scheduler, with a request for the active lanes."""
        common = {"ask": native.constant("ask", request), "asking": self.active, "pc": self.pc, "next": self.next}
        for name, value in (common | details).items():
            getattr(self.warp, name).set(value)
        leave()
