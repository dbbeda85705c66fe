"""Matrix instructions of a warp and of a warpgroup."""

import functools
import re

from ptxlab._isa.definition import Form, declare
from ptxlab._isa.types import DataType

_declare = functools.partial(declare, group="tensor-core instructions")
BLACKWELL = "sm_100f sm_110f sm_120f"
_SHARED = "shared|shared::cta"
_FP8, _NARROW = "e4m3|e5m2", "e4m3|e5m2|e3m2|e2m3|e2m1"
_INT8, _INT4 = "s8|u8", "s4|u4"
_SHAPE = re.compile(r"m(\d+)n(\d+)k(\d+)")
_WARP_BITS = 32 * 32


def _shape(form: Form) -> list[int]:
    return next([*map(int, found.groups())] for word in form.words if (found := _SHAPE.fullmatch(word)))


def _fragment(name: str, type: DataType, elements: int, bits: int = 0, is_lax: bool = False) -> str:
    """One lane's share of a matrix. Only a register of bits fits bf16x2, so that stands for every other float."""
    packed = "b32!" if is_lax else "bf16x2!" if type.is_float else "u32!"
    register = type.name if type.name in ("f32", "f64", "s32") else "f16x2" if type.name == "f16" else packed
    count = elements * (bits or type.bits) // _WARP_BITS // (1 + (register == "f64"))
    return f"{name}:{register.rstrip('!')}*{count}{'!' * (register == packed)}"


def _wmma_fragment(form: Form, name: str, matrix: str, type: DataType) -> str:
    m, n, k = _shape(form)
    # Every f16 operand has eight registers, whatever its shape.
    elements = m * n if matrix in "cd" else 512 if type.name == "f16" else k * (m if matrix == "a" else n)
    return _fragment(name, type, elements)


def _wmma_access(form: Form) -> str:
    fragment = functools.partial(_wmma_fragment, form, matrix=form.pick("a|b|c|d"), type=form.types[0])
    return f"{fragment(name='d')}, [a], stride:u32?" if "load" in form else f"[a], {fragment(name='r')}, stride:u32?"


def _wmma_product(form: Form) -> str:
    types = form.types if len(form.types) == 4 else [form.types[0], *[DataType("f16", 16, "f16")] * 2, form.types[1]]
    return ", ".join(_wmma_fragment(form, name, name, type) for name, type in zip("dabc", types, strict=True))


_WMMA_SHAPES = "m16n16k16|m8n32k16|m32n8k16"
_WMMA_FLOORS = {
    "m8n32k16|m32n8k16": "6.1",
    "s8|u8|s32": "6.3 sm_72",
    "m8n8k32|m8n8k128": "6.3 sm_75",
    "bf16|m16n16k8|f64": "7.0 sm_80",
    "and": "7.1 sm_80",
    "shared::cta": "7.8",
    "aligned": "6.3",
}


def _wmma(syntax: str, operands: object, never: tuple[str, ...] = ()) -> None:
    assert callable(operands)
    _declare(f"wmma.{syntax.format('sync.aligned')}", "6.0 sm_70", _WMMA_FLOORS, never=never, operands=operands)
    older = (*never, "s8|u8|s4|u4|b1|s32|bf16|m16n16k8|f64|shared::cta")
    _declare(
        f"wmma.{syntax.format('sync')}", "6.0 sm_70", _WMMA_FLOORS, never=older, operands=operands, withdrawn="6.3"
    )


for _shapes, _inputs, _sums in (
    (_WMMA_SHAPES, f"f16|{_INT8}|bf16", "f16|f32|s32"),
    ("m16n16k8", "tf32", "f32"),
    ("m8n8k4", "f64", "f64"),
    ("m8n8k32", _INT4, "s32"),
    ("m8n8k128", "b1", "s32"),
):
    _place = f"{{}}.row|col.{_shapes}.global|{_SHARED}?"
    _wmma(f"load.a|b.{_place}.{_inputs}", _wmma_access, ("a col s4|u4|b1", "b row s4|u4|b1"))
    _wmma(f"load.c.{_place}.{_sums}", _wmma_access)
    _wmma(f"store.d.{_place}.{_sums}", _wmma_access)
