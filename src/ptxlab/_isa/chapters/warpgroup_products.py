"""`wgmma`. Each of the four warps multiplies its own 16 rows, when it waits for them."""

import functools
from typing import NamedTuple

from ptxlab._isa.chapters.warp_products import FP8, INT8
from ptxlab._isa.definition import Form, Op, instruction, only_if, traits
from ptxlab._isa.matrix import fragments, numerics, tiles
from ptxlab._isa.matrix.descriptors import layout_of, read_tile
from ptxlab._isa.matrix.fragments import fragment, shape_of
from ptxlab._isa.matrix.numerics import Factor, Product, Sums
from ptxlab._isa.matrix.tiles import ROWS, Tile, TileElement
from ptxlab._isa.warp import Registers, Warp
from ptxlab._lanes.control import buffer, counting
from ptxlab._lanes.memory import Field, load, store
from ptxlab._lanes.operations import minimum
from ptxlab._lanes.values import BOOL, U32, WARP, Value, constant, select

_WORDS = 8
"""Of K in a row of A."""


class _Multiplicand(NamedTuple):
    element: TileElement
    source: Value | list[Value]
    """A descriptor, or a fragment."""
    sign: Value
    is_transposed: Value

    def read(self, warp: Warp, tile: Tile, count: int, first: Value, rows: Value) -> None:
        if isinstance(self.source, list):
            fragments.lay_out(self.source, fragments.of_a(ROWS, _WORDS), lambda _, index: tile.words(index))
        else:
            layout = layout_of(warp, self.source, warp.fact("cluster_ctarank"), is_blackwell=False)
            read_tile(warp, layout, self.element, count // self.element.per_word, first, rows, self.is_transposed, tile)
        if self.element.bits > 1:
            tiles.decode(tile, self.element, count, self.sign)


def _complete(
    warp: Warp,
    product: Product,
    d: Registers,
    n: Value,
    a: _Multiplicand,
    b: _Multiplicand,
    sparsity: tuple[Value, Value] | None,
    accumulates: Value,
) -> None:
    kept = _WORDS * a.element.per_word
    left, right = (Tile.new(kept << product.is_sparse) for _ in range(2))
    a.read(warp, left, kept, (warp.fact("warpid") & 3) * ROWS, constant(U32, ROWS))
    if sparsity:
        fragments.read_metadata(left, a.element.bits, *sparsity)
        tiles.spread_out(left, a.element)
    cells, place, count = Field(buffer(4 * ROWS * ROWS), U32), fragments.of_sums(ROWS), 2 if product.d == "f16" else 4
    with counting(n, ROWS) as first:
        sums = Sums(cells.address, minimum(n - first, ROWS))
        b.read(warp, right, right.depth, first, sums.columns)

        def registers(offset: Value) -> list[Value]:
            return [d.at((first + offset >> 3) * count + index) for index in range(count)]

        with counting(sums.columns, 8) as offset:
            c = [select(accumulates, load(each, U32, WARP), 0) for each in registers(offset)]
            fragments.lay_out(fragments.elements(c, product.d), place, lambda _, index: sums.column(offset + index))
        if a.element.bits == 1:
            numerics.count_bits("and", left, right, sums)
        else:
            numerics.accumulate(product, Factor(left), Factor(right), sums)
        with counting(sums.columns, 8) as offset:
            parts = fragments.collect(4, place, lambda _, index: sums.column(offset + index))
            for address, value in zip(registers(offset), fragments.registers(parts, product.d), strict=True):
                store(address, value)


@traits(uses_async_proxy=True, adds_if="accumulates")
def multiply(op: Op, d: Registers, a: Value | list[Value], b: Value, accumulates: Value, **extras: Value) -> None:
    def multiplicand(name: str, type: int, source: Value | list[Value]) -> _Multiplicand:
        sign = extras.get(f"scale_{name}", constant(U32, 0)).unsigned & 1 << 31
        is_transposed = extras[f"transposes_{name}"] != 0 if f"transposes_{name}" in extras else constant(BOOL, 0)
        element = TileElement(op.types[type].name, op.types[type].bits)
        return _Multiplicand(element, source if isinstance(source, list) else source.lane(0), sign, is_transposed)

    op.warp.gather()
    x, y, z = (op.warp.geometry("ntid", axis) for axis in range(3))
    is_whole = (op.warp.fact("warpid") | 3) < x * y * z // WARP
    op.warp.require(is_whole, "this needs a whole warpgroup of 128 threads, but the block has {}", x * y * z)
    left, right, sum = multiplicand("a", 1, a), multiplicand("b", 2, b), op.types[0].name
    product = Product(numerics.unit_of(90, left.element, "wgmma"), sum, sum, "sp" in op, "satfinite" in op)
    sparsity = (extras["metadata"], extras["selector"]) if "sp" in op else None
    n = constant(U32, shape_of(op)[1])
    op.warp.later("products", _complete, product, d, n, left, right, sparsity, accumulates.lane(0))


def _wgmma_operands(form: Form, a_in_registers: bool) -> str:
    (m, n, _), (d, a, _) = shape_of(form), form.types
    operands = [fragment("d", d, m * n // 4) + "@", fragment("a", a, 4096, 1) if a_in_registers else "a:b64^", "b:b64^"]
    operands += [*only_if("sp" in form, "metadata:b32!", f"selector:u32#=0-{int(a.bits > 8)}"), "accumulates:pred=0-1"]
    operands += only_if(a.is_float, "scale_a:s32#=-1/1", "scale_b:s32#=-1/1")
    if a.bits == 16:
        operands += [*only_if(not a_in_registers, "transposes_a:u32#=0-1"), "transposes_b:u32#=0-1"]
    return ", ".join(operands)


_ANY_WIDTH, _INTEGER_WIDTHS = range(8, 257, 8), (8, 24, *range(16, 257, 16))
for _types, _k, _widths in (
    ("f16|f32.f16.f16", 16, _ANY_WIDTH),
    ("f32.bf16.bf16", 16, _ANY_WIDTH),
    ("f32.tf32.tf32", 8, _ANY_WIDTH),
    (f"f16|f32.{FP8}.{FP8}", 32, _ANY_WIDTH),
    (f"satfinite?.s32.{INT8}.{INT8}", 32, _INTEGER_WIDTHS),
    ("s32.b1.b1.and.popc", 256, _INTEGER_WIDTHS),
):
    for _sparse, _depth in (("", _k), ("sp.", 2 * _k))[: 1 if _k == 256 else 2]:
        _syntax = (
            f"wgmma.mma_async.{_sparse}sync.aligned.{'|'.join(f'm64n{n}k{_depth}' for n in sorted(_widths))}.{_types}"
        )
        for _in_registers in (False, True):
            _operands = functools.partial(_wgmma_operands, a_in_registers=_in_registers)
            instruction(_syntax, "8.0 sm_90a", {"sp": "8.2", "s8 u8": "8.4"}, operands=_operands)(multiply)


@instruction("wgmma.fence|commit_group.sync.aligned", "8.0 sm_90a")
@traits(fences_products="fence")
def commit(op: Op) -> None:
    """Products complete in order, so they need no fence."""
    if "commit_group" in op:
        op.warp.commit("products")


@instruction("wgmma.wait_group.sync.aligned count:u32#=0-", "8.0 sm_90a")
def wait(op: Op, count: Value) -> None:
    op.warp.wait("products", count)
