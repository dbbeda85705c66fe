"""Operators whose CPU kernels round more than a GPU's, by enough to fail tests with a GPU's tolerances."""

import math
from typing import Any

import torch

from ptxlab._torch import internals
from ptxlab._torch.substitutes import all_as, into, substitute, wide

_aten: Any = torch.ops.aten
_LONG_ROW = 1024
_CUBIC, _SLOPE = 0.044715, math.sqrt(2 / math.pi)


def _for_sums(tensor: Any, dim: int) -> Any:
    """A GPU sums a row as a tree. The CPU adds one after another, so a long row needs more bits."""
    if tensor.dtype == torch.float32 and not tensor.is_nested:
        return tensor.double() if tensor.dim() and tensor.size(dim) > _LONG_ROW else tensor
    return wide(tensor) if tensor.is_floating_point() else tensor


def _softmax(name: str) -> None:
    forward, backward = (internals.bare_call(internals.overload(each)) for each in (name, f"{name}_backward_data"))

    @substitute(f"{name} {name}.out")
    def values(input: Any, dim: int, half_to_float: bool, out: Any = None) -> Any:
        result = forward(_for_sums(input, dim), dim, False)
        return into(out, result if half_to_float or result.dtype == input.dtype else result.to(input.dtype))

    @substitute(f"{name}_backward_data")
    def gradient(grad: Any, output: Any, dim: int, input_dtype: Any) -> Any:
        grad = _for_sums(grad, dim)
        return backward(grad, output.to(grad.dtype), dim, grad.dtype).to(input_dtype)


_softmax("_softmax")
_softmax("_log_softmax")


def _all_wide(*tensors: Any) -> tuple[Any, ...]:
    return tuple(None if each is None else wide(each) for each in tensors)


@substitute("native_layer_norm")
def _layer_norm(input: Any, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[Any, ...]:
    """A GPU keeps the statistics in single precision, where the CPU rounds them to the input's type."""
    for each in (weight, bias):
        if each is not None and each.dtype != input.dtype:
            raise RuntimeError(f"expected scalar type {input.dtype} but found {each.dtype}")
    values, weight, bias = _all_wide(input, weight, bias)
    result, mean, scale = _aten.native_layer_norm(values, shape, weight, bias, eps)
    return result.to(input.dtype), mean, scale


@substitute("native_layer_norm_backward")
def _layer_norm_backward(grad: Any, input: Any, shape: list[int], *others: Any) -> tuple[Any, ...]:
    *statistics_and_weights, wanted = others
    gradients = _aten.native_layer_norm_backward(
        wide(grad), wide(input), shape, *_all_wide(*statistics_and_weights), wanted
    )
    return all_as(input, *gradients)


@substitute("native_batch_norm_backward")
def _batch_norm_backward(grad: Any, input: Any, weight: Any, *others: Any) -> tuple[Any, ...]:
    *statistics, is_training, eps, wanted = others
    widened = _all_wide(grad, input, weight, *statistics)
    of_input, *of_weights = _aten.native_batch_norm_backward(*widened, is_training, eps, wanted)
    return *all_as(input, of_input), *all_as(input if weight is None else weight, *of_weights)


def _squashed(x: Any) -> Any:
    """The CPU's `tanh` in single precision reaches 1 too early."""
    return (_SLOPE * (x + _CUBIC * (x * x * x))).double().tanh().to(x.dtype)


@substitute("gelu")
def _gelu(input: Any, approximate: str = "none") -> Any:
    if approximate != "tanh" or not input.is_floating_point():
        return _aten.gelu(input, approximate=approximate)
    x = wide(input)
    return (0.5 * x * (1 + _squashed(x))).to(input.dtype)


@substitute("gelu_backward")
def _gelu_backward(grad: Any, input: Any, approximate: str = "none") -> Any:
    if approximate != "tanh":
        return _aten.gelu_backward(grad, input, approximate=approximate)
    x = wide(input)
    squashed = _squashed(x)
    # A GPU does not round the square.
    flatness = (1 - squashed.double().square()).to(x.dtype)
    slope = 0.5 * (1 + squashed) + 0.5 * x * flatness * (_SLOPE * (1 + 3 * _CUBIC * (x * x)))
    return (grad * slope).to(input.dtype)
