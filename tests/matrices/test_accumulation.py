"""The bits of sums: against recordings of five GPUs, and for extreme values against the published model."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from matrices.harness import DTYPES, bits_of, codes, multiply, multiply_by_warpgroup, packed, run
from ptxlab.testing import assert_bits_equal

NAMES = {"fp16": "f16", "fp32": "f32", "bf16": "bf16", "tf32": "tf32", "E4M3": "e4m3", "E5M2": "e5m2"}
GPUS = {"V100": 70, "A100": 80, "Ada": 89, "H100": 90, "B200": 100}
PAIRS = ["fp16.fp16", "fp16.fp32", "bf16.fp32", "tf32.fp32", "E4M3.fp16", "E4M3.fp32", "E5M2.fp16", "E5M2.fp32"]
SETS = [f"{gpu}.{pair}" for gpu, count in zip(GPUS, (2, 4, 8, 8, 8), strict=True) for pair in PAIRS[:count]]


def on_diagonals(a, b, c, m, n):
    """Dot products as the diagonals of as few matrices as it takes."""
    size = min(m, n)
    left, right, sums = (
        np.zeros((len(c) // size, m, a.shape[1])),
        b.reshape(-1, size, b.shape[1]),
        np.zeros((len(c) // size, m, n)),
    )
    left[:, :size], sums[:, range(size), range(size)] = a.reshape(right.shape), c.reshape(-1, size)
    return left, right.swapaxes(1, 2), sums


def by_quads(a, b, c, sum):
    """On Volta, where a lane has a row of A and a column of B. Lane 0 gets the product of its own."""
    inputs = {"a": packed(codes(a, "f16"), 16), "b": packed(codes(b, "f16"), 16)}
    inputs["c"] = packed(codes(np.repeat(c[:, None], 8, 1), sum), bits_of(sum))
    body = f"mma.sync.aligned.m8n8k4.row.col.{sum}.f16.f16.{sum} {{d}}, {{a}}, {{b}}, {{c}};"
    inputs = {name: np.repeat(each[:, None], 32, 1) for name, each in inputs.items()}
    return run(body, inputs, inputs["c"].shape[2], "sm_70").view(DTYPES[sum])[:, 0, 0]


def dot(a, b, c, type, sum, sm, is_warpgroup=False):
    k, types = a.shape[1], (type, type, sum)
    if sm == 70:
        return by_quads(a, b, c, sum)
    if is_warpgroup:
        opcode = f"wgmma.mma_async.sync.aligned.m64n8k{k}.{sum}.{type}.{type}"
        result = multiply_by_warpgroup(opcode, types, *on_diagonals(a, b, c, 64, 8), span=32)
    else:
        opcode = f"mma.sync.aligned.m16n8k{k}.row.col.{sum}.{type}.{type}.{sum}"
        result = multiply(opcode, types, *on_diagonals(a, b, c, 16, 8), f"sm_{sm}")
    return result[:, range(8), range(8)].ravel()


@pytest.mark.parametrize("name", SETS)
def test_recorded_rows(shared_data, name):
    gpu, type, sum = name.split(".")
    with np.load(shared_data / "data/tensor_core.npz") as data:
        assert {key[:-2] for key in data} == set(SETS)
        a, b, c, d = (data[f"{name}.{part}"].view(np.float32) for part in "abcd")
    is_warpgroup = gpu == "H100" and type[0] == "E" and sum == "fp32"
    assert_bits_equal(dot(a, b, c, NAMES[type], NAMES[sum], GPUS[gpu], is_warpgroup).astype(np.float32), d)


def exponent(value, type):
    return max(math.frexp(value)[1] - 1, int(ml_dtypes.finfo(DTYPES[type]).minexp))


def block_sum(a, b, c, type, sum, bits, lowest):
    terms = [x * y for x, y in zip(a, b, strict=True)] + [c]
    if not all(map(math.isfinite, terms)):
        return np.sum(terms)
    exponents = [exponent(x, type) + exponent(y, type) for x, y in zip(a, b, strict=True) if x * y]
    step = Fraction(2) ** (max([*exponents, lowest, *[exponent(c, sum)] * bool(c)]) - bits)
    total = np.sum([int(Fraction(term) / step) for term in terms], dtype=object) * step
    if sum == "f32" and total:
        last = Fraction(2) ** max(math.frexp(total)[1] - 1 - min(bits, 23), -149)
        total = math.copysign(int(total / last) * last, total)
    # An H200 gives +0 for a negative sum that underflows.
    return float(DTYPES[sum](float(total))) + 0.0


def awkward(rng, type, shape, centres):
    """Exponents near each row's centre, with a few zeros, infinities and NaNs."""
    values = rng.normal(size=shape) * 2.0 ** (centres + rng.integers(-4, 5, shape))
    rare = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan], shape, p=[0.47, 0.47, 0.02, 0.02, 0.02])
    values = np.where(rng.random(shape) < 0.1, rare, values).astype(DTYPES[type])
    return ((values.view(np.uint32) & 0xFFFFE000).view(np.float32) if type == "tf32" else values).astype(float)


@pytest.mark.parametrize(
    ("sm", "type", "sum", "k", "terms", "bits", "lowest", "is_warpgroup"),
    [
        (80, "f16", "f32", 16, 8, 24, -132, False),
        (80, "f16", "f16", 16, 8, 24, -20, False),
        (80, "bf16", "f32", 16, 8, 24, -132, False),
        (80, "tf32", "f32", 8, 4, 24, -132, False),
        (89, "e5m2", "f32", 32, 16, 13, -132, False),
        (90, "bf16", "f32", 16, 16, 25, -133, True),
        (90, "e4m3", "f32", 32, 32, 13, -133, True),
        (100, "f16", "f16", 16, 16, 25, -21, False),
        (120, "e5m2", "f32", 32, 32, 25, -133, False),
    ],
)
def test_extreme_values(sm, type, sum, k, terms, bits, lowest, is_warpgroup):
    rng, rows, info = np.random.default_rng(sm), 256, ml_dtypes.finfo(DTYPES[type])
    # Eight rows share a tile, so some tiles must be wholly tame.
    centres = np.repeat(rng.integers(info.minexp - 3, info.maxexp - 5, (2, rows // 8, 1)), 8, 1)
    with np.errstate(all="ignore"):
        a, b = (awkward(rng, type, (rows, k), each) for each in centres)
        c = expected = awkward(rng, sum, (rows, 1), centres.sum(0).clip(-145, 124))[:, 0]
        for start in range(0, k, terms):
            parts = (each[:, start : start + terms].tolist() for each in (a, b))
            expected = [block_sum(*row, type, sum, bits, lowest) for row in zip(*parts, expected, strict=True)]
    expected, nan = (
        np.array(expected, DTYPES[sum]),
        np.array(-1, f"i{bits_of(sum) // 8}").view(f"u{bits_of(sum) // 8}") >> 1,
    )
    assert 0.4 < np.isfinite(expected).mean() < 1
    assert_bits_equal(
        dot(a, b, c, type, sum, sm, is_warpgroup), np.where(np.isnan(expected), nan.view(expected.dtype), expected)
    )


def test_terms_of_the_largest_size_do_not_overflow():
    most = np.full((8, 16), 2 - 2.0**-10)
    assert dot(most, most, np.full(8, 2 - 2.0**-10), "f16", "f32", 90)[0] == 16 * most[0, 0] ** 2 + most[0, 0]
