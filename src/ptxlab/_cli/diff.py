import json
import sys
from pathlib import Path

import click

from ptxlab._cli import report
from ptxlab._errors import SetupError

_FILE = click.Path(path_type=Path, readable=False, allow_dash=True)


@click.command()
@click.argument("baseline", type=_FILE)
@click.argument("actual", type=_FILE)
@click.option(
    "--canonical", is_flag=True, help="Ignore comments, layout, and the names of registers, labels and parameters."
)
@click.option("--toolkit", metavar="RELEASE", help="ACTUAL's .version must be its ceiling. By default, any will do.")
@click.option("--no-stamp", is_flag=True, help="ACTUAL's .version must be BASELINE's.")
@click.option("--json", "as_json", is_flag=True)
def diff(baseline: Path, actual: Path, canonical: bool, toolkit: str | None, no_stamp: bool, as_json: bool) -> None:
    """Compare PTX with a baseline, as the pytest plugin's goldens do. The status is 1 if they differ."""
    from ptxlab._floors.verdict import Ceilings
    from ptxlab._testing.baseline import difference, text_of, version_of

    if (toolkit and no_stamp) or str(baseline) == str(actual) == "-":
        raise click.UsageError("give only one of --toolkit and --no-stamp, and only one file as -")
    with report.errors(as_json):
        old, new = (text_of(report.read_input(path)) for path in (baseline, actual))
        if not old.strip():
            raise SetupError(f"{baseline} is empty")
        ceiling = None if no_stamp else version_of(new) if toolkit is None else Ceilings.of(toolkit).max_ptx
        found = difference(old, new, ceiling, canonical, (str(baseline), str(actual)))
    click.echo(json.dumps({"ok": not found, "diff": found}) if as_json else found, nl=as_json or bool(found))
    sys.exit(bool(found))
