import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ptxlab
from conform.conftest import HERE, only
from ptxlab._conform import record as recorder
from ptxlab._conform.backends.base import Spec
from ptxlab._conform.recording import Recording
from ptxlab._conform.suite import Filter

FEW = only("add.s32", "mul.lo.s32", "popc.b32", "sub.s32")


def statuses(path):
    return {entry.name: (entry.status, entry.note) for entry in Recording(Path(path)).entries}


def test_what_a_recording_holds(conform, driver):
    result = conform("record", "a.ptxrec", "--libcuda", driver, *only("mul.wide.u32", "add.bf16"))
    assert "1 operations ran, the GPU lacks 1, and 0 failed" in result.stdout
    # Read as docs/reference/recordings.md says, with none of our code.
    archive = zipfile.ZipFile("a.ptxrec")
    manifest = json.loads(archive.read("manifest.json"))
    expected = {"format": "ptxlab-recording", "version": 1, "gpu": "Test <b>GPU</b>", "sm": 86, "is_hardware": True}
    assert (
        manifest | expected == manifest and manifest["driver"].startswith("CUDA 12.8") and len(manifest["date"]) == 10
    )
    operations = {each["name"]: each for each in manifest["operations"]}
    assert (operations["add.bf16"]["status"], operations["add.bf16"]["note"]) == ("lacking", "needs sm_90")
    ptx, inputs, outputs, code = (
        archive.read(f"blobs/{operations['mul.wide.u32'][key]}") for key in ("ptx", "inputs", "outputs", "code")
    )
    (a, b), (low, high) = (
        np.frombuffer(table, "<u4").reshape(2, 1024).astype(np.uint64) for table in (inputs, outputs)
    )
    assert np.array_equal(a * b, high << 32 | low)
    assert b"mul.wide.u32" in ptx and code.startswith(b"\x7fELF")
    assert os.listdir() == ["a.ptxrec"]


def test_a_refusal_a_fault_a_crash_or_a_hang_costs_one_operation(conform, driver):
    faults = {"mul.lo.s32": "!fault", "sub.s32": "!crash", "clz": "!hang"}
    arguments = ["a.ptxrec", "--libcuda", driver, "--timeout", 5, *FEW, *only("clz.b32", "brev.b32", "abs.s32")]
    assert conform("record", *arguments, faults=faults, DRIVER_REFUSES="popc").exit_code == 0
    found = statuses("a.ptxrec")
    assert found.pop("popc.b32") == ("error", "cuLinkAddData_v2: CUDA_ERROR_INVALID_PTX not on this GPU")
    assert found.pop("mul.lo.s32") == ("crash", "cuCtxSynchronize: CUDA_ERROR_LAUNCH_FAILED")
    assert (found.pop("sub.s32")[0], found.pop("clz.b32")[0]) == ("crash", "hang")
    assert found == dict.fromkeys(["add.s32", "brev.b32", "abs.s32"], ("ok", ""))


def test_ptx_that_is_newer_than_the_driver_is_lacking(conform, driver):
    result = conform("record", "a.ptxrec", "--libcuda", driver, *only("fns.b32", "popc.b32"), DRIVER_NEWEST_PTX="5.0")
    assert "1 operations ran, the GPU lacks 1, and 0 failed" in result.stdout
    assert statuses("a.ptxrec") == {"fns.b32": ("lacking", "needs a driver that knows PTX 6.0"), "popc.b32": ("ok", "")}


def test_an_interrupted_run_resumes(conform, driver, monkeypatch):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("PYTHONPATH", str(HERE.parent))
        recorder.record(Path("a.ptxrec"), Spec("libcuda", driver), Filter(FEW[1::2]), interrupt)
    journal = Path("a.ptxrec.partial/journal")
    journal.write_bytes(journal.read_bytes()[:-20])
    assert "not from a run like this" in conform("record", "a.ptxrec", "--emulated", *FEW).stderr
    conform("record", "a.ptxrec", "--libcuda", driver, *FEW, DRIVER_LOG="log")
    assert Path("log").read_text() == "launch\n" * 2
    assert "Passed: 4 same" in conform("replay", "a.ptxrec").stdout


def test_a_narrower_filter_loses_no_results(conform):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        recorder.record(Path("a.ptxrec"), Spec("ptxlab", ""), Filter(FEW[1::2]), interrupt)
    assert "a.ptxrec.partial is kept" in conform("record", "a.ptxrec", "--emulated", *FEW[:2]).stdout
    assert len(Path("a.ptxrec.partial/journal").read_text().splitlines()) > 3


def test_a_recording_of_ptxlab_says_so(conform, build_driver):
    for name, source in (("a", ["--emulated"]), ("b", ["--libcuda", build_driver("-DSAYS_IT_IS_PTXLAB")])):
        assert json.loads(conform("record", name, *source, *FEW, "--json").stdout)["is_hardware"] is False
        assert "no evidence of hardware" in conform("replay", name).stdout


def test_bad_calls(conform, driver):
    Path("old.ptxrec").write_text("precious")
    for arguments, variables, message in [
        (["old.ptxrec", "--emulated"], {}, "never overwritten"),
        (["a", "--libcuda", "./none.so"], {}, "cannot load ./none.so"),
        (["a", "--libcuda", "libm.so.6"], {}, "does not export cuInit"),
        (["a", "--libcuda", driver], {"DRIVER_HAS_NO_GPU": "1"}, "CUDA_ERROR_NO_DEVICE"),
        (["a", "--libcuda", driver, *FEW], {"DRIVER_REFUSES": ".entry"}, "no operation ran"),
        (["a", "--emulated", *only("nothing")], {}, "matches no operation"),
    ]:
        result = conform("record", *arguments, **variables)
        assert result.exit_code == 2 and message in result.stderr
    assert os.listdir() == ["old.ptxrec"] and Path("old.ptxrec").read_text() == "precious"


def test_binades(conform, monkeypatch):
    monkeypatch.setattr(recorder, "BINADES", {"sqrt.approx.ftz.f32": range(1, 2)})
    assert conform("record", "b.npz", "--emulated", "--binades").exit_code == 0
    results = np.load("b.npz")["sqrt.approx.ftz.f32@1"].cumsum(dtype=np.uint32).view(np.float32)
    np.testing.assert_array_max_ulp(results, np.sqrt(np.linspace(2, 4, 2**23, endpoint=False, dtype=np.float32)), 1)


def test_it_runs_from_an_unbuilt_checkout_with_only_numpy(tmp_path):
    """The driver here computes nothing, since ptxlab's engine is out of reach too."""
    (tmp_path / "idle.c").write_text((HERE / "driver.c").read_text().replace("PyRun_SimpleString(code)", "0"))
    subprocess.run(["cc", "-shared", "-fPIC", "idle.c", "-o", "idle.so"], cwd=tmp_path, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], cwd=tmp_path, check=True)
    shutil.copytree(Path(ptxlab.__file__).parent, tmp_path / "src/ptxlab", ignore=shutil.ignore_patterns("*.so"))
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / "src" / folder.name).symlink_to(folder)
    command = ["bare/bin/python", "-m", "ptxlab", "conform", "record", "a.ptxrec", "--libcuda", "idle.so", *FEW]
    subprocess.run(command, cwd=tmp_path, env={"PYTHONPATH": "src"}, check=True)
    assert set(statuses(tmp_path / "a.ptxrec").values()) == {("ok", "")}
