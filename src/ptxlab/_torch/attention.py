"""The fused kinds of attention, by the plain formula. PyTorch still chooses among them as it does on a GPU.

The tensors have a batch, a sequence, heads and features. For nested tensors and `varlen_attn`, all sequences are
packed into one, with a list of their starts.
"""

import math
from typing import Any

import torch

from ptxlab._torch.substitutes import Unsupported, substitute, wide

_ROWS_OF_STATISTICS = 32
"""The efficient kind pads its log-sum-exp to a multiple of this."""
_UNMASKED, _FROM_TOP_LEFT, _FROM_BOTTOM_RIGHT = range(3)


class _Sequences:
    """For each row, the sequence that it belongs to, its place there, and that sequence's length."""

    def __init__(self, rows: int, starts: Any) -> None:
        starts = torch.tensor([0, rows], device="cpu") if starts is None else starts.long()
        every_row = torch.arange(rows, device="cpu")
        self.lengths = starts.diff()
        self.is_used = every_row < starts[-1]
        self.number = (torch.bucketize(every_row, starts, right=True) - 1).clamp(max=len(starts) - 2)
        self.place = every_row - starts[self.number]


class _Attention:
    def __init__(self, query: Any, key: Any, value: Any, starts: tuple[Any, Any], scale: float | None) -> None:
        self._given, self._sharing = (query, key, value), query.shape[-2] // key.shape[-2]
        self._query = _heads_first(query)
        self._key, self._value = (_heads_first(each).repeat_interleave(self._sharing, -3) for each in (key, value))
        self._scale = query.shape[-1] ** -0.5 if scale is None else scale
        self.rows, self._columns = _Sequences(query.shape[-3], starts[0]), _Sequences(key.shape[-3], starts[1])
        self._is_seen = (self.rows.number[:, None] == self._columns.number) & self._columns.is_used

    def look(self, back: int | None, ahead: int | None, aligns_ends: bool = True) -> None:
        """How far from its own place a row sees. None, or a negative number, sets no limit."""
        own = self.rows.place
        if aligns_ends:
            own = own + (self._columns.lengths - self.rows.lengths)[self.rows.number]
        distance = self._columns.place - own[:, None]
        if back is not None and back >= 0:
            self._is_seen &= distance >= -back
        if ahead is not None and ahead >= 0:
            self._is_seen &= distance <= ahead

    def weigh(self, bias: Any, dropout: float, seed: Any) -> None:
        scores = self._query @ self._key.mT * self._scale
        if bias is not None:
            scores += bias
        self.log_sum = scores.masked_fill_(~self._is_seen, -math.inf).logsumexp(-1)
        # A row that is masked whole gives zeros.
        self._weights = scores.softmax(-1).masked_fill_(self.log_sum[..., None] == -math.inf, 0)
        self._kept: Any = 1
        if dropout:
            generator = torch.Generator("cpu").manual_seed(int(seed.view(torch.int64).flatten()[0]))
            self._kept = torch.empty_like(scores).bernoulli_(1 - dropout, generator=generator) / (1 - dropout)

    def output(self) -> Any:
        return (self._weights * self._kept @ self._value).transpose(-3, -2).to(self._given[0].dtype)

    def gradients(self, grad: Any) -> tuple[Any, ...]:
        """Of the query, the key, the value and the scores."""
        grad = _heads_first(grad)
        of_weights = grad @ self._value.mT * self._kept
        of_scores = self._weights * (of_weights - (of_weights * self._weights).sum(-1, keepdim=True))
        shared = of_scores.mT @ self._query * self._scale, (self._weights * self._kept).mT @ grad
        of_key, of_value = (each.unflatten(-3, (-1, self._sharing)).sum(-3) for each in shared)
        found = zip(self._given, (of_scores @ self._key * self._scale, of_key, of_value), strict=True)
        return *(torch.empty_like(given).copy_(each.transpose(-3, -2)) for given, each in found), of_scores


def _heads_first(tensor: Any) -> Any:
    return wide(tensor).transpose(-3, -2)


def _seed(generator: Any, *shape: int) -> Any:
    return torch.randint(1 << 62, shape, generator=generator, device="cpu")


def _refuse_any(**options: Any) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise Unsupported(name)


def _flash(
    tensors: tuple[Any, ...],
    starts: tuple[Any, Any],
    is_causal: bool,
    scale: float | None = None,
    window_size_left: int | None = None,
    window_size_right: int | None = None,
    num_splits: int | None = None,
    **others: Any,
) -> _Attention:
    _refuse_any(**others)
    query, key, value = tensors
    if query.dtype not in (torch.float16, torch.bfloat16):
        raise RuntimeError("FlashAttention only support fp16 and bf16 data type")
    attention = _Attention(query, key, value, starts, scale)
    attention.look(window_size_left, 0 if is_causal else window_size_right)
    return attention


