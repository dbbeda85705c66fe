"""CPU time inside `ptx_run` on tinygrad's test_ops.py: ptxlab beside its tier 1 alone, and another library.

    python benchmarks/tinygrad_ops.py TINYGRAD_CHECKOUT [PATH/TO/libgpuocelot.so]

Use a Python that can run tinygrad's tests. This file is also the pytest plugin that does the timing.
"""

import gc
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OVER_WARM, OVER_COLD = 20, 10
NOISE = 1.03
"""By how much two equal runs can differ."""
spent = []


def pytest_configure():
    from test.mockgpu import helpers

    untimed = helpers.ptx_run

    def timed(*arguments):
        # Else a collection of tinygrad's garbage would now and then count as the library's time.
        gc.disable()
        start = time.process_time()
        untimed(*arguments)
        spent.append(time.process_time() - start)
        gc.enable()

    helpers.ptx_run = timed


def pytest_unconfigure():
    print(len(spent), sum(spent))


def start(checkout, library, **own):
    variables = {"DEV": "MOCK+CUDA:PTX", "FORWARD_ONLY": "1", "OCELOT_PATH": library, "PTXLAB_THREADS": "1", **own}
    variables["PYTHONPATH"] = f".:{Path(__file__).resolve().parent}:{os.environ.get('PYTHONPATH', '')}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", Path(__file__).stem, "test/backend/test_ops.py"]
    # These want more of `sin.approx` than a card gives.
    command += ["-k", "not (test_sin or test_cos or test_tan) or sinh or cosh or tanh"]
    return subprocess.Popen(command, cwd=checkout, env=os.environ | variables, text=True, stdout=subprocess.PIPE)


def seconds_of(label, process):
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(output)
    launches, seconds = output.splitlines()[-1].split()
    print(f"{label:<20}{float(seconds):7.2f} CPU s in {launches} launches", flush=True)
    return float(seconds)


def main(checkout, other=None):
    ours = subprocess.check_output([sys.executable, "-m", "ptxlab", "lib", "gpuocelot"], text=True).rstrip("\n")
    tiers, found = {"ptxlab": "", "tier 1 alone": "1"}, {}
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            # At the same time, so that noise hits both alike.
            runs = [
                start(checkout, ours, PTXLAB_TIER=tier, PTXLAB_CACHE_DIR=f"{cache}/t{tier}") for tier in tiers.values()
            ]
            found[state] = [seconds_of(f"{label}, {state}", run) for label, run in zip(tiers, runs, strict=True)]
        missed = any(both > NOISE * alone for both, alone in found.values())
        if other:
            runs = start(checkout, ours, PTXLAB_CACHE_DIR=f"{cache}/t"), start(checkout, os.path.abspath(other))
            warm, theirs = map(seconds_of, ("ptxlab, warm", "gpuocelot"), runs)
            cold = found["cold"][0]
            print(f"gpuocelot takes {theirs / warm:.1f} times as long as a warm ptxlab (target {OVER_WARM})")
            print(f"and {theirs / cold:.1f} times as long as a cold one (target {OVER_COLD})")
            missed |= theirs < OVER_WARM * warm or theirs < OVER_COLD * cold
    return missed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
