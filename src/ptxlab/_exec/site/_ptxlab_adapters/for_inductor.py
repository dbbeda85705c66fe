"""torch.compile, when PyTorch's CUDA build is in use."""

import sys
from typing import Any


def adapt(module: Any) -> None:
    if not (internals := sys.modules.get("ptxlab._torch.internals")):
        return
    if module.__name__.endswith("benchmarking"):
        internals.adapt_inductor(module)
    else:
        internals.adapt_graph_trees(module)
