"""An operand as the rules see it: with its types, and without its register's number or its constant's value."""

import functools
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Typed:
    """Made by `typed`, which gives equal operands one object. Verdicts are remembered by identity, which is fast."""

    what: str
    """`register`, `integer`, `real`, `special`, `symbol`, `image`, `sink`, `label`, `table` or `site`.
    Or, with items: `address` (a base and any coordinates), `vector` or `pair`."""
    type: str = ""
    """Of a register or a constant. A symbol's space, which for a function is `code`."""
    note: str = ""
    """A register's selector, the name of a special register or an image, or a symbol's `Placed.role`."""
    mark: str = ""
    """`!` or `-` before it, `+` for an offset after it, or `[` for an index."""
    items: "tuple[Typed, ...]" = ()
    holds: str = ""
    """The type with which a symbol was declared."""
    is_component: bool = False
    """Of a vector register, as in `v.x`."""
    value: float | None = None
    """Of a constant, in the few instructions that do not take every value."""

    @functools.cache  # noqa: B019 - `typed` keeps it alive anyway
    def but(self, **changes: Any) -> "Typed":
        return replace(self, **changes)


typed = functools.cache(Typed)
