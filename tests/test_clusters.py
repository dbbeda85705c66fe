"""Clusters, their shared memory, and cooperative grids."""

import itertools

import numpy as np
import pytest
from kernels import GEOMETRY, assert_points_at, kernel, run
from test_asynchrony import BULK, wait

import ptxlab

MEET = "barrier.cluster.arrive; barrier.cluster.wait;"
START = f""".shared .align 16 .b8 data[256]; .shared .b64 bar; .reg .b32 %own, %rank, %next;
setp.eq.u32 %p0, %thread, 0; mov.u32 %own, data; mad.lo.u32 %own, %thread, 4, %own; mov.u32 %rank, %cluster_ctarank;
mov.u32 %r1, %cluster_nctarank; add.u32 %next, %rank, 1; rem.u32 %next, %next, %r1;
st.shared.u32 [%own], %t; @%p0 mbarrier.init.shared.b64 [bar], 1; {MEET}
"""
FOUR = ".reqnctapercluster 4"


def of_neighbours(threads=32):
    return [(block // 4 * 4 + (block + 1) % 4) * threads + thread for block in range(8) for thread in range(threads)]


def test_geometry():
    names = [
        f"%{name}.{axis}" for name in ("clusterid", "cluster_ctaid", "nclusterid", "cluster_nctaid") for axis in "xyz"
    ]
    body = f"""{GEOMETRY} mad.lo.u32 %r1, ctaid_z, nctaid_y, ctaid_y; mad.lo.u32 %r1, %r1, nctaid_x, ctaid_x;
        mad.wide.u32 %mine, %r1, 56, %out;"""
    body += "".join(
        f"mov.u32 %r2, {name}; st.global.u32 [%mine + {4 * at}], %r2;"
        for at, name in enumerate([*names, "%cluster_ctarank"], 1)
    )
    out = np.zeros((4, 3, 4, 14), np.uint32)
    kernel(body + "mov.pred %p1, %is_explicit_cluster; selp.u32 %r0, 1, 0, %p1;")(
        (4, 3, 4), 1, (out,), cluster=(2, 1, 2)
    )
    for z, y, x in itertools.product(range(4), range(3), range(4)):
        assert out[z, y, x].tolist() == [1, x // 2, y, z // 2, x % 2, 0, z % 2, 2, 3, 2, 2, 1, 2, x % 2 + z % 2 * 2]


@pytest.mark.parametrize(
    "reading",
    [
        "mapa.shared::cluster.u32 %r1, %own, %next; ld.shared::cluster.u32 %r0, [%r1];",
        "cvt.u64.u32 %rd0, %own; cvta.shared.u64 %rd0, %rd0; mapa.u64 %rd0, %rd0, %next; ld.u32 %r0, [%rd0];",
        "mapa.shared::cluster.u32 %r1, %own, %next; atom.shared::cluster.exch.b32 %r0, [%r1], 0;",
    ],
)
def test_reading_a_neighbour(reading):
    assert run(START + reading + MEET, 64, 8, directives=FOUR) == of_neighbours(64)


def test_an_address_tells_its_block():
    body = """cvta.shared.u64 %rd0, data; getctarank.u64 %r0, %rd0; mapa.u64 %rd0, %rd0, 1;
        isspacep.shared::cta %p1, %rd0; @%p1 add.u32 %r0, %r0, 10; isspacep.shared::cluster %p1, %rd0;
        @%p1 add.u32 %r0, %r0, 100;"""
    assert run(START + body, 1, 4, directives=FOUR) == [100, 111, 102, 103]


@pytest.mark.parametrize(
    "sending",
    [
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r1 + 128], %t, [%r2];",
        "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%r1 + 128], %t, [%r2];",
        "@%p0 cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r1 + 128], [data], 128, [%r2];",
    ],
)
def test_sending_to_a_neighbour(sending):
    body = f"""st.shared.u32 [%own + 128], 0; {MEET} add.u32 %r3, %rank, 3; and.b32 %r3, %r3, 3;
        mapa.shared::cluster.u32 %r1, %own, %r3; mapa.shared::cluster.u32 %r2, bar, %r3;
        @%p0 mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%r2], 128;
        {sending} {wait()} ld.shared.u32 %r0, [%own + 128]; {MEET}"""
    assert run(START + body, 32, 8, directives=FOUR) == of_neighbours()


def test_a_multicast():
    body = f"""ld.param.u64 %rd0, [source]; and.b32 %r1, %rank, 1; mul.lo.u32 %r2, %r1, 16;
        mbarrier.arrive.expect_tx.shared.b64 _, [bar], %r2; setp.eq.u32 %p2, %t, 2;
        @%p2 {BULK}.multicast::cluster [data], [%rd0], 16, [bar], 0xa; {wait()} ld.shared.u32 %r0, [data]; {MEET}"""
    source = np.full(4, 77, np.uint32)
    assert run(START + body, 1, 4, directives=FOUR, parameters=", .param .u64 source", args=(source,)) == [0, 77, 2, 77]


def test_the_barrier_does_not_wait_for_threads_that_have_exited():
    assert (
        run(f"setp.gt.u32 %p1, %t, 40; @%p1 exit; {MEET} {MEET} mov.u32 %r0, 1;", 32, 4, directives=FOUR)
        == [1] * 41 + [0] * 87
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_cancelled_clusters_are_done_by_others(threads):
    """Each block counts itself, and then the ones whose work it takes."""
    body = f""".reg .b128 %answer; mov.u32 %r1, %ctaid.x; mov.u32 %r2, 0;
        NEXT: mad.wide.u32 %rd0, %r1, 4, %out; red.global.add.u32 [%rd0], 1;
        mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16; {MEET} setp.eq.u32 %p2, %rank, 0;
        @%p2 clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.multicast::cluster::all.b128
            [data], [bar];
        {wait("bar", "%r2")} xor.b32 %r2, %r2, 1; ld.shared.b128 %answer, [data];
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p3, %answer; @!%p3 exit;
        clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r1, %answer; add.u32 %r1, %r1, %rank;
        red.global.add.u32 [%out + 16000], 1; bra NEXT;"""
    *counts, taken = run(
        START + body, 1, 4000, words=4001, directives=FOUR, target="sm_100a", device={"threads": threads}
    )
    assert (counts, taken > 3000) == ([1] * 4000, True)


@pytest.mark.parametrize(
    ("body", "error", "complaint"),
    [
        (
            """setp.ne.u32 %p1, %next, 0; @%p1 exit; barrier.cluster.arrive;
                barrier.cluster.wait; mov.u32 %r1, 16;\nld.shared::cluster.u32 %r0, [%r1];""",
            ptxlab.MemoryFault,
            "block 0 of the cluster, which has exited",
        ),
        (
            "mapa.shared::cluster.u32 %r1, %own, 4;\nld.shared::cluster.u32 %r0, [%r1];",
            ptxlab.MemoryFault,
            "out-of-bounds",
        ),
        ("\nld.shared::cluster.u32 %r0, [%own + 264];", ptxlab.MemoryFault, "bytes past the end of 'data'"),
        (
            "@!%p0 bar.sync 1; barrier.cluster.arrive;\nbarrier.cluster.wait; // ld.shared::cluster",
            ptxlab.Deadlock,
            "on the cluster's barrier",
        ),
    ],
)
def test_misuse(body, error, complaint):
    with pytest.raises(error, match=complaint) as raised:
        run(START + body, 32, 4, directives=FOUR)
    if error is not ptxlab.Deadlock:
        assert_points_at(raised.value, "ld.shared::cluster")


@pytest.mark.parametrize(
    ("directives", "target", "cluster", "complaint"),
    [
        (FOUR, "sm_90", 2, r"requires \(4, 1, 1\)"),
        (".explicitcluster", "sm_90", None, "must give the shape"),
        (".maxclusterrank 2", "sm_90", 4, "from 1 to 2 blocks"),
        ("", "sm_90", 32, "from 1 to 16 blocks"),
        ("", "sm_80", 2, "from 1 to 1 blocks"),
        ("", "sm_90", 3, "not made of whole clusters"),
    ],
)
def test_a_wrong_shape(directives, target, cluster, complaint):
    with pytest.raises(ptxlab.LaunchError, match=complaint):
        kernel("", directives=directives, target=target)(32, 1, (np.zeros(32, np.uint32),), cluster=cluster)


def test_a_grid_that_counts_clusters():
    directives = ".blocksareclusters .reqntid 1 .reqnctapercluster 2"
    assert run("mov.u32 %r0, %nctaid.x;", 1, 3, words=6, directives=directives, version="9.0") == [6] * 6


def test_a_barrier_across_the_grid():
    """In the workspace that cooperative groups uses."""
    body = """mov.u32 %r1, %envreg2; mov.u32 %r2, %envreg1; mov.b64 %rd0, {%r1, %r2}; red.global.add.u32 [%rd0 + 4], 1;
        mov.u32 %r3, %nctaid.x; AGAIN: ld.acquire.gpu.u32 %r0, [%rd0 + 4]; setp.lt.u32 %p0, %r0, %r3; @%p0 bra AGAIN;"""
    assert run(body, 1, 300) == [300] * 300
    with pytest.raises(ptxlab.LaunchError, match="sm_90 holds 264 such blocks, not 265"):
        run(body, 1024, 265)


def test_the_device_runtimes_grid_sync():
    top = """.extern .func (.param .b64 r) cudaCGGetIntrinsicHandle(.param .b32 scope);
    .extern .func (.param .b32 r) cudaCGSynchronize(.param .b64 handle, .param .b32 flags);
    .global .u32 total;"""
    one_round = """red.global.add.u32 [total], 1; call (%r1), cudaCGSynchronize, (%rd1, 0);
    ld.global.u32 %r2, [total]; add.u32 %r0, %r0, %r2; call (%r1), cudaCGSynchronize, (%rd1, 0);"""
    out = np.zeros(5 * 40, np.uint32)
    with pytest.warns(ptxlab.InvalidPtxWarning, match="must be linked"):
        launch = kernel("call (%rd1), cudaCGGetIntrinsicHandle, (1);" + 2 * one_round, top=top)
    launch(5, 40, (out,))
    assert set(out) == {200 + 400}


def test_a_rank_outside_the_cluster_is_named():
    body = ".shared .u32 word; mapa.shared::cluster.u32 %r1, word, 2; ld.shared::cluster.u32 %r0, [%r1];"
    with pytest.raises(ptxlab.MemoryFault, match="in block 2 of a cluster that has 2"):
        run(body, 1, 2, directives=".reqnctapercluster 2")
