"""Variables, parameter lists and initialisers (manual 5.4)."""

import re

from ptxlab._ptx import expressions
from ptxlab._ptx.cursor import Cursor
from ptxlab._ptx.operands import is_name
from ptxlab._ptx.source import Source
from ptxlab._ptx.syntax import Initial, Place, Reference, Variable

SPACES = frozenset({".reg", ".global", ".const", ".shared", ".local", ".param", ".tex"})
LINKAGES = frozenset({".visible", ".extern", ".weak", ".common"})
OPAQUE_TYPES = frozenset({"texref", "samplerref", "surfref"})
TYPE_BITS = {f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)} | {
    "pred": 1,
    "b128": 128,
    "f16": 16,
    "f16x2": 32,
    "f32": 32,
    "f64": 64,
}
_LATER_TYPES = frozenset({"b128", "f16x2", "texref", "surfref"})
_BYTE_MASKS = frozenset(0xFF << shift for shift in range(0, 64, 8))
_PLAIN_EXTENT = re.compile(r"\w*\s*\]")
_DECIMAL_LIST = r"\{((?:\s*+(?:0|[1-9][0-9]{0,17})\s*+(?:,|(?=\})))++)\}"


def declaration(cursor: Cursor) -> list[Variable]:
    """linkage* space qualifiers declarator (',' declarator)* ';'"""
    linkages = []
    while cursor.token in LINKAGES:
        cursor.note(cursor.token)
        linkages.append(cursor.take())
    if len(linkages) > 1:
        cursor.tolerate("a variable has only one linkage")
    first = _qualifiers(cursor)
    if first.points_to:
        cursor.tolerate("'.ptr' applies only to the parameters of a kernel")
    first.linkage = linkage = ".extern" if ".extern" in linkages else "".join(linkages[:1])
    variables = [_declarator(cursor, first)]
    while cursor.accept(","):
        like = Variable("", first.space, first.type, cursor.line, first.vector, first.align, linkage=linkage)
        variables.append(_declarator(cursor, like))
    cursor.expect(";")
    return variables


def parameters(cursor: Cursor) -> list[Variable]:
    """('(' parameter (',' parameter)* ')')?"""
    return cursor.enclosed("(", _parameter, ")") if cursor.token == "(" else []


def _parameter(cursor: Cursor) -> Variable:
    if cursor.token == ".hidden":
        cursor.tolerate("only tileiras may write '.hidden'")
        cursor.take()
    if cursor.token not in (".param", ".reg"):
        cursor.expected("'.param' or '.reg'")
    variable = _declarator(cursor, _qualifiers(cursor), may_be_unnamed=True)
    if variable.count is not None or variable.initialiser or len(variable.shape) > 1:
        cursor.tolerate("a parameter is a scalar or an array of one dimension, and has no initialiser")
    return variable


def attributes(cursor: Cursor) -> list[str]:
    """'.attribute' '(' attribute (',' attribute)* ')'"""
    cursor.take()
    found = cursor.enclosed("(", _attribute, ")")
    if not found:
        cursor.tolerate("this list of attributes is empty")
    return found


def _attribute(cursor: Cursor) -> str:
    """'.managed' | '.unified' '(' integer ',' integer ')'"""
    name = cursor.take()
    numbers = cursor.enclosed("(", expressions.integer, ")") if cursor.token == "(" else []
    if (name, len(numbers)) in ((".managed", 0), (".unified", 2)):
        cursor.note(name)
        cursor.note(f".attribute({name})")
    else:
        cursor.tolerate("an attribute is '.managed' or '.unified(id1, id2)'")
    return name


