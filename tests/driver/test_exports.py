"""The libraries against NVIDIA's headers."""

import ctypes
import re
import subprocess
import sys

import pytest
from programs import NVIDIA, TOOLKIT

from ptxlab._device.status import Status
from ptxlab._driver import abi, dispatch, native

HEADERS = [
    ("libcuda.so.1", TOOLKIT / "include", "cuda.h"),
    ("libcudart.so.13", TOOLKIT / "include", "cuda_runtime_api.h"),
    ("libcudart.so.12", NVIDIA / "cuda_runtime/include", "cuda_runtime_api.h"),
]


def preprocessed(folder, header, *flags):
    command = ["cc", "-E", "-P", *flags, f"-I{folder}", f"-I{TOOLKIT / 'include'}", folder / header]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def prototypes(folder, header, *flags):
    text = preprocessed(folder, header, *flags)
    return dict(re.findall(r"(?:CUresult|cudaError_t|char\*)\s+(cu\w+)\s*\(([^;{]*)\)\s*;", text))


@pytest.mark.parametrize("flags", [[], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]])
@pytest.mark.parametrize(("library", "folder", "header"), HEADERS)
def test_every_declared_function_is_exported(library, folder, header, flags):
    names, loaded = prototypes(folder, header, *flags), ctypes.CDLL(native.FOLDER / library)
    assert len(names) > 250
    # NVIDIA keeps adding functions, and a newer header than the tables must not fail the build.
    version = re.search(r"#define (?:CUDA|CUDART)_VERSION +(\d+)", (folder / header).read_text())[1]
    missing = [name for name in names if not hasattr(loaded, name)]
    assert not missing or int(version) > 13050


@pytest.mark.parametrize(("library", "folder", "header"), HEADERS)
def test_parameters_are_read_with_their_declared_widths(library, folder, header):
    """The upper half of a 32-bit argument's word is garbage, and a stream's place differs between versions."""
    enums = re.findall(r"typedef\s+enum[^;]*?(\w+);", preprocessed(folder, header))
    integers = "unsigned|unsigned int|int|cuuint32_t|CUdevice"
    narrow = re.compile(rf"(const )?({integers}|CU\w+AttrID|enum \w+|{'|'.join(enums)}) \w+$")
    checked = 0
    for name, declared in prototypes(folder, header).items():
        if not (exported := dispatch.implementation(library, name)) or "dim3" in declared:
            continue
        ours = [
            each for each in exported.function.__annotations__.items() if each[0] not in (*exported.without, "return")
        ]
        theirs = [" ".join(part.split()) for part in declared.split(",") if part.strip() != "void"]
        assert len(ours) <= min(len(theirs), dispatch._ARGUMENT_BYTES // 8), name
        for (parameter, annotation), text in zip(ours, theirs, strict=False):
            is_narrow = abi.reader(annotation)[0] != "Q"
            assert is_narrow == bool(narrow.match(text)) or parameter == "value", (name, text)
            assert not (is_narrow and "*" in text), (name, text)
            assert getattr(annotation, "__name__", "") != "Stream" or "tream" in text, (name, text)
            checked += 1
    assert checked > 400


def test_everything_that_is_implemented_is_exported():
    symbols = {*native.driver_symbols(), *native.runtime_symbols(12), *native.runtime_symbols(13)}
    assert {name.partition("@")[0] for name in abi.EXPORTED if re.match("_*cu(da)?[A-Z]", name)} <= symbols


def test_error_names_and_numbers():
    driver, runtime = (ctypes.CDLL(native.FOLDER / library) for library, _, _ in HEADERS[:2])
    runtime.cudaGetErrorName.restype, text = ctypes.c_char_p, ctypes.c_char_p()
    known = {int(row[0]) for row in native.rows("codes")}
    of_driver = re.findall(r"(CUDA_ERROR_\w+) = (\d+)", preprocessed(*HEADERS[0][1:]))
    of_runtime = re.findall(r"(cudaError\w+) = (\d+)", preprocessed(*HEADERS[1][1:]))
    assert len(of_driver) > 90 and len(of_runtime) > 120 and set(Status) <= known
    for name, number in of_driver:
        assert int(number) not in known or (
            not driver.cuGetErrorName(int(number), ctypes.byref(text)) and text.value == name.encode()
        )
    for name, number in of_runtime:
        assert int(number) not in known or runtime.cudaGetErrorName(int(number)) == name.encode()
    assert driver.cuGetErrorName(12345, ctypes.byref(text)) == 1 and text.value is None


@pytest.mark.parametrize(("library", "folder"), [each[:2] for each in HEADERS[1:]])
def test_error_texts(library, folder):
    """NVIDIA's runtime gives them without a GPU."""
    script = """import ctypes, sys
text = ctypes.CDLL(sys.argv[1]).cudaGetErrorString
text.restype = ctypes.c_char_p
for number in [*range(1000), 10000]: print(number, text(number).decode())"""
    theirs, ours = (
        subprocess.check_output([sys.executable, "-c", script, place / library], text=True).splitlines()
        for place in (folder.parent / "lib", native.FOLDER)
    )
    known = [line for line in theirs if "unrecognized error code" not in line]
    assert len(known) > 120 and set(known) - set(ours) == set()
