"""Tells the user what went wrong, and keeps the facts for the summary of `ptxlab exec`.

Every process of a run writes to one folder as it goes, so nothing is lost if it is killed.
"""

import collections
import contextlib
import enum
import json
import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FOLDER_VARIABLE = "PTXLAB_JOURNAL"
_COUNTS = struct.Struct("3Q")
_MOST_REPEATS = 3


class Kind(enum.StrEnum):
    FAULT = "fault"
    """A kernel went wrong."""
    NOT_RUN = "not run"
    """A kernel was launched that ptxlab cannot run."""
    FOREIGN_RUNTIME = "foreign runtime"
    MISUSE = "misuse"
    """The program made a wrong call, and was told."""
    UNSUPPORTED = "unsupported"


class Event(NamedTuple):
    kind: Kind
    message: str
    test: str


class Journal(NamedTuple):
    launches: int
    weakly_checked: int
    unfinished: int
    events: collections.Counter[Event]


_said = collections.Counter[str]()
_counts: list[memoryview] = []
os.register_at_fork(after_in_child=_counts.clear)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def current_test() -> str:
    """That of pytest, without its phase."""
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]


def say(text: str) -> None:
    """On the process's own stderr, since `sys.stderr` may be anything."""
    with contextlib.suppress(OSError):
        os.write(2, f"ptxlab: {text}\n".encode(errors="backslashreplace"))


def report(kind: Kind, text: str) -> None:
    _said[text] += 1
    if kind in (Kind.UNSUPPORTED, Kind.FOREIGN_RUNTIME) and _said[text] > 1:
        return
    if kind is Kind.FAULT or _said[text] <= _MOST_REPEATS:
        say(text)
    if folder := os.environ.get(FOLDER_VARIABLE):
        with contextlib.suppress(OSError), open(Path(folder, f"{os.getpid()}.events"), "a") as file:
            file.write(json.dumps([kind, text, current_test()]) + "\n")


@contextlib.contextmanager
def launch() -> Iterator[None]:
    counters = _counters()
    counters[0] += 1
    counters[2] += 1
    try:
        yield
    finally:
        counters[2] -= 1


def count_weak_check() -> None:
    _counters()[1] += 1


def _counters() -> memoryview:
    if not _counts:
        storage: mmap.mmap | bytearray = bytearray(_COUNTS.size)
        if folder := os.environ.get(FOLDER_VARIABLE):
            with contextlib.suppress(OSError), open(Path(folder, f"{os.urandom(8).hex()}.counts"), "w+b") as file:
                file.write(storage)
                file.flush()
                storage = mmap.mmap(file.fileno(), _COUNTS.size)
        _counts.append(memoryview(storage).cast("Q"))
    return _counts[0]


def read(folder: Path) -> Journal:
    counts = [_COUNTS.unpack(path.read_bytes().ljust(_COUNTS.size, b"\0")) for path in folder.glob("*.counts")]
    events = collections.Counter[Event]()
    for path in sorted(folder.glob("*.events"), key=lambda path: int(path.stem)):
        # A process that was killed may have left half a line.
        for line in path.read_text().split("\n")[:-1]:
            kind, text, test = json.loads(line)
            events[Event(Kind(kind), text, test if kind in (Kind.FAULT, Kind.NOT_RUN) else "")] += 1
    launches, weakly_checked, unfinished = (sum(each[index] for each in counts) for index in range(3))
    return Journal(launches, weakly_checked, unfinished, events)
