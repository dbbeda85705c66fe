"""Kernels that are not in kernels.cu, such as those that tinygrad and Triton make."""

import functools
import sys
from pathlib import Path

from ptxlab import toolkits

HERE = Path(__file__).parent


@functools.cache
def learning():
    return {"ptx": toolkits.find().compile(HERE / "learning.cu", "sm_80"), "opencl": (HERE / "learning.cl").read_text()}


def convolution(images, filters):
    """The grid, the block, and the same kernel from tinygrad's PTX and OpenCL renderers."""
    from tinygrad import Tensor
    from tinygrad.codegen import to_program
    from tinygrad.helpers import Target
    from tinygrad.renderer.cstyle import OpenCLRenderer
    from tinygrad.renderer.ptx import PTXRenderer
    from tinygrad.uop.ops import Ops

    x, weights = (Tensor.empty(shape, device="NULL") for shape in (images, filters))
    (tree,) = (call.src[0] for call in x.conv2d(weights).schedule_linear().src if call.src[0].op is Ops.SINK)
    ptx = to_program(tree, PTXRenderer(Target("CUDA", arch="sm_75")))
    opencl = to_program(tree, OpenCLRenderer(Target("CL")))
    assert (ptx.arg.global_size, ptx.arg.local_size) == (opencl.arg.global_size, opencl.arg.local_size)
    texts = {"ptx": ptx.src[-1].arg.decode(), "opencl": opencl.src[-2].arg}
    sources = {language: text.replace(ptx.arg.function_name, "convolution") for language, text in texts.items()}
    return ptx.arg.global_size, ptx.arg.local_size, sources


def triton_kernels():
    sys.path.insert(0, str(HERE.parents[1] / "tests/clients"))
    import with_triton_products

    return with_triton_products


def attention():
    import triton
    from triton.backends.compiler import GPUTarget

    signature = {"q": "*fp16", "k": "*fp16", "v": "*fp16", "out": "*fp32", "length": "i32"}
    sizes, aligned = {"D": 64, "BM": 128, "BN": 64}, {(index,): [["tt.divisibility", 16]] for index in range(5)}
    source = triton.compiler.ASTSource(
        triton_kernels().attention, signature | dict.fromkeys(sizes, "constexpr"), sizes, aligned
    )
    compiled = triton.compile(source, target=GPUTarget("cuda", 80, 32))
    # Triton adds two pointers to scratch memory, which this kernel does not use.
    adapt = lambda out, q, k, v, length: (q, k, v, out, length, out, out)  # noqa: E731
    opencl = (HERE / "attention.cl").read_text()
    return {"ptx": compiled.asm["ptx"], "shared": compiled.metadata.shared, "adapt": adapt, "opencl": opencl}
