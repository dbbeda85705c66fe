"""Every error that ptxlab raises."""

import sys
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from ptxlab import _reading

_MOST_SHOWN = 9


def _called_from(place: str) -> str:
    file, _, line = place.rpartition(":")
    return f"  called from {_reading.quoted(file, int(line))}"


class Error(Exception):
    """The base of all errors. An attribute is None where it does not apply."""

    __module__ = "ptxlab"

    file: str | None = None
    line: int | None = None
    """The line of PTX, counted from 1."""
    text: str | None = None
    """That line's text."""
    kernel: str | None = None
    block: tuple[int, int, int] | None = None
    thread: tuple[int, int, int] | None = None
    address: int | None = None
    source_file: str | None = None
    """With `source_line`, the place in the CUDA source that `.loc` names."""
    source_line: int | None = None
    _callers: tuple[str, ...] = ()
    _fault: int | None = None

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "ptxlab"

    @property
    def message(self) -> str:
        """What went wrong, without the place."""
        return super().__str__()

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.file, self.line) if part is not None)
        lines = [f"{place} {self.message}".lstrip()]
        if self.text:
            lines.append(f"    {self.text}")
        if self.kernel is not None:
            who = [("kernel", _reading.demangled(self.kernel)), ("block", self.block), ("thread", self.thread)]
            lines.append("  in " + ", ".join(f"{label} {value}" for label, value in who if value is not None))
        if self.source_file is not None:
            lines.append(f"  from {_reading.quoted(self.source_file, self.source_line)}")
        lines += [_called_from(caller) for caller in self._callers]
        return "\n".join(lines)


class ParseError(Error):
    """The text is not PTX, or the CUDA source does not compile."""


class ValidationError(Error):
    """The PTX is well formed, but breaks a rule of the language or of its own header."""


class UnsupportedError(Error):
    """ptxlab does not implement this, or it lies beyond a stated limit."""


class SetupError(Error):
    """A file, a tool or an option is missing or wrong."""


class LaunchError(Error):
    """The kernel's name, its arguments or the launch's shape is wrong."""


class MemoryFault(Error):
    """An access was out of bounds, misaligned or to read-only memory, or the stack overflowed."""


class Deadlock(Error):
    """Every thread left in a block waits for something that cannot happen."""


class Trap(Error):
    """The kernel ran `trap`, failed an `assert`, or did what a GPU traps on."""


class Timeout(Error):
    """The launch ran for longer than `timeout`."""


class Access(NamedTuple):
    """One side of a hazard. The fields are those of an error. An operation has only `text` and the host's line."""

    role: str
    """Such as `write`, `asynchronous read` or `use`."""
    file: str | None
    line: int | None
    text: str | None
    block: tuple[int, int, int] | None
    thread: tuple[int, int, int] | None
    source_file: str | None
    source_line: int | None
    callers: tuple[str, ...]
    """The places into which it was inlined."""

    @staticmethod
    def _of(role: str, error: Error) -> "Access":
        place = error.file, error.line, error.text
        return Access(role, *place, error.block, error.thread, error.source_file, error.source_line, error._callers)

    def __str__(self) -> str:
        lines = [
            f"  the {self.role}: {self.file}:{self.line}, block {self.block}, thread {self.thread}",
            f"    {self.text}",
        ]
        if self.file is None:
            lines = [f"  the {self.role}: {self.text}"]
        if self.source_file is not None:
            lines.append(f"  from {_reading.quoted(self.source_file, self.source_line)}")
        return "\n".join(lines + [_called_from(caller) for caller in self.callers])


class Hazard(Error):
    """A check found a race, an uninitialised value in use, or misused synchronisation."""

    kind: str = ""
    """The name of a check, or of a kind of note."""
    accesses: tuple[Access, ...] = ()
    """This one, and then the other side if there is one."""
    variable: str | None = None
    count: int = 1
    others: "tuple[Hazard, ...]" = ()
    """The rest that the same launch had."""
    _key: object = None
    _names: tuple[str, ...] = ()
    """What a suppression can match."""

    def _places(self) -> tuple[str, ...]:
        source = [] if self.source_file is None else [f"{self.source_file}:{self.source_line}"]
        return (f"{self.file}:{self.line}", *source, *self._callers)

    def _alone(self) -> str:
        parts = [super().__str__(), *self.accesses[1:]] if self.file else [self.message, *self.accesses]
        text = "\n".join(map(str, parts))
        return f"{text}\n  seen {self.count:,} times" if self.count > 1 else text

    def _briefly(self) -> str:
        """One line, at the place in the source if that is known, and without advice."""
        place = self._places()[0 if self.source_file is None else 1]
        return f"{place}: {self.message.partition('; ')[0]}"

    def __str__(self) -> str:
        parts = [self._alone(), *(f"Hazard: {each}" for each in self.others[:_MOST_SHOWN])]
        if len(self.others) > _MOST_SHOWN:
            parts.append(f"and {len(self.others) - _MOST_SHOWN:,} more hazards")
        if self.__cause__:
            parts.append(f"and then {type(self.__cause__).__name__}: {self.__cause__}")
        return "\n".join(parts)


class HazardWarning(UserWarning):
    """A race that does not fail a run by default. Its argument is the `Hazard`."""

    __module__ = "ptxlab"


class InvalidPtxWarning(UserWarning):
    """ptxas would refuse a module that was loaded without `strict`. Its argument is the `ValidationError`."""

    __module__ = "ptxlab"

    def __str__(self) -> str:
        return f"ptxas would refuse this, so no GPU would load it: {self.args[0]}"


def warn_caller(warning: Warning) -> None:
    """At the line that called ptxlab."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("ptxlab."):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing."""
    import difflib

    close = difflib.get_close_matches(word[:200], list(choices), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""
