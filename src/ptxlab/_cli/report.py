"""How every command ends after an error. The recorder uses this too, so it needs no library."""

import errno
import io
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ptxlab import _files
from ptxlab._errors import Error, LaunchError, SetupError, UnsupportedError

_DETAILS = ("file", "line", "text", "kernel", "block", "thread", "address", "source_file", "source_line")
_INTERRUPTED = 130


def _of_the_system(error: OSError) -> SetupError:
    try:
        os.getcwd()
    except FileNotFoundError:
        if isinstance(error, FileNotFoundError) and not os.path.isabs(error.filename or ""):
            return SetupError("the working folder has been deleted")
    if error.filename is None and error.errno in (errno.EBADF, errno.EPIPE, errno.ENOSPC):
        return SetupError(f"cannot write the output: {_files.cause(error)}")
    return SetupError(f"{error.filename}: {_files.cause(error)}" if error.filename else _files.cause(error))


@contextmanager
def whole_output() -> Iterator[None]:
    """Round all of a command. What cannot be written must not pass for a verdict on the user's code."""
    if sys.stdout is None:
        # It was closed. Writes to this fail as they would to that.
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    try:
        try:
            yield
        finally:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
    except OSError as error:
        # Python would try again as it exits.
        sys.stdout = io.StringIO()
        with suppress(OSError):
            print(f"SetupError: {_of_the_system(error)}", file=sys.stderr)
        sys.exit(2)


@contextmanager
def errors(as_json: bool, extra: Callable[[], Mapping[str, object]] = dict, on_interrupt: str = "") -> Iterator[None]:
    try:
        try:
            yield
        except OSError as error:
            raise _of_the_system(error) from None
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
    if str(path) == "-" and sys.stdin is None:
        raise SetupError("standard input is closed")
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
