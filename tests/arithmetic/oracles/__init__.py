"""What each instruction should give, written from the PTX manual and from docs/reference/numerics.md."""

from arithmetic.oracles import approximate, comparison, conversion, floating_point, integer, logic, video  # noqa: F401
from arithmetic.oracles.registry import ORACLES


def expected_of(use, columns):
    """The columns of results. An entry is an integer, or an object that equals every acceptable integer."""
    compute = ORACLES[use.chapter, use.name].build(use)
    columns = [
        [1 - truth for truth in column] if operand.is_negated and operand.bits == 1 else column
        for operand, column in zip(use.sources, columns, strict=True)
    ]
    results = list(map(compute, *columns))
    tables = [results] if len(use.results) == 1 else zip(*results, strict=True)
    return [
        list(column) if use.chapter == "approximate" else _wrapped(column, operand.bits)
        for operand, column in zip(use.results, tables, strict=True)
    ]


def _wrapped(column, bits):
    ones = (1 << bits) - 1
    return [value & ones for value in column]
