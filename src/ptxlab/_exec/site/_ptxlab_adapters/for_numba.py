"""Numba's kernels get line information, so that a fault names its line of Python."""

import copy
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


def _ptx_of(linker: Any) -> list[bytes]:
    kinds = {each.code_type for each in linker._object_codes}
    if kinds == {"ltoir"}:
        return [copy.copy(linker).get_linked_ptx()]
    return [each.code for each in linker._object_codes] if kinds == {"ptx"} else []


def adapt_linker(driver: Any) -> None:
    complete = driver._Linker.complete

    def remembering_ptx(self: Any) -> Any:
        cubin, modules = complete(self), sys.modules.get("ptxlab._driver.core.modules")
        if modules and (units := _ptx_of(self)) and all(isinstance(unit, bytes) for unit in units):
            texts = [unit.rstrip(b"\0").decode(errors="replace") for unit in units]
            modules.ORIGINALS.append((bytes(cubin.code), texts))
        return cubin

    driver._Linker.complete = remembering_ptx
