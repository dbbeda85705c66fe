"""Video instructions: arithmetic on selected bytes and half-words."""

import re

from ptxlab._isa.chapters.bit_fields import clamp_or_wrap
from ptxlab._isa.chapters.comparison import ORDERED, compare
from ptxlab._isa.definition import Form, Op, instruction
from ptxlab._lanes.operations import absolute, maximum, minimum, saturate, split
from ptxlab._lanes.values import S32, S64, U32, Type, Value, select

_SIGN = "u32|s32"
_SCALAR, _SIMD = "2.0 sm_20", "3.0 sm_30"
_SELECTORS = {1: ("b[0-3]|h[01]",) * 2, 2: ("h(0|1|10)", "h[0-3]{2}"), 4: ("b(?=.)3?2?1?0?", "b[0-7]{4}")}
"""For each number of elements, the selectors of a destination and of a source."""


def _elements(form: Form) -> int:
    return int(form.name[-1]) if form.name[-1].isdigit() else 1


def is_selector(form: Form, selector: str, of_destination: bool) -> bool:
    return re.fullmatch(_SELECTORS[_elements(form)][not of_destination], selector) is not None


def _part(selector: str) -> tuple[int, int]:
    """The position and width of what `b2` or `h1` selects."""
    bits = {"b": 8, "h": 16, "": 32}[selector[:1]]
    return int(selector[1:] or 0) * bits, bits


def _select(op: Op, name: str, value: Value) -> Value:
    shift, bits = _part(op.notes[name].selector)
    return (value >> shift).to(value.type.resized(bits)).to(S64)


def _primary(op: Op, a: Value, b: Value) -> Value:
    """On integers wide enough not to overflow."""
    operation = op.name[1:].rstrip("24")
    if operation == "set":
        return compare(op.pick(ORDERED), a, b).to(a.type)
    if operation == "shr":
        return a >> clamp_or_wrap(op, b)
    if operation == "shl":
        # The manual's intermediate result has 34 bits.
        return (a << clamp_or_wrap(op, b) << 30) >> 30
    total = a + b
    return {
        "add": total,
        "sub": a - b,
        "absdiff": absolute(a - b),
        "min": minimum(a, b),
        "max": maximum(a, b),
        "avrg": select(total >= 0, total + 1, total) >> 1,
    }[operation]


def scalar(op: Op, a: Value, b: Value, c: Value | None = None) -> Value:
    result = _primary(op, _select(op, "a", a), _select(op, "b", b))
    shift, bits = _part(op.notes["d"].selector)
    if "sat" in op:
        result = saturate(result, op.result.lanes_type.resized(bits))
    if c is None:
        return result.to(U32)
    if secondary := op.pick("add|min|max"):
        c = c.to(S64)
        return {"add": result + c, "min": minimum(result, c), "max": maximum(result, c)}[secondary].to(U32)
    field = (1 << bits) - 1 << shift
    return result.to(U32) << shift & field | c.unsigned & ~field


for _syntax, _d, _sources, _c in (
    (f"vadd|vsub|vabsdiff|vmin|vmax.{_SIGN}.{_SIGN}.{_SIGN}.sat?", "d", "a:2~, b:3~", "c"),
    (f"vshl|vshr.{_SIGN}.{_SIGN}.u32.sat?.clamp|wrap", "d", "a:2~, b:3~", "c"),
    (f"vset.{_SIGN}.{_SIGN}.{ORDERED}", "d:u32", "a~, b:2~", "c:u32"),
):
    instruction(f"{_syntax} {_d}, {_sources}", _SCALAR)(scalar)
    instruction(f"{_syntax}.add|min|max {_d}, {_sources}, {_c}", _SCALAR)(scalar)
    instruction(f"{_syntax} {_d}~, {_sources}, {_c}", _SCALAR)(scalar)


@instruction(f"vmad.{_SIGN}.{_SIGN}.{_SIGN}.sat?.shr7|shr15? d, a:2~-, b:3~-, c-", _SCALAR)
@instruction(f"vmad.{_SIGN}.{_SIGN}.{_SIGN}.po.sat?.shr7|shr15? d, a:2~, b:3~, c", _SCALAR)
def multiply_add(op: Op, a: Value, b: Value, c: Value) -> Value:
    negates_product, negates_c = op.notes["a"].negated != op.notes["b"].negated, op.notes["c"].negated
    is_signed = a.type.is_signed or b.type.is_signed or negates_product or negates_c
    wide = Type("s", 128)
    product = _select(op, "a", a).to(wide) * _select(op, "b", b).to(wide)
    addend = (c.signed if is_signed else c.unsigned).to(wide)
    total = addend - product if negates_product else product - addend if negates_c else product + addend
    result = (total + ("po" in op)) >> int(op.pick("shr7|shr15", "shr0")[3:])
    return (saturate(result, S32 if is_signed else U32) if "sat" in op else result).to(U32)


_OPERATIONS = "|".join(f"v{name}{count}" for name in ("add", "sub", "avrg", "absdiff", "min", "max") for count in "24")


@instruction(f"{_OPERATIONS}.{_SIGN}.{_SIGN}.{_SIGN}.sat|add? d~, a:2~!, b:3~!, c!", _SIMD)
@instruction(f"vset2|vset4.{_SIGN}.{_SIGN}.{ORDERED}.add? d:u32~, a~!, b:2~!, c!", _SIMD)
def simd(op: Op, a: Value, b: Value, c: Value) -> Value:
    count = _elements(op)
    bits, result = 32 // count, c.unsigned

    def chosen(name: str, first: int) -> list[int]:
        return [int(digit) for digit in op.notes[name].selector[:0:-1]] or list(range(first, first + count))

    def operands(name: str, type: Type, first: int) -> list[Value]:
        pool = split(a, type.resized(bits)) + split(b, type.resized(bits))
        return [pool[index].to(S32) for index in chosen(name, first)]

    left, right = operands("a", a.type, 0), operands("b", b.type, count)
    for index in chosen("d", 0):
        value = _primary(op, left[index], right[index])
        value = (saturate(value, op.result.lanes_type.resized(bits)) if "sat" in op else value).unsigned
        field = (1 << bits) - 1 << index * bits
        result = result + value if "add" in op else result & ~field | value << index * bits & field
    return result
