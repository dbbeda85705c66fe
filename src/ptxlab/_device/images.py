"""Texture and surface objects, and the table of descriptors through which kernels see them."""

import ctypes
import functools
import itertools
from typing import NamedTuple

from ptxlab._device.arrays import CUBEMAP, LAYERED, ArrayShape, CudaArray, MipmappedArray, TexelFormat, Texels
from ptxlab._device.attributes import attributes
from ptxlab._device.contexts import CudaContext
from ptxlab._device.devices import CudaDevice
from ptxlab._device.handles import OPEN, Handle
from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind, map_pages
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._engine.gpus import GpuProfile
from ptxlab._isa.image.descriptor import FACES, HANDLES, Addressing, Descriptor, Encoding, Role

_ALIGNMENT, _PITCH_ALIGNMENT, LINEAR_WIDTH, _PITCHED_LIMITS = 14, 51, 69, (70, 71, 72)
"""Device attributes."""
_ADDRESSING = (Addressing.WRAP, Addressing.CLAMP, Addressing.MIRROR, Addressing.BORDER)
_PROMOTED = {Encoding.UNSIGNED: Encoding.UNORM, Encoding.SIGNED: Encoding.SNORM}
# PTX reports formats by OpenCL's numbers. Those of a type rise with its width.
_CHANNEL_ORDERS = {1: 0x10B0, 2: 0x10B2, 4: 0x10B5}
_BYTE_TYPES = {
    Encoding.SNORM: 0x10D0,
    Encoding.UNORM: 0x10D2,
    Encoding.SIGNED: 0x10D7,
    Encoding.UNSIGNED: 0x10DA,
    Encoding.FLOAT: 0x10DC,
}
_slots = itertools.count()


class Linear(NamedTuple):
    address: int
    format: TexelFormat
    size: int


class Pitched(NamedTuple):
    address: int
    format: TexelFormat
    width: int
    height: int
    pitch: int


Resource = CudaArray | MipmappedArray | Linear | Pitched


class Sampler(NamedTuple):
    """Modes have the numbers of the APIs."""

    address_modes: tuple[int, ...]
    filter_mode: int
    level_filter_mode: int = 0
    promotes_integers: bool = False
    is_normalized: bool = False
    is_srgb: bool = False
    is_seamless: bool = False
    is_exactly_trilinear: bool = False
    anisotropy: int = 0
    levels: tuple[float, ...] = (0, 0, 0)
    """The bias, the lowest and the highest."""
    border: tuple[int, ...] = (0, 0, 0, 0)
    """As bits, since an integer texture's colour is not a float."""


class View(NamedTuple):
    format: TexelFormat | None
    extents: tuple[int, ...]
    first_level: int
    last_level: int
    first_layer: int
    last_layer: int


@functools.cache
def _table() -> tuple[object, int]:
    return map_pages(HANDLES.stop - HANDLES.start)


def show_table(device: CudaDevice) -> None:
    """To kernels, from now on."""
    with LOCK:
        if not SPACE.find(HANDLES.start):
            block = MemoryBlock(MemoryKind.IMAGE_OBJECTS, HANDLES.stop - HANDLES.start, device)
            block.start, block.is_writable, (block.storage, block.host) = HANDLES.start, False, _table()
            SPACE.commit(block)


class ImageObject(Handle):
    """Its handle is the address of its descriptor."""

    invalid = Status.INVALID_VALUE

    def __init__(self, context: CudaContext | None, descriptor: Descriptor, role: Role) -> None:
        # Slots go round, so a destroyed object is known as such until a million others have been made.
        candidates = (HANDLES[next(_slots) % len(HANDLES)] for _ in HANDLES)
        if not (handle := next((each for each in candidates if each not in OPEN), 0)):
            raise Failure(Status.OUT_OF_MEMORY, f"there are {len(HANDLES):,} texture and surface objects already")
        if context:
            show_table(context.device)
        with LOCK:
            _, table = _table()
        self.descriptor = Descriptor.from_address(table + handle - HANDLES.start)
        descriptor.role = role
        descriptor.channel_order = _CHANNEL_ORDERS[descriptor.channels]
        descriptor.channel_data_type = _BYTE_TYPES[descriptor.encoding] + descriptor.channel_bytes // 2
        ctypes.pointer(self.descriptor)[0] = descriptor
        super().__init__(context)
        self.handle, OPEN[handle] = handle, self

    def close(self) -> None:
        self.descriptor.role = Role.DESTROYED
        super().close()


class SurfaceObject(ImageObject):
    def __init__(self, context: CudaContext, array: CudaArray) -> None:
        self.context, self.resource = context, array
        super().__init__(context, _of_levels([array.texels], None), Role.SURFACE)


class TextureObject(ImageObject):
    def __init__(self, context: CudaContext, resource: Resource, sampler: Sampler, view: View | None) -> None:
        self.context, self.resource, self.sampler, self.view = context, resource, sampler, view
        if isinstance(resource, CudaArray):
            descriptor = sampled([resource.texels], sampler, view)
        elif isinstance(resource, MipmappedArray):
            require(sampler.is_normalized, note="a texture over a mipmapped array needs normalised coordinates")
            count = view.last_level - view.first_level + 1 if view else len(resource.levels)
            descriptor = sampled([level.texels for level in resource.levels], sampler, view, count)
        else:
            require(not view, note="only an array can have a resource view")
            descriptor = _of_memory(context.device.gpu, resource, sampler)
        super().__init__(context, descriptor, Role.TEXTURE)


def sampled(levels: list[Texels], sampler: Sampler, view: View | None = None, mipmap_levels: int = 0) -> Descriptor:
    descriptor = _of_levels(levels, view)
    descriptor.num_mipmap_levels = mipmap_levels
    _set_reading(descriptor, sampler)
    _set_addressing(descriptor, sampler, levels[0].shape.axes)
    _set_filtering(descriptor, sampler)
    return descriptor


