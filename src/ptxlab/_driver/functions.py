"""A kernel as the driver has it: with attributes, and with statuses for what goes wrong."""

import itertools
import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import prod
from typing import Any, NamedTuple

from ptxlab._device import journal, process, sights
from ptxlab._device.contexts import STACK_LIMIT, CudaContext
from ptxlab._device.handles import OPEN, Handle
from ptxlab._device.journal import ReportKind
from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE
from ptxlab._device.modules import Launch, LoadedKernel
from ptxlab._device.operations import KernelTraits, Range, Steps
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.timeline import TIMELINE
from ptxlab._device.transfers import Copy, Extent, Fill, Side
from ptxlab._driver import registered, threads
from ptxlab._driver.libraries import CudaModule, LibraryKernel
from ptxlab._driver.loading import loading
from ptxlab._engine import device_runtime, gpus
from ptxlab._engine.brief import BriefLaunch
from ptxlab._engine.device_runtime import ChildLaunch
from ptxlab._engine.launch import BAD_CLUSTER, TOO_LARGE_TO_COOPERATE, Plan, Shape
from ptxlab._engine.memory import Allocation
from ptxlab._engine.native import C
from ptxlab._engine.program import Program
from ptxlab._errors import Error, LaunchError, Timeout, UnsupportedError
from ptxlab._isa import limits
from ptxlab._isa.symbols import size_of
from ptxlab._ptx.mangling import plain_name
from ptxlab._toolkit.registers import RegisterCount

MAX_THREADS, SHARED_BYTES, CONSTANT_BYTES, LOCAL_BYTES, REGISTERS, PTX_TARGET, BINARY_TARGET = range(7)
MAX_DYNAMIC_SHARED, CARVEOUT, LAST_ATTRIBUTE = 8, 9, 17
_NEEDS_CLUSTER, _CLUSTER_SHAPE, _NOT_PORTABLE, _SHARED_MODE = 10, (11, 12, 13), 14, 17
_NOMINAL_REGISTERS = 32
"""If nothing can tell. This many never limit occupancy."""
_UNCHECKED = (
    "a kernel may need more registers than its block can have, but that is unchecked, since no ptxas here can assemble "
    "it: `ptxlab toolkit install 13.0` brings one"
)
_chosen = itertools.count(1)
"""Counts the launches of the kernels that may be saved."""
_FAULTS = {
    C.FAULT_BOUNDS: Status.ILLEGAL_ADDRESS,
    C.FAULT_READ_ONLY: Status.ILLEGAL_ADDRESS,
    C.FAULT_FREE: Status.ILLEGAL_ADDRESS,
    C.FAULT_ADDRESS: Status.ILLEGAL_ADDRESS,
    C.FAULT_MISUSE: Status.ILLEGAL_INSTRUCTION,
    C.FAULT_ALIGNMENT: Status.MISALIGNED_ADDRESS,
    C.FAULT_STACK: Status.HARDWARE_STACK_ERROR,
    C.FAULT_ASSERT: Status.ASSERT,
    C.FAULT_CALLEE: Status.INVALID_PC,
    C.FAULT_DEADLOCK: Status.LAUNCH_TIMEOUT,
}
_LAUNCHES, _UNFINISHED = map(journal.COUNTED.index, ("launches", "unfinished"))
_REFUSALS = {BAD_CLUSTER: Status.INVALID_CLUSTER_SIZE, TOO_LARGE_TO_COOPERATE: Status.COOPERATIVE_LAUNCH_TOO_LARGE}


class LaunchForm(NamedTuple):
    cluster: Shape | None = None
    is_cooperative: bool = False
    cluster_mode: int = 0
    shared_mode: int = 0
    """Each is 0 to leave it to the function's attributes, 1 to allow only portable sizes, and more to allow all."""
    starts_early: bool = False


def _may_use_host() -> bool:
    """With PyTorch's CPU build, tensors are in host memory."""
    return SPACE.has_offered_host_memory or ("torch" in sys.modules and not SPACE.is_host_memory_refused)


@cache
def _saves_a_launch() -> bool:
    return bool(sights.current().saved_launch)


@cache
def _say_unchecked() -> None:
    journal.report(ReportKind.NOTE, _UNCHECKED)


