"""Every multiplicand passes through tiles: 16 rows of A or 16 columns of B, with the 16 side by side for each k.

An instruction fills a tile's words, 32 bits of K at a time, and `decode` makes numbers of them.
"""

from typing import NamedTuple

from ptxlab._lanes.control import buffer, counting
from ptxlab._lanes.formats import FORMATS, SINGLE, UE8M0
from ptxlab._lanes.memory import Field
from ptxlab._lanes.operations import extend, maximum
from ptxlab._lanes.routines import routine
from ptxlab._lanes.values import F32, S16, U32, U64, Value, select

ROWS = 16
ZERO, ABSENT, SPECIAL = -4000, -4001, 6000
"""The exponents of 0, of what a sparse matrix leaves out, and of infinities and NaNs. They survive a sum of two."""
_MOST_WORDS, _METADATA_WORDS = 16, 2


class TileElement(NamedTuple):
    name: str
    bits: int
    """Of its container."""
    as_half: bool = False
    """It is converted to f16 first, where a subnormal may become normal."""

    @property
    def per_word(self) -> int:
        return max(32 // self.bits, 1)

    @property
    def is_float(self) -> bool:
        return self.name in FORMATS or self.name == "ue4m3"

    @property
    def lowest_exponent(self) -> int:
        format = FORMATS["f16" if self.as_half else self.name.replace("ue4m3", "e4m3")]
        return (format != UE8M0) - format.bias

    def decode(self, code: Value) -> Value:
        """An f32, from the low bits."""
        if self.name == "tf32":
            return (code & -(1 << 13)).view(F32)
        if self.name == "ue4m3":
            return FORMATS["e4m3"].decode(code & 0x7F)
        # In a byte, four bits lie where the top four of six would.
        format, shift = FORMATS[self.name], 2 if self[:2] == ("e2m1", 8) else 0
        return format.decode(code >> shift & (format.nan | format.sign))

    def exponent(self, value: Value) -> Value:
        magnitude = value.unsigned & SINGLE.nan
        own = maximum((magnitude >> 23).signed - SINGLE.bias, self.lowest_exponent)
        return select(magnitude == 0, ZERO, select(magnitude > SINGLE.largest, SPECIAL, own)).to(S16)


class Tile(NamedTuple):
    address: Value
    depth: int

    @staticmethod
    def size(depth: int) -> int:
        return ROWS * (4 * (_MOST_WORDS + _METADATA_WORDS) + 8 * depth)

    @staticmethod
    def new(depth: int, count: int = 1) -> "Tile":
        return Tile(buffer(count * Tile.size(depth)), depth)

    def sibling(self, index: Value | int) -> "Tile":
        """Among those that were made together."""
        return self._replace(address=self.address + _wide(index) * Tile.size(self.depth))

    def words(self, index: Value | int) -> Field:
        return Field(self.address + _wide(index) * (4 * ROWS), U32)

    def metadata(self, index: int) -> Field:
        """Four bits for each group of a sparse row."""
        return self.words(_MOST_WORDS + index)

    def values(self, k: Value | int) -> Field:
        """An f32's bits, or an integer."""
        return self.words(k + (_MOST_WORDS + _METADATA_WORDS))

    def exponents(self, k: Value | int) -> Field:
        return Field(self.values(self.depth).address + _wide(k) * (2 * ROWS), S16)

    def doubles(self, k: Value | int) -> Field:
        """An f64 tile holds nothing else."""
        return Field(self.address + _wide(k) * (8 * ROWS), U64)


def _wide(index: Value | int) -> Value | int:
    return index if isinstance(index, int) else index.to(U64)


@routine
def decode(tile: Tile, element: TileElement, count: int, sign: Value) -> None:
    """The first `count` elements of each row. `sign` is the bit that negates an f32, or 0."""
    with counting(count // element.per_word) as index:
        word = tile.words(index).get(ROWS)
        for part in range(element.per_word):
            code, k = word >> part * element.bits, index * element.per_word + part
            if element.is_float:
                tile.values(k).set((value := element.decode(code)).unsigned ^ sign)
                tile.exponents(k).set(element.exponent(value))
            else:
                tile.values(k).set(extend(code.signed if element.name[0] == "s" else code, element.bits))


@routine
def spread_out(tile: Tile, element: TileElement) -> None:
    """From the kept half of a sparse tile to the whole, by its metadata.

    Two indices choose from four places. A place is an element, two of four bits, or half of a tf32.
    """
    kept, width = {32: (1, 1), 4: (2, 2)}.get(element.bits, (2, 1))
    groups = tile.depth // (2 * kept * width)
    # From the last, since the groups grow over each other.
    with counting(groups) as step:
        group = groups - 1 - step
        indices = tile.metadata(0).at((group >> 3) * ROWS).get(ROWS) >> (group & 7) * 4
        for field, absent in ((tile.values, 0), (tile.exponents, ABSENT))[: 1 + element.is_float]:
            given = [field(group * (kept * width) + each).get(ROWS) for each in range(kept * width)]
            for place in range(2 * kept * width):
                result: Value | int = absent
                for which in range(kept):
                    index = indices >> 2 * which & 3 if kept == 2 else indices >> 1 & 1
                    result = select(index == place // width, given[which * width + place % width], result)
                field(group * (2 * kept * width) + place).set(result)
