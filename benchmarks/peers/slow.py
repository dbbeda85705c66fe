"""The peers that need a process of their own. `python -m peers.slow PEER JOB` prints the CPU time of the whole job."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

from . import generated
from .jobs import JOBS
from .runners import compiled_kernels, timed

_SWITCHES = {"numba": {"NUMBA_ENABLE_CUDASIM": "1"}, "triton": {"TRITON_INTERPRET": "1"}}
_SAMPLES = {
    "triad": (1 << 13, 512),
    "stencil": (96, (2048 / 96) ** 2),
    "transpose": (128, 256),
    "reduction": (1 << 12, 1024),
    "scan": (1 << 11, 1024),
    "histogram": (1 << 17, 32),
    "spmv": (1 << 12, 32),
    "nbody": (256, 256),
    "sort": (1 << 10, 512),
    "sgemm": (64, 512),
    "collatz": (1 << 12, 32),
}
"""Numba's simulator would take hours, so it gets a small job: its size, and how many make the whole."""


def gpuocelot(name):
    job = JOBS[name]()
    text, arguments = job.sources().get("ptx") or compiled_kernels(), job.arguments()
    # It runs a module's first kernel, and knows no newer header.
    (entry,) = (each for each in re.findall(r"\.visible \.entry .*?\n}", text, re.DOTALL) if f".entry {name}" in each)
    source = ".version 7.5\n.target sm_35\n.address_size 64\n" + re.sub(r"\.ptr (\.global )?\.align \d+", "", entry)
    values = (ctypes.c_void_p * len(arguments))(*(each.ctypes.data if each.ndim else int(each) for each in arguments))
    shapes = [extent for shape in (job.block, job.grid) for extent in (*shape, 1, 1)[:3]]
    library = ctypes.CDLL(os.environ["OCELOT_PATH"])
    return job, 1, timed(lambda: library.ptx_run(source.encode(), len(values), values, *shapes, 0), arguments)


def numba(name):
    from . import numba_kernels

    size, scale = _SAMPLES[name]
    job = JOBS[name](size)
    arguments = job.arguments()
    flat = [each.reshape(-1) if each.ndim else int(each) for each in arguments]
    return job, scale, timed(lambda: getattr(numba_kernels, name)[job.grid, job.block](*flat), arguments)


def triton(name):
    import torch

    job = JOBS[name]()
    arguments = job.arguments()
    out, *inputs, n = (torch.from_numpy(each) if each.ndim else int(each) for each in arguments)
    kernels = generated.triton_kernels()
    run = {
        "attention": lambda: kernels.attention[job.grid](*inputs, out, n, 64, 128, 64),
        "sgemm": lambda: kernels.matmul[n // 128, n // 128](*inputs, out, n, n, n, n, 1, 128, 128, 64),
    }[name]
    return job, 1, timed(run, arguments)


def applies(peer, name):
    if peer == "gpuocelot":
        return bool(os.environ.get("OCELOT_PATH")) and name in (*_SAMPLES, "convolution")
    return name in (_SAMPLES if peer == "numba" else ("sgemm", "attention"))


def seconds(peer, name):
    """Or a word for why there is no figure."""
    command = [sys.executable, "-m", __name__, peer, name]
    environment = os.environ | _SWITCHES.get(peer, {})
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if done.returncode:
        print(
            f"{peer} on {name} ended with {done.returncode}:", *done.stderr.strip().splitlines()[-1:], file=sys.stderr
        )
        return "failed"
    last = done.stdout.split()[-1]
    return last if last == "wrong" else float(last)


if __name__ == "__main__":
    job, scale, run = {"gpuocelot": gpuocelot, "numba": numba, "triton": triton}[sys.argv[1]](sys.argv[2])
    elapsed, result = run()
    print(elapsed * scale if job.is_met_by(result) else "wrong")
