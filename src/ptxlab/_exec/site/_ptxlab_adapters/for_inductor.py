"""torch.compile, when PyTorch's CUDA build is in use."""

import sys
from typing import Any


def adapt(benchmarking: Any) -> None:
    if internals := sys.modules.get("ptxlab._torch.internals"):
        internals.adapt_inductor(benchmarking)
