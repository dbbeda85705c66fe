"""Proves that some threads drop what a load gives them, as the spare warps of a small Triton block do.

The value is followed through registers and between lanes. It is used if it may reach any other instruction, such as a
store or an address, or a branch round one, in a thread that may run that. Only what follows from a thread's index is
taken as known.
"""

from collections.abc import Sequence

from ptxlab._engine.native import C
from ptxlab._isa.effects import ends_block
from ptxlab._tools.indices import WarpIndices
from ptxlab._tools.listing import Statement, StepListing, Term

_ALL = (1 << C.LANES) - 1


def is_used(code: StepListing, load: int, readers: Sequence[int], block: Sequence[int]) -> bool:
    """`readers` has a mask of lanes for each warp."""
    return any(_WarpFlow(code, warp, block).uses(load, lanes) for warp, lanes in enumerate(readers) if lanes)


def _only_computes(statement: Statement) -> bool:
    return statement.shape.effects.has_results and not statement.shape.effects.asks


def _computing_arms(code: StepListing, branch: int) -> set[int] | None:
    """What lies between a branch and the join of its arms, if that is only arithmetic, as in libdevice's `tanh`."""
    # The join lies on every path, so any one leads to it.
    position, passed = branch, set[int]()
    while position not in passed and _is_idle(code, position):
        passed.add(position)
        position = code.successors(position)[0]
        if position in code.labels and (arms := _idle_until(code, branch, position)) is not None:
            return arms
    return None


def _is_idle(code: StepListing, position: int) -> bool:
    if position == len(code.statements):
        return False
    statement = code.statements[position]
    return _only_computes(statement) or bool(statement.targets)


def _idle_until(code: StepListing, branch: int, join: int) -> set[int] | None:
    passed, pending = set[int](), [branch]
    while pending:
        position = pending.pop()
        if position != join and position not in passed:
            if not _is_idle(code, position):
                return None
            passed.add(position)
            pending += code.successors(position)
    return passed


class _WarpFlow:
    """Sets of lanes are masks."""

    def __init__(self, code: StepListing, warp: int, block: Sequence[int]) -> None:
        self._code, self._indices = code, WarpIndices(code, warp, block)
        self._arrivals = self._find_arrivals()

    def uses(self, load: int, lanes: int) -> bool:
        holders: dict[tuple[int, int], int] = {}
        """By the position of a statement and a register that it writes."""
        pending = [(load, lanes)]
        while pending:
            writer, lanes = pending.pop()
            for term in self._code.statements[writer].outputs:
                if term.register is None:
                    continue
                fixed = sum(1 << lane for lane, value in enumerate(self._indices.value(term)) if value is not None)
                before = holders.get((writer, term.register), 0)
                if not (added := lanes & ~fixed & ~before):
                    continue
                holders[writer, term.register] = before | added
                for reader in self._code.readers_after(writer, term.register):
                    if (writers := self._passed_on(reader, term.register, added)) is None:
                        return True
                    pending += writers
        return False

    def _passed_on(self, position: int, register: int, holders: int) -> list[tuple[int, int]] | None:
        """The statements whose results then depend on the register, each with its lanes. None if this one uses it."""
        statement, readers = self._code.statements[position], 0
        for index, term in enumerate(statement.inputs):
            if term.register == register:
                readers |= self._may_read(statement, index)
        if statement.guard and statement.guard.register == register:
            readers = _ALL
        if not (affected := holders & readers & self._arrivals[position]):
            return []
        effects = statement.shape.effects
        if effects.is_collective and effects.has_results and not effects.reaches_memory:
            return [(position, affected | self._receivers(statement, affected))]
        if statement.targets and (arms := _computing_arms(self._code, position)) is not None:
            return [(each, affected) for each in arms]
        return [(position, affected)] if _only_computes(statement) else None

    def _may_read(self, statement: Statement, index: int) -> int:
        """The lanes in which one of its inputs may count."""
        lanes = self._may_be(statement.guard, True)
        if statement.shape.form.name == "selp" and index < 2:
            lanes &= self._may_be(statement.inputs[2], index == 0)
        return lanes

    def _receivers(self, collective: Statement, givers: int) -> int:
        sources = self._indices.sources(collective)
        return sum(1 << lane for lane, source in enumerate(sources) if source is None or givers >> source & 1)

    def _find_arrivals(self) -> list[int]:
        """For each statement, the lanes that may come to it."""
        statements = self._code.statements
        arrivals, pending = [0] * len(statements), [(0, _ALL)]
        while pending:
            position, lanes = pending.pop()
            while position < len(statements) and lanes & ~arrivals[position]:
                arrivals[position] |= lanes
                statement = statements[position]
                if statement.shape.effects.steers and ends_block(statement.shape.form):
                    pending += [(target, lanes & self._may_be(statement.guard, True)) for target in statement.targets]
                    lanes &= self._may_be(statement.guard, False)
                position += 1
        return arrivals

    def _may_be(self, guard: Term | None, truth: bool) -> int:
        if guard is None:
            return _ALL if truth else 0
        return sum(1 << lane for lane, value in enumerate(self._indices.value(guard)) if value in (None, truth))
