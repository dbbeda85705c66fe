"""What a run comes to."""

import signal
from typing import Any, NamedTuple

from ptxlab._device.journal import Journal, ReportKind

_NOUNS = {
    ReportKind.FAULT: ("fault", "faults"),
    ReportKind.HAZARD: ("hazard", "hazards"),
    ReportKind.NOT_RUN: ("launch not run", "launches not run"),
    ReportKind.FOREIGN_RUNTIME: ("use of NVIDIA's runtime", "uses of NVIDIA's runtime"),
    ReportKind.UNSUPPORTED: ("unsupported call", "unsupported calls"),
    ReportKind.MISUSE: ("wrong call", "wrong calls"),
    ReportKind.INVALID_PTX: ("invalid module loaded", "invalid modules loaded"),
    ReportKind.NOTE: ("note", "notes"),
    ReportKind.LEAK: ("leak", "leaks"),
}
_SHOWN_WHOLE = (ReportKind.FAULT, ReportKind.HAZARD)
_MOST_LISTED, _MOST_TIMED = 5, 10
_KILLED = 128


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


class Summary(NamedTuple):
    gpus: list[str]
    ending: int
    """The command's exit status, or its negated signal."""
    journal: Journal
    seed: int | None
    covered: dict[str, tuple[int, int]] | None = None
    """For each file, the lines that ran and those that have code."""
    lacks_launch: bool = False
    """One was to be saved."""
    tables: str = "built-in"
    fuses: bool = False
    times: list[dict[str, Any]] | None = None

    def count(self, kind: ReportKind) -> int:
        return sum(count for event, count in self.journal.events.items() if event.kind is kind)

    @property
    def status(self) -> int:
        if self.ending:
            return self.ending if self.ending > 0 else _KILLED - self.ending
        if self.count(ReportKind.FAULT) or self.count(ReportKind.HAZARD):
            return 1
        # A program may probe for a runtime, do without it, and launch its kernels another way.
        ran_nothing = self.count(ReportKind.FOREIGN_RUNTIME) and not self.journal.launches
        return 2 if self.count(ReportKind.NOT_RUN) or ran_nothing or self.lacks_launch else 0

    def failures(self) -> list[str]:
        """What may have kept some of the program from being checked."""
        found = [event.message for event in self.journal.events if event.kind in (ReportKind.FAULT, ReportKind.NOT_RUN)]
        return found + [f"the command ended with status {self.status}"] * bool(self.ending)

    def as_json(self) -> dict[str, object]:
        events = [event._asdict() | {"count": count} for event, count in self.journal.events.items()]
        return {
            "ok": not self.status,
            "status": self.status,
            "command_status": self.ending,
            "gpus": self.gpus,
            "launches": self.journal.launches,
            "weakly_checked_launches": self.journal.weakly_checked,
            "unfinished_launches": self.journal.unfinished,
            "host_operators": self.journal.host_operators,
            "library_calls": self.journal.library_calls,
            "untried_configurations": self.journal.untried_configurations,
            "suppressed": self.journal.suppressed,
            "faults": self.count(ReportKind.FAULT),
            "coverage": self.covered
            and {file: {"hit": hit, "lines": all} for file, (hit, all) in self.covered.items()},
            "tables": self.tables,
            "fuses": self.fuses,
            "times": self.times,
            "events": events,
            "hazards": self.journal.hazards,
        }

    def as_text(self) -> str:
        counts = [_counted(self.count(kind), *nouns) for kind, nouns in _NOUNS.items() if self._is_shown(kind)]
        counts += [f"{self.journal.suppressed:,} suppressed"] if self.journal.suppressed else []
        launches = _counted(self.journal.launches, "launch", "launches")
        ran = f"{launches} on {', '.join(self.gpus)}"
        by_host = {"PyTorch operator": self.journal.host_operators, "library call": self.journal.library_calls}
        if on_host := [_counted(count, noun, f"{noun}s") for noun, count in by_host.items() if count]:
            ran += f", and {' and '.join(on_host)} on the host"
        lines = [f"ptxlab: {ran}; {', '.join(counts)}"]
        for kind in _NOUNS:
            found = [(event, count) for event, count in self.journal.events.items() if event.kind is kind]
            for (_, text, test), count in found[:_MOST_LISTED]:
                label = f"{kind} in {test}" if test else kind
                if count > 1:
                    label += f" ({count:,} times)"
                lines.append(
                    f"  {label}: {text if kind in _SHOWN_WHOLE else text.splitlines()[0]}".replace("\n", "\n  ")
                )
            if len(found) > _MOST_LISTED:
                lines.append(f"  {kind}: {len(found) - _MOST_LISTED:,} more, which --json lists")
        for file, (hit, all) in (self.covered or {}).items():
            lines.append(f"  coverage: {100 * hit // max(all, 1):3}% of {_counted(all, 'line', 'lines')} in {file}")
        if self.covered == {}:
            lines.append("  coverage: no kernel had line information for a file that can be read")
        for each in (self.times or [])[:_MOST_TIMED]:
            lines.append(f"  {each['seconds']:8.3f} s in {each['name']}")
            if each["tier"]:
                lines[-1] += f", and {each['compiling_seconds']:.3f} s to compile it: {each['tier']}"
        if self.tables != "built-in":
            lines.append(f"  approximate functions used the tables of {self.tables}")
        if self.fuses:
            lines.append("  products were fused with their sums")
        if self.lacks_launch:
            lines.append("  no launch was saved")
        if weak := self.journal.weakly_checked:
            lines.append(
                f"  {_counted(weak, 'launch', 'launches')} used host memory of unknown extent, "
                "where only an access outside the process's mappings is caught"
            )
        if untried := self.journal.untried_configurations:
            left = _counted(untried, "configuration", "configurations")
            lines.append(f"  autotuners left {left} untried: `--autotune all` runs and compares them")
        if unfinished := self.journal.unfinished:
            lines.append(f"  {_counted(unfinished, 'launch', 'launches')} had not finished when the process ended")
        if self.status and self.seed is not None:
            lines.append(f"  the seed was {self.seed}: if this passes without one, it may lack a wait or a barrier")
        if self.ending < 0:
            hint = ", as happens if the host follows a device pointer" if self.ending == -signal.SIGSEGV else ""
            lines.append(f"  the command was ended by signal {-self.ending} ({signal.strsignal(-self.ending)}){hint}")
        elif self.status != self.ending:
            lines.append(f"  the command's status was 0, but this makes it {self.status}")
        return "\n".join(lines)

    def _is_shown(self, kind: ReportKind) -> bool:
        return kind is ReportKind.FAULT or self.count(kind) > 0
