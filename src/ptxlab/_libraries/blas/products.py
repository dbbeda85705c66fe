"""Products and sums of general matrices, in all their mixed types and batches."""

import numpy as np

from ptxlab._device.status import Status, require
from ptxlab._libraries.blas.calls import LEFT, PLAIN, BlasCall, operated, routine
from ptxlab._libraries.elements import BF16, C32, C64, F16, F32, F64, I8, I32, Element, for_sums
from ptxlab._libraries.operations import Array

_SCALES = {
    **dict.fromkeys((64, 65), F16),
    **dict.fromkeys((68, 69, 74, 75, 77, 78), F32),
    **dict.fromkeys((70, 71, 79), F64),
    **dict.fromkeys((72, 73), I32),
}
"""The real type of alpha and beta, for each `cublasComputeType_t`."""
_SCALES_BEFORE_11 = {2: F16, 0: F32, 4: F32, 1: F64, 5: F64, 10: I32}
"""The library still takes a `cudaDataType` in its place."""
_COMBINATIONS = {
    F16: {(F16, F16)},
    I32: {(I8, I32)},
    F32: {(F16, F16), (F16, F32), (BF16, BF16), (BF16, F32), (I8, F32), (F32, F32), (C32, C32)},
    F64: {(F64, F64), (C64, C64)},
}
"""The types of the factors and of the result, for each of those."""


def scale_type(compute_type: int) -> Element:
    found = (_SCALES | _SCALES_BEFORE_11).get(compute_type)
    require(found is not None, note=f"the compute type is {compute_type}, which is none")
    assert found is not None
    return found


def check_combination(scale: Element, a: Element, b: Element, c: Element) -> None:
    note = f"there is no product of {a} and {b} into {c} that is computed in {scale}"
    require(a == b and (a, c) in _COMBINATIONS[scale], Status.NOT_SUPPORTED, note)


def product(alpha: Array, a: Array, b: Array, beta: Array, c: Array) -> Array:
    """Before it is rounded to the type of `c`. What is multiplied by zero is not read, so it may hold anything."""
    wide = for_sums(alpha.dtype)
    result: Array = np.zeros(c.shape, wide)
    if alpha != 0:
        result = alpha.astype(wide) * (a.astype(wide, copy=False) @ b.astype(wide, copy=False))
    if beta != 0:
        result += beta.astype(wide) * c.astype(wide, copy=False)
    # Integers wrap round.
    return result.astype(np.int64) if alpha.dtype == I32 else result


@routine("{S,D,C,Z,H}gemm {C,Z}gemm3m", "transa transb m n k alpha A lda B ldb beta C ldc")
@routine("{S,C}gemmEx Cgemm3mEx", "transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc")
@routine("GemmEx", "transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc computetype algo")
@routine(
    "{S,D,C,Z,H}gemmBatched Cgemm3mBatched",
    "transa transb m n k alpha Aarray lda Barray ldb beta Carray ldc batchCount",
)
@routine(
    "GemmBatchedEx",
    "transa transb m n k alpha Aarray Atype lda Barray Btype ldb beta Carray Ctype ldc batchCount computetype algo",
)
@routine(
    "{S,D,C,Z,H}gemmStridedBatched Cgemm3mStridedBatched",
    "transa transb m n k alpha A lda strideA B ldb strideB beta C ldc strideC batchCount",
)
@routine(
    "GemmStridedBatchedEx",
    "transa transb m n k alpha A Atype lda strideA B Btype ldb strideB beta C Ctype ldc strideC batchCount "
    "computetype algo",
)
def _multiply(call: BlasCall) -> None:
    call.check_counts()
    m, n, k = call["m"], call["n"], call["k"]
    a, b = call.matrix("A", m, k, by="transa"), call.matrix("B", k, n, by="transb")
    c = call.matrix("C", m, n, is_written=True)
    if "computetype" in call.given:
        scale = scale_type(call["computetype"])
    else:
        scale = {C32: F32, C64: F64}.get(call.element("alpha"), call.element("alpha"))
    check_combination(scale, a.element, b.element, c.element)
    if scale == I32:
        is_aligned = (a.address | b.address | call["lda"] | call["ldb"]) % 4 == 0
        require(is_aligned, Status.NOT_SUPPORTED, "for integers, A, B, lda and ldb must be multiples of 4")
    if c.element.kind == "c":
        scale = c.element

    def compute(alpha: Array, a: Array, b: Array, beta: Array, c: Array) -> None:
        c[...] = product(alpha, operated(a, call["transa"]), operated(b, call["transb"]), beta, c)

    if m and n:
        call.submit(compute, call.scalar("alpha", scale), a, b, call.scalar("beta", scale), c)


