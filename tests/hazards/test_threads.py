"""A checked launch on several host threads reports, and leaves, what it does on one."""

import re

import numpy as np
import pytest
from kernels import kernel

import ptxlab

BLOCK, GRID = 256, 2048
LAST = BLOCK * GRID - 1
ADD_ONE = "ld.global.u32 %r0, [%mine]; add.u32 %r0, %r0, 1;"
IN_LAST = f"{ADD_ONE} setp.eq.u32 %p0, %t, {LAST};"
BY_BLOCK = f"{ADD_ONE} setp.eq.u32 %p0, %thread, 0; mad.wide.u32 %rd0, %block, {4 * BLOCK}, %out;"
# Each has a fault that some or all ways of sharing out the blocks would hide from every thread.
FAULTY = {
    "a read of the first word": f"{IN_LAST} @%p0 ld.global.u32 %r0, [%out];",
    "a write of one byte": f"{IN_LAST} @%p0 st.global.u8 [%out + {2 * BLOCK * GRID + 1}], 7;",
    "an atomic on a plain word": f"{IN_LAST} @%p0 red.global.add.u32 [%out + 4096], 1;",
    "each block's neighbour": f"{BY_BLOCK} setp.ne.and.u32 %p0, %block, 0, %p0; @%p0 ld.global.u32 %r0, [%rd0 + -4];",
    "a copy": f""".shared .align 16 .b8 s[16]; {IN_LAST}
        @%p0 cp.async.ca.shared.global [s], [%out + 8192], 16; cp.async.wait_all;""",
    "an unset value": f".shared .u32 s; {IN_LAST} @%p0 ld.shared.u32 %r0, [s];",
    "a store out of bounds": f"{IN_LAST} @%p0 st.global.u32 [%mine + 4], 1;",
}


def launch(body, threads, **parts):
    out = np.arange(BLOCK * GRID, dtype=np.uint32)
    launched = kernel(body, device={"checks": ["race", "init", "sync"], "threads": threads}, **parts)
    return launched, out


@pytest.mark.parametrize("threads", [2, 5])
@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_told_as_by_one_thread_and_no_store_is_made_twice(name, threads):
    outcomes = []
    for count in (1, threads):
        launched, out = launch(FAULTY[name], count)
        with pytest.raises(ptxlab.Error) as caught:
            launched(GRID, BLOCK, (out,))
        outcomes.append((re.sub("0x[0-9a-f]+", "", str(caught.value)), out.tolist()))
    assert outcomes[0] == outcomes[1]
    assert outcomes[1][1][5000] == 5001


def test_a_sound_kernel_keeps_its_threads():
    """Neighbours share pages and bins, and all read one word."""
    top = ".global .u32 bins[8]; .global .u32 one = 1;"
    body = """ld.global.u32 %r1, [one]; and.b32 %r2, %t, 7; mov.u64 %rd0, bins; mad.wide.u32 %rd0, %r2, 4, %rd0;
    atom.global.add.u32 %r3, [%rd0], %r1; ld.global.u32 %r0, [%mine]; add.u32 %r0, %r0, %r1;"""
    launched, out = launch(body, 3, top=top)
    launched(GRID, BLOCK, (out,))
    assert not launched._program.watcher.works_alone
    np.testing.assert_array_equal(out, np.arange(1, LAST + 2))


def test_tickets_are_drawn_in_the_order_of_the_blocks():
    launched, out = launch("atom.global.add.u32 %r0, [tickets], 1;", 2, top=".global .u32 tickets;")
    launched(GRID, BLOCK, (out,))
    np.testing.assert_array_equal(out, np.arange(LAST + 1))
