"""One kernel or device function: its header, and the statements of its body.

An ordinary instruction costs one regular expression. Anything else, errors included, goes to recursive descent.
"""

import re
from typing import NamedTuple

from ptxlab._ptx import declarations, expressions, operands
from ptxlab._ptx.cursor import IDENTIFIER, MODIFIER, Cursor
from ptxlab._ptx.source import Source
from ptxlab._ptx.syntax import (
    Instruction,
    Label,
    Location,
    Operand,
    Place,
    Prefixed,
    Scope,
    Signature,
    Targets,
    UsedBytes,
    Variable,
)

_ORDINARY = re.compile(
    rf"\s*+(?:(?:@(!?)({IDENTIFIER})\s++)?([a-z][a-z0-9]*+(?:{MODIFIER})*+)(?:[ \t]++([^;:\n]++))?;"
    rf"|\.reg\s++\.(pred|[bus](?:16|32|64)|f32|f64)\s++({IDENTIFIER})<([1-9][0-9]{{0,8}})>;"
    rf"|\.loc\s++([0-9]{{1,9}})\s++([0-9]{{1,9}})\s++[0-9]++(?=[ \t]*\n))"
)
_USED_BYTES = re.compile(r'\.pragma\s+"used_bytes_mask\s+(0[xX][0-9a-fA-F]{1,8}|[1-9][0-9]{0,9})U?\s*"')
_TUNING = frozenset(
    """.maxntid .reqntid .minnctapersm .maxnctapersm .maxnreg .noreturn .reqnctapercluster .explicitcluster
    .maxclusterrank .blocksareclusters .abi_preserve .abi_preserve_control .minperctamemory .local_maxnreg""".split()
)
ITEMS = (".entry", ".func", ".file", ".section", ".global", ".const", ".shared", ".tex", *sorted(declarations.LINKAGES))
"""What can start an item of a module, and so ends a header."""


class Header(NamedTuple):
    signature: Signature
    directives: dict[str, tuple[int, ...]]
    """Such as `reqntid`, with its numbers."""
    body: Place | None


def header(source: Source, place: Place) -> Header:
    """('.entry' | '.func') attribute? results? name parameters? directive* (';' | '{')"""
    cursor = Cursor(source, *place)
    cursor.take()
    if cursor.accept(".attribute"):
        declarations.skip_parentheses(cursor)
    signature, directives = _signature(cursor), _directives(cursor)
    if cursor.token == "{":
        return Header(signature, directives, Place(cursor.start, cursor.line))
    # Old compilers left the semicolon out.
    if cursor.token != ";" and cursor.token not in ITEMS:
        cursor.expected("'{' or ';'")
    return Header(signature, directives, None)


def body(source: Source, place: Place) -> Scope:
    return _scope(Cursor(source, *place))


def _signature(cursor: Cursor) -> Signature:
    results = declarations.parameters(cursor)
    cursor.take_kind("name", "the function's name")
    return Signature(results, declarations.parameters(cursor))


def _directives(cursor: Cursor) -> dict[str, tuple[int, ...]]:
    found = {}
    while True:
        if cursor.token in _TUNING:
            name = cursor.take()[1:]
            found[name] = tuple(cursor.separated(expressions.count)) if cursor.kind == "number" else ()
        elif not skip_annotation(cursor):
            return found


def skip_annotation(cursor: Cursor) -> bool:
    """Move past a directive that only tunes or describes the code, if one is next."""
    if cursor.accept(".pragma"):
        cursor.separated(lambda inner: inner.take_kind("string", "a string"))
        cursor.expect(";")
    elif cursor.accept(".language"):
        cursor.separated(Cursor.take)
    elif cursor.token == ".loc_intermediate" or cursor.source.code.startswith("@@DWARF", cursor.start):
        if cursor.token == "@":
            cursor.tolerate("'@@DWARF' is gone: use '.section'")
        end = cursor.source.code.find("\n", cursor.start)
        cursor.seek(end if end >= 0 else len(cursor.source.code))
    else:
        return False
    return True


def _scope(cursor: Cursor) -> Scope:
    """'{' statement* '}'"""
    scope = Scope()
    position = cursor.end
    while True:
        cursor.seek(_ordinary_statements(cursor, position, scope))
        if cursor.token == "}":
            scope.end_line = cursor.line
            cursor.take()
            return scope
        _statement(cursor, scope)
        position = cursor.start


