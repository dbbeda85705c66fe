"""Matrices in shared memory, as the descriptors of `wgmma` and `tcgen05` lay them out."""

from typing import NamedTuple

from ptxlab._isa.matrix.tiles import ROWS, Tile, TileElement
from ptxlab._isa.warp import RANK_SHIFT, Pointer, Warp
from ptxlab._lanes.control import block, buffer, counting, when
from ptxlab._lanes.memory import Field, load, store
from ptxlab._lanes.operations import join, permute
from ptxlab._lanes.routines import routine
from ptxlab._lanes.values import U8, U16, U32, U64, Type, Value, constant, per_lane, select

CHUNK = 16
"""Bytes that a swizzle keeps together."""
PACKED_BITS = {"e2m1": 4, "b4x16_p64": 4, "e3m2": 6, "e2m3": 6, "b6x16_p32": 6}
"""Of types that have a byte in a register, but fill only the start of each chunk in shared memory."""


class OperandLayout(NamedTuple):
    start: Value
    leading: Value
    stride: Value
    span_shift: Value
    """The logarithm of the bytes that a line of the pattern has: from 4 without a swizzle to 7."""
    atom_shift: Value
    """That of the bytes which move together."""
    phase: Value
    """The line at which the pattern starts."""

    def swizzled(self, offset: Value) -> Pointer:
        address, places = self.start + offset, (constant(U32, 1) << self.span_shift - self.atom_shift) - 1
        return Pointer("cluster", address ^ ((address >> 7) - self.phase & places) << self.atom_shift)

    def _within(self, byte: Value, line: Value, across: Value, down: Value) -> Pointer:
        lines = 7 - self.atom_shift
        offset = (byte & (constant(U32, 1) << self.span_shift) - 1) + (byte >> self.span_shift) * across
        return self.swizzled(
            offset + ((line & (constant(U32, 1) << lines) - 1) << self.span_shift) + (line >> lines) * down
        )

    def along_k(self, row: Value, byte: Value) -> Pointer:
        return self._within(byte, row, self.leading, self.stride)

    def along_rows(self, byte: Value, k: Value) -> Pointer:
        """In a transposed matrix. Without a swizzle the two offsets change their roles."""
        is_plain = self.span_shift == 4
        return self._within(
            byte, k, select(is_plain, self.stride, self.leading), select(is_plain, self.leading, self.stride)
        )


def layout_of(warp: Warp, descriptor: Value, rank: Value, *, is_blackwell: bool) -> OperandLayout:
    start, leading, stride = ((descriptor >> at).to(U32) << 4 & 0x3FFF0 for at in (0, 16, 32))
    mode = (descriptor >> 61).to(U32) & (7 if is_blackwell else 6)
    if is_blackwell:
        is_valid = ((descriptor >> 46 & 7) == 1) & ((mode == 1) | ((mode & 1) == 0))
        warp.require(is_valid, "{:#018x} is no matrix descriptor: see its bits 46 to 48 and 61 to 63", descriptor)
        warp.require((descriptor >> 52 & 1) == 0, "absolute leading addresses are not supported", kind="unsupported")
    span_shift = select(mode == 0, 4, select(mode == 1, 7, 8 - (mode >> 1)))
    phase = (descriptor >> 49).to(U32) & 7
    return OperandLayout(start | rank << RANK_SHIFT, leading, stride, span_shift, 4 + (mode == 1).to(U32), phase)


def widened(chunk: Value, bits: int) -> Value:
    """Sixteen packed elements, from as many bytes to the low bits of a byte each."""
    low, high = (
        permute(chunk, [min(index * bits // 8 + part, CHUNK - 1) for index in range(CHUNK)]) for part in (0, 1)
    )
    return (join([low, high]) >> per_lane(U16, [index * bits % 8 for index in range(CHUNK)]) & (1 << bits) - 1).to(U8)


def in_containers(chunk: Value, type: str) -> Value:
    """As the tensor cores take packed elements."""
    return widened(chunk, PACKED_BITS[type]) << 6 - PACKED_BITS[type] if type in PACKED_BITS else chunk


@routine
def read_tile(
    warp: Warp,
    layout: OperandLayout,
    element: TileElement,
    words: int,
    first: Value,
    rows: Value,
    transposed: Value,
    tile: Tile,
) -> None:
    """Fills the words of 8 or 16 rows."""

    def chunk_at(pointer: Pointer) -> Value:
        chunk = load(warp.reach(pointer, CHUNK, CHUNK, writes=False), U8, CHUNK)
        return in_containers(chunk, element.name) if element.bits == 8 else chunk

    with block() as done:
        with when(~transposed):
            with counting(rows) as row:
                for index in range(0, words, 4):
                    chunk = chunk_at(layout.along_k(first + row, constant(U32, 4 * index))).view(U32)
                    for part in range(4):
                        tile.words(index + part).at(row).set(chunk.lane(part))
            done.goto()
        if element.bits >= 8:
            type = Type("u", element.bits)
            lines = Field(buffer(4 * ROWS * words), type)
            with counting(words * element.per_word) as k, counting(rows * type.bytes, CHUNK) as byte:
                store(
                    lines.at(k * ROWS).address + byte.to(U64), chunk_at(layout.along_rows(first * type.bytes + byte, k))
                )
            with counting(words) as word:
                ks = (word * element.per_word + part for part in range(element.per_word))
                tile.words(word).set(join([lines.at(k * ROWS).get(ROWS) for k in ks]))
