"""Small blocks share a warp, and nothing shows it."""

import math

import numpy as np
import pytest
from kernels import GEOMETRY, kernel, run, warps_of

import ptxlab

_IDS = f"""{GEOMETRY} mad.lo.u32 %r1, ctaid_z, nctaid_y, ctaid_y; mad.lo.u32 %r1, %r1, nctaid_x, ctaid_x;
mad.lo.u32 %r1, %r1, ntid_y, tid_y; mad.lo.u32 %r1, %r1, ntid_x, tid_x; mad.wide.u32 %mine, %r1, 4, %out;
ld.global.u32 %r0, [%mine]; add.u32 %r0, %r0, %r1;"""


@pytest.mark.parametrize("tier", [1, 2])
@pytest.mark.parametrize("block", [(1, 1), (3, 1), (2, 3), (16, 1), (17, 1)])
@pytest.mark.parametrize("grid", [(1, 1, 1), (101, 1, 1), (2, 3, 4), (37, 2, 1), (1, 7, 5)])
def test_each_thread_runs_once(grid, block, tier):
    out = np.ones(math.prod(grid) * math.prod(block), np.uint32)
    kernel(_IDS, device={"tier": tier})(grid, block, (out,))
    assert out.tolist() == [*range(1, len(out) + 1)]


def test_they_do_share_a_warp():
    assert warps_of(_IDS, (4, 4, 1), (2, 1, 1)) == 1


def test_a_fault_names_its_own_block_and_thread():
    with pytest.raises(ptxlab.MemoryFault) as caught:
        kernel(_IDS)((2, 2, 2), (2, 2), (np.zeros(4 * 5 + 3, np.uint32),))
    assert (caught.value.block, caught.value.thread) == ((1, 0, 1), (1, 1, 0))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mov.u32 %r0, %laneid;", [0, 1] * 4),
        ("activemask.b32 %r0;", [3] * 8),
        ("mov.u32 %r0, %lanemask_lt;", [0, 1] * 4),
        ("shfl.sync.idx.b32 %r0, %t, 0, 31, 3;", [0, 0, 2, 2, 4, 4, 6, 6]),
        (
            ".shared .u32 s; mov.u32 %r1, %ctaid.x; st.shared.u32 [s], %r1; ld.shared.u32 %r0, [s];",
            [0, 0, 1, 1, 2, 2, 3, 3],
        ),
        ("mov.u32 %r0, %clusterid.x;", [0, 0, 1, 1, 2, 2, 3, 3]),
    ],
)
def test_a_kernel_that_could_tell_is_not_packed(body, expected):
    assert run(body, 2, 4) == expected
