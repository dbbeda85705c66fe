import json
import sys
from pathlib import Path

import click

from ptxlab import _files
from ptxlab._cli import report


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False, allow_dash=True))
@click.option("--toolkit", required=True, metavar="RELEASE", help="It need not be installed.")
@click.option("--target", metavar="TARGET", help="By default, the file's own, or the nearest older one.")
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path, allow_dash=True),
    help="By default, FILE itself. - is standard output.",
)
@click.option("--json", "as_json", is_flag=True)
def retarget(file: Path, toolkit: str, target: str | None, output: Path | None, as_json: bool) -> None:
    """Set FILE's .version and .target to what a toolkit takes, or name the lines that prevent it."""
    from ptxlab._floors import retarget
    from ptxlab._floors.verdict import Ceilings, Verdict
    from ptxlab._ptx.target import Target

    output = output or file
    is_piped = str(output) == "-"
    with report.errors(as_json):
        ceilings, data = Ceilings.of(toolkit), report.read_input(file)
        verdict = Verdict(data, str(file), ceilings, (), is_relocatable=True)
        chosen = retarget.choose(verdict, ceilings, None if target is None else Target.of(target))
        if isinstance(chosen, list):
            lines = [
                report.printable(f"{file}:{line}: {message}" if line else f"{file}: {message}")
                for line, message in chosen
            ]
            described = {"ok": False, "errors": [problem._asdict() for problem in chosen]}
            click.echo(
                json.dumps(described)
                if as_json
                else "\n".join([*lines, f"{file} cannot be made to suit toolkit {toolkit}"]),
                err=not as_json,
            )
            sys.exit(1)
        result = retarget.rewrite(data, *chosen)
        if is_piped:
            sys.stdout.buffer.write(result)
        elif result != data or output != file:
            _files.write(output, result)
    version, found = map(str, chosen)
    told = json.dumps({"ok": True, "version": version, "target": found, "changed": result != data})
    already = " already" if result == data else ""
    click.echo(told if as_json else f"{output}: .version {version}, .target {found}{already}", err=is_piped)
