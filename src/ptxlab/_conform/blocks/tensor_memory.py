"""Operations for `tcgen05.ld`, `st`, `cp` and `shift`. Words are labels, so a result says where it came from."""

import functools
from collections.abc import Iterator

import numpy as np

from ptxlab._conform.blocks.allocation import TensorAllocation, allocated
from ptxlab._conform.blocks.case import BlockCase, forms_of
from ptxlab._conform.blocks.kernel import BlockKernel, vector
from ptxlab._conform.blocks.layouts import SharedLayout
from ptxlab._conform.blocks.problems import ProductProblem, random_bytes
from ptxlab._conform.operation import BLOCK, Bits
from ptxlab._isa.definition import Form

_LONG_REPEATS = "x4|x8|x16|x32|x64|x128"
_COLUMNS = 32
_HALF_OFFSET = 8
"""Of the second access of `16x32bx2`."""
_SWIZZLES = (32, 64, 128)


def cases() -> Iterator[BlockCase]:
    for word, write in (("ld", _load), ("st", _store)):
        for form in forms_of("tcgen05", f"{word} !red|spcompress", _LONG_REPEATS):
            if "x2" in form or not form.pick("pack::16b|unpack::16b"):
                # The shorter ones take the upper 16 of a warp's lanes.
                lane = 16 if form.satisfies("x1 !32x32b") else 0
                yield BlockCase(form, [f"lane={lane}"], functools.partial(write, form, lane))
    for form in forms_of("tcgen05", "red x4 !spcompress", "x2|x8|x16|x32|x64|x128"):
        if "32x32b" in form or form.satisfies("f32 !abs|NaN"):
            yield BlockCase(form, (), functools.partial(_load, form, 0))
    for form in forms_of("tcgen05", "cp", "cta_group::2"):
        for layout in map(SharedLayout, (0, *_SWIZZLES) if form.satisfies("128x256b !b8x16") else (0,)):
            yield BlockCase(form, [str(layout)], functools.partial(_copy, form, layout))
    for form in forms_of("tcgen05", "shift", "cta_group::2"):
        for lane in (0, 32):
            yield BlockCase(form, [f"lane={lane}"], functools.partial(_shift, form, lane))


def _labels(first: int, count: int) -> Bits:
    """Each half is thread << 8 | index, and the upper has its top bit set."""
    half = np.arange(BLOCK)[:, None] << 8 | np.arange(first, first + count)
    return half | (half | 0x8000) << 16


def _label(memory: TensorAllocation, count: int) -> None:
    memory.write(0, memory.kernel.load("cell", count, lambda: _labels(0, count)))


def _numbers() -> Bits:
    return ProductProblem(BLOCK, 1, 16, "tf32", "tf32", "f32").matrices().a[..., ::-1]


def _address(form: Form, lane: int) -> str:
    return f"[%own+{lane << 16}]" + (f", {_HALF_OFFSET}" if "16x32bx2" in form else "")


def _load(form: Form, lane: int, kernel: BlockKernel) -> None:
    with allocated(kernel) as memory:
        if "red" in form:
            memory.write(0, kernel.load("cell", 16, _numbers))
        else:
            _label(memory, _COLUMNS)
        # A lane reads what others wrote.
        memory.synchronise()
        d = kernel.registers("d", form.parameters[0].length or 1)
        reduced = kernel.registers("reduced", 1) if "red" in form else []
        kernel.add(
            f"{form} {', '.join([vector(d), *reduced, _address(form, lane)])};", "tcgen05.wait::ld.sync.aligned;"
        )
        kernel.store(d + reduced, form.types[0].name)


def _store(form: Form, lane: int, kernel: BlockKernel) -> None:
    count = form.parameters[-1].length or 1
    with allocated(kernel) as memory:
        _label(memory, _COLUMNS)
        values = kernel.load("r", count, lambda: _labels(0x80, count))
        memory.synchronise()
        kernel.add(f"{form} {_address(form, lane)}, {vector(values)};", "tcgen05.wait::st.sync.aligned;")
        memory.synchronise()
        kernel.store(memory.read("d", 0, _COLUMNS if "unpack::16b" in form else 16))


def _copy(form: Form, layout: SharedLayout, kernel: BlockKernel) -> None:
    with allocated(kernel) as memory:
        _label(memory, 8)
        source = layout.share(kernel, "a", (BLOCK, 32), "u8", 8, lambda: random_bytes(BLOCK * 32).reshape(1, -1, 32))
        memory.issue(f"{form} [%base], {memory.describe(source)};")
        kernel.store(memory.read("d", 0, 8))


def _shift(form: Form, lane: int, kernel: BlockKernel) -> None:
    with allocated(kernel) as memory:
        _label(memory, 12)
        memory.issue(f"{form} [%base+{lane << 16}];")
        kernel.store(memory.read("d", 0, 12))