for _syntax in (
    f"row|col.row|col.{_WMMA_SHAPES}.f16|f32.f16|f32",
    f"row|col.row|col.{_WMMA_SHAPES}.s32.s8.s8.s32.satfinite?",
    f"row|col.row|col.{_WMMA_SHAPES}.s32.u8.u8.s32.satfinite?",
    f"row|col.row|col.{_WMMA_SHAPES}.f32.bf16.bf16.f32",
    "row|col.row|col.m16n16k8.f32.tf32.tf32.f32",
    "row|col.row|col.m8n8k4.rn|rz|rm|rp?.f64.f64.f64.f64",
    "row.col.m8n8k32.s32.s4.s4.s32.satfinite?",
    "row.col.m8n8k32.s32.u4.u4.s32.satfinite?",
    "xor|and.popc.row.col.m8n8k128.s32.b1.b1.s32",
):
    _wmma(f"mma.{{}}.{_syntax}", _wmma_product)


def _mma_operands(form: Form) -> str:
    (m, n, k), (d, a, b, c, *_) = _shape(form), form.types
    is_sparse, bits = bool(form.pick(_SPARSE)), 8 * bool(form.pick("kind::f8f6f4|kind::mxf8f6f4"))
    # With this shape a warp does four products.
    copies = 4 if form.satisfies("m8n8k4 f16") else 1
    is_lax = is_sparse and (a.bits > 8 or not a.is_float)
    operands = [
        _fragment("d", d, copies * m * n),
        _fragment("a", a, copies * m * k // (1 + is_sparse), bits, is_lax),
        _fragment("b", b, copies * k * n, bits, is_lax),
        _fragment("c", c, copies * m * n),
    ]
    choices = 512 // (k * (bits or a.bits)) * 2 if a.name in ("f16", "bf16", "tf32") else 512 // (k * (bits or a.bits))
    operands += ["metadata:b32!", f"selector:u32#=0-{choices - 1}"] * is_sparse
    return ", ".join(operands + ["scale_a:b32!, ids_a:u16*2, scale_b:b32!, ids_b:u16*2"] * ("block_scale" in form))


def _mma(syntax: str, floor: str, higher: dict[str, str] | None = None, never: tuple[str, ...] = ()) -> None:
    _declare(f"mma.{syntax}", floor, higher, never=never, operands=_mma_operands)


_SPARSE = "sp|sp::ordered_metadata"
_DENSE = "sync.aligned.{}.row.col"
_SPARSE_FLOORS = {"sp::ordered_metadata": "8.5"}
_NEWER = "8.7 sm_120f"
_FP8_KIND = f"8.6 {BLACKWELL} ({_NEWER})"
_KIND_FLOORS = {"f16": "8.7", "sp::ordered_metadata f16": _NEWER, "e3m2|e2m3|e2m1": _NEWER}
_SCALES = ("scale_vec::2X ue4m3",)
for _d, _c in (("f16", "f16"), ("f32", "f16"), ("f32", "f32")):
    _mma(f"sync.aligned.m8n8k4.row|col.row|col.{_d}.f16.f16.{_c}", "6.4 sm_70")
for _sum in ("f16", "f32"):
    _mma(f"{_DENSE.format('m16n8k8|m16n8k16')}.{_sum}.f16.f16.{_sum}", "6.5 sm_75", {"m16n8k16": "7.0 sm_80"})
    _mma(f"{_DENSE.format('m16n8k16|m16n8k32')}.{_sum}.{_FP8}.{_FP8}.{_sum}", "8.4 sm_89", {"m16n8k16|f16": "8.7"})
    _mma(f"{_DENSE.format('m16n8k32')}.kind::f8f6f4.{_sum}.{_NARROW}.{_NARROW}.{_sum}", _FP8_KIND, _KIND_FLOORS)
    _mma(f"{_SPARSE}.{_DENSE.format('m16n8k16|m16n8k32')}.{_sum}.f16.f16.{_sum}", "7.1 sm_80", _SPARSE_FLOORS)
    _mma(
        f"sp::ordered_metadata.{_DENSE.format('m16n8k64')}.kind::f8f6f4.{_sum}.{_NARROW}.{_NARROW}.{_sum}",
        _FP8_KIND,
        _KIND_FLOORS,
    )
_mma(f"{_DENSE.format('m16n8k8|m16n8k16')}.f32.bf16.bf16.f32", "7.0 sm_80")
_mma(f"{_DENSE.format('m16n8k4|m16n8k8')}.f32.tf32.tf32.f32", "7.0 sm_80")
_mma(
    f"{_DENSE.format('m8n8k4|m16n8k4|m16n8k8|m16n8k16')}.rn|rz|rm|rp?.f64.f64.f64.f64",
    "7.0 sm_80",
    {"!m8n8k4": "7.8 sm_90"},
)
_mma(
    f"{_DENSE.format('m8n8k16|m16n8k16|m16n8k32')}.satfinite?.s32.{_INT8}.{_INT8}.s32",
    "6.5 sm_75",
    {"!m8n8k16": "7.0 sm_80"},
)
_mma(
    f"{_DENSE.format('m8n8k32|m16n8k32|m16n8k64')}.satfinite?.s32.{_INT4}.{_INT4}.s32",
    "6.5 sm_75",
    {"!m8n8k32": "7.0 sm_80"},
)
_mma(
    f"{_DENSE.format('m8n8k128|m16n8k128|m16n8k256')}.s32.b1.b1.s32.xor|and.popc",
    "7.0 sm_75",
    {"!m8n8k128": "7.0 sm_80", "and": "7.1 sm_80"},
)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k16|m16n8k32')}.f32.bf16.bf16.f32", "7.1 sm_80", _SPARSE_FLOORS)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k8|m16n8k16')}.f32.tf32.tf32.f32", "7.1 sm_80", _SPARSE_FLOORS)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k64')}.f32.{_FP8}.{_FP8}.f32", "8.4 sm_89", _SPARSE_FLOORS)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k32|m16n8k64')}.satfinite?.s32.{_INT8}.{_INT8}.s32", "7.1 sm_80", _SPARSE_FLOORS)
_mma(f"{_SPARSE}.{_DENSE.format('m16n8k64|m16n8k128')}.satfinite?.s32.{_INT4}.{_INT4}.s32", "7.1 sm_80", _SPARSE_FLOORS)
for _prefix, _k, _four_bits in (("", 32, _NEWER), ("sp::ordered_metadata.", 64, "8.7 sm_120a sm_121a")):
    _bytes, _nibbles = (_prefix + _DENSE.format(f"m16n8k{k}") for k in (_k, 2 * _k))
    _mma(f"{_bytes}.kind::mxf8f6f4.block_scale.scale_vec::1X?.f32.{_NARROW}.{_NARROW}.f32.ue8m0", _NEWER)
    _mma(f"{_nibbles}.kind::mxf4.block_scale.scale_vec::2X?.f32.e2m1.e2m1.f32.ue8m0", _four_bits)
    _syntax = f"{_nibbles}.kind::mxf4nvf4.block_scale.scale_vec::2X|scale_vec::4X.f32.e2m1.e2m1.f32.ue8m0|ue4m3"
    _mma(_syntax, _four_bits, {"scale_vec::4X ue8m0": "9.1"}, _SCALES)


