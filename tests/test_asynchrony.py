"""Asynchronous copies and mbarriers: what they do, when they do it, and how their misuse is reported."""

import numpy as np
import pytest
from kernels import assert_points_at, kernel, run

import ptxlab

SOURCE = np.arange(100, 356, dtype=np.uint32)
SPOILT = 0xFFFFFFFF
START = """.shared .align 128 .b8 data[1024]; .shared .align 8 .b64 bar[2]; .reg .b64 %from, %state; .reg .b32 %own;
ld.param.u64 %from, [source]; mov.u32 %own, data; mad.lo.u32 %own, %t, 4, %own;
setp.eq.u32 %p0, %t, 0; mad.wide.u32 %rd0, %t, 4, %from;
@%p0 mbarrier.init.shared.b64 [bar], COUNT; @%p0 mbarrier.init.shared.b64 [bar + 8], COUNT; bar.sync 0;
"""
READ = "ld.shared.u32 %r0, [%own];"
BULK = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"


def wait(barrier="bar", parity=0):
    return f"{{ AGAIN:\nmbarrier.try_wait.parity.shared.b64 %p1, [{barrier}], {parity};\n@!%p1 bra AGAIN; }}"


def copy(body, count=1, source=SOURCE, **options):
    return run(START.replace("COUNT", str(count)) + body, parameters=", .param .u64 source", args=(source,), **options)


def small(offset):
    return f"cp.async.ca.shared.global [%own + {offset}], [%rd0 + {offset}], 4;"


@pytest.mark.parametrize(
    ("waiting", "first", "second"),
    [
        ("", False, False),
        ("cp.async.wait_group 0;", True, False),
        ("cp.async.commit_group; cp.async.wait_group 1;", True, False),
        ("cp.async.commit_group; cp.async.wait_group 2;", False, False),
        ("cp.async.wait_all;", True, True),
        ("cp.async.mbarrier.arrive.noinc.shared.b64 [bar];" + wait(), True, True),
        ("cp.async.mbarrier.arrive.shared.b64 [bar]; mbarrier.arrive.shared.b64 _, [bar];" + wait(), True, True),
    ],
)
def test_a_copy_arrives_when_it_is_waited_for(waiting, first, second):
    body = f"{small(0)} cp.async.commit_group; {small(128)} {waiting}"
    for offset, has_arrived in ((0, first), (128, second)):
        expected = SOURCE[offset // 4 :][:32].tolist() if has_arrived else [SPOILT] * 32
        assert copy(f"{body} ld.shared.u32 %r0, [%own + {offset}];", count=32) == expected


def test_each_thread_has_its_own_groups():
    body = f"{small(0)} setp.lt.u32 %p2, %t, 5; @%p2 cp.async.commit_group; cp.async.wait_group 0; {READ}"
    assert copy(body) == [*SOURCE[:5], *[SPOILT] * 27]


@pytest.mark.parametrize(("limit", "kept"), [("5", 5), ("0", 0), ("%p0", 0), ("!%p0", 16)])
def test_what_is_not_read_is_zero(limit, kept):
    """The source ends where the copy stops reading."""
    source = np.arange(1, 17, dtype=np.uint8)[: max(kept, 1)]
    body = f"@%p0 cp.async.cg.shared.global [data], [%from], 16, {limit}; cp.async.wait_all; bar.sync 0; {READ}"
    assert np.uint32(copy(body, source=source)[:4]).view(np.uint8).tolist() == [*range(1, kept + 1), *[0] * (16 - kept)]


def test_a_wait_completes_only_what_its_mbarrier_counts():
    body = "".join(
        f"""@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [bar + {8 * at}], 64;
            @%p0 {BULK} [data + {64 * at}], [%from], 64, [bar + {8 * at}];"""
        for at in range(2)
    )
    assert copy(body + wait("bar + 8") + READ) == [*[SPOILT] * 16, *SOURCE[:16]]


@pytest.mark.parametrize(("waiting", "expected"), [("", 9), ("cp.async.bulk.wait_group.read 0;", 7)])
def test_a_store_reads_its_source_late(waiting, expected):
    body = f"""st.shared.u32 [%own], 7; bar.sync 0;
        @%p0 cp.async.bulk.global.shared::cta.bulk_group [%from], [data], 128;
        cp.async.bulk.commit_group; {waiting} bar.sync 0; st.shared.u32 [%own], 9;"""
    copy(body, source=(out := np.zeros(32, np.uint32)))
    assert (out == expected).all()


@pytest.mark.parametrize(
    ("operation", "dtype", "combine"),
    [
        ("add.u64", np.uint64, np.add),
        ("min.s32", np.int32, np.minimum),
        ("xor.b32", np.uint32, np.bitwise_xor),
        ("add.f32", np.float32, np.add),
        ("add.noftz.f16", np.float16, np.add),
    ],
)
def test_reductions_from_many_blocks(operation, dtype, combine):
    values = np.random.default_rng(0).integers(-9, 9, (2, 64)).astype(dtype)
    body = f""".shared .align 16 .b8 data[512]; .shared .b64 bar; ld.param.u64 %rd0, [both];
        mbarrier.init.shared.b64 [bar], 1;
        mbarrier.arrive.expect_tx.shared.b64 _, [bar], {values[0].nbytes};
        {BULK} [data], [%rd0], {values[0].nbytes}, [bar]; {wait()}
        cp.reduce.async.bulk.global.shared::cta.bulk_group.{operation}
            [%rd0 + {values[0].nbytes}], [data], {values[0].nbytes};"""
    expected = combine.reduce([values[1], *[values[0]] * 21])
    run(body, 1, 21, parameters=", .param .u64 both", args=(values,))
    assert values[1].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("type", "cells", "operands", "sums"),
    [
        ("f32", [1, 0x007FFFFF, 0x00800000, 0], [0, 1, 1, 0], [1, 0x00800000, 0x00800001, 0]),
        ("f64", [0xFFF << 52 | 1, 2**63 - 2], [0, 0xFFF << 52 | 1], [0xFFF << 52 | 1] * 2),
    ],
)
def test_reductions_keep_subnormals_and_signalling_nans(type, cells, operands, sums):
    """As an H200 does."""
    values = np.array([operands, cells], f"uint{type[1:]}")
    body = f""".shared .align 16 .b8 data[16]; .shared .b64 bar; ld.param.u64 %rd0, [both];
        mbarrier.init.shared.b64 [bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
        {BULK} [data], [%rd0], 16, [bar]; {wait()}
        cp.reduce.async.bulk.global.shared::cta.bulk_group.add.{type} [%rd0 + 16], [data], 16;"""
    run(body, 1, parameters=", .param .u64 both", args=(values,))
    assert values[1].tolist() == sums


