"""From coordinates to texels, and from texels to a filtered colour, within one mipmap level."""

from collections.abc import Sequence
from typing import NamedTuple

from ptxlab._isa.image import texels
from ptxlab._isa.image.descriptor import Addressing, Image, Level
from ptxlab._isa.image.texels import Colours, limited
from ptxlab._isa.warp import Warp
from ptxlab._lanes.control import Mutable, counting, when
from ptxlab._lanes.formats import SINGLE
from ptxlab._lanes.operations import clamp, minimum, round_to_integer
from ptxlab._lanes.routines import routine
from ptxlab._lanes.values import BOOL, F32, F64, S32, U32, U64, WARP, Value, ballot, constant, select

WEIGHT_BITS = 8
WHOLE = 1 << WEIGHT_BITS
_FAR = 2.0**20
"""Beyond any texture that has float coordinates, and small enough for fixed point."""
_COUNTER_CLOCKWISE = (0b10, 0b11, 0b01, 0b00)
"""The corners in the order of `tld4`. A bit is set for the higher texel along its axis."""


class Point(NamedTuple):
    """Where each lane looks."""

    coordinates: Sequence[Value]
    """Each an f32, or each an s32 that counts texels."""
    offsets: Sequence[Value] | None
    layer: Value | None


class _Span(NamedTuple):
    """Along one axis: the lower of two texels, and the weight of the higher in 256ths."""

    lower: Value
    weight: Value


def _repeats(image: Image, axis: int) -> Value:
    return image.get("addr_mode", axis) <= Addressing.MIRROR


def _span(image: Image, level: Level, axis: int, coordinate: Value, is_linear: Value) -> _Span:
    position = Mutable.of(coordinate)
    with when(_repeats(image, axis)):
        # Dropping whole periods first is exact, and keeps the fraction.
        position.set(coordinate - round_to_integer(coordinate * 0.5, "rz") * 2)
    scale = select(image.has("normalized_coords"), level.sizes[axis].to(F32), 1.0)
    # One bit more than a weight has, to round it by.
    fine = round_to_integer(limited(position.get() * scale, -_FAR, _FAR) * (2 * WHOLE), "rm").to(S32)
    fixed = select(is_linear, (fine + 1 >> 1) - WHOLE // 2, fine >> 1)
    return _Span(fixed >> WEIGHT_BITS, fixed & WHOLE - 1)


def _spans(image: Image, level: Level, point: Point, is_linear: Value) -> list[_Span]:
    spans = [
        _span(image, level, axis, each, is_linear) if each.type == F32 else _Span(each, each & 0)
        for axis, each in enumerate(point.coordinates)
    ]
    if point.offsets is None:
        return spans
    return [_Span(span.lower + offset, span.weight) for span, offset in zip(spans, point.offsets, strict=True)]


def _addressed(image: Image, axis: int, size: Value, index: Value) -> tuple[Value, Value]:
    """The texel that stands for an index, and a bit for each lane that is on the border instead."""
    mode, result = image.get("addr_mode", axis), Mutable.of(clamp(index, 0, size - 1))
    beyond = ballot(result.get() != index)
    with when(_repeats(image, axis) & (beyond != 0)):
        period = select(mode == Addressing.MIRROR, size * 2, size)
        rest = index - round_to_integer(index.to(F64) / period.to(F64), "rm").to(S32) * period
        result.set(minimum(rest, size * 2 - 1 - rest))
    return result.get(), select(mode == Addressing.BORDER, beyond, 0)


@routine
def _read(warp: Warp, image: Image, level: Level, indices: Sequence[Value], layer: Value | None, into: Colours) -> None:
    addresses, outside = level.address, constant(U32, 0)
    for axis, index in enumerate(indices):
        inside, on_border = _addressed(image, axis, level.sizes[axis].signed, index)
        addresses += inside.unsigned.to(U64) * level.strides[axis]
        outside |= on_border
    if layer is not None:
        addresses += layer.to(U64) * level.strides[-1]
    texels.read(warp, image, addresses, outside, into)


def _corner(spans: Sequence[_Span], corner: Value) -> list[Value]:
    return [span.lower + (corner >> axis & 1).signed for axis, span in enumerate(spans)]


def weighted(texel: Value, weight: Value) -> Value:
    """A term of an f64 sum. A texel without weight adds nothing, even if it is infinite."""
    return select(weight == 0, -0.0, texel.view(F32).to(F64) * weight.to(F64))


@routine
def sample(warp: Warp, image: Image, number: Value, point: Point, into: Colours) -> None:
    level, is_linear = image.level(number), image.has("filter_mode") & (point.coordinates[0].type == F32)
    spans, channels = _spans(image, level, point, is_linear), image.get("channels")
    with when(~is_linear):
        _read(warp, image, level, [span.lower for span in spans], point.layer, into)
    if point.coordinates[0].type != F32:
        return
    with when(is_linear):
        sums = Colours.new(F64)
        with counting(channels) as channel:
            sums.set(channel, constant(F64, -0.0))
        with counting(1 << len(spans)) as corner:
            weight = constant(S32, 1).spread(WARP)
            for axis, span in enumerate(spans):
                weight *= select((corner >> axis & 1) != 0, span.weight, WHOLE - span.weight)
            with when(ballot(weight != 0) & warp.active != 0):
                _read(warp, image, level, _corner(spans, corner), point.layer, into)
                with counting(channels) as channel:
                    sums.set(channel, sums.get(channel) + weighted(into.get(channel), weight))
        with counting(channels) as channel:
            into.set(channel, SINGLE.encode(sums.get(channel) * (1 / WHOLE ** len(spans))))


@routine
def gather(warp: Warp, image: Image, point: Point, channel: Value, into: Colours) -> None:
    """One channel of the four texels that a linear filter would blend."""
    level, texel = image.level(0), Colours.new()
    spans = _spans(image, level, point, is_linear=constant(BOOL, 1))
    for place, corner in enumerate(_COUNTER_CLOCKWISE):
        _read(warp, image, level, _corner(spans, constant(U32, corner)), point.layer, texel)
        into.set(place, texel.get(channel))
