"""Validates a function, and turns it into steps: a variant of an instruction, its fields, and its line."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ptxlab._errors import UnsupportedError, ValidationError
from ptxlab._isa import chapters, variants  # noqa: F401 - importing the chapters registers the instructions
from ptxlab._isa.floors import NEWEST_VERSION
from ptxlab._isa.symbols import Field, Mark, Placed, Site, alignment, argument_offsets, round_up, size_of
from ptxlab._isa.variants import Invalid, Kind, Match, Variant
from ptxlab._ptx import limits
from ptxlab._ptx.declarations import TYPE_BITS
from ptxlab._ptx.expressions import real_bits
from ptxlab._ptx.module import Function, Module
from ptxlab._ptx.syntax import (
    Address,
    Element,
    Group,
    Instruction,
    Label,
    Location,
    Operand,
    Real,
    Reference,
    Scope,
    Targets,
    UsedBytes,
    Variable,
)
from ptxlab._ptx.target import Target, Version
from ptxlab._validate.calls import read_call
from ptxlab._validate.names import Names, Pending, Usage

Step = tuple[Variant, list[Field], int]
_SITE = Kind("site")
_Use = tuple[str, Kind | None, tuple[Kind, ...]]
_matches: dict[tuple[Version, Target, bool], dict[_Use, Match]] = {}
"""By header and kind of function, since what has passed once for those passes again."""


class Bound(NamedTuple):
    steps: list[Step]
    usage: Usage
    local_bytes: int
    """Results and parameters follow them."""
    local_align: int
    parameters: list[Placed]
    locations: list[tuple[int, Location]]
    """The step from which each `.loc` applies."""
    used_bytes: list[tuple[int, int]]
    """Steps, each with the mask of the bytes that matter if it is a load."""
    has_labels: bool
    calls: list[tuple[Site, int]]
    unsupported: tuple[str, int] | None
    """The first thing that ptxlab cannot run, and its line."""


def bind(module: Module, function: Function) -> Bound:
    return _Binder(module, function).bind()


def _accumulators(scope: Scope) -> Iterator[Operand]:
    for statement in scope.statements:
        if isinstance(statement, Scope):
            yield from _accumulators(statement)
        elif type(statement) is Instruction and statement.opcode.startswith("wgmma.mma_async"):
            yield from (item for first in statement.operands[:1] if isinstance(first, Group) for item in first.items)


class _Binder:
    def __init__(self, module: Module, function: Function) -> None:
        self.module, self.function, self.source = module, function, module.source
        self.matches = _matches.setdefault((module.version, module.target, function.is_kernel), {})
        self.steps: list[Step] = []
        self.locations: list[tuple[int, Location]] = []
        self.used_bytes: list[tuple[int, int]] = []
        self.unsupported: tuple[str, int] | None = None
        self.usage = Usage()
        self.has_labels = False
        self.calls: list[tuple[Site, int]] = []
        self.top = self.local_bytes = self.registers = 0
        self.local_align = 16
        self.line = function.place.line
        self.hidden = (f"#{number}" for number in itertools.count())
        """Names for what the binder adds, which no PTX can spell."""
        self.register_results: list[tuple[str, str]] = []
        self.accumulators: set[Operand] = set()

    def bind(self) -> Bound:
        body, names = self.function.parse_body(), Names(self.module, self.usage)
        if self.module.target.suffix:
            self.accumulators = set(_accumulators(body))
        try:
            parameters = self._kernel_parameters(names) if self.function.is_kernel else self._parameters(names)
            self._scope(body, names)
            self.line = body.end_line
            self._instruction(Instruction("ret", (), None, self.line), names)
        except Invalid as problem:
            raise self.source.error(ValidationError, str(problem), self.line) from None
        if not self.function.is_kernel:
            self.local_bytes = round_up(self.local_bytes, self.local_align)
            for parameter in parameters:
                parameter.offset += self.local_bytes
        return Bound(
            self.steps,
            self.usage,
            self.local_bytes,
            self.local_align,
            parameters,
            self.locations,
            self.used_bytes,
            self.has_labels,
            self.calls,
            self.unsupported,
        )

    def _kernel_parameters(self, names: Names) -> list[Placed]:
        signature, placed, end = self.function.header.signature, [], 0
        if signature.results or any(variable.space != "param" for variable in signature.parameters):
            raise Invalid("a kernel has no results, and its parameters are in .param")
        for variable in signature.parameters:
            placed.append(Placed(variable, "param", round_up(end, alignment(variable)), size_of(variable, self.source)))
            end = placed[-1].offset + placed[-1].size
            names.declare(variable.name, placed[-1])
        return placed

    def _parameters(self, names: Names) -> list[Placed]:
        """Results and parameters travel through local memory, also those that are declared as registers."""
        results, parameters = self.function.header.signature
        sizes = [size_of(variable, self.source) for variable in results + parameters]
        placed = []
        for variable, size, offset in zip(results + parameters, sizes, argument_offsets(sizes), strict=False):
            placed.append(Placed(variable, "local", offset, size))
            if variable.space == "param":
                names.declare(variable.name, placed[-1])
                continue
            placed[-1].variable = Variable(next(self.hidden), "param", variable.type, variable.line, variable.vector)
            names.declare(placed[-1].variable.name, placed[-1])
            self._declare(variable, names)
            if variable in results:
                self.register_results.append((variable.name, placed[-1].variable.name))
            else:
                self._copy("ld", variable.name, placed[-1].variable.name, None, names)
        return placed

    def _scope(self, scope: Scope, names: Names) -> None:
        top = self.top
        for label in scope.labels:
            self.line = label.line
            names.declare(label.name, label if isinstance(label, Targets) else Mark())
        for statement in scope.statements:
            if type(statement) is Instruction:
                if self.accumulators:
                    self._settle_products(statement, names)
                self._instruction(statement, names)
            elif isinstance(statement, Variable):
                self._declare(statement, names)
            elif isinstance(statement, UsedBytes):
                self.used_bytes.append((len(self.steps), statement.mask))
            elif isinstance(statement, Location):
                self.locations.append((len(self.steps), statement))
            elif isinstance(statement, Scope):
                self._scope(statement, Names(self.module, self.usage, names))
            elif isinstance(statement, Label):
                mark = names.entries[statement.name]
                assert isinstance(mark, Mark)
                mark.step, self.has_labels = len(self.steps), True
        self.top = top

    def _settle_products(self, instruction: Instruction, names: Names) -> None:
        """Compilers copy accumulators that are still in flight, and rely on ptxas to merge the copies away."""
        if instruction.opcode.startswith(("mov.", "selp.")):
            used = (item for each in instruction.operands for item in (each.items if type(each) is Group else (each,)))
            if not self.accumulators.isdisjoint(used):
                self.line = instruction.line
                self._add("wgmma.commit_group.sync.aligned", names=names)
                self._add("wgmma.wait_group.sync.aligned", 0, names=names)

    def _declare(self, variable: Variable, names: Names) -> None:
        self.line = variable.line
        if variable.initialiser and variable.space not in ("global", "const"):
            raise Invalid("only .global and .const variables can be initialised")
        if variable.space == "reg":
            self.registers += 1 if variable.count is None else variable.count
            if self.registers > limits.REGISTERS:
                message = f"this function declares more than {limits.REGISTERS:,} registers, which is the limit"
                raise self.source.error(UnsupportedError, message, variable.line)
            if variable.shape or variable.type not in TYPE_BITS:
                raise Invalid("a register holds a scalar or a vector of a fundamental type")
        if variable.count is None:
            names.declare(variable.name, self._place(variable) if variable.space in ("local", "param") else variable)
        elif variable.space == "reg":
            names.declare_range(variable)
        elif variable.count <= 1024:
            for index in range(variable.count):
                name = f"{variable.name}{index}"
                self._declare(
                    Variable(name, variable.space, variable.type, self.line, variable.vector, variable.align), names
                )
        else:
            raise self.source.error(UnsupportedError, "outside .reg, a range has at most 1,024 names", variable.line)

    def _place(self, variable: Variable) -> Placed:
        # Parameters are aligned generously, since compilers read them with wider loads than they declare.
        align = max(alignment(variable), 16 if variable.space == "param" else 1)
        placed = Placed(variable, "local", round_up(self.top, align), size_of(variable, self.source))
        self.top = placed.offset + placed.size
        self.local_bytes, self.local_align = max(self.local_bytes, self.top), max(self.local_align, align)
        return placed

    def _instruction(self, instruction: Instruction, names: Names) -> None:
        opcode, operands, guard, self.line = instruction
        try:
            if opcode.startswith("call") and opcode.partition(".")[0] == "call":
                return self._call(instruction, names)
            if self.register_results and opcode.partition(".")[0] == "ret":
                for register, parameter in self.register_results:
                    self._copy("st", register, parameter, guard, names)
            resolved = names.resolved
            kind, found = (None, ()) if guard is None else names.resolve(guard)
            kinds, fields = [], [*found]
            for operand in operands:
                hit = resolved.get(operand)
                if hit is None:
                    if type(operand) is Element:
                        return self._element(instruction, operand, names)
                    hit = resolved[operand] = names.look_up(operand)
                kinds.append(hit[0])
                fields += hit[1]
            self._emit((opcode, kind, tuple(kinds)), fields)
        except (Invalid, Pending) as problem:
            refusal = variants.refusal(opcode)
            if isinstance(problem, Invalid) and not refusal:
                raise
            reason = f"'{opcode}' cannot run: {refusal}" if refusal else str(problem)
            self.unsupported = self.unsupported or (reason, self.line)

    def _emit(self, use: _Use, fields: list[Field]) -> None:
        variant, literals = self.matches.get(use) or self._match(use)
        for index, written, needed in literals:
            bits = fields[index]
            assert isinstance(bits, int)
            fields[index] = real_bits(Real(bits, written) if written else bits - (bits >> 63 << 64), needed)
        self.steps.append((variant, fields, self.line))

    def _match(self, use: _Use) -> Match:
        opcode = use[0]
        if self.module.version > NEWEST_VERSION and not variants.is_known(opcode):
            raise Pending(f"'{opcode}' is not in PTX {NEWEST_VERSION}, the newest version that ptxlab knows")
        match = variants.match(*use, self.function.is_kernel)
        if refusal := match.variant.form.refusal:
            raise Pending(f"'{opcode}' cannot run: {refusal}")
        if problem := match.variant.unmet(self.module.version, self.module.target):
            raise Invalid(f"'{opcode}' {problem}")
        self.matches[use] = match
        return match

    def _add(self, opcode: str, *operands: Operand, guard: Operand | None = None, names: Names) -> None:
        self._instruction(Instruction(opcode, operands, guard, self.line), names)

    def _temporary(self, space: str, type: str, names: Names, vector: int = 1) -> str:
        variable = Variable(next(self.hidden), space, type, self.line, vector)
        self._declare(variable, names)
        return variable.name

    def _element(self, instruction: Instruction, element: Element, names: Names) -> None:
        """`a[i + 1]` is memory to an instruction that accesses memory, and an address to any other."""
        opcode, stride = instruction.opcode, names.stride(element.array)
        form, start = variants.find_forms(opcode)[0], Reference(element.array, element.offset * stride)
        accesses = any(parameter.role == "address" for parameter in form.parameters)
        address: Operand = Address(start.name, start.offset) if accesses else start
        if element.index is not None:
            is_short = not accesses and form.types[-1:] != [] and form.types[-1].bits == 32
            is_long = names.resolve(element.index)[0].bits == 64
            total = self._temporary("reg", "b32" if is_short else "b64", names)
            multiply = "mad.lo.s32" if is_short else "mad.lo.s64" if is_long else "mad.wide.s32"
            self._add(multiply, total, element.index, stride, start, names=names)
            address = Address(total, 0) if accesses else total
            if accesses and form.space == "generic":
                opcode += "." + names.resolve(start)[0].note.rpartition(" in ")[2]
        operands = (address if operand is element else operand for operand in instruction.operands)
        self._add(opcode, *operands, guard=instruction.guard, names=names)

    def _copy(self, direction: str, value: Operand, parameter: str, guard: Operand | None, names: Names) -> None:
        """`ld` a register from a parameter, or `st` a register or a constant to one."""
        placed = names.find(parameter)
        assert isinstance(placed, Placed)
        vector, type = placed.variable.vector, placed.variable.type
        suffix = f"{f'.v{vector}' * (vector > 1)}.{type if type in ('f32', 'f64') else f'b{TYPE_BITS[type]}'}"
        operands = (value, Address(parameter, 0))
        self._add(f"{direction}.local{suffix}", *operands[:: 1 if direction == "ld" else -1], guard=guard, names=names)

    def _call(self, instruction: Instruction, outer: Names) -> None:
        """call (results)? function (arguments)? (prototype | targets)?"""
        top, names = self.top, Names(self.module, self.usage, outer)
        call = read_call(instruction, names)
        results = [self._slot(value, like, names) for value, like in call.results]
        arguments = [self._slot(value, like, names) for value, like in call.arguments]
        for (value, _), slot in zip(call.arguments, arguments, strict=True):
            if slot.variable.name != value:
                self._copy("st", value, slot.variable.name, instruction.guard, names)
        guard, guard_fields = (None, ()) if instruction.guard is None else names.resolve(instruction.guard)
        target, target_fields = names.resolve(call.target)
        site = Site(call.shape, results, arguments, call.callee)
        self.calls.append((site, self.line))
        self._emit((instruction.opcode, guard, (_SITE, target)), [*guard_fields, site, *target_fields])
        for (value, _), slot in zip(call.results, results, strict=True):
            if slot.variable.name != value:
                self._copy("ld", value, slot.variable.name, instruction.guard, names)
        self.top = top

    def _slot(self, value: Operand, like: Variable, names: Names) -> Placed:
        """The local memory that carries an argument or a result: its own, or a temporary."""
        size, slot = size_of(like, self.source), names.find(value) if isinstance(value, str) else None
        if not isinstance(slot, Placed):
            if like.shape:
                raise Invalid(f"'{like.name}' is an array, so it must be passed in a .param variable")
            slot = names.find(self._temporary("param", like.type, names, like.vector))
        assert isinstance(slot, Placed)
        if slot.space != "local":
            raise Invalid(f"'{value}' is a parameter of the kernel, and must be loaded before it is passed on")
        if size and slot.size != size:
            raise Invalid(f"'{value}' has {slot.size} bytes, but the function's '{like.name}' has {size}")
        return slot
