"""Surfaces: `suld`, `sust` and `sured`. Each finds an address, and then is an ordinary access to global memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from ptxlab._isa.chapters.atomics import combined
from ptxlab._isa.chapters.images import HANDLE, LAYERED, axes, located
from ptxlab._isa.definition import Form, Op, instruction, traits
from ptxlab._isa.image import texels
from ptxlab._isa.image.descriptor import Encoding, Image, Role, each_image
from ptxlab._isa.image.results import Results
from ptxlab._isa.image.texels import CHANNELS, Colours
from ptxlab._isa.warp import Pointer
from ptxlab._lanes.control import when
from ptxlab._lanes.operations import clamp
from ptxlab._lanes.values import BOOL, U8, U32, U64, WARP, Value, constant, select

_SURFACES = "1d|2d|3d|a1d|a2d"


def _operands(form: Form) -> str:
    data = ("*v" if form.name != "sured" else "") + ("+" if form.types[0].bits < 64 else "")
    return f"d{data}, {located(form, 's32')}" if form.name == "suld" else f"{located(form, 's32')}, b{data}"


def _within(op: Op, name: str, index: Value, count: Value, unit: Value | int = 1) -> tuple[Value, Value]:
    """The nearest valid index, and whether it is the one given. A fault shows both in multiples of `unit`."""
    if "trap" in op:
        problem = f"out-of-bounds surface {'read' if op.name == 'suld' else 'write'}: {name} is"
        op.warp.require(index >= 0, f"{problem} -{{}}", (-index * unit).unsigned, kind="address")
        complaint = f"{problem} {{}}, and must be below {{}}"
        op.warp.require(index < count, complaint, index * unit, count * unit, kind="address")
    return clamp(index, 0, count - 1), index.unsigned < count.unsigned


@contextmanager
def _each_surface(op: Op, handles: Pointer, at: list[Value]) -> Iterator[tuple[Image, Pointer]]:
    """Repeat with the lanes active that reach one surface, and give their addresses."""
    warp, size = op.warp, op.types[0].bits // 8 * op.vector
    with each_image(warp, handles.address, Role.SURFACE) as image:
        is_layered = bool(op.pick(LAYERED))
        complaint = (
            f"the surface has {'no ' if is_layered else ''}layers or faces, so .{op.pick(_SURFACES)} cannot reach it"
        )
        warp.require((image.has("array_size") | image.has("is_cubemap")) == is_layered, complaint)
        level, (x, *others) = image.level(0), at[is_layered:][: axes(op)]
        step = image.texel_bytes if op.satisfies("sust p") else constant(U32, size)
        row_bytes = level.sizes[0] * image.texel_bytes
        if "clamp" in op:
            complaint = "an access of {} bytes cannot be clamped to a row of {}"
            warp.require(step <= row_bytes, complaint, step, row_bytes, kind="address")
        if "b" in op:
            complaint = f"misaligned surface access: x is {{}} bytes, which is not a multiple of {size}"
            warp.require(x & size - 1 == 0, complaint, x.unsigned, kind="address")
            indices = [_within(op, "x, in bytes,", x // size, (row_bytes // step).signed, size)]
        else:
            indices = [_within(op, "x", x, (row_bytes // step).signed)]
        indices += [_within(op, *each) for each in zip("yz", others, (n.signed for n in level.sizes[1:]), strict=False)]
        strides = [step.to(U64), *level.strides[1:]][: len(indices)]
        if is_layered:
            indices.append(_within(op, "the layer", at[0], image.get("layers").signed))
            strides.append(level.strides[-1])
        address, is_inside = level.address, constant(BOOL, 1)
        for (index, is_valid), stride in zip(indices, strides, strict=True):
            address, is_inside = address + index.unsigned.to(U64) * stride, is_inside & is_valid
        pointer = Pointer("global", address.spread(WARP))
        if "zero" in op:
            with warp.each_group(is_inside.to(U32)) as reaches, when(reaches != 0):
                yield image, pointer
        else:
            yield image, pointer


def load(op: Op, image: Pointer, at: list[Value]) -> list[Value]:
    type = op.types[0].lanes_type
    results = Results(op.warp, type, op.vector)
    with _each_surface(op, image, at) as (_, pointer):
        results.add(op.warp.load(pointer, type, op.vector))
    return results.get()


@traits(stores_sources=True)
def store(op: Op, image: Pointer, at: list[Value], b: list[Value]) -> None:
    with _each_surface(op, image, at) as (_, pointer):
        op.warp.store(pointer, op.types[0].lanes_type, b)


@traits(stores_sources=True)
def store_formatted(op: Op, image: Pointer, at: list[Value], b: list[Value]) -> None:
    colours = Colours.new()
    for channel in range(CHANNELS):
        colours.set(channel, b[channel] if channel < len(b) else constant(U32, 0))
    with _each_surface(op, image, at) as (surface, pointer):
        texels.write(op.warp, surface, pointer.address, colours)


@traits(stores_sources=True)
def reduce(op: Op, image: Pointer, at: list[Value], b: Value) -> None:
    operation, type = op.pick("add|min|max|and|or"), op.types[0]

    def combine(old: Value, new: Value, is_signed: Value) -> Value:
        as_signed = combined(operation, type, old.signed, new.signed).view(old.type)
        return select(is_signed != 0, as_signed, combined(operation, type, old, new))

    with _each_surface(op, image, at) as (surface, pointer):
        is_signed = constant(BOOL, type.lanes_type.is_signed)
        if "p" in op:
            op.warp.require(~surface.reads_floats, "sured.p needs a surface of integers")
            is_signed = surface.get("encoding") == Encoding.SIGNED
        op.warp.update(pointer, type.lanes_type, [[b, is_signed.to(U8)]], combine)


for _syntax, _meaning in (
    (f"suld.b.{_SURFACES}.ca|cg|cs|cv?.v2|v4?.b8|b16|b32|b64", load),
    (f"sust.b.{_SURFACES}.wb|cg|cs|wt?.v2|v4?.b8|b16|b32|b64", store),
    ("sust.p.1d|2d|3d.v2|v4?.b32", store_formatted),
    ("sured.b.add.1d|2d|3d.u32|u64|s32", reduce),
    ("sured.b.min|max.1d|2d|3d.u32|s32|u64|s64", reduce),
    ("sured.b.and|or.1d|2d|3d.b32", reduce),
    ("sured.p.add|and|or.1d|2d|3d.b32", reduce),
    ("sured.p.min|max.1d|2d|3d.b32|b64", reduce),
):
    instruction(
        f"{_syntax}.trap|clamp|zero",
        HANDLE,
        {"min|max u64|s64|b64": "8.1 sm_50"},
        never=["v4 b64"],
        operands=_operands,
    )(_meaning)
