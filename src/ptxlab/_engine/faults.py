"""Turns the scheduler's record of a fault into an error that says where and why."""

import ctypes
import itertools
import mmap
from collections.abc import Sequence
from typing import Any, TypeVar

from ptxlab._engine import native
from ptxlab._engine.memory import Allocation, Grants
from ptxlab._engine.native import C
from ptxlab._engine.program import Program
from ptxlab._errors import Deadlock, Error, LaunchError, MemoryFault, Timeout, Trap, UnsupportedError
from ptxlab._isa.chapters import mbarrier
from ptxlab._isa.image.descriptor import HANDLES
from ptxlab._isa.symbols import size_of

_E = TypeVar("_E", bound=Error)
_SPACES = {native.constant("space", name): name for name in ("global", "shared", "local", "const", "param")}
_COMPLAINTS = {C.FAULT_MISUSE: Trap, C.FAULT_ADDRESS: MemoryFault, C.FAULT_UNSUPPORTED: UnsupportedError}
_NEAR = 1 << 32
_STRAY = 1 << 12


def explain(launch: Any, program: Program, arguments: Sequence[Allocation], grants: Grants | None) -> Error:
    if grants and not grants.peers and not grants.host_memory:
        # A launch from Python is granted only its textures' descriptors, and gets Python's advice.
        grants = None
    fault = launch.fault
    if fault.kind in (C.FAULT_BOUNDS, C.FAULT_ALIGNMENT, C.FAULT_READ_ONLY, C.FAULT_FREE):
        message = _bad_free(fault) if fault.kind == C.FAULT_FREE else _bad_access(launch, program, arguments, grants)
        error = _located(MemoryFault, message, launch, program)
        error.address = fault.address
        return error
    if fault.kind == C.FAULT_CALLEE and (reason := program.uncallable.get(fault.address)):
        return _located(UnsupportedError, f"calls a function that cannot run: {reason}", launch, program)
    if fault.kind in _COMPLAINTS:
        return _located(_COMPLAINTS[fault.kind], fault.text.decode().format(fault.address, fault.size), launch, program)
    kind, message = {
        C.FAULT_ABSENT_BLOCK: (
            MemoryFault,
            f"an access to the shared memory of block {fault.address} of the cluster, which has exited",
        ),
        C.FAULT_TENSOR_LEAK: (Trap, f"the block has exited with {fault.size} columns of tensor memory still allocated"),
        C.FAULT_STACK: (MemoryFault, _overflow(fault)),
        C.FAULT_HOST_MEMORY: (LaunchError, "the host ran out of memory"),
        C.FAULT_DEADLOCK: (Deadlock, _deadlock(launch, program)),
        C.FAULT_TRAP: (Trap, _trapped(launch, program)),
        C.FAULT_ASSERT: (Trap, fault.text.decode(errors="replace")),
        C.FAULT_BARRIER: (
            Trap,
            f"barrier {fault.address} for {fault.size or 'all'} threads: the number must be below {C.BARRIERS}, "
            f"and the count a multiple of {C.LANES}",
        ),
        C.FAULT_INDEX: (Trap, f"the index is {fault.address}, but there are {fault.extent} branch targets"),
        C.FAULT_CALLEE: (Trap, f"{fault.address:#x} is not the address of a function with this call's signature"),
    }[fault.kind]
    return _located(kind, message, launch, program)


def timeout(launch: Any, program: Program, seconds: float | None) -> Timeout:
    message = f"still running after {seconds:g} s, with {launch.finished_blocks:,} of {launch.blocks:,} blocks finished"
    return _located(Timeout, message, launch, program)


def crowded(launch: Any, program: Program) -> Deadlock:
    message = (
        f"deadlock: all the blocks that {program.gpu} can hold at once are spinning, and the others can never "
        f"start: {launch.room:,} of these can be resident, and the grid has {launch.blocks:,}"
    )
    error = _located(Deadlock, message, launch, program)
    error._fault = C.FAULT_DEADLOCK
    return error


