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
from typing import Any, NamedTuple

from ptxlab._errors import Error, Hazard
from ptxlab._tools import reports

FOLDER_VARIABLE = "PTXLAB_JOURNAL"
JUDGE = "exec"
"""The suffix of a file that is named after the process of `ptxlab exec`."""
COUNTED = """
    launches weakly_checked unfinished host_operators library_calls untried_configurations suppressed
""".split()
_COUNTS = struct.Struct(f"{len(COUNTED)}Q")
_MOST_REPEATS = 3


class ReportKind(enum.StrEnum):
    FAULT = "fault"
    """A kernel went wrong."""
    HAZARD = "hazard"
    NOTE = "note"
    """A race that does not fail the run."""
    LEAK = "leak"
    NOT_RUN = "not run"
    """A kernel was launched that ptxlab cannot run."""
    FOREIGN_RUNTIME = "foreign runtime"
    MISUSE = "misuse"
    """The program made a wrong call, and was told."""
    UNSUPPORTED = "unsupported"
    INVALID_PTX = "invalid PTX"
    """A module was loaded that no GPU would load."""


class Report(NamedTuple):
    kind: ReportKind
    message: str
    test: str


class Journal(NamedTuple):
    launches: int
    weakly_checked: int
    unfinished: int
    host_operators: int
    library_calls: int
    untried_configurations: int
    suppressed: int
    events: collections.Counter[Report]
    hazards: list[reports.Record]


_said = collections.Counter[str]()
_hazards: dict[object, str] = {}
"""The first words for each, which its repeats in other launches go by."""
_counts: list[memoryview] = []
os.register_at_fork(after_in_child=_counts.clear)


def folder() -> Path | None:
    """None outside `exec`, and after it."""
    path = os.environ.get(FOLDER_VARIABLE)
    return Path(path) if path and os.path.isdir(path) else None


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def describe_bug(where: str) -> str:
    """The exception that is being handled."""
    import traceback

    return f"{where} met a bug in ptxlab:\n{traceback.format_exc().rstrip()}"


def current_test() -> str:
    """That of pytest, without its phase."""
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]


def say(text: str) -> None:
    """On the process's own stderr, since `sys.stderr` may be anything."""
    with contextlib.suppress(OSError):
        os.write(2, f"ptxlab: {text}\n".encode(errors="backslashreplace"))


def report(kind: ReportKind, text: str) -> None:
    _said[text] += 1
    if kind in (ReportKind.UNSUPPORTED, ReportKind.FOREIGN_RUNTIME) and _said[text] > 1:
        return
    if kind is ReportKind.FAULT or _said[text] <= _MOST_REPEATS:
        say(text)
    append("events", [kind, text, current_test()])
    if kind is ReportKind.FAULT:
        _fail_process()


def _fail_process() -> None:
    """bridge.c looks for this file at exit, so that a runner such as ctest marks the right test."""
    place = os.environ.get(FOLDER_VARIABLE)
    # `exec` judges its own command, and says what that one's status was.
    if place and not Path(place, f"{os.getppid()}.{JUDGE}").exists():
        append("failed", "")


def append(suffix: str, entry: object) -> None:
    if place := os.environ.get(FOLDER_VARIABLE):
        with contextlib.suppress(OSError), open(Path(place, f"{os.getpid()}.{suffix}"), "a") as file:
            file.write(json.dumps(entry) + "\n")


def report_hazard(hazard: Hazard, fails: bool) -> None:
    if hazard._key not in _hazards:
        _hazards[hazard._key] = hazard._alone() if fails else hazard._briefly()
        if fails:
            say(f"Hazard: {hazard._alone()}")
    append("events", [ReportKind.HAZARD if fails else ReportKind.NOTE, _hazards[hazard._key], current_test()])
    if fails:
        _fail_process()
    append("hazards", [repr(hazard._key), reports.as_record(hazard, fails)])


def report_hazards(error: Error) -> Error | None:
    """They let the program go on. Returns the fault that the launch had besides."""
    if not isinstance(error, Hazard):
        return error
    for hazard in (error, *error.others):
        report_hazard(hazard, fails=True)
    return error.__cause__ if isinstance(error.__cause__, Error) else None


def track_leak(address: int, description: str | None) -> None:
    """An allocation, or with None its release."""
    append("blocks", [address, description])


@contextlib.contextmanager
def launch() -> Iterator[None]:
    count("launches")
    count("unfinished")
    try:
        yield
    finally:
        count("unfinished", -1)


def count(what: str, change: int = 1) -> None:
    counters()[COUNTED.index(what)] += change


def counters() -> memoryview:
    if not _counts:
        storage: mmap.mmap | bytearray = bytearray(_COUNTS.size)
        if place := os.environ.get(FOLDER_VARIABLE):
            with contextlib.suppress(OSError), open(Path(place, f"{os.urandom(8).hex()}.counts"), "w+b") as file:
                file.write(storage)
                file.flush()
                storage = mmap.mmap(file.fileno(), _COUNTS.size)
        _counts.append(memoryview(storage).cast("Q"))
    return _counts[0]


def read(folder: Path) -> Journal:
    counts = [_COUNTS.unpack(path.read_bytes().ljust(_COUNTS.size, b"\0")) for path in folder.glob("*.counts")]
    events = collections.Counter[Report]()
    for _, (kind, text, test) in entries(folder, "events"):
        events[
            Report(
                ReportKind(kind),
                text,
                test if kind in (ReportKind.FAULT, ReportKind.HAZARD, ReportKind.NOT_RUN) else "",
            )
        ] += 1
    blocks = {(process, address): text for process, (address, text) in entries(folder, "blocks")}
    events.update(Report(ReportKind.LEAK, f"{text} was never freed", "") for text in blocks.values() if text)
    hazards: dict[str, reports.Record] = {}
    for _, (key, record) in entries(folder, "hazards"):
        if (first := hazards.setdefault(key, record)) is not record:
            first["count"] += record["count"]
    totals = {name: sum(each[index] for each in counts) for index, name in enumerate(COUNTED)}
    return Journal(**totals, events=events, hazards=[*hazards.values()])


def entries(folder: Path, suffix: str) -> Iterator[tuple[str, Any]]:
    for path in sorted(folder.glob(f"*.{suffix}"), key=lambda path: int(path.stem)):
        # A process that was killed may have left half a line.
        yield from ((path.stem, json.loads(line)) for line in path.read_text().split("\n")[:-1])
