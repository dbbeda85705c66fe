"""Asynchronous copies, mbarriers, tensor maps and proxy fences."""

import functools

from ptxlab._isa.chapters.memory import SCOPES
from ptxlab._isa.declared.matrices import BLACKWELL
from ptxlab._isa.declared.tensor_memory import DATA_CENTRE, GROUP, MULTICAST, MULTICAST_FLOORS, RUBIN, mask
from ptxlab._isa.definition import Form, declare

_declare = functools.partial(declare, group="asynchronous instructions")
_HOPPER = "8.0 sm_90"
_OWN = "shared|shared::cta"
_BYTES = "mbarrier::complete_tx::bytes"
_HINT = "L2::cache_hint?"
SIZE = "size:u32=0-1048560%16"


def policy(form: Form) -> list[str]:
    return ["policy:b64^"] * ("L2::cache_hint" in form)


def _small_copy(form: Form, extra: list[str]) -> str:
    return ", ".join(["[to]", "[from]", f"size:u32#={'16' if 'cg' in form else '4/8/16'}", *extra, *policy(form)])


_SMALL_FLOORS = {"L2::cache_hint|L2::64B|L2::128B|L2::256B": "7.4", "shared::cta": "7.0 (7.8)"}
for _extra, _version in ((["filled:u32=0-16?"], "7.0"), (["ignores:pred!"], "7.5")):
    _syntax = f"cp.async.ca|cg.{_OWN}.global.{_HINT}.L2::64B|L2::128B|L2::256B?"
    _declare(_syntax, f"{_version} sm_80", _SMALL_FLOORS, operands=functools.partial(_small_copy, extra=_extra))
_declare("cp.async.commit_group|wait_all", "7.0 sm_80")
_declare("cp.async.wait_group count:u32#=0-", "7.0 sm_80")
_declare(f"cp.async.mbarrier.arrive.noinc?.{_OWN}?.b64 [barrier]", "7.0 sm_80", {"shared::cta": "7.8"})
_declare("cp.async.bulk.commit_group", _HOPPER)
_declare("cp.async.bulk.wait_group.read? count:u32#=0-", _HOPPER)
_declare("cp.async.bulk.wait_group.sync_restrict::proxy::async count:u32#=0-", "9.5 sm_90")


def bulk_operands(form: Form) -> str:
    operands = ["[to]", "[from]", SIZE, *["left:u32=0-15", "right:u32=0-15"] * ("ignore_oob" in form)]
    return ", ".join(
        operands + ["[barrier]"] * (_BYTES in form) + mask(form) + policy(form) + ["bytes:b16^"] * ("cp_mask" in form)
    )


_CHECKS = ("per_16bytes::80000000", "per_16bytes::8000", "per_16bytes::80", "per_16bytes::8", "per_element::ff")
_VALIDITY = "|".join(f"mbarrier::report::validity::{check}" for check in _CHECKS)
_REPORT = f"mbarrier::report::disabled|{_VALIDITY}"
BULK_FLOORS = MULTICAST_FLOORS | {
    "ignore_oob": "9.2",
    "cp_mask": "8.6 sm_100",
    "weak|relaxed": "9.3",
    "relaxed shared::cluster global": "9.3 sm_90a sm_100f sm_110f",
    "noftz f32": "9.4",
    f"{_REPORT}|L2::evict_last": RUBIN,
}
ORDERED, REDUCTION_ORDER = f"weak|relaxed?.{SCOPES}?", f"relaxed?.{SCOPES}?"
SCOPE_CONFLICTS = [f"relaxed !{SCOPES}", f"{SCOPES} !relaxed"]
COPY_CONFLICTS = [*SCOPE_CONFLICTS, "b128 !relaxed", "relaxed !b128", f"ignore_oob relaxed|{_VALIDITY}"]
for _syntax, _floor in (
    (f"shared::cta.global.{_BYTES}.{_REPORT}?.{_HINT}.ignore_oob?", "8.6 sm_90"),
    (f"shared::cluster.global.{_BYTES}.{_REPORT}?.{MULTICAST}?.{_HINT}", _HOPPER),
    (f"shared::cluster.shared::cta.{_BYTES}", _HOPPER),
    (f"global.shared::cta.bulk_group.{_HINT}.cp_mask?", _HOPPER),
):
    _never = [*COPY_CONFLICTS, "shared::cluster shared::cta gpu|sys"]
    _declare(f"cp.async.bulk.{ORDERED}.{_syntax}.b128?", _floor, BULK_FLOORS, never=_never, operands=bulk_operands)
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
    (f"shared::cluster.shared::cta.{_BYTES}", _REMOTE_REDUCTIONS),
    (f"global.shared::cta.bulk_group.{_HINT}", REDUCTIONS),
):
    for _reduction in _reductions:
        _syntax, _never = (
            f"cp.reduce.async.bulk.{REDUCTION_ORDER}.{_spaces}.{_reduction}",
            [*SCOPE_CONFLICTS, "shared::cluster gpu|sys"],
        )
        _declare(_syntax, _HOPPER, BULK_FLOORS, never=_never, operands=bulk_operands)
