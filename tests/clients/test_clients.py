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
