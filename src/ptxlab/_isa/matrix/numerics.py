"""How tensor cores add up products. docs/reference/tensor-cores.md has the model and its evidence."""

from typing import NamedTuple

from ptxlab._isa.matrix.tiles import ABSENT, ROWS, ZERO, Tile, TileElement
from ptxlab._lanes import arithmetic
from ptxlab._lanes.control import Mutable, block, buffer, counting, when
from ptxlab._lanes.formats import DOUBLE, FORMATS, HALF, SINGLE, Format
from ptxlab._lanes.memory import Field, fill
from ptxlab._lanes.operations import absolute, add_saturating, clamp, count_ones, maximum, round_to_integer
from ptxlab._lanes.routines import routine
from ptxlab._lanes.values import F32, F64, S16, S32, S64, U32, U64, Value, ballot, constant, select

_TAME = 90
"""With the largest exponent no further from 0, f32 holds every product and scale that matters."""


class TensorUnit(NamedTuple):
    """The adder of one architecture, for one kind of input."""

    terms: int
    """It aligns so many, and the accumulator, to their largest exponent."""
    fraction_bits: int
    """It keeps so many below that."""
    lowest: tuple[int, int] = (-133, -21)
    """Of that exponent, for f32 and for f16 results."""
    group: int = 1
    """Products that are added exactly to make one term."""
    is_emulated: bool = False
    """Two f16 blocks take alternate pairs of products and start from zero, and the accumulator is added last."""