_PRIORITY = "L2::cache_hint|L2::evict_last?"
_declare(
    f"cp.async.bulk.prefetch.L2.global.{_PRIORITY}",
    _HOPPER,
    BULK_FLOORS,
    operands=lambda form: ", ".join(["[a]", SIZE, *policy(form)]),
)
_declare(f"applypriority.async.bulk.global?.bulk_group.L2::evict_normal [a], {SIZE}", RUBIN)

DIMENSIONS = "1d|2d|3d|4d|5d"
OVERRIDES = "override::global_address?.override::global_dim|override::global_dim_stride?"
_LOADS = "tile|tile::gather4|im2col|im2col::w|im2col::w::128?"
_STORES = "tile|im2col_no_offs|im2col_no_offs::w"
_IM2COL = "im2col|im2col::w|im2col::w::128|im2col_no_offs|im2col_no_offs::w"
TENSOR_CONFLICTS = [
    "tile::gather4|tile::scatter4 !2d",
    f"{_IM2COL} 1d|2d",
    "override::global_dim|override::global_dim_stride !override::global_address",
    f"override::global_dim|override::global_dim_stride {_IM2COL}|tile::gather4|tile::scatter4",
    "override::global_dim !1d",
    "override::global_dim_stride 1d",
]
_TENSOR_FLOORS = BULK_FLOORS | {
    f"tile::scatter4|im2col::w::128|{GROUP}": DATA_CENTRE,
    "tile::gather4|im2col::w": "8.6 sm_100",
    "tile::gather4|im2col::w !shared::cta": DATA_CENTRE,
    "override::global_address|im2col_no_offs::w": RUBIN,
}


def tensor(form: Form, base: str = "base:b64") -> str:
    """A tensor map, what overrides it, and coordinates."""
    rank, parts = int(form.pick(DIMENSIONS)[0]), ["map", *[base] * ("override::global_address" in form)]
    parts += [f"sizes:b16*{rank}"] * bool(form.pick("override::global_dim|override::global_dim_stride"))
    parts += [f"strides:b32*{rank - 1}", "upper:b16"] * ("override::global_dim_stride" in form)
    return f"[{','.join(parts)},at:s32*{5 if form.pick('tile::gather4|tile::scatter4') else rank}]"


def _tensor_operands(form: Form) -> str:
    count = int(form.pick(DIMENSIONS)[0]) - 2 if "im2col" in form else 2 * bool(form.pick("im2col::w|im2col::w::128"))
    is_hint = "prefetch" in form or form.name == "applypriority"
    places = (
        [tensor(form)]
        if is_hint
        else ["[to]", tensor(form), "[barrier]"]
        if _BYTES in form
        else [tensor(form), "[from]"]
    )
    return ", ".join(places + [f"offsets:b16*{count}^"] * bool(count) + mask(form) + policy(form))


