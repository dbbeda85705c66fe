"""The module language: directives, expressions, scopes, variables, and what editors do to text."""

import numpy as np
import pytest
from kernels import run, text

import ptxlab

LANES = range(32)
LENIENT = pytest.mark.filterwarnings("ignore::ptxlab.InvalidPtxWarning")
"""For what ptxas refuses, but ptxlab gives a meaning."""


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - 4", 3),
        ("(1 + 2) * 3", 9),
        ("100 / 7 / 2", 7),
        ("-7 / 2", -3),
        ("-1 % 10", (2**64 - 1) % 10),
        ("-8 >> 1", -4),
        ("(.u64)-8 >> 60", 15),
        ("~0 >> 62", 3),
        ("-1 < 1", 1),
        ("-1 < 1U", 0),
        ("1 << 4 | 3 & 1 ^ 8", 25),
        ("0 || 2 && !0", 1),
        ("0 ? 1 : 2 ? 3 : 4", 3),
        ("017 + 0x1F + 0b101", 51),
        ("WARP_SZ * 2", 64),
        ("1.5 < 2.0", 1),
        ("0xFFFFFFFFFFFFFFFF > 0", 1),
    ],
)
def test_integer_expressions(expression, value):
    assert run(f"mov.u32 %r0, {expression};", 1) == [value % 2**32]


@pytest.mark.parametrize(
    ("literal", "bits"),
    [
        ("0f7FA00001", 0x7FA00001),
        pytest.param("-0f3F800000", 0xBF800000, marks=LENIENT),
        ("0d3FF8000000000000", 0x3FC00000),
        ("0.1", 0x3DCCCCCD),
        (".5e1", 0x40A00000),
        ("1.0 / 4.0 + 1.0", 0x3FA00000),
        ("1e300", 0x7F800000),
        pytest.param("-2", 0xC0000000, marks=LENIENT),
    ],
)
def test_float_literals(literal, bits):
    assert run(f"mov.f32 %f0, {literal}; mov.b32 %r0, %f0;", 1) == [bits]


@LENIENT
@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.replace("\n", "\r\n"),
        lambda t: t.replace("\n", "\r"),
        lambda t: "\ufeff" + t,
        lambda t: t + "\0\0",
        lambda t: t.encode("utf-8-sig") + b"\0",
        lambda t: t.encode("utf-16"),
        lambda t: t.replace("add.u32", "/* größe ; } 漢 */ add.u32").encode(),
        lambda t: t.replace("add.u32", "/* é \x85 \x0c */ add.u32").encode("latin-1"),
        lambda t: t.replace("add.u32 %r0, %t, 1;", 'add .u32\t%r0 ,%t,1 ; ; .pragma "a//b;}";'),
    ],
)
def test_spelling_changes_neither_results_nor_lines(change):
    source = text("add.u32 %r0, %t, 1;\nsetp.eq.u32 %p0, %t, 5;\n@%p0 trap;")
    kernel, out = ptxlab.load(change(source)).get_function("k"), np.zeros(6, np.uint32)
    kernel(1, 3, (out,))
    assert out.tolist() == [1, 2, 3, 0, 0, 0]
    with pytest.raises(ptxlab.Trap) as trap:
        kernel(1, 6, (out,))
    assert trap.value.line == source.split("\n").index("@%p0 trap;") + 1


@pytest.mark.parametrize("target", ["sm_30", "sm_52, debug", "compute_75", "sm_90a", "sm_121f", "sm_150", "sm_200a"])
def test_targets(target):
    top = ".section .debug_info { .b8 0 }"
    assert run("mov.u32 %r0, %laneid;", target=target, version="10.0", top=top) == list(LANES)


def test_annotations_are_skipped():
    top = """.file 1 "a{b.cu", 123, 456
    # 12 "a.ptx"
    .pragma "nounroll";
    .section .debug_str { label: .b8 1, 2 .b32 label+4 }
    .nv_intermediate_source_section { .code_block { .ir_name: "TileIR" .source_begin } " /* .source_end } }"""
    body = ".loc 1 2 3\n.loc 1 4 5, function_name label+1, inlined_at 1 2 3\n.loc_intermediate 2 1 1\nmov.u32 %r0, 7;"
    directives = '.maxntid 64, 1, 1 .minnctapersm 2 .pragma "nounroll"; .language "ptx", 4'
    assert run(body, 1, top=top, directives=directives, version="9.4") == [7]


def test_scopes_shadow_registers_and_labels():
    body = """mov.u32 %r1, 1;
    { .reg .b64 %r1; mov.u64 %r1, 50; bra L; mov.u64 %r1, 60; L: cvt.u32.u64 %r0, %r1; { bra OUT; } }
    L: mov.u32 %r1, 1000;
    OUT: add.u32 %r0, %r0, %r1;"""
    assert run(body, 1) == [51]


@LENIENT
def test_a_range_of_registers_may_end_in_a_digit():
    assert run(".reg .b32 v1<3>; mov.u32 v12, 4; mov.u32 v10, 5; add.u32 %r0, v12, v10;", 1) == [9]


