"""How an instruction is declared, and the forms that a declaration stands for.

    @instruction("shf.l|r.clamp|wrap.b32 d, a, b, count:u32", "3.1 sm_32")

Each dotted part of the pattern is a choice between `|`-separated words, and a final `?` makes it optional. Types
must come in order; as in ptxas, other modifiers may come in any.
docs/internals/adding-an-instruction.md has the operands.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

from ptxlab._isa.floors import Floor
from ptxlab._isa.types import TYPES, DataType
from ptxlab._isa.warp import Warp
from ptxlab._lanes.operations import join
from ptxlab._lanes.routines import replaced
from ptxlab._lanes.values import Value

Meaning = Callable[..., Any]
_M = TypeVar("_M", bound=Meaning)

REFERENCES = ("label", "table", "site")
"""Operand types that name a place in the program. A definition gets an opaque value to hand to its warp."""
_OPERAND = re.compile(r"(\w+)(?::(\w+))?(?:\*(v|\d+))?([-+~#!&%^@$]*)(?:=([-\d/%]+))?(\??)")
_DESTINATIONS = ("d", "d_", "d2", "d3", "p")
_ORDERED = dict.fromkeys(TYPES, "type") | dict.fromkeys(("row", "col"), "layout")
_ORDERED |= dict.fromkeys(("global", "shared", "shared::cta", "shared::cluster"), "space")
"""Words whose order among their own kind has a meaning."""
_SPACES = ("global", "shared", "local", "const", "param")


class Parameter(NamedTuple):
    """One operand of a form."""

    name: str
    role: str
    """`destination`, `source`, `address`, or one of REFERENCES."""
    type: DataType
    length: int | None
    """Of a vector's elements. The definition then gets or returns a list."""
    flags: str
    second: "Parameter | None" = None
    """The `p` of `d|p`."""
    items: "tuple[Parameter, ...]" = ()
    """What follows the base in an address."""
    values: str = ""
    """What a constant may be, such as `4/8/16`, `0-` or `24-256%8`."""
    is_fixed: bool = False
    """Its type is not one of the instruction's own."""
    points_to: str = ""
    """Of an address that is no ordinary one: `handle`, `cell`, `mbarrier`, or the `source` of a copy."""
    is_ignored: bool = False
    """It is checked, but the meaning does not get it."""

    @property
    def is_passed(self) -> bool:
        return not self.is_ignored and (self.role != "destination" or "@" in self.flags)

    def admits(self, value: int) -> bool:
        if found := re.fullmatch(r"(\d+)-(\d*)(?:%(\d+))?", self.values):
            return int(found[1]) <= value <= int(found[2] or value) and value % int(found[3] or 1) == 0
        return not self.values or str(value) in self.values.split("/")


Condition = bool | str
"""Always, never, or for the forms that satisfy a text. In `Form.traits` it has been decided."""


class Traits(NamedTuple):
    """What running a meaning does not show. Most instructions need none of it. `effects.py` finds the rest."""

    # How undefined bits pass through it. Otherwise any in a source make the whole result undefined.
    is_move: Condition = False
    is_bitwise: Condition = False
    """Each bit of a result depends on a few bits of the sources."""
    carries: Condition = False
    """Each bit of its result depends only on the same and lower bits of the sources."""
    overwrites: Condition = False
    """An atomic that defines its word, whatever was there."""
    sets_bits: Condition = False
    clears_bits: Condition = False
    """An atomic that defines the bits that are 1 in its operand; and those that are 0."""
    swaps_if_equal: Condition = False
    copies: Condition = False
    """Each run of bytes that it reaches to write gets the run that it then reaches to read."""
    stores_sources: Condition = False
    """In global memory, at an address that it works out itself."""

    # The memory model, beyond what `.volatile`, `.relaxed`, `.acquire`, `.release` and `.aligned` say.
    is_strong: Condition = False
    acquires: Condition = False
    releases: Condition = False
    is_aligned: Condition = False
    is_fence: Condition = False
    is_proxy_fence: Condition = False
    """Between the generic proxy and the asynchronous one."""
    uses_async_proxy: Condition = False
    reaches_again: Condition = False
    """When it completes, so what it reaches at issue is only a check."""
    allocates: Condition = False
    """The cells that it reaches are new."""
    resets_mbarrier: Condition = False
    fences_products: Condition = False
    awaits_grid: Condition = False
    """The one before its own, which a programmatic launch may overlap."""

    is_opaque: Condition = False
    """Its result is an address or a token, whose bits are each implementation's own."""
    is_long: Condition = False
    """Its machine code is much longer than its IR."""

    # Of its own operands.
    first_chooser: str = ""
    """In a bitwise instruction, this one and those after it choose among the bits of those before."""
    addend: str = ""
    """In a matrix product, the one whose registers are added to the results, one by one."""
    adds_if: str = ""
    """In a product that adds to its destination, the one that says whether it does."""
    compared: str = ""
    """In a collective, the one of which it matters whether lanes have equal values."""


