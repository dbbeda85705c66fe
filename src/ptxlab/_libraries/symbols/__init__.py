"""The libraries' files, and the documented functions of each. setup.py runs this file alone, to build them.

A table is a list of names without their prefix, in which braces give choices as they do in a shell.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

FILES = {
    "cublas": ("libcublas.so.12", "libcublas.so.13"),
    "cublasLt": ("libcublasLt.so.12", "libcublasLt.so.13"),
    "cufft": ("libcufft.so.11", "libcufft.so.12"),
    "curand": ("libcurand.so.10",),
    "cusolver": ("libcusolver.so.11", "libcusolver.so.12"),
    "cusparse": ("libcusparse.so.12",),
    "nvml": ("libnvidia-ml.so.1",),
}
"""By their prefix, for CUDA 12 and for 13."""


def expanded(patterns: str) -> Iterator[str]:
    for pattern in patterns.split():
        choices = [part.split(",") for part in re.split("[{}]", pattern)]
        yield from map("".join, itertools.product(*choices))


def documented(prefix: str) -> list[str]:
    return [prefix + name for name in expanded(Path(__file__).with_name(f"{prefix}.txt").read_text())]
