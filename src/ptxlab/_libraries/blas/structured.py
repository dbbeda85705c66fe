"""The rest of levels 2 and 3: symmetric, Hermitian, triangular, banded and packed matrices, and updates of low rank."""

from collections.abc import Callable

import numpy as np

from ptxlab._device.status import require
from ptxlab._libraries.blas import reference
from ptxlab._libraries.blas.calls import CONJUGATED, LEFT, PLAIN, TRANSPOSED, BlasCall, operated, routine
from ptxlab._libraries.elements import real_part
from ptxlab._libraries.operations import Argument, Array, DeviceArray

_Arrays = Callable[[BlasCall], dict[str, Argument]]
_LOWER = 0


def _as_in_fortran(letters: str, name: str, signature: str) -> Callable[[_Arrays], _Arrays]:
    """The function gives the routine's arrays and scalars, by name."""

    def register(arrays: _Arrays) -> _Arrays:
        @routine(f"{{{','.join(letters)}}}{name}", signature)
        def run(call: BlasCall) -> None:
            call.check_counts()
            call.check_increments()
            given = {each: call.scalar(each) for each in ("alpha", "beta") if each in call.given} | arrays(call)
            if call["n"] and call.given.get("m", 1):
                reference.submit(call, name.removesuffix("Batched"), False, **given)

        return arrays

    return register


def _square(call: BlasCall, is_written: bool = False) -> dict[str, Argument]:
    """Whole, packed or as a band."""
    n = call["n"]
    if "AP" in call.given:
        return {"AP": call.packed(n, is_written=is_written)}
    return {"A": call.matrix("A", call["k"] + 1 if "k" in call.given else n, n, is_written=is_written)}


def _real(call: BlasCall, *names: str) -> dict[str, Argument]:
    return {name: call.scalar(name, real_part(call.element(name))) for name in names}


@_as_in_fortran("SDCZ", "gbmv", "trans m n kl ku alpha A lda x incx beta y incy")
def _apply_band(call: BlasCall) -> dict[str, Argument]:
    inputs, outputs = (call["n"], call["m"]) if call["trans"] == PLAIN else (call["m"], call["n"])
    band = call.matrix("A", call["kl"] + call["ku"] + 1, call["n"])
    return {"A": band, "x": call.vector("x", inputs), "y": call.vector("y", outputs, is_written=True)}


@_as_in_fortran("SDCZ", "symv", "uplo n alpha A lda x incx beta y incy")
@_as_in_fortran("CZ", "hemv", "uplo n alpha A lda x incx beta y incy")
@_as_in_fortran("SD", "sbmv", "uplo n k alpha A lda x incx beta y incy")
@_as_in_fortran("CZ", "hbmv", "uplo n k alpha A lda x incx beta y incy")
@_as_in_fortran("SD", "spmv", "uplo n alpha AP x incx beta y incy")
@_as_in_fortran("CZ", "hpmv", "uplo n alpha AP x incx beta y incy")
def _apply_symmetric(call: BlasCall) -> dict[str, Argument]:
    return _square(call) | {"x": call.vector("x", call["n"]), "y": call.vector("y", call["n"], is_written=True)}


@_as_in_fortran("SDCZ", "trmv", "uplo trans diag n A lda x incx")
@_as_in_fortran("SDCZ", "trsv", "uplo trans diag n A lda x incx")
@_as_in_fortran("SDCZ", "tbmv", "uplo trans diag n k A lda x incx")
@_as_in_fortran("SDCZ", "tbsv", "uplo trans diag n k A lda x incx")
@_as_in_fortran("SDCZ", "tpmv", "uplo trans diag n AP x incx")
@_as_in_fortran("SDCZ", "tpsv", "uplo trans diag n AP x incx")
def _apply_triangle(call: BlasCall) -> dict[str, Argument]:
    return _square(call) | {"x": call.vector("x", call["n"], is_written=True)}


@_as_in_fortran("SD", "ger", "m n alpha x incx y incy A lda")
@_as_in_fortran("CZ", "geru", "m n alpha x incx y incy A lda")
@_as_in_fortran("CZ", "gerc", "m n alpha x incx y incy A lda")
def _add_outer_product(call: BlasCall) -> dict[str, Argument]:
    m, n = call["m"], call["n"]
    return {"x": call.vector("x", m), "y": call.vector("y", n), "A": call.matrix("A", m, n, is_written=True)}


@_as_in_fortran("SDCZ", "syr", "uplo n alpha x incx A lda")
@_as_in_fortran("SD", "spr", "uplo n alpha x incx AP")
@_as_in_fortran("SD", "syr2", "uplo n alpha x incx y incy A lda")
@_as_in_fortran("SD", "spr2", "uplo n alpha x incx y incy AP")
@_as_in_fortran("CZ", "her2", "uplo n alpha x incx y incy A lda")
@_as_in_fortran("CZ", "hpr2", "uplo n alpha x incx y incy AP")
def _update(call: BlasCall) -> dict[str, Argument]:
    return _square(call, is_written=True) | {name: call.vector(name, call["n"]) for name in "xy" if name in call.given}


@_as_in_fortran("CZ", "her", "uplo n alpha x incx A lda")
@_as_in_fortran("CZ", "hpr", "uplo n alpha x incx AP")
def _update_by_real(call: BlasCall) -> dict[str, Argument]:
    return _update(call) | _real(call, "alpha")


def _beside(call: BlasCall) -> DeviceArray:
    order = call["m"] if call["side"] == LEFT else call["n"]
    return call.matrix("A", order, order)


