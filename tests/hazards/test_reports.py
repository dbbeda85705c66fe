"""What a hazard says, and the ways to get it and to leave it out."""

import json
import os
import pickle
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from click.testing import CliRunner
from kernels import kernel, text
from programs import execute

import ptxlab
from ptxlab._cli.main import main

RACY = """.shared .u32 box[64]; and.b32 %r2, %t, 63; sub.u32 %r1, 63, %r2;
.loc 1 4 1
st.shared.u32 box[%r2], %t;
.loc 1 5 1
ld.shared.u32 %r0, box[%r1];
.loc 1 6 1"""
FILE = '.file 1 "src/a b.cu"'
SAME = ".shared .u32 word; st.shared.u32 [word], 5; ld.shared.u32 %r0, [word];"


def launch(body=RACY, grid=1, **device):
    kernel(body, top=FILE, device={"checks": ["race"]} | device)(grid, 64, (np.zeros(64 * grid, np.uint32),))


def test_a_race_names_both_sides_and_folds_its_repeats():
    with pytest.raises(ptxlab.Hazard, match=r"missing `__syncthreads\(\)`") as caught:
        launch(grid=3)
    hazard = pickle.loads(pickle.dumps(caught.value))
    write, read = hazard.accesses
    assert (hazard.kind, hazard.variable, hazard.count, hazard.others) == ("race", "box", 3 * 64, ())
    assert (write.role, write.source_line, read.role, read.source_line) == ("write", 4, "read", 5)
    assert write.thread[0] + read.thread[0] == 63 and hazard.line == write.line and read.text in str(hazard)


def test_a_hazard_goes_before_the_fault_that_it_causes():
    with pytest.raises(ptxlab.Hazard, match=r"(?s)makes an address.*%rd5.*and then MemoryFault") as caught:
        launch("ld.global.u32 %r0, [%rd5];", checks=["init"])
    assert isinstance(caught.value.__cause__, ptxlab.MemoryFault)


def test_a_note_fails_only_on_request():
    with pytest.warns(ptxlab.HazardWarning, match="same value") as caught:
        launch(SAME)
    assert caught[0].filename == __file__
    with pytest.raises(ptxlab.Hazard, match="same value"):
        launch(SAME, checks=["same-value"])


@pytest.mark.parametrize("rule", ["race k", "* box", "race a b.cu:5  # known", "race src/*.cu:4"])
def test_a_suppression_that_matches(rule, tmp_path):
    (path := tmp_path / "known").write_text(f"\ufeff# Ours\r\n\r\n{rule}\r\n")
    assert launch(suppress=[rule]) is launch(suppress=path) is None


@pytest.mark.parametrize("rule", ["init k", "race kk", "race b.cu:5", "race a b.cu:6"])
def test_a_suppression_that_does_not(rule):
    with pytest.raises(ptxlab.Hazard):
        launch(suppress=[rule])


@pytest.mark.parametrize("through_exec", [False, True])
def test_json_and_sarif(tmp_path, through_exec):
    (source := tmp_path / "k.ptx").write_text(text(RACY, top=FILE, target="sm_75"))
    options = ["--check", "race", "--sarif", str(log := tmp_path / "log.sarif")]
    if through_exec:
        script = f"""if True:
            from ctypes import *; import os
            out = (c_uint32 * 64)()
            CDLL(os.environ["OCELOT_PATH"]).ptx_run(
                {source.read_bytes()!r}, 1, byref(c_void_p(addressof(out))), 64, 1, 1, 1, 1, 1, 0)"""
        outcome = execute("sh", "-c", '"$@"; "$@"; true', "sh", sys.executable, "-c", script, options=options)
        status, (hazard,) = outcome.status, outcome.summary["hazards"]
    else:
        result = CliRunner().invoke(main, ["run", str(source), "--block", "64", "u32x64", "--json", *options])
        status, (hazard,) = result.exit_code, json.loads(result.stdout)["hazards"]
    assert (status, hazard["fails"], hazard["count"]) == (1, True, 64 << through_exec)
    (found,) = json.loads(log.read_text())["runs"][0]["results"]
    places = [each["physicalLocation"] for each in found["locations"] + found["relatedLocations"]]
    assert [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in places] == [
        ("src/a%20b.cu", 4),
        ("src/a%20b.cu", 5),
    ]


def test_the_pytest_options(pytester, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    source = text(RACY, top=FILE, target="sm_75")
    pytester.makepyfile(f"def test_it(gpu): gpu.load({source!r}).get_function('k')(1, 64, (bytearray(256),))")
    (pytester.path / "known").write_text("race k")
    lines = [
        "--ptxlab-seed=1",
        "--ptxlab-check=race",
        "--ptxlab-check=race --ptxlab-suppress=known",
        "--ptxlab-check=x",
    ]
    assert [pytester.runpytest(*line.split()).ret for line in lines] == [0, 1, 0, pytest.ExitCode.USAGE_ERROR]


@pytest.fixture
def sarif_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def log(body, source):
        (tmp_path / "k.ptx").write_text(ptx := text(body))
        options = ["--block", "64", "u32x64", "--check", "race", "--sarif", "log.sarif"]
        assert CliRunner().invoke(main, ["run", source, *options], input=ptx).exit_code == 1
        return json.loads((tmp_path / "log.sarif").read_text())

    return log


VECTOR_RACE = ".shared .align 8 .u32 pair[2]; st.shared.v2.u32 [pair], {%t, %t};\nld.shared.u32 %r0, [pair];"


def test_sarif_escapes_its_texts_and_links_to_the_other_side(sarif_of):
    (run,) = sarif_of(VECTOR_RACE, "k.ptx")["runs"]
    result = run["results"][0]
    assert run["invocations"][0]["executionSuccessful"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "k.ptx"
    assert r"\[pair\], {{%t, %t}}" in result["locations"][0]["message"]["text"]
    assert f"]({result['relatedLocations'][0]['id']})" in result["message"]["text"]


def test_sarif_names_no_file_where_there_is_none_and_marks_a_failed_run(sarif_of):
    (run,) = sarif_of(f"{VECTOR_RACE} bar.sync 0; trap;", "-")["runs"]
    assert run["results"] and "physicalLocation" not in json.dumps(run)
    assert not run["invocations"][0]["executionSuccessful"]


@pytest.mark.skipif("PTXLAB_SARIF_SCHEMA" not in os.environ, reason="PTXLAB_SARIF_SCHEMA does not name the schema")
@pytest.mark.parametrize(("end", "source"), [("", "k.ptx"), ("bar.sync 0; trap;", "-")])
def test_sarif_suits_its_schema(sarif_of, end, source):
    schema = json.loads(Path(os.environ["PTXLAB_SARIF_SCHEMA"]).read_text())
    jsonschema.validate(sarif_of(VECTOR_RACE + end, source), schema)
