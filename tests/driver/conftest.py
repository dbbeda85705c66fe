import fcntl
import os
from pathlib import Path

import pytest
from programs import NVIDIA, TOOLKIT, succeed

from ptxlab._driver.native import FOLDER

PROGRAMS = Path(__file__).parent / "programs"


def _command(source, version):
    if source.endswith(".cu"):
        target = ["-arch=sm_90", FOLDER / "libcuda.so"] if source == "hopper.cu" else ["-arch=sm_75"]
        target += ["-rdc=true"] if source == "nested.cu" else []
        return ["nvcc", "-std=c++17", "--extended-lambda", "-w", PROGRAMS / source, *target]
    headers = [NVIDIA / "cuda_runtime/include"] * (version == 12) + [TOOLKIT / "include"]
    library = "libcuda.so.1" if source.startswith("driver") else f"libcudart.so.{version}"
    return ["c++", "-w", *(f"-I{folder}" for folder in headers), PROGRAMS / source, FOLDER / library]


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Builds a program once for all of xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def built(source, version=13):
        program = folder / f"{Path(source).stem}_{version}"
        with open(f"{program}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not program.exists():
                succeed(*_command(source, version), "-o", program)
        return program

    return built
