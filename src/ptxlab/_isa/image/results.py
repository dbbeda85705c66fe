"""The lanes of a warp may name different images, and then take turns."""

from collections.abc import Sequence

from ptxlab._isa.warp import Warp
from ptxlab._lanes.control import Mutable
from ptxlab._lanes.values import WARP, Mask, Type, Value, constant, select


class Results:
    """Collects what the active lanes find in each turn. Those that have none get zeros."""

    def __init__(self, warp: Warp, type: Type, count: int) -> None:
        self._warp, self._variables = warp, [Mutable.of(constant(type, 0).spread(WARP)) for _ in range(count)]

    def add(self, values: Sequence[Value]) -> None:
        for variable, value in zip(self._variables, values, strict=True):
            variable.set(select(Mask(self._warp.active), value, variable.get()))

    def get(self) -> list[Value]:
        return [variable.get() for variable in self._variables]
