"""How a Python function becomes a C one. Each parameter's annotation says how its word is read:

    int, I32, U32     an address or a size; an `int`; an `unsigned` or flags
    I64               a signed integer of 64 bits
    Float, Double     a number that is passed by value; these come last
    str               a C string
    a ctypes type     a pointer to one, which is how results are returned
    a class of ours   a handle, looked up by the class's `find`

A null pointer is an invalid value, unless the annotation allows None.
"""

import ctypes
import functools
import os
import re
import typing
from collections.abc import Callable, Iterable
from typing import Annotated, Any, NamedTuple, TypeVar

from ptxlab._device.status import Failure, Status, require
from ptxlab._device.streams import Stream
from ptxlab._driver import threads

I32 = Annotated[int, "i4x"]
U32 = Annotated[int, "I4x"]
I64 = Annotated[int, "q"]
Float = Annotated[float, "f4x"]
Double = Annotated[float, "d"]
Int = ctypes.c_int32
Word = ctypes.c_uint64
_S = TypeVar("_S", bound=type[ctypes.Structure])
_F = TypeVar("_F", bound=Callable[..., int | None])


class Exported(NamedTuple):
    function: Callable[..., int | None]
    without: tuple[str, ...]
    is_synchronous: bool
    needs_init: bool


EXPORTED: dict[str, Exported] = {}
_ASYNC = re.compile(r"\{Async:?(\w*)\}")


def export(
    symbols: str, *, without: str = "", needs_init: bool = True, is_synchronous: bool = False
) -> Callable[[_F], _F]:
    """Implements each of the symbols, and its form for the per-thread stream.

    symbols: `name@12` is for one version of the runtime only. `name{Async}` is two functions: one takes the last
        parameter, a stream, and the other uses the default stream and is synchronous. In `{Async:_v2}`, only the
        second has the suffix.
    without: parameters that these symbols lack. They are read as if they were 0.
    """

    def register(function: _F) -> _F:
        for symbol in symbols.split():
            lacking = tuple(without.split())
            EXPORTED[_ASYNC.sub("Async", symbol)] = Exported(function, lacking, is_synchronous, needs_init)
            if _ASYNC.search(symbol):
                EXPORTED[_ASYNC.sub(r"\1", symbol)] = Exported(function, (*lacking, "stream"), True, needs_init)
        return function

    return register


def joined(function: Callable[..., None], **makers: Callable[..., object]) -> Callable[..., None]:
    """The function, with one parameter replaced by the exported parameters of what makes it."""
    ((made, make),) = makers.items()
    source = vars(make)["__init__"] if isinstance(make, type) else make
    outer, inner = ([each for each in f.__annotations__.items() if each[0] != "return"] for f in (function, source))
    start = [name for name, _ in outer].index(made)
    end = start + len(inner)

    def call(*arguments: object) -> None:
        function(*arguments[:start], make(*arguments[start:end]), *arguments[end:])

    call.__annotations__ = dict(outer[:start] + [(f"{made}_{name}", kind) for name, kind in inner] + outer[start + 1 :])
    return call


def reader(annotation: Any) -> tuple[str, Callable[[int], Any] | None]:
    """A word's format for `struct`, and what turns it into the argument."""
    if annotation in (int, I32, U32, I64, Float, Double):
        return "Q" if annotation is int else annotation.__metadata__[0], None
    if choices := typing.get_args(annotation):
        _, read = reader(choices[0])
        return "Q", lambda word: read(word) if word and read else None
    if annotation is Stream:
        return "Q", threads.find_stream
    if hasattr(annotation, "find") and annotation is not str:
        return getattr(annotation, "word_format", "Q"), annotation.find
    return "Q", string if annotation is str else functools.partial(at, annotation)


def at(kind: Any, address: int) -> Any:
    if not address:
        raise Failure(Status.INVALID_VALUE)
    return kind.from_address(address)


def array(kind: Any, address: int, count: int) -> Any:
    require(0 <= count < 1 << 32)
    return at(kind * count, address) if count else []


def words(address: int, count: int) -> Any:
    return array(ctypes.c_uint64, address, count)


def string(address: int) -> str:
    require(address)
    return os.fsdecode(ctypes.string_at(address))


def object_at(address: int) -> str:
    """The path of the program or library that has this address."""
    found = (ctypes.c_char_p * 4)()
    is_found = ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), found)
    return os.fsdecode(found[0] if is_found and found[0] else "the program")


def write_bytes(address: int, data: bytes) -> None:
    require(address)
    ctypes.memmove(address, data, len(data))


def write_string(address: int, capacity: int, text: str) -> int:
    """Cut to fit. Returns the length that was written."""
    require(address and capacity > 0)
    data = text.encode(errors="replace")[: capacity - 1]
    ctypes.memmove(address, data + b"\0", len(data) + 1)
    return len(data)


def write_list(address: int, count: ctypes.c_uint64, values: Iterable[int]) -> None:
    """With no address, only counts. Otherwise fills `count` places, and lowers it if there are fewer values."""
    values = list(values)
    if address:
        words(address, count.value)[:] = (values + [0] * count.value)[: count.value]
    count.value = min(count.value, len(values)) if address else len(values)


def put(place: Any, value: int) -> None:
    """A result that the caller need not ask for."""
    if place is not None:
        place.value = value


_lasting: dict[str, Any] = {}


def lasting_string(text: str) -> int:
    return ctypes.addressof(_lasting.setdefault(text, ctypes.create_string_buffer(os.fsencode(text))))


def laid_out(cls: _S) -> _S:
    """Gives a structure the fields of its annotations, which mean what those of parameters do."""
    scalars: dict[object, Any] = {int: ctypes.c_uint64, I32: ctypes.c_int32, U32: ctypes.c_uint32}
    fields: list[Any] = [(name, scalars.get(kind, kind)) for name, kind in cls.__annotations__.items()]
    cls._fields_ = fields
    return cls
