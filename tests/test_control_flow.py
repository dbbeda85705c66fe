"""Branches, reconvergence and calls."""

import random

import numpy as np
import pytest
from kernels import run, text

import ptxlab

LANES = range(32)
FULL = 2**32 - 1


def test_indexed_branch():
    body = """T: .branchtargets A, B, C; rem.u32 %r1, %t, 3; brx.idx %r1, T;
    A: add.u32 %r0, %r0, 1; B: add.u32 %r0, %r0, 10; bra E; C: mov.u32 %r0, 100; E: activemask.b32 %r2;
    popc.b32 %r2, %r2; add.u32 %r0, %r0, %r2;"""
    assert run(body) == [32 + (11, 10, 100)[t % 3] for t in LANES]


@pytest.mark.parametrize(
    "body",
    [
        "setp.lt.u32 %p1, %t, 7; @%p1 bra A; add.u32 %r1, %t, 1; bra B; A: add.u32 %r1, %t, 2; B:",
        "mov.u32 %r1, 0; L: add.u32 %r1, %r1, 1; setp.le.u32 %p1, %r1, %t; @%p1 bra L;",
        # The rare side lies after the join, as compilers place it.
        "setp.lt.u32 %p1, %t, 7; @%p1 bra COLD; JOIN: activemask.b32 %r0; st.global.u32 [%mine], %r0; ret;"
        "COLD: add.u32 %r1, %t, 2; bra JOIN;",
        # The loop's exit lies before the rest of its body.
        "mov.u32 %r1, 0; L: setp.lt.u32 %p1, %r1, %t; @%p1 bra BODY; activemask.b32 %r0; st.global.u32 [%mine], %r0;"
        "ret; BODY: add.u32 %r1, %r1, 1; bra L;",
        # Long enough for the warp to be preempted many times.
        "mul.lo.u32 %r1, %t, 20000; L: sub.s32 %r1, %r1, 1; setp.gt.s32 %p1, %r1, 0; @%p1 bra L;",
        "setp.lt.u32 %p1, %t, 7; @%p1 call f;",
    ],
)
def test_lanes_reconverge(body):
    top = ".func f { .reg .pred p; .reg .b32 i; mov.u32 i, %laneid; setp.lt.u32 p, i, 3; @p ret; ret; }"
    assert run(body + "activemask.b32 %r0;", top=top) == [FULL] * 32


def test_lanes_that_continue_a_loop_early_wait_for_the_iteration_to_end():
    body = """mov.u32 %r1, 0; mov.u32 %r0, -1;
    L: activemask.b32 %r2; and.b32 %r0, %r0, %r2; add.u32 %r1, %r1, 1; setp.eq.u32 %p2, %r1, 5; @%p2 bra E;
    setp.lt.u32 %p1, %t, 9; @%p1 bra L; add.u32 %r3, %r1, 1; bra L; E:"""
    assert run(body) == [FULL] * 32


def random_graph(rng):
    """Blocks that each stir a hash and branch on it, anywhere. A step count ends every walk."""
    count = rng.randint(2, 12)
    return [(rng.randrange(1, 2**32, 2), rng.randrange(32), rng.randrange(count)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(60))
def test_arbitrary_control_flow_matches_a_walk_in_python(seed):
    graph, steps = random_graph(random.Random(seed)), 40
    body = "mov.u32 %r0, %t; mov.u32 %r1, 0;"
    for index, (factor, bit, target) in enumerate(graph):
        body += f"""B{index}: mad.lo.u32 %r0, %r0, {factor}, {index}; add.u32 %r1, %r1, 1;
        setp.eq.u32 %p1, %r1, {steps}; @%p1 bra END; bfe.u32 %r2, %r0, {bit}, 1; setp.ne.u32 %p2, %r2, 0;
        @%p2 bra B{target};"""

    def walk(value):
        index = 0
        for _ in range(steps):
            factor, bit, target = graph[index]
            value = (value * factor + index) % 2**32
            index = target if value >> bit & 1 else index + 1
            if index == len(graph):
                break
        return value

    # All paths lead to the end, so the whole warp must be there together.
    result = run(body + "END: activemask.b32 %r2; not.b32 %r2, %r2; or.b32 %r0, %r0, %r2;", 64)
    assert result == [walk(t) for t in range(64)]


FIBONACCI = """.func (.reg .u32 r) fib(.reg .u32 n) {
    .reg .u32 a; .reg .pred p;
    mov.u32 r, n; setp.lt.u32 p, n, 2; @p ret;
    sub.u32 a, n, 1; call (r), fib, (a); sub.u32 a, n, 2; call (a), fib, (a); add.u32 r, r, a;
}"""


def test_recursion_with_register_parameters():
    numbers = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55]
    body = "rem.u32 %r1, %t, 11; call (%r0), fib, (%r1); call (%r2), fib, (7); add.u32 %r0, %r0, %r2;"
    assert run(body, 40, top=FIBONACCI) == [numbers[t % 11] + 13 for t in range(40)]


