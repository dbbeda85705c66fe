"""Installing and finding toolkits. The index is a folder with a made-up release."""

import json
import subprocess
import sys
import zipfile

import pytest

from ptxlab import SetupError, toolkits
from ptxlab._toolkit import wheels

PTXAS = """#!/bin/sh
case "$1" in
--version) echo "Cuda compilation tools, release 21.3, V21.3.7";;
--help) echo "--gpu-name <gpu name> Allowed values: 'compute_300','sm_300','sm_310a','sm_90'. Default value: 'sm_90'";;
*) echo "ptxas input.ptx, line 1; fatal : Unsupported .version 99.9; current version is '12.4'"; exit 1;;
esac
"""
INSTALL = [sys.executable, "-m", "ptxlab", "toolkit", "install", "21.3"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "nvidia_cuda_nvcc-21.3.7-py3-none-any.whl", "w") as wheel:
        wheel.writestr("nvidia/cu21/bin/ptxas", PTXAS)
        wheel.writestr(
            "nvidia_cuda_nvcc-21.3.7.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: nvidia-cuda-nvcc\nVersion: 21.3.7\n",
        )
        wheel.writestr("nvidia_cuda_nvcc-21.3.7.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    for name, value in {
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": tmp_path,
        "PTXLAB_CACHE_DIR": tmp_path / "a cache",
    }.items():
        monkeypatch.setenv(name, str(value))
    return tmp_path / "a cache/toolkits"


def contents(home):
    return sorted(path.name for path in home.iterdir() if path.suffix != ".lock")


def test_a_release_that_we_have_never_seen(home, cli):
    toolkit = toolkits.install("21.3")
    assert (toolkit.release, str(toolkit.max_ptx), toolkit.archs) == ("21.3.7", "12.4", ("sm_90", "sm_300", "sm_310a"))
    listed = cli("toolkit", "list", "--json").json[-1]
    assert (listed["toolkit"], listed["max_ptx"], listed["origin"]) == ("21.3", "12.4", "installed")
    assert cli("check", "--toolkit", "21.3", "-", input=".version 12.4 .target sm_300").exit_code == 0
    assert cli("check", "--toolkit", "21.3", "-", input=".version 12.5 .target sm_300").exit_code == 1


def test_missing_tools_say_how_to_get_them(home):
    with pytest.raises(SetupError, match=r"run `ptxlab toolkit install 21\.3`"):
        toolkits.find("21.3")
    with pytest.raises(SetupError, match=r"install 21\.3 --with tileiras"):
        toolkits.install("21.3").compile_tile(b"", "sm_90")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("21.4", "pip could not get nvidia-cuda-nvcc==21.4.*"),
        ("../x", "not a toolkit's release"),
        ("21.3 --with nvrt", "did you mean 'nvrtc'"),
        ("12.9 --with tileiras", "came with 13.1"),
    ],
)
def test_what_cannot_be_installed(home, cli, words, complaint):
    result = cli("toolkit", "install", *words.split())
    assert (result.exit_code, complaint in result.stderr) == (2, True)
    assert not home.exists() or contents(home) == []


def test_an_interrupted_install_leaves_nothing(home, cli, monkeypatch):
    def interrupted(wheel, folder):
        unpack(wheel, folder)
        raise KeyboardInterrupt

    unpack = wheels._unpack
    monkeypatch.setattr(wheels, "_unpack", interrupted)
    assert (cli("toolkit", "install", "21.3").exit_code, contents(home)) == (130, [])


def test_a_killed_install_is_not_found_and_is_cleared_away(home):
    script = (
        "import os; from ptxlab._toolkit import wheels; unpack = wheels._unpack\n"
        "wheels._unpack = lambda *given: (unpack(*given), os._exit(9)); wheels.install('21.3', [], print)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert "21.3" not in [each.name for each in toolkits.available()]
    assert (toolkits.install("21.3").name, contents(home)) == ("21.3", ["21.3"])


def test_concurrent_installs_download_once(home):
    running = [subprocess.Popen(INSTALL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in range(3)]
    outputs = [each.communicate()[0] for each in running]
    assert [each.returncode for each in running] == [0, 0, 0]
    assert ("".join(outputs).count("Installing"), contents(home)) == (1, ["21.3"])


@pytest.mark.parametrize(("variable", "folder"), [("CUDA_HOME", ""), ("PATH", "bin")])
def test_the_systems_toolkits_are_found(home, tmp_path, monkeypatch, variable, folder):
    (ptxas := tmp_path / "cuda/bin/ptxas").parent.mkdir(parents=True)
    ptxas.write_text(PTXAS)
    ptxas.chmod(0o755)
    monkeypatch.setenv(variable, str(tmp_path / "cuda" / folder))
    assert (toolkits.find().origin, toolkits.find("21.3.7").ptxas) == (variable, ptxas)
    assert "Python environment" in [each.origin for each in toolkits.available()]


def test_measured_ceilings_are_reproduced(toolkit, shared_data):
    rows = {row["toolkit"]: row for row in json.loads((shared_data / "data/ceilings.json").read_text())}
    if toolkit.name not in rows:
        pytest.skip("its ceilings were not measured")
    assert (str(toolkit.max_ptx), {*toolkit.archs}) == (rows[toolkit.name]["max_ptx"], {*rows[toolkit.name]["archs"]})
