"""Routines: code that is compiled once and called from many functions.

    @routine
    def clear(count: int, address: Value) -> None: ...

The values among a call's arguments, also inside tuples and lists, are passed at run time. All else is fixed while
code is generated, and each such choice is a routine of its own.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, ParamSpec, Protocol, cast

from ptxlab._lanes import control
from ptxlab._lanes.builder import current
from ptxlab._lanes.values import U64, Value, emit

_P = ParamSpec("_P")


class Carried(Protocol):
    """An object that passes into a routine as a few values."""

    def carried(self) -> Sequence[Value]: ...

    def received(self, values: Sequence[Value]) -> Any: ...

    def returned(self) -> None:
        """Runs in the caller, after the call."""


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, tuple | list):
        for item in tree:
            yield from leaves(item)
    else:
        yield tree


def replaced(tree: Any, change: Callable[[Any], Any]) -> Any:
    """The same shape, with each leaf changed."""
    if not isinstance(tree, tuple | list):
        return change(tree)
    items = [replaced(item, change) for item in tree]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def _is_carried(leaf: Any) -> bool:
    return hasattr(type(leaf), "carried")


def _values_of(leaf: Any) -> Sequence[Value]:
    return [leaf] if isinstance(leaf, Value) else cast(Carried, leaf).carried() if _is_carried(leaf) else ()


def _describe(leaf: Any) -> str:
    if values := _values_of(leaf):
        kind = "" if isinstance(leaf, Value) else type(leaf).__name__
        return kind + " ".join(f"{value.type}x{value.lanes}" for value in values)
    return f"{leaf.__module__}.{leaf.__qualname__}" if callable(leaf) else str(leaf)


def _declare(body: Callable[..., None], arguments: Sequence[Any]) -> tuple[str, list[Value]]:
    """Its symbol, and the values to call it with."""
    values = [value for leaf in leaves(arguments) for value in _values_of(leaf)]
    key = repr(replaced((body, arguments), _describe))
    symbol = f"routine_{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def receive(*given: Value) -> None:
        rest = iter(given)

        def rebuild(leaf: Any) -> Any:
            taken = [next(rest) for _ in _values_of(leaf)]
            return taken[0] if isinstance(leaf, Value) else leaf.received(taken) if taken else leaf

        body(*replaced(arguments, rebuild))

    parameters = ", ".join(value.type.ir(value.lanes) for value in values)
    current().declarations[symbol] = f"declare void @{symbol}({parameters}) nounwind"
    current().routines[symbol] = lambda: control.function(receive, values, threaded=False)
    return symbol, values


def routine(body: Callable[_P, None]) -> Callable[_P, None]:
    """Arguments go by position. A function among them must not be a closure, since it is known by its name."""

    @wraps(body)
    def call(*arguments: _P.args, **keywords: _P.kwargs) -> None:
        assert not keywords
        symbol, values = _declare(body, arguments)
        current().lines.append(f"call void @{symbol}({', '.join(value.typed for value in values)})")
        for leaf in leaves(arguments):
            if _is_carried(leaf):
                leaf.returned()

    return call


def address_of(body: Callable[..., None], *arguments: Any) -> Value:
    """Of the routine that such a call would reach."""
    return emit(U64, 1, f"ptrtoint ptr @{_declare(body, arguments)[0]} to i64")
