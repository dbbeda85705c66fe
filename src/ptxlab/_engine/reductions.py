"""An `atom` whose result nothing reads is a `red`, which need not be watched for spinning. nvcc emits only `atom`."""

import collections
import functools

from ptxlab._isa.variants import Variant, find_forms
from ptxlab._validate.binder import Bound, Step

_NOT_OF_RED = {"exch", "cas", "acquire", "acq_rel"}


@functools.cache
def _as_reduction(variant: Variant) -> Variant | None:
    form, result = variant.form, variant.operands[0]
    if not _NOT_OF_RED.isdisjoint(form.words) or not result or result.fields != 1:
        return None
    return Variant(find_forms(".".join(["red", *form.words]))[0], variant.guard, variant.operands[1:])


def with_reductions(bound: Bound) -> Bound:
    if not any(step[0].form.name == "atom" for step in bound.steps):
        return bound
    # A constant that equals a register's offset only keeps an `atom` as it is.
    mentions = collections.Counter(field for step in bound.steps for field in step[1] if isinstance(field, int))

    def changed(step: Step) -> Step:
        variant, fields, line = step
        at = variant.guard is not None
        if variant.form.name != "atom" or not (reduction := _as_reduction(variant)) or mentions[fields[at]] > 1:  # type: ignore[index]
            return step
        return reduction, [*fields[:at], *fields[at + 1 :]], line

    return bound._replace(steps=[*map(changed, bound.steps)])
