"""What ran and what was skipped. It all comes from reports, so it holds when other machines run the tests."""

import collections
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from ptxlab import _files
from ptxlab._errors import SetupError
from ptxlab._testing import golden_files

TIERS = ("host", "assembler", "device")


class Update(TypedDict):
    path: str
    digest: str
    """The same for texts that compare as equal."""
    data: str | None
    """In hexadecimal. None if the baseline is right as it is."""


class Facts(TypedDict):
    """About one test that uses the plugin. Paths are from the root folder."""

    tier: str
    test: str
    """Its id without the toolkit and the GPU."""
    ceilings: dict[str, str]
    """By toolkit, for those that it ran with or was skipped by."""
    is_the_device: bool
    """That it was skipped for."""
    owner: str
    goldens: list[str]
    updates: list[Update]


class Collected(TypedDict):
    baselines: list[str]
    """Those of the modules that were collected whole, or that are gone."""
    owners: dict[str, list[str]]
    """The tests that may use each stem."""
    is_partial: bool


class ReportedTest(NamedTuple):
    outcome: str
    reason: str
    facts: Facts | None
    has_run: bool = False
    """Although its outcome is an error."""

    @property
    def tier(self) -> str:
        return self.facts["tier"] if self.facts else "host"


class Ledger:
    def __init__(self) -> None:
        self.results: dict[tuple[str, str], ReportedTest] = {}
        """By test and worker, since `--dist each` runs a test on all of them."""
        self.collections: list[Collected] = []

    def note(self, report: Any, worker: str = "") -> None:
        key, facts = (report.nodeid, worker), getattr(report, "ptxlab", None)
        if hasattr(report, "wasxfail") and report.skipped:
            outcome = "xfailed" if report.when == "call" else "skipped"
            self.results[key] = ReportedTest(outcome, report.wasxfail.removeprefix("reason: "), facts)
        elif report.skipped:
            self.results[key] = ReportedTest("skipped", str(report.longrepr[-1]).removeprefix("Skipped: "), facts)
        elif report.when == "call":
            self.results[key] = ReportedTest(report.outcome, "", facts)
        elif report.failed and key not in self.results:
            self.results[key] = ReportedTest("error", "", facts)
        elif report.failed and self.results[key].outcome != "failed":
            # Its teardown raised.
            earlier = self.results[key]
            self.results[key] = earlier._replace(outcome="error", has_run=earlier.outcome != "skipped", reason="")

    @property
    def is_used(self) -> bool:
        return any(each.facts for each in self.results.values()) or any(each["baselines"] for each in self.collections)

    def _all_facts(self) -> list[Facts]:
        return [result.facts for result in self.results.values() if result.facts]

    def ran(self, tier: str) -> int:
        of_tier = [each for each in self.results.values() if each.tier == tier]
        return sum(each.has_run or each.outcome not in ("skipped", "error") for each in of_tier)

    def reasons(self, tier: str, outcome: str) -> collections.Counter[str]:
        return collections.Counter(
            each.reason for each in self.results.values() if (each.tier, each.outcome) == (tier, outcome)
        )

    def skips_by_toolkit(self) -> dict[tuple[str, str], int]:
        """By its name and ceiling. The device's skips and repeats are left out, so a count holds on any."""
        skipped: dict[tuple[str, str], set[str]] = {}
        for result in self.results.values():
            for toolkit in result.facts["ceilings"].items() if result.facts else ():
                tests = skipped.setdefault(toolkit, set())
                if result.facts and result.outcome == "skipped" and not result.facts["is_the_device"]:
                    tests.add(result.facts["test"])
        return {toolkit: len(tests) for toolkit, tests in sorted(skipped.items())}

    def orphans(self) -> list[str]:
        """Baselines that have no test, or whose tests all passed without them."""
        if not (baselines := sorted({path for each in self.collections for path in each["baselines"]})):
            return []
        used = {path for facts in self._all_facts() for path in facts["goldens"]}
        passed = {test for (test, _), result in self.results.items() if result.outcome == "passed"}
        passed -= {test for (test, _), result in self.results.items() if result.outcome != "passed"}

        def is_orphan(path: str) -> bool:
            tests = {test for each in self.collections for test in each["owners"].get(golden_files.owner_of(path), ())}
            return not tests or (tests <= passed and not golden_files.is_for_one_lane(path))

        return [path for path in baselines if path not in used and is_orphan(path)]

    def update(self, root: Path) -> tuple[list[str], list[str]]:
        """Writes and removes baselines. Returns what it did, and the problems."""
        done, problems, wishes = [], [], collections.defaultdict[str, list[tuple[str, str, Update]]](list)
        for (test, _), result in self.results.items():
            for wish in result.facts["updates"] if result.facts else ():
                wishes[wish["path"]].append((test.partition("::")[2], result.outcome, wish))
        try:
            for path, given in sorted(wishes.items()):
                outcomes, data = {outcome for _, outcome, _ in given}, given[0][2]["data"]
                if len(texts := {wish["digest"]: test for test, _, wish in sorted(given, key=str)}) > 1:
                    problems.append(
                        f"{path} was left alone, since {' and '.join(texts.values())} give different texts for it:"
                        " name it after `toolkit.name` or `gpu.target`"
                    )
                elif data is not None and outcomes & {"failed", "error"}:
                    done.append(f"left {path} alone, since its test failed")
                elif data is not None:
                    (root / path).parent.mkdir(parents=True, exist_ok=True)
                    _files.write(root / path, bytes.fromhex(data))
                    done.append(f"wrote {path}, though its test xfailed" if "xfailed" in outcomes else f"wrote {path}")
            for path in self.orphans():
                (root / path).unlink(missing_ok=True)
                done.append(f"removed {path}")
        except OSError as error:
            problems.append(f"cannot update {error.filename}: {error.strerror}")
        except SetupError as error:
            problems.append(str(error))
        return done, problems
