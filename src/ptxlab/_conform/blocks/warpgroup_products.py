"""Operations for `wgmma`. Each block is one warpgroup, and does one product."""

from collections.abc import Iterator
from typing import NamedTuple

from ptxlab._conform.blocks import problems
from ptxlab._conform.blocks.case import BlockCase
from ptxlab._conform.blocks.kernel import BlockKernel, vector
from ptxlab._conform.blocks.layouts import SharedLayout, fragments, sum_column, to_words
from ptxlab._conform.blocks.problems import ProductProblem
from ptxlab._conform.operation import BLOCK, Bits
from ptxlab._isa.matrix.fragments import of_a, of_sums
from ptxlab._isa.types import TYPES
from ptxlab._isa.variants import find_forms

_M, _WARP_ROWS, _WORDS = 64, 16, 8
_FP8 = [f"{d}.{a}.{b}" for d in ("f32", "f16") for a in ("e4m3", "e5m2") for b in ("e4m3", "e5m2")]
_FLOATS = ["f32.f16.f16", "f16.f16.f16", "f32.bf16.bf16", "f32.tf32.tf32", *_FP8]
_INTEGERS = ["s32.s8.s8", "s32.u8.u8", "s32.s8.u8", "s32.u8.s8"]
_HALF, _BITS = "f32.f16.f16", "s32.b1.b1"
_PLAIN = SharedLayout()


