"""Sets a sweep up: its target, its executor, and the journal that it resumes from."""

import contextlib
import hashlib
import multiprocessing
import os
import shlex
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from pathlib import Path

from ptxlab._conform.backends.base import Spec
from ptxlab._conform.backends.isolated import open_isolated
from ptxlab._conform.bounds.sweep import SweepResult, plan, sweep
from ptxlab._conform.journal import ResumeJournal
from ptxlab._conform.suite import Filter
from ptxlab._engine import gpus
from ptxlab._errors import SetupError
from ptxlab._isa import tables

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def executor(jobs: int | None, dask_address: str | None) -> Iterator[Executor]:
    if dask_address is None:
        # Ctrl-C is for this process, which then lets the chunks in progress finish.
        ignore = (signal.SIGINT, signal.SIG_IGN)
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), signal.signal, ignore) as pool:
            yield pool
        return
    if jobs:
        raise SetupError("--jobs is for local processes; a Dask cluster has its own workers")
    try:
        from distributed import Client

        client = Client(dask_address, timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except ImportError:
        raise SetupError("a Dask cluster needs ptxlab's `dask` extra") from None
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot reach a Dask scheduler at {dask_address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]


def _fingerprint(spec: Spec) -> str:
    """Changes with ptxlab and with the files that a back end names, so that old results are not taken for new."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    files.append(tables.chosen() or tables.BUILT_IN)
    files += [Path(word) for word in (shlex.split(spec.where) if spec.kind == "command" else [spec.where])]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if os.path.isfile(file))).hexdigest()


def check(
    spec: Spec,
    target: str | None,
    chosen: Filter,
    exhaustive: bool,
    executor: Executor,
    journal_path: Path | None,
    progress: Callable[[int, int], None],
) -> list[SweepResult]:
    sm = gpus.find(target).sm if target else None
    if sm is None and spec.kind == "libcuda":
        with contextlib.closing(open_isolated(spec)) as backend:
            sm = backend.origin.sm
    if spec.kind == "command":
        open_isolated(spec)
    tasks = plan(sm, chosen, exhaustive)
    journal = ResumeJournal(journal_path, ["bounds", str(spec), sm, _fingerprint(spec)]) if journal_path else None
    try:
        findings = sweep(tasks, spec, sm, executor, journal, progress)
    except BrokenExecutor:
        raise SetupError("a worker process was killed" + ("; the same command resumes" if journal else "")) from None
    if journal:
        journal.path.unlink()
    return findings
