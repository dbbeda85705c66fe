"""tinygrad's own CUDA device. Its JIT replays a graph."""

import os

import numpy as np

os.environ["DEV"] = "CUDA:PTX"
from tinygrad import Device, Tensor, TinyJit


@TinyJit
def step(a, b):
    return (a @ b).contiguous().relu().sum(1).realize()


assert Device.DEFAULT == "CUDA"
random = np.random.default_rng(0)
for _ in range(4):
    a, b = random.integers(-4, 5, (2, 24, 24)).astype(np.float32)
    assert (step(Tensor(a).realize(), Tensor(b).realize()).numpy() == np.maximum(a @ b, 0).sum(1)).all()
