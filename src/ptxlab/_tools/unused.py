"""Proves that some threads drop what a load gives them, as the spare warps of a small Triton block do.

The value is followed through registers and between lanes. It is used if it may reach any other instruction, such as a
store, a branch or an address, in a thread that may run that. Only what follows from a thread's index is taken as known.
"""

import math
import operator
from collections.abc import Callable, Sequence

from ptxlab._engine.native import C
from ptxlab._isa.effects import ends_block
from ptxlab._tools.findings import unflattened
from ptxlab._tools.listing import Listing, Statement, Term, shuffled_lane

Known = list[int | None]
"""For each lane, a number from 0 to 2^31 - 1, which every wider type reads alike; or None if it may be anything."""

_ALL = (1 << C.LANES) - 1
_UNKNOWN: Known = [None] * C.LANES
_DEEPEST = 40
_WHOLE_TYPES = {kind + bits for kind in "bus" for bits in ("16", "32", "64")}
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "mov": lambda a: a,
    "cvt": lambda a: a,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "add": operator.add,
    "sub": operator.sub,
    "shl": lambda a, count: a << min(count, 64),
    "shr": operator.rshift,
    "bfe": lambda a, start, length: a >> start % 256 & (1 << length % 256) - 1,
}


def is_used(code: Listing, load: int, readers: Sequence[int], block: Sequence[int]) -> bool:
    """`readers` has a mask of lanes for each warp."""
    return any(_WarpFlow(code, warp, block).uses(load, lanes) for warp, lanes in enumerate(readers) if lanes)


class _WarpFlow:
    """Sets of lanes are masks."""

    def __init__(self, code: Listing, warp: int, block: Sequence[int]) -> None:
        self._code, self._block = code, block
        self._threads = range(warp * C.LANES, (warp + 1) * C.LANES)
        self._known: dict[int, Known] = {}
        self._arrivals = self._find_arrivals()

    def uses(self, load: int, lanes: int) -> bool:
        code = self._code
        holders = {term.register: lanes for term in code.statements[load].outputs if term.register is not None}
        pending = {position for register in holders for position in code.readers[register]}
        while pending:
            position = pending.pop()
            statement, arriving = code.statements[position], self._arrivals[position]
            affected = 0
            for index, term in enumerate(statement.inputs):
                if term.register in holders:
                    affected |= holders[term.register] & arriving & self._may_read(statement, index)
            if statement.guard and statement.guard.register in holders:
                affected |= holders[statement.guard.register] & arriving
            if not affected:
                continue
            effects = statement.shape.effects
            if effects.is_collective and effects.has_results and not effects.reaches_memory:
                affected |= self._receivers(statement, affected)
            elif effects.asks or not effects.has_results:
                return True
            for term in statement.outputs:
                if term.register is None:
                    continue
                fixed = sum(1 << lane for lane, value in enumerate(self._value(term)) if value is not None)
                if added := affected & ~fixed & ~holders.get(term.register, 0):
                    holders[term.register] = holders.get(term.register, 0) | added
                    pending.update(code.readers[term.register])
        return False

    def _may_read(self, statement: Statement, index: int) -> int:
        """The lanes in which one of its inputs may count."""
        lanes = self._may_be(statement.guard, True)
        if statement.shape.form.name == "selp" and index < 2:
            lanes &= self._may_be(statement.inputs[2], index == 0)
        return lanes

    def _receivers(self, collective: Statement, givers: int) -> int:
        sources = self._sources(collective, 0)
        return sum(1 << lane for lane, source in enumerate(sources) if source is None or givers >> source & 1)

    def _sources(self, collective: Statement, depth: int) -> Known:
        """For each lane, the one that it reads."""
        form = collective.shape.form
        if form.name != "shfl":
            return _UNKNOWN
        distances, limits = (self._value(term, depth) for term in collective.inputs[1:3])
        return [
            None if distance is None or limit is None else shuffled_lane(form, lane, distance, limit)
            for lane, (distance, limit) in enumerate(zip(distances, limits, strict=True))
        ]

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
        return sum(1 << lane for lane, value in enumerate(self._value(guard)) if value in (None, truth))

    def _value(self, term: Term, depth: int = 0) -> Known:
        if term.register is None:
            constant = term.constant
            if constant is not None and term.bits == 1:
                constant = int(constant != 0)
            return [_if_small(constant, term.bits)] * C.LANES
        if term.register not in self._known:
            self._known[term.register] = _UNKNOWN
            writers = self._code.writers[term.register]
            writer = self._code.statements[writers[0]] if len(writers) == 1 else None
            if writer and writer.outputs[0].register == term.register and depth < _DEEPEST:
                results = self._results(writer, depth + 1)
                self._known[term.register] = [_if_small(value, term.bits) for value in results]
        values = self._known[term.register]
        return [None if value is None else 1 - value for value in values] if term.is_negated else values

    def _results(self, statement: Statement, depth: int) -> Known:
        """Its first output."""
        form, _, special, is_plain, _ = statement.shape
        if statement.guard or not is_plain:
            return _UNKNOWN
        if not all(word in _WHOLE_TYPES for word in form.words if word[-1].isdigit()):
            return _UNKNOWN
        if special:
            return self._special(special.lstrip("%"))
        if form.name == "shfl":
            given = self._value(statement.inputs[0], depth)
            return [None if source is None else given[source] for source in self._sources(statement, depth)]
        compute = _ARITHMETIC.get(form.name)
        if form.name == "setp" and len(statement.inputs) == 2 and (relation := form.pick("eq|ne|lt|le|gt|ge")):
            compute = getattr(operator, relation)
        if compute is None or (form.name in ("mov", "cvt") and len(statement.inputs) + len(statement.outputs) != 2):
            return _UNKNOWN
        if "cc" in form or (form.name == "bfe" and "u32" not in form):
            return _UNKNOWN
        # One operand settles these, whatever the other is.
        settling = {"and": 0, "or": 1 if "pred" in form else None}.get(form.name)
        narrowest = min(each.bits for each in form.types) if form.name != "setp" else 1
        results: Known = []
        for operands in zip(*(self._value(term, depth) for term in statement.inputs), strict=True):
            if None not in operands:
                results.append(_if_small(int(compute(*operands)), narrowest))
            else:
                results.append(settling if settling in operands else None)
        return results

    def _special(self, name: str) -> Known:
        if name == "laneid":
            return [*range(C.LANES)]
        if name in ("tid.x", "tid.y", "tid.z"):
            axis, count = "xyz".index(name[-1]), math.prod(self._block)
            return [unflattened(each, self._block)[axis] if each < count else None for each in self._threads]
        return _UNKNOWN


def _if_small(value: int | None, bits: int) -> int | None:
    """Larger numbers depend on signs and wrap round, so they count as unknown."""
    limit = 2 if bits == 1 else 1 << min(bits, 32) - 1
    return value if value is not None and 0 <= value < limit else None
