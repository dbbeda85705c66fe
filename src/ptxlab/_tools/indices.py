"""Works out the registers that follow from a thread's index alone, such as the guard that picks a warp."""

import math
import operator
from collections.abc import Callable, Sequence

from ptxlab._engine.native import C
from ptxlab._tools.findings import unflattened
from ptxlab._tools.listing import Statement, StepListing, Term, shuffled_lane

Known = list[int | None]
"""For each lane, a number from 0 to 2^31 - 1, which every wider type reads alike; or None if it may be anything."""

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


class WarpIndices:
    def __init__(self, code: StepListing, warp: int, block: Sequence[int]) -> None:
        self._code, self._block = code, block
        self._threads = range(warp * C.LANES, (warp + 1) * C.LANES)
        self._known: dict[int, Known] = {}

    def sources(self, collective: Statement, depth: int = 0) -> Known:
        """For each lane, the one that it reads."""
        form = collective.shape.form
        if form.name != "shfl":
            return _UNKNOWN
        distances, limits = (self.value(term, depth) for term in collective.inputs[1:3])
        return [
            None if distance is None or limit is None else shuffled_lane(form, lane, distance, limit)
            for lane, (distance, limit) in enumerate(zip(distances, limits, strict=True))
        ]

    def value(self, term: Term, depth: int = 0) -> Known:
        if term.register is None:
            constant = term.constant
            if constant is not None and term.bits == 1:
                constant = int(constant != 0)
            return [_if_small(constant, term.bits)] * C.LANES
        if term.register not in self._known:
            self._known[term.register] = _UNKNOWN
            writers = [self._code.statements[position] for position in self._code.writers[term.register]]
            if writers and all(each.outputs[0].register == term.register for each in writers) and depth < _DEEPEST:
                # Compilers repeat a statement in both arms of a branch.
                by_lane = zip(*(self._results(each, depth + 1) for each in writers), strict=True)
                agreed = [values[0] if len(set(values)) == 1 else None for values in by_lane]
                self._known[term.register] = [_if_small(value, term.bits) for value in agreed]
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
            given = self.value(statement.inputs[0], depth)
            return [None if source is None else given[source] for source in self.sources(statement, depth)]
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
        for operands in zip(*(self.value(term, depth) for term in statement.inputs), strict=True):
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
