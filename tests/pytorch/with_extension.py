"""A CUDA C++ extension, built as it is imported. Its kernel has no bounds check."""

import torch
from torch.utils.cpp_extension import load_inline

# PyTorch's whole headers would take a minute to compile.
KERNEL = """
__global__ void triple(const float *x, float *y) { y[threadIdx.x] = 3 * x[threadIdx.x]; }
void launch(const float *x, float *y, int count, void *stream) { triple<<<1, count, 0, (cudaStream_t)stream>>>(x, y); }
"""
OPERATOR = """
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

void launch(const float *x, float *y, int count, void *stream);

at::Tensor triple(const at::Tensor &x, int64_t length) {
    at::Tensor y = at::empty({length}, x.options());
    launch(x.data_ptr<float>(), y.data_ptr<float>(), x.numel(), c10::cuda::getCurrentCUDAStream().stream());
    return y;
}
TORCH_LIBRARY(sample, library) { library.def("triple", triple); }
"""

load_inline("sample", OPERATOR, KERNEL, is_python_module=False, no_implicit_headers=True)
x = torch.arange(8.0, device="cuda")
assert torch.ops.sample.triple(x + 1, 8).sum().item() == 108
torch.ops.sample.triple(x, 7)  # the short result
