"""The debugger, coverage and the NaN check, on kernels that are written in Python."""

import json
import os
import sys
from pathlib import Path

import pytest
from debuggers import converse, editor
from programs import execute, succeed

pytestmark = pytest.mark.skipif(not os.environ.get("PTXLAB_CLIENTS"), reason="run by `make clients`")
CHOSEN = "blockIdx.x == 1 && threadIdx.x == 5"
VALUES = {"triton": ("((float *)param_0)[105]", "105.0"), "numba": ("mine + at", "1155.0")}


@pytest.fixture(params=["triton", "numba"])
def sample(request, tmp_path, monkeypatch):
    """Its path, its marked lines, and an expression with its value."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    path = Path(__file__).with_name(f"seen_{request.param}.py")
    lines = {text.rpartition("# ")[2]: number for number, text in enumerate(path.read_text().splitlines(), 1)}
    return path, lines, *VALUES[request.param]


def test_the_terminal(sample):
    path, lines, expression, value = sample
    script = f"""
        break {path.name}:{lines["stop"]} if {CHOSEN}
        run => [block (1, 0, 0), thread (5, 0, 0)]
        print {expression} => {value}
        next => {path.name}:{lines["birth"]}
        reverse-next => {path.name}:{lines["stop"]}
        delete
        continue => status 0
    """
    converse(script, sys.executable, path)


def test_an_editor(sample):
    path, lines, expression, value = sample
    with editor() as client:
        assert client.start(path, lines["stop"], CHOSEN, sys.executable, path) == lines["stop"]
        assert client.value(expression) == value
        assert (client.go("next"), client.go("stepBack")) == (lines["birth"], lines["stop"])
        assert client.finish(path) == 0


@pytest.mark.parametrize("flags", [[], ["--cov-branch", "-n", "1"]])
def test_pytest_cov_needs_nothing_configured(sample, tmp_path, flags):
    path, lines, *_ = sample
    (tmp_path / "test_it.py").write_text(path.read_text())
    succeed(sys.executable, "-m", "pytest", "--cov=.", "--cov-report=json", *flags, cwd=tmp_path)
    missing = json.loads((tmp_path / "coverage.json").read_text())["files"]["test_it.py"]["missing_lines"]
    assert missing == [lines["missed"], max(lines.values())]


def test_the_birth_of_a_nan(sample):
    path, lines, *_ = sample
    assert not succeed(sys.executable, path, options=["--check", "nan"]).reports
    [report] = execute(sys.executable, path, "bug", options=["--check", "nan"]).reports
    assert f"{path}:{lines['birth']}" in report and "Its infinity is from" in report
