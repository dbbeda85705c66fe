"""Approximate functions: what each form does round the bare functions of `interpolator`."""

import math

from ptxlab._isa.chapters.floating_point import HALVES, finish, numbers
from ptxlab._isa.definition import Op, instruction, packed
from ptxlab._isa.interpolator import BARE, chopped
from ptxlab._isa.tables import TURNS_IN_A_RADIAN
from ptxlab._lanes import arithmetic
from ptxlab._lanes.control import rarely
from ptxlab._lanes.formats import DOUBLE, HALF, SINGLE, Format
from ptxlab._lanes.operations import absolute, fused
from ptxlab._lanes.values import F32, F64, U32, U64, Value, constant, select

_UPPER_WORD = Format(11, 20)
_SMALLEST, _LARGE = 2.0**-126, 2.0**126


def _bare(name: str, x: Value) -> Value:
    return BARE[name](x.unsigned).view(F32)


def _scale_for(divisor: Value, *, of_large: bool = True) -> Value:
    """It brings a reciprocal into the range of normal numbers."""
    size, one = absolute(divisor), constant(F32, 1)
    return select(size < _SMALLEST, 2.0**24, select(size > _LARGE, 0.25, one) if of_large else one)


@instruction("rcp|sqrt|rsqrt|lg2|ex2.approx.ftz?.f32 d, a", "1.4")
def function(op: Op, a: Value) -> Value:
    if "ftz" in op:
        return BARE[op.name](a)
    x = SINGLE.decode(a)
    if op.name == "rcp":
        return SINGLE.encode(_bare("rcp", x * (scale := _scale_for(x))) * scale)
    if op.name == "ex2":
        result = _bare("ex2", select(x < -126, x * 0.5, x))
        return SINGLE.encode(result * select(x < -126, result, 1))
    is_tiny, one = absolute(x) < _SMALLEST, constant(F32, 1)
    result = _bare(op.name, x * select(is_tiny, 2.0**24, one))
    if op.name == "lg2":
        return SINGLE.encode(select(is_tiny, result - 24, result))
    return SINGLE.encode(result * select(is_tiny, 2.0 ** (12 if op.name == "rsqrt" else -12), one))


@instruction("sin|cos.approx.ftz?.f32 d, a", "1.4")
def of_radians(op: Op, a: Value) -> Value:
    return BARE[op.name](chopped(SINGLE.decode(a).to(F64) * TURNS_IN_A_RADIAN))


@instruction("sin|cos.approx.2pi.ftz.f32 d, a", "9.5")
@instruction("tanh.approx.f32 d, a", "7.0 sm_75")
def bare(op: Op, a: Value) -> Value:
    return BARE[op.name](a)


@instruction(f"tanh.approx.{HALVES} d, a", "7.0 sm_75", {"bf16|bf16x2": "7.8 sm_90"})
@instruction("ex2.approx.f16|f16x2 d, a", "7.0 sm_75")
@instruction("ex2.approx.ftz.bf16|bf16x2 d, a", "7.8 sm_90")
@packed
def of_half(op: Op, a: Value) -> Value:
    format = op.result.format
    result = _bare(op.name, format.decode(a))
    return format.encode(select(result >= 2.0**16, math.inf, result) if format == HALF else result, "rz")


@instruction("div.approx|full.ftz?.f32 d, a, b", "1.4")
def divide(op: Op, a: Value, b: Value) -> Value:
    x, y = numbers(op, a, b)
    scale = _scale_for(y, of_large="full" in op)
    factor = _bare("rcp", y * scale)
    if op.notes["b"].is_literal:
        # The assembler works out the reciprocal of a constant itself.
        factor = select(scale == 1, select(absolute(y) > _LARGE, factor, 1 / y), factor)
    # A flushed divisor is 0, and needs no scale.
    x = x if op.satisfies("approx ftz") else x * select(y == 0, 1, scale)
    return finish(op, SINGLE.encode(x * factor), lambda: x.to(F64) * factor.to(F64))


def _of_upper_word(name: str, a: Value) -> Value:
    """The lower word is never read, so a NaN whose payload is all there counts as an infinity."""
    return BARE[name]((a >> 32).to(U32), _UPPER_WORD).to(U64) << 32


@instruction("rcp|rsqrt.approx.ftz.f64 d, a", "2.1 sm_20", {"rsqrt": "4.0"})
def of_upper_word(op: Op, a: Value) -> Value:
    return _of_upper_word(op.name, a)


@instruction("rsqrt.approx.f64 d, a", "1.4 (1.4 sm_13)")
def reciprocal_root(op: Op, a: Value) -> Value:
    """One step of third order from the interpolator's guess."""
    is_tiny, one = DOUBLE.is_tiny(a), constant(F64, 1)
    x = a.view(F64) * select(is_tiny, 2.0**54, one)
    guess = _of_upper_word("rsqrt", x.unsigned).view(F64)
    residue = fused(x, -(guess * guess), 1)
    result = fused(fused(residue, 3 / 8, 1 / 2), guess * residue, guess) * select(is_tiny, 2.0**27, one)

    def special() -> Value:
        return arithmetic.divide(DOUBLE, "rn", one, arithmetic.root(DOUBLE, "rn", a.view(F64)).view(F64))

    return rarely((a == 0) | (a > DOUBLE.largest), special, result.unsigned)
