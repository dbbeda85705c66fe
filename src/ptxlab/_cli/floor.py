import json
import sys
from pathlib import Path

import click

from ptxlab._cli import report


@click.command()
@click.argument("forms", nargs=-1)
@click.option(
    "--audit",
    "table",
    type=click.Path(path_type=Path, readable=False),
    help="Judge a CSV or JSON table of form, PTX version and target.",
)
@click.option("--json", "as_json", is_flag=True)
def floor(forms: tuple[str, ...], table: Path | None, as_json: bool) -> None:
    """Print the lowest PTX version and target that have each of FORMS, with the evidence.

    \b
    Examples:
      ptxlab floor tanh.approx.f32 %clock64 .maxclusterrank
      ptxlab floor --audit floors.csv
    """
    from ptxlab._floors.lookup import Answer

    if bool(forms) == bool(table):
        raise click.UsageError("give either forms or --audit")
    with report.errors(as_json):
        if table:
            sys.exit(_audit(table, as_json))
        answers = [*map(Answer, forms)]
    click.echo(
        json.dumps([each.as_json() for each in answers]) if as_json else "\n".join(each.as_text() for each in answers)
    )


def _audit(table: Path, as_json: bool) -> bool:
    from ptxlab._floors import audit

    rows = audit.read(table)
    findings = [finding for number, row in rows.items() for finding in audit.judge(number, row)]
    if as_json:
        click.echo(json.dumps([finding._asdict() for finding in findings]))
    else:
        for row, form, verdict, message in findings:
            click.echo(report.printable(f"row {row}: {form}: {verdict}: {message}"))
        counts = [
            f"{len({each.row for each in findings if each.verdict == verdict}):,} {verdict}"
            for verdict in ("too high", "too low", "unknown")
        ]
        click.echo(f"Of {len(rows):,} rows: {', '.join(counts)}")
    for note in audit.unaudited(rows):
        click.echo(note, err=True)
    return bool(findings)
