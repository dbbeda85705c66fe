"""The functions of CUDA's device runtime, in PTX: for a grid's barrier, child launches and a graph's conditions.

They keep their state in the launch's workspace. A child is only noted there, and runs once its parent has ended. CUDA
allows that, and the order of launching then satisfies every stream and event.
"""

import functools
import struct
from typing import NamedTuple

from ptxlab._engine.memory import Buffer
from ptxlab._errors import UnsupportedError
from ptxlab._isa.symbols import Shape
from ptxlab._ptx.source import Source
from ptxlab._validate.binder import Bound
from ptxlab._validate.module import JudgedModule, overlook

WORKSPACE_BYTES = 24
"""Cooperative groups keeps a size and its barrier in the first eight. The next count arrivals at this barrier, and the
last are two counts: of the children that have been begun, and of those launched."""
LAUNCH = "__cudaCDP2GetParameterBufferV2"
_MOST_CHILDREN, _PARAMETER_BYTES, _TAIL_STREAM = 1 << 16, 4096, 3
_NO_ERROR = b"no error"
_CHILD = struct.Struct("Q3I3IIIQ16x")
"""The kernel, grid, block and shared bytes, its turn among those launched, and its stream. Its parameters follow."""
_FIRST_CHILD, _CHILD_BYTES = _CHILD.size, _CHILD.size + _PARAMETER_BYTES
_BARRIER = """.version 6.0 .target sm_70 .address_size 64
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
_CHILDREN = f"""
.func (.reg .b64 parameters) {LAUNCH}(
    .reg .b64 kernel, .param .align 4 .b8 grid[12], .param .align 4 .b8 block[12], .reg .b32 shared_bytes
) {{
    .reg .pred p; .reg .b32 low, high, number, size; .reg .b64 workspace, child;
    mov.u32 low, %envreg2; mov.u32 high, %envreg1; mov.b64 workspace, {{low, high}};
    atom.relaxed.gpu.global.add.u32 number, [workspace + 16], 1;
    mov.u64 parameters, 0; setp.ge.u32 p, number, {_MOST_CHILDREN}; @p ret;
    mad.wide.u32 child, number, {_CHILD_BYTES}, workspace; add.u64 child, child, {_FIRST_CHILD};
    st.global.u64 [child], kernel; st.global.u32 [child + 32], shared_bytes;
    ld.param.u32 size, [grid]; st.global.u32 [child + 8], size;
    ld.param.u32 size, [grid + 4]; st.global.u32 [child + 12], size;
    ld.param.u32 size, [grid + 8]; st.global.u32 [child + 16], size;
    ld.param.u32 size, [block]; st.global.u32 [child + 20], size;
    ld.param.u32 size, [block + 4]; st.global.u32 [child + 24], size;
    ld.param.u32 size, [block + 8]; st.global.u32 [child + 28], size;
    add.u64 parameters, child, {_CHILD.size};
}}
.func (.reg .b32 status) __cudaCDP2LaunchDeviceV2(.reg .b64 parameters, .reg .b64 stream) {{
    .reg .b32 low, high, turn; .reg .b64 workspace, child;
    mov.u32 low, %envreg2; mov.u32 high, %envreg1; mov.b64 workspace, {{low, high}};
    atom.relaxed.gpu.global.add.u32 turn, [workspace + 20], 1; add.u32 turn, turn, 1;
    sub.u64 child, parameters, {_CHILD.size}; st.global.u32 [child + 36], turn; st.global.u64 [child + 40], stream;
    mov.u32 status, 0;
}}
.func (.reg .b64 text) __cudaCDP2GetErrorString(.reg .b32 status) {{
    .reg .b32 low, high; .reg .b64 workspace;
    mov.u32 low, %envreg2; mov.u32 high, %envreg1; mov.b64 workspace, {{low, high}};
    add.u64 text, workspace, {WORKSPACE_BYTES};
}}
.extern .func (.param .b64 block) malloc(.param .b64 size);
.extern .func free(.param .b64 block);
.func (.reg .b32 status) __cudaCDP2Malloc(.reg .b64 result, .reg .b64 size) {{
    .reg .pred p; .reg .b64 block;
    call (block), malloc, (size); st.u64 [result], block; setp.eq.u64 p, block, 0; selp.u32 status, 2, 0, p;
}}
.func (.reg .b32 status) __cudaCDP2Free(.reg .b64 block) {{ call free, (block); mov.u32 status, 0; }}
.func cudaGraphSetConditional(.reg .b64 condition, .reg .b32 value) {{ st.relaxed.gpu.u32 [condition], value; }}
"""
COPY, FILL = 1, 2
"""In place of a child's kernel. Its parameters are then the target, the source or the value, and the size."""


