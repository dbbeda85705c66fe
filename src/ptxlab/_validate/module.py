"""A module that is judged as it is read: its top level at once, and each function when it is bound."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ptxlab._errors import Error, InvalidPtxWarning, UnsupportedError, ValidationError, warn_caller
from ptxlab._isa import limits
from ptxlab._isa.directives import DIRECTIVES
from ptxlab._isa.variants import Invalid
from ptxlab._ptx.cursor import Cursor
from ptxlab._ptx.module import PROVIDED_BY_THE_DRIVER, Function, ParsedModule
from ptxlab._ptx.source import Source
from ptxlab._ptx.syntax import Variable
from ptxlab._validate import declarations, header, initialisers
from ptxlab._validate.binder import Binder, Bound
from ptxlab._validate.findings import Findings, Need

if TYPE_CHECKING:
    from ptxlab._validate.remembered import RememberedFunctions

Objection = Callable[[ValidationError], None]
"""What to do about a module that ptxas would refuse. Unless it raises, it is asked once and the module runs."""
_PROVIDED_PREFIXES = ("cudaGraph", "__cuda_syscall")
_LARGE_PARAMETERS = {4352: "8.1 sm_70", 256: "1.5"}
_SHORTEST_REMEMBERED = 800
"""Characters. A shorter module is bound sooner than the cache is opened."""
_LARGE_SHARED = "8.0 sm_90a sm_100a sm_103a sm_107a sm_110a sm_120a sm_121a"


def refuse(flaw: ValidationError) -> None:
    raise flaw


def warn(flaw: ValidationError) -> None:
    warn_caller(InvalidPtxWarning(flaw))


def overlook(flaw: ValidationError) -> None:
    """For text that has been assembled already, and for ptxlab's own."""


class _Reach(NamedTuple):
    """What the rules for a whole kernel need of a function. It is kept small, since it lasts as long as the module."""

    callees: tuple[Function, ...]
    shared: tuple[Variable, ...]
    cta_groups: tuple[str, ...]


