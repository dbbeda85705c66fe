"""Lays matrices out as the instructions take them: in bytes, in fragments, and in shared memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ptxlab._conform.blocks.kernel import BlockKernel
from ptxlab._conform.operation import Bits
from ptxlab._isa.matrix.fragments import Place
from ptxlab._lanes.values import WARP

_CHUNK = 16
_NARROW_BITS = {"e2m1": 4, "e2m3": 6, "e3m2": 6}
_SWIZZLE_CODES = {0: 0, 128: 2, 64: 4, 32: 6}


def to_bytes(codes: Bits, bits: int) -> Bits:
    """Packs the last axis."""
    spread = (codes[..., None].astype(np.uint64) >> np.arange(bits, dtype=np.uint64) & 1).astype(np.uint8)
    return np.ascontiguousarray(np.packbits(spread.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little"))


def to_words(codes: Bits, type: str, bits: int) -> Bits:
    """As registers and tensor memory hold them. In a byte of its own, an e2m1 lies in the middle."""
    return to_bytes(codes << (2 if (type, bits) == ("e2m1", 8) else 0), bits).view("<u8" if bits == 64 else "<u4")


def fragments(matrices: Bits, place: Place, count: int) -> Bits:
    """From a matrix for each warp to `count` parts for each lane."""
    return np.stack([matrices[:, *place(np.arange(WARP), index)] for index in range(count)], -1)


def sum_column(type: str) -> str:
    """The type of a register of D."""
    return "f16x2" if type == "f16" else type


class SharedLayout(NamedTuple):
    """One of the manual's canonical layouts, for `wgmma` and `tcgen05`."""

    swizzle: int = 0
    """In bytes."""
    is_transposed: bool = False
    skipped: int = 0
    """Bytes at the start of each line, as when a loop has moved on along K."""

    def __str__(self) -> str:
        words = ["shared", self.swizzle and f"swizzle{self.swizzle}", self.is_transposed and "transposed"]
        return "+".join(str(word) for word in (*words, self.skipped) if word)

    def share(
        self, kernel: BlockKernel, name: str, shape: tuple[int, int], type: str, bits: int, codes: Callable[[], Bits]
    ) -> str:
        """Puts each block's matrix, of rows by K, in shared memory. Returns the register of its `wgmma` descriptor."""
        lines, length = shape[::-1] if self.is_transposed else shape
        # A transposed tf32 takes only the swizzle that moves 32 bytes together.
        atom = 32 if self.is_transposed and bits == 32 else _CHUNK
        span, height, line_bytes = self.swizzle or _CHUNK, 128 // atom, length * bits // 8
        across = span * height
        down = across * -(-(self.skipped + line_bytes) // span)
        size = down * -(-lines // height)

        def images() -> Bits:
            data = _shared_bytes(codes().swapaxes(1, 2) if self.is_transposed else codes(), type, bits)
            line, byte = np.arange(lines)[:, None], np.arange(line_bytes) + self.skipped
            offset = byte % span + byte // span * across + line % height * span + line // height * down
            image = np.zeros((len(data), size), np.uint8)
            image[:, offset ^ (offset >> 7) % (span // atom) * atom] = data
            return image

        leading, stride = (down, across) if self.is_transposed and not self.swizzle else (across, down)
        if self.swizzle and not self.is_transposed:
            assert self.skipped + line_bytes <= span
            leading = _CHUNK
        mode = 1 if atom == 32 else _SWIZZLE_CODES[self.swizzle]
        fields = mode << 61 | stride >> 4 << 32 | leading >> 4 << 16 | self.skipped >> 4
        descriptor = f"%{name}_descriptor"
        kernel.buffer(name, size, images)
        kernel.declare(f".reg .b64 {descriptor};")
        kernel.add(
            f"mov.u64 {descriptor}, {name};",
            f"bfe.u64 {descriptor}, {descriptor}, 4, 14;",
            f"or.b64 {descriptor}, {descriptor}, {fields:#x};",
        )
        return descriptor


def _shared_bytes(codes: Bits, type: str, bits: int) -> Bits:
    """Where narrow elements count as bytes, each 16 are packed and then padded."""
    if bits != 8 or type not in _NARROW_BITS:
        return to_bytes(codes, bits)
    packed = to_bytes(codes.reshape(-1, _CHUNK), _NARROW_BITS[type])
    return np.pad(packed, ((0, 0), (0, _CHUNK - packed.shape[1]))).reshape(codes.shape)
