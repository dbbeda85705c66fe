"""What the environment says. `ptxlab exec` sets these from its options."""

import ctypes
import functools
import math
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from ptxlab._device import journal
from ptxlab._engine import gpus
from ptxlab._engine.hot.forcing import MOST_THREADS, read_tier
from ptxlab._errors import SetupError
from ptxlab._tools import settings as watch

if TYPE_CHECKING:
    from ptxlab._engine.launch import Options

_MOST_GPUS = 32
_libc = ctypes.CDLL(None)


class Environment(NamedTuple):
    gpu_names: list[str]
    """Empty if none was chosen."""
    gpus: list[gpus.GpuProfile]
    threads: float | None
    timeout: float | None
    launches_block: bool
    is_lenient: bool
    """Whether to load PTX that ptxas would refuse."""
    watched: watch.Settings
    tier: int | None


def read(variables: Mapping[str, str]) -> Environment:
    names = [name.strip() for name in variables["PTXLAB_GPU"].split(",")] if variables.get("PTXLAB_GPU") else []
    if len(names) > _MOST_GPUS:
        raise SetupError(f"there can be {_MOST_GPUS} GPUs, not {len(names)}")
    # The adapter of Triton reads this one itself.
    if not re.fullmatch(r"first|all|[1-9][0-9]{0,8}", autotune := variables.get("PTXLAB_AUTOTUNE") or "first"):
        raise SetupError(f"--autotune, or PTXLAB_AUTOTUNE, must be first, all or a positive number, not {autotune!r}")
    return Environment(
        names,
        [gpus.find(name) for name in names or [gpus.DEFAULT]],
        _positive(variables, "threads", int, MOST_THREADS),
        _positive(variables, "timeout", float, math.inf),
        variables.get("CUDA_LAUNCH_BLOCKING") == "1",
        _switch(variables, "PTXLAB_LENIENT"),
        _watched(variables),
        read_tier(None, variables),
    )


def _switch(variables: Mapping[str, str], name: str) -> bool:
    if (text := variables.get(name) or "0") not in ("0", "1"):
        raise SetupError(f"{name} must be 0 or 1, not {text!r}")
    return text == "1"


def _watched(variables: Mapping[str, str]) -> watch.Settings:
    text = variables.get("PTXLAB_SEED") or None
    seed = int(text) if text and text.isdecimal() and len(text) < 30 else text
    found = watch.read(variables.get("PTXLAB_CHECK", ""), seed, variables.get("PTXLAB_SUPPRESS") or ())
    note = functools.partial(journal.report_hazard, fails=False)
    return found._replace(note=note, count_hidden=functools.partial(journal.count, "suppressed"))


@functools.cache
def current() -> Environment:
    return read(os.environ)


@functools.cache
def options() -> "Options":
    from ptxlab._engine.launch import Options, cores

    return Options(int(current().threads or cores()), current().timeout, None, _print, current().tier)


def _positive(variables: Mapping[str, str], name: str, kind: type[float], most: float) -> float | None:
    if not (text := variables.get(f"PTXLAB_{name.upper()}")):
        return None
    try:
        if 0 < kind(text) <= most:
            return kind(text)
    except ValueError:
        pass
    limit = f" up to {most}" if most < math.inf else ""
    raise SetupError(f"--{name}, or PTXLAB_{name.upper()}, must be a positive number{limit}, not {text!r}")


def _print(data: bytes) -> None:
    """Through C's `stdout`, as NVIDIA's driver does, so that it keeps its place among the program's own lines."""
    stdout = ctypes.c_void_p.in_dll(_libc, "stdout")
    _libc.fwrite(data, ctypes.c_size_t(1), ctypes.c_size_t(len(data)), stdout)
    _libc.fflush(stdout)
