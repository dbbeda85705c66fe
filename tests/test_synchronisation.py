"""Barriers, collectives and forward progress."""

import functools
import operator

import numpy as np
import pytest
from kernels import kernel, run

LANES = range(32)
FULL = 2**32 - 1
SHARED = ".shared .align 16 .b32 box[256];"


def test_a_producer_and_a_consumer_with_named_barriers():
    body = f"""{SHARED} mov.u32 %r1, 0; setp.lt.u32 %p1, %t, 32; @%p1 bra PRODUCE;
    setp.ge.u32 %p1, %t, 64; @%p1 bra END;
    CONSUME: bar.sync 1, 64; ld.shared.u32 %r2, box[%laneid]; add.u32 %r0, %r0, %r2; bar.arrive 2, 64;
    add.u32 %r1, %r1, 1; setp.lt.u32 %p2, %r1, 5; @%p2 bra CONSUME; bra END;
    PRODUCE: add.u32 %r2, %t, %r1; st.shared.u32 box[%t], %r2; bar.arrive 1, 64; bar.sync 2, 64;
    add.u32 %r1, %r1, 1; setp.lt.u32 %p2, %r1, 5; @%p2 bra PRODUCE; END: bar.sync 0;"""
    assert run(body, 96) == [0] * 32 + [5 * t + 10 for t in LANES] + [0] * 32


@pytest.mark.parametrize("below", [0, 33, 70])
def test_reducing_barriers(below):
    body = f"""setp.lt.u32 %p1, %t, {below}; bar.red.popc.u32 %r0, 3, %p1; barrier.red.and.pred %p2, 3, 96, %p1;
    bar.red.or.pred %p3, 0, !%p1; @%p2 add.u32 %r0, %r0, 1000; @%p3 add.u32 %r0, %r0, 10000;"""
    assert run(body, 70) == [below + (1000 if below == 70 else 10000)] * 70


def test_lanes_reach_a_barrier_at_different_instructions():
    body = f"""{SHARED} and.b32 %r1, %t, 1; setp.eq.u32 %p1, %r1, 0; xor.b32 %r2, %t, 33; @%p1 bra EVEN;
    st.shared.u32 box[%t], %t; barrier.red.popc.u32 %r3, 0, %p1; ld.shared.u32 %r0, box[%r2]; bra END;
    EVEN: st.shared.u32 box[%t], %t; barrier.red.popc.u32 %r3, 0, %p1; ld.shared.u32 %r0, box[%r2];
    END: add.u32 %r0, %r0, %r3;"""
    assert run(body, 64) == [(t ^ 33) + 32 for t in range(64)]


def shuffle_source(mode, lane, b, c):
    """The manual's pseudocode."""
    b, segment = b & 31, c >> 8 & 31
    last = lane & segment | c & 31 & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
    valid = source >= last if mode == "up" else source <= last
    return source if valid else lane, valid


@pytest.mark.parametrize("mode", ["up", "down", "bfly", "idx"])
def test_shuffles_with_a_different_control_in_every_lane(mode):
    b, c = np.random.default_rng(1).integers(2**32, size=(2, 2048), dtype=np.uint32)
    body = f"""ld.param.u64 %rd1, [in]; mad.wide.u32 %rd1, %t, 8, %rd1; ld.global.v2.u32 {{%r1, %r2}}, [%rd1];
    mov.u32 %r0, %laneid; shfl.sync.{mode}.b32 %r0|%p1, %r0, %r1, %r2, -1; @%p1 add.u32 %r0, %r0, 100;"""
    sources = [shuffle_source(mode, t % 32, int(b[t]), int(c[t])) for t in range(2048)]
    result = run(body, 64, 32, parameters=", .param .u64 in", args=[np.stack([b, c], 1)])
    assert result == [source + 100 * valid for source, valid in sources]


def test_lanes_shuffle_from_different_instructions_again_and_again():
    loop = (
        "shfl.sync.bfly.b32 %r0, %r0, 16, 31, -1; add.u32 %r0, %r0, {}; add.u32 %r1, %r1, 1; setp.lt.u32 %p2, %r1, 3;"
    )
    body = f"""mov.u32 %r0, %t; mov.u32 %r1, 0; setp.lt.u32 %p1, %t, 16; @%p1 bra LOW;
    HIGH: {loop.format(100)} @%p2 bra HIGH; bra END; LOW: {loop.format(1000)} @%p2 bra LOW; END:"""
    assert run(body) == [(t ^ 16) + (2100 if t < 16 else 1200) for t in LANES]


