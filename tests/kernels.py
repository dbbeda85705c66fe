"""Builds small kernels around a few lines of PTX."""

import numpy as np

import ptxlab

GEOMETRY = " ".join(
    f".reg .b32 {name}_{axis}; mov.u32 {name}_{axis}, %{name}.{axis};"
    for name in ("tid", "ntid", "ctaid", "nctaid")
    for axis in "xyz"
)
"""Puts `%tid.x` in `tid_x`, and so on, since only `mov` and `cvt` can read a special register."""


def text(body, *, top="", target="sm_90", version="8.8", parameters="", directives=""):
    """A kernel `k(out, ...)`. %t is the thread's index in the grid, and %r0 is stored to out[%t] at the end.

    %thread, %block and %size hold %tid.x, %ctaid.x and %ntid.x.
    """
    return f""".version {version}
.target {target}
.address_size 64
{top}
.visible .entry k(.param .u64 out{parameters}) {directives} {{
.reg .b32 %t, %r<20>; .reg .b64 %out, %mine, %rd<10>; .reg .pred %p<8>; .reg .b16 %h<8>; .reg .f32 %f<8>;
.reg .b32 %thread, %block, %size; mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %size, %ntid.x;
ld.param.u64 %out, [out]; mad.lo.u32 %t, %block, %size, %thread; mad.wide.u32 %mine, %t, 4, %out; mov.u32 %r0, 0;
{body}
st.global.u32 [%mine], %r0;
}}
"""


def kernel(body, *, device=None, **parts):
    return ptxlab.load(text(body, **parts), **{"timeout": 60} | (device or {})).get_function("k")


def run(body, block=32, grid=1, *, args=(), shared_mem=0, words=None, **parts):
    """What the threads stored, as a list."""
    out = np.zeros(words or block * grid, np.uint32)
    kernel(body, **parts)(grid, block, (out, *args), shared_mem)
    return out.tolist()


def warps_of(body, grid, block):
    """How many a launch of blocks that are smaller than a warp has."""
    return kernel(body)._plan(grid, block, 0, None)._blank.clusters


def assert_points_at(error, fragment):
    """The error's line is the one that holds `fragment`."""
    assert error.line is not None
    assert fragment in error.text, f"line {error.line} is {error.text!r}"
    assert error.text in str(error)
