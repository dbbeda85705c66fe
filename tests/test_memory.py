"""Loads, stores and atomics in every space."""

import numpy as np
import pytest
from kernels import kernel, run

import ptxlab

LANES = np.arange(32)
PATTERNS = {
    "consecutive": LANES,
    "uniform": LANES * 0 + 5,
    "rows": LANES % 16 + LANES // 16 * 40,
    "uniform rows": LANES // 8 * 3,
    "almost consecutive": np.where(LANES == 21, 63, LANES),
    "scattered": np.random.default_rng(0).permutation(64)[:32],
}
VECTORS = [(8, 1), (16, 1), (32, 1), (64, 1), (8, 4), (16, 2), (32, 2), (32, 4), (64, 2)]
ARRAYS = ", .param .u64 indices, .param .u64 data"
SETUP = """ld.param.u64 %rd1, [indices]; mad.wide.u32 %rd1, %t, 4, %rd1; ld.global.u32 %r1, [%rd1];
ld.param.u64 %rd2, [data]; setp.lt.u32 %p1, %r1, 64;"""


def vector(bits, count):
    names = ", ".join(f"v{index}" for index in range(count))
    return f".reg .b{bits} v<{count}>;", f"{f'.v{count}' * (count > 1)}.b{bits}", f"{{{names}}}"


def index_cases():
    for indices in PATTERNS.values():
        yield indices.astype(np.uint32)
        # An index of 64 or more turns its lane off.
        yield np.where(LANES % 3 == 1, 10**6, indices).astype(np.uint32)


@pytest.mark.parametrize(("bits", "count"), [*VECTORS, (32, 8), (64, 4), (128, 1)])
@pytest.mark.parametrize("space", [".global", ""])
def test_gathers_and_scatters(bits, count, space):
    size, (declaration, suffix, values) = bits * count // 8, vector(bits, count)
    setup = f"{declaration} {SETUP} mad.wide.u32 %rd2, %r1, {size}, %rd2; mad.wide.u32 %rd3, %t, {size}, %out;"
    copy = "@%p1 ld{space}{suffix} {values}, [{0}]; @%p1 st{space}{suffix} [{1}], {values}; ret;"
    gather, scatter = (
        kernel(
            setup + copy.format(*ends, space=space, suffix=suffix, values=values), parameters=ARRAYS, target="sm_100"
        )
        for ends in (("%rd2", "%rd3"), ("%rd3", "%rd2"))
    )
    for indices in index_cases():
        data, out = (
            np.random.default_rng(size).integers(256, size=(64, size), dtype=np.uint8),
            np.zeros((32, size), "u1"),
        )
        active = indices < 64
        gather(1, 32, (out, indices, data))
        assert np.array_equal(out[active], data[indices[active]]) and not out[~active].any()
        back, expected = np.zeros_like(data), np.zeros_like(data)
        expected[indices[active]] = out[active]
        scatter(1, 32, (out, indices, back))
        assert np.array_equal(back, expected)


@pytest.mark.parametrize(("bits", "count"), VECTORS)
@pytest.mark.parametrize(
    ("space", "is_generic"), [("shared", False), ("local", False), ("shared", True), ("local", True)]
)
def test_a_table_copied_to_shared_or_local_memory(bits, count, space, is_generic):
    size, (declaration, suffix, values) = bits * count // 8, vector(bits, count)
    base = f"cvta.{space}.u64 %rd4, table;" if is_generic else "mov.u64 %rd4, table;"
    access = f"{'' if is_generic else '.' + space}{suffix}"
    body = f"""{declaration} .{space} .align 16 .b8 table[{64 * size}]; {SETUP} {base} mov.u32 %r2, 0;
    FILL: add.u32 %r3, %r2, %t; and.b32 %r3, %r3, 63; mad.wide.u32 %rd5, %r3, {size}, %rd2;
    ld.global{suffix} {values}, [%rd5]; mad.wide.u32 %rd5, %r3, {size}, %rd4; st{access} [%rd5], {values};
    add.u32 %r2, %r2, 1; setp.lt.u32 %p2, %r2, 64; @%p2 bra FILL;
    mad.wide.u32 %rd5, %r1, {size}, %rd4; mad.wide.u32 %rd3, %t, {size}, %out;
    @%p1 ld{access} {values}, [%rd5]; @%p1 st.global{suffix} [%rd3], {values}; ret;"""
    gather = kernel(body, parameters=ARRAYS)
    for indices in index_cases():
        data, out = (
            np.random.default_rng(size).integers(256, size=(64, size), dtype=np.uint8),
            np.zeros((32, size), "u1"),
        )
        gather(1, 32, (out, indices, data))
        assert np.array_equal(out[indices < 64], data[indices[indices < 64]])


