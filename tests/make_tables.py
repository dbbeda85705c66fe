"""Computes the built-in tables of the approximate functions, from the functions themselves. `make tables` runs it.

Each row gets the integers, near those of a Chebyshev fit, whose chopped results have the least worst error.
"""

import itertools

import numpy as np

from ptxlab._conform.fitting import terms
from ptxlab._isa import tables
from ptxlab._isa.tables import GRAIN, WIRINGS, Coefficients

EXACT = {"ex2": {0: 1}, "lg2": {0: 0}, "rcp": {0: 1}, "sqrt": {0: 1}, "sin": {0: 0, (1 << 23) - 1: 1}}
"""Positions whose results the manual, or common sense, fixes."""
FINALISTS = 8


def tanh_argument(position):
    binade = np.searchsorted(tables.TANH_FIRST_ROW, position[0] >> 17, "right") - 1
    offset = position - (tables.TANH_FIRST_ROW[binade] << 17)
    return (1 + offset / 2 ** tables.TANH_MANTISSA_BITS[binade]) * 2.0 ** (binade - 8)


def function(name, position):
    fraction = position % (1 << 23) / 2**23
    if name in ("sqrt", "rsqrt"):
        return ((1 + fraction) * (1 + (position >> 23))) ** (0.5 if name == "sqrt" else -0.5)
    if name == "tanh":
        return np.tanh(tanh_argument(position))
    if name in ("lg2", "rcp"):
        return np.log2(1 + fraction) if name == "lg2" else 1 / (1 + fraction)
    # Here a position stands for all the arguments up to the next.
    middle = fraction + 2**-24
    return np.exp2(middle) if name == "ex2" else np.sin(middle * np.pi / 2)


def chopped(values):
    return (values.view(np.int64) >> 29 << 29).view(np.float64)


def best_row(name, row, bias):
    """Its worst error, and its coefficients."""
    wiring, (linear, square) = WIRINGS[name], terms(name)
    unit, step = 2.0 ** (wiring.fraction_bits - GRAIN), 1 << wiring.shift0 - GRAIN
    position = (row << wiring.low_bits) + np.arange(len(linear))
    exact = function(name, position) * unit
    # Chopping loses half a place on average.
    aim = exact + np.spacing(exact.astype(np.float32)) / 2
    nodes = ((1 - np.cos(np.pi * (np.arange(64) + 0.5) / 64)) / 2 * (len(linear) - 1)).astype(int)
    _, c1, c2 = np.linalg.lstsq(np.stack([nodes * 0 + 1, linear[nodes], square[nodes]], 1), aim[nodes], rcond=None)[0]
    fixed = [(at - position[0], value) for at, value in EXACT.get(name, {}).items() if at in position]

    def worst(row, some):
        results = chopped((bias + row[0] * step + row[1] * linear[some] + row[2] * square[some]).astype(np.float64))
        return np.abs(results - exact[some]).max()

    candidates = []
    for up1, up2 in itertools.product(range(-2, 3), range(-8, 9)):
        a, b = round(c1) + up1, round(c2) + up2
        residue = aim[nodes] - bias - a * linear[nodes] - b * square[nodes]
        middle = round((residue.max() + residue.min()) / 2 / step)
        for c0 in range(max(middle - 2, 0), max(middle + 3, 1)):
            sums = [np.float64(bias + c0 * step + a * linear[at] + b * square[at]) for at, _ in fixed]
            if [chopped(each) / unit for each in sums] == [value for _, value in fixed]:
                candidates.append([c0, a, b])
    candidates.sort(key=lambda each: worst(each, slice(None, None, 127)))
    return min((worst(each, slice(None)), each) for each in candidates[:FINALISTS])


def best_table(name):
    """The reciprocal has so little room that it needs a bias too."""
    tried = []
    for quarters in range(4 if name == "rcp" else 1):
        bias = quarters << WIRINGS[name].shift0 - 2
        errors, rows = zip(*(best_row(name, row, bias >> GRAIN) for row in range(WIRINGS[name].rows)), strict=True)
        tried.append((max(errors), Coefficients(bias, [*rows])))
    return min(tried)[1]


if __name__ == "__main__":
    made = {name: best_table(name) for name in WIRINGS}
    tables.BUILT_IN.write_text(tables.as_text(made, "ptxlab's own, computed by tests/make_tables.py."))
