"""A form of PTX text in which the names of registers, labels and parameters, comments and layout do not matter."""

import collections
import itertools
import re
from collections.abc import Iterator

from ptxlab._ptx.cursor import Cursor
from ptxlab._ptx.source import Source

_OWN_LINE = (".version", ".target", ".address_size", ".file", ".loc", ".loc_intermediate")
"""These end with no semicolon."""
_TIGHT = re.compile(r"(?<=[\[({@!<|]) | (?=[\])},;:\[<>|])(?<!, )")

Statement = list[str]


def _statements(source: Source) -> Iterator[Statement]:
    """A brace of a scope, and a label, are statements of their own."""
    cursor, tokens, open_vectors, line = Cursor(source), list[str](), 0, 0
    while cursor.kind != "end":
        if tokens and tokens[0] in _OWN_LINE and cursor.line > line:
            yield tokens
            tokens = []
        line, token = cursor.line, cursor.take()
        is_header = bool({".entry", ".func", ".section"} & {*tokens}) if token == "{" else False
        if (token == "{" and (is_header or not tokens)) or (token == "}" and not open_vectors):
            yield from filter(None, (tokens, [token]))
            tokens = []
            continue
        open_vectors += (token == "{") - (token == "}")
        tokens.append(token)
        if token == ";" or (token == ":" and len(tokens) == 2):
            yield tokens
            tokens = []
    yield from filter(None, [tokens])


class _CanonicalFunction:
    """Gives each of its own names a new one, in the order of first use."""

    def __init__(self, statements: list[Statement]) -> None:
        self._counts = collections.Counter[str]()
        self._renamed: dict[tuple[int, str], str] = {}
        self._numbers = itertools.count(1)
        self._scopes = [{each[0]: (0, "$L") for each in statements if each[1:] == [":"]}]
        """By a name, or by a range's stem and `<`: the number of its declaration, and how its new name starts."""

    def rewrite(self, statement: Statement) -> Statement | None:
        """A register's new name has its type, so its declaration can go."""
        if statement == ["{"]:
            self._scopes.append({})
        elif statement == ["}"] and len(self._scopes) > 1:
            self._scopes.pop()
        if statement[0] in (".reg", ".param") or {".entry", ".func"} & {*statement}:
            self._declare(statement)
        if statement[0] == ".reg":
            return None
        opcode = next(
            (at for at, token in enumerate(statement) if _is_name(token) and statement[at - 1] not in "@!"), -1
        )
        is_instruction = statement[-1] == ";" and statement[0][0] != "."
        return [token if is_instruction and at == opcode else self._rename(token) for at, token in enumerate(statement)]

    def _declare(self, statement: Statement) -> None:
        qualifiers: list[str] = []
        for token, following in itertools.pairwise([*statement, ""]):
            if token in (".reg", ".param", ")"):
                qualifiers = [] if token == ")" else [token]
            elif token[0] == "." and qualifiers:
                qualifiers.append(token)
            elif _is_name(token) and qualifiers:
                start = "$param" if qualifiers[0] == ".param" else f"%{''.join(qualifiers[1:]).replace('.', '')}_"
                self._scopes[-1][f"{token}<" if following == "<" else token] = next(self._numbers), start

    def _rename(self, token: str) -> str:
        name, dot, selector = token.partition(".")
        stem = name.rstrip("0123456789")
        for scope in reversed(self._scopes) if _is_name(token) else ():
            if found := scope.get(name) or (stem != name and scope.get(f"{stem}<")):
                number, start = found
                if (number, name) not in self._renamed:
                    self._renamed[number, name] = f"{start}{self._counts[start]}"
                    self._counts[start] += 1
                return self._renamed[number, name] + dot + selector
        return token


def _is_name(token: str) -> bool:
    return token[0].isalpha() or (token[0] in "_$%" and len(token) > 1)


def _items(source: Source) -> Iterator[list[Statement]]:
    """What stands at the top level, each function with its body."""
    item, depth = list[Statement](), 0
    for statement in _statements(source):
        if item and not depth and statement != ["{"]:
            yield item
            item = []
        item.append(statement)
        depth = max(depth + (statement == ["{"]) - (statement == ["}"]), 0)
    yield from filter(None, [item])


def canonical(source: Source) -> str:
    """One statement to a line. Special registers, variables and functions keep their names."""
    lines, depth = [], 0
    for item in _items(source):
        is_function = {".entry", ".func"} & {*item[0]}
        for statement in filter(None, map(_CanonicalFunction(item).rewrite, item) if is_function else item):
            depth -= statement == ["}"]
            lines.append("    " * (depth - (statement[-1] == ":")) + _TIGHT.sub("", " ".join(statement)))
            depth += statement == ["{"]
    return "".join(f"{line}\n" for line in lines)
