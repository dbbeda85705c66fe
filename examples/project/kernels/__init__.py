"""The code under test: CUDA C++, a small emitter of PTX, and a cuTile kernel."""

from pathlib import Path

SCALE = Path(__file__).with_name("scale.cu")


def accumulate(width, version, target):
    """PTX in which every thread adds its `width` floats to `sums`, and keeps subnormal numbers."""
    vector = "{" + ", ".join(f"%f{index}" for index in range(width)) + "}"
    return f""".version {version}
.target {target}
.address_size 64

.visible .entry accumulate(.param .u64 sums, .param .u64 terms)
{{
    .reg .f32 %f<{width}>;
    .reg .b32 %thread;
    .reg .b64 %sums, %terms;
    ld.param.u64 %sums, [sums];
    ld.param.u64 %terms, [terms];
    mov.u32 %thread, %tid.x;
    mad.wide.u32 %terms, %thread, {4 * width}, %terms;
    ld.v{width}.f32 {vector}, [%terms];
    atom.add.noftz.v{width}.f32 {vector}, [%sums], {vector};
    ret;
}}
"""


def count(version):
    """PTX that counts its threads."""
    return f""".version {version}
.target sm_75
.address_size 64

.visible .entry count(.param .u64 total)
{{
    .reg .b64 %total;
    ld.param.u64 %total, [total];
    red.add.u32 [%total], 1;
    ret;
}}
"""
