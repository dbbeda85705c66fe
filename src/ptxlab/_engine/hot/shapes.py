"""How a register is kept between segments, which is all that is known of it there."""

import functools
import operator
from typing import NamedTuple

from ptxlab._lanes.affine import NO_OFFSETS, Affine, Offsets, combined, groups_of, trailing_zeros_of
from ptxlab._lanes.formats import SINGLE, Canonical
from ptxlab._lanes.values import BOOL, F32, WARP, Value, ballot, select


class RegisterShape(NamedTuple):
    groups: int
    """How many numbers are stored: none, the bases of an `Affine`, or one for each lane."""
    offsets: Offsets = NO_OFFSETS
    zeros: int = 0
    is_raw: bool = False
    """It is an f32 whose NaNs are yet to be made canonical."""

    @property
    def is_uniform(self) -> bool:
        return self.groups <= 1 and groups_of(self.offsets) == 1

    @property
    def can_be_raw(self) -> bool:
        is_constant = self.groups == 0 and self.is_uniform
        return self.is_raw or (is_constant and self.offsets[0] & SINGLE.nan <= SINGLE.largest + 1)

    def is_stored_as(self, other: "RegisterShape") -> bool:
        return (self.groups, self.offsets, self.is_raw) == (other.groups, other.offsets, other.is_raw)


PLAIN = RegisterShape(WARP)
"""As tier 1 keeps it."""


def shape_of(value: Value) -> RegisterShape:
    if isinstance(value, Canonical) or value.type == BOOL:
        return RegisterShape(value.lanes, is_raw=value.type != BOOL)
    if (affine := Affine.of(value)) is None or (affine.base is not None and affine.base.lanes == WARP):
        return PLAIN
    return RegisterShape(0 if affine.base is None else affine.base.lanes, affine.offsets, affine.zeros)


def join(old: RegisterShape, new: RegisterShape, bits: int) -> RegisterShape:
    """One that can hold both. It keeps the old offsets, so that a loop soon settles."""
    if old == new:
        return old
    if bits == 32 and (old.is_raw or new.is_raw) and old.can_be_raw and new.can_be_raw:
        return RegisterShape(1 if old.is_uniform and new.is_uniform else WARP, is_raw=True)
    if WARP in (old.groups, new.groups):
        return PLAIN
    difference = combined(operator.sub, new.offsets, old.offsets, max(bits, 8))
    if old.groups == new.groups == 0 and not any(difference):
        return old
    if (groups := max(old.groups, new.groups, groups_of(difference))) == WARP:
        return PLAIN
    zeros = min(old.zeros, new.zeros, trailing_zeros_of(functools.reduce(operator.or_, difference)))
    # A number that is halved in a loop would otherwise lose one zero in each round of the analysis.
    return RegisterShape(groups, old.offsets, 0 if zeros < old.zeros and old.groups and old.is_uniform else zeros)


def _raw(value: Value) -> Value:
    return value.raw if isinstance(value, Canonical) else value.view(F32)


def stored(value: Value, shape: RegisterShape) -> Value:
    """What is in memory for a value in a shape that can hold it. A predicate has a bit for each lane."""
    if value.type == BOOL:
        return ballot(value)
    if shape.is_raw:
        return _raw(value).spread(shape.groups)
    if shape == PLAIN:
        return value.spread(WARP)
    affine = Affine.of(value)
    assert affine is not None
    return affine.in_groups(shape.groups, shape.offsets)


def blended(truth: Value, new: Value, old: Value) -> Value:
    if Canonical in (type(new), type(old)) and shape_of(new).can_be_raw and shape_of(old).can_be_raw:
        return Canonical(select(truth, _raw(new), _raw(old)))
    return truth & new | ~truth & old if new.type == BOOL else select(truth, new, old)
