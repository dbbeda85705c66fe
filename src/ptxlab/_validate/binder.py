"""Judges a function's body, and turns it into steps: a variant of an instruction, its fields, and its line."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptxlab._errors import UnsupportedError, ValidationError
from ptxlab._isa import variants
from ptxlab._isa.definition import Form
from ptxlab._isa.floors import NEWEST_VERSION
from ptxlab._isa.symbols import Field, Mark, Placed, Site, alignment, argument_offsets, element_bytes, round_up, size_of
from ptxlab._isa.variants import Invalid, Variant
from ptxlab._ptx import limits
from ptxlab._ptx.declarations import TYPE_BITS
from ptxlab._ptx.expressions import real_bits, real_value
from ptxlab._ptx.module import Function, ParsedModule
from ptxlab._ptx.syntax import (
    Address,
    Element,
    Group,
    Instruction,
    Label,
    Location,
    Operand,
    Prefixed,
    Prototype,
    Real,
    Reference,
    Scope,
    Statement,
    Targets,
    UsedBytes,
    Variable,
)
from ptxlab._ptx.target import Target, Version
from ptxlab._reading import is_the_users
from ptxlab._validate import declarations, fusing, opcodes
from ptxlab._validate.calls import read_call
from ptxlab._validate.findings import Findings, Need
from ptxlab._validate.names import Names, Pending, Usage
from ptxlab._validate.operands import Match, Use, match
from ptxlab._validate.typed import Typed, typed

Step = tuple[Variant, list[Field], int]
_INDIRECT_CALL = Need.of("an indirect call", "2.1 sm_20")
_passed: dict[tuple[Version, Target, bool], dict[Use, Match]] = {}
"""Faultless uses, by header and kind of function. Most instructions are judged by finding them here."""


class Bound(NamedTuple):
    steps: list[Step]
    usage: Usage
    local_bytes: int
    """Results and parameters follow them."""
    local_align: int
    parameters: list[Placed]
    locations: Sequence[tuple[int, Location | None]]
    """The step from which each `.loc` applies. None starts the copy of another function."""
    used_bytes: list[tuple[int, int]]
    """Steps, each with the mask of the bytes that matter if it is a load."""
    has_labels: bool
    calls: list[tuple[Site, int]]
    unsupported: tuple[str, int] | None
    """The first thing that ptxlab cannot run, and its line."""
    copies: tuple[tuple[int, int, int], ...] = ()
    """Of functions that were inlined, innermost first: the first step, the end, and the step that was the call."""


def _accumulators(scope: Scope) -> Iterator[Operand]:
    for statement in scope.statements:
        if isinstance(statement, Scope):
            yield from _accumulators(statement)
        elif type(statement) is Instruction:
            yield from _accumulators_of(statement)


def _accumulators_of(instruction: Instruction) -> Iterator[Operand]:
    if instruction.opcode.startswith("wgmma.mma_async"):
        yield from (item for first in instruction.operands[:1] if isinstance(first, Group) for item in first.items)


class Binder:
    def __init__(self, module: ParsedModule, function: Function, findings: Findings) -> None:
        self.module, self.function, self.source, self.findings = module, function, module.source, findings
        self.passed = _passed.setdefault((module.version, module.target, function.is_kernel), {})
        if not module.is_for_running:
            self.passed = {}  # It stays empty, since the needs of every line are wanted.
        self.fuses = module.is_for_running and fusing.is_asked_for()
        self.is_adding = False
        """Whether the instruction in hand is the binder's own, which ptxas will never see."""
        self.steps: list[Step] = []
        self.locations: list[tuple[int, Location]] = []
        self.users_location: Location | None = None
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
        self.register_results: list[tuple[Variable, Placed]] = []
        self.accumulators: set[Operand] = set()
        self.uncommitted: set[Operand] = set()
        """The accumulators of the products since the last commit, in the order of the text."""

    def bind(self) -> Bound:
        body, names = self.function.parse_body(), Names(self.module, self.function, self.usage, self._tolerate)
        if self.module.target.suffix:
            self.accumulators = set(_accumulators(body))
        try:
            parameters = self._kernel_parameters(names) if self.function.is_kernel else self._parameters(names)
            self._scope(body, names)
            self.line = body.end_line
            self._add("ret", names=names)
        except Invalid as problem:
            raise self.source.error(ValidationError, str(problem), self.line) from None
        if self.module.target.suffix:
            forms = {step[0].form for step in self.steps}
            groups = (form.pick("cta_group::1|cta_group::2") for form in forms if form.name == "tcgen05")
            self.usage.cta_groups.update(filter(None, groups))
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

    def _tolerate(self, complaint: str) -> None:
        self.source.tolerate(self.line, complaint)

    def _kernel_parameters(self, names: Names) -> list[Placed]:
        placed, end = [], 0
        for variable in self.function.header.signature.parameters:
            offset, size = round_up(end, alignment(variable)), size_of(variable, self.source)
            placed.append(Placed(variable, "param", offset, size, "kernel"))
            names.declare(variable.name, placed[-1])
            self.usage.placed[variable.name] = placed[-1]
            end = offset + size
        return placed

    def _parameters(self, names: Names) -> list[Placed]:
        """Results and parameters travel through local memory, also those that are declared as registers."""
        results, parameters = self.function.header.signature
        sizes = [size_of(variable, self.source) for variable in results + parameters]
        placed = []
        for variable, size, offset in zip(results + parameters, sizes, argument_offsets(sizes), strict=False):
            placed.append(Placed(variable, "local", offset, size, "result" if variable in results else "input"))
            if variable.space == "param":
                names.declare(variable.name, placed[-1])
                self.usage.placed[variable.name] = placed[-1]
                continue
            placed[-1].variable = self._carrier(variable)
            names.declare(placed[-1].variable.name, placed[-1])
            self._declare(variable, names)
            if variable in results:
                self.register_results.append((variable, placed[-1]))
            else:
                self._load(variable.name, variable, placed[-1], None, names)
        return placed

    def _scope(self, scope: Scope, names: Names) -> None:
        top = self.top
        for label in scope.labels:
            try:
                names.declare(label.name, label if isinstance(label, Targets) else Mark())
            except Invalid as problem:
                self.findings.refuse(label.line, str(problem))
            if isinstance(label, Targets):
                names.ahead.add(label.name)
        fuser = None
        for statement in scope.statements:
            try:
                if type(statement) is Instruction:
                    if self.accumulators:
                        self._settle_products(statement, names)
                    if self.fuses:
                        fuser = fuser or fusing.ProductFuser(lambda type: self._temporary(type, names))
                        self._fuse(fuser, statement, names)
                    else:
                        self._instruction(statement, names)
                else:
                    fuser = None if isinstance(statement, Label | Scope) else fuser
                    self._statement(statement, names)
            except Invalid as problem:
                self.findings.refuse(self.line, str(problem))
        self.top = top

    def _fuse(self, fuser: fusing.ProductFuser, instruction: Instruction, names: Names) -> None:
        """It is judged as it was written, before anything takes its place."""
        start = len(self.steps)
        self._instruction(instruction, names)
        if len(self.steps) > start and (replacement := fuser.replacement(instruction)):
            del self.steps[start:]
            for each in replacement:
                self._add(each.opcode, *each.operands, guard=each.guard, names=names)

    def _placed(self, location: Location) -> Location:
        """With `-G`, nvcc inlines some of its own headers without saying where. The code is in order, though."""
        if location.inlined_at or "debug" not in self.module.target_options:
            return location
        if is_the_users(self.module.files.get(location.file, "")):
            self.users_location = location
            return location
        return location._replace(inlined_at=self.users_location)

    def _statement(self, statement: Statement, names: Names) -> None:
        if isinstance(statement, Location):
            self.locations.append((len(self.steps), self._placed(statement)))
        elif isinstance(statement, Variable):
            self.line = statement.line
            for complaint in declarations.of_statement(statement):
                self._tolerate(complaint)
            self._declare(statement, names)
        elif isinstance(statement, Label):
            if isinstance(mark := names.entries[statement.name], Mark):
                mark.step, self.has_labels = len(self.steps), True
                self.usage.labels[statement.name] = mark.step
        elif isinstance(statement, Scope):
            self._scope(statement, names.inner())
        elif isinstance(statement, UsedBytes):
            self.used_bytes.append((len(self.steps), statement.mask))
        elif isinstance(statement, Targets):
            self.line, wanted = statement.line, Mark if statement.directive == "branchtargets" else Function
            names.ahead.discard(statement.name)
            for name in statement.names:
                if not isinstance(entry := names.find(name), wanted):
                    self._tolerate(f"'{name}' is not a {'label' if wanted is Mark else 'function'}")
                elif isinstance(entry, Function):
                    self.usage.functions.add(entry)
        elif isinstance(statement, Prototype):
            self.line, known = statement.place.line, self.module.functions.get(statement.name)
            if known and known.is_defined and known.place < statement.place:
                self._tolerate(f"'{known.name}' is declared again after its definition on line {known.place.line}")
            if not known and not statement.is_external:
                self._tolerate(f"'{statement.name}' is neither .extern nor defined")
            names.declare(statement.name, known or Function(self.source, statement.name, False, statement.place, False))

    def _settle_products(self, instruction: Instruction, names: Names) -> None:
        """Compilers rely on ptxas to merge copies of accumulators in flight, and to wait for a product in no group."""
        if instruction.opcode.startswith("wgmma."):
            self.uncommitted.update(_accumulators_of(instruction))
            if instruction.opcode.startswith("wgmma.commit_group"):
                self.uncommitted.clear()
            return
        awaited = self.accumulators if instruction.opcode.startswith(("mov.", "selp.")) else self.uncommitted
        used = (item for each in instruction.operands for item in (each.items if type(each) is Group else (each,)))
        if awaited and not awaited.isdisjoint(used):
            self.line = instruction.line
            self._add("wgmma.commit_group.sync.aligned", names=names)
            self._add("wgmma.wait_group.sync.aligned", 0, names=names)
            self.uncommitted.clear()

    def _declare(self, variable: Variable, names: Names) -> None:
        self.line = variable.line
        if variable.space == "reg":
            self.registers += 1 if variable.count is None else variable.count
            if self.registers > limits.REGISTERS:
                message = f"this function declares more than {limits.REGISTERS:,} registers, which is the limit"
                raise self.source.error(UnsupportedError, message, variable.line)
        elif variable.space in ("global", "const", "shared") and variable.count is None:
            self.usage.statics.append(variable)
            if variable.initialiser:
                variable.siblings = {each.name: each for each in self.usage.statics}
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
        role = "argument" if variable.space == "param" else ""
        placed = Placed(variable, "local", round_up(self.top, align), size_of(variable, self.source), role)
        self.top = placed.offset + placed.size
        if not role:
            self.usage.placed[variable.name] = placed
            self.usage.declared_local_bytes = max(self.usage.declared_local_bytes, placed.size)
        self.local_bytes, self.local_align = max(self.local_bytes, self.top), max(self.local_align, align)
        return placed

    def _instruction(self, instruction: Instruction, names: Names) -> None:
        opcode, operands, guard, self.line = instruction
        try:
            if opcode.startswith("call") and opcode.partition(".")[0] == "call":
                return self._call(instruction, names)
            if self.register_results and opcode.partition(".")[0] == "ret":
                for register, slot in self.register_results:
                    self._store(register.name, register, slot, guard, names)
            resolved = names.resolved
            kind, found = (None, ()) if guard is None else names.resolve(guard)
            kinds, fields = [], [*found]
            for operand in operands:
                hit = resolved.get(operand)
                if hit is None:
                    hit = resolved[operand] = names.look_up(operand)
                kinds.append(hit[0])
                fields += hit[1]
            use = opcode, kind, tuple(kinds)
            matched = self.passed.get(use) or self._judge(use, operands)
            if matched.is_compound:
                return self._spell_out(instruction, matched, names)
            if matched.literals:
                _convert_literals(matched, fields)
            self.steps.append((matched.variant, fields, self.line))
        except Pending as problem:
            self.unsupported = self.unsupported or (str(problem), self.line)
        except Invalid as problem:
            if not (refusal := variants.refusal(opcode)):
                raise
            # It could not run if it were right, so it need not keep other kernels from running.
            self._tolerate(str(problem))
            self.unsupported = self.unsupported or (f"'{opcode}' cannot run: {refusal}", self.line)

    def _judge(self, use: Use, operands: tuple[Operand, ...]) -> Match:
        opcode, guard, kinds = use
        if self.module.version > NEWEST_VERSION and not variants.is_known(opcode):
            raise Pending(f"'{opcode}' is not in PTX {NEWEST_VERSION}, the newest version that ptxlab knows")
        if opcodes.read(opcode).minds_values:
            use = opcode, guard, tuple(map(_with_value, kinds, operands))
            if use in self.passed:
                return self.passed[use]
        matched = match(use, self.function.is_kernel)
        if not self.is_adding:
            for need in matched.needs:
                self.findings.need(need, self.line, is_vital=need.is_vital and not matched.refusal)
            if matched.flaw:
                self._tolerate(matched.flaw)
            elif self.module.is_for_running and not matched.refusal and all(need.is_vital for need in matched.needs):
                self.passed[use] = matched
        if matched.refusal:
            raise Pending(matched.refusal)
        return matched

    def _add(self, opcode: str, *operands: Operand, guard: Operand | None = None, names: Names) -> None:
        was_adding, self.is_adding = self.is_adding, True
        try:
            self._instruction(Instruction(opcode, operands, guard, self.line), names)
        finally:
            self.is_adding = was_adding

    def _temporary(self, type: str, names: Names) -> str:
        variable = Variable(next(self.hidden), "reg", type, self.line)
        self._declare(variable, names)
        return variable.name

    def _spell_out(self, instruction: Instruction, matched: Match, names: Names) -> None:
        """Computes into registers the operands that no handler takes, and then binds the instruction with those."""
        opcode, operands, guard, _ = instruction
        form, plain = matched.variant.form, []
        for operand in operands:
            kind = names.resolve(operand)[0]
            if isinstance(operand, Element):
                operand = self._element(operand, form, names)
                if isinstance(operand, Address) and form.space == "generic":
                    opcode += "." + kind.type
            elif isinstance(operand, Reference) and kind.what != "symbol":
                total = self._temporary(kind.type, names)
                self._add(f"add.s{TYPE_BITS[kind.type]}", total, operand.name, operand.offset, names=names)
                operand = total
            plain.append(operand)
        self._add(opcode, *plain, guard=self._plain_guard(guard, names), names=names)

    def _plain_guard(self, guard: Operand | None, names: Names) -> Operand | None:
        if guard is None or (kind := names.resolve(guard)[0]).what != "special":
            return guard
        self._add("mov.pred", register := self._temporary("pred", names), kind.note, names=names)
        return Prefixed("!", register) if kind.mark else register

    def _element(self, element: Element, form: Form, names: Names) -> Operand:
        """`a[i + 1]` is memory to an instruction that accesses memory, and an address to any other."""
        array = names.find(element.array)
        assert isinstance(array, Variable | Placed)
        stride = element_bytes(array.variable if isinstance(array, Placed) else array)
        start = Reference(element.array, element.offset * stride)
        accesses = any(parameter.role == "address" for parameter in form.parameters)
        if element.index is None:
            return Address(start.name, start.offset) if accesses else start
        bits = form.types[-1].bits if form.types and not accesses else 64
        total, index_bits = self._temporary(f"b{bits}", names), TYPE_BITS.get(names.resolve(element.index)[0].type, 32)
        self._add(f"cvt.s{bits}.s{index_bits}", total, element.index, names=names)
        self._add(f"mad.lo.s{bits}", total, total, stride, start, names=names)
        return Address(total, 0) if accesses else total

    def _carrier(self, formal: Variable) -> Variable:
        """The memory in which a register travels to or from a function. A predicate takes a byte."""
        return Variable(
            next(self.hidden), "param", "b8" if formal.type == "pred" else formal.type, self.line, formal.vector
        )

    def _store(self, value: Operand, formal: Variable, slot: Placed, guard: Operand | None, names: Names) -> None:
        if formal.type == "pred":
            self._add("selp.b16", byte := self._temporary("b16", names), 1, 0, value, names=names)
            value = byte
        self._add(f"st.local{_suffix(slot.variable)}", Address(slot.variable.name, 0), value, guard=guard, names=names)

    def _load(self, register: Operand, formal: Variable, slot: Placed, guard: Operand | None, names: Names) -> None:
        loaded = self._temporary("b16", names) if formal.type == "pred" else register
        self._add(f"ld.local{_suffix(slot.variable)}", loaded, Address(slot.variable.name, 0), guard=guard, names=names)
        if formal.type == "pred":
            self._add("setp.ne.b16", register, loaded, 0, guard=guard, names=names)

    def _call(self, instruction: Instruction, outer: Names) -> None:
        top, names = self.top, outer.inner()
        call, guard = read_call(instruction, names), self._plain_guard(instruction.guard, names)
        if not call.callee:
            self.findings.need(_INDIRECT_CALL, self.line)
        results = [self._slot(value, formal, names) for value, formal in call.results]
        arguments = [self._slot(value, formal, names) for value, formal in call.arguments]
        for (value, formal), slot in zip(call.arguments, arguments, strict=True):
            if slot.variable.name != value:
                self._store(value, formal, slot, guard, names)
        guard_kind, guard_fields = (None, ()) if guard is None else names.resolve(guard)
        target, target_fields = names.resolve(call.target)
        site, use = (
            Site(call.shape, results, arguments, call.callee),
            (instruction.opcode, guard_kind, (typed("site"), target)),
        )
        self.calls.append((site, self.line))
        variant = (self.passed.get(use) or self._judge(use, ())).variant
        self.steps.append((variant, [*guard_fields, site, *target_fields], self.line))
        for (value, formal), slot in zip(call.results, results, strict=True):
            if value not in (slot.variable.name, "_"):
                self._load(value, formal, slot, guard, names)
        self.top = top

    def _slot(self, value: Operand, formal: Variable, names: Names) -> Placed:
        """The local memory that carries an argument or a result: its own, or a temporary."""
        slot = names.find(value) if isinstance(value, str) else None
        if not isinstance(slot, Placed):
            slot = self._place(self._carrier(formal))
            names.declare(slot.variable.name, slot)
        return slot


def _suffix(variable: Variable) -> str:
    """Of the load or store that moves all of it."""
    type = variable.type if variable.type in ("f32", "f64") else f"b{TYPE_BITS.get(variable.type, 64)}"
    return f".v{variable.vector}.{type}" if variable.vector > 1 else f".{type}"


def _signed(bits: int) -> int:
    return bits - (1 << 64) if bits >= 1 << 63 else bits


def _with_value(kind: Typed, operand: Operand) -> Typed:
    if isinstance(operand, int):
        return kind.but(value=_signed(operand))
    return kind.but(value=real_value(operand)) if isinstance(operand, Real) else kind


def _convert_literals(matched: Match, fields: list[Field]) -> None:
    for index, written, needed in matched.literals:
        bits = fields[index]
        assert isinstance(bits, int)
        fields[index] = real_bits(Real(bits, written) if written else _signed(bits), needed)
