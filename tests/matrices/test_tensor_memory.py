"""`tcgen05`, with sums that are exact. Tensor memory is filled and read whole, a lane for each thread."""

import numpy as np
import pytest

import ptxlab
from matrices import harness
from matrices.harness import DTYPES, GROUP, LANES, SHARED_BYTES, THREAD, bits_of, codes, in_shared, packed, small

COLUMNS = 128
A, METADATA, SCALE_A, SCALE_B = 96, 104, 108, 112
"""Columns, after those of D."""
CODES = {"f16": 0, "bf16": 1, "tf32": 2, "u8": 0, "s8": 1, "e4m3": 0, "e5m2": 1, "e2m3": 3, "e3m2": 4, "e2m1": 5}
HERE = f"all + {SHARED_BYTES}"


def run(issued="", before=None, image=None, blocks=1, by_warps="", waits=True, frees=True):
    """Thread 0 of the first block runs `issued`. Returns [block, lane, column]; x is the address of a warp's lanes."""
    group = f"cta_group::{blocks}"
    before = np.zeros((blocks, 128, COLUMNS), np.uint32) if before is None else before
    meet = "tcgen05.fence::before_thread_sync; barrier.cluster.arrive; barrier.cluster.wait;"
    body = f"""setp.lt.u32 q, tid_x, 32; setp.eq.u32 p, tid_x, 0; @p mbarrier.init.shared.b64 [{HERE}], 1;
        @q tcgen05.alloc.{group}.sync.aligned.shared::cta.b32 [{HERE} + 8], {COLUMNS}; bar.sync 0;
        ld.shared.u32 w, [{HERE} + 8]; and.b32 x, tid_x, 96; mad.lo.u32 x, x, 65536, w;
        tcgen05.st.sync.aligned.32x32b.x{COLUMNS}.b32 [x], {{m}}; tcgen05.wait::st.sync.aligned;
        {by_warps} fence.proxy.async; {meet}
        setp.ne.u32 p, t, 0; @p bra WAIT;
        {issued}
        tcgen05.commit.{group}.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [{HERE}], {2 * blocks - 1};
        WAIT: {f"mbarrier.try_wait.parity.shared.b64 p, [{HERE}], 0; @!p bra WAIT;" * waits}
        tcgen05.ld.sync.aligned.32x32b.x{COLUMNS}.b32 {{d}}, [x]; tcgen05.wait::ld.sync.aligned;
        END: mbarrier.try_wait.parity.shared.b64 p, [{HERE}], 0; @!p bra END; {meet}
        {f"@q tcgen05.dealloc.{group}.sync.aligned.b32 w, {COLUMNS};" * frees}"""
    image = np.zeros((blocks, SHARED_BYTES), np.uint8) if image is None else image
    return harness.run(body, {"m": before}, COLUMNS, "sm_100a", image=image, directives=f".reqnctapercluster {blocks}")


def padded(values, type, bits):
    """Sixteen narrow elements lie packed at the start of 16 bytes."""
    width = {"e2m1": 4, "e3m2": 6, "e2m3": 6}.get(type, bits)
    if width == bits:
        return codes(values, type)
    data = packed(codes(values, type).reshape(len(values), -1, 16), width).view(np.uint8)
    return np.pad(data, ((0, 0), (0, 0), (0, 16 - 2 * width))).reshape(len(values), -1)


