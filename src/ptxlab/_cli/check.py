import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ptxlab._cli import report
from ptxlab._errors import SetupError

if TYPE_CHECKING:
    from ptxlab._floors.verdict import Holder, Verdict

_MOST_SHOWN, _MOST_HOLDERS = 50, 4


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False, allow_dash=True))
@click.option("--toolkit", metavar="RELEASE", help="Judge as its ptxas would. It need not be installed.")
@click.option("--target", "targets", multiple=True, metavar="ARCHS", help="As ptxas's -arch. Each must do.")
@click.option("--relocatable", is_flag=True, help="As ptxas -c: functions may be defined elsewhere.")
@click.option("--json", "as_json", is_flag=True)
@click.option("--github", is_flag=True, help="Print errors as annotations for GitHub Actions.")
def check(
    files: tuple[Path, ...],
    toolkit: str | None,
    targets: tuple[str, ...],
    relocatable: bool,
    as_json: bool,
    github: bool,
) -> None:
    """Say whether ptxas would take FILES, what their lowest header is, and which lines hold it there."""
    from ptxlab._floors.verdict import Ceilings, Verdict
    from ptxlab._ptx.target import Target

    if as_json and github:
        raise click.UsageError("give only one of --json and --github")
    with report.errors(as_json):
        ceilings, archs = None if toolkit is None else Ceilings.of(toolkit), [*map(Target.of, report.split(targets))]
    verdicts = []
    for file in files:
        try:
            verdicts.append(Verdict(_read(file), str(file), ceilings, archs, relocatable))
        except SetupError as error:
            click.echo(report.printable(f"SetupError: {error}"), err=True)
    if as_json:
        click.echo(json.dumps([*map(_as_json, verdicts)]))
    for verdict in [] if as_json else verdicts:
        click.echo(
            "\n".join(_annotations(verdict) if github and verdict.errors else map(report.printable, _as_text(verdict)))
        )
    sys.exit(2 if len(verdicts) < len(files) else any(verdict.errors for verdict in verdicts))


def _read(file: Path) -> bytes:
    if (data := report.read_input(file)).startswith(b"\x7fTileIR") or file.suffix == ".cu":
        raise SetupError(f"{file} is not PTX: `ptxlab matrix` compiles it")
    return data


def _as_json(verdict: "Verdict") -> dict[str, object]:
    return {
        "file": verdict.name,
        "ok": not verdict.errors,
        **verdict.lowest().as_json(),
        "errors": [problem._asdict() for problem in verdict.errors],
        "held_by": [holder._asdict() for holder in verdict.holders()],
    }


def _as_text(verdict: "Verdict") -> list[str]:
    errors, lowest, name = verdict.errors, verdict.lowest(), verdict.name
    lines = [f"{name}{f':{line}' if line else ''}: error: {message}" for line, message in errors[:_MOST_SHOWN]]
    outcome = f"{len(errors):,} errors" if len(errors) > 1 else "1 error" if errors else "ok"
    if lowest.ptx:
        earliest = [str(target) for target, version in lowest.targets.items() if version == lowest.ptx]
        outcome += f"; lowest .version {lowest.ptx}, .target {lowest.sm or ' or '.join(earliest)}"
    elif not verdict.flaws:
        outcome += "; no header suits all of its lines"
    lines.append(f"{name}: {outcome}")
    for holds in ("version", "target"):
        if named := [_holder_as_text(holder) for holder in verdict.holders() if holder.holds == holds]:
            more = f", and {len(named) - _MOST_HOLDERS} more" if len(named) > _MOST_HOLDERS else ""
            lines.append(f"  {holds} held by {', '.join(named[:_MOST_HOLDERS])}{more}")
    return lines


def _holder_as_text(holder: "Holder") -> str:
    first, *others = holder.lines
    return f"{holder.feature} (line {first}{f' and {len(others)} more' if others else ''})"


def _annotations(verdict: "Verdict") -> list[str]:
    def escaped(text: str, special: str = "") -> str:
        return "".join(f"%{ord(char):02X}" if char in "%\r\n" + special else char for char in text)

    place = f"file={escaped(verdict.name, ':,')}"
    return [f"::error {place}{f',line={line}' if line else ''}::{escaped(message)}" for line, message in verdict.errors]
