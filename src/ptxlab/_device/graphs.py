"""Graphs of actions, and the actions that only graphs and pools have."""

import collections
import graphlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from ptxlab._device import origins
from ptxlab._device.contexts import CudaContext
from ptxlab._device.handles import Handle
from ptxlab._device.journal import ReportKind
from ptxlab._device.memory import SPACE, MemoryBlock
from ptxlab._device.operations import NOTHING, Action, NodeType, Patch, Range
from ptxlab._device.status import Failure, Status, require


class HeldObject(Handle):
    """Something that graphs keep alive, such as a user object."""

    invalid = Status.INVALID_VALUE

    def __init__(self, destroy: Callable[[], None], references: int = 1) -> None:
        super().__init__()
        self._destroy, self.references = destroy, references

    def release(self, count: int) -> None:
        require(0 < count <= self.references)
        self.references -= count
        if not self.references:
            self.close()
            self._destroy()


class GraphNode(Handle):
    invalid = Status.INVALID_VALUE

    def __init__(self, graph: "Graph", action: Action, dependencies: Mapping["GraphNode", bytes]) -> None:
        super().__init__()
        self.graph, self.action, self.dependencies = graph, NOTHING, dict(dependencies)
        self.replace(action)
        self.number = graph.nodes_made
        self.attributes: dict[int, bytes] = {}
        self.is_enabled = True
        self.origin: origins.CallOrigin | None = None
        """Where it was added or captured, under the race check."""

    def replace(self, action: Action) -> None:
        old, self.action = self.action, action
        action.homes  # noqa: B018 - while its memory is surely there
        for graph in old.graphs():
            graph.close()

    def close(self) -> None:
        super().close()
        self.replace(NOTHING)


class Graph(Handle):
    invalid = Status.INVALID_VALUE

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[GraphNode] = []
        self.nodes_made = 0
        self.holds = collections.Counter[HeldObject]()
        self.copies: dict[GraphNode, GraphNode] = {}
        """For a clone: its node for each of the original's."""
        self.has_memory_nodes = False
        self.instance: Handle | None = None
        """The latest."""

    def add(self, action: Action, dependencies: Mapping[GraphNode, bytes]) -> GraphNode:
        require(all(node.graph is self for node in dependencies), note="a dependency is a node of another graph")
        if isinstance(action, Free):
            self._check_free(action.block)
        if isinstance(action, Allocate | Free):
            action.block.graphs = (*action.block.graphs, self)
        return self._append(action, dependencies, origins.here() if SPACE.observer else None)

    def _check_free(self, block: MemoryBlock) -> None:
        owner, *others = block.graphs
        freeing = [each for each in others if each.is_open or each is owner]
        require(self not in freeing, note="the graph frees that allocation already")
        note = "an allocation cannot be freed both by the graph that makes it and by another"
        require(not freeing or owner not in (self, *freeing), note=note)

    def _append(
        self, action: Action, dependencies: Mapping[GraphNode, bytes], origin: origins.CallOrigin | None
    ) -> GraphNode:
        self.nodes.append(node := GraphNode(self, action, dependencies))
        node.origin = origin
        self.nodes_made += 1
        inner = action.graphs()
        self.has_memory_nodes |= isinstance(action, Allocate | Free) or any(each.has_memory_nodes for each in inner)
        return node

    def forbid_with_memory_nodes(self, what: str) -> None:
        note = f"a graph with nodes that allocate or free cannot {what}"
        require(not self.has_memory_nodes, Status.NOT_SUPPORTED, note)

    def clone_for_program(self) -> "Graph":
        self.forbid_with_memory_nodes("be copied")
        has_conditions = any(node.action.type is NodeType.CONDITIONAL for node in self.nodes)
        require(not has_conditions, Status.NOT_SUPPORTED, "a graph with conditional nodes cannot be copied")
        return self.clone()

    def remove(self, node: GraphNode) -> None:
        self.forbid_with_memory_nodes("lose a node")
        self.nodes.remove(node)
        for other in self.nodes:
            other.dependencies.pop(node, None)
        node.close()

    def in_order(self) -> list[GraphNode]:
        if all(before.number < node.number for node in self.nodes for before in node.dependencies):
            return self.nodes
        try:
            return list(graphlib.TopologicalSorter({node: node.dependencies for node in self.nodes}).static_order())
        except graphlib.CycleError:
            raise Failure(Status.INVALID_VALUE, "the graph has a cycle") from None

    def clone(self) -> "Graph":
        clone = Graph()
        clone.copies = {node: clone._append(node.action.copy(), {}, node.origin) for node in self.nodes}
        for node, copy in clone.copies.items():
            copy.dependencies = {clone.copies[before]: data for before, data in node.dependencies.items()}
            copy.attributes = dict(node.attributes)
        clone.holds = self.holds.copy()
        for held, count in self.holds.items():
            held.references += count
        return clone

    def close(self) -> None:
        super().close()
        for node in self.nodes:
            node.close()
        while self.holds:
            held, count = self.holds.popitem()
            if count:
                held.release(count)


@dataclass(eq=False)
class ChildGraph(Action):
    type = NodeType.GRAPH
    graph: Graph

    def graphs(self) -> list[Graph]:
        return [self.graph]

    def copy(self) -> "ChildGraph":
        return ChildGraph(self.graph.clone())


@dataclass(eq=False)
class Allocate(Action):
    type = NodeType.MEM_ALLOC
    block: MemoryBlock

    def ranges(self) -> list[Range]:
        return [Range(self.block.start, self.block.size, is_written=True)]

    def run(self, context: CudaContext) -> None:
        if self.block.is_live:
            note = f"a graph allocates {self.block.start:#x} again, but its last launch's allocation was not freed"
            raise Failure(Status.LAUNCH_FAILED, note, ReportKind.FAULT)
        SPACE.commit(self.block)


@dataclass(eq=False)
class Free(Action):
    type = NodeType.MEM_FREE
    block: MemoryBlock
    may_be_free: bool = False

    def ranges(self) -> list[Range]:
        return [Range(self.block.start, self.block.size, is_written=True)]

    def run(self, context: CudaContext) -> None:
        if not self.block.is_live and not self.may_be_free:
            note = f"double free in a stream of {self.block.size:,} bytes at {self.block.start:#x}"
            raise Failure(Status.ILLEGAL_ADDRESS, note, ReportKind.FAULT)
        SPACE.release(self.block, keeps_history=True)

    def accesses(self) -> Iterator[Patch]:
        yield Patch(self.block.start, self.block.size, is_written=True)
        # Whatever uses it from now on is a fault.
        if SPACE.observer:
            SPACE.observer.released(self.block)


@dataclass(eq=False)
class Allocated(Action):
    """Memory from a pool is there at once. This tells the race check from when it may be used."""

    type = NodeType.MEM_ALLOC
    block: MemoryBlock

    def accesses(self) -> list[Patch]:
        return [Patch(self.block.start, self.block.size, is_written=True)]