for _syntax, _floor in (
    (
        f"cp.async.bulk.tensor.{DIMENSIONS}.shared::cta.global.{_LOADS}.{_BYTES}.{GROUP}?.{_REPORT}?.{_HINT}",
        "8.6 sm_90",
    ),
    (
        f"cp.async.bulk.tensor.{DIMENSIONS}.shared::cluster.global.{_LOADS}.{_BYTES}.{MULTICAST}?.{GROUP}?.{_REPORT}?.{_HINT}",
        _HOPPER,
    ),
    (f"cp.async.bulk.tensor.{DIMENSIONS}.global.shared::cta.{_STORES}|tile::scatter4?.bulk_group.{_HINT}", _HOPPER),
    (
        f"cp.reduce.async.bulk.tensor.{DIMENSIONS}.global.shared::cta.add|min|max|inc|dec|and|or|xor.{_STORES}?.bulk_group.{_HINT}",
        _HOPPER,
    ),
    (f"cp.async.bulk.prefetch.tensor.{DIMENSIONS}.L2.global.{_LOADS}.{_PRIORITY}", _HOPPER),
    (f"applypriority.async.bulk.tensor.{DIMENSIONS}.global?.bulk_group.{_LOADS}.L2::evict_normal", RUBIN),
):
    _declare(f"{_syntax}.{OVERRIDES}", _floor, _TENSOR_FLOORS, never=TENSOR_CONFLICTS, operands=_tensor_operands)

_MAPS = f"sm_90a {BLACKWELL}"
_MAP = "global|shared::cta?.b1024"
_REPLACE = "tensormap.replace.tile"
_CLASSES = "alloc_small|alloc_large|alloc_same"
_declare(f"{_REPLACE}.global_address.{_CLASSES}?.{_MAP}.b64 [map], value", f"8.3 {_MAPS}", {_CLASSES: "9.5"})
_declare(f"{_REPLACE}.alloc_small|alloc_large.{_MAP} [map]", f"9.5 {_MAPS}")
_declare(f"{_REPLACE}.rank.{_MAP}.b32 [map], value", f"8.3 {_MAPS}")
_declare(f"{_REPLACE}.box_dim|global_dim|element_stride.{_MAP}.b32 [map], axis:u32#=0-4, value", f"8.3 {_MAPS}")
_declare(f"{_REPLACE}.global_stride.{_MAP}.b64 [map], axis:u32#=0-4, value", f"8.3 {_MAPS}")
for _field, _values, _floor in (
    ("elemtype", "0-12", f"8.3 {_MAPS}"),
    ("elemtype", "13-15", f"8.7 {BLACKWELL}"),
    ("interleave_layout", "0-2", f"8.3 {_MAPS}"),
    ("swizzle_mode", "0-3", f"8.3 {_MAPS}"),
    ("swizzle_mode", "4", "8.8 sm_103a sm_107a"),
    ("swizzle_atomicity", "0-3", f"8.6 {BLACKWELL}"),
    ("fill_mode", "0-1", f"8.3 {_MAPS}"),
):
    _declare(f"{_REPLACE}.{_field}.{_MAP}.b32 [map], value#={_values}", _floor)
_declare(f"tensormap.query.alloc_class_large.{_MAP} p:pred, [map]", f"9.5 {_MAPS}")
_declare(
    f"tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.{SCOPES}.sync.aligned "
    "[to], [from], size:u32#=128",
    "8.3 sm_90",
)

_declare("fence.proxy.async.global|shared::cta|shared::cluster?", _HOPPER)
_declare("membar.proxy.async", _HOPPER)
_declare("fence.mbarrier_init.release.cluster", _HOPPER)
_declare(f"fence.proxy.tensormap::generic.release.{SCOPES}", "8.3 sm_90")
_declare(f"fence.proxy.tensormap::generic.acquire.{SCOPES} [map], size:u32#=128", "8.3 sm_90")
_declare("fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster", "8.6 sm_90")
_declare("fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster", "8.6 sm_90")
_declare("fence.proxy.async::generic.release.sync_restrict::shared::cluster::read.cta|cluster", "9.4 sm_90")

_BARRIER_FLOORS = MULTICAST_FLOORS | {
    "shared::cta": "7.8",
    "cta": "8.0",
    "cluster|shared::cluster|expect_tx": _HOPPER,
    "relaxed arrive|arrive_drop|test_wait|try_wait": "8.6 sm_90",
    "parity": "7.1",
    "try_wait": "7.8 sm_90",
    "layout::v0|layout::v1|phase_type::primary|phase_type::conditional": "9.3 sm_90",
}
_BARRIER_CONFLICTS = [
    "release|acquire|relaxed !cta|cluster",
    "cta|cluster !release|acquire|relaxed",
    "multicast::cluster::32b !shared::cluster",
    "phase_type::conditional !parity",
]


