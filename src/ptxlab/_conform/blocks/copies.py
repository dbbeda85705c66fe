"""Operations for bulk reductions of floats, and for tensor copies whose map is built on the device."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptxlab._conform import rows
from ptxlab._conform.blocks.case import BlockCase, forms_of
from ptxlab._conform.blocks.kernel import BlockKernel, wait_for
from ptxlab._conform.blocks.layouts import sum_column
from ptxlab._conform.operation import BLOCK, Bits, Column, from_table
from ptxlab._isa.definition import Form
from ptxlab._isa.floors import BLACKWELL
from ptxlab._isa.tensor_map import ELEMENT_BITS, ELEMENTS, SWIZZLE_SPANS
from ptxlab._isa.types import TYPES
from ptxlab._isa.variants import find_forms

_REDUCED_ROWS = 4 * BLOCK
_PITCH, _HEIGHT = 128, 16
"""Of the tensor, in bytes and in rows."""
_SIZE = _PITCH * _HEIGHT
_MAPS = f"8.6 sm_90a {BLACKWELL}"
"""Higher than `tensormap.replace` needs, to shut out older compilers: they take its strides in another unit."""
_LOAD = "cp.async.bulk.tensor.2d.shared::cta.global.tile.mbarrier::complete_tx::bytes"
_STORE = "cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group"
_COMPLETE = ("@%is_first cp.async.bulk.commit_group;", "@%is_first cp.async.bulk.wait_group 0;")


def _operand(form: Form, type: str, index: int) -> Bits:
    columns = Column("cell", type), Column("b", type)
    return from_table(columns, rows.generate(form, columns, _REDUCED_ROWS))[index]


def _reduce(form: Form, kernel: BlockKernel) -> None:
    """Each thread gives one element of each side, and one thread reduces its block's."""
    type = "bf16x2" if "bf16" in form else sum_column(form.types[0].name)
    bits = TYPES[type].bits
    size = bits // 8
    (cell,), (b,) = (
        kernel.load(name, 1, functools.partial(_operand, form, type, at), type) for at, name in enumerate(("cell", "b"))
    )
    (d,) = kernel.registers("d", 1, type)
    kernel.declare(
        f".global .align 16 .b8 cells[{size * _REDUCED_ROWS}];", f".shared .align 16 .b8 sources[{size * BLOCK}];"
    )
    kernel.add(
        "mov.u64 %at, sources;",
        f"mad.wide.u32 %at, %thread, {size}, %at;",
        f"st.shared.b{bits} [%at], {b};",
        "mov.u64 %at, cells;",
        f"mad.wide.u32 %at, %row, {size}, %at;",
        f"st.global.b{bits} [%at], {cell};",
        "fence.proxy.async;",
        "bar.sync 0;",
        f"@%is_first {form} [%at], [sources], {size * BLOCK};",
        *_COMPLETE,
        "bar.sync 0;",
        f"ld.global.b{bits} {d}, [%at];",
    )
    kernel.store([d], type)


