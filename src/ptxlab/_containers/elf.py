"""The sections and symbols of a 64-bit ELF file. Importing pyelftools would add 70 ms to every program's start."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ptxlab._containers.bounds import fields, part
from ptxlab._containers.errors import damaged

MAGIC = b"\x7fELF"

Reader = Callable[[int, int], memoryview]
"""From an offset and a size to those bytes of the file."""

_HEADER = struct.Struct("<4x2s2xB9xH12xQQI2xHHHHH")
_SECTION = struct.Struct("<II16xQQI20x")
_SYMBOL = struct.Struct("<IxBH16x")
_LITTLE_ENDIAN_64 = b"\x02\x01"
_PROGRAM_BITS, _SYMBOL_TABLE, _STRING_TABLE = 1, 2, 3
_INDEX_IS_ELSEWHERE = 0xFFFF


class ElfHeader(NamedTuple):
    encoding: bytes
    abi_version: int
    machine: int
    segments_at: int
    sections_at: int
    flags: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_index: int


class Section(NamedTuple):
    name_at: int
    type: int
    offset: int
    size: int
    link: int


def _tables(read: Reader) -> tuple[ElfHeader, list[Section]]:
    header = ElfHeader(*_HEADER.unpack(read(0, _HEADER.size)))
    if header.encoding != _LITTLE_ENDIAN_64 or header.section_size != _SECTION.size or not header.sections_at:
        raise damaged("its header is not that of a 64-bit ELF file with sections")
    # Numbers too large for the header are kept in section 0.
    first = Section(*_SECTION.unpack(read(header.sections_at, _SECTION.size)))
    if header.names_index == _INDEX_IS_ELSEWHERE:
        header = header._replace(names_index=first.link)
    table = read(header.sections_at, (header.section_count or first.size) * _SECTION.size)
    return header, [Section(*each) for each in _SECTION.iter_unpack(table)]


def size(read: Reader) -> int:
    header, sections = _tables(read)
    # Other types include some, such as shared memory, that have a size but take no room in the file.
    stored = (each for each in sections if each.type in (_PROGRAM_BITS, _SYMBOL_TABLE, _STRING_TABLE))
    return max(
        header.sections_at + len(sections) * _SECTION.size,
        header.segments_at + header.segment_count * header.segment_size,
        *(each.offset + each.size for each in stored),
    )


class Elf:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self.header, self._sections = _tables(lambda offset, size: part(data, offset, size, "an ELF header"))
        names = self._strings(self.header.names_index)
        self.names = [_string(names, section.name_at) for section in self._sections]

    def contents(self, prefix: str) -> list[memoryview]:
        """Of each section whose name starts so."""
        return [self._content(self._sections[at]) for at, name in enumerate(self.names) if name.startswith(prefix)]

    def content_of(self, name: str) -> memoryview:
        return self._content(self._sections[self.names.index(name)])

    def symbols(self) -> Iterator[tuple[str, int, int]]:
        """Each one's name, `st_other` and section."""
        table = next((section for section in self._sections if section.type == _SYMBOL_TABLE), None)
        if table is None:
            return
        names, symbols = self._strings(table.link), self._content(table)
        for offset in range(0, len(symbols), _SYMBOL.size):
            name_at, bits, section_index = fields(_SYMBOL, symbols, offset, "a symbol")
            yield _string(names, name_at), bits, section_index

    def defined_symbols(self, other: int) -> Iterator[str]:
        """The names of those with this bit in `st_other`."""
        return (name for name, bits, section in self.symbols() if bits & other and section)

    def _content(self, section: Section) -> memoryview:
        return part(self._data, section.offset, section.size, "an ELF section")

    def _strings(self, index: int) -> bytes:
        if index >= len(self._sections) or self._sections[index].type != _STRING_TABLE:
            raise damaged("an ELF string table is missing")
        return bytes(self._content(self._sections[index]))


def _string(table: bytes, offset: int) -> str:
    end = table.find(0, offset)
    if end < 0:
        raise damaged("a name lies outside its ELF string table")
    return table[offset:end].decode(errors="replace")
