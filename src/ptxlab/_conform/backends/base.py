from typing import NamedTuple, Protocol

import numpy as np

from ptxlab._conform.operation import SuiteOperation, Table, width
from ptxlab._conform.recording import Origin


class Spec(NamedTuple):
    """Names a back end, so that another process can open it."""

    kind: str = "ptxlab"
    """`ptxlab`, `libcuda`, `ptx_run` or `command`."""
    where: str = ""
    """A library's path, or a command line."""
    timeout: float = 60
    """Seconds for one operation."""
    keeps_code: bool = False
    """Whether a driver is asked for its machine code."""

    def __str__(self) -> str:
        return f"{self.kind} {self.where}".strip()


class BackendFailure(Exception):
    """One operation gave no outputs. `status` is `error`, `crash` or `hang`."""

    def __init__(self, status: str, note: str) -> None:
        super().__init__(status, note)
        self.status, self.note = status, " ".join(note.split())[:500]


class VersionTooNew(BackendFailure):
    """An error of a driver that is older than the operation's PTX."""


class Result(NamedTuple):
    outputs: Table
    code: bytes | None = None


class Backend(Protocol):
    origin: Origin

    def run(self, operation: SuiteOperation, inputs: Table, code: bytes | None) -> Result: ...


def blank_outputs(operation: SuiteOperation, inputs: Table) -> Table:
    """Idle lanes write nothing, so outputs start as zeros."""
    return np.zeros((width(operation.outputs), inputs.shape[1]), np.uint32)
