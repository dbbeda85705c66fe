"""An operation whose kernel is more than one instruction."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ptxlab._conform import scaffold
from ptxlab._conform.blocks.kernel import BlockKernel
from ptxlab._conform.blocks.problems import ProductProblem
from ptxlab._conform.operation import BLOCK, SuiteOperation, Table
from ptxlab._isa.definition import DEFINITIONS, Form
from ptxlab._isa.floors import Floor
from ptxlab._ptx.target import Target

_T = TypeVar("_T")


class BlockCase(NamedTuple):
    form: Form
    details: Sequence[str]
    """What its name says after the form."""
    write: Callable[[BlockKernel], None]
    rows: int = BLOCK
    problem: ProductProblem | None = None
    needs: str = "1.0"
    """The floor of the kernel's other instructions, where that is higher."""

    @property
    def floor(self) -> Floor:
        return Floor.highest([self.form.floor, Floor.parse(self.needs)])

    def runs_on(self, sm: int | None) -> bool:
        return sm is None or self.floor.allows(Target(sm, "a"))

    def operation(self, sm: int | None = None) -> SuiteOperation:
        """Written for the GPU's own target: tensor cores differ, and the target tells a replay which to imitate."""
        floor, kernel = self.floor, self._kernel()
        if sm is not None and self.runs_on(sm):
            target = Target(sm, "a") if floor.only else Target(sm)
        else:
            target = floor.only[0] if floor.only else Target(floor.sm)
        ptx = scaffold.module(floor, target, kernel.lines(), kernel.directives)
        name = f"{self.form} {','.join(filter(None, self.details))}".rstrip()
        return SuiteOperation(name, ptx, tuple(kernel.inputs), tuple(kernel.outputs))

    def inputs(self, operation: SuiteOperation) -> Table:
        return self._kernel().table()

    def _kernel(self) -> BlockKernel:
        kernel = BlockKernel()
        self.write(kernel)
        return kernel


def forms_of(name: str, condition: str = "", without: str = "") -> Iterator[Form]:
    """Those that ptxlab runs. A definition that lacks the condition's first word is not expanded."""
    wanted = condition.split()[:1]
    for definition in DEFINITIONS[name]:
        if all(word in definition.words for word in wanted):
            forms = definition.forms(without.split("|") if without else ())
            yield from (form for form in forms if form.satisfies(condition) and not form.refusal)


def pick(choices: Sequence[_T], *keys: object) -> _T:
    """The same one each time."""
    return choices[zlib.crc32(" ".join(map(str, keys)).encode()) % len(choices)]
