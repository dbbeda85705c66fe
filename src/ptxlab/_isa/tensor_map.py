"""The 128 bytes of a tensor map. The layout is opaque to programs, and this one is ptxlab's own."""

import ctypes

from ptxlab._lanes.memory import Field, member
from ptxlab._lanes.values import Value

MOST_AXES = 5
ELEMENTS = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32.ftz", "f64", "bf16", "tf32", "tf32.ftz")
"""By the numbers of `tensormap.replace`. The three packed types follow."""
PACKED_4, PADDED_4, PADDED_6 = range(len(ELEMENTS), len(ELEMENTS) + 3)
ELEMENT_BITS = (8, 16, 32, 32, 64, 64, 16, 32, 32, 64, 16, 32, 32, 4, 4, 6)
SWIZZLE_SPANS = (0, 32, 64, 128, 96)
ATOMS = (16, 32, 32, 64)
FLIPPED_ATOM = 2


class TensorMapLayout(ctypes.Structure):
    """Its fields are named as in `tensormap.replace`, so `rank` is one less than the number of axes."""

    _fields_ = (
        ("global_address", ctypes.c_uint64),
        # CUTLASS and Triton clear a bit of this word, to get round a fault in some drivers.
        ("unused", ctypes.c_uint64),
        ("global_stride", ctypes.c_uint64 * MOST_AXES),
        ("global_dim", ctypes.c_uint32 * MOST_AXES),
        ("box_dim", ctypes.c_uint16 * MOST_AXES),
        ("lower_corner", ctypes.c_int16 * (MOST_AXES - 2)),
        ("upper_corner", ctypes.c_int16 * (MOST_AXES - 2)),
        ("element_stride", ctypes.c_uint8 * MOST_AXES),
        *((name, ctypes.c_uint8) for name in ("rank", "elemtype", "interleave_layout", "fill_mode", "is_im2col")),
        *((name, ctypes.c_uint8) for name in ("swizzle_mode", "swizzle_atomicity")),
        ("padding", ctypes.c_uint8 * 18),
    )


SIZE = ctypes.sizeof(TensorMapLayout)
ALIGNMENT = 64


def field(host: Value, name: str) -> Field:
    """Of a map at a host address. For an array, it is the first element."""
    return member(TensorMapLayout, host, name)
