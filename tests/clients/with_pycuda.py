"""PyCUDA: a module built by nvcc, a prepared call, and its own array kernels."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import driver, gpuarray
from pycuda.compiler import SourceModule

module = SourceModule("""
__constant__ float offset;
__global__ void shift(float *out, const float *in, char times) { out[threadIdx.x] = in[threadIdx.x] + offset * times; }
""")
driver.memcpy_htod(module.get_global("offset")[0], np.array([0.5], np.float32))
values, out = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
shift = module.get_function("shift")
shift(driver.Out(out), driver.In(values), np.int8(3), block=(100, 1, 1))
assert (out == values + 1.5).all()

array = gpuarray.to_gpu(values)
shift.prepare("PPb").prepared_call((1, 1), (100, 1, 1), array.gpudata, array.gpudata, 2)
assert gpuarray.sum(array * 2).get() == 2 * (values + 1).sum()
