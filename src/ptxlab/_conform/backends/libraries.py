"""Back ends that run in the process that opens them: ptxlab, a CUDA driver, and gpuocelot's `ptx_run`."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

import ptxlab
from ptxlab._conform.backends.base import Backend, BackendFailure, Result, Spec, VersionTooNew, blank_outputs
from ptxlab._conform.operation import BLOCK, KERNEL, SuiteOperation, Table
from ptxlab._conform.recording import Origin
from ptxlab._isa import tables
from ptxlab._toolkit.card import Card, DriverError, open_library

_ERROR_LOG, _ERROR_LOG_SIZE = 5, 6
_PTX_INPUT = 1
_UNSUPPORTED_PTX_VERSION = 222


def open_here(spec: Spec) -> Backend:
    return _Ptxlab() if spec.kind == "ptxlab" else _Driver(spec) if spec.kind == "libcuda" else _PtxRun(spec)


class _Ptxlab:
    def __init__(self) -> None:
        self.origin = Origin(
            "ptxlab", None, f"version {ptxlab.__version__}, tables {tables.title()}", is_hardware=False
        )
        self._device = ptxlab.Device(threads=1)
        self._latest: tuple[str, ptxlab.Kernel] | None = None

    def run(self, operation: SuiteOperation, inputs: Table, code: bytes | None) -> Result:
        outputs = blank_outputs(operation, inputs)
        try:
            if self._latest is None or self._latest[0] != operation.ptx:
                # As bytes, so that a recording's text is never taken for a path.
                self._latest = operation.ptx, self._device.load(operation.ptx.encode()).get_function(KERNEL)
            self._latest[1](inputs.shape[1] // BLOCK, BLOCK, (inputs, outputs))
        except ptxlab.Error as error:
            raise BackendFailure("error", f"{type(error).__name__}: {error.message}") from None
        return Result(outputs)


class _PtxRun:
    def __init__(self, spec: Spec) -> None:
        self.origin = Origin(Path(spec.where).name, None, "ptx_run", is_hardware=False)
        self._library = open_library(spec.where, "ptx_run")

    def run(self, operation: SuiteOperation, inputs: Table, code: bytes | None) -> Result:
        inputs, outputs = np.array(inputs), blank_outputs(operation, inputs)
        arguments = (c_void_p * 2)(inputs.ctypes.data, outputs.ctypes.data)
        self._library.ptx_run(operation.ptx.encode(), 2, arguments, BLOCK, 1, 1, inputs.shape[1] // BLOCK, 1, 1, 0)
        return Result(outputs)


class _Driver:
    """Uses only what every version of the driver API has."""

    def __init__(self, spec: Spec) -> None:
        self._card, self._keeps_code = Card(spec.where), spec.keeps_code
        self._card.enter()
        driver = f"CUDA {self._card.cuda}" + (_kernel_module() if self._card.is_hardware else "")
        self.origin = Origin(self._card.name, self._card.sm, driver, self._card.is_hardware)

    def _call(self, name: str, *arguments: Any, log: Any = None) -> None:
        try:
            self._card.call(name, *arguments, log=log)
        except DriverError as error:
            kind = VersionTooNew if error.status == _UNSUPPORTED_PTX_VERSION else BackendFailure
            raise kind("error", str(error)) from None

    def _compile(self, ptx: bytes) -> bytes:
        log, state, image, size = ctypes.create_string_buffer(4096), c_void_p(), c_void_p(), c_size_t()
        options, values = (c_int * 2)(_ERROR_LOG, _ERROR_LOG_SIZE), (c_void_p * 2)(ctypes.addressof(log), len(log))
        self._call("cuLinkCreate_v2", 2, options, values, byref(state))
        try:
            self._call(
                "cuLinkAddData_v2", state, _PTX_INPUT, ptx, c_size_t(len(ptx) + 1), b"op.ptx", 0, None, None, log=log
            )
            self._call("cuLinkComplete", state, byref(image), byref(size), log=log)
            return ctypes.string_at(image, size.value)
        finally:
            self._call("cuLinkDestroy", state)

    def run(self, operation: SuiteOperation, inputs: Table, code: bytes | None) -> Result:
        code = self._compile(operation.ptx.encode()) if self._keeps_code else None
        module, function, outputs = c_void_p(), c_void_p(), blank_outputs(operation, inputs)
        self._call("cuModuleLoadData", byref(module), code or operation.ptx.encode())
        try:
            self._launch(module, function, np.ascontiguousarray(inputs), outputs)
        except BackendFailure as failure:
            # A fault spoils the context for good, so this process must not be used again.
            raise BackendFailure("crash", failure.note) from None
        return Result(outputs, code)

    def _launch(self, module: c_void_p, function: c_void_p, inputs: Table, outputs: Table) -> None:
        self._call("cuModuleGetFunction", byref(function), module, KERNEL.encode())
        buffers = c_uint64(), c_uint64()
        for buffer, table in zip(buffers, (inputs, outputs), strict=True):
            self._call("cuMemAlloc_v2", byref(buffer), c_size_t(table.nbytes))
            self._call("cuMemcpyHtoD_v2", buffer, c_void_p(table.ctypes.data), c_size_t(table.nbytes))
        parameters = (c_void_p * 2)(*map(ctypes.addressof, buffers))
        self._call("cuLaunchKernel", function, inputs.shape[1] // BLOCK, 1, 1, BLOCK, 1, 1, 0, None, parameters, None)
        self._call("cuCtxSynchronize")
        self._call("cuMemcpyDtoH_v2", c_void_p(outputs.ctypes.data), buffers[1], c_size_t(outputs.nbytes))
        for buffer in buffers:
            self._call("cuMemFree_v2", buffer)
        self._call("cuModuleUnload", module)


def _kernel_module() -> str:
    """The driver's own release, which its API does not tell."""
    try:
        return f", driver {Path('/sys/module/nvidia/version').read_text().strip()}"
    except OSError:
        return ""
