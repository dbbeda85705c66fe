"""Textures: `tex`, `tld4`, and the queries, which surfaces share."""

import functools
from collections.abc import Sequence

from ptxlab._isa.definition import Form, Op, instruction, only_if, traits
from ptxlab._isa.image import filtering, mipmaps
from ptxlab._isa.image.cubemaps import Projection
from ptxlab._isa.image.descriptor import FACES, Image, Role, each_image, image_at, is_in_table
from ptxlab._isa.image.filtering import Point
from ptxlab._isa.image.results import Results
from ptxlab._isa.image.texels import ALPHA, CHANNELS, Colours
from ptxlab._isa.warp import Pointer
from ptxlab._lanes.control import when
from ptxlab._lanes.formats import HALF, SINGLE
from ptxlab._lanes.operations import clamp, join, minimum
from ptxlab._lanes.values import BOOL, F32, U32, WARP, Value, constant, select

_COORDINATES = {"1d": 1, "2d": 2, "3d": 4, "a1d": 2, "a2d": 4, "cube": 4, "acube": 4, "2dms": 4, "a2dms": 4}
_OFFSETS = {"1d": 1, "a1d": 1, "3d": 4, "cube": 4, "acube": 4}
_GEOMETRY = "|".join(_COORDINATES)
LAYERED = "a1d|a2d|acube"
_AXES = {"1d": 1, "a1d": 1, "2d": 2, "a2d": 2}
HANDLE = "3.1 sm_20"
"""Of an image in a register, which is how every compiler passes one today."""


def located(form: Form, type: str) -> str:
    return f"[image:handle,at:{type}*{_COORDINATES[form.pick(_GEOMETRY)]}]"


def _fetch(form: Form, extras: str, is_sparse: bool) -> str:
    count = _OFFSETS.get(form.pick(_GEOMETRY), 2)
    operands = ["d*v" + ("|p:pred" if is_sparse else ""), located(form, "2"), *only_if("level" in form, "level:2")]
    operands += only_if("grad" in form, f"across:f32*{count}", f"down:f32*{count}")
    return ", ".join(
        operands + only_if("offsets" in extras, f"offsets:s32*{count}") + only_if("depth" in extras, "reference:f32")
    )


_FLOORS = {
    "2dms|a2dms": "3.2 sm_30",
    "f16|f16x2": "4.2 sm_53",
    "grad cube|acube": "4.3",
    "tld4 !2d": "4.3 sm_30",
}
_CONFLICTS = ["v4 f16x2", "v2 !f16x2", "2dms|a2dms level|grad"]
_UNSUITED = {"offsets": "cube|acube", "depth": "3d|2dms|a2dms"}


def _has_suitable_coordinates(form: Form, extras: str) -> bool:
    needs_float = form.pick("cube|acube") or "depth" in extras
    return not (form.pick("2dms|a2dms") if form.types[1].is_float else needs_float)


def axes(form: Form) -> int:
    return _AXES.get(form.pick(_GEOMETRY), 3)


def _floats(op: Op, bits: Sequence[Value]) -> list[Value]:
    return [each.view(F32).spread(WARP) for each in bits[: axes(op)]]


def _check_shape(op: Op, image: Image) -> None:
    for field, words, what in (("is_cubemap", "cube|acube", "a cubemap"), ("array_size", LAYERED, "layered")):
        is_wanted = bool(op.pick(words))
        complaint = f"the texture is {'not ' if is_wanted else ''}{what}, so .{op.pick(_GEOMETRY)} cannot read it"
        op.warp.require(image.has(field) == is_wanted, complaint)
    if "1d" not in op or op.types[1].is_float:
        complaint = "a texture over linear memory takes one integer coordinate, as tex1Dfetch gives it"
        op.warp.require(~image.has("is_linear_memory"), complaint)
    if op.satisfies("f16|f16x2"):
        op.warp.require(image.reads_floats, "the texture is read as integers, so it has no half-precision result")


def _point(op: Op, image: Image, at: list[Value], offsets: list[Value] | None) -> tuple[Point, Projection | None]:
    _check_shape(op, image)
    layer, projection = None, None
    if op.pick(LAYERED):
        layer, at = minimum(at[0].unsigned, image.get("array_size") - 1).spread(WARP), at[1:]
    coordinates = _floats(op, at) if op.types[1].is_float else [each.spread(WARP) for each in at[: axes(op)]]
    if op.pick("cube|acube"):
        projection = Projection(coordinates)
        coordinates, layer = projection.coordinates, projection.face + (0 if layer is None else layer * FACES)
    if offsets is not None:
        offsets = [each.spread(WARP) for each in offsets[: axes(op)]]
        for offset in offsets:
            op.warp.require((offset >= -8) & (offset <= 7), "a texel offset must be from -8 to 7")
    return Point(coordinates, offsets, layer), projection


def _or_absent(image: Image, channel: int, value: Value) -> Value:
    """A channel that the format lacks is 0, or 1 for alpha."""
    absent = select(image.reads_floats, constant(U32, SINGLE.one), 1) if channel == ALPHA else 0
    return select(image.get("channels") > channel, value, absent)


