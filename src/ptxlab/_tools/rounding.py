"""Shows that lanes would store one value if arithmetic did not round, as they do after a butterfly of shuffles.

The stored expression is worked out exactly, modulo a large prime, from arbitrary inputs that differ in every lane. Two
expressions that agree there are the same formula, but for a chance of about 2^-50. An instruction that is not plain
arithmetic counts as an arbitrary function of its operands.
"""

import bisect
import hashlib
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ptxlab._engine.native import C
from ptxlab._tools.indices import WarpIndices
from ptxlab._tools.listing import Statement, StepListing, Term, shuffled_lane


@dataclass(frozen=True)
class _Literal:
    """A constant, whose number depends on the type that reads it."""

    bits: int


@dataclass(frozen=True)
class _HalfOfPair:
    whole: "Exact"
    is_high: bool


@dataclass(frozen=True)
class _Packed:
    low: "Exact"
    high: "Exact"


Exact = int | _Literal | _HalfOfPair | _Packed
"""What a register holds in one lane. An `int` is a number modulo the prime."""

_ZERO = _Literal(0)
_PRIME = (1 << 61) - 1
_DEEPEST = 120
_LAYOUTS = {"f16": "<e", "bf16": "<f", "f32": "<f", "f64": "<d"}
_UNIFORM = ("ctaid", "nctaid", "ntid")
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "fma": lambda a, b, c: a * b + c,
    "mad": lambda a, b, c: a * b + c,
    "neg": lambda a: -a,
    "div": lambda a, b: a * _inverse(b),
    "rcp": lambda a: _inverse(a),
}


def stores_alike(code: StepListing, store: int, rivals: Sequence[int], block: Sequence[int]) -> bool:
    """`rivals` has, for each lane, a mask of the lanes to compare it with."""
    statement = code.statements[store]
    pairs = [(lane, other) for lane, mask in enumerate(rivals) for other in range(C.LANES) if mask >> other & 1]

    def holds(indices: WarpIndices | None) -> bool:
        algebra = _Algebra(code, indices)
        stored = [algebra.value(term, store, 0) for term in statement.inputs[-statement.shape.form.vector :]]
        return algebra.has_shuffled and all(values[a] == values[b] for values in stored for a, b in pairs)

    # Most need no indices. Those show which lanes load the same word, as in a reduction's second stage.
    warps = range(math.ceil(math.prod(block) / C.LANES))
    return holds(None) or all(holds(WarpIndices(code, warp, block)) for warp in warps)


def _inverse(number: int) -> int:
    return pow(number, -1, _PRIME) if number else _arbitrary("infinity")


def _arbitrary(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest()) % _PRIME


