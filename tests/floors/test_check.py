"""`ptxlab check`. Each verdict is also asked of real ptxas."""

import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from modules import module

from ptxlab._floors.verdict import Verdict
from ptxlab._ptx.target import Target


def errors(text, relocatable=False):
    return Verdict(text if isinstance(text, bytes) else text.encode(), "k.ptx", None, (), relocatable).errors


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("add.f32 f32_, u32_, f32_;", "operand 2 of 'add.f32' must be .f32, but the register is .u32"),
        ("add.u32 u32_, u64_, 1;", "the register is .u64"),
        ("add.u32 u32_, %tid.x, 1;", "special register"),
        ("add.f32 f32_, f32_, 1;", "not an integer"),
        ("add.u32 u32_, u32_;", "takes the operands (d, a, b), but has 2"),
        ("add.rn.rn.f32 f32_, f32_, f32_;", "repeats a modifier"),
        ("mul.u32.lo u32_, u32_, u32_;", "must start with 'mul.lo'"),
        ("fma.f32 f32_, f32_, f32_, f32_;", "did you mean"),
        ("mov.u32 u32_, nowhere;", "not declared"),
        ("@u32_ ret;", "a guard must be a predicate"),
        ("ld.global.u32 u32_, [u32_];", "64 bits"),
        ("ld.global.u32 u32_, [u64_-4];", "x+-4"),
        ("ld.global.v2.u32 {u32_, u64_}, [u64_];", "different sizes"),
        ("mov.f32 f32_, -0f3F800000;", "cannot be negated"),
        ("mov.f32 f32_, 1.0 + 1;", "mix integers"),
        ("ret;;", "ends no statement"),
        ("cp.async.ca.shared.global [b32_], [b64_], 8, 9;", "more bytes than it copies"),
        ("createpolicy.fractional.L2::evict_last.b64 b64_, 1.5;", "at most 1"),
        ("elect.sync b32_|_, -1;", "cannot discard"),
        ("tcgen05.fence::before_thread_sync;", "needs .target"),
        ("atom.global.add.noftz.v2.f32 {f32_, f32_}, [b64_], {f32_, f32_};", "needs .version 9.4"),
        ("shfl.up.b32 b32_, b32_, 1, 0;", "not allowed from .version 6.4 on sm_70"),
        (
            "mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {f32_, f32_, f32_, f32_}, "
            "{f32_, f32_}, {b32_}, {f32_, f32_, f32_, f32_};",
            "operand 2",
        ),
        ("wmma.load.a.sync.aligned.row.m16n16k16.bf16 {u32_, u32_, u32_, u32_}, [b64_];", "the register is .u32"),
        ("cp.async.bulk.prefetch.tensor.1d.L2.global [b64_+128, {b32_}];", "cannot have an offset"),
        ("div.f32 f32_, f32_, f32_;", "did you mean 'div.rn.f32'"),
        (".reg .b32 x1; .reg .b32 x<4>;", "declared twice"),
    ],
)
def test_a_line_that_ptxas_refuses(newest, line, complaint):
    assert not newest.assemble(module(line)).ok
    [(at, message)] = errors(module(line))
    assert (at, complaint in message) == (6, True), message


@pytest.mark.parametrize(
    "top",
    [
        ".global .u32 .align 8 a;",
        ".global .u32 a[2 * 2];",
        ".global .u32 a[2] = 1;",
        ".global .u32 a[2] = {1, 2, 3};",
        ".global .u32 a[] = {1, 2,};",
        ".global .f32 a = 1;",
        ".global .v4 .f64 a;",
        ".shared .u32 a = 1;",
        ".local .u32 a;",
        ".extern .global .u32 a; .global .u32 a;",
        ".address_size 64",
        ".func f();",
        ".func f(.param .b32 a); .func f(.param .b64 a) { ret; }",
        ".extern .func f() { ret; }",
        ".entry e(.param .b8 a[]) { ret; }",
        ".entry e() .maxntid 32 .reqntid 32 { ret; }",
        ".entry e() .maxnctapersm 2 { ret; }",
        ".extern .func f(); .entry e() { call f; }",
        ".entry e() { .shared .b8 s[49153]; st.shared.b8 [s], 1; }",
        '.file 1 "caf\u00e9"',
    ],
)
def test_a_declaration_that_ptxas_refuses(newest, top):
    assert not newest.assemble(module(top=top)).ok
    assert [line for line, _ in errors(module(top=top))] == [4]


