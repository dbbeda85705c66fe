"""Which headers a set of needs allows, by the definitions or by one toolkit's evidence."""

from collections.abc import Iterable
from typing import NamedTuple

from ptxlab._floors import spelling
from ptxlab._floors.records import Record, Spans
from ptxlab._isa.floors import NEWEST_VERSION, TARGETS, Way
from ptxlab._ptx.target import Target, Version
from ptxlab._validate.findings import Need


def declared_spans(need: Need, record: Record | None = None) -> Spans:
    """What the definitions say, or what they expect of one toolkit."""
    targets, newest = (record.targets, record.versions[-1]) if record else (TARGETS, NEWEST_VERSION)
    spans = ((target, span) for target in targets if (span := need.span(target, targets)) and span[0] <= newest)
    return {target: (first, end if end and end <= newest else None) for target, (first, end) in spans}


def key_of(need: Need) -> str:
    return spelling.outline(need.form) if need.form else need.feature


def spans_of(need: Need, record: Record | None = None) -> Spans:
    """A toolkit's own verdict counts, where it was probed."""
    measured = record.spans(key_of(need)) if record else None
    return declared_spans(need, record) if measured is None else measured


def common(needs: Iterable[Need], record: Record | None = None) -> Spans:
    result: Spans = {target: (first, None) for target, first in (record.targets if record else TARGETS).items()}
    for need in needs:
        spans, before, result = spans_of(need, record), result, {}
        for target in before.keys() & spans.keys():
            first = max(before[target][0], spans[target][0])
            end = min(filter(None, (before[target][1], spans[target][1])), default=None)
            if not end or first < end:
                result[target] = first, end
    return dict(sorted(result.items()))


def admits(spans: Spans, version: Version, target: Target) -> bool:
    first, end = spans.get(target, (None, None))
    return first is not None and first <= version and (not end or version < end)


class Lowest(NamedTuple):
    ptx: Version | None
    sm: Target | None
    """None if no plain target will do."""
    targets: dict[Target, Version]
    """The `a` and `f` targets that do, although their plain one does not."""

    @staticmethod
    def of(spans: Spans) -> "Lowest":
        special = {t: first for t, (first, _) in spans.items() if t.suffix and Target(t.sm) not in spans}
        plain = [target for target in spans if not target.suffix]
        return Lowest(min((first for first, _ in spans.values()), default=None), min(plain, default=None), special)

    def as_json(self) -> dict[str, object]:
        targets = {str(target): str(version) for target, version in self.targets.items()}
        return {"min_ptx": self.ptx and str(self.ptx), "min_sm": self.sm and str(self.sm), "targets": targets}


def in_words(spans: Spans) -> str:
    """Such as `PTX 7.0 on sm_75 and higher`. A target is left out if an earlier phrase covers it."""
    ways: list[tuple[Way, Version | None]] = []
    for target, (first, end) in sorted(spans.items(), key=lambda item: (item[0].sm, "fa".find(item[0].suffix or "_"))):
        own = TARGETS.get(target, first)
        if not any(way.allows(target) and max(way.ptx, own) == first and last == end for way, last in ways):
            ways.append((Way(first, target), end))
    phrases = []
    for way, end in ways:
        phrase = f"PTX {way.ptx} on {way.target}" if way.target.suffix else f"PTX {way.ptx} on {way.target} and higher"
        phrases.append(f"{phrase} (gone from {end})" if end else phrase)
    return ", ".join(phrases) or "no header"
