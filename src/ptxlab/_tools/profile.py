"""A launch's counts by line of source, for the terminal and as a page."""

import html
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ptxlab import _reading
from ptxlab._engine.program import Program
from ptxlab._tools.native import W
from ptxlab._tools.places import chains_of

_HEADINGS = ("instructions", "lanes", "divergent", "sectors/request", "bank conflicts")
_EXPLANATIONS = (
    "Instructions that warps ran",
    "Active lanes in each, on average",
    "Branches at which a warp parted",
    "Sectors of 32 bytes for each global access of a warp",
    "Extra passes over shared memory",
)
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


Place = tuple[str, int, str]
"""A file and a line, with the text if that is PTX."""
_COUNTS = len(W.Counts._fields_)


def places_of(program: Program) -> list[Place]:
    """For each site. Inlined code from other files counts at the line that calls it."""
    places, ptx = list[Place](), program.source.text.split("\n")
    for bound in program.bounds.values():
        place: Place | None = None
        for (_, _, line), chain in zip(bound.steps, chains_of(bound, program.memory.module.files), strict=True):
            # The compiler's own instructions have the line 0, and go with those before them.
            place = next(((each.file, each.line, "") for each in chain if each.file == chain[-1].file), place)
            places.append(place or (program.source.name, line, ptx[line - 1]))
    return places


def paired(places: Sequence[Place], words: list[int]) -> list[tuple[Place, list[int]]]:
    """Each with its `struct Counts`, if it has run."""
    return [(place, words[at * _COUNTS : (at + 1) * _COUNTS]) for at, place in enumerate(places) if words[at * _COUNTS]]


def summed(counted: Iterable[tuple[Any, list[int]]]) -> list[Row]:
    totals: dict[Place, list[int]] = {}
    for place, numbers in counted:
        totals[place] = [*map(sum, zip(numbers, totals.get(place, [0] * _COUNTS), strict=True))]
    texts = {file: _reading.lines_of(file) for file in {file for file, _, _ in totals}}
    return [
        Row(file, line, (text or "".join(texts[file][line - 1 : line])).rstrip(), *numbers)
        for (file, line, text), numbers in sorted(totals.items())
    ]


def rows(program: Program, counts: Any) -> list[Row]:
    return summed(paired(places_of(program), memoryview(counts).cast("B").cast("Q").tolist())) if counts else []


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


def as_page(kernels: dict[str, list[Row]]) -> str:
    totals = {name: sum(row.instructions for row in found) for name, found in kernels.items() if found}
    names = {name: html.escape(_reading.demangled(name)) for name in sorted(totals, key=lambda name: -totals[name])}
    title = f"Profile of {next(iter(names.values())) if len(names) == 1 else f'{len(names)} kernels'}"
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        f"<p>Warps ran {sum(totals.values()):,} instructions of PTX. Orange marks divergence, bank conflicts, and "
        "requests that take a sector for more than every second lane.</p>",
    ]
    if len(names) > 1:
        parts.append("<table><thead><tr><th>share<th>instructions<th>kernel<tbody>")
        for number, (name, shown) in enumerate(names.items()):
            share = f"{100 * totals[name] / sum(totals.values()):.0f}%"
            cells = f'<td>{share}<td class="share" style="--share: {share}">{totals[name]:,}'
            parts.append(f'<tr>{cells}<td><a href="#kernel{number}">{shown}</a></td></tr>')
        parts.append("</table>")
    for number, (name, shown) in enumerate(names.items()):
        parts += [f'<h1 id="kernel{number}">{shown}</h1>'] * (len(names) > 1) + _tables(kernels[name])
    return "\n".join([*parts, "</html>\n"])


def _tables(found: list[Row]) -> list[str]:
    most, parts = max(row.instructions for row in found), []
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
    return parts