def _qualifiers(cursor: Cursor) -> Variable:
    """('.align' count)? space ('.align' count | '.vN' | attributes | '.ptr' space? ('.align' count)? | type)*"""
    line, leading = cursor.line, _alignment(cursor) if cursor.accept(".align") else None
    if cursor.token not in SPACES:
        cursor.expected("a state space")
    variable = Variable("", cursor.take()[1:], "", line, align=leading)
    while cursor.kind == "directive":
        word = cursor.token[1:]
        if (word in TYPE_BITS or word in OPAQUE_TYPES) and not variable.type:
            variable.type = cursor.take()[1:]
        elif word in ("v2", "v4", "v8"):
            if variable.type or variable.vector > 1:
                cursor.tolerate(f"'.{word}' must come once, before the type")
            variable.vector = int(cursor.take()[2:])
        elif cursor.accept(".align"):
            if (variable.type or variable.vector > 1) and variable.space != "param":
                cursor.tolerate("'.align' must come before the type")
            align = _alignment(cursor)
            variable.align = variable.align if variable.points_to else align
        elif word == "attribute":
            if variable.type:
                cursor.tolerate("'.attribute' must come before the type")
            variable.is_managed |= ".managed" in attributes(cursor)
        elif cursor.accept(".ptr"):
            cursor.note(".ptr")
            variable.points_to = "generic"
        elif variable.points_to and cursor.token in SPACES:
            if word not in ("global", "const", "shared", "local"):
                cursor.tolerate(f"'.ptr' cannot point to .{word}")
            variable.points_to = cursor.take()[1:]
        else:
            break
    if not variable.type:
        cursor.expected("a type")
    if variable.type in _LATER_TYPES:
        cursor.note(f".{variable.type}")
    if variable.space == "tex":
        cursor.note(".tex")
    return variable


def _alignment(cursor: Cursor) -> int:
    align = expressions.count(cursor)
    if align.bit_count() != 1 or align > 1 << 30:
        cursor.fail("an alignment must be a power of two, up to 2^30")
    return align


def _declarator(cursor: Cursor, variable: Variable, may_be_unnamed: bool = False) -> Variable:
    """name ('<' count '>' | ('[' integer? ']')*) ('=' initialiser)?"""
    if "." in cursor.token:
        cursor.expected("a name")
    if not (may_be_unnamed and cursor.token == "_"):
        cursor.check_name(cursor.token)
    variable.name = cursor.take_kind("name", "a name")
    if cursor.accept("<"):
        variable.count = expressions.count(cursor)
        cursor.expect(">")
        if cursor.token in ("[", "="):
            cursor.tolerate("numbered variables are not arrays, and have no initialiser")
    while cursor.accept("["):
        if not _PLAIN_EXTENT.match(cursor.source.code, cursor.start):
            cursor.tolerate("an array's extent must be one number")
        extent = 0 if cursor.token == "]" and not variable.shape else expressions.integer(cursor)
        if extent < 0 or len(variable.shape) >= 32:
            cursor.fail("this is not a valid array extent")
        variable.shape += (extent,)
        cursor.expect("]")
    if cursor.accept("="):
        variable.initialiser = Place(cursor.start, cursor.line)
        if cursor.token != "{" or not cursor.skip_braces():
            _initial(cursor)
    return variable


def initialiser(source: Source, place: Place) -> Initial:
    """Tables can be megabytes long, so they are parsed only when a kernel needs them."""
    return _initial(Cursor(source, *place))


def _initial(cursor: Cursor) -> Initial:
    """'{' initial (',' initial)* '}' | mask '(' initial ')' | reference | constant"""
    if cursor.token == "{":
        if table := re.compile(_DECIMAL_LIST).match(cursor.source.code, cursor.start):
            if table[1].endswith(","):
                cursor.tolerate("an initialiser cannot end in a comma")
            cursor.seek(table.end())
            return [int(item) for item in table[1].rstrip(",").split(",")]
        return cursor.enclosed("{", lambda inner: inner.nested(_initial), "}")
    if is_name(cursor):
        return _reference(cursor)
    value = expressions.constant(cursor)
    if not isinstance(value, int) or value <= 0 or not cursor.accept("("):
        return value
    cursor.note("mask()")
    if value not in _BYTE_MASKS:
        cursor.tolerate("a mask must choose one whole byte")
    masked = _reference(cursor) if is_name(cursor) else expressions.integer(cursor)
    cursor.expect(")")
    if isinstance(masked, int):
        return extract(masked, value)
    masked.mask = value
    return masked


def extract(value: int, mask: int) -> int:
    """The `mask()` operator: the chosen bits, moved to the bottom."""
    return (value & mask) // (mask & -mask)


def _reference(cursor: Cursor) -> Reference:
    """(name | 'generic' '(' name offset ')') offset"""
    reference = Reference(cursor.take())
    if reference.name == "generic" and cursor.accept("("):
        cursor.note("generic()")
        reference = Reference(cursor.take_kind("name", "a variable"), expressions.offset(cursor), generic=True)
        if reference.offset:
            cursor.tolerate("an offset is written as in 'generic(x) + 4'")
        cursor.expect(")")
    reference.offset += expressions.offset(cursor)
    return reference
