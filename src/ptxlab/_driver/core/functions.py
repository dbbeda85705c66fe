"""A kernel in a context, and a launch of it."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

from ptxlab._driver import journal, settings
from ptxlab._driver.core import boards, contexts, process, threads
from ptxlab._driver.core.contexts import Context
from ptxlab._driver.core.handles import OPEN, Handle
from ptxlab._driver.core.memory import SPACE
from ptxlab._driver.core.modules import Kernel, Module, loading
from ptxlab._driver.core.work import PATIENCE, Action, NodeType, Steps
from ptxlab._driver.journal import Kind
from ptxlab._driver.status import Failure, Status, require
from ptxlab._engine import gpus
from ptxlab._engine.launch import Plan, Shape
from ptxlab._engine.memory import Allocation
from ptxlab._engine.native import C
from ptxlab._engine.program import Program
from ptxlab._errors import Error, LaunchError, Timeout, UnsupportedError
from ptxlab._isa.symbols import size_of

MAX_THREADS, SHARED_BYTES, CONSTANT_BYTES, LOCAL_BYTES, REGISTERS, PTX_TARGET, BINARY_TARGET = range(7)
MAX_DYNAMIC_SHARED, CARVEOUT, LAST_ATTRIBUTE = 8, 9, 17
_NOMINAL_REGISTERS = 32
"""Nothing allocates registers here. This many never limit occupancy."""
_FAULTS = {
    C.FAULT_BOUNDS: Status.ILLEGAL_ADDRESS,
    C.FAULT_READ_ONLY: Status.ILLEGAL_ADDRESS,
    C.FAULT_FREE: Status.ILLEGAL_ADDRESS,
    C.FAULT_ALIGNMENT: Status.MISALIGNED_ADDRESS,
    C.FAULT_STACK: Status.HARDWARE_STACK_ERROR,
    C.FAULT_ASSERT: Status.ASSERT,
    C.FAULT_CALLEE: Status.INVALID_PC,
    C.FAULT_DEADLOCK: Status.LAUNCH_TIMEOUT,
}
STUBS: dict[int, Kernel] = {}
"""By the address of the host function that nvcc made for each."""


class Function(Handle):
    def __init__(self, module: Module, name: str) -> None:
        super().__init__(module.context)
        self.module, self.name = module, name
        self._chosen: dict[int, int] = {}
        self._latest: tuple[object, Plan] | None = None

    @staticmethod
    def of(module: Module, name: str) -> "Function":
        require(name in module.parsed.kernels, threads.by_api(Status.NOT_FOUND, Status.INVALID_DEVICE_FUNCTION))
        function = module.functions.get(name) or module.functions.setdefault(name, Function(module, name))
        assert isinstance(function, Function)
        return function

    @classmethod
    def find(cls, word: int, context: Context | None = None) -> "Function":
        """From a function, a library's kernel, or nvcc's stub."""
        found = STUBS.get(word) or OPEN.get(word)
        if isinstance(found, Kernel):
            return cls.of(found.library.module(context or contexts.current()), found.name)
        require(isinstance(found, Function), threads.by_api(Status.INVALID_HANDLE, Status.INVALID_DEVICE_FUNCTION))
        return super().find(word)

    @cached_property
    def program(self) -> Program:
        module, context = self.module, self.module.context
        with loading(), process.before_exit():
            program = Program(module.parsed.kernels[self.name], module.memory, context.open_heap(), context.device.gpu)
        module.publish()
        return program

    @cached_property
    def _own_attributes(self) -> dict[int, int]:
        program, parsed = self.program, self.module.parsed
        directives, shared = program.kernel.header.directives, program.static_shared_end - program.reserved_shared_bytes
        with loading():
            constants = sum(size_of(each, parsed.source) for each in parsed.variables.values() if each.space == "const")
        return {
            MAX_THREADS: min(prod(directives.get("maxntid") or directives.get("reqntid") or [1024]), gpus.MAX_THREADS),
            SHARED_BYTES: shared,
            CONSTANT_BYTES: constants,
            LOCAL_BYTES: program.local_bytes,
            REGISTERS: min((*directives.get("maxnreg", ()), _NOMINAL_REGISTERS)),
            PTX_TARGET: parsed.target.sm,
            BINARY_TARGET: program.gpu.sm,
            MAX_DYNAMIC_SHARED: max(boards.DEFAULT_SHARED_BYTES - shared, 0),
            CARVEOUT: -1,
        }

    def attribute(self, number: int) -> int:
        require(0 <= number <= LAST_ATTRIBUTE)
        kernel = self.module.library and self.module.library.kernels.get(self.name)
        inherited = kernel.attributes.get(self.module.context.device.ordinal, {}) if kernel else {}
        return self._chosen.get(number, inherited.get(number, self._own_attributes.get(number, 0)))

    def check_attribute(self, number: int, value: int) -> None:
        require(MAX_DYNAMIC_SHARED <= number <= LAST_ATTRIBUTE and (number != CARVEOUT or -1 <= value <= 100))
        if number == MAX_DYNAMIC_SHARED:
            most = self.program.gpu.shared_kib * 1024 - self.attribute(SHARED_BYTES)
            note = (
                f"'{self.name}' can have {most:,} bytes of dynamic shared memory on {self.program.gpu}, not {value:,}"
            )
            require(0 <= value <= most, note=note)

    def set_attribute(self, number: int, value: int) -> None:
        self.check_attribute(number, value)
        self._chosen[number] = value

    def plan(self, grid: Shape, block: Shape, shared: int) -> Plan:
        if shared and shared > (most := self.attribute(MAX_DYNAMIC_SHARED)) and not self.program.refusal:
            note = (
                f"'{self.name}' asks for {shared:,} bytes of dynamic shared memory, but its attribute allows {most:,}"
            )
            raise Failure(Status.INVALID_VALUE, note)
        if not self._latest or self._latest[0] != (grid, block, shared):
            try:
                self._latest = (grid, block, shared), Plan(self.program, grid, block, shared, settings.options())
            except LaunchError as error:
                status = threads.by_api(Status.INVALID_VALUE, Status.INVALID_CONFIGURATION)
                raise Failure(status, f"'{self.name}' was not launched: {error}") from None
            except Error as error:
                status = Status.NOT_SUPPORTED if isinstance(error, UnsupportedError) else Status.LAUNCH_OUT_OF_RESOURCES
                error.kernel = self.name
                raise Failure(status, journal.describe(error), Kind.NOT_RUN) from None
        return self._latest[1]


@dataclass(eq=False)
class Launch(Action):
    type = NodeType.KERNEL
    function: Function
    named_as: int
    grid: Shape
    block: Shape
    shared: int
    plan: Plan
    parameters: bytearray
    lent: Sequence[Allocation]
    kept: Any = None
    """Memory that a call has lent to the program."""

    def run(self, context: Context) -> Steps:
        home = self.function.module.context
        with journal.launch(), SPACE.granted(sum({peer.device.bit for peer in (home, *home.peers)})) as grants:
            turns = self.plan.turns(self.parameters, self.lent, grants)
            finished, since = 0, time.monotonic()
            with contextlib.closing(turns):
                while True:
                    try:
                        with threads.unlocked():
                            launch = next(turns)
                    except StopIteration as end:
                        if end.value:
                            journal.count_weak_check()
                        return
                    except Error as error:
                        raise _failure(error) from None
                    if launch.finished_blocks > finished:
                        finished, since = launch.finished_blocks, time.monotonic()
                    # A program that hands over its own arrays reads them next, with no call in between.
                    is_blocking = (
                        self.lent or launch.host_memory == C.HOST_MEMORY_USED or settings.current().launches_block
                    )
                    yield not is_blocking and time.monotonic() - since > PATIENCE


def _failure(error: Error) -> Failure:
    if isinstance(error, UnsupportedError | LaunchError):
        return Failure(Status.LAUNCH_FAILED, journal.describe(error), Kind.NOT_RUN)
    status = Status.LAUNCH_TIMEOUT if isinstance(error, Timeout) else _FAULTS.get(error._fault, Status.LAUNCH_FAILED)
    return Failure(status, journal.describe(error), Kind.FAULT)
