"""Holds a project's own table of floors to the catalog."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ptxlab._catalog import headers
from ptxlab._catalog.lookup import Answer
from ptxlab._errors import SetupError, ValidationError
from ptxlab._isa.floors import VERSIONS, Floor, Way
from ptxlab._ptx.source import decode
from ptxlab._ptx.target import Target, Version

_COLUMNS = {
    "form": ("form", "instruction", "opcode", "name", "op"),
    "ptx": ("min_ptx", "ptx", "ptx_version", "version", "ptx_isa"),
    "target": ("min_sm", "target", "sm", "min_target", "arch", "targets"),
}


class Finding(NamedTuple):
    row: int
    form: str
    verdict: str
    """`too high`, `too low` or `unknown`."""
    message: str


def read(path: Path) -> list[dict[str, Any]]:
    try:
        text = decode(path.read_bytes(), str(path)).strip()
        rows = _from_json(json.loads(text)) if text.startswith(("[", "{")) else _from_csv(text)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, csv.Error, RecursionError) as error:
        raise SetupError(f"{path} is not a table in CSV or JSON: {error}") from None
    if not rows:
        raise SetupError(f"{path} has no rows")
    return rows


def _from_json(data: Any) -> list[dict[str, Any]]:
    if isinstance(data, dict):
        data = [
            {"form": form, **row} if isinstance(row, dict) else [form, *row] if isinstance(row, list) else None
            for form, row in data.items()
        ]
    if not all(isinstance(row, dict | list) for row in data):
        raise ValueError("each row must be an object or a list")
    return [_named(row if isinstance(row, dict) else dict(zip(_COLUMNS, row, strict=False))) for row in data]


def _from_csv(text: str) -> list[dict[str, Any]]:
    lines = [line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")]
    delimiter = max(",;\t", key=lines[0].count) if lines else ","
    rows = list(csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter, skipinitialspace=True))
    has_heading = rows and "form" in _named(dict.fromkeys(rows[0], "x"))
    names = rows.pop(0) if has_heading else list(_COLUMNS)
    return [_named(dict(zip(names, row, strict=False))) for row in rows]


def _named(row: dict[str, Any]) -> dict[str, Any]:
    given = {
        re.sub(r"\W+", "_", name.strip().lower()): value
        for name, value in row.items()
        if value not in (None, "", {}, [])
    }
    return {column: given[name] for column, names in _COLUMNS.items() for name in reversed(names) if name in given}


def _targets(value: Any) -> list[Target]:
    words = (
        [*map(str, value)] if isinstance(value, dict | list) else re.split(r"[\s,;|]+", str(value).strip().rstrip("+"))
    )
    return [Target.of(word.lower() if not word[:1].isdigit() else f"sm_{word}") for word in words]


def judge(number: int, row: dict[str, Any]) -> list[Finding]:
    form = str(row.get("form", "")).strip()
    try:
        if not form or len(row) < 2:
            raise SetupError("a row needs a form, and a PTX version or a target")
        answer, targets = Answer(form), _targets(row["target"]) if "target" in row else []
        text = str(row.get("ptx", "")).strip()
        version = Version.of(f"{text}.0" if text.isdigit() else text) if text else None
    except (SetupError, ValidationError) as error:
        return [Finding(number, form, "unknown", error.message)]
    faults = _target_fault(answer, targets), version and _version_fault(answer, targets, version)
    floor = headers.in_words(answer.spans)
    return [Finding(number, form, verdict, f"{how}; the floor is {floor}") for verdict, how in filter(None, faults)]


def _target_fault(answer: Answer, targets: list[Target]) -> tuple[str, str] | None:
    if lacking := [target for target in targets if not answer.entry.need.span(target)]:
        return "too low", f"{', '.join(map(str, lacking))} does not have it"
    if targets and answer.lowest.sm and min(targets) > answer.lowest.sm:
        return "too high", f"{min(targets)} is not needed"
    claimed = Floor(tuple(Way(VERSIONS[0], target) for target in targets))
    if targets and (omitted := [target for target in answer.lowest.targets if not claimed.allows(target)]):
        return "too high", f"it also works on {', '.join(map(str, omitted))}"
    return None


def _version_fault(answer: Answer, targets: list[Target], version: Version) -> tuple[str, str] | None:
    """A table may give the form's own version, or the first that can also name the form's lowest target."""
    floor, lowest = answer.entry.floor, answer.lowest
    if version < min(filter(None, map(floor.version_on, targets)), default=floor.ptx):
        return "too low", f"PTX {version} does not have it" + " on that target" * (version >= floor.ptx)
    lowest_given = [target for target in targets if target in answer.spans and target <= (lowest.sm or target)]
    if version > min((answer.spans[target][0] for target in lowest_given), default=lowest.ptx or version):
        return "too high", f"PTX {version} is not needed"
    return None
