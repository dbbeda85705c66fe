"""Numba's kernels get line information, so that a fault names its line of Python."""

import functools
import sys
from typing import Any


def adapt_decorator(decorators: Any) -> None:
    jit, config = decorators.jit, decorators.config

    @functools.wraps(jit)
    def with_line_information(*arguments: Any, **options: Any) -> Any:
        if not options.get("debug") and not config.CUDA_DEBUGINFO_DEFAULT:
            options.setdefault("lineinfo", True)
        return jit(*arguments, **options)

    decorators.jit = with_line_information


def adapt_linker(driver: Any) -> None:
    complete = driver._Linker.complete

    def remembering_ptx(self: Any) -> Any:
        cubin, inputs = complete(self), self._object_codes
        modules = sys.modules.get("ptxlab._driver.core.modules")
        if modules and all(each.code_type == "ptx" and isinstance(each.code, bytes) for each in inputs):
            units = [each.code.rstrip(b"\0").decode(errors="replace") for each in inputs]
            modules.ORIGINALS.append((bytes(cubin.code), units))
        return cubin

    driver._Linker.complete = remembering_ptx
