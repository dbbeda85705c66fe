"""How every command ends after an error. The recorder uses this too, so it needs no library."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ptxlab import _files
from ptxlab._errors import Error, LaunchError, SetupError, UnsupportedError

_DETAILS = ("file", "line", "text", "kernel", "block", "thread", "address", "source_file", "source_line")
_INTERRUPTED = 130


@contextmanager
def errors(as_json: bool, extra: Callable[[], Mapping[str, object]] = dict, on_interrupt: str = "") -> Iterator[None]:
    try:
        yield
    except Error as error:
        if as_json:
            details = {name: getattr(error, name) for name in _DETAILS}
            described = {"type": type(error).__name__, "message": error.message, **details}
            print(json.dumps({"ok": False, "error": described, **extra()}))
        else:
            print(f"{type(error).__name__}: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SetupError | LaunchError | UnsupportedError) else 1)
    except KeyboardInterrupt:
        print(f"Interrupted. {on_interrupt}".rstrip(), file=sys.stderr)
        sys.exit(_INTERRUPTED)


def check_page(path: Path | None) -> None:
    if path:
        _files.check_destination(path, "a page", (".html", ".htm"))


def read_input(path: Path) -> bytes:
    """`-` is standard input."""
    try:
        return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None


def split(values: tuple[str, ...]) -> list[str]:
    """Of an option that may be repeated, and may have commas."""
    return list(dict.fromkeys(name.strip() for names in values for name in names.split(",")))


def printable(text: str) -> str:
    """So that a file's bytes cannot steer the terminal."""
    return "".join(char if char.isprintable() else "\ufffd" for char in text)
