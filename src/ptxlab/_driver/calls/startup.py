"""Initialisation, versions, and finding functions by name."""

import ctypes
import functools
import os
import re

from ptxlab._device.handles import Handle
from ptxlab._device.journal import ReportKind
from ptxlab._device.status import Failure, Status, require
from ptxlab._driver import installed, native, threads
from ptxlab._driver.abi import I32, U32, Int, Word, export, object_at, put

VERSION, _LAST_OF_12 = 13050, 12090
_LEGACY_STREAM, _STREAM_PER_THREAD = 1, 2
_FOUND, _NO_SUCH_SYMBOL, _TOO_OLD = range(3)
_DO_WITHOUT_TABLES = (
    "libnvrtc",
    "libnvJitLink",
    "libnvvm",
    "libnvfatbin",
    "libcupti",
    "CMakeDetermineCompiler",
    "cmTC_",
)
"""These carry on without, and the last two are CMake's probes."""
_FOREIGN_RUNTIME = (
    "{} {}, which needs private parts of NVIDIA's driver. NONE OF ITS CUDA CALLS WILL WORK, even if it carries on. {}"
)
_CAUSES = {
    r"/libcudnn[^/]*$": ("is cuDNN", "ptxlab has nothing in its place: turn it off in the program."),
    r"/libnccl[^/]*$": ("is NCCL", "ptxlab has nothing in its place: use one process, or a back end such as Gloo."),
    r"/libcu(dart|blas|blasLt|fft|rand|sparse)\.so[^/]*$": (
        "is NVIDIA's own library",
        "`ptxlab exec` puts ptxlab's in its place, for CUDA 12 and 13, unless something has cleared LD_AUDIT.",
    ),
    r"/libcu(dart|blas|blasLt|fft|rand|sparse)-[^/]*$": (
        "is a renamed copy of NVIDIA's library",
        "Build its package from source, so that it links the library by its usual name.",
    ),
    r"/cupy[^/]*/": ("contains NVIDIA's own runtime", "docs/guides/clients.md says how to rebuild CuPy without it."),
    "": (
        "contains NVIDIA's own runtime",
        "Build it with `nvcc -cudart shared`, as nvcc does by itself under `ptxlab exec`, "
        "or use a client of the driver API, such as cuda-core.",
    ),
}
"""By a pattern for the caller's path: what it is, and the way round."""


@export("cuInit", needs_init=False)
def initialise(flags: U32) -> None:
    require(not flags)
    installed.ensure_started(may_start=True)


@export("cuDriverGetVersion cudaDriverGetVersion cudaRuntimeGetVersion@13", needs_init=False)
def version(result: Int) -> None:
    result.value = VERSION


@export("cudaRuntimeGetVersion@12", needs_init=False)
def older_version(result: Int) -> None:
    result.value = _LAST_OF_12


@functools.cache
def _libcuda() -> ctypes.CDLL:
    return ctypes.CDLL(str(native.FOLDER / "libcuda.so.1"))


def _look_up(name: str, version: int, flags: int) -> tuple[int, int]:
    """The outcome, and the function as a program built for `version` knows it."""
    require(flags <= _STREAM_PER_THREAD and version <= VERSION)
    if name not in native.exports("cuda"):
        return _NO_SUCH_SYMBOL, 0
    releases, suffix = native.exports("cuda")[name]
    if not (count := sum(release <= version for release in releases)):
        return _TOO_OLD, 0
    is_per_thread = flags == _STREAM_PER_THREAD or (not flags and threads.local.thread.site.has_stream_per_thread)
    function = _libcuda()[native.versioned(name, count) + (suffix if is_per_thread else "")]
    return _FOUND, ctypes.cast(function, ctypes.c_void_p).value or 0


@export("cuGetProcAddress_v2", needs_init=False)
def function_address(name: str, address: Word, version: I32, flags: int, outcome: Int | None) -> None:
    found, address.value = _look_up(name, version, flags)
    put(outcome, found)


@export("cuGetProcAddress", needs_init=False)
def function_address_or_error(name: str, address: Word, version: I32, flags: int) -> None:
    found, address.value = _look_up(name, version, flags)
    require(found == _FOUND, Status.NOT_FOUND)


export("cudaGetDriverEntryPointByVersion")(function_address)


@export("cudaGetDriverEntryPoint@13")
def entry_point(name: str, address: Word, flags: int, outcome: Int | None) -> None:
    function_address(name, address, VERSION, flags, outcome)


@export("cudaGetDriverEntryPoint@12")
def older_entry_point(name: str, address: Word, flags: int, outcome: Int | None) -> None:
    function_address(name, address, _LAST_OF_12, flags, outcome)


@export("cuGetExportTable cudaGetExportTable", needs_init=False)
def private_table(table: Word | None) -> None:
    put(table, 0)
    caller = object_at(threads.local.thread.caller)
    if os.path.basename(caller).startswith(_DO_WITHOUT_TABLES):
        raise Failure(Status.NOT_SUPPORTED)
    cause = next(words for pattern, words in _CAUSES.items() if re.search(pattern, caller))
    raise Failure(Status.NOT_SUPPORTED, _FOREIGN_RUNTIME.format(caller, *cause), ReportKind.FOREIGN_RUNTIME)


@export("cuLogsRegisterCallback cudaLogsRegisterCallback", needs_init=False)
def listen_to_logs(function: int, data: int, handle: Word | None) -> None:
    """It is never called: ptxlab writes what it has to say to standard error."""
    require(function)
    put(handle, Handle().handle)


@export("cuLogsUnregisterCallback cudaLogsUnregisterCallback", needs_init=False)
def stop_listening(listener: Handle) -> None:
    listener.close()


@export("cuProfilerStart cuProfilerStop cudaProfilerStart cudaProfilerStop")
def switch_profiler() -> None:
    """With no profiler attached, NVIDIA's do nothing either."""
