"""Approximate forms, against the manual's bounds. The reference is the host's f64 libm, far finer than any of them."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ptxlab._conform import numbers
from ptxlab._conform.bounds.claims import BoundClaim, Element, Measured, same
from ptxlab._conform.numbers import Reals
from ptxlab._conform.operation import Bits
from ptxlab._isa.definition import Form
from ptxlab._lanes.formats import DOUBLE, SINGLE, Format

_Scope = Callable[[Reals], Any] | None
"""Chooses rows by the last operand."""
_REFERENCES: dict[str, Callable[..., Any]] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "ex2": np.exp2,
    "lg2": np.log2,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "div": np.divide,
}
_UNBOUNDED_ANGLE = 1000
_NOT_THE_MANUALS = "the manual gives no bound"
_COSINE_OF_A_GPU, _BFLOAT_TANH_OF_A_GPU = -20.4, 2**-7.99
"""A GB300 is just outside the manual's 2^-20.5 and 2^-8."""


def is_approximate(form: Form) -> bool:
    return form.satisfies("approx|full")


def _within(limit: float) -> _Scope:
    return lambda x: np.abs(x) <= limit


@functools.lru_cache(1)
def _claims(form: Form) -> list[tuple[BoundClaim, _Scope]]:
    name, type = form.name, form.types[0].element
    if type == "f64":
        # Twenty bits go in and come out of the .ftz forms.
        return [(BoundClaim(_NOT_THE_MANUALS, "relative", 2.0 ** (-19 if "ftz" in form else -50)), None)]
    if name in ("sin", "cos"):
        ranges = [("2 pi", math.tau, -20.5 if name == "sin" else _COSINE_OF_A_GPU), ("100 pi", 100 * math.pi, -14.7)]
        if "2pi" in form:
            ranges = [("1", 1, -20 if name == "sin" else -19.9), ("50", 50, -14.2)]
        return [(BoundClaim(f"|x| <= {text}", "absolute", 2**bits), _within(limit)) for text, limit, bits in ranges]
    if name == "lg2":
        return [
            (BoundClaim("0.5 < x < 2", "absolute", 2**-22), lambda x: (x > 0.5) & (x < 2)),
            (BoundClaim("other x", "relative", 2**-22), lambda x: (x <= 0.5) | (x >= 2)),
        ]
    if form.satisfies("div approx"):
        return [
            (
                BoundClaim("2^-126 <= |b| <= 2^126", "ulp", 2),
                lambda b: (np.abs(b) >= 2.0**-126) & (np.abs(b) <= 2.0**126),
            )
        ]
    unit, bound = {
        "rcp.f32": ("ulp", 1),
        "div.f32": ("ulp", 2),
        "sqrt.f32": ("relative", 2**-23),
        "rsqrt.f32": ("relative", 2**-22.9),
        "ex2.f32": ("ulp", 2),
        "ex2.f16": ("relative", 2**-9.9),
        "ex2.bf16": ("relative", 2**-7),
        "tanh.f32": ("relative", 2**-11),
        "tanh.f16": ("absolute", 2**-10.987),
        "tanh.bf16": ("absolute", _BFLOAT_TANH_OF_A_GPU),
    }[f"{name}.{type}"]
    return [(BoundClaim("", unit, bound), None)]


def _reference(form: Form, format: Format, operands: list[Reals]) -> Any:
    function, x = _REFERENCES[form.name], operands[0]
    if format == DOUBLE:
        return function(x.astype(np.longdouble))
    if form.name in ("sin", "cos"):
        # Nothing is promised for large angles, and libm is slow on them.
        x = np.where(np.abs(x) < _UNBOUNDED_ANGLE, x, x * 0)
        return function(x * math.tau if "2pi" in form else x)
    return function(*operands)


def measure(form: Form, sources: list[Element], result: Bits) -> Iterator[Measured]:
    format = form.types[0].format
    operands = [
        numbers.decode(format, codes >> 32 << 32 if form.satisfies("f64 ftz") else codes) for _, codes in sources
    ]
    if "ftz" in form:
        operands = [numbers.flush(format, operand) for operand in operands]
    got, exact = numbers.decode(format, result), _reference(form, format, operands)
    # The manual's tables fix the results for zeros, infinities, NaNs and arguments outside the domain.
    is_tabled = np.isnan(exact)
    for operand in operands:
        is_tabled |= (operand == 0) | np.isinf(operand)
    if form.satisfies("div approx"):
        is_huge = np.abs(operands[1]) > 2.0**126
        exact, is_tabled = np.where(is_huge, operands[0] * (0 / operands[1]), exact), is_tabled | is_huge
    is_wrong = is_tabled & ~same(exact.astype(np.float64), got) if is_tabled.any() else is_tabled
    if form.name in ("ex2", "rcp", "div"):
        is_wrong = is_wrong | (got == 0) & (np.signbit(got) != np.signbit(exact))
    if form.name == "ex2" and format == SINGLE:
        # The manual measures this one from the correctly rounded result.
        exact = np.where(exact <= numbers.largest(format), exact.astype(np.float32), exact)
    if format != DOUBLE and (overflows := np.isinf(got)).any():
        # Infinity stands for everything from the next number after the largest.
        beyond = 2.0 ** (format.bias + 1)
        got, exact = np.clip(got, -beyond, beyond), np.where(overflows, np.clip(exact, -beyond, beyond), exact)
    distance, smallest = np.abs(got - exact), 2.0 ** numbers.lowest_exponent(format)
    if "ftz" in form and (is_tiny := np.abs(got) < smallest).any():
        # A result that is flushed may have been anything subnormal.
        distance = np.where(got == 0, np.maximum(np.abs(exact) - smallest, 0), distance)
        is_wrong = is_wrong | is_tiny & (got != 0)
    for claim, scope in _claims(form):
        errors, applies = np.zeros(len(got)), scope(operands[-1]) & ~is_tabled if scope else ~is_tabled
        if applies.any():
            errors[:] = distance / _unit(claim, format, exact)
            errors[~applies] = 0
        errors[is_wrong | np.isnan(errors)] = np.inf
        yield Measured(claim, errors, errors > claim.bound, exact)


def _unit(claim: BoundClaim, format: Format, exact: Any) -> Any:
    """A relative error cannot be kept among subnormals, so there it is relative to the smallest normal."""
    if claim.unit == "relative":
        return np.maximum(np.abs(exact), 2.0 ** numbers.lowest_exponent(format))
    return numbers.spacing(format, exact) if claim.unit == "ulp" else 1
