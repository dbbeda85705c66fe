"""What a texture or surface object is to a kernel. The layout is opaque to programs, and this one is ptxlab's own.

A handle is the address of a descriptor, in a read-only table that the driver keeps at a fixed place in global memory.
"""

import ctypes
import enum
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ptxlab._isa.warp import Pointer, Warp
from ptxlab._lanes.memory import member
from ptxlab._lanes.operations import maximum
from ptxlab._lanes.values import U32, U64, Value

MOST_LEVELS = 16
FACES = 6


class Role(enum.IntEnum):
    UNUSED, TEXTURE, SURFACE, DESTROYED = range(4)


class Encoding(enum.IntEnum):
    """Of a channel. The first two are read as integers, and the rest as floats."""

    UNSIGNED, SIGNED, FLOAT, UNORM, SNORM = range(5)


class Addressing(enum.IntEnum):
    """Numbered as `txq` reports them."""

    WRAP, MIRROR, CLAMP, BORDER = 0, 1, 3, 4


class Descriptor(ctypes.Structure):
    """A field that `txq` or `suq` asks for has the name of the query."""

    _fields_ = (
        ("address", ctypes.c_uint64 * MOST_LEVELS),
        ("pitch", ctypes.c_uint32 * MOST_LEVELS),
        # Of the first level, and at least 1. Each face of a cubemap counts as a layer.
        ("size", ctypes.c_uint32 * 3),
        ("layers", ctypes.c_uint32),
        ("border", ctypes.c_uint32 * 4),
        *((name, ctypes.c_float) for name in ("level_bias", "lowest_level", "highest_level")),
        *((name, ctypes.c_uint16) for name in ("array_size", "channel_data_type", "channel_order")),
        ("addr_mode", ctypes.c_uint8 * 3),
        *((name, ctypes.c_uint8) for name in ("role", "encoding", "channel_bytes", "channels", "num_mipmap_levels")),
        *((name, ctypes.c_uint8) for name in ("normalized_coords", "filter_mode", "blends_levels")),
        *((name, ctypes.c_uint8) for name in ("is_cubemap", "is_linear_memory", "is_srgb", "is_anisotropic")),
    )


SIZE = ctypes.sizeof(Descriptor)
HANDLES = range(0x4000_0000_0000, 0x4000_0000_0000 + (SIZE << 20), SIZE)


class Level(NamedTuple):
    """Where the texels of one mipmap level are."""

    address: Value
    sizes: list[Value]
    strides: list[Value]
    """In bytes. The last is also that of layers, since no image has both depth and layers."""


class Image(NamedTuple):
    """A descriptor, for native code."""

    host: Value

    def get(self, name: str, index: Value | int = 0) -> Value:
        """A scalar. Integers are at least 32 bits wide."""
        value = member(Descriptor, self.host, name).at(index).get()
        return value.to(U32) if value.type.bits < 32 else value

    def has(self, name: str) -> Value:
        return self.get(name) != 0

    @property
    def reads_floats(self) -> Value:
        return self.get("encoding") >= Encoding.FLOAT

    @property
    def texel_bytes(self) -> Value:
        return self.get("channel_bytes") * self.get("channels")

    @property
    def last_level(self) -> Value:
        return maximum(self.get("num_mipmap_levels"), 1) - 1

    def size(self, axis: int, level: Value | int = 0) -> Value:
        return maximum(self.get("size", axis) >> level, 1)

    def level(self, number: Value | int) -> Level:
        sizes, pitch = [self.size(axis, number) for axis in range(3)], self.get("pitch", number).to(U64)
        return Level(self.get("address", number), sizes, [self.texel_bytes.to(U64), pitch, pitch * sizes[1].to(U64)])


def is_in_table(handle: Value) -> Value:
    offset = handle - HANDLES.start
    return (offset < HANDLES.stop - HANDLES.start) & (offset % SIZE == 0)


def image_at(warp: Warp, handle: Value) -> Image:
    return Image(warp.reach(Pointer("global", handle), SIZE, 1, writes=False))


@contextmanager
def each_image(warp: Warp, handles: Value, role: Role) -> Iterator[Image]:
    """Repeat with the lanes active that name the same object, which must have the role."""
    with warp.each_group(handles) as handle:
        wrong = f"{{:#x}} is not a {role.name.lower()} object"
        warp.require(is_in_table(handle), wrong, handle, kind="address")
        image = image_at(warp, handle)
        found, other = image.get("role"), Role.SURFACE if role is Role.TEXTURE else Role.TEXTURE
        warp.require(found != Role.DESTROYED, f"{wrong}: it has been destroyed", handle, kind="address")
        warp.require(found != other, f"{wrong}, but a {other.name.lower()} object", handle, kind="address")
        warp.require(found == role, wrong, handle, kind="address")
        yield image
