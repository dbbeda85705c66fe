"""One run of `ptxlab exec`."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ptxlab import _files
from ptxlab._device import journal, settings, sights
from ptxlab._engine import gpus
from ptxlab._exec import environment, process
from ptxlab._exec.summary import Summary
from ptxlab._isa import tables
from ptxlab._validate import fusing


class Outputs(NamedTuple):
    """What is to be seen of the kernels, and the files for that."""

    sights: dict[str, object]
    coverage: Path | None
    profile: Path | None
    launch: Path | None

    def times(self, folder: Path) -> list[dict[str, Any]] | None:
        if not self.sights.get("times"):
            return None
        from ptxlab._exec import profiles

        return profiles.times(folder)

    def write(self, folder: Path) -> dict[str, tuple[int, int]] | None:
        """Returns the lines of each file that ran, and all that have code."""
        if self.profile:
            from ptxlab._exec import profiles

            profiles.write(folder, self.profile)
        if self.launch and (folder / "saved").exists():
            with _files.replacing(self.launch) as target, (folder / "saved").open("rb") as source:
                shutil.copyfileobj(source, target)
        if not self.coverage:
            return None
        from ptxlab._exec import coverage

        _files.write(self.coverage, coverage.as_lcov(found := coverage.read(folder)))
        return {file: each.share for file, each in found.items()}


def run(command: Sequence[str], options: Mapping[str, str | None], output: int, outputs: Outputs) -> Summary:
    """options: by the names of their variables, less PTXLAB_."""
    chosen = {f"PTXLAB_{name.upper()}": text for name, text in options.items()}
    variables = environment.for_program(os.environ) | {name: text for name, text in chosen.items() if text is not None}
    # A test that starts us is not a test of the command's.
    variables.pop("PYTEST_CURRENT_TEST", None)
    if outputs.sights:
        variables[sights.VARIABLE] = json.dumps(json.loads(variables.get(sights.VARIABLE) or "{}") | outputs.sights)
    given, fuses, approximations = settings.read(variables), fusing.is_asked_for(variables), tables.title()
    if chosen_tables := tables.chosen():
        # The command may change its folder.
        variables[tables.VARIABLE] = str(chosen_tables)
    if "race" in given.watched.checks:
        variables |= environment.for_race_check(variables)
    with tempfile.TemporaryDirectory(prefix="ptxlab-", ignore_cleanup_errors=True) as folder:
        Path(folder, f"{os.getpid()}.{journal.JUDGE}").touch()
        ending = process.run(command, variables | {journal.FOLDER_VARIABLE: folder}, output)
        lacks_launch = bool(outputs.launch) and not Path(folder, "saved").exists()
        told, covered = journal.read(Path(folder)), outputs.write(Path(folder))
        times = outputs.times(Path(folder))
    names = given.gpu_names or [gpus.DEFAULT]
    return Summary(names, ending, told, given.watched.seed, covered, lacks_launch, approximations, fuses, times)
