"""`atom`, `red` and fences: the part of the chapter on synchronisation that acts on memory."""

import functools

from ptxlab._isa.chapters.floating_point import HALVES, extreme_of
from ptxlab._isa.chapters.logic import combine
from ptxlab._isa.chapters.memory import SCOPES, SHARED, SPACE_FLOORS, is_in, order_after, order_before
from ptxlab._isa.definition import Meaning, Op, instruction, traits
from ptxlab._isa.types import DataType
from ptxlab._isa.warp import Pointer
from ptxlab._lanes import arithmetic
from ptxlab._lanes.control import rarely
from ptxlab._lanes.formats import DOUBLE
from ptxlab._lanes.operations import is_nan, join, maximum, minimum
from ptxlab._lanes.values import U8, Type, Value, select

_FIRST = "1.0 sm_11 (1.1 sm_11)"
_OPERATIONS = "and|or|xor|exch|add|inc|dec|min|max"
_SPACES = f"{SCOPES}?.global|{SHARED}?"
_ATOM = f"atom.relaxed|acquire|release|acq_rel?.{_SPACES}"
_RED = f"red.relaxed|release?.{_SPACES}"
_FLOORS = SPACE_FLOORS | {
    f"!global|{SHARED}": "2.0 sm_20",
    f"{SHARED}|b64|u64": "1.0 sm_12",
    f"{SHARED} b64|u64": "2.0 sm_20",
    "f32": "2.0 sm_20",
    SCOPES: "5.0 sm_60",
    "relaxed|acquire|release|acq_rel": "6.0 sm_70",
    "b64|u64|s64 and|or|xor|min|max": "3.1 sm_32",
    "f64": "5.0 sm_60",
    "f16x2": "6.2 sm_60",
    "f16|b16": "6.3 sm_70",
    "bf16|bf16x2": "7.8 sm_90",
    "v2|v4|v8": "8.1 sm_90",
    "b128": "8.3 sm_90",
    "b128 sys": "8.4",
    "noftz f32": "9.4 sm_90",
}
_CONFLICTS = [
    f"{SHARED} v2|v4|v8|L2::cache_hint",
    "red exch",
    "v8 f32|f16x2|bf16x2",
    f"min|max {HALVES} !v2|v4|v8",
]
_UPDATES = [
    "and|or|xor|exch.L2::cache_hint?.b32|b64",
    "add.L2::cache_hint?.u32|s32|u64|f64",
    "inc|dec.L2::cache_hint?.u32",
    "min|max.L2::cache_hint?.u32|s32|u64|s64",
    "add.noftz?.L2::cache_hint?.v2|v4?.f32",
    f"add|min|max.noftz.L2::cache_hint?.v2|v4|v8?.{HALVES}",
]


def _integer_update(operation: str, old: Value, b: Value) -> Value:
    if operation in ("and", "or", "xor"):
        return combine(operation, old, b)
    return {
        "exch": b,
        "add": old + b,
        "inc": select(old >= b, 0, old + 1),
        "dec": select((old == 0) | (old > b), b, old - 1),
        "min": minimum(old, b),
        "max": maximum(old, b),
    }[operation]


def _double_sum(old: Value, b: Value, is_shared: Value | None) -> Value:
    """Global memory passes a NaN on unchanged, `b` first. Shared memory makes it quiet, and takes `old` first."""
    total = arithmetic.add(DOUBLE, "rn", DOUBLE.decode(b), DOUBLE.decode(old))

    def nan() -> Value:
        in_global = select(DOUBLE.is_nan(b), b, select(DOUBLE.is_nan(old), old, total))
        return in_global if is_shared is None else select(is_shared, total, in_global)

    return rarely(is_nan(DOUBLE.decode(total)), nan, total)


def combined(
    operation: str, type: DataType, old: Value, b: Value, flushes: Value | None = None, is_shared: Value | None = None
) -> Value:
    """What an atomic operation leaves in memory, which is global unless `is_shared` says otherwise."""
    if not type.is_float:
        return _integer_update(operation, old, b)
    format = type.format
    if format == DOUBLE:
        return _double_sum(old, b, is_shared)

    def flush(bits: Value) -> Value:
        return bits if flushes is None else select(flushes, format.flush(bits), bits)

    def element(x: Value, y: Value) -> Value:
        if operation != "add":
            return extreme_of(format, operation, x, y)
        return flush(arithmetic.add(format, "rn", format.decode(flush(x)), format.decode(flush(y))))

    return type.pack([element(x, y) for x, y in zip(type.unpack(old), type.unpack(b), strict=True)])


