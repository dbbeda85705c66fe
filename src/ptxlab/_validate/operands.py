"""Matches an instruction to a form. Each operand is held to ptxas's rules, and gets the kind that shapes its code."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ptxlab._isa.chapters.images import HANDLE
from ptxlab._isa.definition import REFERENCES, Form, Parameter
from ptxlab._isa.floors import Floor
from ptxlab._isa.special import SPECIALS
from ptxlab._isa.types import TYPES, DataType
from ptxlab._isa.variants import INTEGER, SINK, Invalid, Kind, Variant
from ptxlab._ptx.declarations import TYPE_BITS
from ptxlab._validate import laxities, opcodes, rules
from ptxlab._validate.findings import Need
from ptxlab._validate.registers import is_integer
from ptxlab._validate.typed import Typed, typed

Use = tuple[str, Typed | None, tuple[Typed, ...]]
"""An opcode, its guard and its operands."""
_variants: dict[str, Variant] = {}
"""By key. Uses that differ only in their registers' types share one."""


class Match(NamedTuple):
    variant: Variant
    literals: tuple[tuple[int, int, int], ...]
    """Literals to convert to floating point: the field, its width as written (0 for an integer), and as needed."""
    needs: tuple[Need, ...]
    flaw: str
    """Why ptxas would refuse it, if so."""
    refusal: str
    """Why ptxlab cannot run it, if so."""
    is_compound: bool
    """An operand, such as `x + 1`, must be computed first."""


@functools.lru_cache(maxsize=1 << 14)
def match(use: Use, in_kernel: bool) -> Match:
    """The form that ptxas would choose, or failing that the first with a plain meaning."""
    opcode, guard, operands = use
    if guard and (guard.type != "pred" or guard.mark == "-" or (guard.what == "register" and guard.note)):
        raise Invalid("a guard must be a predicate register")
    reading, matches, problems = opcodes.read(opcode), [], []
    for form in reading.forms:
        for given in _choices(form, len(operands)):
            matcher = _Matcher(opcode, form, guard, in_kernel)
            try:
                found = matcher.match(given, operands)
            except Invalid as problem:
                problems.append((matcher.number, "not be a vector" not in str(problem), problem))
                continue
            matches.append(found._replace(flaw=reading.flaw or found.flaw, refusal=reading.refusal or found.refusal))
            if not (found.flaw or found.refusal):
                return matches[-1]
    if matches:
        return min(matches, key=lambda each: bool(each.flaw))
    if problems:
        # The form that fitted longest is likely the one that was meant.
        raise max(problems, key=lambda each: each[:2])[2]
    wanted = " or ".join(list(dict.fromkeys(map(_in_words, reading.forms)))[:3])
    raise Invalid(f"'{opcode}' takes the operands {wanted}, but has {len(operands)}")


def _in_words(form: Form) -> str:
    names = (each.name.strip("_") + ("?" if "?" in each.flags else "") for each in form.parameters)
    return f"({', '.join(names)})"


def _choices(form: Form, count: int) -> Iterator[list[Parameter]]:
    """The parameters that so many operands can stand for. Optional ones are left out from the end."""
    optional = [each for each in form.parameters if "?" in each.flags]
    if 0 <= (absent := len(form.parameters) - count) <= len(optional):
        yield [each for each in form.parameters if each not in optional[len(optional) - absent :]]
        if 0 < absent < len(optional) and optional[-1].name == "_policy":
            yield [each for each in form.parameters if each not in optional[-1 - absent : -1]]


