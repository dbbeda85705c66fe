"""`cp.async`, `cp.async.bulk` and their kin.

A copy reads its source when it completes. Its destination is spoilt when it issues, so that neither a read before
the wait nor a late read of the old contents is right by luck.
"""

import functools

from ptxlab._isa.chapters import mbarrier
from ptxlab._isa.chapters.atomics import combined
from ptxlab._isa.chapters.mbarrier import BYTES, MULTICAST, MULTICAST_FLOORS, each_receiver, mask
from ptxlab._isa.chapters.memory import OWN_SHARED, SCOPES, order_before
from ptxlab._isa.definition import Form, Op, instruction, only_if, per_thread, traits
from ptxlab._isa.floors import ONLY_RUBIN, RUBIN
from ptxlab._isa.types import TYPES
from ptxlab._isa.warp import RANK_SHIFT, Bytes, Pointer, Warp
from ptxlab._lanes import memory
from ptxlab._lanes.control import Mutable, block, buffer, counting, loop, when
from ptxlab._lanes.memory import Field, compare_and_swap, load
from ptxlab._lanes.routines import routine
from ptxlab._lanes.values import BOOL, U8, U32, U64, WARP, Value, constant, select

SPOILT = 0xFF
"""In every floating-point format that has one, such bytes are a NaN."""
HOPPER = "8.0 sm_90"
HINT = "L2::cache_hint?"
SIZE = "size:u32=0-1048560%16"
_ALIGNMENT = 16


def policy(form: Form) -> list[str]:
    return only_if("L2::cache_hint" in form, "_policy:b64^")


def _hosts(table: Value) -> tuple[Field, Field, Field]:
    """For each lane: the destination, the source, and how much of that is read."""
    return Field(table, U64), Field(table + 8 * WARP, U64), Field(table + 16 * WARP, U32)


def _complete_small(warp: Warp, table: Bytes, size: Value) -> None:
    with warp.each_thread() as lane, block() as done:
        to, source, filled = (field.at(lane).get() for field in _hosts(table.address))
        with when(filled == 16, likely=True):
            memory.copy(to, source, 16)
            done.goto()
        memory.fill(to, 0, size)
        memory.copy(to, source, filled)


@traits(copies=True)
def copy_small(op: Op, to: Pointer, from_: Pointer, size: Value, **limit: Value | None) -> None:
    warp, table, filled = op.warp, buffer(20 * WARP), limit.get("filled")
    if (ignores := limit.get("ignores")) is not None:
        filled = select(ignores, 0, size)
    filled = size if filled is None else filled
    warp.require((size == 4) | (size == 8) | (size == 16), "a copy has 4, 8 or 16 bytes, not {}", size)
    warp.require(filled <= size, "a copy of {} bytes cannot read {}", size, filled)
    targets, sources, counts = _hosts(table)
    for field, value in ((targets, to.address), (sources, from_.address), (counts, filled)):
        field.set(value.to(field.type).spread(WARP))
    with warp.each_thread() as lane:
        target, source, count = (field.at(lane) for field in (targets, sources, counts))
        target.set(warp.reach(to._replace(address=target.get()), size, size, writes=True))
        with when(count.get() != 0):
            source.set(warp.reach(from_._replace(address=source.get()), count.get(), size, writes=False))
        for offset in (constant(U32, 0), size >> 1 & 12, size >> 2 & 4, size - 4):
            memory.fill(target.get() + offset.to(U64), SPOILT, 4)
    warp.later("copies", _complete_small, Bytes(table, 20 * WARP), size)


@instruction("cp.async.commit_group|wait_all", "7.0 sm_80")
@instruction("cp.async.wait_group count:u32#=0-", "7.0 sm_80")
@instruction("cp.async.bulk.commit_group", HOPPER)
@instruction("cp.async.bulk.wait_group.read? count:u32#=0-", HOPPER)
@instruction("cp.async.bulk.wait_group.sync_restrict::proxy::async count:u32#=0-", "9.5 sm_90")
@traits(acquires="wait_group !read")
def group(op: Op, count: Value | None = None) -> None:
    queue = "bulk" if "bulk" in op else "copies"
    if count is None:
        op.warp.commit(queue)
    if "commit_group" not in op:
        op.warp.wait(queue, count)


