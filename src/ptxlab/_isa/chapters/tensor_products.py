"""`tcgen05.mma`. One thread issues a product for a block or a pair, and a descriptor gives its shape and types."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ptxlab._isa.chapters.tensor_memory import EXACT, GROUP, LANES, blocks_of, cells, first_block, shift_down
from ptxlab._isa.definition import Form, Op, instruction, only_if, per_thread, traits
from ptxlab._isa.floors import DATA_CENTRE, ONLY_RUBIN, RUBIN
from ptxlab._isa.matrix import numerics, tiles
from ptxlab._isa.matrix.descriptors import layout_of, read_tile
from ptxlab._isa.matrix.numerics import Factor, Product, Sums
from ptxlab._isa.matrix.tiles import ROWS, Tile, TileElement
from ptxlab._isa.warp import Pointer, Warp
from ptxlab._lanes.control import buffer, counting, when
from ptxlab._lanes.formats import FORMATS
from ptxlab._lanes.memory import Field
from ptxlab._lanes.operations import maximum, minimum, pick
from ptxlab._lanes.values import BOOL, F32, U32, Mask, Value, constant, per_lane, select

_NARROW = {0: "e4m3", 1: "e5m2", 3: "e2m3", 4: "e3m2", 5: "e2m1"}
_ELEMENTS = {
    "f16": (16, {0: "f16", 1: "bf16"}),
    "tf32": (32, {2: "tf32"}),
    "i8": (8, {0: "u8", 1: "s8"}),
    "f8f6f4": (8, _NARROW),
    "mxf8f6f4": (8, _NARROW),
    "mxf4": (4, {1: "e2m1"}),
    "mxf4nvf4": (4, {1: "e2m1"}),
}
"""For each kind, the bits of an element and the descriptor's codes of its types."""
_SUMS = {"f16": {0: "f16", 1: "f32"}, "f8f6f4": {0: "f16", 1: "f32"}, "tf32": {1: "f32"}, "i8": {2: "s32"}}
_WORDS = 8
"""Of K in a row of A."""
_ROW = per_lane(U32, range(ROWS))


