"""Arguments, launch shapes, devices, and living in a process with other things."""

import array
import ctypes
import ctypes.util
import gc
import multiprocessing
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from kernels import kernel, run, text

import ptxlab
from ptxlab import LaunchError, SetupError

IOTA = "mov.u32 %r0, %t;"


class OnlyDLPack:
    def __init__(self, array, device=1):
        self._array, self._device = array, device

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._device, 0


class OldDLPack(OnlyDLPack):
    """From before version 1.0, which could not say whether an array may be written."""

    def __dlpack__(self, stream=None):
        return self._array.__dlpack__()


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="it cannot export a read-only array")
def test_dlpack_keeps_an_array_read_only():
    (out := np.zeros(8, np.uint32)).flags.writeable = False
    with pytest.raises(ptxlab.MemoryFault, match="read-only"):
        kernel(IOTA)(1, 8, (OnlyDLPack(out),))


@pytest.mark.parametrize(
    "wrap",
    [
        OnlyDLPack,
        OldDLPack,
        lambda a: OnlyDLPack(a, device=3),
        memoryview,
        np.ctypeslib.as_ctypes,
        lambda a: a.reshape(2, 2, 2).transpose(1, 2, 0),
        lambda a: a.view(ml_dtypes.bfloat16),
    ],
)
def test_arrays_are_used_in_place_and_have_their_extent(wrap):
    out = np.zeros(8, np.uint32)
    kernel(IOTA)(1, 8, (wrap(out),))
    assert out.tolist() == list(range(8))
    with pytest.raises(ptxlab.MemoryFault):
        kernel(IOTA)(1, 9, (wrap(out),))


def test_buffers_of_the_standard_library():
    numbers, raw = array.array("I", [9] * 3), bytearray(8)
    kernel(IOTA)((1,), (3,), [numbers])
    kernel(IOTA)(np.int64(1), np.array([2]), (raw,))
    assert numbers.tolist() == [0, 1, 2] and raw == b"\0\0\0\0\1\0\0\0"


def test_a_views_extent_is_the_view():
    whole = np.zeros(16, np.uint32)
    with pytest.raises(ptxlab.MemoryFault):
        kernel(IOTA)(1, 9, (whole[:8],))
    assert not whole[8:].any()


@pytest.mark.parametrize(
    ("type", "value", "bits"),
    [
        ("u32", np.int32(-2), 2**32 - 2),
        ("u32", -2, 2**32 - 2),
        ("s32", 2**32 - 1, 2**32 - 1),
        ("u8", True, 1),
        ("u8", np.bool_(True), 1),
        ("f32", 1.5, 0x3FC00000),
        ("f32", 2, 0x40000000),
        ("b32", 1.5, 0x3FC00000),
        ("f32", np.array(1.5, np.float32), 0x3FC00000),
        ("b16", ml_dtypes.bfloat16(1), 0x3F80),
        ("u16", ctypes.c_int16(-1), 0xFFFF),
        ("u64", None, 0),
    ],
)
def test_scalars(type, value, bits):
    size = min(int(type[1:]), 32)
    assert run(f"ld.param.u{size} %r0, [x];", 1, parameters=f", .param .{type} x", args=[value]) == [bits]


@pytest.mark.parametrize(
    ("type", "value", "message"),
    [
        ("u32", np.int64(1), "argument 1 'x' is int64, of 8 bytes, but the parameter is a .u32, of 4"),
        ("f32", np.float64(1), "float64, of 8 bytes"),
        ("u64", np.int32(1), "int32, of 4 bytes"),
        ("u32", 2**32, "4294967296, which is not a .u32"),
        ("u32", 1.5, "not a .u32"),
        ("f32", 1e300, "not a .f32"),
        ("u32", np.zeros(4), "is an array, but a .u32 is no pointer"),
        ("u64", [1, 2], "is list, but must be an array"),
        ("u64", "text", "is str"),
        ("u64", np.zeros(8)[::2], "view with gaps"),
        ("u64", np.zeros(8)[::-1], "view with gaps"),
        ("u64", np.zeros(8, ">u4"), "dtype >u4"),
        ("u64", np.array([None]), "dtype |O"),
        ("u64", OnlyDLPack(np.zeros(1), device=2), "another device"),
    ],
)
def test_wrong_arguments(type, value, message):
    with pytest.raises(LaunchError, match=message) as caught:
        run("", parameters=f", .param .{type} x", args=[value])
    assert caught.value.kernel == "k"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"args": ()}, r"takes 1 arguments \(.u64 out\), but got 0"),
        ({"args": np.zeros(1)}, "must be a tuple"),
        ({"grid": 0}, "the grid is"),
        ({"grid": (1, 65536)}, "the grid is"),
        ({"grid": 2**64 + 1}, "the grid is"),
        ({"grid": (1, 1, 1, 1)}, "one to three"),
        ({"grid": 1.0}, "one to three"),
        ({"block": (-1,)}, "the block is"),
        ({"block": (1, 1, 65)}, "the block is"),
        ({"block": (33, 32)}, "1056 threads"),
        ({"shared_mem": -1}, "number of bytes"),
        ({"shared_mem": 227 * 1024 + 1}, "sm_90 has 232,448"),
    ],
)
def test_impossible_launches(call, message):
    with pytest.raises(LaunchError, match=message):
        kernel("")(**{"grid": 1, "block": 1, "args": (np.zeros(1, "u4"),)} | call)


