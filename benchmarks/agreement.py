"""How often ptxlab's verdict on a module is that of real ptxas, on seeded pairs of kernel and header.

    python benchmarks/agreement.py [PAIRS [TOOLKIT...]]    # SEED, in the environment, gives other pairs

A kernel has up to three instructions, drawn by name and then by form from the catalog. Half of the kernels have one
mistake in an operand or a modifier. Headers lie at, just below or above the kernel's floor, and a few are wrong in
themselves. ptxas assembles each whole.

With no toolkit named, the judges are `check`, `load(strict=True)` and the driver, and the oracle is the newest ptxas.
Otherwise the judge is `check --toolkit`, and the oracle is that toolkit's ptxas.
"""

import collections
import json
import os
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ptxlab
from ptxlab import toolkits
from ptxlab._floors import entries, headers, probe, records, spelling
from ptxlab._floors.verdict import Ceilings, Verdict
from ptxlab._validate.findings import Need

TYPES = "pred b8 b16 u16 s16 f16 b32 u32 s32 f32 b64 u64 s64 f64".split()
OPERANDS = [
    *(f"a_{type}" for type in TYPES),
    *"1 0 -1 300 0f3F800000 0d3FF0000000000000 1.5 %tid.x %laneid %clock64 undeclared _ !a_pred -a_s32".split(),
    *"[a_b64] a_b32+1 a_b64+1 a_b32.b0 in_global in_shared in_global+4 callee {a_b32} pair pair.x".split(),
]
MODIFIERS = (
    "rn rz rni ftz sat approx lo hi wide cc uni sync global shared volatile v2 u32 s32 b32 f32 f64 u64 u16 f16".split()
)
WRONG_HEADERS = [
    *((version, None) for version in ("0.9", "1.6", "2.9", "4.4", "6.6", "7.9", "8.9", "8", "8.0.1")),
    *((None, target) for target in ("sm_55", "sm_81", "sm_80a", "sm_90f", "sm_95", "sm80", "gfx90a")),
    *((None, f"sm_80, {option}") for option in ("debug", "map_f64_to_f32", "fast")),
]
REGISTER = re.compile(r"%r\d+_\d+")
THROUGH_THE_DRIVER = """
import ctypes, json, sys
cuda, handle, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
assert cuda.cuInit(0) == 0
def status(device, text):
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == cuda.cuCtxSetCurrent(context) == 0
    return cuda.cuModuleLoadData(ctypes.byref(handle), text.encode())
print(json.dumps([status(*case) for case in json.load(sys.stdin)]))
"""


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


def header_for(rng, record, chosen):
    spans = headers.common([Need("", each.floor, each.withdrawn) for each in chosen], record)
    targets = [target for target in record.targets if target.sm >= 20]
    fitting = [target for target in targets if target in spans] or targets
    below = targets[max(targets.index(fitting[0]) - 1, 0)]
    target = rng.choice([fitting[0], fitting[0], rng.choice(fitting), rng.choice(fitting), below])
    first = record.versions.index(spans[target][0] if target in spans else record.targets[target])
    version = record.versions[rng.choice([first, first, -1, rng.randrange(first, len(record.versions)), first - 1])]
    size = ".address_size 64" if version >= (2, 3) else ""
    wrong_version, wrong_target = rng.choice(WRONG_HEADERS) if rng.random() < 0.03 else (None, None)
    return f".version {wrong_version or version}\n.target {wrong_target or target}\n{size}"


def module(header, lines):
    widths = [bits for bits in spelling.WIDTHS if any(f"%r{bits}_" in line for line in lines)]
    declared = probe.declarations(widths) + "".join(f" .reg .{type} a_{type};" for type in TYPES)
    top = ".func callee { } .global .b32 in_global; .shared .b32 in_shared;"
    return "\n".join([header, top, f".visible .entry k {{ {declared} .reg .v2 .b32 pair;", *lines, "}\n"])


def pairs(count, names, mutate=mistaken):
    rng, by_name = random.Random(os.environ.get("SEED", "0")), collections.defaultdict(list)
    for entry in entries.catalog():
        if not entry.is_top_level and entry.text[0] != "{":
            by_name[entry.form.name if entry.form else "special"].append(entry)
    groups = list(by_name.values())
    for _ in range(count):
        record = records.load(rng.choice(names))
        chosen = [rng.choice(rng.choice(groups)) for _ in range(rng.choice((1, 1, 2, 3)))]
        header, lines = header_for(rng, record, chosen), [each.text for each in chosen]
        if rng.random() < 0.5:
            lines[0] = mutate(rng, lines[0])
        yield record.name, module(header, lines)


def by_check(text, toolkit=None):
    """Like the other judges, it gives its objection, or None."""
    errors = Verdict(text.encode(), "k.ptx", toolkit and Ceilings.of(toolkit), (), False).errors
    return errors[0].message if errors else None


def by_load(text):
    try:
        ptxlab.load(text, strict=True)
    except ptxlab.Error as error:
        return error.message
    return None


def by_driver(texts):
    """Each on a GPU of its target's architecture."""
    sms = [max(map(int, re.findall(r"(?:sm|compute)_(\d+)", text)), default=80) for text in texts]
    sms = [sm if sm >= 100 or sm == 90 else 89 for sm in sms]
    gpus = sorted(set(sms))
    options = [word for sm in gpus for word in ("--gpu", f"sm_{sm}")]
    command = [sys.executable, "-m", "ptxlab", "exec", *options, "--", sys.executable, "-c", THROUGH_THE_DRIVER]
    cases = json.dumps([(gpus.index(sm), text) for sm, text in zip(sms, texts, strict=True)])
    done = subprocess.run(command, input=cases, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return [f"error {status}" if status else None for status in json.loads(done.stdout)]


def by_ptxas(kits, texts):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda kit, text: kit.assemble(text), kits, texts)
        return [None if result.ok else result.first_error or "it crashes" for result in results]


def verdicts(kit, texts):
    """Of ptxas, `check`, `load(strict=True)` and the driver."""
    judges = by_ptxas([kit] * len(texts), texts), map(by_check, texts), map(by_load, texts), by_driver(texts)
    return list(zip(*judges, strict=True))


def main():
    count, names = int(sys.argv[1]) if sys.argv[1:] else 10000, sys.argv[2:]
    drawn, texts = zip(*pairs(count, names or records.names()[-1:]), strict=True)
    kits = {name: toolkits.find(name) for name in {*drawn}}
    if names:
        rows = list(zip(by_ptxas(map(kits.get, drawn), texts), map(by_check, texts, drawn), strict=True))
    else:
        rows = verdicts(kits[drawn[0]], texts)
    wrong = split = 0
    for name, text, row in zip(drawn, texts, rows, strict=True):
        if len({*map(bool, row)}) > 1:
            wrong, split = wrong + 1, split + (len({*map(bool, row[1:])}) > 1)
            lines = text.splitlines()
            print(name, *lines[:2], *(line[:200] for line in lines[5:-1]), f"\n    {row}")
    taken = sum(row[0] is None for row in rows)
    print(f"ptxas takes {taken:,} of {count:,}. ptxlab's judges differ among themselves on {split:,}.")
    print(f"{count - wrong:,} of {count:,} agree: {100 - 100 * wrong / count:.2f}%")
    return bool(split) or wrong > count / 1000


if __name__ == "__main__":
    sys.exit(main())
