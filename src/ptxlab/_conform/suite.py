"""Chooses the suite's operations from the instruction definitions, so that it grows with them."""

import fnmatch
import itertools
import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ptxlab._conform import kernels, rows
from ptxlab._conform.blocks import (
    copies,
    movement,
    tensor_memory,
    tensor_products,
    warp_products,
    warpgroup_products,
    wmma,
)
from ptxlab._conform.blocks.case import BlockCase
from ptxlab._conform.operation import ROWS, SuiteOperation, Table
from ptxlab._errors import SetupError
from ptxlab._isa import chapters  # noqa: F401 - importing the chapters registers the instructions
from ptxlab._isa.definition import DEFINITIONS, Definition, Form
from ptxlab._isa.floors import Floor

_OF_VALUES = {"carry", "set_carry", "active", "meet", "took", "each_group", "update", "polled", "fence", "window"}
"""What a form may ask of its warp and still have results that follow from its operands and its memory's value."""
_ORDERINGS = "relaxed|acquire|release|acq_rel|cta|cluster|gpu|sys|shared::cta|shared::cluster|L2::cache_hint"
_MOST_FORMS = {"set": 12, "setp": 100, "cvt": 180}
_MOST_VIDEO_FORMS = 20
_MOST_OTHER_FORMS = 100
"""Of one definition. Those of larger ones mostly repeat each other, and would make a recording too large to commit."""
_FIELDS = [(0, 0), (8, 16), (20, 24), (32, 32), (40, 30), (0, 64), (63, 2), (70, 8)]
_IMMEDIATES: dict[tuple[str, ...], Sequence[tuple[int, ...]]] = {
    ("start", "length"): _FIELDS,
    ("count",): [(0,), (5,), (32,), (70,)],
    ("table",): [(0x96,), (0xE8,), (0x1A,), (0x01,)],
}
"""Compilers treat constant operands apart, so these operands are also tried as constants."""


class Case(NamedTuple):
    form: Form
    constants: dict[str, int]

    @property
    def floor(self) -> Floor:
        return self.form.floor

    @property
    def rows(self) -> int:
        return ROWS

    def operation(self, sm: int | None = None) -> SuiteOperation:
        """Written for a GPU if that has the form, and otherwise for the form's lowest target."""
        target = kernels.target_on(self.form, sm) or kernels.lowest_target(self.form)
        return kernels.write(self.form, target, self.constants)

    def runs_on(self, sm: int | None) -> bool:
        return kernels.target_on(self.form, sm) is not None

    def inputs(self, operation: SuiteOperation, count: int = ROWS) -> Table:
        return rows.generate(self.form, operation.inputs, count)


def definitions() -> list[Definition]:
    return list(dict.fromkeys(itertools.chain.from_iterable(DEFINITIONS.values())))


def _is_of_values(definition: Definition) -> bool:
    # Operands that depend on the form are those of matrices, copies and images.
    if definition.operands_of:
        return False
    effects = kernels.shared_effects(definition)
    has_result = effects.access == "update" or effects.has_results
    return has_result and effects.asks <= _OF_VALUES and not effects.traits.is_opaque


def value_forms(definition: Definition) -> list[Form]:
    """Its forms whose results depend only on their operands."""
    if not _is_of_values(definition):
        return []
    has_cell = bool(kernels.shared_effects(definition).access)
    return [
        form
        for form in definition.forms(without=_ORDERINGS.split("|"))
        if form.satisfies("!b128|async") and not form.refusal and not (has_cell and form.space == "generic")
    ]


def _chosen(definition: Definition) -> list[Form]:
    """The same ones each time. Every word of the pattern is in one of them."""
    forms, name = value_forms(definition), definition.names[0]
    most = _MOST_FORMS.get(name) or (_MOST_VIDEO_FORMS if name[0] == "v" else _MOST_OTHER_FORMS)
    # Conversions between floats are where implementations differ most.
    if len(forms) <= most or (name == "cvt" and all(type.is_float for type in forms[0].types)):
        return forms
    # Among conversions, the plain ones come first.
    kept, seen = set[Form](), set[str]()
    for form in sorted(forms, key=lambda form: (name == "cvt" and len(form.words) > 3, zlib.crc32(str(form).encode()))):
        if len(kept) < most or not seen.issuperset((form.name, *form.words)):
            kept.add(form)
            seen.update((form.name, *form.words))
    return [form for form in forms if form in kept]


def cases() -> Iterator[Case | BlockCase]:
    yield from _value_cases()
    for family in (warp_products, wmma, movement, warpgroup_products, tensor_memory, tensor_products, copies):
        yield from family.cases()


def _value_cases() -> Iterator[Case]:
    for form in itertools.chain.from_iterable(map(_chosen, definitions())):
        parameters = {parameter.name: parameter for parameter in form.parameters}
        if not any("#" in parameter.flags for parameter in parameters.values()):
            yield Case(form, {})
        for names, choices in _IMMEDIATES.items():
            if parameters.keys() >= set(names) and len(parameters) > len(names) + 1:
                yield from (Case(form, dict(zip(names, choice, strict=True))) for choice in choices)


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Patterns are shell globs, over a whole name or over its form alone."""
    return any(fnmatch.fnmatchcase(text, pattern) for pattern in patterns for text in (name, name.partition(" ")[0]))


class Filter(NamedTuple):
    only: Sequence[str] = ()
    skip: Sequence[str] = ()

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and matches(name, self.only or ["*"]) and not matches(name, self.skip)

    def check(self, names: Collection[str], what: str) -> None:
        """A mistyped pattern must not pass as a smaller run."""
        for pattern in self.only:
            if not any(matches(name, [pattern]) for name in names):
                raise SetupError(f"--only {pattern!r} matches no {what}")
