"""Coverage, the NaN check, profiles, traces and saved launches, all through `exec`."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from programs import PTXLAB, execute, succeed

HERE = Path(__file__).parent


def records(path, kind):
    return [line.partition(":")[2].split(",") for line in path.read_text().splitlines() if line.startswith(f"{kind}:")]


@pytest.mark.parametrize("tier", ["1", "2"])
def test_counts_are_those_of_the_source(build, tmp_path, tier):
    twice = f"{build('scan', '-G')} & {build('scan', '-G')}; wait"
    succeed("sh", "-c", twice, options=["--coverage", (path := tmp_path / "lcov.info")], PTXLAB_TIER=tier)
    lines = {int(line): int(count) / 2 for line, count in records(path, "DA")}
    # Two blocks of 8 threads, in which thread t goes round t + 1 times.
    expected = {5: 16, 11: 16, 13: 16, 14: 2, 16: 2 * (36 + 8), 17: 2 * 36, 18: 16, 19: 0, 20: 16, 23: 0}
    assert {line: lines[line] for line in expected} == expected
    branches = [(int(line), int(count) / 2) for line, _, _, count in records(path, "BRDA")]
    assert sorted(each for each in branches if each[0] in (13, 18)) == [(13, 2), (13, 14), (18, 0), (18, 16)]
    functions = {name: int(count) for count, name in records(path, "FNDA")}
    assert (functions["_Z5clampi5Range"], functions["_Z6unusedPi"]) == (32, 0)


def test_coverage_turns_on_line_information(tmp_path):
    command = f"nvcc {HERE / 'scan.cu'} && ./a.out"
    outcome = succeed("sh", "-c", command, options=["--coverage", "lcov.info"], cwd=tmp_path)
    missed = {int(line) for line, count in records(tmp_path / "lcov.info", "DA") if count == "0"}
    assert {23, 27} <= missed <= {19, *range(22, 29)}
    assert [*outcome.summary["coverage"]] == [str(HERE / "scan.cu")]


@pytest.mark.parametrize("flag", ["-lineinfo", "-G"])
@pytest.mark.parametrize(
    ("kernel", "words"), [("softmax", "ex2"), ("layer_norm", "-0.99999"), ("attention", "overflow of f16"), ("", "")]
)
def test_a_nan_is_reported_where_it_was_born(build, flag, kernel, words):
    outcome = execute(build("nans", flag), kernel, options=["--check", "nan"])
    assert (outcome.status, len(outcome.reports)) == (bool(kernel), bool(kernel)), outcome.reports
    if kernel:
        source = (HERE / "nans.cu").read_text().splitlines()
        [line] = [number for number, text in enumerate(source, 1) if text.endswith(f"// <- {kernel}")]
        assert f"nans.cu:{line}" in outcome.reports[0] and words in outcome.reports[0]


def test_a_profile_and_its_timeline(build, tmp_path):
    options = ["--profile", tmp_path / "p.html", "--kernel", "sc*"]
    succeed(build("scan", "-lineinfo"), "race", options=options)
    page = (tmp_path / "p.html").read_text()
    assert "scan(int const*" in page and "clash" not in page and "i &lt;= t" in page
    events = json.loads((tmp_path / "p.json").read_text())["traceEvents"]
    assert re.search("clash.*scan", " ".join(each["name"] for each in events if each["ph"] == "X"))


def test_a_trace_of_one_kernel(build):
    output = succeed(build("scan", "-lineinfo"), "race", options=["--trace", "1:5", "--kernel", "scan"]).output
    assert "atomicAdd(&out[" in output and "clash" not in output


def test_a_saved_launch_runs_again(build, tmp_path):
    saved = tmp_path / "scan.ptxlaunch"
    succeed(build("scan", "-lineinfo"), "race", options=["--save-launch", saved, "--launch", "2"])
    command = [*PTXLAB, "run", saved, "--save", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "block 1" in done.stdout, done.stderr
    assert (tmp_path / "arg1.npy").read_bytes()[-64:][52] == 67
    saved.write_bytes(saved.read_bytes()[:-30])
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr
