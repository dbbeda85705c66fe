"""Reads a whole module, whatever its header, for its problems and its needs."""

import re

from ptxlab._errors import Error, UnsupportedError
from ptxlab._isa.directives import DIRECTIVES
from ptxlab._isa.floors import Floor
from ptxlab._isa.variants import Invalid
from ptxlab._ptx.cursor import STRING, Cursor
from ptxlab._ptx.module import Function, Module
from ptxlab._ptx.source import Source
from ptxlab._ptx.syntax import Variable
from ptxlab._validate import declarations
from ptxlab._validate.findings import Findings, Need
from ptxlab._validate.functions import Walker
from ptxlab._validate.scopes import Entity, Scope

_PROVIDED = ("vprintf", "malloc", "free", "__assertfail", "vfprintf", "__profile")
_PROVIDED_PREFIXES = ("cudaGraph", "__cuda_syscall")
_WITH_ABI = Floor.parse("3.0")
_MOST_CONSTANT_BYTES, _STATIC_SHARED_BYTES = 65536, 48 * 1024
_LARGE_SHARED = Floor.parse("8.0 sm_90a sm_100a sm_103a sm_107a sm_110a sm_120a sm_121a")


class Reading(Module):
    """Problems that stop the parser are raised, and the rest are in `findings`."""

    is_for_running = False

    def __init__(self, source: Source, is_relocatable: bool = False) -> None:
        self.findings, self._scope = Findings(), Scope()
        self._walkers: dict[str, Walker] = {}
        super().__init__(source)
        self._find_directives()
        for kernel in self.kernels.values():
            self._check_whole(kernel, is_relocatable)
        for function in self.functions.values() if not is_relocatable else ():
            if not function.is_defined and not function.linkage:
                self.findings.problem(function.place.line, f"'{function.name}' is neither .extern nor defined")
        for line, complaint in source.liberties:
            self.findings.problem(line, complaint)
        constants = [each for each in self.variables.values() if each.space == "const" and not each.external]
        if (size := declarations.laid_out(constants, source)) > _MOST_CONSTANT_BYTES:
            self.findings.problem(
                constants[-1].line, f"the constants have {size:,} bytes, and may have {_MOST_CONSTANT_BYTES:,}"
            )

    def _function(self, cursor: Cursor, found: re.Match[str]) -> Function:
        """Each is walked where it stands, since only what is above it is declared."""
        old, new = self.functions.get(found[2]), super()._function(cursor, found)
        self._scope.entities[new.name] = self.functions[new.name]
        try:
            for problem in declarations.redeclaration_problems(old, new) if old else ():
                self.findings.problem(new.place.line, problem)
            if self.functions[new.name] is new:
                self._walkers[new.name] = walker = Walker(new, self._scope, self.findings)
                walker.walk()
        except UnsupportedError:
            raise
        except Error as error:
            self.findings.problem(error.line, error.message)
        return new

    def _variable(self, new: Variable) -> None:
        old = self.variables.get(new.name)
        super()._variable(new)
        self._scope.entities[new.name] = self.variables[new.name]
        try:
            declarations.check_variable(new, self.source, self._scope)
            if old:
                declarations.check_redeclared_variable(old, new)
            if new.space == "param":
                raise Invalid("a .param variable must be declared inside a function")
        except Invalid as problem:
            self.findings.problem(new.line, str(problem))
        if new.space in ("reg", "local"):
            self.findings.need(Need(f"a .{new.space} variable outside a function", Floor(), _WITH_ABI), new.line)

    def _find_directives(self) -> None:
        # Strings are blanked, except those of pragmas.
        code = re.sub(rf"(\.pragma\s*{STRING})|{STRING}", lambda found: found[1] or '""', self.source.code)
        for name, directive in DIRECTIVES.items():
            withdrawn = Floor.parse(directive.withdrawn) if directive.withdrawn else None
            line, position, need = 1, 0, Need(name, Floor.parse(directive.floor), withdrawn)
            for found in re.finditer(directive.pattern, code) if need.floor != Floor() or withdrawn else ():
                line, position = line + code.count("\n", position, found.end()), found.end()
                self.findings.need(need, line)

    def _reached(self, kernel: Function) -> list[Entity]:
        reached: list[Entity] = [kernel]
        seen = {*reached}
        for entity in reached:
            walker = self._walkers.get(entity.name) if isinstance(entity, Function) else None
            reached += (new := walker.used - seen if walker else set())
            seen |= new
        return reached

    def _check_whole(self, kernel: Function, is_relocatable: bool) -> None:
        reached, line = self._reached(kernel), kernel.place.line
        functions = [self.functions[each.name] for each in reached if isinstance(each, Function)]
        for function in functions if not is_relocatable else ():
            if (
                not function.is_defined
                and function.name not in _PROVIDED
                and not function.name.startswith(_PROVIDED_PREFIXES)
            ):
                self.findings.problem(
                    function.place.line,
                    f"'{function.name}' is called but not defined; use --relocatable if it is linked later",
                )
        shared = sorted(
            (each for each in reached if isinstance(each, Variable) and each.space == "shared"),
            key=lambda each: each.line,
        )
        if (size := declarations.laid_out(shared, self.source)) > _STATIC_SHARED_BYTES:
            self.findings.need(Need(f"{size:,} bytes of static shared memory", _LARGE_SHARED), line)
        forms = [form for each in functions if each.name in self._walkers for form in self._walkers[each.name].forms]
        if len({form.pick("cta_group::1|cta_group::2") for form in forms if form.name == "tcgen05"} - {""}) > 1:
            self.findings.problem(line, f"'{kernel.name}' uses both .cta_group::1 and .cta_group::2")
