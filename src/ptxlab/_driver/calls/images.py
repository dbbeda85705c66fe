"""Texture and surface objects. Each API has its own structures for the same things."""

import ctypes
from typing import Any

from ptxlab._device.arrays import CudaArray, MipmappedArray
from ptxlab._device.attributes import attributes
from ptxlab._device.devices import CudaDevice
from ptxlab._device.images import (
    LINEAR_WIDTH,
    Linear,
    Pitched,
    Resource,
    Sampler,
    SurfaceObject,
    TextureObject,
    View,
)
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Word, at, export, laid_out, write_bytes
from ptxlab._driver.calls import formats
from ptxlab._driver.calls.formats import DriverFormat, RuntimeFormat
from ptxlab._driver.threads import current
from ptxlab._isa.image.descriptor import Encoding

_RESOURCES = (CudaArray, MipmappedArray, Linear, Pitched)
_RESOURCE_FLAGS_OFFSET, _RESOURCE_BYTES = 136, 144
"""The runtime's structure has these only from CUDA 13."""
_AS_INTEGER, _NORMALIZED, _SRGB, _EXACTLY_TRILINEAR, _SEAMLESS = 0x1, 0x2, 0x10, 0x20, 0x40
_Modes: Any = ctypes.c_uint32 * 3
_Border: Any = ctypes.c_uint32 * 4
_Levels: Any = ctypes.c_float * 3
_Sizes: Any = ctypes.c_uint64 * 3


@laid_out
class _DriverResource(ctypes.Structure):
    type: U32
    handle_or_address: int
    format: DriverFormat
    sizes: _Sizes


@laid_out
class _RuntimeResource(ctypes.Structure):
    type: U32
    handle_or_address: int
    format: RuntimeFormat
    sizes: _Sizes


@laid_out
class _DriverSampler(ctypes.Structure):
    address_modes: _Modes
    filter_mode: U32
    flags: U32
    anisotropy: U32
    level_filter_mode: U32
    levels: _Levels
    border: _Border

    def switches(self) -> list[bool]:
        flags = self.flags ^ _AS_INTEGER
        require(not flags & ~sum(_SWITCHES.values()), note=f"the texture's flags {self.flags:#x} have unknown bits")
        return [bool(flags & bit) for bit in _SWITCHES.values()]

    def set_switches(self, sampler: Sampler) -> None:
        self.flags = sum(bit for name, bit in _SWITCHES.items() if getattr(sampler, name)) ^ _AS_INTEGER


@laid_out
class _RuntimeSampler(ctypes.Structure):
    address_modes: _Modes
    filter_mode: U32
    promotes_integers: U32
    is_srgb: U32
    border: _Border
    is_normalized: U32
    anisotropy: U32
    level_filter_mode: U32
    levels: _Levels
    is_exactly_trilinear: U32
    is_seamless: U32

    def switches(self) -> list[bool]:
        require(self.promotes_integers <= 1, note=f"{self.promotes_integers} is not a read mode")
        return [bool(getattr(self, name)) for name in _SWITCHES]

    def set_switches(self, sampler: Sampler) -> None:
        for name in _SWITCHES:
            setattr(self, name, getattr(sampler, name))


_SWITCHES = {
    "promotes_integers": _AS_INTEGER,
    "is_normalized": _NORMALIZED,
    "is_srgb": _SRGB,
    "is_seamless": _SEAMLESS,
    "is_exactly_trilinear": _EXACTLY_TRILINEAR,
}
"""Each with the driver's flag, of which the first says the opposite."""


@laid_out
class _ViewDescriptor(ctypes.Structure):
    format: U32
    extents: _Sizes
    first_level: U32
    last_level: U32
    first_layer: U32
    last_layer: U32

    def read(self) -> View:
        ranges = self.first_level, self.last_level, self.first_layer, self.last_layer
        return View(formats.of_view(self.format), tuple(self.extents), *ranges)


def _is_runtime() -> bool:
    return threads.local.thread.site.is_runtime


def _resource_at(address: int) -> Any:
    return at(_RuntimeResource if _is_runtime() else _DriverResource, address)


def _sampler_at(address: int) -> Any:
    return at(_RuntimeSampler if _is_runtime() else _DriverSampler, address)


def _read_resource(address: int) -> Resource:
    given = _resource_at(address)
    require(given.type < len(_RESOURCES), note=f"{given.type} is not a type of resource")
    has_flags = not _is_runtime() and at(ctypes.c_uint32, address + _RESOURCE_FLAGS_OFFSET).value
    require(not has_flags, note="a resource's flags must be 0")
    kind, word = _RESOURCES[given.type], given.handle_or_address
    if kind is Linear:
        return Linear(word, given.format.read(), given.sizes[0])
    if kind is Pitched:
        return Pitched(word, given.format.read(), *given.sizes)
    return CudaArray.find(word) if kind is CudaArray else MipmappedArray.find(word)


