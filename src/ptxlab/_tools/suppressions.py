"""Hazards that a user knows of: a line each, with a kind and a pattern."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from ptxlab import _files, _reading
from ptxlab._errors import Hazard, SetupError, did_you_mean
from ptxlab._ptx.mangling import plain_name

NOTES = ("same-value", "volatile", "unused", "rounding", "lockstep", "fence")
"""What the race check finds that fails a run only if it is named among the checks."""
KINDS = ("race", "init", "sync", "bounds", "nan", *NOTES)
_LARGEST_FILE = 1 << 24


class Suppression(NamedTuple):
    kind: str
    pattern: str

    def covers(self, hazard: Hazard) -> bool:
        pattern = self.pattern
        return self.kind in ("*", hazard.kind) and any(
            name == pattern or fnmatchcase(name, pattern) or name.endswith(f"/{pattern}") for name in hazard._names
        )


def _text_in(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read {path}: {_files.cause(error)}") from None
    if len(data) == _LARGEST_FILE:
        raise SetupError(f"{path} is too large for a list of suppressions")
    return _reading.text_of(data)


def read(rules: str | os.PathLike[str] | Iterable[str]) -> tuple[Suppression, ...]:
    """From a file, or from its lines."""
    origin = "suppress"
    if isinstance(rules, str | os.PathLike):
        origin = os.fsdecode(rules)
        rules = _text_in(origin).splitlines()
    if not isinstance(rules, Iterable):
        raise SetupError(f"suppress must be a file's path or a list of its lines, not {rules!r}")
    found = []
    for number, line in enumerate(rules, 1):
        words = f" {line}".expandtabs().partition(" #")[0].strip().split(None, 1)
        if words and (len(words) < 2 or words[0] not in ("*", *KINDS) or not isinstance(line, str)):
            hint = did_you_mean(words[0], KINDS) if words[0] not in KINDS else ""
            raise SetupError(f"{origin}:{number}: expected a kind from {KINDS} or *, and then a pattern{hint}")
        found += [Suppression(*words)] if words else []
    return tuple(found)


def line_for(hazard: Hazard) -> str:
    """A narrow one: by its line in the project if that is known, and otherwise by its kernel."""
    here = os.path.join(os.getcwd(), "")
    own = [name for name in hazard._names if name.startswith(here) and re.search(r":\d+$", name)]
    in_project = [name.removeprefix(here) for name in own if "-packages/" not in name]
    name = next(iter(in_project), None) or plain_name(hazard.kernel or "") or next(filter(None, hazard._names), "*")
    return f"{hazard.kind} {name.replace(' #', '?#')}"


def check_destination(path: Path, has_checks: bool) -> None:
    """What is there already must be a list too, since it is added to."""
    if not has_checks:
        raise SetupError("--write-suppressions needs --check")
    _files.check_destination(path, "suppressions")
    if path.is_file():
        read(path)


def add(path: Path, hazards: Iterable[dict[str, Any]]) -> None:
    """hazards: as in JSON."""
    lines = _text_in(str(path)).splitlines() if path.is_file() else []
    known = {" ".join(each) for each in read(lines)}
    reasons = {each["suppression"]: each["message"].partition("; ")[0] for each in hazards}
    lines += [f"{line}  # {' '.join(reason.split())}" for line, reason in sorted(reasons.items()) if line not in known]
    _files.write(path, "".join(f"{line}\n" for line in lines))