def _halves(value: Exact, bits: int) -> tuple[Exact, Exact]:
    if isinstance(value, _Packed):
        return value.low, value.high
    if isinstance(value, _Literal):
        high, low = divmod(value.bits, 1 << bits // 2)
        return _Literal(low), _Literal(high)
    return _HalfOfPair(value, False), _HalfOfPair(value, True)


def _joined(low: Exact, high: Exact) -> Exact:
    if isinstance(low, _HalfOfPair) and not low.is_high and high == _HalfOfPair(low.whole, True):
        return low.whole
    return _Packed(low, high)


def _number(value: Exact, type: str) -> int:
    if isinstance(value, int):
        return value
    if isinstance(value, _Literal):
        layout = _LAYOUTS[type]
        bits = value.bits << 16 if type == "bf16" else value.bits
        [number] = struct.unpack_from(layout, bits.to_bytes(16, "little"))
        if math.isfinite(number):
            numerator, denominator = number.as_integer_ratio()
            return int(numerator * _inverse(denominator % _PRIME) % _PRIME)
    return _arbitrary(value)


def _moved(statement: Statement, operands: Sequence[Exact]) -> Sequence[Exact] | None:
    """One lane's results, if it only copies, splits or joins. What is not a word is shuffled in that way."""
    form, bits = statement.shape.form, statement.inputs[0].bits
    if form.name == "mov" and len(statement.outputs) == 1 and len(operands) <= 2:
        return [_joined(*operands)] if len(operands) == 2 else operands
    if form.name == "mov" and len(statement.outputs) == 2:
        return _halves(operands[0], bits)
    if form.name == "cvt" and form.words in (("u16", "u32"), ("u32", "u64")):
        return _halves(operands[0], bits)[:1]
    if form.name == "cvt" and form.words in (("u32", "u16"), ("u64", "u32")):
        return [_Packed(operands[0], _ZERO)]
    if form.name == "shl" and operands[1] == _Literal(bits // 2):
        return [_Packed(_ZERO, _halves(operands[0], bits)[0])]
    if form.name == "or":
        for first, second in (operands, operands[::-1]):
            (low, above), (below, high) = _halves(first, bits), _halves(second, bits)
            if above == below == _ZERO:
                return [_joined(low, high)]
    return None


def _compute(statement: Statement, operands: Sequence[Exact]) -> Sequence[Exact]:
    """One lane's results of an instruction that only computes."""
    form = statement.shape.form
    if operands and (moved := _moved(statement, operands)):
        return moved
    types = [word.removesuffix("x2") for word in form.words if word[-1].isdigit()]
    is_real = types and all(each in _LAYOUTS for each in types) and not form.pick("sat|relu|rni|rzi|rmi|rpi")
    if is_real and form.name == "cvt" and len(operands) <= 2:
        numbers = [_number(each, types[-1]) for each in operands]
        return [_Packed(*numbers[::-1])] if len(numbers) == 2 else numbers
    if is_real and form.name in _ARITHMETIC:

        def result(parts: Sequence[Exact]) -> int:
            return _ARITHMETIC[form.name](*(_number(each, types[0]) for each in parts)) % _PRIME

        if not form.pick("f16x2|bf16x2|f32x2"):
            return [result(operands)]
        lows, highs = zip(*(_halves(each, statement.inputs[0].bits) for each in operands), strict=True)
        return [_Packed(result(lows), result(highs))]
    if form.name in ("min", "max", "add", "and", "or", "xor"):
        operands = sorted(operands, key=repr)
    return [_arbitrary(str(form), operands, index) for index in range(len(statement.outputs))]


class _Algebra:
    def __init__(self, code: StepListing, indices: WarpIndices | None) -> None:
        self._code, self._indices = code, indices
        self._results: dict[int, Sequence[Sequence[Exact]]] = {}
        """By a statement's position: for each lane, its outputs."""
        self.has_shuffled = False

    def value(self, term: Term, position: int, depth: int) -> list[Exact]:
        """In each lane, as the statement at `position` reads it."""
        if term.constant is not None:
            return [_Literal(term.constant % (1 << term.bits))] * C.LANES
        if term.register is None:
            return [_arbitrary("address", position)] * C.LANES
        if self._indices and None not in (known := self._indices.value(term)):
            return [_Literal(each) for each in known if each is not None]
        writer = self._writer(term, position)
        if writer is None:
            return [_arbitrary(term.register, self._label_before(position), lane) for lane in range(C.LANES)]
        statement = self._code.statements[writer]
        if writer not in self._results:
            self._results[writer] = self._run(statement, writer, depth + 1)
        index = [each.register for each in statement.outputs].index(term.register)
        values = [results[index] for results in self._results[writer]]
        return [_arbitrary("not", each) for each in values] if term.is_negated else values

    def _label_before(self, position: int) -> int:
        return self._code.labels[bisect.bisect_right(self._code.labels, position) - 1]

    def _writer(self, term: Term, position: int) -> int | None:
        """The statement that last wrote a register, if that is the same on every path."""
        writers = self._code.writers[term.register]
        earlier = bisect.bisect_left(writers, position)
        if earlier and (len(writers) == 1 or writers[earlier - 1] >= self._label_before(position)):
            return writers[earlier - 1]
        return None

    def _run(self, statement: Statement, position: int, depth: int) -> Sequence[Sequence[Exact]]:
        form, effects, special, is_plain, space = statement.shape
        count, lanes = len(statement.outputs), range(C.LANES)
        if special.lstrip("%").split(".")[0] in _UNIFORM and not statement.guard:
            return [[_arbitrary(position)]] * C.LANES
        if not statement.guard and not special and depth < _DEEPEST:
            if form.name == "shfl" and all(term.register is None for term in statement.outputs[1:]):
                distance, limits = (term.constant for term in statement.inputs[1:3])
                if distance is not None and limits is not None:
                    self.has_shuffled = True
                    given = self.value(statement.inputs[0], position, depth)
                    return [[given[shuffled_lane(form, lane, distance, limits)]] for lane in lanes]
            if form.name == "selp" and (usual := self._usual_choice(statement, position)):
                return [[each] for each in self.value(usual, position, depth)]
            is_common_load = effects.access == "load" and space in ("global", "shared", "const", "param")
            if is_common_load or not effects.asks:
                columns = [self.value(term, position, depth) for term in statement.inputs]
                rows = [[column[lane] for column in columns] for lane in lanes]
                if is_plain and not is_common_load:
                    return [_compute(statement, row) for row in rows]
                return [[_arbitrary(position, row, index) for index in range(count)] for row in rows]
        return [[_arbitrary(position, index, lane) for index in range(count)] for lane in lanes]

    def _usual_choice(self, selection: Statement, position: int) -> Term | None:
        """The quotient in `b == 0 ? constant : a / b`, with which a weighted mean avoids dividing by zero."""
        if_true, if_false, condition = selection.inputs
        writer = self._writer(condition, position)
        if writer is None or condition.is_negated:
            return None
        test = self._code.statements[writer]
        relation = test.shape.form.name == "setp" and test.shape.form.pick("eq|equ|ne|neu")
        if not relation or test.guard or len(test.inputs) != 2 or test.inputs[1].constant != 0:
            return None
        rare, usual = (if_true, if_false) if relation.startswith("eq") else (if_false, if_true)
        if rare.constant is None or (divider := self._writer(usual, position)) is None:
            return None
        division = self._code.statements[divider]
        return usual if division.shape.form.name == "div" and division.inputs[1] == test.inputs[0] else None
