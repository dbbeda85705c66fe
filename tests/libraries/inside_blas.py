"""cuBLAS against the manual's formulas on dense matrices, in double precision."""

import itertools

import numpy as np
import pytest
import scipy.linalg

from libraries.client import BF16, TYPES, Library, OnDevice, call, close, made, number_of, random, runtime

blas = Library("libcublas.so.13", "cublas")
LOWER, UPPER = range(2)
INVALID_VALUE, NOT_SUPPORTED = 7, 15
every_type = pytest.mark.parametrize("t", TYPES)


@pytest.fixture
def h():
    return blas.new("Create")


def run(name, *arguments):
    getattr(blas, name)(*arguments)


def op(matrix, operation):
    transposed = matrix.astype(complex).swapaxes(-1, -2)
    return (matrix.astype(complex), transposed, transposed.conj())[operation]


def stored(dtype, operation, *shape):
    """A matrix that has this shape after the operation."""
    return random(dtype, *shape[:-2], *shape[-2:][:: -1 if operation else 1])


def spread(vector, step):
    """With NaNs between its elements."""
    wide = np.full((len(vector) - 1) * abs(step) + 1, np.nan, vector.dtype)
    wide[::step] = vector
    return OnDevice(wide)


def real(t):
    return np.finfo(TYPES[t]).dtype.type


@every_type
@pytest.mark.parametrize("step", [1, 2, -3])
def test_two_vectors(h, t, step):
    x, y, alpha, result = random(TYPES[t], 7), random(TYPES[t], 7), random(TYPES[t]), np.zeros((), TYPES[t])
    dx, dy = spread(x, step), spread(y, 2)
    for name, expected in {"dot": x @ y}.items() if t in "SD" else {"dotu": x @ y, "dotc": x.conj() @ y}.items():
        run(t + name, h, 7, dx, step, dy, 2, result)
        close(result, expected)
    run(f"{t}axpy", h, 7, alpha, dx, step, dy, 2)
    close(dy.get()[::2], y := alpha * x + y)
    run(f"{t}swap", h, 7, dx, step, dy, 2)
    close(dx.get()[::step], y)
    c, s = real(t)(0.6), random(TYPES[t])
    run(f"{t}rot", h, 7, dx, step, dy, 2, c, s)
    close(dx.get()[::step], c * y + s * x)
    close(dy.get()[::2], c * x - s.conj() * y)
    run(f"{t}copy", h, 7, dx, step, dy, 2)
    assert (dy.get()[::2] == dx.get()[::step]).all()


@every_type
def test_one_vector(h, t):
    x, size, place = random(TYPES[t], 9), np.zeros((), real(t)), np.zeros((), np.int32)
    dx, prefix, sums = spread(x, 2), {"C": "Sc", "Z": "Dz"}.get(t, t), abs(x.real) + abs(x.imag)
    for name, expected in {"asum": sums.sum(), "nrm2": scipy.linalg.norm(x)}.items():
        run(prefix + name, h, 9, dx, 2, size)
        close(size, expected)
    for name, count, expected in (("max", 9, sums.argmax() + 1), ("min", 9, sums.argmin() + 1), ("max", -1, 0)):
        run(f"I{t.lower()}a{name}", h, count, dx, 2, place)
        assert place == expected
    run({"C": "Cs", "Z": "Zd"}.get(t, t) + "scal", h, 9, real(t)(1e30), dx, 2)
    run(f"{prefix}nrm2", h, 9, dx, 2, size)
    close(size / real(t)(1e30), scipy.linalg.norm(x))


def test_rotations_are_made(h):
    a, b, c, s = (np.array(each) for each in (3.0, 4.0, 0.0, 0.0))
    blas.Drotg(h, a, b, c, s)
    close(np.array([a, c, s]), [5, 0.6, 0.8])
    parameters, x, y = np.zeros(5), OnDevice(np.array([3.0])), OnDevice(np.array([4.0]))
    blas.Drotmg(h, np.array(1.0), np.array(1.0), np.array(3.0), np.array(4.0), parameters)
    blas.Drotm(h, 1, x, 1, y, 1, parameters)
    close(np.array([x.get()[0], y.get()[0]]), [6.25, 0])