def test_a_collective_inside_calls_from_different_places():
    top = ".func (.reg .u32 r) f(.reg .u32 x) { redux.sync.add.u32 r, x, -1; }"
    body = "setp.lt.u32 %p1, %t, 5; @%p1 call (%r0), f, (1); @!%p1 call (%r0), f, (100);"
    assert run(body, top=top) == [2705] * 32


def test_a_collective_does_not_wait_for_lanes_that_exit_later():
    body = """setp.lt.u32 %p1, %t, 4; @%p1 bra LEAVE;
    vote.sync.ballot.b32 %r0, !%p1, -1; st.global.u32 [%mine], %r0; LEAVE: ret;"""
    assert run(body) == [0] * 4 + [FULL - 15] * 28


VALUES = [-5, 7, 7, 2**31 - 1, 0, -5, -(2**31), 9] * 2 + [3] * 16
GROUPS = [0x0000F00F, 0x00000FF0, 0xFFFF0000]


def in_groups(instruction, values=VALUES, **parts):
    """Each group's lanes name only each other. Gives the results, and each lane's group as a list of lanes."""
    masks = [next(mask for mask in GROUPS if mask >> lane & 1) for lane in LANES]
    body = f"""ld.param.u64 %rd1, [in]; mad.wide.u32 %rd1, %t, 8, %rd1; ld.global.v2.u32 {{%r1, %r2}}, [%rd1];
    setp.gt.s32 %p1, %r1, 0; cvt.s64.s32 %rd2, %r1; shl.b64 %rd2, %rd2, 32; mov.pred %p2, 0; {instruction};
    @%p2 xor.b32 %r0, %r0, 0x100;"""
    table = np.array([values, masks]).T.astype(np.uint32, order="C")
    result = run(body, parameters=", .param .u64 in", args=[table], **parts)
    return result, [[lane for lane in LANES if mask >> lane & 1] for mask in masks]


def bits(lanes):
    return sum(1 << lane for lane in lanes)


@pytest.mark.parametrize(
    ("form", "combine"),
    [
        ("add.s32", operator.add),
        *((f"{combine.__name__}.{type}", combine) for combine in (min, max) for type in ("s32", "u32")),
        ("and.b32", operator.and_),
        ("or.b32", operator.or_),
        ("xor.b32", operator.xor),
    ],
)
def test_reductions(form, combine):
    result, groups = in_groups(f"redux.sync.{form} %r0, %r1, %r2")
    values = [value % 2**32 if "u32" in form else value for value in VALUES]
    assert result == [functools.reduce(combine, (values[lane] for lane in group)) % 2**32 for group in groups]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("min", [-2.0, -0.0, None]),
        ("max", [1.0, 0.0, None]),
        ("max.abs", [2.0, 0.0, None]),
        ("min.NaN", [None, -0.0, None]),
        ("max.NaN", [None, 0.0, None]),
    ],
)
def test_float_reductions(form, expected):
    values = np.array([1, -2, np.nan, -np.nan, *[0.0, -0.0] * 4, 1, 1, 1, 1, *[np.nan] * 16], np.float32).view(
        np.uint32
    )
    result, _ = in_groups(f"redux.sync.{form}.f32 %r0, %r1, %r2", values, target="sm_100a")
    assert [result[0], result[4], result[16]] == [
        0x7FFFFFFF if x is None else np.float32(x).view("u4") for x in expected
    ]


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("vote.sync.ballot.b32 %r0, %p1, %r2", lambda t, group: bits(i for i in group if VALUES[i] > 0)),
        ("vote.sync.all.pred %p2, %p1, %r2", lambda t, group: 0x100 * all(VALUES[i] > 0 for i in group)),
        ("vote.sync.any.pred %p2, !%p1, %r2", lambda t, group: 0x100 * any(VALUES[i] <= 0 for i in group)),
        ("vote.sync.uni.pred %p2, !%p1, %r2", lambda t, group: 0x100 * (len({VALUES[i] > 0 for i in group}) == 1)),
        ("match.any.sync.b32 %r0, %r1, %r2", lambda t, group: bits(i for i in group if VALUES[i] == VALUES[t])),
        ("match.any.sync.b64 %r0, %rd2, %r2", lambda t, group: bits(i for i in group if VALUES[i] == VALUES[t])),
        ("match.all.sync.b64 %r0|%p2, %rd2, %r2", lambda t, group: 0xFFFF0100 * (t >= 16)),
        ("elect.sync %r0|%p2, %r2", lambda t, group: group[0] | 0x100 * (t == group[0])),
        ("@%p1 activemask.b32 %r0", lambda t, group: bits(i for i in LANES if VALUES[i] > 0) * (VALUES[t] > 0)),
    ],
)
def test_votes_and_matches(instruction, expected):
    result, groups = in_groups(instruction)
    assert result == [expected(t, group) for t, group in enumerate(groups)]


