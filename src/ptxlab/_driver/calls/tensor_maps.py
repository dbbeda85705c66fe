"""Tensor maps."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence

from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Int, array, at, export, words, write_bytes
from ptxlab._engine import tensor_maps
from ptxlab._errors import LaunchError
from ptxlab._isa.tensor_map import ALIGNMENT, ELEMENT_BITS, MOST_AXES, TensorMapLayout

_ELEMENTS = {8: 9, 9: 10, 10: 8}
"""Where the driver's numbers differ from those of PTX."""
_SWIZZLES = ((0, 0), (1, 0), (2, 0), (3, 0), (3, 1), (3, 2), (3, 3), (4, 0))
_LAST_PROMOTION, _LAST_INTERLEAVE = 3, 2


@contextlib.contextmanager
def _editing(result: int) -> Iterator[None]:
    require(result and result % ALIGNMENT == 0, note=f"a tensor map must lie at a multiple of {ALIGNMENT} bytes")
    if (gpu := threads.current().device.gpu).sm < 90:
        raise Failure(Status.NOT_SUPPORTED, f"tensor maps need sm_90, and this GPU is {gpu}")
    try:
        yield
    except LaunchError as error:
        raise Failure(Status.INVALID_VALUE, error.message) from None


def _encode(
    result: int,
    tensor: tuple[int, int, int, int, int, int],
    box: Sequence[int],
    modes: tuple[int, int, int, int],
    corners: tuple[Sequence[int], Sequence[int]] | None = None,
) -> None:
    (type, rank, address, sizes, strides, steps), (interleave, swizzle, promotion, fill) = tensor, modes
    require(type < len(ELEMENT_BITS) and swizzle < len(_SWIZZLES) and promotion <= _LAST_PROMOTION and fill <= 1)
    require(interleave <= _LAST_INTERLEAVE)
    if interleave:
        raise unsupported("interleaved tensors")
    shape = words(sizes, rank), words(strides, rank - 1), box, array(ctypes.c_uint32, steps, rank)
    with _editing(result):
        described = tensor_maps.Tensor(
            address, _ELEMENTS.get(type, type), *shape, *_SWIZZLES[swizzle], fill == 1, corners
        )
        write_bytes(result, tensor_maps.encode(described))


@export("cuTensorMapEncodeTiled")
def encode_tiled(
    result: int,
    type: U32,
    rank: U32,
    address: int,
    sizes: int,
    strides: int,
    box: int,
    steps: int,
    interleave: U32,
    swizzle: U32,
    promotion: U32,
    fill: U32,
) -> None:
    require(1 <= rank <= MOST_AXES)
    tensor = type, rank, address, sizes, strides, steps
    _encode(result, tensor, array(ctypes.c_uint32, box, rank), (interleave, swizzle, promotion, fill))


@export("cuTensorMapEncodeIm2col")
def encode_im2col(
    result: int,
    type: U32,
    rank: U32,
    address: int,
    sizes: int,
    strides: int,
    lower: int,
    upper: int,
    channels: U32,
    pixels: U32,
    steps: int,
    interleave: U32,
    swizzle: U32,
    promotion: U32,
    fill: U32,
) -> None:
    require(3 <= rank <= MOST_AXES)
    tensor, corners = (
        (type, rank, address, sizes, strides, steps),
        (array(Int, lower, rank - 2), array(Int, upper, rank - 2)),
    )
    _encode(result, tensor, (channels, pixels), (interleave, swizzle, promotion, fill), corners)


@export("cuTensorMapReplaceAddress")
def replace_address(result: int, address: int) -> None:
    with _editing(result):
        tensor_maps.check_address(address, (existing := at(TensorMapLayout, result)).elemtype)
        existing.global_address = address
