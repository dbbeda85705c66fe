"""The fused kinds of attention, by the plain formula. PyTorch still chooses among them as it does on a GPU."""

import math
from typing import Any

import torch

from ptxlab._torch.substitutes import substitute, wide

_ROWS_OF_STATISTICS = 32
"""The efficient kind pads its log-sum-exp to a multiple of this."""


class _Attention:
    def __init__(self, query: Any, key: Any, value: Any, scale: float | None) -> None:
        self._given, self._sharing = (query, key, value), query.shape[1] // key.shape[1]
        self._query = wide(query)
        self._key, self._value = (wide(each).repeat_interleave(self._sharing, 1) for each in (key, value))
        self._scale = query.shape[-1] ** -0.5 if scale is None else scale

    def weigh(self, bias: Any, is_causal: bool, dropout: float, seed: Any) -> None:
        scores = self._query @ self._key.mT * self._scale
        if bias is not None:
            scores += bias
        if is_causal:
            scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool, device="cpu").triu(1), -math.inf)
        self.log_sum = scores.logsumexp(-1)
        # A row that is masked whole gives zeros.
        self._weights = (scores - self.log_sum.masked_fill(self.log_sum == -math.inf, 0)[..., None]).exp()
        self._kept: Any = 1
        if dropout:
            generator = torch.Generator("cpu").manual_seed(int(seed.view(torch.int64).flatten()[0]))
            self._kept = torch.empty_like(scores).bernoulli_(1 - dropout, generator=generator) / (1 - dropout)

    def output(self) -> Any:
        return (self._weights * self._kept @ self._value).to(self._given[0].dtype)

    def gradients(self, grad: Any) -> tuple[Any, ...]:
        """Of the query, the key, the value and the scores."""
        of_weights = wide(grad) @ self._value.mT * self._kept
        of_scores = self._weights * (of_weights - (of_weights * self._weights).sum(-1, keepdim=True))
        shared = of_scores.mT @ self._query * self._scale, (self._weights * self._kept).mT @ wide(grad)
        of_key, of_value = (each.unflatten(1, (-1, self._sharing)).sum(2) for each in shared)
        found = of_scores @ self._key * self._scale, of_key, of_value
        return *(torch.empty_like(given).copy_(each) for given, each in zip(self._given, found, strict=True)), of_scores


def _seed(generator: Any, *shape: int) -> Any:
    return torch.randint(1 << 62, shape, generator=generator, device="cpu")


@substitute("_scaled_dot_product_flash_attention")
def _flash(
    query: Any,
    key: Any,
    value: Any,
    dropout: float = 0,
    is_causal: bool = False,
    returns_mask: bool = False,
    *,
    scale: float | None = None,
    generator: Any,
) -> tuple[Any, ...]:
    if returns_mask:
        raise NotImplementedError("ptxlab cannot give the debug mask of aten::_scaled_dot_product_flash_attention")
    attention, seeds = _Attention(query, key, value, scale), _seed(generator, 2).view(torch.uint64)
    attention.weigh(None, is_causal, dropout, seeds)
    output, lengths = torch.empty_like(query).copy_(attention.output()), (query.shape[2], key.shape[2])
    return output, attention.log_sum, None, None, *lengths, seeds, seeds[0].clone(), query.new_empty(0)


@substitute("_scaled_dot_product_flash_attention_backward")
def _flash_backward(grad: Any, query: Any, key: Any, value: Any, *rest: Any, scale: float | None = None) -> Any:
    *_, dropout, is_causal, seeds, _ = rest
    attention = _Attention(query, key, value, scale)
    attention.weigh(None, is_causal, dropout, seeds)
    return attention.gradients(grad)[:3]


def _heads_inside(tensor: Any) -> Any:
    return tensor.transpose(1, 2).contiguous().transpose(1, 2)


@substitute("_scaled_dot_product_efficient_attention")
def _efficient(
    query: Any,
    key: Any,
    value: Any,
    bias: Any,
    keeps_log_sum: bool,
    dropout: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    generator: Any,
) -> tuple[Any, ...]:
    attention, seed = _Attention(query, key, value, scale), _seed(generator)
    attention.weigh(bias, is_causal, dropout, seed)
    log_sum = torch.nn.functional.pad(attention.log_sum, (0, -query.shape[2] % _ROWS_OF_STATISTICS), value=math.inf)
    return _heads_inside(attention.output()), log_sum if keeps_log_sum else log_sum[..., :0], seed, seed.clone()


@substitute("_scaled_dot_product_efficient_attention_backward")
def _efficient_backward(
    grad: Any,
    query: Any,
    key: Any,
    value: Any,
    bias: Any,
    output: Any,
    log_sum: Any,
    seed: Any,
    offset: Any,
    dropout: float,
    wanted: list[bool],
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    attention = _Attention(query, key, value, scale)
    attention.weigh(bias, is_causal, dropout, seed)
    *gradients, of_scores = attention.gradients(grad)
    of_bias = of_scores.sum_to_size(bias.shape).to(bias.dtype) if wanted[3] and bias is not None else None
    return *map(_heads_inside, gradients), of_bias
