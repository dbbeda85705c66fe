"""Hazards that a user knows of: a line each, with a kind and a pattern."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ptxlab._errors import Hazard, SetupError, did_you_mean

NOTES = ("same-value", "volatile", "unused", "rounding", "lockstep")
"""Races that fail a run only if they are named among the checks."""
KINDS = ("race", "init", "sync", *NOTES)
_LARGEST_FILE = 1 << 24


class Suppression(NamedTuple):
    kind: str
    pattern: str

    def covers(self, hazard: Hazard) -> bool:
        pattern = self.pattern
        return self.kind in ("*", hazard.kind) and any(
            name == pattern or fnmatchcase(name, pattern) or name.endswith(f"/{pattern}") for name in hazard._names
        )


def read(rules: str | os.PathLike[str] | Iterable[str]) -> tuple[Suppression, ...]:
    """From a file, or from its lines."""
    origin = "suppress"
    if isinstance(rules, str | os.PathLike):
        origin = os.fsdecode(rules)
        try:
            with Path(origin).open(encoding="utf-8-sig") as file:
                text = file.read(_LARGEST_FILE)
        except (OSError, ValueError) as error:
            raise SetupError(f"cannot read {origin}: {getattr(error, 'strerror', None) or error}") from None
        if len(text) == _LARGEST_FILE:
            raise SetupError(f"{origin} is too large for a list of suppressions")
        rules = text.splitlines()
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
