"""Faults at run time: each is caught, says where, and leaves the process fit for the next launch."""

import _thread
import pickle
import threading

import numpy as np
import pytest
from kernels import GEOMETRY, assert_points_at, kernel, run

import ptxlab
from ptxlab import Deadlock, MemoryFault, Trap

TOP = """.global .u32 variable[4]; .const .u32 constant[2];
.func forever { call forever; }
.func greedy { .local .b8 big[100000]; .reg .b64 a; mov.u64 a, big; call greedy; }
.func branching(.reg .u32 n) { .reg .pred p; setp.eq.u32 p, n, 0; @p ret; sub.u32 n, n, 1;
call branching, (n); call branching, (n); }"""


@pytest.mark.parametrize(
    ("setup", "culprit", "kind", "message"),
    [
        (
            "",
            "st.global.u32 [%mine + 4], 1;",
            MemoryFault,
            r"write at 0x\w+: 0 bytes past the end of argument 0 'out' \(256 bytes",
        ),
        ("", "ld.global.u32 %r1, [%mine + -8];", MemoryFault, "8 bytes before the start of argument 0"),
        ("", "ld.u32 %r1, [%out + 256];", MemoryFault, "0 bytes past the end"),
        ("", "ld.global.u32 %r1, [%mine + 2];", MemoryFault, "misaligned 4-byte global read"),
        ("", "ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%out + 8];", MemoryFault, "not a multiple of 16"),
        ("", "atom.global.add.u64 %rd1, [%out + 4], 1;", MemoryFault, "misaligned"),
        ("", "red.global.add.u32 [%out + 256], 1;", MemoryFault, "out-of-bounds"),
        ("mov.u64 %rd1, 0;", "ld.global.u32 %r1, [%rd1];", MemoryFault, "null pointer"),
        ("mov.u64 %rd1, -4;", "st.u32 [%rd1], 1;", MemoryFault, "wild pointer"),
        ("", "ld.global.u32 %r1, [variable + 16];", MemoryFault, "past the end of variable 'variable'"),
        ("", "ld.const.u32 %r1, [constant + 8];", MemoryFault, "const read"),
        ("cvta.const.u64 %rd1, constant;", "st.u32 [%rd1], 1;", MemoryFault, "read-only"),
        ("", "ld.param.u32 %r1, [out + 8];", MemoryFault, "param read"),
        (".shared .u32 s[63];", "st.shared.u32 s[%t], 1;", MemoryFault, r"0 bytes past the end of 's' \(252 bytes"),
        (".shared .u32 s[64];", "ld.shared.u32 %r1, s[%t + -1];", MemoryFault, "4 bytes before the start of 's'"),
        (".shared .u32 s[4]; cvta.shared.u64 %rd1, s;", "ld.u32 %r1, [%rd1 + 16];", MemoryFault, "shared read"),
        (".shared .u32 s[4]; cvta.shared.u64 %rd1, s;", "ld.global.u32 %r1, [%rd1];", MemoryFault, "global read"),
        (".shared .u32 s[4];", "ld.shared.u32 %r1, [s + 1];", MemoryFault, "misaligned"),
        (".local .u32 l[63];", "st.local.u32 l[%t], 1;", MemoryFault, "local write"),
        ("", "alloca.u64 %rd1, -1;", MemoryFault, "stack overflow"),
        ("setp.eq.u32 %p1, %t, 40;", "@%p1 trap;", Trap, "trapped"),
        ("", "brkpt;", Trap, "trapped"),
        ("T: .branchtargets A; bra B; A: ret; B:", "brx.idx %t, T;", Trap, "index is 1, but there are 1"),
        ("P: .callprototype _ (.param .b64 _); mov.u64 %rd1, forever;", "call %rd1, (1), P;", Trap, "signature"),
        ("P: .callprototype _ (); mov.u64 %rd1, 0;", "call %rd1, P;", Trap, "0x0 is not the address of a function"),
        ("mov.u32 %r1, 16;", "bar.sync %r1;", Trap, "barrier 16"),
        ("mov.u32 %r1, 33;", "bar.sync 0, %r1;", Trap, "multiple of 32"),
        ("", "bar.sync 1, 96;", Deadlock, "barrier 1, which 64 of 96 threads"),
        ("setp.lt.u32 %p1, %t, 8; @%p1 bar.sync 0;\n", "bar.warp.sync -1;", Deadlock, "for lanes 0x000000ff"),
    ],
)
def test_faults(setup, culprit, kind, message):
    with pytest.raises(kind, match=message) as caught:
        run(f"{setup}\n{culprit}\n", 64, top=TOP)
    error = caught.value
    if kind is not Deadlock:
        assert_points_at(error, culprit)
    assert (error.kernel, error.block) == ("k", (0, 0, 0))
    assert run("mov.u32 %r0, %t;", 2) == [0, 1]


