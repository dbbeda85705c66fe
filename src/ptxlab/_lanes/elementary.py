"""The power and the logarithm that textures need, of f32 arguments, computed in f64 with bits to spare.

They use only IEEE additions, multiplications and divisions, never the host's libm, so every host gets the same bits.
"""

import math
from collections.abc import Sequence

from ptxlab._lanes.formats import DOUBLE
from ptxlab._lanes.values import F64, S32, Value, constant, select

_LN2 = 0.6931471805599453
ROUNDER = 1.5 * 2.0**52
"""Adding this rounds a small number to an integer, which the low bits then hold."""


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Lowest power first."""
    result = constant(F64, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _limited(x: Value, bound: float) -> Value:
    return select(x > bound, bound, select(x < -bound, -bound, x))


def exp2(x: Value) -> Value:
    x = _limited(x.to(F64), 200)
    shifted = x + ROUNDER
    reduced = (x - (shifted - ROUNDER)) * _LN2
    scale = ((shifted.unsigned + DOUBLE.bias) << 52).view(F64)
    return scale * (reduced * _polynomial(reduced, [1 / math.factorial(n) for n in range(1, 11)]) + 1)


def log2(x: Value) -> Value:
    wide = x.to(F64)
    root_half = 0x3FE6A09E667F3BCD
    exponent = (wide.unsigned - root_half).signed >> 52
    mantissa = (wide.signed - (exponent << 52)).view(F64)
    ratio = (mantissa - 1) / (mantissa + 1)
    result = ratio * _polynomial(ratio * ratio, [2 / _LN2 / n for n in range(1, 16, 2)]) + exponent.to(S32).to(F64)
    return select(wide == 0, -math.inf, select(wide < 0, math.nan, select(wide < math.inf, result, wide)))
