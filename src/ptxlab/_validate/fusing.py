"""Fuses a `mul` into an `add` or a `sub` that uses it, as ptxas may when neither has a rounding modifier."""

import os
import re
from collections.abc import Callable, Mapping

from ptxlab._errors import SetupError
from ptxlab._ptx.syntax import Group, Instruction, Operand

_FUSABLE = re.compile(r"(mul|add|sub)(\.ftz)?(\.sat)?\.(f32|f64|b?f16(?:x2)?)")


def is_asked_for(variables: Mapping[str, str] = os.environ) -> bool:
    if (text := variables.get("PTXLAB_FUSE") or "0") not in ("0", "1"):
        raise SetupError(f"PTXLAB_FUSE must be 0 or 1, not {text!r}")
    return text == "1"


class ProductFuser:
    """For code that has no label in it. `temporary` declares a register of a type."""

    def __init__(self, temporary: Callable[[str], str]) -> None:
        self._temporary = temporary
        self._factors: dict[tuple[Operand, str, str], list[str]] = {}
        """Copies of those of each product, by its register, its `.ftz` and its type."""

    def replacement(self, instruction: Instruction) -> list[Instruction] | None:
        found, made = _FUSABLE.fullmatch(instruction.opcode), None
        name, flushes, saturates, type = found.groups("") if found else ("", "", "", "")
        if name in ("add", "sub"):
            made = self._fused(instruction, name, flushes, saturates, type)
        for first in instruction.operands[:1] if self._factors else ():
            # A vector is written whole or by its elements.
            written = {str(each).partition(".")[0] for each in (first.items if isinstance(first, Group) else [first])}
            self._factors = {key: each for key, each in self._factors.items() if key[0] not in written}
        if name != "mul" or saturates or instruction.guard or "." in str(instruction.operands[0]):
            return made
        bits = {"f16": "b16", "bf16": "b16", "f16x2": "b32", "bf16x2": "b32"}.get(type, type)
        copies = self._factors[instruction.operands[0], flushes, type] = [self._temporary(bits) for _ in range(2)]
        pairs = zip(copies, instruction.operands[1:], strict=True)
        return [*(Instruction(f"mov.{bits}", pair, None, instruction.line) for pair in pairs), instruction]

    def _fused(self, sum: Instruction, name: str, flushes: str, saturates: str, type: str) -> list[Instruction] | None:
        result, left, right = sum.operands
        if factors := self._factors.get((left, flushes, type)):
            terms, negated = [*factors, right], 2
        elif factors := self._factors.get((right, flushes, type)):
            terms, negated = [*factors, left], 0
        else:
            return None
        made = []
        if name == "sub":
            opposite = self._temporary({"f32": "f32", "f64": "f64"}.get(type, "b32" if "x2" in type else "b16"))
            made.append(Instruction(f"neg.{type}", (opposite, terms[negated]), None, sum.line))
            terms[negated] = opposite
        return [*made, sum._replace(opcode=f"fma.rn{flushes}{saturates}.{type}", operands=(result, *terms))]