@pytest.mark.parametrize(
    ("line", "top"),
    [
        ("add.u32 u32_, s32_, b32_; ld.global.u8 u32_, [u64_+-4];", ""),
        ("cp.async.cg.shared.global [b32_], [b64_], 16, 16;", ""),
        ("st.global.v2.u32 [b64_], {%tid.x, b32_};", ""),
        (
            "mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {f32_, f32_, f32_, f32_}, {b32_, 0}, {b32_}, "
            "{0f00000000, 0f00000000, 0f00000000, 0f00000000};",
            "",
        ),
        ("isspacep.shared pred_, u32_; testp.f32 pred_, f32_;", ""),
        ("tex.2d.v4.f32.f32 {f32_, f32_, f32_, f32_}, [t, {f32_, f32_, f32_, f32_}];", ".global .texref t;"),
        ("call (_), f;", ".func (.reg .b32 r) f() .extern .shared .b8 s[]; .func (.reg .b32 r) f() { ret; }"),
        ("", ".align 8 .global .u32 a; // caf\u00e9"),
    ],
)
def test_what_ptxas_takes(newest, line, top):
    assert newest.assemble(module(line, top=top)).ok
    assert errors(module(line, top=top)) == []


@pytest.mark.parametrize("data", [module().encode("utf-8-sig"), module().encode("utf-16"), module().encode() + b"\0"])
def test_files_that_load_would_take(newest, data):
    assert not newest.assemble(data, "sm_90").ok
    assert len(errors(data)) == 1


def test_every_bad_line_is_named():
    assert [line for line, _ in errors(module("foo;", "ret;", "add.u32 f32_, 1, 1;"))] == [6, 8]


def test_relocatable_code_may_call_outside(newest):
    text = module("call f;", top=".extern .func f();")
    assert newest.assemble(text, options=["-c"]).ok
    assert errors(text, relocatable=True) == []


def test_the_lowest_header_and_its_lines(cli, newest):
    lines = "tanh.approx.f32 f32_, f32_;", "mov.u64 u64_, %clock64;", "ld.global.L2::128B.u32 u32_, [b64_];"
    Path("k.ptx").write_text(module(*lines))
    [report] = cli("check", "--json", "k.ptx").json
    assert [report[key] for key in ("file", "ok", "min_ptx", "min_sm", "errors")] == ["k.ptx", True, "7.4", "sm_75", []]
    assert [(each["holds"], each["lines"]) for each in report["held_by"]] == [
        ("target", [6]),
        ("target", [8]),
        ("version", [8]),
    ]
    headers = ("7.4", "sm_75"), ("7.3", "sm_75"), ("7.4", "sm_72")
    assert [newest.assemble(module(*lines, version=v, target=t)).ok for v, t in headers] == [True, False, False]
    assert "version held by ld.global.L2::128B.u32 (line 8)" in cli("check", "k.ptx").stdout


def test_code_that_only_special_targets_have(cli):
    Path("k.ptx").write_text(module("wgmma.fence.sync.aligned;", target="sm_90a"))
    [report] = cli("check", "--json", "k.ptx").json
    assert (report["min_sm"], report["targets"]) == (None, {"sm_90a": "8.0"})


@pytest.mark.parametrize(
    ("version", "own", "target"),
    [
        ("7.8", "sm_90", "sm_90"),
        ("8.6", "sm_90", "sm_90"),
        ("7.0", "sm_70", "sm_75"),
        ("7.0", "sm_70", "sm_70"),
        ("8.0", "sm_90a", "sm_100"),
        ("8.8", "sm_100f", "sm_103"),
        ("9.0", "sm_100f", "sm_110"),
        ("7.0", "sm_90", "sm_90"),
    ],
)
def test_a_given_toolkit_and_target(cli, toolkit, version, own, target):
    Path("k.ptx").write_text(text := module(version=version, target=own))
    [report] = cli("check", "--json", "--toolkit", toolkit.name, "--target", target, "k.ptx").json
    assert report["ok"] == toolkit.assemble(text, target, check=False).ok, report


