"""Multicast memory, and the fabric between GPUs."""

import functools

from ptxlab._isa.chapters import asynchronous_copies as copies
from ptxlab._isa.chapters.asynchronous_copies import SIZE, policy
from ptxlab._isa.chapters.memory import SCOPES
from ptxlab._isa.chapters.tensor_copies import DIMENSIONS, OVERRIDES, TENSOR_CONFLICTS, tensor
from ptxlab._isa.definition import Form, declare, only_if
from ptxlab._isa.floors import BLACKWELL

_declare = functools.partial(declare, reason="it needs the fabric between GPUs")
_HALVES, _FP8 = "f16|f16x2|bf16|bf16x2", "e5m2|e5m2x2|e5m2x4|e4m3|e4m3x2|e4m3x4"
_FLOORS = {"acc::f32": "8.2", f"{_FP8}|acc::f16": "8.6 sm_100f sm_110f sm_120a sm_121a"}
_CONFLICTS = [
    f"relaxed|acquire|release !{SCOPES}",
    f"{SCOPES} !relaxed|acquire|release",
    f"acc::f32 !{_HALVES}",
    f"acc::f16 !{_FP8}",
    "min|max f32|f64|acc::f32|acc::f16",
]
_INTEGERS = ["and|or|xor.b32|b64", "add.u32|u64|s32", "min|max.u32|s32|u64|s64"]


def _fills_words(form: Form) -> bool:
    return form.vector * form.types[0].bits in (32, 64, 128) and not form.satisfies("f64 v2")


def _multimem(syntax: str) -> None:
    _declare(f"multimem.{syntax}", "8.1 sm_90", _FLOORS, never=_CONFLICTS, when=_fills_words)


for _syntax in (*_INTEGERS, f"add|min|max.acc::f32|acc::f16?.v2|v4|v8?.{_HALVES}|f32|f64|{_FP8}"):
    _multimem(f"ld_reduce.weak|relaxed|acquire?.{SCOPES}?.global?.{_syntax} d*v, [a]")
for _syntax in ("b32|b64|u32|u64|s32|s64", f"v2|v4|v8?.{_HALVES}|f32|f64|{_FP8}"):
    _multimem(f"st.weak|relaxed|release?.{SCOPES}?.global?.{_syntax} [a], b*v")
for _syntax in (*_INTEGERS, f"add.v2|v4|v8?.{_HALVES}|f32|f64"):
    _multimem(f"red.relaxed|release?.{SCOPES}?.global?.{_syntax} [a], b*v")
_declare(f"multimem.st.async.release.gpu|sys.global?.{copies.SCALARS} [a], b+", "9.3 sm_100")
_declare("multimem.red.async.release.gpu|sys.global?.add.u32|s32|u64 [a], b+", "9.3 sm_100")
_OUTWARD = "global.shared::cta.bulk_group"
_bulk = functools.partial(_declare, floor="9.1 sm_90", operands=copies.bulk_operands)
_bulk(
    f"multimem.cp.async.bulk.{copies.ORDERED}.{_OUTWARD}.cp_mask?.b128?",
    higher=copies.BULK_FLOORS,
    never=copies.COPY_CONFLICTS,
)
for _syntax in copies.REDUCTIONS:
    _syntax = f"multimem.cp.reduce.async.bulk.{copies.REDUCTION_ORDER}.{_OUTWARD}.{_syntax}"
    _bulk(_syntax, higher=copies.BULK_FLOORS, never=copies.SCOPE_CONFLICTS)

_FABRIC = "9.3 sm_100"
_FABRIC_FLOORS = {
    "L2::cache_hint": "9.3 (9.4)",
    "try_atom": "9.4",
    "tensor": "9.4 sm_107f",
    f"{_FP8}|acc::f32": f"9.3 {BLACKWELL}",
}
_RECEIVED = "mbarrier::complete_tx::bytes.mbarrier::report::fabric"
_SENT = "mbarrier::complete_tx::16B.mbarrier::report::fabric"
_TENSOR = f"async.tensor.{{}}{DIMENSIONS}.shared::cta.tile?"
_ORDER = "L2::cache_hint?.relaxed.sys"
_REDUCTIONS = ["and|or|xor.b32|b64", "min|max.u32|s32|u64|s64|f16|bf16", "add.u32|u64|f16|bf16|f32|f64"]


def _transfer(form: Form) -> str:
    offsets = "offset:b64^!" + (",counter:b64^!" if "counted::bytes" in form else "")
    remote = tensor(form, f"endpoint:b32^!,{offsets}") if "tensor" in form else f"[endpoint:u32,{offsets}]"
    if "try_atom" in form:
        operands = [remote, "[to]", "[from_:source]"]
    elif form.pick("try_get|try_pullred"):
        operands = ["[to]", remote, *only_if("tensor" not in form, SIZE)]
    else:
        operands = [remote, "[from_:source]", SIZE]
    operands += [
        "[barrier:mbarrier]",
        *only_if("sync" in form, "members:b32#=4294967295"),
        *only_if("cp_mask" in form, "bytes:b16^"),
    ]
    return ", ".join(operands + policy(form))


for _syntax in (
    f"try_get.async.shared::cta.{_RECEIVED}.{_ORDER}.b128",
    f"try_get.{_TENSOR.format('')}.{_RECEIVED}.{OVERRIDES}.{_ORDER}.b128",
    f"try_put.async.multimem?.shared::cta.{_SENT}.counted::bytes|cp_mask?.{_ORDER}.b128",
    f"try_put.{_TENSOR.format('multimem?.')}.{_SENT}.counted::bytes?.{OVERRIDES}.{_ORDER}.b128",
    f"try_red.{_TENSOR.format('multimem?.')}.{_SENT}.counted::bytes?.{OVERRIDES}.{_ORDER}.and|or|xor|add|min|max",
    *(f"try_red.async.multimem?.shared::cta.{_SENT}.counted::bytes?.{_ORDER}.{each}" for each in _REDUCTIONS),
    *(
        f"try_pullred.async.multimem.shared::cta.{_RECEIVED}.relaxed.sys.{each}.sync"
        for each in (
            *_REDUCTIONS[:2],
            "min|max.e4m3|e5m2",
            "add.u32|u64|f16|bf16|f32",
            "add.acc::f32.f16|bf16",
            "add.acc::f16.e4m3|e5m2",
        )
    ),
    *(
        f"try_atom.async.shared::cta.{_SENT}.{_ORDER}.{each}"
        for each in (
            _REDUCTIONS[0],
            "min|max.u32|u64|f16x2|bf16x2",
            "add.u32|u64|f16x2|bf16x2|f32|f64",
            "exch|cas.b32|b64|b128",
        )
    ),
):
    _never = [*TENSOR_CONFLICTS, "tensor !override::global_address"]
    _declare(f"fabric.{_syntax}", _FABRIC, _FABRIC_FLOORS, never=_never, operands=_transfer)
_declare("fabric.submit.op_restrict::fetching?", _FABRIC)
_declare("fabric.wait.sync_restrict::reads", _FABRIC)
_declare("fabric.submit.commit_group", "9.5 sm_100")
_declare("fabric.wait.sync_restrict::read count:u32#=0-", "9.5 sm_100")
_declare("fence.proxy.fabric::generic|generic::fabric|fabric::fabric.alias.acquire|release.sys", _FABRIC)
_declare(
    "createpolicy.range.fabric.L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged"
    ".L2::evict_first|L2::evict_unchanged?.b64 d, [endpoint:u32,offset:b64], primary:u32, total:u32",
    "9.4 sm_100",
)
