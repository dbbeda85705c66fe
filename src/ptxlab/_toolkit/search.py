"""Finds toolkits: ours, those of the Python environment, and the system's."""

import importlib.util
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ptxlab._errors import SetupError
from ptxlab._ptx.target import Version
from ptxlab._toolkit import wheels
from ptxlab._toolkit.kit import Toolkit


def _candidates() -> Iterator[tuple[Path, str]]:
    for path in sorted(wheels.home().glob("[0-9]*/ptxas/bin/ptxas")):
        yield path, "installed"
    package = importlib.util.find_spec("nvidia")
    for root in (package and package.submodule_search_locations) or ():
        for path in sorted(Path(root).glob("*/bin/ptxas")):
            yield path, "Python environment"
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if folder := os.environ.get(variable):
            yield Path(folder, "bin/ptxas"), variable
    for folder in os.get_exec_path():
        if found := shutil.which("ptxas", path=folder):
            yield Path(found), "PATH"


def available(broken: list[str] | None = None) -> list[Toolkit]:
    """Oldest first. Of those with one name, ours comes first. `broken` is given the complaints about the others."""
    found: dict[Path, Toolkit] = {}
    for path, origin in _candidates():
        if path.is_file() and (path := path.resolve()) not in found:
            try:
                if (toolkit := Toolkit(path, origin)).release:
                    found[path] = toolkit
            except SetupError as error:
                (broken if broken is not None else []).append(str(error))
    return sorted(found.values(), key=lambda toolkit: Version.of(toolkit.name))


def distinct() -> list[Toolkit]:
    """One of each name."""
    toolkits = {toolkit.name: toolkit for toolkit in reversed(available())}
    if not toolkits:
        raise SetupError("there is no toolkit here: run `ptxlab toolkit install 13.0`, or with another release")
    return list(reversed(toolkits.values()))


def find(name: str | os.PathLike[str] | None) -> Toolkit:
    if name is None:
        return distinct()[-1]
    if not isinstance(name, str) or os.sep in name:
        path = Path(name).resolve()
        if not (ptxas := path / "bin/ptxas" if path.is_dir() else path).is_file():
            raise SetupError(f"{name} is neither a ptxas nor a folder with bin/ptxas")
        return Toolkit(ptxas, "given")
    release = ".".join(name.split(".")[:2])
    wheels.parse_release(release)
    if name == release and (ours := wheels.home() / name / "ptxas/bin/ptxas").is_file():
        return Toolkit(ours.resolve(), "installed")
    for toolkit in available():
        if name in (toolkit.name, toolkit.release):
            return toolkit
    raise SetupError(f"toolkit {name} is not here: run `ptxlab toolkit install {release}`")