class _WarpgroupCase(NamedTuple):
    types: str
    """Of D, A and B."""
    is_sparse: bool = False
    n: int = 16
    a: SharedLayout | None = _PLAIN
    """None for registers."""
    b: SharedLayout = _PLAIN
    blocks: int = 1
    selector: int = 0
    is_unordered: bool = False
    saturates: bool = False
    accumulates: bool = True
    negated: str = ""

    @property
    def problem(self) -> ProductProblem:
        d, a, b = self.types.split(".")
        return ProductProblem(
            _M, self.n, 32 * _WORDS // TYPES[a].bits << self.is_sparse, a, b, d, self.is_sparse, self.blocks
        )

    @property
    def opcode(self) -> str:
        words = ["wgmma.mma_async", "sp" if self.is_sparse else "", f"sync.aligned.m{_M}n{self.n}k{self.problem.k}"]
        words += ["satfinite" if self.saturates else "", self.types, "and.popc" if self.types == _BITS else ""]
        return ".".join(filter(None, words))

    def case(self) -> BlockCase:
        forms = find_forms(self.opcode)
        form = next(form for form in forms if (form.parameters[1].length is None) == (self.a is not None))
        details = [f"a={self.a or 'registers'}", f"b={self.b}", f"selector={self.selector}" if self.is_sparse else ""]
        details += ["unordered" if self.is_unordered else "", "overwrite" if not self.accumulates else ""]
        details += [f"negate_{name}" for name in self.negated]
        return BlockCase(form, details, self.write, BLOCK * self.blocks, self.problem)

    def _fragment_of_a(self) -> Bits:
        problem = self.problem
        words = to_words(problem.matrices().a, problem.a, TYPES[problem.a].bits)
        return fragments(words.reshape(-1, _WARP_ROWS, _WORDS), of_a(_WARP_ROWS, _WORDS), 4)

    def _fragment_of_c(self) -> Bits:
        problem = self.problem
        parts = fragments(problem.matrices().c.reshape(-1, _WARP_ROWS, self.n), of_sums(_WARP_ROWS), self.n // 2)
        return to_words(parts, problem.c, TYPES[problem.c].bits)

    def write(self, kernel: BlockKernel) -> None:
        problem = self.problem
        element, count = TYPES[problem.a], self.n * TYPES[problem.c].bits // 64
        if self.a is None:
            a = vector(kernel.load("a", 4, self._fragment_of_a))
        else:
            a = self.a.share(kernel, "a", (_M, problem.kept), problem.a, element.bits, lambda: problem.matrices().a)
        b = self.b.share(kernel, "b", (self.n, problem.k), problem.b, element.bits, lambda: problem.matrices().b)
        d = kernel.registers("d", count)
        # What is overwritten is a NaN, which would show if it were multiplied by zero.
        c = kernel.load("c", count, self._fragment_of_c) if self.accumulates else ["-1"] * count
        kernel.add(*(f"mov.b32 {to}, {source};" for to, source in zip(d, c, strict=True)))
        operands: list[object] = [vector(d), a, b]
        if self.is_sparse:
            indices, rows = problems.UNORDERED if self.is_unordered else problems.ORDERED, BLOCK * self.blocks
            operands += kernel.load("metadata", 1, lambda: problems.metadata(problem.a, indices, (rows,)))
            operands.append(self.selector)
        operands.append(int(self.accumulates))
        operands += [-1 if name in self.negated else 1 for name in "ab" if element.is_float]
        operands += [int(each.is_transposed) for each in (self.a, self.b) if each and element.bits == 16]
        kernel.add(
            "fence.proxy.async;",
            "bar.sync 0;",
            "wgmma.fence.sync.aligned;",
            f"{self.opcode} {', '.join(map(str, operands))};",
            "wgmma.commit_group.sync.aligned;",
            "wgmma.wait_group.sync.aligned 0;",
        )
        kernel.store(d, sum_column(problem.c))


def _arithmetic() -> Iterator[_WarpgroupCase]:
    for is_sparse in (False, True):
        for types in _FLOATS:
            product = _WarpgroupCase(types, is_sparse, blocks=2)
            # Registers get the other selector, where there are two.
            yield from (product, product._replace(a=None, selector=int(is_sparse and types not in _FP8)))
        for index, types in enumerate(_INTEGERS):
            yield _WarpgroupCase(types, is_sparse, n=8, saturates=index % 2 == 1)
            yield _WarpgroupCase(types, is_sparse, n=8, saturates=index % 2 == 0, a=None)
    yield from (_WarpgroupCase(_BITS, n=8), _WarpgroupCase(_BITS, n=8, a=None))
    for types in (_HALF, "f32.tf32.tf32"):
        yield from (_WarpgroupCase(types, True, blocks=2, selector=1), _WarpgroupCase(types, True, blocks=2, a=None))
    for types in (_HALF, "f32.e4m3.e4m3", "s32.s8.s8"):
        yield _WarpgroupCase(types, True, n=8, is_unordered=True)
    for types, negated in ((_HALF, "a"), (_HALF, "b"), (_HALF, "ab"), ("f32.e4m3.e4m3", "a")):
        yield _WarpgroupCase(types, blocks=2, negated=negated)
    yield _WarpgroupCase(_HALF, True, blocks=2, a=None, negated="a")


def _layouts() -> Iterator[_WarpgroupCase]:
    """They read no C, and those of one problem should agree, so a recording stores little for them."""
    swizzled = [SharedLayout(swizzle) for swizzle in (32, 64, 128)]
    transposed = [SharedLayout(swizzle, is_transposed=True) for swizzle in (0, 32, 64, 128)]
    for is_sparse in (False, True):
        product = _WarpgroupCase(_HALF, is_sparse, n=64, accumulates=False)
        for layout in (_PLAIN, *swizzled, SharedLayout(128, skipped=64), *transposed):
            # A line of a sparse product's B has 64 bytes.
            yield product._replace(a=layout, b=swizzled[1] if is_sparse and layout == swizzled[0] else layout)
        yield from (product._replace(a=None, b=transposed[3]), product._replace(a=transposed[2], b=swizzled[2]))
        for types in ("f32.tf32.tf32", "f32.e4m3.e4m3", "s32.s8.s8"):
            yield _WarpgroupCase(types, is_sparse, a=swizzled[1], b=swizzled[2], accumulates=False)
    yield _WarpgroupCase("f32.bf16.bf16", n=64, a=transposed[3], b=transposed[1], accumulates=False)
    for types, n in ((_HALF, 8), (_HALF, 40), ("f16.f16.f16", 256), ("f32.e4m3.e4m3", 128), ("s32.s8.s8", 24)):
        yield _WarpgroupCase(types, n=n, b=swizzled[2], accumulates=False)


def cases() -> Iterator[BlockCase]:
    return map(_WarpgroupCase.case, (*_arithmetic(), *_layouts()))
