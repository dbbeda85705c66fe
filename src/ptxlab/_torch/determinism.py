"""Operators that a GPU refuses under `torch.use_deterministic_algorithms`, though the CPU's kernels do not."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

_ALWAYS = """
    avg_pool3d_backward _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward adaptive_max_pool2d_backward
    fractional_max_pool2d_backward fractional_max_pool3d_backward reflection_pad1d_backward reflection_pad3d_backward
    upsample_linear1d_backward upsample_bilinear2d_backward upsample_bicubic2d_backward upsample_trilinear3d_backward
    grid_sampler_2d_backward grid_sampler_3d_backward _ctc_loss_backward put_
""".split()
_NO_REDUCTION, _MAX_MODE = 0, 2
_WHEN: dict[str, Callable[[dict[str, Any]], bool]] = {
    **dict.fromkeys(_ALWAYS, lambda given: True),
    "nll_loss2d_forward": lambda given: given["reduction"] != _NO_REDUCTION,
    "_embedding_bag_backward": lambda given: given["mode"] == _MAX_MODE,
    "histc": lambda given: given["self"].is_floating_point(),
    "bincount": lambda given: given.get("weights") is not None,
    "median": lambda given: "dim" in given,
    "scatter_reduce": lambda given: given["reduce"] == "prod",
    "scatter_reduce_": lambda given: given["reduce"] == "prod",
}
"""From that function's documentation. Each is given the call's arguments by name."""


def is_listed(name: str) -> bool:
    return name.partition(".")[0] in _WHEN


def alert(name: str, given: dict[str, Any]) -> None:
    if not _WHEN[name.partition(".")[0]](given):
        return
    message = f"{name} does not have a deterministic implementation, but you set 'torch.use_deterministic_algorithms"
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(f"{message}(True)'")
    warnings.warn(f"{message}(True, warn_only=True)'", stacklevel=1)
