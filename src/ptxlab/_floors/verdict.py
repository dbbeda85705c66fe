"""Whether ptxas would take a file, and the lowest header under which it would."""

from collections.abc import Sequence
from typing import NamedTuple

from ptxlab import _reading
from ptxlab._errors import Error, SetupError
from ptxlab._floors import headers, records
from ptxlab._floors.headers import Lowest
from ptxlab._floors.records import Record, Spans
from ptxlab._isa.floors import NEWEST_VERSION, TARGETS, VERSIONS
from ptxlab._ptx.source import Source, lines_beyond_ascii
from ptxlab._ptx.target import Target, Version
from ptxlab._toolkit import wheels
from ptxlab._validate import header
from ptxlab._validate.findings import Need, Problem
from ptxlab._validate.module import JudgedModule, overlook


class _CheckedText(JudgedModule):
    is_for_running = False


class Ceilings(NamedTuple):
    name: str
    max_ptx: Version
    archs: list[Target]
    record: Record | None

    @staticmethod
    def of(name: str) -> "Ceilings":
        """From the evidence, or else from the toolkit itself."""
        wheels.parse_release(name)
        if name in records.names():
            record = records.load(name)
            return Ceilings(name, record.versions[-1], [*map(Target.of, record.archs)], record)
        from ptxlab._toolkit import search

        try:
            toolkit = search.find(name)
        except SetupError as error:
            rest = error if Version.of(name) > Version.of(records.names()[-1]) else f"not {name}"
            raise SetupError(f"ptxlab knows the toolkits {', '.join(records.names())}, and {rest}") from None
        return Ceilings(name, toolkit.max_ptx, [*map(Target.of, toolkit.archs)], None)


class Holder(NamedTuple):
    """A feature that keeps the file from a lower version or target."""

    holds: str
    feature: str
    lines: list[int]


def _unreadable(data: bytes, source: Source, ceilings: Ceilings | None) -> list[Problem]:
    """What is wrong only in a file, or only for some toolkits. In memory, a NUL is how the text ends."""
    if "\0" in (text := _reading.text_of(data)):
        return [Problem(text.count("\n", 0, text.index("\0")) + 1, "ptxas refuses a NUL byte")]
    if not (ceilings and ceilings.record) or ceilings.record.reads_any_comment:
        return []
    complaint = f"toolkit {ceilings.name} refuses, even in a comment, a character that is not ASCII"
    return [
        Problem(line, complaint) for line in {*lines_beyond_ascii(source.text)} - {*lines_beyond_ascii(source.code)}
    ]


def _back_end_failure(need: Need, record: Record, spans: Spans, target: Target) -> str | None:
    """It was tried only on the toolkit's oldest architecture that has the form."""
    failure = (record.failures or {}).get(headers.key_of(need))
    if failure and target <= min(each for each in spans if str(each) in record.archs):
        return f"'{need.feature}' fails in the back end of toolkit {record.name}: {failure}"
    return None


class Verdict:
    def __init__(
        self, data: bytes, name: str, ceilings: Ceilings | None, archs: Sequence[Target], is_relocatable: bool
    ) -> None:
        self.name, self.ceilings = name, ceilings
        self.needs: dict[Need, list[int]] = {}
        self.reading: JudgedModule | None = None
        self.flaws: list[Problem] = []
        """Those that no header would mend."""
        self.mismatches: list[Problem] = []
        try:
            self.reading = reading = _CheckedText(Source(data, name), overlook, is_relocatable)
            reading.judge_all()
        except Error as error:
            self.flaws = [Problem(error.line, error.message)]
            return
        self.needs, self.flaws = reading.findings.needs, [Problem(*flaw) for flaw in reading.source.flaws]
        self.flaws += _unreadable(data, reading.source, ceilings)
        self.mismatches = self._header_problems(reading, archs)
        self.mismatches += self.unmet(reading.version, reading.target)

    @property
    def errors(self) -> list[Problem]:
        return sorted(self.flaws + self.mismatches, key=lambda problem: problem.line or 0)

    def _header_problems(self, reading: JudgedModule, archs: Sequence[Target]) -> list[Problem]:
        version, target, ceilings = reading.version, reading.target, self.ceilings
        known = ceilings.record.targets if ceilings and ceilings.record else TARGETS
        newest = ceilings.max_ptx if ceilings else NEWEST_VERSION
        who = f"toolkit {ceilings.name}" if ceilings else "the newest toolkit"
        # A toolkit that is newer than ptxlab may have any version up to its own highest.
        of_version = [header.of_version(version)] if version <= NEWEST_VERSION else []
        if version > newest:
            of_version = [f".version {version} is above {newest}, the highest that {who} takes"]
        is_newer_target = target not in known and ceilings and target in ceilings.archs
        of_target = [] if is_newer_target else [header.of_target(version, target, known, who)]
        for arch in archs:
            if arch not in (ceilings.archs if ceilings else TARGETS):
                of_target.append(f"{who} cannot assemble for {arch}")
            elif not target.assembles_for(arch):
                of_target.append(f"code with .target {target} cannot be assembled for {arch}")
        lines = (reading.version_line, of_version), (reading.target_line, of_target)
        return [Problem(line, text) for line, texts in lines for text in texts if text]

    def unmet(self, version: Version, target: Target) -> list[Problem]:
        record, problems = self.ceilings and self.ceilings.record, []
        # A header that is wrong in itself has been reported, and is no fault of each line.
        is_probed = record and target in record.targets and record.targets[target] <= version <= record.versions[-1]
        for need, lines in self.needs.items():
            problem = need.unmet(version, target)
            if record and is_probed:
                spans = headers.spans_of(need, record)
                departure = (
                    f"'{need.feature}' is different in toolkit {record.name}, which takes {headers.in_words(spans)}"
                )
                problem = None if headers.admits(spans, version, target) else problem or departure
                problem = problem or _back_end_failure(need, record, spans, target)
            problems += [Problem(line, problem) for line in dict.fromkeys(lines)] if problem else []
        return problems

    def spans(self) -> Spans:
        distinct = {(need.floor, need.withdrawn): need for need in self.needs}
        return headers.common(distinct.values()) if self.reading and not self.flaws else {}

    def lowest(self) -> Lowest:
        """Its version and its target make a header together."""
        lowest = Lowest.of(spans := self.spans())
        return lowest._replace(ptx=spans[lowest.sm][0]) if lowest.sm else lowest

    def holders(self) -> list[Holder]:
        lowest = self.lowest()
        if not (target := lowest.sm or min(lowest.targets, default=None)):
            return []
        below = max((each for each in TARGETS if each < target and not each.suffix), default=None)
        found = [
            Holder("target", need.feature, lines)
            for need, lines in self.needs.items()
            if below and not need.span(below)
        ]
        found += [
            Holder("version", need.feature, lines)
            for need, lines in self.needs.items()
            if need.floor.version_on(target) == lowest.ptx != VERSIONS[0]
        ]
        return [holder._replace(lines=sorted(set(holder.lines))) for holder in found]
