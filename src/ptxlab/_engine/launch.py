"""One launch: checks its shape, runs the scheduler in turns, and between turns attends to output and time."""

import codecs
import copy
import ctypes
import itertools
import math
import os
import struct
import sys
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from ptxlab._engine import faults, gpus, native
from ptxlab._engine.memory import Allocation, Grants
from ptxlab._engine.native import C
from ptxlab._engine.program import Program
from ptxlab._errors import LaunchError, MemoryFault, UnsupportedError

Shape = tuple[int, int, int]
_grid_ids = itertools.count(1)
_pack_allocation = struct.Struct("3Q16x").pack


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Options(NamedTuple):
    threads: int
    timeout: float | None
    progress: Callable[[int, int], None] | None = None
    """Is told the finished and the total number of blocks, every few milliseconds."""
    output: Callable[[bytes], None] | None = None
    """Takes what kernels print, instead of `sys.stdout`."""


class Plan:
    """A launch shape that has passed its checks, ready to run any number of times."""

    def __init__(self, program: Program, grid: Shape, block: Shape, dynamic_shared: int, options: Options) -> None:
        _check_kernel(program)
        _check_shape(program, grid, block)
        end = program.dynamic_shared_start + dynamic_shared if dynamic_shared else program.static_shared_end
        shared, most = end - program.reserved_shared_bytes, program.gpu.shared_kib * 1024
        if shared > most:
            raise LaunchError(f"a block needs {shared:,} bytes of shared memory, but {program.gpu} has {most:,}")
        self._program, self._options = program, options
        self._blank = C.Launch(program.address, grid, block, shared, dynamic_shared, options.threads)
        self._blank.blocks = math.prod(grid)

    def run(self, parameters: bytearray, arguments: Sequence[Allocation]) -> None:
        for _ in self.turns(parameters, arguments):
            pass

    def turns(
        self, parameters: bytes | bytearray, arguments: Sequence[Allocation], grants: Grants | None = None
    ) -> Generator[Any, None, bool]:
        """Yields the `C.Launch` every few milliseconds. Returns whether memory of unknown extent was used."""
        program, library = self._program, native.library()
        memory, variables = program.memory, program.memory.table
        table = b"".join([_pack_allocation(start, size, writable) for start, size, writable, _, _ in arguments])
        data = bytearray(table + parameters + b"\0")
        launch = C.Launch.from_buffer_copy(self._blank)
        launch.gridid = next(_grid_ids)
        launch.arguments, launch.argument_count = ctypes.addressof(ctypes.c_char.from_buffer(data)), len(arguments)
        launch.parameters, launch.parameter_bytes = launch.arguments + len(table), len(parameters)
        launch.globals, launch.global_count = ctypes.addressof(variables), len(variables)
        if memory.constants:
            launch.constants, launch.constant_bytes = memory.constants.address, memory.constant_bytes
        if grants:
            launch.granted = ctypes.c_void_p.from_buffer(ctypes.c_char_p(grants.table)).value
            launch.granted_count = len(grants.table) // ctypes.sizeof(C.Allocation)
            launch.peers = grants.peers
            launch.host_memory = C.HOST_MEMORY_UNASKED if grants.host_memory else C.HOST_MEMORY_REFUSED
        reference, started, timed_out = ctypes.byref(launch), time.monotonic(), False
        _, timeout, progress, write = self._options
        output = _Output(launch, write)
        try:
            while not timed_out and not library.ptxlab_advance(reference):
                output.flush()
                if progress:
                    progress(launch.finished_blocks, launch.blocks)
                timed_out = timeout is not None and time.monotonic() - started > timeout
                yield launch
        finally:
            # Helper threads must be gone before the memory that they use is.
            if launch.crew:
                library.ptxlab_stop(reference)
                try:
                    output.flush()
                finally:
                    library.ptxlab_end(reference)
        if launch.fault.kind:
            raise faults.explain(launch, program, arguments, grants)
        if timed_out and launch.finished_blocks < launch.blocks:
            raise faults.timeout(launch, program, timeout)
        return bool(launch.host_memory == C.HOST_MEMORY_USED)


def _check_kernel(program: Program) -> None:
    """Refuse a kernel that no launch could run."""
    source, line, directives = program.source, program.kernel.place.line, program.kernel.header.directives
    if program.refusal:
        raise copy.copy(program.refusal)
    is_clustered = "explicitcluster" in directives or "blocksareclusters" in directives
    if is_clustered or math.prod(directives.get("reqnctapercluster", ())) > 1:
        raise source.error(UnsupportedError, "this kernel needs clusters, which are not supported yet", line)
    if program.local_bytes > C.MAX_STACK_BYTES:
        message = f"stack overflow: a thread needs {program.local_bytes:,} local bytes, and has {C.MAX_STACK_BYTES:,}"
        raise source.error(MemoryFault, message, line)
    if program.parameter_bytes > gpus.MAX_PARAMETER_BYTES:
        raise source.error(LaunchError, f"a kernel's parameters may have {gpus.MAX_PARAMETER_BYTES:,} bytes", line)


def _check_shape(program: Program, grid: Shape, block: Shape) -> None:
    for name, shape, most in (("grid", grid, gpus.MAX_GRID), ("block", block, gpus.MAX_BLOCK)):
        if not (0 < shape[0] <= most[0] and 0 < shape[1] <= most[1] and 0 < shape[2] <= most[2]):
            raise LaunchError(f"the {name} is {shape}, but must be from (1, 1, 1) to {most}")
    threads, directives = math.prod(block), program.kernel.header.directives
    if threads > gpus.MAX_THREADS:
        raise LaunchError(f"the block {block} has {threads} threads, but a GPU allows {gpus.MAX_THREADS}")
    if "maxntid" in directives and threads > (allowed := math.prod(directives["maxntid"])):
        raise LaunchError(f"the block {block} has {threads} threads, but .maxntid allows {allowed}")
    if "reqntid" in directives and block != (required := (*directives["reqntid"], 1, 1)[:3]):
        raise LaunchError(f"the block is {block}, but .reqntid requires {required}")


class _Output:
    """Passes device printf on, by default to `sys.stdout`, where a test runner can capture it."""

    def __init__(self, launch: Any, write: Callable[[bytes], None] | None) -> None:
        self._launch, self._write = launch, write
        self._decoder: codecs.IncrementalDecoder | None = None

    def flush(self) -> None:
        if size := self._launch.output_bytes:
            data = ctypes.create_string_buffer(size)
            native.library().ptxlab_take_output(ctypes.byref(self._launch), data, ctypes.c_uint64(size))
            (self._write or self._print)(data.raw)

    def _print(self, data: bytes) -> None:
        self._decoder = self._decoder or codecs.getincrementaldecoder("utf-8")("replace")
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(self._decoder.decode(data).encode(encoding, "replace").decode(encoding), end="", flush=True)
