"""Floating-point formats for the oracles. ml_dtypes says what a code means, and MPFR rounds.

Every number of every format is a Python float, exactly.
"""

import functools
import math
import struct
from fractions import Fraction

import gmpy2
import ml_dtypes
import numpy as np
from gmpy2 import mpfr

MODES = {"rn": gmpy2.RoundToNearest, "rz": gmpy2.RoundToZero, "rm": gmpy2.RoundDown, "rp": gmpy2.RoundUp}
DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "ue8m0": ml_dtypes.float8_e8m0fnu,
}
_ONE = mpfr(1)


def is_negative(x):
    return math.copysign(1, x) < 0


class Float:
    """`lowest` is the exponent of the smallest normal number, and `nan` is the code that a NaN result gets."""

    def __init__(self, bits, precision, lowest, largest, nan, has_infinity=True, has_sign=True):
        self.bits, self.precision, self.lowest, self.largest, self.nan = bits, precision, lowest, largest, nan
        self.has_infinity, self.has_sign = has_infinity, has_sign
        self.smallest_normal = 2.0**lowest
        self.highest = math.frexp(largest)[1] - 1

    @functools.cache  # noqa: B019 - formats live as long as the process
    def context(self, mode):
        return gmpy2.context(
            precision=self.precision,
            round=MODES[mode],
            subnormalize=True,
            emin=self.lowest - self.precision + 2,
            emax=self.highest + 1 if self.has_infinity else 10_000,
        )

    def unbounded(self, mode):
        """With full precision at any exponent."""
        return gmpy2.context(precision=self.precision, round=MODES[mode])

    def rounded(self, x, mode="rn"):
        """A float or an mpfr, rounded. In a format without infinities, it may still be too large."""
        return float(self.context(mode).mul(mpfr(x) if type(x) is float else x, _ONE))

    def ulp(self, x):
        exponent = math.frexp(x)[1] - 1 if x else self.lowest
        return 2.0 ** (max(exponent, self.lowest) - self.precision + 1)

    def truncated(self, x, push):
        """Add a fraction of an ulp to the magnitude, and round towards zero."""
        if not math.isfinite(x):
            return x
        ulp = self.ulp(x)
        magnitude = math.floor(Fraction(abs(x) / ulp) + push) * ulp
        return math.copysign(math.inf if magnitude > self.largest else magnitude, x)

    def flushed(self, x):
        return math.copysign(0, x) if abs(x) < self.smallest_normal else x

    def encode(self, x, saturate=False):
        """The code of a rounded number."""
        if abs(x) > self.largest:
            x = math.copysign(self.largest, x) if saturate else x if self.has_infinity else math.nan
        return self.nan if x != x else self.code(x)


class Wide(Float):
    def __init__(self, letters, *arguments):
        super().__init__(*arguments)
        self._float, self._integer = (struct.Struct(letter) for letter in letters)

    def value(self, code):
        return self._float.unpack(self._integer.pack(code))[0]

    def code(self, x):
        return self._integer.unpack(self._float.pack(x))[0]


class Narrow(Float):
    """A format that is small enough to list."""

    def __init__(self, values, precision, lowest):
        numbers = [x for x in values if math.isfinite(x)]
        has_sign, bits = min(numbers) < 0, len(values).bit_length() - 1
        # All ones, which in a format without NaN is the largest number.
        nan = (1 << bits - has_sign) - 1
        super().__init__(bits, precision, lowest, max(numbers), nan, math.inf in values, has_sign)
        # Bits that pad a code to a byte mean nothing.
        self.value = (values * max(1, 256 >> bits)).__getitem__
        self._codes = {x: code for code, x in enumerate(values) if x}

    def code(self, x):
        return self._codes[x] if x else is_negative(x) * self.has_sign << self.bits - 1


def _listed(name):
    dtype = np.dtype(DTYPES[name])
    facts = ml_dtypes.finfo(dtype)
    with np.errstate(invalid="ignore"):
        values = np.arange(1 << facts.bits, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.float64)
    return Narrow(values.tolist(), facts.nmant + 1, round(math.log2(facts.smallest_normal)))


F64 = Wide("dQ", 64, 53, -1022, float(np.finfo(np.float64).max), 0xFFF8 << 48)
F32 = Wide("fI", 32, 24, -126, float(np.finfo(np.float32).max), 0x7FFFFFFF)
_UE5M3 = [math.ldexp(8 * (code > 7) + code % 8, max(code // 8, 1) - 18) for code in range(255)]
FLOATS = {
    "f64": F64,
    "f32": F32,
    "tf32": Wide("fI", 32, 11, -126, (2 - 2**-10) * 2.0**127, 0x7FFFE000),
    **{name: _listed(name) for name in DTYPES if name not in ("f32", "f64")},
    "e2m1p4": _listed("e2m1"),
    "ue5m3": Narrow([*_UE5M3, math.nan], 4, -14),
}
