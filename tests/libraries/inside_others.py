"""cuBLASLt, cuFFT, cuSPARSE and NVML against SciPy and the manuals, and cuRAND against NVIDIA's host generators."""

import ctypes
import itertools
import math
import os

import numpy as np
import pynvml
import pytest
import scipy.fft
import scipy.linalg
import scipy.sparse

from libraries.client import BF16, E4M3, TYPES, Library, OnDevice, call, close, number_of, random, rng, runtime

lt = Library("libcublasLt.so.13", "cublasLt")
fft = Library("libcufft.so.12", "cufft")
sparse = Library("libcusparse.so.12", "cusparse")
ours = Library("libcurand.so.10", "curand")
nvidias = Library(os.environ["NVIDIAS_CURAND"], "curand")


def described(kind, *arguments, attributes):
    handle = lt.new(f"{kind}Create", *arguments)
    for number, value in attributes.items():
        value = np.array(value.address if isinstance(value, OnDevice) else value)
        getattr(lt, f"{kind}SetAttribute")(handle, number, value, value.nbytes)
    return handle


def multiply(a, b, c, d, options, by_rows=False):
    """D = 2 A'B + 3 C. Returns the status."""
    on_device, pairs = [], []
    for matrix in (a, b, c, d):
        on_device.append(OnDevice(matrix.T if by_rows else matrix, 16))
        shape = number_of(matrix.dtype), *matrix.shape, on_device[-1].ld
        pairs.append((on_device[-1], described("MatrixLayout", *shape, attributes={1: np.int32(by_rows)})))
    product = described("MatmulDesc", 68, 0, attributes={3: np.int32(1)} | options)
    handle, found, results = lt.new("Create"), np.zeros((), np.int32), np.zeros(96, np.uint8)
    layouts = [layout for _, layout in pairs]
    if status := lt.status(
        "MatmulAlgoGetHeuristic", handle, product, *layouts, lt.new("MatmulPreferenceCreate"), 1, results, found
    ):
        return status
    lt.Matmul(
        handle, product, np.float32(2), *pairs[0], *pairs[1], np.float32(3), *pairs[2], *pairs[3], results, 0, 0, 0
    )
    d[...] = on_device[-1].get().T if by_rows else on_device[-1].get()
    return found - 1


def gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16])
@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize(("epilogue", "finish"), [(4, lambda x: x), (6, lambda x: x.clip(0)), (164, gelu)])
def test_epilogues(dtype, by_rows, epilogue, finish):
    a, b, c, d, bias = (random(dtype, *shape) for shape in ((5, 8), (5, 3), (8, 3), (8, 3), (8,)))
    aux = OnDevice(d)
    options = {7: np.int32(epilogue), 8: OnDevice(bias), 11: aux, 12: np.int64(8)}
    assert not multiply(a, b, c, d, options, by_rows)
    before = 2 * a.T.astype(float) @ b.astype(float) + 3 * c.astype(float) + bias.astype(float)[:, None]
    close(d, finish(before))
    if finish is gelu:
        close(aux.get(), before)


def test_fp8_is_scaled_and_saturates():
    a, b, c, d = np.full((16, 16), 2, E4M3), np.eye(16).astype(E4M3), np.ones((16, 16), BF16), np.zeros((16, 16), E4M3)
    c[0, 0] = 1024
    scales = {number: OnDevice(np.float32([value])) for number, value in {17: 0.5, 18: 6, 20: 4, 21: 0}.items()}
    assert not multiply(a, b, c, d, scales)
    assert (d[0, 0], d[1, 1], scales[21].get()) == (448, 60, 3084)
    assert multiply(a, b, c, d, {3: np.int32(0)}) == 15 and multiply(a[:8], b, c, d, {}) == 7


def transformed(values, sign):
    """By the definition."""
    for axis in range(1, values.ndim):
        matrix = scipy.linalg.dft(values.shape[axis])
        values = np.moveaxis(np.moveaxis(values, axis, -1) @ (matrix if sign < 0 else matrix.conj()), -1, axis)
    return values


def plan(kind, sizes, batch, source=(0, 1, 0), target=(0, 1, 0)):
    return fft.new("PlanMany", len(sizes), np.int32(sizes), *source, *target, kind, batch)


