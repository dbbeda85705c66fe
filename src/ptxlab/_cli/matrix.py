import dataclasses
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ptxlab._cli import report

if TYPE_CHECKING:
    from ptxlab._toolkit.matrix import Cell

_WIDEST_ERROR = 26


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False, allow_dash=True))
@click.option("--toolkit", "names", multiple=True, metavar="RELEASES", help="By default, all that are here.")
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="ARCHS",
    help="By default, one of each generation that the file allows.",
)
@click.option(
    "--option",
    "options",
    multiple=True,
    metavar="FLAG",
    help="For the first compiler, such as -DN=4 or -maxrregcount=32.",
)
@click.option("--json", "as_json", is_flag=True)
def matrix(
    file: Path, names: tuple[str, ...], targets: tuple[str, ...], options: tuple[str, ...], as_json: bool
) -> None:
    """Compile a .ptx, .cu or Tile IR FILE with real toolkits, for several targets.

    The status is 1 if any of them refuses the code, and 2 if none could try.
    """
    from ptxlab._ptx.target import Target
    from ptxlab._toolkit import matrix, search

    with report.errors(as_json):
        data, toolkits = report.read_input(file), [*map(search.find, report.split(names))] or search.distinct()
        columns = [str(Target.of(name)) for name in report.split(targets)] or matrix.default_targets(
            data, file.suffix == ".cu"
        )
        cells = matrix.run(file, data, toolkits, columns, options)
    if as_json:
        click.echo(
            json.dumps([cell._asdict() | {"kernels": [*map(dataclasses.asdict, cell.kernels)]} for cell in cells])
        )
    else:
        click.echo(_table(cells, columns))
    statuses = {cell.status for cell in cells}
    sys.exit(1 if matrix.REFUSED in statuses else 0 if matrix.PASSED in statuses else 2)


def _table(cells: "list[Cell]", columns: list[str]) -> str:
    notes = {error: number for number, error in enumerate(dict.fromkeys(cell.error for cell in cells if cell.error), 1)}

    def text(cell: "Cell") -> str:
        if cell.error:
            label = f"{cell.status} [{notes[cell.error]}]"
            start = cell.error if len(cell.error) <= _WIDEST_ERROR else f"{cell.error[:_WIDEST_ERROR]}..."
            return f"{label}: {start}" if cell.status == "refused" else label
        if not cell.kernels:
            return cell.status
        registers, spills, shared = (
            max(getattr(each, name) or 0 for each in cell.kernels) for name in ("registers", "spills", "shared")
        )
        return f"{registers} reg, {spills} spill, {shared} smem"

    rows = [["toolkit", *columns]]
    rows += [
        [cells[start].toolkit, *map(text, cells[start : start + len(columns)])]
        for start in range(0, len(cells), len(columns))
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(map(report.printable, lines + [f"[{number}] {error}" for error, number in notes.items()]))
