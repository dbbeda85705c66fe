"""Lays a function's steps out as records, with the edges between its blocks."""

import bisect
from array import array
from collections.abc import Callable
from typing import Any, cast

from ptxlab._engine.handlers.generator import has_second_edge
from ptxlab._engine.handlers.store import HandlerStore
from ptxlab._engine.ranks import Ranks
from ptxlab._engine.watching import ProgramWatcher
from ptxlab._isa.effects import effects_of, ends_block
from ptxlab._isa.symbols import AddressOf, Field, Mark, Site, argument_offsets
from ptxlab._isa.variants import Kind, Variant, find_forms
from ptxlab._ptx.syntax import Location
from ptxlab._validate.binder import Bound

JUMP = Variant(find_forms("bra")[0], None, [Kind("label")])


class Code:
    """One array of words: the records, and after them the edges, tables and call sites that they point to."""

    def __init__(self, watcher: ProgramWatcher[Any] | None) -> None:
        self.watcher = watcher
        self.words: list[Field] = []
        self.pointers: list[int] = []
        """The words that hold an index into `words`, to become an address."""
        self.starts = array("I")
        self.lines = array("I")
        self.locations: list[tuple[int, Location | None]] = []
        """By the index in `starts` from which each applies."""
        self.edges = array("I")
        """The first word of each."""
        self.copies: list[tuple[int, int, int]] = []
        self.used_bytes: list[tuple[int, int]] = []
        """Loads, by their first word, with the masks of the bytes that must be in bounds."""

    def finish(self) -> "array[int]":
        words = array("Q", cast(list[int], self.words))
        base = words.buffer_info()[0]
        for index in self.pointers:
            words[index] = base + 8 * words[index]
        del self.words, self.pointers
        return words

    def describe(self, word: int) -> tuple[int, list[Location]]:
        """The line of the record at an index, where that came from, and the places into which that was inlined."""
        record = bisect.bisect_right(self.starts, word) - 1
        end = bisect.bisect_right(self.locations, record, key=lambda pair: pair[0])
        chain: list[Location] = []
        # A call site that is itself inlined has its own, earlier `.loc`.
        for _, location in reversed(self.locations[:end]):
            if location is None:
                break
            if not chain or location[:3] == chain[-1][:3]:
                chain[-1:] = [location]
                if location.inlined_at is None:
                    break
                chain.append(location.inlined_at)
        return self.lines[record], chain

    def point(self, at: int, to: int) -> None:
        self.words[at] = to
        self.pointers.append(at)

    def add(self, bound: Bound, handlers: HandlerStore, resolve: Callable[[AddressOf | Site], int]) -> int:
        """Returns the index of the function's first record. `resolve` gives an address, or the shape of a call."""
        words, starts, entry, first = self.words, self.starts, len(self.words), len(self.starts)
        targets = branch_targets(bound) if bound.has_labels else {}
        labelled = {step for steps in targets.values() for step in steps}
        references: list[tuple[int, int]] = []
        previous, sites = None, self.watcher.sites(bound, resolve) if self.watcher else ()
        for step, (variant, fields, _) in enumerate(bound.steps):
            # Falling into a label is a branch too, since other lanes may be waiting there.
            if step in labelled and (previous is None or falls_through(previous)):
                references.append((len(words) + 1, step - 1))
                words += (handlers[JUMP], Mark(step))
            start = len(words)
            starts.append(start)
            if sites and (site := sites[step]) is not None:
                words += (handlers.observe_if_eventful if site.is_calm else handlers.observe, site.number)
                start += 2
            words.append(handlers[variant])
            words += fields
            if variant.is_linked:
                if has_second_edge(variant):
                    words.append(Mark(step + 1))
                references += [(at, step) for at in range(start + 1, len(words)) if type(words[at]) is not int]
            previous = variant
        self.lines.extend([line for _, _, line in bound.steps])
        self.locations += [(first, None), *((first + step, location) for step, location in bound.locations)]
        self.copies += [(first + start, first + end, first + call) for start, end, call in bound.copies]
        for step, mask in bound.used_bytes:
            if effects_of(bound.steps[step][0].form).access == "load":
                observer_words = 2 if sites and sites[step] is not None else 0
                self.used_bytes.append((starts[first + step] + observer_words, mask))
        edges = _Edges(self, bound, targets, first) if targets else None
        for at, step in references:
            field = words[at]
            if isinstance(field, AddressOf):
                words[at] = resolve(field)
            elif isinstance(field, Site):
                self.point(at, self._site(field, resolve(field)))
            else:
                assert edges is not None and isinstance(field, Mark | list)
                self.point(at, edges.edge(step, field) if isinstance(field, Mark) else edges.table(step, field))
        return entry

    def _site(self, site: Site, shape: int) -> int:
        """A `struct CallSite`, and its `struct Copy`s."""
        slots, start = site.results + site.arguments, len(self.words)
        offsets = argument_offsets([slot.size for slot in slots])
        self.words += (shape, len(site.results), len(slots), offsets[-1])
        for slot, offset in zip(slots, offsets, strict=False):
            self.words += (slot.offset, offset, slot.size)
        return start


def falls_through(variant: Variant) -> bool:
    return not ends_block(variant.form) or (variant.guard is not None and not has_second_edge(variant))


def branch_targets(bound: Bound) -> dict[int, list[int]]:
    """The steps that each branch can go to."""
    found = {}
    for step, (variant, fields, _) in enumerate(bound.steps):
        if variant.is_linked and isinstance(last := fields[-1], Mark | list):
            marks = last if isinstance(last, list) else [last]
            found[step] = [mark.step for mark in marks]
            if has_second_edge(variant):
                found[step].append(step + 1)
    return found


class _Edges:
    def __init__(self, code: Code, bound: Bound, targets: dict[int, list[int]], first: int) -> None:
        self.code, self.first = code, first
        self.heads = sorted({0, *(step for steps in targets.values() for step in steps)})
        # Block 0 is the way in. It is empty, so that the first real block can be a loop's head.
        successors: list[set[int]] = [{1}] + [set() for _ in self.heads]
        for step, steps in targets.items():
            successors[self._block(step)].update(map(self._block, steps))
        for block, head in enumerate(self.heads[1:], 1):
            if falls_through(bound.steps[head - 1][0]):
                successors[block].add(block + 1)
        self.ranks = Ranks([list(each) for each in successors], code.watcher.seed if code.watcher else None)

    def _block(self, step: int) -> int:
        return bisect.bisect_right(self.heads, step)

    def edge(self, step: int, mark: Mark) -> int:
        """A `struct Edge`."""
        words, source, target = self.code.words, self._block(step), self._block(mark.step)
        start, cost = len(words), step + 1 - self.heads[source - 1] if source else 1
        words += (0, self.ranks.blocks[target] << 32 | self.ranks.edge(source, target), cost)
        self.code.edges.append(start)
        self.code.point(start, self.code.starts[self.first + mark.step])
        return start

    def table(self, step: int, marks: list[Mark]) -> int:
        edges = [self.edge(step, mark) for mark in marks]
        start = len(self.code.words)
        self.code.words += (len(edges), *edges)
        self.code.pointers += range(start + 1, start + 1 + len(edges))
        return start
