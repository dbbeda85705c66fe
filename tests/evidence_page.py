"""Writes docs/instructions.md from the definitions, the oracles, the bounds and the recordings: `make docs`."""

import collections
import itertools
from pathlib import Path

from arithmetic.oracles import ORACLES

from ptxlab._conform import suite
from ptxlab._conform.bounds import approximate, rounded
from ptxlab._conform.recording import Recording
from ptxlab._isa import declared  # noqa: F401
from ptxlab._isa.definition import DECLARED, DEFINITIONS

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/instructions.md"
INTRODUCTION = """# Instructions

What ptxlab runs, and the evidence for the values that it gives. `make docs` generates this page.

| Evidence | Meaning |
|---|---|
| recorded on a GPU | A recording in `recordings/` has results for that many of its operations. The tests replay them. |
| exact oracle | The tests compare its bits with MPFR, ml_dtypes or Python's integers. |
| exact reference | `ptxlab conform bounds` compares its rounded forms with exact arithmetic. |
| within bounds | `ptxlab conform bounds` holds its approximate forms to the manual's bounds. |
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
    evidence += ["exact reference"] * any(map(rounded.is_rounded, forms))
    evidence += ["within bounds"] * any(map(approximate.is_approximate, forms))
    return f"| `{name}` | {len(ours)} | {', '.join(evidence) or 'manual only'} |"


def pending_name(name, definition):
    """With as many words as it takes to tell it from what runs."""
    running, words = {word for each in DEFINITIONS.get(name, ()) for word in each.words}, []
    for slot in definition.slots if running else ():
        words += slot[:1] * ("" not in slot)
        if words and words[-1] not in running:
            break
    return ".".join([name, *words])


def page(folder=ROOT / "recordings"):
    gpus, operations = recorded(folder), {case.operation().name: case.form for case in suite.cases()}
    forms = len(set(map(str, operations.values())))
    lines = [INTRODUCTION, f"The suite has {len(operations):,} operations, of {forms:,} forms."]
    lines += [f"It has been recorded on: {', '.join(gpus)}." if gpus else "No GPU has been recorded yet."]
    for chapter, group in itertools.groupby(sorted(suite.definitions(), key=chapter_of), chapter_of):
        definitions = list(group)
        lines += ["", f"## {chapter.replace('_', ' ').capitalize()}", ""]
        lines += ["| Instruction | Operations in the suite | Evidence |", "|---|---|---|"]
        for name in sorted({name for definition in definitions for name in definition.names}):
            lines.append(row(chapter, name, definitions, operations, gpus))
    lines += ["", "## Not run yet", "", "Launching a kernel that can reach one of these raises `UnsupportedError`.", ""]
    lines += ["| Kind | Instructions |", "|---|---|"]
    groups = collections.defaultdict(dict)
    for name, definitions in DECLARED.items():
        for each in definitions:
            groups[each.group][pending_name(name, each)] = None
    for kind, names in groups.items():
        lines.append(f"| {kind[0].upper()}{kind[1:]} | {', '.join(f'`{name}`' for name in names)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