_BATCHED = "trans m n alpha Aarray lda xarray incx beta yarray incy batchCount"
_STRIDED = "trans m n alpha A lda strideA x incx stridex beta y incy stridey batchCount"


def _apply_matrix(call: BlasCall, result: Element) -> None:
    call.check_counts()
    call.check_increments()
    m, n, scale = call["m"], call["n"], for_sums(result)
    inputs, outputs = (n, m) if call["trans"] == PLAIN else (m, n)
    a, x = call.matrix("A", m, n), call.vector("x", inputs)
    y = call.vector("y", outputs, is_written=True, element=result)

    def compute(alpha: Array, a: Array, x: Array, beta: Array, y: Array) -> None:
        y[...] = product(alpha, operated(a, call["trans"]), x, beta, y)

    if m and n:
        call.submit(compute, call.scalar("alpha", scale), a, x, call.scalar("beta", scale), y)


@routine("{S,D,C,Z}gemv", "trans m n alpha A lda x incx beta y incy")
@routine("{S,D,C,Z,HSH,TST}gemvBatched", _BATCHED)
@routine("{S,D,C,Z,HSH,TST}gemvStridedBatched", _STRIDED)
def _apply(call: BlasCall) -> None:
    _apply_matrix(call, call.element("y"))


@routine("{HSS,TSS}gemvBatched", _BATCHED)
@routine("{HSS,TSS}gemvStridedBatched", _STRIDED)
def _apply_into_single(call: BlasCall) -> None:
    _apply_matrix(call, F32)


@routine("{S,D,C,Z}geam", "transa transb m n alpha A lda beta B ldb C ldc")
def _add(call: BlasCall) -> None:
    """A term whose factor is zero is not read. Where the host can tell, it may therefore be null."""
    call.check_counts()
    m, n = call["m"], call["n"]
    c = call.matrix("C", m, n, is_written=True)
    terms = []
    for factor, name, operation in (("alpha", "A", "transa"), ("beta", "B", "transb")):
        matrix, scalar = call.matrix(name, m, n, by=operation), call.scalar(factor)
        is_alike = call[operation] == PLAIN and matrix.strides == c.strides
        require(matrix.address != c.address or is_alike, note=f"C may be {name} only if both are stored alike")
        terms += [scalar, None if isinstance(scalar, np.ndarray) and scalar == 0 else matrix]

    def compute(alpha: Array, a: Array, beta: Array, b: Array, c: Array) -> None:
        first = alpha * operated(a, call["transa"]) if alpha != 0 else 0
        c[...] = first + (beta * operated(b, call["transb"]) if beta != 0 else 0)

    if m and n:
        call.submit(compute, *terms, c)


@routine("{S,D,C,Z}dgmm", "side m n A lda x incx C ldc")
def _scale_by_diagonal(call: BlasCall) -> None:
    call.check_counts()
    m, n, is_left = call["m"], call["n"], call["side"] == LEFT

    def compute(a: Array, x: Array, c: Array) -> None:
        c[...] = a * (x[:, None] if is_left else x)

    a, c = call.matrix("A", m, n), call.matrix("C", m, n, is_written=True)
    if m and n:
        call.submit(compute, a, call.vector("x", m if is_left else n), c)