def _ordered(op: Op, a: Pointer, operands: list[list[Value]], combine: Meaning) -> list[Value]:
    order_before(op)
    old = op.warp.update(a, Type("u", 128) if "b128" in op else op.types[0].lanes_type, operands, combine, "sys" in op)
    if op.name == "atom":
        op.warp.polled(a, old[0])
    order_after(op)
    return old


@traits(overwrites="exch", sets_bits="or", clears_bits="and")
def update(op: Op, a: Pointer, b: list[Value]) -> list[Value]:
    combine = functools.partial(combined, op.pick(_OPERATIONS), op.types[0])
    if not op.satisfies("f32|f64 !noftz"):
        return _ordered(op, a, [[value] for value in b], combine)

    def add(old: Value, new: Value, is_shared: Value) -> Value:
        # An f32 sum flushes subnormals in global memory, but not in shared memory.
        return combine(old, new, flushes=is_shared == 0 if "f32" in op else None, is_shared=is_shared != 0)

    is_shared = is_in(op.warp, a, "shared").to(U8)
    return _ordered(op, a, [[value, is_shared] for value in b], add)


for _update in _UPDATES:
    instruction(f"{_ATOM}.{_update} d*v$, [a], b*v, _policy:b64^?", _FIRST, _FLOORS, never=_CONFLICTS)(update)
    instruction(f"{_RED}.{_update} [a], b*v, _policy:b64^?", "1.2 sm_11", _FLOORS, never=_CONFLICTS)(update)


@instruction(f"{_ATOM}.exch.L2::cache_hint?.b128 d$, [a], b, _policy:b64^?", "8.3", _FLOORS, never=_CONFLICTS)
@traits(overwrites=True)
def exchange_128(op: Op, a: Pointer, b: list[Value]) -> list[Value]:
    return _ordered(op, a, [b], lambda _old, *halves: join(halves))


@instruction(f"{_ATOM}.cas.b16|b32|b64|b128 d*1$, [a], expected*1, new*1", _FIRST, _FLOORS)
@traits(swaps_if_equal=True)
def compare_and_swap(op: Op, a: Pointer, expected: list[Value], new: list[Value]) -> list[Value]:
    def swap(old: Value, *words: Value) -> Value:
        return select(old == join(words[: len(expected)]), join(words[len(expected) :]), old)

    return _ordered(op, a, [expected + new], swap)


@instruction("membar.cta|gl|sys", "1.4", {"sys": "2.0 sm_20"})
@instruction(
    f"fence.sc|acq_rel|acquire|release?.{SCOPES}", "6.0 sm_70", {"cluster": "7.8 sm_90", "acquire|release": "8.6 sm_90"}
)
@instruction("fence|membar.proxy.alias", "7.5 sm_60", {"fence": "7.5 sm_70"})
@instruction("fence.proxy.alias.acquire|release.sys", "9.4 sm_90")
@instruction("fence.alias.sync_restrict::read.release.sys", "9.5 sm_90")
@instruction("fence.acquire.sync_restrict::shared::cluster.cluster", "8.6 sm_90")
@instruction("fence.release.sync_restrict::shared::cta.cluster", "8.6 sm_90")
@traits(is_fence="!alias", acquires="!release", releases="!acquire")
def fence(op: Op) -> None:
    if "cta" not in op:
        op.warp.fence("seq_cst")


@instruction("fence.proxy.async.global|shared::cta|shared::cluster?", "8.0 sm_90")
@instruction("membar.proxy.async", "8.0 sm_90")
@instruction("fence.mbarrier_init.release.cluster", "8.0 sm_90")
@instruction(f"fence.proxy.tensormap::generic.release.{SCOPES}", "8.3 sm_90")
@instruction(f"fence.proxy.tensormap::generic.acquire.{SCOPES} [_map], _size:u32#=128", "8.3 sm_90")
@instruction("fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster", "8.6 sm_90")
@instruction("fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster", "8.6 sm_90")
@instruction("fence.proxy.async::generic.release.sync_restrict::shared::cluster::read.cta|cluster", "9.4 sm_90")
@traits(is_proxy_fence="async|async::generic", is_fence="mbarrier_init")
def proxy_fence(op: Op) -> None:
    """All proxies see the same memory here."""
