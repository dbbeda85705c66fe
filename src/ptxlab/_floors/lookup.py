"""A form's floor, with its evidence."""

from typing import NamedTuple

from ptxlab._errors import ValidationError, did_you_mean
from ptxlab._floors import entries, headers, records, spelling
from ptxlab._floors.entries import Entry
from ptxlab._floors.headers import Lowest
from ptxlab._floors.records import Record, Spans
from ptxlab._isa.definition import DEFINITIONS
from ptxlab._isa.directives import DIRECTIVES
from ptxlab._isa.special import SPECIALS
from ptxlab._isa.variants import Invalid, find_forms
from ptxlab._ptx.target import Target, Version
from ptxlab._validate.findings import Need

_MOST_EXAMPLES = 4


def entries_for(text: str) -> list[Entry]:
    """One for each list of operands that the form can have. Operands in the text are ignored."""
    name = (text.replace(";", " ").split() or [""])[0]
    if name in DIRECTIVES:
        return [entries.of_directive(name)]
    if special := next((each for each in (name, f"{name}.x") if each in SPECIALS), None):
        return [entries.of_special(special)]
    if name.startswith((".", "%")):
        kind, known = ("directive", DIRECTIVES) if name[0] == "." else ("special register", SPECIALS)
        raise ValidationError(f"'{name}' is not a {kind} in the catalog{did_you_mean(name, known)}")
    try:
        return [*map(entries.of_form, find_forms(name))]
    except Invalid as problem:
        raise ValidationError(_with_examples(name, str(problem))) from None


def _with_examples(opcode: str, complaint: str) -> str:
    """For an opcode that lacks words."""
    name, *words = opcode.split(".")
    near = (each for each in DEFINITIONS.get(name, []) if each.words.issuperset(words))
    forms = [
        str(form)
        for each in near
        for form in entries.sample(each)
        if form.name == name and form.satisfies(" ".join(words))
    ]
    if not forms:
        return complaint
    return f"'{opcode}' needs more modifiers, as in {', '.join(_shortest(forms))}"


def _shortest(forms: list[str]) -> list[str]:
    return sorted(dict.fromkeys(forms), key=len)[:_MOST_EXAMPLES]


def spans_of(entry: Entry, manual: bool = False) -> Spans:
    return headers.spans_of(Need(entry.key, entry.manual_floor if manual else entry.floor, entry.withdrawn))


def runs(entry: Entry) -> bool:
    if entry.form:
        return not entry.form.refusal
    return SPECIALS[entry.key].read is not None if entry.key in SPECIALS else DIRECTIVES[entry.key].runs


class Witness(NamedTuple):
    """What one ptxas did."""

    record: Record
    spans: Spans

    @property
    def accepted(self) -> tuple[Version, Target] | None:
        return next(((first, target) for target, (first, _) in self.spans.items()), None)

    @property
    def refused(self) -> list[tuple[Version, Target]]:
        """The headers just below: one version less, and one target less at the newest version."""
        versions = self.record.versions
        if not self.accepted:
            return [(versions[-1], max(self.record.targets))]
        first, target = self.accepted
        lower = [each for each in self.record.targets if each < target and each not in self.spans]
        return [(version, target) for version in versions if version < first][-1:] + [
            (versions[-1], each) for each in lower[-1:]
        ]

    def as_json(self, key: str) -> dict[str, object]:
        def header(version: Version, target: Target) -> dict[str, str]:
            return {"ptx": str(version), "target": str(target)}

        failures = self.record.failures
        return {
            "toolkit": self.record.name,
            "release": self.record.release,
            "sha256": self.record.sha256,
            "probed": key,
            "accepted": self.accepted and header(*self.accepted),
            "refused": [header(*each) for each in self.refused],
            "back_end_error": failures and failures.get(key),
        }


