"""Reads and writes operands for a definition, which never sees a register."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from ptxlab._engine.handlers.context import Context
from ptxlab._engine.handlers.structs import Struct
from ptxlab._engine.native import C
from ptxlab._isa.definition import REFERENCES, Note, Op, Parameter
from ptxlab._isa.special import SPECIALS
from ptxlab._isa.variants import Kind, Variant
from ptxlab._isa.warp import Pointer, Registers, Warp
from ptxlab._lanes.control import block, size, when
from ptxlab._lanes.memory import Field, blend, load, store
from ptxlab._lanes.values import BOOL, U32, U64, Mask, Type, Value, ballot, constant

Write = tuple[Value, Value]
"""An address in the register file, and what goes there."""


class Operands(ABC):
    """The walk over an instruction's operands. Where registers and numbers are is left to each tier."""

    def __init__(self, warp: Callable[[], Warp]) -> None:
        self.warp = warp

    @abstractmethod
    def number(self, kind: Kind, field: int) -> Value:
        """A constant or the address of a symbol, as a u64."""

    @abstractmethod
    def register(self, kind: Kind, field: int) -> Value:
        """Unsigned, or a truth value with its `!` applied."""

    @abstractmethod
    def set_register(self, kind: Kind, field: int, value: Value) -> None:
        """Takes effect at `commit`, after every source has been read."""

    @abstractmethod
    def commit(self) -> None: ...

    def read(self, parameter: Parameter, kind: Kind, fields: Iterator[int]) -> Any:
        if parameter.role == "address":
            # Addresses are cut to the width of their space.
            type = Pointer.address_type(kind.note)
            parts = [part for leaf in kind.items if (part := self._leaf(leaf, type, fields)) is not None]
            return Pointer(kind.note, parts[0] + parts[1] if len(parts) == 2 else parts[0])
        values = [self._leaf(leaf, parameter.type.lanes_type, fields) for leaf in kind.leaves()]
        return values[0] if parameter.length is None else values

    def _leaf(self, kind: Kind, type: Type, fields: Iterator[int]) -> Value | None:
        if kind.what == "sink":
            return None
        if kind.what == "special":
            read = SPECIALS[kind.note].read
            assert read is not None
            return read(self.warp()).to(type)
        if kind.what != "register":
            number = self.number(kind, next(fields))
            return number != 0 if type == BOOL else number.to(type)
        value = self.register(kind, next(fields))
        return value if kind.bits == 1 else value.to(type)

    def write(self, parameter: Parameter, kind: Kind, fields: Iterator[int], result: Any) -> None:
        if parameter.second:
            self.write(parameter._replace(second=None), kind.items[0], fields, result[0])
            self._write_leaf(parameter.second, kind.items[1], fields, result[1])
        else:
            for leaf, value in zip(kind.leaves(), result if parameter.length else [result], strict=True):
                self._write_leaf(parameter, leaf, fields, value)

    def _write_leaf(self, parameter: Parameter, kind: Kind, fields: Iterator[int], value: Value) -> None:
        assert value.type.bits == parameter.type.bits, f"the definition gave {value.type} for .{parameter.type.name}"
        if kind.what != "sink":
            extended = value if kind.bits == 1 else value.view(parameter.type.lanes_type).to(Type("u", kind.bits))
            self.set_register(kind, next(fields), extended)


def run_definition(variant: Variant, operands: Operands, sm: int) -> int:
    """Reads the sources, and writes what the definition makes of them. Returns the lines that it took itself."""
    form, field = variant.form, int(variant.guard is not None)
    arguments, notes, destinations = dict[str, Any](), {}, []
    for parameter, kind in variant.flat_operands():
        fields = itertools.count(field)
        if kind:
            field += kind.fields
            selector = kind.note if kind.what == "register" else ""
            space = kind.note if kind.what == "symbol" else ""
            notes[parameter.name] = Note(selector, kind.prefix == "-", space, kind.what in ("integer", "real"))
        if parameter.is_passed:
            arguments[parameter.name] = operands.read(parameter, kind, fields) if kind else None
        elif parameter.role == "destination":
            destinations.append((parameter, kind, fields))
    before = size()
    result = Op(form, notes, operands.warp, sm).run(arguments)
    lines = size() - before
    for (parameter, kind, fields), value in zip(destinations, result if destinations[1:] else [result], strict=False):
        if kind:
            operands.write(parameter, kind, fields, value)
    if destinations:
        operands.commit()
    return lines


