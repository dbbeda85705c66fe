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
    Prototype,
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
_USED_BYTES = r'\.pragma\s+"used_bytes_mask\s+(0[xX][0-9a-fA-F]{1,8}|[1-9][0-9]{0,9})U?\s*"'
_TUNING = {
    **dict.fromkeys((".noreturn", ".explicitcluster", ".blocksareclusters"), 0),
    **dict.fromkeys((".minnctapersm", ".maxnctapersm", ".maxnreg", ".local_maxnreg", ".maxclusterrank"), 1),
    **dict.fromkeys((".abi_preserve", ".abi_preserve_control", ".minperctamemory"), 1),
    **dict.fromkeys((".maxntid", ".reqntid", ".reqnctapercluster"), 3),
}
"""With the most numbers that each takes."""
_INNER_PRAGMAS = ("used_bytes_mask", "frequency", "enable_smem_spilling", "mma_throughput")
_OUTER_PRAGMAS = ("nounroll", "coroutine", "abi_param_reg")
_PROTOTYPE = r"(?:\.(?:visible|extern|weak)\s*+)?(\.func)\b"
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
    is_kernel = cursor.take() == ".entry"
    if cursor.token == ".attribute" and (declarations.attributes(cursor) != [".unified"] or is_kernel):
        cursor.tolerate("only '.unified' can be an attribute here, and only of a .func")
    signature = _signature(cursor)[1]
    if not is_kernel and cursor.token == ".pragma":
        cursor.tolerate("a '.pragma' of a .func must be inside its body")
    directives = _directives(cursor)
    if any(parameter.space == "param" for parameter in signature.parameters):
        source.note(place.line, ".entry(.param)" if is_kernel else ".func(.param)")
    if not is_kernel and any(parameter.shape == (0,) for parameter in signature.parameters):
        source.note(place.line, ".func(.param[])")
    if cursor.token == "{":
        return Header(signature, directives, Place(cursor.start, cursor.line))
    # Old compilers left the semicolon out.
    if cursor.token != ";" and cursor.token not in ITEMS:
        cursor.expected("'{' or ';'")
    return Header(signature, directives, None)


def body(source: Source, place: Place) -> Scope:
    return _scope(Cursor(source, *place))


def _signature(cursor: Cursor) -> tuple[str, Signature]:
    results = declarations.parameters(cursor)
    return cursor.take_kind("name", "the function's name"), Signature(results, declarations.parameters(cursor))


def _directives(cursor: Cursor) -> dict[str, tuple[int, ...]]:
    found: dict[str, tuple[int, ...]] = {}
    while True:
        if cursor.token in _TUNING:
            cursor.note(name := cursor.take())
            if name == ".noreturn" and found:
                cursor.tolerate("'.noreturn' must come once, before other directives")
            numbers = found[name[1:]] = tuple(cursor.separated(expressions.count)) if cursor.kind == "number" else ()
            if not min(_TUNING[name], 1) <= len(numbers) <= _TUNING[name]:
                cursor.tolerate(
                    f"'{name}' takes {('no number', 'one number', '', 'one to three numbers')[_TUNING[name]]}"
                )
        elif not skip_annotation(cursor, "header"):
            return found


def _pragma(cursor: Cursor, where: str) -> None:
    """ptxas ignores one that it does not know, except at the top level."""
    name, _, argument = cursor.take_kind("string", "a string")[1:-1].partition(" ")
    if name in _INNER_PRAGMAS:
        cursor.note(name)
        if where != "body":
            cursor.tolerate(f"the pragma '{name}' must be inside a function")
        elif name in ("used_bytes_mask", "frequency") and not argument.strip():
            cursor.tolerate(f"the pragma '{name}' needs a number")
    elif where == "module" and name not in _OUTER_PRAGMAS:
        cursor.tolerate(f"there is no pragma '{name}' for a whole module")


def skip_annotation(cursor: Cursor, where: str) -> bool:
    """Move past a directive that only tunes or describes a `module`, a `header` or a `body`, if one is next."""
    if cursor.accept(".pragma"):
        cursor.note(".pragma")
        cursor.separated(lambda inner: _pragma(inner, where))
        cursor.expect(";")
    elif cursor.accept(".language"):
        cursor.note(".language")
        cursor.separated(Cursor.take)
    elif cursor.token == ".loc_intermediate" or cursor.source.code.startswith("@@DWARF", cursor.start):
        if cursor.token == "@":
            cursor.tolerate("'@@DWARF' is gone: use '.section'")
        else:
            cursor.note(".loc_intermediate")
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
    elif found := re.compile(_PROTOTYPE).match(cursor.source.code, cursor.start):
        scope.statements.append(_prototype(cursor, Place(found.start(1), cursor.line_at(found.start(1)))))
    elif cursor.token in declarations.SPACES or cursor.token in declarations.LINKAGES or cursor.token == ".align":
        scope.statements += declarations.declaration(cursor)
    elif cursor.accept(".loc"):
        scope.statements.append(_location(cursor))
    elif cursor.token == ".pragma" and (found := re.compile(_USED_BYTES).match(cursor.source.code, cursor.start)):
        scope.statements.append(UsedBytes(int(found[1], 0)))
        skip_annotation(cursor, "body")
    elif skip_annotation(cursor, "body") or cursor.accept_stray_semicolon():
        pass
    elif cursor.accept("@"):
        negated = cursor.accept("!")
        name = cursor.take_kind("name", "a predicate")
        guard = Prefixed("!", name) if negated else name
        scope.statements.append(_instruction(cursor, cursor.take_kind("name", "an instruction"), guard, line))
    else:
        word = cursor.take_kind("name", "a statement or '}'")
        if cursor.token == ":":
            cursor.check_name(word)
            cursor.take()
            label = _label(cursor, word, line)
            scope.labels.append(label)
            scope.statements.append(label)
        else:
            scope.statements.append(_instruction(cursor, word, None, line))


def _prototype(cursor: Cursor, place: Place) -> Prototype:
    """linkage? '.func' results? name parameters? directive* ';'"""
    is_external = cursor.token == ".extern"
    cursor.seek(place.position)
    cursor.take()
    name, _ = _signature(cursor)
    _directives(cursor)
    cursor.expect(";")
    return Prototype(name, place, is_external)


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
        cursor.note(".callprototype")
        callee, signature = _signature(cursor)
        if callee != "_":
            cursor.tolerate("a prototype has '_' in place of a function's name")
        targets = Targets(name, "callprototype", [], signature, line)
        _directives(cursor)
    elif cursor.token in (".branchtargets", ".calltargets"):
        cursor.note(cursor.token)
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
    inlined_at, is_named = None, False
    while cursor.accept(","):
        if cursor.accept("function_name"):
            cursor.take()
            expressions.offset(cursor)
            is_named = True
        else:
            cursor.expect("inlined_at")
            cursor.note(".loc(inlined_at)")
            inlined_at = Location(expressions.count(cursor), expressions.count(cursor), expressions.count(cursor))
    if is_named != (inlined_at is not None):
        cursor.tolerate("'function_name' and 'inlined_at' come together")
    return Location(file, line, column, inlined_at)
