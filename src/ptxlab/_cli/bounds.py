import contextlib
import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ptxlab import _files
from ptxlab._cli import backend_options, report
from ptxlab._cli.progress import LateProgress

if TYPE_CHECKING:
    from ptxlab._conform.bounds.sweep import SweepResult

_FILE = click.Path(path_type=Path, readable=False)
_MOST_LISTED = 100
_JOURNAL = Path("ptxlab-bounds.journal")


@click.command()
@click.option("--target", metavar="GPU", help="Such as sm_75: only its forms. By default a driver's own GPU, or all.")
@click.option("--exhaustive", is_flag=True, help="All 2^32 inputs, of the forms that have one 32-bit input.")
@click.option("--journal", type=_FILE, metavar="FILE", help=f"To resume from. With --exhaustive, {_JOURNAL}.")
@click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="Local processes. By default, one a core.")
@click.option("--dask", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
@click.option("--plot", type=_FILE, metavar="FILE", help="Write error against input as one HTML page.")
@backend_options.backend_options
def bounds(exhaustive: bool, journal: Path | None, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Check rounded forms against exact arithmetic, and approximate ones against the manual's bounds."""
    from ptxlab._conform import pages
    from ptxlab._conform.bounds import run

    journal = journal or (_JOURNAL if exhaustive else None)
    with report.errors(as_json, on_interrupt="The same command resumes." if journal else ""):
        report.check_page(plot)
        spec, chosen = backend_options.read(options)
        with (
            run.executor(options["jobs"], options["dask"]) as executor,
            contextlib.closing(LateProgress("Checking", "chunks")) as progress,
        ):
            findings = run.check(spec, options["target"], chosen, exhaustive, executor, journal, progress)
        if plot:
            _files.write(plot, pages.bounds_page(findings, str(spec)))
    ok = not any(finding.violations for finding in findings)
    described = {"ok": ok, "backend": str(spec), "findings": [_as_json(finding) for finding in findings]}
    click.echo(json.dumps(described) if as_json else "\n".join(_lines(findings)))
    sys.exit(not ok)


def _as_json(finding: "SweepResult") -> dict[str, object]:
    fields = finding._asdict() | {"worst": finding.worst if math.isfinite(finding.worst) else "inf"}
    del fields["points"]
    return fields


def _lines(findings: "list[SweepResult]") -> list[str]:
    """In a long list, exactly rounded forms that pass all say the same, and are only counted."""
    is_long = len(findings) > _MOST_LISTED
    passed = [
        each
        for each in findings
        if not each.violations and (not is_long or ".approx" in each.form or ".full" in each.form)
    ]
    failed = [each for each in findings if each.violations]
    lines = []
    for each in passed + failed[:_MOST_LISTED]:
        place = f", at {each.worst_input}" if each.worst_input and (each.worst or each.violations) else ""
        lines.append(f"{click.style(each.title, fg='red' if each.violations else None)}: {each.summary}{place}")
    forms, wrong = len({each.form for each in findings}), len({each.form for each in failed})
    unlisted = " --json lists them all." if len(lines) < len(findings) else ""
    return [
        *lines,
        f"{'Failed' if failed else 'Passed'}: {forms - wrong:,} of {forms:,} forms are within bounds.{unlisted}",
    ]
