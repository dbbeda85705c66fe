"""Copies of a box of a tensor, row by row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ptxlab._isa import tensor_map
from ptxlab._isa.chapters import mbarrier
from ptxlab._isa.chapters.asynchronous_copies import (
    BULK_FLOORS,
    HINT,
    HOPPER,
    PRIORITY,
    REPORT,
    SPOILT,
    VALIDITY,
    check_same_block,
    hint,
    policy,
    reduce_into,
)
from ptxlab._isa.chapters.floating_point import OUT_OF_BOUNDS_NAN
from ptxlab._isa.chapters.mbarrier import BYTES, MULTICAST, each_receiver, mask
from ptxlab._isa.chapters.tensor_memory import GROUP
from ptxlab._isa.definition import Form, Op, instruction, only_if, per_thread, traits
from ptxlab._isa.floors import DATA_CENTRE, LEFT_OPEN, ONLY_RUBIN, RUBIN
from ptxlab._isa.tensor_map import ELEMENTS, PADDED_4, PADDED_6
from ptxlab._isa.warp import RANK_SHIFT, Bytes, Pointer, Warp
from ptxlab._lanes import memory
from ptxlab._lanes.control import Mutable, block, buffer, counting, when
from ptxlab._lanes.formats import SINGLE, TF32
from ptxlab._lanes.memory import Field, load, store
from ptxlab._lanes.operations import clamp, join, maximum, permute
from ptxlab._lanes.routines import routine
from ptxlab._lanes.values import S32, S64, U8, U16, U32, U64, Value, constant, per_lane, select

_CHUNK, _LINE = 16, 128
_LONGEST_ROW = 256 * 8
_REDUCIBLE = {
    "add": "u32 s32 u64 f16 bf16 f32 f32.ftz f64 tf32 tf32.ftz",
    "min max": "u32 s32 u64 s64 f16 bf16",
    "inc dec": "u32",
    "and or xor": "u32 s32 u64 s64",
}


def _look_up(table: Sequence[int], index: Value) -> Value:
    size = 1 << (len(table) - 1).bit_length()
    return per_lane(U32, [*table, *[0] * (size - len(table))]).lane(index & size - 1)


class _Box(NamedTuple):
    """The part of a tensor that one instruction moves."""

    mode: str
    """`tile`, `rows` or `im2col`."""
    axes: int
    map: Value
    at: list[Value]
    offsets: list[Value]

    def read(self, name: str, axis: int = 0) -> Value:
        return tensor_map.field(self.map, name).at(axis).get().to(U32)

    @property
    def bits(self) -> Value:
        return _look_up(tensor_map.ELEMENT_BITS, self.read("elemtype"))

    @property
    def row_bytes(self) -> Value:
        """In global memory."""
        return self.read("box_dim") * self.bits >> 3

    @property
    def chunk_bytes(self) -> Value:
        """Those of global memory that one chunk of shared memory holds."""
        return select(self.read("elemtype") >= PADDED_4, self.bits * 2, _CHUNK)

    @property
    def span(self) -> Value:
        return _look_up(tensor_map.SWIZZLE_SPANS, self.read("swizzle_mode"))

    @property
    def pitch(self) -> Value:
        """Of the rows in shared memory."""
        return maximum(self.row_bytes // self.chunk_bytes * _CHUNK, self.span)

    def _steps(self, axis: int) -> Value:
        step = self.read("element_stride", axis)
        return (self.read("box_dim", axis) + step - 1) // step

    @property
    def rows(self) -> Value:
        count = {"rows": constant(U32, 4), "im2col": self.read("box_dim", 1)}.get(self.mode, constant(U32, 1))
        for axis in range(1, self.axes) if self.mode == "tile" else ():
            count *= self._steps(axis)
        return count

    @contextmanager
    def each_row(self) -> Iterator[tuple[Value, list[Value]]]:
        """Its number, and its coordinates from axis 1."""
        places = [Mutable.of(each) for each in self.at[1:]]
        with counting(self.rows) as row:
            if self.mode == "rows":
                chosen = self.at[1]
                for index, each in enumerate(self.at[2:], 1):
                    chosen = select(row == index, each, chosen)
                yield row, [chosen]
                return
            offsets = (*(each.to(S32) for each in self.offsets), *[constant(S32, 0)] * self.axes)
            yield row, [place.get() + offset for place, offset in zip(places, offsets, strict=False)]
            with block() as done:
                for axis, place in enumerate(places, 1):
                    start, end = self.at[axis], self.at[axis] + self.read("box_dim", axis).signed
                    step = self.read("element_stride", axis).signed
                    if self.mode == "im2col" and axis == self.axes - 1:
                        place.set(place.get() + 1)
                        break
                    if self.mode == "im2col":
                        start = self.read("lower_corner", axis - 1).signed
                        end = (self.read("global_dim", axis) + self.read("upper_corner", axis - 1)).signed
                    place.set(place.get() + step)
                    with when(place.get() < end):
                        done.goto()
                    place.set(start)

    def locate(self, coordinates: list[Value]) -> tuple[Pointer, Value, Value]:
        """A row's part inside the tensor: its address, its offset in the row, and its size, which may be 0."""
        first, bits = self.at[0].to(S64), self.bits.to(S64)
        ends = (0, self.read("global_dim").to(S64))
        low, high = ((clamp(end - first, 0, self.read("box_dim").to(S64)) * bits >> 3).to(U32) for end in ends)
        address = tensor_map.field(self.map, "global_address").get() + (first * bits >> 3).unsigned + low.to(U64)
        for axis, coordinate in enumerate(coordinates, 1):
            high = select((coordinate >= 0) & (coordinate.unsigned < self.read("global_dim", axis)), high, low)
            address += coordinate.to(U64) * tensor_map.field(self.map, "global_stride").at(axis - 1).get()
        return Pointer("global", address), low, high - low

    @contextmanager
    def each_chunk(self, row: Value, shared: Pointer, host: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Its offset in the row, its host address in shared memory, and whether its halves change places."""
        span, atomicity = self.span, self.read("swizzle_atomicity")
        atom = select(span == _LINE, _look_up(tensor_map.ATOMS, atomicity), _CHUNK)
        places = select(span == 96, 1, maximum(span // atom, 1) - 1)
        flips = (span == _LINE) & (atomicity == tensor_map.FLIPPED_ATOM)
        address = Mutable.of(shared.address + row * self.pitch)
        with counting(self.row_bytes, self.chunk_bytes) as offset:
            line = address.get() >> 7
            swizzled = (address.get() ^ (line & places) * atom) - shared.address
            yield offset.to(U64), host + swizzled.to(U64), flips & ((line & 1) != 0)
            address.set(address.get() + _CHUNK)

    def reach(self, warp: Warp, shared: Pointer, *, writes: bool) -> tuple[Value, Value]:
        """The host address and the size of its part of shared memory."""
        size = self.rows * self.pitch
        return warp.reach(shared, size, _LINE, writes=writes), size


def _flipped(chunk: Value, flips: Value) -> Value:
    return select(flips, permute(chunk, [*range(8, 16), *range(8)]), chunk)


@routine
def _check(warp: Warp, box: _Box, stores: bool) -> None:
    """What a driver would refuse, a kernel can still write into a map."""
    is_map = (box.read("rank") < tensor_map.MOST_AXES) & (box.read("box_dim") != 0) & (box.read("is_im2col") < 2)
    warp.require(is_map, "these bytes are no tensor map")
    warp.require(
        box.read("rank") + 1 == box.axes,
        f"this is for {box.axes} axes, but its tensor map has {{}}",
        box.read("rank") + 1,
    )
    is_im2col = box.read("is_im2col") != 0
    warp.require(
        is_im2col if box.mode == "im2col" else ~is_im2col,
        "its tensor map is for the other of the modes tile and im2col",
    )
    warp.require(box.read("interleave_layout") == 0, "interleaved tensors are not supported", kind="unsupported")
    is_sound = (box.read("elemtype") <= PADDED_6) & (box.read("swizzle_mode") < len(tensor_map.SWIZZLE_SPANS))
    for axis in range(2 if box.mode == "im2col" else box.axes):
        is_sound &= box.read("box_dim", axis) - 1 < (1024 if axis and box.mode == "im2col" else 256)
    for axis in range(1, box.axes):
        is_sound &= box.read("element_stride", axis) - 1 < 8
        stride = tensor_map.field(box.map, "global_stride").at(axis - 1).get()
        warp.require((stride & 15) == 0, "a tensor's strides are multiples of 16 bytes, but one is {}", stride)
    warp.require(is_sound, "this is no tensor map, or its box, element strides, type or swizzle are out of range")
    warp.require(
        box.row_bytes % box.chunk_bytes == 0, "a box's rows have a multiple of 16 bytes, not {}", box.row_bytes
    )
    warp.require(
        (box.span == 0) | (box.pitch == box.span), "rows of {} bytes do not fit a swizzle of {}", box.pitch, box.span
    )
    warp.require(box.rows.to(U64) * box.pitch.to(U64) < 1 << RANK_SHIFT, "its box is larger than any shared memory")
    start = tensor_map.field(box.map, "global_address").get() + (box.at[0].to(S64) * box.bits.to(S64) >> 3).unsigned
    warp.require(
        (start & 15) == 0,
        "misaligned box: its rows start at {:#x}, which is not a multiple of 16",
        start,
        kind="address",
    )
    if box.mode == "rows":
        warp.require(
            box.read("box_dim", 1) == 1, "a box of single rows has the height 1, not {}", box.read("box_dim", 1)
        )
    for each in box.at if stores else ():
        warp.require(each >= 0, "a store's coordinates cannot be negative, but one is -{}", -each)


def _complete_load(warp: Warp, box: _Box, map: Bytes, to: Pointer, barrier: Pointer) -> None:
    box = box._replace(map=map.address)
    staged, host, type = buffer(_LONGEST_ROW + _CHUNK), box.reach(warp, to, writes=True)[0], box.read("elemtype")
    filler = select(box.read("fill_mode") != 0, constant(U16, OUT_OF_BOUNDS_NAN), 0).spread(_CHUNK // 2)
    with box.each_row() as (row, coordinates):
        inside, offset, size = box.locate(coordinates)
        with when(size != box.row_bytes), counting(box.row_bytes, _CHUNK) as at:
            store(staged + at.to(U64), filler)
        with when(size != 0):
            memory.copy(staged + offset.to(U64), warp.reach(inside, size, 1, writes=False), size)
            with when(type - ELEMENTS.index("tf32") < 2), counting(size, 4) as at:
                word = Field(staged + (offset + at).to(U64), U32)
                # A load keeps subnormals, even of the type tf32.ftz.
                word.set(TF32.encode(SINGLE.decode(word.get())) << SINGLE.fraction_bits - TF32.fraction_bits)
        with box.each_chunk(row, to, host) as (at, place, flips):
            store(place, _flipped(load(staged + at, U8, _CHUNK), flips))
    mbarrier.signal(warp, barrier, 0, box.rows * box.row_bytes)


def _packed(chunk: Value) -> Value:
    """Sixteen bytes with six bits each, in the first twelve."""
    words = join([permute(chunk, range(part, _CHUNK, 4)) & 63 for part in range(4)], 6).to(U32)
    return permute(words.view(U8), [index // 3 * 4 % _CHUNK + index % 3 for index in range(_CHUNK)])


def _reducible(operation: str) -> list[str]:
    return next(types.split() for names, types in _REDUCIBLE.items() if operation in names.split())


def _complete_store(warp: Warp, box: _Box, map: Bytes, source: Pointer, operation: str) -> None:
    box = box._replace(map=map.address)
    staged, host, type = buffer(_LONGEST_ROW + _CHUNK), box.reach(warp, source, writes=False)[0], box.read("elemtype")
    with box.each_row() as (row, coordinates):
        inside, offset, size = box.locate(coordinates)
        with when(size != 0):
            with box.each_chunk(row, source, host) as (at, place, _):
                chunk = load(place, U8, _CHUNK)
                store(staged + at, select(type == PADDED_6, _packed(chunk), chunk))
            hosts = warp.reach(inside, size, 1, writes=True), staged + offset.to(U64)
            if not operation:
                memory.copy(*hosts, size)
            for name in _reducible(operation) if operation else ():
                with when(type == ELEMENTS.index(name)):
                    reduce_into(
                        operation, name.removesuffix(".ftz").replace("tf32", "f32"), ".ftz" in name, *hosts, size
                    )


def _box(op: Op, map: Pointer, at: list[Value], offsets: list[Value]) -> tuple[_Box, Bytes]:
    host = op.warp.reach(map, tensor_map.SIZE, tensor_map.ALIGNMENT, writes=False)
    mode = "rows" if op.pick("tile::gather4|tile::scatter4") else "im2col" if op.pick(_IM2COL) else "tile"
    box = _Box(mode, int(op.pick(DIMENSIONS)[0]), host, at, offsets)
    _check(op.warp, box, "bulk_group" in op)
    return box, Bytes(host, tensor_map.SIZE)


@traits(uses_async_proxy=True, reaches_again=True)
@per_thread
def load_box(
    op: Op,
    to: Pointer,
    map: Pointer,
    at: list[Value],
    barrier: Pointer,
    offsets: Sequence[Value] = (),
    mask: Value | None = None,
) -> None:
    warp, (box, copy) = op.warp, _box(op, map, at, [*offsets])

    def issue(to: Pointer, barrier: Pointer) -> None:
        host, size = box.reach(warp, to, writes=True)
        with when(box.pitch == box.row_bytes):
            memory.fill(host, SPOILT, size)
        mbarrier.checked(warp, barrier)
        warp.later("signals", _complete_load, box, copy, to, barrier, signals=barrier)

    if mask is None:
        check_same_block(warp, to, barrier, 1 + ("cta_group::2" in op))
        return issue(to, barrier)
    with each_receiver(warp, mask) as rank:
        # In a pair, the signal goes to the block whose rank is as even as the mbarrier's.
        signalled = rank & -2 | barrier.address >> RANK_SHIFT & 1 if "cta_group::2" in op else rank
        issue(to.in_block(rank), barrier.in_block(signalled))


@traits(uses_async_proxy=True, reaches_again=True, is_strong="reduce")
@per_thread
def store_box(op: Op, map: Pointer, at: list[Value], from_: Pointer) -> None:
    (box, copy), operation = _box(op, map, at, []), op.pick("add|min|max|inc|dec|and|or|xor")
    types = _reducible(operation) if operation else None
    allowed = sum(1 << ELEMENTS.index(name) for name in types) if types else ~(1 << PADDED_4)
    type = box.read("elemtype")
    op.warp.require(
        (constant(U32, allowed) >> type & 1) != 0, "this cannot write a tensor of the element type {}", type
    )
    box.reach(op.warp, from_, writes=False)
    op.warp.later("bulk", _complete_store, box, copy, from_, operation)


DIMENSIONS = "1d|2d|3d|4d|5d"
OVERRIDES = "override::global_address?.override::global_dim|override::global_dim_stride?"
_LOADS = "tile|tile::gather4|im2col|im2col::w|im2col::w::128?"
_STORES = "tile|im2col_no_offs|im2col_no_offs::w"
_IM2COL = "im2col|im2col::w|im2col::w::128|im2col_no_offs|im2col_no_offs::w"
TENSOR_CONFLICTS = [
    "tile::gather4|tile::scatter4 !2d",
    f"{_IM2COL} 1d|2d",
    "override::global_dim|override::global_dim_stride !override::global_address",
    f"override::global_dim|override::global_dim_stride {_IM2COL}|tile::gather4|tile::scatter4",
    "override::global_dim !1d",
    "override::global_dim_stride 1d",
]
_TENSOR_FLOORS = BULK_FLOORS | {
    f"tile::scatter4|im2col::w::128|{GROUP}": DATA_CENTRE,
    "tile::gather4|im2col::w": "8.6 sm_100",
    "tile::gather4|im2col::w !shared::cta": DATA_CENTRE,
    "override::global_address|im2col_no_offs::w": RUBIN,
}
_REFUSED = {
    f"{VALIDITY}|override::global_address|im2col_no_offs::w": ONLY_RUBIN,
    "im2col::w|im2col::w::128": LEFT_OPEN,
}


def tensor(form: Form, base: str = "base:b64") -> str:
    """A tensor map, what overrides it, and coordinates."""
    rank, parts = int(form.pick(DIMENSIONS)[0]), ["map", *only_if("override::global_address" in form, base)]
    parts += only_if(form.pick("override::global_dim|override::global_dim_stride"), f"sizes:b16*{rank}")
    parts += only_if("override::global_dim_stride" in form, f"strides:b32*{rank - 1}", "upper:b16")
    return f"[{','.join(parts)},at:s32*{5 if form.pick('tile::gather4|tile::scatter4') else rank}]"


def _tensor_operands(form: Form) -> str:
    count = (
        int(form.pick(DIMENSIONS)[0]) - 2 if "im2col" in form else (2 if form.pick("im2col::w|im2col::w::128") else 0)
    )
    is_hint = "prefetch" in form or form.name == "applypriority"
    places = (
        [tensor(form)]
        if is_hint
        else ["[to]", tensor(form), "[barrier:mbarrier]"]
        if BYTES in form
        else [tensor(form), "[from_:source]"]
    )
    return ", ".join(places + only_if(count, f"offsets:b16*{count}^") + mask(form) + policy(form))


for _syntax, _floor in (
    (
        f"cp.async.bulk.tensor.{DIMENSIONS}.shared::cta.global.{_LOADS}.{BYTES}.{GROUP}?.{REPORT}?.{HINT}",
        "8.6 sm_90",
    ),
    (
        f"cp.async.bulk.tensor.{DIMENSIONS}.shared::cluster.global.{_LOADS}.{BYTES}.{MULTICAST}?.{GROUP}?.{REPORT}?.{HINT}",
        HOPPER,
    ),
    (f"cp.async.bulk.tensor.{DIMENSIONS}.global.shared::cta.{_STORES}|tile::scatter4?.bulk_group.{HINT}", HOPPER),
    (
        f"cp.reduce.async.bulk.tensor.{DIMENSIONS}.global.shared::cta.add|min|max|inc|dec|and|or|xor.{_STORES}?.bulk_group.{HINT}",
        HOPPER,
    ),
    (f"cp.async.bulk.prefetch.tensor.{DIMENSIONS}.L2.global.{_LOADS}.{PRIORITY}", HOPPER),
    (f"applypriority.async.bulk.tensor.{DIMENSIONS}.global?.bulk_group.{_LOADS}.L2::evict_normal", RUBIN),
):
    _meaning = load_box if BYTES in _syntax else store_box if ".global.shared" in _syntax else hint
    _rules = {"never": TENSOR_CONFLICTS, "operands": _tensor_operands, "refused": {} if _meaning is hint else _REFUSED}
    instruction(f"{_syntax}.{OVERRIDES}", _floor, _TENSOR_FLOORS, **_rules)(_meaning)  # type: ignore[arg-type]
