from pathlib import Path

import pytest
from modules import module

SHARED = ".shared .b32 s[100]; ld.volatile.shared.b32 b32_, [s]; st.volatile.shared.b32 [s+4], b32_;"
SPILLING = """
extern "C" __global__ void k(float *x) {
    float kept[N];
    for (int i = 0; i < N; i++) kept[i] = ((volatile float *)x)[i];
    for (int i = 0; i < N; i++) ((volatile float *)x)[i] = kept[N - 1 - i];
}
"""


@pytest.mark.ptxlab(target="==sm_80")
def test_a_missing_target_is_not_refused_code(cli, toolkit):
    Path("k.ptx").write_text(module(SHARED, version=toolkit.max_ptx, target="sm_80"))

    def matrix(targets):
        return cli("matrix", "k.ptx", "--toolkit", toolkit.ptxas, "--target", targets, "--json")

    cells = matrix("sm_20,sm_75,sm_80").json
    assert [cell["status"] for cell in cells] == ["no such target", "refused", "ok"]
    assert ("higher than default SM" in cells[1]["error"], cells[2]["kernels"][0]["shared"]) == (True, 400)
    assert [matrix(targets).exit_code for targets in ("sm_20,sm_80", "sm_75,sm_80", "sm_20")] == [0, 1, 2]


def test_the_table_has_resources_and_first_errors(cli, ptxas):
    Path("k.ptx").write_text(module(SHARED, target="sm_90"))
    text = cli("matrix", "k.ptx", "--toolkit", ptxas, "--target", "sm_80,sm_90").stdout
    assert "refused [1]" in text and "0 spill, 400 smem" in text and "\n[1] " in text


def test_cuda_with_spills(cli, ptxas):
    Path("k.cu").write_text(SPILLING.replace("void k", "void __maxnreg__(32) k"))

    def cell(*options):
        return cli("matrix", "k.cu", "--toolkit", ptxas, "--target", "sm_80", "--json", *options).json[0]

    assert cell("--option=-DN=4")["kernels"][0]["spills"] == 0
    [crowded] = cell("--option=-DN=48")["kernels"]
    assert crowded["spills"] > 0 and crowded["registers"] == 32
    assert (cell()["status"], '"N" is undefined' in cell()["error"]) == ("refused", True)


@pytest.mark.ptxlab(nvrtc=True)
def test_headers_are_found(cli, toolkit):
    Path("k.cu").write_text("#include <mma.h>\n__global__ void k() {}")
    assert cli("matrix", "k.cu", "--toolkit", toolkit.ptxas, "--target", toolkit.target).exit_code == 0


def test_a_toolkit_without_the_compiler(cli, ptxas):
    Path("bin").mkdir()
    Path("bin/ptxas").write_text(f'#!/bin/sh\nexec "{ptxas}" "$@"\n')
    Path("bin/ptxas").chmod(0o755)
    Path("k.cu").write_text(SPILLING)
    [cell] = cli("matrix", "k.cu", "--toolkit", "./", "--target", "sm_80", "--json").json
    assert (cell["status"], "--with nvrtc" in cell["error"]) == ("no tool", True)