@pytest.mark.parametrize("own", ["sm_80", "sm_90a", "sm_100", "sm_100f", "sm_103f", "sm_101a", "sm_120f"])
def test_which_architectures_take_a_target(newest, own):
    text = module(target=own)
    taken = [arch for arch in newest.archs if not Verdict(text.encode(), "k", None, [Target.of(arch)], False).errors]
    assert taken == [arch for arch in newest.archs if newest.assemble(text, arch).ok]


@pytest.mark.parametrize("line", ["// caf\u00e9", "fma.rn.oob.f16 b16_, b16_, b16_, b16_;", "fence.acquire.gpu;"])
def test_where_toolkits_differ_from_each_other(cli, toolkit, line):
    Path("k.ptx").write_text(text := module(line, version="7.8"), encoding="utf-8")
    [report] = cli("check", "--json", "--toolkit", toolkit.name, "k.ptx").json
    assert report["ok"] == toolkit.assemble(text, check=False).ok, report


def test_a_form_that_the_back_end_cannot_take(cli, newest):
    registers = "{" + ", ".join(f"r{index}" for index in range(4)) + "}"
    lines = ".reg .b64 r<4>;", f"ld.proxy::readonly.v4.b64 {registers}, [b64_];", f"st.v4.b64 [b64_], {registers};"
    Path("k.ptx").write_text(text := module(*lines, version="9.4", target="sm_100"))
    assert ("back end" in cli("check", "--toolkit", newest.name, "k.ptx").stdout) == (not newest.assemble(text).ok)


def test_every_file_and_target_is_judged(cli):
    Path("k.ptx").write_text(module())
    Path("k.cu").write_text("")
    result = cli("check", "--target", "sm_80", "--target", "sm_90", "k.cu", "missing.ptx", "k.ptx")
    assert (result.exit_code, "cannot be assembled for sm_80" in result.stdout) == (2, True)
    assert "ptxlab matrix" in result.stderr and "cannot read missing.ptx" in result.stderr


def test_annotations_keep_names_as_text(cli):
    Path("a,b\n::x.ptx").write_text(module("mov.u32 u32_, %nope;"))
    result = cli("check", "--github", "a,b\n::x.ptx")
    assert result.exit_code == 1
    assert result.stdout.startswith("::error file=a%2Cb%0A%3A%3Ax.ptx,line=6::'%25nope' is not declared")
    assert result.stdout.count("\n") == 1


@pytest.mark.parametrize(
    "words", ["missing.ptx", ". ", "--toolkit 12 k.ptx", "--toolkit 14.9 k.ptx", "--target 90 k.ptx"]
)
def test_bad_calls(cli, words):
    Path("k.ptx").write_text(module())
    assert cli("check", *words.split()).exit_code == 2


def test_it_needs_no_toolkit_and_no_heavy_library(tmp_path):
    (tmp_path / "k.ptx").write_text(module("add.f32 f32_, f32_, f32_;"))
    command = [sys.executable, "-X", "importtime", "-m", "ptxlab", "check", "--toolkit", "12.8", tmp_path / "k.ptx"]
    done = subprocess.run(command, env={"PTXLAB_CACHE_DIR": str(tmp_path)}, capture_output=True, text=True)
    assert "above 8.7" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "llvmlite", "rich", "_toolkit.kit"))


def test_a_real_compilers_output_passes(shared_data):
    with tarfile.open(shared_data / "data/suite_kernels.tar.xz") as archive:
        kernels = [archive.extractfile(each).read() for each in archive if each.name.endswith(".ptx")][::10]
    assert len(kernels) > 100
    assert [problem for kernel in kernels for problem in errors(kernel)] == []
