import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ptxlab import _files
from ptxlab._cli import report, watch_options
from ptxlab._errors import SetupError
from ptxlab._tools import sarif as sarif_log
from ptxlab._tools import suppressions

if TYPE_CHECKING:
    from ptxlab._exec.command import Outputs

_PATH = click.Path(path_type=Path, readable=False)


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--gpu", "gpus", multiple=True, metavar="GPU", help="Such as t4, h100 or sm_90; t4,t4 is two. [a100]")
@watch_options.checking
@click.option("--write-suppressions", "adopted", type=_PATH, metavar="FILE", help="Add a line for each hazard.")
@click.option("--coverage", type=_PATH, metavar="FILE", help="Write the coverage of device code as LCOV.")
@click.option("--profile", type=_PATH, metavar="FILE", help="Write a .html profile, and a .json timeline beside it.")
@click.option("--times", is_flag=True, help="Say where the time went, and which kernels were fused.")
@click.option("--trace", metavar="[BLOCK:]THREAD", help="Print one thread's instructions in each launch.")
@click.option("--save-launch", type=_PATH, metavar="FILE", help="Save a launch as a .ptxlaunch, for `ptxlab run`.")
@click.option("--launch", type=click.IntRange(1), metavar="N", help="Which launch of those kernels is saved. [1]")
@click.option("--kernel", metavar="PATTERN", help="The kernels that are profiled, traced or saved. [*]")
@click.option("--threads", metavar="N", help="Host threads for each launch. By default, one for each core.")
@click.option("--timeout", metavar="SECONDS", help="For each launch.")
@click.option("--autotune", metavar="first|all|N", help="How many of an autotuner's configurations run. [first]")
@click.option("--lenient", is_flag=True, help="Load PTX that ptxas would refuse, with a warning.")
@click.option("--fuse", is_flag=True, help="Fuse each `mul` and `add` that ptxas may fuse.")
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
    fuse: bool,
    as_json: bool,
    **seen: Any,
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
        sarif_log.check_destination(sarif)
        if adopted:
            suppressions.check_destination(adopted, has_checks=bool(checks or os.environ.get("PTXLAB_CHECK")))
        options = {
            "gpu": ",".join(gpus) or None,
            "check": ",".join(checks) or None,
            "threads": threads,
            "timeout": timeout,
            "autotune": autotune,
            "lenient": "1" if lenient else None,
            "fuse": "1" if fuse else None,
            "seed": None if seed is None else str(seed),
            "suppress": str(suppress.absolute()) if suppress else None,
        }
        summary = run(command, options, 2 if as_json else 1, _outputs(**seen))
        if adopted:
            suppressions.add(adopted, [each for each in summary.journal.hazards if each["fails"]])
        if sarif:
            sarif_log.write(sarif, summary.journal.hazards, summary.failures())
    click.echo(json.dumps(summary.as_json()) if as_json else summary.as_text(), err=not as_json)
    sys.exit(summary.status)


def _outputs(
    coverage: Path | None,
    profile: Path | None,
    times: bool,
    trace: str | None,
    save_launch: Path | None,
    launch: int | None,
    kernel: str | None,
) -> "Outputs":
    from ptxlab._exec.command import Outputs

    if (kernel and not (profile or trace or save_launch)) or (launch and not save_launch):
        raise SetupError("--kernel needs --profile, --trace or --save-launch, and --launch needs the last")
    endings = {
        "coverage": (coverage, ()),
        "a profile": (profile, (".html", ".htm", ".json")),
        "a launch": (save_launch, (".ptxlaunch",)),
    }
    for what, (path, suffixes) in endings.items():
        if path:
            _files.check_destination(path, what, suffixes)
    block, _, thread = (trace or "").rpartition(":")
    traced = trace and [[*watch_options.extents("--trace", each), 0, 0][:3] for each in (block or "0", thread)]
    asked = {"coverage": bool(coverage), "profile": bool(profile), "times": times, "trace": traced, "kernel": kernel}
    asked["saved_launch"] = save_launch and (launch or 1)  # type: ignore[assignment]
    return Outputs({name: value for name, value in asked.items() if value}, coverage, profile, save_launch)
