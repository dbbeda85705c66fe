"""`--ptxlab-device`, with ptxlab's own libcuda for the card."""

import json
import subprocess
import sys

import pytest

SUITE = '''
import numpy as np, ptxlab, pytest
PTX = """.version 9.5 .target sm_75 .address_size 64
.global .u32 offset = 5;
.entry add(.param .u64 out, .param .u8 n, .param .u64 in) {
    .reg .b32 a, b; .reg .b64 p, q;
    ld.param.u64 p, [out]; ld.param.u64 q, [in]; ld.param.u8 b, [n];
    ld.u32 a, [q]; add.u32 a, a, b; atom.add.u32 b, [offset], 1; add.u32 a, a, b; st.u32 [p], a;
    ld.u32 a, [q]; st.u32 [p+4], a;
}
.entry where(.param .u64 out) { .reg .b64 p; ld.param.u64 p, [out]; st.u64 [p], p; }
"""

def test_arrays_and_variables(gpu):
    module, out = gpu.load(PTX), np.zeros(2, np.uint32)
    add, offset = module.get_function("add"), module.get_global("offset", np.uint32)
    add(1, 1, (out, 2, np.frombuffer(b"\\\\1\\\\0\\\\0\\\\0", np.uint32)))
    assert ([*out], [*offset]) == ([8, 1], [6])
    offset[0] = 100
    add(1, 1, (out, 2, out[:1]))
    assert [*out] == [110, 110]

def test_a_fault_leaves_it_usable(gpu):
    add, out = gpu.load(PTX).get_function("add"), np.zeros(2, np.uint32)
    with pytest.raises(ptxlab.MemoryFault):
        add(1, 1, (None, 2, out))
    add(1, 1, (out, 0, np.uint32([0])))
    assert out[0] >= 5

def test_a_result_that_differs(gpu):
    gpu.load(PTX).get_function("where")(1, 1, (np.zeros(1, np.uint64),))

def test_a_difference_that_is_tolerated(gpu):
    with gpu.tolerance(None):
        test_a_result_that_differs(gpu)

@pytest.mark.ptxlab(hardware=True)
def test_real_hardware(gpu): pass
'''


def run(pytester, *words, prefix=("-m", "ptxlab", "exec", "--gpu", "t4", "--", sys.executable)):
    pytester.makepyfile(test_it=SUITE.replace("\\\\", "\\"))
    command = [sys.executable, *prefix, "-m", "pytest", "--ptxlab-json=report.json", *words]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(("device", "differing"), [("cuda", "passed"), ("both", "failed")])
def test_on_a_card(pytester, monkeypatch, device, differing):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    done = run(pytester, f"--ptxlab-device={device}", "--ptxlab-gpu=sm_75,sm_90")
    tests = json.loads((pytester.path / "report.json").read_text())["tests"]
    found = {each["test"].partition("::test_")[2]: each["reason"] or each["outcome"] for each in tests}
    assert {name[:-7]: outcome for name, outcome in found.items() if "sm_75" in name} == {
        "arrays_and_variables": "passed",
        "a_fault_leaves_it_usable": "passed",
        "a_result_that_differs": differing,
        "a_difference_that_is_tolerated": "passed",
        "real_hardware": "needs real hardware: this driver is ptxlab's",
    }, done.stdout
    assert found["arrays_and_variables[sm_90]"].startswith("needs an sm_90 card")
    assert ("argument 0 'out' otherwise on the emulator than on the card" in done.stdout) == (device == "both")


def test_a_missing_card_stops_the_run(pytester, monkeypatch):
    monkeypatch.setattr("ptxlab._testing.lanes.DRIVER", "libabsent.so")
    result = pytester.runpytest("--ptxlab-device=cuda")
    assert (result.ret, "cannot load libabsent.so" in result.stderr.str()) == (pytest.ExitCode.USAGE_ERROR, True)
