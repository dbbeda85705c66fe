"""Outputs that must not be lost."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ptxlab._errors import SetupError


def cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def check_destination(path: Path, what: str, suffixes: tuple[str, ...] = ()) -> None:
    """Before long work, whose result would otherwise be lost, or would replace something else."""
    if (suffixes and path.suffix.lower() not in suffixes) or path.is_dir() or not path.parent.is_dir():
        kind = " or ".join(each for each in suffixes if each != ".htm") + " " * bool(suffixes)
        raise SetupError(f"cannot write {what} to {path}: name a {kind}file in a folder that exists")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """An earlier file stays as it was until the new one is whole."""
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as device:
                yield device
            return
        target = path.resolve()
        partial = target.with_name(f".{os.urandom(6).hex()}.partial")
        try:
            with partial.open("xb") as file:
                yield file
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {cause(error)}") from None


def write(path: Path, data: str | bytes) -> None:
    with replacing(path) as file:
        file.write(data if isinstance(data, bytes) else data.encode(errors="replace"))
