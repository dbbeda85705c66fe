"""Times a 1024³ f16 matmul in Triton on three GPUs, and in Triton's own interpreter.

Run it with the Python of `make clients`. It fails if a GPU takes 1.5 CPU seconds or more.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

SIZE, BLOCKS, TARGET_SECONDS = 1024, (128, 128, 64), 1.5


def measure():
    """The best of three launches, after one that compiles."""
    import torch

    sys.path.insert(0, str(Path(__file__).parents[1] / "tests/clients"))
    from with_triton_products import matmul

    torch.manual_seed(0)
    (a, b), c, times = torch.randn(2, SIZE, SIZE).half(), torch.empty(SIZE, SIZE), []
    for _ in range(4):
        started = time.process_time()
        matmul[SIZE // BLOCKS[0], SIZE // BLOCKS[1]](a, b, c, SIZE, SIZE, SIZE, SIZE, 1, *BLOCKS)
        times.append(time.process_time() - started)
    torch.testing.assert_close(c, a.float() @ b.float(), atol=0.01, rtol=0)
    print(min(times[1:]))


def seconds(label, prefix, **variables):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | variables
    done = subprocess.run(
        [*prefix, sys.executable, __file__, "measure"], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    print(f"{label:<58}{float(done.stdout):9.2f} CPU s", flush=True)
    return float(done.stdout)


def main():
    execute = [sys.executable, "-m", "ptxlab", "exec", "--gpu"]
    slowest = max(seconds(f"ptxlab as {gpu}, with its bits", [*execute, gpu, "--"]) for gpu in ("a100", "h100", "b200"))
    seconds("Triton's interpreter, with NumPy's sums", [], TRITON_INTERPRET="1")
    return slowest >= TARGET_SECONDS


if __name__ == "__main__":
    sys.exit(measure() if sys.argv[1:] == ["measure"] else main())
