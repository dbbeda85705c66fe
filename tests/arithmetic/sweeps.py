"""Kernels that run a form on all 2^32 values of a word, and give a digest of the results for each 2^24.

`python tests/arithmetic/sweeps.py > recordings/NAME.sweeps.json` records a GPU's, which must be sm_90 or later.
"""

import ctypes
import json

import numpy as np

PARTS, THREADS = 256, 256
# The word is x, and its halves are a and b. The result goes to y, h or w, by its width. c and z look random.
STATEMENTS = [
    *(
        f"{name}.approx{ftz}.f32 y, x"
        for name in ("rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos")
        for ftz in ("", ".ftz")
    ),
    "tanh.approx.f32 y, x",
    *(
        f"{form} y, x"
        for form in ("tanh.approx.f16x2", "tanh.approx.bf16x2", "ex2.approx.f16x2", "ex2.approx.ftz.bf16x2")
    ),
    *(f"{form}.f64 w, wide" for form in ("rcp.approx.ftz", "rsqrt.approx.ftz", "rsqrt.approx")),
    *(f"div.{how}{ftz}.f32 y, z, x" for how in ("approx", "full") for ftz in ("", ".ftz")),
    *(f"cvt.rn.{type}.f32 h, x" for type in ("f16", "bf16")),
    "cvt.f32.f16 y, a",
    *(f"{name}.rn.{type} h, a, b" for name in ("add", "mul") for type in ("f16", "bf16")),
    *(f"fma.rn.{type} h, a, b, c" for type in ("f16", "bf16")),
    *(f"dp4a.{left}.{right} y, x, z, x" for left in ("u32", "s32") for right in ("u32", "s32")),
]


def text(statement):
    """A block does the part that `first` and its index add up to."""
    return f""".version 7.8
.target sm_90
.address_size 64
.entry sweep(.param .u64 digests, .param .u32 first) {{
    .reg .b16 a, b, c, h; .reg .b32 x, y, z, low, high, part, count; .reg .b64 w, wide, sum, place; .reg .pred more;
    ld.param.u32 x, [first]; mov.u32 part, %ctaid.x; add.u32 x, x, part; mov.u32 count, %tid.x;
    mad.lo.u32 x, x, {1 << 24}, count;
    mov.u64 sum, 0; mov.u32 count, 0;
NEXT:
    mul.lo.u32 z, x, 0x9e3779b1; mov.b32 {{a, b}}, x; mov.b32 {{_, c}}, z; mov.b64 wide, {{z, x}};
    mov.b32 y, 0; mov.b16 h, 0; mov.b64 w, 0;
    {statement};
    mov.b64 {{low, high}}, w; mad.lo.u32 y, high, 77777, y; add.u32 y, y, low; cvt.u32.u16 low, h; add.u32 y, y, low;
    or.b32 z, z, 1; mad.wide.u32 sum, y, z, sum;
    add.u32 x, x, {THREADS}; add.u32 count, count, 1; setp.lt.u32 more, count, {(1 << 24) // THREADS}; @more bra NEXT;
    ld.param.u64 place, [digests]; mad.wide.u32 place, part, 8, place; red.global.add.u64 [place], sum;
}}"""


def on_ptxlab(statement, parts):
    import ptxlab

    sweep, digests = ptxlab.load(text(statement), tier=2).get_function("sweep"), []
    for part in parts:
        sweep(1, THREADS, (digest := np.zeros(1, np.uint64), np.uint32(part)))
        digests.append(f"{digest[0]:x}")
    return digests


def on_card(card, statement):
    module, function, memory = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()
    digests, first = np.zeros(PARTS, np.uint64), ctypes.c_uint32(0)
    size, arguments = ctypes.c_size_t(digests.nbytes), (ctypes.c_void_p * 2)(*map(ctypes.addressof, (memory, first)))
    card.call("cuModuleLoadData", ctypes.byref(module), text(statement).encode())
    card.call("cuModuleGetFunction", ctypes.byref(function), module, b"sweep")
    card.call("cuMemAlloc_v2", ctypes.byref(memory), size)
    card.call("cuMemsetD8_v2", memory, 0, size)
    card.call("cuLaunchKernel", function, PARTS, 1, 1, THREADS, 1, 1, 0, None, arguments, None)
    card.call("cuMemcpyDtoH_v2", ctypes.c_void_p(digests.ctypes.data), memory, size)
    return " ".join(f"{each:x}" for each in digests)


if __name__ == "__main__":
    from ptxlab._toolkit.card import Card

    card = Card("libcuda.so.1")
    card.enter()
    print(json.dumps({"gpu": card.name, "digests": {each: on_card(card, each) for each in STATEMENTS}}, indent=0))
