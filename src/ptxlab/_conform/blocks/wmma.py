"""Operations for `wmma`. Fragments are opaque, so each warp loads its matrices from memory and stores D there."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptxlab._conform.blocks.case import BlockCase, forms_of, pick
from ptxlab._conform.blocks.kernel import BlockKernel, vector
from ptxlab._conform.blocks.layouts import sum_column, to_bytes
from ptxlab._conform.blocks.problems import ProductProblem
from ptxlab._conform.operation import BLOCK, Bits
from ptxlab._isa.definition import Form
from ptxlab._isa.matrix.fragments import shape_of
from ptxlab._isa.types import TYPES
from ptxlab._lanes.values import WARP

_WARPS = BLOCK // WARP
_ALIGNMENT = 32
"""A line must be aligned to the size of a fragment, and none is larger."""
_LAYOUTS = ("row", "col")


class _Stored(NamedTuple):
    """One warp's matrix in memory."""

    type: str
    rows: int
    columns: int
    is_across: bool

    @property
    def pitch(self) -> int:
        length = self.rows if self.is_across else self.columns
        return -(-length * TYPES[self.type].bits // 8 // _ALIGNMENT) * _ALIGNMENT

    @property
    def size(self) -> int:
        return self.pitch * (self.columns if self.is_across else self.rows)

    @property
    def stride(self) -> str:
        """The operand, unless it is the default."""
        elements = self.pitch * 8 // TYPES[self.type].bits
        return f", {elements}" if elements != (self.rows if self.is_across else self.columns) else ""

    def image(self, problem: ProductProblem, name: str) -> Bits:
        codes = getattr(problem.matrices(), name)
        lines = to_bytes(codes.swapaxes(1, 2) if self.is_across else codes, TYPES[self.type].bits)
        return np.pad(lines, ((0, 0), (0, 0), (0, self.pitch - lines.shape[2]))).reshape(1, -1)


def _layouts(form: Form) -> list[str]:
    return [word for word in form.words if word in _LAYOUTS]


def _is_chosen(form: Form) -> bool:
    """Each shape and type once, in one pair of layouts. The commonest has all four."""
    others = [word for word in form.words if word not in _LAYOUTS]
    if form.pick("s4|u4|b1") or form.satisfies("m16n16k16 f32 !f16|bf16"):
        return True
    is_repeat = form.satisfies("u8 satfinite") or (len(form.types) == 2 and form.satisfies("f16 f32 !m16n16k16"))
    return not is_repeat and _layouts(form) == [pick(_LAYOUTS, *others), pick(("row", "col", "col"), *others)]


def cases() -> Iterator[BlockCase]:
    for form in filter(_is_chosen, forms_of("wmma", "mma aligned")):
        names = [type.name for type in form.types]
        (m, n, k), (a, b, c) = shape_of(form), names[1:] if len(names) == 4 else ("f16", "f16", names[1])
        problem = ProductProblem(m, n, k, a, b, c, products=_WARPS)
        sums, space = pick([(c, d) for c in _LAYOUTS for d in _LAYOUTS], form), pick(("shared", "global", ""), form)
        details = [f"c={sums[0]}", f"d={sums[1]}", space or "generic"]
        yield BlockCase(form, details, functools.partial(_write, form, problem, sums, space), problem=problem)


def _write(form: Form, problem: ProductProblem, sums: tuple[str, str], space: str, kernel: BlockKernel) -> None:
    (m, n, k), home = problem[:3], space or "shared"
    layouts = dict(zip("abcd", (*_layouts(form), *sums), strict=True))
    matrices = {
        "a": _Stored(problem.a, m, k, layouts["a"] == "col"),
        "b": _Stored(problem.b, n, k, layouts["b"] == "row"),
        "c": _Stored(problem.c, m, n, layouts["c"] == "col"),
        "d": _Stored(form.types[0].name, m, n, layouts["d"] == "col"),
    }
    for name, matrix in matrices.items():
        fill = None if name == "d" else functools.partial(matrix.image, problem, name)
        kernel.buffer(f"matrix_{name}", _WARPS * matrix.size, fill, home)
    kernel.add("bar.sync 0;")
    word = "b64" if "f64" in form else "b32"
    held = {each.name: vector(kernel.registers(each.name, each.length or 1, word)) for each in form.parameters}
    for name, matrix in matrices.items():
        kernel.add(f"{'mov' if space else 'cvta.shared'}.u64 %at, matrix_{name};")
        kernel.add(f"mad.wide.u32 %at, %warp, {matrix.size}, %at;")
        words = ".".join(filter(None, (name, "sync.aligned", layouts[name], f"m{m}n{n}k{k}", space, matrix.type)))
        if name == "d":
            kernel.add(f"{form} {', '.join(held.values())};", f"wmma.store.{words} [%at], {held[name]}{matrix.stride};")
        else:
            kernel.add(f"wmma.load.{words} {held[name]}, [%at]{matrix.stride};")
    kernel.store_buffer("matrix_d", _WARPS * matrices["d"].size, sum_column(matrices["d"].type), home)
