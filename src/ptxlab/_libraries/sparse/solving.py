"""cuSPARSE's triangular solver, and the incomplete LU factors that it is mostly given."""

import numpy as np

from ptxlab._device.handles import Handle
from ptxlab._device.status import Status, require
from ptxlab._driver.abi import I32, U32, Int, Word, export
from ptxlab._libraries.elements import C32, C64, F32, F64, NUMBERED, Element
from ptxlab._libraries.elements import I32 as INTEGER
from ptxlab._libraries.failures import LibraryFailure
from ptxlab._libraries.operations import Array, DeviceArray, host_value
from ptxlab._libraries.sparse.matrices import CSR, DenseMatrix, SparseMatrix, SparseShape
from ptxlab._libraries.sparse.products import BUFFER_BYTES, SparseHandle, check_shapes, operated, scale_type

_INDEX_32, _ZERO_PIVOT = 2, 9


class SparseSettings(Handle):
    """What the older functions know of a matrix, or have found out about one. The rest has no effect."""

    invalid = Status.INVALID_VALUE
    base = 0
    zero_pivot = -1


@export("cusparseCreateMatDescr cusparseCreateCsrilu02Info cusparseSpSV_createDescr")
def create(result: Word) -> None:
    result.value = SparseSettings().handle


@export("cusparseDestroyMatDescr cusparseDestroyCsrilu02Info cusparseSpSV_destroyDescr")
def destroy(settings: SparseSettings) -> None:
    settings.close()


@export("cusparseSetMatIndexBase")
def set_base(settings: SparseSettings, base: U32) -> None:
    require(base <= 1)
    settings.base = base


@export("cusparseSetMatType cusparseSetMatFillMode cusparseSetMatDiagType")
def set_other(settings: SparseSettings, value: U32) -> None:
    require(value <= 3)


@export("cusparseSpMatSetAttribute")
def set_triangle(matrix: SparseMatrix, attribute: U32, value: Int, size: int) -> None:
    require(attribute <= 1 and 0 <= value.value <= 1)
    if attribute:
        matrix.has_unit_diagonal = bool(value.value)
    else:
        matrix.is_upper = bool(value.value)


@export("cusparseSpSV_bufferSize")
def measure(
    handle: SparseHandle,
    by_a: U32,
    alpha: int,
    a: SparseMatrix,
    x: DenseMatrix,
    y: DenseMatrix,
    type: U32,
    algorithm: U32,
    settings: SparseSettings,
    size: Word,
) -> None:
    size.value = BUFFER_BYTES


@export("cusparseSpSV_analysis")
def analyse(handle: SparseHandle, by_a: U32, alpha: int, a: SparseMatrix, x: DenseMatrix, y: DenseMatrix) -> None:
    require(a.shape.rows == a.shape.columns, note="the matrix is not square")
    check_shapes(a, by_a, y, 0, x)


@export("cusparseSpSV_solve")
def solve(
    handle: SparseHandle, by_a: U32, alpha: int, a: SparseMatrix, x: DenseMatrix, y: DenseMatrix, type: U32
) -> None:
    analyse(handle, by_a, alpha, a, x, y)
    is_upper, has_unit_diagonal = a.is_upper, a.has_unit_diagonal

    def compute(alpha: Array, side: Array, solution: Array, *parts: Array) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import spsolve_triangular

        triangle = operated((sparse.triu if is_upper else sparse.tril)(a.shape.assemble(*parts)), by_a).tocsr()
        is_lower = is_upper == bool(by_a)
        try:
            solution[...] = spsolve_triangular(triangle, alpha * side, is_lower, unit_diagonal=has_unit_diagonal)
        except np.linalg.LinAlgError:
            solution[...] = np.nan

    factor = handle.scalars(alpha, alpha, scale_type(type, a, x, y))[0]
    handle.submit(compute, factor, x.array("x"), y.array("y", is_written=True), *a.arrays("A"))


def _factorise(shape: SparseShape, found: SparseSettings, offsets: Array, columns: Array, values: Array) -> None:
    """In place, and without filling in. The columns of each row are sorted."""
    matrix = shape.assemble(offsets, columns, values)
    spans = zip(matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True)
    places = [dict(zip(matrix.indices[start:end].tolist(), range(start, end), strict=True)) for start, end in spans]
    for row, own in enumerate(places):
        for earlier in (column for column in own if column < row):
            above = places[earlier]
            values[own[earlier]] /= values[above[earlier]] if earlier in above else 0
            for column in own.keys() & above.keys():
                if column > earlier:
                    values[own[column]] -= values[own[earlier]] * values[above[column]]
    zeros = (row + shape.base for row, own in enumerate(places) if row not in own or values[own[row]] == 0)
    found.zero_pivot = next(zeros, -1)


@export("cusparseXcsrilu02_zeroPivot")
def zero_pivot(handle: SparseHandle, found: SparseSettings, position: int) -> None:
    place = (
        DeviceArray("position", position, INTEGER, is_written=True)
        if handle.has_scalars_on_device
        else host_value("position", position, INTEGER)
    )
    handle.submit(lambda result: result.fill(found.zero_pivot), place, waits=True)
    if found.zero_pivot >= 0:
        raise LibraryFailure(_ZERO_PIVOT)


def _incomplete_factors(letter: str, element: Element) -> None:
    [type] = [number for number, each in NUMBERED.items() if each == element]

    @export(f"cusparse{letter}csrilu02_bufferSize")
    def measure(
        handle: SparseHandle,
        order: I32,
        count: I32,
        settings: SparseSettings,
        values: int,
        offsets: int,
        columns: int,
        found: SparseSettings,
        size: Int,
    ) -> None:
        size.value = BUFFER_BYTES

    @export(f"cusparse{letter}csrilu02_analysis")
    def analyse(handle: SparseHandle, order: I32, count: I32) -> None:
        require(min(order, count) >= 0)

    @export(f"cusparse{letter}csrilu02")
    def factorise(
        handle: SparseHandle,
        order: I32,
        count: I32,
        settings: SparseSettings,
        values: int,
        offsets: int,
        columns: int,
        found: SparseSettings,
    ) -> None:
        shape = SparseShape(CSR, order, order, settings.base)
        arrays = SparseMatrix(shape, count, [offsets, columns, values], [_INDEX_32] * 2, type).arrays("A", "values")
        handle.submit(lambda *parts: _factorise(shape, found, *parts), *arrays)


_incomplete_factors("S", F32)
_incomplete_factors("D", F64)
_incomplete_factors("C", C32)
_incomplete_factors("Z", C64)
