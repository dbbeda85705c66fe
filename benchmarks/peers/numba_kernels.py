"""The kernels of kernels.cu, for Numba's simulator. Every array is flat."""

import math

from numba import cuda, float32, int32


@cuda.jit
def triad(a, b, c, n):
    if (i := cuda.grid(1)) < n:
        a[i] = b[i] + 3 * c[i]


@cuda.jit
def stencil(out, in_, n):
    x, y = cuda.grid(2)
    if 0 < x < n - 1 and 0 < y < n - 1:
        i = y * n + x
        out[i] = 0.2 * (in_[i] + in_[i - 1] + in_[i + 1] + in_[i - n] + in_[i + n])


@cuda.jit
def transpose(out, in_, n):
    tile = cuda.shared.array((32, 33), float32)
    tx, ty, left, top = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.x * 32, cuda.blockIdx.y * 32
    for j in range(0, 32, 8):
        tile[ty + j, tx] = in_[(top + ty + j) * n + left + tx]
    cuda.syncthreads()
    for j in range(0, 32, 8):
        out[(left + ty + j) * n + top + tx] = tile[tx, ty + j]


@cuda.jit
def reduction(sums, in_, n):
    part = cuda.shared.array(256, float32)
    t, step = cuda.threadIdx.x, 128
    part[t] = in_[cuda.grid(1)]
    cuda.syncthreads()
    while step:
        if t < step:
            part[t] += part[t + step]
        cuda.syncthreads()
        step //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = part[0]


@cuda.jit
def scan(out, in_, n):
    sums = cuda.shared.array(256, int32)
    t, step = cuda.threadIdx.x, 1
    sums[t] = in_[cuda.grid(1)]
    cuda.syncthreads()
    while step < 256:
        before = sums[t - step] if t >= step else 0
        cuda.syncthreads()
        sums[t] += before
        cuda.syncthreads()
        step *= 2
    out[cuda.grid(1)] = sums[t]


@cuda.jit
def histogram(bins, in_, n):
    own = cuda.shared.array(256, int32)
    own[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), n, cuda.gridsize(1)):
        cuda.atomic.add(own, in_[i], 1)
    cuda.syncthreads()
    cuda.atomic.add(bins, cuda.threadIdx.x, own[cuda.threadIdx.x])


@cuda.jit
def spmv(y, starts, columns, values, x, n):
    if (row := cuda.grid(1)) < n:
        total = 0.0
        for j in range(starts[row], starts[row + 1]):
            total += values[j] * x[columns[j]]
        y[row] = total


@cuda.jit
def nbody(pulls, bodies, n):
    tile = cuda.shared.array((128, 4), float32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    own_x, own_y, own_z = bodies[4 * i], bodies[4 * i + 1], bodies[4 * i + 2]
    pull_x = pull_y = pull_z = 0.0
    for first in range(0, n, 128):
        for k in range(4):
            tile[t, k] = bodies[4 * (first + t) + k]
        cuda.syncthreads()
        for j in range(128):
            x, y, z = tile[j, 0] - own_x, tile[j, 1] - own_y, tile[j, 2] - own_z
            scale = tile[j, 3] / math.sqrt(x * x + y * y + z * z + 0.01) ** 3
            pull_x, pull_y, pull_z = pull_x + x * scale, pull_y + y * scale, pull_z + z * scale
        cuda.syncthreads()
    pulls[4 * i], pulls[4 * i + 1], pulls[4 * i + 2] = pull_x, pull_y, pull_z


@cuda.jit
def sort(out, in_, n):
    keys = cuda.shared.array(256, int32)
    t = cuda.threadIdx.x
    keys[t] = in_[cuda.grid(1)]
    cuda.syncthreads()
    for size in range(1, 9):
        for step in range(size - 1, -1, -1):
            other = t ^ 1 << step
            if other > t and (keys[t] > keys[other]) == (t >> size & 1 == 0):
                keys[t], keys[other] = keys[other], keys[t]
            cuda.syncthreads()
    out[cuda.grid(1)] = keys[t]


@cuda.jit
def sgemm(c, a, b, n):
    rows = cuda.shared.array((16, 16), float32)
    columns = cuda.shared.array((16, 16), float32)
    (x, y), tx, ty, total = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y, 0.0
    for first in range(0, n, 16):
        rows[ty, tx], columns[ty, tx] = a[y * n + first + tx], b[(first + ty) * n + x]
        cuda.syncthreads()
        for k in range(16):
            total += rows[ty, k] * columns[k, tx]
        cuda.syncthreads()
    c[y * n + x] = total


@cuda.jit
def collatz(lengths, n):
    x, length = cuda.grid(1) + 1, 0
    while x != 1:
        x, length = 3 * x + 1 if x % 2 else x // 2, length + 1
    lengths[cuda.grid(1)] = length
