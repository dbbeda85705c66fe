import contextlib
import json
import sys
from pathlib import Path

import click

from ptxlab import _files
from ptxlab._cli import report
from ptxlab._cli.progress import LateProgress
from ptxlab._errors import SetupError

_FILE = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("recording", type=_FILE)
@click.option("-o", "--output", type=_FILE, required=True, metavar="FILE", help="For PTXLAB_APPROX_TABLES.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def fit(recording: Path, output: Path, as_json: bool) -> None:
    """Recover the tables of the approximate functions from a RECORDING of binades."""
    from ptxlab._conform import fitting
    from ptxlab._isa import tables

    with report.errors(as_json), contextlib.closing(LateProgress("Fitting", "tables")) as progress:
        _files.check_destination(output, "tables")
        if output.exists() and recording.exists() and output.samefile(recording):
            raise SetupError(f"{output} is the recording itself")
        found = fitting.fit(recording, progress)
        _files.write(output, tables.as_text(found.tables, f"Fitted to {found.origin}."))
    lines = [
        f"{name}: could not fit rows {', '.join(map(str, rows))}, which stay the built-in ones"
        for name, rows in found.unfitted.items()
    ]
    lines.append(f"{output} {'does not wholly reproduce' if lines else 'reproduces'} {found.origin}")
    described = {"ok": not found.unfitted, "origin": found.origin, "unfitted": found.unfitted}
    click.echo(json.dumps(described) if as_json else "\n".join(lines))
    sys.exit(bool(found.unfitted))
