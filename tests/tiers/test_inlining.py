"""What inlining and atomics without locks must leave as it was."""

import json
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import kernels
import numpy as np
import pytest
from programs import PTXLAB

import ptxlab

NARROW = """.func (.param .b32 y) narrow(.param .b32 x) {{
.reg .b32 a; ld.param.{} a, [x+{}]; st.param.b32 [y], a; ret; }}"""
CALL = "{ .param .b32 x, y; st.param.b32 [x], 0x8182f384; call (y), narrow, (x); ld.param.b32 %r0, [y]; }"


@pytest.mark.parametrize(
    ("type", "offset", "expected", "is_inlined"),
    [("s8", 0, 0xFFFFFF84, True), ("u16", 0, 0xF384, True), ("s16", 2, 0xFFFF8182, False)],
)
def test_an_argument_is_read_as_memory_would_be(type, offset, expected, is_inlined):
    top = NARROW.format(type, offset)
    assert kernels.run(CALL, block=1, top=top) == [expected]
    names = {each.form.name for each in kernels.kernel(CALL, top=top)._program.variants}
    assert ("call" not in names) == is_inlined


def test_a_result_that_is_passed_on_reaches_the_caller():
    top = ".func (.param .b32 y) seven() { st.param.b32 [y], 7; }"
    top += ".func (.param .b32 z) outer() { .local .b32 own; st.local.b32 [own], 1; call (z), seven; }"
    with warnings.catch_warnings(action="ignore"):
        assert kernels.run("{ .param .b32 y; call (y), outer; ld.param.b32 %r0, [y]; }", block=1, top=top) == [7]


def test_a_fault_in_a_copy_names_the_calls():
    top = ".func inner() { .reg .b64 a; mov.u64 a, 0; st.global.u32 [a], 1; }\n.func outer() {\ncall inner; }"
    with pytest.raises(ptxlab.MemoryFault) as caught:
        kernels.run("call outer;", top=top)
    assert (caught.value.line, caught.value._callers) == (4, ("<ptx>:6", "<ptx>:11"))


@pytest.mark.parametrize("tier", [1, 2])
def test_launches_on_two_threads_lose_no_update(tier):
    body = (
        "again: red.global.add.u32 [%mine+128], 1; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 100000; @%p0 bra again;"
    )
    counting = [kernels.kernel(f"mov.u32 %r1, 0; {body}", device={"threads": 1, "tier": tier}) for _ in range(2)]
    out = np.zeros(64, np.uint32)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda kernel: kernel(1, 32, (out,)), counting))
    assert out[32:].tolist() == [200000] * 32


@pytest.mark.parametrize(
    ("options", "tier"), [([], "tier 2, with nanosleep left in tier 1"), (["--check", "race"], "watched")]
)
def test_the_summary_says_where_the_time_went(monkeypatch, options, tier):
    monkeypatch.setenv("PTXLAB_TIER", "2")
    program = f"""
import ctypes as c
cuda, context, module, kernel, out = c.CDLL("libcuda.so.1"), *(c.c_void_p() for _ in range(4))
cuda.cuInit(0), cuda.cuCtxCreate_v2(c.byref(context), 0, 0), cuda.cuMemAlloc_v2(c.byref(out), 4)
cuda.cuModuleLoadData(c.byref(module), {kernels.text("nanosleep.u32 1;", target="sm_80").encode()})
cuda.cuModuleGetFunction(c.byref(kernel), module, b"k")
cuda.cuLaunchKernel(kernel, *[1] * 6, 0, None, (c.c_void_p * 1)(c.addressof(out)), None)
"""
    command = [*PTXLAB, "exec", "--json", "--times", *options, "--", sys.executable, "-c", program]
    [entry] = json.loads(subprocess.check_output(command))["times"]
    assert entry["name"] == "kernel k" and entry["seconds"] > 0 and entry["tier"].endswith(tier)


@pytest.mark.parametrize("tier", [1, 2])
@pytest.mark.parametrize("form", ["atom.global.add.u32", "atom.release.gpu.max.s32", "atom.acq_rel.gpu.or.b32"])
def test_an_atomic_whose_result_is_unused_beside_one_whose_result_is_used(tier, form):
    body = f"setp.lt.u32 %p0, %t, 2; @%p0 {form} %r1, [%mine], 5; {form} %r0, [%mine], 0;"
    assert kernels.run(body, 3, device={"tier": tier}) == [5, 5, 0]
