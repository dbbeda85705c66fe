"""`wgmma`, with sums that are exact."""

import kernels
import numpy as np
import pytest

import ptxlab
from matrices import harness
from matrices.harness import SHARED_BYTES, bits_of, multiply_by_warpgroup, run, small


def check(types, n, is_sparse=False, **options):
    rng, bits = np.random.default_rng(0), bits_of(types[0])
    k = 256 // bits << is_sparse
    a, b, c = small(rng, types[0], 64, k), small(rng, types[1], k, n), small(rng, types[2], 64, n)
    kept = a
    if is_sparse:
        (kept, nibbles), selector = harness.thin_out(rng, a, bits), int(bits > 8)
        words = np.vstack([harness.metadata_words(each, bits, selector) for each in np.split(nibbles, 4)])
        options["metadata"] = words[None], selector
    opcode = f"wgmma.mma_async{'.sp' * is_sparse}.sync.aligned.m64n{n}k{k}.{types[2]}.{types[0]}.{types[1]}"
    result = multiply_by_warpgroup(opcode + ".and.popc" * (bits == 1), types, kept[None], b[None], c[None], **options)
    assert result[0].tolist() == (a @ b * (-1 if "signs" in options else 1) + c).tolist()


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("in_registers", [False, True])
@pytest.mark.parametrize("types", ["f16 f16 f16", "bf16 bf16 f32", "tf32 tf32 f32", "e4m3 e5m2 f32", "s8 u8 s32"])
def test_types(types, in_registers, is_sparse):
    check(types.split(), 24, is_sparse, in_registers=in_registers)


def test_single_bits():
    check(["b1", "b1", "s32"], 16)


@pytest.mark.parametrize("transposes", [(0, 0), (1, 0), (0, 1)])
@pytest.mark.parametrize("span", [16, 32, 64, 128])
def test_layouts(span, transposes):
    check(["f16", "f16", "f32"], 136, span=span, transposes=transposes, signs="1, -1")


ISSUE = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d}, 0, 0, 1, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;"
READ = "add.f32 x, d_0, 0f00000000;"


@pytest.mark.parametrize(
    ("steps", "products"),
    [
        (ISSUE + READ, 0),
        (2 * ISSUE + "wgmma.wait_group.sync.aligned 1;" + READ, 1),
        (2 * ISSUE + "wgmma.wait_group.sync.aligned 0;" + READ, 2),
        (ISSUE + "mov.b32 x, d_0;", 1),
        (ISSUE.replace("wgmma.commit_group.sync.aligned;", "") + READ, 1),
    ],
    ids=["no wait", "one of two", "both", "a copy that ptxas merges", "in no group, where ptxas adds a wait"],
)
def test_a_product_completes_when_it_is_waited_for(steps, products):
    body = "".join(f"mov.b32 d_{index}, zero_0;" for index in range(4)) + steps
    body += "wgmma.wait_group.sync.aligned 0; mov.b32 d_0, x;"
    ones = np.ones((1, SHARED_BYTES // 2), np.float16)
    result = run(body, {"zero": np.zeros((1, 128, 1), np.uint32)}, 4, "sm_90a", image=ones)
    assert (result.view(np.float32)[0, :, 0] == 16 * products).all()


def test_a_product_needs_a_whole_warpgroup():
    body = ".reg .b32 d<4>;" + ISSUE.format(d="{d0, d1, d2, d3}")
    with pytest.raises(ptxlab.Trap, match="whole warpgroup of 128 threads, but the block has 192"):
        kernels.run(body, 192, target="sm_90a", shared_mem=1024)


def test_one_warps_wait_covers_its_warpgroup():
    """As in CUTLASS, a single thread frees the operands."""
    body = f""".reg .b32 d<4>; .shared .align 1024 .b32 ones[1024];
    mov.u32 %r1, ones; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], 0x3c003c00; fence.proxy.async; bar.sync 0;
    mov.b32 d0, 0; {ISSUE.format(d="{d0, d1, d2, d3}")} wgmma.wait_group.sync.aligned 0;
    setp.lt.u32 %p1, %t, 32; @%p1 st.shared.u32 [%r1], 0; cvt.rzi.u32.f32 %r0, d0;"""
    assert kernels.run(body, 128, target="sm_90a") == [16] * 128
