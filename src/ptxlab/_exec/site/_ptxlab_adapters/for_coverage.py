"""Adds the lines of kernels that are written in Python to coverage.py's own data."""

from __future__ import annotations

import ast
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any


def _own_lines(statement: ast.stmt) -> range:
    """Without those of the statements in it."""
    inner = getattr(statement, "body", None)
    return range(
        statement.lineno, max(inner[0].lineno, statement.lineno + 1) if inner else (statement.end_lineno or 0) + 1
    )


def _covered(suite: list[ast.stmt], counts: dict[int, int], is_reached: bool) -> set[int]:
    """A statement that the compiler has folded away counts as run, unless all round it that has code was missed."""
    if not suite:
        return set()
    known = [counts[line] for line in range(suite[0].lineno, (suite[-1].end_lineno or 0) + 1) if line in counts]
    is_reached, found = any(known) if known else is_reached, set[int]()
    for statement in suite:
        own = [counts[line] for line in _own_lines(statement) if line in counts]
        has_run = any(own) if own else is_reached
        found.update(_own_lines(statement) if has_run else ())
        for name in ("body", "orelse"):
            found |= _covered(getattr(statement, name, []), counts, has_run)
    return found


def _lines_run(file: str, counts: dict[int, int]) -> set[int]:
    found = set()
    for node in ast.walk(ast.parse(Path(file).read_bytes())):
        if isinstance(node, ast.FunctionDef):
            inner = {
                line
                for each in ast.walk(node)
                if each is not node and isinstance(each, ast.FunctionDef)
                for line in range(each.lineno, (each.end_lineno or 0) + 1)
            }
            own = {line: n for line, n in counts.items() if node.lineno <= line <= (node.end_lineno or 0)}
            own = {line: n for line, n in own.items() if line not in inner}
            found |= _covered(node.body, own, True) - inner if any(own.values()) else set()
    return found


def _add_kernels(coverage: Any, data: Any) -> None:
    if "ptxlab._device.sights" not in sys.modules:
        return
    counted = importlib.import_module("ptxlab._exec.coverage").read(Path(os.environ["PTXLAB_JOURNAL"]), os.getpid())
    measured = {os.path.realpath(each): each for each in data.measured_files()}
    for file, own in counted.items():
        if not file.endswith(".py") or not (name := measured.get(os.path.realpath(file))):
            continue
        lines = _lines_run(file, own.lines)
        if data.has_arcs():
            possible = importlib.import_module("coverage.python").PythonFileReporter(file, coverage).arcs()
            data.add_arcs(
                {name: [arc for arc in possible if max(arc) > 0 and all(end < 0 or end in lines for end in arc)]}
            )
        else:
            data.add_lines({name: lines})


def adapt(control: Any) -> None:
    if not os.environ.get("PTXLAB_JOURNAL"):
        return
    start, get_data = control.Coverage.start, control.Coverage.get_data

    def start_counting(self: Any) -> None:
        asked = json.loads(os.environ.get("PTXLAB_SIGHTS") or "{}")
        os.environ["PTXLAB_SIGHTS"] = json.dumps({**asked, "coverage": True})
        self._has_new_kernels = True
        start(self)

    def with_kernels(self: Any) -> Any:
        data = get_data(self)
        if getattr(self, "_has_new_kernels", False):
            self._has_new_kernels = self._started
            _add_kernels(self, data)
        return data

    control.Coverage.start, control.Coverage.get_data = start_counting, with_kernels
