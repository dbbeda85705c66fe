"""Hazards that well-known libraries have on purpose. Each is left out, and counted as suppressed."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from ptxlab._errors import Hazard


class Habit(NamedTuple):
    kind: str
    kernel: str
    """A pattern for its mangled name."""
    words: str
    """That the message has."""
    reason: str


HABITS = (
    Habit(
        "init",
        "*thrust*set_operations*SetOpAgent*",
        "decides a branch: it comes from register",
        "Thrust's set operations go on comparing keys after the end of a tile's input, and then drop the outcome.",
    ),
)


def is_habit(hazard: Hazard) -> bool:
    return any(
        each.kind == hazard.kind and fnmatchcase(hazard.kernel or "", each.kernel) and each.words in hazard.message
        for each in HABITS
    )
