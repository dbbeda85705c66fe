"""CUDA C++ through NVRTC, optimised and as a debug build."""

import ctypes
import math
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from programs import succeed

import ptxlab

FOLDER = Path(__file__).with_name("cuda")
BUILDS = {"optimised": [], "debug": ["-G"]}


@pytest.fixture(scope="module", params=BUILDS)
def module(request):
    return ptxlab.load(FOLDER / "language.cu", timeout=60, nvrtc_options=["-DEXTRA=3", *BUILDS[request.param]])


@pytest.fixture(scope="module", params=[("t4", "optimised"), ("h100", "optimised"), ("a100", "debug")], ids=str)
def libraries(request):
    gpu, build = request.param
    return ptxlab.load(FOLDER / "libraries.cu", gpu, timeout=60, nvrtc_options=BUILDS[build])


def test_cub_sorts_and_scans(libraries):
    keys = np.random.default_rng(0).integers(-(10**6), 10**6, (3, 512), np.int32)
    expected, sums = np.sort(keys), np.zeros_like(keys)
    libraries.get_function("sort_and_scan")(3, 128, (keys, sums))
    assert np.array_equal(keys, expected) and np.array_equal(sums, expected.cumsum(1))


def test_cooperative_groups_and_atomic_ref(libraries):
    data = np.random.default_rng(1).integers(1000, size=256, dtype=np.int32)
    tiles, ranks, highest = np.zeros_like(data), np.zeros_like(data), np.zeros(1, np.int32)
    libraries.get_function("groups")(2, 128, (data, tiles, ranks, highest))
    chosen = (data % 3 == 0).reshape(-1, 32)
    assert np.array_equal(tiles, sum(data.reshape(-1, size).sum(1).repeat(size) for size in (8, 64)))
    assert np.array_equal(ranks, (chosen.cumsum(1) * chosen).ravel())
    assert highest == data.max()


def test_narrow_floats(libraries):
    data = np.random.default_rng(2).normal(0, 30, 100).astype(np.float32)
    halves, brains = np.zeros((100, 2), np.float16), np.zeros(100, ml_dtypes.bfloat16)
    small = np.zeros(100, ml_dtypes.float8_e4m3fn)
    libraries.get_function("narrow")(1, 100, (data, halves, brains, small))
    assert np.array_equal(halves.T, [data.astype(np.float16) ** 2] * 2)
    assert np.array_equal(brains, data.astype(brains.dtype) + brains.dtype.type(1))
    assert np.array_equal(small, data.astype(small.dtype))


def test_virtual_functions_on_the_heap(module):
    out = np.zeros(300, np.int32)
    module.get_function("shapes")(3, 100, (out,))
    assert out.tolist() == [i * i if i % 3 else 2 * i for i in range(300)]


class Request(ctypes.Structure):
    _fields_ = (
        ("tag", ctypes.c_int8),
        ("scale", ctypes.c_double),
        ("offsets", ctypes.c_int16 * 5),
        ("out", ctypes.c_void_p),
    )


@pytest.mark.parametrize(
    "form", [lambda r: r, bytes, lambda r: np.frombuffer(r, "V40"), lambda r: np.frombuffer(r, "V40")[0]]
)
def test_a_struct_by_value(module, form):
    out = np.zeros(10, np.int64)
    request = Request(-3, 2.0, (10, 20, 30, 40, -50), out.ctypes.data)
    module.get_function("by_value")(1, 10, (form(request),), reachable=[out])
    assert out.tolist() == [14, 34, 54, 74, -106] * 2


def test_recursion(module):
    out = np.zeros(40, np.int32)
    module.get_function("recursion")(1, 40, (out,))
    assert out.tolist() == [2 * n + 3 for n in range(40)]


