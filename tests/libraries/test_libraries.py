"""The libraries under `exec`. The tests themselves are in the files whose names start with `inside`."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from programs import TOOLKIT, execute, succeed

from ptxlab._driver import abi, native
from ptxlab._libraries import entry, symbols

HERE = Path(__file__).parent
NVIDIAS_CURAND = TOOLKIT / "lib/libcurand.so.10"
FAULTS = {
    "test_faulty_overrun": "cublasSgemm_v2: C, float32[4, 4]: out of bounds: 64 bytes at offset 0",
    "test_faulty_host_memory": "is not device memory",
    "test_faulty_pointer_mode": "is the pointer mode right?",
    "test_faulty_column": "the indices of a sparse matrix are wrong",
}


@pytest.mark.parametrize("options", [("--check", "init"), ("--seed", "1")])
def test_routines(options, tmp_path):
    # Under another name, NVIDIA's library is left alone.
    (oracle := tmp_path / "oracle.so").symlink_to(NVIDIAS_CURAND)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--noconftest",
        f"--junitxml={tmp_path}/tests.xml",
        *HERE.glob("inside*"),
    ]
    outcome = execute(*command, options=["--gpu", "h100,t4", *options], NVIDIAS_CURAND=str(oracle))
    cases = [*ElementTree.parse(tmp_path / "tests.xml").iter("testcase")]
    failures = {case.get("name"): each.text for case in cases for each in case}
    assert len(cases) > 400 and failures.keys() == FAULTS.keys(), outcome.output
    assert all(words in failures[name] for name, words in FAULTS.items())
    assert "misuse: cublasSgemm_v2: lda is 3, but A is stored with 4 rows, so it must be 4 or more" in outcome.reports
    assert outcome.summary["launches"] == 0 and outcome.summary["library_calls"] > 1000


@pytest.mark.parametrize("prefix", symbols.FILES)
def test_all_that_is_documented_or_implemented_is_exported(prefix):
    for file in symbols.FILES[prefix]:
        documented, loaded = symbols.documented(prefix), ctypes.CDLL(native.FOLDER / file)
        entry.resolve(file, documented[0])
        implemented = [name for name in abi.EXPORTED if re.match(rf"{prefix}(?!Lt)[A-Z]", name)]
        assert all(hasattr(loaded, name) for name in (*documented, *implemented))


def test_ours_win_over_an_rpath_and_over_a_full_path(tmp_path):
    (tmp_path / "main.c").write_text(f"""
        #include <dlfcn.h>
        int cudaGetDeviceCount(int *);
        int main(void) {{
            void *generator, *library = dlopen("{NVIDIAS_CURAND}", RTLD_NOW);
            int count = 0, (*create)(void **, int) = dlsym(library, "curandCreateGenerator");
            return cudaGetDeviceCount(&count) || count != 1 || create(&generator, 100);
        }}""")
    linking = [TOOLKIT / "lib/libcudart.so.13", f"-Wl,--disable-new-dtags,-rpath={TOOLKIT / 'lib'}", "-ldl"]
    subprocess.run(["cc", "main.c", *linking], cwd=tmp_path, check=True)
    succeed(tmp_path / "a.out")
    outcome = execute("env", "-u", "LD_AUDIT", tmp_path / "a.out")
    assert outcome.status and "unless something has cleared LD_AUDIT" in outcome.reports[0]


def test_a_link_that_asks_for_the_static_runtime_gets_the_shared_one_and_a_fault_fails_the_process(tmp_path):
    (tmp_path / "fill.cu").write_text("""
        __global__ void fill(int *x) { x[threadIdx.x] = 1; }
        int main(int count, char **) { int *x; cudaMalloc(&x, 128); fill<<<1, 31 + count>>>(x); }""")
    build = f"nvcc -c -arch=native fill.cu && c++ fill.o -L{TOOLKIT / 'lib'} -lcudart_static"
    (tmp_path / "listed").write_text(f'"{TOOLKIT}/lib/libcudart_static.a" -ldl')
    build += " && c++ fill.o @listed -o b.out && ./b.out"
    outcome = execute("sh", "-c", f"{build} && ./a.out; echo first $?; ./a.out bug; echo second $?", cwd=tmp_path)
    assert "first 0" in outcome.output and "second 1" in outcome.output and outcome.summary["launches"] == 3


def test_a_cubin_from_nvrtc_carries_its_ptx():
    script = f"""if True:
        from ctypes import *
        nvrtc, cuda = CDLL("{TOOLKIT / "lib/libnvrtc.so.13"}"), CDLL("libcuda.so.1")
        program, module, context, cubin = c_void_p(), c_void_p(), c_void_p(), create_string_buffer(1 << 20)
        nvrtc.nvrtcCreateProgram(byref(program), b"__global__ void k() {{}}", None, 0, None, None)
        assert not nvrtc.nvrtcCompileProgram(program, 1, (c_char_p * 1)(b"--gpu-architecture=sm_75"))
        assert not nvrtc.nvrtcGetCUBIN(program, cubin) and not cuda.cuInit(0)
        assert not cuda.cuCtxCreate_v2(byref(context), 0, 0) and not cuda.cuModuleLoadData(byref(module), cubin)"""
    succeed(sys.executable, "-c", script)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-L", r"GPU 0: Tesla T4 \(ptxlab\) \(UUID: GPU-[-0-9a-f]{36}\)\nGPU 1: NVIDIA H100 .*"),
        (
            "--query-gpu=compute_cap,memory.total --format=csv",
            r"compute_cap, memory.total \[MiB\]\n7.5, 16384 MiB\n9.0.*",
        ),
        ("-i 1 --query-gpu=memory.free,power.draw --format=csv,noheader,nounits", r"81920, \[N/A\]"),
    ],
)
def test_nvidia_smi(arguments, expected):
    outcome = succeed("nvidia-smi", *arguments.split(), options=["--gpu", "t4,h100"])
    assert re.fullmatch(expected, outcome.output.strip())


def test_a_library_can_be_the_first_to_start_python(tmp_path):
    source = "int cublasCreate_v2(void *); int main(void) { void *handle; return cublasCreate_v2(&handle); }"
    (tmp_path / "main.c").write_text(source)
    assert succeed("sh", "-c", "cc main.c -lcublas && ./a.out", cwd=tmp_path).reports == []