@pytest.mark.parametrize(("type", "expected"), [("s8", -2), ("u8", 0xFE), ("b16", 0x80FE), ("s16", 0x80FE - 2**16)])
def test_narrow_loads_extend_by_their_type(type, expected):
    top = ".const .align 2 .b8 c[2] = {0xFE, 0x80};"
    assert run(f"ld.const.{type} %r0, [c];", 1, top=top) == [expected % 2**32]


def test_a_load_may_overwrite_its_own_address():
    body = """.shared .u32 s[32]; xor.b32 %r1, %t, 3; st.shared.u32 s[%t], %r1;
    mov.u32 %r0, s[%r1]; ld.shared.u32 %r0, [%r0];"""
    assert run(body) == LANES.tolist()


def test_sinks_are_not_stored():
    out = np.full(8, 7, np.uint32)
    kernel("st.global.v8.u32 [%out], {1, _, 3, _, _, 6, _, 8}; ret;", target="sm_100")(1, 1, (out,))
    assert out.tolist() == [1, 7, 3, 7, 7, 6, 7, 8]


def test_parameters_by_register_and_generic_address():
    body = """mov.u64 %rd1, s; mad.wide.u32 %rd1, %t, 4, %rd1; ld.param.u32 %r1, [%rd1];
    cvta.param.u64 %rd2, %rd1; ld.u32 %r2, [%rd2]; isspacep.param %p1, %rd2; isspacep.global %p2, %rd2;
    isspacep.const %p3, %rd2; add.u32 %r0, %r1, %r2; @%p1 add.u32 %r0, %r0, 100;
    @%p2 add.u32 %r0, %r0, 1000; @%p3 trap;"""
    result = run(body, 3, parameters=", .param .u8 pad, .param .align 4 .b8 s[12]", args=[1, np.array([4, 5, 6], "u4")])
    assert result == [1108, 1110, 1112]


def test_shared_variables_of_called_functions_do_not_overlap_the_kernels():
    top = """.shared .u32 both; .extern .shared .align 16 .b8 dynamic[];
    .func f { .shared .u32 own; st.shared.u32 [own], 1; st.shared.u32 [dynamic], 2; red.shared.add.u32 [both], 10; }"""
    body = """.shared .u32 mine; st.shared.u32 [mine], 100; st.shared.u32 [both], 1000; call f;
    ld.shared.u32 %r1, [mine]; ld.shared.u32 %r2, [both]; ld.shared.u32 %r3, [dynamic];
    add.u32 %r0, %r1, %r2; add.u32 %r0, %r0, %r3;"""
    assert run(body, 1, top=top, shared_mem=4) == [1112]


UPDATES = {
    "add": lambda old, b: old + b,
    "min": min,
    "max": max,
    "and": lambda old, b: old & b,
    "or": lambda old, b: old | b,
    "xor": lambda old, b: old ^ b,
    "exch": lambda old, b: b,
    "inc": lambda old, b: 0 if old >= b else old + 1,
    "dec": lambda old, b: b if old == 0 or old > b else old - 1,
}
INTEGER_ATOMICS = (
    "add.u32 add.s32 add.u64 inc.u32 dec.u32 min.u32 min.s32 min.u64 max.s32 max.s64 and.b32 or.b64 xor.b32"
)


