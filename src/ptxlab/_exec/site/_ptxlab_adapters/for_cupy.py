"""CuPy's pool would hide overruns, so each array gets an allocation of its own."""

from typing import Any


def adapt(cupy: Any) -> None:
    # Assembling a cubin would only cost time.
    cupy.cuda.compiler._use_ptx = True
    cupy.cuda.set_allocator(None)
