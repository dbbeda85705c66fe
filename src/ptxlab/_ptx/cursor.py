"""Tokens on demand, for the parts of the grammar that recursive descent reads."""

import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

from ptxlab._errors import Error, ParseError, UnsupportedError
from ptxlab._ptx import limits
from ptxlab._ptx.source import Source

_T = TypeVar("_T")

IDENTIFIER = r"[A-Za-z_$%][A-Za-z0-9_$]*+"
MODIFIER = r"\.[A-Za-z0-9_]++(?:::[A-Za-z0-9_]++)*+(?:(?<=::\d):\d++)?"
STRING = r'"(?:[^"\\\n]|\\.)*+"'
_NUMBER = r"0[xXfFdDbB][0-9A-Fa-f]+U?|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?U?"
_TOKEN = re.compile(
    rf"\s*+(?:(?P<operator>%(?![A-Za-z0-9_$]))|(?P<name>{IDENTIFIER}(?:{MODIFIER})*+)|(?P<number>{_NUMBER})"
    rf"|(?P<directive>{MODIFIER})|(?P<string>{STRING})|(?P<mark><<|>>|[<>=!]=|&&|\|\||.)|(?P<end>))"
)
_RESERVED = frozenset({"_", "$", "%", "WARP_SZ", "function_name", "inlined_at"})
_UP_TO_BRACE = re.compile(rf'(?:[^{{}}"]++|{STRING}?)*+([{{}}])')


class Cursor:
    """`token` is the next token, not yet taken, and `kind` names its group in `_TOKEN`."""

    def __init__(self, source: Source, position: int = 0, line: int = 1) -> None:
        self.source = source
        self._counted, self._line = position, line
        self._depth = 0
        self.seek(position)

    def seek(self, position: int) -> None:
        match = _TOKEN.match(self.source.code, position)
        assert match and match.lastgroup
        self.kind = match.lastgroup
        self.token = match[self.kind]
        self.start, self.end = match.span(self.kind)

    def line_at(self, position: int) -> int:
        if position >= self._counted:
            self._line += self.source.code.count("\n", self._counted, position)
        else:
            self._line -= self.source.code.count("\n", position, self._counted)
        self._counted = position
        return self._line

    @property
    def line(self) -> int:
        return self.line_at(self.start)

    def take(self) -> str:
        token = self.token
        self.seek(self.end)
        return token

    def accept(self, token: str) -> bool:
        found = self.token == token
        if found:
            self.seek(self.end)
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.expected(f"'{token}'")

    def take_kind(self, kind: str, what: str) -> str:
        if self.kind != kind:
            self.expected(what)
        return self.take()

    def separated(self, item: Callable[["Cursor"], _T]) -> list[_T]:
        """item (',' item)*"""
        items = [item(self)]
        while self.accept(","):
            items.append(item(self))
        return items

    def enclosed(self, opener: str, item: Callable[["Cursor"], _T], closer: str) -> list[_T]:
        """opener (item (',' item)*)? closer"""
        self.expect(opener)
        items = [] if self.token == closer else self.separated(item)
        self.expect(closer)
        return items

    def nested(self, inner: Callable[["Cursor"], _T]) -> _T:
        """Recurse, within the limit on nesting."""
        self._depth += 1
        if self._depth > limits.NESTING:
            self.fail(f"nested more than {limits.NESTING} deep, which is the limit", UnsupportedError)
        result = inner(self)
        self._depth -= 1
        return result

    def skip_braces(self) -> bool:
        """Move past a balanced pair of braces without parsing. False, and no move, if it never closes."""
        depth, position = 0, self.start
        while match := _UP_TO_BRACE.match(self.source.code, position):
            depth, position = depth + (1 if match[1] == "{" else -1), match.end()
            if depth == 0:
                self.seek(position)
                return True
        return False

    def tolerate(self, complaint: str) -> None:
        self.source.tolerate(self.line, complaint)

    def note(self, feature: str) -> None:
        self.source.note(self.line, feature)

    def check_name(self, name: str) -> None:
        """Of something that is being declared."""
        if name in _RESERVED or "." in name:
            self.tolerate(f"'{name}' is not a valid name")

    def accept_stray_semicolon(self) -> bool:
        if self.token == ";":
            self.tolerate("this ';' ends no statement")
        return self.accept(";")

    def expected(self, what: str) -> NoReturn:
        found = "the end of the file" if self.kind == "end" else ascii(self.token[:40])
        self.fail(f"expected {what}, found {found}")

    def fail(self, message: str, kind: type[Error] = ParseError) -> NoReturn:
        raise self.source.error(kind, message, self.line)
