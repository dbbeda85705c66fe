"""Clusters, and what else a kernel can say about its own launch."""

from ptxlab._isa.chapters import mbarrier
from ptxlab._isa.definition import Op, instruction, per_thread, traits
from ptxlab._isa.floors import BLACKWELL
from ptxlab._isa.warp import OFFSET_MASK, RANK_SHIFT, Pointer, Warp
from ptxlab._lanes.control import buffer, counting, when
from ptxlab._lanes.memory import Field, store
from ptxlab._lanes.operations import split
from ptxlab._lanes.values import U32, Value, constant

_FIRST, _CANCELLING = "7.8 sm_90", "8.6 sm_100"
_ORDERED = {"release|relaxed|acquire": "8.0"}
_QUERY = "clusterlaunchcontrol.query_cancel"
_RESPONSE_BYTES = 16
"""The three ids of a block, and whether it was cancelled."""


@instruction("barrier.cluster.arrive.release|relaxed?.aligned?", _FIRST, _ORDERED)
@instruction("barrier.cluster.wait.acquire?.aligned?", _FIRST, _ORDERED)
@traits(releases="arrive !relaxed")
def cluster_barrier(op: Op) -> None:
    op.warp.cluster_barrier(op.pick("arrive|wait"))


@instruction("mapa.shared::cluster?.u32|u64 d, a&, rank:u32", _FIRST)
@traits(is_opaque=True)
def map_address(op: Op, a: Value, rank: Value) -> Value:
    return a & ~(U32.highest ^ OFFSET_MASK) | (rank << RANK_SHIFT).to(a.type)


@instruction("getctarank.shared::cluster?.u32|u64 d:u32, a&", _FIRST)
@traits(is_opaque=True)
def rank_of(op: Op, a: Value) -> Value:
    return a.to(U32) >> RANK_SHIFT


def _respond(warp: Warp, to: Pointer, response: Value, barrier: Pointer) -> None:
    store(warp.reach(to, _RESPONSE_BYTES, _RESPONSE_BYTES, writes=True), response)
    mbarrier.signal(warp, barrier, 0, _RESPONSE_BYTES)


@instruction(
    f"clusterlaunchcontrol.try_cancel.async.shared::cta?.{mbarrier.BYTES}.multicast::cluster::all?.b128 "
    "[a], [barrier:mbarrier]",
    _CANCELLING,
    {"multicast::cluster::all": f"8.6 {BLACKWELL}"},
)
@per_thread
def try_cancel(op: Op, a: Pointer, barrier: Pointer) -> None:
    warp, response = op.warp, Field(buffer(_RESPONSE_BYTES), U32)
    response.set(constant(U32, -1).spread(4))
    response.at(3).set(warp.cancel_cluster(response.address).to(U32))
    is_for_all = "multicast::cluster::all" in op
    with counting(warp.fact("cluster_nctarank") if is_for_all else 1) as index:
        to, own = (each.in_block(index if is_for_all else warp.fact("cluster_ctarank")) for each in (a, barrier))
        mbarrier.checked(warp, own)
        warp.later("signals", _respond, to, response.get(4), own, signals=own)


@instruction(f"{_QUERY}.is_canceled.pred.b128 p, response:2", _CANCELLING)
@instruction(f"{_QUERY}.get_first_ctaid.v4.b32.b128 d*v, response:2", _CANCELLING)
@instruction(f"{_QUERY}.get_first_ctaid::x|get_first_ctaid::y|get_first_ctaid::z.b32.b128 d, response:2", _CANCELLING)
@traits(is_opaque=True)
def read_response(op: Op, response: list[Value]) -> Value | list[Value]:
    words = [word for half in response for word in split(half, U32)]
    return words[3] != 0 if "is_canceled" in op else words if "v4" in op else words["xyz".index(op.words[1][-1])]


@instruction("griddepcontrol.launch_dependents|wait", _FIRST)
@traits(awaits_grid="wait")
def order_grids(op: Op) -> None:
    """Grids never overlap here. The race check knows that they might."""


@instruction("setmaxnreg.inc|dec.sync.aligned.u32 count#=24-256%8", f"8.0 sm_90a {BLACKWELL}")
def set_registers(op: Op, count: Value) -> None:
    with when(~op.warp.claim_registers(count)):
        op.warp.try_again()