@pytest.mark.parametrize(("real", "complex", "offset"), [("R", "C", 0), ("D", "Z", 0x40)])
@pytest.mark.parametrize("sizes", [[7], [4, 6], [2, 3, 5]])
def test_transforms(real, complex, offset, sizes):
    x, count = random(TYPES[complex], 2, *sizes), math.prod(sizes)
    source, target = OnDevice(x.ravel()), OnDevice(x.ravel())
    for sign in (-1, 1):
        getattr(fft, f"Exec{complex}2{complex}")(plan(0x29 + offset, sizes, 2), source, target, sign)
        close(target.get().reshape(x.shape), transformed(x, sign))
    half = transformed(x.real, -1)[..., : sizes[-1] // 2 + 1]
    padded = np.zeros((*half.shape[:-1], 2 * half.shape[-1]), x.real.dtype)
    padded[..., : sizes[-1]] = x.real
    getattr(fft, f"Exec{real}2{complex}")(plan(0x2A + offset, sizes, 2), in_place := OnDevice(padded.ravel()), in_place)
    close(in_place.get().view(x.dtype).reshape(half.shape), half)
    getattr(fft, f"Exec{complex}2{real}")(plan(0x2C + offset, sizes, 2), in_place, back := OnDevice(x.real.ravel() * 0))
    close(back.get().reshape(x.shape) / count, x.real)


def test_embedded_transforms_and_bad_plans():
    x, target = random(np.complex64, 3, 5, 2), OnDevice(np.zeros(24, np.complex64))
    embedded = plan(0x29, [3, 4], 2, (np.int32([3, 5]), 2, 1), (np.int32([3, 4]), 1, 12))
    fft.ExecC2C(embedded, source := OnDevice(x.ravel()), target, -1)
    close(target.get().reshape(2, 3, 4), transformed(x[:, :4].transpose(2, 0, 1), -1))
    result = np.zeros((), np.int32)
    assert [fft.status("Plan1d", result, *given) for given in ((0, 0x29, 1), (4, 1, 1))] == [8, 3]
    assert [fft.status("ExecC2C", *given) for given in ((999, source, target, 1), (embedded, source, target, 0))] == [
        1,
        4,
    ]


def sparse_on_device(matrix, base=0, index=np.int32):
    parts = (matrix.row, matrix.col) if matrix.format == "coo" else (matrix.indptr, matrix.indices)
    arrays = [*(OnDevice(part.astype(index) + base) for part in parts), OnDevice(matrix.data)]
    indices = [2 if index == np.int32 else 3] * (1 if matrix.format == "coo" else 2)
    given = *matrix.shape, matrix.nnz, *arrays, *indices, base, number_of(matrix.dtype)
    return sparse.new(f"Create{matrix.format.title()}", *given), arrays


def dense_on_device(matrix):
    array = OnDevice(matrix, 1)
    return sparse.new("CreateDnMat", *matrix.shape, array.ld, array, number_of(matrix.dtype), 1), array


def holey(dtype, *shape):
    return random(dtype, *shape) * (rng.random(shape) < 0.5)


@pytest.mark.parametrize(
    ("dtype", "format", "trans"), [*itertools.product(TYPES.values(), ("csr", "csc", "coo"), range(3))]
)
def test_sparse_times_dense(dtype, format, trans):
    a, (alpha, beta), handle, type = holey(dtype, 5, 4), random(dtype, 2), sparse.new("Create"), number_of(dtype)
    meant, size = (a, a.T, a.conj().T)[trans], np.zeros((), np.uint64)
    b, c = random(dtype, 3, meant.shape[1]), random(dtype, len(meant), 3)
    matrix, _ = sparse_on_device(scipy.sparse.coo_array(a).asformat(format), trans % 2, np.int64 if trans else np.int32)
    (second, _), (result, values) = dense_on_device(b), dense_on_device(c)
    sparse.SpMM_bufferSize(handle, trans, 1, alpha, matrix, second, beta, result, type, 0, size)
    sparse.SpMM(handle, trans, 1, alpha, matrix, second, beta, result, type, 0, 0)
    close(values.get(), alpha * meant @ b.T + beta * c)
    x = sparse.new("CreateDnVec", b.shape[1], OnDevice(b[0]), type)
    y = sparse.new("CreateDnVec", len(c), values := OnDevice(c[:, 0]), type)
    sparse.SpMV(handle, trans, alpha, matrix, x, beta, y, type, 0, 0)
    close(values.get(), alpha * meant @ b[0] + beta * c[:, 0])
    assert sparse.status("SpMV", handle, trans, alpha, matrix, y, beta, x, type, 0, 0) == 3


def test_sampled_and_sparse_products():
    a, b, c = holey(float, 4, 2), holey(float, 2, 5), scipy.sparse.csr_array(holey(float, 4, 5))
    a[0], b[:, 0], handle, two = [1, -1], 1, sparse.new("Create"), np.float64(2)
    result, arrays = sparse_on_device(c)
    sparse.SDDMM(handle, 0, 0, two, dense_on_device(a)[0], dense_on_device(b)[0], two, result, 1, 0, 0)
    close(arrays[-1].get(), 2 * (a @ b + c)[c.nonzero()])
    pattern, sizes = scipy.sparse.csr_array(abs(a) @ abs(b)), np.zeros((3, 1), np.int64)
    result, factors = (
        sparse.new("CreateCsr", 4, 5, 0, 0, 0, 0, 2, 2, 0, 1),
        (scipy.sparse.csr_array(it) for it in (a, b)),
    )
    given = handle, 0, 0, two, *(sparse_on_device(it)[0] for it in factors), two * 0, result, 1, 0
    given += (sparse.new("SpGEMM_createDescr"),)
    for step, buffer in itertools.product((sparse.SpGEMM_workEstimation, sparse.SpGEMM_compute), (0, arrays[0])):
        step(*given, sizes, buffer)
    sparse.SpMatGetSize(result, *sizes)
    assert sizes.ravel().tolist() == [4, 5, pattern.nnz]
    sparse.CsrSetPointers(result, *(arrays := sparse_on_device(pattern, base=1)[1]))
    sparse.SpGEMM_copy(*given)
    close(scipy.sparse.csr_array(tuple(each.get() for each in arrays[::-1]), (4, 5)).toarray(), 2 * a @ b)


def test_faulty_column():
    matrix = scipy.sparse.csr_array(np.eye(2))
    matrix.indices[1], one = 2, np.float64(1)
    x, y = (sparse.new("CreateDnVec", 2, OnDevice(np.ones(2)), 1) for _ in range(2))
    sparse.SpMV(sparse.new("Create"), 0, one, sparse_on_device(matrix)[0], x, one, y, 1, 0, 0)


@pytest.mark.parametrize("kind", [100, 161])
@pytest.mark.parametrize(("seed", "offset"), [(0, 0), (2**40 + 7, 5), (1234, 2**35 + 70001)])
def test_random_sequences_are_nvidias(kind, seed, offset):
    generators = ours.new("CreateGenerator", kind), nvidias.new("CreateGeneratorHost", kind)
    for library, generator in zip((ours, nvidias), generators, strict=True):
        library.SetPseudoRandomGeneratorSeed(generator, seed)
        library.SetGeneratorOffset(generator, offset)
    calls = [("", 3), ("NormalDouble", 6), ("Uniform", 4099), ("Normal", 9002), ("UniformDouble", 270001)]
    for name, count in (*calls, ("LogNormal", 10), ("LogNormalDouble", 8200), ("", 300000), ("Normal", 2)):
        dtype, real = (np.float64, ctypes.c_double) if "Double" in name else (np.float32, ctypes.c_float)
        expected, shape = np.zeros(count, dtype if name else np.uint32), [real(0.5), real(2)] * ("Normal" in name)
        getattr(ours, f"Generate{name}")(generators[0], values := OnDevice(expected), count, *shape)
        getattr(nvidias, f"Generate{name}")(generators[1], expected, count, *shape)
        if shape:
            close(values.get(), expected)
        else:
            assert (values.get() == expected).all(), name
    given = 3, ctypes.c_float(0), ctypes.c_float(1)
    assert ours.status("GenerateNormal", generators[0], OnDevice(np.zeros(3)), *given) == nvidias.status(
        "GenerateNormal", generators[1], np.zeros(3), *given
    )


def test_nvml_shows_an_emulated_gpu():
    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByUUID(pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(1)))
    assert (pynvml.nvmlDeviceGetCount(), pynvml.nvmlDeviceGetName(gpu)) == (2, "Tesla T4 (ptxlab)")
    assert pynvml.nvmlDeviceGetCudaComputeCapability(gpu) == (7, 5)
    assert pynvml.nvmlDeviceGetPciInfo(gpu).busId == "00000000:02:00.0"
    for version in (None, pynvml.nvmlMemory_v2):
        memory = pynvml.nvmlDeviceGetMemoryInfo(gpu, version)
        assert (memory.total, memory.free, memory.used) == (16 << 30, 16 << 30, 0)
    with pytest.raises(pynvml.NVMLError_NotSupported):
        pynvml.nvmlDeviceGetPowerUsage(gpu)
    pynvml.nvmlShutdown()
    with pytest.raises(pynvml.NVMLError_Uninitialized):
        pynvml.nvmlDeviceGetCount()


