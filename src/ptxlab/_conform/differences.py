"""Compares two tables of outputs, and sorts what differs by its likely cause."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptxlab._conform import numbers
from ptxlab._conform.operation import Bits, Column, SuiteOperation, Table, from_table
from ptxlab._lanes.formats import Format

CAUSES = ("nan-payload", "sign-of-zero", "flushed-subnormal", "rounding", "wrong-value", "error", "crash", "hang")
_NAN, _ZERO, _FLUSHED, _ROUNDING, _WRONG = range(5)
_MOST_ULPS = 16
"""Beyond this, a value is wrong and not just rounded otherwise."""
_MOST_SHOWN = 16
"""Of a row's inputs. A share of a matrix can have hundreds, and they explain no result without the other rows."""
_TITLES = {"nan-payload": "NaN payload", "sign-of-zero": "sign of zero"}


class Tolerance(NamedTuple):
    """A finite result may differ from the recorded one by any of these."""

    ulp: float = 0
    absolute: float = 0
    relative: float = 0


class Difference(NamedTuple):
    cause: str
    ulps: int | None
    values: int
    """How many differ in this way. Each element of a packed value counts."""
    example: str
    row: int | None = None

    @property
    def title(self) -> str:
        return f"rounding by {self.ulps} ulp" if self.ulps else _TITLES.get(self.cause, self.cause.replace("-", " "))


def compare(
    operation: SuiteOperation, inputs: Table, recorded: Table, got: Table, tolerance: Tolerance | None
) -> list[Difference]:
    if np.array_equal(recorded, got):
        return []
    found: dict[tuple[int, int], Difference] = {}
    sides = from_table(operation.outputs, recorded), from_table(operation.outputs, got)
    is_exact = _has_infinite_operand(operation, inputs)
    for column, expected, actual in zip(operation.outputs, *sides, strict=True):
        with np.errstate(all="ignore"):
            rows, causes, ulps = _causes(operation, column, expected, actual, tolerance, is_exact)
        for key in sorted(set(zip(causes.tolist(), ulps.tolist(), strict=True))):
            these = rows[(causes == key[0]) & (ulps == key[1])]
            row = int(these.min())
            wanted, given = (numbers.describe(column.type, int(side[row])) for side in (expected, actual))
            example = f"{describe_row(operation, inputs, row)}: {column.name} is {given}, recorded {wanted}"
            earlier = found.get(key, Difference(CAUSES[key[0]], key[1] or None, 0, example, row))
            found[key] = earlier._replace(values=earlier.values + len(these))
    return [found[key] for key in sorted(found)]


def describe_row(operation: SuiteOperation, inputs: Table, row: int) -> str:
    if len(operation.inputs) > _MOST_SHOWN:
        return f"row {row}"
    values = from_table(operation.inputs, inputs[:, row : row + 1])
    pairs = zip(operation.inputs, values, strict=True)
    return ", ".join(f"{column.name}={numbers.describe(column.type, int(bits[0]))}" for column, bits in pairs)


_Integers = NDArray[np.int64]
_Mask = NDArray[np.bool_]


def _has_infinite_operand(operation: SuiteOperation, inputs: Table) -> _Mask:
    """Rows whose result owes nothing to rounding. A packed result has none, since its other elements may."""
    found = np.zeros(inputs.shape[1], bool)
    if all(column.type.length == 1 for column in operation.outputs):
        for column, bits in zip(operation.inputs, from_table(operation.inputs, inputs), strict=True):
            if column.type.is_float:
                with np.errstate(all="ignore"):
                    found |= np.isinf(numbers.decode(column.type.format, numbers.elements(column.type, bits)[0]))
    return found


def _causes(
    operation: SuiteOperation,
    column: Column,
    expected: Bits,
    actual: Bits,
    tolerance: Tolerance | None,
    is_exact: _Mask,
) -> tuple[_Integers, _Integers, _Integers]:
    """The row, cause and distance of each element that differs."""
    type, rows, causes, distances = column.type, [], [], []
    explained = np.zeros(len(expected), bool)
    for wanted, given in zip(numbers.elements(type, expected), numbers.elements(type, actual), strict=True):
        differs = wanted != given
        explained |= differs
        if type.is_float:
            cause, ulps, is_tolerated = _float_causes(type.format, wanted, given, tolerance)
            cause[is_exact & (cause == _ROUNDING)] = _WRONG
            differs &= ~is_tolerated
        else:
            step = numbers.signed(wanted - given, type.bits // type.length)
            is_rounded = operation.name.startswith("cvt.r") & (np.abs(step) == 1)
            cause, ulps = np.where(is_rounded, _ROUNDING, _WRONG), np.ones(len(wanted), np.int64)
        rows.append(np.flatnonzero(differs))
        causes.append(cause[differs])
        distances.append((ulps * (cause == _ROUNDING))[differs])
    # Bits that belong to no element, such as those above a 16-bit result.
    rows.append(np.flatnonzero((expected != actual) & ~explained))
    causes.append(np.full(len(rows[-1]), _WRONG))
    distances.append(np.zeros(len(rows[-1]), np.int64))
    return np.concatenate(rows), np.concatenate(causes), np.concatenate(distances)


def _float_causes(
    format: Format, wanted: Bits, given: Bits, tolerance: Tolerance | None
) -> tuple[_Integers, _Integers, _Mask]:
    x, y = numbers.decode(format, wanted), numbers.decode(format, given)
    a, b = wanted & format.nan, given & format.nan
    apart = np.where((wanted ^ given) & format.sign, a + b, np.maximum(a, b) - np.minimum(a, b))
    is_number, larger = ~np.isnan(x) & ~np.isnan(y), np.maximum(np.abs(x), np.abs(y))
    most = min(_MOST_ULPS, max(1 << format.fraction_bits >> 2, 1))
    is_flushed = ((x == 0) | (y == 0)) & (larger < 2.0 ** numbers.lowest_exponent(format))
    cause = np.select(
        [
            np.isnan(x) & np.isnan(y),
            (x == 0) & (y == 0) & (np.signbit(x) != np.signbit(y)),
            (apart == 0),
            is_flushed,
            is_number & (apart <= most),
        ],
        [_NAN, _ZERO, _WRONG, _FLUSHED, _ROUNDING],
        _WRONG,
    )
    is_tolerated = np.zeros(len(x), bool)
    if tolerance:
        is_close = np.abs(x - y) <= np.maximum(tolerance.absolute, tolerance.relative * np.abs(x))
        is_tolerated = np.isfinite(larger) & (apart != 0) & (is_close | (apart <= tolerance.ulp))
    return cause, np.minimum(apart, most).astype(np.int64), is_tolerated
