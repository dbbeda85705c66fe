"""Texture and surface instructions without an object. See also test_textures.py and tests/driver."""

import pytest
from kernels import assert_points_at, run

from ptxlab import MemoryFault, UnsupportedError

COLOUR = "{%f1, %f2, %f3, %f4}"


@pytest.mark.parametrize(
    ("instruction", "role"),
    [
        (f"tex.2d.v4.f32.f32 {COLOUR}, [%rd1, {{%f5, %f6}}];", "texture"),
        (f"tld4.g.2d.v4.f32.f32 {COLOUR}, [%rd1, {{%f5, %f6}}];", "texture"),
        ("txq.width.b32 %r0, [%rd1];", "texture"),
        ("suld.b.1d.b32.zero {%r0}, [%rd1, {%r1}];", "surface"),
        ("sust.b.1d.b32.clamp [%rd1, {%r1}], {%r0};", "surface"),
        ("sured.b.add.1d.u32.trap [%rd1, {%r1}], %r0;", "surface"),
    ],
)
def test_a_bad_handle_faults_at_its_line(instruction, role):
    with pytest.raises(MemoryFault, match=f"0x7 is not a {role} object") as caught:
        run(f"mov.u64 %rd1, 7;\n{instruction}")
    assert_points_at(caught.value, instruction)


def test_an_ordinary_pointer_is_no_kind_of_image():
    tests = "istypep.texref %p1, %out; istypep.surfref %p2, %out; or.pred %p1, %p1, %p2;"
    assert run(f"{tests} selp.u32 %r0, 1, 2, %p1;") == [2] * 32


@pytest.mark.parametrize(
    ("instruction", "reason"),
    [
        (f"tex.2dms.v4.f32.s32 {COLOUR}, [%rd1, {{%r1, %r2, %r3, %r4}}];", "multisampled"),
        (f"tex.2d.v4.f32.f32 {COLOUR}, [%rd1, {{%f5, %f6}}], %f7;", "depth texture"),
        (f"tld4.r.2d.v4.f32.f32 {COLOUR}, [%rd1, {{%f5, %f6}}], {{%r1, %r2}}, %f7;", "depth texture"),
        (f"tex.2d.v4.f32.f32 {COLOUR}, [picture, {{%f5, %f6}}];", "texture or surface reference"),
    ],
)
def test_refusals_give_their_reason(instruction, reason):
    with pytest.raises(UnsupportedError, match=reason) as caught:
        run(instruction, top=".global .texref picture;")
    assert_points_at(caught.value, instruction)