class _IssuedProduct(NamedTuple):
    kind: str
    blocks: int
    is_stationary: bool
    scale_count: int
    descriptor: Value
    d: Value
    a: Value | Pointer
    b: Value
    accumulates: Value
    metadata: Pointer | None
    scale_a: Pointer | None
    scale_b: Pointer | None
    disabled: list[Value] | None
    scale: Value | None
    zeroed: Value | None

    def bits(self, first: int, count: int = 1) -> Value:
        return self.descriptor >> first & (1 << count) - 1

    @property
    def rows(self) -> Value:
        """In each block."""
        return (self.bits(27, 2) << 7 if self.scale_count else self.bits(24, 5) << 4) // self.blocks

    @property
    def columns(self) -> Value:
        return self.bits(17, 6) << 3

    @property
    def folds(self) -> Value:
        """With fewer than 128 rows, so many parts of N may lie in different lanes."""
        return (
            LANES // self.rows if self.is_stationary or (self.blocks == 2 and not self.metadata) else constant(U32, 1)
        )

    @property
    def element_bits(self) -> int:
        return _ELEMENTS[self.kind][0]

    @property
    def depth(self) -> int:
        return _WORDS * 32 // self.element_bits << bool(self.metadata)

    def lanes(self, row: Value) -> Value:
        """The offset of an address for 16 rows. 64 that are not folded take half of each warp's lanes."""
        return row * (LANES // (self.rows * self.folds)) << 16

    def check(self, warp: Warp) -> None:
        rows, n, codes = self.rows, self.columns, _ELEMENTS[self.kind][1]
        has_shape = (rows == LANES) | (rows == 64) | ((rows == 32) & self.is_stationary)
        warp.require(
            has_shape & (n != 0) & (n <= 256), "there is no product with M = {} and N = {}", rows * self.blocks, n
        )
        warp.require(
            n % (8 * maximum(self.folds, self.blocks)) == 0, "with M = {}, N cannot be {}", rows * self.blocks, n
        )
        is_valid = self.bits(2) == bool(self.metadata)
        typed = [(7, 3, codes), (10, 3, codes), *([(4, 2, _SUMS[self.kind])] if self.kind in _SUMS else [])]
        for first, count, names in typed:
            is_valid &= (constant(U32, sum(1 << code for code in names)) >> self.bits(first, count) & 1) != 0
        if self.element_bits == 4:
            is_valid &= self.bits(15, 2) == 0
            warp.require(self.bits(31) == 0, "products with K = 96 are not supported", kind="unsupported")
        complaint = f"the types, sparsity or transposes of the descriptor {{:#010x}} do not suit .kind::{self.kind}"
        warp.require(is_valid, complaint, self.descriptor)
        if self.zeroed is not None:
            is_plain = (self.zeroed >> 56 == 0) | (self.bits(16) == 0)
            warp.require(is_plain, "a shift of a transposed B is not supported", kind="unsupported")
        for descriptor in (each for each in (self.a, self.b) if isinstance(each, Value)):
            layout_of(warp, descriptor, self.d, is_blackwell=True)


def _each_element(product: _IssuedProduct, at: int) -> Iterator[TileElement]:
    """The caller's code runs for the one that the descriptor names."""
    bits, names = _ELEMENTS[product.kind]
    for code, name in names.items():
        with when(product.bits(at, 3) == code):
            yield TileElement(name, bits)


def _read_scales(
    warp: Warp, product: _IssuedProduct, rank: Value, is_a: bool, first: Value, rows: Value, tile: Tile
) -> None:
    """Those of 32 rows share a column, and the descriptor names the first byte."""
    address, byte = (product.scale_a, product.bits(29, 2)) if is_a else (product.scale_b, product.bits(4, 2))
    assert address is not None
    with counting(rows) as row:
        word = cells(warp, rank, address.address + (((first + row) & 31) << 16) + (first + row >> 5), 1, 1).get()
        for index in range(product.scale_count):
            tile.words(index).at(row).set(word >> (byte + index) * 8)
    for code, name in enumerate(("ue4m3", "ue8m0")):
        with when(product.bits(23) == code):
            tiles.decode(tile, TileElement(name, 32), product.scale_count, constant(U32, 0))


def _read_metadata(warp: Warp, product: _IssuedProduct, rank: Value, address: Value, tile: Tile) -> None:
    if product.element_bits < 16:
        corner = cells(warp, rank, address, ROWS, 2)
        for half in range(2):
            tile.metadata(half).set(corner.at(half * LANES).get(ROWS))
        return
    # As for `mma`, a word has half of K for two rows.
    word = cells(warp, rank, address + product.bits(0), ROWS, 1).get(ROWS)
    low, high = (
        pick([word & 0xFFFF, word >> 16], [(row // 8, row % 8 + half) for row in range(ROWS)]) for half in (0, 8)
    )
    tile.metadata(0).set(low | high << 16)


def _read_a(warp: Warp, product: _IssuedProduct, rank: Value, row: Value, factor: Factor) -> None:
    tile, rows = factor.tile, constant(U32, ROWS)
    if isinstance(product.a, Pointer):
        corner = cells(warp, rank, product.a.address + product.lanes(row), ROWS, _WORDS)
        for index in range(_WORDS):
            tile.words(index).set(corner.at(index * LANES).get(ROWS))
    if product.metadata:
        _read_metadata(warp, product, rank, product.metadata.address + product.lanes(row), tile)
    for element in _each_element(product, 7):
        if isinstance(product.a, Value):
            layout = layout_of(warp, product.a, rank, is_blackwell=True)
            read_tile(warp, layout, element, _WORDS, row, rows, product.bits(15) != 0, tile)
        tiles.decode(tile, element, _WORDS * element.per_word, product.bits(13) << 31)
        if product.metadata:
            tiles.spread_out(tile, element)
    if factor.scales:
        _read_scales(warp, product, rank, True, row, rows, factor.scales)


def _is_zeroed(descriptor: Value, part: Value, column: Value) -> Value:
    """Runs of zeroed and of used columns alternate."""
    skipped, starts_zeroed = (descriptor >> part * 8).to(U32) & 0xFF, (descriptor >> part + 32 & 1) != 0
    zeroed, used = (((descriptor >> at).to(U32) & 0xFF) + 1 for at in (40, 48))
    place = (column + _ROW + skipped + select(starts_zeroed, 0, zeroed)) % (zeroed + used)
    return (place < zeroed) & ((descriptor >> 39 & 1) != 0)


def _read_b(warp: Warp, product: _IssuedProduct, even: Value, column: Value, count: Value, factor: Factor) -> None:
    """Each block of a pair holds half of the columns."""
    share, words = product.columns // product.blocks, product.depth * product.element_bits // 32
    layout, first = layout_of(warp, product.b, even + column // share, is_blackwell=True), column % share
    if product.zeroed is not None:
        first += (product.zeroed >> 56).to(U32) & 63
    for element in _each_element(product, 10):
        read_tile(warp, layout, element, words, first, count, product.bits(16) != 0, factor.tile)
        if product.zeroed is not None:
            width = product.columns // product.folds
            is_zeroed = _is_zeroed(product.zeroed, column // width, column % width)
            with counting(words) as index:
                factor.tile.words(index).set(select(is_zeroed, 0, factor.tile.words(index).get(ROWS)))
        tiles.decode(factor.tile, element, product.depth, product.bits(14) << 31)
    if factor.scales:
        _read_scales(warp, product, even, False, column, count, factor.scales)


def _add(product: _IssuedProduct, a: Factor, b: Factor, corner: Field, count: Value, is_kept: Value) -> None:
    sums = Sums(buffer(4 * ROWS * ROWS), count)
    unit = numerics.unit_of(100, TileElement("", product.element_bits), "tcgen05")
    choices = [(product.bits(4, 2) == code, name, False) for code, name in _SUMS.get(product.kind, {}).items()]
    if product.kind == "i8":
        choices = [(product.bits(3) == saturates, "s32", saturates) for saturates in (False, True)]
    for is_chosen, name, saturates in choices or [(constant(BOOL, 1), "f32", False)]:
        with when(is_chosen):
            with counting(count) as column:
                c = select(product.accumulates, corner.at(column * LANES).get(ROWS), 0)
                if product.scale is not None:
                    format, factor = FORMATS[name], (127 - product.scale << 23).view(F32)
                    c = format.encode(format.decode(c) * factor, "rz").to(U32)
                sums.column(column).set(c)
            numerics.accumulate(Product(unit, name, name, bool(product.metadata), saturates), a, b, sums)
    with counting(count) as column:
        cell = corner.at(column * LANES)
        cell.set(select(is_kept, cell.get(ROWS), sums.column(column).get(ROWS)))


def _complete(warp: Warp, product: _IssuedProduct) -> None:
    even, most = first_block(warp, product.blocks), product.blocks * LANES // ROWS
    left, right = (
        Factor(Tile.new(product.depth, count), Tile.new(product.scale_count, count) if product.scale_count else None)
        for count in (most, 1)
    )
    disabled = Field(buffer(4 * 8), U32)
    for index, word in enumerate(product.disabled or ()):
        disabled.at(index).set(word)

    @contextmanager
    def each_tile_of_a() -> Iterator[tuple[Value, Value, Factor]]:
        with counting(product.blocks) as block, counting(product.rows, ROWS) as row:
            index = (block * LANES + row) // ROWS
            yield block, row, Factor(left.tile.sibling(index), left.scales and left.scales.sibling(index))

    with each_tile_of_a() as (block, row, a):
        _read_a(warp, product, even + block, row, a)
    width, part = product.columns // product.folds, product.columns // maximum(product.folds, product.blocks)
    with counting(product.columns, part) as start, counting(part, ROWS) as offset:
        column, count = start + offset, minimum(part - offset, ROWS)
        _read_b(warp, product, even, column, count, right)
        with each_tile_of_a() as (block, row, a):
            address = product.d + product.lanes(row) + (column // width * product.rows << 16) + column % width
            corner, lane = cells(warp, even + block, address, ROWS, count, writes=True), address >> 16 & LANES - 1
            kept = disabled.at(block * 4 + (lane >> 5)).get() >> (lane & 31) if product.disabled else constant(U32, 0)
            _add(product, a, right, corner, count, Mask(kept, ROWS))


@traits(uses_async_proxy=True)
@per_thread
def multiply(
    op: Op, d: Pointer, a: Value | Pointer, b: Value, instruction: Value, accumulates: Value, **extras: Any
) -> None:
    kind = next(word for word in op.words if word.startswith("kind::")).removeprefix("kind::")
    scales = 4 if op.pick("scale_vec::4X|block16") else {"mxf8f6f4": 1, "mxf4": 2, "mxf4nvf4": 2}.get(kind, 0)
    optional = (extras.get(name) for name in _IssuedProduct._fields[9:])
    product = _IssuedProduct(
        kind, blocks_of(op), "ws" in op, scales, instruction, d.address, a, b, accumulates, *optional
    )
    first_block(op.warp, product.blocks)
    product.check(op.warp)
    op.warp.later("pipeline", _complete, product)
    if "ashift" in op and isinstance(a, Pointer):
        op.warp.later("pipeline", shift_down, product.blocks, a.address, 4)


def _operands(form: Form, a: str, has_mask: bool, is_scaled: bool) -> str:
    operands = [
        "[d:cell]",
        a,
        "b:b64^",
        *only_if(form.pick("sp|decompress::lut::b"), "[metadata:cell]"),
        "instruction:b32^",
    ]
    operands += only_if("block_scale" in form, "[scale_a:cell]", "[scale_b:cell]")
    operands += [*only_if(has_mask, f"disabled:b32*{8 if 'cta_group::2' in form else 4}!"), "accumulates:pred"]
    return ", ".join(operands + only_if(is_scaled, "scale:u32#=0-15") + only_if("ws" in form, "zeroed:b64^?"))


def _collector(*buffers: str) -> str:
    return "|".join(
        f"collector::{buffer}::{use}" for buffer in buffers for use in ("fill", "use", "lastuse", "discard")
    )


_KINDS = "kind::f16|kind::tf32|kind::f8f6f4|kind::i8|kind::ti16"
_SCALE_SIZES = "scale_vec::1X|scale_vec::2X|scale_vec::4X"
_HINTS = f"decompress::lut::b?.{_collector('a')}?.{_collector('b')}?"
_FLOORS = {
    "kind::i8": "8.6 sm_100a sm_110a",
    "kind::mxf4nvf4": "8.7",
    "block16|block32": "8.8",
    _SCALE_SIZES: EXACT,
    "sp kind::mxf4|kind::mxf4nvf4": EXACT,
    f"kind::ti16|decompress::lut::b|{_collector('b')}": RUBIN,
}
_CONFLICTS = [
    "decompress::lut::b sp|ashift",
    "decompress::lut::b !kind::f8f6f4|kind::mxf8f6f4",
    "ashift collector::a::fill|collector::a::use",
    "kind::mxf8f6f4 scale_vec::2X|scale_vec::4X|block16",
    "kind::mxf4 scale_vec::1X|scale_vec::4X|block16",
    "kind::mxf4nvf4 !scale_vec::2X|scale_vec::4X|block16|block32",
]


def _products(syntax: str, floor: str = DATA_CENTRE, has_mask: bool = False, is_scaled: bool = False) -> None:
    for a, never in (("a:b64^", [*_CONFLICTS, "ashift"]), ("[a:cell]", _CONFLICTS)):
        operands = functools.partial(_operands, a=a, has_mask=has_mask, is_scaled=is_scaled)
        refused = {"kind::ti16|decompress::lut::b": ONLY_RUBIN}
        instruction(f"tcgen05.mma.{syntax}", floor, _FLOORS, never=never, operands=operands, refused=refused)(multiply)


for _has_mask in (False, True):
    _products(f"sp?.{GROUP}.{_KINDS}.ashift?.{_HINTS}", has_mask=_has_mask)
    _products(f"sp?.{GROUP}.kind::f16|kind::tf32.ashift?.{_HINTS}", "8.6 sm_100f", _has_mask, is_scaled=True)
_products(f"sp?.{GROUP}.kind::mxf8f6f4|kind::mxf4|kind::mxf4nvf4.block_scale.{_SCALE_SIZES}|block16|block32?.{_HINTS}")
_products(f"ws.sp?.cta_group::1.{_KINDS}.{_collector('b0', 'b1', 'b2', 'b3')}?")