@routine
def reduce_into(operation: str, type_name: str, flushes: bool, to: Value, source: Value, size: Value) -> None:
    """Element by element, and atomically, between host addresses."""
    type = TYPES[type_name]
    with counting(size, type.bits // 8) as offset:
        place, new = to + offset.to(U64), load(source + offset.to(U64), type.lanes_type)
        old = Mutable.of(load(place, type.lanes_type))
        with loop() as end:
            result = combined(operation, type, old.get(), new, constant(BOOL, 1) if flushes else None)
            found, swapped = compare_and_swap(place, old.get(), result.view(type.lanes_type))
            old.set(found)
            with when(swapped, likely=True):
                end.goto()


def _reduction(op: Op) -> tuple[str, str] | None:
    operation = op.pick("and|or|xor|add|inc|dec|min|max")
    return (operation, op.types[0].name) if operation else None


def _complete_bulk(
    warp: Warp,
    reduction: tuple[str, str] | None,
    hosts: tuple[Value, Value | Bytes],
    size: Value,
    chosen: Value | None,
    signal: tuple[Pointer, Value] | None,
) -> None:
    to, source = hosts[0], hosts[1].address if isinstance(hosts[1], Bytes) else hosts[1]
    with when(size != 0):
        if reduction:
            # Unlike `red`, an f32 sum keeps subnormals, though the manual says that it flushes them.
            reduce_into(*reduction, False, to, source, size)
        elif chosen is None:
            memory.copy(to, source, size)
        else:
            with counting(size) as at, when((chosen >> (at & 15) & 1) != 0):
                Field(to, U8).at(at).set(Field(source, U8).at(at).get())
    if signal:
        mbarrier.signal(warp, signal[0], 0, signal[1])


def check_same_block(warp: Warp, to: Pointer, barrier: Pointer, blocks: int = 1) -> None:
    def rank_of(pointer: Pointer) -> Value:
        return warp.fact("cluster_ctarank") if pointer.space == "shared" else pointer.address.to(U32) >> RANK_SHIFT

    ranks = rank_of(to), rank_of(barrier)
    warp.require((ranks[0] ^ ranks[1]) < blocks, "the data goes to block {}, but the mbarrier is in block {}", *ranks)


@traits(copies=True, uses_async_proxy=True, is_strong="reduce|relaxed")
@per_thread
def copy_bulk(
    op: Op, to: Pointer, from_: Pointer, size: Value, barrier: Pointer | None = None, **extras: Value
) -> None:
    warp, zero = op.warp, constant(U32, 0)
    warp.require((size & _ALIGNMENT - 1) == 0, "a bulk copy has a multiple of 16 bytes, not {}", size)
    left, right = (extras.get(name, zero) for name in ("left", "right"))
    warp.require(
        (left | right) < _ALIGNMENT, "a copy can ignore up to 15 bytes at each end, not {} and {}", left, right
    )

    def issue(to: Pointer, barrier: Pointer | None) -> None:
        target, source = (Mutable.of(constant(U64, 0)) for _ in range(2))
        moved = select(size > left + right, size - left - right, 0)
        with when(moved != 0):
            target.set(warp.reach(to, size, _ALIGNMENT, writes=True))
            align = select(left == 0, constant(U32, _ALIGNMENT), 1)
            source.set(warp.reach(from_.moved(left), moved, align, writes=False))
            if barrier and not _reduction(op):
                memory.fill(target.get(), SPOILT, size)
        if barrier:
            mbarrier.checked(warp, barrier)
        details = _reduction(op), (target.get() + left.to(U64), source.get()), moved, extras.get("bytes")
        warp.later(
            "signals" if barrier else "bulk", _complete_bulk, *details, barrier and (barrier, size), signals=barrier
        )

    if barrier and "mask" in extras:
        with each_receiver(warp, extras["mask"]) as rank:
            issue(to.in_block(rank), barrier.in_block(rank))
        return
    if barrier:
        check_same_block(warp, to, barrier)
    issue(to, barrier)


def hint(op: Op, **operands: object) -> None:
    """There is no cache."""


def _small_copy(form: Form, extra: list[str]) -> str:
    return ", ".join(
        ["[to]", "[from_:source]", f"size:u32#={'16' if 'cg' in form else '4/8/16'}", *extra, *policy(form)]
    )


_SMALL_FLOORS = {"L2::cache_hint|L2::64B|L2::128B|L2::256B": "7.4", "shared::cta": "7.0 (7.8)"}
for _extra, _version in ((["filled:u32=0-16?"], "7.0"), (["ignores:pred!"], "7.5")):
    _syntax = f"cp.async.ca|cg.{OWN_SHARED}.global.{HINT}.L2::64B|L2::128B|L2::256B?"
    instruction(_syntax, f"{_version} sm_80", _SMALL_FLOORS, operands=functools.partial(_small_copy, extra=_extra))(
        copy_small
    )


def bulk_operands(form: Form) -> str:
    operands = ["[to]", "[from_:source]", SIZE, *only_if("ignore_oob" in form, "left:u32=0-15", "right:u32=0-15")]
    return ", ".join(
        operands
        + only_if(BYTES in form, "[barrier:mbarrier]")
        + mask(form)
        + policy(form)
        + only_if("cp_mask" in form, "bytes:b16^")
    )


_CHECKS = ("per_16bytes::80000000", "per_16bytes::8000", "per_16bytes::80", "per_16bytes::8", "per_element::ff")
VALIDITY = "|".join(f"mbarrier::report::validity::{check}" for check in _CHECKS)
REPORT = f"mbarrier::report::disabled|{VALIDITY}"
BULK_FLOORS = MULTICAST_FLOORS | {
    "ignore_oob": "9.2",
    "cp_mask": "8.6 sm_100",
    "weak|relaxed": "9.3",
    "relaxed shared::cluster global": "9.3 sm_90a sm_100f sm_110f",
    "noftz f32": "9.4",
    f"{REPORT}|L2::evict_last": RUBIN,
}
ORDERED, REDUCTION_ORDER = f"weak|relaxed?.{SCOPES}?", f"relaxed?.{SCOPES}?"
SCOPE_CONFLICTS = [f"relaxed !{SCOPES}", f"{SCOPES} !relaxed"]
COPY_CONFLICTS = [*SCOPE_CONFLICTS, "b128 !relaxed", "relaxed !b128", f"ignore_oob relaxed|{VALIDITY}"]
for _syntax, _floor in (
    (f"shared::cta.global.{BYTES}.{REPORT}?.{HINT}.ignore_oob?", "8.6 sm_90"),
    (f"shared::cluster.global.{BYTES}.{REPORT}?.{MULTICAST}?.{HINT}", HOPPER),
    (f"shared::cluster.shared::cta.{BYTES}", HOPPER),
    (f"global.shared::cta.bulk_group.{HINT}.cp_mask?", HOPPER),
):
    _never = [*COPY_CONFLICTS, "shared::cluster shared::cta gpu|sys"]
    _syntax = f"cp.async.bulk.{ORDERED}.{_syntax}.b128?"
    instruction(_syntax, _floor, BULK_FLOORS, never=_never, operands=bulk_operands, refused={VALIDITY: ONLY_RUBIN})(
        copy_bulk
    )
REDUCTIONS = [
    "and|or|xor.b32|b64",
    "add.u32|s32|u64|f64",
    "inc|dec.u32",
    "min|max.u32|s32|u64|s64|f16|bf16",
    "add.noftz?.f32",
    "add.noftz.f16|bf16",
]
_REMOTE_REDUCTIONS = ["and|or|xor.b32", "add.u32|s32|u64", "inc|dec.u32", "min|max.u32|s32"]
for _spaces, _reductions in (
    (f"shared::cluster.shared::cta.{BYTES}", _REMOTE_REDUCTIONS),
    (f"global.shared::cta.bulk_group.{HINT}", REDUCTIONS),
):
    for _each in _reductions:
        _syntax, _never = (
            f"cp.reduce.async.bulk.{REDUCTION_ORDER}.{_spaces}.{_each}",
            [*SCOPE_CONFLICTS, "shared::cluster gpu|sys"],
        )
        instruction(_syntax, HOPPER, BULK_FLOORS, never=_never, operands=bulk_operands)(copy_bulk)
PRIORITY = "L2::cache_hint|L2::evict_last?"
instruction(
    f"cp.async.bulk.prefetch.L2.global.{PRIORITY}",
    HOPPER,
    BULK_FLOORS,
    operands=lambda form: ", ".join(["[a]", SIZE, *policy(form)]),
)(hint)
instruction(f"applypriority.async.bulk.global?.bulk_group.L2::evict_normal [_a], _{SIZE}", RUBIN)(hint)

_WORDS = "b32|b64|u32|u64|s32|s64|f32|f64"
SCALARS = f"b8|b16|u8|u16|s8|s16|{_WORDS}"


@instruction(
    f"st.async.weak?.cluster?.shared::cluster?.{BYTES}.v2|v4?.{_WORDS}|b128 [a], b*v, [barrier:mbarrier]",
    "8.1 sm_90",
    {"b128": "9.2"},
    never=["weak cluster", "b128 v2|v4", "v4 b64|u64|s64|f64"],
)
@traits(is_strong="red")
@per_thread
def store_remotely(op: Op, a: Pointer, b: Value | list[Value], barrier: Pointer) -> None:
    parts = b if isinstance(b, list) else [b]
    size = len(parts) * parts[0].type.bytes
    data = Field(buffer(size), parts[0].type)
    for index, part in enumerate(parts):
        data.at(index).set(part)
    check_same_block(op.warp, a, barrier)
    mbarrier.checked(op.warp, barrier)
    hosts, count = (
        (op.warp.reach(a.in_cluster, size, size, writes=True), Bytes(data.address, size)),
        constant(U32, size),
    )
    op.warp.later("signals", _complete_bulk, _reduction(op), hosts, count, None, (barrier, count), signals=barrier)


for _syntax in _REMOTE_REDUCTIONS:
    instruction(
        f"red.async.relaxed.cluster.shared::cluster?.{BYTES}.{_syntax} [a], b, [barrier:mbarrier]", "8.1 sm_90"
    )(store_remotely)


@instruction(f"st.async.mmio?.release.gpu|sys.global?.{SCALARS} [a], b", "8.7 sm_100", never=["mmio gpu"])
@instruction("red.async.mmio?.release.gpu|sys.global?.add.u32|s32|u64|s64 [a], b", "8.7 sm_100", never=["mmio gpu"])
def release(op: Op, a: Pointer, b: Value) -> None:
    """Nothing can wait for these, so they complete at once."""
    order_before(op)
    if op.name == "st":
        op.warp.store(a, b.type, [b])
    else:
        op.warp.update(a, b.type, [[b]], lambda old, new: old + new)


@instruction("st.bulk.weak?.shared::cta? [a], size32:u32!, _value:u32#=0", "9.0 sm_100")
@instruction("st.bulk.weak?.shared::cta? [a], size:u64=0-16777216%8, _value:u32#=0", "8.6 sm_100")
@per_thread
def clear(op: Op, a: Pointer, size: Value) -> None:
    op.warp.require(((size & 7) == 0) & (size <= 1 << 24), "this clears a multiple of 8 bytes up to 2^24, not {}", size)
    with when(size != 0):
        memory.fill(op.warp.reach(a, size, 8, writes=True), 0, size)