_NAMES_OPERAND = ("first_chooser", "addend", "adds_if", "compared")


class Definition:
    def __init__(
        self,
        pattern: str,
        meaning: Meaning,
        floors: Mapping[str, str],
        never: Sequence[str],
        when: "Callable[[Form], bool] | None",
        withdrawn: str | None,
        operands_of: "Callable[[Form], str] | None",
        refused: Mapping[str, str],
    ) -> None:
        self.operands_of, self.refused = operands_of, refused
        self.varies_by_gpu = hasattr(meaning, "varies_by_gpu")
        self.syntax, _, self.operands = pattern.partition(" ")
        self.names = self.syntax.partition(".")[0].split("|")
        self.meaning, self.floors, self.never, self.when, self.withdrawn = meaning, floors, never, when, withdrawn

    @cached_property
    def slots(self) -> list[list[str]]:
        """The words that each part may be. The empty word means that it may be left out."""
        return [part.replace("?", "|").split("|") for part in self.syntax.split(".")[1:]]

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(word for slot in self.slots for word in slot if word)

    @cached_property
    def _names_targets(self) -> bool:
        return any(re.search(r"sm_\d+[af]", floor) for floor in self.floors.values())

    @cached_property
    def _kinds(self) -> list[set[str]]:
        return [{_ORDERED.get(word, "") for word in slot if word} for slot in self.slots]

    def match(self, name: str, words: Sequence[str]) -> "Form | None":
        if not self.words.issuperset(words):
            return None
        pools: dict[str, list[str]] = {}
        for word in words:
            pool = pools.setdefault(_ORDERED.get(word, ""), [])
            if word not in pool or _ORDERED.get(word) in ("type", "layout"):
                pool.append(word)
        chosen = []
        for slot, kinds in zip(self.slots, self._kinds, strict=True):
            offered = (word for kind in kinds for word in pools.get(kind, [])[: 1 if kind else None])
            word = next((word for word in offered if word in slot), "")
            if word not in slot:
                return None
            if word:
                pools[_ORDERED.get(word, "")].remove(word)
                chosen.append(word)
        return None if any(pools.values()) else self.form(name, chosen)

    def forms(self, without: Sequence[str] = ()) -> "Iterator[Form]":
        slots = ([word for word in slot if word not in without] for slot in self.slots)
        for name, *words in itertools.product(self.names, *slots):
            if form := self.form(name, [word for word in words if word]):
                yield form

    def form(self, name: str, words: Sequence[str]) -> "Form | None":
        form = Form(self, name, tuple(words))
        if any(map(form.satisfies, self.never)) or (self.when and not self.when(form)):
            return None
        # Two modifiers may each exist, but on no one target.
        return form if not self._names_targets or form.floor.ways else None


