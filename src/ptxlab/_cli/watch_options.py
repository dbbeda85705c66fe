"""The options for checks, which `run` and `exec` share, and what `run` shows of a launch."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ptxlab import _files
from ptxlab._cli import report
from ptxlab._errors import Hazard, SetupError
from ptxlab._tools import reports
from ptxlab._tools import sarif as sarif_log
from ptxlab._tools.settings import Settings

if TYPE_CHECKING:
    from ptxlab._engine.program import Program

_F = TypeVar("_F", bound=Callable[..., None])


def checking(command: _F) -> _F:
    path = click.Path(path_type=Path, readable=False)
    for option in (
        click.option("--sarif", type=path, metavar="FILE", help="Write the hazards as SARIF."),
        click.option("--suppress", type=path, metavar="FILE", help="Hazards to leave out."),
        click.option("--seed", type=int, metavar="N", help="Shuffle lanes, warps, blocks and completions."),
        click.option("--check", "checks", multiple=True, metavar="NAMES", help="Any of race,init,sync,nan."),
    ):
        command = option(command)
    return command


def extents(option: str, text: str) -> list[int]:
    if not re.fullmatch(r"[0-9]{1,12}([,x] ?[0-9]{1,12}){0,2}", text):
        raise SetupError(f"{option} must be one to three whole numbers, such as 16,16, not {text!r}")
    return [int(part) for part in re.split("[,x]", text)]


def _number(what: str, text: str, shape: Sequence[int]) -> int:
    place, (x, y, z) = [*extents("--trace", text), 0, 0][:3], [*shape, 1, 1][:3]
    if place[0] >= x or place[1] >= y or place[2] >= z:
        raise SetupError(f"--trace names the {what} {tuple(place)}, but there are {(x, y, z)}")
    return place[0] + x * (place[1] + y * place[2])


class Sight:
    def __init__(self, is_json: bool) -> None:
        self._is_json = is_json
        self._found: dict[str, list[Any]] = {}
        self._html: Path | None = None
        self._sarif: Path | None = None

    def as_json(self) -> dict[str, list[Any]]:
        return self._found

    def extend(
        self,
        watched: Settings,
        trace: str | None,
        shapes: tuple[Sequence[int], Sequence[int]],
        profile: bool,
        html: Path | None,
        sarif: Path | None,
    ) -> Settings:
        report.check_page(html)
        sarif_log.check_destination(sarif)
        if sarif and not watched.checks:
            raise SetupError("--sarif needs --check")
        self._html, self._sarif = html, sarif
        asked = {"hazards": watched.checks, "trace": trace is not None, "profile": profile or html}
        self._found = {name: [] for name, is_asked in asked.items() if is_asked}
        if trace is not None:
            block, _, thread = trace.rpartition(":")
            traced = _number("block", block or "0", shapes[0]), _number("thread", thread, shapes[1])
            watched = watched._replace(
                traced=traced, write_trace=self._found["trace"].append if self._is_json else _show
            )
        return watched._replace(note=self._note, is_profiled="profile" in self._found)

    def _note(self, hazard: Hazard) -> None:
        self._found["hazards"].append(reports.as_record(hazard, fails=False))
        if not self._is_json:
            print(f"Note: {hazard}", file=sys.stderr)

    @contextlib.contextmanager
    def reporting(self, program: "Program") -> Iterator[None]:
        failure: BaseException | None = None
        try:
            yield
        except Hazard as hazard:
            failure = hazard.__cause__
            self._found["hazards"][:0] = [reports.as_record(each, fails=True) for each in (hazard, *hazard.others)]
            raise
        except BaseException as error:
            failure = error
            raise
        finally:
            if self._sarif:
                failures = [f"{type(failure).__name__}: {failure}"] if failure else []
                sarif_log.write(self._sarif, self._found["hazards"], failures)
            if "profile" in self._found:
                self._profile(program)

    def _profile(self, program: "Program") -> None:
        from ptxlab._tools import profile

        rows = profile.rows(program, getattr(program.watcher, "counts", None))
        self._found["profile"] = [row._asdict() for row in rows]
        for line in () if self._is_json else profile.as_lines(rows):
            _show(line)
        if self._html and rows:
            _files.write(self._html, profile.as_page({program.kernel.name: rows}))


def _show(line: str) -> None:
    print(report.printable(line))