def _read_sampler(address: int) -> Sampler:
    given = _sampler_at(address)
    return Sampler(
        address_modes=tuple(given.address_modes),
        filter_mode=given.filter_mode,
        level_filter_mode=given.level_filter_mode,
        anisotropy=given.anisotropy,
        levels=tuple(given.levels),
        border=tuple(given.border),
        **dict(zip(_SWITCHES, given.switches(), strict=True)),
    )


@export("cuTexObjectCreate cudaCreateTextureObject")
def create_texture(result: Word, resource: int, sampler: int, view: _ViewDescriptor | None) -> None:
    texture = TextureObject(current(), _read_resource(resource), _read_sampler(sampler), view.read() if view else None)
    # The driver leaves such integers as they are.
    is_integer = texture.descriptor.encoding in (Encoding.UNSIGNED, Encoding.SIGNED)
    if _is_runtime() and texture.sampler.promotes_integers and is_integer:
        texture.close()
        raise Failure(Status.INVALID_NORM_SETTING, "32-bit integers cannot be read as normalised floats")
    result.value = texture.handle


@export("cuSurfObjectCreate cudaCreateSurfaceObject")
def create_surface(result: Word, resource: int) -> None:
    context = current()
    if not isinstance(array := _read_resource(resource), CudaArray):
        raise Failure(Status.INVALID_VALUE, "a surface must be over an array, or one level of a mipmapped array")
    result.value = SurfaceObject(context, array).handle


def _destroy(image: TextureObject | SurfaceObject | None) -> None:
    current()
    if image:
        TIMELINE.wait_for_context(image.context)
        image.close()


@export("cuTexObjectDestroy cudaDestroyTextureObject")
def destroy_texture(texture: TextureObject | None) -> None:
    _destroy(texture)


@export("cuSurfObjectDestroy cudaDestroySurfaceObject")
def destroy_surface(surface: SurfaceObject | None) -> None:
    _destroy(surface)


def _describe_resource(address: int, resource: Resource, size: int = _RESOURCE_BYTES) -> None:
    write_bytes(address, bytes(size))
    result = _resource_at(address)
    result.type = _RESOURCES.index(type(resource))
    if isinstance(resource, Linear | Pitched):
        result.handle_or_address, result.sizes[: len(resource) - 2] = resource.address, resource[2:]
        result.format.describe(resource.format)
    else:
        result.handle_or_address = resource.handle


@export("cuTexObjectGetResourceDesc cudaGetTextureObjectResourceDesc@13")
def resource_of_texture(result: int, texture: TextureObject) -> None:
    _describe_resource(result, texture.resource)


@export("cuSurfObjectGetResourceDesc cudaGetSurfaceObjectResourceDesc@13")
def resource_of_surface(result: int, surface: SurfaceObject) -> None:
    _describe_resource(result, surface.resource)


@export("cudaGetTextureObjectResourceDesc@12")
def short_resource_of_texture(result: int, texture: TextureObject) -> None:
    _describe_resource(result, texture.resource, ctypes.sizeof(_RuntimeResource))


@export("cudaGetSurfaceObjectResourceDesc@12")
def short_resource_of_surface(result: int, surface: SurfaceObject) -> None:
    _describe_resource(result, surface.resource, ctypes.sizeof(_RuntimeResource))


@export("cuTexObjectGetTextureDesc cudaGetTextureObjectTextureDesc")
def describe_sampler(address: int, texture: TextureObject) -> None:
    result = _sampler_at(address)
    for name, value in texture.sampler._asdict().items():
        if name not in _SWITCHES:
            setattr(result, name, value)
    result.set_switches(texture.sampler)


@export("cuTexObjectGetResourceViewDesc cudaGetTextureObjectResourceViewDesc")
def describe_view(result: int, texture: TextureObject) -> None:
    if not (view := texture.view):
        raise Failure(Status.INVALID_VALUE)
    write_bytes(result, bytes(_ViewDescriptor(formats.view_number(view.format), *view[1:])))


@export("cuDeviceGetTexture1DLinearMaxWidth")
def widest_of_driver(result: Word, format: U32, channels: U32, device: CudaDevice) -> None:
    DriverFormat(format, channels).read()
    result.value = attributes(device.gpu)[LINEAR_WIDTH]


@export("cudaDeviceGetTexture1DLinearMaxWidth")
def widest_of_runtime(result: Word, format: RuntimeFormat, device: CudaDevice) -> None:
    format.read()
    result.value = attributes(device.gpu)[LINEAR_WIDTH]
