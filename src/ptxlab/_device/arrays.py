"""CUDA arrays: device memory in rows and slices, whose address the program never learns."""

from typing import NamedTuple

from ptxlab._device.attributes import attributes
from ptxlab._device.contexts import CudaContext
from ptxlab._device.handles import Handle
from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind
from ptxlab._device.status import require, unsupported
from ptxlab._engine.gpus import GpuProfile
from ptxlab._isa.image.descriptor import FACES, Encoding
from ptxlab._isa.symbols import round_up

LAYERED, SURFACE, CUBEMAP, GATHER = 1, 2, 4, 8
_SPARSE, _DEFERRED, _VIDEO, _ALL_FLAGS = 0x40, 0x80, 0x100, 0x1FF
_ROW_ALIGNMENT = 16
"""The widest access to a surface."""
# By an array's axes and its flags for layers and faces: the device attributes that bound its extents, as a texture,
# a mipmapped texture and a surface.
_LIMITS = {
    (1, 0): ((21,), (77,), (55,)),
    (2, 0): ((22, 23), (73, 74), (56, 57)),
    (3, 0): ((24, 25, 26), (24, 25, 26), (58, 59, 60)),
    (1, LAYERED): ((42, 43), (42, 43), (61, 62)),
    (2, LAYERED): ((27, 28, 29), (27, 28, 29), (63, 64, 65)),
    (2, CUBEMAP): ((52, 52), (52, 52), (66, 66)),
    (2, CUBEMAP | LAYERED): ((53, 53, 54), (53, 53, 54), (67, 67, 68)),
}
_GATHER_LIMITS, _ALTERNATE_3D_LIMITS = (45, 46), (47, 48, 49)


class TexelFormat(NamedTuple):
    encoding: Encoding
    channel_bytes: int
    channels: int

    @property
    def texel_bytes(self) -> int:
        return self.channel_bytes * self.channels


class ArrayShape(NamedTuple):
    """As programs give it: an extent of 0 is an axis that is not there, and the depth may count layers."""

    width: int
    height: int
    depth: int
    flags: int

    @property
    def layering(self) -> int:
        return self.flags & (LAYERED | CUBEMAP)

    @property
    def axes(self) -> int:
        return 3 if self.depth and not self.layering else 2 if self.height else 1

    @property
    def sizes(self) -> tuple[int, int, int]:
        """In texels, without layers."""
        return self.width, self.height or 1, self.depth if self.axes == 3 else 1

    def at_level(self, level: int) -> "ArrayShape":
        width, height, depth = (size and max(size >> level, 1) for size in self[:3])
        return ArrayShape(width, height, self.depth if self.layering else depth, self.flags)

    def check(self, gpu: GpuProfile, is_mipmapped: bool) -> None:
        require(self.flags <= _ALL_FLAGS)
        if self.flags & (_SPARSE | _DEFERRED | _VIDEO):
            raise unsupported("arrays that are sparse, mapped later, or for video")
        require(self.width, note="an array needs a width")
        require(self.depth or not self.layering, note="the depth of this array counts its layers, and cannot be 0")
        require(self.height or self.axes < 3, note="an array with a depth needs a height, unless it is layered")
        if self.flags & CUBEMAP:
            is_whole = self.depth % FACES == 0 if self.flags & LAYERED else self.depth == FACES
            require(self.width == self.height and is_whole, note="a cubemap has six square faces")
        plain, mipmapped, of_surface = _LIMITS[self.axes, self.layering]
        usual = mipmapped if is_mipmapped else plain
        if self.flags & GATHER:
            require(self.axes == 2 and not self.layering, note="only a 2D array can be made for gathering")
            usual = _GATHER_LIMITS
        self._check_extents(gpu, [usual, _ALTERNATE_3D_LIMITS] if self.axes == 3 else [usual])
        if self.flags & SURFACE:
            self._check_extents(gpu, [of_surface])

    def _check_extents(self, gpu: GpuProfile, choices: list[tuple[int, ...]]) -> None:
        extents = [size for size in self[:3] if size]
        limits = [[attributes(gpu)[number] for number in choice] for choice in choices]
        fits = any(all(size <= most for size, most in zip(extents, each, strict=False)) for each in limits)
        require(fits, note=f"the array's extents are {extents}, and this GPU allows {limits[0]}")


class Texels(NamedTuple):
    """Where those of one mipmap level are."""

    format: TexelFormat
    shape: ArrayShape
    address: int
    pitch: int


class CudaArray(Handle):
    def __init__(self, context: CudaContext, format: TexelFormat, shape: ArrayShape, is_level: bool = False) -> None:
        self.context, self.format, self.shape, self.is_level = context, format, shape, is_level
        self.row_bytes, self.rows, self.slices = shape.width * format.texel_bytes, shape.height or 1, shape.depth or 1
        self.pitch = round_up(self.row_bytes, _ROW_ALIGNMENT)
        size = self.pitch * self.rows * self.slices
        self.block = SPACE.allocate(MemoryBlock(MemoryKind.DEVICE, size, context.device, context, name="CUDA array"))
        self.texels = Texels(format, shape, self.block.start, self.pitch)
        super().__init__(context)

    def close(self) -> None:
        SPACE.release(self.block)
        super().close()


class MipmappedArray(Handle):
    def __init__(self, context: CudaContext, format: TexelFormat, shape: ArrayShape, levels: int) -> None:
        super().__init__(context)
        self.context, self.levels = context, list[CudaArray]()
        try:
            for level in range(min(max(levels, 1), max(shape.sizes).bit_length())):
                self.levels.append(CudaArray(context, format, shape.at_level(level), is_level=True))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for level in self.levels:
            level.close()
        super().close()
