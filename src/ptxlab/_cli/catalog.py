import json
import sys
from pathlib import Path

import click

from ptxlab import _files
from ptxlab._cli import report
from ptxlab._errors import SetupError

_MOST_SHOWN = 30


@click.command()
@click.option("--toolkit", "names", multiple=True, metavar="RELEASES", help="To probe, with commas between.")
@click.option(
    "--check", "is_checking", is_flag=True, help="Write nothing, and fail on any disagreement or a stale page."
)
@click.option("--assemble", is_flag=True, help="Also assemble every form for real.")
@click.option("--only-new", is_flag=True, help="Probe only the entries that the evidence lacks.")
@click.option(
    "--routes", "target", metavar="TARGET", help="Attest LLVM, and the last toolkit's libNVVM, at this target."
)
@click.option("--page", type=click.Path(path_type=Path), metavar="FILE", help="The generated page.")
@click.option("--json", "as_json", is_flag=True)
def catalog(
    names: tuple[str, ...],
    is_checking: bool,
    assemble: bool,
    only_new: bool,
    target: str | None,
    page: Path | None,
    as_json: bool,
) -> None:
    """Probe every form against real assemblers, and write the evidence that ships with ptxlab."""
    from ptxlab._floors import entries, records, routes, survey
    from ptxlab._floors.page import render
    from ptxlab._toolkit import search

    if not (names or page) or (target and not names):
        raise click.UsageError("give --toolkit" if target else "give --toolkit, or --page")
    problems: list[str] = []

    def settle(path: Path, text: str) -> None:
        if not is_checking:
            _files.write(path, text)
        elif not path.is_file() or path.read_text() != text:
            problems.append(f"{path} is stale")

    with report.errors(as_json):
        toolkits, everything = (
            [*map(search.find, report.split(names))],
            entries.catalog(),
        )
        try:
            for toolkit in toolkits:
                click.echo(f"Probing ptxas {toolkit.release}", err=True)
                known = records.load(toolkit.name) if only_new and toolkit.name in records.names() else None
                record = survey.measure(
                    toolkit, everything, assemble, known if known and known.sha256 == toolkit._sha256 else None
                )
                if not is_checking:
                    record.save()
                problems += [f"ptxas {toolkit.name}: {problem}" for problem in survey.disagreements(record, everything)]
            if target:
                rows = ",\n".join(map(json.dumps, routes.attest(toolkits[-1], target)))
                settle(records.ROUTES, f"[\n{rows}\n]\n")
            if page:
                settle(page, render(everything))
        except OSError as error:
            raise SetupError(f"cannot write {error.filename}: {error.strerror}") from None
        keys = {entry.key for entry in everything}
        problems += [
            f"the evidence of {each.name} is for other entries"
            for each in records.everything()
            if each.profiles.keys() != keys
        ]
    summary = f"{len(everything):,} entries, {len(problems):,} disagreements"
    click.echo(
        json.dumps({"ok": not problems, "problems": problems})
        if as_json
        else "\n".join([*problems[:_MOST_SHOWN], summary])
    )
    sys.exit(bool(problems))
