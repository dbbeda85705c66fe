"""Runs the suite on a back end, and writes what it gave."""

import contextlib
import datetime
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ptxlab import _files
from ptxlab._conform import recording, suite
from ptxlab._conform.backends.base import Backend, BackendFailure, Spec, VersionTooNew
from ptxlab._conform.backends.isolated import open_isolated
from ptxlab._conform.blocks.case import BlockCase
from ptxlab._conform.journal import ResumeJournal
from ptxlab._conform.operation import SuiteOperation
from ptxlab._conform.recording import Origin, RecordedOperation
from ptxlab._errors import SetupError
from ptxlab._isa.variants import find_forms

Progress = Callable[[int, int], None]

BINADES = {
    "rcp.approx.ftz.f32": range(1),
    "sqrt.approx.ftz.f32": range(2),
    "rsqrt.approx.ftz.f32": range(2),
    "ex2.approx.ftz.f32": range(1),
    "lg2.approx.ftz.f32": range(-1, 1),
    "sin.approx.ftz.f32": range(-2, 2),
    "cos.approx.ftz.f32": range(1),
    "tanh.approx.f32": range(-8, 3),
}
"""The exponents that reach every entry of each function's table."""


def record(path: Path, spec: Spec, chosen: suite.Filter, progress: Progress) -> tuple[Origin, list[RecordedOperation]]:
    """Work in progress is kept in a folder beside `path`, from which a later call resumes."""
    if path.exists():
        raise SetupError(f"{path} exists already, and a recording is never overwritten")
    with contextlib.closing(open_isolated(spec._replace(keeps_code=True))) as backend:
        origin = backend.origin
        cases = [(case, case.operation(origin.sm)) for case in suite.cases()]
        chosen.check([operation.name for _, operation in cases], "operation")
        cases = [(case, operation) for case, operation in cases if operation.name in chosen]
        if not cases:
            raise SetupError("the filters leave no operation")
        work = _Work(work_folder(path), origin)
        entries = []
        for case, operation in cases:
            entries.append(work.entry(backend, case, operation))
            progress(len(entries), len(cases))
    if not any(entry.status == "ok" for entry in entries):
        work.clear(chosen)
        raise SetupError(f"no operation ran on {origin}; {entries[0].name}: {entries[0].note}")
    recording.write(path, origin, datetime.datetime.now(datetime.UTC).date().isoformat(), entries, work.blob)
    work.clear(chosen)
    return origin, entries


def work_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


class _Work:
    def __init__(self, folder: Path, origin: Origin) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"cannot make {folder}: {error.strerror}") from None
        if any(folder.iterdir()) and not (folder / "journal").exists():
            raise SetupError(f"{folder} is in the way: it is not an interrupted recording")
        self.folder, self._journal = folder, ResumeJournal(folder / "journal", [recording.VERSION, *origin])
        self._done = {entry.name: entry for entry in map(recording.read_entry, self._journal.records)}

    def clear(self, chosen: suite.Filter) -> None:
        """Results that other filters gave are in no recording yet, so they stay."""
        if all(name in chosen for name in self._done):
            shutil.rmtree(self.folder)

    def blob(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def _has(self, name: str) -> bool:
        return (self.folder / name).is_file() and recording.digest(self.blob(name)) == name

    def _keep(self, data: bytes) -> str:
        name = recording.digest(data)
        if not self._has(name):
            (self.folder / name).write_bytes(data)
        return name

    def entry(self, backend: Backend, case: suite.Case | BlockCase, operation: SuiteOperation) -> RecordedOperation:
        ptx, done = self._keep(operation.ptx.encode()), self._done.get(operation.name)
        if done and done.ptx == ptx and all(self._has(name) for name in done[-3:] if name):
            return done
        entry = RecordedOperation(
            operation.name, "ok", "", case.rows, operation.inputs, operation.outputs, ptx, None, None, None
        )
        if not case.runs_on(backend.origin.sm):
            needed = " or ".join(map(str, case.floor.only)) or f"sm_{case.floor.sm}"
            return entry._replace(status="lacking", note=f"needs {needed}")
        inputs = case.inputs(operation)
        try:
            outputs, code = backend.run(operation, inputs, None)
            blobs = self._keep(inputs.tobytes()), self._keep(outputs.tobytes()), code and self._keep(code)
            entry = entry._replace(inputs=blobs[0], outputs=blobs[1], code=blobs[2] or None)
        except VersionTooNew:
            # The kernel starts with its `.version`.
            entry = entry._replace(status="lacking", note=f"needs a driver that knows PTX {operation.ptx.split()[1]}")
        except BackendFailure as failure:
            entry = entry._replace(status=failure.status, note=failure.note)
        self._journal.append(entry._asdict())
        return entry


def record_binades(path: Path, spec: Spec, progress: Progress) -> Origin:
    """Every result of whole binades, from which the approximate functions' tables can be fitted.

    Each array is named `form@exponent`, and holds the differences of successive results, which compress well.
    """
    if path.exists():
        raise SetupError(f"{path} exists already, and a recording is never overwritten")
    wanted = [(name, exponent) for name, exponents in BINADES.items() for exponent in exponents]
    with contextlib.closing(open_isolated(spec)) as backend:
        arrays = {"origin": np.array(str(backend.origin))}
        for done, (name, exponent) in enumerate(wanted, 1):
            case = suite.Case(find_forms(name)[0], {})
            if case.runs_on(backend.origin.sm):
                inputs = np.arange(1 << 23, dtype=np.uint32)[None] + ((127 + exponent) << 23)
                try:
                    outputs = backend.run(case.operation(backend.origin.sm), inputs, None).outputs[0]
                except BackendFailure as failure:
                    raise SetupError(f"{name} did not run: {failure.note}") from None
                arrays[f"{name}@{exponent}"] = np.diff(outputs, prepend=np.uint32(0))
            progress(done, len(wanted))
    with _files.replacing(path) as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    return backend.origin
