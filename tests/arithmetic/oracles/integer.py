"""Integer arithmetic, bit fields and carries, on Python's unbounded integers."""

import math
from fractions import Fraction

from arithmetic.oracles.registry import clamp, concatenate, elementwise, fields, number, oracle, signed

_PLAIN = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "min": min,
    "max": max,
    "abs": abs,
    "neg": lambda a: -a,
    "sad": lambda a, b, c: c + abs(a - b),
    "div": lambda a, b: math.trunc(Fraction(a, b)) if b else -1,
    "rem": lambda a, b: a - b * math.trunc(Fraction(a, b)) if b else -1,
}


@oracle("integer", " ".join(_PLAIN), "sat relu")
def plain(use):
    type, operation = use.types[0].partition("x")[0], _PLAIN[use.name]
    saturates, rectifies, bits = "sat" in use, "relu" in use, int(type[1:])

    def compute(*operands):
        result = operation(*[number(operand, type, bits) for operand in operands])
        return clamp(result, type) if saturates else max(result, 0) if rectifies else result

    return elementwise(use, compute)


def _product(use):
    type = use.types[0]
    bits = 24 if use.name.endswith("24") else int(type[1:])
    dropped = 0 if "hi" not in use else 16 if bits == 24 else bits
    return lambda a, b: number(a, type, bits) * number(b, type, bits) >> dropped


@oracle("integer", "mul mad mul24 mad24", "lo hi wide sat")
def multiply(use):
    product = _product(use)
    if "sat" in use:
        return lambda a, b, c: clamp(product(a, b) + signed(c, 32), "s32")
    return lambda a, b, c=0: product(a, b) + c


@oracle("integer", "clmad", "lo hi")
def carryless(use):
    def compute(a, b, c):
        # With a byte for each coefficient, an ordinary product has no carries between them.
        spread_a, spread_b = (concatenate(fields(value, 1, 64), 8) for value in (a, b))
        product = concatenate(fields(spread_a * spread_b, 8, 128), 1)
        return (product >> 64 if "hi" in use else product) ^ c

    return compute


@oracle("integer", "dp4a dp2a", "lo hi")
def dot_product(use):
    count = int(use.name[2])

    def compute(a, b, c):
        left = [number(field, use.types[0], 32 // count) for field in fields(a, 32 // count, count)]
        right = [number(field, use.types[1], 8) for field in fields(b >> 16 * ("hi" in use), 8, count)]
        return c + sum(x * y for x, y in zip(left, right, strict=True))

    return compute


@oracle("extended_precision", "add addc sub subc mad madc", "cc lo hi")
def with_carry(use):
    """For a subtraction, the flag is the opposite of a borrow."""
    bits, reads_flag = int(use.types[0][1:]), use.name.endswith("c")

    def compute(*operands):
        *terms, flag = operands
        if use.name.startswith("mad"):
            terms = [_product(use)(*terms[:2]) % (1 << bits), terms[2]]
        if use.name.startswith("sub"):
            total = terms[0] - terms[1] - (reads_flag and not flag)
            new_flag = total >= 0
        else:
            total = sum(terms) + (reads_flag and flag)
            new_flag = total >= 1 << bits
        return total, new_flag if "cc" in use else flag

    return compute


@oracle("bit_fields", "popc clz brev")
def of_digits(use):
    def compute(a):
        digits = f"{a:0{use.types[0][1:]}b}"
        return {"popc": digits.count("1"), "clz": (digits + "1").index("1"), "brev": int(digits[::-1], 2)}[use.name]

    return compute


@oracle("bit_fields", "bfind", "shiftamt")
def find_highest(use):
    def compute(a):
        value = number(a, use.types[0])
        position = (~value if value < 0 else value).bit_length() - 1
        return int(use.types[0][1:]) - 1 - position if "shiftamt" in use and position >= 0 else position

    return compute


@oracle("bit_fields", "fns")
def find_nth(use):
    def compute(mask, base, offset):
        if offset == 1 << 31:
            return 0
        offset = signed(offset, 32)
        visited = range(base, 32) if offset > 0 else range(base, -1, -1) if offset < 0 else [base]
        found, skipped = [position for position in visited if mask >> position & 1], max(abs(offset) - 1, 0)
        return found[skipped] if skipped < len(found) else -1

    return compute


@oracle("bit_fields", "bfe")
def extract(use):
    type, bits = use.types[0], int(use.types[0][1:])

    def compute(a, start, length):
        if bits == 32:
            start, length = start % 256, length % 256
        fill = type[0] == "s" and length > 0 and a >> min(start + length, bits) - 1 & 1
        return concatenate([a >> start + i if i < length and start + i < bits else fill for i in range(bits)], 1)

    return compute


@oracle("bit_fields", "bfi")
def insert(use):
    bits = int(use.types[0][1:])

    def compute(a, b, start, length):
        if bits == 32:
            start, length = start % 256, length % 256
        return concatenate([a >> i - start if start <= i < start + length else b >> i for i in range(bits)], 1)

    return compute


def limited(use, count):
    return min(count, 32) if "clamp" in use else count % 32


@oracle("bit_fields", "szext", "clamp wrap")
def extend(use):
    return lambda a, bits: number(a, use.types[0], limited(use, bits)) if limited(use, bits) else 0


@oracle("bit_fields", "bmsk", "clamp wrap")
def bit_mask(use):
    return lambda start, length: sum(1 << limited(use, start) + i for i in range(limited(use, length)))
