"""Instantiating, updating and launching graphs."""

import ctypes

from ptxlab._device.executables import Executable
from ptxlab._device.graphs import ChildGraph, Graph, GraphNode
from ptxlab._device.operations import NodeType
from ptxlab._device.status import Status, require, unsupported
from ptxlab._device.streams import Stream
from ptxlab._driver.abi import U32, Int, Word, export, laid_out, put

_UPLOAD, _DEVICE_LAUNCH, _ALL_FLAGS = 2, 4, 0xF
_FAILED, _TOPOLOGY_CHANGED, _TYPE_CHANGED = 1, 2, 3
_CAN_BE_DISABLED = (NodeType.KERNEL, NodeType.MEMCPY, NodeType.MEMSET)


@laid_out
class _Instantiation(ctypes.Structure):
    flags: int
    stream: int
    failed_node: int
    outcome: U32


@laid_out
class _UpdateResult(ctypes.Structure):
    outcome: U32
    failed_node: int
    failed_dependency: int


@export("cuGraphInstantiate cuGraphInstantiate_v2", without="flags")
@export("cuGraphInstantiateWithFlags cudaGraphInstantiate cudaGraphInstantiateWithFlags")
def instantiate(result: Word, graph: Graph, flags: int) -> None:
    require(flags <= _ALL_FLAGS)
    if flags & _DEVICE_LAUNCH:
        raise unsupported("graphs that kernels launch")
    result.value = Executable(graph, flags & ~_UPLOAD).handle


@export("cuGraphInstantiateWithParams cudaGraphInstantiateWithParams")
def instantiate_with(result: Word, graph: Graph, given: _Instantiation) -> None:
    given.failed_node, given.outcome = 0, _FAILED
    instantiate(result, graph, given.flags)
    given.outcome = Status.SUCCESS


@export("cuGraphExecDestroy cudaGraphExecDestroy")
def destroy(executable: Executable) -> None:
    executable.close()


@export("cuGraphLaunch cudaGraphLaunch")
def launch(executable: Executable, stream: Stream) -> None:
    if stream.capture:
        stream.enqueue(ChildGraph(executable.graph.clone()))
    else:
        executable.launch(stream)


@export("cuGraphUpload cudaGraphUpload")
def upload(executable: Executable, stream: Stream) -> None:
    """It is where it will run already."""


@export("cuGraphExecGetFlags cudaGraphExecGetFlags")
def flags(executable: Executable, result: Word) -> None:
    result.value = executable.flags


@export("cuGraphExecGetId cudaGraphExecGetId")
def id_of(executable: Executable, result: Int) -> None:
    result.value = executable.id


def _difference(old: Graph, new: Graph) -> tuple[int, int]:
    """The outcome of an update, and the node that spoils it."""
    if len(old.nodes) != len(new.nodes):
        return _TOPOLOGY_CHANGED, 0
    pairs = dict(zip(old.nodes, new.nodes, strict=True))
    for before, after in pairs.items():
        if before.action.type is not after.action.type:
            return _TYPE_CHANGED, after.handle
        if [pairs[node] for node in before.dependencies] != list(after.dependencies):
            return _TOPOLOGY_CHANGED, after.handle
        if isinstance(before.action, ChildGraph) and isinstance(after.action, ChildGraph):
            outcome, node = _difference(before.action.graph, after.action.graph)
            if outcome:
                return outcome, node
    return Status.SUCCESS, 0


def _update(executable: Executable, graph: Graph, outcome: int) -> None:
    require(not outcome, Status.GRAPH_UPDATE_FAILURE)
    executable.update(graph)


@export("cuGraphExecUpdate_v2 cudaGraphExecUpdate")
def update(executable: Executable, graph: Graph, result: _UpdateResult) -> None:
    (result.outcome, result.failed_node), result.failed_dependency = _difference(executable.graph, graph), 0
    _update(executable, graph, result.outcome)


@export("cuGraphExecUpdate")
def update_with_two_results(executable: Executable, graph: Graph, failed_node: Word | None, result: Int) -> None:
    result.value, node = _difference(executable.graph, graph)
    put(failed_node, node)
    _update(executable, graph, result.value)


@export("cuGraphNodeSetEnabled cudaGraphNodeSetEnabled")
def enable(executable: Executable, node: GraphNode, is_enabled: U32) -> None:
    require(node.action.type in _CAN_BE_DISABLED)
    executable.node_for(node).is_enabled = bool(is_enabled)


@export("cuGraphNodeGetEnabled cudaGraphNodeGetEnabled")
def is_enabled(executable: Executable, node: GraphNode, result: Int) -> None:
    require(node.action.type in _CAN_BE_DISABLED)
    result.value = executable.node_for(node).is_enabled
