"""One launch: checks its shape, runs the scheduler in turns, and between turns attends to output and time."""

import codecs
import copy
import ctypes
import math
import os
import sys
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from ptxlab._engine import device_runtime, faults, native, packing, watching
from ptxlab._engine.brief import BriefLaunch, give_memory, grid_ids
from ptxlab._engine.hot.layout import Layout
from ptxlab._engine.hot.tiering import Tiering
from ptxlab._engine.memory import Allocation, Grants
from ptxlab._engine.native import C
from ptxlab._engine.program import Program
from ptxlab._errors import LaunchError, MemoryFault, UnsupportedError
from ptxlab._isa import limits

Shape = tuple[int, int, int]
PATIENCE = 1 << 26
"""The instructions after which a block that has not ended lets others run. Once all have, the launch gives way."""
_LESS_PATIENCE = 16
"""By which that is divided from then on, since a kernel that waits gets a turn after each other operation."""
_NEGLIGIBLE_SECONDS = 0.002
_ALONE = watching.WatchedRun()
_pack_allocation = native.packer(C.Allocation).pack
BAD_CLUSTER, TOO_LARGE_TO_COOPERATE = -1, -2
"""Beside the scheduler's faults, the driver has a status for each of these."""


def _refusal(fault: int, message: str) -> LaunchError:
    error = LaunchError(message)
    error._fault = fault
    return error


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Options(NamedTuple):
    threads: int
    timeout: float | None
    progress: Callable[[int, int], None] | None = None
    """Is told the finished and the total number of blocks, every few milliseconds."""
    output: Callable[[bytes], None] | None = None
    """Takes what kernels print, instead of `sys.stdout`."""
    tier: int | None = None
    """The only one to use."""


