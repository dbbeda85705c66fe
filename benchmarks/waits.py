"""Leaves out one wait of a CUDA C++ program at a time, and sees whether the race check notices.

    python benchmarks/waits.py [--gpu NAMES] PROGRAM [ARGUMENT...]

A wait is left out by where it is called from, so nothing is rebuilt. That matters if, with no check on, the program
then fails under one of three seeds.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SHIM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
static int is_left_out(void *place) {
    static void *places[256];
    int number = 0;
    while (number < 255 && places[number] && places[number] != place) number++;
    if (!places[number]) fprintf(stderr, "\nWAIT %d\n", number);
    places[number] = place;
    return number == atoi(getenv("LEFT_OUT"));
}
#define WAIT(name) int name(void *a, void *b, void *c) { \
    if (is_left_out(__builtin_return_address(0))) return 0; \
    return ((int (*)(void *, void *, void *))dlsym(RTLD_NEXT, #name))(a, b, c); }
WAIT(cudaStreamWaitEvent) WAIT(cudaStreamSynchronize) WAIT(cudaEventSynchronize) WAIT(cudaDeviceSynchronize)
"""


def main(arguments):
    gpus = arguments[:2] if arguments[0] == "--gpu" else []
    with tempfile.TemporaryDirectory() as folder:
        shim = Path(folder, "shim.so")
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", shim], input=SHIM, text=True, check=True)

        def run(left_out, *options):
            command = [sys.executable, "-m", "ptxlab", "exec", "--json", *gpus, *options, "--", "timeout", "60"]
            variables = os.environ | {"LD_PRELOAD": str(shim), "LEFT_OUT": str(left_out)}
            done = subprocess.run([*command, *arguments[len(gpus) :]], capture_output=True, env=variables)
            return json.loads(done.stdout), done.stderr.count(b"\nWAIT ")

        unchanged, waits = run(-1, "--check", "race")
        print(f"unchanged: status {unchanged['status']}, {waits} waits", *(e["message"] for e in unchanged["events"]))
        for wait in range(0 if unchanged["status"] else waits):
            is_caught = bool(run(wait, "--check", "race")[0]["status"])
            matters = any(run(wait, "--seed", seed)[0]["status"] for seed in "123")
            print(f"wait {wait}: {'matters' if matters else 'no effect seen'}, {'caught' if is_caught else 'clean'}")


if __name__ == "__main__":
    main(sys.argv[1:])
