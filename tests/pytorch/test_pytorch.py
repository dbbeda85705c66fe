"""PyTorch's CUDA build under `exec`. `make pytorch` installs it, and makes its absence an error."""

import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from programs import TOOLKIT, execute, succeed

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
pytestmark = pytest.mark.skipif(not os.environ.get("PTXLAB_CLIENTS"), reason="run by `make pytorch`")


@pytest.fixture(autouse=True)
def own_caches(tmp_path_factory, monkeypatch):
    for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / name))


def run_tests(path, folder, *options, choice=""):
    """The outcome of `exec`, and each test's failure, or None."""
    command = [sys.executable, "-m", "pytest", "--noconftest", f"--junitxml={folder}/tests.xml", "-k", choice, path]
    outcome = execute(*command, options=["--gpu", "a100,h100", *options])
    cases = ElementTree.parse(folder / "tests.xml").iter("testcase")
    return outcome, {case.get("name"): next((each.text for each in case), None) for case in cases}


def place_of(path, words):
    return f"{path}:{next(at for at, line in enumerate(path.read_text().splitlines(), 1) if words in line)}"


@pytest.mark.parametrize("options", [("--check", "race,init,sync"), ("--seed", "1")])
def test_operators(options, tmp_path):
    # An operator that a seed has put off can only fault.
    choice = "not overlap" if "--seed" in options else ""
    outcome, failures = run_tests(HERE / "inside_operators.py", tmp_path, *options, choice=choice)
    assert outcome.status == 0 and len(failures) > 30 and not any(failures.values()), outcome.output
    assert [report.partition(":")[0] for report in outcome.reports] == ["unsupported"]
    assert outcome.summary["launches"] == 0 and outcome.summary["host_operators"] > 1000


def test_only_the_tests_with_bad_kernels_fail_and_each_has_its_report(tmp_path):
    path = HERE / "inside_kernels.py"
    outcome, failures = run_tests(path, tmp_path, "--check", "race,init,sync", "--autotune", "all")
    expected = {
        "test_bad_overrun": f"past the end of the float32[4, 25] tensor made at {place_of(path, 'the short tensor')}",
        "test_bad_empty_input": "an uninitialised value is stored to global memory",
        "test_bad_configuration": "disagree on 'target': 128 of 256 elements differ",
        "test_bad_launch_on_the_wrong_gpu": "cannot be accessed from Triton",
    }
    assert {name for name, failure in failures.items() if failure} == set(expected), outcome.output
    assert all(words in failures[name] for name, words in expected.items())
    assert any("of GPU 1, to which peer access is not enabled" in report for report in outcome.reports)
    assert place_of(path, "the faulty line") in failures["test_bad_overrun"] and len(failures) == 11


@pytest.mark.parametrize(("options", "untried", "status"), [((), 3, 0), (("--autotune", "2"), 1, 1)])
def test_autotuners_try_only_what_is_asked(options, untried, status, tmp_path):
    outcome, _ = run_tests(HERE / "inside_kernels.py", tmp_path, *options, choice="configuration")
    assert (outcome.summary["untried_configurations"], outcome.status) == (untried, status), outcome.output


def test_an_extension():
    path, tools = HERE / "with_extension.py", f"{Path(sys.executable).parent}:{TOOLKIT / 'bin'}:{os.environ['PATH']}"
    outcome = execute(sys.executable, path, options=["--gpu", "h100"], CUDA_HOME=str(TOOLKIT), PATH=tools)
    assert (outcome.summary["command_status"], outcome.summary["launches"]) == (0, 2), outcome.output
    assert f"past the end of the float32[7] tensor made at {place_of(path, 'the short result')}" in outcome.reports[0]


def test_a_seed_shows_a_missing_wait_between_streams():
    outcome = succeed(sys.executable, HERE / "with_side_streams.py", options=["--seed", "1"])
    assert set(outcome.output.split()) == {"20", "11"}


def test_a_sample_of_opinfo():
    outcome = succeed(sys.executable, HERE / "opinfo.py", "--every", "12", "--samples", "3", options=())
    assert [int(count) > 40 for count in re.findall(r"'agrees': (\d+)", outcome.output)] == [True] * 3


def test_the_readmes_example(tmp_path):
    outcome, failures = run_tests(ROOT / "examples/test_triton.py", tmp_path)
    assert outcome.status == 1 and [name for name, failure in failures.items() if failure] == ["test_double[100]"]
    shown = re.search(r"examples/test_triton.py\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    for piece in re.split(r"\.\.\.|\n", shown):
        assert piece.strip() in outcome.output, piece


@pytest.mark.parametrize(
    ("omitted", "words"),
    [
        ("nothing", ""),
        ("side_waits", "the read by aten::mm in non-blocking stream"),
        ("main_waits", "the read by aten::sum"),
        ("record_stream", "`record_stream`"),
        ("host_waits", "race with the host"),
    ],
)
def test_a_missing_wait_is_a_race(omitted, words):
    script = HERE / "with_missing_waits.py"
    outcome = execute(sys.executable, script, omitted, options=["--check", "race"])
    assert (outcome.status, outcome.summary["command_status"]) == (bool(words), 0), outcome.output
    assert not words or (words in outcome.reports[0] and f"from {script}:" in outcome.reports[0])
