"""Tells the native checkers what kind of instruction a variant is, and where its operands are."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ptxlab._engine import native
from ptxlab._engine.handlers.generator import has_second_edge
from ptxlab._engine.handlers.observed import is_plain_access, reaches_memory
from ptxlab._isa.definition import REFERENCES, Form, Parameter
from ptxlab._isa.variants import Kind, Variant
from ptxlab._tools.native import W

_ALL_LANES = (1 << 32) - 1
_HIGH_HALF = 8 * 32
_BITWISE = {"mov": 9, "and": 9, "or": 9, "xor": 9, "not": 9, "brev": 9, "cvt": 9, "lop3": 9}
_BITWISE |= {"shl": 2, "shr": 2, "szext": 2, "bfe": 2, "shf": 3, "prmt": 3, "bfi": 3, "selp": 3, "slct": 3}
"""With the first operand that only chooses among the bits of those before it."""
_EFFECTS = {
    "fence|membar async|async::generic": W.EFFECT_PROXY_FENCE,
    "fence|membar !proxy !alias !wgmma": W.EFFECT_FENCE,
    "barrier cluster arrive": W.EFFECT_CLUSTER_ARRIVE,
    "barrier cluster wait": W.EFFECT_CLUSTER_WAIT,
    "bar warp": W.EFFECT_WARP_BARRIER,
    "bar|barrier": W.EFFECT_BARRIER,
    "cp bulk wait_group": W.EFFECT_BULK_WAIT,
    "shfl": W.EFFECT_SHUFFLE,
    "vote|match|redux|elect": W.EFFECT_VOTE,
    "bra|brx": W.EFFECT_BRANCH,
    "mbarrier init|inval": W.EFFECT_BARRIER_INIT,
    "wgmma mma_async": W.EFFECT_PRODUCT,
}
_FLAGS = {
    W.IS_STRONG: ["ld|st volatile|relaxed|acquire|release", "atom|red", "cp reduce|relaxed"],
    W.IS_VOLATILE: ["volatile"],
    W.ACQUIRES: [
        "acquire|acq_rel",
        "fence|membar !release",
        "mbarrier test_wait|try_wait !relaxed",
        "wait_group !read",
    ],
    W.RELEASES: ["release|acq_rel", "fence|membar !acquire", "mbarrier|barrier arrive|arrive_drop !relaxed !cp"],
    W.OBSERVES: ["ld|atom"],
    W.IS_ALIGNED: ["aligned|bar|wmma"],
    W.IS_DEFERRED: ["cp|wgmma|clusterlaunchcontrol", "tcgen05 mma|shift|st|commit", "st|red async !release"],
    W.IS_ASYNC_PROXY: ["cp bulk", "wgmma", "tcgen05 mma|cp"],
    W.REACHES_AGAIN: ["tcgen05|tensor"],
    W.IS_COPY: ["cp async !tensor"],
    W.OVERWRITES: ["exch|and"],
    W.IS_MOVE: ["mov"],
    W.ALLOCATES: ["tcgen05 alloc"],
    W.ADDS_LAST: ["mma !tcgen05"],
}


class Leaf(NamedTuple):
    kind: int
    field: int
    bits: int
    group: int
    offset: int = 0
    """From the register that the field names."""


class Template(NamedTuple):
    """What all sites of one variant share."""

    leaves: list[Leaf]
    tail: tuple[int, ...]
    """A `struct Site` from `guards` on."""
    effect: int
    inputs: int
    """Of the leaves."""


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


def _effect(variant: Variant) -> int:
    form = variant.form
    if is_plain_access(variant):
        return int({"ld": W.EFFECT_LOAD, "ldu": W.EFFECT_LOAD, "st": W.EFFECT_STORE}.get(form.name, W.EFFECT_UPDATE))
    usual = W.EFFECT_REACH if reaches_memory(variant) else W.EFFECT_NONE
    return int(next((effect for condition, effect in _EFFECTS.items() if form.satisfies(condition)), usual))


def _flow(form: Form, effect: int, count: int) -> int:
    if effect in (W.EFFECT_LOAD, W.EFFECT_STORE, W.EFFECT_UPDATE, W.EFFECT_SHUFFLE, W.EFFECT_PRODUCT):
        return int(W.FLOW_OWN)
    if form.satisfies("bra|brx|call|ret|exit|trap"):
        return int(W.FLOW_CONTROL)
    if form.satisfies("tex|tld4|suld"):
        return int(W.FLOW_WHOLE)
    if effect or form.satisfies("mma|wmma|movmatrix"):
        return int(W.FLOW_ACROSS)
    is_packed = any(each.type.length > 1 for each in form.parameters[:1])
    is_rounded = form.satisfies("cvt") and (any(type.is_float for type in form.types) or "sat" in form)
    if (is_packed or (form.name in _BITWISE and not is_rounded)) and count <= W.MOST_FLIPPED_OPERANDS:
        return int(W.FLOW_BITS)
    carries = form.satisfies("add|sub|mul|mad|neg !hi !sat !cc") and not form.types[0].is_float
    return int(W.FLOW_CARRIES if carries else W.FLOW_WHOLE)


def _mode(form: Form, leaves: list[Leaf]) -> int:
    if form.name == "shfl":
        return int(getattr(W, f"SHUFFLE_{form.words[-2].upper()}"))
    if "mma_async" in form:
        group = [each.name for each in form.parameters].index("accumulates")
        return next(index for index, leaf in enumerate(leaves) if leaf.group == group)
    if form.name in ("ldmatrix", "stmatrix"):
        return (1 << 8 * int(form.pick("x1|x2|x4")[1])) - 1
    return _ALL_LANES * (not form.satisfies("prefetch|prefetchu|applypriority|discard|createpolicy"))


@functools.cache
def template(variant: Variant) -> Template:
    form, field = variant.form, int(variant.guard is not None)
    parts: dict[str, list[Leaf]] = {"guard": [], "address": [], "source": [], "destination": []}
    parts["guard"] += _leaves(variant.guard, None, 0, 0) if variant.guard else ()
    for group, (parameter, kind) in enumerate(variant.flat_operands()):
        if kind and parameter.role not in REFERENCES and (parameter.role != "source" or parameter.name[0] != "_"):
            parts[parameter.role] += _leaves(kind, parameter, field, group)
        field += kind.fields if kind else 0
    leaves = [leaf for part in parts.values() for leaf in part]
    sources, inputs = len(parts["guard"]) + len(parts["address"]), len(leaves) - len(parts["destination"])
    effect, names = _effect(variant), [each.name for each in form.parameters]
    flags = sum(flag for flag, conditions in _FLAGS.items() if any(map(form.satisfies, conditions)))
    flags += W.HAS_MEMBERS * ("members" in names)
    space, size, element = 0, 0, 1
    if is_plain_access(variant):
        address = next(kind for kind in variant.operands if kind and kind.what == "address")
        space, element = native.constant("space", address.note), min(form.types[0].bits, 64)
        size = form.types[0].bits * form.vector // 8
    elif form.parameters and form.parameters[0].type.length > 1:
        element = form.parameters[0].type.bits // form.parameters[0].type.length
    scope = {"cta": W.SCOPE_CTA, "cluster": W.SCOPE_CLUSTER}.get(form.pick("cta|cluster"), W.SCOPE_GPU)
    data = names.index("c") if flags & W.ADDS_LAST else _BITWISE.get(form.name, len(names))
    if flags & W.ADDS_LAST and sum(leaf.group == data for leaf in leaves) != len(parts["destination"]):
        flags -= W.ADDS_LAST
    bounds = len(parts["guard"]), sources, inputs, len(leaves)
    kinds = effect, _flow(form, effect, len(leaves)), flags, field + has_second_edge(variant)
    return Template(leaves, (*bounds, *kinds, scope, space, size, element, data, _mode(form, leaves)), effect, inputs)