@pytest.mark.parametrize(("t", "trans"), [*itertools.product(TYPES, range(3))])
def test_incomplete_factors_of_a_band_are_whole(t, trans):
    a = np.triu(np.tril(random(TYPES[t], 5, 5), 1), -1) + 4 * np.eye(5, dtype=TYPES[t])
    handle, settings, type = sparse.new("Create"), sparse.new("CreateMatDescr"), number_of(a.dtype)
    matrix, (offsets, columns, values) = sparse_on_device(scipy.sparse.csr_array(a))
    getattr(sparse, f"{t}csrilu02")(handle, 5, 13, settings, values, offsets, columns, sparse.new("CreateCsrilu02Info"))
    x = sparse.new("CreateDnVec", 5, solution := OnDevice(side := random(a.dtype, 5)), type)
    for is_upper in (1, 0) if trans else (0, 1):
        for attribute, value in enumerate((is_upper, not is_upper)):
            sparse.SpMatSetAttribute(matrix, attribute, np.int32(value), 4)
        sparse.SpSV_solve(handle, trans, TYPES[t](2), matrix, x, x, type, 0, sparse.new("SpSV_createDescr"))
    close(solution.get(), scipy.linalg.solve((a, a.T, a.conj().T)[trans], 4 * side))


@pytest.mark.parametrize("kind", [121, 141, 142, 201, 202, 203])
def test_other_generators_are_borrowed_from_nvidia(kind):
    generators = ours.new("CreateGenerator", kind), nvidias.new("CreateGeneratorHost", kind)
    setting = "SetQuasiRandomGeneratorDimensions" if kind > 200 else "SetPseudoRandomGeneratorSeed"
    for library, generator in zip((ours, nvidias), generators, strict=True):
        getattr(library, setting)(generator, 3)
    for name, *shape in [("Uniform",), ("Normal", ctypes.c_float(1), ctypes.c_float(2))]:
        expected = np.zeros(600, np.float32)
        getattr(ours, f"Generate{name}")(generators[0], values := OnDevice(expected), 600, *shape)
        getattr(nvidias, f"Generate{name}")(generators[1], expected, 600, *shape)
        assert expected.any() and (values.get() == expected).all()
    ours.DestroyGenerator(generators[0])


