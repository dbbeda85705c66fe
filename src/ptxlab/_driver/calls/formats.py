"""The three ways in which the APIs name the format of a texel."""

import ctypes
import itertools

from ptxlab._device.arrays import TexelFormat
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._driver.abi import I32, U32, laid_out
from ptxlab._isa.image.descriptor import Encoding

_CHANNELS = (1, 2, 4)
_PLAIN = {
    0x01: (Encoding.UNSIGNED, 1),
    0x08: (Encoding.SIGNED, 1),
    0x02: (Encoding.UNSIGNED, 2),
    0x09: (Encoding.SIGNED, 2),
    0x03: (Encoding.UNSIGNED, 4),
    0x0A: (Encoding.SIGNED, 4),
    0x10: (Encoding.FLOAT, 2),
    0x20: (Encoding.FLOAT, 4),
}
"""By CUarray_format, in the order of the formats of views."""
_NORMALISED = [TexelFormat(*each) for each in itertools.product((Encoding.UNORM, Encoding.SNORM), (1, 2), _CHANNELS)]
_KINDS = (Encoding.SIGNED, Encoding.UNSIGNED, Encoding.FLOAT)

_OF_VIEWS = [None, *(TexelFormat(*plain, channels) for plain in _PLAIN.values() for channels in _CHANNELS)]
_OF_DRIVER = {
    (number, channels): TexelFormat(*plain, channels) for number, plain in _PLAIN.items() for channels in _CHANNELS
}
_OF_DRIVER |= {(number, format.channels): format for number, format in enumerate(_NORMALISED, 0xC0)}
_DRIVER_NUMBERS = {format: number for (number, _), format in _OF_DRIVER.items()}
_RUNTIME_KINDS = {format: _KINDS.index(format.encoding) for format in _OF_VIEWS if format}
_RUNTIME_KINDS |= {format: kind for kind, format in enumerate(_NORMALISED, 5)}

_PACKED = "block-compressed, packed and planar formats"
_PACKED_OF_DRIVER, _PACKED_OF_RUNTIME = {*range(0x50, 0x5F), *range(0x91, 0xB6)}, {4, *range(17, 46)}
_PACKED_OF_VIEWS = range(len(_OF_VIEWS), 0x23)


@laid_out
class DriverFormat(ctypes.Structure):
    """A CUarray_format, and the number of channels that always follows one."""

    number: U32
    channels: U32

    def read(self) -> TexelFormat:
        if self.number in _PACKED_OF_DRIVER:
            raise unsupported(_PACKED)
        key = self.number, self.channels
        require(key in _OF_DRIVER, note=f"there is no format {self.number:#x} with {self.channels} channels")
        return _OF_DRIVER[key]

    def describe(self, format: TexelFormat) -> None:
        self.number, self.channels = _DRIVER_NUMBERS[format], format.channels


def _bits(format: TexelFormat) -> tuple[int, ...]:
    return tuple(8 * format.channel_bytes if channel < format.channels else 0 for channel in range(4))


@laid_out
class RuntimeFormat(ctypes.Structure):
    """cudaChannelFormatDesc."""

    x: I32
    y: I32
    z: I32
    w: I32
    kind: U32

    def read(self) -> TexelFormat:
        if self.kind in _PACKED_OF_RUNTIME:
            raise unsupported(_PACKED)
        bits = self.x, self.y, self.z, self.w
        for format, kind in _RUNTIME_KINDS.items():
            if kind == self.kind and _bits(format) == bits:
                return format
        note = f"there is no format of kind {self.kind} with bits {bits}: a texel has 1, 2 or 4 channels of one width"
        raise Failure(Status.INVALID_CHANNEL_DESCRIPTOR, note)

    def describe(self, format: TexelFormat) -> None:
        (self.x, self.y, self.z, self.w), self.kind = _bits(format), _RUNTIME_KINDS[format]


def of_view(number: int) -> TexelFormat | None:
    if number in _PACKED_OF_VIEWS:
        raise unsupported(_PACKED)
    require(number < len(_OF_VIEWS))
    return _OF_VIEWS[number]


def view_number(format: TexelFormat | None) -> int:
    return _OF_VIEWS.index(format)
