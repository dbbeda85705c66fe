"""The driver refuses what ptxas refuses, by every way in, unless it is told to be lenient."""

import json
import subprocess
import sys

import pytest
from kernels import text
from programs import TOOLKIT, succeed

LOADER = """
import ctypes, json, sys
from ctypes import byref, c_size_t, c_void_p
cuda, handle, results = ctypes.CDLL("libcuda.so.1"), c_void_p(), {}
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(handle), 0) == cuda.cuCtxSetCurrent(handle) == 0

def module(image, *options):
    return cuda.cuModuleLoadDataEx(byref(handle), image, 2, *options)

def library(image, *options):
    return cuda.cuLibraryLoadData(byref(handle), image, *options, 2, None, None, 0)

def link(image, *options):
    linked = c_void_p()
    assert cuda.cuLinkCreate_v2(2, *options, byref(handle)) == 0
    status = cuda.cuLinkAddData_v2(handle, 1, image, c_size_t(len(image)), b"unit", 0, None, None)
    status = status or cuda.cuLinkComplete(handle, byref(linked), None)
    options[1][1] = 1000
    return status or module(linked, *options)

def kernel(image, *options):
    value = ctypes.c_int()
    status = module(image, *options)
    assert status or cuda.cuModuleGetFunction(byref(handle), handle, b"k") == 0
    return status or cuda.cuFuncGetAttribute(byref(value), 1, handle)

for way, name in (each.split(":") for each in sys.argv[1:]):
    log = ctypes.create_string_buffer(1000)
    options = (ctypes.c_int * 2)(5, 6), (c_void_p * 2)(ctypes.addressof(log), len(log))
    results[f"{way}:{name}"] = globals()[way](open(name, "rb").read(), *options), log.value.decode()
json.dump(results, open("results.json", "w"))
"""
HEADER = {"target": "sm_75", "version": "7.0"}
MISTYPED = "add.u32 %r0, %tid.x, 1;"
MODULES = {
    "mistyped": (text(MISTYPED, **HEADER), 218, "special register"),
    "unused": (text("", top=".func f { ret;; }", **HEADER), 218, "ends no statement"),
    "header": (text("", target="sm_75", version="6.0"), 218, "needs .version 6.3"),
    "version": (text("", target="sm_75", version="75.0"), 222, "no .version 75.0"),
    "pointer": (text("", parameters=", .param .u32 .ptr .shared p", **HEADER), 200, ".ptr .shared"),
    "upcoming": (text("", target="sm_75", version="10.0"), 0, ""),
}
CASES = [f"{way}:{name}" for way in ("module", "library", "link") for name in MODULES]


def load(folder, cases, *options):
    outcome = succeed(sys.executable, "-c", LOADER, *cases, options=("--gpu", "t4", *options), cwd=folder)
    return json.loads((folder / "results.json").read_text()), outcome


@pytest.fixture
def folder(tmp_path):
    for name, (source, _, _) in MODULES.items():
        (tmp_path / name).write_text(source)
    return tmp_path


def test_the_code_and_the_log(folder):
    results, _ = load(folder, CASES)
    for case, (status, log) in results.items():
        _, expected, complaint = MODULES[case.partition(":")[2]]
        assert (case, status, complaint in log, "--lenient" in log) == (case, expected, True, bool(expected)), log


def test_a_lenient_driver_loads_them_and_says_so(folder):
    (folder / "meaningless").write_text(text("frob;", **HEADER))
    results, outcome = load(folder, [*CASES, "module:meaningless"], "--lenient")
    assert [status for status, _ in results.values()] == [0] * len(CASES) + [218]
    reports = "\n".join(report for report in outcome.reports if report.startswith("invalid PTX"))
    assert all(complaint in reports for _, _, complaint in MODULES.values())


def test_in_a_fatbin_a_function_is_judged_when_it_is_used(folder):
    for name in ("mistyped", "unused"):
        image = f"--image3=kind=ptx,sm=75,file={name}"
        subprocess.run([TOOLKIT / "bin/fatbinary", f"--create={name}.fatbin", "-64", image], cwd=folder, check=True)
    results, _ = load(folder, ["module:mistyped.fatbin", "kernel:mistyped.fatbin", "kernel:unused.fatbin"])
    assert [status for status, _ in results.values()] == [0, 218, 0]
