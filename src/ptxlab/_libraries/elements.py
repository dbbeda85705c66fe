"""The types of `cudaDataType`, as NumPy's."""

from typing import Any

import ml_dtypes
import numpy as np

from ptxlab._device.status import unsupported

Element = np.dtype[Any]
F16, BF16, F32, F64 = (np.dtype(each) for each in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
C32, C64 = np.dtype(np.complex64), np.dtype(np.complex128)
E4M3, E5M2 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)
I8, I32, I64, U32, U64 = (np.dtype(each) for each in (np.int8, np.int32, np.int64, np.uint32, np.uint64))
NUMBERED: dict[int, Element] = {0: F32, 1: F64, 2: F16, 3: I8, 4: C32, 5: C64, 10: I32, 14: BF16, 28: E4M3, 29: E5M2}


def numbered(number: int) -> Element:
    if number not in NUMBERED:
        raise unsupported(f"the cudaDataType {number}")
    return NUMBERED[number]


def real_part(element: Element) -> Element:
    return {C32: F32, C64: F64}.get(element, element)


def for_sums(element: Element) -> Element:
    """What the host computes it in. Doubles hold any sum of int8 products, and have a fast product."""
    return F64 if element.kind == "i" else F32 if element.itemsize < F32.itemsize else element
