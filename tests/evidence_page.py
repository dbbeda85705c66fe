"""Writes docs/reference/instructions.md from the definitions, oracles, bounds and recordings: `make docs`."""

import collections
import itertools
import re
from pathlib import Path

from arithmetic.oracles import ORACLES

from ptxlab._conform import suite
from ptxlab._conform.bounds import approximate, rounded
from ptxlab._conform.recording import Recording

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference/instructions.md"
INTRODUCTION = """# Instructions

What ptxlab runs, and the evidence for the values that it gives. `make docs` generates this page.

| Evidence | Meaning |
|---|---|
| recorded on a GPU | A recording in `recordings/` has results for that many of its operations. The tests replay them. |
| exact oracle | The tests compare its bits with MPFR, ml_dtypes or Python's integers. |
| exact reference | `ptxlab conform bounds` compares its rounded forms with exact arithmetic. |
| within bounds | `ptxlab conform bounds` holds its approximate forms to the manual's bounds. |
| published rows | The tests match [dot products recorded](../evidence/numerics.md#tensor-cores) on five GPUs. |
| manual only | Written from the PTX manual, and tested with kernels whose answers follow from it. |
"""


def recorded(folder):
    """For each GPU, the forms of the operations that it ran. Only hardware counts."""
    found = collections.defaultdict(set)
    for recording in map(Recording, sorted(folder.glob("*.ptxrec"))):
        if recording.origin.is_hardware:
            found[recording.origin.gpu] |= {entry.name for entry in recording.entries if entry.status == "ok"}
    return found


def chapter_of(definition):
    return definition.meaning.__module__.rpartition(".")[2]


def row(chapter, name, definitions, operations, gpus):
    forms = [form for definition in definitions for form in suite.value_forms(definition) if form.name == name]
    ours = {operation for operation, form in operations.items() if form.name == name and form.definition in definitions}
    evidence = [f"recorded on {gpu} ({len(ours & names)})" for gpu, names in gpus.items() if ours & names]
    evidence += ["exact oracle"] * ((chapter, name) in ORACLES and chapter != "approximate")
    evidence += ["published rows"] * (chapter in ("warp_products", "warpgroup_products"))
    evidence += ["exact reference"] * any(map(rounded.is_rounded, forms))
    evidence += ["within bounds"] * any(map(approximate.is_approximate, forms))
    return f"| `{name}` | {len(ours)} | {', '.join(evidence) or 'manual only'} |"


def refused_names(definition, condition):
    """Each with a modifier that tells it from what runs."""
    name = definition.names[0]
    if condition:
        return [f"{name}.{word}" for word in condition.split("|") if word in definition.words]
    running = [each for each in suite.definitions() if name in each.names and runs(each)]
    usual = {word for each in running for slot in each.slots if "" not in slot for word in slot}
    own = [slot[0] for slot in definition.slots if "" not in slot and slot[0] not in usual]
    return [".".join([name, *own[: bool(running)]])]


def runs(definition):
    return "" not in definition.refused


def refusals():
    """For each reason, what does not run for it."""
    found = collections.defaultdict(dict)
    for definition in suite.definitions():
        for condition, reason in definition.refused.items():
            for name in refused_names(definition, condition):
                found[reason][re.sub(r"(report::validity).*", r"\1", name)] = None
    return found


def page(folder=ROOT / "recordings"):
    gpus, operations = recorded(folder), {case.operation().name: case.form for case in suite.cases()}
    forms = len(set(map(str, operations.values())))
    lines = [INTRODUCTION, f"The suite has {len(operations):,} operations, of {forms:,} forms."]
    lines += [f"It has been recorded on: {', '.join(gpus)}." if gpus else "No GPU has been recorded yet."]
    for chapter, group in itertools.groupby(sorted(filter(runs, suite.definitions()), key=chapter_of), chapter_of):
        definitions = list(group)
        lines += ["", f"## {chapter.replace('_', ' ').capitalize()}", ""]
        lines += ["| Instruction | Operations in the suite | Evidence |", "|---|---|---|"]
        for name in sorted({name for definition in definitions for name in definition.names}):
            lines.append(row(chapter, name, definitions, operations, gpus))
    lines += ["", "## Not run", "", "Launching a kernel that can reach one of these raises `UnsupportedError`.", ""]
    lines += ["| Instructions and modifiers | Reason |", "|---|---|"]
    for reason, names in refusals().items():
        lines.append(f"| {', '.join(f'`{name}`' for name in sorted(names))} | {reason[0].upper()}{reason[1:]}. |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
