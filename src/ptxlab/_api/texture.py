import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ptxlab._api.arguments import ImageArgument
from ptxlab._device import images
from ptxlab._device.arrays import LAYERED, ArrayShape, TexelFormat, Texels
from ptxlab._device.status import Failure
from ptxlab._engine import gpus
from ptxlab._errors import LaunchError
from ptxlab._isa.image.descriptor import Descriptor, Encoding, Role

_ENCODINGS = {"u": Encoding.UNSIGNED, "i": Encoding.SIGNED, "f": Encoding.FLOAT}
_ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")
_FILTERS = ("point", "linear")
"""Both in the order of CUDA's numbers."""


class Texture(ImageArgument):
    """A texture object over a NumPy array, as an argument of a kernel. The array is read in place.

    array: contiguous, with one to three axes of 8-, 16- or 32-bit integers, or of float16 or float32. An instruction's
        coordinates go the other way: x is the last axis.
    channels: 2 or 4 makes one more axis, the last, the channels of each texel.
    layered: makes the first axis the layers of a 1D or 2D texture.
    linear_memory: for `tex1Dfetch`. It has one axis, can be far longer, and reads zeros beyond its ends.
    address: "clamp", "border", "wrap" or "mirror", or one for each axis. The last two need normalised coordinates.
    border: the value of each channel outside, with "border".
    filter: "point" or "linear".
    normalized: whether coordinates go from 0 to 1.
    as_float: whether 8- and 16-bit integers are read as floats, from 0 or -1 to 1.

    `handle` can be stored in a struct or an array. The launch must then list the texture as `reachable`.
    """

    __module__ = "ptxlab"

    def __init__(
        self,
        array: np.ndarray[Any, Any],
        *,
        channels: int = 1,
        layered: bool = False,
        linear_memory: bool = False,
        address: str | Sequence[str] = "clamp",
        border: float | Sequence[float] = 0,
        filter: str = "point",
        normalized: bool = False,
        as_float: bool = False,
    ) -> None:
        texels = _texels(array, channels, layered)
        is_integer = array.dtype.kind != "f"
        if as_float and is_integer and array.itemsize == 4:
            raise LaunchError("32-bit integers cannot be read as floats")
        if filter == "linear" and is_integer and not as_float:
            raise LaunchError("only a texture that is read as floats can be filtered: pass as_float=True")
        if filter not in _FILTERS:
            raise LaunchError(f"a texture's filter is one of {_FILTERS}, not {filter!r}")
        sampler = images.Sampler(
            _address_modes(address, texels.shape.axes, normalized),
            _FILTERS.index(filter),
            promotes_integers=bool(as_float),
            is_normalized=bool(normalized),
            border=_border_bits(border, channels, is_integer and not as_float),
        )
        if any(sampler.border) and _ADDRESS_MODES.index("border") not in sampler.address_modes:
            raise LaunchError('a texture reads its border only with address="border"')
        try:
            descriptor = _describe(texels, sampler, linear_memory)
            image = images.ImageObject(None, descriptor, Role.TEXTURE)
        except Failure as failure:
            raise LaunchError(failure.note) from None
        self._array, self.handle = array, image.handle
        weakref.finalize(self, image.close).atexit = False

    def __repr__(self) -> str:
        return f"<ptxlab.Texture of {self._array.dtype}{list(self._array.shape)}>"


def _texels(array: np.ndarray[Any, Any], channels: int, is_layered: bool) -> Texels:
    if not isinstance(array, np.ndarray):
        raise LaunchError(f"a texture takes a NumPy array, not {type(array).__name__}")
    if array.dtype.kind not in _ENCODINGS or array.itemsize > 4:
        raise LaunchError(f"a texture holds integers or floats of at most 32 bits, not {array.dtype}")
    if not array.dtype.isnative:
        raise LaunchError(f"a texture's array must have the host's byte order, and {array.dtype.str} does not")
    if not (array.flags.c_contiguous and array.flags.aligned and array.size):
        raise LaunchError("a texture's array must be contiguous, in C's order, and not empty")
    if channels not in (1, 2, 4) or (channels > 1 and array.shape[-1:] != (channels,)):
        raise LaunchError(f"a texel has 1 channel, or the 2 or 4 of the last axis, not {channels!r} of {array.shape}")
    extents = list(reversed(array.shape if channels == 1 else array.shape[:-1]))
    if len(extents) not in ((2, 3) if is_layered else (1, 2, 3)):
        kind = "a layered texture has 2 or 3" if is_layered else "a texture has 1 to 3"
        raise LaunchError(f"{kind} axes besides its channels, not {len(extents)}")
    if is_layered and len(extents) == 2:
        extents.insert(1, 0)
    width, height, depth, *_ = *extents, 0, 0
    format = TexelFormat(_ENCODINGS[array.dtype.kind], array.itemsize, int(channels))
    shape = ArrayShape(width, height, depth, LAYERED if is_layered else 0)
    return Texels(format, shape, array.ctypes.data, width * format.texel_bytes)


def _address_modes(given: str | Sequence[str], axes: int, is_normalized: bool) -> tuple[int, ...]:
    names = list(given) if isinstance(given, list | tuple) else [given] * axes
    if len(names) != axes or not all(name in _ADDRESS_MODES for name in names):
        raise LaunchError(f"a texture's address mode is one of {_ADDRESS_MODES}, or {axes} of them, not {given!r}")
    if not is_normalized and {"wrap", "mirror"}.intersection(names):
        raise LaunchError("only a texture with normalized=True can wrap or mirror")
    return tuple(_ADDRESS_MODES.index(name) for name in reversed(names))


def _border_bits(given: float | Sequence[float], channels: int, is_integer: bool) -> tuple[int, ...]:
    colour = np.zeros(4, np.int64 if is_integer else np.float32)
    try:
        np.copyto(colour[:channels], given)
    except (TypeError, ValueError, OverflowError):
        kind = "whole number" if is_integer else "number"
        raise LaunchError(f"this texture's border is a {kind}, or one for each channel, not {given!r}") from None
    return tuple((colour.astype(np.uint32) if is_integer else colour.view(np.uint32)).tolist())


def _describe(texels: Texels, sampler: images.Sampler, is_linear_memory: bool) -> Descriptor:
    # All GPUs have the same limits on textures.
    gpu = gpus.find(gpus.DEFAULT)
    if not is_linear_memory:
        texels.shape.check(gpu, is_mipmapped=False)
        return images.sampled([texels], sampler)
    if texels.shape.height or texels.shape.depth or sampler.filter_mode or sampler.is_normalized:
        raise LaunchError("a texture over linear memory has one axis, no filter and no normalised coordinates")
    return images.fetched(gpu, images.Linear(texels.address, texels.format, texels.pitch), sampler)
