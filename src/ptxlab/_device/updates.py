"""Which changes an instantiated graph can take, by the comments on `cuGraphExecUpdate` and its relatives."""

import enum
from typing import NamedTuple

from ptxlab._device.conditions import Conditional
from ptxlab._device.graphs import Graph, GraphNode
from ptxlab._device.operations import Action
from ptxlab._device.transfers import Copy, Fill


class Change(enum.IntEnum):
    """CUgraphExecUpdateResult."""

    TOPOLOGY, TYPE, PARAMETERS, FUNCTION, ATTRIBUTES = 2, 3, 5, 7, 8


class Obstacle(NamedTuple):
    change: Change
    reason: str
    node: GraphNode | None = None
    dependency: GraphNode | None = None


Pairs = dict[GraphNode, GraphNode]


def _exits(graph: Graph) -> list[GraphNode]:
    followed = {before for node in graph.nodes for before in node.dependencies}
    return [node for node in graph.nodes if node not in followed]


def paired(old: Graph, new: Graph) -> Pairs | Obstacle:
    """The exits are paired in the order of their making, and the rest by the order of each node's edges."""
    if len(old.nodes) != len(new.nodes):
        return Obstacle(Change.TOPOLOGY, "the number of nodes")
    old_exits, new_exits = _exits(old), _exits(new)
    if len(old_exits) != len(new_exits):
        return Obstacle(Change.TOPOLOGY, "the number of exits", new_exits[-1] if new_exits else None)
    pairs = dict(zip(old_exits, new_exits, strict=True))
    pending, taken = list(pairs.items()), set(new_exits)
    for before, after in pending:
        if len(before.dependencies) != len(after.dependencies):
            return Obstacle(Change.TOPOLOGY, "a node's dependencies", after)
        for earlier, later in zip(before.dependencies, after.dependencies, strict=True):
            if earlier not in pairs and later not in taken:
                pairs[earlier] = later
                taken.add(later)
                pending.append((earlier, later))
            elif pairs.get(earlier) is not later:
                return Obstacle(Change.TOPOLOGY, "a node's dependencies", after, later)
    return pairs if len(pairs) == len(old.nodes) else Obstacle(Change.TOPOLOGY, "a graph to one with a cycle")


def obstacle_between_graphs(old: Graph, new: Graph) -> Obstacle | None:
    if isinstance(pairs := paired(old, new), Obstacle):
        return pairs
    for before, after in pairs.items():
        if found := obstacle_between(before.action, after.action):
            return found._replace(node=found.node or after)
    return None


def _shape_of(fill: Fill) -> object:
    """What must stay. A fill of one row may change its length."""
    return (fill.extent, fill.target.pitch, len(fill.pattern)) if fill.extent.height > 1 else None


def _rows_of(copy: Copy) -> object:
    """What must stay. A copy of one row may change freely."""
    return (copy.extent, copy.source, copy.target) if copy.extent[1:] != (1, 1) else None


def obstacle_between(old: Action, new: Action) -> Obstacle | None:
    if old.type is not new.type:
        return Obstacle(Change.TYPE, f"a {old.type.name} node to a {new.type.name} node")
    if not all(before.is_like(after) for before, after in zip(old.homes, new.homes, strict=False)):
        return Obstacle(Change.PARAMETERS, "the kind of memory that a copy or a fill uses, or its device or context")
    if isinstance(old, Fill) and isinstance(new, Fill) and _shape_of(old) != _shape_of(new):
        return Obstacle(Change.PARAMETERS, "the height of a fill, or the shape of one with several rows")
    if isinstance(old, Copy) and isinstance(new, Copy) and _rows_of(old) != _rows_of(new):
        return Obstacle(Change.PARAMETERS, "a copy of several rows")
    if (was := old.kernel_traits) and (now := new.kernel_traits):
        if was.context is not now.context:
            return Obstacle(Change.FUNCTION, "a kernel's context")
        if now.has_children and not was.has_children:
            return Obstacle(Change.FUNCTION, "a kernel that launches no others to one that does")
        if was.is_cooperative != now.is_cooperative:
            return Obstacle(Change.ATTRIBUTES, "whether a kernel is cooperative")
    if isinstance(old, Conditional) and isinstance(new, Conditional):  # noqa: SIM102
        if (old.kind, len(old.bodies)) != (new.kind, len(new.bodies)):
            return Obstacle(Change.PARAMETERS, "a conditional node's type or size")
    return next(filter(None, map(obstacle_between_graphs, old.graphs(), new.graphs())), None)
