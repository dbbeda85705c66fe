"""The tables of the interpolator behind the approximate functions. docs/reference/numerics.md has the file's format."""

import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from ptxlab import _reading
from ptxlab._errors import SetupError

VARIABLE = "PTXLAB_APPROX_TABLES"
BUILT_IN = Path(__file__).with_name("tables.json")
GRAIN = 17
"""Every term of the sum is a multiple of 2 to this, so sums are kept without those bits."""
WIDTHS = 27, 20, 17
"""Of a row's three coefficients, of which the last two have signs. Together they fill a word."""
TURNS_IN_A_RADIAN = float.fromhex("0x1.45f306p-3")
TANH_MANTISSA_BITS = [17, 17, 17, 18, 18, 19, 19, 19, 20, 21, 20]
TANH_FIRST_ROW = [0, 1, 2, 3, 5, 7, 11, 15, 19, 27, 43]
"""For each binade from 2^-8."""
_TANH_LAYOUT = {"mantissa_bits": TANH_MANTISSA_BITS, "first_row": TANH_FIRST_ROW}
_LARGEST_FILE = 1 << 20


class Wiring(NamedTuple):
    """How one function's table is read. This is the hardware's, and no file can change it."""

    low_bits: int
    shift0: int
    shift1: int
    fraction_bits: int
    rows: int


WIRINGS = {
    "ex2": Wiring(17, 32, 19, 57, 64),
    "lg2": Wiring(17, 30, 18, 56, 64),
    "rcp": Wiring(16, 30, 17, 56, 128),
    "rsqrt": Wiring(17, 31, 17, 57, 128),
    "sqrt": Wiring(17, 33, 18, 58, 128),
    "sin": Wiring(17, 31, 19, 56, 64),
    "tanh": Wiring(17, 33, 18, 57, 51),
}


class Coefficients(NamedTuple):
    bias: int
    rows: list[list[int]]


Tables = dict[str, Coefficients]


def fits(row: Any) -> bool:
    if not isinstance(row, list) or [*map(type, row)] != [int] * 3:
        return False
    return 0 <= row[0] < 1 << WIDTHS[0] and all(abs(row[i]) < 1 << WIDTHS[i] - 1 for i in (1, 2))


def _layout(name: str) -> dict[str, object]:
    shifts = {key: value for key, value in WIRINGS[name]._asdict().items() if key != "rows"}
    return shifts | (_TANH_LAYOUT if name == "tanh" else {})


def _table(name: str, units: Any) -> Coefficients:
    unit = units.get(name) if isinstance(units, dict) else None
    if not isinstance(unit, dict):
        raise ValueError(f"it has no table '{name}' under 'units'")
    for key, value in _layout(name).items():
        if unit.get(key) != value:
            raise ValueError(f"'{key}' of '{name}' must be {value}")
    bias, rows = unit.get("bias"), unit.get("rows")
    if type(bias) is not int or bias % (1 << GRAIN) or abs(bias) >> 48:
        raise ValueError(f"'bias' of '{name}' must be a multiple of 2^{GRAIN} below 2^48")
    if not isinstance(rows, list) or len(rows) != WIRINGS[name].rows:
        raise ValueError(f"'{name}' must have {WIRINGS[name].rows} rows")
    for number, row in enumerate(rows):
        if not fits(row):
            raise ValueError(f"row {number} of '{name}' is not three integers of 27, 20 and 17 bits")
    return Coefficients(bias, rows)


def read(path: Path) -> Tables:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE:,} bytes")
        given = json.loads(_reading.text_of(data))
        return {name: _table(name, given.get("units") if isinstance(given, dict) else None) for name in WIRINGS}
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SetupError(f"cannot use {path} as tables of approximations ({VARIABLE}): {cause}") from None


def as_text(tables: Tables, about: str) -> str:
    units = {name: _layout(name) | table._asdict() for name, table in tables.items()}
    return json.dumps({"about": about, "units": units}).replace(" [[", " [\n[").replace("], [", "],\n[") + "\n"


@functools.cache
def chosen() -> Path | None:
    """It is settled on first use, since code that has been generated holds the rows."""
    given = os.environ.get(VARIABLE)
    return Path(given).expanduser().absolute() if given else None


@functools.cache
def current() -> Tables:
    return read(chosen() or BUILT_IN)


def title() -> str:
    """It tells any two sets of tables apart."""
    if not (path := chosen()):
        return "built-in"
    return f"{path.name} (sha256 {hashlib.sha256(repr(current()).encode()).hexdigest()[:16]})"