def _tiles(form: Form) -> str:
    count = int(form.pick("x1|x2|x4")[1]) * (1 + ("m16n16" in form))
    return f"d:b32*{count}, [a]" if form.name == "ldmatrix" else f"[a], r:b32*{count}!"


_TILES = f"x1|x2|x4.trans?.{_SHARED}?"
_TILE_FLOORS = {"shared::cta": "7.8", "!m8n8": f"8.6 {BLACKWELL}"}
for _syntax in (
    f"m8n8.{_TILES}.b16",
    f"m16n16.x1|x2.trans.{_SHARED}?.b8",
    f"m16n16.x1|x2.trans.{_SHARED}?.b8x16.b6x16_p32|b4x16_p64",
    f"m8n16.x1|x2|x4.{_SHARED}?.b8x16.b6x16_p32|b4x16_p64",
):
    _declare(f"ldmatrix.sync.aligned.{_syntax}", "6.5 sm_75", _TILE_FLOORS, operands=_tiles)
_declare(f"ldmatrix.sync.aligned.m8n16.x1|x2|x4.{_SHARED}?.s8.s4", f"9.4 sm_90a {BLACKWELL}", operands=_tiles)
for _syntax in (f"m8n8.{_TILES}.b16", f"m16n8.x1|x2|x4.trans.{_SHARED}?.b8"):
    _declare(f"stmatrix.sync.aligned.{_syntax}", "7.8 sm_90", _TILE_FLOORS, operands=_tiles)