class Form:
    """One choice of modifiers and types, such as `add.rn.f32`."""

    def __init__(self, definition: Definition, name: str, words: tuple[str, ...]) -> None:
        self.definition, self.name, self.words = definition, name, words
        self.types = [TYPES[word] for word in words if word in TYPES]

    def __contains__(self, word: str) -> bool:
        return word in self.words

    def __str__(self) -> str:
        return ".".join((self.name, *self.words))

    def pick(self, choices: str, default: str = "") -> str:
        """Which of the `|`-separated words is here."""
        return next((word for word in choices.split("|") if word in self.words), default)

    def satisfies(self, condition: str) -> bool:
        """`rm|rp f32 !ftz` holds for a form with rm or rp, with f32, and without ftz. Its name counts as a word."""
        present = {self.name, *self.words}
        return all(present.isdisjoint(term.lstrip("!").split("|")) == (term[0] == "!") for term in condition.split())

    @property
    def rounding(self) -> str:
        return self.pick("rz|rm|rp|rna|rs") or self.pick("rzi|rmi|rpi", "rn")[:2]

    @property
    def space(self) -> str:
        return next((space for word in self.words if (space := word.partition("::")[0]) in _SPACES), "generic")

    def space_of(self, address: Parameter) -> str:
        """As a `Pointer` names it. Of two spaces, the first is that of the destination."""
        if address.points_to == "cell":
            return "tensor"
        if address.points_to == "handle" or address.type.bits == 32:
            return "image"
        words = [word for word in self.words if word.partition("::")[0] in _SPACES]
        if address.items or not words:
            return "generic"
        if address.points_to == "mbarrier":
            return "cluster" if self.pick("shared::cluster|cta_group::2") else "shared"
        word = words[-1 if address.points_to == "source" else 0]
        return "cluster" if word == "shared::cluster" else word.partition("::")[0]

    @cached_property
    def refusal(self) -> str:
        """Why it does not run, if so."""
        return next((reason for condition, reason in self.definition.refused.items() if self.satisfies(condition)), "")

    @property
    def vector(self) -> int:
        return int(self.pick("v2|v4|v8", "v1")[1])

    @cached_property
    def floor(self) -> Floor:
        return self._floor(manual=False)

    @property
    def manual_floor(self) -> Floor:
        return self._floor(manual=True)

    def _floor(self, manual: bool) -> Floor:
        floors = self.definition.floors.items()
        return Floor.highest(Floor.parse(floor, manual) for condition, floor in floors if self.satisfies(condition))

    @cached_property
    def parameters(self) -> list[Parameter]:
        text = self.definition.operands_of(self) if self.definition.operands_of else self.definition.operands
        return [self._parameter(each) for each in text.split(", ")] if text else []

    @property
    def flat_parameters(self) -> list[Parameter]:
        """What follows the base in an address comes as operands of its own."""
        return [each for parameter in self.parameters for each in (parameter, *parameter.items)]

    @property
    def traits(self) -> Traits:
        """Those that its definition declares."""
        declared: dict[str, Any] = dict(getattr(self.definition.meaning, "traits", {}))
        for name, condition in declared.items():
            if isinstance(condition, str) and name not in _NAMES_OPERAND:
                declared[name] = self.satisfies(condition)
        return Traits(**declared)

    def _parameter(self, text: str, is_second: bool = False) -> Parameter:
        if text[0] == "[":
            base, *items = text[1:-1].split(",")
            name, _, what = base.partition(":")
            return Parameter(
                name,
                "address",
                TYPES.get("u32" if what == "cell" else what, TYPES["u64"]),
                None,
                "&" if what == "handle" else "",
                items=tuple(map(self._parameter, items)),
                points_to="" if what in TYPES else what,
                is_ignored=name.startswith("_"),
            )
        text, _, second = text.partition("|")
        match = _OPERAND.fullmatch(text)
        assert match, text
        name, type_name, count, flags, values, optional = match.groups()
        if type_name in REFERENCES:
            return Parameter(name, type_name, TYPES["u64"], None, flags)
        if type_name == "wide":
            type = TYPES[f"{self.types[0].name[0]}{self.types[0].bits * 2}"]
        else:
            type = TYPES.get(type_name) or self.types[int(type_name or 1) - 1]
        role = "destination" if is_second or name in _DESTINATIONS else "source"
        elements = self.vector if count == "v" else int(count) if count else None
        other = self._parameter(second, is_second=True) if second else None
        found = Parameter(name, role, type, elements, flags + optional, other, (), values or "", type_name in TYPES)
        return found._replace(is_ignored=True) if name.startswith("_") else found