def _ordinary_statements(cursor: Cursor, position: int, scope: Scope) -> int:
    """Read statements for as long as `_ORDINARY` covers them, and return where that ends."""
    code, line = cursor.source.code, cursor.line_at(position)
    append, count, match_at, plain = scope.statements.append, code.count, _ORDINARY.match, operands.plain_operands
    while match := match_at(code, position):
        negation, guard, opcode, text, type_name, name, registers, file, source_line = match.groups()
        end = match.end()
        line += count("\n", position, end)
        if opcode:
            found = plain(text) if text else ()
            if found is None:
                break
            append(Instruction(opcode, found, Prefixed("!", guard) if negation else guard, line))
        elif name:
            append(Variable(name, "reg", type_name, line, count=int(registers)))
        else:
            append(Location(int(file), int(source_line)))
        position = end
    return position


def _statement(cursor: Cursor, scope: Scope) -> None:
    line = cursor.line
    if cursor.token == "{":
        scope.statements.append(cursor.nested(_scope))
    elif cursor.token in declarations.SPACES or cursor.token in declarations.LINKAGES:
        scope.statements += declarations.declaration(cursor)
    elif cursor.accept(".loc"):
        scope.statements.append(_location(cursor))
    elif cursor.token == ".pragma" and (found := _USED_BYTES.match(cursor.source.code, cursor.start)):
        scope.statements.append(UsedBytes(int(found[1], 0)))
        skip_annotation(cursor)
    elif skip_annotation(cursor) or cursor.accept_stray_semicolon():
        pass
    elif cursor.accept("@"):
        negated = cursor.accept("!")
        name = cursor.take_kind("name", "a predicate")
        guard = Prefixed("!", name) if negated else name
        scope.statements.append(_instruction(cursor, cursor.take_kind("name", "an instruction"), guard, line))
    else:
        word = cursor.take_kind("name", "a statement or '}'")
        if cursor.accept(":"):
            label = _label(cursor, word, line)
            scope.labels.append(label)
            scope.statements.append(label)
        else:
            scope.statements.append(_instruction(cursor, word, None, line))


def _instruction(cursor: Cursor, opcode: str, guard: Operand | None, line: int) -> Instruction:
    """opcode modifier* (operand (',' operand)*)? ';'"""
    while cursor.kind == "directive":
        opcode += cursor.take()
    read = operands.call_operand if opcode.partition(".")[0] == "call" else operands.operand
    found = [] if cursor.token == ";" else cursor.separated(read)
    if cursor.token != ";" and cursor.line > line and cursor.kind != "end":
        cursor.seek(len(cursor.source.code[: cursor.start].rstrip()) - 1)
        cursor.fail("this statement lacks its ';'")
    cursor.expect(";")
    return Instruction(opcode, tuple(found), guard, line)


def _label(cursor: Cursor, name: str, line: int) -> Label | Targets:
    """name ':' (('.branchtargets' | '.calltargets') names ';' | '.callprototype' signature ';')?"""
    if cursor.accept(".callprototype"):
        targets = Targets(name, "callprototype", [], _signature(cursor), line)
        _directives(cursor)
    elif cursor.token in (".branchtargets", ".calltargets"):
        directive = cursor.take()[1:]
        targets = Targets(name, directive, [n for names in cursor.separated(_names) for n in names], None, line)
    else:
        return Label(name, line)
    cursor.expect(";")
    return targets


def _names(cursor: Cursor) -> list[str]:
    """name ('<' count '>')?"""
    name = cursor.take_kind("name", "a name")
    if not cursor.accept("<"):
        return [name]
    count = expressions.count(cursor)
    if count > len(cursor.source.code):
        cursor.fail("the module cannot have that many labels")
    cursor.expect(">")
    return [f"{name}{index}" for index in range(count)]


def _location(cursor: Cursor) -> Location:
    """file line column (',' 'function_name' label offset ',' 'inlined_at' file line column)?"""
    file, line, column = (expressions.count(cursor) for _ in range(3))
    inlined_at = None
    while cursor.accept(","):
        if cursor.accept("function_name"):
            cursor.take()
            expressions.offset(cursor)
        else:
            cursor.expect("inlined_at")
            inlined_at = Location(expressions.count(cursor), expressions.count(cursor), expressions.count(cursor))
    return Location(file, line, column, inlined_at)
