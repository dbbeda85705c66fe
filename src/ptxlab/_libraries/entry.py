"""Where the libraries' C comes in, and how each library numbers a failure."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

from ptxlab._device.status import Failure, Status
from ptxlab._driver import entry
from ptxlab._driver.dispatch import dispatcher
from ptxlab._libraries.failures import LibraryFailure
from ptxlab._libraries.symbols import FILES


class _Library(NamedTuple):
    module: str | None
    not_initialised: int
    bad_handle: int
    out_of_memory: int
    invalid_value: int
    not_supported: int
    failed: int

    def code_of(self, failure: Failure) -> int:
        if isinstance(failure, LibraryFailure):
            return failure.code
        return {
            Status.NO_DEVICE: self.not_initialised,
            Status.NOT_INITIALIZED: self.not_initialised,
            Status.INVALID_HANDLE: self.bad_handle,
            Status.OUT_OF_MEMORY: self.out_of_memory,
            Status.INVALID_VALUE: self.invalid_value,
            Status.NOT_SUPPORTED: self.not_supported,
        }.get(failure.status, self.failed)


_LIBRARIES = {
    "cublas": _Library("blas", 1, 1, 3, 7, 15, 13),
    "cublasLt": _Library("blas.light", 1, 1, 3, 7, 15, 13),
    "cufft": _Library("fourier", 7, 1, 2, 4, 16, 6),
    "curand": _Library("random", 203, 101, 102, 104, 103, 202),
    "cusolver": _Library(None, 1, 1, 2, 3, 9, 6),
    "cusparse": _Library("sparse", 1, 1, 2, 3, 10, 6),
    "nvml": _Library("nvml", 1, 2, 20, 2, 3, 999),
}


def resolve(file: str, symbol: str) -> Callable[[bytes], int]:
    if symbol == "ptxlab_exit":
        return entry.resolve(file, symbol)
    [library] = [_LIBRARIES[prefix] for prefix, files in FILES.items() if file in files]
    if library.module:
        importlib.import_module(f"ptxlab._libraries.{library.module}")
    return dispatcher(file, symbol, library.code_of)
