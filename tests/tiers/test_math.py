"""CUDA's mathematical functions, as its compiler writes them, are a second source of intricate kernels."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pytest

import ptxlab

_OF_ONE = "acos asinh atan atanh cbrt cosh cospi erf erfcinv exp expm1 lgamma log log1p round rsqrt sin tan tgamma"
_OF_TWO = "atan2 fdim fmod hypot nextafter pow remainder"
CALLS = dict.fromkeys(_OF_ONE.split(), "(a)") | dict.fromkeys(_OF_TWO.split(), "(a, b)")
TYPES = {"float": np.float32, "double": np.float64}


@functools.cache
def compiled(type):
    head = f"({type} *out, {type} *x, {type} *y) {{ int i = blockIdx.x * 256 + threadIdx.x; {type} a = x[i], b = y[i];"
    kernels = (f'extern "C" __global__ void of_{name}{head} out[i] = {name}{call}; }}' for name, call in CALLS.items())
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "math.cu")).write_text("\n".join(kernels))
        return ptxlab.load(path).ptx


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", CALLS)
def test_the_tiers_agree(name, type):
    dtype, random = TYPES[type], np.random.default_rng(0)
    ordinary = random.normal(0, 3, (2, 1024)).astype(dtype)
    x, y = np.hstack([ordinary, np.frombuffer(random.bytes(ordinary.nbytes), dtype).reshape(2, -1)])
    results = np.zeros((2, len(x)), dtype)
    for tier, out in enumerate(results, 1):
        ptxlab.load(compiled(type), tier=tier).get_function(f"of_{name}")(len(x) // 256, 256, (out, x, y))
    assert results[0].any() and results[0].tobytes() == results[1].tobytes()
