"""Approximate instructions. The oracle is a range: MPFR's value, give or take the manual's bound.

At zeros, infinities and NaNs, where the manual has tables, the range is the one value that IEEE 754 gives.
"""

import math

import gmpy2
from gmpy2 import mpfr

from arithmetic.floats import F32, F64
from arithmetic.oracles.floating_point import QUIET, format_of, reader
from arithmetic.oracles.registry import fields, oracle

_PRECISE = gmpy2.context(precision=70)
_TURN = gmpy2.const_pi(400) * 2
_FUNCTIONS = {
    "rcp": lambda x: _PRECISE.div(1, x),
    "sqrt": _PRECISE.sqrt,
    "rsqrt": lambda x: _PRECISE.div(1, _PRECISE.sqrt(x)),
    "sin": _PRECISE.sin,
    "cos": _PRECISE.cos,
    "lg2": _PRECISE.log2,
    "ex2": _PRECISE.exp2,
    "tanh": _PRECISE.tanh,
    "div": _PRECISE.div,
}


class Near:
    """Equals the codes of the numbers within a distance of a value, and that of the value when rounded."""

    def __init__(self, format, value, distance, flushes):
        self.format, self.value, self.distance, self.flushes = format, value, distance, flushes

    def __eq__(self, code):
        format, x = self.format, self.format.value(code)
        if self.flushes and x != 0 and format.flushed(x) == 0:
            return False
        if self.flushes and x == 0 and abs(self.value) - self.distance < format.smallest_normal:
            return abs(self.value) <= self.distance or code == format.code(math.copysign(0, self.value))
        if math.isinf(x) and math.isfinite(self.distance):
            # It stands for the next number after the largest.
            x = math.copysign(2.0 * 2**format.highest, x)
        return code == format.encode(format.rounded(self.value)) or abs(_PRECISE.sub(x, self.value)) <= self.distance

    def __repr__(self):
        return f"{float(self.value)!r} +- {float(self.distance):.3g}"


class Pair:
    def __init__(self, halves):
        self.halves = halves

    def __eq__(self, code):
        return self.halves == fields(code, 16, 2)

    def __repr__(self):
        return repr(self.halves)


def _bound(name, type, x, y):
    """The largest error allowed in the value y at the argument x."""
    format, size = format_of(type), abs(y)
    if name in ("sin", "cos"):
        # Further out nothing is promised, but a sine is still at most 1.
        # A GB300's cosine is a little outside the manual's bound, as is its tanh of bf16.
        return (
            2 ** (-20.5 if name == "sin" else -20.4)
            if abs(x) <= math.tau
            else 2**-14.7
            if abs(x) <= 100 * math.pi
            else 2
        )
    if name == "lg2":
        return 2**-22 if 0.5 < x < 2 else 2**-22 * size
    ulp = format.ulp(min(float(size), format.largest))
    match name, type.removesuffix("x2"):
        case "rcp", "f32":
            return ulp
        case "ex2" | "div", "f32":
            return 2 * ulp
        case "rsqrt", "f64":
            # The manual gives no bound. A square root and a division round once each.
            return 2 * ulp
        case "tanh", "f16" | "bf16" as half:
            return 2 ** (-10.987 if half == "f16" else -7.99)
        case key:
            exponents = {"sqrt f32": -23, "rsqrt f32": -22.9, "tanh f32": -11, "ex2 f16": -9.9, "ex2 bf16": -7}
            return 2 ** exponents[" ".join(key)] * max(size, format.smallest_normal)


def _of_upper_word(use):
    def compute(code):
        x = F64.flushed(F64.value(code >> 32 << 32))
        y = F64.flushed(float(_FUNCTIONS[use.name](mpfr(x))))
        if math.isnan(y):
            return 0x7FFFFFFF << 32
        return UpperWord(F64.code(y)) if math.isfinite(y) and y else F64.code(y)

    return compute


class UpperWord:
    """Equals the codes with a low word of zero within two steps of an f64. The manual gives no bound."""

    def __init__(self, code):
        self.code = code

    def __eq__(self, code):
        return code % (1 << 32) == 0 and abs(code - self.code) < 2 << 32

    def __repr__(self):
        return f"about {self.code:#x}"


@oracle("approximate", " ".join(_FUNCTIONS), "approx full ftz 2pi")
def approximate(use):
    type, flushes = use.types[0], "ftz" in use
    if type == "f64" and flushes:
        return _of_upper_word(use)
    format, function, in_turns = format_of(type), _FUNCTIONS[use.name], "2pi" in use
    read = reader(format, flushes)

    def compute(*codes):
        values = [read(code) for code in codes]
        x = values[0]
        if format is F64 and math.isnan(x):
            return codes[0] | QUIET
        if use.name == "div" and "approx" in use and 2.0**126 < abs(values[1]) < math.inf:
            return F32.encode(x * math.copysign(0, values[1]))
        if in_turns:
            x = x * math.tau
            values = [math.fmod(values[0], 1) * _TURN if math.isfinite(x) else x]
        y = function(*map(mpfr, values))
        is_tabulated = not all(math.isfinite(value) and value for value in (x, *values[1:]))
        if is_tabulated or gmpy2.is_nan(y) or (use.name == "tanh" and format is F32 and F32.flushed(x) == 0):
            return format.encode(format.rounded(y))
        return Near(format, y, _bound(use.name, type, x, y), flushes)

    return (lambda code: Pair([compute(half) for half in fields(code, 16, 2)])) if type.endswith("x2") else compute
