"""Nodes of each kind. The function that makes its action serves both for adding a node and for changing one."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

from ptxlab._device import conditions, pools, updates
from ptxlab._device.conditions import Condition, Conditional
from ptxlab._device.devices import CudaDevice
from ptxlab._device.executables import Executable
from ptxlab._device.graphs import Allocate, ChildGraph, Free, Graph, GraphNode
from ptxlab._device.host import HostCall
from ptxlab._device.memory import SPACE, MemoryKind
from ptxlab._device.operations import Action, NodeType
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._device.streams import AwaitEvent, Event, RecordEvent
from ptxlab._device.transfers import Copy, Fill
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Int, Word, array, at, export, joined, laid_out, words, write_bytes
from ptxlab._driver.calls import copies, fills, launch
from ptxlab._driver.calls.graphs import edges_from
from ptxlab._driver.calls.pools import PoolAccess, Properties
from ptxlab._driver.calls.streams import ATTRIBUTE_BYTES
from ptxlab._driver.functions import DriverLaunch

_A = TypeVar("_A", bound=Action)
_UNION_OFFSET, _UNION_BYTES = 16, 232
"""In CUgraphNodeParams, and the first is also where a copy starts in its member."""
_MOVE = 1
_FIXED = (NodeType.MEM_ALLOC, NodeType.MEM_FREE, NodeType.CONDITIONAL)


def _add(result: Word, graph: Graph, nodes: int, data: int, count: int, action: Action) -> None:
    require(not action.is_empty, note="a node cannot be given nothing to do")
    result.value = graph.add(action, edges_from(nodes, data, count)).handle


def _in_place_of(node: GraphNode, action: Action) -> Action:
    require(action.type is node.action.type, note=f"the node is a {node.action.type.name} node")
    require(not action.is_empty, note="a node cannot be given nothing to do")
    require(action.type not in _FIXED, Status.NOT_SUPPORTED, f"a {action.type.name} node cannot be changed")
    if isinstance(action, DriverLaunch) and isinstance(node.action, DriverLaunch):
        return action.reformed(node.action.form)
    return action


def _change(node: GraphNode, action: Action) -> None:
    node.replace(_in_place_of(node, action))


def _change_instance(executable: Executable, original: GraphNode, action: Action) -> None:
    node = executable.node_for(original)
    action = _in_place_of(node, action)
    if isinstance(action, Copy) and isinstance(node.action, Copy):
        is_flat = action.extent[1:] == node.action.extent[1:] == (1, 1)
        require(is_flat, note="an instance's copy can be changed only if it has one row, before and after")
    if obstacle := updates.obstacle_between(node.action, action):
        status = Status.GRAPH_UPDATE_FAILURE if isinstance(action, ChildGraph) else Status.INVALID_VALUE
        raise Failure(status, f"an instance cannot change {obstacle.reason}")
    node.replace(action)


def _kind(make: Callable[..., Action], prefixes: str, name: str, setter: str = "SetParams", end: str = "") -> None:
    for prefix in prefixes.split():
        export(f"{prefix}GraphAdd{name}Node{end}", without="data")(joined(_add, action=make))
        if setter:
            export(f"{prefix}GraphExec{name}Node{setter}{end}")(joined(_change_instance, action=make))
        if setter and make is not _child:
            export(f"{prefix}Graph{name}Node{setter}{end}")(joined(_change, action=make))


def _action(node: GraphNode, kind: type[_A]) -> _A:
    if not isinstance(node.action, kind):
        # Programs tell a library's kernels from their own by the runtime's code.
        is_foreign = kind is DriverLaunch and node.action.type is NodeType.KERNEL
        raise Failure((Status.INVALID_VALUE, Status.INVALID_DEVICE_FUNCTION if is_foreign else Status.INVALID_VALUE))
    return node.action


@laid_out
class _AllocationNode(ctypes.Structure):
    properties: Properties
    accesses: int
    access_count: int
    size: int
    address: int


def _empty() -> Action:
    return Action()


def _host(given: int) -> Action:
    function, data = words(given, 2)
    require(function)
    return HostCall(function, data)


def _child(child: Graph) -> Action:
    return ChildGraph(child.clone_for_program())


def _record(event: Event) -> Action:
    return RecordEvent(event)


def _wait(event: Event) -> Action:
    return AwaitEvent(event)


def _allocate(given: _AllocationNode) -> Action:
    kind, number = pools.location_in(given.properties.location)
    require(kind == pools.ON_DEVICE and given.properties.type == pools.PINNED and given.size)
    block = pools.graph_pool(CudaDevice.find(number)).block(given.size, is_planned=True)
    for access in array(PoolAccess, given.accesses, given.access_count):
        device = CudaDevice.find(access.number)
        if access.flags:
            block.owners |= device.granted_bit
    given.address = block.start
    return Allocate(block)


def _free(address: int) -> Action:
    block = SPACE.to_free(address, MemoryKind.DEVICE, or_planned=True)
    require(block.is_planned, note="a graph can free only what a graph has allocated")
    return Free(block)


@laid_out
class _ConditionalNode(ctypes.Structure):
    handle: int
    kind: U32
    count: U32
    bodies: int


def _conditional(given: _ConditionalNode) -> Action:
    condition = Condition.at(given.handle)
    most = {conditions.IF: 2, conditions.WHILE: 1, conditions.SWITCH: given.count}.get(given.kind, 0)
    require(0 < given.count <= most, note=f"a conditional node of type {given.kind} cannot have {given.count} bodies")
    require(not condition.has_node, note="the condition belongs to another node already")
    condition.has_node, bodies = True, [Graph() for _ in range(given.count)]
    handles = (Word * len(bodies))(*(body.handle for body in bodies))
    given.bodies = ctypes.addressof(handles)
    return Conditional(condition, given.kind, bodies, handles)


@export("cudaGraphConditionalHandleCreate", without="context")
@export("cuGraphConditionalHandleCreate cudaGraphConditionalHandleCreate_v2")
def create_condition(result: Word, graph: Graph, context: int, default: U32, has_default: U32) -> None:
    require(has_default <= 1)
    result.value = Condition(graph, threads.current(), default if has_default else None).block.start


_kind(_empty, "cu cuda", "Empty", "")
_kind(launch.described, "cu cuda", "Kernel")
_kind(launch.described_in_context, "cu", "Kernel", end="_v2")
_kind(copies.volumes, "cu", "Memcpy")
_kind(copies.pitched_volumes, "cuda", "Memcpy")
_kind(copies.linear, "cuda", "Memcpy", end="1D")
_kind(copies.to_symbol, "cuda", "Memcpy", end="ToSymbol")
_kind(copies.from_symbol, "cuda", "Memcpy", end="FromSymbol")
_kind(fills.rows, "cu cuda", "Memset")
_kind(_host, "cu cuda", "Host")
_kind(_child, "cu cuda", "ChildGraph")
_kind(_record, "cu cuda", "EventRecord", "SetEvent")
_kind(_wait, "cu cuda", "EventWait", "SetEvent")
_kind(_allocate, "cu cuda", "MemAlloc", "")
_kind(_free, "cu cuda", "MemFree", "")


def _layouts() -> tuple[Any, Any]:
    """Of a kernel and of a copy, in the API that was called."""
    if threads.local.thread.site.is_runtime:
        return launch.Described, copies.PitchedVolumes
    return launch.DescribedInContext, copies.Volumes


def _tagged(given: int) -> Action:
    tag, address, is_runtime = at(Int, given).value, given + _UNION_OFFSET, threads.local.thread.site.is_runtime
    (kernel, copy), (first, second) = _layouts(), words(address, 2)
    makers: dict[int, Callable[[], Action]] = {
        NodeType.KERNEL: lambda: (launch.described if is_runtime else launch.described_in_context)(at(kernel, address)),
        NodeType.MEMCPY: lambda: (copies.pitched_volumes if is_runtime else copies.volumes)(at(copy, address + 16)),
        NodeType.MEMSET: lambda: fills.rows(at(fills.Rows, address)),
        NodeType.HOST: lambda: _host(address),
        NodeType.GRAPH: lambda: ChildGraph(Graph.find(first)) if second & _MOVE else _child(Graph.find(first)),
        NodeType.EMPTY: _empty,
        NodeType.WAIT_EVENT: lambda: _wait(Event.find(first)),
        NodeType.EVENT_RECORD: lambda: _record(Event.find(first)),
        NodeType.MEM_ALLOC: lambda: _allocate(at(_AllocationNode, address)),
        NodeType.MEM_FREE: lambda: _free(first),
        NodeType.CONDITIONAL: lambda: _conditional(at(_ConditionalNode, address)),
    }
    if tag not in makers:
        raise unsupported(f"graph nodes of type {tag}")
    return makers[tag]()


export("cuGraphAddNode cudaGraphAddNode@12", without="data")(joined(_add, action=_tagged))
export("cuGraphAddNode_v2 cuGraphAddNode_v3 cudaGraphAddNode_v2 cudaGraphAddNode@13")(joined(_add, action=_tagged))
export("cuGraphNodeSetParams cuGraphNodeSetParams_v2 cudaGraphNodeSetParams")(joined(_change, action=_tagged))
export("cuGraphExecNodeSetParams cudaGraphExecNodeSetParams")(joined(_change_instance, action=_tagged))


@export("cuGraphKernelNodeGetParams cudaGraphKernelNodeGetParams")
def describe_old_kernel(node: GraphNode, result: launch.Described) -> None:
    result.describe(_action(node, DriverLaunch))


@export("cuGraphKernelNodeGetParams_v2")
def describe_kernel(node: GraphNode, result: int) -> None:
    at(_layouts()[0], result).describe(_action(node, DriverLaunch))


@export("cuGraphMemcpyNodeGetParams cudaGraphMemcpyNodeGetParams")
def describe_copy(node: GraphNode, result: int) -> None:
    at(_layouts()[1], result).describe(_action(node, Copy))


@export("cuGraphMemsetNodeGetParams cudaGraphMemsetNodeGetParams")
def describe_fill(node: GraphNode, result: int) -> None:
    at(fills.Rows, result).describe(_action(node, Fill))


@export("cuGraphHostNodeGetParams cudaGraphHostNodeGetParams")
def describe_host(node: GraphNode, result: int) -> None:
    call = _action(node, HostCall)
    words(result, 2)[:] = call.function, call.data


@export("cuGraphChildGraphNodeGetGraph cudaGraphChildGraphNodeGetGraph")
def describe_child(node: GraphNode, result: int) -> None:
    at(Word, result).value = _action(node, ChildGraph).graph.handle


@export("cuGraphEventRecordNodeGetEvent cudaGraphEventRecordNodeGetEvent")
def describe_record(node: GraphNode, result: int) -> None:
    at(Word, result).value = _action(node, RecordEvent).event.handle


@export("cuGraphEventWaitNodeGetEvent cudaGraphEventWaitNodeGetEvent")
def describe_wait(node: GraphNode, result: int) -> None:
    at(Word, result).value = _action(node, AwaitEvent).event.handle


@export("cuGraphMemAllocNodeGetParams cudaGraphMemAllocNodeGetParams")
def describe_allocation(node: GraphNode, result: int) -> None:
    block = _action(node, Allocate).block
    properties = Properties(pools.PINNED, 0, pools.ON_DEVICE | block.device.ordinal << 32)
    write_bytes(result, bytes(_AllocationNode(properties, 0, 0, block.size, block.start)))


@export("cuGraphMemFreeNodeGetParams cudaGraphMemFreeNodeGetParams")
def describe_free(node: GraphNode, result: int) -> None:
    at(Word, result).value = _action(node, Free).block.start


_DESCRIBERS: dict[NodeType, Callable[[GraphNode, int], None]] = {
    NodeType.KERNEL: describe_kernel,
    NodeType.MEMCPY: lambda node, result: describe_copy(node, result + _UNION_OFFSET),
    NodeType.MEMSET: describe_fill,
    NodeType.HOST: describe_host,
    NodeType.GRAPH: describe_child,
    NodeType.EMPTY: lambda node, result: None,
    NodeType.WAIT_EVENT: describe_wait,
    NodeType.EVENT_RECORD: describe_record,
    NodeType.MEM_ALLOC: describe_allocation,
    NodeType.MEM_FREE: describe_free,
}


@export("cuGraphNodeGetParams cudaGraphNodeGetParams")
def describe(node: GraphNode, result: int) -> None:
    if node.action.type not in _DESCRIBERS:
        raise unsupported(f"describing a {node.action.type.name} node")
    write_bytes(result, bytes(Int(node.action.type)).ljust(_UNION_OFFSET + _UNION_BYTES, b"\0"))
    _DESCRIBERS[node.action.type](node, result + _UNION_OFFSET)


@export("cuGraphNodeGetType cudaGraphNodeGetType")
def type_of(node: GraphNode, result: Int) -> None:
    result.value = node.action.type


@export("cuGraphNodeGetContainingGraph cudaGraphNodeGetContainingGraph")
def graph_of(node: GraphNode, result: Word) -> None:
    result.value = node.graph.handle


@export("cuGraphNodeGetLocalId cudaGraphNodeGetLocalId")
def number_of(node: GraphNode, result: Int) -> None:
    result.value = node.number


@export("cuGraphNodeGetToolsId cudaGraphNodeGetToolsId")
def id_of(node: GraphNode, result: Word) -> None:
    result.value = node.graph.id << 32 | node.number


@export("cuGraphDestroyNode cudaGraphDestroyNode")
def destroy(node: GraphNode) -> None:
    node.graph.remove(node)


@export("cuGraphKernelNodeSetAttribute cudaGraphKernelNodeSetAttribute")
def set_attribute(node: GraphNode, number: U32, value: int) -> None:
    require(value)
    action, data = _action(node, DriverLaunch), ctypes.string_at(value, ATTRIBUTE_BYTES)
    node.replace(action.reformed(launch.with_attribute(action.form, number, data)))
    node.attributes[number] = data


@export("cuGraphKernelNodeGetAttribute cudaGraphKernelNodeGetAttribute")
def attribute(node: GraphNode, number: U32, result: int) -> None:
    usual = launch.attribute_of(_action(node, DriverLaunch).form, number).ljust(ATTRIBUTE_BYTES, b"\0")
    write_bytes(result, node.attributes.get(number, usual))


@export("cuGraphKernelNodeCopyAttributes cudaGraphKernelNodeCopyAttributes")
def copy_attributes(target: GraphNode, source: GraphNode) -> None:
    target.replace(_action(target, DriverLaunch).reformed(_action(source, DriverLaunch).form))
    target.attributes = dict(source.attributes)
