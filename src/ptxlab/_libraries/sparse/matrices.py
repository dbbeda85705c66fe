"""cuSPARSE's descriptors of sparse and dense matrices. They hold the program's pointers, and nothing behind them."""

from typing import Any, NamedTuple

from ptxlab._device.handles import Handle
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._driver.abi import I32, I64, U32, Int, Word, export
from ptxlab._libraries import elements
from ptxlab._libraries.elements import Element, for_sums
from ptxlab._libraries.operations import Array, DeviceArray

CSR, CSC, COO = 1, 2, 3
_BY_COLUMNS, _BY_ROWS = 1, 2
_INDICES = {2: elements.I32, 3: elements.I64}


class SparseShape(NamedTuple):
    format: int
    rows: int
    columns: int
    base: int

    def assemble(self, first: Array, second: Array, values: Array) -> Any:
        """As SciPy's. An index that would lead a GPU's kernel astray is a fault."""
        from scipy import sparse

        first, second, values = first - self.base, second - self.base, values.astype(for_sums(values.dtype))
        try:
            if self.format == COO:
                return sparse.coo_array((values, (first, second)), (self.rows, self.columns))
            if first[-1] != len(values):
                raise ValueError(f"the last offset gives {first[-1]:,} elements, and nnz is {len(values):,}")
            kind = sparse.csr_array if self.format == CSR else sparse.csc_array
            matrix = kind((values, second, first), (self.rows, self.columns))
            matrix.check_format()
        except ValueError as error:
            raise Failure(Status.ILLEGAL_ADDRESS, f"the indices of a sparse matrix are wrong: {error}") from None
        return matrix


class SparseMatrix(Handle):
    invalid = Status.INVALID_VALUE
    is_upper = has_unit_diagonal = False
    """For a solver, which takes it as triangular."""

    def __init__(self, shape: SparseShape, count: int, pointers: list[int], index_types: list[int], type: int) -> None:
        require(min(shape.rows, shape.columns, count) >= 0 and shape.base <= 1)
        require(count <= shape.rows * shape.columns, note=f"nnz is {count:,}, which is more than the matrix holds")
        if not _INDICES.keys() >= set(index_types):
            raise unsupported("indices of other than 32 or 64 bits")
        super().__init__()
        self.shape, self.count, self.pointers, self.element = shape, count, pointers, elements.numbered(type)
        self._indices = [_INDICES[each] for each in index_types]

    def arrays(self, name: str, written: str = "") -> list[DeviceArray]:
        """written: `values`, or `all`."""
        format, rows, columns, _ = self.shape
        first = {CSR: ("row offsets", rows + 1), CSC: ("column offsets", columns + 1), COO: ("rows", self.count)}[
            format
        ]
        parts = first, ("rows" if format == CSC else "columns", self.count), ("values", self.count)
        return [
            DeviceArray(f"the {part} of {name}", address, element, (count,), (1,), written in (part, "all"))
            for (part, count), address, element in zip(
                parts, self.pointers, (*self._indices, self.element), strict=True
            )
        ]


class DenseMatrix(Handle):
    """A vector is one of one column."""

    invalid = Status.INVALID_VALUE
    batch, batch_stride = 1, 0

    def __init__(self, shape: tuple[int, int], strides: tuple[int, int], address: int, element: Element) -> None:
        require(min(shape) >= 0)
        super().__init__()
        self.shape, self.strides, self.address, self.element = shape, strides, address, element

    def array(self, name: str, is_written: bool = False) -> DeviceArray:
        return DeviceArray(name, self.address, self.element, self.shape, self.strides, is_written, self.batch_stride)


def _compressed(name: str, format: int) -> None:
    @export(f"cusparseCreate{name} cusparseCreateConst{name}")
    def create(
        result: Word,
        rows: I64,
        columns: I64,
        count: I64,
        offsets: int,
        indices: int,
        values: int,
        offset_type: U32,
        index_type: U32,
        base: U32,
        type: U32,
    ) -> None:
        shape = SparseShape(format, rows, columns, base)
        result.value = SparseMatrix(shape, count, [offsets, indices, values], [offset_type, index_type], type).handle


_compressed("Csr", CSR)
_compressed("Csc", CSC)


@export("cusparseCreateCoo cusparseCreateConstCoo")
def create_coordinates(
    result: Word,
    rows: I64,
    columns: I64,
    count: I64,
    first: int,
    second: int,
    values: int,
    index_type: U32,
    base: U32,
    type: U32,
) -> None:
    shape = SparseShape(COO, rows, columns, base)
    result.value = SparseMatrix(shape, count, [first, second, values], [index_type] * 2, type).handle


@export("cusparseCreateDnVec cusparseCreateConstDnVec")
def create_vector(result: Word, size: I64, values: int, type: U32) -> None:
    result.value = DenseMatrix((size, 1), (1, size), values, elements.numbered(type)).handle


@export("cusparseCreateDnMat cusparseCreateConstDnMat")
def create_dense(result: Word, rows: I64, columns: I64, ld: I64, values: int, type: U32, order: U32) -> None:
    require(order in (_BY_COLUMNS, _BY_ROWS))
    least, strides = (rows, (1, ld)) if order == _BY_COLUMNS else (columns, (ld, 1))
    require(ld >= least, note=f"ld is {ld}, and must be {least} or more")
    result.value = DenseMatrix((rows, columns), strides, values, elements.numbered(type)).handle


@export("cusparseDestroySpMat cusparseDestroyDnVec cusparseDestroyDnMat cusparseSpGEMM_destroyDescr")
def destroy(handle: Handle) -> None:
    handle.close()


@export("cusparseCsrSetPointers cusparseCscSetPointers cusparseCooSetPointers")
def set_pointers(matrix: SparseMatrix, first: int, second: int, values: int) -> None:
    matrix.pointers = [first, second, values]


@export("cusparseSpMatSetValues")
def set_sparse_values(matrix: SparseMatrix, values: int) -> None:
    matrix.pointers[-1] = values


@export("cusparseSpMatGetValues cusparseConstSpMatGetValues")
def get_sparse_values(matrix: SparseMatrix, result: Word) -> None:
    result.value = matrix.pointers[-1]


@export("cusparseSpMatGetSize")
def get_size(matrix: SparseMatrix, rows: Word, columns: Word, count: Word) -> None:
    rows.value, columns.value, count.value = matrix.shape.rows, matrix.shape.columns, matrix.count


@export("cusparseSpMatGetFormat")
def get_format(matrix: SparseMatrix, result: Int) -> None:
    result.value = matrix.shape.format


@export("cusparseSpMatGetIndexBase")
def get_base(matrix: SparseMatrix, result: Int) -> None:
    result.value = matrix.shape.base


@export("cusparseDnVecSetValues cusparseDnMatSetValues")
def set_dense_values(matrix: DenseMatrix, values: int) -> None:
    matrix.address = values


@export("cusparseDnVecGetValues cusparseDnMatGetValues cusparseConstDnVecGetValues cusparseConstDnMatGetValues")
def get_dense_values(matrix: DenseMatrix, result: Word) -> None:
    result.value = matrix.address


@export("cusparseDnMatSetStridedBatch")
def set_batch(matrix: DenseMatrix, count: I32, stride: I64) -> None:
    require(count > 0 and stride >= 0)
    matrix.batch, matrix.batch_stride = count, stride
