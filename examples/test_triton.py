"""An ordinary test of a Triton kernel, which knows nothing of ptxlab. The kernel forgets the mask of its store."""

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def double(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at, mask=at < count, other=0))


@pytest.mark.parametrize("count", [100, 256])
def test_double(count):
    x = torch.randn(count, device="cuda")
    y = torch.empty_like(x)
    double[(triton.cdiv(count, 128),)](x, y, count, BLOCK=128)
    torch.testing.assert_close(y, 2 * x)
