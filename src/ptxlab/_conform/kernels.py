"""Writes the kernel that does one form for each row."""

import functools
import itertools
import zlib
from collections.abc import Mapping

from ptxlab._conform import scaffold
from ptxlab._conform.operation import Column, SuiteOperation
from ptxlab._isa.definition import Definition, Form, Parameter
from ptxlab._isa.effects import Effects, effects_of
from ptxlab._isa.variants import find_forms
from ptxlab._ptx.target import Target

_OLDEST_TARGET = 35
"""Old enough for gpuocelot, and every driver compiles it for its own GPU."""
_SELECTORS = {"": ("b0", "b3", "h1", "b2", "h0"), "2": ("h01", "h23", "h30", "h11"), "4": ("b0123", "b7531", "b4400")}
_DESTINATION_SELECTORS = {"": _SELECTORS[""], "2": ("h0", "h1", "h10"), "4": ("b0", "b31", "b210", "b3210")}


def lowest_target(form: Form) -> Target:
    return form.floor.only[0] if form.floor.only else Target(max(form.floor.sm, _OLDEST_TARGET))


def target_on(form: Form, sm: int | None) -> Target | None:
    """The target to write for a GPU, or None if that GPU lacks the form."""
    if sm is None:
        return lowest_target(form)
    if not form.floor.allows(Target(sm, "a")):
        return None
    return Target(sm, "a") if form.floor.only else Target(min(lowest_target(form).sm, sm))


@functools.cache
def shared_effects(definition: Definition) -> Effects:
    """Its plainest form speaks for all, since they share a meaning and operands, and there may be thousands."""
    # The empty word sorts first.
    choices = itertools.product(definition.names, *map(sorted, definition.slots))
    forms = (definition.form(name, [word for word in words if word]) for name, *words in choices)
    return effects_of(next(form for form in forms if form))


def members_column(form: Form) -> str:
    """Of a collective. It has one even if no operand names its lanes, to say which are idle."""
    place = shared_effects(form.definition).members
    return "members" if place is None else form.flat_parameters[place].name


def write(form: Form, target: Target, constants: Mapping[str, int]) -> SuiteOperation:
    """`constants` gives the operands that are written as immediates."""
    kernel = _FormKernel(form, constants)
    ptx = scaffold.module(form.floor, target, kernel.lines())
    return SuiteOperation(kernel.name, ptx, tuple(kernel.inputs), tuple(kernel.outputs))


class _FormKernel:
    def __init__(self, form: Form, constants: Mapping[str, int]) -> None:
        self.form, self.constants = form, constants
        self.inputs: list[Column] = []
        self.outputs: list[Column] = []
        self.before: list[str] = []
        self.after: list[str] = []
        self.declarations: list[str] = []
        operands = [self._operand(parameter) for parameter in form.parameters if not parameter.is_ignored]
        self.instruction = f"{form} {', '.join(operands)};"
        is_plain = not constants and len(find_forms(str(form))) == 1 and not {".", "-"} & set("".join(operands))
        self.name = str(form) if is_plain else f"{form} {','.join(operands)}".replace("%", "").replace(", ", ",")
        asks = shared_effects(form.definition).asks
        if asks & {"carry", "set_carry"}:
            self.inputs.append(Column("carry", "pred"))
            self.outputs.append(Column("carry_out", "u32"))
            self.before += ["selp.b32 %word0, 1, 0, %carry;", "add.cc.u32 %word0, %word0, -1;"]
            self.after.append("addc.u32 %carry_out, 0, 0;")
        if asks & {"meet", "active"}:
            members = members_column(form)
            if members not in (column.name for column in self.inputs):
                self.inputs.append(Column(members, "b32"))
            self.before += [f"setp.eq.b32 %idle, %{members}, 0;", "@%idle bra DONE;"]

    def _operand(self, parameter: Parameter) -> str:
        if parameter.name in self.constants:
            return str(self.constants[parameter.name])
        if parameter.role == "address":
            return self._cell()
        text = self._registers(parameter, self.outputs if parameter.role == "destination" else self.inputs)
        if parameter.second and not (self.form.name == "setp" and self.form.types[0].name in ("f16", "bf16")):
            text += "|" + self._registers(parameter.second, self.outputs)
        choice = zlib.crc32(f"{self.form} {parameter.name}".encode())
        if "~" in parameter.flags and (parameter.name == "d" or choice % 3):
            lanes = self.form.name[-1] if self.form.name[-1].isdigit() else ""
            selectors = (_DESTINATION_SELECTORS if parameter.name == "d" else _SELECTORS)[lanes]
            text += "." + selectors[choice // 3 % len(selectors)]
        # vmad may negate its product or its addend, but not both.
        is_negated = "-" in parameter.flags and parameter.name == " abc"[zlib.crc32(str(self.form).encode()) % 4]
        return f"-{text}" if is_negated else text

    def _registers(self, parameter: Parameter, columns: list[Column], name: str = "") -> str:
        name, count = name or parameter.name, parameter.length or 1
        names = [name] if count == 1 else [f"{name}{index}" for index in range(count)]
        columns += [Column(each, parameter.type.name) for each in names]
        return f"%{name}" if count == 1 else "{" + ", ".join(f"%{each}" for each in names) + "}"

    def _cell(self) -> str:
        """The memory of an atomic: each row's own, set from the input and read back as an output."""
        value = self.form.parameters[-1 if "cas" in self.form else -2]
        space = "shared" if self.form.space == "shared" else "global"
        # A row's cell is 16 bytes, and the suite has 1,024 rows.
        self.declarations.append(f".{space} .align 16 .b8 cells[16384];")
        self.before += ["mov.u64 %at, cells;", "mad.wide.u32 %at, %row, 16, %at;"]
        for index in range(value.length or 1):
            element, bits = value._replace(length=None), value.type.bits
            access, place = f"{space}.b{bits}", f"[%at+{index * bits // 8}]"
            suffix = str(index) if self.form.vector > 1 else ""
            self.before.append(f"st.{access} {place}, {self._registers(element, self.inputs, f'cell{suffix}')};")
            self.after.append(f"ld.{access} {self._registers(element, self.outputs, f'stored{suffix}')}, {place};")
        return "[%at]"

    def lines(self) -> list[str]:
        return [
            *scaffold.REGISTERS,
            *map(scaffold.declare, self.inputs + self.outputs),
            *self.declarations,
            *scaffold.FIND_ROW,
            *[line for column in self.inputs for line in scaffold.load(column)],
            *self.before,
            self.instruction,
            *self.after,
            *list(itertools.chain.from_iterable(map(scaffold.store, self.outputs)))[:-1],
            "DONE:",
            "ret;",
        ]
