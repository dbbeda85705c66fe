"""The registers of one segment. They are read from memory when first needed, and written back at its end."""

from typing import NamedTuple

from ptxlab._engine.hot.machine import Machine
from ptxlab._engine.hot.shapes import PLAIN, RegisterShape, blended, join, shape_of, stored
from ptxlab._lanes.affine import Affine
from ptxlab._lanes.formats import Canonical
from ptxlab._lanes.values import Value


class State(NamedTuple):
    """What holds at the start of a segment, on every way to it."""

    defined: int
    """The set of registers whose values matter."""
    shapes: dict[int, RegisterShape]
    """Of those that are not plain."""
    waiting: frozenset[int]
    """The ranks at which other lanes may wait."""
    is_whole: bool
    """No lane has exited, or is lacking."""

    def joined(self, new: "State", machine: Machine) -> "State":
        bit, bits, shapes = machine.flow.bit, machine.job.listing.bits, {}
        for register in self.shapes | new.shapes:
            a, b = (each.shapes.get(register, PLAIN) if each.defined & bit[register] else None for each in (self, new))
            if (shape := join(a, b, bits[register]) if a and b else a or b) and shape != PLAIN:
                shapes[register] = shape
        return State(self.defined | new.defined, shapes, self.waiting | new.waiting, self.is_whole and new.is_whole)


class RegisterFile:
    def __init__(self, machine: Machine, state: State) -> None:
        self._machine, self._state, self._bit = machine, state, machine.flow.bit
        self._fetched: dict[int, Value] = {}
        self._written: dict[int, Value] = {}
        self._in_frame: set[int] = set()
        """Those that a handler has written."""

    def _fetch(self, register: int, *, to_blend: bool = False) -> Value:
        return self._machine.fetch(register, self._state.shapes.get(register, PLAIN), to_blend=to_blend)

    def _was_defined(self, register: int) -> bool:
        return self._state.defined & self._bit[register] != 0

    def read(self, register: int) -> Value:
        if register in self._written:
            return self._written[register]
        if register not in self._fetched:
            self._fetched[register] = self._fetch(register)
        return self._fetched[register]

    def write(self, register: int, value: Value, guard: Value | None) -> None:
        if guard is not None and (register in self._written or self._was_defined(register)):
            value = blended(guard, value, self.read(register))
        self._written[register] = value if isinstance(value, Canonical) else _lifted(value)

    def forget_reads(self) -> None:
        self._fetched.clear()

    def lend(self, reads: set[int], writes: set[int]) -> None:
        """To handlers, which find and leave registers plain."""
        for register in sorted(reads & self._state.shapes.keys()):
            self._machine.put(register, PLAIN, stored(self._fetch(register), PLAIN))
        self._in_frame = writes

    def spare_others(self, lanes: Value) -> None:
        """Undo the writes in all but these lanes, where lanes that wait will see the difference."""
        awaited = self._machine.flow.awaited(self._state.waiting) & self._state.defined
        for register, value in self._written.items():
            if awaited & self._bit[register]:
                self._written[register] = blended(lanes, value, self._fetch(register, to_blend=True))

    def state(self, live: int, waiting: frozenset[int], is_whole: bool) -> State:
        """At the end."""
        shapes = self._state.shapes | {register: shape_of(value) for register, value in self._written.items()}
        kept = {register: shape for register, shape in shapes.items() if live & self._bit[register] and shape != PLAIN}
        defined = self._state.defined | self._machine.flow.set_of(self._in_frame | self._written.keys())
        return State(defined & live, kept, waiting, is_whole)

    def save(self, own: State, target: State) -> None:
        """Write back, in the shapes that the next segment expects."""
        for register in self._written | own.shapes:
            shape = target.shapes.get(register, PLAIN)
            if own.defined & self._bit[register] and shape.groups:
                if register in self._written:
                    self._machine.put(register, shape, stored(self._written[register], shape))
                elif not own.shapes[register].is_stored_as(shape):
                    self._machine.put(register, shape, stored(self._fetch(register), shape))


def _lifted(value: Value) -> Value:
    affine = Affine.of(value)
    return value if affine is None else affine
