"""Products of fp8 with scales, by a GPU's rules. The CPU's kernel takes any layout, and no scales for blocks."""

import math
from typing import Any

import torch

from ptxlab._device.devices import DEVICES
from ptxlab._torch.substitutes import RULES, Unsupported, into, substitute

_FIRST_WITH_FP8, _MULTIPLE, _BLOCK = 89, 16, 128
_FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)


def _check(a: Any, b: Any, *others: object) -> None:
    if not a.is_cuda or torch.float4_e2m1fn_x2 in (a.dtype, b.dtype):
        return
    sm = DEVICES[a.device.index].gpu.sm
    if a.dtype not in _FP8 or b.dtype not in _FP8:
        raise RuntimeError(f"Expected both matrices to be Float8, but got {a.dtype} and {b.dtype}")
    rules = {
        "is only supported on CUDA devices with compute capability >= 9.0 or 8.9": sm >= _FIRST_WITH_FP8,
        "does not multiply two Float8_e5m2 matrices": torch.float8_e4m3fn in (a.dtype, b.dtype),
        f"needs both dimensions of mat2 to be divisible by {_MULTIPLE}": not any(size % _MULTIPLE for size in b.shape),
        "needs a row-major mat1 and a column-major mat2": a.stride(-1) == b.stride(0) == 1 or sm // 10 == 10,
    }
    for rule, holds in rules.items():
        if not holds:
            raise RuntimeError(f"torch._scaled_mm {rule}")


RULES["_scaled_mm"] = RULES["_scaled_mm_v2"] = _check


def _scaled(matrix: Any, scale: Any) -> Any:
    """Its rows lie along k. The scale is for the whole of it, for each row, or for blocks of 1 or 128 rows."""
    if scale.dtype != torch.float32:
        raise Unsupported(f"scales in {scale.dtype}")
    rows, depth = matrix.shape
    if scale.numel() == 1 or scale.shape == (rows, 1):
        return matrix.float() * scale.reshape(-1, 1)
    blocks = math.ceil(depth / _BLOCK)
    # The scales of square blocks may be padded to a multiple of four along k.
    is_of_blocks = scale.dim() == 2 and scale.shape[1] in (blocks, math.ceil(blocks / 4) * 4)
    if not is_of_blocks or len(scale) not in (rows, math.ceil(rows / _BLOCK)):
        raise RuntimeError(f"Invalid scaling configuration: {list(scale.shape)} fits no matrix of {[rows, depth]}")
    spread = scale.repeat_interleave(1 if len(scale) == rows else _BLOCK, 0).repeat_interleave(_BLOCK, 1)
    return matrix.float() * spread[:rows, :depth]


@substitute("_scaled_mm _scaled_mm.out")
def _product(
    a: Any,
    b: Any,
    scale_a: Any,
    scale_b: Any,
    bias: Any = None,
    scale_result: Any = None,
    out_dtype: Any = None,
    use_fast_accum: bool = False,
    out: Any = None,
) -> Any:
    if torch.float4_e2m1fn_x2 in (a.dtype, b.dtype):
        raise Unsupported("fp4")
    result = _scaled(a, scale_a) @ _scaled(b.T, scale_b.t()).T + (0 if bias is None else bias)
    dtype = out_dtype or a.dtype
    if dtype in _FP8:
        limit = torch.finfo(dtype).max
        result = (result if scale_result is None else result * scale_result).clamp(-limit, limit)
    return into(out, result.to(dtype))


@substitute("_scaled_mm_v2 _scaled_mm_v2.out")
def _product_by_recipe(
    a: Any,
    b: Any,
    scales_a: list[Any],
    recipe_a: object,
    swizzle_a: object,
    scales_b: list[Any],
    recipe_b: object,
    swizzle_b: object,
    bias: Any,
    out_dtype: Any,
    contraction_dim: Any = (),
    use_fast_accum: bool = False,
    out: Any = None,
) -> Any:
    """The shapes of the scales tell the recipes. Here those of B's blocks of one row come with k last."""
    if len(scales_a) + len(scales_b) != 2 or list(contraction_dim) not in ([], [1, 0], [-1, -2]):
        raise Unsupported("two levels of scales, or contraction_dim")
    [scale_b] = scales_b
    has_k_last = scale_b.dim() == 2 and len(scale_b) == b.shape[1]
    return _product(a, b, scales_a[0], scale_b.T if has_k_last else scale_b, bias, None, out_dtype, out=out)
