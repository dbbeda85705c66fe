"""Approximate functions.

Each gives the nearest number to a far more precise result, which keeps within the manual's bounds and is the same
on every host. A GPU interpolates from tables instead, and may differ in the last bits.
"""

import math
from collections.abc import Callable

from ptxlab._isa.chapters.floating_point import HALVES, finish, numbers
from ptxlab._isa.definition import Op, instruction, packed
from ptxlab._lanes import arithmetic, elementary
from ptxlab._lanes.formats import DOUBLE, SINGLE, Format
from ptxlab._lanes.operations import absolute, square_root
from ptxlab._lanes.values import F64, U64, Value, constant, select

_UPPER_WORD = Format(11, 20)
_FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    "rcp": lambda x: 1 / x,
    "sqrt": square_root,
    "rsqrt": lambda x: 1 / square_root(x.to(F64)),
    "sin": lambda x: elementary.sin(x.to(F64) * (1 / math.tau)),
    "cos": lambda x: elementary.cos(x.to(F64) * (1 / math.tau)),
    "lg2": elementary.log2,
    "ex2": elementary.exp2,
    "tanh": elementary.tanh,
}


@instruction("rcp|sqrt|rsqrt|sin|cos|lg2|ex2.approx.ftz?.f32 d, a", "1.4")
@instruction(f"tanh.approx.f32|{HALVES} d, a", "7.0 sm_75", {"bf16|bf16x2": "7.8 sm_90"})
@instruction("ex2.approx.f16|f16x2 d, a", "7.0 sm_75")
@instruction("ex2.approx.ftz.bf16|bf16x2 d, a", "7.8 sm_90")
@packed
def function(op: Op, a: Value) -> Value:
    return finish(op, op.result.format.encode(_FUNCTIONS[op.name](*numbers(op, a))))


@instruction("sin|cos.approx.2pi.ftz.f32 d, a", "9.5")
def of_turns(op: Op, a: Value) -> Value:
    turns = numbers(op, a)[0].to(F64)
    return finish(op, SINGLE.encode(elementary.sin(turns) if op.name == "sin" else elementary.cos(turns)))


@instruction("div.approx|full.ftz?.f32 d, a, b", "1.4")
def divide(op: Op, a: Value, b: Value) -> Value:
    x, y = numbers(op, a, b)
    # div.approx multiplies by a reciprocal, which is flushed for the largest divisors.
    return finish(op, SINGLE.encode(select(absolute(y) > 2.0**126, x * (0 / y), x / y) if "approx" in op else x / y))


@instruction("rsqrt.approx.f64 d, a", "1.4 (1.4 sm_13)")
def reciprocal_root(op: Op, a: Value) -> Value:
    return arithmetic.divide(DOUBLE, "rn", constant(F64, 1), arithmetic.root(DOUBLE, "rn", a.view(F64)).view(F64))


@instruction("rcp|rsqrt.approx.ftz.f64 d, a", "2.1 sm_20", {"rsqrt": "4.0"})
def of_upper_word(op: Op, a: Value) -> Value:
    """The lower word is never read, so a NaN whose payload is all there counts as an infinity."""
    x = DOUBLE.flush(a & -1 << 32).view(F64)
    return _UPPER_WORD.flush(_UPPER_WORD.encode(_FUNCTIONS[op.name](x))).to(U64) << 32