class Plan:
    """A launch shape that has passed its checks, ready to run any number of times."""

    def __init__(
        self,
        program: Program,
        grid: Shape,
        block: Shape,
        dynamic_shared: int,
        options: Options,
        cluster: Shape | None = None,
        is_cooperative: bool = False,
    ) -> None:
        _check_kernel(program)
        block, cluster = program.block_for(block), _cluster_of(program, cluster)
        x, y, z = cluster or (1, 1, 1)
        if "blocksareclusters" in program.kernel.header.directives:
            grid = grid[0] * x, grid[1] * y, grid[2] * z
        _check_shape(program, grid, block)
        if grid[0] % x or grid[1] % y or grid[2] % z:
            raise _refusal(BAD_CLUSTER, f"the grid {grid} is not made of whole clusters of {cluster}")
        end = program.dynamic_shared_start + dynamic_shared if dynamic_shared else program.static_shared_end
        shared, most = end - program.reserved_shared_bytes, program.gpu.shared_kib * 1024
        if shared > most:
            raise LaunchError(f"a block needs {shared:,} bytes of shared memory, but {program.gpu} has {most:,}")
        room = program.gpu.resident_blocks(math.prod(block), shared, program.registers) * program.gpu.multiprocessors
        if is_cooperative and math.prod(grid) > room:
            message = f"a cooperative grid must fit at once, and {program.gpu} holds {room:,} such blocks"
            raise _refusal(TOO_LARGE_TO_COOPERATE, f"{message}, not {math.prod(grid):,}")
        self.program, self._options, self._is_cooperative = program, options, is_cooperative
        self._blank = C.Launch(program.address, grid, block, shared, dynamic_shared, options.threads)
        self._blank.warps = -(-math.prod(block) // C.LANES)
        can_pack = not (program.watcher or shared or cluster or is_cooperative)
        pack = packing.box(program.variants, grid, math.prod(block)) if can_pack else packing.ALONE
        # Packed blocks are handed out as a cluster's are.
        counts = -(-grid[0] // (x * pack[0])), grid[1] // (y * pack[1]), grid[2] // (z * pack[2])
        self._blank.cluster_nctaid, self._blank.nclusterid, self._blank.pack = (x, y, z), counts, pack
        self._blank.blocks, self._blank.clusters = math.prod(grid), math.prod(counts)
        self._blank.is_explicit_cluster, self._blank.patience = cluster is not None, PATIENCE
        self._blank.room = room
        self._shape = grid, block, pack, x * y * z > 1
        self._tiering: Tiering | None = None
        self.may_be_brief = not (program.watcher or program.has_children or is_cooperative)
        self._brief: BriefLaunch | None = None
        self._unheeded = 0.0
        """Seconds of brief launches since fusing was last thought of."""

    def _find_tiering(self, elapsed: float) -> Tiering | None:
        """Most kernels never run long enough to need one."""
        program, tier = self.program, self._options.tier
        if (tier == 2 or program.seconds + elapsed > _NEGLIGIBLE_SECONDS) and tier != 1 and not program.watcher:
            key = Layout.of(*self._shape), tier == 2
            self._tiering = program.tierings.get(key) or program.tierings.setdefault(key, Tiering(program, *key))
        return self._tiering

    def begin(self, arguments: bytearray | int, granted: bytes, limits: tuple[int, int]) -> BriefLaunch | None:
        """Runs a first turn. If that is not the end of it, returns what `turns` must go on with. Only one thread may
        call this at a time, and `BriefLaunch.run` has the meaning of the rest."""
        if not (brief := self._brief):
            brief = self._brief = BriefLaunch(self.program, self._blank)
            self._unheeded = math.inf
        if self._unheeded > _NEGLIGIBLE_SECONDS / 4:
            tiering, self._unheeded = self._tiering or self._find_tiering(0), 0
            brief.blank.hot = tiering.update() if tiering else 0
        if not isinstance(arguments, int):
            brief.parameters[:-1], arguments = arguments, 0
        self._brief = None
        if not brief.run(arguments, granted, limits):
            return brief
        self._brief, elapsed = brief, time.monotonic() - brief.started_at
        self.program.seconds += elapsed
        self._unheeded += elapsed
        if self.program.on_timed:
            self.program.on_timed(self.program)
        if self._tiering:
            self._tiering.add_launch(elapsed)
        return None

    def turns(
        self,
        parameters: bytes | bytearray,
        arguments: Sequence[Allocation],
        grants: Grants | None = None,
        children: list[device_runtime.ChildLaunch] | None = None,
        run: watching.WatchedRun = _ALONE,
    ) -> Generator[bool, None, bool]:
        """Yields whenever the kernel gives way. Returns whether memory of unknown extent was used.

        children: gets the kernel's own launches, which the caller must run.
        """
        if not self.program.watcher:
            return self._run(parameters, arguments, grants, children, run, None)
        return self._run_until_over(parameters, arguments, grants, children, run)

    def _run_until_over(self, *given: Any) -> Generator[bool, None, bool]:
        attempts = watching.Attempts()
        while True:
            has_used_host = yield from self._run(*given, attempts=attempts)  # type: ignore[misc]
            if attempts.is_over:
                return has_used_host

    def _new_launch(
        self, parameters: bytes | bytearray, arguments: Sequence[Allocation], grants: Grants | None
    ) -> tuple[Any, object]:
        table = b"".join([_pack_allocation(start, size, writable, 0, 0) for start, size, writable, _, _ in arguments])
        data = bytearray(table + parameters + b"\0")
        launch = C.Launch.from_buffer_copy(self._blank)
        launch.gridid = next(grid_ids)
        launch.arguments, launch.argument_count = ctypes.addressof(ctypes.c_char.from_buffer(data)), len(arguments)
        launch.parameters, launch.parameter_bytes = launch.arguments + len(table), len(parameters)
        variables = give_memory(launch, self.program.memory, grants.table if grants else b"")
        if grants:
            launch.peers = grants.peers
            launch.host_memory = C.HOST_MEMORY_UNASKED if grants.host_memory else C.HOST_MEMORY_REFUSED
        return launch, (data, variables)

    def _run(
        self,
        parameters: bytes | bytearray,
        arguments: Sequence[Allocation],
        grants: Grants | None,
        children: list[device_runtime.ChildLaunch] | None,
        run: watching.WatchedRun,
        attempts: watching.Attempts | None,
    ) -> Generator[bool, None, bool]:
        program, library = self.program, native.library()
        if program.has_children and children is None:
            raise UnsupportedError("a kernel that launches others runs only under `ptxlab exec`")
        needs_workspace = self._is_cooperative or program.has_children
        if workspace := device_runtime.workspace(program.has_children) if needs_workspace else None:
            arguments = [*arguments, Allocation(workspace.address, len(workspace.bytes), True, "the grid's workspace")]
        # Fused code does not check its reads of parameters.
        may_fuse = len(parameters) >= program.parameter_bytes
        # The memory that a launch points to must outlast it.
        if begun := run.begun:
            launch, started, run.begun = begun.launch, begun.started_at, None
        else:
            launch, _memory = self._new_launch(parameters, arguments, grants)
            launch.stack_limit, launch.workspace = run.stack_limit, workspace.address if workspace else 0
            if may_fuse and (tiering := self._tiering or self._find_tiering(0)):
                launch.hot = tiering.update()
            started = time.monotonic()
        reference, compiling, timed_out = ctypes.byref(launch), 0.0, False
        _, timeout, progress, write, _ = self._options
        output, watch, is_stuck = _Output(launch, write, attempts), None, False
        if program.watcher and attempts:
            attempts.flush_output = output.flush
            watch = program.watcher.begin(program, launch, arguments, grants, run, attempts)
            watching.attach(launch, watch, program.watcher.seed)
        try:
            is_over = begun.is_over if begun else library.ptxlab_advance(reference)
            while not is_over:
                output.flush()
                if watch:
                    watch.attend()
                if progress:
                    progress(launch.finished_blocks, launch.blocks)
                now = time.monotonic()
                if may_fuse and (tiering := self._tiering or self._find_tiering(now - started)):
                    launch.hot = tiering.update(now - started, launch.finished_blocks / launch.blocks)
                    compiling += time.monotonic() - now
                timed_out = timeout is not None and time.monotonic() - started - compiling > timeout
                if is_stuck := launch.has_given_way and launch.is_crowded and run.is_left_alone():
                    break
                if launch.has_given_way and not timed_out:
                    launch.patience, paused = self._blank.patience // _LESS_PATIENCE, time.monotonic()
                    yield True
                    started += time.monotonic() - paused
                is_over = timed_out or library.ptxlab_advance(reference)
        finally:
            # Helper threads must be gone before the memory that they use is.
            if launch.crew:
                library.ptxlab_stop(reference)
                try:
                    output.flush()
                finally:
                    library.ptxlab_end(reference)
        program.seconds += (elapsed := time.monotonic() - started - compiling)
        if program.on_timed:
            program.on_timed(program)
        if self._tiering:
            self._tiering.add_launch(elapsed)
        error = faults.explain(launch, program, arguments, grants) if launch.fault.kind else None
        if not error and is_stuck:
            error = faults.crowded(launch, program)
        if not error and timed_out and launch.finished_blocks < launch.blocks:
            error = faults.timeout(launch, program, timeout)
        if error := watch.end(error) if watch else error:
            raise error
        if attempts and not attempts.is_over:
            return False
        if workspace and children is not None:
            children += device_runtime.children_in(workspace)
        return bool(launch.host_memory == C.HOST_MEMORY_USED)


def _check_kernel(program: Program) -> None:
    """Refuse a kernel that no launch could run."""
    source, line = program.source, program.kernel.place.line
    if program.refusal:
        raise copy.copy(program.refusal)
    if program.local_bytes > C.MAX_STACK_BYTES:
        message = f"stack overflow: a thread needs {program.local_bytes:,} local bytes, and has {C.MAX_STACK_BYTES:,}"
        raise source.error(MemoryFault, message, line)
    if program.parameter_bytes > limits.MAX_PARAMETER_BYTES:
        raise source.error(LaunchError, f"a kernel's parameters may have {limits.MAX_PARAMETER_BYTES:,} bytes", line)


def _cluster_of(program: Program, given: Shape | None) -> Shape | None:
    directives = program.kernel.header.directives
    if "reqnctapercluster" in directives:
        x, y, z, *_ = *directives["reqnctapercluster"], 1, 1
        if given not in (None, (x, y, z)):
            raise _refusal(BAD_CLUSTER, f"the cluster is {given}, but .reqnctapercluster requires {(x, y, z)}")
        given = x, y, z
    if given is None:
        if "explicitcluster" in directives:
            raise _refusal(
                BAD_CLUSTER, "this kernel has .explicitcluster, so its launch must give the shape of a cluster"
            )
        return None
    most = min((program.gpu.cluster_blocks, *directives.get("maxclusterrank", ())))
    if min(given) < 1 or math.prod(given) > most:
        raise _refusal(
            BAD_CLUSTER,
            f"the cluster is {given}, but this kernel can have from 1 to {most} blocks in one on {program.gpu}",
        )
    return given


def _check_shape(program: Program, grid: Shape, block: Shape) -> None:
    for name, shape, most in (("grid", grid, limits.MAX_GRID), ("block", block, limits.MAX_BLOCK)):
        if not (0 < shape[0] <= most[0] and 0 < shape[1] <= most[1] and 0 < shape[2] <= most[2]):
            raise LaunchError(f"the {name} is {shape}, but must be from (1, 1, 1) to {most}")
    threads, directives = math.prod(block), program.kernel.header.directives
    if threads > limits.MAX_THREADS:
        raise LaunchError(f"the block {block} has {threads} threads, but a GPU allows {limits.MAX_THREADS}")
    if "maxntid" in directives and threads > (allowed := math.prod(directives["maxntid"])):
        raise LaunchError(f"the block {block} has {threads} threads, but .maxntid allows {allowed}")
    if "reqntid" in directives and block != (required := (*directives["reqntid"], 1, 1)[:3]):
        raise LaunchError(f"the block is {block}, but .reqntid requires {required}")


class _Output:
    """Passes device printf on, by default to `sys.stdout`, where a test runner can capture it."""

    def __init__(self, launch: Any, write: Callable[[bytes], None] | None, attempts: watching.Attempts | None) -> None:
        self._launch, self._write, self._attempts = launch, write, attempts
        self._repeated = attempts.printed if attempts else 0
        self._decoder: codecs.IncrementalDecoder | None = None

    def flush(self) -> None:
        if size := self._launch.output_bytes:
            data = ctypes.create_string_buffer(size)
            native.library().ptxlab_take_output(ctypes.byref(self._launch), data, ctypes.c_uint64(size))
            new, self._repeated = data.raw[self._repeated :], max(self._repeated - size, 0)
            if self._attempts:
                self._attempts.printed += len(new)
            (self._write or self._print)(new)

    def _print(self, data: bytes) -> None:
        self._decoder = self._decoder or codecs.getincrementaldecoder("utf-8")("replace")
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(self._decoder.decode(data).encode(encoding, "replace").decode(encoding), end="", flush=True)
