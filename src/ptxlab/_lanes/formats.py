"""Floating-point formats, from 4 to 64 bits, and rounding to them.

Rounding is done with integers, once, for every format and mode: LLVM miscompiles directed rounding, and turns
narrow conversions into calls to a runtime that is not there. A number of a format travels as its unsigned bits.
"""

from typing import NamedTuple

from ptxlab._lanes import host
from ptxlab._lanes.operations import clamp, is_nan, maximum, minimum
from ptxlab._lanes.values import F32, F64, S32, U16, U32, U64, Type, Value, constant, select


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    specials: str = "ieee"
    """`ieee`, `nan` (one NaN code and no infinity) or `none`."""
    has_sign: bool = True

    @property
    def magnitude_bits(self) -> int:
        return self.exponent_bits + self.fraction_bits

    @property
    def storage(self) -> Type:
        return Type("u", max(8, 1 << (self.magnitude_bits - 1).bit_length()))

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def sign(self) -> int:
        return self.has_sign << self.magnitude_bits

    @property
    def nan(self) -> int:
        """The GPU's canonical NaN, which is also the mask of a magnitude."""
        return (1 << self.magnitude_bits) - 1

    @property
    def largest(self) -> int:
        return self.nan - {"ieee": 1 << self.fraction_bits, "nan": 1, "none": 0}[self.specials]

    @property
    def one(self) -> int:
        return self.bias << self.fraction_bits

    def is_nan(self, bits: Value) -> Value:
        return (bits & self.nan) > self.largest + (self.specials == "ieee")

    def is_tiny(self, bits: Value) -> Value:
        """Subnormal or zero."""
        return (bits & self.nan >> self.fraction_bits << self.fraction_bits) == 0

    def flush(self, bits: Value) -> Value:
        if isinstance(bits, Canonical):
            return bits if bits.is_flushed else Canonical(self.flush(bits.raw.unsigned).view(F32), is_flushed=True)
        return select(self.is_tiny(bits), bits & self.sign, bits)

    def canonical(self, bits: Value) -> Value:
        return select(self.is_nan(bits), self.nan, bits)

    def rectify(self, bits: Value) -> Value:
        """Negative numbers become +0."""
        return select((bits & self.sign) != 0, 0, bits)

    def clamp_to_unit(self, bits: Value) -> Value:
        """Into [+0, 1], with NaN going to +0."""
        return select(bits > self.largest + 1, 0, minimum(bits, self.one))

    def decode(self, bits: Value) -> Value:
        """The exact value: an f64 for that format, and an f32 for all others, whose NaNs may be any."""
        if self == DOUBLE:
            return bits.view(F64)
        if isinstance(bits, Canonical) and self == SINGLE:
            return bits.raw
        if self == HALF and host.has("f16c"):
            return host.widened(bits.to(U16))
        wide, shift = bits.to(U32), SINGLE.fraction_bits - self.fraction_bits
        if self == UE8M0:
            return select(wide == self.nan, SINGLE.nan, maximum(wide << shift, 1 << shift - 1)).view(F32)
        if self.exponent_bits == SINGLE.exponent_bits:
            return (wide << shift).view(F32)
        magnitude = wide & self.nan
        scaled = ((magnitude << shift).view(F32) * 2.0 ** (SINGLE.bias - self.bias)).unsigned
        if self.specials != "none":
            scaled = select(magnitude > self.largest, magnitude << shift | SINGLE.largest + 1, scaled)
        return (scaled | (wide & self.sign) << 31 - self.magnitude_bits).view(F32)

    def encode(self, value: Value, rounding: str | Value = "rn", *, finite: bool = False) -> Value:
        """Round an f32 or f64, which is exact or rounded to odd with two bits to spare.

        A rounding that is a value is stochastic: 32 random bits, added just below the last place that is kept.
        With `finite`, what would overflow becomes the largest number.
        """
        source = DOUBLE if value.type == F64 else SINGLE
        if self == source:
            return value.unsigned if self == DOUBLE else Canonical(value)
        if self == DOUBLE:
            return value.to(F64).unsigned
        if self == SINGLE and isinstance(rounding, str) and rounding == "rn":
            return Canonical(value.to(F32))
        is_plain = isinstance(rounding, str) and rounding == "rn" and not finite
        if (source, self) == (SINGLE, HALF) and is_plain and host.has("f16c"):
            return select(is_nan(value), self.nan, host.narrowed(value))
        bits = value.unsigned
        negative, magnitude = bits.signed < 0, bits & source.nan
        code = self._round(source, magnitude, negative, rounding)
        beyond = constant(bits.type, min(self.largest + (not finite), self.nan))
        if isinstance(rounding, str) and rounding in ("rz", "rm", "rp"):
            unbounded = magnitude > source.largest
            if rounding != "rz":
                unbounded |= negative if rounding == "rm" else ~negative
            beyond = select(unbounded, beyond, self.largest)
        code = minimum(code, beyond)
        signed = code | (bits >> source.magnitude_bits - self.magnitude_bits) & self.sign
        if self.specials == "nan":
            signed = select(code == self.nan, code, signed)
        return select(is_nan(value), self.nan, signed).to(self.storage)

    def _round(self, source: "Format", magnitude: Value, negative: Value, rounding: str | Value) -> Value:
        """The code of a magnitude, as if exponents had no upper end."""
        dropped = source.fraction_bits - self.fraction_bits
        if self == UE8M0:
            # It has neither zero nor subnormals: code 0 is 2^-127.
            assert source == SINGLE and isinstance(rounding, str)
            upward = select(magnitude > 1 << dropped - 1, magnitude + ((1 << dropped) - 1), 0)
            return (upward if rounding == "rp" else magnitude) >> dropped
        lowest_normal = source.bias - self.bias + 1
        exponent = clamp(magnitude >> source.fraction_bits, 1, lowest_normal)
        # Normal numbers keep their exponent above the fraction, so that rounding up carries into it.
        significand = magnitude - ((exponent - 1) << source.fraction_bits)
        shift = dropped + lowest_normal - exponent
        if isinstance(rounding, Value):
            wide = ((significand.to(U64) << 32) >> shift.to(U64)) + rounding.to(U64)
            return (wide >> 32).to(magnitude.type)
        shift = minimum(shift, source.fraction_bits + 2)
        almost_one = (constant(magnitude.type, 1) << shift) - 1
        if rounding == "rn":
            significand += (almost_one >> 1) + (significand >> shift & 1)
        elif rounding == "rna":
            significand += (almost_one >> 1) + 1
        elif rounding != "rz":
            significand += select(negative if rounding == "rm" else ~negative, almost_one, 0)
        return significand >> shift


