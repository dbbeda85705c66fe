"""PyTorch's CUDA build gets the operators of `ptxlab._torch`. Its CPU build learns of the device."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import os
import sys
import types
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[3]
_SETTINGS = {
    # Each worker would hold a copy of PyTorch, and one that is forked cannot use CUDA.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    # That launcher loads a cubin, in which the PTX has lost its source lines.
    "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
}
_PROPERTIES = {
    "major": 75,
    "minor": 76,
    "multi_processor_count": 16,
    "warp_size": 10,
    "max_threads_per_multi_processor": 39,
    "regs_per_multiprocessor": 82,
    "shared_memory_per_block": 8,
    "shared_memory_per_block_optin": 97,
    "shared_memory_per_multiprocessor": 81,
    "L2_cache_size": 38,
}
"""With their numbers as attributes of a device."""


def _answer_questions(cuda: Any) -> None:
    """With the CPU build, tensors stay on the CPU. But libraries of Triton kernels ask what GPU they are for."""

    def ask(function: str, *arguments: object) -> int:
        result = ctypes.c_int()
        if status := libcuda().cuInit(0) or libcuda()[function](ctypes.byref(result), *arguments):
            raise RuntimeError(f"CUDA error {status} from {function}")
        return result.value

    def properties(device: Any = None) -> Any:
        index = device if isinstance(device, int) else getattr(device, "index", None)
        index = index if isinstance(index, int) else 0
        found = {name: ask("cuDeviceGetAttribute", number, index) for name, number in _PROPERTIES.items()}
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        libcuda().cuDeviceGetName(name, len(name), index)
        libcuda().cuDeviceTotalMem_v2(ctypes.byref(memory), index)
        return types.SimpleNamespace(name=name.value.decode(), total_memory=memory.value, **found)

    def device_count() -> int:
        # PyTorch itself would go on to use them.
        is_pytorch = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] == "torch"
        return 0 if is_pytorch else ask("cuDeviceGetCount")

    cuda.device_count, cuda.current_device, cuda.get_device_properties = device_count, lambda: 0, properties


@functools.cache
def libcuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def adapt(torch: Any) -> None:
    if not torch.version.cuda:
        _answer_questions(torch.cuda)
        return
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    if not importlib.util.find_spec("ptxlab"):
        sys.path += [str(_PACKAGE.parent), *os.environ["PTXLAB_SITE"].split(os.pathsep)]
    internals = importlib.import_module("ptxlab._torch.internals")
    internals.keep_cudnn_off()
    internals.before_cuda_starts(lambda: importlib.import_module("ptxlab._torch.install").install())
