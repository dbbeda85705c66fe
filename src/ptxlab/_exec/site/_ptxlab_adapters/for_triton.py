"""Triton's CUDA back end. With PyTorch's CUDA build it stays as it is, and with the CPU build it takes CPU tensors."""

from __future__ import annotations

import ctypes
import importlib
import mmap
import sys
import time
from collections.abc import Callable
from typing import Any

from . import autotuning
from .for_torch import libcuda

_MS_ASYNC = 1
_NO_CONTEXT = 201


def _synchronize(device: object = None) -> None:
    if (status := libcuda().cuCtxSynchronize()) not in (0, _NO_CONTEXT):
        text = ctypes.c_char_p()
        libcuda().cuGetErrorString(status, ctypes.byref(text))
        raise RuntimeError(f"Triton Error [CUDA]: {(text.value or b'').decode()}; ptxlab's report is on stderr")


class _HostEvent:
    def __init__(self, enable_timing: bool = False) -> None:
        self.record()

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: _HostEvent) -> float:
        return (end._time - self._time) * 1000


class _DeviceInterface:
    """As much of `torch.cuda` as `do_bench` uses."""

    Event, synchronize = _HostEvent, staticmethod(_synchronize)


def _holds_pointers(tensor: Any) -> bool:
    if not str(tensor.dtype).endswith("int64") or not tensor.numel():
        return False
    page = ctypes.c_uint64.from_address(tensor.data_ptr()).value & -mmap.PAGESIZE
    return not ctypes.CDLL(None).msync(ctypes.c_void_p(page), ctypes.c_size_t(1), _MS_ASYNC)


def _lending(launch: Callable[..., None], names: list[str]) -> Callable[..., None]:
    """Tells the driver each tensor's extent, so that an overrun is caught as it would be in device memory."""
    local = importlib.import_module("ptxlab._driver.threads").local
    allocation = importlib.import_module("ptxlab._engine.memory").Allocation

    def launch_and_wait(*call: Any) -> None:
        *options, arguments = call
        labels = names if len(names) == len(arguments) else map(str, range(len(arguments)))
        given = zip(labels, arguments)  # noqa: B905
        named = [(f"tensor '{name}'", each) for name, value in given for each in autotuning.tensors_in([value])]
        named += [("scratch memory", each) for each in autotuning.tensors_in(options)]
        if not any(_holds_pointers(tensor) for _, tensor in named):
            storages = [(name, tensor.untyped_storage()) for name, tensor in named]
            local.lent = [
                allocation(each.data_ptr(), each.nbytes(), True, name) for name, each in storages if each.data_ptr()
            ]
        try:
            launch(*call)
        finally:
            local.lent = ()
        _synchronize()

    return launch_and_wait


def _make_driver() -> Any:
    nvidia = importlib.import_module("triton.backends.nvidia.driver")
    if "ptxlab._torch.internals" in sys.modules:
        driver = nvidia.CudaDriver()
        driver.get_benchmarker = lambda: autotuning.run_once
        # It would be 256 MB, and be cleared before each run.
        driver.get_empty_cache_for_benchmark = lambda: sys.modules["torch"].empty(0, device="cuda")
        return driver

    class Launcher(nvidia.CudaLauncher):  # type: ignore[name-defined,misc]
        def __init__(self, source: Any, metadata: Any) -> None:
            super().__init__(source, metadata)
            self.launch: Callable[..., None] = _lending(self.launch, list(map(str, source.signature)))

    class Driver(nvidia.CudaDriver):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            libcuda().cuInit(0)
            self.utils, self.launcher_cls = nvidia.CudaUtils(), Launcher
            self.get_current_device = self.utils.get_current_device
            self.set_current_device = self.utils.set_current_device
            self.get_current_stream = self.utils.get_default_stream
            self.get_device_capability = self.utils.get_device_capability
            # Programs pass the index of their torch device, and the CPU has none.
            properties = self.utils.get_device_properties
            self.utils.get_device_properties = lambda index: properties(index or 0)

        def get_active_torch_device(self) -> Any:
            return importlib.import_module("torch").device("cpu")

        def get_device_interface(self) -> Any:
            return _DeviceInterface

        def get_benchmarker(self) -> Any:
            return autotuning.run_once

        def get_empty_cache_for_benchmark(self) -> Any:
            return importlib.import_module("torch").empty(0)

    if torch := sys.modules.get("torch"):
        torch.cuda.synchronize = _synchronize
    return Driver()


def adapt(triton: Any) -> None:
    importlib.import_module("triton.runtime.driver")._create_driver = _make_driver  # type: ignore[attr-defined]
    autotuning.adapt(triton.runtime.Autotuner)
    compiled = triton.compiler.CompiledKernel
    load = compiled._init_handles

    def load_as_text(self: Any) -> None:
        """The PTX inside the cubin has lost its source lines."""
        if self.module is None and "ptx" in self.asm:
            self.kernel = self.asm["ptx"].encode()
            if (loading := sys.modules.get("ptxlab._driver.loading")) and "cubin" in self.asm:
                loading.ASSEMBLED.append((self.kernel, self.asm["cubin"]))
        load(self)

    compiled._init_handles = load_as_text
