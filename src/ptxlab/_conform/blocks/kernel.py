"""Builds a kernel and its input table together, so that they cannot disagree."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ptxlab._conform import scaffold
from ptxlab._conform.operation import BLOCK, Bits, Column, Table, to_table
from ptxlab._isa.types import TYPES

Fill: TypeAlias = Callable[[], Bits]
"""Called only when the table is wanted, since naming the suite's operations must be quick."""
_SLICE = 4 * BLOCK
"""The bytes that one column gives a block."""


def vector(registers: Sequence[str]) -> str:
    return "{" + ", ".join(registers) + "}"


def wait_for(barrier: str) -> list[str]:
    """Until the mbarrier's first phase is over."""
    return ["WAIT:", f"mbarrier.try_wait.parity.shared::cta.b64 %idle, [{barrier}], 0;", "@!%idle bra WAIT;"]


class BlockKernel:
    def __init__(self) -> None:
        self.inputs: list[Column] = []
        self.outputs: list[Column] = []
        self.directives = ""
        self._declarations = [".reg .b32 %thread, %warp;", ".reg .pred %is_first;"]
        self._body = ["mov.u32 %thread, %tid.x;", "shr.u32 %warp, %thread, 5;", "setp.eq.u32 %is_first, %thread, 0;"]
        self._fills: list[tuple[int, Fill]] = []

    def declare(self, *lines: str) -> None:
        self._declarations += lines

    def add(self, *lines: str) -> None:
        self._body += lines

    def registers(self, name: str, count: int, type: str = "b32") -> list[str]:
        self.declare(f".reg .b{TYPES[type].bits} %{name}<{count}>;")
        return [f"%{name}{index}" for index in range(count)]

    def load(self, name: str, count: int, fill: Fill, type: str = "b32") -> list[str]:
        """New registers. `fill` gives the values of one thread after those of another."""
        columns = [Column(f"{name}{index}", type) for index in range(count)]
        self.inputs += columns
        self._fills.append((count, fill))
        self.add(*(line for column in columns for line in scaffold.load(column)))
        return self.registers(name, count, type)

    def store(self, registers: Sequence[str], type: str = "b32") -> None:
        columns = [Column(register[1:], type) for register in registers]
        self.outputs += columns
        self.add(*(line for column in columns for line in scaffold.store(column)))

    def buffer(self, name: str, size: int, fill: Fill | None = None, space: str = "shared") -> None:
        """Memory that holds the bytes that `fill` gives for each block, and then zeros. Blocks share a global one."""
        count = -(-size // _SLICE)

        def words(images: Bits) -> Bits:
            padded = np.zeros((len(images), count * _SLICE), np.uint8)
            padded[:, : images.shape[1]] = images
            return padded.view("<u4").reshape(-1, count, BLOCK).swapaxes(1, 2)

        self.declare(f".{space} .align {1024 if space == 'shared' else 128} .b8 {name}[{count * _SLICE}];")
        values = self.load(name, count, lambda: words(fill())) if fill else ["0"] * count
        self.add(f"mov.u64 %at, {name};", "mad.wide.u32 %at, %thread, 4, %at;")
        self.add(*(f"st.{space}.b32 [%at+{index * _SLICE}], {value};" for index, value in enumerate(values)))

    def store_buffer(self, name: str, size: int, type: str = "b32", space: str = "shared") -> None:
        """Once all threads have come here. Output `i` of thread `t` is element `128 * i + t`."""
        step = TYPES[type].bits // 8
        values = self.registers(f"{name}_out", size // (step * BLOCK), type)
        self.add("bar.sync 0;", f"mov.u64 %at, {name};", f"mad.wide.u32 %at, %thread, {step}, %at;")
        self.add(*(f"ld.{space}.b{8 * step} {each}, [%at+{at * step * BLOCK}];" for at, each in enumerate(values)))
        self.store(values, type)

    def lines(self) -> list[str]:
        return [*scaffold.REGISTERS, *self._declarations, *scaffold.FIND_ROW, *self._body, "ret;"]

    def table(self) -> Table:
        values = [column for count, fill in self._fills for column in fill().astype(np.uint64).reshape(-1, count).T]
        return to_table(tuple(self.inputs), values)