def test_halves_are_summed_in_single_precision(h):
    x, result = OnDevice(np.ones(3000, np.float16)), np.zeros((), np.float16)
    blas.DotEx(h, 3000, x, 2, 1, x, 2, 1, result, 2, 0)
    assert result == 3000 and blas.status("DotEx", h, 3000, x, 2, 1, x, 2, 1, result, 2, 2) == NOT_SUPPORTED


def band(matrix, below, above):
    result = np.full((below + above + 1, matrix.shape[1]), np.nan, matrix.dtype)
    for row, column in np.ndindex(matrix.shape):
        if -above <= row - column <= below:
            result[above + row - column, column] = matrix[row, column]
    return OnDevice(result, 1)


def triangle(matrix, uplo):
    """The other half holds NaNs, which a routine must neither read nor change."""
    return np.where(np.tri(len(matrix)).T if uplo else np.tri(len(matrix)), matrix, np.nan)


def square(matrix, uplo, storage):
    """The arguments that stand for it: those before alpha, and those after."""
    if storage == "b":
        dense = band(matrix, *((0, 2) if uplo else (2, 0)))
        return [2], [dense, dense.ld]
    by_columns = triangle(matrix, uplo).T.ravel()
    dense = OnDevice(triangle(matrix, uplo), 2)
    return [], [OnDevice(by_columns[~np.isnan(by_columns)])] if storage == "p" else [dense, dense.ld]


def banded(t, n):
    return np.triu(np.tril(random(TYPES[t], n, n), 2), -2)


@every_type
@pytest.mark.parametrize("trans", range(3))
def test_general_matrix_and_vector(h, t, trans):
    a, (alpha, beta) = np.triu(np.tril(random(TYPES[t], 5, 4), 1), -2), random(TYPES[t], 2)
    y, x = (random(TYPES[t], size) for size in op(a, trans).shape)
    for name, sizes, da in (("gemv", [], OnDevice(a, 3)), ("gbmv", [2, 1], band(a, 2, 1))):
        run(t + name, h, trans, 5, 4, *sizes, alpha, da, da.ld, spread(x, -2), -2, beta, dy := spread(y, 3), 3)
        close(dy.get()[::3], alpha * op(a, trans) @ x + beta * y)


@every_type
@pytest.mark.parametrize(("uplo", "storage"), [*itertools.product((LOWER, UPPER), "fbp")])
def test_symmetric_matrix_and_vectors(h, t, uplo, storage):
    a, (x, y), (alpha, beta) = banded(t, 5), random(TYPES[t], 2, 5), random(TYPES[t], 2)
    a = a + a.conj().T
    name = t + ("s" if t in "SD" else "h") + ({"f": "y" if t in "SD" else "e"}.get(storage, storage))
    sizes, matrix = square(a, uplo, storage)
    run(f"{name}mv", h, uplo, 5, *sizes, alpha, *matrix, dx := spread(x, -1), -1, beta, dy := spread(y, 2), 2)
    close(dy.get()[::2], alpha * a @ x + beta * y)
    if storage != "b":
        run(f"{name}r", h, uplo, 5, real(t)(2), dx, -1, *matrix)
        run(f"{name}r2", h, uplo, 5, alpha, dx, -1, OnDevice(y), 1, *matrix)
        both = alpha * np.outer(x, y.conj())
        close(matrix[0].get(), square(a + 2 * np.outer(x, x.conj()) + both + both.conj().T, uplo, storage)[1][0].get())


@pytest.mark.parametrize("t", "CZ")
def test_complex_matrices_that_are_symmetric(h, t):
    a, (x, y), alpha = random(TYPES[t], 4, 4), random(TYPES[t], 2, 4), random(TYPES[t])
    da, dx, dy = OnDevice(triangle(a := a + a.T, UPPER)), OnDevice(x), OnDevice(y)
    run(f"{t}syr", h, UPPER, 4, alpha, dx, 1, da, 4)
    run(f"{t}syr2", h, UPPER, 4, alpha, dx, 1, dy, 1, da, 4)
    run(f"{t}symv", h, UPPER, 4, alpha, da, 4, dx, 1, alpha, dy, 1)
    close(dy.get(), alpha * ((a + alpha * (np.outer(x, x + y) + np.outer(y, x))) @ x + y))


