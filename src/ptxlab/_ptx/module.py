"""The top level of a module. Functions are only located here; each is parsed when it is first needed."""

import os
import re
from dataclasses import replace
from functools import cached_property

from ptxlab._errors import ParseError, UnsupportedError, ValidationError
from ptxlab._ptx import declarations, expressions, function
from ptxlab._ptx.cursor import IDENTIFIER, Cursor
from ptxlab._ptx.source import Source
from ptxlab._ptx.syntax import Place, Scope, Variable
from ptxlab._ptx.target import Target, Version

PROVIDED_BY_THE_DRIVER = frozenset({"vprintf", "malloc", "free", "__assertfail", "vfprintf", "__profile"})
"""Functions that a module may use without defining them."""
_PARENTHESES = r"\((?:[^()]++|\([^()]*+\))*+\)"
_FUNCTION = re.compile(
    rf"(?:\.(?:visible|extern|weak)\s*+)*+(\.entry|\.func)\b\s*+(?:\.attribute\s*+{_PARENTHESES}\s*+)?"
    rf"(?:{_PARENTHESES}\s*+)?({IDENTIFIER})((?:\.\w++(?=\s*[({{;.]))*+)\s*+(?:{_PARENTHESES})?"
    rf"(?:\.pragma[^;]*+;|[^{{;.]++|(?!(?:{'|'.join(map(re.escape, function.ITEMS))})\b)\.)*+"
)
_TARGET_OPTIONS = ("texmode_unified", "texmode_independent", "debug", "map_f64_to_f32")
_MOST_NUMBERED = 1 << 16
_ESCAPE = rb'\\([0-3][0-7][0-7]|[\\"])'


class Function:
    def __init__(self, source: Source, name: str, is_kernel: bool, place: Place, is_defined: bool) -> None:
        self.source, self.name, self.is_kernel, self.place, self.is_defined = source, name, is_kernel, place, is_defined
        self.linkage = ""

    @cached_property
    def header(self) -> function.Header:
        return function.header(self.source, self.place)

    def parse_body(self) -> Scope:
        assert self.header.body is not None
        return function.body(self.source, self.header.body)


