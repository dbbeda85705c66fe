"""`ptxlab floor`, and its audit of tables."""

import json
from pathlib import Path

import pytest


def test_a_floor_with_its_evidence(cli):
    [answer] = cli("floor", "--json", "tanh.approx.f32").json
    assert [answer[key] for key in ("min_ptx", "min_sm", "targets", "runs")] == ["7.0", "sm_75", {}, True]
    assert len(answer["evidence"]) >= 12
    for each in answer["evidence"]:
        assert (each["accepted"], len(each["sha256"])) == ({"ptx": "7.0", "target": "sm_75"}, 64)
        assert each["refused"][0] == {"ptx": "6.5", "target": "sm_75"}
        assert each["refused"][1]["target"] == "sm_72"
    assert {route["outcome"].partition(":")[0] for route in answer["routes"]} == {"llvm.nvvm.tanh.approx.f"}


@pytest.mark.parametrize(
    ("form", "phrase"),
    [
        ("atom.global.add.noftz.v2.f32", "Oldest toolkit: 13.4"),
        ("fma.rn.oob.f16", "Oldest toolkit: 12.1"),
        ("wgmma.fence.sync.aligned", "PTX 8.0 on sm_90a\n"),
        ("multimem.st.b32", "ptxlab runs it: not yet"),
        ("shfl.up.b32", "gone from 6.4"),
        ("rcp.rn.f64", "The manual says: PTX 1.4 on sm_13"),
        ("%clock64", "PTX 2.0 on sm_20"),
        (".maxclusterrank", "PTX 7.8 on sm_90"),
        ("add.f32.rn %f1, %f2, %f3;", "PTX 1.0"),
        ("ld.global.nc.L1::no_allocate.L2::128B.v4.f32", "Evidence for its relative"),
    ],
)
def test_what_the_text_tells(cli, form, phrase):
    assert phrase in cli("floor", form).stdout


@pytest.mark.parametrize(
    ("typo", "hint"),
    [
        ("tahn.approx.f32", "'tanh'"),
        ("tanh.aprox.f32", "'.approx'"),
        ("tanh", "tanh.approx.f32"),
        ("%clok", "'%clock'"),
    ],
)
def test_a_typo_gets_a_suggestion(cli, typo, hint):
    result = cli("floor", typo)
    assert (result.exit_code, hint in result.stderr) == (1, True)


def test_measured_floors_are_reproduced(cli, shared_data):
    rows = json.loads((shared_data / "data/floors.json").read_text())
    answers = cli("floor", "--json", *(row["form"] for row in rows)).json
    for row, answer in zip(rows, answers, strict=True):
        expected = row["min_ptx"], row.get("min_sm"), row.get("targets", {})
        assert (answer["min_ptx"], answer["min_sm"], answer["targets"]) == expected, row["form"]


TABLES = {
    "plain.csv": "form,ptx,target\nsin.approx.f32,1.4,sm_80\ntanh.approx.f32,7.0,sm_75\nbfi.b64,1.4,sm_20\n",
    "bare.csv": "sin.approx.f32;1.4;80\r\ntanh.approx.f32;7;75\r\nbfi.b64;1.4;20\r\n",
    "named.csv": "\ufeffMin SM,note,Instruction,PTX version\nsm_80,,sin.approx.f32,1.4\n\n"
    "SM_75,x,tanh.approx.f32,7.0\nsm_20,,bfi.b64,1.4",
    "rows.json": '[["sin.approx.f32", 1.4, 80], {"form": "tanh.approx.f32", "min_ptx": "7.0"}, '
    '["bfi.b64", "1.4", "sm_20"]]',
    "keys.json": '{"sin.approx.f32": {"sm": 80}, "tanh.approx.f32": ["7.0", "sm_75"], "bfi.b64": {"ptx": "1.4"}}',
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_however_they_are_written(cli, name):
    Path(name).write_text(TABLES[name], encoding="utf-8")
    result = cli("floor", "--json", "--audit", name)
    assert [(each["form"], each["verdict"]) for each in result.json] == [
        ("sin.approx.f32", "too high"),
        ("bfi.b64", "too low"),
    ]
    assert result.exit_code == 1


@pytest.mark.parametrize(
    ("row", "verdicts"),
    [
        ("tanh.approx.f32,7.0,sm_75", []),
        ("tanh.approx.f32,7.8,sm_70", ["too low", "too high"]),
        ("cvt.rn.satfinite.e4m3x2.f32,7.8,sm_89", ["too low"]),
        ("cvt.rn.satfinite.e4m3x2.f32,8.1,sm_89", []),
        ("wgmma.fence.sync.aligned,8.0,sm_90", ["too low"]),
        ("redux.sync.min.f32,8.6,sm_100a", ["too high"]),
        ("redux.sync.min.f32,8.6,sm_100a sm_100f", []),
        ("redux.sync.min.f32,8.6,sm_100f", ["too low"]),
        ("tanh.approx.f32,70,7.5", []),
        ("tahn.approx.f32,7.0,sm_75", ["unknown"]),
        ("tanh.approx.f32,seven,sm_75", ["unknown"]),
    ],
)
def test_verdicts_on_rows(cli, row, verdicts):
    Path("t.csv").write_text(row)
    assert [each["verdict"] for each in cli("floor", "--json", "--audit", "t.csv").json] == verdicts


def test_a_column_that_was_not_understood_is_mentioned(cli):
    Path("t.csv").write_text("Our floors\n\nform,ptx,gpu generation\ntanh.approx.f32,6.0,sm_50\n")
    result = cli("floor", "--audit", "t.csv")
    assert result.stdout.startswith("row 4: ") and "No target column" in result.stderr


@pytest.mark.parametrize("text", ["", "[1, 2]", "{", "form,ptx,target\n"])
def test_what_is_no_table(cli, text):
    Path("t.csv").write_text(text)
    assert cli("floor", "--audit", "t.csv").exit_code == 2
