"""`wmma`. The manual leaves its fragments open; here they are laid out as those of `mma`, as from sm_80 on."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ptxlab._isa.chapters.memory import OWN_SHARED
from ptxlab._isa.chapters.warp_products import INT4, INT8, multiply_fragments
from ptxlab._isa.definition import Form, Meaning, Op, instruction, traits, varies_by_gpu
from ptxlab._isa.matrix import fragments
from ptxlab._isa.matrix.fragments import fragment, shape_of
from ptxlab._isa.types import TYPES, DataType
from ptxlab._isa.warp import Pointer
from ptxlab._lanes.control import buffer, counting
from ptxlab._lanes.formats import FORMATS
from ptxlab._lanes.memory import Field, copy
from ptxlab._lanes.values import U32, U64, WARP, Type, Value, constant


def _types(form: Form) -> list[DataType]:
    return form.types if len(form.types) == 4 else [form.types[0], TYPES["f16"], TYPES["f16"], form.types[1]]


class _Matrix:
    """A copy of one in memory, without the gaps between its lines, and its fragment's registers beside it."""

    def __init__(self, op: Op, count: int) -> None:
        (m, n, k), self.which, self.bits = shape_of(op), op.pick("a|b|c|d"), op.types[0].bits
        self.rows, self.columns = {"a": (m, k), "b": (n, k)}.get(self.which, (m, n))
        self.is_across = ("col" in op) != (self.which == "b")
        self.lines, self.length = (self.columns, self.rows) if self.is_across else (self.rows, self.columns)
        self.op, self.count, self.word = op, count, Type("u", max(self.bits, 32))
        self.data = buffer(self.rows * self.columns * self.bits // 8)
        self.registers = Field(buffer(count * WARP * self.word.bytes), self.word)

    @contextmanager
    def each_line(self, a: Pointer, stride: Value | None, writes: bool) -> Iterator[tuple[Value, Value, int]]:
        """Its host address, that of its copy, and its size."""
        stride, size = constant(U32, self.length) if stride is None else stride.lane(0), self.length * self.bits // 8
        start = a._replace(address=a.address.lane(0))
        self.op.warp.require(a.address == start.address, "all lanes must give the same address")
        with counting(self.lines) as line:
            place = start.moved(line.to(U64) * stride.to(U64) * self.bits >> 3)
            yield self.op.warp.reach(place, size, min(size, 16), writes=writes), self.data + line.to(U64) * size, size

    def pair_up(self, move: Callable[[Field, Field], None]) -> None:
        """Calls with each part of a register, and its place in the copy."""
        per_word, is_sum = self.word.bits // self.bits, self.which in "cd"
        parts = per_word if self.is_across or is_sum else 1
        part = Type("u", self.word.bits // parts)
        of_words = (fragments.of_a if self.which == "a" else fragments.of_b)(self.rows, self.columns // per_word)
        with counting(WARP) as lane:
            for index in range(self.count * parts):
                if is_sum:
                    row, column = fragments.of_sums(self.rows)(lane, index)
                else:
                    row, word = of_words(lane, index // parts)
                    column = word * parts + index % parts
                at = column * self.rows + row if self.is_across else row * (self.columns * parts // per_word) + column
                register = Field(self.registers.at(lane + index // parts * WARP).address, part).at(index % parts)
                move(register, Field(self.data, part).at(at))


def access(op: Op, a: Pointer, stride: Value | None, r: list[Value] | None = None) -> list[Value]:
    op.warp.gather()
    matrix = _Matrix(op, len(r) if r else op.parameters[0].length or 1)
    if r is None:
        with matrix.each_line(a, stride, False) as (host, own, size):
            copy(own, host, size)
        matrix.pair_up(lambda register, place: register.set(place.get()))
        return [matrix.registers.at(index * WARP).get(WARP) for index in range(matrix.count)]
    for index, value in enumerate(r):
        matrix.registers.at(index * WARP).set(value.spread(WARP))
    matrix.pair_up(lambda register, place: place.set(register.get()))
    with matrix.each_line(a, stride, True) as (host, own, size):
        copy(host, own, size)
    return []


@traits(addend="c")
@varies_by_gpu
def multiply(op: Op, a: list[Value], b: list[Value], c: list[Value]) -> list[Value]:
    op.warp.gather()
    d_type, a_type, b_type, c_type = types = _types(op)
    # Only Volta takes an f16 C for an f32 D. Any other mixture is a product in f32, with a conversion around it.
    if d_type == c_type or (op.sm < 75 and c_type.name == "f16"):
        return multiply_fragments(op, types, a, b, c)
    single = TYPES["f32"]
    d = multiply_fragments(op, [single, a_type, b_type, single], a, b, _converted(c, c_type.name, "f32"))
    return _converted(d, "f32", d_type.name)


def _converted(registers: list[Value], old: str, new: str) -> list[Value]:
    if old == new:
        return registers
    values = (FORMATS[old].decode(part) for part in fragments.elements(registers, old))
    return fragments.registers([FORMATS[new].encode(value).to(U32) for value in values], new)


def _fragment(form: Form, name: str, matrix: str, type: DataType) -> str:
    m, n, k = shape_of(form)
    # Every f16 operand has eight registers, whatever its shape.
    elements = m * n if matrix in "cd" else 512 if type.name == "f16" else k * (m if matrix == "a" else n)
    return fragment(name, type, elements)


def _access(form: Form) -> str:
    share = functools.partial(_fragment, form, matrix=form.pick("a|b|c|d"), type=form.types[0])
    return f"{share(name='d')}, [a], stride:u32?" if "load" in form else f"[a], {share(name='r')}, stride:u32?"


def _product(form: Form) -> str:
    return ", ".join(_fragment(form, name, name, type) for name, type in zip("dabc", _types(form), strict=True))


_SHAPES = "m16n16k16|m8n32k16|m32n8k16"
_FLOORS = {
    "m8n32k16|m32n8k16": "6.1",
    "s8|u8|s32": "6.3 sm_72",
    "m8n8k32|m8n8k128": "6.3 sm_75",
    "bf16|m16n16k8|f64": "7.0 sm_80",
    "and": "7.1 sm_80",
    "shared::cta": "7.8",
    "aligned": "6.3",
}


def _wmma(syntax: str, operands: Callable[[Form], str], never: tuple[str, ...] = ()) -> None:
    meaning: Meaning = access if operands is _access else multiply
    define = functools.partial(instruction, floor="6.0 sm_70", higher=_FLOORS, operands=operands)
    define(f"wmma.{syntax.format('sync.aligned')}", never=never)(meaning)
    older = (*never, "s8|u8|s4|u4|b1|s32|bf16|m16n16k8|f64|shared::cta")
    define(f"wmma.{syntax.format('sync')}", never=older, withdrawn="6.3")(meaning)


for _shapes, _inputs, _sums in (
    (_SHAPES, f"f16|{INT8}|bf16", "f16|f32|s32"),
    ("m16n16k8", "tf32", "f32"),
    ("m8n8k4", "f64", "f64"),
    ("m8n8k32", INT4, "s32"),
    ("m8n8k128", "b1", "s32"),
):
    _place = f"{{}}.row|col.{_shapes}.global|{OWN_SHARED}?"
    _wmma(f"load.a|b.{_place}.{_inputs}", _access, ("a col s4|u4|b1", "b row s4|u4|b1"))
    _wmma(f"load.c.{_place}.{_sums}", _access)
    _wmma(f"store.d.{_place}.{_sums}", _access)
for _syntax in (
    f"row|col.row|col.{_SHAPES}.f16|f32.f16|f32",
    f"row|col.row|col.{_SHAPES}.s32.s8.s8.s32.satfinite?",
    f"row|col.row|col.{_SHAPES}.s32.u8.u8.s32.satfinite?",
    f"row|col.row|col.{_SHAPES}.f32.bf16.bf16.f32",
    "row|col.row|col.m16n16k8.f32.tf32.tf32.f32",
    "row|col.row|col.m8n8k4.rn|rz|rm|rp?.f64.f64.f64.f64",
    "row.col.m8n8k32.s32.s4.s4.s32.satfinite?",
    "row.col.m8n8k32.s32.u4.u4.s32.satfinite?",
    "xor|and.popc.row.col.m8n8k128.s32.b1.b1.s32",
):
    _wmma(f"mma.{{}}.{_syntax}", _product)
