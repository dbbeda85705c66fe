"""C's types and values, as the debugger computes with them and shows them."""

import functools
import math
import struct
from collections.abc import Callable
from typing import NamedTuple

from ptxlab import _reading
from ptxlab._tools.debugging import dwarf
from ptxlab._tools.debugging.dwarf import ByteReader, DebugEntry
from ptxlab._tools.numbers import floats_in

_ENCODINGS = {2: "bool", 4: "float", 5: "int", 6: "int"}
_SPACES = {4: "const", 6: "local", 8: "shared"}
_HALVES = {"__half": "f16", "half": "f16", "float16": "f16", "__nv_bfloat16": "bf16"}
_SHOWN = 32


class DebugError(Exception):
    """What was asked cannot be done. The user is told, and the program stays where it is."""


class Member(NamedTuple):
    offset: int
    type: "CType"
    bits: tuple[int, int] | None = None
    """Of a bit field: its lowest, and how many."""


class CType(NamedTuple):
    kind: str
    """`int`, `unsigned`, `bool`, `float`, `pointer`, `reference`, `array`, `struct` or `void`."""
    name: str
    size: int
    target: Callable[[], "CType"] | None = None
    """Types can contain themselves, so this is worked out when it is needed, as the members are."""
    members: Callable[[], dict[str, Member]] = dict
    names: dict[int, str] | None = None
    """Of an enumeration's values."""
    space: str = ""
    """Of a pointer that is not generic."""

    @property
    def element(self) -> "CType":
        if not self.target:
            raise DebugError(f"a {self.name} is neither a pointer nor an array")
        return self.target()

    def pointer(self) -> "CType":
        return CType("pointer", f"{self.name} *", 8, lambda: self)

    def array(self, count: int) -> "CType":
        stem, bracket, rest = self.name.partition("[")
        return CType("array", f"{stem}[{count}]{bracket}{rest}", count * self.size, lambda: self)


VOID, BOOL, DOUBLE = CType("void", "void", 1), CType("bool", "bool", 1), CType("float", "double", 8)
INT, LONG, FLOAT = CType("int", "int", 4), CType("int", "long", 8), CType("float", "float", 4)
_SIZES = {"char": 1, "short": 2, "int": 4, "long": 8, "long long": 8}
NAMED_TYPES = {name: CType("int", name, size) for name, size in _SIZES.items()}
NAMED_TYPES |= {f"unsigned {name}": CType("unsigned", f"unsigned {name}", size) for name, size in _SIZES.items()}
NAMED_TYPES |= {"unsigned": NAMED_TYPES["unsigned int"], "float": FLOAT, "double": DOUBLE, "bool": BOOL}
NAMED_TYPES |= {name: CType("float", name, 2) for name in _HALVES}
NAMED_TYPES |= {f"int{8 * size}_t": NAMED_TYPES[name] for name, size in _SIZES.items()}
NAMED_TYPES |= {f"uint{8 * size}_t": NAMED_TYPES[f"unsigned {name}"] for name, size in _SIZES.items()}
NAMED_TYPES |= {"size_t": NAMED_TYPES["unsigned long"], "uint": NAMED_TYPES["unsigned"]}


def vector_of(name: str, count: int) -> CType:
    element = NAMED_TYPES[name]
    members = {axis: Member(at * element.size, element) for at, axis in enumerate("xyzw"[:count])}
    return CType("struct", f"{name}{count}", count * element.size, members=lambda: members)


_VECTORS = (vector_of(name, count) for name in ("int", "uint", "half", "float", "double") for count in (2, 3, 4))
NAMED_TYPES |= {each.name: each for each in _VECTORS}


def _members(entry: DebugEntry) -> dict[str, Member]:
    found: dict[str, Member] = {}
    for child in entry.children:
        at = child.get(dwarf.MEMBER_AT, 0 if entry.tag == dwarf.UNION else None)
        if child.tag not in (dwarf.MEMBER, dwarf.INHERITANCE) or at is None:
            continue
        offset, type = at if isinstance(at, int) else ByteReader(at, 1).varying(), type_of(child.type)
        if child.tag == dwarf.INHERITANCE or not child.get(dwarf.NAME):
            found |= {name: each._replace(offset=offset + each.offset) for name, each in type.members().items()}
            continue
        # DWARF counts from the highest bit.
        count = child.get(dwarf.BIT_SIZE)
        bits = (8 * type.size - child.get(dwarf.BIT_OFFSET, 0) - count, count) if count else None
        found[child.get(dwarf.NAME)] = Member(offset, type, bits)
    return found


