"""Triton on CPU tensors. With the argument `overrun`, a kernel forgets its mask."""

import sys

import torch
import triton
import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()
CONFIGS = [triton.Config({"BLOCK": block}, num_warps=warps) for block, warps in ((128, 2), (512, 4))]
ROW_CONFIGS = [triton.Config({}, num_warps=warps) for warps in (1, 4)]


@triton.autotune(CONFIGS, key=["n"])
@triton.jit
def add(a, b, total, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(total + at, tl.load(a + at, at < n) + tl.load(b + at, at < n), at < n)


@triton.autotune(ROW_CONFIGS, key=["width"])
@triton.jit
def softmax(x, y, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, column < width, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + at, weights / tl.sum(weights), column < width)


@triton.autotune(CONFIGS, key=["width"])
@triton.jit
def layer_norm(x, scale, shift, y, width, BLOCK: tl.constexpr):
    x += tl.program_id(0) * width
    y += tl.program_id(0) * width
    sums, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        part = tl.load(x + at, at < width, 0).to(tl.float32)
        sums, squares = sums + part, squares + part * part
    mean = tl.sum(sums) / width
    factor = tl.rsqrt(tl.sum(squares) / width - mean * mean + 1e-5)
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        normal = (tl.load(x + at, at < width) - mean) * factor
        tl.store(y + at, normal * tl.load(scale + at, at < width) + tl.load(shift + at, at < width), at < width)


@triton.jit
def gather_through(table, out):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0), tl.load(source))


@triton.jit
def overrun(out):
    tl.store(out + tl.arange(0, 128), 1.0)  # the faulty line


if sys.argv[1:] == ["overrun"]:
    overrun[(1,)](torch.zeros(100, device=DEVICE))

if sys.argv[1:] == ["meta"]:
    overrun[(1,)](torch.zeros(128, device="meta"))

assert torch.cuda.get_device_capability() == (7, 5) and "T4" in torch.cuda.get_device_name(0)
assert torch.cuda.device_count() == 1 and torch.cuda.get_device_properties(DEVICE).multi_processor_count == 40
with torch.random.fork_rng():
    torch.rand(1)

torch.manual_seed(0)
a, b = torch.rand(2, 5000, device=DEVICE)
total = torch.empty_like(a)
add[lambda chosen: (triton.cdiv(5000, chosen["BLOCK"]),)](a, b, total, 5000)
torch.cuda.synchronize()
assert torch.equal(total, a + b) and total.device == DEVICE

x = torch.randn(37, 781, device=DEVICE)
y = torch.empty_like(x)
softmax[(37,)](x, y, 781, BLOCK=1024)
torch.testing.assert_close(y, torch.softmax(x, 1))

scale, shift = torch.rand(2, 781).half()
y = torch.empty_like(x).half()
layer_norm[(37,)](x.half(), scale, shift, y, 781)
expected = torch.nn.functional.layer_norm(x.half().float(), (781,), scale.float(), shift.float())
torch.testing.assert_close(y, expected.half())

gather_through[(2,)](torch.tensor([a.data_ptr(), b.data_ptr()]), total)
assert total[:2].tolist() == [a[0], b[0]]
assert triton.testing.do_bench(lambda: gather_through[(1,)](torch.tensor([a.data_ptr()]), total), 1, 1) > 0
