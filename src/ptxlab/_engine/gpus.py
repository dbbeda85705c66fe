"""The GPUs that ptxlab stands in for, with figures from their data sheets and the programming guide."""

import re
from typing import NamedTuple

from ptxlab._errors import SetupError, did_you_mean
from ptxlab._isa import limits
from ptxlab._ptx.target import Target

DEFAULT = "a100"
PORTABLE_CLUSTER_BLOCKS = 8


class GpuProfile(NamedTuple):
    sm: int
    multiprocessors: int
    warps_per_multiprocessor: int
    blocks_per_multiprocessor: int
    shared_kib_per_multiprocessor: int
    name: str
    memory_gib: int
    clock_mhz: int
    memory_clock_mhz: int
    bus_bits: int
    l2_kib: int
    single_to_double: int
    has_ecc: bool = True

    @property
    def shared_kib(self) -> int:
        """The most that one block can opt in to."""
        return limits.most_shared_bytes(self.sm) // 1024

    @property
    def cluster_blocks(self) -> int:
        """The most, for a kernel that need not be portable."""
        return 1 if self.sm < 90 else 16 if self.sm < 120 else PORTABLE_CLUSTER_BLOCKS

    @property
    def reserved_shared_bytes(self) -> int:
        """Of each block."""
        return 1024 if self.sm >= 80 else 0

    @property
    def shared_unit(self) -> int:
        return 128 if self.sm >= 80 else 256

    def resident_blocks(self, threads: int, shared: int, registers: int = 0) -> int:
        """On one multiprocessor. `registers` is 0 if their count is not known."""
        warps = min(self.warps_per_multiprocessor, limits.most_threads(registers or 1) // 32)
        units = max(-(-(shared + self.reserved_shared_bytes) // self.shared_unit), 1)
        by_shared = self.shared_kib_per_multiprocessor * 1024 // self.shared_unit // units
        return min(self.blocks_per_multiprocessor, warps // -(-threads // 32), by_shared)

    def __str__(self) -> str:
        return f"sm_{self.sm}"


_NAMED = {
    "k40": GpuProfile(35, 15, 64, 16, 48, "Tesla K40", 12, 745, 3004, 384, 1536, 3),
    "m40": GpuProfile(52, 24, 64, 32, 96, "Tesla M40", 12, 1112, 3004, 384, 3072, 32),
    "p100": GpuProfile(60, 56, 64, 32, 64, "Tesla P100", 16, 1480, 715, 4096, 4096, 2),
    "v100": GpuProfile(70, 80, 64, 32, 96, "Tesla V100", 16, 1530, 877, 4096, 6144, 2),
    "t4": GpuProfile(75, 40, 32, 16, 64, "Tesla T4", 16, 1590, 5001, 256, 4096, 32),
    "a100": GpuProfile(80, 108, 64, 32, 164, "NVIDIA A100", 40, 1410, 1215, 5120, 40960, 2),
    "a10": GpuProfile(86, 72, 48, 16, 100, "NVIDIA A10", 24, 1695, 6251, 384, 6144, 64),
    "orin": GpuProfile(87, 16, 48, 16, 164, "Orin", 32, 1300, 3200, 256, 4096, 64, has_ecc=False),
    "l4": GpuProfile(89, 58, 48, 24, 100, "NVIDIA L4", 24, 2040, 6251, 192, 49152, 64),
    "h100": GpuProfile(90, 132, 64, 32, 228, "NVIDIA H100", 80, 1980, 2619, 5120, 51200, 2),
    "b200": GpuProfile(100, 148, 64, 32, 228, "NVIDIA B200", 180, 1965, 3996, 8192, 129536, 2),
    "rtx5090": GpuProfile(
        120, 170, 48, 24, 100, "NVIDIA GeForce RTX 5090", 32, 2407, 14001, 512, 98304, 64, has_ecc=False
    ),
}


def of_architecture(sm: int) -> GpuProfile:
    """With the limits of the nearest named GPU that is no newer."""
    nearest = max((gpu for gpu in _NAMED.values() if gpu.sm <= sm), default=_NAMED["k40"])
    return nearest if nearest.sm == sm else nearest._replace(sm=sm, name=f"sm_{sm}")


def find(name: str) -> GpuProfile:
    """By name, such as `h100` or `RTX 5090`, or by architecture, such as `sm_90`."""
    plain = re.sub(r"[ _-]", "", name.lower())
    if target := Target.parse(name.lower()):
        return of_architecture(target.sm)
    if plain not in _NAMED:
        hint = did_you_mean(plain, _NAMED)
        raise SetupError(f"unknown GPU {name!r}: use an architecture such as sm_90, or {', '.join(_NAMED)}{hint}")
    return _NAMED[plain]
