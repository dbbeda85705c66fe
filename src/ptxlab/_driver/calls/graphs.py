"""A graph's shape, and the objects that it keeps alive."""

import ctypes
from collections.abc import Sequence

from ptxlab._device.graphs import ChildGraph, Graph, GraphNode, HeldObject
from ptxlab._device.locking import unlocked
from ptxlab._device.status import Failure, Status, require
from ptxlab._driver.abi import U32, Int, Word, export, words, write_bytes, write_list
from ptxlab._driver.functions import DriverLaunch

PLAIN_EDGE = bytes(8)
"""The graph itself keeps such an edge's data as empty."""
_MOVE = 1
_NO_DESTRUCTOR_SYNC = 1


def _edge_data(data: int, index: int) -> bytes:
    found = ctypes.string_at(data + index * len(PLAIN_EDGE), len(PLAIN_EDGE)) if data else PLAIN_EDGE
    return b"" if found == PLAIN_EDGE else found


def edges_from(nodes: int, data: int, count: int) -> dict[GraphNode, bytes]:
    edges = {GraphNode.find(handle): _edge_data(data, index) for index, handle in enumerate(words(nodes, count))}
    require(len(edges) == count, note="a dependency is given twice")
    return edges


def _write_edges(nodes: int, data: int, count: Word, edges: Sequence[tuple[GraphNode, bytes]]) -> None:
    require(data or not nodes or not any(edge for _, edge in edges), Status.LOSSY_QUERY)
    write_list(nodes, count, [node.handle for node, _ in edges])
    if data and nodes and count.value:
        write_bytes(data, b"".join(edge or PLAIN_EDGE for _, edge in edges[: count.value]))


@export("cuGraphCreate cudaGraphCreate")
def create(result: Word, flags: U32) -> None:
    require(not flags)
    result.value = Graph().handle


@export("cuGraphDestroy cudaGraphDestroy")
def destroy(graph: Graph) -> None:
    graph.close()


@export("cuGraphClone cudaGraphClone")
def clone(result: Word, graph: Graph) -> None:
    result.value = graph.clone_for_program().handle


@export("cuGraphNodeFindInClone cudaGraphNodeFindInClone")
def find_in_clone(result: Word, node: GraphNode, clone: Graph) -> None:
    require(node in clone.copies)
    result.value = GraphNode.find(clone.copies[node].handle).handle


@export("cuGraphGetId cudaGraphGetId")
def id_of(graph: Graph, result: Int) -> None:
    result.value = graph.id


@export("cuGraphGetNodes cudaGraphGetNodes")
def nodes(graph: Graph, results: int, count: Word) -> None:
    write_list(results, count, [node.handle for node in graph.nodes])


@export("cuGraphGetRootNodes cudaGraphGetRootNodes")
def roots(graph: Graph, results: int, count: Word) -> None:
    write_list(results, count, [node.handle for node in graph.nodes if not node.dependencies])


@export("cuGraphGetEdges cudaGraphGetEdges@12", without="data")
@export("cuGraphGetEdges_v2 cudaGraphGetEdges_v2 cudaGraphGetEdges@13")
def edges(graph: Graph, starts: int, ends: int, data: int, count: Word) -> None:
    require(bool(starts) == bool(ends))
    write_list(ends, Word(count.value), [node.handle for node in graph.nodes for _ in node.dependencies])
    _write_edges(starts, data, count, [edge for node in graph.nodes for edge in node.dependencies.items()])


@export("cuGraphNodeGetDependencies cudaGraphNodeGetDependencies@12", without="data")
@export("cuGraphNodeGetDependencies_v2 cudaGraphNodeGetDependencies_v2 cudaGraphNodeGetDependencies@13")
def dependencies(node: GraphNode, results: int, data: int, count: Word) -> None:
    _write_edges(results, data, count, list(node.dependencies.items()))


