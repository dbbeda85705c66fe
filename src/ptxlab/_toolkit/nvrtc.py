"""CUDA C++ to PTX, through NVRTC from NVIDIA's wheel."""

import ctypes
import functools
import importlib.util
import os
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from ptxlab._errors import Error, ParseError, SetupError
from ptxlab._ptx.source import decode

_DEFAULT_ARCHITECTURE = 80
_INVALID_OPTION = 5
_STANDARD_HEADERS = Path(__file__).with_name("include")
"""NVRTC has C's device functions built in, but none of its headers."""
_IMPLIED, _INTEGERS_OF_TOOLKIT = "--pre-include=ptxlab_implied.h", "-DPTXLAB_INTEGERS_OF_TOOLKIT"
_HINTS = {
    "-default-device": "A .cu file that is loaded may hold device code only. Build a whole program with nvcc, under "
    "`ptxlab exec`.",
    "\ufeff": "A header starts with a byte order mark, which NVRTC cannot read: save it as plain UTF-8.",
}


@functools.cache
def _environment_library() -> Path:
    package = importlib.util.find_spec("nvidia")
    roots = [Path(root) for root in (package and package.submodule_search_locations) or ()]
    libraries = [path for root in roots for path in root.glob("*/lib/libnvrtc.so.*")]
    if not libraries:
        raise SetupError(
            "compiling a .cu file needs NVRTC: install ptxlab's `nvrtc` extra, or load PTX from `nvcc -ptx`"
        )
    return max(libraries, key=lambda path: [int(part) for part in re.findall(r"\d+", path.name)])


@functools.cache
def _installation(path: Path) -> tuple[ctypes.CDLL, list[Path]]:
    """The library, and the folders of its headers."""
    home = path.parents[1]
    # From CUDA 13 the wheels share one folder; before, each has its own, and nvcc's has the headers in `crt`.
    siblings = {"cuda_nvrtc": ("cuda_runtime", "cuda_cccl", "cuda_nvcc"), "nvrtc": ("ptxas",)}.get(home.name, ())
    homes = [home, *map(home.with_name, siblings)]
    includes = [folder for each in homes for folder in (each / "include", each / "include/cccl") if folder.is_dir()]
    try:
        # NVRTC opens its builtins by bare name, which works only if they are loaded already.
        for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        return ctypes.CDLL(str(path)), includes
    except OSError as error:
        raise SetupError(f"NVRTC is installed, but does not load: {error}") from None


@functools.cache
def _driver_header(includes: tuple[Path, ...]) -> bytes:
    found = (folder / "cuda.h" for folder in includes if (folder / "cuda.h").is_file())
    text = next((path.read_bytes() for path in found), b"#error the toolkit has no cuda.h\n")
    return text.replace(b"#define CUDAAPI\n", b"#define CUDAAPI __device__\n")


def _architecture(library: ctypes.CDLL, sm: int | None) -> str:
    """The newest that NVRTC knows and the GPU runs, with its own features if it has any."""
    count = ctypes.c_int()
    library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    known = (ctypes.c_int * count.value)()
    library.nvrtcGetSupportedArchs(known)
    best = max((each for each in known if each <= (sm or _DEFAULT_ARCHITECTURE)), default=None)
    if best is None:
        raise SetupError(f"this NVRTC compiles for sm_{min(known)} and newer, so not for sm_{sm}")
    return f"compute_{best}a" if best == sm and best >= 90 else f"compute_{best}"


def _strings(texts: Sequence[str | bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))


def _read(library: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    library[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    library[f"nvrtcGet{what}"](program, buffer)
    return buffer.value.decode(errors="replace")


def compile_cuda(text: str, path: Path, sm: int | None, options: Sequence[str], is_once: bool = False) -> str:
    """NVRTC cannot be interrupted, so it runs on a thread that Ctrl-C can leave behind.

    is_once: nothing else will be compiled, so the 80 MB that NVRTC takes should not stay.
    """
    result: Future[str] = Future()
    # With line information, faults can name the line of CUDA.
    if not {"-G", "--device-debug", "-lineinfo", "--generate-line-info"} & set(options):
        options = [*options, "-lineinfo"]
    if is_once:
        return _compile_apart(_environment_library(), text, path, sm, options)

    def work() -> None:
        try:
            result.set_result(_compile(_environment_library(), text, path, sm, options))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return result.result()


def compile_apart(library: Path, path: Path, options: Sequence[str]) -> str:
    """In a process of its own, since two releases of NVRTC cannot share one."""
    try:
        text = decode(path.read_bytes(), str(path))
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    return _compile_apart(library, text, path, None, options)


def _compile_apart(library: Path, text: str, path: Path, sm: int | None, options: Sequence[str]) -> str:
    job = pickle.dumps((library, text, path, sm, options))
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=job, capture_output=True)
    if done.returncode:
        raise SetupError(done.stderr.decode(errors="replace").strip() or "NVRTC crashed")
    result: str | Error = pickle.loads(done.stdout)
    if isinstance(result, Error):
        raise result
    return result


def _compile(nvrtc: Path, text: str, path: Path, sm: int | None, options: Sequence[str]) -> str:
    """First as nvcc would have it. A file that was written for NVRTC may define the names that nvcc implies."""
    errors: list[ParseError] = []
    for flags in ([_IMPLIED], [_IMPLIED, _INTEGERS_OF_TOOLKIT], [], [_INTEGERS_OF_TOOLKIT]):
        if _INTEGERS_OF_TOOLKIT in flags and not re.search("int64_t|intptr_t|long", errors[-1].message):
            continue
        try:
            return _compile_once(nvrtc, text, path, sm, [*options, *flags])
        except ParseError as error:
            errors.append(error)
    raise min(errors, key=lambda error: error.message.count(": error"))


def _compile_once(nvrtc: Path, text: str, path: Path, sm: int | None, options: Sequence[str]) -> str:
    library, includes = _installation(nvrtc)
    flags = ["--device-int128", *options, *(f"-I{folder}" for folder in (_STANDARD_HEADERS, *includes, path.parent))]
    if not any(option.startswith(("-arch", "--gpu-architecture")) for option in options):
        flags.append(f"-arch={_architecture(library, sm)}")
    program, headers = ctypes.c_void_p(), (_strings([_driver_header(tuple(includes))]), _strings(["ptxlab_cuda.h"]))
    source = text.encode(errors="replace") + b"\n"
    if library.nvrtcCreateProgram(ctypes.byref(program), source, os.fsencode(path), 1, *headers):
        raise SetupError(f"NVRTC could not start on {path}")
    try:
        if not (status := library.nvrtcCompileProgram(program, len(flags), _strings(flags))):
            if ptx := _read(library, program, "PTX"):
                return ptx
            raise SetupError(f"NVRTC makes no PTX with the options {' '.join(options)}")
        log = _read(library, program, "ProgramLog").rstrip()
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))
    if status == _INVALID_OPTION:
        raise SetupError(f"NVRTC refused an option:\n{log}")
    hints = [hint for complaint, hint in _HINTS.items() if re.search(complaint, log)]
    error = ParseError("\n".join(["does not compile:", log, *hints]))
    error.file = str(path)
    raise error


if __name__ == "__main__":
    try:
        pickle.dump(_compile(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    except Error as _error:
        pickle.dump(_error, sys.stdout.buffer)
