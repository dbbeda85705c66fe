"""Walks one function, and goes on after each problem."""

from ptxlab._isa.chapters.images import HANDLE
from ptxlab._isa.definition import Form, Parameter
from ptxlab._isa.floors import Floor
from ptxlab._isa.special import SPECIALS
from ptxlab._isa.symbols import size_of
from ptxlab._isa.types import TYPES
from ptxlab._isa.variants import Invalid
from ptxlab._ptx import syntax
from ptxlab._ptx.module import Function
from ptxlab._ptx.syntax import Address, Group, Instruction, Label, Operand, Signature, Targets, Variable
from ptxlab._validate import declarations
from ptxlab._validate.findings import Findings, Need
from ptxlab._validate.operands import form_for
from ptxlab._validate.registers import fits
from ptxlab._validate.scopes import Entity, Scope

_LARGE_PARAMETERS = {4352: "8.1 sm_70", 256: "1.5"}
_MOST_PARAMETER_BYTES = 32764
_INDIRECT_CALL = Need("an indirect call", Floor.parse("2.1 sm_20"))


class Walker:
    def __init__(self, function: Function, module: Scope, findings: Findings) -> None:
        self._function, self._findings, self._scope = function, findings, Scope(module)
        self.used: set[Entity] = set()
        """Variables and functions."""
        self.forms: dict[Form, int] = {}

    def walk(self) -> None:
        header, line = self._function.header, self._function.place.line
        for variable in header.signature.results + header.signature.parameters:
            self._declare(variable.name, variable, self._scope)
        for problem in declarations.header_problems(self._function):
            self._findings.problem(line, problem)
        if self._function.is_kernel:
            self._measure_parameters(header.signature.parameters, line)
        if self._function.is_defined:
            self._block(self._function.parse_body(), self._scope)

    def _measure_parameters(self, parameters: list[Variable], line: int) -> None:
        size = declarations.laid_out(parameters, self._function.source)
        if size > _MOST_PARAMETER_BYTES:
            self._findings.problem(line, f"the parameters have {size:,} bytes, and may have {_MOST_PARAMETER_BYTES:,}")
        elif floor := next((floor for most, floor in _LARGE_PARAMETERS.items() if size > most), None):
            self._findings.need(Need(f"{size:,} bytes of parameters", Floor.parse(floor)), line)

    def _declare(self, name: str, entity: Variable | Label | Targets, scope: Scope) -> None:
        try:
            scope.declare(name, entity)
            if isinstance(entity, Variable):
                declarations.check_variable(entity, self._function.source, scope)
        except Invalid as problem:
            self._findings.problem(entity.line, str(problem))

    def _block(self, block: syntax.Scope, scope: Scope) -> None:
        for label in block.labels:
            self._declare(label.name, label, scope)
        for statement in block.statements:
            if isinstance(statement, Variable):
                self._declare(statement.name, statement, scope)
            elif isinstance(statement, syntax.Scope):
                self._block(statement, Scope(scope))
            elif isinstance(statement, Instruction | Targets):
                try:
                    self._statement(statement, scope)
                except Invalid as problem:
                    self._findings.problem(statement.line, str(problem))

    def _statement(self, statement: Instruction | Targets, scope: Scope) -> None:
        if isinstance(statement, Targets):
            self.used.update(each for each in map(scope.require, statement.names) if isinstance(each, Function))
            return
        opcode, operands, guard, line = statement
        if guard is not None and (
            scope.typed(guard)[:3] != ("register", "pred", "") or scope.typed(guard).prefix == "-"
        ):
            raise Invalid("a guard must be a predicate register")
        if opcode.replace(".uni", "") == "call":
            self._call(statement, scope)
            return
        typed = tuple(map(scope.typed, operands))
        form = form_for(opcode, typed)
        self.forms.setdefault(form, line)
        withdrawn = Floor.parse(form.definition.withdrawn) if form.definition.withdrawn else None
        if any(each.what == "address" and each.items[0].what == "image" for each in typed):
            # The catalog has these with a handle in a register, which came later than names did.
            floors = (
                floor
                for condition, floor in form.definition.floors.items()
                if floor != HANDLE and form.satisfies(condition)
            )
            self._findings.need(Need(f"{opcode} on a named image", Floor.highest(map(Floor.parse, floors))), line)
        else:
            self._findings.need(Need(opcode, form.floor, withdrawn, form), line)
        for operand, each in zip(operands, typed, strict=True):
            for part in (each, *each.items):
                if part.what == "special":
                    self._findings.need(Need(str(part.note), Floor.parse(SPECIALS[str(part.note)].floor)), line)
                elif part.what == "symbol":
                    self._use(_name_in(operand), form, scope)

    def _use(self, name: str, form: Form, scope: Scope) -> None:
        if entity := scope.find(name):
            self.used.add(entity)
        signature = self._function.header.signature
        if form.name == "st" and entity in signature.parameters:
            raise Invalid(f"'{name}' is an input parameter, which cannot be written")
        if form.name == "ld" and entity in signature.results:
            raise Invalid(f"'{name}' is a result, which cannot be read")

    def _call(self, call: Instruction, scope: Scope) -> None:
        """call (results)? function (arguments)? (prototype | targets)?"""
        rest = list(call.operands)

        def take_list() -> tuple[Operand, ...]:
            is_list = bool(rest) and isinstance(rest[0], Group) and rest[0].mark == "("
            return getattr(rest.pop(0), "items", ()) if is_list else ()

        results, target, arguments = take_list(), rest.pop(0) if rest else None, take_list()
        if not isinstance(target, str):
            raise Invalid("a call must name a function or a register")
        callee = scope.require(target)
        if isinstance(callee, Function) and not callee.is_kernel and not rest:
            self.used.add(callee)
            signature: Signature | None = callee.header.signature
        elif scope.typed(target).what == "register" and len(rest) == 1 and isinstance(rest[0], str):
            self._findings.need(_INDIRECT_CALL, call.line)
            signature = getattr(scope.require(rest[0]), "signature", None)
        else:
            raise Invalid("a call takes either a function, or a register and then its prototype or targets")
        if signature:
            self._match(target, signature, results, arguments, scope)

    def _match(
        self,
        name: str,
        signature: Signature,
        results: tuple[Operand, ...],
        arguments: tuple[Operand, ...],
        scope: Scope,
    ) -> None:
        parameters, source = signature.parameters, self._function.source
        if parameters and parameters[-1].shape == (0,) and len(arguments) == len(parameters) - 1:
            parameters = parameters[:-1]
        if (len(results), len(arguments)) != (len(signature.results), len(parameters)):
            wanted = f"{len(parameters)} arguments and {len(signature.results)} results"
            raise Invalid(f"'{name}' has {wanted}, but the call has {len(arguments)} and {len(results)}")
        for operand, formal in zip(results + arguments, signature.results + parameters, strict=True):
            typed, actual = scope.typed(operand), scope.find(operand) if isinstance(operand, str) else None
            if isinstance(actual, Variable) and actual.space in ("reg", "param") and "." not in str(operand):
                is_sized = (
                    size_of(formal, source) in (0, size_of(actual, source))
                    if "pred" not in (formal.type, actual.type)
                    else formal.type == actual.type
                )
                is_typed = (
                    bool(formal.shape)
                    or formal.type not in TYPES
                    or fits(actual.type, Parameter("", "", TYPES[formal.type], None, ""))
                )
                if not (is_sized and is_typed and bool(formal.shape) == bool(actual.shape)):
                    raise Invalid(f"'{operand}' does not have the type of '{formal.name}', which '{name}' declares")
            elif typed.what == "sink" and formal in signature.results:
                continue
            elif typed.what not in ("integer", "real", "register") or formal.shape:
                raise Invalid(f"'{formal.name}' of '{name}' must be passed in a register or a .param variable")


def _name_in(operand: Operand) -> str:
    if isinstance(operand, Address):
        return operand.base or ""
    return operand if isinstance(operand, str) else getattr(operand, "name", getattr(operand, "array", ""))
