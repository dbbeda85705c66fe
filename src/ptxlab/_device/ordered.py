"""Blocks of memory in the order of their addresses."""

import bisect
import itertools
from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

_LONGEST_RUN = 512


class _Extended(Protocol):
    start: int
    size: int


_B = TypeVar("_B", bound=_Extended)


class _Stretch(Generic[_B]):
    def __init__(self, starts: list[int], blocks: list[_B], entries: bytearray) -> None:
        self.starts, self.blocks, self.entries = starts, blocks, entries


class OrderedBlocks(Generic[_B]):
    """They are kept in short runs, so that adding or removing one costs the same however many there are.

    Each may have an entry of `entry_bytes` in a table, which has the same order.
    """

    def __init__(self, entry_bytes: int = 0) -> None:
        self._entry_bytes = entry_bytes
        self._runs = [_Stretch[_B]([], [], bytearray())]
        self._borders: list[int] = []
        """The lowest address of each run but the first."""

    def __iter__(self) -> Iterator[_B]:
        return itertools.chain.from_iterable(run.blocks for run in self._runs)

    def table(self) -> bytes:
        return b"".join([run.entries for run in self._runs])

    def rank(self, block: _B) -> int:
        number, _, index = self._place(block.start)
        return sum(len(each.starts) for each in self._runs[:number]) + index

    def _place(self, address: int) -> tuple[int, _Stretch[_B], int]:
        """Of the first block in its run that starts there or later."""
        run = self._runs[number := bisect.bisect(self._borders, address)]
        return number, run, bisect.bisect_left(run.starts, address)

    def add(self, block: _B, entry: bytes = b"") -> None:
        number, run, index = self._place(block.start)
        run.starts.insert(index, block.start)
        run.blocks.insert(index, block)
        at = index * self._entry_bytes
        run.entries[at:at] = entry
        if len(run.starts) > _LONGEST_RUN:
            half, at = _LONGEST_RUN // 2, _LONGEST_RUN // 2 * self._entry_bytes
            self._runs.insert(number + 1, _Stretch(run.starts[half:], run.blocks[half:], run.entries[at:]))
            self._borders.insert(number, run.starts[half])
            del run.starts[half:], run.blocks[half:], run.entries[at:]

    def discard(self, block: _B) -> bool:
        """Whether it was there."""
        number, run, index = self._place(block.start)
        if index == len(run.blocks) or run.blocks[index] is not block:
            return False
        del run.starts[index], run.blocks[index]
        del run.entries[index * self._entry_bytes : (index + 1) * self._entry_bytes]
        if not run.starts and self._borders:
            del self._runs[number], self._borders[max(number - 1, 0)]
        return True

    def _last_below(self, address: int) -> _B | None:
        run = self._runs[number := bisect.bisect_left(self._borders, address)]
        if index := bisect.bisect_left(run.starts, address):
            return run.blocks[index - 1]
        return self._runs[number - 1].blocks[-1] if number else None

    def around(self, address: int) -> list[_B]:
        """The last that starts there or before, and the next."""
        number, run, index = self._place(address + 1)
        later = run.blocks[index : index + 1] or [each.blocks[0] for each in self._runs[number + 1 : number + 2]]
        return [before, *later] if (before := self._last_below(address + 1)) else later

    def overlapping(self, address: int, size: int = 1) -> _B | None:
        block = self._last_below(address + size)
        return block if block and address < block.start + block.size else None
