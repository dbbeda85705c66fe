import json
import sys

import click

from ptxlab._cli import report


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--gpu", "gpus", multiple=True, metavar="GPU", help="Such as t4, h100 or sm_90; t4,t4 is two. [a100]")
@click.option("--check", "checks", multiple=True, metavar="NAMES", help="Reserved for race, init and sync.")
@click.option("--threads", metavar="N", help="Host threads for each launch. By default, one for each core.")
@click.option("--timeout", metavar="SECONDS", help="For each launch.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON, and the command's output on stderr.")
def execute(
    command: tuple[str, ...],
    gpus: tuple[str, ...],
    checks: tuple[str, ...],
    threads: str | None,
    timeout: str | None,
    as_json: bool,
) -> None:
    """Run COMMAND with ptxlab as its GPU.

    The exit status is the command's, but 0 becomes 1 if a kernel faulted, and 2 if one could not be run.

    \b
    Examples:
      ptxlab exec -- pytest
      ptxlab exec --gpu t4 -- sh -c 'nvcc saxpy.cu && ./a.out'
    """
    from ptxlab._exec.command import run

    with report.errors(as_json):
        summary = run(command, gpus, checks, threads, timeout, output=2 if as_json else 1)
    click.echo(json.dumps(summary.as_json()) if as_json else summary.as_text(), err=not as_json)
    sys.exit(summary.status)
