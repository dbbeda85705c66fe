"""The values that a GPU draws for `rand`, `randn` and `randint`, so that a seeded test has the inputs it has there.

PyTorch gives each thread of a grid its own sequence of Philox4x32-10. In each turn a thread draws four words, for
elements that lie a whole grid apart.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from ptxlab._engine.gpus import GpuProfile
from ptxlab._libraries.sequences import philox
from ptxlab._torch.substitutes import substitute

WORDS = 4
"""Of one draw. A generator's offset counts these."""
_BLOCK, _WARP = 256, 32
_PIECE = 1 << 13
"""Threads that are worked out together. Their words stay in the processor's cache."""
_SINGLE_OR_LESS = (torch.float32, torch.float16, torch.bfloat16)
_WIDE_RANGE = 1 << 28
"""From here on `randint` joins two words."""


class Draw(NamedTuple):
    """Stands for the generator in one call."""

    seed: int
    offset: int
    threads: int


def is_reproduced(name: str, arguments: Any) -> bool:
    """If not, the CPU's kernel draws values of its own."""
    if name == "random_.from":
        target, low, high = arguments
        is_whole = target.dtype in (torch.int64, torch.int32)
        return is_whole and high is not None and 0 < high - low < _WIDE_RANGE and max(-low, high) < 1 << 31
    return name in ("uniform_", "normal_") and arguments[0].dtype in _SINGLE_OR_LESS


def grid_for(elements: int, gpu: GpuProfile) -> tuple[int, int]:
    """Its threads, and their turns."""
    resident = gpu.multiprocessors * (gpu.warps_per_multiprocessor * _WARP // _BLOCK)
    threads = _BLOCK * max(1, min(resident, math.ceil(elements / _BLOCK)))
    return threads, math.ceil(elements / (threads * WORDS))


def _fill(target: Any, draw: Draw, convert: Callable[[Any], Any]) -> Any:
    """Elements are numbered in the order of their addresses."""
    ordered = target.permute(sorted(range(target.dim()), key=target.stride, reverse=True))
    count = target.numel()
    turns = math.ceil(count / (draw.threads * WORDS))
    # A small tensor needs only the first pair of words.
    rows = WORDS if count > 2 * draw.threads else 2
    values = target.new_empty(turns, rows, draw.threads)
    for turn in range(turns):
        for first in range(0, min(draw.threads, count), _PIECE):
            end = min(first + _PIECE, draw.threads, count)
            words = philox(draw.seed, draw.offset // WORDS + turn, np.arange(first, end))
            values[turn, :, first:end] = convert(torch.from_numpy(words[:rows].view(np.int64)))
    ordered.copy_(values.view(-1)[:count].view(ordered.shape))
    return target


def _fractions(words: Any) -> Any:
    """Above 0, and up to 1."""
    return words.float().mul_(2**-32).add_(2**-33)


@substitute("uniform_")
def _uniform(target: Any, low: float = 0, high: float = 1, *, generator: Any) -> Any:
    if not isinstance(generator, Draw):
        return target.uniform_(low, high, generator=generator)
    # The CPU's kernel refuses the same bounds.
    target.new_empty(0).uniform_(low, high)
    bounds = target.new_tensor([low, high])
    (low, high), width = bounds.tolist(), (bounds[1] - bounds[0]).item()

    def convert(words: Any) -> Any:
        # A GPU does not round the product.
        values = (_fractions(words).double() * width + low).float().to(target.dtype)
        return values.masked_fill_(values == high, low)

    return _fill(target, generator, convert)


@substitute("normal_")
def _normal(target: Any, mean: float = 0, deviation: float = 1, *, generator: Any) -> Any:
    if not isinstance(generator, Draw) or deviation < 0:
        return target.normal_(mean, deviation, generator=None if deviation < 0 else generator)

    def box_muller(words: Any) -> Any:
        radii, angles = (-2 * _fractions(words[0::2]).log()).sqrt(), math.tau * _fractions(words[1::2])
        return torch.stack((radii * angles.sin(), radii * angles.cos()), 1).flatten(0, 1) * deviation + mean

    return _fill(target, generator, box_muller)


@substitute("random_.from")
def _integers(target: Any, low: int, high: int | None, *, generator: Any) -> Any:
    if not isinstance(generator, Draw) or high is None:
        return target.random_(low, high, generator=generator)
    return _fill(target, generator, lambda words: words % (high - low) + low)