@pytest.mark.parametrize("function", ["forever", "greedy"])
def test_stack_overflow(function):
    with pytest.raises(MemoryFault, match="stack overflow") as caught:
        run(f"call {function};", 256, top=TOP)
    assert_points_at(caught.value, f"call {function}")


def test_a_fault_names_the_thread_the_address_and_the_source_line():
    body = f"""{GEOMETRY} mad.lo.u32 %r1, ctaid_y, 100, tid_z;
    mad.lo.u32 %r1, %r1, 10, tid_y; mad.lo.u32 %r1, %r1, 10, tid_x;
    .loc 1 7 1
    setp.eq.u32 %p1, %r1, 20132;
    .loc 1 42 3
    @%p1 st.global.u32 [%out + 400], 1;
    ret;"""
    launch, out = kernel(body, top='.file 1 "dir/a.cu"'), np.zeros(100, np.uint32)
    with pytest.raises(MemoryFault) as caught:
        launch((1, 3), (3, 5, 4), (out,))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.block, error.thread, error.address) == ((0, 2, 0), (2, 3, 1), out.ctypes.data + 400)
    assert (error.source_file, error.source_line) == ("dir/a.cu", 42)
    assert "block (0, 2, 0), thread (2, 3, 1)" in str(error) and "dir/a.cu:42" in str(error)
    launch((1, 2), (3, 5, 4), (out,))


@pytest.mark.parametrize("words", range(56, 64))
def test_a_whole_warp_cannot_overrun_by_one_element(words):
    with pytest.raises(MemoryFault) as caught:
        run("", 64, words=words)
    assert caught.value.thread == (words, 0, 0)


def test_a_read_only_array_can_be_read_but_not_written():
    out = np.zeros(1, np.uint32)
    out.flags.writeable = False
    kernel("ld.global.u32 %r0, [%out]; ret;")(1, 1, (out,))
    with pytest.raises(MemoryFault, match="read-only"):
        kernel("ld.global.u32 %r0, [%out];")(1, 1, (out,))


def test_a_fault_stops_the_other_host_threads():
    body = """setp.eq.u32 %p1, %block, 0; mov.u32 %r1, 0;
    L: add.u32 %r1, %r1, 1; setp.lt.u32 %p2, %r1, 2000000; @%p2 bra L;"""
    with pytest.raises(Trap):
        run(body + "@%p1 trap; SPIN: bra SPIN;", 1, 8, device={"threads": 4})


@pytest.mark.parametrize("type", ["u16", "s16", "u32", "s32", "u64", "s64"])
def test_division_by_zero_and_overflow_do_not_kill_the_host(type):
    bits = int(type[1:])
    body = f""".reg .b{bits} a, b, q; mov.b{bits} a, {1 << bits - 1}; cvt.{type}.u32 b, %t; sub.{type} b, b, 1;
    div.{type} q, a, b; rem.{type} q, a, b; cvt.u32.{type} %r0, q;"""
    assert run(body, 3)[2] == 0


ENDLESS = {
    "loop": "L: bra L;",
    "spin": "L: ld.volatile.global.u32 %r1, [%out]; bra L;",
    "barrier": "L: bar.sync 0; bra L;",
    "table": "T: .branchtargets L; L: brx.idx 0, T;",
    "recursion": "call branching, (100);",
    "grid": "ret;",
}


@pytest.mark.parametrize("name", ENDLESS)
def test_timeout(name):
    launch = kernel(ENDLESS[name], top=TOP, device={"timeout": 0.1, "threads": 2})
    with pytest.raises(ptxlab.Timeout, match=r"after 0\.1 s") as caught:
        launch((2**31 - 1, 65535, 65535), 64, (np.zeros(1, np.uint32),))
    assert caught.value.kernel == "k"
    assert name == "grid" or caught.value.thread is not None


def test_ctrl_c():
    launch, out = kernel("setp.eq.u32 %p1, %size, 2; L: @%p1 bra L; mov.u32 %r0, 1;"), np.zeros(8, np.uint32)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        launch(4, 2, (out,))
    launch(8, 1, (out,))
    assert out.all()