@pytest.mark.parametrize("shape", [(64,), (33, 35), (32, 33, 4)])
def test_a_transform_on_two_gpus(shape):
    plan, given = int(np.int32(fft.new("Create"))), random(np.complex64, *shape)
    fft.XtSetGPUs(plan, 2, np.int32([0, 1]))
    getattr(fft, f"MakePlan{len(shape)}d")(plan, *shape, 0x29, *[1] * (len(shape) == 1), sizes := np.ones(2, np.uint64))
    fft.XtMalloc(plan, spread := np.zeros((), np.uint64), 2)
    spread, found = int(spread), np.zeros_like(given)
    fft.XtMemcpy(plan, spread, given, 0)
    fft.XtExecDescriptorC2C(plan, spread, spread, -1)
    fft.XtMemcpy(plan, found, spread, 1)
    close(found / given.size, scipy.fft.fftn(given, norm="forward"))
    if len(shape) > 1:
        # The result is cut along its second dimension, and the first GPU has the larger part.
        slab = np.zeros_like(found[:, : -(-shape[1] // 2)])
        address = ctypes.c_uint64.from_address(ctypes.c_uint64.from_address(spread + 8).value + 264).value
        assert not call(runtime.cudaMemcpy, slab, address, slab.nbytes, 4)
        assert (slab == found[:, : slab.shape[1]]).all()
    assert not sizes.any()
    fft.XtFree(spread)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_conversions_between_dense_and_sparse(layout):
    dense = random(np.float64, 5, 4) * (rng.random((5, 4)) < 0.5)
    expected, handle = scipy.sparse.csr_array(dense).asformat(layout), sparse.new("Create")
    names = ("row", "col", "data") if layout == "coo" else ("indptr", "indices", "data")
    parts = [OnDevice(np.zeros_like(getattr(expected, name))) for name in names]
    matrix = sparse.new(f"Create{layout.title()}", 5, 4, 0, *parts, *[2] * (1 + (layout != "coo")), 0, 1)
    source, target = OnDevice(dense), OnDevice(np.ones_like(dense))
    first, second = (sparse.new("CreateDnMat", 5, 4, 5, each, 1, 1) for each in (source, target))
    sparse.DenseToSparse_analysis(handle, first, matrix, 0, 0)
    sparse.DenseToSparse_convert(handle, first, matrix, 0, 0)
    assert all((part.get() == getattr(expected, name)).all() for part, name in zip(parts, names, strict=True))
    sparse.SparseToDense(handle, matrix, second, 0, 0)
    assert (target.get() == dense).all()


@pytest.mark.parametrize(("last", "status", "row"), [(4, 9, 1), (5, 0, -1)])
def test_a_zero_pivot_is_found(last, status, row):
    handle, found, position = sparse.new("Create"), sparse.new("CreateCsrilu02Info"), np.zeros((), np.int32)
    arrays = map(OnDevice, (np.float64([1, 2, 2, last]), np.int32([0, 2, 4]), np.int32([0, 1, 0, 1])))
    sparse.Dcsrilu02(handle, 2, 4, sparse.new("CreateMatDescr"), *arrays, found, 0, 0)
    assert (sparse.status("Xcsrilu02_zeroPivot", handle, found, position), position) == (status, row)
