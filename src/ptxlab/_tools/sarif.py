"""Hazards as SARIF 2.1.0."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from ptxlab import _files
from ptxlab._tools.reports import Record

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_RULES = {
    "race": (
        "Conflicting accesses that nothing orders",
        "Two threads or operations use the same bytes and one of them writes, so the result depends on which is first.",
        "Put a barrier, a release and an acquire, or a wait for the stream between the two, or make both atomic.",
    ),
    "init": (
        "An uninitialised value that reaches a branch, an address or a global store",
        "A register or memory was read before anything had written it. On a GPU it holds whatever was there before.",
        "Write the value on every path before it is read, or fill the memory after allocating it.",
    ),
    "sync": (
        "A barrier, a collective or an mbarrier that is used against its rules",
        "The threads that come to it are not those that it names or counts, so a GPU may hang or go on too soon.",
        "Let every thread that the mask or the count includes reach the same instruction.",
    ),
    "bounds": (
        "An access that runs from one shared or local array into its neighbour",
        "The address was derived from one array and lies outside it, where a GPU reads or overwrites other data.",
        "Correct the index, or the size of the array.",
    ),
    "nan": (
        "An instruction that made a NaN from numbers, which then reached global memory",
        "The report names the first instruction whose result was a NaN although none of its operands was.",
        "Guard against the operands that it shows, such as an infinity minus itself or zero over zero.",
    ),
    "fence": (
        "A missing `wgmma.fence`, or a refill of shared memory with no proxy fence",
        "The manual asks for a fence between ordinary accesses and an asynchronous operation on the same data.",
        "Add the fence that the message names.",
    ),
    "same-value": (
        "A race between writes of the same value",
        "The writes are not ordered, but in this run they all stored the same bits.",
        "Let one thread do the write, if the values can ever differ.",
    ),
    "volatile": (
        "A race on a volatile flag, or on data that only such a flag guards",
        "`volatile` keeps an access in the code, but does not order the accesses around it.",
        "Set the flag with a release and read it with an acquire, as `cuda::atomic_ref` does.",
    ),
    "unused": (
        "A race with a read whose value is never used",
        "The threads that race discard what they have read.",
        "Move the read under the condition that guards its use.",
    ),
    "rounding": (
        "A race between writes of one reduction's result, which lanes have rounded differently",
        "Each lane summed the same terms in another order, so the last bits that stay depend on which lane wins.",
        "Let one lane store the result.",
    ),
    "lockstep": (
        "A write of a word that all lanes of its warp had read before they met at a collective",
        "A shuffle or a vote orders no memory, although today's compilers keep these two accesses in order.",
        "Add `__syncwarp()` between the read and the write.",
    ),
}
"""What each is, what it means, and what to do."""


def check_destination(path: Path | None) -> None:
    if path:
        _files.check_destination(path, "SARIF", (".sarif", ".json"))


def _escaped(text: str) -> str:
    """A bracket would start a link, and a brace a placeholder."""
    return re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", text))


def _place(access: Record) -> Record | None:
    """In the source if that is known, or else in the PTX if that is a file."""
    if access["source_file"]:
        path, line = Path(access["source_file"]), access["source_line"]
    elif access["file"] and os.path.isfile(access["file"]):
        path, line = Path(access["file"]), access["line"]
    else:
        return None
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path))
    return {"artifactLocation": {"uri": uri}} | ({"region": {"startLine": line}} if line else {})


def _location(access: Record, kernel: str | None) -> Record:
    text = f"{access['role']}: {access['text']}"
    if access["block"] is not None:
        who = f"block {tuple(access['block'])}, thread {tuple(access['thread'])}"
        text = f"{access['role']} by {who}, at line {access['line']} of the PTX: {access['text']}"
    location: Record = {"message": {"text": _escaped(text)}}
    if place := _place(access):
        location["physicalLocation"] = place
    if kernel:
        location["logicalLocations"] = [{"name": kernel, "kind": "function"}]
    return location


def _result(record: Record) -> Record:
    own, *others = record["accesses"]
    links = [f"[the {_escaped(access['role'])}]({number})" for number, access in enumerate(others, 1)]
    related = [_location(access, record["kernel"]) | {"id": number} for number, access in enumerate(others, 1)]
    return {
        "ruleId": record["kind"],
        "level": "error" if record["fails"] else "note",
        "message": {"text": _escaped(record["message"]) + (f". See also {' and '.join(links)}." if links else "")},
        "occurrenceCount": record["count"],
        "locations": [_location(own, record["kernel"])],
        "relatedLocations": related,
    }


def write(path: Path, records: Iterable[Record], failures: Iterable[str]) -> None:
    """failures: why some of the program may not have been checked."""
    rules = [
        {"id": kind, "shortDescription": {"text": short}, "fullDescription": {"text": full}, "help": {"text": advice}}
        for kind, (short, full, advice) in _RULES.items()
    ]
    notices = [{"level": "error", "message": {"text": _escaped(failure)}} for failure in failures]
    run = {
        "tool": {"driver": {"name": "ptxlab", "rules": rules}},
        "invocations": [{"executionSuccessful": not notices, "toolExecutionNotifications": notices}],
        "results": [*map(_result, records)],
    }
    _files.write(path, json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n")
