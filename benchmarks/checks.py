"""What the checks cost in time and in memory. It fails above the stated multiples."""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ptxlab

ROOT = Path(__file__).parents[1]
CHECKS, MOST_ON_AVERAGE, MOST_TIME, MOST_MEMORY, ROUNDS = ("race", "init", "sync"), 4, 6, 12, 9
LEAST_GAIN = 1.6
REDUCTION = """
__global__ void total(int n, const float *x, float *sum) {
    __shared__ float part[256];
    part[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
    for (int step = 128; __syncthreads(), step; step /= 2)
        if (threadIdx.x < step) part[threadIdx.x] += part[threadIdx.x + step];
    if (threadIdx.x == 0) atomicAdd(sum, part[0]);
}
__global__ void histogram(const unsigned *keys, unsigned *counts) {
    atomicAdd(&counts[keys[blockIdx.x * 256 + threadIdx.x]], 1);
}"""


def jobs(folder):
    (own := Path(folder, "own.cu")).write_text(REDUCTION)
    n, floats = 1 << 22, lambda *shape: np.ones(shape, np.float32)
    keys = np.random.default_rng(0).integers(256, size=n, dtype=np.uint32)
    picture = np.zeros((512, 512), np.int32), np.zeros(1, np.uint64), 512, 512, 0.005, 256
    yield "saxpy", ROOT / "examples/saxpy.cu", n // 256, 256, (n, 2.0, floats(n), floats(n))
    yield "sgemm", ROOT / "benchmarks/peers/kernels.cu", (24, 24), (16, 16), (*floats(3, 384, 384), 384)
    yield "total", own, n // 1024, 256, (n, floats(n), floats(1))
    yield "histogram", own, n // 256, 256, (keys, np.zeros(256, np.uint32))
    yield "mandelbrot", ROOT / "examples/mandelbrot.cu", (32, 32), (16, 16), picture


def seconds(kernel, launch, clock=time.process_time):
    started = clock()
    kernel(*launch)
    return clock() - started


def peak_kib():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def shadow_multiple(count):
    """Of the bytes that saxpy touches, in a process of its own."""
    saxpy = ptxlab.load(ROOT / "examples/saxpy.cu", checks=CHECKS).get_function("saxpy")
    x, y = np.ones((2, count), np.float32)
    before = peak_kib()
    saxpy(count // 256, 256, (count, 2.0, x, y))
    return (peak_kib() - before) * 1024 / (x.nbytes + y.nbytes)


def main():
    ratios, gains = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name, path, *launch in jobs(folder):
            kernels = [ptxlab.load(path, threads=1, checks=each, tier=1).get_function(name) for each in ((), CHECKS)]
            off, on = np.min([[seconds(kernel, launch) for kernel in kernels] for _ in range(ROUNDS)], axis=0)
            kernels += [ptxlab.load(path, threads=2, checks=each, tier=1).get_function(name) for each in ((), CHECKS)]
            rounds = [[seconds(kernel, launch, time.monotonic) for kernel in kernels] for _ in range(ROUNDS)]
            one_off, one, two_off, two = np.min(rounds, axis=0)
            print(f"{name:<12}{1e3 * off:7.1f} ms off {1e3 * on:8.1f} ms on {on / off:5.1f}x", end="")
            print(f"   two threads: {one / two:.2f}x the speed, and {one_off / two_off:.2f}x when off", flush=True)
            ratios.append(on / off)
            gains.append(one / two)
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.1f}x, and {statistics.geometric_mean(gains):.2f}x")
    missed = statistics.geometric_mean(ratios) > MOST_ON_AVERAGE or max(ratios) > MOST_TIME
    missed |= statistics.geometric_mean(gains) < LEAST_GAIN
    for count in (1 << 22, 10 << 22):
        multiple = float(subprocess.check_output([sys.executable, __file__, str(count)]))
        print(f"Shadow memory for {8 * count >> 20} MiB of saxpy: {multiple:.1f}x")
        missed |= multiple > MOST_MEMORY
    return missed


if __name__ == "__main__":
    sys.exit(print(shadow_multiple(int(sys.argv[1]))) if sys.argv[1:] else bool(main()))
