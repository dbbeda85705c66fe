"""Special registers. Without a cluster launch, each block is a cluster of one."""

from collections.abc import Callable
from typing import NamedTuple

from ptxlab._isa.chapters.movement import LANE
from ptxlab._isa.warp import Warp
from ptxlab._lanes.values import BOOL, U32, U64, Type, Value, constant

_Reader = Callable[[Warp], Value]


class Special(NamedTuple):
    type: Type
    floor: str
    read: _Reader | None
    """None if ptxlab has no value for it."""
    is_private: bool = False
    """It is right too where several blocks share a warp."""


def _fixed(number: int, type: Type = U32) -> _Reader:
    return lambda warp: constant(type, number)


def _fact(name: str) -> _Reader:
    return lambda warp: warp.fact(name)


def _geometry(name: str, axis: int) -> _Reader:
    return lambda warp: warp.geometry(name, axis)


def _block_id(axis: int) -> _Reader:
    return lambda warp: warp.geometry("ctaid", axis) + warp.geometry("packed", axis)


def _cluster_id(axis: int) -> _Reader:
    return lambda warp: warp.geometry("ctaid", axis) // warp.geometry("cluster_nctaid", axis)


def _workspace(shift: int) -> _Reader:
    return lambda warp: (warp.fact("workspace") >> shift).to(U32)


def _clock(type: Type, shift: int = 0) -> _Reader:
    """The GPU's clock runs at 1 GHz in the host's time."""
    return lambda warp: (warp.nanoseconds() >> shift).to(type)


def _lanes_below(extra: int) -> Value:
    return ~(constant(U32, -1) << LANE + extra)


_CLUSTER = "7.8 sm_90"
SPECIALS = {
    "%laneid": Special(U32, "1.3", lambda warp: LANE),
    "%warpid": Special(U32, "1.3", _fact("warpid")),
    "%nwarpid": Special(U32, "2.0 sm_20", _fact("nwarpid")),
    "%smid": Special(U32, "1.3", _fact("smid")),
    "%nsmid": Special(U32, "2.0 sm_20", _fact("nsmid")),
    "%gridid": Special(U64, "1.0", _fact("gridid")),
    "%lanemask_eq": Special(U32, "2.0 sm_20", lambda warp: constant(U32, 1) << LANE),
    "%lanemask_lt": Special(U32, "2.0 sm_20", lambda warp: _lanes_below(0)),
    "%lanemask_le": Special(U32, "2.0 sm_20", lambda warp: _lanes_below(1)),
    "%lanemask_ge": Special(U32, "2.0 sm_20", lambda warp: ~_lanes_below(0)),
    "%lanemask_gt": Special(U32, "2.0 sm_20", lambda warp: ~_lanes_below(1)),
    "%clock": Special(U32, "1.0", _clock(U32)),
    "%clock_hi": Special(U32, "5.0 sm_20", _clock(U32, 32)),
    "%clock64": Special(U64, "2.0 sm_20", _clock(U64)),
    "%globaltimer": Special(U64, "3.1 sm_30", _clock(U64)),
    "%globaltimer_lo": Special(U32, "3.1 sm_30", _clock(U32)),
    "%globaltimer_hi": Special(U32, "3.1 sm_30", _clock(U32, 32)),
    "%total_smem_size": Special(U32, "4.1 sm_20", _fact("total_smem_size")),
    "%aggr_smem_size": Special(U32, "8.1 sm_90", _fact("total_smem_size")),
    "%dynamic_smem_size": Special(U32, "4.1 sm_20", _fact("dynamic_smem_size")),
    "%current_graph_exec": Special(U64, "8.0 sm_50", _fixed(0, U64)),
    "%is_explicit_cluster": Special(BOOL, _CLUSTER, lambda warp: warp.fact("is_explicit_cluster") != 0),
    "%cluster_ctarank": Special(U32, _CLUSTER, _fact("cluster_ctarank")),
    "%cluster_nctarank": Special(U32, _CLUSTER, _fact("cluster_nctarank")),
    "%locality_domain_id": Special(U32, "9.5 sm_100", _fixed(0)),
    "%locality_domain_supplemental_sm": Special(U32, "9.5 sm_100", _fixed(0)),
    "%perctamemoryoffset": Special(U64, "9.4 sm_80", None),
    "%perctamemorysize": Special(U32, "9.4 sm_80", None),
}
for _axis, _suffix in enumerate("xyz"):
    SPECIALS |= {
        f"%{n}.{_suffix}": Special(U32, "1.0", _block_id(_axis) if n == "ctaid" else _geometry(n, _axis), True)
        for n in ("tid", "ntid", "ctaid", "nctaid")
    }
    SPECIALS |= {
        f"%{n}.{_suffix}": Special(U32, _CLUSTER, _cluster_id(_axis) if n == "clusterid" else _geometry(n, _axis))
        for n in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid")
    }
SPECIALS |= {f"{name[:-1]}w": SPECIALS[name]._replace(read=_fixed(0)) for name in SPECIALS if name.endswith(".x")}
# Performance counters are undefined, and the driver sets no environment register for an ordinary launch.
SPECIALS |= {f"%pm{index}": Special(U32, "1.3" if index < 4 else "3.0 sm_20", _fixed(0)) for index in range(8)}
SPECIALS |= {f"%pm{index}_64": Special(U64, "4.0 sm_50", _fixed(0, U64)) for index in range(8)}
SPECIALS |= {f"%envreg{index}": Special(U32, "1.0 (2.1)", _fixed(0)) for index in range(32)}
# Cooperative groups looks here for the memory that holds the grid's barrier.
SPECIALS |= {name: SPECIALS[name]._replace(read=_workspace(at)) for name, at in (("%envreg1", 32), ("%envreg2", 0))}

RESERVED_SHARED_BYTES = 1024
"""From sm_80 a block's shared memory starts with these. Cooperative groups keep their scratch space there."""
SPECIALS |= {
    f"%reserved_smem_offset_{name}": Special(U32, "7.6 sm_80", _fixed(offset))
    for name, offset in {
        "begin": 0,
        "0": 0,
        "1": 128,
        "end": RESERVED_SHARED_BYTES,
        "cap": RESERVED_SHARED_BYTES,
    }.items()
}
