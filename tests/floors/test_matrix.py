from pathlib import Path

from modules import module

SHARED = ".shared .b32 s[100]; ld.volatile.shared.b32 b32_, [s]; st.volatile.shared.b32 [s+4], b32_;"
SPILLING = """
extern "C" __global__ void k(float *x) {
    float kept[N];
    for (int i = 0; i < N; i++) kept[i] = ((volatile float *)x)[i];
    for (int i = 0; i < N; i++) ((volatile float *)x)[i] = kept[N - 1 - i];
}
"""


def test_a_missing_target_is_not_refused_code(cli, installed):
    installed("12.4"), installed("13.0")
    Path("k.ptx").write_text(module(SHARED, version="8.5", target="sm_70"))
    result = cli("matrix", "k.ptx", "--toolkit", "12.4,13.0", "--target", "sm_70,sm_90", "--json")
    assert [cell["status"] for cell in result.json] == ["refused", "refused", "no such target", "ok"]
    assert "current version is '8.4'" in result.json[0]["error"]
    assert (result.json[3]["kernels"][0]["shared"], result.exit_code) == (400, 1)
    assert cli("matrix", "k.ptx", "--toolkit", "13.0", "--target", "sm_70,sm_90").exit_code == 0
    assert cli("matrix", "k.ptx", "--toolkit", "13.0", "--target", "sm_70").exit_code == 2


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


def test_headers_of_an_old_toolkit(cli, installed):
    installed("12.9", "nvrtc")
    Path("k.cu").write_text("#include <mma.h>\n__global__ void k() {}")
    assert cli("matrix", "k.cu", "--toolkit", "12.9", "--target", "sm_80").exit_code == 0


def test_a_toolkit_without_the_compiler(cli, ptxas):
    Path("bin").mkdir()
    Path("bin/ptxas").write_text(f'#!/bin/sh\nexec "{ptxas}" "$@"\n')
    Path("bin/ptxas").chmod(0o755)
    Path("k.cu").write_text(SPILLING)
    [cell] = cli("matrix", "k.cu", "--toolkit", "./", "--target", "sm_80", "--json").json
    assert (cell["status"], "--with nvrtc" in cell["error"]) == ("no tool", True)
