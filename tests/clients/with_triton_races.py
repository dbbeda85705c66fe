"""Two correct kernels, in which Triton's own code races harmlessly, and three whose authors are at fault."""

import torch
import triton
import triton.language as tl


@triton.jit
def sum_squares(x, totals):
    row = tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128))
    tl.store(totals + tl.program_id(0), tl.sum(row * row))


@triton.jit
def double(x, n):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(x + at, tl.load(x + at, at < n) * 2, at < n)


@triton.jit
def share_a_total(x, total):
    tl.store(total, tl.sum(tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128))))


@triton.jit
def read_a_neighbour(x):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(x + at, tl.load(x + (at ^ 64)) + 1)


@triton.jit
def store_a_range(x, out):
    at = tl.arange(0, 32)
    row = tl.load(x + at)
    tl.store(out + at // 32, row - tl.sum(row))


torch.manual_seed(0)
x, totals = torch.randn(16, 128), torch.empty(16)
sum_squares[(16,)](x, totals)
torch.testing.assert_close(totals, (x * x).sum(1))
doubled = x.clone()
double[(32,)](doubled, x.numel(), num_warps=4)
assert torch.equal(doubled, 2 * x)

share_a_total[(2,)](x, totals)
read_a_neighbour[(2,)](x)
store_a_range[(1,)](x, totals)
