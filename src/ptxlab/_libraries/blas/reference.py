"""Calls SciPy's BLAS. cuBLAS has the parameters of Fortran's, in their order, so most are passed on as they are."""

import ctypes
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ptxlab._device.status import unsupported
from ptxlab._libraries.blas.calls import CHOICES, BlasCall
from ptxlab._libraries.elements import C32, C64, F32, F64, Element
from ptxlab._libraries.operations import Argument, Array

_PREFIXES = {F32: "s", F64: "d", C32: "c", C64: "z"}
_LARGEST = (1 << 31) - 1
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def _function(name: str) -> Any:
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas, cython_lapack

    # The complex forms of `symv` and `syr` belong to LAPACK.
    module = cython_lapack if name[1:] in ("symv", "syr") and name[0] in "cz" else cython_blas
    capsule = LowLevelCallable.from_cython(module, name).function
    return ctypes.CFUNCTYPE(None)(_pointer_in(capsule, _name_of(capsule)))


def _by_reference(name: str, value: int | Array) -> Any:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(np.lib.array_utils.byte_bounds(value)[0])
    return CHOICES[name][value].encode() if name in CHOICES else ctypes.byref(ctypes.c_int(value))


def bound(call: BlasCall, name: str, element: Element, arrays: Iterable[str]) -> Callable[..., None]:
    """The routine of this name and type, with the call's integers. It takes the arrays that are named."""
    arrays = list(arrays)
    order = [each.removesuffix("array") for each in call.given if each != "batchCount"]
    if large := [each for each in order if each not in arrays and abs(call[each]) > _LARGEST]:
        raise unsupported(f"{large[0]} beyond 32 bits")

    def compute(*views: Array) -> None:
        values: dict[str, int | Array] = {**call.given, **dict(zip(arrays, views, strict=True))}
        _function(_PREFIXES[element] + name)(*(_by_reference(each, values[each]) for each in order))

    return compute


def submit(call: BlasCall, name: str, has_result: bool = False, **arrays: Argument) -> None:
    call.submit(bound(call, name, call.element(""), arrays), *arrays.values(), has_result=has_result)
