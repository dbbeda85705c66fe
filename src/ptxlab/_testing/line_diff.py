"""A unified diff in time that grows with the texts. difflib's own search is quadratic on lines that repeat."""

import bisect
import collections
import difflib
from collections.abc import Iterator, Sequence

_Pair = tuple[int, int]


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[_Pair]:
    """The longest series of lines that each text has once, and both in the same order."""
    counts = collections.Counter(old), collections.Counter(new)
    places = {line: index for index, line in enumerate(new) if counts[0][line] == counts[1][line] == 1}
    pairs = [(index, places[line]) for index, line in enumerate(old) if line in places]
    ends: list[_Pair] = []
    before: dict[_Pair, _Pair | None] = {}
    for pair in pairs:
        length = bisect.bisect(ends, pair[1], key=lambda each: each[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    series, last = [], ends[-1] if ends else None
    while last:
        series.append(last)
        last = before[last]
    return series[::-1]


def _nearest_pair(old: Sequence[str], new: Sequence[str], start: _Pair, end: _Pair) -> _Pair | None:
    seen_old: dict[str, int] = {}
    seen_new: dict[str, int] = {}
    for step in range(max(end[0] - start[0], end[1] - start[1])):
        i, j = start[0] + step, start[1] + step
        if j < end[1]:
            seen_new.setdefault(new[j], j)
        if i < end[0] and old[i] in seen_new:
            return i, seen_new[old[i]]
        if i < end[0]:
            seen_old.setdefault(old[i], i)
        if j < end[1] and new[j] in seen_old:
            return seen_old[new[j]], j
    return None


def _equal_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[_Pair]:
    start = 0, 0
    for anchor in [*_anchors(old, new), (len(old), len(new))]:
        i, j = anchor
        while i > start[0] and j > start[1] and old[i - 1] == new[j - 1]:
            i, j = i - 1, j - 1
        while pair := _nearest_pair(old, new, start, (i, j)):
            yield pair
            start = pair[0] + 1, pair[1] + 1
        yield from zip(range(i, min(anchor[0] + 1, len(old))), range(j, len(new)), strict=False)
        start = anchor[0] + 1, anchor[1] + 1


class _LineMatcher(difflib.SequenceMatcher[str]):
    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._blocks: list[difflib.Match] = []
        for i, j in _equal_lines(old, new):
            last = self._blocks[-1] if self._blocks else None
            if last and (last.a + last.size, last.b + last.size) == (i, j):
                self._blocks[-1] = difflib.Match(last.a, last.b, last.size + 1)
            else:
                self._blocks.append(difflib.Match(i, j, 1))
        self._blocks.append(difflib.Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[difflib.Match]:
        return self._blocks


def _span(start: int, stop: int) -> str:
    return f"{stop}" if stop == start + 1 else f"{start + (stop > start)},{stop - start}"


def unified(old: Sequence[str], new: Sequence[str], names: tuple[str, str]) -> Iterator[str]:
    if old == new:
        return
    yield from (f"--- {names[0]}\n", f"+++ {names[1]}\n")
    for hunk in _LineMatcher(old, new).get_grouped_opcodes():
        yield f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@\n"
        for tag, old_start, old_stop, new_start, new_stop in hunk:
            yield from (f"{' ' if tag == 'equal' else '-'}{line}" for line in old[old_start:old_stop])
            yield from () if tag == "equal" else (f"+{line}" for line in new[new_start:new_stop])
