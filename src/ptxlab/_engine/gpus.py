"""The GPUs that ptxlab stands in for, as far as a launch can tell them apart."""

import re
from typing import NamedTuple

from ptxlab._errors import SetupError, did_you_mean
from ptxlab._isa.limits import MAX_BLOCK as MAX_BLOCK
from ptxlab._isa.limits import MAX_CONSTANT_BYTES as MAX_CONSTANT_BYTES
from ptxlab._isa.limits import MAX_GRID as MAX_GRID
from ptxlab._isa.limits import MAX_PARAMETER_BYTES as MAX_PARAMETER_BYTES
from ptxlab._isa.limits import MAX_THREADS as MAX_THREADS
from ptxlab._ptx.target import Target

PORTABLE_CLUSTER_BLOCKS = 8


class Gpu(NamedTuple):
    sm: int
    multiprocessors: int
    warps_per_multiprocessor: int
    blocks_per_multiprocessor: int
    shared_kib: int
    """The most that one block can opt in to."""
    shared_kib_per_multiprocessor: int

    @property
    def cluster_blocks(self) -> int:
        """The most, for a kernel that need not be portable."""
        return 1 if self.sm < 90 else 16 if self.sm < 120 else PORTABLE_CLUSTER_BLOCKS

    @property
    def reserved_shared_bytes(self) -> int:
        """Of each block."""
        return 1024 * (self.sm >= 80)

    @property
    def shared_unit(self) -> int:
        return 128 if self.sm >= 80 else 256

    def resident_blocks(self, threads: int, shared: int) -> int:
        """On one multiprocessor."""
        units = max(-(-(shared + self.reserved_shared_bytes) // self.shared_unit), 1)
        by_shared = self.shared_kib_per_multiprocessor * 1024 // self.shared_unit // units
        return min(self.blocks_per_multiprocessor, self.warps_per_multiprocessor // -(-threads // 32), by_shared)

    def __str__(self) -> str:
        return f"sm_{self.sm}"


_NAMED = {
    "k40": Gpu(35, 15, 64, 16, 48, 48),
    "m40": Gpu(52, 24, 64, 32, 48, 96),
    "p100": Gpu(60, 56, 64, 32, 48, 64),
    "v100": Gpu(70, 80, 64, 32, 96, 96),
    "t4": Gpu(75, 40, 32, 16, 64, 64),
    "a100": Gpu(80, 108, 64, 32, 163, 164),
    "a10": Gpu(86, 72, 48, 16, 99, 100),
    "orin": Gpu(87, 16, 48, 16, 163, 164),
    "l4": Gpu(89, 58, 48, 24, 99, 100),
    "h100": Gpu(90, 132, 64, 32, 227, 228),
    "b200": Gpu(100, 148, 64, 32, 227, 228),
    "rtx5090": Gpu(120, 170, 48, 24, 99, 100),
}


def of_architecture(sm: int) -> Gpu:
    """With the limits of the nearest named GPU that is no newer."""
    return max((gpu for gpu in _NAMED.values() if gpu.sm <= sm), default=_NAMED["k40"])._replace(sm=sm)


def find(name: str) -> Gpu:
    """By name, such as `h100` or `RTX 5090`, or by architecture, such as `sm_90`."""
    plain = re.sub(r"[ _-]", "", name.lower())
    if target := Target.parse(name.lower()):
        return of_architecture(target.sm)
    if plain not in _NAMED:
        hint = did_you_mean(plain, _NAMED)
        raise SetupError(f"unknown GPU {name!r}: use an architecture such as sm_90, or {', '.join(_NAMED)}{hint}")
    return _NAMED[plain]
