"""The interpolator, its tables, and what hardware was recorded to give."""

import json
import os
import subprocess
import sys
from pathlib import Path

import kernels
import numpy as np
import pytest
from programs import PTXLAB, execute

from ptxlab import SetupError
from ptxlab._conform import fitting
from ptxlab._isa import tables

RECORDINGS = Path(__file__).parents[2] / "recordings"


def run(*command, **variables):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, env=os.environ | variables)


@pytest.mark.parametrize("variables", [{}, {"PTXLAB_CPU": "x86-64"}])
def test_the_built_in_tables_give_another_cards_recorded_bits(shared_data, variables):
    if variables and os.uname().machine != "x86_64":
        pytest.skip("needs an x86 host")
    folder = shared_data / "approx"
    command = sys.executable, folder / "check.py", folder / "expected.json", "--quick"
    done = run(*command, **variables)
    assert done.returncode == 0, done.stdout + done.stderr


def visible_sums(name, table):
    """At every position, with all the bits that any input can show."""
    (linear, square), shift = fitting.terms(name), tables.WIRINGS[name].shift0 - tables.GRAIN
    sums = np.concatenate([(c0 << shift) + c1 * linear + c2 * square for c0, c1, c2 in table.rows])
    sums += table.bias >> tables.GRAIN
    # An f32 lacks the last 29 bits of an f64.
    return sums if name == "lg2" else (sums.astype(float).view(np.int64) >> 29)[name == "rsqrt" :]


def test_the_built_in_tables_are_the_fitted_ones(tmp_path):
    if os.environ.get("PTXLAB_TIER") == "2":
        pytest.skip("once is enough")
    done = run(*PTXLAB, "conform", "fit", RECORDINGS / "h200.binades.npz", "-o", fitted := tmp_path / "h200.json")
    assert done.returncode == 0, done.stdout + done.stderr
    for name, table in tables.read(fitted).items():
        assert np.array_equal(visible_sums(name, table), visible_sums(name, tables.read(tables.BUILT_IN)[name])), name


def test_fitting_recovers_a_cards_tables(shared_data, tmp_path):
    if os.environ.get("PTXLAB_TIER") == "2":
        pytest.skip("once is enough")
    given, recording, fitted = shared_data / "approx/tables.json", tmp_path / "card.npz", tmp_path / "card.json"
    done = run(*PTXLAB, "conform", "record", "--emulated", "--binades", recording, PTXLAB_APPROX_TABLES=str(given))
    assert done.returncode == 0, done.stderr
    done = run(*PTXLAB, "conform", "fit", recording, "-o", fitted)
    assert done.returncode == 0 and "tables tables.json (sha256" in done.stdout, done.stdout + done.stderr
    for name, table in tables.read(fitted).items():
        assert np.array_equal(visible_sums(name, table), visible_sums(name, tables.read(given)[name])), name


def test_fitting_names_the_rows_that_no_table_gives(tmp_path):
    exact = (1 / (1 + np.arange(1 << 23) / 2**23)).astype(np.float32).view(np.uint32)
    arrays = {"rcp.approx.ftz.f32@0": np.diff(exact, prepend=np.uint32(0))}
    np.savez(tmp_path / "exact.npz", origin="a divider", **arrays)
    done = run(*PTXLAB, "conform", "fit", tmp_path / "exact.npz", "-o", tmp_path / "t.json", "--json")
    assert done.returncode == 1 and json.loads(done.stdout)["unfitted"]["rcp"] == [*range(128)]
    assert run(*PTXLAB, "conform", "fit", tmp_path / "t.json", "-o", tmp_path / "u.json").returncode == 2


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"units"', '"unit"', "no table 'ex2'"),
        ('"shift0": 32', '"shift0": 31', "'shift0' of 'ex2' must be 32"),
        (', "rows"', '5, "rows"', "multiple of 2"),
        ("[\n[", "[\n[1, 2, 3], [", "must have 64 rows"),
        ("[\n[", "[\n[9999", "row 0 of 'ex2'"),
        ("{", "", "Extra data"),
    ],
)
def test_bad_tables_are_refused(tmp_path, old, new, words):
    (path := tmp_path / "t.json").write_text(tables.BUILT_IN.read_text().replace(old, new, 1))
    with pytest.raises(SetupError, match=words):
        tables.read(path)


