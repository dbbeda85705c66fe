"""cuSPARSE's generic products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ptxlab._device.handles import Handle
from ptxlab._device.status import Status, require
from ptxlab._driver.abi import U32, Int, Word, export, joined, lasting_string
from ptxlab._libraries import elements
from ptxlab._libraries.elements import Element, for_sums
from ptxlab._libraries.operations import Argument, Array, DeviceArray, StreamUser, host_value
from ptxlab._libraries.sparse.matrices import CSR, DenseMatrix, SparseMatrix

_PLAIN, _TRANSPOSED, _CONJUGATED = range(3)
_STATUSES = """
    SUCCESS NOT_INITIALIZED ALLOC_FAILED INVALID_VALUE ARCH_MISMATCH MAPPING_ERROR EXECUTION_FAILED INTERNAL_ERROR
    MATRIX_TYPE_NOT_SUPPORTED ZERO_PIVOT NOT_SUPPORTED INSUFFICIENT_RESOURCES
""".split()
BUFFER_BYTES = 16
"""None is used. But programs allocate what they are told, and take a null pointer to mean a question."""
_Start = Callable[[], None]
"""What a product gives once it has checked its arguments."""


class SparseHandle(StreamUser):
    has_scalars_on_device = False

    def scalars(self, alpha: int, beta: int, element: Element) -> list[Argument]:
        return [
            DeviceArray(name, address, element)
            if self.has_scalars_on_device
            else host_value(name, address, element).copy()
            for name, address in (("alpha", alpha), ("beta", beta))
        ]


@export("cusparseCreate")
def create(result: Word) -> None:
    result.value = SparseHandle().handle


@export("cusparseSetPointerMode")
def set_pointer_mode(handle: SparseHandle, mode: U32) -> None:
    require(mode <= 1)
    handle.has_scalars_on_device = bool(mode)


@export("cusparseGetPointerMode")
def get_pointer_mode(handle: SparseHandle, result: Int) -> None:
    result.value = handle.has_scalars_on_device


@export("cusparseGetErrorName", needs_init=False)
def status_name(status: U32) -> int:
    return lasting_string(f"CUSPARSE_STATUS_{_STATUSES[status]}" if status < len(_STATUSES) else "unknown status")


@export("cusparseGetErrorString", needs_init=False)
def status_text(status: U32) -> int:
    return lasting_string(_STATUSES[status].lower().replace("_", " ") if status < len(_STATUSES) else "unknown status")


class SparseDescription(Handle):
    """Of the product of two sparse matrices, which the program learns the size of before it makes room."""

    invalid = Status.INVALID_VALUE
    result: Any = None


@export("cusparseSpGEMM_createDescr")
def create_description(result: Word) -> None:
    result.value = SparseDescription().handle


def operated(matrix: Any, operation: int) -> Any:
    return matrix if operation == _PLAIN else matrix.T if operation == _TRANSPOSED else matrix.conj().T


def check_shapes(
    a: SparseMatrix | DenseMatrix, by_a: int, b: SparseMatrix | DenseMatrix, by_b: int, c: SparseMatrix | DenseMatrix
) -> None:
    require(max(by_a, by_b) <= _CONJUGATED)
    shapes = [each.shape[1:3] if isinstance(each, SparseMatrix) else each.shape for each in (a, b, c)]
    m, k = shapes[0] if by_a == _PLAIN else shapes[0][::-1]
    other_k, n = shapes[1] if by_b == _PLAIN else shapes[1][::-1]
    note = f"the factors are {m} by {k} and {other_k} by {n}, and the result is {shapes[2][0]} by {shapes[2][1]}"
    require(k == other_k and shapes[2] == (m, n), note=note)


def scale_type(number: int, *matrices: SparseMatrix | DenseMatrix) -> Element:
    """Narrow types are computed in single precision or, if they are whole, in int32."""
    scale, (a, b, c) = elements.numbered(number), (each.element for each in matrices)
    is_alike = a == b or (a == elements.real_part(b) and b == c)
    is_wide_enough = (c == scale or (c == a and for_sums(c) == scale)) and (a.itemsize < scale.itemsize or b == scale)
    note = f"there is no product of {a} and {b} into {c} that is computed in {scale}"
    require(is_alike and is_wide_enough, Status.NOT_SUPPORTED, note)
    return scale


def _accumulate(target: Array, alpha: Array, values: Array, beta: Array) -> None:
    wide = for_sums(alpha.dtype)
    target[...] = alpha.astype(wide) * values + (beta.astype(wide) * target.astype(wide) if beta != 0 else 0)


def _times_dense(
    handle: SparseHandle,
    by_a: U32,
    by_b: U32,
    alpha: int,
    a: SparseMatrix,
    b: DenseMatrix,
    beta: int,
    c: DenseMatrix,
    type: U32,
) -> _Start:
    check_shapes(a, by_a, b, by_b, c)
    require(b.batch in (1, c.batch), note=f"B has a batch of {b.batch}, and C of {c.batch}")
    scale = scale_type(type, a, b, c)

    def compute(alpha: Array, beta: Array, dense: Array, target: Array, *parts: Array) -> None:
        factors = operated(a.shape.assemble(*parts), by_a), operated(dense.astype(for_sums(dense.dtype)), by_b)
        _accumulate(target, alpha, np.reshape(factors[0] @ factors[1], target.shape), beta)

    arrays = b.array("the dense factor"), c.array("the result", is_written=True), *a.arrays("A")
    return lambda: handle.submit(compute, *handle.scalars(alpha, beta, scale), *arrays, batch=c.batch)


def _times_vector(
    handle: SparseHandle, by_a: U32, alpha: int, a: SparseMatrix, x: DenseMatrix, beta: int, y: DenseMatrix, type: U32
) -> _Start:
    return _times_dense(handle, by_a, _PLAIN, alpha, a, x, beta, y, type)


def _sampled(
    handle: SparseHandle,
    by_a: U32,
    by_b: U32,
    alpha: int,
    a: DenseMatrix,
    b: DenseMatrix,
    beta: int,
    c: SparseMatrix,
    type: U32,
) -> _Start:
    check_shapes(a, by_a, b, by_b, c)
    require(a.batch == b.batch == 1, Status.NOT_SUPPORTED, "ptxlab does not support batches here")
    scale = scale_type(type, a, b, c)

    def compute(alpha: Array, beta: Array, left: Array, right: Array, *parts: Array) -> None:
        places, wide = c.shape.assemble(*parts).tocoo(), for_sums(scale)
        rows, columns = operated(left, by_a)[places.row], operated(right, by_b).T[places.col]
        _accumulate(parts[-1], alpha, (rows.astype(wide) * columns.astype(wide)).sum(1), beta)

    arrays = a.array("A"), b.array("B"), *c.arrays("C", written="values")
    return lambda: handle.submit(compute, *handle.scalars(alpha, beta, scale), *arrays)


def _measure(start: _Start, algorithm: U32, size: Word) -> None:
    size.value = BUFFER_BYTES


def _preprocess(start: _Start, algorithm: U32, buffer: int) -> None:
    """It only saves time later."""


def _run(start: _Start, algorithm: U32, buffer: int) -> None:
    start()


def _product(name: str, check: Callable[..., _Start]) -> None:
    export(f"cusparse{name}_bufferSize")(joined(_measure, start=check))
    export(f"cusparse{name}_preprocess")(joined(_preprocess, start=check))
    export(f"cusparse{name}")(joined(_run, start=check))


_product("SpMV", _times_vector)
_product("SpMM", _times_dense)
_product("SDDMM", _sampled)


class _SparseProduct:
    def __init__(
        self,
        handle: SparseHandle,
        by_a: U32,
        by_b: U32,
        alpha: int,
        a: SparseMatrix,
        b: SparseMatrix,
        beta: int,
        c: SparseMatrix,
        type: U32,
        algorithm: U32,
        description: SparseDescription,
    ) -> None:
        check_shapes(a, by_a, b, by_b, c)
        is_plain = by_a == by_b == _PLAIN and {each.shape.format for each in (a, b, c)} == {CSR}
        require(is_plain, Status.NOT_SUPPORTED, "all three must be CSR, and none transposed")
        self.handle, self.a, self.b, self.c, self.description = handle, a, b, c, description
        self.alpha = handle.scalars(alpha, beta, scale_type(type, a, b, c))[0]

    def multiply(self, alpha: Array, *parts: Array) -> None:
        """SciPy drops a sum that comes to zero, and cuSPARSE keeps it."""
        a, b = self.a.shape.assemble(*parts[:3]), self.b.shape.assemble(*parts[3:])
        values = a @ b
        a.data, b.data = np.ones(a.nnz, bool), np.ones(b.nnz, bool)
        result = (a @ b).sorted_indices()
        places = result.tocoo()
        sums = values[places.row, places.col] if result.nnz else np.zeros(0)
        self.description.result = result.indptr, result.indices, alpha.astype(values.dtype) * sums


def _estimate_work(product: _SparseProduct, size: Word, buffer: int) -> None:
    size.value = size.value if buffer else BUFFER_BYTES


def _compute(product: _SparseProduct, size: Word, buffer: int) -> None:
    _estimate_work(product, size, buffer)
    if buffer:
        product.handle.submit(
            product.multiply, product.alpha, *product.a.arrays("A"), *product.b.arrays("B"), waits=True
        )
        product.c.count = len(product.description.result[-1])


def _copy(product: _SparseProduct) -> None:
    result, base = product.description.result, product.c.shape.base
    require(result, note="cusparseSpGEMM_compute has not been given its buffer")

    def deliver(offsets: Array, indices: Array, values: Array) -> None:
        offsets[...], indices[...], values[...] = result[0] + base, result[1] + base, result[2]

    product.handle.submit(deliver, *product.c.arrays("C", written="all"))


export("cusparseSpGEMM_workEstimation")(joined(_estimate_work, product=_SparseProduct))
export("cusparseSpGEMM_compute")(joined(_compute, product=_SparseProduct))
export("cusparseSpGEMM_copy")(joined(_copy, product=_SparseProduct))