class Note(NamedTuple):
    """What is written on an operand besides its name."""

    selector: str = ""
    """The `b0` of `a.b0`."""
    negated: bool = False
    space: str = ""
    """Of the variable whose address it is."""
    is_literal: bool = False


class Op(Form):
    """A form as its definition sees it, together with what this use of it says of its operands."""

    def __init__(self, form: Form, notes: Mapping[str, Note], warp: Callable[[], Warp], sm: int) -> None:
        vars(self).update(vars(form))
        self.notes, self._warp, self._sm = notes, warp, sm

    def run(self, operands: Mapping[str, Any]) -> Any:
        """The results of the meaning. The operands come by their names, and in order."""
        if self.definition.operands_of:
            return self.definition.meaning(self, **operands)
        return self.definition.meaning(self, *operands.values())

    @property
    def sm(self) -> int:
        assert self.definition.varies_by_gpu
        return self._sm

    @property
    def warp(self) -> Warp:
        return self._warp()

    @property
    def result(self) -> DataType:
        return self.parameters[0].type

    @property
    def sources(self) -> list[DataType]:
        return [parameter.type for parameter in self.parameters if parameter.role == "source"]


DEFINITIONS: dict[str, list[Definition]] = {}


def instruction(
    pattern: str,
    floor: str = "1.0",
    higher: Mapping[str, str] | None = None,
    *,
    never: Sequence[str] = (),
    when: Callable[[Form], bool] | None = None,
    withdrawn: str | None = None,
    operands: Callable[[Form], str] | None = None,
    refused: Mapping[str, str] | None = None,
) -> Callable[[_M], _M]:
    """Declare forms with the decorated meaning.

    `higher` gives the floors of those that satisfy a condition, and `never` and `when` exclude some.
    `withdrawn` is the version and target from which they are invalid. `operands` gives those that depend on the
    form, which the meaning then gets by name. `refused` says why the forms that satisfy a condition do not run.
    """

    def register(meaning: _M) -> _M:
        definition = Definition(
            pattern, meaning, {"": floor, **(higher or {})}, never, when, withdrawn, operands, refused or {}
        )
        for name in definition.names:
            DEFINITIONS.setdefault(name, []).append(definition)
        return meaning

    return register


def declare(pattern: str, floor: str, higher: Mapping[str, str] | None = None, *, reason: str, **rest: Any) -> None:
    """As `instruction`, for forms that do not run."""
    instruction(pattern, floor, higher, refused={"": reason}, **rest)(_not_run)


def _not_run(op: Op) -> None:
    raise NotImplementedError(str(op))


def only_if(condition: object, *operands: str) -> list[str]:
    """For lists of operands that depend on the form."""
    return list(operands) if condition else []


def traits(**declared: Condition) -> Callable[[_M], _M]:
    """Declare fields of `Traits` for the decorated meaning."""
    assert set(declared) <= set(Traits._fields), declared

    def attach(meaning: _M) -> _M:
        meaning.traits = declared  # type: ignore[attr-defined]
        return meaning

    return attach


def varies_by_gpu(meaning: _M) -> _M:
    """Lets it read `op.sm`. It then has a handler for each architecture."""
    meaning.varies_by_gpu = True  # type: ignore[attr-defined]
    return meaning


def per_thread(meaning: Callable[..., None]) -> Callable[..., None]:
    """Run a meaning for one active lane after another, on scalars."""

    @wraps(meaning)
    def each(op: Op, *operands: Any, **named: Any) -> None:
        with op.warp.each_thread() as lane:
            operands, values = replaced(
                (operands, [*named.values()]), lambda leaf: leaf.lane(lane) if isinstance(leaf, Value) else leaf
            )
            meaning(op, *operands, **dict(zip(named, values, strict=True)))

    return each


def packed(meaning: Callable[..., Value]) -> Callable[..., Value]:
    """Apply a meaning to each element of packed operands, such as f16x2. Other operands are passed whole."""

    @wraps(meaning)
    def each(op: Op, *operands: Value) -> Value:
        count = max(type.length for type in op.sources)
        columns = [
            type.unpack(value) * (count // type.length) for type, value in zip(op.sources, operands, strict=True)
        ]
        return join([meaning(op, *row) for row in zip(*columns, strict=True)])

    return each
