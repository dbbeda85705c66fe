"""Conditional nodes of graphs. A condition is a word of device memory, and its handle is that word's address."""

import ctypes
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ptxlab._device.contexts import CudaContext
from ptxlab._device.graphs import ChildGraph, Graph, HeldObject
from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind
from ptxlab._device.operations import Action, NodeType, Patch, Range, Steps
from ptxlab._device.status import require

IF, WHILE, SWITCH = range(3)
_ALLOWED = (NodeType.KERNEL, NodeType.EMPTY, NodeType.GRAPH, NodeType.MEMSET, NodeType.MEMCPY, NodeType.CONDITIONAL)
_PATIENCE = 1024
"""The turns of a loop after which it lets other operations run."""


class Condition(HeldObject):
    def __init__(self, graph: Graph, context: CudaContext, default: int | None) -> None:
        """default: what each launch of the graph starts it with."""
        self.block = MemoryBlock(MemoryKind.DEVICE, 4, context.device, name="a graph's condition")
        self.block.is_collected = True
        SPACE.allocate(self.block)
        super().__init__(lambda: SPACE.release(self.block))
        self.block.notes[Condition], self.default, self.has_node = self, default, False
        graph.holds[self] += 1

    @classmethod
    def at(cls, address: int) -> "Condition":
        block = SPACE.find(address)
        found = block and block.notes.get(Condition)
        require(found, note=f"{address:#x} is no handle of a condition")
        assert isinstance(found, Condition)
        return found

    @property
    def word(self) -> ctypes.c_uint32:
        return ctypes.c_uint32.from_address(self.block.host)


@dataclass(eq=False)
class Conditional(Action):
    type = NodeType.CONDITIONAL
    condition: Condition
    kind: int
    bodies: list[Graph]
    kept: Any = field(default=None, repr=False)
    """Memory that a call has lent to the program."""

    def graphs(self) -> list[Graph]:
        return self.bodies

    def copy(self) -> "Conditional":
        for action in _actions_in(*self.bodies):
            require(action.type in _ALLOWED, note=f"the body of a conditional node has a {action.type.name} node")
        return Conditional(self.condition, self.kind, [body.clone() for body in self.bodies])

    def ranges(self) -> list[Range]:
        inner = [each for action in _actions_in(*self.bodies) for each in action.ranges()]
        return [Range(self.condition.block.start, self.condition.block.size, is_written=False), *inner]

    def accesses(self) -> list[Patch | bytes]:
        """Those of its kernels. Nothing tells which of its other nodes have run."""
        launches = [each for each in _actions_in(*self.bodies) if each.kernel_name or each.graphs()]
        return [accessed for each in launches for accessed in each.accesses()]

    def run(self, context: CudaContext) -> Steps:
        if self.kind == WHILE:
            for turn in itertools.takewhile(lambda _: self.condition.word.value, itertools.count(1)):
                yield from _run_in_order(self.bodies[0], context)
                if turn % _PATIENCE == 0:
                    yield True
            return
        value = self.condition.word.value
        chosen = value if self.kind == SWITCH else 0 if value else 1
        if chosen < len(self.bodies):
            yield from _run_in_order(self.bodies[chosen], context)


def _actions_in(*graphs: Graph) -> Iterator[Action]:
    for graph in graphs:
        for node in graph.in_order():
            if node.is_enabled:
                yield from _actions_in(node.action.graph) if isinstance(node.action, ChildGraph) else [node.action]


def _run_in_order(graph: Graph, context: CudaContext) -> Steps:
    for action in _actions_in(graph):
        with LOCK:
            steps = action.run(context)
        yield from steps or ()


@dataclass(eq=False)
class ResetConditions(Action):
    """At the start of a graph's launch."""

    conditions: list[Condition]

    @classmethod
    def of(cls, graph: Graph) -> "ResetConditions":
        found = [each for each in graph.holds if isinstance(each, Condition) and each.default is not None]
        for node in graph.nodes:
            found += [each for inner in node.action.graphs() for each in cls.of(inner).conditions]
        return cls(found)

    def run(self, context: CudaContext) -> None:
        for each in self.conditions:
            each.word.value = each.default or 0
