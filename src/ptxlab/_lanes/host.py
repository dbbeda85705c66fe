"""What only some processors can do. Each gives the bits of the portable code that it stands in for."""

from collections.abc import Sequence

from ptxlab._lanes.builder import current
from ptxlab._lanes.operations import concatenate, permute
from ptxlab._lanes.values import F32, S32, U8, U16, U32, WARP, Type, Value, emit, per_lane, select

features = frozenset[str]()
"""As LLVM names them. Set by whoever compiles for a processor."""
_VECTOR = 16
"""Words in a register of AVX-512."""


def has(feature: str) -> bool:
    return feature in features


def has_quick_gathers() -> bool:
    """Quicker than loads and shuffles, as on Intel's processors from Sapphire Rapids, which alone have this feature."""
    return has("avx512fp16")


def _call(name: str, result: str, *arguments: str) -> str:
    """The arguments are typed vectors, or typed scalars."""
    types = (each[: each.index(">") + 1] if each[0] == "<" else each.split()[0] for each in arguments)
    current().declarations[name] = f"declare {result} @llvm.{name}({', '.join(types)})"
    return current().assign(f"call {result} @llvm.{name}({', '.join(arguments)})")


def _half_type(lanes: int) -> str:
    return "half" if lanes == 1 else f"<{lanes} x half>"


def _as_halves(value: Value) -> str:
    return f"{_half_type(value.lanes)} " + current().assign(f"fptrunc {value.typed} to {_half_type(value.lanes)}")


def widened(bits: Value) -> Value:
    """From f16. Needs `f16c`, or LLVM would call a runtime that is not there."""
    half = current().assign(f"bitcast {bits.typed} to {_half_type(bits.lanes)}")
    return emit(F32, bits.lanes, f"fpext {_half_type(bits.lanes)} {half} to {F32.ir(bits.lanes)}")


def narrowed(value: Value) -> Value:
    """To the nearest f16. Needs `f16c`."""
    return emit(U16, value.lanes, f"bitcast {_as_halves(value)} to {U16.ir(value.lanes)}")


def fused_halves(a: Value, b: Value, c: Value) -> Value:
    """Of f32 that are exactly f16, rounded once to the nearest f16. Needs `avx512fp16`."""
    lanes = max(a.lanes, b.lanes, c.lanes)
    type, name = _half_type(lanes), f"fma.{f'v{lanes}' if lanes > 1 else ''}f16"
    result = _call(name, type, *(_as_halves(each.spread(lanes)) for each in (a, b, c)))
    return emit(U16, lanes, f"bitcast {type} {result} to {U16.ir(lanes)}")


def _vectors(value: Value) -> list[Value]:
    return [permute(value, range(first, first + _VECTOR)) for first in range(0, value.lanes, _VECTOR)]


def _words(name: str, type: Type, *arguments: Value) -> Value:
    return Value(type, _VECTOR, _call(f"x86.avx512.{name}.512", type.ir(_VECTOR), *(each.typed for each in arguments)))


def chosen_words(source: Value, indices: Value) -> Value:
    """For each index, that one of 32 words. Only its low five bits count. Needs `avx512f`."""
    low, high = _vectors(source.unsigned)
    parts = [_words("vpermi2var.d", U32, low, each, high) for each in _vectors(indices.to(U32))]
    return concatenate(parts).view(source.type)


def word_in_table(table: Sequence[int], indices: Value) -> Value:
    """For a few dozen words this is quicker than a gather. Needs `avx512f`."""
    if len(table) <= WARP:
        return chosen_words(per_lane(U32, [*table, *[0] * (WARP - len(table))]), indices)
    half = 1 << (len(table) - 1).bit_length() - 1
    return select((indices & half) != 0, word_in_table(table[half:], indices), word_in_table(table[:half], indices))


def add_products_of_bytes(total: Value, a: Value, b: Value) -> Value:
    """Of the four bytes in each word, which are signed if its type is. Needs `avx512vnni`."""

    def added(total: Value, unsigned: Value, signed: Value) -> Value:
        vectors = zip(*(_vectors(each.spread(WARP)) for each in (total, unsigned, signed)), strict=True)
        return concatenate([_words("vpdpbusd", S32, sum, x.view(U8), y.view(U8)) for sum, x, y in vectors])

    if a.type.is_signed != b.type.is_signed:
        return added(total, a, b) if b.type.is_signed else added(total, b, a)
    # The instruction takes one of each kind. Flipping the top bits moves a's bytes by 128, which is taken off again.
    tops, zero = per_lane(a.type, [0x80808080] * WARP), per_lane(S32, [0] * WARP)
    if a.type.is_signed:
        return added(total, a ^ tops, b) - added(zero, tops, b)
    return added(total, b, a ^ tops) - added(zero, b, tops)
