"""One thread's instructions, each with the registers that it reads and writes."""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from ptxlab import _reading
from ptxlab._tools import sites
from ptxlab._tools.findings import Scene
from ptxlab._tools.native import W

_OUTPUTS = (1 << 64) - 1
_FLOATS = {"f16": "e", "f32": "f", "f64": "d"}


def _shown(value: int, bits: int, type: str) -> str:
    if bits == 1:
        return "true" if value else "false"
    if type in _FLOATS and int(type[1:]) == bits:
        number = struct.unpack(_FLOATS[type], value.to_bytes(bits // 8, "little"))[0]
        return repr(number) if bits == 64 else f"{number:.9g}"
    if type[0] == "s" and value >> bits - 1:
        value -= 1 << bits
    return f"{value:#x}" if type == "address" or abs(value) >> 24 else str(value)


class Trace:
    def __init__(self, scene: Scene, write: Callable[[str], None]) -> None:
        self._scene, self._write = scene, write
        self._lines = scene.program.source.code.split("\n")
        self._source: tuple[str, int] | None = None
        self._site, self._line = 0, ""
        """The latest instruction, whose outputs may be yet to come."""

    def add(self, words: Iterable[int]) -> None:
        rest = iter(words)
        for word in rest:
            if word == _OUTPUTS:
                self._line += f" -> {self._registers(rest, are_inputs=False)}"
                continue
            self.flush()
            self._site, program = word >> 1, self._scene.program
            line, locations = program.describe(program.address_of(self._scene.sites[self._site].record))
            files = program.memory.module.files
            source = next(
                ((files[each.file], each.line) for each in locations if each.line and each.file in files), None
            )
            if source and source != self._source:
                self._write(f"# {_reading.quoted(*source)}")
            text = " ".join(self._lines[line - 1].split())
            self._source, inputs = source or self._source, self._registers(rest, are_inputs=True)
            self._line = f"{line:>5}  {text:<48}  {inputs}{'' if word & 1 else ' (not taken)'}"

    def flush(self) -> None:
        if self._line:
            self._write(self._line.rstrip())
        self._line = ""

    def _registers(self, words: Iterator[int], are_inputs: bool) -> str:
        known = self._scene.sites[self._site]
        variant, fields, _ = known.step
        template, parameters = sites.template(variant), [parameter for parameter, _ in variant.flat_operands()]
        leaves = template.leaves[: template.inputs] if are_inputs else template.leaves[template.inputs :]
        shown = []
        for leaf, value in zip(leaves, [*islice(words, len(leaves))], strict=True):
            if leaf.kind <= W.OPERAND_NEGATED and isinstance(offset := fields[leaf.field], int):
                parameter = parameters[leaf.group] if leaf.bits > 1 else None
                type = "address" if not parameter or parameter.role == "address" else parameter.type.name
                name = known.register_at(offset) + (".high" if leaf.offset else "")
                shown.append(f"{name}={_shown(value, leaf.bits, type)}")
        return " ".join(dict.fromkeys(shown))
