"""cuda-core: a cubin from NVRTC, pooled and pinned memory, events, and a graph."""

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions, launch

SOURCE = """
template <typename T> __global__ void scale(T *values, T factor, size_t n) {
    size_t at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < n) values[at] *= factor;
}
"""
N = 1000

device = Device()
device.set_current()
stream = device.create_stream()
program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
kernel = program.compile("cubin", name_expressions=["scale<float>"]).get_kernel("scale<float>")
assert kernel.attributes.max_threads_per_block == 1024 and kernel.num_arguments == 3

pinned = LegacyPinnedMemoryResource().allocate(4 * N)
values = np.from_dlpack(pinned).view(np.float32)
values[:] = np.arange(N)
buffer = device.allocate(4 * N, stream=stream)
buffer.copy_from(pinned, stream=stream)
arguments = LaunchConfig(grid=4, block=256), kernel, buffer, np.float32(2), np.uint64(N)
launch(stream, *arguments)

builder = device.create_graph_builder().begin_building()
launch(builder, *arguments)
graph = builder.end_building().complete()
for _ in range(3):
    graph.launch(stream)
buffer.copy_to(pinned, stream=stream)
stream.record().sync()
assert (values == 16 * np.arange(N)).all()
