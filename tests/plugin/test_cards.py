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


HOPPER_SUITE = '''
import numpy as np, ptxlab, pytest
PTX = """.version 8.0 .target sm_90 .address_size 64
.entry size(.param .u64 out) {
    .reg .b32 a; .reg .b64 p; ld.param.u64 p, [out]; mov.u32 a, %cluster_nctarank; st.u32 [p], a;
}
.entry cooperates(.param .u64 out) {
    .reg .b32 a, b; .reg .b64 p; ld.param.u64 p, [out];
    mov.u32 a, %envreg1; mov.u32 b, %envreg2; or.b32 a, a, b; min.u32 a, a, 1; st.u32 [p], a;
}
"""

def test_launch_forms(gpu):
    module, out = gpu.load(PTX), np.zeros(4, np.uint32)
    module.get_function("size")((4, 3), 1, (out,), cluster=(2, 3))
    assert out[0] == 6
    module.get_function("cooperates")(2, 1, (out,))
    assert out[0] == 1
    with pytest.raises(ptxlab.UnsupportedError, match="`TensorMap` does not work on a card"):
        module.get_function("size")(1, 1, (ptxlab.TensorMap(out, [4]),))
'''


def run(pytester, *words, suite=SUITE, card="t4"):
    pytester.makepyfile(test_it=suite.replace("\\\\", "\\"))
    prefix = "-m", "ptxlab", "exec", "--gpu", card, "--", sys.executable
    # Here `exec` stands for a card, so it must not fail the test that faults on purpose.
    as_a_card = "-p", "no:_ptxlab_adapters.for_pytest"
    command = [sys.executable, *prefix, "-m", "pytest", *as_a_card, "--ptxlab-json=report.json", *words]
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


def test_clusters_and_cooperative_grids_on_a_card(pytester, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    done = run(pytester, "--ptxlab-device=cuda", "--ptxlab-gpu=sm_90", suite=HOPPER_SUITE, card="h100")
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout


def test_a_missing_card_stops_the_run(pytester, monkeypatch):
    monkeypatch.setattr("ptxlab._testing.lanes.DRIVER", "libabsent.so")
    result = pytester.runpytest("--ptxlab-device=cuda")
    assert (result.ret, "cannot load libabsent.so" in result.stderr.str()) == (pytest.ExitCode.USAGE_ERROR, True)
