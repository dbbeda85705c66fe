"""A linked kernel as tier 2 reads it: its records, their edges, and which registers are live at each."""

from collections.abc import Sequence
from typing import NamedTuple

from ptxlab._engine.code import JUMP, falls_through
from ptxlab._engine.handlers.generator import has_second_edge
from ptxlab._isa.variants import Variant
from ptxlab._validate.binder import Bound

_VARYING_SYMBOLS = ("global", "code")
"""Their addresses differ from one process to the next."""


class Edge(NamedTuple):
    """A `struct Edge`."""

    target: int
    rank: int
    block_rank: int
    cost: int
    word: int


class ListedRecord(NamedTuple):
    variant: Variant
    word: int
    fields: tuple[int | None, ...]
    """None where it must be read at run time."""
    edges: tuple[Edge, ...]
    reads: tuple[int, ...]
    """Registers, by their offsets."""
    writes: tuple[int, ...]

    @property
    def end(self) -> int:
        return self.word + 1 + len(self.fields) + has_second_edge(self.variant)

    @property
    def goes_on(self) -> bool:
        return falls_through(self.variant)


class Listing:
    def __init__(self, bound: Bound, starts: Sequence[int], words: Sequence[int], base: int) -> None:
        self.bits: dict[int, int] = {}
        """The width of each register."""
        self._words, self._base = words, base
        placed, end = list[tuple[Variant, int]](), 0
        for (variant, fields, _), start in zip(bound.steps, starts, strict=False):
            placed += [(JUMP, end), (variant, start)] if start > end else [(variant, start)]
            end = start + 1 + len(fields) + has_second_edge(variant)
        self._indices = {word: index for index, (_, word) in enumerate(placed)}
        self.records = [self._record(*each) for each in placed]

    def __str__(self) -> str:
        """All that the fused code depends on."""
        return "\n".join(f"{each.variant.key} {each.fields} {each.edges}" for each in self.records)

    def _edge(self, address: int) -> Edge:
        word = (address - self._base) // 8
        pc, ranks, cost = self._words[word : word + 3]
        return Edge(self._indices[(pc - self._base) // 8], ranks & 0xFFFFFFFF, ranks >> 32, cost & 0xFFFFFFFF, word)

    def _record(self, variant: Variant, word: int) -> ListedRecord:
        fields, edges, reads, writes = list[int | None](), list[Edge](), [], []
        uses = [(False, False, variant.guard)]
        uses += [(each.role == "destination", "@" in each.flags, kind) for each, kind in variant.flat_operands()]
        for is_written, is_in_place, kind in uses:
            for leaf in kind.leaves() if kind else ():
                if not leaf.fields:
                    continue
                field = self._words[word + 1 + len(fields)]
                is_fixed = leaf.what in ("register", "integer", "real")
                fields.append(
                    field if is_fixed or (leaf.what == "symbol" and leaf.note not in _VARYING_SYMBOLS) else None
                )
                if leaf.what == "register":
                    self.bits[field] = leaf.bits
                    if is_in_place or not is_written:
                        reads.append(field)
                    if is_written:
                        writes.append(field)
                elif leaf.what == "label":
                    edges.append(self._edge(field))
                elif leaf.what == "table":
                    table = (field - self._base) // 8
                    edges += map(self._edge, self._words[table + 1 : table + 1 + self._words[table]])
        if has_second_edge(variant):
            edges.append(self._edge(self._words[word + 1 + len(fields)]))
        return ListedRecord(variant, word, tuple(fields), tuple(edges), tuple(reads), tuple(writes))


class Flow:
    """Sets of registers are integers, with a bit for each."""

    def __init__(self, listing: Listing) -> None:
        records = listing.records
        self.bit = {register: 1 << index for index, register in enumerate(listing.bits)}
        self.edges = {edge.rank: edge for record in records for edge in record.edges}
        """One for each rank at which lanes can wait."""
        heads = {edge.target: edge.block_rank for edge in self.edges.values()}
        self.heads, self.ranks = set(heads), [0] * len(records)
        for index in range(len(records)):
            self.ranks[index] = heads.get(index, self.ranks[index - 1] if index else 0)
        self.live = [0] * (len(records) + 1)
        """Before each record."""
        used = [self.set_of(record.reads) for record in records]
        kept = [-1 if record.variant.guard else ~self.set_of(record.writes) for record in records]
        successors = [
            [edge.target for edge in record.edges] + ([index + 1] if record.goes_on else [])
            for index, record in enumerate(records)
        ]
        before: list[int] = []
        while before != self.live:
            before = self.live.copy()
            for index in reversed(range(len(records))):
                after = 0
                for successor in successors[index]:
                    after |= self.live[successor]
                self.live[index] = after & kept[index] | used[index]

    def set_of(self, registers: Sequence[int] | set[int]) -> int:
        found = 0
        for register in registers:
            found |= self.bit[register]
        return found

    def awaited(self, waiting: frozenset[int]) -> int:
        """The registers that lanes which wait at these ranks will still read."""
        found = 0
        for rank in waiting:
            found |= self.live[self.edges[rank].target]
        return found
