"""A launch's counts by line of source, for the terminal and as a page."""

import html
from pathlib import Path
from typing import NamedTuple

from ptxlab._engine.program import Program
from ptxlab._tools.watcher import Watcher

_HEADINGS = ("instructions", "lanes", "divergent", "sectors/request", "bank conflicts")
_EXPLANATIONS = (
    "Instructions that warps ran",
    "Active lanes in each, on average",
    "Branches at which a warp parted",
    "Sectors of 32 bytes for each global access of a warp",
    "Extra passes over shared memory",
)
_LARGEST_SOURCE = 1 << 24
_STYLE = """
:root { color-scheme: light dark; font: 14px system-ui, sans-serif }
body { margin: 2em } h1 { font-size: 1.3em; overflow-wrap: anywhere } h2 { font-size: 1em; margin-top: 2em }
table { border-collapse: collapse; width: 100% } tbody tr:hover { background: #8882 }
th { position: sticky; top: 0; background: Canvas; border-bottom: 1px solid #888; font-weight: 600 }
th, td { padding: 1px 10px; text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
th:last-child, td:last-child { text-align: left; width: 100% }
td:last-child { white-space: pre-wrap; font-family: ui-monospace, monospace; tab-size: 4 }
td:first-child { color: #888 } .costly { background: #e8590c44 }
.share { background: linear-gradient(to left, #339af066 var(--share), transparent var(--share)) }
"""


class Row(NamedTuple):
    file: str
    line: int
    text: str
    instructions: int
    thread_instructions: int
    divergent_branches: int
    global_requests: int
    sectors: int
    shared_requests: int
    bank_conflicts: int

    def cells(self) -> list[str]:
        return [
            f"{self.instructions:,}",
            f"{self.thread_instructions / self.instructions:.1f}",
            f"{self.divergent_branches:,}" if self.divergent_branches else "",
            f"{self.sectors / self.global_requests:.1f}" if self.global_requests else "",
            f"{self.bank_conflicts:,}" if self.shared_requests else "",
        ]


def _lines_of(file: str) -> list[str]:
    try:
        is_source = Path(file).is_file() and Path(file).stat().st_size < _LARGEST_SOURCE
        return Path(file).read_text(errors="replace").split("\n") if is_source else []
    except (OSError, ValueError):
        return []


def rows(program: Program) -> list[Row]:
    """Of the latest launch. Inlined code from other files counts at the line that calls it."""
    watcher, files = program.watcher, program.memory.module.files
    assert isinstance(watcher, Watcher)
    totals: dict[tuple[str, int], list[int]] = {}
    place: tuple[str, int] | None = None
    for known, counts in zip(watcher.known, watcher.counts or (), strict=False):
        if counts.warps:
            line, locations = program.describe(program.address_of(known.record))
            chain = [(files[each.file], each.line) for each in locations if each.line and each.file in files]
            # The compiler's own instructions have the line 0, and go with those before them.
            usual = place if locations and place else (program.source.name, line)
            place = next((each for each in chain if each[0] == chain[-1][0]), usual)
            numbers = [getattr(counts, name) for name, _ in counts._fields_]
            totals[place] = [*map(sum, zip(numbers, totals.get(place, [0] * len(numbers)), strict=True))]
    texts = {file: _lines_of(file) for file in {file for file, _ in totals}}
    texts[program.source.name] = program.source.text.split("\n")
    return [
        Row(file, line, "".join(texts[file][line - 1 : line]).rstrip(), *numbers)
        for (file, line), numbers in sorted(totals.items())
    ]


def _by_file(found: list[Row]) -> dict[str, list[Row]]:
    return {file: [row for row in found if row.file == file] for file in dict.fromkeys(row.file for row in found)}


def as_lines(found: list[Row]) -> list[str]:
    lines = []
    for file, own in _by_file(found).items():
        table = [["line", *_HEADINGS], *([str(row.line), *row.cells()] for row in own)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells, text in zip(table, [file, *(row.text.strip().expandtabs(1) for row in own)], strict=True):
            lines.append("  ".join([*map(str.rjust, cells, widths), text]))
    return lines


def as_page(found: list[Row], kernel: str) -> str:
    most, total = max(row.instructions for row in found), sum(row.instructions for row in found)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>Profile of {html.escape(kernel)}</title><style>{_STYLE}</style>",
        f"<h1>Profile of {html.escape(kernel)}</h1>",
        f"<p>Warps ran {total:,} instructions of PTX. Orange marks divergence, bank conflicts, and requests that "
        "take a sector for more than every second lane.</p>",
    ]
    headings = "".join(f'<th title="{why}">{name}' for name, why in zip(_HEADINGS, _EXPLANATIONS, strict=True))
    for file, own in _by_file(found).items():
        parts.append(f"<h2>{html.escape(file)}</h2><table><thead><tr><th>line{headings}<th>source<tbody>")
        for row in own:
            count, lanes, *rest = row.cells()
            flags = row.divergent_branches, row.sectors > 16 * row.global_requests, row.bank_conflicts
            costs = "".join(
                f"<td{' class=costly' if flag else ''}>{cell}" for cell, flag in zip(rest, flags, strict=True)
            )
            share = f'<td class="share" style="--share: {100 * row.instructions / most:.0f}%">{count}'
            parts.append(f"<tr><td>{row.line}{share}<td>{lanes}{costs}<td>{html.escape(row.text)}</td></tr>")
        parts.append("</table>")
    return "\n".join([*parts, "</html>\n"])
