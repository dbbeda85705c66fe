"""The releases that the libraries say they are: the last of CUDA 12's, and one of CUDA 13's."""

from ptxlab._device.status import require
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Int, export

_RELEASES = {
    "libcublas.so.12": (12, 9, 1),
    "libcublas.so.13": (13, 1, 0),
    "libcublasLt.so.12": (12, 9, 1),
    "libcublasLt.so.13": (13, 1, 0),
    "libcufft.so.11": (11, 4, 1),
    "libcufft.so.12": (12, 0, 0),
    "libcurand.so.10": (10, 4, 0),
    "libcusparse.so.12": (12, 6, 3),
}


def number() -> int:
    """Of the library that is being called."""
    file = threads.local.thread.site.library
    major, minor, patch = _RELEASES[file]
    return major * (10000 if "blas" in file else 1000) + minor * 100 + patch


@export("cublasGetProperty cublasLtGetProperty cufftGetProperty curandGetProperty", needs_init=False)
@export("cusparseGetProperty", needs_init=False)
def part_of_version(part: U32, result: Int) -> None:
    release = _RELEASES[threads.local.thread.site.library]
    require(part < len(release))
    result.value = release[part]


@export("cufftGetVersion curandGetVersion", needs_init=False)
def version(result: Int) -> None:
    result.value = number()


@export("cublasGetVersion_v2 cusparseGetVersion", needs_init=False)
def version_of_handle(handle: int, result: Int) -> None:
    result.value = number()


@export("cublasLtGetVersion", needs_init=False)
def version_as_result() -> int:
    return number()


@export("cublasGetCudartVersion cublasLtGetCudartVersion", needs_init=False)
def runtime_version() -> int:
    major, minor, _ = _RELEASES[threads.local.thread.site.library]
    return major * 1000 + minor * 10
