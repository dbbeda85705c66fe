"""Which lane and register holds which part of a matrix. The formulas take numbers, or values at run time."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ptxlab._isa.definition import Form
from ptxlab._isa.matrix.tiles import ROWS, Tile
from ptxlab._isa.types import DataType
from ptxlab._lanes.control import buffer
from ptxlab._lanes.memory import Field
from ptxlab._lanes.operations import permute, pick
from ptxlab._lanes.values import U32, WARP, Value

Place: TypeAlias = Callable[[Any, int], tuple[Any, Any]]
"""From a lane and an index among its parts to a row, and to a column or a word of K."""
_SHAPE = re.compile(r"m(\d+)n(\d+)k(\d+)")
_WARP_BITS = 32 * WARP


def shape_of(form: Form) -> list[int]:
    return next([*map(int, found.groups())] for word in form.words if (found := _SHAPE.fullmatch(word)))


def fragment(name: str, type: DataType, elements: int, bits: int = 0, is_lax: bool = False) -> str:
    """The operand for one lane's share. Only a register of bits fits bf16x2, so that stands for every other float."""
    packed = "b32!" if is_lax else "bf16x2!" if type.is_float else "u32!"
    register = type.name if type.name in ("f32", "f64", "s32") else "f16x2" if type.name == "f16" else packed
    count = elements * (bits or type.bits) // _WARP_BITS // (1 + (register == "f64"))
    return f"{name}:{register.rstrip('!')}*{count}{'!' if register == packed else ''}"


def of_a(rows: int, words: int) -> Place:
    """Four lanes hold four words of a row. Registers go down the rows first."""
    blocks = rows // 8
    return lambda lane, index: ((lane >> 2) + index % blocks * 8, (lane & 3) + index // blocks * 4 % words)


def of_b(columns: int, words: int) -> Place:
    """Registers go along K first."""
    blocks = words // 4
    return lambda lane, index: ((lane >> 2) + index // blocks * 8 % columns, (lane & 3) + index % blocks * 4)


def of_sums(rows: int) -> Place:
    """By element. Each lane has pairs of neighbours, and those go down the rows first."""
    blocks = rows // 8
    return lambda lane, index: (
        (lane >> 2) + index // 2 % blocks * 8,
        (lane & 3) * 2 + index % 2 + index // 2 // blocks * 8,
    )


def lay_out(parts: Sequence[Value], place: Place, field: Callable[[int, int], Field]) -> None:
    """Stores 16 rows at a time to `field(tile, column)`. With 8, the others repeat them."""
    parts = [part.spread(WARP) for part in parts]
    holders = {place(lane, index): (index, lane) for index in reversed(range(len(parts))) for lane in range(WARP)}
    rows, columns = (max(each) + 1 for each in zip(*holders, strict=True))
    for first in range(0, rows, ROWS):
        for column in range(columns):
            field(first // ROWS, column).set(
                pick(parts, [holders[(first + row) % rows, column] for row in range(ROWS)])
            )


def collect(count: int, place: Place, field: Callable[[int, int], Field]) -> list[Value]:
    """The inverse of `lay_out`."""
    parts = []
    for index in range(count):
        places = [place(lane, index) for lane in range(WARP)]
        lines = list(dict.fromkeys((row // ROWS, column) for row, column in places))
        sources = [field(*line).get(ROWS) for line in lines]
        parts.append(pick(sources, [(lines.index((row // ROWS, column)), row % ROWS) for row, column in places]))
    return parts


def elements(registers: Sequence[Value], type: str) -> list[Value]:
    """Each in the low bits of a word of its own."""
    if type != "f16":
        return [register.unsigned for register in registers]
    return [part for register in registers for part in (register & 0xFFFF, register >> 16)]


def registers(parts: Sequence[Value], type: str) -> list[Value]:
    """The inverse of `elements`."""
    return [low | high << 16 for low, high in zip(parts[::2], parts[1::2], strict=True)] if type == "f16" else [*parts]


def from_quads(word: Value, first: Value, lanes: Callable[[int], int]) -> Value:
    """For each of 16 rows, the word of a lane, counted from the one that the program chose at run time."""
    copy = Field(buffer(2 * 4 * WARP), U32)
    copy.set(word.spread(WARP))
    return permute(copy.at(first & 3).get(WARP), [lanes(row) for row in range(ROWS)])


def read_metadata(tile: Tile, bits: int, word: Value, selector: Value) -> None:
    """Of a sparse A, whose elements have so many bits."""
    # With the longer of the two shapes, twice as many lanes contribute.
    halves = tile.depth * bits // 256
    if bits >= 16:
        words = [from_quads(word, selector * halves + half, lambda row: row % 8 * 4) for half in range(halves)]
        own = [pick([each & 0xFFFF, each >> 16], [(row // 8, row) for row in range(ROWS)]) for each in words]
        return tile.metadata(0).set(own[0] | own[-1] << 16)
    for half in range(halves):
        tile.metadata(half).set(from_quads(word, selector * 2 + 2 * half, lambda row: row % 8 * 4 + row // 8))
