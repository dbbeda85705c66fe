"""Each of these costs may grow twelve times at ten times the size. Every probe has a process and a cache of its own."""

import ctypes
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ptxlab

MOST_GROWTH, ROUNDS = 12, 5
BLOCKS = 30_000
"""Well above the freed blocks that are remembered. Until there are that many, a free has none to forget."""
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def kernel(body, registers=8, **options):
    start = "ld.param.u64 %a, [p]; mov.u32 %r0, %tid.x; mov.u32 %r1, %ctaid.x; mad.lo.u32 %r0, %r1, 64, %r0;"
    declared = f".reg .b32 %r<{registers}>; .reg .b64 %a; .reg .pred %p;"
    text = f"{HEADER}.entry k(.param .u64 p) {{ {declared} {start} mad.wide.u32 %a, %r0, 4, %a; {body} }}"
    return ptxlab.load(text, threads=1, **options).get_function("k")


def freeing(allocate, free, *stream):
    def probe(count):
        from ptxlab._driver.native import FOLDER

        runtime, blocks = ctypes.CDLL(FOLDER / "libcudart.so.13"), [ctypes.c_void_p() for _ in range(count)]
        runtime.cudaFree(None)
        started = time.process_time()
        assert not any(runtime[allocate](ctypes.byref(block), ctypes.c_size_t(256), *stream) for block in blocks)
        assert not any(runtime[free](block, *stream) for block in blocks)
        return time.process_time() - started

    return probe


def repetitive_diff(lines):
    from ptxlab._testing.baseline import difference

    old = [f"add.u32 %r{line % 7}, %r1, 1;\n" for line in range(lines)]
    new = [text if line % 100 else "ret;\n" for line, text in enumerate(old)]
    started = time.process_time()
    assert difference("".join(old), "".join(new), None, False, ("old", "new"))
    return time.process_time() - started


def flags(threads):
    publish = kernel("fence.acq_rel.gpu; red.global.add.u32 [%a], 1;", checks="race")
    publish(threads // 64, 64, (np.zeros(threads, np.uint32),))
    return megabytes("VmHWM")


def branches(count):
    """Each value lives across all the branches before its use."""
    values = "".join(f"add.u32 %r{i + 2}, %r0, {i};" for i in range(count))
    uses = "".join(
        f"setp.eq.u32 %p, %r0, {i % 64}; @%p bra L{i}; add.u32 %r1, %r1, %r{i + 2}; L{i}:" for i in range(count)
    )
    kernel(f"{values} {uses} st.global.u32 [%a], %r1;", count + 2, tier=2)(1, 64, (np.zeros(64, np.uint32),))
    return megabytes("VmHWM")


def dropped_modules(count):
    for number in range(count):
        kernel(f"add.u32 %r0, %r0, {number}; st.global.u32 [%a], %r0;", tier=2)(1, 64, (np.zeros(64, np.uint32),))
    gc.collect()
    return megabytes("RssAnon")


PROBES = {
    "cudaMalloc and cudaFree": (freeing("cudaMalloc", "cudaFree"), BLOCKS, "CPU s"),
    "The same from a pool": (freeing("cudaMallocAsync", "cudaFreeAsync", None), BLOCKS, "CPU s"),
    "The same of pinned memory": (freeing("cudaMallocHost", "cudaFreeHost"), BLOCKS, "CPU s"),
    "A diff of repetitive lines": (repetitive_diff, 32_000, "CPU s"),
    "The race check, on threads that set flags": (flags, 131_072, "MB"),
    "Tier 2, on branches": (branches, 200, "MB"),
    "Tier 2, after dropping modules": (dropped_modules, 100, "MB"),
}


def measured(name, size):
    with tempfile.TemporaryDirectory() as cache:
        command, variables = [sys.executable, __file__, name, str(size)], os.environ | {"PTXLAB_CACHE_DIR": cache}
        return float(subprocess.check_output(command, env=variables))


def main():
    missed = False
    for name, (_, size, unit) in PROBES.items():
        rounds = ROUNDS if unit == "CPU s" else 1
        small, large = np.min([[measured(name, each) for each in (size, 10 * size)] for _ in range(rounds)], axis=0)
        print(
            f"{name:<44}{size:9,}: {small:7.2f} {unit:<6} ten times that: {large:7.2f}  {large / small:5.1f}x",
            flush=True,
        )
        missed |= large > MOST_GROWTH * small
    return bool(missed)


if __name__ == "__main__":
    sys.exit(print(PROBES[sys.argv[1]][0](int(sys.argv[2]))) if sys.argv[1:] else main())
