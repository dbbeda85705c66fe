"""`check`, `load(strict=True)` and the driver give one verdict, and it is that of real ptxas."""

import importlib.util
from pathlib import Path

import pytest

import ptxlab

HERE = Path(__file__).parent
REGISTERS = " ".join(f".reg .{type} {type}_;" for type in "pred b8 b16 u16 f16 b32 u32 s32 f32 b64 u64 f64".split())


@pytest.fixture(scope="module")
def agreement():
    spec = importlib.util.spec_from_file_location("agreement", HERE.parents[1] / "benchmarks/agreement.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_valid_and_mutated_instructions_under_right_and_wrong_headers(agreement, newest):
    texts = [text for _, text in agreement.pairs(2000, [newest.name])]
    rows = dict(zip(texts, agreement.verdicts(newest, texts), strict=True))
    assert 500 < sum(by_ptxas is None for by_ptxas, *_ in rows.values()) < 1500
    assert {text: ours for text, (_, *ours) in rows.items() if len({*map(bool, ours)}) > 1} == {}
    wrong = {text: row for text, row in rows.items() if bool(row[0]) != bool(row[1])}
    assert len(wrong) <= 2, wrong


def as_module(case):
    case = case.removeprefix("~ ").replace("\\n", "\n")
    if case.startswith("!"):
        return case[1:] + "\n"
    top, _, body = case.rpartition(" ##")
    head = ".version 9.0\n.target sm_90\n.address_size 64"
    return f"{head}\n{top}\n.visible .entry k(.param .u64 out) {{ {REGISTERS}\n{body}\n}}\n"


def test_the_rules_for_whole_modules(agreement, newest):
    cases = [line for line in (HERE / "modules.txt").read_text().splitlines() if line and not line.startswith("//")]
    rows = dict(zip(cases, agreement.verdicts(newest, [*map(as_module, cases)]), strict=True))
    differing = {case: row for case, row in rows.items() if len({*map(bool, row)}) > 1}
    assert {case: row for case, row in differing.items() if not case.startswith("~")} == {}
    assert [case for case in cases if case.startswith("~") and case not in differing] == []


def test_the_compilers_cases_load_strictly(shared_data, newest):
    paths = sorted((shared_data / "cases").glob("*.ptx"))
    taken = [path for path in paths if newest.assemble(path.read_bytes()).ok]
    assert len(taken) > 25
    assert all(ptxlab.load(path, strict=True).kernel_names for path in taken)
