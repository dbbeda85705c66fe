"""Words for the birth of a NaN."""

from typing import Any

from ptxlab._tools import sites
from ptxlab._tools.native import W
from ptxlab._validate.binder import Step

_KEPT_OPERANDS = 3


def _number(value: int, bits: int, format: int) -> str:
    from ptxlab._tools.numbers import shown_floats

    return shown_floats(value, bits, sites.FORMAT_NAMES[format]) if format else str(value & (1 << bits) - 1)


def describe(step: Step, operands: Any) -> str:
    """An instruction with the values that it had."""
    variant = step[0]
    template = sites.template(variant)
    sources = template.leaves[template.sources : template.inputs]
    if template.effect == W.EFFECT_PRODUCT or len(sources) > _KEPT_OPERANDS + 1:
        return f"`{variant.form.name}`"
    values = [_number(value, leaf.bits, leaf.format) for leaf, value in zip(sources, operands, strict=False)]
    return f"`{variant.form}` of {' and '.join(values)}"


def why_infinite(step: Step) -> str:
    form = step[0].form
    if form.name in ("div", "rcp", "rsqrt", "lg2"):
        return "a pole or an overflow"
    return f"an overflow of {sites.FORMAT_NAMES[sites.template(step[0]).leaves[-1].format]}"
