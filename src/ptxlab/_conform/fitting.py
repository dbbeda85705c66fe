"""Recovers the interpolator's tables from a recording of binades.

Each result confines the polynomial at one position to one step of f32. A row has so many of those that least squares
comes close to its two upper coefficients, and leaves a narrow range for the sum of the lowest and the bias.
"""

import itertools
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptxlab._conform.record import BINADES
from ptxlab._errors import SetupError
from ptxlab._isa import tables
from ptxlab._isa.tables import GRAIN, WIRINGS, Coefficients, Tables

_COUNT = 1 << 23
_MANTISSA = _COUNT - 1
_NEIGHBOURS = sorted(itertools.product(range(-3, 4), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1]))


class Fit(NamedTuple):
    origin: str
    tables: Tables
    unfitted: dict[str, list[int]]
    """Rows that no coefficients reproduce. They keep the built-in ones."""


class RowFit(NamedTuple):
    c1: int
    c2: int
    lowest: int
    highest: int
    """Of the constant term."""


def terms(name: str) -> tuple[Any, Any]:
    """What the two upper coefficients are multiplied by, at each position in a row."""
    wiring = WIRINGS[name]
    spare, k = 17 - wiring.low_bits, np.arange(1 << wiring.low_bits)
    wide = k << spare
    square = ((wide >> 9) ** 2 >> 1) + sum((wide >> bit & 1) * (wide >> 18 - bit) for bit in range(2, 9))
    return k << wiring.shift1 - GRAIN, square << 2 - 2 * spare


def _positions(function: str, exponent: int) -> tuple[Any, int]:
    """Those of a binade's inputs, and the power of two by which the polynomial was scaled."""
    fraction = np.arange(_COUNT)
    if function in ("sin", "cos"):
        radians = (fraction + _COUNT) * 2.0 ** (exponent - 23)
        turns = ((radians * tables.TURNS_IN_A_RADIAN).view(np.int64) >> 29 << 29).view(np.float64)
        angle = (turns * 2.0**25).astype(np.int64) + (function == "cos") * _COUNT
        return np.where(angle & _COUNT, ~angle, angle) & _MANTISSA, 0
    if function == "tanh":
        first, bits = tables.TANH_FIRST_ROW[exponent + 8], tables.TANH_MANTISSA_BITS[exponent + 8]
        return (first << 17) + (fraction >> 23 - bits), 0
    return fraction + max(exponent, 0) * _COUNT, int(function == "ex2")


def _ranges(name: str, archive: Any) -> tuple[Any, Any]:
    """For each position, the least and the greatest sum that all its results allow."""
    wiring = WIRINGS[name]
    size, unit = wiring.rows << wiring.low_bits, 2.0 ** (wiring.fraction_bits - GRAIN)
    least, greatest = np.full(size, -np.inf), np.full(size, np.inf)
    for form, exponents in BINADES.items():
        function = form.partition(".")[0]
        for exponent in exponents if name == function.replace("cos", "sin") else ():
            if f"{form}@{exponent}" not in archive:
                continue
            results = _results(archive, f"{form}@{exponent}") & 0x7FFFFFFF
            positions, scale = _positions(function, exponent)
            with np.errstate(invalid="ignore"):
                low, high = (each.view(np.float32) * np.float64(unit / 2**scale) for each in (results, results + 1))
            # A logarithm is first cut to 36 bits, which are 8 of these steps.
            step = 8 if name == "lg2" else 1
            low, high = np.ceil(low / step) * step, np.ceil(high / step) * step - 1
            if name == "lg2" and exponent < 0:
                low, high = unit - high, unit - low
            # The result for 1 does not come from the table.
            start = int(name in ("lg2", "rsqrt") and not exponent)
            np.maximum.at(least, positions[start:], low[start:])
            np.minimum.at(greatest, positions[start:], high[start:])
    return least.reshape(wiring.rows, -1), greatest.reshape(wiring.rows, -1)


def _results(archive: Any, key: str) -> Any:
    if archive.zip.getinfo(f"{key}.npy").file_size > 5 * _COUNT:
        raise ValueError(f"'{key}' is too large")
    differences = archive[key]
    if differences.shape != (_COUNT,) or differences.dtype != np.uint32:
        raise ValueError(f"'{key}' is not 2^23 words")
    return differences.cumsum(dtype=np.uint32)


def _row_fits(linear: Any, square: Any, least: Any, greatest: Any) -> Iterator[RowFit]:
    known = np.isfinite(least) & np.isfinite(greatest)
    if known.sum() < 64:
        return
    linear, square, least, greatest = linear[known], square[known], least[known], greatest[known]
    columns = np.stack([np.ones(len(linear)), linear, square], 1)[::7]
    _, c1, c2 = np.linalg.lstsq(columns, ((least + greatest) / 2)[::7], rcond=None)[0].round()
    for up1, up2 in _NEIGHBOURS:
        # A few positions are enough to rule most out.
        for some in (slice(None, None, 257), slice(None)):
            rest = (c1 + up1) * linear[some] + (c2 + up2) * square[some]
            lowest, highest = (least[some] - rest).max(), (greatest[some] - rest).min()
            if lowest > highest:
                break
        else:
            yield RowFit(int(c1 + up1), int(c2 + up2), int(lowest), int(highest))


def _fit_table(name: str, archive: Any, built_in: Coefficients) -> tuple[Coefficients, list[int]]:
    linear, square = terms(name)
    found = [[*_row_fits(linear, square, *row)] for row in zip(*_ranges(name, archive), strict=True)]
    step = 1 << WIRINGS[name].shift0 - GRAIN
    biases, votes = np.arange(step), np.zeros(step, int)

    def constant_of(fit: RowFit, bias: Any) -> Any:
        """The lowest coefficient that goes with a bias, or a negative number."""
        c0 = (fit.highest - bias) // step
        return np.where(c0 * step + bias >= fit.lowest, c0, -1)

    for fits in filter(None, found):
        votes += np.any([constant_of(fit, biases) >= 0 for fit in fits], axis=0)
    bias, rows, unfitted = int(votes.argmax()), [], []
    for number, fits in enumerate(found):
        row = next(filter(tables.fits, ([int(constant_of(fit, bias)), fit.c1, fit.c2] for fit in fits)), None)
        rows.append(row or built_in.rows[number])
        unfitted += [] if row else [number]
    return (built_in if len(unfitted) == len(rows) else Coefficients(bias << GRAIN, rows)), unfitted


def fit(path: Path, progress: Callable[[int, int], None]) -> Fit:
    built_in, results = tables.read(tables.BUILT_IN), {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if "origin" not in archive:
                raise ValueError("it was not made by `ptxlab conform record --binades`")
            origin = "".join(filter(str.isprintable, str(archive["origin"])[:200]))
            for name in WIRINGS:
                results[name] = _fit_table(name, archive, built_in[name])
                progress(len(results), len(WIRINGS))
    except (OSError, ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise SetupError(f"cannot read {path} as a recording of binades: {cause}") from None
    unfitted = {name: rows for name, (_, rows) in results.items() if rows}
    return Fit(origin, {name: table for name, (table, _) in results.items()}, unfitted)
