"""Collects the IR text of the function being built. Text is several times faster to make than llvmlite's objects."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

_building = threading.local()


class FunctionCode(NamedTuple):
    """One function."""

    ir: str
    routines: "dict[str, Callable[[], FunctionCode]]"
    """Those that it calls, by their symbols."""
    note: str = ""
    """One line, which is kept with it."""


class Builder:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.routines: dict[str, Callable[[], FunctionCode]] = {}
        self.slots: list[str] = []
        self.lines: list[str] = []
        self.known: dict[str, str] = {}
        """The names of the expressions that were computed on every way to here, oldest first."""
        self.assume: Callable[[Any], None] | None = None
        """Set where code can be abandoned for slower code: it is, unless a truth value holds in every active lane."""
        self._names = 0

    def name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def assign(self, expression: str) -> str:
        """Of an expression that depends on its operands alone, so that equal ones get one name."""
        name = self.known.get(expression)
        if name is None:
            name = self.known[expression] = self.perform(expression)
        return name

    def perform(self, operation: str) -> str:
        name = self.name()
        self.lines.append(f"{name} = {operation}")
        return name

    def forget(self, kept: int) -> None:
        while len(self.known) > kept:
            self.known.popitem()


def current() -> Builder:
    builder: Builder = _building.builder
    return builder


@contextmanager
def building() -> Iterator[Builder]:
    outer, _building.builder = getattr(_building, "builder", None), Builder()
    try:
        yield current()
    finally:
        _building.builder = outer