class JudgedModule(ParsedModule):
    def __init__(self, source: Source, objection: Objection, is_relocatable: bool = False) -> None:
        """If it is relocatable, as with `ptxas -c`, it may use what another module defines."""
        self._objection, self._is_relocatable = objection, is_relocatable
        self._redeclarations: dict[str, list[tuple[Function, Function]]] = {}
        self._reaches: dict[Function, _Reach] = {}
        self._ready: dict[Function, Bound] = {}
        """What `judge_all` has bound, until it is asked for."""
        self._constant_bytes = 0
        super().__init__(source)
        self.version, self.findings = header.as_ptxas_reads(self.version), Findings(self)
        # Which targets a later version has is unknown. `check` holds the header to a toolkit of its user's choice.
        if self.is_for_running and not header.is_upcoming(self.version):
            self._tolerate(self.version_line, [header.of_version(self.version)])
            self._tolerate(self.target_line, [header.of_target(self.version, self.target)])
        self._tolerate(self.target_line, header.of_options(self))
        self._judge_items()
        self._object()

    def bind(self, function: Function) -> Bound:
        bound = self._ready.pop(function, None) or self._bind(function)
        self._object()
        return bound

    def initial_values(self, variable: Variable) -> list[initialisers.Row]:
        rows = self._initial_values(variable)
        self._object()
        return rows

    def judge_linked(self, kernel: Function) -> None:
        """The rules for a kernel with all that it reaches. Call it when those functions have been bound."""
        self._judge_linked(kernel)
        self._object()

    def judge_all(self) -> None:
        """Every function and initialiser, as ptxas does."""
        for function in dict.fromkeys(self.functions.values()):
            with self._going_on():
                if not function.is_defined:
                    self._judge_header(function)
                elif self.is_for_running:
                    self._ready[function] = self._bind(function)
                else:
                    self._bind(function)
        for kernel in self.kernels.values():
            self._judge_linked(kernel)
        for variable in self.variables.values():
            with self._tolerating(variable.line):
                self._initial_values(variable)
        header.judge_sections(self)
        self._object()

    def _judge_features(self) -> None:
        source = self.source
        while source.features:
            feature, lines = source.features.popitem()
            if feature == ".attribute(.unified)" and not self._is_relocatable:
                source.tolerate(
                    lines[0], "'.unified' is only for code that is linked later (check it with --relocatable)"
                )
            if (directive := DIRECTIVES.get(feature)) and (directive.floor != "1.0" or directive.withdrawn):
                self.findings.need(Need.of(feature, directive.floor, directive.withdrawn), *lines)

    def _object(self) -> None:
        source = self.source
        self._judge_features()
        if source.flaws and self._objection is not overlook:
            line, message = min(source.flaws, key=lambda flaw: flaw[0])
            more = f" (and {len(source.flaws) - 1:,} more: `ptxlab check` lists them)" if len(source.flaws) > 1 else ""
            self._objection(source.error(ValidationError, message + more, line))
            self._objection = overlook

    @contextlib.contextmanager
    def _going_on(self) -> Iterator[None]:
        """To the next function, if this module is only being checked."""
        try:
            yield
        except Error as error:
            if self.is_for_running:
                raise
            self.source.tolerate(error.line or 1, error.message)

    @contextlib.contextmanager
    def _tolerating(self, line: int) -> Iterator[None]:
        """For a part that a launch may never need. If one does, the error comes then."""
        try:
            yield
        except UnsupportedError:
            pass
        except Error as error:
            self.source.tolerate(error.line or line, error.message)
        except Invalid as problem:
            self.source.tolerate(line, str(problem))

    def _tolerate(self, line: int, complaints: Iterable[str | None]) -> None:
        for complaint in filter(None, complaints):
            self.source.tolerate(line, complaint)

    def _function(self, cursor: Cursor, found: re.Match[str]) -> Function:
        old, new = self.functions.get(found[2]), super()._function(cursor, found)
        if old:
            self._redeclarations.setdefault(new.name, []).append((old, new))
        return new

    def _variable(self, new: Variable) -> None:
        old = self.variables.get(new.name)
        super()._variable(new)
        with self._tolerating(new.line):
            self._tolerate(new.line, declarations.of_item(new, self))
            self._tolerate(new.line, declarations.of_redeclared_variable(old, new) if old else ())

    def _alias(self, alias: str, function: Function, line: int) -> None:
        with self._tolerating(line):
            self._tolerate(line, declarations.of_alias(alias, self.functions.get(alias), function))
        super()._alias(alias, function, line)

    def _judge_items(self) -> None:
        for name in declarations.PREDEFINED.intersection(self.positions):
            line = self.source.code.count("\n", 0, self.positions[name]) + 1
            self.source.tolerate(line, f"ptxas has its own '{name}'")
        for variable in self.variables.values():
            if variable.space in ("reg", "local"):
                self.findings.need(
                    Need.of(f"a .{variable.space} variable outside a function", "1.0", "3.0"), variable.line
                )
            elif variable.space == "const":
                self._count_constant(variable)
            if variable.external and variable.space != "shared" and 0 in variable.shape and not self._is_relocatable:
                self.source.tolerate(variable.line, f"'{variable.name}' has neither a size nor a definition")
        for function in self.functions.values() if not self._is_relocatable else ():
            if not function.is_defined and function.linkage != ".extern":
                self.source.tolerate(function.place.line, f"'{function.name}' is neither .extern nor defined")

    def _count_constant(self, variable: Variable) -> None:
        with self._tolerating(variable.line):
            before, most = self._constant_bytes, limits.MAX_CONSTANT_BYTES
            self._constant_bytes = declarations.laid_out([variable], self.source, before)
            if before <= most < self._constant_bytes:
                self.source.tolerate(
                    variable.line, f"the module's constants need more than the {most:,} bytes a GPU has"
                )

    def _initial_values(self, variable: Variable) -> list[initialisers.Row]:
        rows = initialisers.rows(self, variable)
        if variable.type in ("u32", "u64"):
            targets = (value.target for _, row in rows for value in row if not isinstance(value, int))
            self._require(each for each in targets if isinstance(each, Function))
        return rows

    def _require(self, functions: Iterable[Function]) -> None:
        for function in functions if not self._is_relocatable else ():
            name = function.name
            if not (function.is_defined or name in PROVIDED_BY_THE_DRIVER or name.startswith(_PROVIDED_PREFIXES)):
                complaint = (
                    f"'{name}' is used but not defined, so the module must be linked (check it with --relocatable)"
                )
                self.source.tolerate(function.place.line, complaint)

    def _judge_header(self, function: Function) -> None:
        line = function.place.line
        try:
            self._tolerate(line, declarations.of_header(function))
        except Invalid as problem:
            (self.findings.refuse if function.is_defined else self.source.tolerate)(line, str(problem))
        for old, new in self._redeclarations.get(function.name, ()):
            with self._tolerating(new.place.line):
                self._tolerate(old.place.line, declarations.of_header(old))
                self._tolerate(new.place.line, declarations.of_redeclared_function(old, new))
        if function.is_kernel:
            size, most = (
                declarations.laid_out(function.header.signature.parameters, self.source),
                limits.MAX_PARAMETER_BYTES,
            )
            if size > most:
                self.source.tolerate(line, f"the parameters have {size:,} bytes, and may have {most:,}")
            elif floor := next((floor for least, floor in _LARGE_PARAMETERS.items() if size > least), None):
                self.findings.need(Need.of(f"{size:,} bytes of parameters", floor), line)

    @functools.cached_property
    def _remembered(self) -> "RememberedFunctions | None":
        if not self.is_for_running or len(self.source.text) < _SHORTEST_REMEMBERED:
            return None
        from ptxlab._validate.remembered import RememberedFunctions

        return RememberedFunctions(self, self._is_relocatable)

    def _bind_afresh(self, function: Function) -> Bound:
        self._judge_header(function)
        bound = Binder(self, function, self.findings).bind()
        self._judge_features()
        if self._remembered and not self.source.flaws:
            self._remembered.put(self, function, bound)
        return bound

    def _bind(self, function: Function) -> Bound:
        bound = (self._remembered and self._remembered.get(self, function)) or self._bind_afresh(function)
        if function not in self._reaches:
            usage = bound.usage
            callees = tuple(each for each in usage.functions if not each.is_kernel)
            shared = tuple(each for each in (*usage.shared, *usage.statics) if each.space == "shared")
            self._reaches[function] = _Reach(callees, shared, tuple(usage.cta_groups))
            self._require(usage.functions)
            for variable in usage.statics:
                if variable.space == "const":
                    self._count_constant(variable)
                with self._tolerating(variable.line):
                    self._initial_values(variable)
        return bound

    def _judge_linked(self, kernel: Function) -> None:
        reached, line = [kernel], kernel.place.line
        seen = {kernel}
        for function in reached:
            if reach := self._reaches.get(function):
                callees = [each for each in reach.callees if each not in seen]
                reached += callees
                seen.update(callees)
        reaches = [self._reaches[function] for function in reached if function in self._reaches]
        if len({group for reach in reaches for group in reach.cta_groups}) > 1:
            self.source.tolerate(line, f"'{kernel.name}' uses both .cta_group::1 and .cta_group::2")
        if shared := {each for reach in reaches for each in reach.shared}:
            with self._tolerating(line):
                size = declarations.laid_out(sorted(shared, key=lambda each: (each.line, each.name)), self.source)
                feature = f"{size:,} bytes of static shared memory"
                if self.target.suffix == "a" and size > (most := limits.most_shared_bytes(self.target.sm)):
                    self.source.tolerate(line, f"'{kernel.name}' has {feature}, and {self.target} allows {most:,}")
                elif size > limits.DEFAULT_SHARED_BYTES:
                    self.findings.need(Need.of(feature, _LARGE_SHARED), line)
