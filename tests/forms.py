"""Every form that ptxlab defines, written out as an instruction."""

import itertools
import random

from ptxlab._floors import probe, spelling
from ptxlab._isa import chapters  # noqa: F401
from ptxlab._isa.definition import DEFINITIONS

ALL_DEFINITIONS = list(dict.fromkeys(itertools.chain.from_iterable(DEFINITIONS.values())))


def sample(definition, most):
    """All of its forms, or a seeded sample of them."""
    words = [definition.names, *definition.slots]
    total = 1
    for choices in words:
        total *= len(choices)
    rng = random.Random(definition.syntax)
    if total <= 5000:
        forms = list(definition.forms())
        return forms if len(forms) <= most else rng.sample(forms, most)
    found = {}
    while len(found) < most:
        # Most modifiers exclude each other, so leave optional ones out most of the time.
        name, *chosen = ("" if "" in choices and rng.random() < 0.6 else rng.choice(choices) for choices in words)
        if form := definition.match(name, [word for word in chosen if word]):
            found[str(form)] = form
    return list(found.values())


def has_plain_operands(form):
    return form.name not in ("bra", "brx", "call")


def kernel(lines, version, target):
    """Line i of `lines` is line i + 2 of the text."""
    registers = probe.declarations(spelling.WIDTHS)
    head = f".version {version} .target {target} .address_size 64 .visible .entry k() {{ {registers}"
    return "\n".join([head, *lines, "}"])
