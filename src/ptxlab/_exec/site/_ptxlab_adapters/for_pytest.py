"""Fails the test in which a fault or a hazard happened, also in a process that it started.

It reads the journal's files by itself, since this Python may not have ptxlab.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

_FAILING = ("fault", "hazard", "not run")
_MOST_SHOWN = 5
_read: dict[Path, int] = {}
"""The bytes of each file that have been seen."""


def _new_reports() -> list[str]:
    if timeline := sys.modules.get("ptxlab._device.timeline"):
        # What a seed has put off must not fail a later test.
        with timeline.LOCK:
            timeline.TIMELINE.catch_up()
    test, found = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0], []
    for path in Path(os.environ["PTXLAB_JOURNAL"]).glob("*.events"):
        with path.open("rb") as file:
            file.seek(_read.get(path, 0))
            lines = [line for line in file if line.endswith(b"\n")]
        _read[path] = _read.get(path, 0) + sum(map(len, lines))
        found += [f"{kind}: {text}" for kind, text, at in map(json.loads, lines) if kind in _FAILING and at == test]
    return list(dict.fromkeys(found))


def _plugin(pytest: Any) -> object:
    def phase(name: str) -> Any:
        @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
        def watch(self: object, item: Any) -> Generator[None, Any, None]:
            outcome = yield
            if not (reports := _new_reports()):
                return
            if contexts := sys.modules.get("ptxlab._device.contexts"):
                contexts.forget_errors()
            text = "\n".join(f"ptxlab: {report}" for report in reports[:_MOST_SHOWN])
            if outcome.excinfo and not issubclass(outcome.excinfo[0], pytest.skip.Exception):
                item.add_report_section(name, "ptxlab", text)
            else:
                outcome.force_exception(pytest.fail.Exception(text, pytrace=False))

        return watch

    return type("Plugin", (), {f"pytest_runtest_{name}": phase(name) for name in ("setup", "call", "teardown")})()


def pytest_configure(config: Any) -> None:
    config.pluginmanager.register(_plugin(sys.modules["pytest"]), "ptxlab-exec")


def adapt(configuration: Any) -> None:
    if os.environ.get("PTXLAB_JOURNAL"):
        configuration.default_plugins += (__name__,)
