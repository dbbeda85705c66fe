"""numba-cuda. With the argument `overrun`, a kernel forgets its guard."""

import sys

import numpy as np
from numba import cuda, float32


@cuda.jit
def block_sums(values, total):
    partial = cuda.shared.array(64, float32)
    lane = cuda.threadIdx.x
    partial[lane] = values[cuda.grid(1)]
    cuda.syncthreads()
    if lane == 0:
        for index in range(64):
            cuda.atomic.add(total, 0, partial[index])


@cuda.jit(lineinfo=True)
def overrun(out):
    out[cuda.grid(1)] = 1  # the faulty line


if sys.argv[1:] == ["overrun"]:
    overrun[1, 128](np.zeros(100, np.float32))

stream = cuda.stream()
total = cuda.to_device(np.zeros(1, np.float32), stream)
block_sums[4, 64, stream](cuda.to_device(np.arange(256, dtype=np.float32), stream), total)
stream.synchronize()
assert total.copy_to_host()[0] == 255 * 128


@cuda.jit
def halve(values):
    values[0] /= values.dtype.type(2)


# This links C++, which fails if the kernel is given line information.
halves = cuda.to_device(np.full(1, 3, np.float16))
halve[1, 1](halves)
assert halves[0] == 1.5

managed = cuda.managed_array(128, np.float32)
overrun[1, 128](managed)
cuda.synchronize()
assert (managed == 1).all()
