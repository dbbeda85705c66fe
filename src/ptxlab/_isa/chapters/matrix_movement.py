"""`ldmatrix`, `stmatrix` and `movmatrix`. Each lane names one row of 16 bytes."""

from collections.abc import Iterator
from contextlib import contextmanager

from ptxlab._isa.chapters.memory import OWN_SHARED
from ptxlab._isa.definition import Form, Op, declare, instruction
from ptxlab._isa.floors import BLACKWELL, LEFT_OPEN
from ptxlab._isa.matrix.descriptors import CHUNK, PACKED_BITS, widened
from ptxlab._isa.warp import Pointer
from ptxlab._lanes.control import buffer
from ptxlab._lanes.memory import Field, load, store
from ptxlab._lanes.operations import permute
from ptxlab._lanes.values import U8, U16, U32, WARP, Value

_ROWS = 8
_TILES = f"x1|x2|x4.trans?.{OWN_SHARED}?"
_FLOORS = {"shared::cta": "7.8", "!m8n8": f"8.6 {BLACKWELL}"}


def _count(form: Form) -> int:
    return int(form.pick("x1|x2|x4")[1]) * (2 if "m16n16" in form else 1)


def _operands(form: Form) -> str:
    return f"d:b32*{_count(form)}, [a]" if form.name == "ldmatrix" else f"[a], r:b32*{_count(form)}!"


def _transposed(matrix: Value) -> Value:
    return permute(matrix.spread(WARP).view(U16), [index % 8 * 8 + index // 8 for index in range(64)]).view(U32)


@contextmanager
def _each_row(op: Op, a: Pointer, rows: Field) -> Iterator[tuple[Value, Value]]:
    """Its host address, and its place among the rows."""
    addresses = Field(buffer(8 * WARP), a.address.type)
    addresses.set(a.address.spread(WARP))
    with op.warp.each_thread((1 << _ROWS * _count(op)) - 1) as lane:
        host = op.warp.reach(a._replace(address=addresses.at(lane).get()), CHUNK, CHUNK, writes=op.name == "stmatrix")
        yield host, rows.at(lane * 4).address


def load_matrices(op: Op, a: Pointer) -> list[Value]:
    op.warp.gather()
    rows, bits = Field(buffer(CHUNK * WARP), U32), PACKED_BITS.get(op.words[-1])
    with _each_row(op, a, rows) as (host, own):
        row = load(host, U8, CHUNK)
        store(own, widened(row, bits) if bits else row)
    if "m16n16" in op:
        matrices = [rows.at(2 * WARP * index).get(2 * WARP).view(U8) for index in range(_count(op) // 2)]
        halves = [[(at % 16) * CHUNK + at // 16 + 8 * half for at in range(4 * WARP)] for half in range(2)]
        return [permute(matrix, half).view(U32) for matrix in matrices for half in halves]
    matrices = [rows.at(WARP * index).get(WARP) for index in range(_count(op))]
    return [*map(_transposed, matrices)] if "trans" in op else matrices


def store_matrices(op: Op, a: Pointer, r: list[Value]) -> None:
    op.warp.gather()
    rows = Field(buffer(CHUNK * WARP), U32)
    for index, matrix in enumerate(value.spread(WARP) for value in r):
        if "m16n8" in op:
            places = ((row, column) for row in range(_ROWS) for column in range(CHUNK))
            matrix = permute(matrix.view(U8), [(c % 8 * 4 + r // 2) * 4 + r % 2 + c // 8 * 2 for r, c in places])
        rows.at(WARP * index).set(_transposed(matrix) if op.satisfies("trans b16") else matrix)
    with _each_row(op, a, rows) as (host, own):
        store(host, load(own, U8, CHUNK))


for _syntax in (
    f"m8n8.{_TILES}.b16",
    f"m16n16.x1|x2.trans.{OWN_SHARED}?.b8",
    f"m16n16.x1|x2.trans.{OWN_SHARED}?.b8x16.b6x16_p32|b4x16_p64",
    f"m8n16.x1|x2|x4.{OWN_SHARED}?.b8x16.b6x16_p32|b4x16_p64",
):
    instruction(f"ldmatrix.sync.aligned.{_syntax}", "6.5 sm_75", _FLOORS, operands=_operands)(load_matrices)
declare(
    f"ldmatrix.sync.aligned.m8n16.x1|x2|x4.{OWN_SHARED}?.s8.s4",
    f"9.4 sm_90a {BLACKWELL}",
    operands=_operands,
    reason=LEFT_OPEN,
)
for _syntax in (f"m8n8.{_TILES}.b16", f"m16n8.x1|x2|x4.trans.{OWN_SHARED}?.b8"):
    instruction(f"stmatrix.sync.aligned.{_syntax}", "7.8 sm_90", _FLOORS, operands=_operands)(store_matrices)


@instruction("movmatrix.sync.aligned.m8n8.trans.b16 d:b32, a:b32!", "7.8 sm_75")
def transpose(op: Op, a: Value) -> Value:
    op.warp.gather()
    return _transposed(a)
