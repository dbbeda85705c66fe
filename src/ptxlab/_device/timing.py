"""A kernel's time for `exec --times`, which must cost little beside a launch that takes microseconds."""

import ctypes

from ptxlab._device import sights
from ptxlab._engine.hot.tiering import tier_of
from ptxlab._engine.program import Program
from ptxlab._ptx.mangling import plain_name

_LONGEST_TIER = 400


class KernelTime(ctypes.Structure):
    _fields_ = (
        ("seconds", ctypes.c_double),
        ("compiling_seconds", ctypes.c_double),
        ("tier", ctypes.c_char * _LONGEST_TIER),
    )


def keep_time(program: Program, forced_tier: int | None) -> None:
    name = f"kernel {plain_name(program.kernel.name)}"
    kept = KernelTime.from_address(sights.open_counts("timed", name, ctypes.sizeof(KernelTime)))

    def note(program: Program) -> None:
        kept.seconds = program.seconds
        if kept.compiling_seconds != program.compiling_seconds:
            kept.compiling_seconds = program.compiling_seconds
            kept.tier = tier_of(program, forced_tier).encode()[:_LONGEST_TIER]

    program.on_timed = note
