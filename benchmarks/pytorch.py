"""What ptxlab adds to PyTorch's start-up, and what a small operator costs, in CPU time.

    .venv/pytorch/bin/python benchmarks/pytorch.py

`make pytorch` makes that environment. It fails if a target is missed.
"""

import json
import os
import subprocess
import sys
import time

from run import missed, report

ROUNDS = 7
CALLS = 2000


def timed(function, calls=1):
    started = time.process_time()
    for _ in range(calls):
        function()
    return (time.process_time() - started) / calls


def measure(device):
    """In a process of its own. The import is most of its time and all of the noise, so it is left out."""
    import torch

    figures = {"start": timed(lambda: torch.ones(8, device=device) + 1)}
    vector, matrix = torch.ones(64, device=device), torch.ones(8, 8, device=device)
    operators = {
        "x + x": lambda: vector + vector,
        "x.mul_(1)": lambda: vector.mul_(1),
        "x.sum()": vector.sum,
        "m @ m": lambda: matrix @ matrix,
        "x.softmax(0)": lambda: vector.softmax(0),
    }
    return figures | {name: min(timed(call, CALLS) for _ in range(ROUNDS)) for name, call in operators.items()}


def main():
    if len(sys.argv) > 1:
        return print(json.dumps(measure(sys.argv[1])))
    os.environ["OMP_NUM_THREADS"] = "1"
    command = [sys.executable, "-m", "ptxlab", "exec", "--", sys.executable, __file__, "cuda"]
    runs = [json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL)) for _ in range(3)]
    best = {name: min(run[name] for run in runs) for name in runs[0]}
    report("From the import to the end of the first operator", best.pop("start"), "CPU s", under=0.5)
    for name, seconds in best.items():
        report(f"The operator {name}", seconds * 1e6, "CPU µs", under=50)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