class CudaFunction(Handle):
    def __init__(self, module: CudaModule, name: str) -> None:
        super().__init__(module.context)
        self.module, self.name = module, name
        self._chosen: dict[int, int] = {}

    @staticmethod
    def of(module: CudaModule, name: str) -> "CudaFunction":
        require(name in module.parsed.kernels, (Status.NOT_FOUND, Status.INVALID_DEVICE_FUNCTION))
        function = module.functions.get(name) or module.functions.setdefault(name, CudaFunction(module, name))
        assert isinstance(function, CudaFunction)
        return function

    @classmethod
    def find(cls, word: int, context: CudaContext | None = None) -> "CudaFunction":
        """From a function, a library's kernel, or nvcc's stub."""
        found = OPEN.get(word) or registered.kernel(word)
        if isinstance(found, LibraryKernel):
            if "libtorch_cuda" in found.library.name:
                note = f"ptxlab cannot run {plain_name(found.name)}, a kernel of PyTorch's own that nothing replaces"
                raise Failure(Status.NO_BINARY_FOR_GPU, note, ReportKind.UNSUPPORTED)
            return cls.of(found.library.module(context or threads.current()), found.name)
        require(isinstance(found, CudaFunction), (Status.INVALID_HANDLE, Status.INVALID_DEVICE_FUNCTION))
        return super().find(word)

    @cached_property
    def loaded(self) -> LoadedKernel:
        with loading(), process.before_exit():
            loaded = LoadedKernel(self.module, self.module.parsed.kernels[self.name])
        self.module.publish()
        return loaded

    @cached_property
    def program(self) -> Program:
        return self.loaded.program

    @cached_property
    def registers(self) -> RegisterCount:
        return RegisterCount(self.program, self.module.read_image, _say_unchecked)

    @cached_property
    def _own_attributes(self) -> dict[int, int]:
        program, parsed = self.program, self.module.parsed
        directives, shared = program.kernel.header.directives, program.static_shared_end - program.reserved_shared_bytes
        required = directives.get("reqnctapercluster")
        with loading():
            constants = sum(size_of(each, parsed.source) for each in parsed.variables.values() if each.space == "const")
        return {
            MAX_THREADS: min(
                prod(directives.get("maxntid") or directives.get("reqntid") or [1024]), limits.MAX_THREADS
            ),
            SHARED_BYTES: shared,
            CONSTANT_BYTES: constants,
            LOCAL_BYTES: program.local_bytes,
            REGISTERS: min((*directives.get("maxnreg", ()), _NOMINAL_REGISTERS)),
            PTX_TARGET: parsed.target.sm,
            BINARY_TARGET: program.gpu.sm,
            MAX_DYNAMIC_SHARED: max(limits.DEFAULT_SHARED_BYTES - shared, 0),
            CARVEOUT: -1,
            _NEEDS_CLUSTER: "explicitcluster" in directives,
            **(dict(zip(_CLUSTER_SHAPE, (*required, 1, 1), strict=False)) if required else {}),
        }

    def attribute(self, number: int) -> int:
        require(0 <= number <= LAST_ATTRIBUTE)
        if number in (REGISTERS, MAX_THREADS) and (count := self.registers.exact):
            return (
                count
                if number == REGISTERS
                else min(self._own_attributes[number], self.program.gpu.most_threads(count))
            )
        kernel = self.module.library and self.module.library.kernels.get(self.name)
        inherited = kernel.attributes.get(self.module.context.device.ordinal, {}) if kernel else {}
        return self._chosen.get(number, inherited.get(number, self._own_attributes.get(number, 0)))

    def check_attribute(self, number: int, value: int) -> None:
        """Before it is set."""
        if MAX_DYNAMIC_SHARED <= number <= LAST_ATTRIBUTE and value != self.attribute(number):
            threads.REPEATABLE.clear()
        require(MAX_DYNAMIC_SHARED <= number <= LAST_ATTRIBUTE and (number != CARVEOUT or -1 <= value <= 100))
        require(number != _NEEDS_CLUSTER)
        if number in _CLUSTER_SHAPE:
            require(value >= 0)
            require(
                number not in self._own_attributes, Status.NOT_PERMITTED, "the kernel was compiled with its cluster"
            )
        if number == MAX_DYNAMIC_SHARED:
            most = self.most_dynamic_shared(mode=2)
            note = (
                f"'{self.name}' can have {most:,} bytes of dynamic shared memory on {self.program.gpu}, not {value:,}"
            )
            require(0 <= value <= most, note=note)

    def set_attribute(self, number: int, value: int) -> None:
        self.check_attribute(number, value)
        self._chosen[number] = value

    def most_cluster_blocks(self, mode: int = 0) -> int:
        most = min((self.program.gpu.cluster_blocks, *self.program.kernel.header.directives.get("maxclusterrank", ())))
        is_portable = mode == 1 if mode else not self.attribute(_NOT_PORTABLE)
        return min(most, gpus.PORTABLE_CLUSTER_BLOCKS) if is_portable else most

    def most_dynamic_shared(self, mode: int = 0) -> int:
        if not (mode := mode or self.attribute(_SHARED_MODE)):
            return self.attribute(MAX_DYNAMIC_SHARED)
        total = limits.DEFAULT_SHARED_BYTES if mode == 1 else self.program.gpu.shared_kib * 1024
        return total - self.attribute(SHARED_BYTES)

    def cluster(self, given: Shape | None) -> Shape | None:
        if given or not self.attribute(_CLUSTER_SHAPE[0]):
            return given
        x, y, z = map(self.attribute, _CLUSTER_SHAPE)
        return x, y, z

    def plan(self, grid: Shape, block: Shape, shared: int, form: LaunchForm) -> Plan:
        if shared and shared > (most := self.most_dynamic_shared(form.shared_mode)) and not self.program.refusal:
            note = (
                f"'{self.name}' asks for {shared:,} bytes of dynamic shared memory, but its attribute allows {most:,}"
            )
            raise Failure(Status.INVALID_VALUE, note)
        cluster = self.cluster(form.cluster)
        if form.is_cooperative:
            self.attribute(REGISTERS)
        try:
            self.program.refuse_hidden_parameters()
            plan = self.loaded.plan(grid, block, shared, cluster, form.is_cooperative)
        except LaunchError as error:
            statuses = _REFUSALS.get(error._fault or 0) or (Status.INVALID_VALUE, Status.INVALID_CONFIGURATION)
            raise Failure(statuses, f"'{self.name}' was not launched: {error}") from None
        except Error as error:
            status = Status.NOT_SUPPORTED if isinstance(error, UnsupportedError) else Status.LAUNCH_OUT_OF_RESOURCES
            error.kernel = self.name
            raise Failure(status, journal.describe(error), ReportKind.NOT_RUN) from None
        try:
            self.registers.check(block)
        except LaunchError as error:
            # `<<<>>>` returns nothing, so many programs would never notice.
            note = f"'{self.name}' was not launched: {error}"
            raise Failure(Status.LAUNCH_OUT_OF_RESOURCES, note, ReportKind.FAULT) from None
        if cluster and prod(cluster) > self.most_cluster_blocks(form.cluster_mode):
            note = f"'{self.name}' needs the attribute for clusters that are not portable to have one of {cluster}"
            raise Failure(Status.INVALID_CLUSTER_SIZE, note)
        return plan


