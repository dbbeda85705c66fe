"""The profile of a whole command: a page of kernels and their lines, and a timeline for Perfetto."""

import collections
import contextlib
import json
from pathlib import Path
from typing import Any

from ptxlab import _files
from ptxlab._device import journal, sights
from ptxlab._device.timing import KernelTime
from ptxlab._tools import profile


def paths(given: Path) -> tuple[Path, Path]:
    """Of the page and the timeline."""
    return (given.with_suffix(".html"), given) if given.suffix == ".json" else (given, given.with_suffix(".json"))


def _timeline(folder: Path) -> str:
    turns: list[Any] = [(int(process), *turn) for process, turn in journal.entries(folder, "turns")]
    origin = min((turn[4] for turn in turns), default=0)
    tracks: dict[tuple[int, str], int] = {}
    events: list[dict[str, object]] = []
    for process, name, kind, stream, start, seconds, _ in turns:
        if (process, stream) not in tracks:
            track = tracks[process, stream] = len(tracks) + 1
            events.append({"ph": "M", "name": "thread_name", "pid": process, "tid": track, "args": {"name": stream}})
        when = {"ts": round((start - origin) * 1e6, 1), "dur": round(seconds * 1e6, 1)}
        events.append({"ph": "X", "name": name, "cat": kind, "pid": process, "tid": tracks[process, stream], **when})
    return json.dumps({"traceEvents": events})


def times(folder: Path) -> list[dict[str, Any]]:
    """Of each kernel or other operation, longest first, with the highest tier in which it ran."""
    found: dict[str, dict[str, Any]] = {}

    def add(name: str, seconds: float, compiling_seconds: float = 0, tier: str = "") -> None:
        entry = found.setdefault(name, {"name": name, "seconds": 0, "compiling_seconds": 0})
        entry["seconds"] += seconds
        entry["compiling_seconds"] += compiling_seconds
        entry["tier"] = max(entry.get("tier", ""), tier)

    for _, (name, _, _, _, seconds, is_timed) in journal.entries(folder, "turns"):
        if not is_timed:
            add(name, seconds)
    for path in sorted(folder.glob("*.timed")):
        with contextlib.suppress(ValueError):
            name, words = sights.read_counts(path.read_bytes())
            if (kept := KernelTime.from_buffer_copy(words)).tier:
                add(name, kept.seconds, kept.compiling_seconds, kept.tier.decode())
    return sorted(found.values(), key=lambda each: -each["seconds"])


def write(folder: Path, given: Path) -> None:
    counted: dict[str, list[Any]] = collections.defaultdict(list)
    for path in sorted(folder.glob("*.profile")):
        with contextlib.suppress(ValueError):
            (kernel, places), words = sights.read_counts(path.read_bytes())
            counted[kernel] += [(tuple(place), counts) for place, counts in profile.paired(places, words.tolist())]
    page, timeline = paths(given)
    _files.write(page, profile.as_page({kernel: profile.summed(each) for kernel, each in counted.items()}))
    _files.write(timeline, _timeline(folder))