@every_type
@pytest.mark.parametrize(
    ("uplo", "trans", "diag", "storage"), [*itertools.product(range(2), range(3), range(2), "rbp")]
)
def test_triangle_and_vector(h, t, uplo, trans, diag, storage):
    a, x = banded(t, 5) / 4 + 2 * np.eye(5, dtype=TYPES[t]), random(TYPES[t], 5)
    sizes, matrix = square(a, uplo, storage)
    meant = np.nan_to_num(triangle(a, uplo))
    np.fill_diagonal(meant, 1 if diag else a.diagonal())
    run(f"{t}t{storage}mv", h, uplo, trans, diag, 5, *sizes, *matrix, dx := spread(x, -2), -2)
    close(dx.get()[::-2], op(meant, trans) @ x)
    run(f"{t}t{storage}sv", h, uplo, trans, diag, 5, *sizes, *matrix, dx, -2)
    close(dx.get()[::-2], x)


@pytest.mark.parametrize("name", "Sger Dger Cgeru Zgeru Cgerc Zgerc".split())
def test_outer_product(h, name):
    a, x, y, alpha = (random(TYPES[name[0]], *shape) for shape in ((3, 4), (3,), (4,), ()))
    run(name, h, 3, 4, alpha, spread(x, 2), 2, spread(y, -1), -1, da := OnDevice(a, 1), 4)
    close(da.get(), a + alpha * np.outer(x, y.conj() if name.endswith("c") else y))


@every_type
@pytest.mark.parametrize(("ta", "tb"), [*itertools.product(range(3), repeat=2)])
def test_products_and_their_batches(h, t, ta, tb):
    a, b, c = stored(TYPES[t], ta, 2, 3, 5), stored(TYPES[t], tb, 2, 5, 4), random(TYPES[t], 2, 3, 4)
    (alpha, beta), da, db = random(TYPES[t], 2), OnDevice(a, 1), OnDevice(b, 2)
    expected, start = alpha * op(a, ta) @ op(b, tb) + beta * c, (h, ta, tb, 3, 4, 5, alpha)
    for name in ("gemm", "gemm_v2_64"):
        run(t + name, *start, da, da.ld, db, db.ld, beta, dc := OnDevice(c, 3), 6)
        close(dc.get(), [expected[0], c[1]])
    dc = OnDevice(c, 3)
    run(f"{t}gemmBatched", *start, da.pointers(), da.ld, db.pointers(), db.ld, beta, dc.pointers(), 6, 2)
    close(dc.get(), expected)
    dc = OnDevice(c, 3)
    run(f"{t}gemmStridedBatched", *start, da, da.ld, da.stride, db, db.ld, 0, beta, dc, 6, dc.stride, 2)
    close(dc.get(), alpha * op(a, ta) @ op(b, tb)[0] + beta * c)
    a, b = stored(TYPES[t], ta, 3, 4), stored(TYPES[t], tb, 3, 4)
    run(f"{t}geam", h, ta, tb, 3, 4, alpha, OnDevice(a), len(a), beta, OnDevice(b), len(b), dc, 6)
    close(dc.get()[0], alpha * op(a, ta) + beta * op(b, tb))


@pytest.mark.parametrize(
    ("factors", "result", "scale", "compute"),
    [
        ("f2", "f2", "f2", 64),
        ("f2", "f4", "f4", 68),
        (BF16, BF16, "f4", 68),
        ("i1", "i4", "i4", 72),
        ("f4", "f4", "f4", 77),
    ],
)
def test_mixed_types(h, factors, result, scale, compute):
    a, b = ((random(float, 2, 8, 4) * 3).round().astype(factors) for _ in range(2))
    da, db, dc, kind = OnDevice(a), OnDevice(b), OnDevice(np.zeros((2, 4, 4), result), 4), number_of(factors)
    # With a beta of zero, C is not read.
    call(runtime.cudaMemset, dc, 0xFF, 4 * np.dtype(result).itemsize)
    start, zero = (h, 1, 0, 4, 4, 8, np.array(2, scale)), np.array(0, scale)
    rest = zero, dc, number_of(result), 8, 32, 2, compute, -1
    blas.GemmStridedBatchedEx(*start, da, kind, 8, 32, db, kind, 8, 32, *rest)
    assert (dc.get() == (2 * op(a, 1) @ op(b, 0)).real.astype(result)).all()
    assert (
        blas.status("GemmEx", *start, da, kind, 8, db, 1, 8, zero, dc, number_of(result), 8, compute, -1)
        == NOT_SUPPORTED
    )


