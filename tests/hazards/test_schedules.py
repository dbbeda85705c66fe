"""Seeds."""

import numpy as np
import pytest
from kernels import kernel, run

import ptxlab

TICKET = "atom.global.add.u32 %r0, [tickets], 1;"
COUNTER = ".global .u32 tickets;"
TWO_COPIES = """.shared .align 16 .u32 box[4]; .shared .b64 done; mbarrier.init.shared.b64 [done], 1;
st.global.u32 [%out], 1; st.global.u32 [%out + 16], 2; mbarrier.arrive.expect_tx.shared.b64 _, [done], 32;
cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [box], [%out], 16, [done];
cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [box], [%out + 16], 16, [done];
W: mbarrier.try_wait.parity.shared.b64 %p1, [done], 0; @!%p1 bra W; ld.shared.u32 %r0, [box];"""
ORDERS = {
    "lanes": (TICKET, 32, 1),
    "sides": (f"setp.eq.u32 %p1, %t, 0; @%p1 bra A; {TICKET} bra B; A: {TICKET} B:", 2, 1),
    "warps": (f"mov.u32 %r9, %laneid; setp.eq.u32 %p1, %r9, 0; @%p1 {TICKET}", 128, 1),
    "blocks": (TICKET, 1, 4),
    "completions": (TWO_COPIES, 1, 1),
}


@pytest.mark.parametrize("name", ORDERS)
def test_a_seed_changes_the_order_and_replays_it(name):
    body, block, grid = ORDERS[name]
    first, again = (
        [tuple(run(body, block, grid, words=128, top=COUNTER, device={"seed": seed})) for seed in range(16)]
        for _ in range(2)
    )
    assert first == again and len(set(first)) > 1
    assert name == "completions" or len({tuple(sorted(each)) for each in first}) == 1


@pytest.mark.parametrize("seed", range(3))
def test_spins_still_end(seed):
    """Each thread waits for all 80, in 40 blocks, and then for its own turn."""
    body = f"""{TICKET} ALL: ld.acquire.gpu.u32 %r1, [tickets]; setp.lt.u32 %p1, %r1, 80; @%p1 bra ALL;
    sub.u32 %r2, 159, %t; TURN: ld.acquire.gpu.u32 %r1, [tickets]; setp.ne.u32 %p1, %r1, %r2; @%p1 bra TURN; {TICKET}"""
    assert run(body, 2, 40, top=COUNTER, device={"seed": seed}) == [*range(159, 79, -1)]


def test_a_deadlock_is_still_found():
    body = """.shared .b64 b; mbarrier.init.shared.b64 [b], 1;
    W: mbarrier.try_wait.parity.shared.b64 %p1, [b], 0; @!%p1 bra W;"""
    with pytest.raises(ptxlab.Deadlock):
        kernel(body, device={"seed": 1})(2, 1, (np.zeros(2, np.uint32),))
