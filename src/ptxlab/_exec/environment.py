"""What a program must inherit for ptxlab to be its GPU."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from ptxlab._device.native import PATH as HISTORY
from ptxlab._driver import native
from ptxlab._errors import SetupError
from ptxlab._libraries import symbols

LIBRARIES = {"gpuocelot": "libgpuocelot.so", "cuda": "libcuda.so.1", "cudart": "libcudart.so.13"}
LIBRARIES |= {name: files[-1] for name, files in symbols.FILES.items()}
_SITE = Path(__file__).parent / "site"
_COMMANDS = Path(__file__).parent / "bin"
_FLAGS = {"NVCC_APPEND_FLAGS": "-cudart shared -lineinfo", "PYCUDA_DEFAULT_NVCC_FLAGS": "-lineinfo"}
"""With line information, a cubin carries its PTX."""


def library(name: str) -> Path:
    path = native.FOLDER.resolve() / LIBRARIES[name]
    if not path.exists():
        raise SetupError(f"{path} is missing: install ptxlab again")
    return path


def for_program(inherited: Mapping[str, str]) -> dict[str, str]:
    folder = str(library("cuda").parent)
    if set(folder) & set(":;"):
        raise SetupError(f"no library can be found in {folder}, because of the ':' or ';': install ptxlab elsewhere")
    environment = {"PATH": os.defpath, **inherited}
    firsts = {
        "LD_LIBRARY_PATH": folder,
        "LIBRARY_PATH": folder,
        "CMAKE_LIBRARY_PATH": folder,
        "LD_AUDIT": f"{folder}/libredirect.so",
        "PYTHONPATH": str(_SITE),
        "PATH": str(_COMMANDS),
    }
    for name, first in firsts.items():
        rest = [part for part in environment[name].split(os.pathsep) if part != first] if environment.get(name) else []
        environment[name] = os.pathsep.join([first, *rest])
    for name, flags in _FLAGS.items():
        if flags not in inherited.get(name, ""):
            environment[name] = f"{inherited.get(name, '')} {flags}".lstrip()
    packages = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    environment.setdefault("NVTX_INJECTION64_PATH", str(library("cuda")))
    return environment | {
        "OCELOT_PATH": str(library("gpuocelot")),
        "TRITON_LIBCUDA_PATH": folder,
        "PTXLAB_LIBRARIES": folder,
        "PTXLAB_PYTHON": sys.executable,
        "PTXLAB_SITE": os.pathsep.join(packages),
    }


def for_race_check(inherited: Mapping[str, str]) -> dict[str, str]:
    """The guard against the host must see the program's signal handlers and system calls."""
    # A library in this list cannot have a space in its path, but can be found by its name.
    others = [each for each in inherited.get("LD_PRELOAD", "").replace(":", " ").split() if each != HISTORY.name]
    return {
        "LD_PRELOAD": " ".join([*others, HISTORY.name if " " in str(HISTORY) else str(HISTORY)]),
        "LD_LIBRARY_PATH": f"{inherited['LD_LIBRARY_PATH']}:{HISTORY.parent}",
        # AddressSanitizer would refuse to come second.
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{inherited.get('ASAN_OPTIONS', '')}",
    }
