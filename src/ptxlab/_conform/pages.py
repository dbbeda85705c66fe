"""Self-contained HTML, with no script and nothing fetched. All text from outside goes through `escape`."""

import math
from collections.abc import Iterable, Sequence
from html import escape

from ptxlab._conform.bounds.sweep import SweepResult
from ptxlab._conform.replay import ReplayReport

_STYLE = """
:root { color-scheme: light dark; --bad: light-dark(#b3261e, #ff8a80); --good: light-dark(#1b6e2d, #7fd68f); }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 78rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; margin: .5rem 0 1.5rem; }
th, td { text-align: left; vertical-align: top; padding: .3rem 1rem .3rem 0; border-bottom: 1px solid #8884; }
td { font: 13px/1.45 ui-monospace, monospace; overflow-wrap: anywhere; }
td:not(:last-child) { overflow-wrap: normal; }
summary { cursor: pointer; font-weight: 600; margin: .8rem 0; }
figure { display: inline-block; margin: 0 1rem 1.5rem 0; width: 23rem; vertical-align: top; font-size: 13px; }
svg text { font-size: 11px; fill: currentColor; }
.bad { color: var(--bad); } .good { color: var(--good); }
"""
_WIDTH, _HEIGHT, _LEFT, _TOP = 320, 110, 40, 8


def _page(title: str, ok: bool, body: Iterable[str]) -> str:
    verdict = '<span class="good">passed</span>' if ok else '<span class="bad">failed</span>'
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    heading = f"<h1>{escape(title)}: {verdict}</h1>"
    return "\n".join(['<!doctype html><html lang="en">', head, f"<style>{_STYLE}</style>", heading, *body, "</html>\n"])


def _section(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]], is_open: bool = True) -> str:
    if not rows:
        return ""
    head = "".join(f"<th>{heading}" for heading in headings)
    body = "\n".join("<tr>" + "".join(f"<td>{escape(str(cell))}" for cell in row) for row in rows)
    summary = f"<summary>{title} ({len(rows):,})</summary>"
    return f"<details{' open' if is_open else ''}>{summary}<table><tr>{head}\n{body}</table></details>"


def replay_page(report: ReplayReport) -> str:
    recording = report.recording
    found = [(outcome.name, each, known) for outcome in report.outcomes for each, known in outcome.differences]
    unlisted = [(name, each.title, each.values, each.example) for name, each, known in found if not known]
    listed = [(name, each.title, each.values, known.reason, each.example) for name, each, known in found if known]
    agreeing = [(outcome.name, outcome.verdict) for outcome in report.outcomes if not outcome.differences]
    unrecorded = [(entry.name, entry.status, entry.note) for entry in report.unrecorded]
    entry_headings = ("Operation", "Cause", "Reason")
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in report.counts.items())
    body = [
        f"<p>{escape(f'{report.backend} against {recording.origin}, recorded on {recording.date}.')}",
        f"<p>Of {len(report.outcomes):,} operations: {counts}.",
        _section("Causes", ("Cause", "Values"), list(report.by_cause.items())),
        _section("Differences that are not listed", ("Operation", "Cause", "Values", "Example"), unlisted),
        _section("Listed, but now matching", entry_headings, [(a, b or "any", c) for a, b, c in report.stale]),
        _section("Known differences", ("Operation", "Cause", "Values", "Reason", "Example"), listed, False),
        _section(
            "Listed, but not in this recording",
            entry_headings,
            [(a, b or "any", c) for a, b, c in report.unused],
            False,
        ),
        _section("No result was recorded", ("Operation", "Status", "Note"), unrecorded, False),
        _section("Operations that agree", ("Operation", "Verdict"), agreeing, False),
    ]
    return _page("Replay", report.ok, body)


def bounds_page(findings: Sequence[SweepResult], backend: str) -> str:
    introduction = (
        f"<p>{escape(backend)}. Each dot is the worst error among neighbouring inputs, by the first operand: "
    )
    introduction += "filled if that is positive, hollow if negative. The dashed line is the bound."
    ordered = sorted(findings, key=lambda finding: not finding.violations)
    return _page("Error bounds", not any(each.violations for each in findings), [introduction, *map(_plot, ordered)])


def _plot(finding: SweepResult) -> str:
    points = [(math.log2(abs(x)), x > 0, error) for x, error in finding.points if 0 < abs(x) < math.inf]
    low, high = (
        round(pick((point[0] for point in points), default=0)) + margin for pick, margin in ((min, -1), (max, 1))
    )
    top = 1.1 * max([finding.bound, *(error for _, _, error in points if error < math.inf)])

    def height(error: float) -> str:
        return f"{_TOP + _HEIGHT * (1 - min(error / top, 1)):.1f}"

    dots = "".join(
        f'<circle cx="{_LEFT + _WIDTH * (x - low) / (high - low):.1f}" cy="{height(error)}" r="1.8"'
        + (' fill="none"/>' if not is_positive else "/>")
        for x, is_positive, error in points
    )
    bottom, bound = _TOP + _HEIGHT, height(finding.bound)
    return f"""<figure><figcaption><b class="{"bad" if finding.violations else ""}">{escape(finding.title)}</b><br>
{escape(finding.summary)}</figcaption><svg viewBox="0 0 {_LEFT + _WIDTH + 4} {bottom + 18}" role="img">
<path d="M{_LEFT} {_TOP}V{bottom}h{_WIDTH}" fill="none" stroke="#888"/>
<path d="M{_LEFT} {bound}h{_WIDTH}" stroke="#d33" stroke-dasharray="4 3"/>
<text x="{_LEFT - 4}" y="{bound}" dy="4" text-anchor="end">bound</text>
<text x="{_LEFT - 4}" y="{bottom}" text-anchor="end">0</text>
<text x="{_LEFT}" y="{bottom + 14}">2^{low}</text>
<text x="{_LEFT + _WIDTH}" y="{bottom + 14}" text-anchor="end">2^{high}</text>
<text x="{_LEFT + _WIDTH / 2}" y="{bottom + 14}" text-anchor="middle">magnitude of the input</text>
<g fill="#3b7ddd" stroke="#3b7ddd" stroke-width=".6">{dots}</g></svg></figure>"""
