"""What ptxas refuses, a strict load refuses and a lenient one warns of. What it takes, both load."""

import warnings

import numpy as np
import pytest
from click.testing import CliRunner
from kernels import assert_points_at, run, text

import ptxlab
from ptxlab import InvalidPtxWarning, toolkits
from ptxlab._cli.main import main

STRICT = {"strict": True}
MISTYPED = ".reg .u32 u; mov.u32 u, 0x3F800000;\nadd.f32 u, u, u;\nmov.u32 %r0, u;"
SEVERAL_RESULTS = ".func (.reg .b32 a, .reg .b32 b) two { }"
"""With such a function in a module, ptxas gives up its ABI, which has no predicates."""


@pytest.fixture(scope="module")
def takes(ptxas):
    kit = toolkits.find(ptxas)
    return lambda source: kit.assemble(source).ok


def first_word(module):
    out = np.zeros(1, np.uint32)
    module.get_function(module.kernel_names[-1])(1, 1, (out,))
    return out[0]


@pytest.mark.parametrize(
    ("source", "culprit", "value"),
    [
        (text(MISTYPED), "add.f32", 0x40000000),
        (text("add.u32 %r0, %ntid.x, 1;"), "add.u32", 2),
        (text("mov.u32 %r0, 3;", version="6.0", target="sm_80"), ".target", 3),
        (text(".shared .b8 s[50000]; st.shared.u8 [s + 49999], 4; ld.shared.u8 %r0, [s + 49999];"), ".entry", 4),
        (text("mov.u32 %r0, 5;", top=".func a.b { }"), "a.b", 5),
        (text("call (%r0), f;") + ".func (.reg .b32 r) f { mov.b32 r, 6; }", "call", 6),
        (text("ld.global.f32 %f0, [g]; mov.b32 %r0, %f0;", top=".global .f32 g = 2;"), "g = 2", 0x40000000),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_what_has_a_plain_meaning_runs_with_a_warning_unless_strict(takes, source, culprit, value):
    assert not takes(source)
    with pytest.raises(ptxlab.ValidationError) as refused:
        ptxlab.load(source, strict=True)
    assert_points_at(refused.value, culprit)
    with pytest.warns(InvalidPtxWarning) as caught:
        assert first_word(ptxlab.load(source)) == value
    [warning] = caught
    assert warning.filename == __file__ and str(refused.value) in str(warning.message)


def test_what_only_some_targets_take_is_a_flaw_on_the_others_every_time(takes):
    body = "mov.u32 %r1, 6; shfl.sync.idx.b32 %r0, %r1 + 1, 0, 31, 1;"
    assert takes(text(body)) and not takes(text(body, target="sm_80"))
    assert first_word(ptxlab.load(text(body), strict=True)) == 7
    for _ in range(2):
        with pytest.warns(InvalidPtxWarning, match="sm_90"):
            assert first_word(ptxlab.load(text(body, target="sm_80"))) == 7


def test_a_module_warns_once():
    with pytest.warns(InvalidPtxWarning, match="and 1 more") as caught:
        module = ptxlab.load(text(MISTYPED + "ret;;", top=".entry other { ret;; }"))
        module.get_function("k"), module.get_function("other")
    assert len(caught) == 1


def test_a_warning_that_is_an_error_stays_one():
    module = ptxlab.load(text(MISTYPED))
    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            with pytest.raises(InvalidPtxWarning):
                module.get_function("k")


@pytest.mark.parametrize("unused", [".func f { frob; }", ".entry e { ret;; }", ".global .u32 g[1] = {1, 2};"])
def test_only_a_strict_load_looks_at_what_is_not_used(unused):
    source = text("mov.u32 %r0, 1;", top=unused)
    assert first_word(ptxlab.load(source)) == 1
    with pytest.raises(ptxlab.ValidationError) as caught:
        ptxlab.Device(strict=True).load(source)
    assert_points_at(caught.value, unused)


def test_strict_is_a_truth_value():
    with pytest.raises(ptxlab.SetupError, match="True or False"):
        ptxlab.Device(strict="no")


def test_a_later_version_loads_strictly():
    assert run("mov.u32 %r0, 1;", 1, version="10.0", target="sm_130", device=STRICT) == [1]


def test_the_run_command(tmp_path):
    (path := tmp_path / "k.ptx").write_text(text(MISTYPED))
    with warnings.catch_warnings(action="default"):
        lenient, strict = (CliRunner().invoke(main, ["run", *flag, str(path), "u32x1"]) for flag in ([], ["--strict"]))
    assert (lenient.exit_code, strict.exit_code) == (0, 1)
    assert lenient.stderr.startswith("InvalidPtxWarning: ptxas would refuse") and str(2**30) in lenient.stdout
    assert strict.stderr.startswith("ValidationError") and "add.f32" in strict.stderr


@pytest.mark.parametrize(
    ("body", "top", "expected"),
    [
        ("add.u32 %r0, %t + 1, %t + -3;", "", lambda t: (2 * t - 2) % 2**32),
        ("cvt.u64.u32 %rd1, %t; st.u32 [%mine], %rd1 + 1 << 2; ret;", "", lambda t: t + 4),
        ("mov.u32 %r0, 9; setp.eq.u32 %p1, %t, 1; @%p1 mov.u32 %r0, %r0 + 1;", "", lambda t: 9 + (t == 1)),
        ("mul.lo.u32 %r0, %laneid + 2, 3;", "", lambda t: 3 * (t % 32 + 2)),
        ("sub.u64 %rd1, g + 12, g + 4; cvt.u32.u64 %r0, %rd1;", ".global .b32 g[4];", lambda t: 8),
        (".reg .b32 x<12>; mov.u32 x1, %t; mov.u32 x010, 7; add.u32 %r0, x01, x10;", "", lambda t: t + 7),
        (
            "st.shared.u32 s[%t], %t; mov.u32 %r1, s[%t]; cvt.u16.u32 %h1, %r1; ld.shared.u32 %r0, [%h1];",
            ".shared .u32 s[40];",
            lambda t: t,
        ),
        (
            "cvt.u16.u32 %h1, %t; and.b16 %h1, %h1, 1; ld.global.u32 %r0, g[%h1];",
            ".global .u32 g[2] = {5, 6};",
            lambda t: 5 + t % 2,
        ),
        ("@%is_explicit_cluster mov.u32 %r0, 1; @!%is_explicit_cluster add.u32 %r0, %r0, 2;", "", lambda t: 2),
        (
            ".extern .func (.param .b64 r) malloc(.param .b64 n); call (%rd1), malloc, (4); st.u32 [%rd1], %t;"
            "ld.u32 %r0, [%rd1];",
            "",
            lambda t: t,
        ),
        (
            ".global .u32 a = 8; .global .u64 p = a; ld.global.u64 %rd1, [p]; ld.global.u32 %r0, [%rd1];",
            "",
            lambda t: 8,
        ),
    ],
)
def test_what_ptxas_takes_runs(takes, body, top, expected):
    assert takes(text(body, top=top))
    assert run(body, 40, top=top, device=STRICT) == [*map(expected, range(40))]


@pytest.mark.parametrize(
    ("body", "top", "expected"),
    [
        (
            "and.b32 %r1, %t, 1; setp.eq.u32 %p1, %r1, 1; call (%p2, %r2), f, (%p1, %t); selp.u32 %r0, %r2, 99, %p2;",
            ".func (.reg .pred p, .reg .b32 r) f(.reg .pred q, .reg .b32 x) { not.pred p, q; add.u32 r, x, 1; }",
            lambda t: 99 if t % 2 else t + 1,
        ),
        (
            "setp.lt.u32 %p1, %t, 3; setp.lt.u32 %p2, %t, 9; @%p1 call (%p2), f, (%p2); selp.u32 %r0, 1, 0, %p2;",
            SEVERAL_RESULTS + ".func (.reg .pred p) f(.reg .pred q) { not.pred p, q; }",
            lambda t: 3 <= t < 9,
        ),
    ],
)
def test_predicates_pass_through_calls(takes, body, top, expected):
    assert takes(text(body, top=top, target="sm_80"))
    assert run(body, 40, top=top, target="sm_80", device=STRICT) == [*map(expected, range(40))]


@pytest.mark.parametrize(
    "line",
    [
        "add.f32 %f0, %f0 + 1, %f0;",
        "add.u64 %rd1, %r1 + 1, 2;",
        "testp.f32 %p1, %f0;",
        "fma.rz.bf16x2 %r1, %r1, %r1, %r1;",
        "rcp.rn.ftz.f64 %rd1, %rd1;",
        "isspacep.shared %p1, %r1;",
        ".reg .b128 q; mov.b128 q, 1;",
        "ld.shared.u32 %r1, [%laneid];",
        "st.v2.b32 [%rd1], {%r1.b0, %r1};",
        "sust.p.1d.b32.clamp [%rd1, {%r1}], {%r1, %r1};",
        "fns.b32 %r1, %r1, %rd1 + 1, 1;",
    ],
)
def test_what_ptxas_takes_without_a_meaning_is_refused_at_launch(takes, line):
    assert takes(text(line))
    kernel = ptxlab.load(text(line), strict=True).get_function("k")
    with pytest.raises(ptxlab.UnsupportedError) as caught:
        kernel(1, 1, (np.zeros(1, np.uint32),))
    assert_points_at(caught.value, line)
