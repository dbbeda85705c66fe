"""Finished work on disk, one JSON line each, so that an interrupted run can resume."""

import json
from pathlib import Path
from typing import Any

from ptxlab._errors import SetupError


class ResumeJournal:
    """Its first line says what the run is. A line that a kill cut short is dropped."""

    def __init__(self, path: Path, run: object) -> None:
        self.path = path
        try:
            *whole, rest = (path.read_bytes() if path.exists() else b"").split(b"\n")
            head = json.dumps(run).encode()
            if whole[:1] != [head] and (whole or not head.startswith(rest)):
                raise ValueError
            self.records: list[Any] = [json.loads(line) for line in whole[1:]]
            with path.open("ab") as file:
                file.truncate(sum(len(line) + 1 for line in whole))
        except ValueError:
            raise SetupError(f"{path} is not from a run like this one ({run}): move it away to start afresh") from None
        except OSError as error:
            raise SetupError(f"cannot use {path}: {error.strerror}") from None
        if not whole:
            self.append(run)

    def append(self, record: object) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(record) + "\n")
