"""Barriers, and the collectives of a warp."""

from collections.abc import Callable

from ptxlab._isa.chapters.floating_point import order
from ptxlab._isa.chapters.movement import LANE
from ptxlab._isa.definition import Op, instruction, traits
from ptxlab._lanes.control import Mutable
from ptxlab._lanes.formats import SINGLE
from ptxlab._lanes.operations import reduce, trailing_zeros
from ptxlab._lanes.values import U32, WARP, Mask, Value, ballot, constant, select

_BARRIER = "bar|barrier.cta?"
_FLOORS = {"barrier": "6.0 sm_30", "cta": "7.8 sm_20"}
_ALWAYS_ALIGNED = ["bar aligned"]


@instruction(f"{_BARRIER}.sync.aligned? number:u32=0-15, threads:u32=0-%32?", "1.0", _FLOORS, never=_ALWAYS_ALIGNED)
@instruction(
    f"{_BARRIER}.arrive.aligned? number:u32=0-15, threads:u32=32-%32", "2.0 sm_20", _FLOORS, never=_ALWAYS_ALIGNED
)
@traits(is_aligned="bar")
def barrier(op: Op, number: Value, threads: Value | None) -> None:
    op.warp.barrier(number, threads, wait="sync" in op)


@instruction(
    f"{_BARRIER}.red.popc|and|or.aligned?.u32|pred d, number:u32=0-15, threads:u32=0-%32?, c:pred",
    "2.0 sm_20",
    _FLOORS,
    never=[*_ALWAYS_ALIGNED, "popc pred", "and|or u32"],
)
@traits(is_aligned="bar")
def reducing_barrier(op: Op, number: Value, threads: Value | None, c: Value) -> Value:
    count = op.warp.count_at_barrier(number, threads, ~c if "and" in op else c)
    return count == 0 if "and" in op else count != 0 if "or" in op else count


@instruction("bar.warp.sync members:b32^", "6.0 sm_30")
def warp_barrier(op: Op, members: Value) -> None:
    op.warp.meet(members, constant(U32, 0))


@instruction("activemask.b32 d", "6.2 sm_30")
def active_mask(op: Op) -> Value:
    return op.warp.active


@instruction("vote.sync.all|any|uni.pred d, a, members:b32^", "6.0 sm_30")
@instruction("vote.sync.ballot.b32 d, a:pred, members:b32^", "6.0 sm_30")
@instruction("vote.all|any|uni.pred d, a", "1.2 sm_12", withdrawn="6.4 sm_70")
@instruction("vote.ballot.b32 d, a:pred", "2.0 sm_20", withdrawn="6.4 sm_70")
@traits(compared="a")
def vote(op: Op, a: Value, members: Value | None = None) -> Value:
    members, votes = op.warp.meet(op.warp.active if members is None else members, a.to(U32))
    ayes = ballot(votes != 0) & members
    everyone, anyone = ayes == members, ayes != 0
    return {"ballot": ayes, "all": everyone, "any": anyone, "uni": everyone | ~anyone}[op.words[-2]]


def _by_group(op: Op, keys: Value, result: Callable[[Value], Value]) -> Value:
    """For each active lane, `result` of its key. It is computed once for each distinct key."""
    results = Mutable.of(constant(U32, 0).spread(WARP))
    with op.warp.each_group(keys) as key:
        results.set(select(keys == key, result(key).unsigned, results.get()))
    return results.get()


@instruction("match.any.sync.b32|b64 d:b32^, a, members:b32^", "6.0 sm_70")
@traits(compared="a")
def match_any(op: Op, a: Value, members: Value) -> Value:
    members, values = op.warp.meet(members, a)
    return _by_group(op, values, lambda key: ballot(values == key)) & members


@instruction("match.all.sync.b32|b64 d:b32^$|p:pred$?, a, members:b32^", "6.0 sm_70")
@traits(compared="a")
def match_all(op: Op, a: Value, members: Value) -> tuple[Value, Value]:
    members, values = op.warp.meet(members, a)
    agree = (_by_group(op, values, lambda key: ballot(values == key)) & members) == members
    return select(agree, members, 0), agree


def _reduce(op: Op, operation: str, members: Value, values: Value) -> Value:
    identity = {"and": -1, "min": values.type.highest, "max": values.type.lowest}.get(operation, 0)
    return _by_group(op, members, lambda group: reduce(operation, select(Mask(group), values, identity)))


@instruction("redux.sync.add|min|max.u32|s32 d^, a^, members:b32^", "7.0 sm_80")
@instruction("redux.sync.and|or|xor.b32 d^, a^, members:b32^", "7.0 sm_80")
def reduce_integers(op: Op, a: Value, members: Value) -> Value:
    return _reduce(op, op.words[1], *op.warp.meet(members, a))


@instruction("redux.sync.min|max.abs?.NaN?.f32 d, a, members:b32^", "8.6 sm_100f")
def reduce_floats(op: Op, a: Value, members: Value) -> Value:
    members, values = op.warp.meet(members, a & SINGLE.nan if "abs" in op else a)
    # The two NaNs that sort beyond both infinities make every NaN win, or lose.
    nan = SINGLE.nan if ("max" in op) == ("NaN" in op) else -1
    keys = order(select(SINGLE.is_nan(values), nan, values))
    return SINGLE.canonical(order(_reduce(op, op.words[1], members, keys)).unsigned)


@instruction("elect.sync d:u32$|p:pred, members:b32^", "8.0 sm_90")
def elect(op: Op, members: Value) -> tuple[Value, Value]:
    """The manual promises only the same leader for the same members; here it is the lowest."""
    leader = trailing_zeros(op.warp.meet(members, constant(U32, 0))[0])
    return leader, leader == LANE
