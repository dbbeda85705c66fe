"""Keeps the source lines of a kernel that has `lineinfo=True`, which the PTX inside its cubin has lost.

That option is turned on only for a tool that needs it, since Numba then fails to link some kernels with float16.
"""

import copy
import sys
from typing import Any


def _ptx_of(linker: Any) -> list[bytes]:
    kinds = {each.code_type for each in linker._object_codes}
    if kinds == {"ltoir"}:
        return [copy.copy(linker).get_linked_ptx()]
    return [each.code for each in linker._object_codes] if kinds == {"ptx"} else []


def adapt(driver: Any) -> None:
    complete = driver._Linker.complete

    def remembering_ptx(self: Any) -> Any:
        cubin, loading = complete(self), sys.modules.get("ptxlab._driver.loading")
        units = _ptx_of(self) if loading and b".py\0" in cubin.code else []
        if loading and units and all(isinstance(unit, bytes) for unit in units):
            texts = [unit.rstrip(b"\0").decode(errors="replace") for unit in units]
            loading.ORIGINALS.append((bytes(cubin.code), texts))
        return cubin

    driver._Linker.complete = remembering_ptx
