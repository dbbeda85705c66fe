"""Tells the native checkers what kind of instruction a variant is, and where its operands are."""

import functools
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from ptxlab._engine import native
from ptxlab._engine.handlers.generator import has_second_edge
from ptxlab._engine.native import C
from ptxlab._isa.definition import REFERENCES, Form, Parameter
from ptxlab._isa.effects import Effects, effects_of
from ptxlab._isa.variants import Kind, Variant
from ptxlab._tools.native import W

_HIGH_HALF = 8 * 32
_ACCESSES = {"load": W.EFFECT_LOAD, "store": W.EFFECT_STORE, "update": W.EFFECT_UPDATE}
_REQUESTS = {
    "cluster arrive": W.EFFECT_CLUSTER_ARRIVE,
    "cluster wait": W.EFFECT_CLUSTER_WAIT,
    "barrier sync": W.EFFECT_BARRIER,
    "barrier arrive": W.EFFECT_BARRIER,
    "count_at_barrier": W.EFFECT_BARRIER,
    "branch": W.EFFECT_BRANCH,
    "branch_indexed": W.EFFECT_BRANCH,
}
FORMAT_NAMES = ("", "f16", "bf16", "f32", "f64", "e4m3", "e5m2")
_FORMATS = {name: number for number, name in enumerate(FORMAT_NAMES)} | {"tf32": W.FORMAT_F32}
_SCOPES = {"cta": W.SCOPE_CTA, "cluster": W.SCOPE_CLUSTER, "": W.SCOPE_GPU}


class Leaf(NamedTuple):
    kind: int
    field: int
    bits: int
    group: int
    offset: int = 0
    """From the register that the field names."""
    format: int = 0


class Template(NamedTuple):
    """What all sites of one variant share."""

    leaves: list[Leaf]
    tail: tuple[int, ...]
    """A `struct Site` from `guards` on."""
    effect: int
    inputs: int
    """Of the leaves."""
    sources: int
    """The first that is one."""
    is_private: bool
    """It concerns only the thread's registers, its place and the kernel's parameters."""
    strong_access: str
    """Of one that may be to global memory: "update" if it is an atomic for the whole GPU, or else "other"."""


def _leaves(kind: Kind, parameter: Parameter | None, field: int, group: int) -> Iterator[Leaf]:
    for leaf in kind.leaves():
        bits = leaf.bits or (parameter.type.bits if parameter else 1)
        if leaf.what == "register":
            how = W.OPERAND_NEGATED if leaf.prefix == "!" else W.OPERAND_REGISTER
        elif leaf.fields:
            how = {"local": W.OPERAND_LOCAL, "shared": W.OPERAND_SHARED}.get(leaf.note, W.OPERAND_CONSTANT)
        else:
            how = W.OPERAND_UNKNOWN
        yield from (Leaf(how, field, min(bits, 64), group, half * _HIGH_HALF) for half in range(1 + (bits > 64)))
        field += leaf.fields


def _effect(effects: Effects) -> int:
    traits = effects.traits
    kinds = [
        (effects.access, _ACCESSES.get(effects.access, W.EFFECT_NONE)),
        (traits.is_proxy_fence, W.EFFECT_PROXY_FENCE),
        (traits.is_fence, W.EFFECT_FENCE),
        (traits.resets_mbarrier, W.EFFECT_BARRIER_INIT),
        (traits.awaits_grid, W.EFFECT_GRID_WAIT),
        (traits.adds_if, W.EFFECT_PRODUCT),
        (effects.awaited_queue == "bulk", W.EFFECT_BULK_WAIT),
        # A meeting that gives nothing is there to order memory.
        (effects.is_collective, W.EFFECT_COLLECTIVE if effects.has_results else W.EFFECT_WARP_BARRIER),
        *((request in effects.asks, effect) for request, effect in _REQUESTS.items()),
        (effects.reaches_memory, W.EFFECT_REACH),
    ]
    return int(next((effect for holds, effect in kinds if holds), W.EFFECT_NONE))


def _format(form: Form, effects: Effects, parameter: Parameter) -> int:
    """What only moves bits has none, whatever its type."""
    traits = effects.traits
    if traits.is_bitwise or _effect(effects) not in (W.EFFECT_NONE, W.EFFECT_PRODUCT) or parameter.type.bits == 1:
        return 0
    if (traits.addend or traits.adds_if) and parameter.type.name == "b32":
        is_sum = parameter.role == "destination" or parameter.name == traits.addend
        types = [each for each in form.types if each.element in _FORMATS] or form.types
        return int(_FORMATS.get(types[0 if is_sum else min(1, len(types) - 1)].element, 0))
    return int(_FORMATS.get(parameter.type.element, 0))