def _located(kind: type[_E], message: str, launch: Any, program: Program) -> _E:
    fault = launch.fault
    line = program.describe(fault.pc)[0] if fault.pc else program.kernel.place.line
    error = program.source.error(kind, message, line)
    error.kernel, error._fault = program.kernel.name, fault.kind
    if fault.pc:
        rest, x = divmod(fault.thread, launch.ntid[0])
        z, y = divmod(rest, launch.ntid[1])
        error.block, error.thread = (fault.ctaid[0], fault.ctaid[1], fault.ctaid[2]), (x, y, z)
        add_source_lines(error, [fault.pc, *fault.caller[: fault.callers]], program)
    return error


def add_source_lines(error: Error, stack: list[int], program: Program) -> None:
    """The first place with line information is the error's own. A call that has none goes by its line of PTX."""
    files, callers = program.memory.module.files, list[tuple[str, int]]()
    for depth, pc in enumerate(each for frame in stack for each in (frame, *program.inlined_calls(frame))):
        line, locations = program.describe(pc)
        places = [(files[each.file], each.line) for each in locations if each.line and each.file in files]
        if places and error.source_file is None:
            error.source_file, error.source_line = places.pop(0)
        elif depth and not places:
            places = [(program.source.name, line)]
        callers += places
    error._callers = tuple(f"{file}:{line}" for (file, line), _ in itertools.groupby(callers))


def _trapped(launch: Any, program: Program) -> str:
    if program.reads_workspace and not launch.workspace:
        return "the kernel trapped, as `this_grid().sync()` does without a cooperative launch"
    return "the kernel trapped"


def _bad_access(launch: Any, program: Program, arguments: Sequence[Allocation], grants: Grants | None) -> str:
    fault = launch.fault
    space, address = _SPACES[fault.space], fault.address
    access = f"{fault.size}-byte {space} {'write' if fault.writes else 'read'} at {address:#x}"
    size, rank = launch.blocks // launch.clusters, address >> C.RANK_SHIFT
    if space == "shared" and launch.is_explicit_cluster and size <= rank < 2 * C.MAX_CLUSTER_BLOCKS:
        return f"out-of-bounds {access}: it is in block {rank} of a cluster that has {size}"
    if fault.start:
        regions = [
            Allocation(
                fault.start, fault.extent, True, f"a {'freed ' if fault.freed else ''}block from malloc", fault.freed
            )
        ]
    elif space == "global":
        regions = [*arguments, *program.memory.allocations, *(grants.near(address) if grants else ())]
    else:
        regions = _variables(launch, program, space)
        # A small negative offset reads better than a huge address.
        address -= (address >> 31) << 32
    nearest = min(regions, key=lambda region: (_gap(address, region), -region.start), default=None)
    gap = _gap(address, nearest) if nearest else _NEAR + 1
    if space == "global" and grants and not grants.host_memory and gap > _STRAY and _is_mapped(address):
        where = "it is host memory that CUDA has not registered"
    elif nearest and gap <= _NEAR:
        where = relative(address, fault.size, nearest)
        if space == "global" and not fault.start and not grants and gap > _STRAY:
            where += "; if it is in another array, list that in `reachable`"
    else:
        where = _unrelated(address, nearest, grants)
    if space == "global" and gap and fault.kind == C.FAULT_BOUNDS:
        where += _wrapped(address, [*arguments], grants)
    inside = "" if grants and gap else f": {where}"
    if fault.kind == C.FAULT_ALIGNMENT:
        return f"misaligned {access}, which is not a multiple of {fault.align}{inside}"
    if fault.kind == C.FAULT_READ_ONLY:
        return f"{access}, which is read-only{inside}"
    is_freed = fault.freed or (nearest and nearest.is_freed and not gap)
    return f"{'use after free: ' if is_freed else 'out-of-bounds '}{access}: {where}"


def _wrapped(address: int, arguments: list[Allocation], grants: Grants | None) -> str:
    """An index that has passed 2^31 becomes negative, which is 2^32 elements too low."""
    for size in (1, 2, 4, 8, 16):
        meant = address + (size << 32)
        for region in (*arguments, *(grants.near(meant) if grants else ())):
            if size << 31 <= meant - region.start < region.size:
                index = (meant - region.start) // size
                return (
                    f". A 32-bit overflow explains it: the index {index:,} of {size}-byte elements in {_named(region)} "
                    "wraps round to here, so compute it in 64 bits"
                )
    return ""


