"""How often `ptxlab check` agrees with real ptxas, on seeded pairs of kernel and header.

    python benchmarks/agreement.py [PAIRS [TOOLKIT...]]    # SEED, in the environment, gives other pairs

A kernel has up to three instructions, drawn by name and then by form from the catalog. Half of the kernels have one
mistake in an operand or a modifier. Headers lie at, just below or above the kernel's floor. ptxas assembles each whole.
The toolkits are by default those from 12.6 on.
"""

import collections
import os
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from ptxlab import toolkits
from ptxlab._floors import entries, headers, probe, records, spelling
from ptxlab._floors.verdict import Ceilings, Verdict
from ptxlab._validate.findings import Need

TYPES = "pred b8 b16 u16 s16 f16 b32 u32 s32 f32 b64 u64 s64 f64".split()
OPERANDS = [*(f"a_{type}" for type in TYPES), "1", "0f3F800000", "1.5", "%tid.x", "[a_b64]", "undeclared", "_"]
MODIFIERS = (
    "rn rz rni ftz sat approx lo hi wide cc uni sync global shared volatile v2 u32 s32 b32 f32 f64 u64 u16 f16".split()
)
REGISTER = re.compile(r"%r\d+_\d+")


def mistaken(rng, text):
    opcode, _, operands = text.rstrip(";").partition(" ")
    words, registers, choice = opcode.split("."), list(REGISTER.finditer(operands)), rng.random()
    if choice < 0.5 and registers:
        found = rng.choice(registers)
        operands = operands[: found.start()] + rng.choice(OPERANDS) + operands[found.end() :]
    elif choice < 0.6:
        operands = operands.rpartition(",")[0] if "," in operands and rng.random() < 0.5 else f"{operands}, a_b32"
    elif choice < 0.75 or len(words) == 1:
        words.insert(rng.randrange(1, len(words) + 1), rng.choice(MODIFIERS))
    elif choice < 0.85:
        del words[rng.randrange(1, len(words))]
    else:
        words[rng.randrange(1, len(words))] = rng.choice(MODIFIERS)
    return f"{'.'.join(words)} {operands};"


def pairs(count, names):
    rng, by_name = random.Random(os.environ.get("SEED", "0")), collections.defaultdict(list)
    for entry in entries.catalog():
        if not entry.is_top_level and entry.text[0] != "{":
            by_name[entry.form.name if entry.form else "special"].append(entry)
    groups = list(by_name.values())
    for _ in range(count):
        record = records.load(rng.choice(names))
        chosen = [rng.choice(rng.choice(groups)) for _ in range(rng.choice((1, 1, 2, 3)))]
        spans = headers.common([Need("", each.floor, each.withdrawn) for each in chosen], record)
        targets = [target for target in record.targets if target.sm >= 20]
        fitting = [target for target in targets if target in spans] or targets
        below = targets[max(targets.index(fitting[0]) - 1, 0)]
        target = rng.choice([fitting[0], fitting[0], rng.choice(fitting), rng.choice(fitting), below])
        first = record.versions.index(spans[target][0] if target in spans else record.targets[target])
        version = record.versions[rng.choice([first, first, -1, rng.randrange(first, len(record.versions)), first - 1])]
        lines = [each.text for each in chosen]
        if rng.random() < 0.5:
            lines[0] = mistaken(rng, lines[0])
        widths = [bits for bits in spelling.WIDTHS if any(f"%r{bits}_" in line for line in lines)]
        declared = probe.declarations(widths) + "".join(f" .reg .{type} a_{type};" for type in TYPES)
        size = ".address_size 64" * (version >= (2, 3))
        head = f".version {version}\n.target {target}\n{size}\n.func callee {{ }}\n.visible .entry k {{ {declared}"
        yield record.name, "\n".join([head, *lines, "}\n"])


def disagreements(count, names):
    kits, cases = {name: toolkits.find(name) for name in names}, list(pairs(count, names))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda case: kits[case[0]].assemble(case[1]), cases)
        for (name, text), result in zip(cases, results, strict=True):
            errors = Verdict(text.encode(), "k.ptx", Ceilings.of(name), (), False).errors
            if result.ok == bool(errors):
                yield name, text, f"ptxas: {result.first_error}" if not errors else f"check: {errors[0].message}"


if __name__ == "__main__":
    count, found = int(sys.argv[1]) if sys.argv[1:] else 10000, 0
    for name, text, why in disagreements(count, sys.argv[2:] or records.names()[records.names().index("12.6") :]):
        lines, found = text.splitlines(), found + 1
        print(name, *lines[:2], *(line[:200] for line in lines[5:-1]), f"\n    {why}", flush=True)
    print(f"{count - found:,} of {count:,} agree: {100 - 100 * found / count:.2f}%")
    sys.exit(found > count / 1000)
