"""What the environment says. `ptxlab exec` sets these from its options."""

import ctypes
import functools
import math
import os

from ptxlab._engine import gpus
from ptxlab._engine.launch import Options, cores
from ptxlab._errors import SetupError

DEFAULT_GPU = "a100"
_MOST_GPUS = 32
_libc = ctypes.CDLL(None)


def gpu_names() -> list[str]:
    return [name.strip() for name in os.environ.get("PTXLAB_GPU", "").split(",") if name.strip()]


def installed_gpus() -> list[gpus.Gpu]:
    names = gpu_names() or [DEFAULT_GPU]
    if len(names) > _MOST_GPUS:
        raise SetupError(f"there can be {_MOST_GPUS} GPUs, not {len(names)}")
    return [gpus.find(name) for name in names]


@functools.cache
def launches_block() -> bool:
    return os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"


@functools.cache
def options() -> Options:
    return Options(int(_positive("PTXLAB_THREADS", int, 1024) or cores()), _positive("PTXLAB_TIMEOUT"), None, _print)


def _positive(name: str, kind: type[float] = float, most: float = math.inf) -> float | None:
    if not (text := os.environ.get(name)):
        return None
    try:
        if 0 < kind(text) <= most:
            return kind(text)
    except ValueError:
        pass
    raise SetupError(f"{name} must be a positive number{f' up to {most}' * (most < math.inf)}, not {text!r}")


def _print(data: bytes) -> None:
    """Through C's `stdout`, as NVIDIA's driver does, so that it keeps its place among the program's own lines."""
    stdout = ctypes.c_void_p.in_dll(_libc, "stdout")
    _libc.fwrite(data, ctypes.c_size_t(1), ctypes.c_size_t(len(data)), stdout)
    _libc.fflush(stdout)
