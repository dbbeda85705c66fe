"""Asks a ptxas in which versions each target has each entry. Nothing here reads the floors that are declared.

ptxas reports every offending line of a file, and enforces a `.target` below its oldest GPU. So one run judges thousands
of entries under one header, and a search over versions finds where each changes from refused to accepted.
"""

import re
from collections.abc import Sequence

from ptxlab._errors import SetupError
from ptxlab._floors import spelling
from ptxlab._floors.entries import Entry
from ptxlab._isa.floors import TARGETS, VERSIONS, Floor
from ptxlab._ptx.target import Target, Version
from ptxlab._toolkit.kit import Toolkit
from ptxlab._validate.findings import Span

_DIAGNOSTIC = re.compile(r"^ptxas input\.ptx, line (\d+); (error|fatal) *: (.*)", re.MULTILINE)
_UNKNOWN = ("Unknown modifier", "Not a name of any known instruction", "Parsing error")
_MOST_REGISTERS = {1: 4, 8: 16, 16: 16, 32: 260, 64: 32, 128: 4}
END = "the.end;"
"""No instruction, so an error on its line proves that ptxas got there."""


def declarations(widths: Sequence[int]) -> str:
    types = {bits: "pred" if bits == 1 else f"b{bits}" for bits in widths}
    return " ".join(
        f".reg .{type} {spelling.register(bits, '')}<{_MOST_REGISTERS[bits]}>;" for bits, type in types.items()
    )


class Prober:
    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit = toolkit
        self._unknown: set[str] = set()
        self._unreadable: set[str] = set()
        known = [version for version in VERSIONS if version < toolkit.max_ptx]
        self.versions = [*(version for version in known if self._takes(version, Target(10))), toolkit.max_ptx]
        self.targets: dict[Target, Version] = {}
        """Those that it takes in a header, each with the first version that can name it."""
        for target in sorted({*TARGETS, *map(Target.of, toolkit.archs)}):
            # 12.8 parses the `f` targets of the next release, but cannot assemble for them.
            if TARGETS.get(target, toolkit.max_ptx) <= toolkit.max_ptx and self._takes(toolkit.max_ptx, target):
                self.targets[target] = self.versions[self._first_naming(target)]
        self.reads_any_comment = toolkit.assemble(
            f".version {toolkit.max_ptx} .target {toolkit.archs[0]} // \u00e9\n"
        ).ok

    def _first_naming(self, target: Target) -> int:
        guess = self.versions.index(TARGETS[target]) if TARGETS.get(target) in self.versions else len(self.versions) - 1
        while not self._takes(self.versions[guess], target):
            guess += 1
        while guess and self._takes(self.versions[guess - 1], target):
            guess -= 1
        return guess

    def _takes(self, version: Version, target: Target) -> bool:
        if (arch := self.toolkit.arch_for(str(target))) is None:
            return False
        log = self.toolkit.assemble(f".version {version} .target {target} .entry k {{\n{END}\n}}", arch).log
        return {line for line, _, _ in _DIAGNOSTIC.findall(log)} == {"2"}

    def refusals(self, entries: Sequence[Entry], version: Version, target: Target) -> dict[str, str]:
        """By key, the first complaint about each entry that is refused. Top-level entries must come first."""
        found = {entry.key: "unknown" for entry in entries if entry.key in self._unknown}
        pending = [entry for entry in entries if entry.key not in found]
        while pending:
            top = [entry.text for entry in pending if entry.is_top_level]
            lines = [entry.text for entry in pending]
            opening = f".func callee {{ }} .entry kernel {{ {declarations(spelling.WIDTHS)}"
            text = "\n".join([f".version {version} .target {target}", *top, opening, *lines[len(top) :], END, "}\n"])
            log, last = self.toolkit.assemble(text, self.toolkit.arch_for(str(target))).log, -1
            for line, kind, message in _DIAGNOSTIC.findall(log):
                index = int(line) - 2
                index = index if index < len(top) else index - 1 if index > len(top) else -1
                last = max(last, index)
                if 0 <= index < len(pending):
                    found.setdefault(pending[index].key, message)
                    if version == self.versions[-1] and message.startswith(_UNKNOWN):
                        self._unknown.add(pending[index].key)
                        self._unreadable.update([pending[index].key] if kind == "fatal" else [])
            if last < 0:
                raise SetupError(f"ptxas {self.toolkit.name} judged no line at {version} {target}:\n{log[-1000:]}")
            # A fatal error ends the run, so the next starts behind it.
            pending = pending[last + 1 :]
        return found

    def weed(self, entries: Sequence[Entry]) -> None:
        """Finds what this release has never heard of. Each syntax error costs a run, so odd words are tried alone."""
        words = {word for each in entries if each.form for word in each.form.words if ":" in word or word[0].isdigit()}
        trials = [Entry(word, f"unheard.{word};", Floor(), Floor()) for word in sorted(words)]
        self.refusals(trials, self.versions[-1], max(self.targets))
        self._unknown = {each.key for each in entries if each.form and not self._unreadable.isdisjoint(each.form.words)}
        self.refusals(entries, self.versions[-1], max(self.targets))

    def spans(self, entries: Sequence[Entry], target: Target) -> dict[str, Span]:
        """By key, for the entries that the target has in some version."""
        versions = self.versions[self.versions.index(self.targets[target]) :]
        at_first = self.refusals(entries, versions[0], target)
        at_last = self.refusals(entries, versions[-1], target) if len(versions) > 1 else at_first
        spans: dict[str, Span] = {
            e.key: (versions[0], None) for e in entries if e.key not in at_first and e.key not in at_last
        }
        added = [entry for entry in entries if entry.key in at_first and entry.key not in at_last]
        spans |= {key: (version, None) for key, version in self._changes(added, versions, target, True).items()}
        # What has been withdrawn is refused at the end, and may be at the start too.
        for entry_group, start in self._once_accepted(
            [e for e in entries if e.key in at_last], at_first, versions, target
        ):
            later = versions[versions.index(start) :]
            spans |= {key: (start, end) for key, end in self._changes(entry_group, later, target, False).items()}
        return spans

    def _once_accepted(
        self, entries: list[Entry], at_first: dict[str, str], versions: list[Version], target: Target
    ) -> list[tuple[list[Entry], Version]]:
        groups = [([entry for entry in entries if entry.key not in at_first], versions[0])]
        # Trying every version for everything would take too long.
        suspects = [entry for entry in entries if entry.key in at_first and entry.withdrawn]
        for version in versions[1:-1]:
            refused = self.refusals(suspects, version, target)
            groups.append(([entry for entry in suspects if entry.key not in refused], version))
            suspects = [
                entry for entry in suspects if entry.key in refused and "requires .target" not in refused[entry.key]
            ]
        return groups

    def _changes(
        self, entries: list[Entry], versions: list[Version], target: Target, ends_accepted: bool
    ) -> dict[str, Version]:
        """The first version in which each entry is judged as in the last. In the first of `versions` none is."""
        if not entries or len(versions) == 2:
            return {entry.key: versions[1] for entry in entries}
        middle = len(versions) // 2
        refused = self.refusals(entries, versions[middle], target)
        early, late = (
            [e for e in entries if ((e.key not in refused) == ends_accepted) == has] for has in (True, False)
        )
        return self._changes(early, versions[: middle + 1], target, ends_accepted) | self._changes(
            late, versions[middle:], target, ends_accepted
        )
