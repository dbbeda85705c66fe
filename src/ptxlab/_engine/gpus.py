"""The GPUs that ptxlab stands in for, with figures from their data sheets and the programming guide."""

import functools
import re
from typing import NamedTuple

from ptxlab._errors import SetupError, did_you_mean
from ptxlab._isa import limits
from ptxlab._ptx.target import Target

DEFAULT = "a100"
PORTABLE_CLUSTER_BLOCKS = 8


_MULTIPROCESSORS = {
    (0, 35): (64, 16, 48),
    (37,): (64, 16, 112),
    (50, 53, 60, 62): (64, 32, 64),
    (52, 61, 70): (64, 32, 96),
    (75,): (32, 16, 64),
    (80,): (64, 32, 164),
    (86, 88): (48, 16, 100),
    (87,): (48, 16, 164),
    (89, 120): (48, 24, 100),
    (90, 100, 103): (64, 32, 228),
    (101, 110): (48, 24, 228),
    (107,): (32, 16, 228),
}
"""The warps, blocks and KiB of shared memory that one holds. What is not listed is like the nearest older one."""
_TEGRAS = (53, 62, 72, 87, 101, 110)


@functools.cache
def _multiprocessor(sm: int) -> tuple[int, int, int]:
    return max((each, held) for listed, held in _MULTIPROCESSORS.items() for each in listed if each <= sm)[1]


def _warps_within(total: int, registers: int, parts: int) -> int:
    """A warp gets its registers in eights, and from one part of the multiprocessor."""
    return parts * (total // parts // (32 * (registers + -registers % 8)))


class GpuProfile(NamedTuple):
    sm: int
    multiprocessors: int
    name: str
    memory_gib: int
    clock_mhz: int
    memory_clock_mhz: int
    bus_bits: int
    l2_kib: int
    single_to_double: int
    has_ecc: bool = True

    @property
    def warps_per_multiprocessor(self) -> int:
        return _multiprocessor(self.sm)[0]

    @property
    def blocks_per_multiprocessor(self) -> int:
        return _multiprocessor(self.sm)[1]

    @property
    def shared_kib_per_multiprocessor(self) -> int:
        return _multiprocessor(self.sm)[2]

    @property
    def registers_per_block(self) -> int:
        return limits.REGISTERS // 2 if self.sm in (53, 62) else limits.REGISTERS

    @property
    def is_integrated(self) -> bool:
        return self.sm in _TEGRAS

    @property
    def persisting_l2_bytes(self) -> int:
        return self.l2_kib * 1024 * 5 // 8 if self.sm >= 80 else 0

    @property
    def has_concurrent_managed_access(self) -> bool:
        return self.sm >= 60 and not (self.is_integrated and self.sm < 100)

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

    def most_threads(self, registers: int) -> int:
        """In a block, if each takes so many."""
        return 32 * _warps_within(self.registers_per_block, registers, parts=4)

    def resident_blocks(self, threads: int, shared: int, registers: int = 0) -> int:
        """On one multiprocessor. `registers` is 0 if their count is not known."""
        if threads > self.most_threads(registers or 1):
            return 0
        by_registers = _warps_within(limits.REGISTERS, registers or 1, parts=2 if self.sm == 60 else 4)
        warps = min(self.warps_per_multiprocessor, by_registers)
        units = max(-(-(shared + self.reserved_shared_bytes) // self.shared_unit), 1)
        by_shared = self.shared_kib_per_multiprocessor * 1024 // self.shared_unit // units
        return min(self.blocks_per_multiprocessor, warps // -(-threads // 32), by_shared)

    def __str__(self) -> str:
        return f"sm_{self.sm}"


_NAMED = {
    "k40": GpuProfile(35, 15, "Tesla K40", 12, 745, 3004, 384, 1536, 3),
    "m40": GpuProfile(52, 24, "Tesla M40", 12, 1112, 3004, 384, 3072, 32),
    "p100": GpuProfile(60, 56, "Tesla P100", 16, 1480, 715, 4096, 4096, 2),
    "v100": GpuProfile(70, 80, "Tesla V100", 16, 1530, 877, 4096, 6144, 2),
    "t4": GpuProfile(75, 40, "Tesla T4", 16, 1590, 5001, 256, 4096, 32),
    "a100": GpuProfile(80, 108, "NVIDIA A100", 40, 1410, 1215, 5120, 40960, 2),
    "a10": GpuProfile(86, 72, "NVIDIA A10", 24, 1695, 6251, 384, 6144, 64),
    "orin": GpuProfile(87, 16, "Orin", 32, 1300, 3200, 256, 4096, 64, has_ecc=False),
    "l4": GpuProfile(89, 58, "NVIDIA L4", 24, 2040, 6251, 192, 49152, 64),
    "h100": GpuProfile(90, 132, "NVIDIA H100", 80, 1980, 2619, 5120, 51200, 2),
    "b200": GpuProfile(100, 148, "NVIDIA B200", 180, 1965, 3996, 8192, 129536, 2),
    "rtx5090": GpuProfile(120, 170, "NVIDIA GeForce RTX 5090", 32, 2407, 14001, 512, 98304, 64, has_ecc=False),
}


def of_architecture(sm: int) -> GpuProfile:
    """With the size and the memory of the nearest named GPU that is no newer."""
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