def _tensor() -> Bits:
    """Special values and ties of a rounding to tf32, which serve as any other type too."""
    words = rows.generate(find_forms("cvt.rna.tf32.f32")[0], (Column("a", "f32"),), 2 * _SIZE // 4)
    # The first rows only repeat the special values.
    return np.concatenate([words[:, :36], words[:, 36 - _SIZE // 4 :]], 1).astype("<u4").view(np.uint8)


class _BoxCase(NamedTuple):
    type: str = "u32"
    row_bytes: int = _PITCH
    swizzle: int = 0
    at: tuple[int, int] = (0, 0)
    row_step: int = 1
    fills_with_nan: bool = False
    stores: bool = False

    def case(self) -> BlockCase:
        details = [self.type, f"box={self._elements(self.row_bytes)}x{_HEIGHT}", "at={}:{}".format(*self.at)]
        details += [
            f"swizzle{self.swizzle}" if self.swizzle else "",
            f"step={self.row_step}" if self.row_step > 1 else "",
        ]
        form = find_forms(_STORE if self.stores else _LOAD)[0]
        return BlockCase(form, [*details, "nan_fill" if self.fills_with_nan else ""], self.write, needs=_MAPS)

    def _elements(self, size: int) -> int:
        return 8 * size // ELEMENT_BITS[ELEMENTS.index(self.type)]

    def _build_map(self, kernel: BlockKernel) -> None:
        """From zeros in shared memory. Its address in global memory is left in `%map`."""
        narrow = [
            ("rank", 1),
            ("box_dim", f"0, {self._elements(self.row_bytes)}"),
            ("box_dim", f"1, {_HEIGHT}"),
            ("global_dim", f"0, {self._elements(_PITCH)}"),
            ("global_dim", f"1, {_HEIGHT}"),
            ("element_stride", "0, 1"),
            ("element_stride", f"1, {self.row_step}"),
            ("elemtype", ELEMENTS.index(self.type)),
            ("interleave_layout", 0),
            ("swizzle_mode", SWIZZLE_SPANS.index(self.swizzle)),
            ("fill_mode", int(self.fills_with_nan)),
        ]
        fields = [("global_address", 64, "%at"), ("global_stride", 64, f"0, {_PITCH}")]
        kernel.declare(".global .align 128 .b8 map[128];", ".reg .b64 %map;", ".reg .pred %publishes;")
        kernel.buffer("draft", 128)
        kernel.add("bar.sync 0;", "cvta.global.u64 %at, tensor;", "cvta.global.u64 %map, map;")
        for field, bits, value in (*fields, *((field, 32, value) for field, value in narrow)):
            kernel.add(f"@%is_first tensormap.replace.tile.{field}.shared::cta.b1024.b{bits} [draft], {value};")
        kernel.add(
            "bar.sync 0;",
            "setp.eq.u32 %publishes, %warp, 0;",
            "@%publishes tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
            "[map], [draft], 128;",
            "@%publishes fence.proxy.tensormap::generic.acquire.gpu [%map], 128;",
        )

    def write(self, kernel: BlockKernel) -> None:
        """The destination starts as ones, so that a fill with zeros shows."""
        source, destination = ("box", "tensor") if self.stores else ("tensor", "box")
        spaces = {"box": "shared", "tensor": "global"}
        kernel.buffer(source, _SIZE, _tensor, spaces[source])
        kernel.buffer(destination, _SIZE, lambda: np.ones((1, _SIZE), np.uint8), spaces[destination])
        self._build_map(kernel)
        place = "[%map, {{{}, {}}}]".format(*self.at)
        if self.stores:
            kernel.add("fence.proxy.async;", "bar.sync 0;", f"@%is_first {_STORE} {place}, [box];", *_COMPLETE)
        else:
            kernel.declare(".shared .align 8 .b64 done;")
            size = self.row_bytes * _HEIGHT // self.row_step
            kernel.add(
                "@%is_first mbarrier.init.shared::cta.b64 [done], 1;",
                "fence.proxy.async;",
                "bar.sync 0;",
                f"@%is_first mbarrier.arrive.expect_tx.shared::cta.b64 _, [done], {size};",
                f"@%is_first {_LOAD} [box], {place}, [done];",
                *wait_for("done"),
                "bar.warp.sync -1;",
            )
        kernel.store_buffer(destination, _SIZE, "f32" if "f32" in self.type else "b32", spaces[destination])


def _boxes() -> Iterator[_BoxCase]:
    for stores in (False, True):
        yield _BoxCase(stores=stores)
        for row_bytes, swizzle in ((32, 32), (64, 64), (128, 128), (16, 32), (32, 64), (32, 128), (64, 128)):
            yield _BoxCase(row_bytes=row_bytes, swizzle=swizzle, stores=stores)
        yield from (_BoxCase(at=(8, 5), stores=stores), _BoxCase("tf32", stores=stores))
    yield from (_BoxCase(at=(-4, -3), swizzle=128), _BoxCase(row_step=2))
    yield from (_BoxCase(type) for type in ("f32", "f32.ftz", "tf32.ftz"))
    yield from (_BoxCase(type, at=(8, -3), fills_with_nan=True) for type in ("f16", "bf16", "f32", "f64", "tf32"))


def cases() -> Iterator[BlockCase]:
    for form in forms_of("cp", "reduce global f16|bf16|f32|f64", "tensor|relaxed|L2::cache_hint|cta|cluster|gpu|sys"):
        yield BlockCase(form, (), functools.partial(_reduce, form), _REDUCED_ROWS)
    yield from map(_BoxCase.case, _boxes())
