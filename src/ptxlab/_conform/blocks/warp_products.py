"""Operations for `mma`. Each warp does a product of its own."""

import functools
from collections.abc import Iterator

from ptxlab._conform.blocks import problems
from ptxlab._conform.blocks.case import BlockCase, forms_of, pick
from ptxlab._conform.blocks.kernel import BlockKernel, vector
from ptxlab._conform.blocks.layouts import fragments, sum_column, to_words
from ptxlab._conform.blocks.problems import ProductProblem
from ptxlab._conform.operation import BLOCK, Bits
from ptxlab._isa.definition import Form
from ptxlab._isa.matrix.fragments import Place, of_a, of_b, of_sums, shape_of
from ptxlab._isa.types import TYPES
from ptxlab._lanes.values import WARP

_MIXED = ("e4m3.e5m2", "e3m2.e2m3", "e2m3.e2m1", "e2m1.e3m2")
_INTEGERS = {False: ("s8.u8", "u4.s4"), True: ("u8.s8", "s4.u4")}
"""By whether the form saturates."""
_QUADS = "m8n8k4 f16"


def _is_chosen(form: Form) -> bool:
    """Every shape, with every type on each side, but not with every pair of types."""
    a, b = (type.name for type in form.types[1:3])
    if form.pick("s8|u8|s4|u4"):
        return f"{a}.{b}" in _INTEGERS["satfinite" in form] and not form.satisfies("sp satfinite")
    if "f64" in form:
        return not form.pick("rn|rz|rm|rp") or bool(form.pick("m8n8k4|m16n8k8"))
    if form.satisfies(_QUADS):
        return form.satisfies("f32") == (form.types[3].name == "f32") or ".row.col." in str(form)
    if form.pick("kind::f8f6f4|kind::mxf8f6f4"):
        return (a == b == "e4m3") or (f"{a}.{b}" in _MIXED and "scale_vec::1X" not in form) or a + b == "e5m2e4m3"
    return a == b or f"{a}.{b}" in _MIXED


def _scale_selectors(form: Form, turn: int) -> list[tuple[int, int]]:
    """The byte and the thread, for A and for B."""
    step = 4 if "scale_vec::4X" in form else 1 if "kind::mxf8f6f4" in form else 2
    return [(turn * step % 4, turn % 2), ((turn + 1) * step % 4, turn)]


def cases() -> Iterator[BlockCase]:
    for form in filter(_is_chosen, forms_of("mma")):
        rows, is_sparse = BLOCK * (1 + form.types[0].is_float), bool(form.pick("sp|sp::ordered_metadata"))
        products = rows // WARP * (4 if form.satisfies(_QUADS) else 1)
        (m, n, k), (a, b, c) = shape_of(form), (type.name for type in form.types[1:4])
        problem = ProductProblem(m, n, k, a, b, c, is_sparse, products)
        selectors, turns = [0], [0]
        if is_sparse:
            selectors = list(range((1024 if TYPES[a].bits >= 16 else 512) // (k * _bits(form))))
        if "block_scale" in form:
            turns = (
                [0, 1, 2, 3]
                if form.satisfies("scale_vec::1X|scale_vec::2X|ue4m3") and a == b
                else [pick(range(4), form)]
            )
        for selector, turn in ((selector, turn) for selector in selectors for turn in turns):
            ids = _scale_selectors(form, turn) if "block_scale" in form else []
            details = [f"selector={selector}" if is_sparse else ""]
            details += [f"ids_{name}={byte}:{thread}" for name, (byte, thread) in zip("ab", ids, strict=False)]
            yield BlockCase(form, details, functools.partial(_write, form, problem, rows, selector, ids), rows, problem)


def _bits(form: Form) -> int:
    return 8 if form.pick("kind::f8f6f4|kind::mxf8f6f4") else form.types[1].bits


def _quad_place(layout: str) -> Place:
    """The four products of `m8n8k4`, as one matrix of 32 rows."""

    def place(lane: Bits, index: int) -> tuple[Bits, Bits | int]:
        first = (lane >> 2 & 3) * 8 + (lane >> 4) * 4
        if layout == "f32":
            return first + (lane & 1) + (index & 2), (index & 5) + (lane & 2)
        return (first + index, lane & 3) if layout == "across" else (first + (lane & 3), index)

    return place


def _fragment(form: Form, problem: ProductProblem, name: str, count: int) -> Bits:
    codes, type = getattr(problem.matrices(), name), getattr(problem, name)
    bits = TYPES[type].bits if name == "c" else _bits(form)
    parts = count * max(32 // bits, 1)
    if form.satisfies(_QUADS):
        a, b = (word for word in form.words if word in ("row", "col"))
        layout = {"a": ("across" if a == "col" else ""), "b": ("across" if b == "row" else ""), "c": type}[name]
        return to_words(fragments(codes.reshape(-1, WARP, codes.shape[2]), _quad_place(layout), parts), type, bits)
    if name == "c":
        return to_words(fragments(codes, of_sums(problem.m), parts), type, bits)
    words = to_words(codes, type, bits)
    return fragments(words, (of_a if name == "a" else of_b)(*words.shape[1:]), count)


def _write(
    form: Form, problem: ProductProblem, rows: int, selector: int, ids: list[tuple[int, int]], kernel: BlockKernel
) -> None:
    counts = {parameter.name: parameter.length or 1 for parameter in form.parameters}
    word = "b64" if "f64" in form else "b32"
    d = kernel.registers("d", counts["d"], word)
    operands = [vector(d)]
    for name in "abc":
        fill = functools.partial(_fragment, form, problem, name, counts[name])
        operands.append(vector(kernel.load(name, counts[name], fill, word)))
    if problem.is_sparse:
        indices = problems.UNORDERED if "sp" in form else problems.ORDERED
        operands += [*kernel.load("metadata", 1, lambda: problems.metadata(problem.a, indices, (rows,))), str(selector)]
    for name, (byte, thread) in zip(("scale_a", "scale_b"), ids, strict=False):
        operands += kernel.load(name, 1, functools.partial(problems.scales, name, form.types[4].name, (rows,)))
        operands.append(f"{{{byte}, {thread}}}")
    kernel.add(f"{form} {', '.join(operands)};")
    kernel.store(d, sum_column(form.types[0].name))
