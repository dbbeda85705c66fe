"""Runs a back end in other processes, so that a crash or a hang costs one operation."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

import numpy as np

from ptxlab._conform.backends.base import BackendFailure, Result, Spec, blank_outputs
from ptxlab._conform.operation import SuiteOperation, Table
from ptxlab._conform.recording import Origin
from ptxlab._errors import SetupError

_START_SECONDS = 120
_LAST_WORDS = 300


def open_isolated(spec: Spec) -> "Worker | Command":
    return Command(spec) if spec.kind == "command" else Worker(spec)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """With whatever it has started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _ending(status: int, log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
    how = f"killed by {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
    return f"{how}: {log.read().decode(errors='replace')}".rstrip(": ")


class Worker:
    """One process serves operations until one of them ends it."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._process: subprocess.Popen[bytes] | None = None
        self.origin = self._start()

    def _start(self) -> Origin:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        ours, theirs = socket.socketpair()
        # A checkout that is not installed must be found too.
        code = f"import sys; sys.path.append({str(Path(__file__).parents[3])!r}); from {__name__} import serve; serve()"
        with theirs:
            command = [sys.executable, "-P", "-c", code]
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=self._log, stderr=self._log, process_group=0
            )
        self._connection = Connection(ours.detach())
        try:
            origin: Origin = self._ask(self._spec, _START_SECONDS)
        except BackendFailure as failure:
            raise SetupError(f"{self._spec} does not start: {failure.note}") from None
        return origin

    def _ask(self, question: object, seconds: float) -> Any:
        assert self._process is not None
        try:
            self._connection.send(question)
            answer = (
                self._connection.recv()
                if self._connection.poll(seconds)
                else BackendFailure("hang", f"no answer in {seconds:g} s")
            )
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(seconds)
            _kill(self._process)
            answer = BackendFailure("crash", _ending(self._process.returncode, self._log))
        if isinstance(answer, Exception):
            if not (isinstance(answer, BackendFailure) and answer.status == "error"):
                self.close()
            raise answer
        return answer

    def run(self, operation: SuiteOperation, inputs: Table, code: bytes | None) -> Result:
        if self._process is None:
            self._start()
        result: Result = self._ask((operation, inputs, code), self._spec.timeout)
        return result

    def close(self) -> None:
        if self._process:
            _kill(self._process)
            self._connection.close()
            self._log.close()
            self._process = None


def serve() -> None:
    """The other end of a `Worker`."""
    from ptxlab._conform.backends.libraries import open_here

    connection = Connection(os.dup(0))
    try:
        backend = open_here(connection.recv())
        connection.send(backend.origin)
        while True:
            try:
                connection.send(backend.run(*connection.recv()))
            except BackendFailure as failure:
                connection.send(failure)
    except SetupError as error:
        connection.send(error)
    except EOFError:
        pass


class Command:
    """A program of the user's, started once for each operation with a folder as its last argument."""

    def __init__(self, spec: Spec) -> None:
        try:
            self._words, self._timeout = shlex.split(spec.where), spec.timeout
        except ValueError as error:
            raise SetupError(f"cannot read the command {spec.where!r}: {error}") from None
        if not self._words or not shutil.which(self._words[0]):
            raise SetupError(f"the command {spec.where!r} does not start with a program that can be found")
        self.origin = Origin(spec.where, None, "command", is_hardware=False)

    def run(self, operation: SuiteOperation, inputs: Table, code: bytes | None) -> Result:
        blank = blank_outputs(operation, inputs)
        with tempfile.TemporaryDirectory(prefix="ptxlab-") as name, tempfile.TemporaryFile() as log:
            folder = Path(name)
            shape = {
                "name": operation.name,
                "rows": blank.shape[1],
                "input_words": len(inputs),
                "output_words": len(blank),
            }
            (folder / "operation.json").write_text(json.dumps(shape))
            (folder / "kernel.ptx").write_bytes(operation.ptx.encode())
            (folder / "inputs.bin").write_bytes(inputs.tobytes())
            if code is not None:
                (folder / "code.bin").write_bytes(code)
            self._execute(folder, log)
            outputs = folder / "outputs.bin"
            if not outputs.is_file() or outputs.stat().st_size != blank.nbytes:
                raise BackendFailure("error", f"the command did not write the {blank.nbytes:,} bytes of outputs.bin")
            return Result(np.fromfile(outputs, np.uint32).reshape(blank.shape))

    def _execute(self, folder: Path, log: IO[bytes]) -> None:
        try:
            process = subprocess.Popen(
                [*self._words, folder], stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )
        except OSError as error:
            raise SetupError(f"cannot start {self._words[0]}: {error.strerror}") from None
        try:
            if status := process.wait(self._timeout):
                raise BackendFailure("crash" if status < 0 else "error", _ending(status, log))
        except subprocess.TimeoutExpired:
            raise BackendFailure("hang", f"no answer in {self._timeout:g} s") from None
        finally:
            _kill(process)

    def close(self) -> None:
        """Nothing outlives an operation."""