@dataclass(eq=False)
class DriverLaunch(Launch):
    """It keeps what the program gave, which a graph's node can be asked for. Its faults go to the journal."""

    function: CudaFunction
    named_as: int
    grid: Shape
    block: Shape
    shared: int
    form: LaunchForm
    plan: Plan
    parameters: bytearray
    lent: Sequence[Allocation]
    kept: Any = None
    """Memory that a call has lent to the program."""
    begun: BriefLaunch | None = None

    def __post_init__(self) -> None:
        self.starts_early = bool(self.form.starts_early)
        self.may_use_host = _may_use_host()
        self._is_plain = self.plan.may_be_brief and not self.lent and not _saves_a_launch()

    def can_run_at_once(self, context: CudaContext) -> bool:
        is_at_home = self.function.module.context is context
        return self._is_plain and is_at_home and not context.error and not _may_use_host()

    def runs_at_once(self, context: CudaContext) -> bool:
        if not self.can_run_at_once(context):
            return False
        self.begun = self.begin(context, self.parameters)
        return not self.begun

    def begin(self, context: CudaContext, arguments: bytearray | int) -> BriefLaunch | None:
        """As `Plan.begin`."""
        counters = journal.counters()
        counters[_UNFINISHED] += 1
        try:
            begun = self.plan.begin(arguments, SPACE.table(), (context.reachable, context.limits[STACK_LIMIT] or 1))
        finally:
            counters[_UNFINISHED] -= 1
        if begun:
            # Nothing may be freed under its helper threads before it goes on.
            begun.kept = guard = SPACE.granted(0, may_use_host=False)
            guard.__enter__()
        else:
            counters[_LAUNCHES] += 1
        return begun

    @property
    def kernel_name(self) -> str:
        return self.function.name

    @property
    def title(self) -> str:
        return f"kernel {plain_name(self.kernel_name)}"

    @property
    def kernel_traits(self) -> KernelTraits:
        return KernelTraits(
            self.function.module.context, bool(self.form.is_cooperative), self.function.program.has_children
        )

    def accesses(self) -> list[bytes]:
        touches, self.touches = self.touches, None
        return touches or []

    def is_left_alone(self) -> bool:
        with LOCK:
            return TIMELINE.is_all_that_can_run(self) and not self.has_used_host

    def reformed(self, form: LaunchForm) -> "DriverLaunch":
        return replace(self, form=form, plan=self.function.plan(self.grid, self.block, self.shared, form))

    def ranges(self) -> list[Range]:
        library = self.function.module.library
        managed = [block for block, _ in library.managed.values()] if library else []
        return super().ranges() + [Range(block.start, block.size, is_written=True) for block in managed]

    def takes_pageable_memory(self) -> bool:
        if self.lent or not self.may_use_host:
            return bool(self.lent)
        return any(not SPACE.find(word) and process.is_mapped(word, 1) for word in self.words())

    def run(self, context: CudaContext, children: list[ChildLaunch] | None = None) -> Steps:
        """With all its descendants, each before the next of its siblings."""
        pending: list[ChildLaunch] = []
        if TIMELINE.is_race_checked:
            # As the body of a loop in a graph, it runs many times in one operation.
            self.touches = [*dict.fromkeys(self.touches or ())]
        yield from self._run_alone(context, pending)
        while pending:
            child = pending.pop()
            with LOCK:
                if child.kernel in (device_runtime.COPY, device_runtime.FILL):
                    _transfer(child, context)
                    continue
                launch = self._launch_of(child)
            yield from launch._run_alone(context, pending)

    def _launch_of(self, child: ChildLaunch) -> "DriverLaunch":
        module = self.function.module
        found = [
            each for each in module.parsed.kernels.values() if module.memory.function_address(each) == child.kernel
        ]
        try:
            require(found, Status.INVALID_PC, f"{child.kernel:#x} is no kernel of its parent's module")
            function = CudaFunction.of(module, found[0].name)
            plan = function.plan(child.grid, child.block, child.shared, LaunchForm())
        except Failure as failure:
            kind = failure.kind if failure.kind is ReportKind.NOT_RUN else ReportKind.FAULT
            raise Failure(Status.LAUNCH_FAILED, f"in a launch from the device, {failure.note}", kind) from None
        parameters = child.parameters[: function.program.parameter_bytes]
        launch = replace(self, function=function, form=LaunchForm(), plan=plan, parameters=parameters)
        launch.touches = self.touches
        return launch

    def _save(self) -> None:
        from ptxlab._device import saved

        cluster = self.function.cluster(self.form.cluster)
        shape = saved.LaunchShape(self.grid, self.block, self.shared, cluster, bool(self.form.is_cooperative))
        try:
            if not self.lent and self.takes_pageable_memory():
                raise UnsupportedError("a launch with host memory of unknown extent cannot be saved")
            if folder := journal.folder():
                with LOCK:
                    saved.save(folder / "saved", self.function.program, shape, bytes(self.parameters), [*self.lent])
        except Error as error:
            journal.report(ReportKind.UNSUPPORTED, str(error))

    def _run_alone(self, context: CudaContext, pending: list[ChildLaunch]) -> Steps:
        self.peers, self.stack_limit = self.function.module.context.reachable, context.limits[STACK_LIMIT] or 1
        children: list[ChildLaunch] = []
        if (
            (asked := sights.current()).saved_launch
            and asked.chooses(self.kernel_name)
            and next(_chosen) == asked.saved_launch
        ):
            self._save()
        try:
            with journal.launch():
                yield from super().run(context, children)
        except Error as error:
            if fault := journal.report_hazards(error):
                raise _failure(fault) from None
        if self.has_used_host:
            journal.count("weakly_checked")
        pending += reversed(children)


def _transfer(child: ChildLaunch, context: CudaContext) -> None:
    """To the device's address space, the heap of `malloc` is the host's memory."""
    target, second, size = struct.unpack_from("3Q", child.parameters)
    try:
        if child.kernel == device_runtime.COPY:
            Copy(Side(target, False), Side(second, False), Extent(size)).run(context)
        else:
            Fill(Side(target, False), bytes([second % 256]), Extent(size)).run(context)
    except Failure as failure:
        raise Failure(Status.ILLEGAL_ADDRESS, f"a kernel's copy or fill: {failure.note}", ReportKind.FAULT) from None


def _failure(error: Error) -> Failure:
    if isinstance(error, UnsupportedError | LaunchError):
        return Failure(Status.LAUNCH_FAILED, journal.describe(error), ReportKind.NOT_RUN)
    status = Status.LAUNCH_TIMEOUT if isinstance(error, Timeout) else _FAULTS.get(error._fault, Status.LAUNCH_FAILED)
    return Failure(status, journal.describe(error), ReportKind.FAULT)
