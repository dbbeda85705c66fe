"""A module's text, made regular, and errors that point into it."""

import codecs
import re
from typing import TypeVar

from ptxlab import _reading
from ptxlab._errors import Error, ParseError, UnsupportedError
from ptxlab._ptx import limits

_E = TypeVar("_E", bound=Error)

_STRING_OR_COMMENT = r'(?s)"(?:[^"\\\n]|\\.)*+"?|//[^\n]*|/\*.*?(?:\*/|\Z)'
_WITH_EMBEDDED_IR = _STRING_OR_COMMENT + r"|\.source_begin\b.*?(?:\.source_end|\Z)"
_LINE_MARKER = r"(?m)^[ \t]*#[ \t]*(?:line\b|\d)[^\n]*"
TILE_MAGIC = b"\x7fTileIR\0"
_BINARY_FORMATS = {b"\x7fELF": "a cubin or another ELF file", b"\x50\xed\x55\xba": "a fatbin", TILE_MAGIC: "Tile IR"}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_LONGEST_QUOTE = 200


def check_size(size: int, name: str) -> None:
    if size > limits.SOURCE_BYTES:
        raise UnsupportedError(f"{name} has {size:,} bytes; the limit is {limits.SOURCE_BYTES:,}")


def decode(data: str | bytes, name: str) -> str:
    """The text with plain newlines, whatever editor or compiler saved it."""
    check_size(len(data), name)
    if isinstance(data, bytes):
        for magic, kind in _BINARY_FORMATS.items():
            if data.startswith(magic):
                raise UnsupportedError(f"{name} is {kind}, and ptxlab loads PTX text: compile with `nvcc -ptx`")
        data = _reading.text_of(data)
    text = data.lstrip("\ufeff").rstrip("\0\x1a \t\r\n")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def lines_beyond_ascii(text: str) -> list[int]:
    return [] if text.isascii() else [number for number, line in enumerate(text.split("\n"), 1) if not line.isascii()]


class Source:
    def __init__(self, data: str | bytes, name: str) -> None:
        self.name = name
        self.text = decode(data, name)
        self.flaws: dict[tuple[int, str], None] = {}
        """By line and complaint: what ptxas would refuse in the parts that have been read."""
        self.features: dict[str, list[int]] = {}
        """The directives that the parser has met and that not every header allows, with their lines."""
        skipped = _WITH_EMBEDDED_IR if ".source_begin" in self.text else _STRING_OR_COMMENT
        self.code = re.sub(skipped, self._drop, self.text)
        """The text without comments. Line numbers are the same in both."""
        if "#" in self.code:
            self.code = re.sub(_LINE_MARKER, "", self.code)
        if data.startswith(_BYTE_ORDER_MARKS) if isinstance(data, bytes) else data.startswith("\ufeff"):
            self.tolerate(1, "ptxas refuses a byte order mark: save the file as ASCII")
        for line in lines_beyond_ascii(self.code):
            self.tolerate(line, "ptxas refuses a character that is not ASCII")

    def tolerate(self, line: int, complaint: str) -> None:
        """ptxas would refuse this, but reading can go on."""
        self.flaws[line, complaint] = None

    def note(self, line: int, feature: str) -> None:
        self.features.setdefault(feature, []).append(line)

    def _drop(self, match: re.Match[str]) -> str:
        found = match[0]
        if found[0] == '"':
            return found
        if found[1] == "*" and not found.endswith("*/", 2):
            line = match.string.count("\n", 0, match.start()) + 1
            raise self.error(ParseError, "this comment is never closed", line)
        return " " + "\n" * found.count("\n")

    def error(self, kind: type[_E], message: str, line: int | None) -> _E:
        error = kind(message)
        error.file, error.line = self.name, line
        if line is not None:
            text = self.text.split("\n", line)[line - 1].strip()
            shown = " ".join(text[:_LONGEST_QUOTE].split()) + ("..." if len(text) > _LONGEST_QUOTE else "")
            error.text = "".join(char if char.isprintable() else "\ufffd" for char in shown)
        return error