def test_a_mask_of_bytes():
    body = """st.shared.u32 [%own], -1; bar.sync 0;
        @%p0 cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%from], [data], 32, 0x8003;"""
    copy(body, source=(out := np.zeros(48, np.uint8)), target="sm_100")
    assert np.flatnonzero(out).tolist() == [0, 1, 15, 16, 17, 31]


def test_bytes_outside_the_source_are_ignored():
    body = f"""@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [bar], 32; sub.u64 %from, %from, 4;
        @%p0 {BULK.replace("::cluster", "::cta")}.ignore_oob [data], [%from], 32, 4, 8, [bar]; {wait()} {READ}"""
    assert copy(body, source=SOURCE[1:6], version="9.2")[1:6] == SOURCE[1:6].tolist()


def test_clearing():
    body = f"st.shared.u32 [%own], 5; bar.sync 0; @%p0 st.bulk.shared::cta [data + 8], 16, 0; bar.sync 0; {READ}"
    assert copy(body, target="sm_100")[:7] == [5, 5, 0, 0, 0, 0, 5]


def test_a_producer_and_consumers_take_turns():
    """Warp 0 writes 1 to 20, each of which the 64 others add."""
    body = f"""@%p0 mbarrier.inval.shared.b64 [bar]; @%p0 mbarrier.init.shared.b64 [bar], 32; bar.sync 0;
        mov.u32 %r1, 0;
        setp.lt.u32 %p2, %t, 32;
        NEXT: and.b32 %r2, %r1, 1; add.u32 %r1, %r1, 1; @!%p2 bra TAKE;
        st.shared.u32 [data], %r1; mbarrier.arrive.shared.b64 _, [bar]; {wait("bar + 8", "%r2")} bra DONE;
        TAKE: {wait("bar", "%r2")} ld.shared.u32 %r3, [data]; add.u32 %r0, %r0, %r3; mbarrier.arrive.b64 _, [bar + 8];
        DONE: setp.lt.u32 %p3, %r1, 20; @%p3 bra NEXT;"""
    assert copy(body, count=64, block=96) == [0] * 32 + [210] * 64


