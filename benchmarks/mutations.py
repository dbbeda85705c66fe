"""Deletes one barrier or wait at a time from the kernels of a real program, and sees whether the checks notice.

    python benchmarks/mutations.py [OPTIONS OF EXEC] -- COMMAND

A deletion matters if, with no check on, it changes a result, faults or hangs under one of several schedules. Each
kernel is tried at its first launch, in forks of the program. This file is also that program's `sitecustomize`.
"""

import collections
import contextlib
import ctypes
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

WAITS = [
    "bar|barrier sync",
    "barrier wait",
    "cp|wgmma wait_group|wait_all",
    "tcgen05 wait::st",
    "mbarrier try_wait|test_wait",
]
SEEDS, MOST_DELETIONS, LONGEST_SECONDS = (None, 1, 2, 3), 12, 0.25
tried = set()


def is_wait(step, lines):
    """Not one that ptxlab has added before a move of accumulators."""
    return any(map(step[0].form.satisfies, WAITS)) and step[0].form.name in lines[step[2] - 1]


def without(bound, index):
    """A test of an mbarrier passes at once, and anything else does nothing."""
    from ptxlab._isa.variants import INTEGER, Kind, Variant, find_forms

    variant, fields, line = bound.steps[index]
    if variant.form.name == "mbarrier":
        nothing = Variant(find_forms("mov.pred")[0], variant.guard, [Kind("register", 1), INTEGER])
        fields = [*fields[: 1 + bool(variant.guard)], 1]
    else:
        nothing, fields = Variant(find_forms("griddepcontrol.wait")[0], None, []), []
    return bound._replace(steps=[*bound.steps[:index], (nothing, fields, line), *bound.steps[index + 1 :]])


def attempt(launch, bound, checks, seed, timeout):
    """Gives "hazard", "fault", or a digest of all memory."""
    import ptxlab
    from ptxlab._device.memory import SPACE
    from ptxlab._engine import program
    from ptxlab._engine.launch import Options, Plan
    from ptxlab._tools.settings import Settings

    old = launch.function.program
    bind = old.memory.module.bind
    old.memory.module.bind = lambda function: bound if function is old.kernel else bind(function)
    watcher = Settings(frozenset(checks), seed, note=lambda hazard: None).watcher()
    changed = program.Program(old.kernel, old.memory, old.heap, old.gpu, watcher)
    form = launch.function.cluster(launch.form.cluster), launch.form.is_cooperative
    plan = Plan(changed, launch.grid, launch.block, launch.shared, Options(1, timeout, None, len), *form)
    try:
        with SPACE.granted(-1, launch.may_use_host) as grants:
            collections.deque(plan.turns(launch.parameters, launch.lent, grants), 0)
    except ptxlab.Error as error:
        return "hazard" if isinstance(error, ptxlab.Hazard) else "fault"
    parts = [(block.host, block.size) for block in SPACE.live.blocks] + [each[:2] for each in launch.lent]
    return str([zlib.crc32((ctypes.c_char * size).from_address(start)) for start, size in parts if size])


def forked(*arguments):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(
                writer, str(zlib.crc32(found.encode()) if "[" in (found := attempt(*arguments)) else found).encode()
            )
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        return pipe.read() or sys.exit("an attempt crashed"), os.waitpid(child, 0)


def mutate(launch):
    program, checks = launch.function.program, ("race", "init", "sync")
    bound = program.memory.module.bind(program.kernel)
    lines = program.source.code.split("\n")
    waits = [index for index, step in enumerate(bound.steps) if is_wait(step, lines)]
    if not waits:
        return
    started = time.monotonic()
    expected, _ = forked(launch, bound, (), None, LONGEST_SECONDS)
    limit = 1 + 3 * (time.monotonic() - started)
    # A kernel that is slow, has a hazard already, or whose bits depend on the schedule can tell nothing.
    if expected == "fault" or any(
        forked(launch, bound, *each, 30)[0] != expected for each in ((checks, None), ((), 1))
    ):
        return
    for index in sorted(random.Random(0).sample(waits, min(len(waits), MOST_DELETIONS))):
        changed = without(bound, index)
        matters = any(forked(launch, changed, (), seed, limit)[0] != expected for seed in SEEDS)
        found, _ = forked(launch, changed, checks, None, 5 * limit)
        verdict = found if found in ("hazard", "fault") else "silent"
        with open(os.environ["MUTATIONS"], "a") as log:
            print(json.dumps([program.kernel.name[:60], bound.steps[index][2], matters, verdict]), file=log)


def install():
    from ptxlab._driver.functions import DriverLaunch as Launch

    run = Launch.run

    def mutate_and_run(self, context):
        if (key := (self.function.name, self.function.program.source.text)) not in tried:
            tried.add(key)
            mutate(self)
        return run(self, context)

    Launch.run = mutate_and_run


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").symlink_to(Path(__file__).resolve())
        (log := Path(folder, "log")).touch()
        variables = {"MUTATIONS": str(log), "PYTHONPATH": f"{folder}:{os.environ.get('PYTHONPATH', '')}"}
        command = [sys.executable, "-m", "ptxlab", "exec", *sys.argv[1:]]
        subprocess.run(command, env=os.environ | variables, stdout=sys.stderr)
        rows = [*map(json.loads, log.read_text().splitlines())]
    counts = collections.Counter((matters, verdict) for _, _, matters, verdict in rows)
    for matters, title in ((True, "matter"), (False, "show no effect")):
        hazards, faults, silent = (counts[matters, each] for each in ("hazard", "fault", "silent"))
        print(f"{hazards + faults + silent} deletions {title}: {hazards} hazards, {faults} faults, {silent} silent")
    missed = [f"missed: {kernel}, line {line}" for kernel, line, *outcome in rows if outcome == [True, "silent"]]
    return "\n".join(missed) or not rows


if __name__ == "__main__":
    sys.exit(main())
elif "MUTATIONS" in os.environ:
    with contextlib.suppress(ImportError):
        install()
