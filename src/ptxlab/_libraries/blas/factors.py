"""LU factors of batches of small matrices, and the solutions and inverses that follow from them."""

from typing import Any

import numpy as np

from ptxlab._device.status import require
from ptxlab._libraries.blas.calls import BlasCall, routine
from ptxlab._libraries.elements import I32
from ptxlab._libraries.operations import Array, DeviceArray, host_value

_LARGEST_INVERSE = 32


def _lapack(name: str, matrix: Array) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, (matrix,))


def _pivots(call: BlasCall, is_written: bool = False) -> DeviceArray | None:
    """Without them, rows stay in their order."""
    n = call["n"]
    return DeviceArray("the pivots", call["P"], I32, (n,), (1,), is_written, batch_stride=n) if call["P"] else None


def _infos(call: BlasCall) -> DeviceArray:
    return DeviceArray("info", call["info"], I32, is_written=True, batch_stride=1)


def _first_zero(factors: Array) -> int:
    """On the diagonal, counted from 1, or 0 if there is none."""
    return int(min(np.flatnonzero(factors.diagonal() == 0) + 1, default=0))


def _solved(factors: Array, pivots: Array | None, sides: Array, operation: int = 0) -> Any:
    rows = np.arange(len(factors)) if pivots is None else pivots - 1
    require(((rows >= 0) & (rows < len(factors))).all(), note="a pivot is no row of the matrix")
    return _lapack("getrs", factors)(factors, rows, sides, trans=operation)[0]


@routine("{S,D,C,Z}getrfBatched", "n Aarray lda P info batchCount")
def _factorise(call: BlasCall) -> None:
    def compute(a: Array, pivots: Array | None, info: Array) -> None:
        if pivots is not None:
            a[...], rows, _ = _lapack("getrf", a)(a)
            pivots[...] = rows + 1
        else:
            for at in range(len(a)):
                a[at + 1 :, at] /= a[at, at]
                a[at + 1 :, at + 1 :] -= np.outer(a[at + 1 :, at], a[at, at + 1 :])
        info[...] = _first_zero(a)

    call.check_counts()
    a = call.matrix("A", call["n"], call["n"], is_written=True)
    if call["n"]:
        call.submit(compute, a, _pivots(call, is_written=True), _infos(call))


@routine("{S,D,C,Z}getrsBatched", "trans n nrhs Aarray lda P Barray ldb info batchCount")
def _solve(call: BlasCall) -> None:
    def compute(a: Array, pivots: Array | None, b: Array) -> None:
        b[...] = _solved(a, pivots, b, call["trans"])

    call.check_counts()
    n = call["n"]
    a, b = call.matrix("A", n, n), call.matrix("B", n, call["nrhs"], is_written=True)
    host_value("info", call["info"], I32)[...] = 0
    if b.span:
        call.submit(compute, a, _pivots(call), b)


def _invert_factors(factors: Array, pivots: Array | None, inverse: Array, info: Array) -> None:
    inverse[...] = _solved(factors, pivots, np.eye(len(factors), dtype=factors.dtype))
    info[...] = _first_zero(factors)


@routine("{S,D,C,Z}getriBatched", "n Aarray lda P Carray ldc info batchCount")
def _invert_factorised(call: BlasCall) -> None:
    call.check_counts()
    n = call["n"]
    a, c = call.matrix("A", n, n), call.matrix("C", n, n, is_written=True)
    if n:
        call.submit(_invert_factors, a, _pivots(call), c, _infos(call))


@routine("{S,D,C,Z}matinvBatched", "n Aarray lda Carray ldc info batchCount")
def _invert(call: BlasCall) -> None:
    def compute(a: Array, inverse: Array, info: Array) -> None:
        factors, rows, _ = _lapack("getrf", a)(a)
        _invert_factors(factors, rows + 1, inverse, info)

    call.check_counts()
    n = call["n"]
    require(n <= _LARGEST_INVERSE, note=f"n is {n}, and may be {_LARGEST_INVERSE} at most")
    a, c = call.matrix("A", n, n), call.matrix("C", n, n, is_written=True)
    if n:
        call.submit(compute, a, c, _infos(call))
