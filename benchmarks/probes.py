"""Measurements that need a process of their own. Each prints one JSON value: probes.py NAME [ARGUMENT...]."""

import json
import resource
import sys
import tarfile
import time
import timeit
from pathlib import Path

import numpy as np

import ptxlab

HEADER = ".version 7.0\n.target sm_75\n.address_size 64\n"
SCALE = """.visible .entry {name}(.param .u64 data, .param .u32 count) {{
    .reg .pred %p<2>;
    .reg .f32 %f<{floats}>;
    .reg .b32 %r<6>;
    .reg .b64 %rd<5>;
    ld.param.u64 %rd1, [data];
    ld.param.u32 %r1, [count];
    mov.u32 %r2, %ctaid.x;
    mov.u32 %r3, %ntid.x;
    mov.u32 %r4, %tid.x;
    mad.lo.s32 %r5, %r2, %r3, %r4;
    setp.ge.u32 %p1, %r5, %r1;
    @%p1 bra $done; // most threads of a large grid leave here
    cvta.to.global.u64 %rd2, %rd1;
    mul.wide.s32 %rd3, %r5, 4;
    add.s64 %rd4, %rd2, %rd3;
    ld.global.f32 %f0, [%rd4];
{steps}
    st.global.f32 [%rd4], %f{last};
$done:
    ret;
}}
"""


def scale_kernel(name="k", steps=1):
    """Adds `steps` to each element."""
    lines = "\n".join(f"    fma.rn.f32 %f{step + 1}, %f{step}, 0f3F800000, 0f3F800000;" for step in range(steps))
    return SCALE.format(name=name, floats=steps + 1, steps=lines, last=steps)


def launch_once(source, name="k", steps=1):
    kernel, data = ptxlab.load(source).get_function(name), np.zeros(32, np.float32)
    kernel(1, 32, (data, np.int32(32)))
    assert (data == steps).all()
    return kernel, (data, np.int32(32))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def first_kernel():
    """The parent times this whole process."""
    launch_once(HEADER + scale_kernel())


def suite(archive_path):
    with tarfile.open(archive_path) as archive:
        texts = [archive.extractfile(member).read().decode() for member in archive if member.name.endswith(".ptx")]
    started = time.process_time()
    kernels = [module.get_function(module.kernel_names[0]) for module in map(ptxlab.load, texts)]
    return len(kernels), sum(text.count("\n") + 1 for text in texts), time.process_time() - started


def trivial_launch(count=100_000):
    kernel, args = launch_once(HEADER + scale_kernel())
    for _ in range(10_000):
        kernel(1, 32, args)
    before, started = peak_megabytes(), time.process_time()
    for _ in range(count):
        kernel(1, 32, args)
    return (time.process_time() - started) / count, peak_megabytes() - before


def large_grid():
    kernel, args = launch_once(HEADER + scale_kernel())
    for _ in range(100):
        kernel(1000, 256, args)
    before = peak_megabytes()
    kernel(1_000_000, 256, args)
    return peak_megabytes() - before


def large_module(steps):
    count = 12_000_000 // len(scale_kernel("k0", int(steps)))
    source = HEADER + "".join(scale_kernel(f"k{index}", int(steps)) for index in range(count))
    started = time.process_time()
    launch_once(source, f"k{count // 2}", int(steps))
    return count, time.process_time() - started


def _compute(name, size, threads):
    from peers.jobs import JOBS

    job = JOBS[name](int(size))
    kernel = ptxlab.load(Path(__file__).parent / "peers/kernels.cu", threads=int(threads)).get_function(name)
    return job, (arguments := job.arguments()), lambda: kernel(job.grid, job.block, arguments)


def in_step(name, size, threads):
    """Answers each line of input with the wall time of one launch, so that the parent can run several at once."""
    job, arguments, launch = _compute(name, size, threads)
    for _ in sys.stdin:
        started = time.perf_counter()
        launch()
        print(time.perf_counter() - started, flush=True)
    assert job.is_met_by(arguments[0])


def growth(name, *sizes):
    """The best CPU time at each size, from rounds that take them in turn."""
    launches = [_compute(name, size, 1)[2] for size in sizes]
    rounds = [[timeit.timeit(launch, timer=time.process_time, number=1) for launch in launches] for _ in range(15)]
    return [*map(min, zip(*rounds, strict=True))]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
