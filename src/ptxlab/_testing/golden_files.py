"""Where baselines lie, and which test each belongs to."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

GOLDENS = "ptx_goldens"
_LONGEST_NAME = 100


def file_name(text: str) -> str:
    name = quote(text, safe="[]=,+")
    return (
        name
        if len(name) <= _LONGEST_NAME
        else f"{name[: _LONGEST_NAME - 13]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    )


def stem_of(module: Path, test: str) -> Path:
    """The test's baselines are this with `.ptx`, or with `@NAME.ptx`."""
    return module.parent / GOLDENS / module.stem / file_name(test)


def owner_of(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder}/{name.removesuffix('.ptx').partition('@')[0]}"


def is_for_one_lane(path: str) -> bool:
    """A baseline named after a target or a release is used only in the runs that select it."""
    return bool(re.search(r"@[^@/]*(?:sm_\d\d|\d\.\d)[^@/]*\.ptx$", path))


def stored(folders: Iterable[Path]) -> list[tuple[Path, Path]]:
    """Each baseline, with the module that its folder is named after."""
    return [
        (path, folder / f"{path.parent.name}.py")
        for folder in folders
        for path in sorted((folder / GOLDENS).glob("*/*.ptx"))
    ]
