"""The peers that run in this process. Each gives a function that runs a job, for its CPU time and result."""

import ctypes
import functools
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import ptxlab
from ptxlab import toolkits

HERE = Path(__file__).parent


def timed(run, arguments):
    """It also keeps the arrays alive for a peer that has only their addresses."""

    def once():
        result = arguments[0]
        result[...] = 0
        started = time.process_time()
        run()
        return time.process_time() - started, result

    return once


@functools.cache
def compiled_kernels():
    return toolkits.find().compile(HERE / "kernels.cu", "sm_80")


def on_ptxlab(name, job, **options):
    sources, arguments = job.sources(), job.arguments()
    kernel = ptxlab.load(sources.get("ptx") or compiled_kernels(), **{"threads": 1} | options).get_function(name)
    adapted = sources["adapt"](*arguments) if "adapt" in sources else arguments
    return timed(lambda: kernel(job.grid, job.block, adapted, sources.get("shared", 0)), arguments)


@functools.cache
def _opencl():
    os.environ["POCL_MAX_PTHREAD_COUNT"] = os.environ["POCL_CPU_MAX_CU_COUNT"] = "1"
    # Triton's LLVM crashes if PoCL's was loaded first.
    import triton  # noqa: F401, I001
    import pyopencl

    try:
        (platform,) = (each for each in pyopencl.get_platforms() if each.name == "Portable Computing Language")
    except (pyopencl.Error, ValueError):
        raise SystemExit("PoCL was not found: OCL_ICD_VENDORS must name the folder that has pocl.icd") from None
    context = pyopencl.Context(platform.get_devices()[:1])
    return pyopencl, context, pyopencl.CommandQueue(context)


def _as_opencl(source):
    words = {'extern "C" __global__': "kernel", "__shared__": "local", "atomicAdd": "atomic_add", "rsqrtf": "rsqrt"}
    words["__syncthreads()"] = "barrier(CLK_LOCAL_MEM_FENCE)"
    ids = {"threadIdx": "local_id", "blockIdx": "group_id", "blockDim": "local_size", "gridDim": "num_groups"}
    words |= {f"{cuda}.{axis}": f"get_{ids[cuda]}({number})" for cuda in ids for number, axis in enumerate("xyz")}
    source = re.sub(r"((const )?(unsigned )?\w+ \*\w+[,)])", r"global \1", source)
    return functools.reduce(lambda text, pair: text.replace(*pair), words.items(), source)


def on_pocl(name, job):
    (cl, context, queue), arguments = _opencl(), job.arguments()
    source = job.sources().get("opencl") or _as_opencl((HERE / "kernels.cu").read_text())
    kernel = cl.Kernel(cl.Program(context, source).build(), name)
    values = [
        cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=each.view("u1")) if each.ndim else each
        for each in arguments
    ]
    block = (*job.block, 1)[: len(job.grid)]
    return timed(lambda: kernel(queue, job.grid, block, *values, g_times_l=True).wait(), arguments)


@functools.cache
def _plain_c():
    with tempfile.TemporaryDirectory() as folder:
        flags = "-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC"
        subprocess.run(["cc", *flags, HERE / "plain.c", "-o", f"{folder}/plain.so"], check=True)
        return ctypes.CDLL(f"{folder}/plain.so")


def is_in_c(name):
    return hasattr(_plain_c(), name)


def on_c(name, job):
    arguments = job.arguments()
    values = [ctypes.c_void_p(each.ctypes.data) if each.ndim else int(each) for each in arguments]
    return timed(lambda: _plain_c()[name](*values), arguments)
