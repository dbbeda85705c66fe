"""NVIDIA's own cuRAND, whose host generators need no GPU. It has the tables for Sobol and the Mersenne twisters."""

import ctypes
import functools
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

from ptxlab._device.status import unsupported
from ptxlab._driver import native
from ptxlab._libraries.failures import LibraryFailure

_FILE = "libcurand.so.10"


def _candidates() -> Iterator[Path]:
    package = importlib.util.find_spec("nvidia")
    for root in (package and package.submodule_search_locations) or ():
        yield from sorted(Path(root).glob(f"*/lib/{_FILE}"))
    for variable in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"):
        if folder := os.environ.get(variable):
            yield from sorted(Path(folder).glob(f"lib*/{_FILE}"))


@functools.cache
def _library() -> ctypes.CDLL:
    for path in _candidates():
        if not path.samefile(native.FOLDER / _FILE):
            # By its own name, the dynamic linker would be led to ours.
            return ctypes.CDLL(f"/proc/self/fd/{os.open(path, os.O_RDONLY)}", os.RTLD_DEEPBIND)
    raise unsupported("this without NVIDIA's own cuRAND, which has its tables: `pip install nvidia-curand`")


def call(symbol: str, *arguments: object) -> None:
    words = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
    if status := _library()[symbol](*words):
        raise LibraryFailure(status, f"NVIDIA's host generator has returned {status}")