def _transfer(name: str, kind: int, second: str, more: str) -> str:
    return f""".func (.reg .b32 status) __cudaCDP2{name}(
        .reg .b64 target, .reg .{second} second, .reg .b64 size, {more} .reg .b64 stream
    ) {{
        .param .align 4 .b8 none[12]; .reg .pred p; .reg .b64 at;
        st.param.b32 [none], 0; st.param.b32 [none + 4], 0; st.param.b32 [none + 8], 0;
        call (at), {LAUNCH}, ({kind}, none, none, 0);
        mov.u32 status, 0; setp.eq.u64 p, at, 0; @p ret;
        st.u64 [at], target; st.{second} [at + 8], second; st.u64 [at + 16], size;
        call (status), __cudaCDP2LaunchDeviceV2, (at, stream);
    }}"""


_TRANSFERS = _transfer("MemcpyAsync", COPY, "b64", ".reg .b32 direction,") + _transfer("MemsetAsync", FILL, "b32", "")
_WITHOUT_EFFECT = {
    "StreamCreateWithFlags": ".reg .b64 made, .reg .b32 flags",
    "EventCreateWithFlags": ".reg .b64 made, .reg .b32 flags",
    "StreamDestroy": ".reg .b64 stream",
    "EventDestroy": ".reg .b64 event",
    "EventRecord": ".reg .b64 event, .reg .b64 stream",
    "StreamWaitEvent": ".reg .b64 stream, .reg .b64 event, .reg .b32 flags",
    "GetLastError": "",
    "PeekAtLastError": "",
}
"""Nothing fails in the parent: a child that cannot be launched is a fault."""


def _without_effect(name: str, parameters: str) -> str:
    making = "st.u64 [made], 16;" if "made" in parameters else ""
    return f".func (.reg .b32 status) __cudaCDP2{name}({parameters}) {{ {making} mov.u32 status, 0; }}\n"


@functools.cache
def _module() -> JudgedModule:
    text = _BARRIER + _CHILDREN + _TRANSFERS + "".join(_without_effect(*each) for each in _WITHOUT_EFFECT.items())
    return JudgedModule(Source(text, "<device runtime>"), overlook)


def function(name: str, shape: Shape, line: int) -> Bound | None:
    """Its steps go by the line that calls it."""
    found = _module().functions.get(name) if name.startswith(("cuda", "__cuda")) else None
    if found is None or Shape.of(found.header.signature, found.source) != shape:
        return None
    bound = _module().bind(found)
    return bound._replace(steps=[(variant, fields, line) for variant, fields, _ in bound.steps])


class ChildLaunch(NamedTuple):
    kernel: int
    """Its address in its parent's module."""
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int
    parameters: bytearray


def workspace(has_children: bool) -> Buffer:
    """Pages that no child fills cost nothing."""
    made = Buffer(_FIRST_CHILD + _MOST_CHILDREN * _CHILD_BYTES if has_children else WORKSPACE_BYTES)
    made.bytes[:4] = WORKSPACE_BYTES.to_bytes(4, "little")
    if has_children:
        made.bytes[WORKSPACE_BYTES : WORKSPACE_BYTES + len(_NO_ERROR)] = _NO_ERROR
    return made


def children_in(workspace: Buffer) -> list[ChildLaunch]:
    """In the order in which they are to run."""
    count = int.from_bytes(workspace.bytes[16:20], "little")
    if count > _MOST_CHILDREN:
        raise UnsupportedError(f"a grid has launched {count:,} children, and ptxlab keeps {_MOST_CHILDREN:,} at most")
    found = {}
    for start in range(_FIRST_CHILD, _FIRST_CHILD + count * _CHILD_BYTES, _CHILD_BYTES):
        kernel, *sizes, shared, turn, stream = _CHILD.unpack_from(workspace.bytes, start)
        parameters = bytearray(workspace.bytes[start + _CHILD.size : start + _CHILD_BYTES])
        if turn:
            found[stream == _TAIL_STREAM, turn] = ChildLaunch(kernel, (*sizes[:3],), (*sizes[3:],), shared, parameters)
    return [found[key] for key in sorted(found)]