def atomic(form, space, olds, operands):
    """Each row of `olds` is updated by a thread of its own. Gives what it read, and what it left."""
    size = olds[0].nbytes
    count = next((int(word[1]) for word in form.split(".") if word in ("v2", "v4", "v8")), 1)
    declaration, suffix, values = vector(size * 8 // count, count)
    sources = [values.replace("v", name) for name in "bc"[: len(operands)]]
    loads = "".join(
        f"{declaration.replace('v', source[1])} ld.param.u64 %rd1, [{source[1]}]; add.u64 %rd1, %rd1, %rd2;"
        f"ld.global{suffix} {source}, [%rd1];"
        for source in sources
    )
    updated = f"{values}, [%rd5], {', '.join(sources)}"
    updated = updated if count > 1 else updated.replace("{", "").replace("}", "")
    cell = "mov.u64 %rd4, %rd3;" if "shared" not in space else "cvta.shared.u64 %rd4, s; add.u64 %rd4, %rd4, %rd2;"
    body = f""".shared .align 16 .b8 s[4096]; {declaration} mul.wide.u32 %rd2, %t, {size}; {loads}
    add.u64 %rd3, %out, %rd2; {cell} ld.global{suffix} {values}, [%rd3]; st{suffix} [%rd4], {values};
    {"cvta.to.shared.u64 %rd5, %rd4;" if space == "shared" else "mov.u64 %rd5, %rd4;"}
    atom{"" if "generic" in space else "." + space}.{form} {updated};
    st.global{suffix} [%rd1], {values}; ld{suffix} {values}, [%rd4]; st.global{suffix} [%rd3], {values}; ret;"""
    left, operands = olds.copy(), [operand.copy() for operand in operands]
    parameters = "".join(f", .param .u64 {source[1]}" for source in sources)
    kernel(body, parameters=parameters, version="9.4")(1, len(olds), (left, *operands))
    assert operands[-1].tobytes() == olds.tobytes()
    return left


@pytest.mark.parametrize("form", [*INTEGER_ATOMICS.split(), "exch.b64"])
@pytest.mark.parametrize("space", ["global", "shared", "generic shared"])
def test_integer_atomics(form, space):
    operation, type = form.split(".")
    dtype = np.dtype(f"{'i' if type[0] == 's' else 'u'}{int(type[1:]) // 8}")
    edges = np.array([0, 1, 2, -1, -2, 2 ** (8 * dtype.itemsize - 1) - 1, -(2 ** (8 * dtype.itemsize - 1))]).astype(
        dtype
    )
    olds, operands = np.repeat(edges, 7), np.tile(edges, 7)
    expected = [
        UPDATES[operation](int(old), int(b)) % 2 ** (8 * dtype.itemsize) for old, b in zip(olds, operands, strict=True)
    ]
    assert atomic(form, space, olds, [operands]).view(f"u{dtype.itemsize}").tolist() == expected


@pytest.mark.parametrize("bits", [16, 32, 64, 128])
@pytest.mark.parametrize("space", ["global", "shared"])
def test_compare_and_swap_looks_at_every_byte(bits, space):
    olds, new = np.random.default_rng(bits).integers(256, size=(2, 40, bits // 8), dtype=np.uint8)
    expected = olds.copy()
    expected[np.arange(20), np.arange(20) % (bits // 8)] ^= 1
    assert np.array_equal(atomic(f"cas.b{bits}", space, olds, [expected, new]), np.concatenate([olds[:20], new[20:]]))


@pytest.mark.parametrize(
    ("form", "dtype", "width"),
    [
        ("add.f32", np.float32, 1),
        ("add.f64", np.float64, 1),
        ("add.v4.f32", np.float32, 4),
        ("add.noftz.f16", np.float16, 1),
        ("add.noftz.f16x2", np.float16, 2),
        ("min.noftz.v4.f16", np.float16, 4),
        ("max.noftz.v2.f16x2", np.float16, 4),
    ],
)
def test_float_atomics(form, dtype, width):
    olds, operands = np.random.default_rng(2).normal(size=(2, 50, width)).astype(dtype)
    expected = {"add": np.add, "min": np.minimum, "max": np.maximum}[form[:3]](olds, operands)
    assert np.array_equal(atomic(form, "global", olds, [operands]), expected)


@pytest.mark.parametrize(
    ("form", "space", "expected"),
    [
        ("add", "global", 0),
        ("add", "generic", 0),
        ("add", "shared", 3),
        ("add", "generic shared", 3),
        ("add.noftz", "global", 3),
    ],
)
def test_only_global_f32_atomics_flush_subnormals(form, space, expected):
    assert atomic(f"{form}.f32", space, np.array([1], "u4"), [np.array([2], "u4")]) == expected


@pytest.mark.parametrize("space", ["global", "generic", "shared", "generic shared"])
def test_the_nan_of_an_f64_atomic_depends_on_the_space(space):
    """As an H200 gives them in the two named spaces."""
    infinity, invalid = 0x7FF << 52, 0xFFF8 << 48
    quiet, signalling, quieted = 0x7FFFFFFF_FFFFFFFE, 0xFFF00000_00000001, 0xFFF80000_00000001
    olds, operands, in_global, in_shared = np.array(
        [
            (signalling, 0, signalling, quieted),
            (0, signalling, signalling, quieted),
            (signalling, quiet, quiet, quieted),
            (quiet, signalling, signalling, quiet),
            (infinity, infinity | 1 << 63, invalid, invalid),
            (1, 2, 3, 3),
        ],
        "u8",
    ).T
    assert np.array_equal(atomic("add.f64", space, olds, [operands]), in_shared if "shared" in space else in_global)


def test_lanes_update_one_word_in_turn():
    assert sorted(run("atom.shared.inc.u32 %r0, [n], 1000;", 100, top=".shared .u32 n;")) == list(range(100))


def test_hints_touch_nothing():
    body = """createpolicy.fractional.L2::evict_last.b64 %rd1, 0.5; prefetch.global.L2 [%out + 4096]; pmevent 1;
    st.global.L2::cache_hint.u32 [%mine], 3, %rd1; membar.gl; fence.acq_rel.cta;
    ld.global.L1::no_allocate.L2::cache_hint.L2::128B.u32 %r0, [%mine], %rd1; add.u32 %r0, %r0, 1;"""
    assert run(body, 1) == [4]


def test_an_array_that_was_passed_before_is_not_reachable_now():
    launch = kernel("ld.param.u64 %rd1, [p]; ld.global.u32 %r0, [%rd1];", parameters=", .param .u64 p")
    out, data = np.zeros(1, "u4"), np.array([8], "u4")
    launch(1, 1, (out, data))
    with pytest.raises(ptxlab.MemoryFault):
        launch(1, 1, (out, data.ctypes.data))
    launch(1, 1, (out, data.ctypes.data), reachable=[data])
    assert out[0] == 8


@pytest.mark.parametrize("space", ["global", "shared", "const"])
@pytest.mark.parametrize(("mask", "is_in_bounds"), [("4095", True), ("0xf0f", True), ("0x1fff", False), (None, False)])
def test_only_the_used_bytes_of_a_widened_load_must_be_in_bounds(space, mask, is_in_bounds):
    top = f".{space} .align 16 .u32 three[3]{' = {1, 2, 3}' * (space != 'shared')};"
    body = "st.shared.u32 [three + 8], 3;" * (space == "shared") + f'.pragma "used_bytes_mask {mask}";' * bool(mask)
    body += f"ld.{space}.v4.u32 {{%r1, %r2, %r0, %r3}}, [three];"
    if is_in_bounds:
        assert run(body, top=top) == [3] * 32
        body += f"ld.{space}.v4.u32 {{%r1, %r2, %r0, %r3}}, [three];"
    with pytest.raises(ptxlab.MemoryFault, match="16-byte"):
        run(body, top=top)