def test_128_bit_integers(module):
    data, out = np.random.default_rng(3).integers(2**64, size=52, dtype=np.uint64), np.zeros(50, np.uint64)
    module.get_function("wide")(1, 50, (data, out))
    n = data.tolist()
    assert out.tolist() == [n[i] * n[i + 1] // (n[i + 2] | 1) % 1000000007 for i in range(50)]


@pytest.mark.parametrize(
    ("dtype", "name"), [(np.float32, "_Z9functionsIfEvPKT_PS0_"), (np.float64, "_Z9functionsIdEvPKT_PS0_")]
)
def test_the_math_library_keeps_its_accuracy(module, dtype, name):
    data, out = np.random.default_rng(4).uniform(0.01, 12, 256).astype(dtype), np.zeros((14, 256), dtype)
    module.get_function(name)(1, 256, (data, out))
    expected = [
        [
            *(math.sin(x), math.cos(x * dtype(1e6)), math.tan(x), math.exp(x), math.log(x), math.pow(x, dtype(1.7))),
            *(math.atan2(x, 2), math.tanh(x), math.cbrt(x), math.erf(x), math.gamma(x)),
            *(math.fmod(x * dtype(1000), dtype(0.3)), 1 / math.sqrt(x), math.asinh(x)),
        ]
        for x in data
    ]
    np.testing.assert_array_max_ulp(out.T, np.array(expected, dtype), 10)


def test_printf(module, capsys):
    module.get_function("print")(1, 2, (b"word\0",))
    rest = "|0xff|-1099511627776|q|word|  7|wo|1.000000e-03|1|%"
    assert capsys.readouterr().out.splitlines() == [f"0| 0.00|ha  {rest}", f"-1| 1.50|hb  {rest}"]


def test_megabytes_of_printf_lose_nothing(module, capsys):
    module.get_function("print_much")(400, 100, ())
    assert sorted(capsys.readouterr().out.splitlines()) == [f"{i:06} {'':100}" for i in range(40000)]


@pytest.mark.parametrize(
    ("format", "expected"),
    [("%n%y %", "%n%y %"), ("größe %s", "größe ok"), ("%99999999999999.0s", " " * 2**20)],
    ids=range(3),
)
def test_odd_formats_are_only_text(module, capsys, format, expected):
    module.get_function("print_format")(1, 1, (format.encode() + b"\0", b"ok\0"))
    assert capsys.readouterr().out == expected


def test_printf_checks_its_strings(module):
    with pytest.raises(ptxlab.MemoryFault, match="past the end of argument 1"):
        module.get_function("print_format")(1, 1, (b"%s\0", b"no end"))


def test_assert(module, capsys):
    module.get_function("check")(1, 3, (3,))
    with pytest.raises(ptxlab.Trap, match=r"assertion `threadIdx.x < limit` failed at .*language.cu:\d+") as caught:
        module.get_function("check")(1, 4, (3,))
    assert caught.value.thread == (3, 0, 0)
    assert "assert(" in Path(caught.value.source_file).read_text().splitlines()[caught.value.source_line - 1]
    assert capsys.readouterr().out == "before\n" * 7


def test_the_heap_is_checked(module):
    allocate, release, touch = map(module.get_function, ["allocate", "release", "touch"])
    pointers = np.zeros(4, np.uint64)
    allocate(1, 4, (pointers, 32))
    assert len(set(pointers)) == 4 and not (pointers % 16).any()
    touch(1, 4, (pointers, 31))
    with pytest.raises(ptxlab.MemoryFault, match="0 bytes past the end of a block from malloc"):
        touch(1, 4, (pointers, 32))
    with pytest.raises(ptxlab.MemoryFault, match="malloc did not return"):
        release(1, 4, (pointers, 16))
    release(1, 4, (pointers, 0))
    with pytest.raises(ptxlab.MemoryFault, match="use after free"):
        touch(1, 4, (pointers, 0))
    with pytest.raises(ptxlab.MemoryFault, match="freed already"):
        release(1, 4, (pointers, 0))


def test_a_full_heap_gives_null_and_freed_memory_comes_back(module):
    pointers = np.zeros(10, np.uint64)
    for _ in range(10):
        module.get_function("allocate")(1, 10, (pointers, 1_000_000))
        assert np.count_nonzero(pointers) == 8
        module.get_function("release")(1, 10, (pointers, 0))


def test_cpp_names(module):
    x = np.ones(1, np.float32)
    module.get_global("outer::factor", np.float32)[0] = 5
    module.get_function("outer::scale")(1, 1, (x,))
    assert x == 15
    with pytest.raises(ptxlab.LaunchError, match="could be any of"):
        module.get_function("functions")


def test_a_compile_error_shows_the_compilers_message(tmp_path):
    (tmp_path / "my.h").write_text("#define VALUE nonsense\n")
    (tmp_path / "bad.cu").write_text('\ufeff#include "my.h"\r\n__global__ void k(int *p) { *p = VALUE; }')
    with pytest.raises(ptxlab.ParseError, match=r'bad.cu\(2\): error: identifier "nonsense" is undefined'):
        ptxlab.load(tmp_path / "bad.cu")
    with pytest.raises(ptxlab.SetupError, match="--frobnicate"):
        ptxlab.load(tmp_path / "bad.cu", nvrtc_options=["--frobnicate"])
    with pytest.raises(ptxlab.SetupError, match="no PTX with the options -dlto"):
        ptxlab.load(FOLDER / "language.cu", nvrtc_options=["-dlto", "-DEXTRA=3"])


@pytest.mark.parametrize(
    ("header", "cause"), [("\ufeff#pragma once\n", "byte order mark"), ("int main() {}\n", "device code only")]
)
def test_what_only_nvcc_can_compile_is_explained(tmp_path, header, cause):
    (tmp_path / "my.h").write_text(header)
    with pytest.raises(ptxlab.ParseError, match=cause):
        compiled(tmp_path, '#include "my.h"')


def compiled(folder, source, *options):
    (folder / "k.cu").write_text(source)
    return ptxlab.load(folder / "k.cu", timeout=60, nvrtc_options=options)


# A debug build does not say where it has inlined.
@pytest.mark.parametrize(
    ("build", "inlining"), [("optimised", "__forceinline__"), ("optimised", "__noinline__"), ("debug", "")]
)
def test_a_fault_names_the_calls_that_led_to_it(tmp_path, build, inlining):
    source = f"""__device__ {inlining} void inner(int *p) {{ atomicAdd(p, 1); }}
    __device__ {inlining} void outer(int *p) {{ inner(p); }}
    __global__ void k(int *p, int i, int j) {{
        outer(p + i);
        outer(p + j);
    }}"""
    k = compiled(tmp_path, source, *BUILDS[build]).get_function("k")
    for indices, line in (((9, 0), "4"), ((0, 9), "5")):
        with pytest.raises(ptxlab.MemoryFault) as caught:
            k(1, 1, (np.zeros(1, np.int32), *indices))
        assert re.findall(r"from .*k\.cu:(\d+)", str(caught.value)) == ["1", "2", line]


def test_a_grid_group_synchronises_all_blocks(tmp_path):
    source = """#include <cooperative_groups.h>
    __global__ void k(int *first, int *second) {
        first[blockIdx.x] = blockIdx.x + 1;
        cooperative_groups::this_grid().sync();
        second[blockIdx.x] = first[gridDim.x - 1 - blockIdx.x];
    }"""
    k, (first, second) = compiled(tmp_path, source).get_function("k"), np.zeros((2, 40), np.int32)
    k(40, 1, (first, second))
    assert second.tolist() == [*range(40, 0, -1)]
    with pytest.raises(ptxlab.LaunchError, match="a cooperative grid must fit at once"):
        k(100_000, 1, (first, second))


def test_headers_that_are_included_out_of_habit(tmp_path):
    source = "".join(f"#include <{name}>\n" for name in ("cuda.h", "cuda_runtime.h", "cmath", "stdbool.h"))
    source += "__global__ void k(double *x) { x[0] = std::sqrt(x[0]) - M_SQRT2; x[1] = CUDA_VERSION >= 12000; }"
    source += "\n#include <cuda/barrier>\nstatic_assert(sizeof(CUtensorMap) == 128);"
    x = np.array([2.0, 0.0])
    compiled(tmp_path, source).get_function("k")(1, 1, (x,))
    assert x.tolist() == [0, 1]


def test_ctrl_c_stops_a_compilation(tmp_path):
    (tmp_path / "slow.cu").write_text("""template <int N> __device__ __forceinline__ float f(float x) {
        if constexpr (N == 0) return sinf(x); else return f<N - 1>(x) + f<N - 1>(x + N);
    }
    __global__ void k(float *x) { *x = f<13>(*x); }""")
    code = "import signal; signal.signal(signal.SIGALRM, signal.default_int_handler); import ptxlab._cli.main as m; "
    code += "signal.alarm(2); m.main()"
    done = subprocess.run([sys.executable, "-c", code, "run", tmp_path / "slow.cu", "f32x1"], timeout=60)
    assert done.returncode == 130


def test_the_standard_headers_mean_what_they_do_under_nvcc(tmp_path):
    flags = "-ptx", "-arch=sm_80", "--expt-relaxed-constexpr"
    succeed("nvcc", *flags, FOLDER / "standard.cu", "-o", built := tmp_path / "standard.ptx")
    ours, theirs = np.zeros((2, 50), np.uint64)
    for source, out in ((FOLDER / "standard.cu", ours), (built, theirs)):
        ptxlab.load(source).get_function("values")(1, 1, (out,))
    assert ours.tolist() == theirs.tolist() and ours[1] == 0x7FC00000


@pytest.mark.parametrize(
    ("top", "value", "expected"),
    [
        ("", "uint(M_PI) + std::size_t(std::fmin(INFINITY, 4.0f)) + (INT_MAX > 0)", 8),
        ("#ifndef M_PI\n#define M_PI 4\n#endif", "M_PI", 3),
        ("#include <cooperative_groups.h>", "min(uint64_t(7), size_t(9)) + sizeof(int_fast32_t)", 15),
        ("", "sqrt(9) + sizeof(floor(2)) + sizeof(floor(2.f)) + pow(2, 3)", 23),
        ("typedef long long int64_t; constexpr int M_PI = 3;", "int64_t(M_PI)", 3),
        ("#include <stdint.h>\n#include <cuda/std/cstdint>", "sizeof(cuda::std::int64_t) + uint(INFINITY > 0)", 9),
        ("#include <cstdint>\n#include <cuda_pipeline.h>", "std::uint64_t(5)", 5),
        ("#include <limits>\n#include <cmath>\n#include <type_traits>", "std::numeric_limits<short>::digits", 15),
    ],
)
def test_headers_that_nvcc_implies_or_that_meet(tmp_path, top, value, expected):
    (source := tmp_path / "k.cu").write_text(f"{top}\n__global__ void k(int *out) {{ *out = {value}; }}")
    ptxlab.load(source).get_function("k")(1, 1, (out := np.zeros(1, np.int32),))
    assert out[0] == expected
