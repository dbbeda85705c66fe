"""The bugs of whole programs, each beside its correct form. `// <-` marks the lines that a report must name."""

import re
from pathlib import Path

import pytest
from programs import built_once, execute

HERE = Path(__file__).parent
CHECKED = ["--gpu", "h100", "--check", "race,init,sync", "--timeout", "60"]


def cases():
    for path in sorted(HERE.glob("*.cu")):
        text = path.read_text()
        for found in re.finditer(r"// (\w+)(?:: (.+))?\nCASE\((\w+)\) \{(.*\}\n|(?s:.*?)\n\})", text):
            numbered = enumerate(found[0].splitlines(), text.count("\n", 0, found.start()) + 1)
            lines = {number for number, line in numbered if line.endswith("// <-")}
            yield pytest.param(path, found[3], found[1], found[2], lines, id=found[3])


@pytest.fixture
def program(tmp_path_factory):
    flags = ["-g", "-w", "-std=c++17", "-gencode", "arch=compute_90a,code=compute_90a"]
    return lambda path: built_once(tmp_path_factory, path.stem, ["nvcc", *flags, path])


def problems(outcome):
    return [report for report in outcome.reports if not re.match("leak|note: .*volatile race", report)]


@pytest.mark.parametrize(("path", "name", "kind", "words", "lines"), [*cases()])
def test_only_the_bug_is_reported(program, path, name, kind, words, lines):
    correct = execute(program(path), name, options=CHECKED)
    assert (correct.status, problems(correct)) == (0, []), correct.output
    if kind == "clean":
        return
    faulty = execute(program(path), name, "bug", options=CHECKED)
    assert bool(faulty.status) == (kind != "note")
    assert any(each.startswith(kind) and words in each for each in faulty.reports), faulty.output
    if lines:
        assert {access["source_line"] for access in faulty.summary["hazards"][0]["accesses"]} == lines


@pytest.mark.parametrize("seed", ["1", "2"])
def test_a_seed_hides_no_race_between_streams_and_adds_none(program, seed):
    for arguments, status in ((), 0), (["bug"], 1):
        command = program(HERE / "timeline.cu"), "waits_are_transitive", *arguments
        assert execute(*command, options=[*CHECKED, "--seed", seed]).status == status


def test_limits_need_no_check(program):
    outcome = execute(program(HERE / "limits.cu"), "registers_bound_a_block", "bug", options=["--gpu", "h100"])
    assert outcome.summary["faults"] == 1


def test_an_old_project_can_adopt_the_checks(program, tmp_path):
    known, timeline = tmp_path / "known.txt", program(HERE / "timeline.cu")
    known.write_text("init kept_*  # by hand")
    adopting = [*CHECKED, "--write-suppressions", known]
    for _ in range(2):
        assert execute(timeline, "waits_are_transitive", "bug", options=adopting, cwd=HERE).status == 1
    first, added = known.read_text().splitlines()
    assert first == "init kept_*  # by hand" and added.startswith("race timeline.cu:")
    old = execute(timeline, "waits_are_transitive", "bug", options=[*CHECKED, "--suppress", known])
    assert (old.status, old.summary["suppressed"]) == (0, 1)
    assert execute(timeline, "so_is_a_free", "bug", options=[*CHECKED, "--suppress", known]).status == 1
