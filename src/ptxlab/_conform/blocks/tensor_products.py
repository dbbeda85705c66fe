"""Operations for `tcgen05.mma`. Each does one product, in one block or in a pair."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptxlab._conform.blocks import problems
from ptxlab._conform.blocks.allocation import TensorAllocation, allocated
from ptxlab._conform.blocks.case import BlockCase
from ptxlab._conform.blocks.kernel import BlockKernel, Fill, vector
from ptxlab._conform.blocks.layouts import SharedLayout, to_words
from ptxlab._conform.blocks.problems import ProductProblem
from ptxlab._conform.operation import BLOCK, Bits
from ptxlab._isa.definition import Form
from ptxlab._isa.variants import find_forms
from ptxlab._lanes.values import WARP

_BITS = {"f16": 16, "tf32": 32, "i8": 8, "f8f6f4": 8, "mxf8f6f4": 8, "mxf4": 4, "mxf4nvf4": 4}
_ELEMENT_CODES = {
    "f16": 0,
    "bf16": 1,
    "tf32": 2,
    "u8": 0,
    "s8": 1,
    "e4m3": 0,
    "e5m2": 1,
    "e2m3": 3,
    "e3m2": 4,
    "e2m1": 5,
}
_SUM_CODES = {"f16": 0, "f32": 1, "s32": 2}
_A, _METADATA, _SCALE_A, _SCALE_B = 64, 80, 96, 112
"""Their columns. D has the first 64."""
_WORDS = 8
_DISABLED = ("0x80000001", "0x0000ff00", "0", "0x55555555")
_ZEROED = 2 << 48 | 3 << 40 | 1 << 39 | 1 << 32 | 1
"""A zero-column mask with runs of unequal lengths."""
_PLAIN = SharedLayout()


class _TensorCase(NamedTuple):
    kind: str
    types: str
    """Of D, A and B, and of the scale factors if it has them."""
    is_sparse: bool = False
    m: int = 128
    n: int = 16
    a: SharedLayout | None = _PLAIN
    """None for tensor memory."""
    b: SharedLayout = _PLAIN
    blocks: int = 1
    scale_size: str = ""
    scale_ids: tuple[int, int] = (0, 0)
    selector: int = 0
    options: tuple[str, ...] = ()

    @property
    def problem(self) -> ProductProblem:
        d, a, b = self.types.split(".")[:3]
        return ProductProblem(
            self.m, self.n, 32 * _WORDS // _BITS[self.kind] << self.is_sparse, a, b, d, self.is_sparse
        )

    @property
    def scale_type(self) -> str:
        return "".join(self.types.split(".")[3:])

    @property
    def opcode(self) -> str:
        words = [
            "tcgen05.mma",
            "ws" if "ws" in self.options else "",
            "sp" if self.is_sparse else "",
            f"cta_group::{self.blocks}",
        ]
        words += [f"kind::{self.kind}", "block_scale" if self.scale_type else "", self.scale_size]
        return ".".join(filter(None, [*words, "ashift" if "ashift" in self.options else ""]))

    def _is_written_as(self, form: Form) -> bool:
        named = {parameter.name: parameter for parameter in form.parameters}
        written = "disable_lanes" in self.options, "scale_d" in self.options, self.a is None
        return ("disabled" in named, "scale" in named, named["a"].role == "address") == written

    def case(self) -> BlockCase:
        details = [f"m{self.m}n{self.n}", self.types, f"a={self.a or 'tensor'}", f"b={self.b}"]
        details += [f"selector={self.selector}" if self.is_sparse else ""]
        details += ["ids={}:{}".format(*self.scale_ids) if self.scale_type else ""]
        details += [option for option in self.options if option not in ("ws", "ashift")]
        form = next(filter(self._is_written_as, _forms(self.opcode)))
        return BlockCase(form, details, self.write, BLOCK * self.blocks, self.problem)

    @property
    def _descriptor(self) -> int:
        problem = self.problem
        a, b = (1 if _BITS[self.kind] == 4 else _ELEMENT_CODES[type] for type in (problem.a, problem.b))
        fields = {2: self.is_sparse, 7: a, 10: b, 13: "negate_a" in self.options, 14: "negate_b" in self.options}
        fields |= {15: bool(self.a and self.a.is_transposed), 16: self.b.is_transposed, 17: self.n >> 3}
        if self.scale_type:
            fields |= {4: self.scale_ids[1], 23: self.scale_type == "ue8m0", 27: self.m >> 7, 29: self.scale_ids[0]}
        else:
            fields |= {0: self.selector, 3: "saturate" in self.options, 4: _SUM_CODES[problem.c], 24: self.m >> 4}
        return sum(value << at for at, value in fields.items())

    @property
    def _folds(self) -> int:
        """With fewer rows than lanes, so many parts of N lie one below the other."""
        is_folded = "ws" in self.options or (self.blocks == 2 and not self.is_sparse)
        return BLOCK * self.blocks // self.m if is_folded else 1

    def _in_lanes(self, matrix: Bits) -> Bits:
        """64 rows that are not folded take the first half of each warp's lanes."""
        parts = matrix.reshape(self.blocks, self.m // self.blocks, self._folds, -1).swapaxes(1, 2)
        warps = parts.reshape(self.blocks * BLOCK // WARP, -1, parts.shape[-1])
        return np.pad(warps, ((0, 0), (0, WARP - warps.shape[1]), (0, 0)))

    def _share(self, memory: TensorAllocation, name: str, layout: SharedLayout, rows: int, depth: int) -> str:
        """Each block of a pair has half of the rows."""
        problem, shape = self.problem, (rows // self.blocks, depth)

        def codes() -> Bits:
            matrix: Bits = getattr(problem.matrices(), name)
            return matrix.reshape(self.blocks, *shape)

        return memory.describe(
            layout.share(memory.kernel, name, shape, getattr(problem, name), _BITS[self.kind], codes)
        )

    def _scales(self, name: str) -> Bits:
        """Every warp's lanes must have the same."""
        return np.tile(problems.scales(name, self.scale_type, (WARP, 4)), (self.blocks * BLOCK // WARP, 1))

    def _operands(self, memory: TensorAllocation) -> Iterator[str]:
        kernel, problem = memory.kernel, self.problem

        def place(name: str, column: int, count: int, fill: Fill) -> str:
            memory.write(column, kernel.load(name, count, fill))
            return f"[%base+{column}]"

        def words_of_a() -> Bits:
            return self._in_lanes(to_words(problem.matrices().a, problem.a, _BITS[self.kind]))

        if "overwrite" in self.options:
            kernel.add("mov.b32 %word1, -1;")
            memory.write(0, ["%word1"] * (self.n // self._folds))
            yield "[%base]"
        else:
            yield place("c", 0, self.n // self._folds, lambda: self._in_lanes(problem.matrices().c))
        yield self._share(memory, "a", self.a, self.m, problem.kept) if self.a else place("a", _A, _WORDS, words_of_a)
        yield self._share(memory, "b", self.b, self.n, problem.k)
        if self.is_sparse:
            shape = BLOCK * self.blocks, 4
            yield place("metadata", _METADATA, 4, lambda: problems.metadata(problem.a, problems.ORDERED, shape))
        kernel.declare(".reg .b32 %instruction;", ".reg .pred %accumulates;")
        kernel.add(f"mov.b32 %instruction, {self._descriptor:#x};")
        kernel.add(f"setp.eq.u32 %accumulates, 0, {int('overwrite' in self.options)};")
        yield "%instruction"
        for name, column in (("scale_a", _SCALE_A), ("scale_b", _SCALE_B)) if self.scale_type else ():
            yield place(name, column, 4, functools.partial(self._scales, name))
        if "disable_lanes" in self.options:
            masks = kernel.registers("disabled", len(_DISABLED))
            kernel.add(*(f"mov.b32 {mask}, {value};" for mask, value in zip(masks, _DISABLED, strict=True)))
            yield vector(masks)
        yield "%accumulates"
        if "scale_d" in self.options:
            yield "5"
        if "zero_columns" in self.options:
            kernel.declare(".reg .b64 %zeroed;")
            kernel.add(f"mov.b64 %zeroed, {_ZEROED:#x};")
            yield "%zeroed"

    def write(self, kernel: BlockKernel) -> None:
        with allocated(kernel, self.blocks) as memory:
            memory.issue(f"{self.opcode} {', '.join(self._operands(memory))};")
            d, type = memory.read("d", 0, self.n // self._folds), self.problem.c
            if type == "f16":
                # The manual leaves the upper half of such a cell open.
                halves = kernel.registers("half", len(d), type)
                kernel.add(*(f"cvt.u16.u32 {half}, {cell};" for half, cell in zip(halves, d, strict=True)))
                d = halves
            kernel.store(d, type)
            if "ashift" in self.options:
                kernel.store(memory.read("shifted", _A, _WORDS))


_forms = functools.cache(find_forms)
_HALF = _TensorCase("f16", "f32.f16.f16")
_TF32 = _TensorCase("tf32", "f32.tf32.tf32")
_FP8 = _TensorCase("f8f6f4", "f32.e4m3.e4m3")
_INTEGER = _TensorCase("i8", "s32.s8.u8", n=8)
_NARROW = _TensorCase("f8f6f4", "f32.e2m1.e3m2", n=8)
_SCALED = _TensorCase("mxf8f6f4", "f32.e4m3.e4m3.ue8m0")
_FP4 = _TensorCase("mxf4", "f32.e2m1.e2m1.ue8m0")
_NV4 = _TensorCase("mxf4nvf4", "f32.e2m1.e2m1.ue4m3", scale_size="scale_vec::4X")


def _arithmetic() -> Iterator[_TensorCase]:
    products = [_HALF, _HALF._replace(types="f16.f16.f16"), _HALF._replace(types="f32.bf16.bf16"), _TF32, _FP8]
    products += [_FP8._replace(types=types) for types in ("f32.e5m2.e5m2", "f16.e4m3.e5m2")]
    products += [_NARROW, _NARROW._replace(types="f32.e3m2.e2m3"), _NARROW._replace(types="f32.e2m3.e2m1")]
    products += [_INTEGER, _INTEGER._replace(types="s32.u8.s8", options=("saturate",))]
    products += [_SCALED, _SCALED._replace(scale_size="scale_vec::1X", scale_ids=(1, 3))]
    products += [_SCALED._replace(types="f32.e2m1.e5m2.ue8m0", n=8, scale_size="block32", scale_ids=(2, 1))]
    products += [_FP4, _FP4._replace(kind="mxf4nvf4", scale_size="scale_vec::2X", scale_ids=(2, 0))]
    products += [_FP4._replace(scale_size="block32", scale_ids=(0, 2))]
    products += [_NV4, _NV4._replace(types=_FP4.types, scale_size="block16")]
    for product in products:
        yield from (product, product._replace(is_sparse=True))
    for product in (_HALF, _TF32):
        yield from (product._replace(is_sparse=True, selector=1), product._replace(options=("scale_d",)))
    for option in ("negate_a", "negate_b", "disable_lanes"):
        yield _HALF._replace(options=(option,))


def _layouts() -> Iterator[_TensorCase]:
    for product in (_HALF, _TF32, _NARROW, _INTEGER, _FP4, _HALF._replace(is_sparse=True)):
        yield product._replace(a=None)
    yield _HALF._replace(a=None, n=8, options=("ashift",))
    # These read no C, and those of one problem should agree, so a recording stores little for them.
    half = _HALF._replace(types="f16.f16.f16", n=64, options=("overwrite",))
    layouts = [SharedLayout(swizzle, is_transposed) for is_transposed in (False, True) for swizzle in (0, 32, 64, 128)]
    for layout in (*layouts, SharedLayout(128, skipped=64)):
        yield half._replace(a=layout, b=layout)
    yield _HALF._replace(is_sparse=True, a=SharedLayout(64), b=SharedLayout(128), options=half.options)
    yield _TF32._replace(n=32, a=SharedLayout(128, True), b=SharedLayout(128, True), options=half.options)
    yield _FP8._replace(a=SharedLayout(128, True), b=SharedLayout(0, True), options=half.options)


def _shapes() -> Iterator[_TensorCase]:
    for is_sparse in (False, True):
        half = _HALF._replace(is_sparse=is_sparse)
        yield from (half._replace(m=64, n=8), _FP8._replace(is_sparse=is_sparse, m=64, n=8))
        yield from (half._replace(m=m, n=32, blocks=2, options=("overwrite",)) for m in (128, 256))
    yield from (_HALF._replace(m=m, n=64, options=("ws",)) for m in (32, 64))
    stationary = _HALF._replace(types="f16.f16.f16", n=64, options=("ws", "overwrite"))
    yield from (stationary, stationary._replace(is_sparse=True))
    yield stationary._replace(options=(*stationary.options, "zero_columns"))


def cases() -> Iterator[BlockCase]:
    return map(_TensorCase.case, (*_arithmetic(), *_layouts(), *_shapes()))
