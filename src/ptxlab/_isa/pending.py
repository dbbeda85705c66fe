"""Instructions that are declared but do not run yet. A kernel that uses one is refused at launch, by name."""

from ptxlab._isa.definition import DECLARED, DEFINITIONS


def pending_group(opcode: str) -> str | None:
    """For an opcode that is no form of an instruction that runs."""
    from ptxlab._isa import declared  # noqa: F401 - importing registers them, and most modules need none

    name, *words = opcode.split(".")
    definitions = DECLARED.get(name, [])
    matching = [each for each in definitions if each.match(name, words)] or definitions * (name not in DEFINITIONS)
    return matching[0].group if matching else None
