"""Programs that NVIDIA's compiler and headers build, so that layouts and codes are checked against theirs."""

import re

import pytest
from programs import built_once, execute

from driver.conftest import PROGRAMS

BUILDS = [("runtime.cu", 13), ("libraries.cu", 13), ("driver.cpp", 13), ("host_only.cpp", 12), ("host_only.cpp", 13)]
BUILDS += [("textures.cu", 13), ("surfaces.cu", 13), ("driver_images.cpp", 13), ("arrays.cpp", 12), ("arrays.cpp", 13)]
BUILDS += [("hopper.cu", 13), ("nested.cu", 13), ("rules.cu", 13)]
SCENARIOS = [
    pytest.param(source, version, name, comments, id=f"{source}-{version}-{name}")
    for source, version in BUILDS
    for comments, name in re.findall(r"((?://.*\n)*)SCENARIO\((\w+)\)", (PROGRAMS / source).read_text())
]


@pytest.mark.parametrize(("source", "version", "name", "comments"), SCENARIOS)
def test_scenario(build, source, version, name, comments):
    checks = [f"--check={names}" for names in re.findall(r"// check (.*)", comments)]
    outcome = execute(
        build(source, version), name, options=[*checks, "--gpu", "h100" if source == "hopper.cu" else "t4,t4"]
    )
    assert outcome.status == int((re.findall(r"// status (\d+)", comments) or [0])[0]), outcome.output
    unexplained = set(outcome.reports)
    for kind, text in re.findall(r"// reports ([\w ]+): (.*)", comments):
        found = {report for report in outcome.reports if report.startswith(kind) and text in report}
        assert found and outcome.output.count(text) == (kind != "leak"), outcome.output
        unexplained -= found
    assert not unexplained


@pytest.mark.parametrize("gpus", ["h100,h100", "orin", "sm_110"])
def test_outside_rules(shared_data, tmp_path_factory, gpus):
    program = built_once(tmp_path_factory, "contract", ["nvcc", shared_data / "contract.cu", "-lcuda"])
    outcome = execute(program, options=["--gpu", gpus])
    assert outcome.summary["command_status"] == 0, outcome.output
