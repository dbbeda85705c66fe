"""CuPy's pool would hide overruns, so each array gets an allocation of its own."""

import os
from typing import Any


def adapt(cupy: Any) -> None:
    # Then a fault names its line, and nothing is assembled.
    cupy.cuda.compiler._use_ptx = os.environ.get("CUPY_COMPILE_WITH_PTX") != "0"
    cupy.cuda.set_allocator(None)
