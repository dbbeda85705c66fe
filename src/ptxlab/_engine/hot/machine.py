"""The arguments of a fused function, and the memory that it lays out behind them."""

import ctypes
from typing import NamedTuple

from ptxlab._engine.handlers.structs import Struct
from ptxlab._engine.hot.layout import Layout
from ptxlab._engine.hot.listing import Flow, Listing
from ptxlab._engine.hot.shapes import RegisterShape
from ptxlab._engine.native import C
from ptxlab._isa.symbols import round_up
from ptxlab._lanes.affine import Affine
from ptxlab._lanes.formats import Canonical
from ptxlab._lanes.memory import Field, load, load_to_blend, store
from ptxlab._lanes.values import F32, U32, WARP, Mask, Type, Value


class Caution(NamedTuple):
    """What is not guessed."""

    careful: frozenset[int] = frozenset()
    """The records that have often sent a warp back to tier 1."""
    split: frozenset[int] = frozenset()
    """The edges that lanes are known to part at. At any other, all are taken to go the same way."""


class Job(NamedTuple):
    """All that decides a fused function."""

    listing: Listing
    layout: Layout
    sm: int
    parameter_bytes: int
    has_avx512: bool
    """Only then are the host's gathers and masked accesses quick."""
    caution: Caution


class Machine:
    def __init__(self, job: Job, *arguments: Value) -> None:
        self.job, self.flow = job, Flow(job.listing)
        self.warp_address, self.frame, self.slots, self._block, self.records, self._sites = arguments
        self.slot_bytes = 0
        self._slots: dict[object, int] = {}
        self.sites: dict[tuple[int, bool], int] = {}
        """The number of each `struct Reach`, by its record's first word and whether it is for writing."""

    @property
    def warp(self) -> Struct:
        return Struct(C.Warp, self.warp_address)

    @property
    def block(self) -> Struct:
        return Struct(C.Block, self._block)

    def slot(self, key: object, size: int) -> int:
        """The offset of a place among each warp's slots."""
        if key not in self._slots:
            self._slots[key] = round_up(self.slot_bytes, size)
            self.slot_bytes = self._slots[key] + size
        return self._slots[key]

    def site(self, word: int, *, writes: bool) -> Value:
        """An atomic has two, since its load and its store are checked in different batches."""
        return self._sites + self.sites.setdefault((word, writes), len(self.sites)) * ctypes.sizeof(C.Reach)

    def waiting_at(self, rank: int) -> Field:
        return Field(self.slots + self.slot(rank, 4), U32)

    def slot_of(self, register: int, shape: RegisterShape) -> int:
        bits = self.job.listing.bits[register]
        return self.slot((register, shape.groups), 4 if bits == 1 else bits // 8 * shape.groups)

    def _address(self, register: int, shape: RegisterShape) -> Value:
        if shape.groups == WARP:
            return self.frame + (int(C.FRAME_HEADER_BYTES) + register)
        return self.slots + self.slot_of(register, shape)

    def fetch(self, register: int, shape: RegisterShape, *, to_blend: bool = False) -> Value:
        type = Type("u", self.job.listing.bits[register])
        if shape.groups == 0:
            return Affine(type, None, shape.offsets)
        address = self._address(register, shape)
        if type.bits == 1:
            return Mask(load(address, U32)) if shape.groups == WARP else load(address, U32) != 0
        numbers = (load_to_blend if to_blend else load)(address, F32 if shape.is_raw else type, shape.groups)
        if shape.is_raw:
            return Canonical(numbers)
        return Affine(type, numbers, shape.offsets, shape.zeros)

    def put(self, register: int, shape: RegisterShape, numbers: Value) -> None:
        store(self._address(register, shape), numbers)
