"""Layouts of `mma`, `wmma` and the instructions that move matrices, with sums that are exact."""

import itertools
import re

import numpy as np
import pytest
from forms import ALL_DEFINITIONS, sample
from kernels import assert_points_at, kernel

import ptxlab
from matrices import harness
from matrices.harness import DTYPES, GROUP, LANES, THREAD, bits_of, codes, multiply, packed, run, small


def forms_of(name, count):
    chosen = (each for each in ALL_DEFINITIONS if name in each.names and not each.withdrawn)
    return [form for definition in chosen for form in sample(definition, count)]


def shape_of(form):
    return [*map(int, re.search(r"m(\d+)n(\d+)k(\d+)", str(form)).groups())]


def product_of(form, a, b):
    return a @ b if "xor" not in form else a @ (1 - b) + (1 - a) @ b


@pytest.mark.parametrize("form", [each for each in forms_of("mma", 2) if not each.satisfies("m8n8k4 f16")], ids=str)
def test_mma(form):
    rng, (m, n, k), (sum, *types) = np.random.default_rng(0), shape_of(form), [type.name for type in form.types]
    bits = 8 if form.pick("kind::f8f6f4|kind::mxf8f6f4") else bits_of(types[0])
    a, b, c = small(rng, types[0], m, k), small(rng, types[1], k, n), small(rng, sum, m, n)
    kept, rest, extras = a.copy(), "", {}
    if form.pick("sp|sp::ordered_metadata"):
        (kept, nibbles), selector = harness.thin_out(rng, a, bits), int(form.parameters[5].values[-1])
        rest, extras["e"] = f", e_0, {selector}", harness.metadata_words(nibbles, bits, selector)[None]
    given = b
    if "block_scale" in form:
        count = 4 if "scale_vec::4X" in form else 1 if bits == 8 else 2
        scales, byte = 2.0 ** rng.integers(-2, 3, (2, 32, 4)), 4 - count
        extras["s"] = packed(codes(scales, types[3]), 8).transpose(2, 1, 0)
        rest += f", s_0, {{{{{byte}, 1}}}}, s_1, {{{{{byte}, 3}}}}"
        a = a * scales[0, [row % 8 * 4 + 2 + row // 8 for row in range(16)], byte:].repeat(k // count, 1)
        b = b * scales[1, 3::4, byte:].repeat(k // count, 1).T
    target = (*form.floor.only, "sm_90")[0]
    result = multiply(form, (*types[:2], sum), kept[None], given[None], c[None], target, None, bits, rest, **extras)
    assert result[0].tolist() == (product_of(form, a, b) + c).tolist()


@pytest.mark.parametrize("layouts", ["row.col", "col.row"])
@pytest.mark.parametrize("sum", ["f16", "f32"])
def test_four_products_at_once(layouts, sum):
    rng, lane, i, j = np.random.default_rng(0), LANES[:, None], np.arange(4), np.arange(8)
    a, b, c = (small(rng, "f16", 4, 8, size) for size in (4, 4, 8))
    which, high = lane >> 2 & 3, lane // 16 * 4
    factor = (which, THREAD + high, i) if layouts == "row.col" else (which, i + high, THREAD)
    sums = (which, THREAD + high, j) if sum == "f16" else (which, (lane & 1) + (j & 2) + high, (j & 5) + (lane & 2))
    inputs = {"a": codes(a, "f16")[factor], "b": codes(b, "f16")[factor], "c": codes(c, sum)[sums]}
    inputs = {name: packed(each, bits_of(sum) if name == "c" else 16)[None] for name, each in inputs.items()}
    body = f"mma.sync.aligned.m8n8k4.{layouts}.{sum}.f16.f16.{sum} {{d}}, {{a}}, {{b}}, {{c}};"
    result = run(body, inputs, inputs["c"].shape[2], "sm_70")[0].view(DTYPES[sum])
    assert result.tolist() == (a @ b.swapaxes(1, 2) + c)[sums].tolist()


@pytest.mark.parametrize(("modifier", "expected"), [("", -(2**31) + 15), (".satfinite", 2**31 - 1)])
def test_integer_overflow(modifier, expected):
    operands = np.ones((1, 8, 16)), np.ones((1, 16, 8)), np.full((1, 8, 8), 2**31 - 1)
    opcode = f"mma.sync.aligned.m8n8k16.row.col{modifier}.s32.s8.s8.s32"
    assert (multiply(opcode, ("s8", "s8", "s32"), *operands, "sm_80") == expected).all()


def test_doubles_round_at_each_step():
    a, b, c = np.full((1, 8, 4), 2.0**-60), np.ones((1, 4, 8)), np.ones((1, 8, 8))
    assert (
        multiply("mma.sync.aligned.m8n8k4.row.col.rp.f64.f64.f64.f64", ["f64"] * 3, a, b, c, "sm_80") == 1 + 2.0**-50
    ).all()


@pytest.mark.parametrize("form", [each for each in forms_of("wmma", 2) if "mma" in each], ids=str)
def test_wmma(form):
    rng, (m, n, k), names = np.random.default_rng(0), shape_of(form), [type.name for type in form.types]
    types = dict(zip("dabc", names if len(names) == 4 else [names[0], "f16", "f16", names[1]], strict=True))
    layouts = dict(zip("abcd", [*(word for word in form.words if word in ("row", "col")), "col", "row"], strict=True))
    matrices = {
        name: small(rng, types[name], *shape) for name, shape in zip("abc", ((m, k), (k, n), (m, n)), strict=True)
    }
    matrices["d"], lines, arrays = np.zeros((m, n)), {}, []
    for name, parameter in zip("dabc", form.parameters, strict=True):
        stored = matrices[name].T if layouts[name] == "col" else matrices[name]
        arrays.append(
            packed(codes(np.pad(stored, ((0, 0), (0, 256 - stored.shape[1]))), types[name]), bits_of(types[name]))
        )
        registers = "{" + ", ".join(f"{name}{index}" for index in range(parameter.length)) + "}"
        access = f"{name}.sync.aligned.{layouts[name]}.m{m}n{n}k{k}.global.{types[name]}"
        operands = f"store.{access} [%rd0], {registers}" if name == "d" else f"load.{access} {registers}, [%rd0]"
        lines[name] = registers, f"ld.param.u64 %rd0, [p{name}]; wmma.{operands}, 256;"
    body = "".join(f".reg .b{max(32, bits_of(types[name]))} {name}<8>;" for name in "dabc")
    body += (
        "".join(lines[name][1] for name in "abc")
        + f"{form} {', '.join(lines[name][0] for name in 'dabc')}; {lines['d'][1]}"
    )
    kernel(body, parameters="".join(f", .param .u64 p{name}" for name in "dabc"))(
        1, 32, (np.zeros(32, np.uint32), *arrays)
    )
    expected = product_of(form, matrices["a"], matrices["b"]) + matrices["c"]
    assert arrays[0].view(DTYPES[types["d"]]).tolist() == np.pad(expected, ((0, 0), (0, 256 - n))).tolist()


def shuffled_rows():
    """Shared memory, each lane's row in it, and the bytes of those."""
    rng = np.random.default_rng(0)
    image, order = rng.integers(0, 256, (1, harness.SHARED_BYTES), np.uint8), rng.permutation(100)[:32]
    return image, {"row": (16 * order).astype(np.uint32).reshape(1, 32, 1)}, image.reshape(-1, 16)[order]


@pytest.mark.parametrize(("count", "trans"), [*itertools.product((1, 2, 4), ("", ".trans"))])
def test_loads_and_stores_of_halves(count, trans):
    image, inputs, rows = shuffled_rows()
    matrices = rows.view(np.uint16).reshape(4, 8, 8)[:count]
    expected = np.ascontiguousarray(matrices.swapaxes(1, 2) if trans else matrices).view(np.uint32).reshape(count, 32).T
    syntax = f"sync.aligned.m8n8.x{count}{trans}.shared.b16"
    assert (
        run(f"ldmatrix.{syntax} {{d}}, [row_0];", inputs, count, "sm_90", image=image)[0].tolist() == expected.tolist()
    )
    body = f"stmatrix.{syntax} [row_0], {{r}}; ld.shared.v4.b32 {{d}}, [row_0];"
    stored = run(body, inputs | {"r": expected[None]}, 4, "sm_90", image=0 * image)[0].view(np.uint8)
    assert stored.tolist() == (rows * (LANES[:, None] < 8 * count)).tolist()


@pytest.mark.parametrize("bits", [4, 6])
def test_loads_of_packed_elements(bits):
    image, inputs, rows = shuffled_rows()
    digits = np.unpackbits(rows, 1, bitorder="little")[:, : 16 * bits].reshape(32, 16, bits)
    elements, format = np.packbits(digits, 2, bitorder="little")[..., 0], f"b8x16.b{bits}x16_p{128 - 16 * bits}"
    plain = run(f"ldmatrix.sync.aligned.m8n16.x4.shared.{format} {{d}}, [row_0];", inputs, 4, "sm_100a", image=image)
    assert plain[0].T.tolist() == elements.view(np.uint32).reshape(4, 32).tolist()
    turned = run(
        f"ldmatrix.sync.aligned.m16n16.x1.trans.shared.{format} {{d}}, [row_0];", inputs, 2, "sm_100a", image=image
    )
    i = np.arange(8)
    assert turned[0].view(np.uint8).tolist() == elements[4 * THREAD + i % 4, GROUP + i // 4 * 8].tolist()


def test_a_transpose_in_registers():
    matrix = np.arange(64, dtype=np.uint16).reshape(8, 8)
    result = run(
        "movmatrix.sync.aligned.m8n8.trans.b16 d_0, a_0;", {"a": matrix.view(np.uint32).reshape(1, 32, 1)}, 1, "sm_75"
    )
    assert result.view(np.uint16).reshape(8, 8).tolist() == matrix.T.tolist()


MOVE = "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %t;"


def test_lanes_that_come_late_are_waited_for():
    body = f""".shared .u32 flag; setp.lt.u32 %p0, %t, 16; st.shared.u32 [flag], 0; bar.warp.sync -1; @%p0 bra SET;
        SPIN: ld.volatile.shared.u32 %r1, [flag]; setp.eq.u32 %p1, %r1, 0; @%p1 bra SPIN; bra BOTH;
        SET: st.volatile.shared.u32 [flag], 1;
        BOTH: {MOVE}"""
    kernel(body)(1, 32, (out := np.zeros(32, np.uint32),))
    assert (
        out.view(np.uint16).reshape(8, 8).T.tolist() == LANES.astype(np.uint32).view(np.uint16).reshape(8, 8).tolist()
    )


@pytest.mark.parametrize(
    ("before", "threads", "error", "complaint"),
    [
        ("", 16, ptxlab.Trap, "all 32 lanes of its warp, which has only 0x0000ffff"),
        ("setp.lt.u32 %p0, %t, 8; @%p0 bar.warp.sync -1;\n", 32, ptxlab.Deadlock, "for lanes 0x000000ff"),
    ],
)
def test_lanes_that_never_come(before, threads, error, complaint):
    with pytest.raises(error, match=complaint) as raised:
        kernel(before + MOVE)(1, threads, (np.zeros(32, np.uint32),))
    assert_points_at(raised.value, "movmatrix" if not before else ";")


def test_a_row_outside_shared_memory():
    body = """.shared .align 16 .b8 rows[112];
        mov.u32 %r1, rows; mad.lo.u32 %r1, %t, 16, %r1;\nldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];"""
    with pytest.raises(ptxlab.MemoryFault, match="0 bytes past the end of 'rows'") as raised:
        kernel(body)(1, 32, (np.zeros(32, np.uint32),))
    assert raised.value.thread == (7, 0, 0)