@functools.cache
def type_of(entry: DebugEntry | None) -> CType:
    if not entry:
        return VOID
    name, size = entry.get(dwarf.NAME, ""), entry.get(dwarf.SIZE, 0)
    if name in _HALVES:
        return NAMED_TYPES[name]
    if entry.tag == dwarf.BASE:
        return CType(_ENCODINGS.get(entry.get(dwarf.ENCODING), "unsigned"), name, size)
    if entry.tag in (dwarf.POINTER, dwarf.REFERENCE, dwarf.MOVED_REFERENCE):
        kind, space = "pointer" if entry.tag == dwarf.POINTER else "reference", entry.get(dwarf.ADDRESS_CLASS)
        return type_of(entry.type).pointer()._replace(kind=kind, space=_SPACES.get(space, ""))
    if entry.tag == dwarf.ARRAY:
        counts = [each.get(dwarf.COUNT, each.get(dwarf.UPPER_BOUND, -1) + 1) for each in entry.children]
        return functools.reduce(CType.array, reversed(counts), type_of(entry.type))
    if entry.tag in (dwarf.STRUCTURE, dwarf.CLASS, dwarf.UNION):
        return CType("struct", name or "struct", size, members=functools.partial(_members, entry))
    if entry.tag == dwarf.ENUMERATION:
        names = {each.get(dwarf.VALUE): _reading.demangled(each.get(dwarf.NAME, "")) for each in entry.children}
        return CType("int", name, size, names=names)
    return type_of(entry.type)._replace(name=name) if name else type_of(entry.type)


class CValue(NamedTuple):
    type: CType
    read: Callable[[int, int], bytes]
    """Some of its bytes, by their offset and their number."""
    address: int | None = None
    """A generic one, if it is in memory."""

    @classmethod
    def of_bytes(cls, type: CType, data: bytes) -> "CValue":
        def read(offset: int, size: int) -> bytes:
            if not 0 <= offset <= type.size - size:
                raise DebugError(f"that lies outside the {type.name}")
            return data.ljust(type.size, b"\0")[offset : offset + size]

        return cls(type, read)

    @classmethod
    def of(cls, type: CType, number: float) -> "CValue":
        if type.kind == "float":
            return cls.of_bytes(DOUBLE, struct.pack("d", number))
        if not math.isfinite(number):
            raise DebugError(f"{number} is no {type.name}")
        return cls.of_bytes(type, (int(number) % (1 << 8 * type.size)).to_bytes(type.size, "little"))

    @property
    def number(self) -> float:
        kind, name, size, *_ = self.type
        if kind == "array" and self.address is not None:
            return self.address
        if kind in ("array", "struct", "void"):
            raise DebugError(f"a {name} is not a number")
        if kind == "float":
            return floats_in(self.read(0, size), _HALVES.get(name, f"f{8 * size}"))[0]
        return int.from_bytes(self.read(0, size), "little", signed=kind == "int")

    def part(self, offset: int, type: CType) -> "CValue":
        address = None if self.address is None else self.address + offset
        return CValue(type, lambda start, size: self.read(offset + start, size), address)

    def member(self, name: str) -> "CValue":
        if not (found := self.type.members().get(name)):
            raise DebugError(f"a {self.type.name} has no member '{name}'")
        whole = self.part(found.offset, found.type)
        if not found.bits:
            return whole
        low, count = found.bits
        number = int(whole.number) >> low & (1 << count) - 1
        return CValue.of(found.type, number - (1 << count) * (found.type.kind == "int" and number >> count - 1))

    def parts(self, most: int) -> dict[str, "CValue"]:
        """By what follows its own name in an expression."""
        if self.type.kind != "array":
            return {f".{name}": self.member(name) for name in self.type.members()}
        element = self.type.element
        count = min(self.type.size // max(element.size, 1), most)
        return {f"[{index}]": self.part(index * element.size, element) for index in range(count)}

    def shown(self, is_hex: bool = False) -> str:
        kind = self.type.kind
        if kind == "struct":
            return "{" + ", ".join(f"{k[1:]} = {v.shown(is_hex)}" for k, v in self.parts(_SHOWN).items()) + "}"
        if kind == "array":
            more = ", ..." if self.type.size > _SHOWN * self.type.element.size else ""
            return "{" + ", ".join(each.shown(is_hex) for each in self.parts(_SHOWN).values()) + more + "}"
        if is_hex or kind == "pointer":
            return hex(int.from_bytes(self.read(0, self.type.size), "little"))
        if kind == "bool":
            return "true" if self.number else "false"
        return (self.type.names or {}).get(self.number, str(self.number))  # type: ignore[call-overload,no-any-return]
