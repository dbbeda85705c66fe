"""The structs of `state.h`, as generated code sees them."""

import ctypes
import functools
from typing import Any

from ptxlab._lanes.memory import Field
from ptxlab._lanes.values import S32, U8, U32, U64, Value

_TYPES = {ctypes.c_uint32: U32, ctypes.c_int32: S32, ctypes.c_uint64: U64, ctypes.c_char: U8}


@functools.cache
def _member(layout: Any, name: str) -> tuple[Any, int]:
    """Its type, or that of its elements, and its offset."""
    element = dict(layout._fields_)[name]
    return element._type_ if issubclass(element, ctypes.Array) else element, getattr(layout, name).offset


class Struct:
    """`struct.name` is a member. For an array, it is the first element."""

    def __init__(self, layout: Any, address: Value) -> None:
        self._layout, self._address = layout, address

    def __getattr__(self, name: str) -> Field:
        element, offset = _member(self._layout, name)
        return Field(self._address + offset, _TYPES[element])

    def inner(self, name: str, index: Value | int = 0) -> "Struct":
        """A member that is a struct, or an array of them."""
        element, offset = _member(self._layout, name)
        return Struct(element, self._address + (index * ctypes.sizeof(element) + offset))
