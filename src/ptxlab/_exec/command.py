"""One run of `ptxlab exec`."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ptxlab._device import journal, settings
from ptxlab._engine import gpus
from ptxlab._exec import environment, process
from ptxlab._exec.summary import Summary


def run(command: Sequence[str], options: Mapping[str, str | None], output: int) -> Summary:
    """options: by the names of their variables, less PTXLAB_."""
    chosen = {f"PTXLAB_{name.upper()}": text for name, text in options.items()}
    variables = environment.for_program(os.environ) | {name: text for name, text in chosen.items() if text is not None}
    # A test that starts us is not a test of the command's.
    variables.pop("PYTEST_CURRENT_TEST", None)
    given = settings.read(variables)
    if "race" in given.watched.checks:
        variables |= environment.for_race_check(variables)
    with tempfile.TemporaryDirectory(prefix="ptxlab-", ignore_cleanup_errors=True) as folder:
        Path(folder, f"{os.getpid()}.{journal.JUDGE}").touch()
        ending = process.run(command, variables | {journal.FOLDER_VARIABLE: folder}, output)
        return Summary(given.gpu_names or [gpus.DEFAULT], ending, journal.read(Path(folder)), given.watched.seed)
