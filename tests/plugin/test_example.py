"""examples/project, as it is committed, under real toolkits."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2] / "examples/project"


def outcomes(toolkit, folder, *words):
    selection = f"--ptxlab-toolkit={toolkit.ptxas}", f"--ptxlab-json={folder}/report.json"
    command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", *selection, *words]
    done = subprocess.run(command, cwd=PROJECT, env=os.environ | {"PYTEST_ADDOPTS": ""}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    tests = json.loads((folder / "report.json").read_text())["tests"]
    return {each["test"].partition("::test_")[2].replace(toolkit.name, "T"): each["outcome"] for each in tests}


@pytest.mark.ptxlab(ptx="8.8", nvrtc=True)
def test_it_passes_with_no_golden_edited(toolkit, tmp_path):
    words = ["--ptxlab-require=all"] + ["--ignore=tests/test_tiles.py"] * (
        not toolkit.has("tileiras") and toolkit.max_ptx > (8, 8)
    )
    found = outcomes(toolkit, tmp_path, *words)
    assert (found["the_code[T]"], found["count_is_as_it_was[T]"], found["scale[T]"]) == ("passed",) * 3
    noftz = [outcome for name, outcome in found.items() if "noftz" in name]
    assert noftz == ["passed" if toolkit.name >= "13.4" else "skipped"] * 4


@pytest.mark.ptxlab(tileiras=True)
def test_its_tiles_are_gated(toolkit, tmp_path):
    first = {
        "it_compiles[T]": "13.1",
        "it_compiles_for_hopper[T]": "13.3",
        "its_tile_ir[T]": "13.4",
        "it_doubles[T-sm_80]": "13.2",
        "it_doubles[T-sm_90]": "13.3",
        "it_doubles[T-sm_120]": "13.1",
    }
    found = outcomes(toolkit, tmp_path, "tests/test_tiles.py", "--ptxlab-gpu=sm_80,sm_90,sm_120")
    assert found == {name: "passed" if toolkit.name >= since else "skipped" for name, since in first.items()}