def test_a_kernels_own_bounds_on_its_block():
    assert len(run("", 64, directives=".maxntid 8, 8")) == 64
    with pytest.raises(LaunchError, match="maxntid allows 64"):
        run("", 65, directives=".maxntid 8, 8")
    with pytest.raises(LaunchError, match=r"reqntid requires \(8, 8, 1\)"):
        run("", 64, directives=".reqntid 8, 8")


def test_a_missing_kernel():
    with pytest.raises(LaunchError, match=r"no kernel 'f' \(it has k\)"):
        ptxlab.load(text("", top=".func f { ret; }")).get_function("f")


@pytest.mark.parametrize(
    ("target", "gpu", "runs"),
    [
        ("sm_80", "H100", True),
        ("sm_80", "t4", False),
        ("sm_90a", "sm_90", True),
        ("sm_90a", "b200", False),
        ("sm_100f", "sm_103", True),
        ("sm_100f", "RTX 5090", False),
        ("sm_101a", "sm_110", True),
    ],
)
def test_which_gpu_runs_which_target(target, gpu, runs):
    if runs:
        assert run(IOTA, 2, target=target, device={"gpu": gpu}) == [0, 1]
    else:
        with pytest.raises(LaunchError, match=f"code for {target} does not run on"):
            ptxlab.Device(gpu=gpu).load(text("", target=target))


def test_the_gpu_shows_in_special_registers():
    assert run("mov.u32 %r0, %nsmid;", 1, device={"gpu": "h100"}) == [132]
    assert run("mov.u32 %r0, %nwarpid;", 1, target="sm_75") == [32]


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"gpu": "h1000"}, SetupError, "did you mean 'h100'"),
        ({"gpu": 90}, SetupError, "must be a name"),
        ({"threads": 0}, SetupError, "threads"),
        ({"timeout": float("nan")}, SetupError, "timeout"),
        ({"checks": ("rase",)}, SetupError, "did you mean 'race'"),
        ({"suppress": ["rase k"]}, SetupError, "did you mean 'race'"),
        ({"seed": -1}, SetupError, "seed"),
    ],
)
def test_bad_options(options, kind, message):
    with pytest.raises(kind, match=message):
        ptxlab.Device(**options)


def test_a_kernel_and_a_variable_outlive_their_module():
    module = ptxlab.load(text("ld.global.u32 %r0, [g];", top=".global .u32 g = 6;"))
    launch, variable, out = module.get_function("k"), module.get_global("g", "u4"), np.zeros(1, "u4")
    del module
    gc.collect()
    launch(1, 1, (out,))
    assert out == variable == 6


def add_constant(number):
    return run(f"add.u32 %r0, %t, {number};", 64, 2000, device={"threads": 2}) == list(range(number, number + 128000))


def test_python_threads_load_and_launch_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(add_constant, range(16)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_launches_on_several_threads():
    assert add_constant(0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(add_constant, range(2)).get(60) == [True, True]


def test_the_hosts_rounding_mode_neither_matters_nor_changes():
    libm, upward = ctypes.CDLL(ctypes.util.find_library("m")), 0x800 if platform.machine() == "x86_64" else 0x400000
    launch, out = kernel("add.rn.f32 %r0, 0f3F800000, 0f30000000;"), np.zeros(1, np.float32)
    libm.fesetround(upward)
    try:
        launch(1, 1, (out,))
        assert libm.fegetround() == upward
    finally:
        libm.fesetround(0)
    assert out == 1


def test_importing_and_validating_load_neither_numpy_nor_llvm():
    code = """import sys, ptxlab
from ptxlab._ptx.source import Source
from ptxlab._validate.module import JudgedModule, refuse
module = JudgedModule(Source(sys.stdin.read(), "k"), refuse)
assert module.bind(module.functions["k"]).steps
print(sorted({"numpy", "llvmlite"} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], input=text(IOTA), text=True) == "[]\n"


@pytest.mark.parametrize("space", ["const", "shared"])
def test_an_array_cannot_stand_for_a_pointer_to_another_space(space):
    with pytest.raises(ptxlab.UnsupportedError, match=f"points to .{space} memory"):
        run("", parameters=f", .param .u64 .ptr .{space} .align 4 p", args=(np.zeros(4),))


@pytest.mark.parametrize("dtype", ["nonsense", object, 3.5, "V0"])
def test_a_variable_needs_a_real_dtype(dtype):
    with pytest.raises(LaunchError, match="'v' has 8 bytes"):
        ptxlab.load(text("", top=".global .u64 v;")).get_global("v", dtype)


def test_a_number_too_long_to_print():
    with pytest.raises(LaunchError, match="is huge"):
        run("", parameters=", .param .u32 n", args=(10**5000,))
