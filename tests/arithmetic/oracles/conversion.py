"""`cvt`: the source's exact value, scaled, and rounded once."""

import math
from fractions import Fraction

from gmpy2 import mpfr

from arithmetic.floats import F32, FLOATS
from arithmetic.oracles.floating_point import format_of, reader, writer
from arithmetic.oracles.registry import clamp, concatenate, fields, number, oracle, signed

_TO_INTEGER = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}
_ONE_SCALE, _TWO_SCALES = "scaled::n1::ue8m0", "scaled::n2::ue8m0"
_MODIFIERS = f"rn rz rm rp rna rs {' '.join(_TO_INTEGER)} ftz sat relu satfinite pzo pack {_ONE_SCALE} {_TWO_SCALES}"
_UE8M0 = FLOATS["ue8m0"]


def _is_integer(type):
    return type[0] in "us" and type[1:].isdigit()


@oracle("conversion", "cvt", _MODIFIERS)
def convert(use):
    to, source = use.types[:2]
    if "pack" in use:
        bits = int(to[1:])
        return lambda a, b, c=0: c << 2 * bits | concatenate([clamp(signed(x, 32), to) for x in (b, a)], bits)
    if _is_integer(to) and _is_integer(source):
        return (lambda a: clamp(number(a, source), to)) if "sat" in use else lambda a: number(a, source)
    if _is_integer(to):
        return _to_integer(use)
    if "rs" in use:
        return _stochastic(use)
    return _pair(use) if to.endswith("x2") else _scalar(use)


def _reader(use):
    to, source = use.types
    if _is_integer(source):
        return lambda code: mpfr(number(code, source), 64)
    if source == "s2f6x2":
        return lambda code: signed(code, 8) / 64
    return reader(format_of(source), _ONE_SCALE in use or ("ftz" in use and source == "f32" and to != "f16"))


def _to_integer(use):
    (to, source), read, whole = use.types, _reader(use), _TO_INTEGER[use.pick(" ".join(_TO_INTEGER))]
    bits = int(to[1:])

    def compute(code):
        x = read(code)
        if math.isnan(x):
            return 1 << bits - 1 if source == "f64" or bits == 64 else 0
        return clamp(whole(min(max(x, -1e30), 1e30)), to, bits)

    return compute


def _to_fixed_point(use):
    def compute(x):
        if math.isnan(x):
            return 127
        return round(min(max(x * 64, 0 if "relu" in use else -128), 127))

    return compute


def _to_power_of_two(use):
    def compute(x):
        x = abs(x)
        if math.isfinite(x):
            mantissa, exponent = math.frexp(max(x, 2.0**-127))
            x = 2.0 ** (exponent if "rp" in use and mantissa > 0.5 else exponent - 1)
        return _UE8M0.encode(x, "satfinite" in use)

    return compute


def _rounder(use):
    """From an exact value to the code of one element of the result."""
    to = use.types[0]
    if to == "s2f6x2":
        return _to_fixed_point(use)
    if to == "ue8m0x2":
        return _to_power_of_two(use)
    format, mode = format_of(to), use.pick("rz rm rp", "rn")
    write = writer(use, format, "ftz" in use and to == "f32")
    if "rna" in use:
        return lambda x: write(format.truncated(x, Fraction(1, 2)))
    if whole := _TO_INTEGER.get(use.pick(" ".join(_TO_INTEGER))):
        return lambda x: write(math.copysign(whole(x), x) if math.isfinite(x) else x)

    def compute(x):
        result = format.rounded(x if format.has_sign else abs(x), mode)
        if "ftz" in use and to == "f32" and abs(format.unbounded(mode).mul(mpfr(x), 1)) < format.smallest_normal:
            result *= 0
        if mode == "rz" and math.isfinite(result):
            result = min(max(result, -format.largest), format.largest)
        return write(result)

    return compute


def _scalar(use):
    (to, source), read, round_ = use.types, _reader(use), _rounder(use)
    if _is_integer(source) or "sat" in use:
        return lambda code: round_(read(code))
    old, new = format_of(source), format_of(to)

    def compute(code):
        if not math.isnan(x := read(code)):
            return round_(x)
        if (source, to) == ("bf16", "f32") and "ftz" not in use:
            return code << 16
        if to == source in ("f32", "f64") and not use.pick(f"ftz {' '.join(_TO_INTEGER)}"):
            return code
        if "rna" in use:
            return (code & ~0x1FFF) - (0x2000 if "satfinite" in use else 0)
        if "f64" not in use.types:
            return round_(x)
        code = old.nan if "ftz" in use and source == "f32" else code
        payload = code % (1 << old.precision - 1) * 2**new.precision // 2**old.precision
        return new.code(-math.inf if code >> old.bits - 1 else math.inf) | 1 << new.precision - 2 | payload

    return compute


def _pair(use):
    (to, source), read, round_ = use.types, _reader(use), _rounder(use)
    to_bits, source_bits = (4 if t == "e2m1x2" else 16 if "f16" in t else 8 for t in (to, source))
    is_scaled, widens = bool(use.pick(f"{_ONE_SCALE} {_TWO_SCALES}")), source != "f32" and source_bits < 16

    def compute(*operands):
        values = list(map(read, operands[1::-1] if source == "f32" else fields(operands[0], source_bits, 2)))
        if is_scaled:
            scales = map(_UE8M0.value, [operands[-1]] * 2 if _ONE_SCALE in use else fields(operands[-1], 8, 2))
            # Exact: a scale is a power of two, and a Python float has range to spare.
            values = [x * scale if widens else x / scale for x, scale in zip(values, scales, strict=True)]
        return concatenate(map(round_, values), to_bits)

    return compute


def _noise(to, random):
    """For each source in the order written, the fraction of an ulp to add."""
    high, low = divmod(random, 1 << 16)
    if to.endswith("x2"):
        scale = 1 << (13 if to == "f16x2" else 16)
        return [Fraction(high % scale, scale), Fraction(low % scale, scale)]
    if to == "e2m1x4":
        high, low = high & 0xFF00 | low >> 8, (high & 0xFF) << 8 | low & 0xFF
    return [Fraction(bits, 1 << 16) for word in (high, low) for bits in (int(f"{word:016b}"[::-1], 2), word)]


def _stochastic(use):
    to = use.types[0]
    format = format_of(to)
    write, bits = writer(use, format, False), 8 if format.bits == 6 else format.bits

    def compute(*operands):
        pairs = zip(operands[:-1], _noise(to, operands[-1]), strict=True)
        return concatenate([write(format.truncated(F32.value(code), noise)) for code, noise in pairs][::-1], bits)

    return compute
