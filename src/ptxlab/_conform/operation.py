"""One operation of the suite: a kernel `op(in, out)` that does one instruction for each row of a table.

A table is 32-bit words, stored column after column: word `w` of row `r` is at index `w * rows + r`. Thread `r` of a
one-dimensional grid does row `r`. In a matrix operation, a row is that thread's share of the matrices.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptxlab._isa.types import TYPES, DataType

ROWS = 1024
BLOCK = 128
KERNEL = "op"

Table: TypeAlias = NDArray[np.uint32]
"""Of shape (words, rows)."""
Bits: TypeAlias = NDArray[Any]
"""Of uint64. NumPy's stubs lose that type in any arithmetic with a Python int."""


class Column(NamedTuple):
    """One operand. A narrow one fills the low bits of a word, and a 64-bit one takes two words, low first."""

    name: str
    type_name: str

    @property
    def type(self) -> DataType:
        return TYPES[self.type_name]

    @property
    def words(self) -> int:
        return 2 if self.type.bits == 64 else 1


class SuiteOperation(NamedTuple):
    name: str
    ptx: str
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]


def width(columns: tuple[Column, ...]) -> int:
    return sum(column.words for column in columns)


def to_table(columns: tuple[Column, ...], values: list[Bits]) -> Table:
    pairs = zip(columns, values, strict=True)
    return np.array([bits >> 32 * word for column, bits in pairs for word in range(column.words)]).astype(np.uint32)


def from_table(columns: tuple[Column, ...], table: Table) -> list[Bits]:
    words = iter(table.astype(np.uint64))
    return [next(words) | next(words) << 32 if column.words == 2 else next(words) for column in columns]