@every_type
@pytest.mark.parametrize(("side", "uplo", "trans"), [*itertools.product(range(2), range(2), range(3))])
def test_structured_products(h, t, side, uplo, trans):
    order, (alpha, beta), (b, c) = 4 if side else 3, random(TYPES[t], 2), random(TYPES[t], 2, 3, 4)
    a = random(TYPES[t], order, order) / 4 + 2 * np.eye(order, dtype=TYPES[t])

    def times(matrix):
        return b @ matrix if side else matrix @ b

    for name, whole in {"symm": a + a.T, **({"hemm": a + a.conj().T} if t in "CZ" else {})}.items():
        da, dc = OnDevice(triangle(whole, uplo), 1), OnDevice(c, 2)
        run(t + name, h, side, uplo, 3, 4, alpha, da, da.ld, OnDevice(b), 3, beta, dc, 5)
        close(dc.get(), alpha * times(whole) + beta * c)
    da = OnDevice(triangle(a, uplo))
    run(f"{t}trmm", h, side, uplo, trans, 0, 3, 4, alpha, da, order, OnDevice(b), 3, dc, 5)
    close(dc.get(), alpha * times(op(np.nan_to_num(triangle(a, uplo)), trans)))
    pointers = [OnDevice(np.array([each.address])) for each in (da, dc)]
    run(f"{t}trsmBatched", h, side, uplo, trans, 0, 3, 4, 1 / alpha, pointers[0], order, pointers[1], 5, 1)
    close(dc.get(), b)
    run(f"{t}dgmm", h, side, 3, 4, OnDevice(b), 3, spread(a[0], -2), -2, dc, 5)
    close(dc.get(), times(np.diag(a[0])))


@pytest.mark.parametrize("name", [*(f"{t}syr" for t in TYPES), "Cher", "Zher"])
@pytest.mark.parametrize(("uplo", "is_transposed"), [*itertools.product(range(2), repeat=2)])
def test_updates_of_low_rank(h, name, uplo, is_transposed):
    t, flip = name[0], 2 if "her" in name else 1
    trans, scale = flip * is_transposed, real(t) if "her" in name else TYPES[t]
    a, b, c = stored(TYPES[t], trans, 4, 3), stored(TYPES[t], trans, 4, 3), random(TYPES[t], 4, 4)
    c, da, db, wide_a, wide_b = (
        (c + op(c, flip).astype(c.dtype) if t in "CZ" else c + c.T),
        OnDevice(a, 1),
        OnDevice(b),
        op(a, trans),
        op(b, trans),
    )
    square, mixed = wide_a @ op(wide_a, flip), wide_a @ op(wide_b, flip)
    for ending, factors, update in (
        ("k", [scale(2), da, da.ld], square),
        ("kx", [TYPES[t](2), da, da.ld, da, da.ld], square),
        ("2k", [TYPES[t](2), da, da.ld, db, db.ld], mixed + op(mixed, flip)),
    ):
        run(name + ending, h, uplo, trans, 4, 3, *factors, scale(3), dc := OnDevice(triangle(c, uplo)), 4)
        close(dc.get(), triangle(2 * update + 3 * c, uplo))


