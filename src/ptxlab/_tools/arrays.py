"""Finds the shared or local array that an address is derived from, where every way to it agrees on one."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from ptxlab._isa.symbols import AddressOf, Placed, element_bytes
from ptxlab._ptx.syntax import Variable
from ptxlab._tools.listing import Statement, StepListing, Term

_DEPOT = "__local_depot"
"""LLVM puts all of a function's local arrays in one variable, and finds each by an `add.u64` to its start."""
_PASSING = {"mov": (0,), "cvta": (0,), "cvt": (0,), "add": (0, 1), "sub": (0,), "mad": (2,), "selp": (0, 1)}
"""The operands from which a result can be a pointer into the same array."""
_TO_THE_END = (1 << 31) - 1


class KnownArray(NamedTuple):
    variable: Variable | Placed
    offset: int = 0


class ArrayBounds(NamedTuple):
    space: str
    start: int
    size: int


def _named(term: Term) -> KnownArray | None:
    target = term.symbol
    is_shared = isinstance(target, Variable) and target.space == "shared"
    is_local = isinstance(target, Placed) and target.space == "local" and not target.role
    return KnownArray(target) if isinstance(target, Variable | Placed) and (is_shared or is_local) else None


def _is_depot(array: KnownArray | None) -> bool:
    return bool(array and isinstance(array.variable, Placed) and array.variable.variable.name.startswith(_DEPOT))


class ArrayFinder:
    def __init__(self, code: StepListing) -> None:
        self._code = code
        self._depots: dict[int | None, KnownArray] = {}
        """Registers that hold the very start of one."""
        self._arrays: dict[int | None, set[KnownArray]] = defaultdict(set)
        self._starts: dict[object, set[int]] = defaultdict(set)
        self._follow([place for place, each in enumerate(code.statements) if any(map(_named, each.inputs))])
        self._unsure = self._find_unsure()

    def _of(self, term: Term) -> set[KnownArray]:
        if array := _named(term):
            return set() if _is_depot(array) else {array}
        return self._arrays.get(term.register, set())

    def _passed_by(self, statement: Statement) -> list[Term]:
        is_scalar = len(statement.outputs) == 1 and statement.outputs[0].bits >= 32
        is_whole = is_scalar and (statement.shape.form.name != "mov" or len(statement.inputs) == 1)
        places = _PASSING.get(statement.shape.form.name, ()) if is_whole else ()
        return [statement.inputs[place] for place in places if place < len(statement.inputs)]

    def _in_depot(self, statement: Statement) -> KnownArray | None:
        first, form = statement.inputs[0], statement.shape.form
        depot = _named(first) if _is_depot(_named(first)) else self._depots.get(first.register)
        if depot and form.name in ("mov", "cvta") and len(self._code.writers[statement.outputs[0].register]) == 1:
            self._depots[statement.outputs[0].register] = depot
        if depot and str(form) == "add.u64" and statement.inputs[1].constant is not None:
            return KnownArray(depot.variable, statement.inputs[1].constant)
        return None

    def _follow(self, pending: list[int]) -> None:
        while pending:
            statement = self._code.statements[pending.pop()]
            if not (passed := self._passed_by(statement)):
                continue
            register = statement.outputs[0].register
            before = len(self._arrays[register]), register in self._depots
            if array := self._in_depot(statement):
                self._starts[array.variable].add(array.offset)
            # Two are enough to know that it is unsure.
            if before[0] < 2:
                self._arrays[register] |= {array} if array else set().union(*map(self._of, passed))
            if before != (len(self._arrays[register]), register in self._depots):
                pending += self._code.readers[register]

    def _keeps_to_one(self, statement: Statement) -> bool:
        passed = self._passed_by(statement)
        if passed and self._in_depot(statement):
            return True
        pointers = [term for term in statement.inputs if self._of(term)]
        wanted = len(passed) if statement.shape.form.name == "selp" else 1
        return len(pointers) == wanted and all(term in passed for term in pointers)

    def _find_unsure(self) -> set[int | None]:
        """Registers that may point elsewhere too. The distance between two arrays is such, and all made from it."""
        statements = self._code.statements
        pending = [
            register
            for register, arrays in list(self._arrays.items())
            if len(arrays) > 1
            or (arrays and not all(self._keeps_to_one(statements[each]) for each in self._code.writers[register]))
        ]
        for statement in statements:
            if statement.shape.form.name == "sub" and self._of(statement.inputs[-1]):
                pending.append(statement.outputs[0].register)
        unsure: set[int | None] = set()
        while pending:
            if (register := pending.pop()) not in unsure:
                unsure.add(register)
                readers = (statements[each] for each in self._code.readers[register])
                pending += [each.outputs[0].register for each in readers if self._passed_by(each)]
        return unsure - {None}

    def bounds(self, position: int, resolve: Callable[[AddressOf], int]) -> ArrayBounds | None:
        """Of the access there."""
        base = self._code.statements[position].inputs[0]
        if base.register in self._unsure or len(arrays := self._of(base)) != 1:
            return None
        [(variable, offset)] = arrays
        start = resolve(AddressOf(variable, offset))
        if isinstance(variable, Placed):
            end = min((each for each in self._starts[variable] if each > offset), default=variable.size)
            return ArrayBounds("local", start, end - offset) if end > offset else None
        size = element_bytes(variable)
        for extent in variable.shape:
            size *= extent
        return ArrayBounds("shared", start, size or _TO_THE_END)
