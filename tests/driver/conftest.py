from pathlib import Path

import pytest
from programs import NVIDIA, TOOLKIT, built_once

from ptxlab._driver.native import FOLDER

PROGRAMS = Path(__file__).parent / "programs"


def _command(source, version):
    if source.endswith(".cu"):
        target = ["-arch=sm_90", FOLDER / "libcuda.so"] if source == "hopper.cu" else ["-arch=sm_75"]
        target += [FOLDER / "libcuda.so"] if source == "rules.cu" else []
        target += ["-rdc=true"] if source == "nested.cu" else []
        return ["nvcc", "-std=c++17", "--extended-lambda", "-w", PROGRAMS / source, *target]
    headers = [NVIDIA / "cuda_runtime/include"] * (version == 12) + [TOOLKIT / "include"]
    library = "libcuda.so.1" if source.startswith("driver") else f"libcudart.so.{version}"
    return ["c++", "-w", *(f"-I{folder}" for folder in headers), PROGRAMS / source, FOLDER / library]


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    def built(source, version=13):
        return built_once(tmp_path_factory, f"{Path(source).stem}_{version}", _command(source, version))

    return built