@substitute("_flash_attention_forward")
def _flash_forward(*arguments: Any, generator: Any, **options: Any) -> tuple[Any, ...]:
    query, key, value, row_starts, column_starts, _, _, dropout, is_causal, returns_mask = arguments
    attention = _flash((query, key, value), (row_starts, column_starts), is_causal, debug_mask=returns_mask, **options)
    seeds = _seed(generator, 2).view(torch.uint64)
    attention.weigh(None, dropout, seeds)
    output = torch.empty_like(query).copy_(attention.output())
    return output, attention.log_sum.contiguous(), seeds, seeds[0].clone(), query.new_empty(0)


@substitute("_flash_attention_backward")
def _flash_backward(*arguments: Any, **options: Any) -> tuple[Any, ...]:
    grad, query, key, value, _, _, row_starts, column_starts, _, _, dropout, is_causal, seeds, _ = arguments
    attention = _flash((query, key, value), (row_starts, column_starts), is_causal, **options)
    attention.weigh(None, dropout, seeds)
    return attention.gradients(grad)[:3]


def _efficient(
    tensors: tuple[Any, ...],
    starts: tuple[Any, Any],
    mask: int,
    scale: float | None = None,
    num_splits_key: int | None = None,
    **others: Any,
) -> _Attention:
    _refuse_any(**others)
    query, key, value = tensors
    attention = _Attention(query, key, value, starts, scale)
    attention.look(None, None if mask == _UNMASKED else 0, aligns_ends=mask == _FROM_BOTTOM_RIGHT)
    return attention


@substitute("_efficient_attention_forward")
def _efficient_forward(*arguments: Any, generator: Any, **options: Any) -> tuple[Any, ...]:
    query, key, value, bias, row_starts, column_starts, most_rows, most_columns, dropout, mask, *keeps_log = arguments
    attention = _efficient((query, key, value), (row_starts, column_starts), mask, **options)
    seed, rows = _seed(generator), attention.rows
    attention.weigh(bias, dropout, seed)
    if row_starts is None:
        most_rows, most_columns = query.shape[1], key.shape[1]
    batch = len(query) if row_starts is None else len(rows.lengths)
    padded = most_rows + -most_rows % _ROWS_OF_STATISTICS if any(keeps_log) else 0
    log_sum = attention.log_sum.new_full((batch, query.shape[2], padded), math.inf)
    if padded and row_starts is None:
        log_sum[..., :most_rows] = attention.log_sum
    elif padded:
        log_sum[rows.number[rows.is_used], :, rows.place[rows.is_used]] = attention.log_sum[0].T[rows.is_used]
    return attention.output().contiguous(), log_sum, seed, seed.clone(), most_rows, most_columns or 0


@substitute("_efficient_attention_backward")
def _efficient_backward(*arguments: Any, **options: Any) -> tuple[Any, ...]:
    grad, query, key, value, bias, _, row_starts, column_starts, _, _, _, dropout, seed, _, mask, has_grad = arguments
    attention = _efficient((query, key, value), (row_starts, column_starts), mask, **options)
    attention.weigh(bias, dropout, seed)
    *gradients, of_scores = attention.gradients(grad)
    return *gradients, of_scores.sum_to_size(bias.shape).to(bias.dtype) if has_grad else None


def _swapped(*tensors: Any) -> list[Any]:
    """`scaled_dot_product_attention` has the heads before the sequence."""
    return [each.transpose(1, 2) for each in tensors]


@substitute("_scaled_dot_product_flash_attention")
def _plain_flash(
    query: Any, key: Any, value: Any, dropout: float = 0, is_causal: bool = False, mask: bool = False, **options: Any
) -> tuple[Any, ...]:
    lengths = query.shape[2], key.shape[2]
    output, log_sum, *rest = _flash_forward(
        *_swapped(query, key, value), None, None, *lengths, dropout, is_causal, mask, **options
    )
    return *_swapped(output), log_sum, None, None, *lengths, *rest


@substitute("_scaled_dot_product_flash_attention_backward")
def _plain_flash_backward(*arguments: Any, **options: Any) -> tuple[Any, ...]:
    return tuple(_swapped(*_flash_backward(*_swapped(*arguments[:5]), None, None, None, *arguments[8:], **options)))


@substitute("_scaled_dot_product_efficient_attention")
def _plain_efficient(
    query: Any,
    key: Any,
    value: Any,
    bias: Any,
    keeps_log: bool,
    dropout: float = 0,
    causal: bool = False,
    **options: Any,
) -> tuple[Any, ...]:
    mask = _FROM_TOP_LEFT if causal else _UNMASKED
    output, *rest = _efficient_forward(
        *_swapped(query, key, value), bias, None, None, None, None, dropout, mask, keeps_log, **options
    )
    return *_swapped(output), *rest[:3]


@substitute("_scaled_dot_product_efficient_attention_backward")
def _plain_efficient_backward(*arguments: Any, **options: Any) -> tuple[Any, ...]:
    bias, _, _, seed, _, dropout, wanted, *is_causal = arguments[4:]
    mask, has_grad = _FROM_TOP_LEFT if any(is_causal) else _UNMASKED, wanted[3] and bias is not None
    *gradients, of_bias = _efficient_backward(
        *_swapped(*arguments[:4]), bias, *[None] * 6, dropout, seed, None, mask, has_grad, **options
    )
    return *_swapped(*(each.contiguous() for each in gradients)), of_bias
