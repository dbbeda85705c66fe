"""Assembles entries for real. A line that parses may still fail later, and an unused result would be removed first."""

import collections
import re
from collections.abc import Iterator, Sequence

from ptxlab._floors import probe
from ptxlab._floors.entries import Entry
from ptxlab._floors.records import Spans
from ptxlab._ptx.target import Target, Version
from ptxlab._toolkit.kit import Toolkit

Batch = tuple[Version, Target, list[Entry]]
_REGISTER = re.compile(r"%r(\d+)_\d+")
_BATCH = 100
_CALLEES = ".func callee { } .func (.param .align 16 .b8 result[32]) giver { }"


def batches(entries: Sequence[Entry], spans: dict[str, Spans], toolkit: Toolkit) -> Iterator[Batch]:
    """Each under the oldest of the toolkit's own targets that has it."""
    groups = collections.defaultdict[tuple[Version, Target], list[Entry]](list)
    for entry in entries:
        lasting = [target for target, (_, end) in spans[entry.key].items() if not end and str(target) in toolkit.archs]
        if lasting and not entry.is_top_level:
            groups[toolkit.max_ptx, lasting[0]].append(entry)
    for header, group in groups.items():
        for start in range(0, len(group), _BATCH):
            yield *header, group[start : start + _BATCH]


def _kernel(entry: Entry, number: int) -> str:
    registers = {found[0]: int(found[1]) for found in _REGISTER.finditer(entry.text)}
    loads, stores = [], []
    for index, (name, bits) in enumerate(registers.items()):
        place = f"[data + {16 * index}]"
        if bits == 1:
            loads.append(f"ld.global.b32 flag, {place}; setp.ne.b32 {name}, flag, 0;")
            stores.append(f"@{name} st.global.b32 {place}, 1;")
        else:
            loads.append(f"ld.global.b{bits} {name}, {place};")
            stores.append(f"st.global.b{bits} [data + {16 * index + 8192}], {name};")
    # A call's result can be read only behind the call.
    text = entry.text.replace("slot[32]; ld", "slot[32]; call (slot), giver; ld")
    head = f".entry k{number}(.param .u64 at) .maxntid 128 {{ .reg .b64 data; .reg .b32 flag; ld.param.u64 data, [at];"
    return "\n".join([head, probe.declarations(sorted({*registers.values()})), *loads, text, *stores, "}"])


def failures(toolkit: Toolkit, batch: Batch) -> dict[str, str]:
    version, target, entries = batch
    header = f".version {version}\n.target {target}\n.address_size 64\n{_CALLEES}"
    kernels = [_kernel(entry, number) for number, entry in enumerate(entries)]
    if (error := toolkit.assemble("\n".join([header, *kernels]), str(target), ["-O1"]).first_error) is None:
        return {}
    if len(entries) == 1:
        return {entries[0].key: re.sub(r"^line \d+: ", "", error)}
    halves = entries[: len(entries) // 2], entries[len(entries) // 2 :]
    return failures(toolkit, (version, target, halves[0])) | failures(toolkit, (version, target, halves[1]))
