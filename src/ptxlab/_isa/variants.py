"""Finds the forms of an opcode. A form with the kinds of its operands is a variant, for which a handler is made."""

import string
from collections.abc import Iterator
from typing import NamedTuple

from ptxlab._errors import did_you_mean
from ptxlab._isa.definition import DEFINITIONS, REFERENCES, Definition, Form, Parameter


class Invalid(Exception):
    """A use that breaks the rules. The binder adds the line."""


class Kind(NamedTuple):
    """All of an operand that shapes its code. Each leaf but a sink or a special register also has one field."""

    what: str
    """A leaf: `register`, `integer`, `real`, `symbol`, `special`, `sink` or one of REFERENCES.
    Or, with items: `address` (a base, and for a register an offset), `vector`, `pair`, or `located`
    (an address, and what follows it in its brackets)."""
    bits: int = 0
    note: str = ""
    """A register's selector, a symbol's space, an address's space, or a special register's name."""
    prefix: str = ""
    items: "tuple[Kind, ...]" = ()

    def leaves(self) -> "Iterator[Kind]":
        if self.items:
            for item in self.items:
                yield from item.leaves()
        else:
            yield self

    @property
    def fields(self) -> int:
        return sum(leaf.what not in ("sink", "special") for leaf in self.leaves())

    def __str__(self) -> str:
        inner = f"({' '.join(map(str, self.items))})" if self.items else ""
        note = f".{self.note}" if self.note else ""
        return f"{self.prefix}{self.what}{self.bits or ''}{note}{inner}"


INTEGER, SINK = Kind("integer"), Kind("sink")


class Variant:
    def __init__(self, form: Form, guard: Kind | None, operands: list[Kind | None]) -> None:
        self.form, self.guard = form, guard
        self.operands = operands
        """One for each of the form's parameters; None where an optional one is left out."""
        listed = form.definition.operands or [parameter.name for parameter in form.parameters]
        self.key = f"{guard or ''} {form} {listed}: {', '.join(map(str, operands))}"
        leaves = [leaf for kind in operands if kind for leaf in kind.leaves()]
        self.is_linked = any(leaf.what == "symbol" or leaf.what in REFERENCES for leaf in leaves)
        """Whether some field is a reference, and not yet a number."""

    def flat_operands(self) -> Iterator[tuple[Parameter, Kind | None]]:
        """What follows the base in an address comes as operands of its own."""
        for parameter, kind in zip(self.form.parameters, self.operands, strict=True):
            if kind and parameter.items:
                yield from zip((parameter, *parameter.items), kind.items, strict=True)
            else:
                yield parameter, kind


def _words(definitions: list[Definition]) -> set[str]:
    return {word for definition in definitions for word in definition.words}


def is_known(opcode: str) -> bool:
    name, *words = opcode.split(".")
    return name in DEFINITIONS and _words(DEFINITIONS[name]).issuperset(words)


def refusal(opcode: str) -> str:
    """Why no form that it may be runs, if so."""
    name, *words = opcode.split(".")
    reasons = [form.refusal for each in DEFINITIONS.get(name, ()) if (form := each.match(name, words))]
    return reasons[0] if reasons and all(reasons) else ""


def find_forms(opcode: str) -> list[Form]:
    name, *words = opcode.split(".")
    if name not in DEFINITIONS:
        raise Invalid(f"'{name}' is not a PTX instruction{did_you_mean(name, DEFINITIONS)}")
    return forms_among(DEFINITIONS[name], name, words)


def forms_among(definitions: list[Definition], name: str, words: list[str]) -> list[Form]:
    forms = [form for definition in definitions if (form := definition.match(name, words))]
    if forms:
        return forms
    known, opcode = _words(definitions), ".".join([name, *words])
    for word in words:
        if word not in known:
            raise Invalid(f"'{name}' has no modifier or type '.{word}'{_hint(word, known)}")
    raise Invalid(
        f"'{opcode}' is not a form of '{name}'{did_you_mean(opcode, _neighbours(definitions, name, words[:16]))}"
    )


def _hint(word: str, known: set[str]) -> str:
    """A size gets the sizes that there are. A word of another instruction is no misspelling."""
    letters = word.rstrip(string.digits)
    sizes = sorted(int(size) for each in known if (size := each.removeprefix(letters)).isdigit() and size != each)
    if sizes and letters != word:
        return f"; it has {', '.join(f'.{letters}{size}' for size in sizes)}"
    if any(word in _words(definitions) for definitions in DEFINITIONS.values()):
        return ""
    return did_you_mean(f".{word}", (f".{each}" for each in known))


def _neighbours(definitions: list[Definition], name: str, words: list[str]) -> list[str]:
    """The forms with one word more; or else one less; or else one changed."""
    near, places = [each for each in definitions if len(set(words) - each.words) <= 1][:12], range(len(words))

    def changes(each: Definition) -> Iterator[list[str]]:
        for at in places if each.words.issuperset(words) else [at for at in places if words[at] not in each.words]:
            alike = (
                each.words
                if words[at] not in each.words
                else {w for slot in each.slots if words[at] in slot for w in slot}
            )
            yield from ([*words[:at], extra, *words[at + 1 :]] for extra in sorted(alike)[:40] if extra)

    for edits in (
        ((each, [extra, *words]) for each in near if each.words.issuperset(words) for extra in sorted(each.words)),
        ((each, words[:at] + words[at + 1 :]) for each in near for at in places),
        ((each, edit) for each in near for edit in changes(each)),
    ):
        if forms := [form for each, edit in edits if (form := each.match(name, edit))]:
            return [str(form) for form in forms if form.rounding == "rn"] or [*map(str, forms)]
    return []