class Answer:
    def __init__(self, text: str) -> None:
        self.text = text
        self.entry, *self.others = sorted(entries_for(text), key=lambda each: (each.floor.ptx, each.floor.sm))
        self.spans = spans_of(self.entry)
        self.lowest = Lowest.of(self.spans)

    def probed_key(self) -> str | None:
        """Its own, or that of the most similar form of its definition that has the same floor."""
        known, form = records.load(records.names()[-1]).profiles, self.entry.form
        if self.entry.key in known or not form:
            return self.entry.key if self.entry.key in known else None
        candidates = ((key, key.partition(" ")[0].split(".")[1:]) for key in known if key.startswith(f"{form.name}."))
        for key, words in sorted(candidates, key=lambda each: len({*each[1]} ^ {*form.words})):
            other = form.definition.match(form.name, words)
            if other and other.floor == form.floor and spelling.outline(other) == key:
                return key
        return None

    def witnesses(self, key: str | None) -> list[Witness]:
        found = ((record, record.spans(key or "")) for record in records.everything())
        return [Witness(record, spans) for record, spans in found if spans is not None]

    def oldest_toolkit(self, witnesses: list[Witness]) -> str | None:
        """Some ignore a modifier that came after them, which is not to have it."""
        return next(
            (each.record.name for each in witnesses if each.spans and each.record.versions[-1] >= self.entry.floor.ptx),
            None,
        )

    def as_json(self) -> dict[str, object]:
        witnesses, manual = self.witnesses(key := self.probed_key()), spans_of(self.entry, manual=True)
        return {
            "form": self.text,
            **self.lowest.as_json(),
            "floor": headers.in_words(self.spans),
            "manual": Lowest.of(manual).as_json() if manual != self.spans else None,
            "other_operands": {each.key: Lowest.of(spans_of(each)).as_json() for each in self._higher_others()},
            "oldest_toolkit": self.oldest_toolkit(witnesses),
            "runs": runs(self.entry),
            "is_probed": key == self.entry.key,
            "evidence": [each.as_json(key or "") for each in witnesses],
            "routes": self._routes(),
        }

    def _higher_others(self) -> list[Entry]:
        return [each for each in self.others if spans_of(each) != self.spans]

    def _routes(self) -> list[dict[str, str]]:
        return [row for row in records.routes() if row["form"] == str(self.entry.form)]

    def as_text(self) -> str:
        witnesses, manual = self.witnesses(key := self.probed_key()), spans_of(self.entry, manual=True)
        rows = [("The manual says", headers.in_words(manual))] if manual != self.spans else []
        rows += [
            (f"As {each.key.partition(' ')[2]}", headers.in_words(spans_of(each))) for each in self._higher_others()
        ]
        if len(self.lowest.targets) > 1:
            rows.append(("Targets", ", ".join(map(str, self.lowest.targets))))
        if oldest := self.oldest_toolkit(witnesses):
            rows.append(("Oldest toolkit", f"{oldest}, the oldest probed" if oldest == records.names()[0] else oldest))
        rows.append(("ptxlab runs it", "yes" if runs(self.entry) else "not yet"))
        if not witnesses:
            rows.append(("Evidence", "none: neither it nor a form with the same floor was probed"))
        for witness in witnesses[-1:]:
            record, source = witness.record, "" if key == self.entry.key else f" for its relative {str(key).split()[0]}"
            verdicts = [f"accepts {version} {target}" for version, target in filter(None, [witness.accepted])]
            verdicts += [f"refuses {version} {target}" for version, target in witness.refused]
            rows.append(
                (f"Evidence{source}", f"ptxas {record.release} (sha256 {record.sha256[:12]}) {', '.join(verdicts)}")
            )
            rows += (
                [("But its back end says", record.failures[key])] if record.failures and key in record.failures else []
            )
        rows += [
            (f"ptxas {each.record.name} differs", headers.in_words(each.spans))
            for each in witnesses
            if self._departs(each)
        ]
        rows += [(f"By {row['route']} at {row['target']}", row["outcome"]) for row in self._routes()]
        return "\n".join(
            [f"{self.text}: {headers.in_words(self.spans)}", *(f"  {label}: {text}" for label, text in rows)]
        )

    def _departs(self, witness: Witness) -> bool:
        expected = headers.declared_spans(self.entry.need, witness.record)
        return {target: span[0] for target, span in expected.items()} != {
            target: span[0] for target, span in witness.spans.items()
        }
