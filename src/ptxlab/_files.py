"""Text that people have saved, and outputs that must not be lost."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ptxlab._errors import SetupError


def text_of(data: bytes) -> str:
    """By its byte order mark, or else as UTF-8, or else as Windows' Latin-1."""
    # Nearly all PTX is this, and the import takes longer than a first launch.
    if data.isascii():
        return data.decode()
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""


def cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def check_destination(path: Path, what: str) -> None:
    """Before long work, whose result would otherwise be lost."""
    if path.is_dir() or not path.parent.is_dir():
        raise SetupError(f"cannot write {what} to {path}: name a file in a folder that exists")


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