def test_states_and_dropping_out():
    body = """mbarrier.arrive_drop.noComplete.shared.b64 %state, [bar], 2; mbarrier.pending_count.b64 %r0, %state;
        mbarrier.test_wait.shared.b64 %p1, [bar], %state; @%p1 add.u32 %r0, %r0, 1000;
        mbarrier.arrive.shared.b64 _, [bar], 3; mbarrier.test_wait.shared.b64 %p1, [bar], %state;
        @%p1 add.u32 %r0, %r0, 100;
        mbarrier.arrive.noComplete.shared.b64 %state, [bar], 1; mbarrier.pending_count.b64 %r1, %state;
        mad.lo.u32 %r0, %r1, 10, %r0;"""
    assert copy(body, count=5, block=1) == [135]


@pytest.mark.parametrize(
    ("body", "error", "complaint", "line"),
    [
        (
            wait(),
            ptxlab.Deadlock,
            r"mbarrier at bar\+0, which in a phase of parity 0 lacks 1 of 1 arrivals",
            "try_wait",
        ),
        (
            f"@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [bar], 80; @%p0 {BULK} [data], [%from], 64, [bar]; {wait()}",
            ptxlab.Deadlock,
            "parity 0 awaits 16 bytes",
            "try_wait",
        ),
        (wait("data"), ptxlab.Trap, "no mbarrier has been initialised", "try_wait"),
        ("mbarrier.init.shared.b64 [bar], %t;", ptxlab.Trap, "count is from 1 to 1,048,575, not 0", "init"),
        (
            "mbarrier.arrive.shared.b64 _, [bar], 2;",
            ptxlab.Trap,
            "2 arrivals at an mbarrier that lacks only 1",
            "arrive",
        ),
        ("mbarrier.arrive.noComplete.shared.b64 %state, [bar], 1;", ptxlab.Trap, "in spite of", "noComplete"),
        (
            f"mov.u32 %r1, 24; @%p0 {BULK} [data], [%from], %r1, [bar];",
            ptxlab.Trap,
            "multiple of 16 bytes, not 24",
            "bulk",
        ),
        (
            f"@%p0 {BULK} [data], [%from + 16], 1024, [bar];",
            ptxlab.MemoryFault,
            "1024-byte global read .* running past its end",
            "bulk",
        ),
        (f"@%p0 {BULK} [data + 8], [%from], 32, [bar];", ptxlab.MemoryFault, "not a multiple of 16", "bulk"),
        (
            "cp.async.cg.shared.global [data], [%rd0], 16;",
            ptxlab.MemoryFault,
            "misaligned 16-byte global read",
            "cp.async",
        ),
    ],
)
def test_misuse(body, error, complaint, line):
    with pytest.raises(error, match=complaint) as raised:
        copy(body)
    assert_points_at(raised.value, line)


def test_copies_that_are_never_waited_for_do_not_pile_up():
    body = f"""mov.u32 %r1, 0; AGAIN: {small(0)} add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 40000; @%p1 bra AGAIN;
        cp.async.wait_all; {READ}"""
    assert copy(body) == SOURCE[:32].tolist()


def test_a_bounded_wait_is_no_deadlock():
    body = """AGAIN: mbarrier.test_wait.parity.shared.b64 %p1, [bar], 0; add.u32 %r0, %r0, 1;
        setp.lt.u32 %p1, %r0, 5000; @%p1 bra AGAIN;"""
    assert copy(body) == [5000] * 32


def test_what_does_not_run_says_why():
    with pytest.raises(ptxlab.UnsupportedError, match="fabric between GPUs") as raised:
        kernel("multimem.st.b32 [%out], %t;")(1, 1, (np.zeros(1, np.uint32),))
    assert_points_at(raised.value, "multimem")
