"""Operations for `ldmatrix`, `stmatrix` and `movmatrix`. Each thread names another row of 16 bytes."""

import functools
from collections.abc import Iterator

from ptxlab._conform.blocks.case import BlockCase, forms_of
from ptxlab._conform.blocks.kernel import BlockKernel, vector
from ptxlab._conform.blocks.problems import random_bytes, seeded
from ptxlab._conform.operation import BLOCK
from ptxlab._isa.definition import Form

_ROW = 16
_SIZE = _ROW * BLOCK


def cases() -> Iterator[BlockCase]:
    for name, write in (("ldmatrix", _load), ("stmatrix", _store), ("movmatrix", _move)):
        for form in forms_of(name, without="shared::cta"):
            if form.space == "shared" or form.satisfies("m8n8 !x1|x2"):
                yield BlockCase(form, (), functools.partial(write, form))


def _aim(form: Form, kernel: BlockKernel) -> None:
    (line,) = kernel.load("line", 1, lambda: seeded("lines").permutation(BLOCK))
    start = "mov" if form.space == "shared" else "cvta.shared"
    kernel.add("bar.sync 0;", f"{start}.u64 %at, tile;", f"mad.wide.u32 %at, {line}, {_ROW}, %at;")


def _random_registers(kernel: BlockKernel, count: int) -> list[str]:
    return kernel.load("a", count, lambda: random_bytes(4 * BLOCK * count).view("<u4"))


def _load(form: Form, kernel: BlockKernel) -> None:
    kernel.buffer("tile", _SIZE, lambda: random_bytes(_SIZE))
    _aim(form, kernel)
    d = kernel.registers("d", form.parameters[0].length or 1)
    kernel.add(f"{form} {vector(d)}, [%at];")
    kernel.store(d)


def _store(form: Form, kernel: BlockKernel) -> None:
    kernel.buffer("tile", _SIZE)
    values = _random_registers(kernel, form.parameters[1].length or 1)
    _aim(form, kernel)
    kernel.add(f"{form} [%at], {vector(values)};")
    kernel.store_buffer("tile", _SIZE)


def _move(form: Form, kernel: BlockKernel) -> None:
    (a,), d = _random_registers(kernel, 1), kernel.registers("d", 1)
    kernel.add(f"{form} {d[0]}, {a};")
    kernel.store(d)
