"""Judges a finished run, and tells of it."""

import json
from pathlib import Path
from typing import NamedTuple

from ptxlab import _files
from ptxlab._errors import SetupError
from ptxlab._testing.ledger import TIERS, Ledger


class Demands(NamedTuple):
    tiers: list[str]
    skips: dict[str, int]
    """By PTX ceiling."""
    updates: bool


class SessionSummary:
    def __init__(self, ledger: Ledger, demands: Demands, root: Path, is_partial: bool) -> None:
        self._ledger = ledger
        self.notes: list[str] = []
        self.problems = [f"no test of the {tier} tier ran" for tier in demands.tiers if not ledger.ran(tier)]
        for (toolkit, ceiling), count in ledger.skips_by_toolkit().items() if demands.skips else ():
            told, pinned = f"toolkit {toolkit} (PTX {ceiling}) skipped {count}", demands.skips.get(ceiling)
            if pinned is None:
                self.notes.append(f"{told}, which ptxlab_skips does not pin")
            elif count > pinned or (count < pinned and not is_partial):
                self.problems.append(f"{told}, but ptxlab_skips pins {pinned}")
            else:
                self.notes.append(
                    f"{told}, as pinned" if count == pinned else f"{told} of the pinned {pinned}, in a partial run"
                )
        if demands.updates:
            done, problems = ledger.update(root)
            self.notes, self.problems = self.notes + done, self.problems + problems
        else:
            self.problems += [
                f"no test uses the baseline {path}: --ptxlab-update removes it" for path in ledger.orphans()
            ]

    def lines(self) -> list[str]:
        lines = []
        for tier in TIERS:
            skipped = self._ledger.reasons(tier, "skipped")
            lines.append(f"{tier}: {self._ledger.ran(tier):,} ran, {skipped.total():,} skipped")
            lines += [f"  {count:,} skipped: {reason}" for reason, count in sorted(skipped.items())]
            lines += [
                f"  {count:,} xfailed: {reason}"
                for reason, count in sorted(self._ledger.reasons(tier, "xfailed").items())
            ]
        return lines + self.notes

    def write_json(self, path: Path) -> None:
        tests = [
            {"test": test, "tier": result.tier, "outcome": result.outcome, "reason": result.reason or None}
            for (test, _), result in sorted(self._ledger.results.items(), key=lambda item: item[0])
        ]
        tiers = {
            tier: {"ran": self._ledger.ran(tier), "skipped": self._ledger.reasons(tier, "skipped")} for tier in TIERS
        }
        skips = [
            {"toolkit": name, "max_ptx": ptx, "skipped": count}
            for (name, ptx), count in self._ledger.skips_by_toolkit().items()
        ]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            report = {"tiers": tiers, "toolkits": skips, "problems": self.problems, "tests": tests}
            _files.write(path, json.dumps(report, indent=1))
        except OSError as error:
            self.problems.append(f"cannot write {path}: {_files.cause(error)}")
        except SetupError as error:
            self.problems.append(str(error))
