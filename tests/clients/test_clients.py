"""A quick sample of each real client. `make clients` installs them, and makes a missing one an error."""

import os
import sys
from pathlib import Path

import pytest
from programs import execute, succeed


def sample(client):
    if not os.environ.get("PTXLAB_CLIENTS"):
        pytest.skip("run by `make clients`")
    return Path(__file__).with_name(f"with_{client}.py")


@pytest.fixture(autouse=True)
def empty_caches(tmp_path, monkeypatch):
    for name in ("TRITON_CACHE_DIR", "PYCUDA_CACHE_DIR", "CACHEDB"):
        monkeypatch.setenv(name, str(tmp_path / "kernels.db" if name == "CACHEDB" else tmp_path))


@pytest.mark.parametrize("client", ["triton", "numba", "cuda_core", "pycuda", "tinygrad"])
def test_a_client_computes(client):
    outcome = succeed(sys.executable, sample(client))
    assert outcome.summary["launches"] >= 2 and not outcome.reports


@pytest.mark.parametrize(("client", "memory"), [("triton", "tensor 'out'"), ("numba", "device memory")])
def test_a_fault_names_its_line_of_python(client, memory):
    path = sample(client)
    line = next(number for number, text in enumerate(path.read_text().splitlines(), 1) if "the faulty line" in text)
    outcome = execute(sys.executable, path, "overrun")
    assert outcome.summary["command_status"] == 1
    assert f"past the end of {memory} (400 bytes" in outcome.reports[0] and f"{path}:{line}" in outcome.reports[0]


def test_a_tensor_without_storage_is_a_null_pointer():
    assert "a null pointer" in execute(sys.executable, sample("triton"), "meta").reports[0]


@pytest.mark.parametrize(
    ("gpu", "cases"),
    [
        ("a100", ["f16", "tf32", "attention"]),
        ("h100", ["e4m3", "device_descriptors", "attention"]),
        ("b200", ["bf16", "specialised", "attention"]),
    ],
)
def test_tritons_products(gpu, cases):
    outcome = execute(
        sys.executable, sample("triton_products"), *cases, options=["--gpu", gpu, "--check", "race,init,sync"]
    )
    assert (outcome.status, outcome.summary["launches"]) == (0, len(cases)), outcome.output


def test_tritons_own_races_are_notes_and_its_users_are_not():
    outcome = execute(sys.executable, sample("triton_races"), options=["--check", "race,init,sync"])
    assert outcome.summary["command_status"] == 0, outcome.output
    found = {(each["kernel"], each["kind"]) for each in outcome.summary["hazards"] if each["kind"] != "same-value"}
    notes = {("sum_squares", "rounding"), ("double", "unused")}
    assert found == notes | {(kernel, "race") for kernel in ("share_a_total", "read_a_neighbour", "store_a_range")}


@pytest.mark.parametrize(("gpu", "target"), [("a100", "80"), ("h100", "90a"), ("b200", "100a")])
def test_a_cutlass_product(gpu, target, tmp_path):
    if not (cutlass := os.environ.get("PTXLAB_CUTLASS")):
        pytest.skip("needs CUTLASS's source in PTXLAB_CUTLASS, and minutes to compile")
    flags = ["-std=c++17", "-O1", "-DNDEBUG", "--expt-relaxed-constexpr", "-w", f"-DARCH={target.rstrip('a')}"]
    flags += [f"-I{cutlass}/include", f"-gencode=arch=compute_{target},code=compute_{target}"]
    succeed("nvcc", *flags, Path(__file__).with_name("with_cutlass.cu"), "-o", tmp_path / "gemm")
    outcome = execute(tmp_path / "gemm", options=["--gpu", gpu])
    assert outcome.status == 0 and outcome.output.startswith("0 wrong"), outcome.output