class FrameOperands(Operands):
    """Those of a handler, which works on `width` lanes from `first`: the whole warp, or a part of it."""

    def __init__(self, context: Context, width: int, first: Value, warp: Callable[[], Warp]) -> None:
        super().__init__(warp)
        self.context, self.width, self.first = context, width, first
        self._predicates: list[Write] = []
        self._registers: list[Write] = []

    def _address(self, field: int) -> Value:
        return self.context.frame + int(C.FRAME_HEADER_BYTES) + self.context.field(field)

    def _lanes_of(self, field: int, bits: int) -> Value:
        return self._address(field) + self.first.to(U64) * (bits // 8)

    def number(self, kind: Kind, field: int) -> Value:
        number = self.context.field(field)
        if kind.note == "local":
            number += Struct(C.Frame, self.context.frame).locals.get().to(U64)
        elif kind.note == "shared":
            number += self.context.block.inner("spaces", C.SPACE_SHARED).start.get()
        return number

    def register(self, kind: Kind, field: int) -> Value:
        if kind.bits > 1:
            return load(self._lanes_of(field, kind.bits), Type("u", kind.bits), self.width)
        bits = load(self._address(field), U32)
        return Mask((~bits if kind.prefix else bits) >> self.first, self.width)

    def set_register(self, kind: Kind, field: int, value: Value) -> None:
        if kind.bits == 1:
            self._predicates.append((self._address(field), ballot(value)))
        else:
            self._registers.append((self._lanes_of(field, kind.bits), value.spread(self.width)))

    def read(self, parameter: Parameter, kind: Kind, fields: Iterator[int]) -> Any:
        if parameter.role in REFERENCES:
            return self.context.field(next(fields))
        if parameter.role != "address" and "@" in parameter.flags:
            return Registers(self.context.frame + int(C.FRAME_HEADER_BYTES), self.context.pc + 8 * (1 + next(fields)))
        if parameter.type.bits == 128:
            # The low halves of all lanes come first, then the high halves.
            low = self._lanes_of(next(fields), 64)
            return [load(low + half * 8 * C.LANES, U64, self.width) for half in (0, 1)]
        return super().read(parameter, kind, fields)

    def write(self, parameter: Parameter, kind: Kind, fields: Iterator[int], result: Any) -> None:
        if parameter.second or parameter.type.bits != 128:
            super().write(parameter, kind, fields, result)
        elif kind.fields:
            low = self._lanes_of(next(fields), 64)
            self._registers += [(low + half * 8 * C.LANES, result[half].spread(self.width)) for half in (0, 1)]

    def commit(self) -> None:
        changed = self.context.active & (constant(U32, (1 << self.width) - 1) << self.first)
        for address, bits in self._predicates:
            merge_bits(Field(address, U32), changed, bits << self.first)
        write_lanes(self.context, self._registers, self.first)


def merge_bits(field: Field, changed: Value, bits: Value) -> None:
    field.set(field.get() & ~changed | bits & changed)


def write_lanes(context: Context, writes: list[Write], first: Value | int = 0) -> None:
    """Store the active lanes of vectors, and keep the others."""
    if not writes:
        return
    with block() as done:
        # Lanes that have exited, or never existed, need no care.
        with when(context.active == context.warp.live.get(), likely=True):
            for address, value in writes:
                store(address, value)
            done.goto()
        for address, value in writes:
            blend(address, Mask(context.active >> first, value.lanes), value)
