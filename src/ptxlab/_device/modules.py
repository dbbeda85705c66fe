"""Code that is loaded in a context, and its launches. What goes wrong here is raised as a `ptxlab.Error`."""

import struct
import time
from collections.abc import Sequence

from ptxlab._device import sights
from ptxlab._device.contexts import CudaContext
from ptxlab._device.memory import SPACE
from ptxlab._device.operations import Action, NodeType, Range, Steps
from ptxlab._engine.device_runtime import ChildLaunch
from ptxlab._engine.launch import Plan, Shape
from ptxlab._engine.memory import Allocation, ModuleMemory
from ptxlab._engine.program import Program, preparing
from ptxlab._engine.watching import WatchedRun
from ptxlab._ptx import module as syntax
from ptxlab._validate.module import JudgedModule

_MOST_PLANS = 16


class LoadedModule:
    """With its own copy of its variables."""

    def __init__(self, context: CudaContext, parsed: JudgedModule) -> None:
        self.context, self.parsed, self.memory = context, parsed, ModuleMemory(parsed)
        sights.note_module(parsed)


class LoadedKernel:
    def __init__(self, module: LoadedModule, function: syntax.Function) -> None:
        context, device = module.context, module.context.device
        self.context, self.options = context, device.options
        watcher, counters = (
            sights.tools_for(function.name, device.watched).watcher(),
            sights.counters_for(module.parsed),
        )
        started = time.monotonic()
        with preparing():
            self.program = Program(function, module.memory, context.open_heap(), device.gpu, watcher, counters)
        self.program.compiling_seconds = time.monotonic() - started
        if sights.current().times:
            from ptxlab._device.timing import keep_time

            keep_time(self.program, self.options.tier)
        self._plans: dict[object, Plan] = {}

    def plan(
        self, grid: Shape, block: Shape, shared: int, cluster: Shape | None = None, is_cooperative: bool = False
    ) -> Plan:
        key = grid, block, shared, cluster, is_cooperative
        if not (plan := self._plans.get(key)):
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = Plan(self.program, grid, block, shared, self.options, cluster, is_cooperative)
        return plan


class Launch(Action, WatchedRun):
    type = NodeType.KERNEL
    may_use_host = has_used_host = False
    """Whether a parameter may point to host memory of unknown extent, and whether one was followed."""

    def __init__(self, plan: Plan, parameters: bytearray, lent: Sequence[Allocation], peers: int | None = None) -> None:
        """lent: host arrays that it may use. peers: the bits of the devices whose memory it may use too, if any."""
        self.plan, self.parameters, self.lent, self.peers = plan, parameters, lent, peers

    def words(self) -> tuple[int, ...]:
        """Its parameters, as possible pointers."""
        return struct.unpack_from(f"{len(self.parameters) // 8}Q", self.parameters)

    def ranges(self) -> list[Range]:
        """All of each allocation that a parameter points into. It may reach others through pointers in those."""
        blocks = dict.fromkeys(filter(None, map(SPACE.find, self.words())))
        allocations = [*self.lent, *(block.described() for block in blocks)]
        return [Range(each.start, each.size, each.is_writable) for each in allocations]

    def run(self, context: CudaContext, children: list[ChildLaunch] | None = None) -> Steps:
        if self.peers is None:
            yield from self.plan.turns(self.parameters, self.lent)
            return
        with SPACE.granted(self.peers, self.may_use_host) as grants:
            self.has_used_host = yield from self.plan.turns(self.parameters, self.lent, grants, children, self)
