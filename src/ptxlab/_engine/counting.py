"""Counts the threads that enter each run of straight code, in both tiers, by a step that no PTX can spell."""

import bisect
from collections.abc import Callable, Iterator

from ptxlab._isa.definition import Definition, Op
from ptxlab._isa.effects import ends_block
from ptxlab._isa.symbols import Field, Mark
from ptxlab._isa.variants import INTEGER, Variant
from ptxlab._lanes.values import Value
from ptxlab._validate.binder import Bound, Step

OpenCounters = Callable[[dict[str, int], int], int]
"""Is given each function's first counter, and their number. It returns the address of that many words."""


def _count(op: Op, counter: Value) -> None:
    op.warp.count(counter)


_FORM = Definition("#count counter:u32#", _count, {"": "1.0"}, (), None, None, None, {}).form("#count", ())
assert _FORM
COUNT = Variant(_FORM, None, [INTEGER])


def _marks(step: Step) -> Iterator[Mark]:
    for field in step[1] if step[0].is_linked else ():
        yield from field if isinstance(field, list) else [field] if isinstance(field, Mark) else ()


def runs_of(bound: Bound) -> list[int]:
    """The first step of each. A label right after a guarded branch comes twice: an empty run counts who stays."""
    after_ends = {index + 1 for index, step in enumerate(bound.steps[:-1]) if ends_block(step[0].form)}
    labels = {mark.step for step in bound.steps for mark in _marks(step)}
    twice = [index for index in after_ends & labels if bound.steps[index - 1][0].guard]
    return sorted([*{0, *after_ends, *labels}, *twice])


def counted(bound: Bound, first_counter: int) -> tuple[Bound, int]:
    """With the number of its counters."""
    starts = runs_of(bound)

    def moved(index: int) -> int:
        """To its first counter, if it has one."""
        return index + bisect.bisect_left(starts, index)

    def aimed(label: Mark) -> Mark:
        """At its last."""
        return Mark(label.step + bisect.bisect_right(starts, label.step) - 1)

    def relinked(field: Field) -> Field:
        if isinstance(field, list):
            return [aimed(each) for each in field]
        return aimed(field) if isinstance(field, Mark) else field

    steps: list[Step] = []
    for index, (variant, fields, line) in enumerate(bound.steps):
        for run in range(bisect.bisect_left(starts, index), bisect.bisect_right(starts, index)):
            steps.append((COUNT, [first_counter + run], line))
        steps.append((variant, [*map(relinked, fields)] if variant.is_linked else fields, line))
    locations = [(moved(index), location) for index, location in bound.locations]
    used_bytes = [(moved(index + 1) - 1, mask) for index, mask in bound.used_bytes]
    return bound._replace(steps=steps, locations=locations, used_bytes=used_bytes), len(starts)
