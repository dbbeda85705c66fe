"""What every check yields, and how a form's operands line up with the elements of its result."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptxlab._conform import numbers
from ptxlab._conform.numbers import Reals
from ptxlab._conform.operation import Bits, Column
from ptxlab._isa.definition import Form
from ptxlab._isa.types import DataType


class BoundClaim(NamedTuple):
    """One promise about a form."""

    scope: str
    """The inputs that it covers, if not all."""
    unit: str
    """`ulp`, `relative` or `absolute`."""
    bound: float


class Measured(NamedTuple):
    claim: BoundClaim
    errors: Reals
    """For each row; 0 where the claim does not apply, and infinite for a wrong special value."""
    violations: NDArray[np.bool_]
    expected: NDArray[np.generic]


Element = tuple[DataType, Bits]


def operands_by_element(form: Form, columns: tuple[Column, ...], values: list[Bits]) -> list[list[Element]]:
    """For each element of the result, lowest first, the codes that it is computed from."""
    count = form.parameters[0].type.length
    split = [
        [(column.type, codes) for codes in numbers.elements(column.type, bits)]
        for column, bits in zip(columns, values, strict=True)
        if column.name not in ("scale", "random")
    ]
    if form.name == "cvt" and len(split) > 1:
        # Its first source goes to the highest element.
        return split[::-1]
    return [[operand[index] for operand in split] for index in range(count)]


def same(a: Reals, b: Reals) -> NDArray[np.bool_]:
    """Zeros differ by their sign, and NaNs are all alike."""
    return np.where(np.isnan(a), np.isnan(b), a.view(np.uint64) == b.view(np.uint64))
