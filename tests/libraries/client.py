"""Calls the libraries as a C program does, from a Python under `exec`. NumPy's arrays stand for the device's."""

import ctypes

import ml_dtypes
import numpy as np

runtime = ctypes.CDLL("libcudart.so.13")
BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
TYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
_NUMBERS = {"f4": 0, "f8": 1, "f2": 2, "i1": 3, "c8": 4, "c16": 5, "i4": 10, BF16: 14, E4M3: 28, E5M2: 29}
_INFERRED = 4
rng = np.random.default_rng(0)


def number_of(dtype):
    return {np.dtype(each): number for each, number in _NUMBERS.items()}[np.dtype(dtype)]


def random(dtype, *shape):
    values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return np.asarray(values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


def close(actual, expected):
    tolerance = 64 * float(ml_dtypes.finfo(actual.dtype).eps) if actual.itemsize > 2 else 0.02
    np.testing.assert_allclose(actual.astype(complex), expected, rtol=tolerance, atol=tolerance)


class OnDevice:
    """A copy of an array in exactly its bytes. A matrix is stored by columns, each with `padding` NaNs below it."""

    def __init__(self, values, padding=0):
        self._shape = values.shape
        if values.ndim > 1:
            self.ld = values.shape[-2] + padding
            self._stored = np.zeros((*values.shape[:-2], values.shape[-1], self.ld), values.dtype)
            self._stored.view(np.uint8)[...] = 0xFF
            self._stored[..., : values.shape[-2]] = values.swapaxes(-1, -2)
            self.stride = self.ld * values.shape[-1]
        else:
            self._stored = values.copy()
        self._bytes = self._stored.nbytes - padding * values.itemsize
        self.address = made(call, runtime.cudaMalloc, self._bytes)
        assert not call(runtime.cudaMemcpy, self, self._stored, self._bytes, _INFERRED)

    def get(self):
        found = self._stored.copy()
        assert not call(runtime.cudaMemcpy, found, self, self._bytes, _INFERRED)
        if found.ndim < 2:
            return found
        assert (found[..., self._shape[-2] :].copy().view(np.uint8) == 0xFF).all()
        return found[..., : self._shape[-2]].swapaxes(-1, -2)

    def pointers(self):
        step = self.stride * self._stored.itemsize
        return OnDevice(self.address + step * np.arange(self._shape[0], dtype=np.uint64))


def call(function, *arguments):
    def as_word(value):
        if isinstance(value, OnDevice):
            return ctypes.c_uint64(value.address)
        if isinstance(value, np.ndarray):
            return ctypes.c_uint64(value.ctypes.data)
        return ctypes.c_int64(value) if isinstance(value, int) else value

    arguments = [np.array(each) if isinstance(each, np.generic) else each for each in arguments]
    return function(*map(as_word, arguments))


def made(call, function, *arguments):
    result = np.zeros((), np.uint64)
    assert not call(function, result, *arguments)
    return int(result)


class Library:
    """`library.Sgemm(...)` must succeed, and `library.status("Sgemm", ...)` says how it ends."""

    def __init__(self, file, prefix):
        self._library, self._prefix = ctypes.CDLL(file), prefix

    def status(self, name, *arguments):
        function = getattr(self._library, f"{self._prefix}{name}_v2", None) or self._library[self._prefix + name]
        return call(function, *arguments)

    def new(self, name, *arguments):
        return made(self.status, name, *arguments)

    def __getattr__(self, name):
        def succeed(*arguments):
            assert self.status(name, *arguments) == 0

        return succeed
