"""The race check's time and memory for many small launches on 8 streams, which the host waits for only at the end."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = """
#include <cstdlib>
__global__ void step(const int *shared, int *own) { own[threadIdx.x] += shared[threadIdx.x]; }
int main(int, char **arguments) {
    cudaStream_t streams[8];
    cudaEvent_t event;
    int *memory;
    cudaMalloc(&memory, 9 * 128);
    cudaEventCreate(&event);
    for (auto &each : streams) cudaStreamCreateWithFlags(&each, cudaStreamNonBlocking);
    for (int i = 0; i < atoi(arguments[1]); i++) {
        step<<<1, 32, 0, streams[i % 8]>>>(memory + 8 * 32, memory + i % 8 * 32);
        if (i % 11 == 0) cudaEventRecord(event, streams[i % 8]), cudaStreamWaitEvent(streams[(i + 3) % 8], event);
    }
    return cudaDeviceSynchronize();
}"""
EXEC = [sys.executable, "-m", "ptxlab", "exec"]

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "many.cu").write_text(PROGRAM)
    subprocess.run([*EXEC, "--", "nvcc", "-arch=compute_80", "many.cu"], cwd=folder, check=True, capture_output=True)
    for count in (100, 10_000, 100_000):
        child = subprocess.Popen([*EXEC, "--check", "race", "--", "./a.out", str(count)], cwd=folder)
        _, status, used = os.wait4(child.pid, 0)
        assert not status
        print(f"{count:>7,} launches: {used.ru_utime + used.ru_stime:5.1f} s, {used.ru_maxrss / 1024:.0f} MB")
