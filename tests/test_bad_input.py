"""Text that is wrong, too large or not yet supported gets an error that points at it."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from kernels import assert_points_at, run, text

import ptxlab
from ptxlab import ParseError, UnsupportedError, ValidationError

pytestmark = pytest.mark.filterwarnings("ignore::ptxlab.InvalidPtxWarning")
TOP = """.shared .u32 s; .const .u32 c; .extern .global .u32 elsewhere; .global .texref picture;
.func (.param .b32 r) f(.param .b64 x) { ret; }
.extern .func missing();"""


@pytest.mark.parametrize(
    ("culprit", "kind", "message"),
    [
        ("add.u32 %r0, %r1, ;", ParseError, "expected an operand, found ';'"),
        ("add.u32 %r0, %r1, 2", ParseError, "lacks its ';'"),
        ("add.u32 %r0 %r1, 2;", ParseError, "expected ';'"),
        ("ld.global.u32 %r0, [%out;", ParseError, "expected ']'"),
        ("mov.u32 %r0, 1 / 0;", ParseError, "divides by zero"),
        ("mov.u32 %r0, 99999999999999999999;", ParseError, "64 bits"),
        ("mov.u32 %r0, 09;", ParseError, "well-formed number"),
        ("mov.f32 %f0, 0f3F80;", ParseError, "8 hexadecimal digits"),
        ("mov.u32 %r0, \u2212 1;", ParseError, "u2212"),
        ("/* never closed", ParseError, "never closed"),
        (".reg .q32 x;", ParseError, "expected a type"),
        (".shared .align 3 .b8 x[4];", ParseError, "power of two"),
        ("ld.global.v3.u32 {%r0, %r1, %r2}, [%rd0];", ValidationError, r"'\.v3'; it has \.v2, \.v4, \.v8\n"),
        ("st.const.u32 [%rd0], %r0;", ValidationError, r"no modifier or type '\.const'\n"),
        ("addd.u32 %r0, %r1, 2;", ValidationError, "did you mean 'add'"),
        ("add.u23 %r0, %r1, 2;", ValidationError, "no modifier or type '.u23'"),
        ("mul.u32 %r0, %r1, 2;", ValidationError, r"did you mean 'mul\.(lo|hi)\.u32'"),
        ("cvt.f32.f64 %f0, %rd1;", ValidationError, "not a form of 'cvt'"),
        ("add.u32 %r0, %r1;", ValidationError, r"takes the operands \(d, a, b\), but has 2"),
        (
            "add.u32 %r0, %rd1, 2;",
            ValidationError,
            "operand 2 of 'add.u32' must be 32 bits wide, but the register is .b64",
        ),
        ("add.u32 1, %r1, 2;", ValidationError, "must be a register"),
        ("mov.u32 %tid.x, 1;", ValidationError, "must be a register"),
        ("add.u32 %r0, %r1, 1.5;", ValidationError, "floating-point constant"),
        ("add.u32 %r0, -%r1, 1;", ValidationError, "cannot take '-'"),
        ("vmad.s32.s32.s32 %r0, -%r1, %r2, -%r3;", ValidationError, "not both"),
        ("add.u32 %r0, %r1.b0, 1;", ValidationError, "selector"),
        ("add.u32 %r0, %r20, 2;", ValidationError, "not among the registers of '%r<20>'"),
        ("mov.u32 %r0, %tidx;", ValidationError, "did you mean '%tid.x'"),
        ("@%r1 ret;", ValidationError, "predicate"),
        ("bra NOWHERE;", ValidationError, "not declared"),
        ("L: L: ret;", ValidationError, "twice"),
        ("{ INNER: ret; } bra INNER;", ValidationError, "not declared"),
        ("ld.global.v2.u32 %r0, [%out];", ValidationError, "vector of 2"),
        ("ld.global.u32 %r0, %out;", ValidationError, "brackets"),
        ("ld.global.u32 %r0, [s];", ValidationError, "is in .shared"),
        ("st.u32 [c], 1;", ValidationError, "read-only"),
        ("st.param.u64 [out], 1;", ValidationError, "read-only"),
        ("call (%r0), f, (1, 2);", ValidationError, "1 arguments and 1 results"),
        (".param .b32 a; call (%r0), f, (a);", ValidationError, "has 4 bytes"),
        ("call k, (%out);", ValidationError, "is a kernel"),
        ("add.f32x2 %rd1, %rd1, %rd1;", ValidationError, "needs .target sm_100 or higher, but the module's is sm_90"),
        ("clmad.lo.u64 %rd1, %rd1, %rd1, %rd1;", ValidationError, "needs .version 9.3"),
        ("shfl.up.b32 %r0, %r1, 1, 0;", ValidationError, "not allowed from .version 6.4"),
        (".global .u32 g[2] = {1, 2, 3}; mov.u64 %rd1, g;", ValidationError, "shape"),
        (".reg .b32 many<2000000000>;", UnsupportedError, "registers, which is the limit"),
        (".local .b8 huge[1000000][1000000];", UnsupportedError, "the limit is"),
        ("{" * 5000 + "}" * 5000, UnsupportedError, "nested more than 100"),
        ("mov.u32 %r0, " + "(" * 5000 + "1" + ")" * 5000 + ";", UnsupportedError, "nested more than 100"),
        ("mov.u32 %r0, " + "-" * 5000 + "1;", UnsupportedError, "nested more than 100"),
        ("call missing;", UnsupportedError, "'missing' is not defined here"),
        ("mov.u64 %rd1, picture;", UnsupportedError, "texture"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_errors(culprit, kind, message):
    with pytest.raises(kind, match=message) as caught:
        run(f"\n{culprit}\n", top=TOP)
    assert_points_at(caught.value, culprit[:100])


def test_nesting_up_to_the_limit_works():
    assert run("{" * 49 + "mov.u32 %r0, " + "(" * 50 + "7" + ")" * 50 + ";" + "}" * 49, 1) == [7]
    assert run("mov.u32 %r0, " + "(" * 100 + "7" + ")" * 100 + ";" + "{" * 100 + "}" * 100, 1) == [7]


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("", ParseError, "expected '.version'"),
        ("__global__ void k() {}\n", ParseError, r"\.cu file"),
        (b"\x7fELF\x02\x01\x01", UnsupportedError, "nvcc -ptx"),
        (bytes(range(256)), ParseError, "version"),
        (".version 7.0\n.target gfx90a\n", ValidationError, "one architecture"),
        (".version 7.0\n.target sm_70\n.address_size 32\n", UnsupportedError, "32-bit"),
        (".version 1.4\n.target sm_13\n", UnsupportedError, "sm_1x"),
        (".version 7.0\n.target sm_70\n.entry k() {}\n.entry k() {}", ValidationError, "defined twice"),
        (".version 7.0\n.target sm_70\n.entry k() { ret;\n.entry j() {}", ParseError, ":4: expected a statement"),
        (".version 7.0\n.target sm_70\n.visible .entry k(.param .u32", ParseError, "expected a name"),
        ("no/such/file.ptx", ptxlab.SetupError, "cannot read no/such/file.ptx"),
        (Path(__file__).parent, ptxlab.SetupError, "directory"),
        (None, ptxlab.SetupError, "must be a path"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_modules(source, kind, message):
    with pytest.raises(kind, match=message):
        ptxlab.load(source)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.ptx").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(UnsupportedError, match="the limit is 268,435,456"):
        ptxlab.load(tmp_path / "big.ptx")


@pytest.mark.parametrize(
    "instruction",
    [
        "multimem.ld_reduce.relaxed.sys.global.add.u32 %r1, [%rd1];",
        "multimem.st.relaxed.sys.global.v2.f32 [%rd1], {%f1, %f2};",
    ],
)
def test_what_cannot_run_is_refused_at_launch_and_harms_no_other_kernel(instruction):
    top = f".func f {{ .reg .b32 %r<9>, %f<9>; .reg .b64 %rd<9>; .reg .pred %p1;\n{instruction}\n}}"
    module = ptxlab.load(text("mov.u32 %r0, 1;", top=top + ".entry modern { call f; }"))
    modern, out = module.get_function("modern"), np.zeros(1, np.uint32)
    with pytest.raises(UnsupportedError, match=re.escape(f"'{instruction.split()[0].rstrip(';')}'")) as caught:
        modern(1, 32, ())
    assert_points_at(caught.value, instruction)
    module.get_function("k")(1, 1, (out,))
    assert out == 1


def test_an_unknown_instruction_of_a_future_version_is_unsupported_not_wrong():
    with pytest.raises(UnsupportedError, match=r"'teleport\.b32' is not in PTX 9\.5"):
        run("teleport.b32 %r0;", version="10.0")


SEED_KERNEL = text(
    """.loc 1 2 3
    .local .align 8 .b8 depot[16]; .reg .v2 .b32 v; T: .branchtargets A, B;
    P: .callprototype (.param .b32 _) _ (.param .b32 _);
    and.b32 %r1, %t, 1; brx.idx %r1, T;
    A: st.shared.u32 box[%t], %t; mov.b64 {%r2, %r3}, %out; st.local.v2.u32 [depot+8], v;
    B: bar.sync 0; shfl.sync.bfly.b32 %r0|%p1, %t, 1, 31, -1; @!%p1 bra A; ld.global.u64 %rd1, [table];
    { .param .b32 a; .param .b32 b; st.param.b32 [a+0], %r0; call.uni (b), %rd1, (a), P; ld.param.b32 %r0, [b]; }
    call (%r4), g, (3 * (1 + 1)); ld.const.f32 %f1, [numbers+4]; fma.rn.f32 %f1, %f1, 0f3F800000, -2.5;
    cvt.rzi.s32.f32 %r5, %f1; vadd.u32.u32.u32 %r0.b1, %r5.h0, %r4, %r0; atom.global.add.u32 %r6, [%out], 1;""",
    top=""".file 1 "a.cu"
    .func (.param .b32 r) f(.param .b32 x) { .reg .b32 v; ld.param.b32 v, [x]; st.param.b32 [r], v; ret; }
    .func (.reg .u32 r) g(.reg .u32 x) { mov.u32 r, x; }
    .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
    .global .align 8 .u64 table[] = {f, generic(numbers) + 4}; .const .f32 numbers[2][2] = {{1.5, 2}, {0f40000000}};
    .shared .u32 box[80];
    .section .debug_str { .b8 1, 2 }""",
    directives=".maxntid 64",
)
TOKEN = re.compile(r"[\w%$]+|\.\w+|\s+|.")
SPLICES = '0 -1 4294967296 99999999999 0x 1e999 0f7FC00000 _ { } [ ] ( ) ; , : | ! @ < > = " /* // \0 é .v4 .pred .b128'
SPLICES += " .texref .reg .param .extern .entry .func .align .local .const .global .shared .v2 .f16 .b8 [] <3> call ret"


def mutate(source, rng):
    tokens = TOKEN.findall(source)
    pool = [token for token in tokens if not token.isspace()]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.choice([index for index, token in enumerate(tokens) if not token.isspace()])
        similar = [
            token
            for token in pool
            if (token[0].isalpha(), token[0] == ".") == (tokens[at][0].isalpha(), tokens[at][0] == ".")
        ]
        tokens[at : at + 1] = rng.choice(
            [
                [],
                [tokens[at]] * 2,
                [rng.choice(SPLICES.split())],
                [rng.choice(SPLICES.split()), " ", tokens[at]],
                [rng.choice(pool)],
            ]
            + [[rng.choice(similar)]] * 3
        )
    return "".join(tokens[: rng.randrange(len(tokens))] if rng.random() < 0.03 else tokens)


def outcome(source):
    try:
        module = ptxlab.load(source.encode(), timeout=0.02, threads=1)
        module.get_function("k")(2, 40, (np.zeros(80, np.uint32),))
    except ptxlab.Error as error:
        assert str(error) and (error.line is None or error.text is not None)
        return type(error).__name__
    return "ran"


@pytest.mark.parametrize("seed", range(4))
def test_mutated_ptx_gives_only_our_errors(seed):
    rng = random.Random(seed)
    ptxlab.load(SEED_KERNEL).get_function("k")(2, 40, (np.zeros(80, np.uint32),))
    outcomes = {outcome(mutate(SEED_KERNEL, rng)) for _ in range(1000)}
    assert outcomes >= {"ran", "ParseError", "ValidationError", "MemoryFault"}


def test_every_truncation_gives_only_our_errors():
    outcomes = [outcome(SEED_KERNEL[:end]) for end in range(len(SEED_KERNEL) - 1)]
    assert set(outcomes) <= {"ParseError", "ValidationError", "LaunchError", "UnsupportedError"}
