import json
import os
import sys
from pathlib import Path

import click

from ptxlab._cli import report, watch_options
from ptxlab._tools import reports, suppressions

_PATH = click.Path(path_type=Path, readable=False)


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--gpu", "gpus", multiple=True, metavar="GPU", help="Such as t4, h100 or sm_90; t4,t4 is two. [a100]")
@watch_options.checking
@click.option("--write-suppressions", "adopted", type=_PATH, metavar="FILE", help="Add a line for each hazard.")
@click.option("--threads", metavar="N", help="Host threads for each launch. By default, one for each core.")
@click.option("--timeout", metavar="SECONDS", help="For each launch.")
@click.option("--autotune", metavar="first|all|N", help="How many of an autotuner's configurations run. [first]")
@click.option("--lenient", is_flag=True, help="Load PTX that ptxas would refuse, with a warning.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON, and the command's output on stderr.")
def execute(
    command: tuple[str, ...],
    gpus: tuple[str, ...],
    checks: tuple[str, ...],
    seed: int | None,
    suppress: Path | None,
    sarif: Path | None,
    adopted: Path | None,
    threads: str | None,
    timeout: str | None,
    autotune: str | None,
    lenient: bool,
    as_json: bool,
) -> None:
    """Run COMMAND with ptxlab as its GPU.

    The exit status is the command's, but 0 becomes 1 after a fault or a hazard, and 2 if a kernel could not be run.

    \b
    Examples:
      ptxlab exec -- pytest
      ptxlab exec --gpu t4 -- sh -c 'nvcc saxpy.cu && ./a.out'
    """
    from ptxlab._exec.command import run

    with report.errors(as_json):
        reports.check_destination(sarif)
        if adopted:
            suppressions.check_destination(adopted, has_checks=bool(checks or os.environ.get("PTXLAB_CHECK")))
        options = {
            "gpu": ",".join(gpus) or None,
            "check": ",".join(checks) or None,
            "threads": threads,
            "timeout": timeout,
            "autotune": autotune,
            "lenient": "1" if lenient else None,
            "seed": None if seed is None else str(seed),
            "suppress": str(suppress.absolute()) if suppress else None,
        }
        summary = run(command, options, output=2 if as_json else 1)
        if adopted:
            suppressions.add(adopted, [each for each in summary.journal.hazards if each["fails"]])
        if sarif:
            reports.write_sarif(sarif, summary.journal.hazards)
    click.echo(json.dumps(summary.as_json()) if as_json else summary.as_text(), err=not as_json)
    sys.exit(summary.status)