def check(
    kind, types, m=128, n=48, blocks=1, modifiers="", span=128, atom=16, transposes=0, in_memory=False, scales=None
):
    """`scales` is their type and their number."""
    rng, (*types, sum), is_sparse = np.random.default_rng(0), types.split(), ".sp" in modifiers
    bits = 8 if "f8f6f4" in kind else bits_of(types[0])
    k, rows = 256 // bits << is_sparse, m // blocks
    a, b, c = small(rng, types[0], m, k), small(rng, types[1], n, k), small(rng, sum, m, n)
    kept, nibbles = harness.thin_out(rng, a, bits) if is_sparse else (a, None)
    row, column = np.indices((m, n))
    folds = 128 // rows if ".ws" in modifiers or (blocks == 2 and not is_sparse) else 1
    lane = row % rows + column // (n // folds) * rows if rows * folds == 128 else row % 16 + row % rows // 16 * 32
    sums, lines = (row // rows, lane, column % (n // folds)), (row[:, 0] // rows, lane[:, 0])
    before = np.zeros((blocks, 128, COLUMNS), np.uint32)
    before[sums] = codes(c, sum)
    before[*lines, A : A + 8] = packed(codes(kept, types[0]) << np.uint64(2 * (types[0] == "e2m1" and bits == 8)), bits)
    sides = [
        [in_shared(part, bits, span, transposes, atom) for part in np.split(padded(matrix, type, bits), blocks)]
        for matrix, type in zip((kept, b), types, strict=True)
    ]
    left, right = (
        harness.descriptor(at * SHARED_BYTES // 2, *side[0][1:], span, atom) | 1 << 46 for at, side in enumerate(sides)
    )
    typed = [1 if bits == 4 else CODES[type] for type in types]
    descriptor = is_sparse << 2 | typed[0] << 7 | typed[1] << 10 | transposes * 3 << 15 | n >> 3 << 17 | m >> 4 << 24
    operands = ["[w]", f"[w + {A}]" if in_memory else left, right, *[f"[w + {METADATA}]"] * is_sparse]
    if is_sparse and bits < 16:
        before[*lines, METADATA : METADATA + 2] = packed(nibbles, 4)
    elif is_sparse:
        before[*lines, METADATA + 1] = packed(
            nibbles.reshape(-1, 2, 8, 2, 4).transpose(0, 3, 2, 1, 4).reshape(m, 8), 4
        )[:, 0]
        descriptor |= 1
    if scales:
        (type, count), rest = scales, [f"[w + {SCALE_A}]", f"[w + {SCALE_B}]"]
        left_scales, right_scales, byte = *(2.0 ** rng.integers(-2, 3, (size, 4)) for size in (m, 64)), 4 - count
        for first, each in (
            (SCALE_A, left_scales.reshape(blocks, 4, 32, 4)),
            (SCALE_B, right_scales.reshape(1, 2, 32, 4)),
        ):
            before[:, :, first : first + each.shape[1]] = np.tile(
                packed(codes(each, type), 8)[..., 0].swapaxes(1, 2), (1, 4, 1)
            )
        a, b = a * left_scales[:, byte:].repeat(k // count, 1), b * right_scales[:n, byte:].repeat(k // count, 1)
        descriptor |= byte << 4 | byte << 29 | (type == "ue8m0") << 23
    else:
        descriptor, rest = descriptor | ["f16", "f32", "s32"].index(sum) << 4, []
    suffix = f".block_scale.scale_vec::{count}X" if scales else ""
    listed = ", ".join(map(str, [*operands, descriptor, *rest, 1]))
    line = f"tcgen05.mma{modifiers}.cta_group::{blocks}.kind::{kind}{suffix} {listed};"
    image = np.stack([np.concatenate([one[0], other[0]]) for one, other in zip(*sides, strict=True)])
    result = run(line, before, image, blocks)[sums].astype(f"u{bits_of(sum) // 8}").view(DTYPES[sum])
    assert result.tolist() == (a @ b.T + c).tolist()


@pytest.mark.parametrize(("modifiers", "in_memory"), [("", False), (".sp", True)])
@pytest.mark.parametrize(
    ("kind", "types", "scales"),
    [
        ("f16", "f16 f16 f16", None),
        ("f16", "bf16 bf16 f32", None),
        ("tf32", "tf32 tf32 f32", None),
        ("i8", "s8 u8 s32", None),
        ("f8f6f4", "e2m1 e3m2 f32", None),
        ("f8f6f4", "e2m3 e5m2 f16", None),
        ("mxf8f6f4", "e4m3 e2m1 f32", ("ue8m0", 1)),
        ("mxf4", "e2m1 e2m1 f32", ("ue8m0", 2)),
        ("mxf4nvf4", "e2m1 e2m1 f32", ("ue4m3", 4)),
    ],
)
def test_kinds(kind, types, scales, modifiers, in_memory):
    check(kind, types, modifiers=modifiers, in_memory=in_memory, scales=scales)


@pytest.mark.parametrize(
    ("m", "n", "blocks", "modifiers"),
    [(64, 8, 1, ""), (256, 48, 2, ""), (128, 80, 2, ""), (128, 32, 2, ".sp"), (64, 128, 1, ".ws"), (32, 64, 1, ".ws")],
)
def test_shapes(m, n, blocks, modifiers):
    check("f16", "f16 f16 f32", m, n, blocks, modifiers)


@pytest.mark.parametrize(
    ("kind", "types", "span", "atom"),
    [("f16", "f16 f16 f32", 16, 16), ("i8", "s8 s8 s32", 64, 16), ("tf32", "tf32 tf32 f32", 128, 32)],
)
def test_transposes(kind, types, span, atom):
    check(kind, types, span=span, atom=atom, transposes=1)


ONES, PLAIN = np.ones((1, SHARED_BYTES // 2), np.float16), 1 << 46
OF_ONES = f"[w], {PLAIN}, {PLAIN}, {1 << 4 | 8 << 17 | 8 << 24}"
"""128 by 64 sums of 16."""


def test_disabled_lanes_and_a_scaled_accumulator():
    before = np.full((1, 128, COLUMNS), 8, np.float32).view(np.uint32)
    line = f"mov.b32 i, 0; mov.b32 v.x, 6; tcgen05.mma.cta_group::1.kind::f16 {OF_ONES}, {{{{i, v.x, i, i}}}}, 1, 2;"
    assert run(line, before, ONES).view(np.float32)[0, :, 0].tolist() == [
        8 if lane in (33, 34) else 18 for lane in range(128)
    ]


def test_zeroed_columns():
    """The manual's second example."""
    line = f"tcgen05.mma.ws.cta_group::1.kind::f16 {OF_ONES}, 0, {1 << 39 | 2 << 40 | 3 << 48};"
    assert run(line, image=ONES).view(np.float32)[0, 0, :21].tolist() == ([16] * 4 + [0] * 3) * 3


def test_a_product_is_not_there_before_its_wait():
    line = f"tcgen05.mma.cta_group::1.kind::f16 {OF_ONES}, 0;"
    assert [run(line, image=ONES, waits=waits).view(np.float32)[0, 0, 0] for waits in (False, True)] == [0, 16]


@pytest.mark.parametrize(
    ("shape", "count", "lanes", "columns"),
    [
        ("16x64b.x2", 2, lambda i: (THREAD & 1) * 8 + GROUP, lambda i: (THREAD >> 1) + 2 * i),
        ("16x128b.x2", 4, lambda i: GROUP + i % 2 * 8, lambda i: THREAD + i // 2 * 4),
        ("16x256b.x2", 8, lambda i: GROUP + i // 2 % 2 * 8, lambda i: 2 * THREAD + i % 2 + i // 4 * 8),
        ("16x32bx2.x2", 2, lambda i: LANES[:, None] % 16, lambda i: i + LANES[:, None] // 16 * 5),
    ],
)
def test_shapes_of_loads_and_stores(shape, count, lanes, columns):
    """From the upper 16 lanes of each warp to columns from 64 by the shape, and back to those from 96."""
    before, i = np.arange(128 * COLUMNS, dtype=np.uint32).reshape(1, 128, COLUMNS), np.arange(count)
    registers, offset = "{{" + ", ".join(f"d_{each}" for each in i) + "}}", ", 5" * ("x2.x" in shape)
    lines = f"""tcgen05.ld.sync.aligned.{shape}.b32 {registers}, [x + {16 << 16}]{offset};
        tcgen05.wait::ld.sync.aligned;
        tcgen05.st.sync.aligned.32x32b.x{count}.b32 [x + 64], {registers};
        tcgen05.st.sync.aligned.{shape}.b32 [x + 96]{offset}, {registers}; tcgen05.wait::st.sync.aligned;"""
    after, expected = run(before=before, by_warps=lines)[0, 32:64], before[0, 48 + lanes(i), columns(i)]
    assert after[:, 64 : 64 + count].tolist() == after[lanes(i), 96 + columns(i)].tolist() == expected.tolist()


def test_packing_of_halves():
    lines = """tcgen05.st.sync.aligned.32x32b.x1.unpack::16b.b32 [x + 2], {{m_0}}; tcgen05.wait::st.sync.aligned;
        tcgen05.ld.sync.aligned.32x32b.x1.pack::16b.b32 {{i}}, [x + 1];
        tcgen05.st.sync.aligned.32x32b.x1.b32 [x + 4], {{i}}; tcgen05.wait::st.sync.aligned;"""
    after = run(before=np.full((1, 128, COLUMNS), 0x12345678, np.uint32), by_warps=lines)
    assert after[0, 77, 2:5].tolist() == [0x5678, 0x1234, 0x56785678]


@pytest.mark.parametrize(
    ("shape", "rows"),
    [
        ("128x256b", lambda lane: lane),
        ("64x128b.warpx2::02_13", lambda lane: lane % 64),
        ("64x128b.warpx2::01_23", lambda lane: lane % 32 + lane // 64 * 32),
        ("32x128b.warpx4", lambda lane: lane % 32),
    ],
)
def test_copies_from_shared_memory(shape, rows):
    matrix, width = np.arange(128 * 8).reshape(128, 8), 8 if "256b" in shape else 4
    image, *offsets = in_shared(matrix, 32, 32, False)
    line = f"tcgen05.cp.cta_group::1.{shape} [w], {harness.descriptor(0, *offsets, 32) | PLAIN};"
    assert run(line, image=np.tile(image, 2))[0, :, :width].tolist() == matrix[rows(np.arange(128)), :width].tolist()


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"frees": False}, ptxlab.Trap, "128 columns of tensor memory still allocated"),
        (
            {"by_warps": "tcgen05.ld.sync.aligned.32x32b.x1.b32 {{i}}, [w];"},
            ptxlab.MemoryFault,
            "32 lanes of tensor memory from",
        ),
        (
            {"by_warps": "tcgen05.ld.sync.aligned.32x32b.x1.b32 {{i}}, [x + 128];"},
            ptxlab.MemoryFault,
            "128 to 128 .* not all allocated",
        ),
        (
            {"by_warps": "@q tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [all], 512;"},
            ptxlab.Deadlock,
            "to be freed",
        ),
        ({"issued": f"tcgen05.mma.cta_group::1.kind::tf32 {OF_ONES}, 0;"}, ptxlab.Trap, "do not suit .kind::tf32"),
        (
            {"issued": f"tcgen05.mma.cta_group::1.kind::f16 [w], 0, 0, {OF_ONES.split()[-1]}, 0;"},
            ptxlab.Trap,
            "no matrix descriptor",
        ),
        pytest.param(
            {"issued": f"tcgen05.mma.cta_group::2.kind::f16 {OF_ONES}, 0;"},
            ptxlab.Trap,
            "a pair of blocks",
            marks=pytest.mark.filterwarnings("ignore:.*uses both .cta_group:ptxlab.InvalidPtxWarning"),
        ),
    ],
)
def test_misuse(options, error, complaint):
    with pytest.raises(error, match=complaint) as raised:
        run(**options)
    assert "tcgen05" in raised.value.text
