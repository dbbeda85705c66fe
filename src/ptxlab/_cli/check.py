import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ptxlab._cli import report

if TYPE_CHECKING:
    from ptxlab._catalog.verdict import Verdict

_MOST_SHOWN, _MOST_HOLDERS = 50, 4


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False, allow_dash=True))
@click.option("--toolkit", metavar="RELEASE", help="Judge as its ptxas would. It need not be installed.")
@click.option("--target", metavar="ARCH", help="As ptxas's -arch.")
@click.option("--relocatable", is_flag=True, help="As ptxas -c: functions may be defined elsewhere.")
@click.option("--json", "as_json", is_flag=True)
@click.option("--github", is_flag=True, help="Print errors as annotations for GitHub Actions.")
def check(
    files: tuple[Path, ...], toolkit: str | None, target: str | None, relocatable: bool, as_json: bool, github: bool
) -> None:
    """Say whether ptxas would take FILES, what their lowest header is, and which lines hold it there."""
    from ptxlab._catalog.verdict import Ceilings, Verdict
    from ptxlab._ptx.target import Target

    if as_json and github:
        raise click.UsageError("give only one of --json and --github")
    with report.errors(as_json):
        ceilings, arch = (
            None if toolkit is None else Ceilings.of(toolkit),
            None if target is None else Target.of(target),
        )
        verdicts = [Verdict(report.read_input(file), str(file), ceilings, arch, relocatable) for file in files]
    if as_json:
        click.echo(json.dumps([*map(_as_json, verdicts)]))
    for verdict in verdicts * (not as_json):
        click.echo(
            "\n".join(_annotations(verdict) if github and verdict.errors else map(report.printable, _as_text(verdict)))
        )
    sys.exit(any(verdict.errors for verdict in verdicts))


def _as_json(verdict: "Verdict") -> dict[str, object]:
    return {
        "file": verdict.name,
        "ok": not verdict.errors,
        **verdict.lowest().as_json(),
        "errors": [problem._asdict() for problem in verdict.errors],
        "held_by": [holder._asdict() for holder in verdict.holders()],
    }


def _as_text(verdict: "Verdict") -> list[str]:
    errors, lowest = verdict.errors, verdict.lowest()
    lines = [f"{verdict.name}:{f'{line}:' * bool(line)} error: {message}" for line, message in errors[:_MOST_SHOWN]]
    outcome = f"{len(errors):,} error{'s' * (len(errors) > 1)}" if errors else "ok"
    target = lowest.sm or " or ".join(map(str, lowest.targets))
    header = (
        f"; lowest .version {lowest.ptx}, .target {target}"
        if lowest.ptx
        else "; no header suits all of its lines" * (not verdict.flaws)
    )
    lines.append(f"{verdict.name}: {outcome}{header}")
    for holds in ("version", "target"):
        holders = [holder for holder in verdict.holders() if holder.holds == holds]
        named = [
            f"{each.feature} (line {each.lines[0]}{f' and {len(each.lines) - 1} more' * (len(each.lines) > 1)})"
            for each in holders
        ]
        more = f", and {len(named) - _MOST_HOLDERS} more" * (len(named) > _MOST_HOLDERS)
        lines += [f"  {holds} held by {', '.join(named[:_MOST_HOLDERS])}{more}"] * bool(named)
    return lines


def _annotations(verdict: "Verdict") -> list[str]:
    def escaped(text: str, special: str = "") -> str:
        return "".join(f"%{ord(char):02X}" if char in "%\r\n" + special else char for char in text)

    place = f"file={escaped(verdict.name, ':,')}"
    return [f"::error {place}{f',line={line}' * bool(line)}::{escaped(message)}" for line, message in verdict.errors]
