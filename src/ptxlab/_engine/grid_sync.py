"""The two functions of the device runtime with which Numba and older compilers synchronise a grid."""

import functools

from ptxlab._isa.symbols import Shape
from ptxlab._ptx.source import Source
from ptxlab._validate.binder import Bound
from ptxlab._validate.module import JudgedModule, overlook

WORKSPACE_BYTES = 16
"""Cooperative groups keeps a size and its barrier in the first eight. The rest counts arrivals at this barrier."""
_TEXT = """.version 6.0 .target sm_70 .address_size 64
.func (.reg .b64 workspace) cudaCGGetIntrinsicHandle(.reg .b32 scope) {
    .reg .b32 low, high;
    mov.u32 low, %envreg2; mov.u32 high, %envreg1; mov.b64 workspace, {low, high};
}
.func (.reg .b32 status) cudaCGSynchronize(.reg .b64 workspace, .reg .b32 flags) {
    .reg .pred p; .reg .b32 a; .reg .b64 blocks, goal, count;
    setp.eq.u64 p, workspace, 0; @p trap;
    barrier.sync 0;
    or.b32 a, %tid.x, %tid.y; or.b32 a, a, %tid.z; setp.ne.u32 p, a, 0; @p bra DONE;
    mul.lo.u32 a, %nctaid.y, %nctaid.z; mul.wide.u32 blocks, a, %nctaid.x;
    atom.release.gpu.global.add.u64 count, [workspace + 8], 1;
    div.u64 goal, count, blocks; mad.lo.u64 goal, goal, blocks, blocks;
    WAIT: ld.acquire.gpu.global.u64 count, [workspace + 8]; setp.lt.u64 p, count, goal; @p bra WAIT;
    DONE: barrier.sync 0;
    mov.u32 status, 0;
}"""


@functools.cache
def _module() -> JudgedModule:
    return JudgedModule(Source(_TEXT, "<device runtime>"), overlook)


def function(name: str, shape: Shape, line: int) -> Bound | None:
    """Its steps go by the line that calls it."""
    found = _module().functions.get(name) if name.startswith("cudaCG") else None
    if found is None or Shape.of(found.header.signature, found.source) != shape:
        return None
    bound = _module().bind(found)
    return bound._replace(steps=[(variant, fields, line) for variant, fields, _ in bound.steps])
