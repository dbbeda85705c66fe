"""`tcgen05`: Blackwell's tensor memory, and what moves data in and out of it.

An address is a lane << 16 | a column. Here the 128 lanes of a column lie side by side.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ptxlab._isa.chapters import mbarrier
from ptxlab._isa.chapters.compression import repeated, repeats
from ptxlab._isa.chapters.floating_point import extreme_of
from ptxlab._isa.chapters.mbarrier import MULTICAST, MULTICAST_FLOORS, each_receiver, mask
from ptxlab._isa.definition import Form, Op, declare, instruction, only_if, per_thread, traits
from ptxlab._isa.floors import DATA_CENTRE, ONLY_RUBIN, RUBIN
from ptxlab._isa.matrix.descriptors import CHUNK, in_containers, layout_of
from ptxlab._isa.warp import Bytes, Pointer, Registers, Warp
from ptxlab._lanes import memory
from ptxlab._lanes.control import Mutable, block, buffer, counting, when
from ptxlab._lanes.formats import SINGLE
from ptxlab._lanes.memory import Field, load, store
from ptxlab._lanes.operations import count_ones, low_bits, maximum, minimum, pick
from ptxlab._lanes.values import U8, U32, U64, WARP, Value, constant, select

LANES, _COLUMNS, _UNIT = 128, 512, 32
GROUP = "cta_group::1|cta_group::2"
EXACT = "8.6 sm_100a sm_103a sm_107a sm_110a"
_COUNT = "columns:u32=32/64/128/256/512"
_EXCLUSIVE_COUNT = "columns:u32=32-576%32"


def lane_of(address: Value) -> Value:
    """The top bits may hold the number of a scale factor."""
    return address >> 16 & 0x1FF


def cells(
    warp: Warp, rank: Value, address: Value, lanes: Value | int, columns: Value | int, writes: bool = False
) -> Field:
    """The first of a rectangle, which must be allocated. The next column is LANES further."""
    own, lane, column = warp.tensor_memory(rank), lane_of(address), address & 0xFFFF
    needed = low_bits(U32, (column + columns + _UNIT - 1) // _UNIT) & ~low_bits(U32, column // _UNIT)
    is_allocated = (column + columns <= _COLUMNS) & ((needed & ~own.allocated.get()) == 0)
    with when(~is_allocated, likely=False):
        ends, complaint = (column, column + columns - 1), "columns {} to {} of tensor memory are not all allocated"
        late = f"{complaint} when this completes; is its wait missing before `dealloc`?"
        warp.require(warp.fact("completing") == 0, late, *ends, kind="address")
        warp.require(is_allocated, complaint, *ends, kind="address")
    warp.require(lane + lanes <= LANES, "tensor memory has no lanes {} to {}", lane, lane + lanes - 1, kind="address")
    return warp.reach_cells(rank, column * LANES + lane, lanes, columns, writes=writes)


def first_block(warp: Warp, blocks: int) -> Value:
    """The rank of this block, or of the even one in its pair."""
    rank = warp.fact("cluster_ctarank")
    if blocks == 2:
        warp.require((rank | 1) < warp.fact("cluster_nctarank"), "this needs a pair of blocks in one cluster")
    return rank & -blocks


def blocks_of(form: Form) -> int:
    return 1 + ("cta_group::2" in form)


@instruction(f"tcgen05.alloc.{GROUP}.sync.aligned.shared::cta?.b32 [a], {_COUNT}", DATA_CENTRE)
@instruction(
    f"tcgen05.alloc.exclusive.{GROUP}.sync.aligned.shared::cta?.b32 [a], {_EXCLUSIVE_COUNT}",
    DATA_CENTRE,
    {"exclusive": "9.4"},
)
@traits(allocates=True)
def allocate(op: Op, a: Pointer, columns: Value) -> None:
    """The first block of a pair to ask allocates for both, since a product may use the other's columns at once."""
    warp = op.warp
    warp.gather()
    first_block(warp, blocks_of(op))
    ranks = [warp.fact("cluster_ctarank") ^ index for index in range(blocks_of(op))]
    own, columns = warp.tensor_memory(), columns.lane(0)
    is_regular = (columns % _UNIT == 0) if "exclusive" in op else count_ones(columns) == 1
    warp.require(
        is_regular & (columns - _UNIT <= _COLUMNS - _UNIT), "{} columns of tensor memory cannot be allocated", columns
    )
    warp.require(own.is_relinquished.get() == 0, "this block has relinquished its permit to allocate")
    peer = warp.tensor_memory(ranks[-1])
    with block() as done:

        def answer(start: Value) -> None:
            store(warp.reach(a._replace(address=a.address.lane(0)).in_cluster, 4, 4, writes=True), start)
            done.goto()

        with when((granted := own.granted.get()) != 0):
            own.granted.set(0)
            answer(granted - 1)
        with when(peer.granted.get() == 0), counting(_COLUMNS + 1 - columns, columns) as start:
            wanted = low_bits(U32, columns // _UNIT) << start // _UNIT
            with when(((own.allocated.get() | peer.allocated.get()) & wanted) == 0):
                for rank, each in zip(ranks, (own, peer), strict=False):
                    each.allocated.set(each.allocated.get() | wanted)
                    corner = cells(warp, rank, start, LANES, columns, writes=True)
                    memory.fill(corner.address, 0xFF, columns * (4 * LANES))
                if blocks_of(op) == 2:
                    peer.granted.set(start + 1)
                answer(start)
        warp.try_again()


@instruction(f"tcgen05.dealloc.{GROUP}.sync.aligned.b32 address^, {_COUNT}", DATA_CENTRE)
@instruction(
    f"tcgen05.dealloc.exclusive.{GROUP}.sync.aligned.b32 address^, {_EXCLUSIVE_COUNT}",
    DATA_CENTRE,
    {"exclusive": "9.4"},
)
def free(op: Op, address: Value, columns: Value) -> None:
    warp, address, columns = op.warp, address.lane(0), columns.lane(0)
    warp.gather()
    rank = warp.fact("cluster_ctarank")
    cells(warp, rank, address, LANES - lane_of(address), columns, writes=True)
    allocated = warp.tensor_memory(rank).allocated
    allocated.set(allocated.get() & ~(low_bits(U32, columns // _UNIT) << (address & 0xFFFF) // _UNIT))
    warp.progressed()


@instruction(f"tcgen05.relinquish_alloc_permit.{GROUP}.sync.aligned", DATA_CENTRE)
def relinquish(op: Op) -> None:
    op.warp.tensor_memory(op.warp.fact("cluster_ctarank")).is_relinquished.set(1)


@instruction("tcgen05.wait::ld|wait::st.sync.aligned", DATA_CENTRE)
@instruction("tcgen05.fence::before_thread_sync|fence::after_thread_sync", DATA_CENTRE)
def wait(op: Op) -> None:
    """A load completes at once, since a GPU too waits for it when a register is used."""
    if op.pick("wait::st|fence::before_thread_sync"):
        op.warp.wait("stores")


class _Transfer:
    """The cells that one repeat of a shape covers, for each lane and register."""

    def __init__(
        self, warp: Warp, shape: str, is_packed: bool, address: Value, count: Value, offset: Value, *, writes: bool
    ) -> None:
        self.shape, self.is_packed, self.count = shape, is_packed, count
        self.registers, self.width = {"16x64b": (1, 2), "16x128b": (2, 4), "16x256b": (4, 8)}.get(shape, (1, 1))
        lanes, own = WARP if shape == "32x32b" else 16, (warp.fact("warpid") & 3) * WARP
        is_own = (lane_of(address) >= own) & (lane_of(address) + lanes <= own + WARP)
        warp.require(
            is_own,
            "this warp has the 32 lanes of tensor memory from {}, and not all from {}",
            own,
            lane_of(address),
            kind="address",
        )
        starts = (address, address + offset)[: 1 + (shape == "16x32bx2")]
        self.corners = [
            cells(warp, warp.fact("cluster_ctarank"), each, lanes, count * (self.width << is_packed), writes)
            for each in starts
        ]

    def _place(self, lane: int, register: int) -> tuple[int, int]:
        """A run of 16 cells, and one of them."""
        return {
            "16x64b": (lane >> 1 & 1, (lane & 1) * 8 + lane // 4),
            "16x128b": (lane % 4, lane // 4 + 8 * register),
            "16x256b": (lane % 4 * 2 + register % 2, lane // 4 + register // 2 * 8),
        }.get(self.shape, divmod(lane, 16))

    @property
    def places(self) -> list[list[tuple[int, int]]]:
        return [[self._place(lane, register) for lane in range(WARP)] for register in range(self.registers)]

    @contextmanager
    def each_repeat(self) -> Iterator[tuple[Value, list[Field]]]:
        """Its first register, and its runs."""
        with counting(self.count) as index:
            first = [corner.at(index * (self.width * LANES << self.is_packed)) for corner in self.corners]
            runs = [first[0].at(column * LANES << self.is_packed) for column in range(self.width)]
            yield (
                index * self.registers,
                {"32x32b": [first[0], first[0].at(16)], "16x32bx2": first}.get(self.shape, runs),
            )


_SHAPES = "16x64b|16x128b|16x256b|32x32b|16x32bx2"


def _describe(op: Op, a: Pointer, offset: Value | None) -> tuple[str, bool, Value, Value, Value]:
    op.warp.gather()
    op.warp.require(a.address == a.address.lane(0), "all lanes must give the same address in tensor memory")
    offset = constant(U32, 0) if offset is None else offset
    return (
        op.pick(_SHAPES),
        bool(op.pick("pack::16b|unpack::16b")),
        a.address.lane(0),
        constant(U32, repeats(op)),
        offset,
    )


def load_cells(op: Op, d: Registers, a: Pointer, offset: Value | None = None) -> Value | None:
    transfer = _Transfer(op.warp, *_describe(op, a, offset), writes=False)
    with transfer.each_repeat() as (first, runs):
        words = [
            run.get(16) & 0xFFFF | run.at(LANES).get(16) << 16 if transfer.is_packed else run.get(16) for run in runs
        ]
        for index, places in enumerate(transfer.places):
            store(d.at(first + index), pick(words, places))
    return _reduce(op, d) if "red" in op else None


def _reduce(op: Op, d: Registers) -> Value:
    def read(index: Value | int) -> Value:
        return load(d.at(index), op.types[0].lanes_type, WARP) & (SINGLE.nan if "abs" in op else -1)

    best = Mutable.of(read(0))
    with counting(repeats(op)) as index:
        a, b = best.get(), read(index)
        if "f32" not in op:
            best.set(minimum(a, b) if "min" in op else maximum(a, b))
        else:
            loses = (SINGLE.is_nan(a) | SINGLE.is_nan(b)) & ("NaN" in op)
            best.set(select(loses, SINGLE.nan, extreme_of(SINGLE, op.pick("min|max"), a, b)))
    return best.get()


def _complete_store(warp: Warp, details: tuple[str, bool, Value, Value, Value], data: Bytes) -> None:
    transfer = _Transfer(warp, *details, writes=True)
    holders = {
        place: (index, lane) for index, places in enumerate(transfer.places) for lane, place in enumerate(places)
    }
    with transfer.each_repeat() as (first, runs):
        registers = [
            Field(data.address, U32).at((first + index) * WARP).get(WARP) for index in range(transfer.registers)
        ]
        for number, run in enumerate(runs):
            word = pick(registers, [holders[number, cell] for cell in range(16)])
            run.set(word & 0xFFFF if transfer.is_packed else word)
            if transfer.is_packed:
                run.at(LANES).set(word >> 16)


@traits(reaches_again=True)
def store_cells(op: Op, a: Pointer, r: Registers, offset: Value | None = None) -> None:
    details, count = _describe(op, a, offset), op.parameters[-1].length or 1
    _Transfer(op.warp, *details, writes=True)
    data = Bytes(buffer(4 * WARP * count), 4 * WARP * count)
    with counting(count) as index:
        memory.copy(data.address + (index * (4 * WARP)).to(U64), r.at(index), 4 * WARP)
    op.warp.later("stores", _complete_store, details, data)


def _complete_copy(warp: Warp, blocks: int, words: tuple[str, ...], address: Value, descriptor: Value) -> None:
    rows, bits = map(int, words[0][:-1].split("x"))
    # For each row, the lanes that get it.
    spreads = {"warpx4": (0, 32, 64, 96), "warpx2::02_13": (0, 64), "warpx2::01_23": (0, 32)}.get(words[1], (0,))
    with counting(blocks) as index:
        rank = first_block(warp, blocks) + index
        layout = layout_of(warp, descriptor, rank, is_blackwell=True)
        corner = cells(warp, rank, address, 97 if rows == 4 else LANES, bits // 32, writes=True)
        with counting(rows) as row, counting(bits // 8, CHUNK) as byte:
            chunk = in_containers(
                load(warp.reach(layout.along_k(row, byte), CHUNK, CHUNK, writes=False), U8, CHUNK), words[2]
            )
            lane = row * WARP if rows == 4 else row + (row & 32) if words[1] == "warpx2::01_23" else row
            for spread, part in ((spread, part) for spread in spreads for part in range(4)):
                corner.at(((byte >> 2) + part) * LANES + lane + spread).set(chunk.view(U32).lane(part))


@traits(uses_async_proxy=True)
@per_thread
def copy_cells(op: Op, a: Pointer, descriptor: Value) -> None:
    words = op.words[2], op.pick("warpx4|warpx2::02_13|warpx2::01_23"), op.pick("b6x16_p32|b4x16_p64")
    op.warp.later("pipeline", _complete_copy, blocks_of(op), words, a.address, descriptor)


def shift_down(warp: Warp, blocks: int, address: Value, quarters: int = 1) -> None:
    """As `shfl.down`: each of 32 lanes gets 32 bytes from the next, and the last keeps its own."""
    with counting(blocks) as index:
        corner = cells(warp, first_block(warp, blocks) + index, address, WARP * quarters, 8, writes=True)
        with counting(8) as column, counting(WARP * quarters, WARP) as lane:
            run = corner.at(column * LANES + lane)
            run.set(pick([run.get(WARP)], [(0, min(each + 1, WARP - 1)) for each in range(WARP)]))


@instruction(f"tcgen05.shift.{GROUP}.down [a:cell]", EXACT)
@per_thread
def shift(op: Op, a: Pointer) -> None:
    op.warp.require(
        lane_of(a.address) % WARP == 0, "a shift starts at a multiple of 32 lanes, not at {}", lane_of(a.address)
    )
    op.warp.later("pipeline", shift_down, blocks_of(op), a.address)


@instruction(
    f"tcgen05.commit.{GROUP}.mbarrier::arrive::one.sync_restrict::shared::read::mma::a?.shared::cluster?.{MULTICAST}?.b64",
    DATA_CENTRE,
    MULTICAST_FLOORS | {"sync_restrict::shared::read::mma::a": RUBIN},
    operands=lambda form: ", ".join(["[barrier:mbarrier]", *mask(form)]),
)
@per_thread
def commit(op: Op, barrier: Pointer, mask: Value | None = None) -> None:
    def issue(barrier: Pointer) -> None:
        mbarrier.checked(op.warp, barrier)
        op.warp.later("pipeline", mbarrier.signal, barrier, 1, signals=barrier)

    if mask is None:
        return issue(barrier)
    with each_receiver(op.warp, mask) as rank:
        issue(barrier.in_block(rank))


for _shape in ("128x256b|4x256b|128x128b", "64x128b.warpx2::02_13|warpx2::01_23", "32x128b.warpx4"):
    for _formats in ("", ".b8x16.b6x16_p32|b4x16_p64"):
        instruction(f"tcgen05.cp.{GROUP}.{_shape}{_formats} [a:cell], descriptor:b64^", DATA_CENTRE)(copy_cells)


def _transfer(form: Form) -> str:
    count, offset = (
        repeats(form) * (2 if "16x128b" in form else 4 if "16x256b" in form else 1),
        only_if("16x32bx2" in form, "offset:u32#"),
    )
    if "st" in form:
        return ", ".join(["[a:cell]", *offset, f"r:b32*{count}!@"])
    data = [f"d:b32*{-(-count // 32)}", f"d2:b32*{count // 2}"] if "spcompress" in form else [f"d:b32*{count}@"]
    return ", ".join([*data, *only_if("red" in form, "d3:1%"), "[a:cell]", *offset])


_TRANSFER = f"sync.aligned.{_SHAPES}.{repeated(128)}"
_TOO_MANY = ["16x128b x128", "16x256b x64|x128"]
instruction(f"tcgen05.ld.{_TRANSFER}.pack::16b?.b32", DATA_CENTRE, never=_TOO_MANY, operands=_transfer)(load_cells)
instruction(f"tcgen05.st.{_TRANSFER}.unpack::16b?.b32", DATA_CENTRE, never=_TOO_MANY, operands=_transfer)(store_cells)
instruction(
    f"tcgen05.ld.red.sync.aligned.32x32b|16x32bx2.{repeated(128, 2)}.min|max.abs?.NaN?.f32|u32|s32",
    "8.8 sm_103f sm_110f",
    never=["abs|NaN !f32"],
    operands=_transfer,
)(load_cells)
declare(
    f"tcgen05.ld.red?.spcompress.sync.aligned.32x32b.{repeated(128, 4)}.min|max.sp::2:4.abs?.NaN?.f32.b2",
    "9.4 sm_107a",
    never=["NaN !red"],
    reason=ONLY_RUBIN,
    operands=_transfer,
)
