"""Handles are numbers that are never reused, so a stale one is always noticed."""

import itertools
from functools import cached_property
from typing import ClassVar, Self

from ptxlab._device.status import Failure, Status

_FIRST, _STEP = 0x1F00_0000_0000, 16
_numbers = itertools.count(_FIRST + _STEP, _STEP)
OPEN: dict[int, "Handle"] = {}


class Handle:
    invalid: ClassVar[Status] = Status.INVALID_HANDLE

    def __init__(self, owner: "Handle | None" = None) -> None:
        """It lasts no longer than its `owner`, which is a context, and shares that one's sticky error."""
        self.is_open, self._owner = True, owner
        self.owned: dict[Handle, None] = {}
        if owner:
            owner.owned[self] = None

    @cached_property
    def handle(self) -> int:
        """Made when it is asked for. Until then the object is Python's own, and goes when nothing refers to it."""
        number = next(_numbers)
        if self.is_open:
            OPEN[number] = self
        return number

    @property
    def id(self) -> int:
        return (self.handle - _FIRST) // _STEP

    @classmethod
    def find(cls, word: int) -> Self:
        found = OPEN.get(word)
        if not isinstance(found, cls):
            raise Failure(cls.invalid)
        if found._owner:
            found._owner.check()
        return found

    def check(self) -> None:
        """Raises a sticky error, if this kind of object has any."""

    def close(self) -> None:
        self.is_open = False
        OPEN.pop(self.handle, None)
        if self._owner:
            self._owner.owned.pop(self, None)