class Canonical(Value):
    """The bits of an f32, with any NaN made the GPU's. That is done only where they are read, and not decoded."""

    def __init__(self, raw: Value, type: Type = U32, is_flushed: bool = False) -> None:
        self.raw, self.type, self.lanes = raw, type, raw.lanes
        self.is_flushed = is_flushed
        """It is known not to be subnormal."""

    @property
    def ref(self) -> str:  # type: ignore[override]
        return select(is_nan(self.raw), SINGLE.nan, self.raw.unsigned).ref

    def to(self, type: Type) -> Value:
        return Canonical(self.raw, type, self.is_flushed) if type in (U32, S32) else super().to(type)


DOUBLE = Format(11, 52)
SINGLE = Format(8, 23)
TF32 = Format(8, 10)
BFLOAT = Format(8, 7)
HALF = Format(5, 10)
UE8M0 = Format(8, 0, "nan", has_sign=False)
FORMATS = {
    "f64": DOUBLE,
    "f32": SINGLE,
    "tf32": TF32,
    "bf16": BFLOAT,
    "f16": HALF,
    "e5m2": Format(5, 2),
    "e4m3": Format(4, 3, "nan"),
    "e3m2": Format(3, 2, "none"),
    "e2m3": Format(2, 3, "none"),
    "e2m1": Format(2, 1, "none"),
    "e2m1p4": Format(2, 1, "none"),
    "ue5m3": Format(5, 3, "nan", has_sign=False),
    "ue8m0": UE8M0,
}