def unit_of(sm: int, element: TileElement, instruction: str, is_scaled: bool = False) -> TensorUnit:
    if element.bits == 4:
        return TensorUnit(4, 35, group=16)
    if sm < 80:
        return TensorUnit(4, 23, (ZERO, -19)) if sm < 75 else TensorUnit(8, 24, (-132, -20))
    if sm < 90:
        return TensorUnit(128 // element.bits, 13 if element.bits == 8 else 24, (-132, -20))
    if element.bits == 8 and instruction == "mma" and sm < 120 and not is_scaled:
        return TensorUnit(16, 25, is_emulated=True)
    if element.name == "tf32" and instruction == "wmma":
        # It is two products with K = 4, even where the unit could take all eight terms.
        return TensorUnit(4, 25)
    return TensorUnit(256 // element.bits, 13 if element.bits == 8 and instruction == "wgmma" else 25)


class Factor(NamedTuple):
    tile: Tile
    scales: Tile | None = None
    """One for each equal part of K."""


class Sums(NamedTuple):
    """Columns of 16 accumulators, one after the other. Each has 32 bits, or 64 for f64."""

    address: Value
    columns: Value

    def column(self, index: Value) -> Field:
        return Field(self.address, U32).at(index * ROWS)


class Product(NamedTuple):
    """What is fixed about D = A * B + C."""

    unit: TensorUnit
    d: str
    c: str
    is_sparse: bool = False
    saturates: bool = False


def accumulate(product: Product, a: Factor, b: Factor, sums: Sums) -> None:
    """Of decoded tiles. A sparse one has been spread out."""
    if product.d == "s32":
        return _add_integers(product.saturates, a.tile, b.tile, sums)
    unit, depth = product.unit, a.tile.depth
    if not unit.is_emulated:
        span = min(unit.terms * unit.group * (2 if product.is_sparse else 1), depth)
        for start in range(0, depth, span):
            _add_block(product._replace(c=product.d) if start else product, span, a, b, constant(U32, start), sums)
        return
    own = Sums(buffer(4 * ROWS * ROWS), sums.columns)
    fill(own.address, 0, 4 * ROWS * ROWS)
    for start in (0, _pair_width(product)):
        _add_block(product, depth // 2, a, b, constant(U32, start), own)
    format = FORMATS[product.d]
    with counting(sums.columns) as column:
        terms = (format.decode(each.column(column).get(ROWS)) for each in (own, sums))
        sums.column(column).set(arithmetic.add(format, "rn", *terms).to(U32))


def _pair_width(product: Product) -> int:
    """How much of K holds two products."""
    return 4 if product.is_sparse else 2


def _k(product: Product, start: Value, index: Value | int) -> Value:
    """Where a block's term lies. An emulated block skips every other pair."""
    return start + (index + (index & -_pair_width(product)) if product.unit.is_emulated else index)


def _accumulator(product: Product, cell: Field) -> tuple[Value, Value]:
    """Its value, and the exponent that it starts the search with."""
    element = TileElement(product.c, 32)
    value = element.decode(cell.get(ROWS))
    return value, element.exponent(value)


@routine
def _add_block(product: Product, span: int, a: Factor, b: Factor, start: Value, sums: Sums) -> None:
    """Cuts the terms to integers by scaling them in f32, unless some are extreme."""
    unit = product.unit
    with counting(sums.columns) as column, block() as done:
        if a.scales is None:
            ks, cell = [_k(product, start, index) for index in range(span)], sums.column(column)
            c, top = _accumulator(product, cell)
            for k in ks:
                top = maximum(top, a.tile.exponents(k).get(ROWS) + b.tile.exponents(k).at(column).get())
            with when(ballot((top > _TAME) | ((top < -_TAME) & (top > ZERO // 2))) == 0, likely=True):
                top = maximum(top, max(unit.lowest[product.d == "f16"], -_TAME)).to(S32)
                scale = ((unit.fraction_bits + SINGLE.bias - top) << 23).view(F32)
                # So many terms, each below 4 << fraction_bits, fit 31 bits together with the accumulator.
                most, parts = (1 << 28 - unit.fraction_bits) * (2 if product.is_sparse else 1), list[Value]()
                for first in range(0, span, most):
                    parts.append(constant(S32, 0) if first else (c * scale).to(S32))
                    for k in ks[first : first + most]:
                        term = a.tile.values(k).get(ROWS).view(F32) * b.tile.values(k).at(column).get().view(F32)
                        parts[-1] += (term * scale).to(S32)
                total = sum((part.to(F64) for part in parts[1:]), parts[0].to(F64))
                step = ((top + (SINGLE.bias - unit.fraction_bits)) << 23).view(F32)
                if product.d == "f16":
                    cell.set(_without_negative_zero(HALF, HALF.encode(total * step.to(F64))))
                else:
                    cell.set((_cut(total, unit).to(F32) * step).unsigned)
                done.goto()
        _add_column(product, span, a, b, start, column, sums)


def _cut(total: Value, unit: TensorUnit) -> Value:
    """To the bits that an f32 result has."""
    kept = min(unit.fraction_bits, SINGLE.fraction_bits)
    return (total.unsigned & -(1 << DOUBLE.fraction_bits - kept)).view(F64)


def _without_negative_zero(format: Format, code: Value) -> Value:
    """A tensor core gives +0 even for a negative sum that underflows."""
    word = code.to(U32)
    return select(word == format.sign, 0, word)


@routine
def _add_column(product: Product, span: int, a: Factor, b: Factor, start: Value, column: Value, sums: Sums) -> None:
    """The model itself, for any values. An f64 holds each term and the sum exactly."""
    unit, cell = product.unit, sums.column(column)
    group = unit.group * (1 + (product.is_sparse and unit.group > 1))

    def factors(left: Tile, right: Tile, k: Value) -> tuple[Value, Value]:
        own = left.exponents(k).get(ROWS)
        value = left.values(k).get(ROWS).view(F32).to(F64) * right.values(k).at(column).get().view(F32).to(F64)
        return select(own == ABSENT, 0, value), select(own == ABSENT, ZERO, own + right.exponents(k).at(column).get())

    def term(index: Value) -> tuple[Value, Value]:
        k = _k(product, start, index)
        if group == 1:
            value, exponent = factors(a.tile, b.tile, k)
        else:
            exact = Mutable.of(constant(F64, 0).spread(ROWS))
            with counting(group) as offset:
                exact.set(exact.get() + factors(a.tile, b.tile, k + offset)[0])
            value, exponent = exact.get(), select(exact.get() == 0, constant(S16, ZERO), 0)
        if a.scales is None or b.scales is None:
            return value, exponent
        scale, shift = factors(a.scales, b.scales, k // (a.tile.depth // a.scales.depth))
        return value * scale, exponent + shift

    c, own = _accumulator(product, cell)
    top = Mutable.of(own)
    with counting(span, group) as index:
        top.set(maximum(top.get(), term(index)[1]))
    shift = unit.fraction_bits - clamp(top.get(), max(unit.lowest[product.d == "f16"], -600), 600).to(S64)
    scale = ((shift + DOUBLE.bias) << DOUBLE.fraction_bits).view(F64)
    total = Mutable.of(round_to_integer(c.to(F64) * scale, "rz") + 0.0)
    with counting(span, group) as index:
        total.set(total.get() + round_to_integer(term(index)[0] * scale, "rz"))
    result = total.get() / scale
    if product.d == "f16":
        return cell.set(_without_negative_zero(HALF, HALF.encode(result)))
    toward_zero = _without_negative_zero(SINGLE, SINGLE.encode(_cut(result, unit), "rz"))
    cell.set(select(absolute(result) < 2.0**128, toward_zero, SINGLE.encode(result)))


@routine
def add_singles(d: str, c: str, a: Tile, b: Tile, sums: Sums) -> None:
    """Four products of f16 in f32 arithmetic, without a tensor core. The products are exact, and each sum rounds."""
    with counting(sums.columns) as column:
        p = [a.values(k).get(ROWS).view(F32) * b.values(k).at(column).get().view(F32) for k in range(4)]
        # Only the chain starts from +0, so only the pairs can give -0.
        total = (p[0] + p[1]) + (p[2] + p[3]) if d == "f16" else p[0] + 0.0 + p[1] + p[2] + p[3]
        # For an f16 result the recording also allows C to be added earlier.
        cell = sums.column(column)
        cell.set(FORMATS[d].encode(total + FORMATS[c].decode(cell.get(ROWS))).to(U32))


@routine
def _add_integers(saturates: bool, a: Tile, b: Tile, sums: Sums) -> None:
    with counting(sums.columns) as column:
        total = Mutable.of(constant(U32, 0).spread(ROWS))
        with counting(a.depth, 8) as k:
            terms = (a.values(k + each).get(ROWS) * b.values(k + each).at(column).get() for each in range(8))
            total.set(sum(terms, total.get()))
        c = sums.column(column).get(ROWS)
        sums.column(column).set(add_saturating(c.signed, total.get().signed) if saturates else c + total.get())


@routine
def count_bits(operation: str, a: Tile, b: Tile, sums: Sums) -> None:
    """Of tiles that are not decoded."""
    with counting(sums.columns) as column, counting(a.depth // 32) as index:
        left, right = a.words(index).get(ROWS), b.words(index).at(column).get()
        sums.column(column).set(
            sums.column(column).get(ROWS) + count_ones(left & right if operation == "and" else left ^ right)
        )


@routine
def add_doubles(rounding: str, a: Tile, b: Tile, sums: Sums) -> None:
    """A chain of fused multiply-adds, in ascending k."""
    with counting(sums.columns) as column, counting(a.depth) as k:
        cell = Field(sums.address, U64).at(column * ROWS)
        operands = (
            each.spread(ROWS).view(F64)
            for each in (a.doubles(k).get(ROWS), b.doubles(k).at(column).get(), cell.get(ROWS))
        )
        cell.set(arithmetic.multiply_add(DOUBLE, rounding, *operands))
