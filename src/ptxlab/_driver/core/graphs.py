"""Graphs of actions. A launch submits the nodes one after another, in an order that the edges allow."""

import collections
import ctypes
import graphlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ptxlab._driver.core import threads
from ptxlab._driver.core.contexts import Context
from ptxlab._driver.core.handles import Handle
from ptxlab._driver.core.memory import SPACE, Block
from ptxlab._driver.core.work import Action, NodeType
from ptxlab._driver.journal import Kind
from ptxlab._driver.status import Failure, Status, require

if TYPE_CHECKING:
    from ptxlab._driver.core.streams import Stream

AUTO_FREE = 1


class UserObject(Handle):
    invalid = Status.INVALID_VALUE

    def __init__(self, address: int, destructor: int, references: int) -> None:
        super().__init__()
        self._address, self._destructor, self.references = address, destructor, references

    def release(self, count: int) -> None:
        require(0 < count <= self.references)
        self.references -= count
        if not self.references:
            self.close()
            with threads.unlocked():
                ctypes.CFUNCTYPE(None, ctypes.c_uint64)(self._destructor)(self._address)


class Node(Handle):
    invalid = Status.INVALID_VALUE

    def __init__(self, graph: "Graph", action: Action, dependencies: Mapping["Node", bytes]) -> None:
        super().__init__()
        self.graph, self.action, self.dependencies = graph, action, dict(dependencies)
        self.number = graph.nodes_made
        self.attributes: dict[int, bytes] = {}
        self.is_enabled = True

    def replace(self, action: Action) -> None:
        old, self.action = self.action, action
        if isinstance(old, Child):
            old.graph.close()

    def close(self) -> None:
        super().close()
        self.replace(Action())


class Graph(Handle):
    invalid = Status.INVALID_VALUE

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.nodes_made = 0
        self.holds = collections.Counter[UserObject]()
        self.copies: dict[Node, Node] = {}
        """For a clone: its node for each of the original's."""

    def add(self, action: Action, dependencies: Mapping[Node, bytes]) -> Node:
        require(all(node.graph is self for node in dependencies), note="a dependency is a node of another graph")
        self.nodes.append(Node(self, action, dependencies))
        self.nodes_made += 1
        return self.nodes[-1]

    def remove(self, node: Node) -> None:
        self.nodes.remove(node)
        for other in self.nodes:
            other.dependencies.pop(node, None)
        node.close()

    def in_order(self) -> list[Node]:
        if all(before.number < node.number for node in self.nodes for before in node.dependencies):
            return self.nodes
        try:
            return list(graphlib.TopologicalSorter({node: node.dependencies for node in self.nodes}).static_order())
        except graphlib.CycleError:
            raise Failure(Status.INVALID_VALUE, "the graph has a cycle") from None

    def clone(self) -> "Graph":
        clone = Graph()
        clone.copies = {node: clone.add(node.action.copy(), {}) for node in self.nodes}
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
class Child(Action):
    type = NodeType.GRAPH
    graph: Graph

    def submit(self, stream: "Stream") -> None:
        for action in [node.action for node in self.graph.in_order() if node.is_enabled]:
            action.submit(stream)

    def copy(self) -> "Child":
        return Child(self.graph.clone())


@dataclass(eq=False)
class Allocate(Action):
    type = NodeType.MEM_ALLOC
    block: Block

    def run(self, context: Context) -> None:
        if self.block.is_live:
            note = f"a graph allocates {self.block.start:#x} again, but its last launch's allocation was not freed"
            raise Failure(Status.LAUNCH_FAILED, note, Kind.FAULT)
        SPACE.commit(self.block)


@dataclass(eq=False)
class Free(Action):
    type = NodeType.MEM_FREE
    block: Block
    may_be_free: bool = False

    def run(self, context: Context) -> None:
        if not self.block.is_live and not self.may_be_free:
            note = f"double free in a stream of {self.block.size:,} bytes at {self.block.start:#x}"
            raise Failure(Status.ILLEGAL_ADDRESS, note, Kind.FAULT)
        SPACE.release(self.block)


@dataclass(eq=False)
class _Close(Action):
    graph: Graph
    runs_after_error = True

    def run(self, context: Context) -> None:
        self.graph.close()


class Executable(Handle):
    """A graph as it was when it was instantiated or last updated."""

    invalid = Status.INVALID_VALUE

    def __init__(self, graph: Graph, flags: int) -> None:
        graph.in_order()
        super().__init__()
        self.graph, self.flags = graph.clone(), flags
        self._copies = self.graph.copies
        self._latest: Stream | None = None

    def node_for(self, original: Node) -> Node:
        require(original in self._copies, note="the node is not in the graph that was instantiated")
        return self._copies[original]

    def launch(self, stream: "Stream") -> None:
        if self._latest and self._latest is not stream:
            stream.submit(Action(), self._latest.last)
        for block in [node.action.block for node in self.graph.nodes if isinstance(node.action, Allocate)]:
            if self.flags & AUTO_FREE:
                stream.submit(Free(block, may_be_free=True))
            elif not stream.pending():
                require(not block.is_live, note="what the graph's last launch allocated has not been freed")
        self._latest = stream
        Child(self.graph).submit(stream)

    def update(self, graph: Graph) -> None:
        """From one of the same shape. The first graph's nodes still name those of this."""
        old, self.graph = self.graph, graph.clone()
        successors = dict(zip(old.nodes, self.graph.nodes, strict=True))
        for before, after in successors.items():
            after.is_enabled = before.is_enabled
        self._copies = {original: successors[node] for original, node in self._copies.items()}
        self._retire(old)

    def close(self) -> None:
        super().close()
        self._retire(self.graph)

    def _retire(self, graph: Graph) -> None:
        """Its user objects must outlive its launches."""
        if self._latest and self._latest.last and not self._latest.last.is_done:
            self._latest.submit(_Close(graph))
        else:
            graph.close()
