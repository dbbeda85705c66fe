"""Makes tensor maps on the host, under the rules of the driver's reference."""

from collections.abc import Sequence
from typing import NamedTuple

from ptxlab._errors import LaunchError
from ptxlab._isa.tensor_map import ELEMENT_BITS, ELEMENTS, MOST_AXES, PADDED_4, PADDED_6, SWIZZLE_SPANS, TensorMapLayout

_CORNER_BITS = {3: 16, 4: 8, 5: 5}


class Tensor(NamedTuple):
    """Axes go from the innermost, and numbers are those of `tensormap.replace`."""

    address: int
    element: int
    sizes: Sequence[int]
    strides: Sequence[int]
    """In bytes, from axis 1."""
    box: Sequence[int]
    """For im2col, the channels and the pixels."""
    steps: Sequence[int]
    swizzle: int = 0
    atomicity: int = 0
    fills_with_nan: bool = False
    corners: tuple[Sequence[int], Sequence[int]] | None = None
    """The lower and the upper one, for im2col."""


def _require(truth: object, rule: str) -> None:
    if not truth:
        raise LaunchError(f"a tensor map's {rule}")


def check_address(address: int, element: int) -> None:
    align = 32 if element >= PADDED_4 else 16
    _require(address % align == 0, f"address must be a multiple of {align}, and is {address:#x}")


def encode(tensor: Tensor, order: int = 1) -> bytes:
    """Raises `LaunchError` with the rule that it breaks. With the order -1, that lists the innermost axis last."""
    axes, element, (sizes, strides, box, steps) = len(tensor.sizes), tensor.element, map(list, tensor[2:6])
    least, is_padded = 3 if tensor.corners else 1, element >= PADDED_4
    _require(least <= axes <= MOST_AXES, f"rank must be from {least} to {MOST_AXES}, and is {axes}")
    check_address(tensor.address, element)
    _require(all(0 < size <= 1 << 32 for size in sizes), f"sizes must be from 1 to 2^32, and are {sizes[::order]}")
    whole = 128 if is_padded else 2 if element >= len(ELEMENTS) else 1
    _require(sizes[0] % whole == 0, f"innermost size must be a multiple of {whole} for this type, and is {sizes[0]}")
    align = 32 if is_padded else 16
    is_regular = all(stride % align == 0 and 0 <= stride < 1 << 40 for stride in strides)
    _require(is_regular, f"strides must be multiples of {align} bytes below 2^40, and are {strides[::order]}")
    limits = (256, 1024) if tensor.corners else (256,) * axes
    _require(
        all(0 < size <= most for size, most in zip(box, limits, strict=True)),
        f"box must be from 1 to {limits}, and is {box[::order]}",
    )
    _require(not is_padded or box[0] == 128, f"box must be 128 wide for this type, and is {box[0]}")
    _require(all(0 < step <= 8 for step in steps[1:]), f"element strides must be from 1 to 8, and are {steps}")
    row, span = (
        box[0] * (8 if element in (PADDED_4, PADDED_6) else ELEMENT_BITS[element]) / 8,
        SWIZZLE_SPANS[tensor.swizzle],
    )
    _require(row % 16 == 0, f"box must have rows of a multiple of 16 bytes, and they have {row:g}")
    _require(row <= (span or row), f"box has rows of {row:g} bytes, which do not fit a swizzle of {span}")
    is_float = element < len(ELEMENTS) and "f" in ELEMENTS[element]
    _require(is_float or not tensor.fills_with_nan, "fill can be NaN only for floating-point types")
    made = TensorMapLayout(tensor.address, rank=axes - 1, elemtype=element, fill_mode=tensor.fills_with_nan)
    made.swizzle_mode, made.swizzle_atomicity = tensor.swizzle, tensor.atomicity
    # Coordinates have 31 bits, so the last element of the largest tensor is out of reach anyway.
    made.global_dim[:axes] = [min(size, (1 << 32) - 1) for size in sizes]
    made.global_stride[: axes - 1], made.box_dim[: len(box)], made.element_stride[:axes] = strides, box, steps
    if tensor.corners:
        lower, upper, bound = *map(list, tensor.corners), 1 << _CORNER_BITS[axes] - 1
        _require(all(-bound <= each < bound for each in lower + upper), f"corners must be from {-bound} to {bound - 1}")
        _require(
            all(low < size + high for low, size, high in zip(lower, sizes[1:], upper, strict=False)),
            "corners leave no pixels",
        )
        made.is_im2col, made.lower_corner[: axes - 2], made.upper_corner[: axes - 2] = True, lower, upper
    return bytes(made)
