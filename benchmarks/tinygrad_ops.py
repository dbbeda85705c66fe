"""CPU time inside `ptx_run` on tinygrad's test_ops.py: ptxlab cold, ptxlab warm, and then another library.

    python benchmarks/tinygrad_ops.py TINYGRAD_CHECKOUT PATH/TO/libgpuocelot.so

Use a Python that can run tinygrad's tests. This file is also the pytest plugin that does the timing.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

spent = []


def pytest_configure():
    from test.mockgpu import helpers

    untimed = helpers.ptx_run

    def timed(*arguments):
        start = time.process_time()
        untimed(*arguments)
        spent.append(time.process_time() - start)

    helpers.ptx_run = timed


def pytest_unconfigure():
    print(len(spent), sum(spent))


def measure(label, checkout, library, cache):
    variables = {"DEV": "MOCK+CUDA:PTX", "FORWARD_ONLY": "1", "OCELOT_PATH": library, "PTXLAB_CACHE_DIR": cache}
    variables["PYTHONPATH"] = f".:{Path(__file__).resolve().parent}:{os.environ.get('PYTHONPATH', '')}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", Path(__file__).stem, "test/backend/test_ops.py"]
    output = subprocess.check_output(command, cwd=checkout, env=os.environ | variables, text=True)
    launches, seconds = output.splitlines()[-1].split()
    print(f"{label:<14}{float(seconds):7.2f} CPU s in {launches} launches", flush=True)
    return float(seconds)


if __name__ == "__main__":
    checkout, other = sys.argv[1], os.path.abspath(sys.argv[2])
    ours = subprocess.check_output([sys.executable, "-m", "ptxlab", "lib", "gpuocelot"], text=True).rstrip("\n")
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (measure(f"ptxlab, {state}", checkout, ours, cache) for state in ("cold", "warm"))
        theirs = measure("gpuocelot", checkout, other, cache)
    print(f"gpuocelot takes {theirs / warm:.1f} times as long as warm (target 8), and {theirs / cold:.1f} as cold (1)")
    sys.exit(theirs < 8 * warm or theirs < cold)