def _flow(effects: Effects, is_packed: bool, leaves: int) -> int:
    traits = effects.traits
    if effects.access or effects.exchanged is not None or traits.adds_if:
        return int(W.FLOW_OWN)
    if effects.steers:
        return int(W.FLOW_CONTROL)
    if effects.works_between_lanes or (effects.reaches_memory and not effects.has_results):
        return int(W.FLOW_ACROSS)
    # To see what flipped bits change, the instruction is run again, which must then have no other effect.
    if (is_packed or traits.is_bitwise) and not effects.asks and leaves <= W.MOST_FLIPPED_OPERANDS:
        return int(W.FLOW_BITS)
    return int(W.FLOW_CARRIES if traits.carries else W.FLOW_WHOLE)


def _flags(form: Form, effects: Effects, adds_last: bool) -> int:
    traits = effects.traits
    flags = {
        W.IS_STRONG: traits.is_strong,
        W.IS_VOLATILE: "volatile" in form,
        W.ACQUIRES: traits.acquires,
        W.RELEASES: traits.releases,
        W.OBSERVES: effects.access and effects.has_results,
        W.IS_ALIGNED: traits.is_aligned,
        W.IS_DEFERRED: effects.queue,
        W.IS_ASYNC_PROXY: traits.uses_async_proxy,
        W.REACHES_AGAIN: traits.reaches_again,
        W.IS_COPY: traits.copies,
        W.HAS_MEMBERS: effects.members is not None,
        W.OVERWRITES: traits.overwrites,
        W.IS_MOVE: traits.is_move or effects.passes_exchanged_on,
        W.ADDS_LAST: adds_last,
        W.STORES_SOURCES: traits.stores_sources,
        W.ALLOCATES: traits.allocates,
        W.IS_SYSTEM_WIDE: "sys" in form,
        W.IS_NONCOHERENT: "nc" in form,
        W.SETS_BITS: traits.sets_bits,
        W.CLEARS_BITS: traits.clears_bits,
        W.SWAPS_IF_EQUAL: traits.swaps_if_equal,
    }
    return sum(flag for flag, holds in flags.items() if holds)


@functools.cache
def template(variant: Variant) -> Template:
    form, effects, field = variant.form, effects_of(variant.form), int(variant.guard is not None)
    parts: dict[str, list[Leaf]] = {"guard": [], "address": [], "source": [], "destination": []}
    if variant.guard:
        parts["guard"] += _leaves(variant.guard, None, 0, 0)
    for group, (parameter, kind) in enumerate(variant.flat_operands()):
        if kind and parameter.role not in REFERENCES and not (parameter.role == "source" and parameter.is_ignored):
            format = _format(form, effects, parameter)
            parts[parameter.role] += (leaf._replace(format=format) for leaf in _leaves(kind, parameter, field, group))
        field += kind.fields if kind else 0
    leaves, results = [leaf for part in parts.values() for leaf in part], len(parts["destination"])
    sources, inputs = len(parts["guard"]) + len(parts["address"]), len(leaves) - results

    def source_in(group: int | None) -> int:
        return next((index for index in range(sources, inputs) if leaves[index].group == group), 0)

    space, size, element = 0, 0, 1
    is_packed = bool(form.parameters) and form.parameters[0].type.length > 1
    if effects.access:
        address = next(kind for kind in variant.operands if kind and kind.what == "address")
        space, element = native.constant("space", address.note), min(form.types[0].bits, 64)
        size = form.types[0].bits * form.vector // 8
    elif is_packed:
        element = form.parameters[0].type.bits // form.parameters[0].type.length

    traits, names = effects.traits, [each.name for each in form.flat_parameters]
    special = traits.first_chooser or traits.addend or traits.adds_if
    group = names.index(special) if special else len(names)
    adds_last = bool(traits.addend) and sum(leaf.group == group for leaf in leaves) == results
    site = W.Site(
        guards=len(parts["guard"]),
        sources=sources,
        destinations=inputs,
        end=len(leaves),
        effect=_effect(effects),
        flow=_flow(effects, is_packed, len(leaves)),
        flags=_flags(form, effects, adds_last),
        fields=field + has_second_edge(variant),
        scope=_SCOPES[form.pick("cta|cluster")],
        space=space,
        size=size,
        element=element,
        choosers=group,
        key_source=source_in(group if effects.exchanged is None else effects.exchanged),
        members=source_in(effects.members),
        input_format=_FORMATS.get(form.types[1].element, 0) if traits.adds_if and len(form.types) > 1 else 0,
        addressing_lanes=effects.addressing_lanes,
    )
    is_private = site.effect in (W.EFFECT_NONE, W.EFFECT_BRANCH) and site.flow != W.FLOW_OWN
    is_private |= site.effect == W.EFFECT_LOAD and space == C.SPACE_PARAM
    tail = tuple(array("I", bytes(site)[W.Site.guards.offset :]))
    strong_access = ""
    if traits.is_strong and effects.access and space in (C.SPACE_GLOBAL, C.SPACE_GENERIC):
        is_for_gpu = site.scope == W.SCOPE_GPU and not site.flags & (W.IS_SYSTEM_WIDE | W.OVERWRITES | W.SWAPS_IF_EQUAL)
        strong_access = "update" if site.effect == W.EFFECT_UPDATE and is_for_gpu else "other"
    return Template(leaves, tail, site.effect, inputs, sources, is_private, strong_access)
