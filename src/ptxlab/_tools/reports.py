"""Hazards as JSON."""

from typing import Any

from ptxlab._errors import Hazard
from ptxlab._tools import suppressions

Record = dict[str, Any]


def as_record(hazard: Hazard, fails: bool) -> Record:
    named = {name: getattr(hazard, name) for name in ("kind", "message", "kernel", "variable", "count")}
    accesses = [access._asdict() for access in hazard.accesses]
    return named | {"fails": fails, "accesses": accesses, "suppression": suppressions.line_for(hazard)}
