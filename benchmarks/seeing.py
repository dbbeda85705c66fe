"""What the debugger and coverage cost. It fails if a target is missed."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import ptxlab

ROOT, ROUNDS = Path(__file__).parents[1], 3
PTXLAB = [sys.executable, "-m", "ptxlab"]
N = 1 << 20


def job(name):
    """The kernel, its launch, and a condition that only its last block meets."""
    floats = lambda *shape: np.ones(shape, np.float32)  # noqa: E731
    if name == "saxpy":
        return ROOT / "examples/saxpy.cu", (N // 256, 256, (N, 2.0, floats(N), floats(N))), "blockIdx.x == 4095"
    if name == "sgemm":
        launch = (32, 32), (16, 16), (*floats(3, 512, 512), 512)
        return ROOT / "benchmarks/peers/kernels.cu", launch, "blockIdx.x == 31 && blockIdx.y == 31"
    picture = np.zeros((1024, 1024), np.int32), np.zeros(1, np.uint64), 1024, 1024, 0.0025, 256
    return ROOT / "examples/mandelbrot.cu", ((64, 64), (16, 16), picture), "blockIdx.x == 63 && blockIdx.y == 63"


def launch(name, rounds):
    """Prints the CPU time of the fastest."""
    path, arguments, _ = job(name)
    kernel, times = ptxlab.load(path, threads=1).get_function(name), []
    for _ in range(rounds):
        started = time.process_time()
        kernel(*arguments)
        times.append(time.process_time() - started)
    print("seconds", min(times))


def seconds(name, *prefix, script="", rounds=ROUNDS, **variables):
    command = [*PTXLAB, *prefix, "--", sys.executable, __file__, name, str(rounds)]
    done = subprocess.run(command, input=script, capture_output=True, text=True, env=os.environ | variables, check=True)
    return float(done.stdout.partition("seconds ")[2].split()[0])


def step_back(name, breakpoint):
    """Wall time of the first, which must also find the thread's path."""
    pipe, command = subprocess.PIPE, [*PTXLAB, "debug", "--", sys.executable, __file__, name, "1"]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as debugger:
        for line in (f"{breakpoint}\nrun", "stepi", "reverse-stepi"):
            started = time.perf_counter()
            print(line, file=debugger.stdin)
            next(each for each in debugger.stdout if each.startswith("[block"))
        return time.perf_counter() - started


def main():
    missed = False
    for name in ("saxpy", "sgemm", "mandelbrot"):
        breakpoint = f"break {name} if {job(name)[2]} && threadIdx.x == 5 && threadIdx.y == 0"
        script = f"{breakpoint}\nrun\n" + "continue\n" * ROUNDS
        stopping = seconds(name, "debug", script=script) / seconds(name, "exec", PTXLAB_TIER="1")
        covering = seconds(name, "exec", "--coverage", os.devnull, rounds=15) / seconds(name, "exec", rounds=15)
        back = step_back(name, breakpoint)
        print(f"{name:<12}breakpoint {stopping:.2f}x tier 1, step back {back:.2f} s, coverage {covering:.2f}x")
        missed |= stopping > 2 or back > 1 or covering > 1.5
    return missed


if __name__ == "__main__":
    sys.exit(launch(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main())
