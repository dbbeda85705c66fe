"""gpuocelot's `ptx_run`: a module's text, its one kernel, and pointers of unknown extent."""

import atexit
import ctypes
import functools
import struct
import threading
from collections.abc import Sequence

from ptxlab._device import journal, settings
from ptxlab._device.contexts import CudaContext
from ptxlab._device.devices import CudaDevice
from ptxlab._device.journal import ReportKind
from ptxlab._device.modules import Launch, LoadedKernel, LoadedModule
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver.loading import warn
from ptxlab._engine import gpus
from ptxlab._engine.launch import Shape
from ptxlab._engine.memory import DEFAULT_HEAP_BYTES, Heap
from ptxlab._engine.program import preparing
from ptxlab._errors import Error, LaunchError, UnsupportedError
from ptxlab._ptx.source import Source
from ptxlab._validate.module import JudgedModule

_ARGUMENTS = struct.Struct("Qi4xQ" + "i4x" * 7)
_MOST_REPEATED_AT_EXIT = 10
_failures: list[str] = []


class KernelFailed(Error):
    """A caller may swallow this, as one of tinygrad's mocks does, so the process's exit status is spoiled too."""


def ptx_run(call: bytes) -> int:
    source, count, arguments, bx, by, bz, gx, gy, gz, shared = _ARGUMENTS.unpack_from(call)
    try:
        if not source or (count and not arguments) or count < 0 or shared < 0:
            raise LaunchError("ptx_run was given a null pointer or a negative size")
        kernel = _load(ctypes.string_at(source), threading.get_ident())
        kernel.run((gx, gy, gz), (bx, by, bz), shared, (ctypes.c_uint64 * count).from_address(arguments))
    except Error as error:
        text = journal.describe(error)
        if fault := journal.report_hazards(error):
            journal.report(
                ReportKind.NOT_RUN if isinstance(fault, UnsupportedError) else ReportKind.FAULT, journal.describe(fault)
            )
        test = journal.current_test()
        _failures.append(f"{test}: {text}" if test else text)
        raise KernelFailed(f"ptx_run failed: {text}") from None
    return 0


@atexit.register
def _repeat_failures() -> None:
    """A test runner may have swallowed them."""
    if _failures:
        first_lines = [f"  {text.splitlines()[0]}" for text in _failures[:_MOST_REPEATED_AT_EXIT]]
        journal.say("\n".join([f"{len(_failures)} of this process's calls of ptx_run failed:", *first_lines]))


@functools.cache
def _heap() -> Heap:
    return Heap(DEFAULT_HEAP_BYTES)


@functools.lru_cache(maxsize=512)
def _load(text: bytes, thread: int) -> "_OcelotKernel":
    """For one thread, since each call has variables of its own."""
    with preparing():
        return _OcelotKernel(JudgedModule(Source(text, "<ptx_run>"), warn))


class _OcelotKernel:
    def __init__(self, module: JudgedModule) -> None:
        if not module.kernels:
            raise LaunchError("ptx_run was given a module with no kernel")
        # gpuocelot takes the first by name.
        name = min(module.kernels)
        if len(module.kernels) > 1:
            journal.report(
                ReportKind.MISUSE, f"ptx_run was given {len(module.kernels)} kernels, and runs only '{name}'"
            )
        gpu = gpus.of_architecture(module.target.sm)
        if names := settings.current().gpu_names:
            chosen = gpus.find(names[0])
            gpu = chosen if module.target.runs_on(chosen.sm) else gpu
        context = CudaContext(CudaDevice(gpu, settings.options(), settings.current().watched))
        context.heap = _heap()
        self._loaded = LoadedKernel(LoadedModule(context, module), module.kernels[name])
        self._program = self._loaded.program
        self._initial = [(start, ctypes.string_at(start, size)) for start, size, *_ in self._program.memory.allocations]

    def run(self, grid: Shape, block: Shape, shared: int, values: Sequence[int]) -> None:
        launch = Launch(self._loaded.plan(grid, block, shared), self._pack(values), (), peers=0)
        launch.may_use_host = True
        for start, data in self._initial:
            ctypes.memmove(start, data, len(data))
        journal.count("weakly_checked")
        with journal.launch():
            TIMELINE.perform(launch, self._loaded.context)

    def _pack(self, values: Sequence[int]) -> bytearray:
        declared, name = self._program.parameters, self._program.kernel.name
        if len(values) != len(declared):
            raise LaunchError(f"'{name}' takes {len(declared)} arguments, but ptx_run was given {len(values)}")
        data = bytearray(self._program.parameter_bytes)
        for parameter, value in zip(declared, values, strict=True):
            if parameter.size > 8:
                raise UnsupportedError(f"ptx_run cannot pass the {parameter.size} bytes of '{parameter.variable.name}'")
            data[parameter.offset : parameter.offset + parameter.size] = value.to_bytes(8, "little")[: parameter.size]
        return data
