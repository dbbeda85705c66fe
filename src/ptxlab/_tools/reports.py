"""Hazards as JSON, and as SARIF 2.1.0."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ptxlab._errors import Hazard, SetupError
from ptxlab._tools import suppressions

_RULES = {
    "race": "Conflicting accesses that nothing orders",
    "init": "An uninitialised value that reaches a branch, an address or a global store",
    "sync": "A barrier, a collective or an mbarrier that is used against its rules",
    "bounds": "An access that runs from one shared or local array into its neighbour",
    "nan": "An instruction that made a NaN from numbers, which then reached global memory",
    "fence": "A missing `wgmma.fence`, or a refill of shared memory with no proxy fence",
    "same-value": "A race between writes of the same value",
    "volatile": "A race on a volatile flag, or on data that only such a flag guards",
    "unused": "A race with a read whose value is never used",
    "rounding": "A race between writes of one reduction's result, which lanes have rounded differently",
    "lockstep": "A write of a word that all lanes of its warp had read before they met at a collective",
}
Record = dict[str, Any]


def as_record(hazard: Hazard, fails: bool) -> Record:
    named = {name: getattr(hazard, name) for name in ("kind", "message", "kernel", "variable", "count")}
    accesses = [access._asdict() for access in hazard.accesses]
    return named | {"fails": fails, "accesses": accesses, "suppression": suppressions.line_for(hazard)}


def check_destination(path: Path | None) -> None:
    if path and (path.suffix.lower() not in (".sarif", ".json") or path.is_dir() or not path.parent.is_dir()):
        raise SetupError(f"cannot write SARIF to {path}: name a .sarif or .json file in a folder that exists")


def _location(access: Record) -> Record:
    file, line = (
        (access["source_file"], access["source_line"]) if access["source_file"] else (access["file"], access["line"])
    )
    path = Path(file)
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    uri = path.as_uri() if path.is_absolute() else quote(str(path), errors="replace")
    who = f"{access['role']} by block {tuple(access['block'])}, thread {tuple(access['thread'])}"
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}},
        "message": _message(f"{who}, at line {access['line']} of the PTX: {access['text']}"),
    }


def _message(text: str) -> Record:
    # Brackets would start a link.
    return {"text": text.replace("[", "\\[").replace("]", "\\]")}


def write_sarif(path: Path, records: Iterable[Record]) -> None:
    results = [
        {
            "ruleId": record["kind"],
            "level": "error" if record["fails"] else "note",
            "message": _message(record["message"]),
            "occurrenceCount": record["count"],
            "locations": [_location(record["accesses"][0])],
            "relatedLocations": [*map(_location, record["accesses"][1:])],
        }
        for record in records
    ]
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in _RULES.items()]
    log = {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "ptxlab", "rules": rules}}, "results": results}]}
    try:
        path.write_text(json.dumps(log, indent=1) + "\n")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None