def _barrier(syntax: str, operands: str, floor: str = "7.0 sm_80") -> None:
    def spelled(form: Form) -> str:
        state, phase = "d_" if "shared::cluster" in form else "d^", "parity:u32=0-1" if "parity" in form else "state^"
        return ", ".join([operands.format(state=state, phase=phase), *mask(form)])

    _declare(f"mbarrier.{syntax}.b64", floor, _BARRIER_FLOORS, never=_BARRIER_CONFLICTS, operands=spelled)


_ANYWHERE = f"cta|cluster?.{_OWN}|shared::cluster?"
_WIDE_MULTICAST = "multicast::cluster::32b?"
_COUNT = "count:u32=1-1048575"
_barrier(f"init.layout::v0|layout::v1?.{_OWN}?", f"[barrier], {_COUNT}")
_barrier(f"inval.{_OWN}?", "[barrier]")
_barrier(f"check_layout.layout::v0|layout::v1.{_OWN}?", "p:pred, [barrier]")
_barrier("pending_count.layout::v0?", "d:u32, state^")
_barrier(f"expect_tx|complete_tx.relaxed?.{_ANYWHERE}.{_WIDE_MULTICAST}", "[barrier], bytes:u32", _HOPPER)
_barrier(f"arrive|arrive_drop.release|relaxed?.{_ANYWHERE}.{_WIDE_MULTICAST}", "{state}, [barrier]")
_barrier(
    f"arrive|arrive_drop.release|relaxed?.{_ANYWHERE}.{_WIDE_MULTICAST}", f"{{state}}, [barrier], {_COUNT}", "7.8 sm_90"
)
_barrier(
    f"arrive|arrive_drop.expect_tx.release|relaxed?.{_ANYWHERE}.{_WIDE_MULTICAST}", "{state}, [barrier], bytes:u32"
)
_barrier(f"arrive|arrive_drop.noComplete.release?.cta?.{_OWN}?", f"d^, [barrier], {_COUNT}")
for _wait, _hint in (("test_wait", ""), ("try_wait", ", nanoseconds:u32?")):
    _rest = f"acquire|relaxed?.cta|cluster?.{_OWN}?"
    _barrier(
        f"{_wait}.parity?.phase_type::primary|phase_type::conditional?.{_rest}", f"p:pred, [barrier], {{phase}}{_hint}"
    )
    _barrier(f"{_wait}.parity?.phase_type::primary.{_rest}", f"p:pred|q:pred, d2:b8?, [barrier], {{phase}}{_hint}")

_WORDS = "b32|b64|u32|u64|s32|s64|f32|f64"
SCALARS = f"b8|b16|u8|u16|s8|s16|{_WORDS}"
_STORE_CONFLICTS = ["weak cluster", "b128 v2|v4", "v4 b64|u64|s64|f64"]
_declare(
    f"st.async.weak?.cluster?.shared::cluster?.{_BYTES}.v2|v4?.{_WORDS}|b128 [a], b*v, [barrier]",
    "8.1 sm_90",
    {"b128": "9.2"},
    never=_STORE_CONFLICTS,
)
_declare(f"st.async.mmio?.release.gpu|sys.global?.{SCALARS} [a], b", "8.7 sm_100", never=["mmio gpu"])
for _reduction in _REMOTE_REDUCTIONS:
    _declare(f"red.async.relaxed.cluster.shared::cluster?.{_BYTES}.{_reduction} [a], b, [barrier]", "8.1 sm_90")
_declare("red.async.mmio?.release.gpu|sys.global?.add.u32|s32|u64|s64 [a], b", "8.7 sm_100", never=["mmio gpu"])
_declare("st.bulk.weak?.shared::cta? [a], size:u64=0-16777216%8, value:u32#=0", "8.6 sm_100")
_declare("st.bulk.weak?.shared::cta? [a], size32:u32!, value:u32#=0", "9.0 sm_100")
