"""Writes a form out as an instruction."""

import collections
import re

from ptxlab._isa.definition import Form, Parameter

WIDTHS = (1, 8, 16, 32, 64, 128)
_BRACED = (
    "mma wmma wgmma ldmatrix stmatrix tcgen05 spcompress spdecompress cp applypriority fabric tex tld4 suld sust sured"
).split()
"""These have braces round a single element too."""
_SURROUNDINGS = {
    "bra": "{{ here: {} here; }}",
    "brx": "{{ table: .branchtargets here; here: {} %r32_0, table; }}",
    "call": "{} callee;",
}


def register(bits: int, number: int | str) -> str:
    return f"%r{bits}_{number}"


def _constant(parameter: Parameter) -> str:
    return re.split(r"(?<=\d)[-/]", parameter.values)[0] or "8"


def written_parameters(form: Form) -> list[Parameter]:
    return [each for each in form.parameters if each.name != "_policy" or "L2::cache_hint" in form]


def operands(form: Form) -> list[str]:
    """Each register is used once."""
    used = collections.Counter[int]()

    def fresh(parameter: Parameter) -> str:
        bits = parameter.type.bits if parameter.type.bits in WIDTHS else 32
        used[bits] += 1
        return register(bits, used[bits] - 1)

    def operand(parameter: Parameter) -> str:
        if parameter.role == "address":
            base = "slot" if _needs_slot(form) else fresh(parameter)
            return f"[{', '.join([base, *map(operand, parameter.items)])}]"
        if "#" in parameter.flags or parameter.name == "d_":
            return "_" if parameter.name == "d_" else _constant(parameter)
        if parameter.length and (parameter.length > 1 or form.name in _BRACED):
            text = "{" + ", ".join(fresh(parameter) for _ in range(parameter.length)) + "}"
        else:
            text = fresh(parameter)
        if parameter.name == "d" and "~" in parameter.flags and not form.name[-1].isdigit():
            text += ".h1"
        return f"{text}|{fresh(parameter.second)}" if parameter.second and not form.satisfies("setp f16|bf16") else text

    return [*map(operand, written_parameters(form))]


def _needs_slot(form: Form) -> bool:
    """Only a call's own arguments can be written, and only by name."""
    return "param::func" in form or form.satisfies("st param")


def statement(form: Form) -> str:
    if form.name in _SURROUNDINGS:
        return _SURROUNDINGS[form.name].format(form)
    text = f"{form} {', '.join(operands(form))}".rstrip() + ";"
    return f"{{ .param .align 16 .b8 slot[32]; {text} }}" if _needs_slot(form) else text


def outline(form: Form) -> str:
    """The form with the names of its operands, which tells it from the same opcode with others."""

    def name(parameter: Parameter) -> str:
        text = parameter.name.strip("_")
        if text == "value" and parameter.values:
            text += f"={parameter.values}"
        if parameter.role == "address":
            return f"[{text}]"
        text += f"*{parameter.length}" if (parameter.length or 0) > 1 else ""
        return text + f"|{parameter.second.name}" if parameter.second else text

    return f"{form} {', '.join(map(name, written_parameters(form)))}".rstrip()
