"""A modifier that is spelt like an opcode, such as the `.trap` of a surface access, does not act like one."""

import pytest
from kernels import run

import ptxlab

INIT = {"checks": ["init"]}


@pytest.mark.parametrize("mode", ["trap", "clamp", "zero"])
@pytest.mark.parametrize("store", ["sust.b.1d.b32.{} {}, {{%r9}};", "sured.b.add.1d.u32.{} {}, %r9;"])
def test_an_undefined_value_that_goes_to_a_surface(store, mode):
    """The hazard goes before the fault for the handle."""
    with pytest.raises(ptxlab.Hazard, match="is stored to global memory: it comes from register %r9"):
        run("mov.u64 %rd1, 7;" + store.format(mode, "[%rd1, {%t}]"), device=INIT)


def test_the_high_bits_of_a_video_comparison_reach_its_low_ones():
    body = "shl.b32 %r1, %r9, 16; vset.u32.u32.ne.add %r2, %r1, %t, %t; and.b32 %r0, %r2, 1;"
    with pytest.raises(ptxlab.Hazard, match="%r9"):
        run(body, device=INIT)