@_as_in_fortran("SDCZ", "symm", "side uplo m n alpha A lda B ldb beta C ldc")
@_as_in_fortran("CZ", "hemm", "side uplo m n alpha A lda B ldb beta C ldc")
def _multiply_symmetric(call: BlasCall) -> dict[str, Argument]:
    m, n = call["m"], call["n"]
    return {"A": _beside(call), "B": call.matrix("B", m, n), "C": call.matrix("C", m, n, is_written=True)}


@_as_in_fortran("SDCZ", "trsm", "side uplo trans diag m n alpha A lda B ldb")
@_as_in_fortran("SDCZ", "trsmBatched", "side uplo trans diag m n alpha Aarray lda Barray ldb batchCount")
def _solve(call: BlasCall) -> dict[str, Argument]:
    return {"A": _beside(call), "B": call.matrix("B", call["m"], call["n"], is_written=True)}


@routine("{S,D,C,Z}trmm", "side uplo trans diag m n alpha A lda B ldb C ldc")
def _multiply_triangle(call: BlasCall) -> None:
    """Fortran's overwrites B."""
    call.check_counts()
    m, n = call["m"], call["n"]
    a, b, c = _beside(call), call.matrix("B", m, n), call.matrix("C", m, n, is_written=True)
    del call.given["B"], call.given["ldb"]
    in_place = reference.bound(call, "trmm", c.element, ("alpha", "A", "C"))

    def compute(alpha: Array, a: Array, b: Array, c: Array) -> None:
        c[...] = b
        in_place(alpha, a, c)

    if m and n:
        call.submit(compute, call.scalar("alpha"), a, b, c)


def _of_rank(call: BlasCall, operation: int) -> dict[str, Argument]:
    is_allowed = call["trans"] in (PLAIN, operation) or call.element("C").kind != "c"
    require(is_allowed, note=f"trans is {call['trans']}, which this routine does not take for complex numbers")
    n, k = call["n"], call["k"]
    factors: dict[str, Argument] = {name: call.matrix(name, n, k, by="trans") for name in "AB" if name in call.given}
    return factors | {"C": call.matrix("C", n, n, is_written=True)}


@_as_in_fortran("SDCZ", "syrk", "uplo trans n k alpha A lda beta C ldc")
@_as_in_fortran("SDCZ", "syr2k", "uplo trans n k alpha A lda B ldb beta C ldc")
def _update_symmetric(call: BlasCall) -> dict[str, Argument]:
    return _of_rank(call, TRANSPOSED)


@_as_in_fortran("CZ", "herk", "uplo trans n k alpha A lda beta C ldc")
def _update_hermitian(call: BlasCall) -> dict[str, Argument]:
    return _of_rank(call, CONJUGATED) | _real(call, "alpha", "beta")


@_as_in_fortran("CZ", "her2k", "uplo trans n k alpha A lda B ldb beta C ldc")
def _update_hermitian_by_two(call: BlasCall) -> dict[str, Argument]:
    return _of_rank(call, CONJUGATED) | _real(call, "beta")


def _into_triangle(call: BlasCall, c: Array, values: Array) -> None:
    lower = np.tri(len(c), dtype=bool)
    np.copyto(c, values, where=lower if call["uplo"] == _LOWER else lower.T)


def _update_by_pair(names: str, operation: int) -> None:
    @routine(names, "uplo trans n k alpha A lda B ldb beta C ldc")
    def run(call: BlasCall) -> None:
        def compute(alpha: Array, beta: Array, a: Array, b: Array, c: Array) -> None:
            both = a @ operated(b, operation) if call["trans"] == PLAIN else operated(a, operation) @ b
            _into_triangle(call, c, alpha * both + (beta * c if beta != 0 else 0))
            if operation == CONJUGATED:
                np.fill_diagonal(c, c.diagonal().real)

        call.check_counts()
        beta = _real(call, "beta")["beta"] if operation == CONJUGATED else call.scalar("beta")
        call.submit(compute, call.scalar("alpha"), beta, *_of_rank(call, operation).values())


_update_by_pair("{S,D,C,Z}syrkx", TRANSPOSED)
_update_by_pair("{C,Z}herkx", CONJUGATED)


@routine("{C,Z}syr2", "uplo n alpha x incx y incy A lda")
def _update_complex_symmetric(call: BlasCall) -> None:
    """Fortran lacks it."""

    def compute(alpha: Array, a: Array, x: Array, y: Array) -> None:
        _into_triangle(call, a, a + alpha * (np.outer(x, y) + np.outer(y, x)))

    call.check_counts()
    call.check_increments()
    call.submit(compute, call.scalar("alpha"), *_update(call).values())


def _triangle(call: BlasCall) -> tuple[Array, Array]:
    """The rows and columns of its elements, in the order in which they are packed."""
    columns, rows = (np.triu_indices if call["uplo"] == _LOWER else np.tril_indices)(call["n"])
    return rows, columns


@routine("{S,D,C,Z}tpttr", "uplo n AP A lda")
def _unpack(call: BlasCall) -> None:
    def compute(packed: Array, a: Array) -> None:
        a[_triangle(call)] = packed

    call.check_counts()
    call.submit(compute, call.packed(call["n"]), call.matrix("A", call["n"], call["n"], is_written=True))


@routine("{S,D,C,Z}trttp", "uplo n A lda AP")
def _pack(call: BlasCall) -> None:
    def compute(a: Array, packed: Array) -> None:
        packed[...] = a[_triangle(call)]

    call.check_counts()
    call.submit(compute, call.matrix("A", call["n"], call["n"]), call.packed(call["n"], is_written=True))
