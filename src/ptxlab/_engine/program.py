"""Links a kernel, and the functions that it can call, into something the scheduler can run."""

import bisect
import ctypes
import math
import os
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ptxlab._engine import device_runtime
from ptxlab._engine.code import Code
from ptxlab._engine.gpus import GpuProfile
from ptxlab._engine.handlers.store import handlers
from ptxlab._engine.inlining import Inliner
from ptxlab._engine.memory import Heap, ModuleMemory
from ptxlab._engine.native import C
from ptxlab._engine.watching import ProgramWatcher
from ptxlab._errors import Error, UnsupportedError
from ptxlab._garbage import uncollected
from ptxlab._isa import limits
from ptxlab._isa.special import RESERVED_SHARED_BYTES
from ptxlab._isa.symbols import AddressOf, Placed, Shape, Site, alignment, round_up, size_of
from ptxlab._ptx.module import Function
from ptxlab._ptx.syntax import Location, Variable
from ptxlab._validate.binder import Bound

if TYPE_CHECKING:
    from ptxlab._engine.counting import OpenCounters

LOCK = threading.RLock()
"""Held while a kernel is prepared, since handlers and a module's memory are shared."""
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

_BUILTINS = {
    ("vprintf", Shape((4,), (8, 8))): C.BUILTIN_VPRINTF,
    ("__assertfail", Shape((), (8, 8, 4, 8, 8))): C.BUILTIN_ASSERT,
    ("malloc", Shape((8,), (8,))): C.BUILTIN_MALLOC,
    ("free", Shape((), (8,))): C.BUILTIN_FREE,
}
_DYNAMIC_ALIGN, _TENSOR_MAP_BYTES, _RETURN_ADDRESS_BYTES = 16, 128, 8
TILE_MARK = "___NV_TILE_LAUNCH_META_DATA___"


@contextmanager
def preparing() -> Iterator[None]:
    with LOCK, uncollected():
        yield


