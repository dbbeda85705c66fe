"""The kernels and variables of nvcc's programs, by the host address that stands for each.

A name is read only when it is needed, since a library such as PyTorch's registers tens of thousands.
"""

import contextlib
import os
from collections.abc import Iterator

from ptxlab._device import settings, sights
from ptxlab._device.status import Failure
from ptxlab._driver import threads
from ptxlab._driver.abi import object_at, string
from ptxlab._driver.libraries import CudaLibrary, LibraryKernel
from ptxlab._driver.loading import parse, read_image
from ptxlab._errors import SetupError

_KERNEL, _VARIABLE, _MANAGED_VARIABLE = range(3)
"""As in cudart.c."""
_tables: dict[int, list[int]] = {}
"""For each fat binary: a kind, a host address and the address of a name, for one symbol after another."""
_binaries: dict[int, int] = {}
"""For each host address, the first fat binary that registered it."""
_libraries: dict[int, CudaLibrary] = {}
_found: dict[int, tuple[int, CudaLibrary, str]] = {}


def add(binary: int, table: list[int]) -> None:
    _tables[binary] = table
    addresses = dict.fromkeys(table[1::3], binary)
    for address in addresses.keys() & _binaries.keys():
        del addresses[address]
    _binaries.update(addresses)
    if sights.current().coverage and "/torch/lib/" not in object_at(binary):
        # Most are never loaded unless one of their kernels is launched.
        with contextlib.suppress(Failure, SetupError):
            sights.note_module(parse(read_image(binary), settings.current().gpus[0], "<module>"))


def remove(binary: int) -> None:
    """Another library may come to have the same addresses. Nothing waits for a lock, since this runs at exit too."""
    _libraries.pop(binary, None)
    threads.REPEATABLE.clear()
    for address in _tables.pop(binary, [])[1::3]:
        if _binaries.get(address) == binary:
            del _binaries[address]
            _found.pop(address, None)


def _find(address: int, kind: int) -> tuple[CudaLibrary, str] | None:
    if address not in _found:
        if not (binary := _binaries.get(address)):
            return None
        if binary not in _libraries:
            name = f"<PTX of {os.path.basename(object_at(binary))}>"
            _libraries[binary] = CudaLibrary(lambda: read_image(binary), name)
        table = _tables[binary]
        at = 3 * table[1::3].index(address)
        _found[address] = table[at], _libraries[binary], string(table[at + 2])
    return _found[address][1:] if _found[address][0] == kind else None


def kernel(stub: int) -> LibraryKernel | None:
    if not (found := _find(stub, _KERNEL)):
        return None
    named = found[0].kernel(found[1])
    named.stub = stub
    return named


def variable(shadow: int) -> tuple[CudaLibrary, str] | None:
    return _find(shadow, _VARIABLE)


def managed_variables() -> Iterator[tuple[int, CudaLibrary, str]]:
    """Each with the address of the host's pointer to it."""
    for table in list(_tables.values()):
        for kind, pointer in zip(table[::3], table[1::3], strict=True):
            if kind == _MANAGED_VARIABLE and (found := _find(pointer, kind)):
                yield pointer, *found
