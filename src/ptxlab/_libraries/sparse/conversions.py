"""Between dense matrices and sparse ones."""

from typing import Any

import numpy as np

from ptxlab._device.status import require
from ptxlab._driver.abi import U32, Word, export
from ptxlab._libraries.operations import Array
from ptxlab._libraries.sparse.matrices import COO, CSC, DenseMatrix, SparseMatrix
from ptxlab._libraries.sparse.products import BUFFER_BYTES, SparseHandle


def _check(sparse: SparseMatrix, dense: DenseMatrix) -> None:
    is_alike = sparse.shape[1:3] == dense.shape and sparse.element == dense.element
    require(is_alike, note="the two matrices differ in their shapes or their types")


def _entries(sparse: SparseMatrix, dense: Array) -> tuple[Any, Any, Any]:
    """The three arrays of its format."""
    lines = dense.T if sparse.shape.format == CSC else dense
    first, second = np.nonzero(lines != 0)
    values = lines[first, second]
    if sparse.shape.format != COO:
        first = np.searchsorted(first, np.arange(len(lines) + 1))
    return first + sparse.shape.base, second + sparse.shape.base, values


@export("cusparseSparseToDense_bufferSize")
def measure_dense(handle: SparseHandle, sparse: SparseMatrix, dense: DenseMatrix, algorithm: U32, size: Word) -> None:
    _check(sparse, dense)
    size.value = BUFFER_BYTES


@export("cusparseSparseToDense")
def to_dense(handle: SparseHandle, sparse: SparseMatrix, dense: DenseMatrix) -> None:
    _check(sparse, dense)

    def compute(target: Array, *parts: Array) -> None:
        target[...] = sparse.shape.assemble(*parts).toarray()

    handle.submit(compute, dense.array("B", is_written=True), *sparse.arrays("A"))


@export("cusparseDenseToSparse_bufferSize")
def measure_sparse(handle: SparseHandle, dense: DenseMatrix, sparse: SparseMatrix, algorithm: U32, size: Word) -> None:
    measure_dense(handle, sparse, dense, algorithm, size)


@export("cusparseDenseToSparse_analysis")
def count(handle: SparseHandle, dense: DenseMatrix, sparse: SparseMatrix) -> None:
    _check(sparse, dense)

    def compute(source: Array, *offsets: Array) -> None:
        first, _, values = _entries(sparse, source)
        sparse.count = len(values)
        for each in offsets:
            each[...] = first

    offsets = sparse.arrays("B", written="all")[: sparse.shape.format != COO]
    handle.submit(compute, dense.array("A"), *offsets, waits=True)


@export("cusparseDenseToSparse_convert")
def to_sparse(handle: SparseHandle, dense: DenseMatrix, sparse: SparseMatrix) -> None:
    _check(sparse, dense)

    def compute(source: Array, *parts: Array) -> None:
        for part, values in zip(parts, _entries(sparse, source), strict=True):
            require(len(part) == len(values), note="the matrix has changed since its analysis, or has had none")
            part[...] = values

    handle.submit(compute, dense.array("A"), *sparse.arrays("B", written="all"))
