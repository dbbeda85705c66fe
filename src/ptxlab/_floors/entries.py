"""What is probed. Most definitions give all their forms; one with thousands gives those that could differ."""

import collections
import functools
import itertools
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

from ptxlab._floors import spelling
from ptxlab._isa import chapters  # noqa: F401 - importing registers the instructions
from ptxlab._isa.definition import DEFINITIONS, Definition, Form
from ptxlab._isa.directives import DIRECTIVES
from ptxlab._isa.floors import Floor
from ptxlab._isa.special import SPECIALS
from ptxlab._validate.findings import Need

_FEW, _SAMPLED, _MOST_OPTIONS = 48, 12, 3
_EXHAUSTIBLE, _ALIKE = 3000, 8


class Entry(NamedTuple):
    key: str
    text: str
    floor: Floor
    manual_floor: Floor
    withdrawn: Floor | None = None
    form: Form | None = None
    is_top_level: bool = False

    @property
    def need(self) -> Need:
        """What the definitions say."""
        return Need(self.key, self.floor, self.withdrawn)


def of_form(form: Form) -> Entry:
    withdrawn = Floor.parse(form.definition.withdrawn) if form.definition.withdrawn else None
    return Entry(spelling.outline(form), spelling.statement(form), form.floor, form.manual_floor, withdrawn, form)


def of_special(name: str) -> Entry:
    bits, floor = SPECIALS[name].type.bits, SPECIALS[name].floor
    text = f"mov.{'pred' if bits == 1 else f'u{bits}'} {spelling.register(bits, 0)}, {name};"
    # These two need a directive on their kernel.
    if is_apart := name.startswith("%perctamemory"):
        text = f".entry of_{name[1:]} .minperctamemory 16 {{ .reg .b{bits} {spelling.register(bits, 0)}; {text} }}"
    return Entry(name, text, Floor.parse(floor), Floor.parse(floor, manual=True), is_top_level=is_apart)


def of_directive(name: str) -> Entry:
    directive = DIRECTIVES[name]
    text = directive.example.replace("@", f"name{list(DIRECTIVES).index(name)}")
    floors = Floor.parse(directive.floor), Floor.parse(directive.floor, manual=True)
    return Entry(
        name, text, *floors, Floor.parse(directive.withdrawn) if directive.withdrawn else None, is_top_level=True
    )


def definitions() -> list[Definition]:
    return list(dict.fromkeys(itertools.chain(*DEFINITIONS.values())))


def _simplest_first(definition: Definition, rng: random.Random) -> Iterator[Form]:
    slots = [definition.names, *definition.slots]
    optional = [index for index, slot in enumerate(slots) if "" in slot]
    is_small = math.prod(map(len, slots)) <= _EXHAUSTIBLE
    for count in range(len(optional) + 1 if is_small else _MOST_OPTIONS + 1):
        for present in itertools.combinations(optional, count):
            choices = [
                [word for word in slot if bool(word) == ("" not in slot or index in present)]
                for index, slot in enumerate(slots)
            ]
            total = math.prod(map(len, choices))
            rows = (
                itertools.product(*choices)
                if is_small or total <= 200
                else ([pick(each, rng) for each in choices] for _ in range(200))
            )
            for name, *words in rows:
                if form := definition.form(name, [word for word in words if word]):
                    yield form


def pick(choices: list[str], rng: random.Random) -> str:
    """Only `random()` gives the same numbers in every version of Python."""
    return choices[int(rng.random() * len(choices))]


def sample(definition: Definition) -> list[Form]:
    """All the forms of a small definition. Of a large one, each word, and the simplest that each floor governs."""
    rng = random.Random(definition.syntax)
    forms = list({str(form): form for form in _simplest_first(definition, rng)}.values())
    if len(forms) <= _FEW:
        return forms
    chosen, seen, classes = [], set[str](), collections.defaultdict[object, list[Form]](list)
    for form in forms:
        conditions = [condition for condition in definition.floors if condition and form.satisfies(condition)]
        alike = classes[*conditions, "global" in form]
        is_simplest = not alike or (
            len(conditions) <= 2 and len(alike) < _ALIKE and len(form.words) <= len(alike[0].words)
        )
        if (is_simplest and len(conditions) <= 3) or not seen.issuperset((form.name, *form.words)):
            chosen.append(form)
            alike.append(form)
            seen.update((form.name, *form.words))
    return list(dict.fromkeys(chosen + [forms[int(rng.random() * len(forms))] for _ in range(_SAMPLED)]))


@functools.cache
def catalog() -> list[Entry]:
    forms = (form for definition in definitions() for form in sample(definition))
    entries = [*map(of_directive, DIRECTIVES), *map(of_special, SPECIALS), *map(of_form, forms)]
    return sorted({entry.key: entry for entry in entries}.values(), key=lambda entry: not entry.is_top_level)
