"""Reads the DWARF that `-G` leaves in the sections of PTX, where an address is a label or a variable's name."""

import re
from collections.abc import Iterator
from typing import Any

from ptxlab._ptx.module import ParsedModule

ARRAY, CLASS, ENUMERATION, PARAMETER, BLOCK, MEMBER, POINTER, REFERENCE = 1, 2, 4, 5, 0xB, 0xD, 0xF, 0x10
STRUCTURE, UNION, INHERITANCE, INLINED, SUBRANGE, BASE, FUNCTION, VARIABLE = (
    0x13,
    0x17,
    0x1C,
    0x1D,
    0x21,
    0x24,
    0x2E,
    0x34,
)
NAMESPACE, MOVED_REFERENCE = 0x39, 0x42
LOCATION, NAME, SIZE, BIT_OFFSET, BIT_SIZE, LOW, HIGH, VALUE, UPPER_BOUND = 2, 3, 0xB, 0xC, 0xD, 0x11, 0x12, 0x1C, 0x2F
ORIGIN, ADDRESS_CLASS, COUNT, MEMBER_AT, ENCODING, SPECIFICATION, TYPE = 0x31, 0x33, 0x37, 0x38, 0x3E, 0x47, 0x49

_SECTION = re.compile(r"\.section\s+(\.debug_\w+)\s*\{([^}]*)\}")
_ITEM = re.compile(r"\.b(8|16|32|64)\s+([^\n]+)|([\w$]+):")
_SYMBOLIC = 1 << 62
_FIXED = {1: 8, 5: 2, 6: 4, 7: 8, 0xB: 1, 0xC: 1, 0x17: 4, 0x19: 0}
_BLOCKS = {3: 2, 4: 4, 0xA: 1, 9: 0, 0x18: 0}
_REFERENCES = {0x10: 4, 0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}
_STRING, _SIGNED, _STRING_AT, _UNSIGNED, _GLOBAL_REFERENCE = 8, 0xD, 0xE, 0xF, 0x10


class ByteReader:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def take(self, size: int) -> bytes:
        if self.at + size > len(self.data):
            raise ValueError("it ends too soon")
        self.at += size
        return self.data[self.at - size : self.at]

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def varying(self, is_signed: bool = False) -> int:
        value = shift = 0
        while True:
            byte = self.fixed(1)
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value - (1 << shift) if is_signed and byte & 0x40 else value

    def string(self) -> str:
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode(errors="replace")


class DebugEntry:
    def __init__(self, tag: int, entries: dict[int, "DebugEntry"]) -> None:
        self.tag, self._entries = tag, entries
        self.own: dict[int, Any] = {}
        self.children: list[DebugEntry] = []

    def get(self, attribute: int, default: Any = None) -> Any:
        """Its own, or that of what it is a copy of."""
        if attribute in self.own:
            return self.own[attribute]
        original = self._entries.get(self.own.get(ORIGIN) or self.own.get(SPECIFICATION) or -1)
        return original.get(attribute, default) if original else default

    def walk(self) -> Iterator["DebugEntry"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def type(self) -> "DebugEntry | None":
        return self._entries.get(self.get(TYPE, -1))


class DebugInformation:
    def __init__(self, module: ParsedModule) -> None:
        self._symbols: list[str] = []
        texts: dict[str, str] = {}
        for name, text in _SECTION.findall(module.source.code):
            texts[name] = texts.get(name, "") + text
        self._labels: dict[str, int] = dict.fromkeys(texts, 0)
        self._sections = {name: self._assembled(texts.get(name, "")) for name in (".debug_str", ".debug_loc")}
        self._sections |= {name: self._assembled(texts.get(name, "")) for name in (".debug_abbrev", ".debug_info")}
        self.top: list[DebugEntry] = []
        """What lies directly in a unit or a namespace, and the functions of classes."""
        self._entries: dict[int, DebugEntry] = {}
        reader = ByteReader(self._sections[".debug_info"])
        while reader.at < len(reader.data):
            self._read_unit(reader)

    def _assembled(self, text: str) -> bytes:
        data = bytearray()
        for bits, values, label in _ITEM.findall(text):
            if label:
                self._labels[label] = len(data)
            for value in values.split(",") if bits else ():
                number = self._number(value.strip(), int(bits))
                data += (number % (1 << int(bits))).to_bytes(int(bits) // 8, "little")
        return bytes(data)

    def _number(self, text: str, bits: int) -> int:
        if text[0] in "-0123456789":
            return int(text, 0)
        name, _, offset = text.partition("+")
        if name in self._labels or bits < 64:
            return self._labels.get(name, 0) + int(offset or 0)
        self._symbols.append(name)
        return _SYMBOLIC | len(self._symbols) - 1 << 32 | int(offset or 0)

    def symbol(self, address: int) -> tuple[str, int]:
        """The name that an address stands for, and an offset from it."""
        is_symbolic = address & _SYMBOLIC
        return (self._symbols[(address - _SYMBOLIC) >> 32], address & 0xFFFF_FFFF) if is_symbolic else ("", address)

    def _abbreviations(self, at: int) -> dict[int, tuple[int, int, list[tuple[int, int]]]]:
        reader, found = ByteReader(self._sections[".debug_abbrev"], at), {}
        while reader.at < len(reader.data) and (code := reader.varying()):
            tag, has_children = reader.varying(), reader.fixed(1)
            found[code] = tag, has_children, [*iter(lambda: (reader.varying(), reader.varying()), (0, 0))]
        return found

    def _read_unit(self, reader: ByteReader) -> None:
        start = reader.at
        end = reader.fixed(4) + reader.at
        reader.fixed(2)
        shapes, parents = self._abbreviations(reader.fixed(4)), list[DebugEntry]()
        reader.fixed(1)
        while reader.at < min(end, len(reader.data)):
            place, code = reader.at, reader.varying()
            if not code:
                del parents[-1:]
                continue
            tag, has_children, attributes = shapes[code]
            entry = self._entries[place] = DebugEntry(tag, self._entries)
            entry.own = {attribute: self._value(reader, form, start) for attribute, form in attributes}
            if parents:
                parents[-1].children.append(entry)
            if len(parents) == 1 or tag == FUNCTION or (parents and parents[-1].tag == NAMESPACE):
                self.top.append(entry)
            parents += [entry] * bool(has_children)
        reader.at = end

    def _value(self, reader: ByteReader, form: int, unit: int) -> Any:
        if form in _FIXED:
            return reader.fixed(_FIXED[form])
        if form in _BLOCKS:
            return reader.take(reader.fixed(_BLOCKS[form]) if _BLOCKS[form] else reader.varying())
        if form in _REFERENCES:
            return reader.fixed(_REFERENCES[form]) + (0 if form == _GLOBAL_REFERENCE else unit)
        if form in (_SIGNED, _UNSIGNED):
            return reader.varying(form == _SIGNED)
        if form in (_STRING, _STRING_AT):
            return (reader if form == _STRING else ByteReader(self._sections[".debug_str"], reader.fixed(4))).string()
        raise ValueError(f"it has the form {form:#x}")

    def locations(self, at: int) -> Iterator[tuple[int, int, bytes]]:
        """From which label to which each holds."""
        reader = ByteReader(self._sections[".debug_loc"], at)
        while any(extent := (reader.fixed(8), reader.fixed(8))):
            yield *extent, reader.take(reader.fixed(2))
