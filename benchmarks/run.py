"""Prints the figures of docs/evidence/performance.md that need no peer beside their targets, and fails on a miss.

Those that use outside kernels need PTXLAB_SHARED, and the comparison with C also needs nvcc and cc.
"""

import json
import os
import re
import resource
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from ptxlab import toolkits

PROBES = [sys.executable, Path(__file__).with_name("probes.py")]
ROUNDS = 5
missed = []


def report(label, value, unit, *, under=None, at_least=None):
    met = value < under if under is not None else value >= at_least
    target = f"under {under}" if under is not None else f"at least {at_least}"
    print(f"{label:<58}{value:9.2f} {unit:<6} target: {target}{'' if met else '  MISSED'}", flush=True)
    if not met:
        missed.append(label)


def probe(*arguments):
    return json.loads(subprocess.check_output([*PROBES, *map(str, arguments)]))


def best(*arguments, key):
    return min((probe(*arguments) for _ in range(ROUNDS)), key=key)


def cpu_seconds_of(command):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.check_output(command)
    return used() - before


def start_up(cache):
    def cold():
        os.environ["PTXLAB_CACHE_DIR"] = tempfile.mkdtemp(dir=cache)
        return cpu_seconds_of([*PROBES, "first_kernel"])

    report("First kernel in a new process, cold cache", min(cold() for _ in range(ROUNDS)), "CPU s", under=3)
    warm = min(cpu_seconds_of([*PROBES, "first_kernel"]) for _ in range(ROUNDS))
    report("First kernel in a new process, warm cache", warm, "CPU s", under=0.5)
    for steps in (1, 500):
        count, seconds = best("large_module", steps, key=lambda result: result[1])
        report(f"One kernel of a 12 MB module of {count:,}", seconds, "CPU s", under=2)


def launches():
    seconds, growth = probe("trivial_launch")
    report("Repeated trivial launch", seconds * 1e6, "CPU µs", under=50)
    report("Growth of peak memory over 100,000 launches", growth, "MB", under=1)
    report("Growth of peak memory from 1,000 to 1,000,000 blocks", probe("large_grid"), "MB", under=1)


def scaling(name, size):
    """In each round, one thread alone, two threads, and two processes at once. Noise hits a round's three alike."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    first, second, threaded = workers = [
        subprocess.Popen([*PROBES, "in_step", name, str(size), threads], **pipes) for threads in "112"
    ]

    def seconds(*together):
        for worker in together:
            print(file=worker.stdin, flush=True)
        return [float(worker.stdout.readline()) for worker in together]

    def speed_ups():
        (alone,), (both,), apart = seconds(first), seconds(threaded), seconds(first, second)
        return alone / both, sum(alone / each for each in apart)

    seconds(*workers)
    rounds = [speed_ups() for _ in range(3 * ROUNDS)]
    for worker in workers:
        worker.communicate()
        assert worker.returncode == 0
    threads, processes = map(statistics.median, zip(*rounds, strict=True))
    share = statistics.median(100 * ours / theirs for ours, theirs in rounds)
    report(f"{name}: two threads ({threads:.2f}x) of two processes ({processes:.2f}x)", share, "%", at_least=90)


def growth(name, small, large, power):
    """The work is the size to this power."""
    short, long = probe("growth", name, small, large)
    report(f"{name}: time for ten times the work", long / short * 10 / (large / small) ** power, "x", under=11)


def replay(folder):
    """Of a recording of ptxlab itself, which has every operation and leaves the cache warm."""
    conform, path = [sys.executable, "-m", "ptxlab", "conform"], Path(folder, "suite.ptxrec")
    subprocess.run([*conform, "record", "--emulated", path], check=True, capture_output=True)
    started = time.perf_counter()
    count = json.loads(subprocess.check_output([*conform, "replay", "--json", path], stderr=subprocess.DEVNULL))[
        "counts"
    ]["same"]
    report(f"Replay of the suite's {count:,} operations, warm cache", time.perf_counter() - started, "s", under=20)


def check(folder):
    path = Path(folder, "saxpy.ptx")
    path.write_text(toolkits.find().compile(Path(__file__).parents[1] / "examples/saxpy.cu", "sm_80"))
    command = [sys.executable, "-m", "ptxlab", "check", "--toolkit", "13.5", path]
    report("`ptxlab check` on a small file", min(cpu_seconds_of(command) for _ in range(ROUNDS)), "CPU s", under=0.3)


def outside(shared):
    archive = shared / "data/suite_kernels.tar.xz"
    probe("suite", archive)
    count, lines, seconds = best("suite", archive, key=lambda result: result[2])
    report(f"tinygrad's {count:,} kernels ({lines:,} lines), text to ready", seconds, "CPU s", under=3)
    # The `dev` extra has an nvcc, for machines without a toolkit.
    path = os.pathsep.join([os.environ["PATH"], f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin"])
    command = [sys.executable, "-B", shared / "speed/compare.py", "c"]
    output = subprocess.check_output(command, text=True, env=os.environ | {"PATH": path})
    print(*(f"  {line}" for line in output.splitlines()[:-1]), sep="\n")
    report("Time over plain C's, geometric mean", float(re.search(r"mean ([\d.]+)x", output)[1]), "x", under=6)


def main():
    # NumPy's BLAS threads would spin at import, and count as our CPU time.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as cache:
        start_up(cache)
        launches()
        for name, small, large, power in (("sgemm", 528, 1136, 3), ("nbody", 6144, 19456, 2)):
            scaling(name, large)
            growth(name, small, large, power)
        replay(cache)
        check(cache)
        if shared := os.environ.get("PTXLAB_SHARED"):
            outside(Path(shared))
        else:
            print("Not measured, since PTXLAB_SHARED is not set: tinygrad's kernels, and the time over plain C's.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
