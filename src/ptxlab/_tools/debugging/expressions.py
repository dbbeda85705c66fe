"""C's expressions, without assignments or calls, and with gdb's `@` for so many elements from a place."""

import functools
import math
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from ptxlab._tools.debugging.values import BOOL, DOUBLE, INT, LONG, NAMED_TYPES, CType, CValue, DebugError

_TOKEN = re.compile(
    r"0[xX][\da-fA-F]+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?[fFuUlL]*|\$?\w+(?:::\w+)*|->|<<|>>|[<>=!]=|&&|\|\||\S"
)
_LEVELS = [each.split() for each in ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "@", "+ -", "* / %")]
_TESTS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "<<": lambda a, b: a << b % 64,
    ">>": lambda a, b: a >> b % 64,
}
_LONGEST = 200


class Expression(NamedTuple):
    operator: str
    """Or `name`, `number`, `cast`, or `#` for `sizeof`."""
    parts: tuple[Any, ...]


class NameScope(Protocol):
    def value_of(self, name: str) -> CValue: ...

    def at(self, address: int, type: CType, space: str = "") -> CValue: ...


class _ExpressionParser:
    def __init__(self, text: str) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        if len(self._tokens) > _LONGEST:
            raise DebugError(f"an expression can have {_LONGEST} parts at most")

    def _accept(self, *choices: str) -> str:
        return self._tokens.pop() if self._tokens[-1] in choices else ""

    def expect(self, token: str) -> None:
        if self._tokens[-1] != token:
            raise DebugError(f"expected {repr(token) if token else 'the end'}, found {self._tokens[-1] or 'the end'!r}")
        self._tokens[1:] = self._tokens[1:-1] if token else []

    def choice(self) -> Expression:
        term = self._binary(0)
        if not self._accept("?"):
            return term
        first = self.choice()
        self.expect(":")
        return Expression("?", (term, first, self.choice()))

    def _binary(self, lowest: int) -> Expression:
        term = self._unary()
        while (level := next((at for at, each in enumerate(_LEVELS) if self._tokens[-1] in each), -1)) >= lowest:
            term = Expression(self._tokens.pop(), (term, self._binary(level + 1)))
        return term

    def _unary(self) -> Expression:
        if sign := self._accept("-", "!", "~", "*", "&"):
            return Expression(sign, (self._unary(),))
        if self._accept("sizeof"):
            return (
                Expression("number", (self._type().size,)) if self._is_at_type() else Expression("#", (self._unary(),))
            )
        if self._is_at_type():
            return Expression("cast", (self._type(), self._unary()))
        term = self._primary()
        while step := self._accept("[", ".", "->"):
            if step == "[":
                term = Expression("[", (term, self.choice()))
                self.expect("]")
            else:
                term = Expression(".", (Expression("*", (term,)) if step == "->" else term, self._word()))
        return term

    def _is_at_type(self) -> bool:
        return self._tokens[-1] == "(" and self._tokens[-2] in (*NAMED_TYPES, "const")

    def _type(self) -> CType:
        self.expect("(")
        self._accept("const")
        words = [*iter(lambda: self._accept(*NAMED_TYPES), "")]
        if not (type := NAMED_TYPES.get(" ".join(words))):
            raise DebugError(f"'{' '.join(words)}' is not a type")
        while self._accept("*"):
            type = type.pointer()
        self.expect(")")
        return type

    def _word(self) -> str:
        if not re.match(r"[\w$]|\.\d", self._tokens[-1]):
            raise DebugError(f"expected a name or a number, found {self._tokens[-1] or 'the end'!r}")
        return self._tokens.pop()

    def _primary(self) -> Expression:
        if self._accept("("):
            term = self.choice()
            self.expect(")")
            return term
        word = self._accept("%") + self._word()
        if word in ("true", "false"):
            return Expression("number", (int(word == "true"),))
        if word[0] not in ".0123456789":
            return Expression("name", (word,))
        text = word if word[:2] in ("0x", "0X") else word.rstrip("fFuUlL")
        try:
            return Expression(
                "number", (int(text, 16) if "x" in text.lower() else int(text) if text.isdecimal() else float(text),)
            )
        except ValueError:
            raise DebugError(f"'{word}' is not a number") from None


