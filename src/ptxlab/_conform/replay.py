"""Runs a recording's operations on a back end, and judges the differences against a known list."""

import collections
import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from ptxlab._conform.backends.base import Backend, BackendFailure, Spec
from ptxlab._conform.backends.isolated import open_isolated
from ptxlab._conform.differences import Difference, compare
from ptxlab._conform.known import Known, KnownList
from ptxlab._conform.recording import RecordedOperation, Recording
from ptxlab._conform.suite import Filter, matches
from ptxlab._errors import SetupError

VERDICTS = ("same", "within bounds", "known", "different")


class Outcome(NamedTuple):
    name: str
    verdict: str
    differences: list[tuple[Difference, Known | None]]
    """Each with the entry that lists it."""


class ReplayReport(NamedTuple):
    recording: Recording
    backend: Spec
    outcomes: list[Outcome]
    unrecorded: list[RecordedOperation]
    stale: list[Known]
    """Entries whose operations all gave values, and none of which differs in that way."""
    unused: list[Known]
    """Entries that name no operation of this recording."""

    @property
    def ok(self) -> bool:
        return not self.stale and not self.counts["different"]

    @property
    def counts(self) -> dict[str, int]:
        counted = collections.Counter(outcome.verdict for outcome in self.outcomes)
        return {verdict: counted[verdict] for verdict in VERDICTS}

    @property
    def by_cause(self) -> dict[str, int]:
        """How many values differ in each way, known or not."""
        counted = collections.Counter[str]()
        for difference, _ in (pair for outcome in self.outcomes for pair in outcome.differences):
            counted[difference.title] += difference.values
        return dict(counted.most_common())

    def as_json(self) -> dict[str, Any]:
        def operation(outcome: Outcome) -> dict[str, Any]:
            described = [each._asdict() | {"reason": known and known.reason} for each, known in outcome.differences]
            return {"name": outcome.name, "verdict": outcome.verdict, "differences": described}

        return {
            "ok": self.ok,
            "recording": self.recording.origin._asdict() | {"date": self.recording.date},
            "backend": str(self.backend),
            "counts": self.counts,
            "by_cause": self.by_cause,
            "operations": [operation(outcome) for outcome in self.outcomes],
            "unrecorded": [{"name": each.name, "status": each.status, "note": each.note} for each in self.unrecorded],
            "stale": [known._asdict() for known in self.stale],
            "unused": [known._asdict() for known in self.unused],
        }


def replay(
    recording: Recording, spec: Spec, listed: KnownList, chosen: Filter, progress: Callable[[int, int], None]
) -> ReplayReport:
    chosen.check([entry.name for entry in recording.entries], f"operation of {recording.path}")
    recorded = [entry for entry in recording.entries if entry.status == "ok"]
    entries, outcomes = [entry for entry in recorded if entry.name in chosen], []
    if not entries:
        raise SetupError(
            f"the filters leave none of the {len(recorded):,} operations that {recording.path} has results for"
        )
    with contextlib.closing(open_isolated(spec)) as backend:
        for entry in entries:
            outcomes.append(_judge(recording, entry, backend, listed))
            progress(len(outcomes), len(entries))
    compared = {each.name for each in outcomes if all(found.row is not None for found, _ in each.differences)}
    stale, unused = [], []
    for known in listed.known:
        named = [entry.name for entry in recorded if matches(entry.name, [known.operation])]
        is_seen = any(known.explains(outcome.name, each) for outcome in outcomes for each, _ in outcome.differences)
        if not named:
            unused.append(known)
        elif not is_seen and compared.issuperset(named):
            stale.append(known)
    for pattern, _ in listed.approximate:
        if not any(matches(entry.name, [pattern]) for entry in recorded):
            unused.append(Known(pattern, None, "approx"))
    unrecorded = [entry for entry in recording.entries if entry.status != "ok" and entry.name in chosen]
    return ReplayReport(recording, spec, outcomes, unrecorded, stale, unused)


def _judge(recording: Recording, entry: RecordedOperation, backend: Backend, listed: KnownList) -> Outcome:
    operation, (inputs, recorded) = recording.operation(entry), recording.tables(entry)
    try:
        got = backend.run(operation, inputs, recording.blob(entry.code) if entry.code else None).outputs
    except BackendFailure as failure:
        differences = [Difference(failure.status, None, 1, failure.note)]
    else:
        differences = compare(operation, inputs, recorded, got, listed.tolerance(entry.name))
        if not differences:
            return Outcome(entry.name, "same" if (got == recorded).all() else "within bounds", [])
    pairs = [
        (each, next((known for known in listed.known if known.explains(entry.name, each)), None))
        for each in differences
    ]
    return Outcome(entry.name, "known" if all(known for _, known in pairs) else "different", pairs)
