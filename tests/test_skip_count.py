"""A run says how many tests lacked the outside data, and CI fails if the data is there and unused."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SUITE = """
import pytest

@pytest.mark.parametrize("n", [1, 2])
def test_reads(shared_data, n): assert shared_data.is_dir()
def test_skips_for_its_own_reason(shared_data): pytest.skip("another reason")
def test_plain(): pass
"""


@pytest.fixture
def run(pytester, monkeypatch):
    pytester.makepyfile(SUITE)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))

    def run(line, has_data):
        monkeypatch.setenv("PTXLAB_SHARED", str(pytester.path) if has_data else "")
        return pytester.runpytest_subprocess("-p", "outside_data", *line.split())

    return run


@pytest.mark.parametrize("workers", ["", "-n 2"], ids=["alone", "xdist"])
def test_the_last_lines_count_the_skips(run, workers):
    result = run(workers, has_data=False)
    assert result.ret == 0
    assert result.outlines[-2] == "3 tests were skipped for want of outside data."
    assert "set PTXLAB_SHARED" in result.outlines[-1]


@pytest.mark.parametrize(
    ("line", "has_data", "complaint"),
    [
        ("-n 2", True, None),
        ("", False, "0 used it and 3 lacked it"),
        ("-n 2 -k plain", True, "0 used it and 0 lacked it"),
        ("-k own_reason", True, "0 used it and 0 lacked it"),
    ],
)
def test_required_data_must_be_used(run, line, has_data, complaint):
    result = run(f"--require-outside-data {line}", has_data)
    assert result.ret == (1 if complaint else 0)
    assert (complaint or "3 passed, 1 skipped") in result.outlines[-1]


@pytest.mark.parametrize("is_there", [True, False])
def test_ci_requires_the_data_beside_the_checkout(tmp_path, is_there):
    """The real script and Makefile, with a make that only prints its commands."""
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / ".ci", checkout / ".ci")
    for script in ("installs", "oldest"):
        (checkout / ".ci" / script).write_text("#!/bin/sh\n")
    make = tmp_path / "make"
    make.write_text(f'#!/bin/sh\necho "data: $PTXLAB_SHARED."\nexec {shutil.which("make")} -n -C "{ROOT}" "$@"\n')
    make.chmod(0o755)
    if is_there:
        (tmp_path / "shared/cases").mkdir(parents=True)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    lines = subprocess.check_output(checkout / ".ci/run", env=variables, text=True).splitlines()
    whole_run = next(line for line in lines if line.startswith("PTXLAB_TIER=1") and "--ptxlab-toolkit" in line)
    assert ("--require-outside-data" in whole_run) == is_there
    assert f"data: {tmp_path / 'shared' if is_there else ''}." in lines
