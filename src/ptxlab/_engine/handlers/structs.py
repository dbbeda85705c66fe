"""The structs of `state.h`, as generated code sees them."""

import ctypes
from typing import Any

from ptxlab._lanes.memory import Field, element_of, member
from ptxlab._lanes.values import Value


class Struct:
    """`struct.name` is a member. For an array, it is the first element."""

    def __init__(self, layout: Any, address: Value) -> None:
        self._layout, self._address = layout, address

    def __getattr__(self, name: str) -> Field:
        return member(self._layout, self._address, name)

    def inner(self, name: str, index: Value | int = 0) -> "Struct":
        """A member that is a struct, or an array of them."""
        element, offset = element_of(self._layout, name), getattr(self._layout, name).offset
        return Struct(element, self._address + (index * ctypes.sizeof(element) + offset))