POINTERS = """.func (.param .b32 r) twice(.param .b32 x);
.func (.param .b32 r) square(.param .b32 x) {
    .reg .b32 v; ld.param.b32 v, [x]; mul.lo.u32 v, v, v; st.param.b32 [r], v; }
.func (.param .b32 r) twice(.param .b32 x) { .reg .b32 v; ld.param.b32 v, [x]; add.u32 v, v, v; st.param.b32 [r], v; }
.func (.param .b32 r) later(.param .b32 x) { .reg .b64 p; multimem.st.b64 [p], p; }
.func (.param .b32 r) alias(.param .b32 x);
.alias alias, twice;
.global .u64 table[2] = {square, alias};"""


@pytest.mark.parametrize(
    ("declaration", "name"),
    [
        ("P: .callprototype (.param .b32 _) _ (.param .b32 _);", "P"),
        ("P: .calltargets square, twice;", "P"),
        ("", "table"),
    ],
)
def test_lanes_call_different_functions(declaration, name):
    body = f"""and.b32 %r1, %t, 1; ld.global.u64 %rd1, table[%r1]; {declaration}
    {{ .param .b32 a, b; st.param.b32 [a], %t; call (b), %rd1, (a), {name}; ld.param.b32 %r0, [b]; }}"""
    assert run(body, top=POINTERS) == [t * 2 if t % 2 else t * t for t in LANES]


def test_a_function_pointer_passes_between_kernels():
    top = (
        POINTERS
        + ".entry take(.param .u64 p) { .reg .b64 a, f; ld.param.u64 a, [p]; mov.u64 f, square; st.u64 [a], f; }"
    )
    body = "ld.param.u64 %rd1, [f]; P: .calltargets twice; call (%r0), %rd1, (%t), P;"
    module, pointer, out = (
        ptxlab.load(text(body, top=top, parameters=", .param .u64 f")),
        np.zeros(1, "u8"),
        np.zeros(4, "u4"),
    )
    module.get_function("take")(1, 1, (pointer,))
    module.get_function("k")(1, 4, (out, pointer[0]))
    assert out.tolist() == [0, 1, 4, 9]


def test_a_pointer_to_a_function_that_cannot_run_is_refused_by_name():
    with pytest.raises(ptxlab.UnsupportedError, match="multimem"):
        run("mov.u64 %rd1, later; call (%r0), %rd1, (%t), table;", top=POINTERS)


def test_exit_inside_a_call_releases_a_barrier():
    top = ".func f { .reg .pred p; .reg .b32 i; mov.u32 i, %tid.x; setp.lt.u32 p, i, 40; @p exit; }"
    assert run("call f; bar.sync 0; mov.u32 %r0, 1;", 64, top=top) == [0] * 40 + [1] * 24


def test_an_unsized_parameter_takes_any_number_of_bytes():
    top = """.func (.reg .u32 r) last(.reg .u32 n, .param .align 4 .b8 rest[]) {
    .reg .b64 a; mov.u64 a, rest; mad.wide.u32 a, n, 4, a; ld.local.u32 r, [a + -4]; }"""
    body = ".param .align 4 .b8 list[40]; st.param.u32 [list + 36], %t; call (%r0), last, (10, list);"
    assert run(body, top=top) == list(LANES)


def test_alloca_gives_each_lane_its_own_size_and_stackrestore_takes_it_back():
    body = """mad.lo.u32 %r1, %t, 400, 4; mov.u32 %r5, 0;
    L: stacksave.u32 %r2; alloca.u32 %r3, %r1, 64; add.u32 %r4, %r3, %r1; st.local.u32 [%r4 + -4], %t;
    call (%r6), fib, (3); ld.local.u32 %r0, [%r4 + -4]; and.b32 %r3, %r3, 63; add.u32 %r0, %r0, %r3;
    stackrestore.u32 %r2; add.u32 %r5, %r5, 1; setp.lt.u32 %p1, %r5, 100; @%p1 bra L;"""
    assert run(body, top=FIBONACCI) == list(LANES)