def _delivered(op: Op, values: list[Value]) -> list[Value] | tuple[list[Value], Value]:
    if op.satisfies("f16|f16x2"):
        values = [HALF.encode(each.view(F32)) for each in values]
    if "f16x2" in op:
        values = [join(values[:2]), join(values[2:])]
    # No array is sparse, so every texel is resident.
    return (values, constant(BOOL, 1)) if op.parameters[0].second else values


def fetch(
    op: Op,
    image: Pointer,
    at: list[Value],
    level: Value | None = None,
    across: Sequence[Value] = (),
    down: Sequence[Value] = (),
    offsets: list[Value] | None = None,
) -> list[Value] | tuple[list[Value], Value]:
    warp, colours, results = op.warp, Colours.new(), Results(op.warp, U32, CHANNELS)
    with each_image(warp, image.address, Role.TEXTURE) as texture:
        point, projection = _point(op, texture, at, offsets)
        if "grad" in op:
            warp.require(~texture.has("is_anisotropic"), "anisotropic filtering is not supported", kind="unsupported")
            slopes = [_floats(op, each) for each in (across, down)]
            level = mipmaps.level_of_slopes(texture, [*map(projection.slope, slopes)] if projection else slopes)
        elif level is not None and op.types[1].is_float:
            level = level.view(F32)
        if level is None:
            filtering.sample(warp, texture, constant(U32, 0), point, colours)
        else:
            mipmaps.sample_at(warp, texture, level.spread(WARP), point, colours)
        results.add([_or_absent(texture, channel, colours.get(channel)) for channel in range(CHANNELS)])
    return _delivered(op, results.get())


def gather(
    op: Op, image: Pointer, at: list[Value], offsets: list[Value] | None = None
) -> list[Value] | tuple[list[Value], Value]:
    channel, corners, results = "rgba".index(op.pick("r|g|b|a")), Colours.new(), Results(op.warp, U32, 4)
    with each_image(op.warp, image.address, Role.TEXTURE) as texture:
        point, _ = _point(op, texture, at, offsets)
        filtering.gather(op.warp, texture, point, minimum(texture.get("channels") - 1, channel), corners)
        results.add([_or_absent(texture, channel, corners.get(corner)) for corner in range(4)])
    return _delivered(op, results.get())


_MULTISAMPLED = {"2dms|a2dms": "no CUDA call makes a multisampled texture"}
_COMPARED = {"": "no CUDA call sets the comparison that a depth texture makes"}
for _syntax, _meaning in (
    (f"tex.base|level|grad?.{_GEOMETRY}.v2|v4.u32|s32|f16|f32|f16x2.s32|f32", fetch),
    ("tld4.r|g|b|a.2d|a2d|cube|acube.v4.u32|s32|f32.f32", gather),
):
    for _extras in ("", "offsets", "depth", "offsets depth"):
        for _is_sparse in (False, True):
            instruction(
                _syntax,
                "7.1 sm_60" if _is_sparse else "4.3 sm_30" if _extras else HANDLE,
                _FLOORS,
                never=[*_CONFLICTS, *(_UNSUITED[extra] for extra in _extras.split())],
                when=functools.partial(_has_suitable_coordinates, extras=_extras),
                operands=functools.partial(_fetch, extras=_extras, is_sparse=_is_sparse),
                refused=_COMPARED if "depth" in _extras else _MULTISAMPLED,
            )(_meaning)

_SIZES = ("width", "height", "depth")
_QUERIES = "width|height|depth|channel_data_type|channel_order|array_size"
_QUERY_FLOORS = {"array_size|num_mipmap_levels": "4.1", "num_samples": "4.1 sm_30", "memory_layout": "4.2"}
_SAMPLING = "normalized_coords|num_mipmap_levels|num_samples|filter_mode|addr_mode_0|addr_mode_1|addr_mode_2"


def _attribute(image: Image, name: str, level: Value | None) -> Value:
    if name in _SIZES:
        return image.size(_SIZES.index(name), 0 if level is None else clamp(level, 0, image.last_level.signed))
    if name.startswith("addr_mode"):
        return image.get("addr_mode", int(name[-1]))
    # Nothing is multisampled, and a surface is always over an array.
    return constant(U32, 0) if name in ("num_samples", "memory_layout") else image.get(name)


@instruction(f"suq.{_QUERIES}|memory_layout.b32 d, [image:handle]", HANDLE, _QUERY_FLOORS)
@instruction("txq.level.width|height|depth.b32 d, [image:handle], level:s32", "4.3 sm_30")
@instruction(f"txq.{_QUERIES}|{_SAMPLING}.b32 d, [image:handle]", HANDLE, _QUERY_FLOORS)
def query(op: Op, image: Pointer, level: Value | None = None) -> Value:
    results = Results(op.warp, U32, 1)
    with each_image(op.warp, image.address, Role.TEXTURE if op.name == "txq" else Role.SURFACE) as found:
        results.add([_attribute(found, op.words[-2], level)])
    return results.get()[0]


@instruction("istypep.texref|samplerref|surfref p:pred, a:u64&", "4.0 sm_30")
@traits(is_opaque=True)
def is_of_type(op: Op, a: Value) -> Value:
    if "samplerref" in op:
        return constant(BOOL, 0)
    roles = Results(op.warp, U32, 1)
    with op.warp.each_group(a) as handle, when(is_in_table(handle)):
        roles.add([image_at(op.warp, handle).get("role")])
    return roles.get()[0] == (Role.TEXTURE if "texref" in op else Role.SURFACE)
