"""The choices that docs/reference/numerics.md lists, as plain examples."""

import pytest

from arithmetic.harness import run
from arithmetic.uses import Use

_ONE, _INFINITY = 0x3FF << 52, 0x7FF << 52
_A, _B, _C = (_INFINITY | payload for payload in (0xA, 0xB, 0xC))
_QUIET, _SIGN = 1 << 51, 1 << 63
_EXAMPLES = [
    ("add.f32", [0xFFC00001, 0], 0x7FFFFFFF),
    ("neg.f16", [0x7C01], 0x7FFF),
    ("cvt.rn.bf16.f32", [0xFF800001], 0x7FFF),
    ("cvt.rn.tf32.f32", [0xFF800001], 0x7FFFE000),
    ("sub.f64", [_A, _B], _B | _QUIET),
    ("fma.rn.f64", [_A, _B, _C], _B | _QUIET),
    ("fma.rn.f64", [_A, _ONE, _C], _C | _QUIET),
    ("div.rn.f64", [_A, _B], _A | _QUIET),
    ("min.f64", [_A, _B], _B | _QUIET),
    ("mul.f64", [_INFINITY, 0], 0xFFF8 << 48),
    ("abs.f64", [_A | _SIGN], _A | _SIGN | _QUIET),
    ("neg.f64", [_A | _SIGN], _A | _SIGN | _QUIET),
    ("cvt.f32.f32", [0xFF800001], 0xFF800001),
    ("cvt.f64.f64", [_A], _A),
    ("cvt.ftz.f32.f32", [0xFF800001], 0x7FFFFFFF),
    ("cvt.f16.f16", [0xFC01], 0x7FFF),
    ("cvt.rna.satfinite.tf32.f32", [0x7FFFFFFE], 0x7FFFC000),
    ("cvt.rna.satfinite.tf32.f32", [0xFF800001], 0xFF7FE000),
    ("cvt.f64.f32", [0xFF800001], 0xFFF80000_20000000),
    ("rcp.approx.ftz.f64", [_A], 0),
    ("rcp.approx.ftz.f64", [_A | _QUIET], 0x7FFFFFFF << 32),
    ("fma.rn.oob.f16", [0x7FF7, 0x3C00, 0x3C00], 0),
    ("fma.rn.oob.f16", [0x3C00, 0x3C00, 0x7FF7], 0x7FFF),
    ("min.f32", [0, 0x80000000], 0x80000000),
    ("mul.rz.ftz.f32", [0x00800000, 0x3F7FFFFF], 0),
    ("cvt.rp.ftz.f16.f32", [1], 1),
    ("cvt.rp.ftz.bf16.f32", [1], 0),
    ("cvt.sat.f32.f32", [0x80000000], 0),
    ("cvt.rn.relu.f16.f32", [0x80000000], 0),
    ("testp.normal.f32", [0], 1),
    ("cvt.rz.ue8m0x2.f32", [0xC0000000, 0], 0x8000),
    ("cvt.rn.ue5m3x2.f32", [0xBF800000, 0x7F800000], 0x78FF),
    ("div.s32", [5, 0], 0xFFFFFFFF),
    ("rem.u16", [5, 0], 0xFFFF),
    ("div.s64", [_SIGN, 2**64 - 1], _SIGN),
    ("rem.s32", [2**32 - 7, 2], 0xFFFFFFFF),
    ("fns.b32", [0x8000, 1, 0x80000000], 0),
    ("bfe.u32", [0xF0, 0x104, 4], 0xF),
    ("bfe.u64", [0xF0, 0x104, 4], 0),
    ("vshl.u32.u32.u32.sat.clamp", [0x80000000, 3], 0),
]


@pytest.mark.parametrize(("opcode", "operands", "wanted"), _EXAMPLES, ids=[example[0] for example in _EXAMPLES])
def test_example(opcode, operands, wanted):
    assert run(Use.of(opcode), [[operand] for operand in operands]) == [[wanted]]
