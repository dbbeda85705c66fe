"""Operators that PyTorch has only for GPUs, or with more options there, in terms of those that the CPU has."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

_F = TypeVar("_F", bound=Callable[..., Any])
_aten: Any = torch.ops.aten
BY_NAME: dict[str, Callable[..., Any]] = {}
RULES: dict[str, Callable[..., None]] = {}
"""By an operator's name without its overload. Each refuses what a GPU does, given the CUDA tensors of the call."""


class Unsupported(Exception):
    """It names an option that a substitute lacks."""


def substitute(names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        BY_NAME.update(dict.fromkeys(names.split(), function))
        return function

    return register


def wide(tensor: Any) -> Any:
    """In the precision that a GPU computes its type in."""
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def into(out: Any, result: Any) -> Any:
    if out is None:
        return result
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def _product(name: str) -> None:
    @substitute(f"{name}.dtype {name}.dtype_out")
    def with_result_type(*arguments: Any, out: Any = None, **factors: Any) -> Any:
        *operands, dtype = arguments
        return into(out, getattr(torch, name)(*map(wide, operands), **factors).to(dtype))


for _name in ("mm", "bmm", "addmm", "baddbmm"):
    _product(_name)


@substitute("_use_cudnn_ctc_loss _use_cudnn_ctc_loss.Tensor _use_miopen_ctc_loss _use_miopen_ctc_loss.Tensor")
def _has_vendor_kernel(*arguments: Any) -> bool:
    return False


@substitute("native_dropout")
def _dropout(input: Any, p: float, train: bool | None, generator: Any) -> tuple[Any, Any]:
    if train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    return _fused_dropout(input, 1 - p, generator)


@substitute("_fused_dropout")
def _fused_dropout(input: Any, kept: float, generator: Any) -> tuple[Any, Any]:
    mask = torch.empty_like(input, dtype=torch.bool).bernoulli_(kept, generator=generator)
    return _masked_scale(input, mask, 1 / kept if kept else 0), mask


@substitute("_masked_scale")
def _masked_scale(input: Any, mask: Any, scale: float) -> Any:
    return (wide(input) * mask * scale).to(input.dtype)


def _with_bias(gates: Any, bias: Any) -> Any:
    return wide(gates) if bias is None else wide(gates) + wide(bias)


def all_as(model: Any, *tensors: Any) -> tuple[Any, ...]:
    return tuple(None if each is None else each.to(model.dtype) for each in tensors)


@substitute("_thnn_fused_lstm_cell")
def _lstm(inputs: Any, hidden: Any, cell: Any, input_bias: Any = None, hidden_bias: Any = None) -> tuple[Any, ...]:
    """The third result is for the backward pass: the gates after their activations."""
    entry, forget, candidate, output = (_with_bias(inputs, input_bias) + _with_bias(hidden, hidden_bias)).chunk(4, 1)
    gates = entry, forget, candidate, output = entry.sigmoid(), forget.sigmoid(), candidate.tanh(), output.sigmoid()
    new_cell = forget * cell + entry * candidate
    return all_as(cell, output * new_cell.tanh(), new_cell, torch.cat(gates, 1))


@substitute("_thnn_fused_lstm_cell_backward_impl")
def _lstm_backward(
    of_hidden: Any, of_cell: Any, cell: Any, new_cell: Any, gates: Any, has_bias: bool
) -> tuple[Any, ...]:
    entry, forget, candidate, output = wide(gates).chunk(4, 1)
    of_hidden, of_cell = (torch.zeros_like(entry) if each is None else wide(each) for each in (of_hidden, of_cell))
    squashed = wide(new_cell).tanh()
    of_cell = of_cell + of_hidden * output * (1 - squashed**2)
    parts = (
        of_cell * candidate * entry * (1 - entry),
        of_cell * cell * forget * (1 - forget),
        of_cell * entry * (1 - candidate**2),
        of_hidden * squashed * output * (1 - output),
    )
    of_gates = torch.cat(parts, 1)
    return all_as(cell, of_gates, of_cell * forget, of_gates.sum(0) if has_bias else None)


@substitute("_thnn_fused_gru_cell")
def _gru(inputs: Any, hidden: Any, state: Any, input_bias: Any = None, hidden_bias: Any = None) -> tuple[Any, ...]:
    """The second result is for the backward pass."""
    of_input, of_state = _with_bias(inputs, input_bias).chunk(3, 1), _with_bias(hidden, hidden_bias).chunk(3, 1)
    reset, update = (of_input[0] + of_state[0]).sigmoid(), (of_input[1] + of_state[1]).sigmoid()
    candidate = (of_input[2] + reset * of_state[2]).tanh()
    kept = torch.cat((reset, update, candidate, wide(state), of_state[2]), 1)
    return all_as(state, candidate + update * (state - candidate), kept)


@substitute("_thnn_fused_gru_cell_backward")
def _gru_backward(grad: Any, kept: Any, has_bias: bool) -> tuple[Any, ...]:
    reset, update, candidate, state, hidden_part = wide(kept).chunk(5, 1)
    of_candidate = grad * (1 - update) * (1 - candidate**2)
    of_reset = of_candidate * hidden_part * reset * (1 - reset)
    of_update = grad * (state - candidate) * update * (1 - update)
    of_input = torch.cat((of_reset, of_update, of_candidate), 1)
    of_hidden = torch.cat((of_reset, of_update, of_candidate * reset), 1)
    of_biases = (of_input.sum(0), of_hidden.sum(0)) if has_bias else (None, None)
    return all_as(kept, of_input, of_hidden, grad * update, *of_biases)


def _bags(name: str) -> None:
    @substitute(name)
    def with_each_bag(weight: Any, indices: Any, offsets: Any, *options: Any) -> tuple[Any, ...]:
        """For sums, the CPU does not say which bag each index is in."""
        result, bags, *others = getattr(_aten, name)(weight, indices, offsets, *options)
        if bags.shape != indices.shape:
            bags = torch.searchsorted(offsets, torch.arange(len(indices), device="cpu"), right=True).to(bags.dtype) - 1
        return result, bags, *others


_bags("_embedding_bag")
_bags("_embedding_bag_forward_only")


@substitute("_fused_rms_norm")
def _rms_norm(input: Any, shape: list[int], weight: Any, eps: float | None) -> tuple[Any, Any]:
    values = wide(input)
    squares = values.square().mean(list(range(-len(shape), 0)), keepdim=True)
    scale = (squares + (torch.finfo(values.dtype).eps if eps is None else eps)).rsqrt()
    normal = values * scale
    return (normal if weight is None else normal * weight).to(input.dtype).contiguous(), scale


@substitute("_fused_rms_norm_backward")
def _rms_norm_backward(grad: Any, input: Any, shape: list[int], scale: Any, weight: Any, wanted: list[bool]) -> Any:
    normal, of_normal = wide(input) * scale, wide(grad) if weight is None else wide(grad) * weight
    of_input = (of_normal - normal * (of_normal * normal).mean(list(range(-len(shape), 0)), keepdim=True)) * scale
    of_weight = None
    if wanted[1] and weight is not None:
        of_weight = (grad * normal).reshape(-1, *shape).sum(0).to(weight.dtype)
    return of_input.to(input.dtype).contiguous() if wanted[0] else None, of_weight


def _eliminated(matrix: Any) -> tuple[Any, Any, Any]:
    """LU without pivoting: both factors in one matrix, the pivots, and the place of the first zero among those."""
    factors, steps = matrix.mT.clone(memory_format=torch.contiguous_format).mT, min(matrix.shape[-2:])
    places = torch.arange(1, steps + 1, dtype=torch.int32, device="cpu")
    first_zero = places.new_zeros(matrix.shape[:-2])
    for at in range(steps):
        pivot, below = factors[..., at, at, None], factors[..., at + 1 :, at]
        first_zero[(pivot[..., 0] == 0) & (first_zero == 0)] = at + 1
        below /= pivot.masked_fill(pivot == 0, 1)
        factors[..., at + 1 :, at + 1 :] -= below[..., None] * factors[..., at, None, at + 1 :]
    return factors, places.expand(*matrix.shape[:-2], steps).clone(), first_zero


@substitute("linalg_lu_factor_ex linalg_lu_factor_ex.out")
def _lu_factor(matrix: Any, pivot: bool = True, check_errors: bool = False, **outs: Any) -> tuple[Any, ...]:
    # The CPU's own also refuses what is no matrix of floats.
    results = torch.linalg.lu_factor_ex(matrix, check_errors=check_errors and pivot)
    if not pivot:
        results = _eliminated(matrix)
        if check_errors and results[2].any():
            raise RuntimeError("torch.linalg.lu_factor_ex: U has a zero on its diagonal")
    return tuple(into(outs.get(name), each) for name, each in zip(("LU", "pivots", "info"), results, strict=True))


@substitute("linalg_lu linalg_lu.out")
def _lu(matrix: Any, pivot: bool = True, **outs: Any) -> tuple[Any, ...]:
    results = torch.lu_unpack(*_lu_factor(matrix, pivot)[:2], unpack_pivots=pivot)
    return tuple(into(outs.get(name), each) for name, each in zip("PLU", results, strict=True))