def _variables(launch: Any, program: Program, space: str) -> list[Allocation]:
    if space != "shared":
        names = {"local": "the thread's stack", "const": "the module's constants", "param": "the kernel's parameters"}
        return [Allocation(0, launch.fault.extent, True, names[space])]
    found = []
    for variable, start in program.shared.items():
        size = size_of(variable, program.source)
        name = f"'{variable.name}'" if size else f"'{variable.name}', whose size is the launch's shared_mem"
        found.append(Allocation(start, size or launch.dynamic_smem_size, True, name))
    return found or [Allocation(0, launch.total_smem_size, True, "the block's shared memory")]


def _gap(address: int, region: Allocation) -> int:
    return max(region.start - address, address + 1 - region.start - region.size, 0)


def _is_mapped(address: int) -> bool:
    page, is_resident = ctypes.c_void_p(address & -mmap.PAGESIZE), ctypes.c_char()
    return not ctypes.CDLL(None).mincore(page, ctypes.c_size_t(1), ctypes.byref(is_resident))


def _unrelated(address: int, nearest: Allocation | None, grants: Grants | None) -> str:
    if not nearest and not grants:
        return "the launch has no arrays or variables"
    if not grants and HANDLES.start <= address < HANDLES.stop:
        return "the handle of a texture that is neither an argument nor in `reachable`"
    other = "host memory that no parameter points to" if grants else "an array that is not in `reachable`"
    if address < 1 << 16:
        kind = "a null pointer"
    else:
        kind = "a wild pointer" if grants and not grants.host_memory else f"a wild pointer, or one to {other}"
    return f"{kind}; the nearest allocation is {_named(nearest)}" if nearest else kind


def _named(region: Allocation) -> str:
    return f"{region.name} ({region.size:,} bytes at {region.start:#x})"


def relative(address: int, size: int, nearest: Allocation) -> str:
    offset, what = address - nearest.start, _named(nearest)
    if offset < 0:
        return f"{-offset:,} bytes before the start of {what}"
    if offset >= nearest.size:
        return f"{offset - nearest.size:,} bytes past the end of {what}"
    return f"at offset {offset:,} of {what}" + (", running past its end" if offset + size > nearest.size else "")


def _bad_free(fault: Any) -> str:
    return f"free of {fault.address:#x}, which " + ("was freed already" if fault.freed else "malloc did not return")


def _overflow(fault: Any) -> str:
    if fault.extent:
        return (
            f"stack overflow: a recursion {fault.address:,} calls deep needs more than a thread's {fault.extent:,} "
            "bytes; raise that with `cudaDeviceSetLimit(cudaLimitStackSize, ...)`"
        )
    if fault.size:
        return f"stack overflow: the thread needs {fault.size:,} bytes of local memory, and has {C.MAX_STACK_BYTES:,}"
    return f"stack overflow: calls are nested {fault.address:,} deep"


def _deadlock(launch: Any, program: Program) -> str:
    waits = []
    for waiter in launch.fault.waiter[: launch.fault.waiters]:
        block = f" of block {waiter.rank}" if launch.blocks != launch.clusters else ""
        who = f"lanes {waiter.lanes:#010x} of warp {waiter.warp}{block} wait at line {program.describe(waiter.pc)[0]}"
        waits.append(f"{who} {_awaited(waiter, program)}")
    return "deadlock: " + "; ".join(waits)


def _awaited(waiter: Any, program: Program) -> str:
    if waiter.ask in (C.ASK_MEET, C.ASK_GATHER):
        return f"for lanes {waiter.arrived:#010x}"
    if waiter.ask == C.ASK_CLUSTER_WAIT:
        return "on the cluster's barrier"
    if waiter.ask != C.ASK_NOTHING:
        return f"on barrier {waiter.key}, which {waiter.arrived} of {waiter.expected} threads have reached"
    if (
        waiter.key == C.NO_SIGNAL
        and "setmaxnreg" in program.source.code.split("\n")[program.describe(waiter.pc)[0] - 1]
    ):
        return "for registers that no other warp gives up: `setmaxnreg` asks for more than the block started with"
    if waiter.key == C.NO_SIGNAL:
        return "for tensor memory to be freed"
    start, name = max(
        ((start, each.name) for each, start in program.shared.items() if start <= waiter.key), default=(0, "")
    )
    return f"on the mbarrier at {name}+{waiter.key - start}, which {mbarrier.describe(waiter.bits)}"
