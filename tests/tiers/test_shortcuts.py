"""The edges of what tier 2 takes for granted."""

import numpy as np
import pytest
from kernels import assert_points_at, kernel, run

import ptxlab

FUSED = {"tier": 2}


def test_a_guarded_load_stays_before_a_store():
    """LLVM 22 would move it to where its result is merged with the register's old value."""
    body = """ld.param.u64 %rd0, [data]; mad.wide.u32 %rd1, %t, 4, %rd0; mad.wide.u32 %rd2, %thread, 4, %rd0;
    setp.lt.u32 %p0, %t, 60; @%p0 ld.global.u32 %r1, [%rd1]; and.b32 %r2, %t, 7; mad.wide.u32 %rd2, %r2, 4, %rd0;
    @%p0 st.global.u32 [%rd2], 99;
    NEXT: mov.u32 %r0, %r1;"""
    data = np.arange(32, dtype=np.uint32)
    assert run(body, args=(data,), parameters=", .param .u64 data", device=FUSED) == [*range(32)]


def test_a_chosen_copysign():
    """With AVX-512, LLVM 22 would give it the wrong truth table."""
    body = """cvt.rn.f32.u32 %f0, %t; ld.global.f32 %f1, [%mine]; add.f32 %f0, %f0, %f1;
    neg.f32 %f1, %f0; abs.f32 %f2, %f0; bra NEXT;
    NEXT: copysign.f32 %f3, %f1, %f2; setp.lt.u32 %p0, %t, 20; selp.b32 %r0, %f3, %f2, %p0;"""
    found = np.array(run(body, device=FUSED), np.uint32).view(np.float32)
    assert found.tolist() == [-t if t < 20 else t for t in range(32)]


@pytest.mark.parametrize("index", ["mov.u32 %r1, %t;", "rem.u32 %r1, %t, 77;"])
@pytest.mark.parametrize("offset", [-4, 4])
def test_the_second_of_two_loads_with_one_check_faults_at_its_own_line(index, offset):
    body = f"""{index} mad.wide.u32 %rd0, %r1, 4, %out; ld.global.u32 %r2, [%rd0];
    ld.global.u32 %r3, [%rd0+{offset}];
    add.u32 %r0, %r2, %r3;"""
    with pytest.raises(ptxlab.MemoryFault) as caught:
        run(body, device=FUSED)
    assert_points_at(caught.value, f"[%rd0+{offset}]")
    assert caught.value.thread == (0 if offset < 0 else 31, 0, 0)


def test_a_store_that_shares_an_atomics_check_still_faults():
    body = """mad.wide.u32 %rd0, %t, 4, %out; red.global.add.f32 [%rd0], 1.0;
    st.global.u32 [%rd0+4], %t;"""
    with pytest.raises(ptxlab.MemoryFault) as caught:
        run(body, device=FUSED | {"threads": 1})
    assert_points_at(caught.value, "[%rd0+4]")


def test_an_atomic_on_read_only_memory_faults():
    data = np.frombuffer(bytes(128), np.float32)
    body = "ld.param.u64 %rd0, [data]; mad.wide.u32 %rd0, %t, 4, %rd0; red.global.add.f32 [%rd0], 1.0;"
    with pytest.raises(ptxlab.MemoryFault, match="read-only"):
        run(body, args=(data,), parameters=", .param .u64 data", device=FUSED | {"threads": 1})


@pytest.mark.parametrize(("sign", "start"), [("u", 2**32 - 16), ("s", 2**31 - 16)])
def test_an_index_that_wraps_within_a_warp(sign, start):
    body = (
        f"ld.param.u32 %r1, [start]; add.u32 %r1, %r1, %t; cvt.{sign}64.{sign}32 %rd0, %r1; mov.b64 {{%r2, %r0}}, %rd0;"
    )
    found = run(body, args=(np.uint32(start),), parameters=", .param .u32 start", device=FUSED)
    assert found == [0] * 16 + [0 if sign == "u" else 2**32 - 1] * 16


def test_a_nan_that_was_only_moved_keeps_its_bits_beside_one_that_was_computed():
    body = "mov.b32 %r0, 0x7FC00123; setp.lt.u32 %p0, %t, 2; @%p0 bra END; add.f32 %r0, %r0, 0f3F800000;\nEND:"
    assert run(body, 4, device=FUSED) == [0x7FC00123] * 2 + [0x7FFFFFFF] * 2


def test_turns_end_where_they_do_in_tier_1():
    """Racing warps leave the same result, so it does not depend on when a kernel was fused."""
    body = """mov.u32 %r1, 0;
    AGAIN: ld.global.u32 %r2, [%out]; mad.lo.u32 %r2, %r2, 3, %t; st.global.u32 [%out], %r2;
    mad.lo.u32 %r0, %r0, 5, %r2; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 20000; @%p0 bra AGAIN;"""
    first, second = np.zeros((2, 96), np.uint32)
    for tier, out in ((1, first), (2, second)):
        kernel(body, device={"tier": tier})(1, 96, (out,))
    assert first.all() and first.tolist() == second.tolist()


@pytest.mark.parametrize("length", [*range(392, 402), 1000])
def test_straight_code_longer_than_a_segment(length):
    assert run("add.u32 %r0, %r0, %t;\n" * length, 3, device=FUSED) == [0, length, 2 * length]
