"""Runs programs under `ptxlab exec`, with the toolkit of the `dev` extra."""

import fcntl
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

NVIDIA = next(Path(root) for root in importlib.util.find_spec("nvidia").submodule_search_locations)
TOOLKIT = NVIDIA / "cu13"
PTXLAB = [sys.executable, "-m", "ptxlab"]


class Outcome(NamedTuple):
    summary: dict
    output: str

    @property
    def status(self):
        return self.summary["status"]

    @property
    def reports(self):
        return [f"{event['kind']}: {event['message']}" for event in self.summary["events"]]


def environment(**variables):
    return os.environ | {"PATH": f"{TOOLKIT / 'bin'}:{os.environ['PATH']}"} | variables


def execute(*command, options=("--gpu", "t4"), cwd=None, **variables):
    call = [*PTXLAB, "exec", "--json", *options, "--", *command]
    done = subprocess.run(call, capture_output=True, text=True, cwd=cwd, env=environment(**variables), timeout=600)
    outcome = Outcome(json.loads(done.stdout), done.stderr)
    assert done.returncode == outcome.status
    return outcome


def succeed(*command, **options):
    outcome = execute(*command, **options)
    assert outcome.status == 0, outcome.output
    return outcome


def built_once(tmp_path_factory, name, command):
    """For all of xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    program = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with open(f"{program}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            succeed(*command, "-o", program)
    return program