_declare("movmatrix.sync.aligned.m8n8.trans.b16 d:b32, a:b32!", "7.8 sm_75")


def _wgmma_operands(form: Form, a_in_registers: bool) -> str:
    (m, n, _), (d, a, _) = _shape(form), form.types
    operands = [_fragment("d", d, m * n // 4), _fragment("a", a, 4096, 1) if a_in_registers else "a:b64^", "b:b64^"]
    operands += ["metadata:b32!", f"selector:u32#=0-{int(a.bits > 8)}"] * ("sp" in form) + ["accumulates:pred=0-1"]
    operands += ["scale_a:s32#=-1/1", "scale_b:s32#=-1/1"] * a.is_float
    return ", ".join(operands + ["transposes_a:u32#=0-1", "transposes_b:u32#=0-1"][a_in_registers:] * (a.bits == 16))


_ANY_WIDTH, _INTEGER_WIDTHS = range(8, 257, 8), (8, 24, *range(16, 257, 16))
for _types, _k, _widths in (
    ("f16|f32.f16.f16", 16, _ANY_WIDTH),
    ("f32.bf16.bf16", 16, _ANY_WIDTH),
    ("f32.tf32.tf32", 8, _ANY_WIDTH),
    (f"f16|f32.{_FP8}.{_FP8}", 32, _ANY_WIDTH),
    (f"satfinite?.s32.{_INT8}.{_INT8}", 32, _INTEGER_WIDTHS),
    ("s32.b1.b1.and.popc", 256, _INTEGER_WIDTHS),
):
    for _sparse, _depth in (("", _k), ("sp.", 2 * _k))[: 1 if _k == 256 else 2]:
        _syntax = (
            f"wgmma.mma_async.{_sparse}sync.aligned.{'|'.join(f'm64n{n}k{_depth}' for n in sorted(_widths))}.{_types}"
        )
        for _in_registers in (False, True):
            _operands = functools.partial(_wgmma_operands, a_in_registers=_in_registers)
            _declare(_syntax, "8.0 sm_90a", {"sp": "8.2", "s8 u8": "8.4"}, operands=_operands)
_declare("wgmma.fence|commit_group.sync.aligned", "8.0 sm_90a")
_declare("wgmma.wait_group.sync.aligned count:u32#=0-", "8.0 sm_90a")


def repeats(form: Form) -> int:
    """The N of `.xN`."""
    return next(int(word[1:]) for word in form.words if word[0] == "x" and word[1:].isdigit())


def repeated(most: int, least: int = 1) -> str:
    return "|".join(f"x{1 << power}" for power in range(least.bit_length() - 1, most.bit_length()))


def _sparse_sizes(form: Form) -> list[int]:
    """The registers of the dense data, the indices and the kept data."""
    kept, dense = map(int, next(word[4:] for word in form.words if word.startswith("sp::")).split(":"))
    element, index = (type.bits for type in form.types)
    groups = repeats(form) * (16 // element if form.name == "spcompress" else 1)
    return [-(-groups * bits // 32) for bits in (dense * element, kept * index, kept * element)]


def _sparse_operands(form: Form) -> str:
    template = (
        "d:b32*{1}, d2:b32*{2}, a:b32*{0}, descriptor:b32!"
        if form.name == "spcompress"
        else "d:b32*{}, a:b32*{}!, b:b32*{}!"
    )
    return template.format(*_sparse_sizes(form))


def _can_decompress(form: Form) -> bool:
    kept, dense = map(int, form.words[2][4:].split(":"))
    (element, index), sizes = (type.bits for type in form.types), _sparse_sizes(form)
    fits = kept * element <= 32 <= dense * element * repeats(form) <= 4096 and sum(sizes) <= 253
    return fits and (index == 4 or dense <= 4)


_RATIOS = "|".join(f"sp::{kept}:{dense}" for kept in (1, 2, 4) for dense in (2, 4, 8, 16) if kept < dense)
_declare(f"spcompress.b8|b16.b2|b4.sp::2:4.{repeated(64)}", "9.4 sm_107a", operands=_sparse_operands)
_declare(
    f"spdecompress.b8|b16.b2|b4.{_RATIOS}.{repeated(64)}",
    "9.4 sm_107a",
    when=_can_decompress,
    operands=_sparse_operands,
)
