"""What a GPU tells a program about itself."""

import functools

from ptxlab._engine.gpus import GpuProfile
from ptxlab._isa import limits

MOST_PITCH = 2**31 - 1
LAST_ATTRIBUTE = 161


@functools.cache
def attributes(gpu: GpuProfile, position: int = 0) -> dict[int, int]:
    """By CUdevice_attribute. The rest are 0, among them the flags of features that ptxlab lacks."""
    return {
        1: limits.MAX_THREADS,
        **dict(enumerate(limits.MAX_BLOCK + limits.MAX_GRID, start=2)),
        8: limits.DEFAULT_SHARED_BYTES,
        9: limits.MAX_CONSTANT_BYTES,
        10: 32,  # warp size
        11: MOST_PITCH,
        12: gpu.registers_per_block,
        13: gpu.clock_mhz * 1000,
        14: 512,  # texture alignment
        16: gpu.multiprocessors,
        18: gpu.is_integrated,
        30: 512,  # surface alignment
        32: gpu.has_ecc,
        33: position + 1,  # PCI bus
        36: gpu.memory_clock_mhz * 1000,
        37: gpu.bus_bits,
        38: gpu.l2_kib * 1024,
        39: gpu.warps_per_multiprocessor * 32,
        40: 2,  # copy engines
        51: 32,  # texture pitch alignment
        75: gpu.sm // 10,
        76: gpu.sm % 10,
        81: gpu.shared_kib_per_multiprocessor * 1024,
        82: limits.REGISTERS,
        87: gpu.single_to_double,
        89: gpu.has_concurrent_managed_access,
        90: gpu.sm >= 60,  # preemption
        95: gpu.sm >= 60,  # cooperative launches
        97: gpu.shared_kib * 1024,
        106: gpu.blocks_per_multiprocessor,
        108: gpu.persisting_l2_bytes,
        109: 128 << 20 if gpu.persisting_l2_bytes else 0,  # access policy window
        111: gpu.reserved_shared_bytes,
        120: gpu.sm >= 90,  # clusters
        126: 4 if gpu.sm >= 90 else 1,  # memory synchronisation domains
        127: gpu.sm >= 90,  # tensor maps
        131: -1,  # NUMA node
        149: 1,  # locality domains
        157: gpu.multiprocessors,
        **dict.fromkeys(_FEATURES, 1),
        **{number: limit for limit, numbers in _IMAGE_LIMITS.items() for number in numbers},
    }


# Overlap, mapped and registered host memory, concurrent kernels, unified addresses, priorities, L1, managed memory,
# virtual memory and its file descriptors, pools on the device and on the host, waits for values, and IPC events.
_FEATURES = (15, 19, 31, 41, 78, 79, 80, 83, 91, 99, 102, 103, 113, 115, 122, 123, 125, 142, 144)
_IMAGE_LIMITS = {
    2046: (54, 68),
    2048: (29, 43, 62, 65),
    8192: (47, 48),
    16384: (24, 25, 26, 58, 59, 60),
    32768: (27, 28, 42, 45, 46, 49, 52, 53, 55, 61, 63, 64, 66, 67, 73, 74, 77),
    65000: (71,),
    65536: (23, 57),
    131072: (21, 22, 56, 70),
    2097120: (72,),
    1 << 28: (69,),
}
"""The sizes of textures and surfaces, each with the attributes that have it."""
