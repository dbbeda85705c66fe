"""Clusters, and what else a kernel can say about its own launch."""

import functools

from ptxlab._isa.declared.matrices import BLACKWELL
from ptxlab._isa.definition import declare

_declare = functools.partial(declare, group="clusters")
_FIRST, _CANCELLING = "7.8 sm_90", "8.6 sm_100"
_ORDERED = {"release|relaxed|acquire": "8.0"}
_declare("barrier.cluster.arrive.release|relaxed?.aligned?", _FIRST, _ORDERED)
_declare("barrier.cluster.wait.acquire?.aligned?", _FIRST, _ORDERED)
_declare("mapa.shared::cluster?.u32|u64 d, a&, rank:u32", _FIRST)
_declare("getctarank.shared::cluster?.u32|u64 d:u32, a&", _FIRST)
_declare("fence.acquire.sync_restrict::shared::cluster.cluster", "8.6 sm_90")
_declare("fence.release.sync_restrict::shared::cta.cluster", "8.6 sm_90")
_declare(
    "clusterlaunchcontrol.try_cancel.async.shared::cta?.mbarrier::complete_tx::bytes.multicast::cluster::all?.b128 "
    "[a], [barrier]",
    _CANCELLING,
    {"multicast::cluster::all": f"8.6 {BLACKWELL}"},
)
_QUERY = "clusterlaunchcontrol.query_cancel"
_declare(f"{_QUERY}.is_canceled.pred.b128 p, response:2", _CANCELLING)
_declare(f"{_QUERY}.get_first_ctaid.v4.b32.b128 d*v, response:2", _CANCELLING)
_declare(f"{_QUERY}.get_first_ctaid::x|get_first_ctaid::y|get_first_ctaid::z.b32.b128 d, response:2", _CANCELLING)

declare("griddepcontrol.launch_dependents|wait", _FIRST, group="launch controls")
declare("setmaxnreg.inc|dec.sync.aligned.u32 count#=24-256%8", f"8.0 sm_90a {BLACKWELL}", group="launch controls")
declare("trace.mark event:u32#", "9.5 sm_107f", group="trace events")
