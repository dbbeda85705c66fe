"""A graph that is ready to launch."""

from dataclasses import dataclass

from ptxlab._device import updates
from ptxlab._device.conditions import ResetConditions
from ptxlab._device.contexts import CudaContext
from ptxlab._device.graphs import Allocate, ChildGraph, Free, Graph, GraphNode
from ptxlab._device.handles import Handle
from ptxlab._device.operations import NOTHING, Action, Operation
from ptxlab._device.status import Status, require
from ptxlab._device.streams import Stream

_AUTO_FREE = 1


@dataclass(eq=False)
class _Close(Action):
    graph: Graph
    runs_after_error = True

    def run(self, context: CudaContext) -> None:
        self.graph.close()


class Executable(Handle):
    """A graph as it was when it was instantiated or last updated."""

    invalid = Status.INVALID_VALUE

    def __init__(self, graph: Graph, flags: int) -> None:
        graph.in_order()
        if graph.instance and graph.instance.is_open:
            graph.forbid_with_memory_nodes("have two instances at once")
        self.graph, self.flags = graph.clone(), flags
        super().__init__()
        graph.instance = self
        self._copies = self.graph.copies
        self._latest: Operation | None = None
        """The end of its last launch, which the next must follow."""

    def node_for(self, original: GraphNode) -> GraphNode:
        require(original in self._copies, note="the node is not in the graph that was instantiated")
        return self._copies[original]

    def launch(self, stream: Stream) -> None:
        if self._latest and self._latest.stream is not stream:
            stream.submit(NOTHING, self._latest)
        for block in [node.action.block for node in self.graph.nodes if isinstance(node.action, Allocate)]:
            if self.flags & _AUTO_FREE:
                stream.submit(Free(block, may_be_free=True))
            elif not stream.pending():
                require(not block.is_live, note="what the graph's last launch allocated has not been freed")
        if (reset := ResetConditions.of(self.graph)).conditions:
            stream.submit(reset)
        self._latest = stream.submit(ChildGraph(self.graph))

    def update(self, graph: Graph) -> None:
        """From one of the same shape. The first graph's nodes still name those of this."""
        old, self.graph = self.graph, graph.clone()
        successors = updates.paired(old, self.graph)
        assert isinstance(successors, dict)
        for before, after in successors.items():
            after.is_enabled = before.is_enabled
        self._copies = {original: successors[node] for original, node in self._copies.items()}
        self._retire(old)

    def close(self) -> None:
        super().close()
        self._retire(self.graph)

    def _retire(self, graph: Graph) -> None:
        """Its user objects must outlive its launches."""
        if (latest := self._latest) and not latest.is_done and isinstance(latest.stream, Stream):
            latest.stream.submit(_Close(graph))
        else:
            graph.close()