def test_vector_registers():
    body = """.reg .v4 .u32 v, w; .reg .v2 .b16 h;
    mov.v4.u32 v, {1, 2, %t, 4}; mov.v4.u32 w, %ntid; mov.v4.u32 {%r1, _, %r2, %r3}, v;
    mov.b32 h, 0x70005; cvt.u32.u16 %r4, h.y;
    add.u32 %r0, v.g, w.x; add.u32 %r0, %r0, %r2; add.u32 %r0, %r0, %r4;"""
    assert run(body, 3) == [2 + 3 + t + 7 for t in range(3)]


def test_array_elements_as_operands():
    top = ".global .u32 table[2][3] = {{10, 11, 12}, {13}}; .const .u16 small[] = {1, 2, 3};"
    body = """ld.global.u32 %r1, table[1]; ld.u32 %r2, table[%t + 1]; mov.u64 %rd1, table[3];
    ld.global.u32 %r3, [%rd1]; ld.const.u16 %r4, small[%t];
    add.u32 %r0, %r1, %r2; add.u32 %r0, %r0, %r3; add.u32 %r0, %r0, %r4;"""
    assert run(body, 3, top=top) == [11 + 11 + 13 + 1, 11 + 12 + 13 + 2, 11 + 13 + 13 + 3]


@LENIENT
def test_initialisers():
    top = """.global .s8 a[4] = {-1, 2}; .global .f64 b[][2] = {{0.5, 0f3F800000}, {2}};
    .global .v2 .u16 c[2] = {{1, 2}, {3, 4}}; .const .f32 d = 1 + 0.5, e = 3; .global .b32 z[3];
    .global .u8 masked[3] = {0xFF(1000 + 546), 0xFF00(131187 + 256), 0xFF(generic(z) + 5)};
    .global .u64 ring = generic(ring) + 8;"""
    module = ptxlab.load(text("", top=top))
    assert module.get_global("a", np.int8).tolist() == [-1, 2, 0, 0]
    assert module.get_global("b", np.float64).tolist() == [0.5, 1, 2, 0]
    assert module.get_global("c", np.uint16).tolist() == [1, 2, 3, 4]
    assert (module.get_global("d", np.float32), module.get_global("e", np.float32)) == (1.5, 3)
    assert module.get_global("masked").tolist() == [1546 % 256, 1, (module.get_global("z").ctypes.data + 5) % 256]
    ring = module.get_global("ring", np.uint64)
    assert ring[0] == ring.ctypes.data + 8


def test_variables_keep_their_values_between_launches_but_not_between_modules():
    source = text("atom.global.add.u32 %r0, [count], 1;", top=".global .u32 count = 5;")
    module, out = ptxlab.load(source), np.zeros(1, np.uint32)
    for expected in (5, 6):
        module.get_function("k")(1, 1, (out,))
        assert out[0] == expected
    module.get_global("count", np.uint32)[0] = 40
    module.get_function("k")(1, 1, (out,))
    assert out[0] == 40
    assert ptxlab.load(source).get_global("count", np.uint32)[0] == 5


def test_geometry_registers():
    names = [f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
    names += ["%laneid", "%warpid", "%lanemask_lt", "%lanemask_ge", "%lanemask_eq", "%dynamic_smem_size"]
    body = "atom.global.add.u32 %r1, [%out], 1; mad.wide.u32 %rd1, %r1, 128, %out;"
    body += "".join(f"mov.u32 %r2, {name}; st.global.u32 [%rd1 + {128 + 4 * i}], %r2;" for i, name in enumerate(names))
    out, grid, block = np.zeros((1 + 12 * 105, 32), np.uint32), (2, 3, 2), (5, 7, 3)
    ptxlab.load(text(body + "ret;")).get_function("k")(grid, block, (out,), shared_mem=48)
    expected = []
    for ctaid in np.ndindex(grid):
        for index, (z, y, x) in enumerate(np.ndindex(block[::-1])):
            bit = 1 << index % 32
            expected.append([x, y, z, *block, *ctaid, *grid, index % 32, index // 32, bit - 1, 2**32 - bit, bit, 48])
    assert sorted(out[1:, : len(names)].tolist()) == sorted(expected)


def test_the_clock_advances():
    body = """mov.u64 %rd1, %clock64; L: mov.u64 %rd2, %clock64; sub.s64 %rd2, %rd2, %rd1;
    setp.lt.s64 %p1, %rd2, 1000000; @%p1 bra L; mov.u32 %r0, 1;"""
    assert run(body, 1) == [1]


def test_numbered_variables_of_a_module():
    body = "st.global.u32 [x2], 4; st.global.u32 [x0], 5; ld.global.u32 %r0, [x2];"
    assert run(body, 1, top=".global .u32 x<3>;") == [4]
    with pytest.raises(ptxlab.UnsupportedError, match="numbered variables"):
        run("", top=".global .u32 x<2000000000>;")
