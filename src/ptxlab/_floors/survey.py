"""Probes the whole catalog on a toolkit, and compares what it finds with the definitions and the stored evidence."""

import functools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ptxlab._floors import assembly, headers, records
from ptxlab._floors.entries import Entry
from ptxlab._floors.probe import Prober
from ptxlab._floors.records import Record, Spans
from ptxlab._isa.floors import NEWEST_VERSION, TARGETS
from ptxlab._toolkit.kit import Toolkit


def measure(toolkit: Toolkit, entries: Sequence[Entry], assembles: bool, known: Record | None = None) -> Record:
    """What `known` has is not asked again."""
    prober = Prober(toolkit)
    profiles = {e.key: known.profiles[e.key] for e in entries if e.key in known.profiles} if known else {}
    asked = [entry for entry in entries if entry.key not in profiles]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        prober.weed(asked)
        columns = list(pool.map(functools.partial(prober.spans, asked), prober.targets))
        profiles |= {entry.key: records.profile_of([each.get(entry.key) for each in columns]) for entry in asked}
        facts = toolkit.name, toolkit.release, toolkit._sha256, [*toolkit.archs], prober.versions, prober.targets
        record = Record(*facts, prober.reads_any_comment, profiles, None)
        earlier = known.failures if known else None
        if assembles or earlier is not None:
            record.failures = {key: why for key, why in (earlier or {}).items() if key in profiles}
            wanted = entries if earlier is None else asked
            batches = assembly.batches(wanted, {each.key: record.spans(each.key) or {} for each in wanted}, toolkit)
            for found in pool.map(functools.partial(assembly.failures, toolkit), batches):
                record.failures |= found
    return record


def departures(record: Record, entries: Sequence[Entry]) -> dict[str, str]:
    """By key, the first target on which a toolkit differs from the definitions."""
    found, expected = {}, dict[object, Spans]()
    for entry in entries:
        alike = entry.floor, entry.withdrawn
        declared = expected.get(alike) or expected.setdefault(alike, headers.declared_spans(entry.need, record))
        if (measured := record.spans(entry.key)) is not None and measured != declared:
            target = next(each for each in record.targets if measured.get(each) != declared.get(each))
            told = (
                records.profile_of([spans.get(target)]).replace("-", "none", not spans.get(target))
                for spans in (measured, declared)
            )
            found[entry.key] = "on {} ptxas takes {}, and the definition says {}".format(target, *told)
    return found


def disagreements(record: Record, entries: Sequence[Entry]) -> list[str]:
    """With the stored evidence for this release. The definitions follow the newest, and older ones may differ."""
    problems = []
    if record.versions[-1] >= NEWEST_VERSION:
        problems += [f"{key}: {how}" for key, how in departures(record, entries).items()]
        problems += [
            f"{target} is first named by {first}"
            for target, first in record.targets.items()
            if TARGETS.get(target) != first
        ]
    if record.name not in records.names():
        return [*problems, "there is no evidence for this toolkit"]
    stored = records.load(record.name)
    if stored.ceilings != record.ceilings:
        return [*problems, f"its ceilings are not those of {stored.release}, which the evidence is from"]
    problems += [
        f"{key}: differs from the evidence"
        for key, found in record.profiles.items()
        if stored.profiles.get(key) != found
    ]
    if record.failures is not None and stored.failures is not None:
        changed = (record.failures.keys() ^ stored.failures.keys()) & record.profiles.keys()
        problems += [f"{key}: assembles differently from the evidence" for key in sorted(changed)]
    return problems
