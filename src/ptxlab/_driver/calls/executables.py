"""Instantiating, updating and launching graphs."""

import ctypes

from ptxlab._device import updates
from ptxlab._device.executables import Executable
from ptxlab._device.graphs import Graph, GraphNode
from ptxlab._device.operations import NodeType
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._device.streams import Stream
from ptxlab._driver.abi import U32, Int, Word, export, laid_out, put
from ptxlab._driver.threads import forbid_during_capture

_UPLOAD, _DEVICE_LAUNCH, _ALL_FLAGS = 2, 4, 0xF
_FAILED = 1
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
    forbid_during_capture()
    require(flags <= _ALL_FLAGS and not flags & _UPLOAD)
    if flags & _DEVICE_LAUNCH:
        raise unsupported("graphs that kernels launch")
    result.value = Executable(graph, flags).handle


@export("cuGraphInstantiateWithParams cudaGraphInstantiateWithParams")
def instantiate_with(result: Word, graph: Graph, given: _Instantiation) -> None:
    given.failed_node, given.outcome = 0, _FAILED
    instantiate(result, graph, given.flags & ~_UPLOAD)
    given.outcome = Status.SUCCESS


@export("cuGraphExecDestroy cudaGraphExecDestroy")
def destroy(executable: Executable) -> None:
    executable.close()


@export("cuGraphLaunch cudaGraphLaunch")
def launch(executable: Executable, stream: Stream) -> None:
    stream.refuse_capture("a graph's launch cannot be captured; add it as a child node")
    executable.launch(stream)


@export("cuGraphUpload cudaGraphUpload")
def upload(executable: Executable, stream: Stream) -> None:
    """It is where it will run already."""
    stream.refuse_capture("a graph's upload cannot be captured")


@export("cuGraphExecGetFlags cudaGraphExecGetFlags")
def flags(executable: Executable, result: Word) -> None:
    result.value = executable.flags


@export("cuGraphExecGetId cudaGraphExecGetId")
def id_of(executable: Executable, result: Int) -> None:
    result.value = executable.id


@export("cuGraphExecUpdate_v2 cudaGraphExecUpdate")
def update(executable: Executable, graph: Graph, result: _UpdateResult) -> None:
    """Programs try this and fall back on a new instance, so a refusal is not reported."""
    result.outcome = result.failed_node = result.failed_dependency = 0
    if obstacle := updates.obstacle_between_graphs(executable.graph, graph):
        result.outcome = obstacle.change
        result.failed_node, result.failed_dependency = (
            node.handle if node else 0 for node in (obstacle.node, obstacle.dependency)
        )
        raise Failure(Status.GRAPH_UPDATE_FAILURE)
    executable.update(graph)


@export("cuGraphExecUpdate")
def update_with_two_results(executable: Executable, graph: Graph, failed_node: Word | None, outcome: Int) -> None:
    try:
        update(executable, graph, result := _UpdateResult())
    finally:
        put(failed_node, result.failed_node)
        outcome.value = result.outcome


@export("cuGraphNodeSetEnabled cudaGraphNodeSetEnabled")
def enable(executable: Executable, node: GraphNode, is_enabled: U32) -> None:
    require(node.action.type in _CAN_BE_DISABLED)
    executable.node_for(node).is_enabled = bool(is_enabled)


@export("cuGraphNodeGetEnabled cudaGraphNodeGetEnabled")
def is_enabled(executable: Executable, node: GraphNode, result: Int) -> None:
    require(node.action.type in _CAN_BE_DISABLED)
    result.value = executable.node_for(node).is_enabled
