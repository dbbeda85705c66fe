"""PTX's instruction types. In a definition every operand is an integer value, and floats are their bits."""

from typing import NamedTuple

from ptxlab._lanes.formats import FORMATS, Format
from ptxlab._lanes.operations import join
from ptxlab._lanes.values import BOOL, Type, Value


class DataType(NamedTuple):
    name: str
    bits: int
    element: str
    length: int = 1
    """Of elements packed side by side."""

    @property
    def is_float(self) -> bool:
        return self.element in FORMATS

    @property
    def format(self) -> Format:
        return FORMATS[self.element]

    @property
    def lanes_type(self) -> Type:
        """How a definition sees it. A b128 comes as a list of two of these."""
        if self.name == "pred":
            return BOOL
        return Type("s" if self.name == f"s{self.bits}" else "u", min(self.bits, 64))

    def unpack(self, value: Value) -> list[Value]:
        """The elements, lowest first."""
        if self.length == 1:
            return [value]
        stride = self.bits // self.length
        element = Type("s" if self.element[0] == "s" else "u", max(stride, 8))
        return [(value >> index * stride & (1 << stride) - 1).to(element) for index in range(self.length)]

    def pack(self, elements: list[Value]) -> Value:
        return join(elements, self.bits // self.length) if self.length > 1 else elements[0]


def _all_types() -> dict[str, DataType]:
    widths = {f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)}
    widths |= {
        "pred": 1,
        "b128": 128,
        "u4": 4,
        "s4": 4,
        "u2": 2,
        "s2": 2,
        "s2f6": 8,
        "b1": 1,
        "b2": 2,
        "b4": 4,
        "ue4m3": 8,
    }
    widths |= {name: format.storage.bits for name, format in FORMATS.items()} | {"e2m1": 4}
    types = [DataType(name, bits, name) for name, bits in widths.items()]
    types += [DataType(f"{name}x{n}", bits * n, name, n) for name, bits in widths.items() for n in (2, 4)]
    return {type.name: type for type in types}


TYPES = _all_types()
