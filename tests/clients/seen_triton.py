import sys

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, width, SHIFTS: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, 128)
    row = tl.load(x + at, tl.arange(0, 128) < width, -float("inf"))  # before
    if SHIFTS:
        row -= tl.max(row)
    power = tl.exp(row)  # stop
    result = power / tl.sum(power)  # birth
    if width > 128:
        tl.store(x, 0.0)  # missed
    tl.store(out + at, result, tl.arange(0, 128) < width)


def test_it(shifts=True):
    x = torch.arange(200.0, device=triton.runtime.driver.active.get_active_torch_device())
    softmax[(2,)](x, out := torch.empty_like(x), 100, shifts)
    assert not shifts or torch.allclose(out.view(2, -1), x.view(2, -1).softmax(1))


if __name__ == "__main__":
    test_it(not sys.argv[1:])
