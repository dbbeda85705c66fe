"""`mma`: a matrix product in the registers of one warp."""

from collections.abc import Sequence
from typing import Any

from ptxlab._isa.definition import Form, Op, instruction, only_if, traits, varies_by_gpu
from ptxlab._isa.floors import BLACKWELL
from ptxlab._isa.matrix import fragments, numerics, tiles
from ptxlab._isa.matrix.fragments import Place, fragment, shape_of
from ptxlab._isa.matrix.numerics import Factor, Product, Sums
from ptxlab._isa.matrix.tiles import ROWS, Tile, TileElement
from ptxlab._isa.types import DataType
from ptxlab._lanes.control import buffer
from ptxlab._lanes.memory import Field
from ptxlab._lanes.values import U32, U64, Mask, Value, constant, select

FP8, _NARROW = "e4m3|e5m2", "e4m3|e5m2|e3m2|e2m3|e2m1"
INT8, INT4 = "s8|u8", "s4|u4"
_POSITIVE = constant(U32, 0)


def _container_bits(form: Form, type: DataType) -> int:
    return 8 if form.pick("kind::f8f6f4|kind::mxf8f6f4") else type.bits


def _scales(op: Op, word: Value, ids: Sequence[Value], is_a: bool) -> Tile:
    count = 4 if "scale_vec::4X" in op else 1 if "kind::mxf8f6f4" in op else 2
    byte, thread = (each.lane(0).to(U32) for each in ids)
    word = fragments.from_quads(word, thread * (1 + is_a), lambda row: row % 8 * 4 + (row // 8 if is_a else 0))
    tile = Tile.new(count)
    for index in range(count):
        tile.words(index).set(word >> (byte + index) * 8)
    tiles.decode(tile, TileElement(op.types[4].name, 32), count, _POSITIVE)
    return tile


def multiply_fragments(
    op: Op, types: Sequence[DataType], a: list[Value], b: list[Value], c: list[Value], **extras: Any
) -> list[Value]:
    """`types` are those of D, A, B and C."""
    (m, n, k), is_sparse, bits = shape_of(op), "metadata" in extras, _container_bits(op, types[1])
    unit = numerics.unit_of(op.sm, TileElement(types[1].name, bits), op.name, "block_scale" in op)
    factors, cell = [], U64 if bits == 64 else U32
    for is_a, given, type, rows, kept in ((True, a, types[1], m, k >> is_sparse), (False, b, types[2], n, k)):
        element, tile = TileElement(type.name, bits, unit.is_emulated), Tile.new(k, 2)
        place = (fragments.of_a if is_a else fragments.of_b)(rows, kept // element.per_word)
        _fill(tile, given, place, bits)
        for index in range(-(-rows // ROWS)) if 1 < bits < 64 else ():
            tiles.decode(tile.sibling(index), element, kept, _POSITIVE)
        if is_a and is_sparse:
            fragments.read_metadata(tile, bits, extras["metadata"], extras["selector"])
            tiles.spread_out(tile, element)
        name = "a" if is_a else "b"
        scales = _scales(op, extras[f"scale_{name}"], extras[f"ids_{name}"], is_a) if "block_scale" in op else None
        factors.append(Factor(tile, scales))
    cells, parts = Field(buffer(2 * ROWS * n * cell.bytes), cell), fragments.elements(c, types[3].name)

    def column(tile: int, index: int) -> Field:
        return cells.at((tile * n + index) * ROWS)

    fragments.lay_out(parts, fragments.of_sums(m), column)
    product = Product(unit, types[0].name, types[3].name, is_sparse, "satfinite" in op)
    for down, across in ((down, across) for down in range(-(-m // ROWS)) for across in range(-(-n // ROWS))):
        left, right = (
            each._replace(tile=each.tile.sibling(at)) for each, at in zip(factors, (down, across), strict=True)
        )
        sums = Sums(column(down, across * ROWS).address, constant(U32, min(n, ROWS)))
        if bits == 1:
            numerics.count_bits(op.pick("and|xor"), left.tile, right.tile, sums)
        elif bits == 64:
            numerics.add_doubles(op.rounding, left.tile, right.tile, sums)
        else:
            numerics.accumulate(product, left, right, sums)
    return fragments.registers(fragments.collect(len(parts), fragments.of_sums(m), column), types[0].name)


def _fill(tile: Tile, given: list[Value], place: Place, bits: int) -> None:
    fragments.lay_out(
        given, place, lambda at, k: tile.sibling(at).doubles(k) if bits == 64 else tile.sibling(at).words(k)
    )


def _quad_place(layout: str) -> Place:
    """The four products of `m8n8k4` as 32 rows. Lanes 0 to 3 and 16 to 19 hold the first."""

    def place(lane: int, index: int) -> tuple[int, int]:
        row, column = {
            "along": (lane & 3, index),
            "across": (index, lane & 3),
            "f16": (lane & 3, index),
            "f32": ((lane & 1) + (index & 2), (index & 5) + (lane & 2)),
        }[layout]
        return (lane >> 2 & 3) * 8 + (lane >> 4) * 4 + row, column

    return place


def _multiply_by_quads(op: Op, a: list[Value], b: list[Value], c: list[Value]) -> list[Value]:
    """Each pair of products shares its tiles, and keeps two quarters of the result."""
    (d_type, _, _, c_type), element = (type.name for type in op.types), TileElement("f16", 32)
    layouts, factors = [word for word in op.words if word in ("row", "col")], [Tile.new(4, 2), Tile.new(4, 2)]
    for tile, given, is_along in zip(factors, (a, b), (layouts[0] == "row", layouts[1] == "col"), strict=True):
        _fill(tile, fragments.elements(given, "f16"), _quad_place("along" if is_along else "across"), 16)
    cells = Field(buffer(2 * 4 * ROWS * ROWS), U32)

    def column(pair: int, index: int) -> Field:
        return cells.at((pair * ROWS + index) * ROWS)

    fragments.lay_out(fragments.elements(c, c_type), _quad_place(c_type), column)
    product = Product(numerics.unit_of(op.sm, TileElement("f16", 16), "mma"), d_type, c_type)
    for pair in range(2):
        for index in range(8):
            column(pair, 8 + index).set(column(pair, index).get(ROWS))
        for tile in factors:
            tiles.decode(tile.sibling(pair), element, 4, _POSITIVE)
        left, right = (tile.sibling(pair) for tile in factors)
        sums = Sums(column(pair, 0).address, constant(U32, ROWS))
        if op.sm < 80:
            numerics.accumulate(product, Factor(left), Factor(right), sums)
        else:
            # Later tensor cores lack this shape.
            numerics.add_singles(d_type, c_type, left, right, sums)
        for index in range(8):
            halves = (column(pair, index + offset).get(ROWS) for offset in (0, 8))
            column(pair, index).set(select(Mask(constant(U32, 0xFF), ROWS), *halves))
    return fragments.registers(fragments.collect(8, _quad_place(d_type), column), d_type)


@traits(addend="c")
@varies_by_gpu
def multiply(op: Op, a: list[Value], b: list[Value], c: list[Value], **extras: Any) -> list[Value]:
    op.warp.gather()
    if op.satisfies("m8n8k4 f16"):
        return _multiply_by_quads(op, a, b, c)
    return multiply_fragments(op, op.types, a, b, c, **extras)


def _mma_operands(form: Form) -> str:
    (m, n, k), (d, a, b, c, *_) = shape_of(form), form.types
    is_sparse, bits = bool(form.pick(_SPARSE)), _container_bits(form, a)
    # With this shape a warp does four products.
    copies = 4 if form.satisfies("m8n8k4 f16") else 1
    is_lax = is_sparse and (a.bits > 8 or not a.is_float)
    operands = [
        fragment("d", d, copies * m * n),
        fragment("a", a, copies * m * k // (1 + is_sparse), bits, is_lax),
        fragment("b", b, copies * k * n, bits, is_lax),
        fragment("c", c, copies * m * n),
    ]
    choices = 512 // (k * bits) * 2 if a.name in ("f16", "bf16", "tf32") else 512 // (k * bits)
    operands += only_if(is_sparse, "metadata:b32!", f"selector:u32#=0-{choices - 1}")
    return ", ".join(operands + only_if("block_scale" in form, "scale_a:b32!, ids_a:u16*2, scale_b:b32!, ids_b:u16*2"))


def _mma(syntax: str, floor: str, higher: dict[str, str] | None = None, never: tuple[str, ...] = ()) -> None:
    instruction(f"mma.{syntax}", floor, higher, never=never, operands=_mma_operands)(multiply)


_SPARSE = "sp|sp::ordered_metadata"
_DENSE = "sync.aligned.{}.row.col"
_SPARSE_FLOORS = {"sp::ordered_metadata": "8.5"}
_NEWER = "8.7 sm_120f"
_FP8_KIND = f"8.6 {BLACKWELL} ({_NEWER})"
_KIND_FLOORS = {"f16": "8.7", "sp::ordered_metadata f16": _NEWER, "e3m2|e2m3|e2m1": _NEWER}
_SCALES = ("scale_vec::2X ue4m3",)
for _d, _c in (("f16", "f16"), ("f32", "f16"), ("f32", "f32")):
    _mma(f"sync.aligned.m8n8k4.row|col.row|col.{_d}.f16.f16.{_c}", "6.4 sm_70")
for _sum in ("f16", "f32"):
    _mma(f"{_DENSE.format('m16n8k8|m16n8k16')}.{_sum}.f16.f16.{_sum}", "6.5 sm_75", {"m16n8k16": "7.0 sm_80"})
    _mma(f"{_DENSE.format('m16n8k16|m16n8k32')}.{_sum}.{FP8}.{FP8}.{_sum}", "8.4 sm_89", {"m16n8k16|f16": "8.7"})
    _mma(f"{_DENSE.format('m16n8k32')}.kind::f8f6f4.{_sum}.{_NARROW}.{_NARROW}.{_sum}", _FP8_KIND, _KIND_FLOORS)
    _mma(f"{_SPARSE}.{_DENSE.format('m16n8k16|m16n8k32')}.{_sum}.f16.f16.{_sum}", "7.1 sm_80", _SPARSE_FLOORS)
    _mma(
        f"sp::ordered_metadata.{_DENSE.format('m16n8k64')}.kind::f8f6f4.{_sum}.{_NARROW}.{_NARROW}.{_sum}",
        _FP8_KIND,
        _KIND_FLOORS,
    )
_mma(f"{_DENSE.format('m16n8k8|m16n8k16')}.f32.bf16.bf16.f32", "7.0 sm_80")
_mma(f"{_DENSE.format('m16n8k4|m16n8k8')}.f32.tf32.tf32.f32", "7.0 sm_80")
_mma(
    f"{_DENSE.format('m8n8k4|m16n8k4|m16n8k8|m16n8k16')}.rn|rz|rm|rp?.f64.f64.f64.f64",
    "7.0 sm_80",
    {"!m8n8k4": "7.8 sm_90"},
)
_mma(
    f"{_DENSE.format('m8n8k16|m16n8k16|m16n8k32')}.satfinite?.s32.{INT8}.{INT8}.s32",
    "6.5 sm_75",
    {"!m8n8k16": "7.0 sm_80"},
)
_mma(
    f"{_DENSE.format('m8n8k32|m16n8k32|m16n8k64')}.satfinite?.s32.{INT4}.{INT4}.s32",
    "6.5 sm_75",
    {"!m8n8k32": "7.0 sm_80"},
)
_mma(
    f"{_DENSE.format('m8n8k128|m16n8k128|m16n8k256')}.s32.b1.b1.s32.xor|and.popc",
    "7.0 sm_75",
    {"!m8n8k128": "7.0 sm_80", "and": "7.1 sm_80"},
)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k16|m16n8k32')}.f32.bf16.bf16.f32", "7.1 sm_80", _SPARSE_FLOORS)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k8|m16n8k16')}.f32.tf32.tf32.f32", "7.1 sm_80", _SPARSE_FLOORS)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k64')}.f32.{FP8}.{FP8}.f32", "8.4 sm_89", _SPARSE_FLOORS)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k32|m16n8k64')}.satfinite?.s32.{INT8}.{INT8}.s32", "7.1 sm_80", _SPARSE_FLOORS)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k64|m16n8k128')}.satfinite?.s32.{INT4}.{INT4}.s32", "7.1 sm_80", _SPARSE_FLOORS)
for _prefix, _k, _four_bits in (("", 32, _NEWER), ("sp::ordered_metadata.", 64, "8.7 sm_120a sm_121a")):
    _bytes, _nibbles = (_prefix + _DENSE.format(f"m16n8k{k}") for k in (_k, 2 * _k))
    _mma(f"{_bytes}.kind::mxf8f6f4.block_scale.scale_vec::1X?.f32.{_NARROW}.{_NARROW}.f32.ue8m0", _NEWER)
    _mma(f"{_nibbles}.kind::mxf4.block_scale.scale_vec::2X?.f32.e2m1.e2m1.f32.ue8m0", _four_bits)
    _syntax = f"{_nibbles}.kind::mxf4nvf4.block_scale.scale_vec::2X|scale_vec::4X.f32.e2m1.e2m1.f32.ue8m0|ue4m3"
    _mma(_syntax, _four_bits, {"scale_vec::4X ue8m0": "9.1"}, _SCALES)
