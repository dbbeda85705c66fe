"""`ptxlab conform record`. It uses argparse, since it must run where only Python and NumPy are."""

import argparse
import collections
import contextlib
import json
import math
from collections.abc import Sequence
from pathlib import Path

from ptxlab._cli import report
from ptxlab._cli.progress import LateProgress
from ptxlab._conform import record as recorder
from ptxlab._conform.backends.base import Spec
from ptxlab._conform.recording import RecordedOperation
from ptxlab._conform.suite import Filter

_MOST_LISTED = 20


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ptxlab conform record",
        description="Run the suite on a GPU, and store its results. After an interruption, the same command resumes.",
    )
    parser.add_argument("file", type=Path, help="the recording to make, such as h100.ptxrec")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--libcuda", default="libcuda.so.1", metavar="PATH", help="the driver (default: NVIDIA's)")
    source.add_argument("--emulated", action="store_true", help="record ptxlab itself, which is no hardware evidence")
    parser.add_argument(
        "--only", action="append", default=[], metavar="GLOB", help="operations to take, such as 'cvt.*'"
    )
    parser.add_argument("--skip", action="append", default=[], metavar="GLOB", help="operations to leave out")
    parser.add_argument("--binades", action="store_true", help="in place of the suite, whole binades of approximations")
    parser.add_argument("--timeout", type=_seconds, default=60, metavar="SECONDS", help="for one operation")
    parser.add_argument("--json", action="store_true")
    return parser


def record(arguments: Sequence[str]) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    kind, location = ("ptxlab", "") if options.emulated else ("libcuda", options.libcuda)
    spec = Spec(kind, location, options.timeout)
    if options.binades and (options.only or options.skip):
        parser.error("--binades takes no filters")
    progress = LateProgress("Recording", "binades" if options.binades else "operations")
    resume = "" if options.binades else "The same command resumes."
    with report.errors(options.json, on_interrupt=resume), contextlib.closing(progress):
        if options.binades:
            origin, entries = recorder.record_binades(options.file, spec, progress), list[RecordedOperation]()
        else:
            origin, entries = recorder.record(options.file, spec, Filter(options.only, options.skip), progress)
    counts = collections.Counter(entry.status for entry in entries)
    failed = {entry.name: f"{entry.status}: {entry.note}" for entry in entries if entry.status not in ("ok", "lacking")}
    if options.json:
        print(
            json.dumps({"ok": True, "file": str(options.file), **origin._asdict(), "counts": counts, "failed": failed})
        )
        return
    for name, note in list(failed.items())[:_MOST_LISTED]:
        print(f"{name}: {note}")
    print(f"Recorded {origin} in {options.file} ({options.file.stat().st_size / 1e6:.1f} MB).")
    if entries:
        print(f"{counts['ok']:,} operations ran, the GPU lacks {counts['lacking']:,}, and {len(failed):,} failed.")
    if (folder := recorder.work_folder(options.file)).exists():
        print(f"{folder} is kept, since it holds results that these filters leave out.")
