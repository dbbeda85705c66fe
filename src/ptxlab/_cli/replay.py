import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ptxlab import _files
from ptxlab._cli import backend_options, report
from ptxlab._cli.progress import LateProgress

if TYPE_CHECKING:
    from ptxlab._conform.replay import ReplayReport

_MOST_LISTED = 50
_FILE = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("file", type=_FILE)
@click.option("--known", "known_file", type=_FILE, metavar="TOML", help="Known differences and approximate operations.")
@click.option("--html", type=_FILE, metavar="FILE", help="Also write the report as one page.")
@backend_options.backend_options
def replay(file: Path, known_file: Path | None, html: Path | None, as_json: bool, **options: Any) -> None:
    """Compare a back end, by default ptxlab, with every output of the recording FILE.

    It fails on a difference that is not listed, and on a listed one that is gone.
    """
    from ptxlab._conform import known, pages
    from ptxlab._conform import replay as replaying
    from ptxlab._conform.recording import Recording

    with report.errors(as_json):
        report.check_page(html)
        spec, chosen = backend_options.read(options)
        listed = known.read(known_file) if known_file else known.KnownList()
        with contextlib.closing(LateProgress("Replaying", "operations")) as progress:
            result = replaying.replay(Recording(file), spec, listed, chosen, progress)
        if html:
            _files.write(html, pages.replay_page(result))
    click.echo(json.dumps(result.as_json()) if as_json else "\n".join(_lines(result)))
    sys.exit(not result.ok)


def _lines(result: "ReplayReport") -> list[str]:
    lines = [f"{result.backend} against {result.recording.origin}, recorded on {result.recording.date}"]
    different = [outcome for outcome in result.outcomes if outcome.verdict == "different"]
    for outcome in different[:_MOST_LISTED]:
        lines.append(click.style(outcome.name, fg="red"))
        lines += [
            f"  {each.title} ({each.values:,}): {each.example}" for each, known in outcome.differences if not known
        ]
    if len(different) > _MOST_LISTED:
        lines.append(f"... and {len(different) - _MOST_LISTED:,} more, which --json and --html list")
    for known in result.stale:
        lines.append(f"{click.style(known.operation, fg='red')} is listed ({known.reason}), but now matches")
    lines += [f"{known.operation} is listed, but is not in this recording" for known in result.unused]
    if result.by_cause:
        lines.append(
            "Values that differ: " + ", ".join(f"{title} {count:,}" for title, count in result.by_cause.items())
        )
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in result.counts.items())
    if result.unrecorded:
        counts += f"; {len(result.unrecorded):,} more have no recorded result"
    return [*lines, f"{'Passed' if result.ok else 'Failed'}: {counts}"]