class _Matcher:
    def __init__(self, opcode: str, form: Form, guard: Typed | None, in_kernel: bool) -> None:
        self.opcode, self.form, self.guard, self.in_kernel = opcode, form, guard, in_kernel
        self.number = 0
        """Of the operand in hand."""
        self.field = 1 if guard else 0
        self.literals: list[tuple[int, int, int]] = []
        self.needs = [opcodes.need_of(opcode, form)]
        self.flaw = self.nonsense = ""
        self.refusal = form.refusal and f"'{opcode}' cannot run: {form.refusal}"
        self.is_compound = False

    def match(self, given: list[Parameter], operands: tuple[Typed, ...]) -> Match:
        kinds = {}
        for self.number, (parameter, operand) in enumerate(zip(given, operands, strict=True), 1):
            try:
                kinds[parameter] = self._operand(parameter, operand)
            except Invalid as problem:
                raise Invalid(self._of_operand(str(problem))) from None
        self.flaw = self.flaw or rules.of_instruction(self.form, self.guard, dict(zip(given, operands, strict=True)))
        if self.nonsense and self.flaw:
            raise Invalid(self.nonsense)
        if self.nonsense and not self.refusal:
            self.refusal = f"'{self.opcode}' cannot run: ptxas takes it, but for it to have a meaning, {self.nonsense}"
        if self.guard and self.guard.what == "special":
            self._special(self.guard)
            self.is_compound = True
        guard = Kind("register", 1, prefix=self.guard.mark) if self.guard else None
        variant = Variant(self.form, guard, [kinds.get(parameter) for parameter in self.form.parameters])
        variant = _variants.setdefault(variant.key, variant)
        return Match(variant, tuple(self.literals), tuple(self.needs), self.flaw, self.refusal, self.is_compound)

    def _of_operand(self, complaint: str) -> str:
        return f"operand {self.number} of '{self.form}' {complaint}"

    def _tolerate(self, complaint: str | None) -> None:
        if complaint and not self.flaw:
            self.flaw = self._of_operand(complaint)

    def _meaningless(self, complaint: str) -> Kind:
        """That is an error if ptxas has any objection to the instruction. If it has none, the launch is refused."""
        self.nonsense = self.nonsense or self._of_operand(complaint)
        return SINK

    def _operand(self, parameter: Parameter, operand: Typed) -> Kind:
        self.needs += rules.needs_of(self.form, operand)
        if parameter.role == "address":
            return self._address(parameter, operand)
        if parameter.role in REFERENCES:
            if operand.what != parameter.role:
                raise Invalid("must be a label" if parameter.role == "label" else "must name a .branchtargets list")
            self.field += 1
            return Kind(operand.what)
        if not parameter.second:
            return self._elements(parameter, operand)
        if operand.what != "pair" and "?" not in parameter.second.flags:
            raise Invalid("must be two registers, as in d|p")
        self._tolerate(rules.of_pair(self.form, parameter.second, operand))
        first, second = operand.items if operand.what == "pair" else (operand, typed("sink"))
        kind = self._elements(parameter, first)
        return Kind(
            "pair", items=(kind, SINK if second.what == "sink" else self._leaf(parameter.second, second, second))
        )

    def _elements(self, parameter: Parameter, operand: Typed) -> Kind:
        """Of a vector, or the one of a scalar."""
        form, count = self.form, parameter.length or 1
        items = operand.items if operand.what == "vector" else (operand,)
        # Old compilers gave every texture four coordinates.
        is_padded = parameter.name == "at" and form.name == "tex" and len(items) == 4
        if len(items) != count and not is_padded:
            complaint = f"must be a vector of {count} elements" if count > 1 else "must not be a vector"
            if not laxities.takes_other_length(form, parameter, operand):
                raise Invalid(complaint)
            self._meaningless(complaint)
            parameter = parameter._replace(length=len(operand.items) or parameter.length)
        seen = laxities.in_vector(form, parameter, items) if operand.what == "vector" else items
        self._tolerate(rules.of_braces(form, parameter, operand, seen))
        leaves = []
        for index, item in enumerate(items):
            is_layer = index == 0 and laxities.has_layer(form, parameter) and item.what == "integer"
            if item.what == "sink" and operand.what == "vector" and rules.may_skip_elements(form, parameter):
                leaves.append(SINK)
            else:
                leaves.append(self._leaf(parameter, item, seen[index], TYPES["u32"] if is_layer else None))
        if "@" in parameter.flags and any(leaf.what != "register" for leaf in leaves):
            self._meaningless("must be all registers")
        return leaves[0] if parameter.length is None else Kind("vector", items=tuple(leaves))

    def _address(self, parameter: Parameter, operand: Typed) -> Kind:
        if operand.what == "symbol" and operand.mark == "[":
            operand, self.is_compound = typed("address", items=(operand,)), True
        if operand.what != "address":
            raise Invalid("must be an address in brackets")
        base, *rest = operand.items
        if "&" in parameter.flags and len(rest) == len(parameter.items) + 1 and self.form.name in ("tex", "tld4"):
            del rest[0]
            self.refusal = f"'{self.opcode}' cannot run: samplers of their own are not supported"
        if len(rest) != len(parameter.items):
            parts = len(parameter.items) + 1
            raise Invalid(f"must have {parts} parts in its brackets" if parts > 1 else "takes no coordinates")
        self._tolerate(rules.of_base(self.form, parameter, laxities.address_base(self.form, parameter, base)))
        if len(rest) > 1 and rest[0].what in ("integer", "real"):
            self._tolerate("needs a register in the second place of its brackets")
        kind = self._base(parameter, base)
        self.field += kind.fields
        return Kind("located", items=(kind, *map(self._operand, parameter.items, rest))) if rest else kind

    def _base(self, parameter: Parameter, base: Typed) -> Kind:
        form, space = self.form, self.form.space_of(parameter)
        parts: tuple[Kind, ...] = (INTEGER,)
        if base.what == "image":
            # The catalog has these with a handle in a register, which came later than names did.
            floors = [floor for condition, floor in form.definition.floors.items() if form.satisfies(condition)]
            floor = Floor.highest(Floor.parse(floor) for floor in floors if floor != HANDLE)
            self.needs[0] = Need(f"{self.opcode} on a named image", floor)
            return self._image(base)
        if base.what == "symbol":
            if ("shared" if space == "cluster" else space) not in (
                "generic",
                base.type,
                _home(base),
            ) or base.type == "code":
                return self._meaningless(f"must be in the .{space} space, but is in .{base.type}")
            space, parts = _home(base), (Kind("symbol", note=_home(base)),)
        elif space == "param" and ("param::func" in form or not (self.in_kernel or "param::entry" in form)):
            space = "local"
        if base.what == "special":
            return self._meaningless("must have a register or a variable in its brackets, not a special register")
        if base.what == "register":
            if base.note or not 1 < TYPE_BITS[base.type] <= 64:
                return self._meaningless(f"needs an integer register for its address, not a .{base.type}")
            parts = (Kind("register", TYPE_BITS[base.type]), INTEGER)
        if space in ("param", "const") and form.name in ("st", "atom", "red"):
            return self._meaningless(f"is in the read-only .{space} space")
        return Kind("address", note=space, items=parts)

    def _leaf(self, parameter: Parameter, operand: Typed, seen: Typed, type: DataType | None = None) -> Kind:
        """`seen` is what ptxas takes the operand for."""
        self._tolerate(rules.of_value(self.form, parameter, laxities.lone(self.form, parameter, seen)))
        kind = self._value(parameter, operand, type or parameter.type)
        self.field += kind.fields
        return kind

    def _value(self, parameter: Parameter, operand: Typed, type: DataType) -> Kind:
        """A register of the right size can hold any type, so only ptxas minds which it has."""
        is_written = parameter.role == "destination"
        if operand.what == "sink" and is_written:
            return SINK
        if is_written and operand.what != "register":
            return self._meaningless("must be a register")
        if operand.mark == "+" and operand.what in ("register", "special"):
            if type.is_float or not is_integer(operand.type) or not 16 <= TYPE_BITS[operand.type] <= 64:
                return self._meaningless("can add a constant only to an integer of 16 to 64 bits")
            self.is_compound = True
        if operand.what == "register":
            if operand.note and "~" not in parameter.flags:
                return self._meaningless(f"cannot take the selector '.{operand.note}'")
            bits = TYPE_BITS[operand.type]
            if bits != type.bits and not ("+" in parameter.flags and 1 < type.bits < bits <= 64):
                wanted = "a predicate" if type.bits == 1 else f"{type.bits} bits wide"
                return self._meaningless(f"must be {wanted}, but the register is .{operand.type}")
            return Kind("register", bits, operand.note, operand.mark)
        if operand.what == "image":
            return self._image(operand)
        if type.bits <= 64 and operand.what in ("integer", "real"):
            return self._literal(type, TYPE_BITS.get(operand.type, 0))
        if type.bits <= 64 and not type.is_float and (type.bits == 1) == (operand.type == "pred"):
            if operand.what == "special" and operand.mark in ("", "+"):
                return self._special(operand)
            if operand.what == "symbol":
                self.is_compound |= operand.mark == "["
                return Kind("symbol", note=_home(operand))
        return self._meaningless(f"must be a .{type.name} value")

    def _literal(self, type: DataType, written_bits: int) -> Kind:
        if type.name in ("f32", "f64", "b32", "b64") and (type.is_float or written_bits):
            if written_bits != type.bits:
                self.literals.append((self.field, written_bits, type.bits))
        elif written_bits not in (0, type.bits):
            return self._meaningless(f"must be a .{type.name} value, not a floating-point constant")
        elif type.is_float and type.element in ("f16", "bf16"):
            return self._meaningless("must be a register: half-precision instructions take no constants")
        return INTEGER

    def _special(self, operand: Typed) -> Kind:
        self.needs.append(Need.of(operand.note, SPECIALS[operand.note].floor))
        if SPECIALS[operand.note].read is None:
            self.refusal = f"the special register '{operand.note}' is not supported"
        return Kind("special", TYPE_BITS[operand.type], operand.note)

    def _image(self, operand: Typed) -> Kind:
        self.refusal = f"'{operand.note}' is a texture or surface reference, and these are not supported"
        return SINK


def _home(symbol: Typed) -> str:
    """The space in which it lies. What a call passes travels through local memory."""
    return "local" if symbol.type == "param" and symbol.note != "kernel" else symbol.type
