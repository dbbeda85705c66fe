"""The ways in which nvcc can build a program."""

import shutil
import subprocess

import pytest
from programs import environment, execute, succeed

from ptxlab._driver.native import FOLDER

MAIN = """
#include <cstdio>
__device__ int twice(int);
__global__ void show() { printf("device %d\\n", twice(21)); }
extern "C" void work() { puts("before"); show<<<1, 1>>>(); cudaDeviceSynchronize(); puts("after"); }
int main() { work(); }
"""
TWICE = "__device__ int twice(int value) { return 2 * value; }"
PRINTED = "before\ndevice 42\nafter\n"


@pytest.fixture
def folder(tmp_path):
    for name, text in {"main.cu": MAIN, "twice.cu": TWICE, "whole.cu": MAIN + TWICE}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def build_plainly(folder, *flags):
    subprocess.run(["nvcc", *flags, f"-L{FOLDER}", "whole.cu"], cwd=folder, env=environment(), check=True)


@pytest.mark.parametrize(
    "flags",
    [
        "whole.cu",
        "-G --default-stream per-thread whole.cu",
        "-gencode arch=compute_75,code=sm_75 whole.cu",
        "-arch=native whole.cu",
        "-rdc=true main.cu twice.cu",
    ],
)
def test_a_program_built_under_exec_runs(folder, flags):
    outcome = succeed("sh", "-c", f"nvcc {flags} && ./a.out", cwd=folder)
    assert PRINTED in outcome.output and outcome.summary["launches"] == 1 and not outcome.reports


def test_a_library_that_python_loads_twice(folder):
    succeed("nvcc", "-shared", "-Xcompiler=-fPIC", "whole.cu", "-o", "work.so", cwd=folder)
    script = (
        "import ctypes, _ctypes\nfor _ in 'ab': it = ctypes.CDLL('./work.so'); it.work(); _ctypes.dlclose(it._handle)"
    )
    assert succeed("python3", "-c", script, cwd=folder).output == 2 * PRINTED


@pytest.mark.parametrize(
    ("flags", "kind", "way_round"),
    [
        ([], "foreign runtime", "-cudart shared"),
        (["-cudart", "shared", "-gencode", "arch=compute_75,code=sm_75"], "not run", "-lineinfo"),
        (["-cudart", "shared", "-arch=sm_90"], "not run", "--gpu"),
    ],
)
def test_a_program_that_cannot_run_fails_although_it_ignores_errors(folder, flags, kind, way_round):
    build_plainly(folder, *flags)
    outcome = execute("./a.out", cwd=folder)
    assert (outcome.summary["command_status"], outcome.status) == (0, 2)
    assert outcome.reports[0].startswith(kind) and way_round in outcome.output


def test_without_exec_the_library_path_is_enough(folder):
    build_plainly(folder, "-cudart", "shared")
    (folder / "copies").mkdir()
    shutil.copy(FOLDER / "libcudart.so.13", folder / "copies")

    def run(**variables):
        return subprocess.run("./a.out", cwd=folder, env=environment(**variables), capture_output=True, text=True)

    assert run(LD_LIBRARY_PATH=str(FOLDER)).stdout == PRINTED
    assert "PTXLAB_PYTHON is not one" in run(LD_LIBRARY_PATH="copies", PTXLAB_PYTHON="/bin/false").stderr
