"""Between the channels of a texel in memory and the 32-bit values that instructions see."""

from typing import NamedTuple

from ptxlab._isa.image.descriptor import Encoding, Image
from ptxlab._isa.warp import Pointer, Warp
from ptxlab._lanes import elementary
from ptxlab._lanes.control import Mutable, buffer, counting, when
from ptxlab._lanes.formats import HALF
from ptxlab._lanes.memory import Field, blend, load, store
from ptxlab._lanes.operations import clamp, extend, is_nan, low_bits, minimum, round_to_integer
from ptxlab._lanes.routines import routine
from ptxlab._lanes.values import F32, F64, S32, U8, U16, U32, U64, WARP, Mask, Type, Value, select

CHANNELS = 4
ALPHA = 3


class Colours(NamedTuple):
    """Four channels for each lane, in memory, where a loop can index them and a routine can fill them."""

    address: Value
    type: Type = U32

    @classmethod
    def new(cls, type: Type = U32) -> "Colours":
        return cls(buffer(CHANNELS * WARP * type.bytes), type)

    def place(self, channel: Value | int) -> Value:
        return Field(self.address, self.type).at(channel * WARP).address

    def get(self, channel: Value | int) -> Value:
        return load(self.place(channel), self.type, WARP)

    def set(self, channel: Value | int, value: Value) -> None:
        store(self.place(channel), value.spread(WARP))

    def merge(self, channel: Value | int, lanes: Value, value: Value) -> None:
        blend(self.place(channel), Mask(lanes), value.spread(WARP))


def limited(value: Value, lowest: Value | float, highest: Value | float) -> Value:
    """Of a float. NaN counts as 0."""
    value = select(is_nan(value), 0.0, value)
    value = select(value < lowest, lowest, value)
    return select(value > highest, highest, value)


def _decoded(image: Image, raw: Value) -> Value:
    encoding, bits = image.get("encoding"), image.get("channel_bytes") * 8
    result = Mutable.of(raw)
    with when(encoding == Encoding.SIGNED):
        result.set(extend(raw.signed, bits).unsigned)
    with when((encoding == Encoding.FLOAT) & (bits == 16)):
        result.set(HALF.decode(raw).unsigned)
    with when(encoding == Encoding.UNORM):
        result.set((raw.signed.to(F32) / low_bits(U32, bits).to(F32)).unsigned)
    with when(encoding == Encoding.SNORM):
        fraction = extend(raw.signed, bits).to(F32) / low_bits(U32, bits - 1).to(F32)
        result.set(select(fraction < -1, -1.0, fraction).unsigned)
    return result.get()


def _encoded(image: Image, value: Value) -> Value:
    """What does not fit saturates."""
    encoding, bits = image.get("encoding"), image.get("channel_bytes") * 8
    result, highest = Mutable.of(value), low_bits(U32, bits)
    with when(encoding == Encoding.UNSIGNED):
        result.set(minimum(value, highest))
    with when(encoding == Encoding.SIGNED):
        result.set(clamp(value.signed, ~(highest >> 1).signed, (highest >> 1).signed).unsigned)
    with when((encoding == Encoding.FLOAT) & (bits == 16)):
        result.set(HALF.encode(value.view(F32)).to(U32))
    with when(encoding >= Encoding.UNORM):
        is_signed = (encoding == Encoding.SNORM).to(U32)
        scaled = limited(value.view(F32), -is_signed.to(F32), 1.0) * (highest >> is_signed).to(F32)
        result.set(round_to_integer(scaled, "rn").to(S32).unsigned)
    return result.get()


def _linearise(place: Value) -> None:
    """From sRGB, for each lane."""
    with counting(WARP) as lane:
        field = Field(place, F32).at(lane)
        level = field.get().to(F64)
        curved = elementary.exp2(elementary.log2((level + 0.055) / 1.055) * 2.4)
        field.set(select(level <= 0.04045, level / 12.92, curved).to(F32))


@routine
def read(warp: Warp, image: Image, addresses: Value, outside: Value, into: Colours) -> None:
    """The channels that the image has. Lanes with a bit in `outside` get the border's colour."""
    width, raw = image.get("channel_bytes"), Mutable(U32, WARP)
    with counting(image.get("channels")) as channel:
        pointer = Pointer("global", addresses + (channel * width).to(U64))
        for type in (U8, U16, U32):
            with when(width == type.bytes):
                raw.set(warp.load(pointer, type, 1)[0].to(U32))
        into.set(channel, _decoded(image, raw.get()))
        with when(image.has("is_srgb") & (channel != ALPHA)):
            _linearise(into.place(channel))
        with when(outside != 0):
            into.merge(channel, outside, image.get("border", channel))


@routine
def write(warp: Warp, image: Image, addresses: Value, colours: Colours) -> None:
    width = image.get("channel_bytes")
    with counting(image.get("channels")) as channel:
        pointer = Pointer("global", addresses + (channel * width).to(U64))
        bits = _encoded(image, colours.get(channel))
        for type in (U8, U16, U32):
            with when(width == type.bytes):
                warp.store(pointer, type, [bits.to(type)])
