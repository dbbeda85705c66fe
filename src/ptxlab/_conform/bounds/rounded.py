"""Rounded forms, against exact arithmetic. A result must be the correctly rounded one, bit for bit but for a NaN's.

An exact result is held as the nearest f64, and as what remains of it, in units of that f64's last place.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from ptxlab._conform import numbers
from ptxlab._conform.bounds.claims import BoundClaim, Element, Measured, same
from ptxlab._conform.numbers import Reals
from ptxlab._conform.operation import Bits
from ptxlab._isa.definition import Form
from ptxlab._isa.types import DataType
from ptxlab._lanes.formats import DOUBLE, SINGLE, UE8M0, Format

_OUT_OF_BOUNDS_NAN = 0x7FF7
_ROOT_BITS = 1200


def _root(x: Any) -> Any:
    """Of a fraction, to far more bits than an f64 has, with a last one set if it is inexact."""
    if not isinstance(x, Fraction):
        return np.sqrt(x)
    scaled = x.numerator * 4**_ROOT_BITS // x.denominator
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2 << _ROOT_BITS)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "fma": lambda a, b, c: a * b + c,
    "mad": lambda a, b, c: a * b + c,
    "rcp": lambda a: 1 / a,
    "sqrt": _root,
    "cvt": lambda a: a,
}


def is_rounded(form: Form) -> bool:
    return form.name in _OPERATIONS and any(type.is_float for type in form.types) and not form.satisfies("approx|full")


def _split(exact: Fraction) -> tuple[float, float]:
    try:
        nearest = float(exact)
    except OverflowError:
        return (math.inf, -0.25) if exact > 0 else (-math.inf, 0.25)
    rest = (exact - Fraction(nearest)) / Fraction(math.ulp(nearest))
    # However little remains, its sign counts.
    return nearest, float(rest) or ((rest > 0) - (rest < 0)) * 5e-324


def _value(form: Form, type: DataType, codes: Bits) -> Reals:
    if not type.is_float:
        return numbers.signed(codes, 8) / 64
    values = numbers.decode(type.format, codes)
    # Hardware does not flush an f32 on its way to f16, whatever the manual says.
    spares = form.name == "cvt" and (type.format != SINGLE or form.types[0].name == "f16")
    return (
        numbers.flush(type.format, values) if "scaled::n1::ue8m0" in form or ("ftz" in form and not spares) else values
    )


def _exact(form: Form, sources: list[Element]) -> tuple[Reals, Reals]:
    (type, codes), function = sources[0], _OPERATIONS[form.name]
    if type.element[0] in "us" and not type.is_float and type.element != "s2f6":
        integers = numbers.signed(codes, type.bits) if type.name[0] == "s" else codes
        if type.bits < 64:
            return integers.astype(np.float64), np.zeros(len(codes))
        nearest, rest = np.array([_split(Fraction(integer)) for integer in integers.tolist()]).T.copy()
        return nearest, rest
    operands = [_value(form, *source) for source in sources]
    if form.satisfies("mul f16x2 bf16x2"):
        operands[1] = _to_format(form.types[0].format, operands[1], np.zeros(len(codes)), "rn", finite=False)
    # In long double the product of two f64 cannot overflow, so this gets every infinity and NaN right.
    nearest = function(*(operand.astype(np.longdouble if len(operands) == 3 else np.float64) for operand in operands))
    nearest, rest = nearest.astype(np.float64), np.zeros(len(codes))
    # An f64 is too fine for the reciprocal or root of an f32 to be rounded onto a tie or an f32.
    if form.name == "cvt" or (len(operands) == 1 and type.format == SINGLE):
        return nearest, rest
    has_pole = operands[-1] == 0 if form.name in ("div", "rcp") else operands[0] < 0 if form.name == "sqrt" else False
    for row in np.flatnonzero(np.isfinite(operands).all(0) & ~np.asarray(has_pole)):
        exact = function(*(Fraction(operand[row]) for operand in operands))
        if exact:
            nearest[row], rest[row] = _split(exact)
        elif form.name in ("add", "sub", "fma", "mad"):
            last = -operands[-1][row] if form.name == "sub" else operands[-1][row]
            signs = sum(np.signbit(operand[row]) for operand in operands[:-1]) % 2, np.signbit(last)
            nearest[row] = -0.0 if all(signs) or (any(signs) and form.rounding == "rm") else 0.0
    return nearest, rest


def _to_grid(values: Reals, rest: Reals, step: Reals | float, rounding: str) -> Reals:
    """Round to a multiple of `step`, which is at least twice an f64's last place."""
    scaled, outward = np.abs(values) / step, np.where(np.signbit(values), -rest, rest)
    lower = np.floor(scaled)
    lower -= (scaled == lower) & (outward < 0)
    above = scaled - lower
    is_inexact = (np.abs(values) > lower * step) | (outward != 0)
    is_tie = (above == 0.5) & (outward == 0)
    past_half = (above > 0.5) | (above == 0.5) & (outward > 0)
    goes_out = {
        "rn": past_half | is_tie & (lower % 2 == 1),
        "rna": past_half | is_tie,
        "rz": False,
        "away": is_inexact,
        "rm": is_inexact & np.signbit(values),
        "rp": is_inexact & ~np.signbit(values),
    }[rounding]
    return np.where(np.isfinite(scaled), np.copysign((lower + goes_out) * step, values), values)