@every_type
@pytest.mark.parametrize("has_pivots", [True, False])
def test_factors_and_inverses(h, t, has_pivots):
    a, b = (
        random(TYPES[t], 2, 3, 3) / 4 + np.eye(3, dtype=TYPES[t])[:: -1 if has_pivots else 1],
        random(TYPES[t], 2, 3, 2),
    )
    da, db, dc, infos = OnDevice(a, 1), OnDevice(b), OnDevice(a), OnDevice(np.full(2, 9, np.int32))
    pivots = OnDevice(np.zeros(6, np.int32)) if has_pivots else 0
    run(f"{t}matinvBatched", h, 3, da.pointers(), 4, dc.pointers(), 3, infos, 2)
    close(dc.get(), np.linalg.inv(a))
    run(f"{t}getrfBatched", h, 3, da.pointers(), 4, pivots, infos, 2)
    run(f"{t}getrsBatched", h, 2, 3, 2, da.pointers(), 4, pivots, db.pointers(), 3, np.array(9, np.int32), 2)
    close(db.get(), np.linalg.solve(op(a, 2), b))
    run(f"{t}getriBatched", h, 3, da.pointers(), 4, pivots, (dc := OnDevice(a)).pointers(), 3, infos, 2)
    close(dc.get(), np.linalg.inv(a))
    assert not infos.get().any()
    run(f"{t}getrfBatched", h, 3, OnDevice(np.ones_like(a)).pointers(), 3, pivots, infos, 2)
    assert infos.get().tolist() == [2, 2]


def test_copies(h):
    values, back, device = np.arange(12.0), np.zeros(6), OnDevice(np.zeros(6))
    blas.SetMatrix(2, 3, 8, values, 4, device, 2)
    blas.GetVector(3, 8, device, 2, back, 1)
    assert device.get().tolist() == [0, 1, 4, 5, 8, 9] and back.tolist() == [0, 4, 8, 0, 0, 0]


def test_a_graph_replays_a_call_with_the_scalars_of_the_device(h):
    stream, x, alpha, total = made(call, runtime.cudaStreamCreate), *(OnDevice(np.full(n, 2.0)) for n in (3, 1, 1))
    blas.SetStream(h, stream)
    blas.SetPointerMode(h, 1)
    assert not call(runtime.cudaStreamBeginCapture, stream, 0)
    blas.Dscal(h, 3, alpha, x, 1)
    blas.Dasum(h, 3, x, 1, total)
    graph = np.zeros((), np.uint64)
    assert not call(runtime.cudaStreamEndCapture, stream, graph)
    executable = made(call, runtime.cudaGraphInstantiate, int(graph), 0)
    assert x.get().tolist() == [2] * 3
    for expected in (12, 24):
        assert not call(runtime.cudaGraphLaunch, executable, stream) and total.get() == expected


def test_bad_arguments(h):
    a, one = OnDevice(np.zeros((4, 4), np.float32)), np.float32(1)
    good = [h, 0, 0, 4, 4, 4, one, a, 4, a, 4, one, a, 4]
    for place, value, status in ((0, 0, 1), (1, 3, 7), (3, -1, 7), (6, 0, 7), (8, 3, 7), (10, 0, 7), (13, 3, 7)):
        assert blas.status("Sgemm", *good[:place], value, *good[place + 1 :]) == status
    assert blas.status("Sgemv", h, 0, 4, 4, one, a, 4, a, 0, one, a, 1) == INVALID_VALUE
    assert blas.status("Cherk", h, 0, 1, 2, 2, one, a, 2, one, a, 2) == INVALID_VALUE
    assert blas.status("SgeqrfBatched", h) == NOT_SUPPORTED


def test_faulty_overrun(h):
    a, c = OnDevice(np.zeros((4, 4), np.float32)), OnDevice(np.zeros(15, np.float32))
    blas.Sgemm(h, 0, 0, 4, 4, 4, np.float32(1), a, 4, a, 4, np.float32(0), c, 4)


def test_faulty_host_memory(h):
    blas.Sscal(h, 4, np.float32(1), np.zeros(4, np.float32), 1)


def test_faulty_pointer_mode(h):
    x = OnDevice(np.ones(4, np.float32))
    assert blas.status("Sscal", h, 4, x, x, 1) == INVALID_VALUE


@every_type
def test_the_form_for_several_gpus_takes_arrays_from_anywhere_and_waits(t):
    handle, (a, b, c) = blas.new("XtCreate"), (np.asfortranarray(random(TYPES[t], 3, 3)) for _ in range(3))
    blas.XtDeviceSelect(handle, 2, np.int32([0, 1]))
    expected = 2 * a.T @ b + 3 * c
    run(f"Xt{t}gemm", handle, 1, 0, 3, 3, 3, TYPES[t](2), a, 3, OnDevice(b), 3, TYPES[t](3), c, 3)
    close(c, expected)
    assert blas.status("XtDeviceSelect", handle, 1, np.int32([2])) == INVALID_VALUE
