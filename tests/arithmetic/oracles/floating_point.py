"""Exactly rounded floating point, by MPFR."""

import math

from gmpy2 import mpfr

from arithmetic.floats import F64, FLOATS, is_negative
from arithmetic.oracles.registry import elementwise, oracle

QUIET = 1 << 51
_OUT_OF_BOUNDS_NAN = 0x7FF7
_PAYLOAD_ORDER = {"add": (1, 0), "sub": (1, 0), "mul": (1, 0), "fma": (1, 2, 0), "mad": (1, 2, 0), "div": (0, 1)}


def format_of(type):
    return FLOATS[type.removesuffix("x2").removesuffix("x4")]


def reader(format, flushes):
    return (lambda code: format.flushed(format.value(code))) if flushes else format.value


def writer(use, format, flushes):
    """Applies the modifiers that act on a rounded result, and encodes it."""
    to_unit, rectifies, finite, no_minus_zero = (word in use for word in ("sat", "relu", "satfinite", "pzo"))

    def write(x):
        if flushes:
            x = format.flushed(x)
        if to_unit:
            x = min(x, 1.0) if x > 0 else 0.0
        if (rectifies and x <= 0) or (no_minus_zero and x == 0):
            x = 0.0
        return format.encode(x, finite)

    return write


def _source_formats(use):
    """Types are those of the result and then of the sources. Those left over at the end have the result's."""
    result, *sources = use.types
    if use.name == "fma" and len(sources) == 1:
        sources *= 2
    return [format_of(type) for type in [*sources, result, result, result][: len(use.sources)]]


@oracle("floating_point", "add sub mul fma mad div rcp sqrt", "rn rz rm rp ftz sat relu satfinite oob")
def rounded(use):
    format, flushes, tests_bounds = format_of(use.types[0]), "ftz" in use, "oob" in use
    context = format.context(use.pick("rz rm rp", "rn"))
    unbounded = format.unbounded(use.pick("rz rm rp", "rn"))

    def operation(context, *values):
        return context.div(mpfr(1), *values) if use.name == "rcp" else getattr(context, name)(*values)

    name = use.name.replace("mad", "fma")
    readers, write = [reader(each, flushes) for each in _source_formats(use)], writer(use, format, flushes)
    if use.name == "mul" and {"f16x2", "bf16x2"} <= set(use.types):
        unconverted = readers[1]
        readers[1] = lambda code: format.rounded(unconverted(code))

    def compute(*codes):
        if tests_bounds and _OUT_OF_BOUNDS_NAN in codes[:2]:
            return 0
        values = [read(code) for read, code in zip(readers, codes, strict=True)]
        if format is F64:
            for index in _PAYLOAD_ORDER.get(use.name, (0,)):
                if math.isnan(values[index]):
                    return codes[index] | QUIET
        result = float(operation(context, *map(mpfr, values)))
        is_tiny = flushes and abs(operation(unbounded, *map(mpfr, values))) < format.smallest_normal
        return write(result * 0 if is_tiny else result)

    return elementwise(use, compute)


@oracle("floating_point", "abs neg", "ftz")
def change_sign(use):
    format = format_of(use.types[0])
    read = reader(format, "ftz" in use)

    def compute(code):
        x = read(code)
        return code | QUIET if format is F64 and math.isnan(x) else format.encode(abs(x) if use.name == "abs" else -x)

    return elementwise(use, compute)


@oracle("floating_point", "copysign")
def copy_sign(use):
    sign = 1 << format_of(use.types[0]).bits - 1
    return lambda a, b: a // sign * sign + b % sign


@oracle("floating_point", "min max", "ftz NaN xorsign abs")
def extreme(use):
    format, choose = format_of(use.types[0]), min if use.name == "min" else max
    read, nan_wins, of_magnitudes = reader(format, "ftz" in use), "NaN" in use, "abs" in use

    def compute(*codes):
        numbers = [abs(x) if of_magnitudes else x for x in map(read, codes) if x == x]
        if not numbers or (nan_wins and len(numbers) < len(codes)):
            return codes[1] | QUIET if format is F64 else format.nan
        result = choose(numbers, key=lambda x: (x, not is_negative(x)))
        return format.encode(-result if "xorsign" in use and (codes[0] ^ codes[1]) >> format.bits - 1 else result)

    return elementwise(use, compute)


@oracle("floating_point", "testp", "finite infinite number notanumber normal subnormal")
def classify(use):
    format = format_of(use.types[0])
    test = {
        "finite": math.isfinite,
        "infinite": math.isinf,
        "number": lambda x: not math.isnan(x),
        "notanumber": math.isnan,
        "normal": lambda x: x == 0 or format.smallest_normal <= abs(x) <= format.largest,
        "subnormal": lambda x: 0 < abs(x) < format.smallest_normal,
    }[use.form.words[0]]
    return lambda code: test(format.value(code))