def fetched(gpu: GpuProfile, memory: Linear, sampler: Sampler) -> Descriptor:
    """It has no modes, and reads zeros beyond its ends."""
    width, most = memory.size // memory.format.texel_bytes, attributes(gpu)[LINEAR_WIDTH]
    require(0 < width <= most, note=f"the texture has {width:,} texels, and must have from 1 to {most:,}")
    descriptor = _of_levels([Texels(memory.format, ArrayShape(width, 0, 0, 0), memory.address, 0)], None)
    descriptor.is_linear_memory, descriptor.addr_mode[:] = True, [Addressing.BORDER] * 3
    _set_reading(descriptor, sampler)
    return descriptor


def _of_memory(gpu: GpuProfile, memory: Linear | Pitched, sampler: Sampler) -> Descriptor:
    limits, texel_bytes = attributes(gpu), memory.format.texel_bytes
    require(memory.address % limits[_ALIGNMENT] == 0, note=f"the address must be a multiple of {limits[_ALIGNMENT]}")
    if isinstance(memory, Linear):
        descriptor, size = fetched(gpu, memory, sampler), memory.size - memory.size % texel_bytes
    else:
        width, height, pitch = memory.width, memory.height, memory.pitch
        for name, size, number in zip(("width", "height", "pitch"), memory[2:], _PITCHED_LIMITS, strict=True):
            require(0 < size <= limits[number], note=f"the {name} must be from 1 to {limits[number]:,}")
        is_valid = pitch % limits[_PITCH_ALIGNMENT] == 0 and pitch >= width * texel_bytes
        require(is_valid, note=f"the pitch must hold a row, and be a multiple of {limits[_PITCH_ALIGNMENT]}")
        descriptor = sampled([Texels(memory.format, ArrayShape(width, height, 0, 0), memory.address, pitch)], sampler)
        size = (height - 1) * pitch + width * texel_bytes
    # A GPU lets a texture reach past its memory. Only a fetch from there is wrong.
    SPACE.locate(memory.address, min(size, 1), may_be_pageable=False, or_planned=True)
    return descriptor


def _of_levels(levels: list[Texels], view: View | None) -> Descriptor:
    format, shape = levels[0].format, levels[0].shape
    layers = range(shape.depth if shape.layering else 1)
    if view:
        require(view.extents == shape[:3], note="a view must have the extents of its array")
        require((view.format or format).texel_bytes == format.texel_bytes, note="a view cannot change a texel's size")
        require(view.first_level <= view.last_level < len(levels), note="the view names levels that the array lacks")
        count = shape.depth if shape.flags & LAYERED else 1
        require(view.first_layer <= view.last_layer < count, note="the view names layers that the array lacks")
        format, levels = view.format or format, levels[view.first_level : view.last_level + 1]
        if not shape.flags & CUBEMAP:
            layers = layers[view.first_layer : view.last_layer + 1]
        elif view.first_layer or view.last_layer + 1 not in (count, count // FACES):
            raise unsupported("a view of only some layers of a cubemap")
    descriptor = Descriptor(size=levels[0].shape.sizes, layers=len(layers), **format._asdict())
    descriptor.is_cubemap = bool(shape.flags & CUBEMAP)
    if shape.flags & LAYERED:
        descriptor.array_size = len(layers) // (FACES if descriptor.is_cubemap else 1)
    for number, level in enumerate(levels):
        descriptor.address[number] = level.address + layers.start * level.shape.sizes[1] * level.pitch
        descriptor.pitch[number] = level.pitch
    return descriptor


def _set_reading(descriptor: Descriptor, sampler: Sampler) -> None:
    if sampler.promotes_integers and descriptor.encoding in _PROMOTED and descriptor.channel_bytes < 4:
        descriptor.encoding = _PROMOTED[descriptor.encoding]
    descriptor.is_srgb = sampler.is_srgb and (descriptor.encoding, descriptor.channel_bytes) == (Encoding.UNORM, 1)


def _set_addressing(descriptor: Descriptor, sampler: Sampler, axes: int) -> None:
    require(descriptor.is_cubemap or not sampler.is_seamless, note="only a cubemap can be seamless")
    descriptor.addr_mode[:] = [Addressing.CLAMP] * 3
    for axis, number in enumerate(sampler.address_modes[:axes]):
        require(number < len(_ADDRESSING), note=f"{number} is not an address mode")
        # Only normalised coordinates can repeat.
        if not sampler.is_seamless and (sampler.is_normalized or _ADDRESSING[number] is Addressing.BORDER):
            descriptor.addr_mode[axis] = _ADDRESSING[number]
    descriptor.normalized_coords = sampler.is_normalized or descriptor.is_cubemap
    descriptor.border[:] = sampler.border


def _set_filtering(descriptor: Descriptor, sampler: Sampler) -> None:
    require(sampler.filter_mode <= 1 and sampler.level_filter_mode <= 1, note="a filter mode is point or linear")
    descriptor.filter_mode = sampler.filter_mode
    descriptor.blends_levels = sampler.level_filter_mode and descriptor.num_mipmap_levels > 1
    if descriptor.encoding in _PROMOTED and (descriptor.filter_mode or descriptor.blends_levels):
        status = (Status.INVALID_VALUE, Status.INVALID_FILTER_SETTING)
        raise Failure(status, "only a texture that is read as floats can be filtered")
    if sampler.is_seamless and sampler.filter_mode:
        raise unsupported("filtering across the edges of a cubemap")
    descriptor.level_bias, descriptor.lowest_level, descriptor.highest_level = sampler.levels
    descriptor.is_anisotropic = sampler.anisotropy > 1
