"""The checks treat a warp's run of addresses as one event. Their reports must still name the right threads."""

import contextlib

import numpy as np
import pytest
from kernels import kernel

import ptxlab


def hazard_of(body, checks, grid=1, block=64, words=1024):
    with pytest.raises(ptxlab.Hazard) as caught:
        kernel(body, device={"checks": checks})(grid, block, (np.zeros(words, np.uint32),))
    return caught.value


@pytest.mark.parametrize("start", [0, 1, 15, 113, 127])
@pytest.mark.parametrize("shift", [0, 1, 16, 31])
def test_two_runs_that_overlap(start, shift):
    """Block 1 reads the words of block 0 from the one at `shift`. Some runs cross a page of the shadow."""
    body = f"""setp.eq.u32 %p0, %block, 0; mad.wide.u32 %rd0, %thread, 4, %out;
    @%p0 st.global.u32 [%rd0 + {4 * (128 + start)}], 1;
    @!%p0 ld.global.u32 %r0, [%rd0 + {4 * (128 + start + shift)}];"""
    hazard = hazard_of(body, ["race"], grid=2, block=32)
    threads = {access.role: access.thread[0] for access in hazard.accesses}
    assert (threads, hazard.count) == ({"read": 0, "write": shift}, 32 - shift)


@pytest.mark.parametrize("byte", [0, 61, 64, 127])
def test_one_byte_of_a_run(byte):
    body = f"""setp.eq.u32 %p0, %block, 0; setp.eq.u32 %p1, %t, 40; mad.wide.u32 %rd0, %thread, 4, %out;
    @%p0 st.global.u32 [%rd0 + 512], 1; @%p1 ld.global.u8 %r0, [%out + {512 + byte}];"""
    hazard = hazard_of(body, ["race"], grid=2, block=32)
    assert {access.role: access.thread[0] for access in hazard.accesses} == {"read": 8, "write": byte // 4}


@pytest.mark.parametrize(("flag", "races"), [(5, False), (6, True)])
def test_each_flag_of_a_warp_publishes_only_its_own_threads_data(flag, races):
    body = f"""setp.ne.u32 %p0, %block, 0; @%p0 bra READER;
    st.global.u32 [%mine + 1024], 1; fence.acq_rel.gpu; red.global.add.u32 [%mine + 2048], 1; bra END;
    READER: ld.acquire.gpu.u32 %r1, [%out + {2048 + 4 * flag}]; setp.eq.u32 %p1, %r1, 0; @%p1 bra READER;
    ld.global.u32 %r0, [%out + {1024 + 4 * 5}];
    END:"""
    with pytest.raises(ptxlab.Hazard) if races else contextlib.nullcontext():
        kernel(body, device={"checks": ["race"]})(2, 32, (np.zeros(1024, np.uint32),))


@pytest.mark.parametrize(
    "body",
    [
        "setp.ne.u32 %p0, %t, 37; @%p0 mov.u32 %r1, 1;",
        "setp.eq.u32 %p0, %t, 37; @%p0 bra PAST; mov.u32 %r1, 1; PAST:",
        ".shared .u32 s[64]; setp.ne.u32 %p0, %t, 37; @%p0 st.shared.u32 s[%t], 1; ld.shared.u32 %r1, s[%t];",
    ],
)
def test_an_unset_value_is_followed_through_registers_that_are_always_written(body):
    hazard = hazard_of(f"{body} add.u32 %r2, %r1, 1; mul.lo.u32 %r3, %r2, 3; mov.u32 %r0, %r3;", ["init"])
    assert (hazard.accesses[0].thread, hazard.count) == ((37, 0, 0), 1)
