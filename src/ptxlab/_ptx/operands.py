"""Operands. Compilers repeat the same few spellings, so each is parsed once and remembered."""

import re

from ptxlab._ptx import expressions
from ptxlab._ptx.cursor import IDENTIFIER, MODIFIER, Cursor
from ptxlab._ptx.syntax import Address, Element, Group, Operand, Prefixed, Real, Reference

_MOST_REMEMBERED = 1 << 16
_DECIMAL = r"-?(?:0|[1-9][0-9]{0,17})"
_PLAIN = re.compile(
    rf"\s*(?:({_DECIMAL})|0[fF]([0-9A-Fa-f]{{8}})|(?!WARP_SZ)({IDENTIFIER}(?:{MODIFIER})?)"
    rf"|\[\s*(?!WARP_SZ)({IDENTIFIER})\s*(?:\+\s*({_DECIMAL})\s*)?\])\s*"
)
_VECTOR = re.compile(r"\s*\{([^{}]*)\}\s*")
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{}]{0,200}+\})")
_PREFIXED = re.compile(r"[!-]\s*(?!WARP_SZ)[A-Za-z_$%]")
_remembered: dict[str, Operand] = {}


def plain_operands(text: str) -> tuple[Operand, ...] | None:
    """Names, decimal and f32 literals, simple addresses, and vectors of those. None if `operand` is needed."""
    pieces = text.split(",") if "{" not in text else _COMMA_OUTSIDE_BRACES.split(text)
    operands = []
    for piece in pieces:
        found = _remembered.get(piece)
        if found is None and (found := _plain(piece)) is None:
            return None
        operands.append(found)
    return tuple(operands)


def _plain(piece: str) -> Operand | None:
    found: Operand
    if match := _PLAIN.fullmatch(piece):
        decimal, single, name, base, offset = match.groups()
        found = (
            Address(base, int(offset or 0)) if base else name or (Real(int(single, 16), 32) if single else int(decimal))
        )
    elif (match := _VECTOR.fullmatch(piece)) and (items := plain_operands(match[1])):
        found = Group("{", items)
    else:
        return None
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    _remembered[piece] = found
    return found


def is_name(cursor: Cursor) -> bool:
    return cursor.kind == "name" and cursor.token != "WARP_SZ"


def operand(cursor: Cursor) -> Operand:
    """single ('|' single)?"""
    first = _single(cursor)
    return Group("|", (first, _single(cursor))) if cursor.accept("|") else first


def _single(cursor: Cursor) -> Operand:
    if is_name(cursor):
        return _named(cursor)
    if cursor.token == "[":
        return cursor.nested(_address)
    if cursor.token == "{":
        return Group("{", tuple(cursor.enclosed("{", lambda inner: inner.nested(_single), "}")))
    if _PREFIXED.match(cursor.source.code, cursor.start):
        return Prefixed(cursor.take(), cursor.take_kind("name", "a register"))
    if cursor.kind not in ("number", "name") and cursor.token not in ("+", "-", "!", "~", "("):
        cursor.expected("an operand")
    return expressions.constant(cursor)


def call_operand(cursor: Cursor) -> Operand:
    """In `call`, parentheses hold a list and not an expression."""
    return Group("(", tuple(cursor.enclosed("(", _single, ")"))) if cursor.token == "(" else _single(cursor)


def _named(cursor: Cursor) -> Operand:
    """name | name offset | name '[' index ']'"""
    name = cursor.take()
    if cursor.kind == "directive":
        name += cursor.take()
    if cursor.accept("["):
        index, offset = _base_and_offset(cursor)
        cursor.expect("]")
        return Element(name, index, offset)
    return Reference(name, expressions.offset(cursor)) if cursor.token in ("+", "-") else name


def _base_and_offset(cursor: Cursor) -> tuple[str | None, int]:
    if is_name(cursor):
        return cursor.take(), expressions.offset(cursor)
    return None, expressions.integer(cursor)


def _address(cursor: Cursor) -> Address:
    """'[' (name offset | integer) (',' single)* ']' '.unified'?"""
    cursor.expect("[")
    base, offset = _base_and_offset(cursor)
    coordinates = cursor.separated(_single) if cursor.accept(",") else []
    if coordinates and offset:
        cursor.tolerate("an address with coordinates cannot have an offset: add it to the register first")
    cursor.expect("]")
    if cursor.accept(".unified"):
        cursor.note(".unified")
    return Address(base, offset, tuple(coordinates))