class Program:
    def __init__(
        self,
        kernel: Function,
        memory: ModuleMemory,
        heap: Heap,
        gpu: GpuProfile,
        watcher: "ProgramWatcher[Program] | None" = None,
        open_counters: "OpenCounters | None" = None,
    ) -> None:
        self._open_counters = open_counters
        self.bounds: dict[Function, Bound] = {}
        """Of all that was linked, if it is watched."""
        self.kernel, self.memory, self.heap, self.gpu, self.watcher = kernel, memory, heap, gpu, watcher
        self.source = memory.module.source
        self.is_tiled = TILE_MARK in memory.module.variables
        """tileiras has made it."""
        self.refusal: UnsupportedError | None = None
        """Why it cannot be launched."""
        self.uncallable: dict[int, Error] = {}
        """By address, functions that only a pointer might reach, and why they cannot run."""
        self.reads_workspace = False
        """As `this_grid().sync()` does, which needs a cooperative launch."""
        self.has_children = False
        """It may launch kernels."""
        self.compiling_seconds = 0.0
        self.on_timed: Callable[[Program], None] | None = None
        """Is called after each launch."""
        self.prints = False
        self.is_undoable = False
        """It changes nothing but memory: it neither prints, allocates nor launches."""
        self.registers = 0
        """Of each thread on a GPU, once someone has asked NVIDIA's assembler."""
        self.shared: dict[Variable, int] = {}
        self.reserved_shared_bytes = self.static_shared_end = self.dynamic_shared_start = 0
        self._shapes: dict[Shape, int] = {}
        self._code = Code(watcher)
        bind = self._binder()
        bound = bind(kernel)
        self.parameters, self.local_bytes = bound.parameters, bound.local_bytes
        self.length = len(bound.steps)
        self.variants = {step[0] for step in bound.steps}
        """Of the kernel itself."""
        self.seconds = 0.0
        """That its launches have taken."""
        self.tierings: dict[object, Any] = {}
        """By the layout of a launch, and whether tier 2 is forced."""
        self._copies: list[array[int]] = []
        self.parameter_bytes = max((each.offset + each.size for each in self.parameters), default=0)
        try:
            self._link(self._reachable(bound, bind))
        except UnsupportedError as refusal:
            self.refusal = refusal
        memory.module.judge_linked(kernel)

    def _binder(self) -> Callable[[Function], Bound]:
        """Tools see the functions as they were written."""
        module = self.memory.module
        return module.bind if self.watcher or self._open_counters else Inliner(module).bind

    def kernel_steps(self) -> Bound:
        """As they were linked. They are made anew, since few kernels need them again."""
        bound = self._binder()(self.kernel)
        return self._counted({self.kernel: bound})[0][self.kernel] if self._open_counters else bound

    @staticmethod
    def _counted(bounds: dict[Function, Bound]) -> tuple[dict[Function, Bound], dict[str, int], int]:
        from ptxlab._engine.counting import counted

        changed, firsts, total = {}, {}, 0
        for function, bound in bounds.items():
            changed[function], count = counted(bound, total)
            firsts[function.name], total = total, total + count
        return changed, firsts, total

    def block_for(self, given: tuple[int, int, int]) -> tuple[int, int, int]:
        """A tile kernel is launched with blocks of 1, and has chosen their threads itself."""
        if not self.is_tiled or given != (1, 1, 1):
            return given
        x, y, z, *_ = *self.kernel.header.directives.get("reqntid", given), 1, 1
        return x, y, z

    def refuse_hidden_parameters(self) -> None:
        if self.is_tiled and (maps := sum(each.size == _TENSOR_MAP_BYTES for each in self.parameters)):
            raise UnsupportedError(
                f"tileiras has added {maps} tensor maps to the parameters, which NVIDIA's driver makes from private"
                " data: load and store with allow_tma=False"
            )

    def _word_at(self, pc: int) -> int:
        bases = (each.buffer_info()[0] for each in (self.words, *self._copies))
        return (pc - next((base for base in bases if 0 <= pc - base < 8 * len(self.words)), self._base)) // 8

    def describe(self, pc: int) -> tuple[int, list[Location]]:
        return self._code.describe(self._word_at(pc))

    def inlined_calls(self, pc: int) -> list[int]:
        """Those that lead to an instruction, innermost first."""
        word, starts = self._word_at(pc), self._code.starts
        record = bisect.bisect_right(starts, word) - 1
        return [self.address_of(call) for start, end, call in self._code.copies if start <= record < end]

    def copy_records(self) -> "array[int]":
        """A copy whose addresses `describe` knows too."""
        self._copies.append(self.words[:])
        return self._copies[-1]

    @property
    def starts(self) -> Sequence[int]:
        """The first word of each step that was linked. The kernel's come first."""
        return self._code.starts

    @property
    def edges(self) -> Sequence[int]:
        """The first word of each."""
        return self._code.edges

    def split_edges(self) -> frozenset[int]:
        """Those that tier 1 has seen only some lanes of a path take."""
        return frozenset(word for word in self.edges if C.Edge.from_address(self._base + 8 * word).has_split)

    def address_of(self, record: int) -> int:
        """Of the nth step that was linked."""
        return self._base + 8 * self._code.starts[record]

    def _reachable(self, kernel: Bound, bind: Callable[[Function], Bound]) -> dict[Function, Bound | int]:
        """Each function with its steps, or with its number if it is built in."""
        found: dict[Function, Bound | int] = {}
        pointed_to: list[Shape] = []
        self._gather(self.kernel, lambda each: kernel if each is self.kernel else bind(each), found, pointed_to)
        # A pointer may come from another kernel, so it can be to any function of the right shape.
        for shape in pointed_to:
            for function in list(self.memory.function_indices):
                if not function.is_kernel and function not in found:
                    try:
                        if Shape.of(function.header.signature, self.source) == shape:
                            found |= self._gather(function, bind, dict(found), pointed_to)
                    except UnsupportedError as refusal:
                        self.uncallable[self.memory.function_address(function)] = refusal
        return found

    def _gather(
        self,
        root: Function,
        bind: Callable[[Function], Bound],
        found: dict[Function, Bound | int],
        pointed_to: list[Shape],
    ) -> dict[Function, Bound | int]:
        pending = [(root, root.place.line)]
        while pending:
            function, line = pending.pop()
            if function in found:
                continue
            steps: Bound | int
            if function.is_defined and function.source is self.source:
                steps = bind(function)
            else:
                steps = self._builtin(function, line)
            found[function] = steps
            if not isinstance(steps, Bound):
                continue
            if steps.unsupported:
                raise self.source.error(UnsupportedError, *steps.unsupported)
            for site, line in steps.calls:
                if site.callee:
                    pending.append((site.callee, line))
                elif site.shape not in pointed_to:
                    pointed_to.append(site.shape)
        return found

    def _builtin(self, function: Function, line: int) -> Bound | int:
        shape = Shape.of(function.header.signature, self.source)
        found: Bound | int | None = _BUILTINS.get((function.name, shape)) or device_runtime.function(
            function.name, shape, line
        )
        if found is None:
            is_runtime = function.name.startswith(("cuda", "__cuda"))
            reason = "this part of the device runtime is not supported" if is_runtime else "linking is not supported"
            raise self.source.error(UnsupportedError, f"'{function.name}' is not defined here, and {reason}", line)
        return found

    def _place_shared(self, bounds: list[Bound]) -> None:
        """Static variables in the order of their declarations, and then the one place of all dynamic ones."""
        used = {variable for bound in bounds for variable in bound.usage.shared}
        dynamic = [variable for variable in used if variable.external and variable.shape[:1] == (0,)]
        # Left out unless it is used, so that a stray access to it is caught.
        is_reserved = any(bound.usage.reserves_shared for bound in bounds)
        end = self.reserved_shared_bytes = RESERVED_SHARED_BYTES if is_reserved else 0
        for variable in sorted(used.difference(dynamic), key=lambda variable: (variable.line, variable.name)):
            self.shared[variable] = round_up(end, alignment(variable))
            end = self.shared[variable] + size_of(variable, self.source)
        self.static_shared_end = end
        self.dynamic_shared_start = round_up(end, max([_DYNAMIC_ALIGN, *map(alignment, dynamic)]))
        self.shared |= dict.fromkeys(dynamic, self.dynamic_shared_start)

    def _pool_share(self) -> int:
        """A kernel with `setmaxnreg` starts with all the registers that its directives allow."""
        directives = self.kernel.header.directives
        block = directives.get("maxntid") or directives.get("reqntid")
        if "maxnreg" in directives:
            return round_up(directives["maxnreg"][0], 8)
        if not block or "minnctapersm" not in directives:
            return 0
        threads = round_up(math.prod(block), 4 * C.LANES) * directives["minnctapersm"][0]
        return int(min(limits.REGISTERS // max(threads, 1), 256) // 8 * 8)

    def _shape_number(self, shape: Shape) -> int:
        return self._shapes.setdefault(shape, len(self._shapes) + 1)

    def _resolve(self, field: AddressOf | Site) -> int:
        if isinstance(field, Site):
            return self._shape_number(field.shape)
        target = field.target
        if isinstance(target, Placed):
            address = target.offset
        elif isinstance(target, Function):
            address = self.memory.function_address(target)
        else:
            address = self.shared[target] if target.space == "shared" else self.memory.place(target)[0]
        return (address + field.offset) % (1 << 64)

    def _link(self, functions: dict[Function, Bound | int]) -> None:
        store = handlers(self.gpu.sm, self.watcher is not None)
        bounds = {function: bound for function, bound in functions.items() if isinstance(bound, Bound)}
        counts = counters = 0
        if self._open_counters:
            bounds, firsts, counters = self._counted(bounds)
            counts = self._open_counters(firsts, counters)
        self.bounds = bounds if self.watcher else {}
        self._place_shared(list(bounds.values()))
        self.has_children = any(function.name == device_runtime.LAUNCH for function in functions)
        builtins = {function.name for function in functions if function not in bounds}
        self.prints = "vprintf" in builtins
        self.is_undoable = not self.has_children and builtins <= {"__assertfail"}
        self.reads_workspace = not self.has_children and any(each.usage.reads_workspace for each in bounds.values())
        entries = {function: self._code.add(bound, store, self._resolve) for function, bound in bounds.items()}
        self.memory.publish()
        self.words = self._code.finish()
        self._base = self.words.buffer_info()[0]

        def describe(function: Function) -> Any:
            bound = functions[function]
            shape = 0 if function.is_kernel else self._shape_number(Shape.of(function.header.signature, self.source))
            if not isinstance(bound, Bound):
                return C.Function(0, shape, bound)
            stack = bound.usage.declared_local_bytes + _RETURN_ADDRESS_BYTES
            sizes = len(bound.steps), bound.usage.register_bytes, bound.local_bytes, bound.local_align
            return C.Function(self._base + 8 * entries[function], shape, C.BUILTIN_NONE, *sizes, stack)

        capacity = self.gpu.multiprocessors, self.gpu.warps_per_multiprocessor, self._pool_share()
        self._native = C.Program(store.enter, describe(self.kernel), 0, 0, self.heap.address, *capacity)
        self._native.counts, self._native.counters = counts, counters
        self._native.reserved_shared_bytes = self.reserved_shared_bytes
        if loads := [(self._base + 8 * word, mask) for word, mask in self._code.used_bytes]:
            self._widened = (C.WidenedLoad * len(loads))(*loads)
            self._native.widened, self._native.widened_count = ctypes.addressof(self._widened), len(loads)
        self.address = ctypes.addressof(self._native)
        if len(functions) > 1:
            indices = self.memory.function_indices
            self._functions = (C.Function * len(indices))()
            for function in functions:
                self._functions[indices[function]] = describe(function)
            self._native.functions, self._native.function_count = ctypes.addressof(self._functions), len(indices)