def test_a_warp_barrier_orders_diverged_lanes():
    body = f"""{SHARED} setp.eq.u32 %p1, %t, 31; @%p1 bra WRITE; bar.warp.sync -1; ld.shared.u32 %r0, [box]; bra END;
    WRITE: st.shared.u32 [box], 9; bar.warp.sync -1; END:"""
    assert run(body) == [9] * 31 + [0]


@pytest.mark.parametrize("threads", [1, 4])
def test_every_thread_of_a_grid_takes_one_lock(threads):
    body = """TRY: atom.acquire.gpu.global.cas.b32 %r1, [%out], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra TRY;
    ld.global.u32 %r2, [%out + 4]; add.u32 %r2, %r2, 1; st.global.u32 [%out + 4], %r2;
    st.release.gpu.global.u32 [%out], 0; ret;"""
    assert run(body, 96, 40, words=2, device={"threads": threads}) == [0, 96 * 40]


@pytest.mark.parametrize("load", ["ld.volatile.shared", "ld.shared"])
@pytest.mark.parametrize("writer", [5, 40])
def test_threads_spin_until_a_later_lane_or_warp_writes(load, writer):
    body = f"""{SHARED} st.shared.u32 [box], 0; bar.sync 0; setp.eq.u32 %p1, %t, {writer}; @%p1 bra WRITE;
    SPIN: {load}.u32 %r0, [box]; setp.eq.u32 %p2, %r0, 0; @%p2 bra SPIN;
    st.global.u32 [%mine], %r0; ret; WRITE: st.volatile.shared.u32 [box], 7; mov.u32 %r0, 7;"""
    assert run(body, 64) == [7] * 64


@pytest.mark.parametrize("threads", [1, 3])
def test_a_barrier_across_the_grid(threads):
    body = """setp.ne.u32 %p1, %thread, 0; @%p1 bra WAIT; red.release.gpu.global.add.u32 [count], 1;
    mov.u32 %r9, %nctaid.x;
    SPIN: ld.acquire.gpu.global.u32 %r1, [count]; setp.lt.u32 %p2, %r1, %r9; @%p2 bra SPIN;
    WAIT: bar.sync 0; ld.global.u32 %r0, [count];"""
    assert run(body, 64, 2000, top=".global .u32 count;", device={"threads": threads}) == [2000] * 64 * 2000


@pytest.mark.parametrize(
    "wait", ["ld.volatile.global.u32 %r0, [%mine + 4];", "nanosleep.u32 9; ld.u32 %r0, [%mine + 4];"]
)
def test_each_block_waits_for_the_next(wait):
    body = f"""setp.eq.u32 %p1, %t, 29; @%p1 bra END;
    SPIN: {wait} setp.eq.u32 %p2, %r0, 0; @%p2 bra SPIN; END: add.u32 %r0, %r0, 1;"""
    assert run(body, 1, 30, device={"threads": 1}) == list(range(30, 0, -1))


def test_blocks_on_many_host_threads_each_run_once():
    body = """mov.u32 %r1, 0; L: red.global.add.u32 [%out], 1; red.global.add.f32 [%out + 4], 1.0;
    add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 10; @%p1 bra L; ret;"""
    out = np.zeros(2, np.uint32)
    kernel(body, device={"threads": 4})((30, 20, 5), 33, (out,))
    assert out[0] == out.view(np.float32)[1] == 3000 * 33 * 10


def test_a_warp_that_arrives_and_exits_counts_once():
    body = """.shared .u32 word; shr.u32 %r1, %t, 5; setp.eq.u32 %p1, %r1, 0; setp.eq.u32 %p2, %r1, 2;
    @%p1 bar.arrive 1, 96; @%p1 exit; @%p2 st.shared.u32 [word], 7; bar.sync 1, 96; ld.shared.u32 %r0, [word];"""
    assert run(body, 96) == [0] * 32 + [7] * 64
