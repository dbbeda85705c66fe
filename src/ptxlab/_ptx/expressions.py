"""Constant expressions (manual 4.5): C's operators over s64, u64 and f64, folded as they are read."""

import math
import operator
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ptxlab._ptx.cursor import Cursor
from ptxlab._ptx.syntax import Real

_MASK = (1 << 64) - 1
_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {mark: level for level, marks in enumerate(_LEVELS) for mark in marks.split()}
_Operators = dict[str, Callable[[Any, Any], Any]]
_ARITHMETIC: _Operators = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE: _Operators = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_COMPARISONS: _Operators = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}


class _Integer(NamedTuple):
    value: int
    unsigned: bool


_Number = _Integer | Real


def real_value(real: Real) -> float:
    value: float = struct.unpack("<f" if real.width == 32 else "<d", real.bits.to_bytes(real.width // 8, "little"))[0]
    return value


def real_bits(literal: int | Real, width: int) -> int:
    """A literal as an f32 or an f64, rounded to nearest."""
    if isinstance(literal, Real) and literal.width == width:
        return literal.bits
    value = real_value(literal) if isinstance(literal, Real) else float(literal)
    try:
        return int.from_bytes(struct.pack("<f" if width == 32 else "<d", value), "little")
    except OverflowError:
        return 0xFF800000 if value < 0 else 0x7F800000


def constant(cursor: Cursor) -> int | Real:
    number = _conditional(cursor)
    return number if isinstance(number, Real) else number.value


def integer(cursor: Cursor) -> int:
    return _whole(cursor, _conditional(cursor)).value


def count(cursor: Cursor) -> int:
    """One literal, where an expression would swallow what follows."""
    return _whole(cursor, _literal(cursor)).value


def offset(cursor: Cursor) -> int:
    """('+' expression)? after a name."""
    if cursor.token == "-":
        cursor.tolerate("a negative offset is written as in 'x+-4'")
    return integer(cursor) if cursor.token == "-" or cursor.accept("+") else 0


def _wrap(value: int, unsigned: bool) -> _Integer:
    value &= _MASK
    return _Integer(value - (1 << 64) if value >> 63 and not unsigned else value, unsigned)


def _double(value: float) -> Real:
    return Real(int.from_bytes(struct.pack("<d", value), "little"), 64)


def _whole(cursor: Cursor, number: _Number) -> _Integer:
    if isinstance(number, Real):
        cursor.fail("an integer is needed here, not a floating-point number")
    return number


def _conditional(cursor: Cursor) -> _Number:
    """binary ('?' conditional ':' conditional)?"""
    condition = _binary(cursor, 0)
    if not cursor.accept("?"):
        return condition
    yes = cursor.nested(_conditional)
    cursor.expect(":")
    no = cursor.nested(_conditional)
    chosen = yes if _whole(cursor, condition).value else no
    if isinstance(yes, Real) and isinstance(no, Real):
        cursor.tolerate("'?' chooses only between integers")
        return chosen
    return _wrap(_whole(cursor, chosen).value, _whole(cursor, yes).unsigned or _whole(cursor, no).unsigned)


def _binary(cursor: Cursor, lowest: int) -> _Number:
    """unary (operator unary)*, with a stack so that only parentheses recurse."""
    values, marks = [_unary(cursor)], list[str]()
    while True:
        level = _PRECEDENCE.get(cursor.token, -1)
        while marks and _PRECEDENCE[marks[-1]] >= level:
            right = values.pop()
            values.append(_apply(cursor, marks.pop(), values.pop(), right))
        if level < lowest:
            return values[0]
        marks.append(cursor.take())
        values.append(_unary(cursor))


def _apply(cursor: Cursor, mark: str, left: _Number, right: _Number) -> _Number:
    if isinstance(left, Real) or isinstance(right, Real):
        if not all(isinstance(n, Real) and n.width == 64 for n in (left, right)):
            cursor.tolerate("an expression cannot have a 0f literal, nor mix integers with floating-point numbers")
        x, y = (real_value(n) if isinstance(n, Real) else float(n.value) for n in (left, right))
        return _apply_real(cursor, mark, x, y)
    if mark in ("&&", "||"):
        return _Integer(int((all if mark == "&&" else any)((left.value, right.value))), False)
    if mark in ("<<", ">>"):
        shift = min(right.value & _MASK, 64)
        return _wrap(left.value << shift if mark == "<<" else left.value >> shift, left.unsigned)
    unsigned = left.unsigned or right.unsigned
    a, b = _wrap(left.value, unsigned).value, _wrap(right.value, unsigned).value
    if mark in _COMPARISONS:
        return _Integer(int(_COMPARISONS[mark](a, b)), False)
    if mark not in ("/", "%"):
        return _wrap((_ARITHMETIC | _BITWISE)[mark](a, b), unsigned)
    if b == 0:
        cursor.fail("a constant expression divides by zero")
    if mark == "%":
        return _wrap((a & _MASK) % (b & _MASK), False)
    return _wrap(abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1), unsigned)


def _apply_real(cursor: Cursor, mark: str, x: float, y: float) -> _Number:
    if mark in _COMPARISONS:
        return _Integer(int(_COMPARISONS[mark](x, y)), False)
    if mark in _ARITHMETIC:
        return _double(_ARITHMETIC[mark](x, y))
    if mark != "/":
        cursor.fail(f"'{mark}' does not apply to floating-point numbers")
    if not y:
        cursor.tolerate("a constant expression divides by zero")
    return _double(x / y if y else x * math.copysign(math.inf, y))


def _unary(cursor: Cursor) -> _Number:
    """('+' | '-' | '!' | '~' | cast) unary | '(' conditional ')' | literal"""
    if cursor.token in ("+", "-", "!", "~"):
        mark, number = cursor.take(), cursor.nested(_unary)
        if mark == "+":
            return number
        if mark == "-" and isinstance(number, Real):
            if number.width == 32:
                cursor.tolerate("a 0f literal cannot be negated: set its top bit")
            return Real(number.bits ^ 1 << number.width - 1, number.width)
        value, unsigned = _whole(cursor, number)
        return {"-": _wrap(-value, unsigned), "!": _Integer(int(not value), False), "~": _wrap(~value, True)}[mark]
    if not cursor.accept("("):
        return _literal(cursor)
    if cursor.token in (".s64", ".u64"):
        unsigned = cursor.take() == ".u64"
        cursor.expect(")")
        return _wrap(_whole(cursor, cursor.nested(_unary)).value, unsigned)
    number = cursor.nested(_conditional)
    cursor.expect(")")
    return number


def _literal(cursor: Cursor) -> _Number:
    if cursor.accept("WARP_SZ"):
        return _Integer(32, False)
    if cursor.kind != "number":
        cursor.expected("a constant")
    text = cursor.token.lower()
    number: _Number
    try:
        if text.startswith(("0f", "0d")):
            number = Real(int(text[2:], 16), 32 if text[1] == "f" else 64)
            if len(text) != 2 + number.width // 4:
                cursor.fail(f"a {text[:2]} literal needs exactly {number.width // 4} hexadecimal digits")
        elif not text.startswith("0x") and ("." in text or "e" in text):
            number = _double(float(text))
            is_zero = not text.partition("e")[0].strip("0.")
            if not (is_zero or sys.float_info.min <= float(text) <= sys.float_info.max):
                cursor.tolerate("this number is too large or too small for an .f64")
        else:
            digits = text.removesuffix("u")
            value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
            if value > _MASK:
                cursor.fail("this number does not fit in 64 bits")
            number = _Integer(value, text != digits or value >> 63 == 1)
    except ValueError:
        cursor.expected("a well-formed number")
    cursor.take()
    return number