@export("cuGraphNodeGetDependentNodes cudaGraphNodeGetDependentNodes@12", without="data")
@export("cuGraphNodeGetDependentNodes_v2 cudaGraphNodeGetDependentNodes_v2 cudaGraphNodeGetDependentNodes@13")
def dependents(node: GraphNode, results: int, data: int, count: Word) -> None:
    found = [(other, other.dependencies[node]) for other in node.graph.nodes if node in other.dependencies]
    _write_edges(results, data, count, found)


def _pairs(graph: Graph, starts: int, ends: int, count: int) -> list[tuple[GraphNode, GraphNode]]:
    pairs = list(zip(map(GraphNode.find, words(starts, count)), map(GraphNode.find, words(ends, count)), strict=True))
    require(len(set(pairs)) == count and all(a.graph is b.graph is graph and a is not b for a, b in pairs))
    return pairs


@export("cuGraphAddDependencies cudaGraphAddDependencies@12", without="data")
@export("cuGraphAddDependencies_v2 cudaGraphAddDependencies_v2 cudaGraphAddDependencies@13")
def connect(graph: Graph, starts: int, ends: int, data: int, count: int) -> None:
    pairs = _pairs(graph, starts, ends, count)
    require(not any(start in end.dependencies for start, end in pairs))
    for index, (start, end) in enumerate(pairs):
        end.dependencies[start] = _edge_data(data, index)


@export("cuGraphRemoveDependencies cudaGraphRemoveDependencies@12", without="data")
@export("cuGraphRemoveDependencies_v2 cudaGraphRemoveDependencies_v2 cudaGraphRemoveDependencies@13")
def disconnect(graph: Graph, starts: int, ends: int, data: int, count: int) -> None:
    pairs = _pairs(graph, starts, ends, count)
    if pairs:
        graph.forbid_with_memory_nodes("lose an edge")
    require(all(end.dependencies.get(start) == _edge_data(data, at) for at, (start, end) in enumerate(pairs)))
    for start, end in pairs:
        del end.dependencies[start]


def _as_dot(graph: Graph) -> list[str]:
    lines = [f"subgraph cluster_{graph.id} {{", f'label="graph_{graph.id}"']
    for node in graph.nodes:
        name = f"\\n{node.action.function.name}" if isinstance(node.action, DriverLaunch) else ""
        lines.append(f'node_{node.id} [label="{node.number}\\n{node.action.type.name}{name}"];')
        lines += [f"node_{before.id} -> node_{node.id};" for before in node.dependencies]
        lines += _as_dot(node.action.graph) if isinstance(node.action, ChildGraph) else []
    return [*lines, "}"]


@export("cuGraphDebugDotPrint cudaGraphDebugDotPrint")
def draw(graph: Graph, path: str) -> None:
    try:
        with open(path, "w") as file:
            print("digraph dot {", *_as_dot(graph), "}", sep="\n", file=file)
    except OSError as error:
        raise Failure(Status.OPERATING_SYSTEM, f"cannot write {path}: {error.strerror}") from None


@export("cuUserObjectCreate cudaUserObjectCreate")
def create_object(result: Word, address: int, destructor: int, references: U32, flags: U32) -> None:
    require(destructor and references and flags == _NO_DESTRUCTOR_SYNC)

    def destroy() -> None:
        with unlocked():
            ctypes.CFUNCTYPE(None, ctypes.c_uint64)(destructor)(address)

    result.value = HeldObject(destroy, references).handle


@export("cuUserObjectRetain cudaUserObjectRetain")
def retain(held: HeldObject, count: U32) -> None:
    require(count)
    held.references += count


@export("cuUserObjectRelease cudaUserObjectRelease")
def release(held: HeldObject, count: U32) -> None:
    held.release(count)


@export("cuGraphRetainUserObject cudaGraphRetainUserObject")
def retain_for_graph(graph: Graph, held: HeldObject, count: U32, flags: U32) -> None:
    require(count and flags <= _MOVE)
    if not flags:
        retain(held, count)
    graph.holds[held] += count


@export("cuGraphReleaseUserObject cudaGraphReleaseUserObject")
def release_for_graph(graph: Graph, held: HeldObject, count: U32) -> None:
    require(0 < count <= graph.holds[held])
    graph.holds[held] -= count
    held.release(count)
