"""Holds a project's own table of floors to the catalog."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ptxlab._errors import SetupError, ValidationError
from ptxlab._floors import headers
from ptxlab._floors.lookup import Answer
from ptxlab._isa.floors import TARGETS, VERSIONS, Floor, Way
from ptxlab._ptx.source import decode
from ptxlab._ptx.target import Target, Version

_COLUMNS = {
    "form": ("form", "instruction", "opcode", "name", "op"),
    "ptx": ("min_ptx", "ptx", "ptx_version", "version", "ptx_isa"),
    "target": ("min_sm", "target", "sm", "min_target", "arch", "min_arch", "targets", "compute_capability", "cc"),
}


class Finding(NamedTuple):
    row: int
    form: str
    verdict: str
    """`too high`, `too low` or `unknown`."""
    message: str


Rows = dict[int, dict[str, Any]]
"""By their line in CSV, or their place in JSON."""


def read(path: Path) -> Rows:
    try:
        text = decode(path.read_bytes(), str(path))
        is_json = path.suffix.lower() == ".json" or text.lstrip().startswith(("[", "{"))
        rows = _from_json(json.loads(text)) if is_json else _from_csv(text)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, csv.Error, RecursionError) as error:
        raise SetupError(f"{path} is not a table in CSV or JSON: {error}") from None
    if not rows:
        raise SetupError(f"{path} has no rows")
    return rows


def unaudited(rows: Rows) -> list[str]:
    """A note on each column that no row has, since it may be there under another name."""
    absent = [column for column in ("ptx", "target") if not any(column in row for row in rows.values())]
    return [f"No {column} column was audited. Its name may be {', '.join(_COLUMNS[column])}." for column in absent]


def _from_json(data: Any) -> Rows:
    if isinstance(data, dict):
        data = [
            {"form": form, **row} if isinstance(row, dict) else [form, *row] if isinstance(row, list) else None
            for form, row in data.items()
        ]
    if not isinstance(data, list) or not all(isinstance(row, dict | list) for row in data):
        raise ValueError("each row must be an object or a list")
    return dict(
        enumerate((_named(row if isinstance(row, dict) else dict(zip(_COLUMNS, row, strict=False))) for row in data), 1)
    )


def _from_csv(text: str) -> Rows:
    """What stands above a heading, such as a title, is passed over."""
    lines = ["" if line.lstrip().startswith("#") else line for line in text.split("\n")]
    delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter, skipinitialspace=True)
    numbered = ((reader.line_num, row) for row in reader)
    rows = {line: row for line, row in numbered if any(map(str.strip, row))}
    heading = next((line for line, row in rows.items() if "form" in _named(dict.fromkeys(row, "x"))), 0)
    names = rows.get(heading, _COLUMNS)
    return {
        line: _named(dict(zip(names, map(str.strip, row), strict=False)))
        for line, row in rows.items()
        if line > heading
    }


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
    return [Target.of(word.lower() if not word[:1].isdigit() else f"sm_{word.replace('.', '')}") for word in words]


def judge(number: int, row: dict[str, Any]) -> list[Finding]:
    form = str(row.get("form", "")).strip()
    try:
        if not form or len(row) < 2:
            raise SetupError("a row needs a form, and a PTX version or a target")
        answer, targets = Answer(form), _targets(row["target"]) if "target" in row else []
        text = str(row.get("ptx", "")).strip()
        # A spreadsheet writes 7.0 as 7, or as 7,0, and LLVM writes it as 70.
        text = ".".join(text.ljust(2, "0")) if text.isdigit() and len(text) <= 2 else text.replace(",", ".")
        version = Version.of(text) if text else None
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
        return "too low", f"PTX {version} does not have it" + (" on that target" if version >= floor.ptx else "")
    if version < (named := min((TARGETS.get(each, version) for each in targets if each.suffix), default=version)):
        return "too low", f"that target needs PTX {named}"
    lowest_given = [target for target in targets if target in answer.spans and target <= (lowest.sm or target)]
    if version > min((answer.spans[target][0] for target in lowest_given), default=lowest.ptx or version):
        return "too high", f"PTX {version} is not needed"
    return None
