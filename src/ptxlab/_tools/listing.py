"""A function's instructions by what they read and write, for reasoning about its values without running it."""

import functools
from collections import defaultdict
from typing import NamedTuple

from ptxlab._engine.native import C
from ptxlab._isa.definition import Form
from ptxlab._isa.effects import Effects, effects_of
from ptxlab._isa.symbols import AddressOf, Mark
from ptxlab._isa.variants import Variant
from ptxlab._tools import sites
from ptxlab._tools.native import W
from ptxlab._validate.binder import Bound, Step


class Term(NamedTuple):
    """An operand, or one element of it. A sink, or the address of a variable, has neither a register nor a constant."""

    register: int | None
    constant: int | None
    bits: int
    is_negated: bool
    symbol: object = None


class StepShape(NamedTuple):
    """What all statements of one variant share."""

    form: Form
    effects: Effects
    special: str
    """The special register that it reads, if any."""
    is_plain: bool
    """No register has a selector or a sign."""
    space: str
    """Where its address truly points: a device function's parameters are in local memory."""


class Statement(NamedTuple):
    shape: StepShape
    guard: Term | None
    inputs: list[Term]
    """The parts of its addresses, and then its sources."""
    outputs: list[Term]
    targets: list[int]
    """Where it may branch to."""


@functools.cache
def _shape(variant: Variant) -> StepShape:
    leaves = [leaf for kind in variant.operands if kind for leaf in kind.leaves()]
    special = next((leaf.note for leaf in leaves if leaf.what == "special"), "")
    is_plain = not any(leaf.what == "register" and (leaf.note or leaf.prefix not in ("", "!")) for leaf in leaves)
    space = next((kind.note for kind in variant.operands if kind and kind.what == "address"), "")
    return StepShape(variant.form, effects_of(variant.form), special, is_plain, space)


def _statement(step: Step) -> Statement:
    variant, fields, _ = step
    template, terms = sites.template(variant), []
    for kind, place, bits, _, offset, _ in template.leaves:
        field = None if kind == W.OPERAND_UNKNOWN else fields[place]
        if type(field) is not int:
            terms.append(Term(None, None, bits, False, field.target if isinstance(field, AddressOf) else None))
        elif kind <= W.OPERAND_NEGATED:
            terms.append(Term(field + offset, None, bits, kind == W.OPERAND_NEGATED))
        else:
            terms.append(Term(None, field if kind == W.OPERAND_CONSTANT else None, bits, False))
    last = fields[-1] if variant.is_linked else None
    targets = [mark.step for mark in (last if isinstance(last, list) else [last]) if isinstance(mark, Mark)]
    guard, first_input = (terms[0], 1) if variant.guard else (None, 0)
    return Statement(_shape(variant), guard, terms[first_input : template.inputs], terms[template.inputs :], targets)


class StepListing:
    def __init__(self, function: Bound) -> None:
        self.statements = [_statement(step) for step in function.steps]
        self.labels = sorted({0, *(target for each in self.statements for target in each.targets)})
        self.writers: dict[int | None, list[int]] = defaultdict(list)
        """For each register, the positions of the statements that write it. `readers` is alike."""
        self.readers: dict[int | None, list[int]] = defaultdict(list)
        self._reached: dict[tuple[int, int], list[int]] = {}
        for position, statement in enumerate(self.statements):
            for term in statement.outputs:
                if term.register is not None:
                    self.writers[term.register].append(position)
            for term in filter(None, (statement.guard, *statement.inputs)):
                if term.register is not None:
                    self.readers[term.register].append(position)

    def successors(self, position: int) -> list[int]:
        """A return counts as going on."""
        statement = self.statements[position]
        return statement.targets + ([position + 1] if statement.guard or not statement.targets else [])

    def readers_after(self, writer: int, register: int) -> list[int]:
        """Those that may get what one statement has written."""
        if len(self.writers[register]) == 1:
            return self.readers[register]
        if (writer, register) not in self._reached:
            overwriting = {each for each in self.writers[register] if not self.statements[each].guard}
            passed, pending = set[int](), self.successors(writer)
            while pending:
                position = pending.pop()
                if position < len(self.statements) and position not in passed:
                    passed.add(position)
                    pending += [] if position in overwriting else self.successors(position)
            self._reached[writer, register] = [each for each in self.readers[register] if each in passed]
        return self._reached[writer, register]


def shuffled_lane(form: Form, lane: int, distance: int, limits: int) -> int:
    """The lane that `shfl` reads, given its operands `b` and `c`."""
    distance, segment = distance % C.LANES, (limits >> 8) % C.LANES
    bound = lane & segment | limits % C.LANES & ~segment
    if "up" in form:
        return lane - distance if lane - distance >= bound else lane
    if "idx" in form:
        source = lane & segment | distance & ~segment
    else:
        source = lane + distance if "down" in form else lane ^ distance
    return int(source) if source <= bound else lane