class ParsedModule:
    is_for_running = True
    """If so, headers that ptxlab cannot run are refused."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.functions: dict[str, Function] = {}
        self.variables: dict[str, Variable] = {}
        self.files: dict[int, str] = {}
        self.positions: dict[str, int] = {}
        """Where in the text each name is first declared."""
        self.sections: list[Place] = []
        """Where the braces of each `.section` open."""
        self.target_options: set[str] = set()
        cursor = Cursor(source)
        self.version_line = cursor.line
        self.version = _version(cursor)
        self.target_line = cursor.line
        self.target = self._target(cursor, None)
        while cursor.token == ".target":
            self.target = self._target(cursor, self.target)
        if cursor.token == ".address_size":
            self._address_size(cursor)
        aliases: list[tuple[str, str, int]] = []
        while cursor.kind != "end":
            self._item(cursor, aliases)
        for alias, name, line in aliases:
            if name not in self.functions:
                raise source.error(ValidationError, f"'{name}' is not a function of this module", line)
            self._alias(alias, self.functions[name], line)

    @cached_property
    def kernels(self) -> dict[str, Function]:
        return {name: each for name, each in self.functions.items() if each.is_kernel and each.is_defined}

    def _alias(self, alias: str, function: Function, line: int) -> None:
        self.functions[alias] = function

    def _item(self, cursor: Cursor, aliases: list[tuple[str, str, int]]) -> None:
        line = cursor.line
        if found := _FUNCTION.match(self.source.code, cursor.start):
            self._function(cursor, found)
        elif cursor.token in declarations.SPACES or cursor.token in (*declarations.LINKAGES, ".align"):
            self._variables(cursor)
        elif cursor.token in (".entry", ".func"):
            self._fail_in_header(cursor)
        elif cursor.token == ".address_size":
            cursor.tolerate("'.address_size' must follow '.target' at once")
            self._address_size(cursor)
        elif cursor.accept(".file"):
            self._file(cursor)
        elif cursor.accept(".alias"):
            cursor.note(".alias")
            alias = cursor.take_kind("name", "a function")
            cursor.expect(",")
            aliases.append((alias, cursor.take_kind("name", "a function"), line))
            cursor.expect(";")
        elif cursor.token in (".section", ".nv_intermediate_source_section", ".metadata_section"):
            self._skip_section(cursor)
        elif cursor.token == ".target":
            cursor.tolerate("'.target' must follow '.version' at once")
            self.target = self._target(cursor, self.target)
        elif not (function.skip_annotation(cursor, "module") or cursor.accept_stray_semicolon()):
            cursor.expected("a function, a variable or a directive")

    def _target(self, cursor: Cursor, earlier: Target | None) -> Target:
        """'.target' (architecture | option) (',' (architecture | option))*. The highest architecture counts."""
        line, source = cursor.line, self.source
        cursor.expect(".target")
        words = cursor.separated(lambda inner: inner.take_kind("name", "a target such as sm_80"))
        self.target_options.update(word for word in words if word in _TARGET_OPTIONS)
        named = [Target.parse(word) for word in words if word not in _TARGET_OPTIONS]
        targets = [target for target in (earlier, *named) if target]
        if self.is_for_running and ("map_f64_to_f32" in words or any(target.sm < 20 for target in targets)):
            raise source.error(UnsupportedError, "sm_1x targets, which compute differently, are not supported", line)
        if None in named or not targets:
            raise source.error(ValidationError, "'.target' must name one architecture, such as sm_80", line)
        if not earlier and words[0] in _TARGET_OPTIONS:
            source.tolerate(line, "'.target' must name its architecture first")
        return max(targets)

    def _address_size(self, cursor: Cursor) -> None:
        cursor.note(cursor.token)
        cursor.take()
        line, bits = cursor.line, expressions.count(cursor)
        if bits == 32:
            raise self.source.error(
                UnsupportedError, "32-bit addressing is not supported: compile for a 64-bit host", line
            )
        if bits != 64:
            raise self.source.error(ParseError, f"expected '64', found '{bits}'", line)

    def _skip_section(self, cursor: Cursor) -> None:
        """Debug data means nothing to execution."""
        is_plain = cursor.take() == ".section"
        if is_plain and cursor.kind != "directive":
            cursor.tolerate("a section needs a name that starts with a dot")
        if cursor.token != "{":
            cursor.take()
        if cursor.token != "{":
            cursor.expected("'{'")
        if is_plain:
            cursor.note(".section")
            self.sections.append(Place(cursor.start, cursor.line))
        if not cursor.skip_braces():
            cursor.fail("this section is never closed")

    def _function(self, cursor: Cursor, found: re.Match[str]) -> Function:
        place = Place(found.start(1), cursor.line_at(found.start(1)))
        cursor.check_name(found[2] + found[3])
        self.positions.setdefault(found[2], place.position)
        cursor.seek(found.end())
        new = Function(self.source, found[2], found[1] == ".entry", place, is_defined=cursor.token == "{")
        new.linkage = self.source.code[found.start() : found.start(1)].strip()
        if new.linkage == ".weak":
            self.source.note(place.line, ".weak")
        elif new.linkage.count(".") > 1:
            self.source.tolerate(place.line, "a function has only one linkage")
        if not new.is_defined and not cursor.accept(";"):
            # It is an old prototype if it parses.
            function.header(self.source, place)
        elif new.is_defined and not cursor.skip_braces():
            # Parsing finds the line at which the braces stop making sense.
            new.parse_body()
            cursor.fail("this brace is never closed")
        old = self.functions.get(new.name)
        if new.name in self.variables or (old and old.is_defined and new.is_defined):
            raise self.source.error(ValidationError, f"'{new.name}' is defined twice", place.line)
        if old is None or new.is_defined:
            self.functions[new.name] = new
        return new

    def _fail_in_header(self, cursor: Cursor) -> None:
        function.header(self.source, Place(cursor.start, cursor.line))
        cursor.fail("this function's header is malformed")

    def _variables(self, cursor: Cursor) -> None:
        start = cursor.start
        while cursor.token in declarations.LINKAGES:
            cursor.take()
        if cursor.token in (".entry", ".func"):
            self._fail_in_header(cursor)
        cursor.seek(start)
        for new in (each for declared in declarations.declaration(cursor) for each in self._expand(declared)):
            self.positions.setdefault(new.name, start)
            self._variable(new)

    def _variable(self, new: Variable) -> None:
        old = self.variables.get(new.name)
        if new.name in self.functions or (old and not old.external and not new.external):
            raise self.source.error(ValidationError, f"'{new.name}' is defined twice", new.line)
        if old is None or not new.external:
            self.variables[new.name] = new

    def _expand(self, variable: Variable) -> list[Variable]:
        """`x<2>` is `x0` and `x1`."""
        if variable.count is None:
            return [variable]
        if len(self.variables) + variable.count > _MOST_NUMBERED:
            message = f"a module may have {_MOST_NUMBERED:,} numbered variables"
            raise self.source.error(UnsupportedError, message, variable.line)
        return [replace(variable, name=f"{variable.name}{index}", count=None) for index in range(variable.count)]

    def _file(self, cursor: Cursor) -> None:
        """index directory? name (',' timestamp ',' size)?"""
        line, index = cursor.line, expressions.count(cursor)
        if index in self.files:
            cursor.tolerate(f"there is a .file {index} already")
        parts = [cursor.take_kind("string", "a file name")]
        while cursor.kind == "string":
            parts.append(cursor.take())
        self.files[index] = "/".join(_unescaped(part[1:-1]) for part in parts)
        numbers = cursor.separated(expressions.count) if cursor.accept(",") else []
        if numbers:
            self.source.note(line, ".file(timestamp)")
        if len(parts) > 1 or len(numbers) > 2:
            self.source.tolerate(line, "'.file' takes an index, one name, and perhaps a timestamp and a size")


def _version(cursor: Cursor) -> Version:
    if not cursor.accept(".version"):
        is_cuda = "__global__" in cursor.source.code
        cursor.expected("'.version', which starts PTX" + (" (CUDA C++ must be in a .cu file)" if is_cuda else ""))
    version = Version.parse(cursor.token)
    if version is None:
        cursor.expected("a version such as 8.0")
    cursor.take()
    return version


def _unescaped(text: str) -> str:
    """Compilers write each byte beyond ASCII in octal."""
    data = re.sub(
        _ESCAPE,
        lambda found: bytes([int(found[1], 8)]) if found[1].isdigit() else found[1],
        text.encode(errors="replace"),
    )
    return os.fsdecode(data)