def _to_format(format: Format, nearest: Reals, rest: Reals, rounding: str, *, finite: bool) -> Reals:
    is_negative = np.signbit(nearest)
    if format == DOUBLE:
        up = (rest > 0) & (is_negative if rounding == "rz" else rounding == "rp")
        down = (rest < 0) & (~is_negative if rounding == "rz" else rounding == "rm")
        return np.copysign(
            np.where(up, np.nextafter(nearest, np.inf), np.where(down, np.nextafter(nearest, -np.inf), nearest)),
            nearest,
        )
    # Just inside a power of two, the places are half as wide.
    inner = np.where(np.where(is_negative, -rest, rest) < 0, np.nextafter(nearest, 0), nearest)
    rounded, top = _to_grid(nearest, rest, numbers.spacing(format, inner), rounding), numbers.largest(format)
    stays = np.isfinite(nearest) & {"rz": True, "rm": ~is_negative, "rp": is_negative}.get(rounding, False)
    beyond = np.where(stays | finite, top, np.inf if format.specials == "ieee" else np.nan)
    rounded = np.where(np.abs(rounded) > top, np.copysign(beyond, nearest), rounded)
    return np.maximum(rounded, 2.0**-127) if format == UE8M0 else rounded


def _expected_float(form: Form, format: Format, nearest: Reals, rest: Reals, rounding: str) -> Reals:
    if form.pick("rni|rzi|rmi|rpi"):
        nearest = _to_grid(nearest, rest, 1.0, rounding)
    result = _to_format(
        format, nearest if format.has_sign else np.abs(nearest), rest, rounding, finite="satfinite" in form
    )
    if format.specials == "none":
        result = np.where(np.isnan(result), numbers.largest(format), result)
    if "ftz" in form and (form.name != "cvt" or format == SINGLE):
        # Twice the value is normal wherever it matters, and so is rounded to full precision.
        doubled = _to_format(format, np.where(np.abs(nearest) < 1, nearest * 2, nearest), rest, rounding, finite=False)
        result = np.where(np.abs(doubled) < 2.0 ** (numbers.lowest_exponent(format) + 1), result * 0, result)
    if "sat" in form:
        result = np.where(result > 0, np.minimum(result, 1), 0.0)
    is_zeroed = ("relu" in form) & (result <= 0) | ("pzo" in form) & (result == 0)
    return np.where(is_zeroed, 0.0, result)


def _measure_integer(form: Form, nearest: Reals, rest: Reals, result: Bits, claim: BoundClaim) -> Measured:
    """Of a conversion to an integer or to fixed point, which saturates."""
    type = form.types[0]
    bits, is_fixed, is_signed = type.bits // type.length, type.element == "s2f6", type.name[0] == "s"
    nearest = nearest * 64 if is_fixed else nearest
    lowest, highest = (-(1 << bits - 1), (1 << bits - 1) - 1) if is_signed else (0, (1 << bits) - 1)
    whole = np.maximum(_to_grid(nearest, rest, 1.0, form.rounding), 0 if "relu" in form else lowest)
    magnitude = np.where(whole < float(highest + 1), np.abs(whole), 0).astype(np.uint64)
    codes = (
        np.where(whole >= float(highest + 1), highest, np.where(whole < 0, ~magnitude + 1, magnitude)) & (1 << bits) - 1
    )
    for_nan = highest if is_fixed else 1 << bits - 1 if bits == 64 or "f64" in form else 0
    codes = np.where(np.isnan(nearest), np.uint64(for_nan), codes)
    is_wrong = result != codes
    got, expected = ((numbers.signed(each, bits) if is_signed else each) for each in (result, codes))
    return _measured(claim, np.abs(got - nearest), (whole > lowest) & (whole < highest), is_wrong, expected)


def _measured(claim: BoundClaim, errors: Reals, is_ordinary: Any, is_wrong: Any, expected: Any) -> Measured:
    """Where a result was clamped or is special, it is only right or wrong."""
    errors = np.where(is_ordinary & ~np.isnan(errors), errors, np.where(is_wrong, np.inf, 0))
    return Measured(claim, errors, is_wrong, expected)


def measure(form: Form, sources: list[Element], scale: Bits | None, result: Bits) -> Measured:
    type, rounding = form.parameters[0].type, form.rounding
    nearest, rest = _exact(form, sources)
    if scale is not None:
        factor = numbers.decode(UE8M0, scale)
        nearest = nearest * factor if type.element == "bf16" else nearest / factor
    claim = BoundClaim("", "ulp", 0.5 if rounding in ("rn", "rna") else 1)
    if not type.is_float:
        return _measure_integer(form, nearest, rest, result, claim)
    format, got = type.format, numbers.decode(type.format, result)
    # Stochastic rounding may give either neighbour.
    choices = [
        _expected_float(form, format, nearest, rest, each)
        for each in (["rz", "away"] if rounding == "rs" else [rounding])
    ]
    if form.satisfies("rna tf32"):
        # A NaN is cut short, and `.satfinite` takes one from what is left. So it can become an infinity or a number.
        is_nan = np.isnan(nearest)
        choices[0][is_nan] = numbers.decode(format, (sources[0][1][is_nan] >> 13) - int("satfinite" in form))
    if "oob" in form:
        choices[0][(sources[0][1] == _OUT_OF_BOUNDS_NAN) | (sources[1][1] == _OUT_OF_BOUNDS_NAN)] = 0
    is_wrong = ~(same(choices[0], got) | same(choices[-1], got))
    unit = np.maximum(numbers.spacing(format, nearest), 1.0 if form.pick("rni|rzi|rmi|rpi") else 0.0)
    errors = np.abs((got - nearest) / unit - rest * (numbers.spacing(DOUBLE, nearest) / unit))
    return _measured(claim, errors, np.abs(choices[0] - nearest) <= unit * claim.bound, is_wrong, choices[0])