def test_the_summary_names_other_tables(tmp_path):
    (path := tmp_path / "mine.json").write_text(tables.BUILT_IN.read_text(), encoding="utf-16")
    assert execute("true", PTXLAB_APPROX_TABLES=str(path)).summary["tables"].startswith("mine.json (sha256 ")


@pytest.mark.parametrize(
    ("form", "operands", "expected"),
    [
        ("mul.rn.ftz.f32", "0f3f7fffff, 0f00800000", 0),
        ("fma.rn.ftz.f32", "0f3f7fffff, 0f00800000, 0f00000000", 0),
        ("mul.rn.ftz.f32", "0f3f7ffffe, 0f00800001", 0x00800000),
        ("rcp.rp.ftz.f32", "0f7e800001", 0),
        ("rcp.rm.ftz.f32", "0ffe800001", 0x80000000),
        ("cvt.rn.f32.f64", "0dfff8000000000000", 0xFFC00000),
        ("cvt.rz.f32.f64", "0d7ff8123456789abc", 0x7FC091A2),
        ("cvt.rna.tf32.f32", "0f7fc00000", 0x7FC00000),
        ("cvt.rna.tf32.f32", "0fff800001", 0xFF800000),
    ],
)
def test_recorded_results(form, operands, expected):
    assert kernels.run(f"{form} %r0, {operands};", block=1) == [expected]


def test_recorded_nans_of_other_widths():
    assert kernels.run("cvt.rn.f16.f64 %h0, 0d7ff8123456789abc; cvt.u32.u16 %r0, %h0;", block=1) == [0x7E04]
    assert kernels.run("mov.b16 %h0, 0xffc1; cvt.f32.bf16 %r0, %h0;", block=1) == [0xFFC10000]
    widened = "cvt.ftz.f64.f32 %rd0, 0f7fc00000; mov.b64 {%r1, %r2}, %rd0; setp.eq.u32 %p0, %t, 0;"
    assert kernels.run(f"{widened} selp.b32 %r0, %r1, %r2, %p0;", block=2) == [0xE0000000, 0x7FFFFFFF]


def test_a_constant_divisor_has_its_reciprocal_rounded_to_nearest():
    for divisor in np.arange(3, 40, dtype=np.float32):
        found = kernels.run(f"cvt.rn.f32.u32 %f0, %t; div.full.f32 %r0, %f0, {divisor:.1f};")
        assert found == (np.arange(32, dtype=np.float32) * (1 / divisor)).view(np.uint32).tolist()


# (1 + 2^-12)^2 is 1 + 2^-11 + 2^-24, and the last term is lost unless the product is fused.
SQUARE = "mov.f32 %f0, 0f3f800800; mov.f32 %f1, 0f3f801000; mul{} %f0, %f0, %f0;"


@pytest.mark.parametrize(
    ("multiplying", "rest", "fused"),
    [
        (".f32", "sub.f32 %r0, %f0, %f1;", 2.0**-24),
        (".f32", "sub.f32 %r0, %f1, %f0;", -(2.0**-24)),
        (".ftz.f32", "add.ftz.f32 %r0, 0fbf801000, %f0;", 2.0**-24),
        (".rn.f32", "sub.f32 %r0, %f0, %f1;", 0),
        (".f32", "sub.rn.f32 %r0, %f0, %f1;", 0),
        (".f32", "mov.f32 %f0, %f1; sub.f32 %r0, %f0, %f1;", 0),
    ],
)
def test_products_are_fused_when_asked(monkeypatch, multiplying, rest, fused):
    for setting, expected in (("0", 0), ("1", fused)):
        monkeypatch.setenv("PTXLAB_FUSE", setting)
        assert kernels.run(SQUARE.format(multiplying) + rest, block=1) == [np.float32(expected).view(np.uint32)]
