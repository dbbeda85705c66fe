"""The page of floors, from the definitions and the evidence."""

import collections
from collections.abc import Sequence

from ptxlab._floors import headers, lookup, records, survey
from ptxlab._floors.entries import Entry

_INTRODUCTION = """# Catalog

`ptxlab catalog --page` generates this page. [Floors](floors.md) explains it, and `ptxlab floor` answers for one form.

## Evidence

Each toolkit was asked about {count:,} entries, on every target that it knows. *Departures* are entries that it judges
otherwise than the definitions do. *Back end* counts those that pass its front end and then do not assemble.

| ptxas | SHA-256 | PTX | Targets | Entries it has | Departures | Back end |
|---|---|---|---|---|---|---|"""


def _row(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def render(entries: Sequence[Entry]) -> str:
    lines = [_INTRODUCTION.format(count=len(entries))]
    for record in records.everything():
        had = sum(bool(record.spans(entry.key)) for entry in entries)
        failures = "not tried" if record.failures is None else len(record.failures)
        ceilings = record.versions[-1], f"{record.archs[0]} to {record.archs[-1]}"
        lines.append(
            _row(
                record.release,
                f"`{record.sha256[:16]}`",
                *ceilings,
                f"{had:,}",
                len(survey.departures(record, entries)),
                failures,
            )
        )
    lines += ["", "## Compiler routes", "", _row("Route", "Target", "Outcome", "Forms"), "|---|---|---|---|"]
    outcomes = collections.Counter(
        (row["route"], row["target"], row["outcome"].partition(": ")[2]) for row in records.routes()
    )
    lines += [_row(*outcome, count) for outcome, count in sorted(outcomes.items())]
    lines += ["", "## Floors", "", "Each floor of each instruction, with its simplest form.", ""]
    lines += [_row("Form", "Floor", "Probed forms", "Runs"), "|---|---|---|---|"]
    floors = collections.defaultdict[object, list[Entry]](list)
    for entry in entries:
        name = entry.form.name if entry.form else entry.key.split(".")[0].rstrip("0123456789") or entry.key
        floors[name, entry.floor, entry.withdrawn].append(entry)
    for group in sorted(
        floors.values(), key=lambda group: (group[0].key.split(".")[0].split(" ")[0], group[0].floor.ptx)
    ):
        simplest = min(group, key=lambda entry: len(entry.key))
        runs = "yes" if lookup.runs(simplest) else "no"
        lines.append(_row(f"`{simplest.key}`", headers.in_words(lookup.spans_of(simplest)), len(group), runs))
    return "\n".join(lines) + "\n"