@functools.lru_cache(256)
def parse(text: str) -> Expression:
    parser = _ExpressionParser(text)
    term = parser.choice()
    parser.expect("")
    return term


def equalities(term: Expression) -> list[tuple[Expression, int]]:
    """What must equal which whole number, for a condition to hold."""
    if term.operator == "&&":
        return [each for part in term.parts for each in equalities(part)]
    pairs = (term.parts, term.parts[::-1]) if term.operator == "==" else ()
    return [(one, other.parts[0]) for one, other in pairs if other.operator == "number" and type(other.parts[0]) is int]


def _element(base: CValue, index: int, scope: NameScope) -> CValue:
    element = base.type.element
    if base.type.kind == "array":
        return base.part(index * element.size, element)
    return scope.at(int(base.number) + index * element.size, element, base.type.space)


def _address(value: CValue) -> int:
    if value.address is None:
        raise DebugError("that is not in memory")
    return value.address


def _of_one(sign: str, value: CValue, scope: NameScope) -> CValue:
    if sign == "*":
        return _element(value, 0, scope)
    if sign == "&":
        return CValue.of(value.type.pointer(), _address(value))
    if sign == "#":
        return CValue.of(LONG, value.type.size)
    if sign == "!":
        return CValue.of(BOOL, not value.number)
    return _of_two("-" if sign == "-" else "^", CValue.of(INT, 0 if sign == "-" else -1), value)


def _of_two(sign: str, left: CValue, right: CValue) -> CValue:
    a, b = left.number, right.number
    if sign in _TESTS:
        return CValue.of(BOOL, _TESTS[sign](a, b))
    if left.type.target and sign in "+-":
        size = left.type.element.size or 1
        if right.type.target:
            return CValue.of(LONG, (a - b) // size)
        return CValue.of(left.type.element.pointer()._replace(space=left.type.space), _ARITHMETIC[sign](a, b * size))
    type = max(INT, left.type, right.type, key=lambda each: (each.kind == "float", each.size, each.kind == "unsigned"))
    if type.kind == "float" and sign not in "+-*/":
        raise DebugError(f"'{sign}' takes whole numbers")
    if sign in _ARITHMETIC:
        return CValue.of(type, _ARITHMETIC[sign](a, b))
    if type.kind == "float":
        return CValue.of(type, a / b if b else math.inf * a)
    if not b:
        raise DebugError("that divides by zero")
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return CValue.of(type, quotient if sign == "/" else a - quotient * b)


def evaluate(term: Expression, scope: NameScope) -> CValue:
    def part(index: int) -> CValue:
        return evaluate(term.parts[index], scope)

    match term.operator, len(term.parts):
        case "number", _:
            number = term.parts[0]
            return CValue.of(DOUBLE if isinstance(number, float) else INT if number < 1 << 31 else LONG, number)
        case "name", _:
            return scope.value_of(term.parts[0])
        case "cast", _:
            return CValue.of(term.parts[0], part(1).number)
        case ".", _:
            return part(0).member(term.parts[1])
        case "[", _:
            return _element(part(0), int(part(1).number), scope)
        case "?", _:
            return part(1 if part(0).number else 2)
        case "&&", _:
            return CValue.of(BOOL, bool(part(0).number and part(1).number))
        case "||", _:
            return CValue.of(BOOL, bool(part(0).number or part(1).number))
        case "@", _:
            return scope.at(_address(first := part(0)), first.type.array(max(int(part(1).number), 1)))
        case _, 1:
            return _of_one(term.operator, part(0), scope)
    return _of_two(term.operator, part(0), part(1))
