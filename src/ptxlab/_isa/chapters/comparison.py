"""Comparison and selection, in every precision."""

import operator

from ptxlab._isa.chapters.floating_point import FLUSHING, HALVES, numbers
from ptxlab._isa.chapters.integer import INTEGERS
from ptxlab._isa.chapters.logic import BITS, combine
from ptxlab._isa.definition import Form, Op, instruction, packed, traits
from ptxlab._lanes.formats import SINGLE
from ptxlab._lanes.operations import is_nan
from ptxlab._lanes.values import Type, Value, constant, select

ORDERED = "eq|ne|lt|le|gt|ge"
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_UNORDERED = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "num": "nan"}
"""Each is the negation of another test."""
_TESTS = "|".join([ORDERED, *_UNSIGNED, *_UNORDERED, "nan"])
_LOGIC = "and|or|xor"
_SCALARS = f"{BITS}|{INTEGERS}|f32|f64"
_SETP_FLOORS = {**FLUSHING, "f16|f16x2": "4.2 sm_53", "bf16|bf16x2": "7.8 sm_90"}


def compare(test: str, a: Value, b: Value) -> Value:
    if test in _UNORDERED:
        return ~compare(_UNORDERED[test], a, b)
    if test == "nan":
        return is_nan(a) | is_nan(b)
    if test == "ne" and a.type.kind == "f":
        return (a < b) | (a > b)
    result: Value = getattr(operator, _UNSIGNED.get(test, test))(a, b)
    return result


def _suits_its_type(form: Form) -> bool:
    source, test = form.types[-1], form.pick(_TESTS)
    if "ftz" in form and (source.element not in ("f32", "f16") or "bf16" in form):
        return False
    if source.is_float:
        return test not in _UNSIGNED
    return test in {"b": "eq|ne", "s": ORDERED, "u": "|".join([ORDERED, *_UNSIGNED])}[source.name[0]].split("|")


def _test(op: Op, a: Value, b: Value) -> Value:
    return compare(op.pick(_TESTS), *(numbers(op, a, b) if op.sources[0].is_float else (a, b)))


def _with(op: Op, truth: Value, c: Value | None) -> Value:
    return truth if c is None else combine(op.pick(_LOGIC), truth, c)


def setp(op: Op, a: Value, b: Value, c: Value | None = None) -> tuple[Value, Value]:
    """The second result is of the opposite test or, for pairs, of the upper halves."""
    truths = [_test(op, x, y) for x, y in zip(op.sources[0].unpack(a), op.sources[0].unpack(b), strict=True)]
    first, second = truths if len(truths) == 2 else (truths[0], ~truths[0])
    return _with(op, first, c), _with(op, second, c)


@packed
def set_(op: Op, a: Value, b: Value, c: Value | None = None) -> Value:
    element = Type("u", op.result.bits // op.sources[0].length)
    return select(
        _with(op, _test(op, a, b), c), constant(element, op.result.format.one if op.result.is_float else -1), 0
    )


_SET_TYPES = {
    f"u32|s32|f32.{_SCALARS}": "1.0",
    f"f16.{_SCALARS}|f16": "4.2 sm_53",
    "f16x2.f16x2": "4.2 sm_53",
    "u16|s16|u32|s32.f16": "6.5 sm_53",
    "u32|s32.f16x2": "6.5 sm_53",
    f"bf16.{_SCALARS}|f16|bf16": "7.8 sm_90",
    "u16|s16|u32|s32.bf16": "7.8 sm_90",
    "u32|s32|bf16x2.bf16x2": "7.8 sm_90",
}
for _logic, _c in (("", ""), (f".{_LOGIC}", ", c:pred")):
    _pattern = f"setp.{_TESTS}{_logic}.ftz?.{_SCALARS}|{HALVES} p:pred$|q:pred$?, a, b{_c}"
    instruction(_pattern, "1.0", _SETP_FLOORS, when=_suits_its_type)(setp)
    for _types, _floor in _SET_TYPES.items():
        instruction(f"set.{_TESTS}{_logic}.ftz?.{_types} d, a:2, b:2{_c}", _floor, FLUSHING, when=_suits_its_type)(set_)
instruction(f"set.{_TESTS}.u8x4|s8x4|u16x2|s16x2 d, a, b", "9.4 sm_107f", when=_suits_its_type)(set_)


@instruction(f"selp.{_SCALARS} d, a, b, c:pred", "1.0", FLUSHING)
@traits(is_bitwise=True, first_chooser="c")
def select_by_predicate(op: Op, a: Value, b: Value, c: Value) -> Value:
    return select(c, a, b)


@instruction(f"slct.{_SCALARS}.s32 d, a, b, c:2", "1.0", FLUSHING)
@instruction(f"slct.ftz?.{_SCALARS}.f32 d, a, b, c:2", "1.0", FLUSHING)
@traits(is_bitwise=True, first_chooser="c")
def select_by_sign(op: Op, a: Value, b: Value, c: Value) -> Value:
    if op.types[1].is_float:
        c = SINGLE.decode(SINGLE.flush(c) if "ftz" in op else c)
    return select(c >= 0, a, b)
