"""The first turn of a launch, with as little Python round it as can be. Most launches need no second."""

import ctypes
import itertools
from array import array
from time import monotonic
from typing import Any

from ptxlab._engine import native
from ptxlab._engine.memory import ModuleMemory
from ptxlab._engine.native import C
from ptxlab._engine.program import Program

grid_ids = itertools.count(1)
_SUCCEEDED, _HAS_NULL_ARGUMENT = C.BRIEF_SUCCEEDED, C.BRIEF_NULL_ARGUMENT


class NullArgument(Exception):
    """Nothing has run."""


class BriefLaunch:
    """It serves one launch after another, until one needs more than a turn. That one then keeps it."""

    def __init__(self, program: Program, blank: Any) -> None:
        self.parameters = bytearray(program.parameter_bytes + 1)
        self.blank, self.launch = C.Launch.from_buffer_copy(blank), C.Launch()
        self.blank.parameters = ctypes.addressof(ctypes.c_char.from_buffer(self.parameters))
        self.blank.parameter_bytes = program.parameter_bytes
        self._layout = array("I", [number for each in program.parameters for number in (each.offset, each.size)])
        addresses = ctypes.addressof(self.launch), ctypes.addressof(self.blank), self._layout.buffer_info()[0]
        self._native = C.Brief(*addresses, len(program.parameters))
        self._address, self._memory = ctypes.addressof(self._native), program.memory
        self._library = native.library()
        self._begin = self._library.ptxlab_begin
        self._granted, self._variables, self._limits, self._constant_bytes = b"", None, (-1, -1), 0
        self.started_at = 0.0
        self.kept: object = None

    @property
    def is_over(self) -> bool:
        return bool(self._native.is_over)

    def run(self, pointers: int, granted: bytes, limits: tuple[int, int]) -> bool:
        """Returns whether it has ended with nothing to tell.

        pointers: the address of one to each argument, or 0 if `parameters` has them.
        limits: its peers, and the size of its stack.
        """
        memory = self._memory
        is_same = granted is self._granted and memory.table is self._variables and limits == self._limits
        if not is_same or memory.constant_bytes != self._constant_bytes:
            self._prepare(granted, limits)
        self.started_at = monotonic()
        outcome = self._begin(self._address, pointers, next(grid_ids))
        if outcome == _HAS_NULL_ARGUMENT:
            raise NullArgument
        return outcome == _SUCCEEDED  # type: ignore[no-any-return]

    def _prepare(self, granted: bytes, limits: tuple[int, int]) -> None:
        self._granted, self._limits, self._constant_bytes = granted, limits, self._memory.constant_bytes
        self._variables = give_memory(self.blank, self._memory, granted)
        self.blank.peers, self.blank.stack_limit = limits

    def __del__(self) -> None:
        # After Ctrl-C, helper threads may still be running it.
        if self.launch.crew:
            self._library.ptxlab_end(ctypes.byref(self.launch))


def give_memory(launch: Any, memory: ModuleMemory, granted: bytes) -> Any:
    """Returns the table of variables, which the caller must keep."""
    variables = memory.table
    launch.globals, launch.global_count = ctypes.addressof(variables), len(variables)
    if memory.constants:
        launch.constants, launch.constant_bytes = memory.constants.address, memory.constant_bytes
    launch.granted = ctypes.c_void_p.from_buffer(ctypes.c_char_p(granted)).value
    launch.granted_count = len(granted) // ctypes.sizeof(C.Allocation)
    return variables
