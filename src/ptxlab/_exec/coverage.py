"""Coverage of device code, from the modules and the counts that a command's processes have left."""

import collections
import contextlib
import itertools
import os
from pathlib import Path

from ptxlab import _reading
from ptxlab._device import sights
from ptxlab._engine import counting
from ptxlab._errors import Error
from ptxlab._isa.effects import ends_block
from ptxlab._ptx.source import Source
from ptxlab._reading import is_the_users
from ptxlab._tools.places import Chain, chains_of
from ptxlab._validate.binder import Bound
from ptxlab._validate.module import JudgedModule, overlook


class FileCoverage:
    def __init__(self) -> None:
        self.lines = collections.Counter[int]()
        self.functions = collections.Counter[tuple[int, str]]()
        self.branches: dict[tuple[int, str, int], tuple[int, int]] = {}
        """How many threads took it and how many did not, by its line, its function and its number there."""

    @property
    def share(self) -> tuple[int, int]:
        return sum(map(bool, self.lines.values())), len(self.lines)

    def as_lcov(self, file: str) -> list[str]:
        # A comma would end the name, so they stay mangled. `genhtml --demangle-cpp` undoes that.
        records = ["TN:", f"SF:{file}", *(f"FN:{line},{name}" for line, name in sorted(self.functions))]
        records += [f"FNDA:{count},{name}" for (_, name), count in sorted(self.functions.items())]
        records += [f"FNF:{len(self.functions)}", f"FNH:{sum(map(bool, self.functions.values()))}"]
        for line, keys in itertools.groupby(sorted(self.branches), lambda key: key[0]):
            for block, ways in enumerate(self.branches[key] for key in keys):
                records += [f"BRDA:{line},{block},{way},{n if any(ways) else '-'}" for way, n in enumerate(ways)]
        taken = sum(bool(count) for ways in self.branches.values() for count in ways)
        records += [f"BRF:{2 * len(self.branches)}", f"BRH:{taken}"]
        records += [f"DA:{line},{count}" for line, count in sorted(self.lines.items())]
        return [*records, "LH:{}\nLF:{}".format(*self.share), "end_of_record"]


Coverage = dict[str, FileCoverage]


def _add_function(found: Coverage, name: str, bound: Bound, files: dict[int, str], counts: list[int]) -> None:
    starts, chains = counting.runs_of(bound), chains_of(bound, files)
    counts = counts + [0] * len(starts)
    # A line runs as often as its most frequent part, in each place where it was inlined.
    copies: dict[tuple[str, int, Chain], int] = {}
    for run, (start, end) in enumerate(itertools.pairwise([*starts, len(bound.steps)])):
        for chain in set(chains[start : min(end, len(bound.steps) - 1)]):
            for depth, (file, line, _) in enumerate(chain):
                key = file, line, chain[depth + 1 :]
                copies[key] = max(copies.get(key, 0), counts[run])
        variant, chain = bound.steps[end - 1][0], chains[end - 1]
        if variant.guard and ends_block(variant.form) and chain and start < end < len(bound.steps):
            _add_branch(found[chain[0].file], (chain[0].line, name, run), counts[run], counts[run + 1])
    for (file, line, _), count in copies.items():
        found[file].lines[line] += count
    if first := next((chain[-1] for chain in chains if chain), None):
        found[first.file].functions[first.line, name] += counts[0]


def _add_branch(file: FileCoverage, key: tuple[int, str, int], reached: int, passed: int) -> None:
    taken, not_taken = file.branches.get(key, (0, 0))
    file.branches[key] = taken + max(reached - passed, 0), not_taken + passed


def read(folder: Path, process: int | None = None) -> Coverage:
    """With `process`, only of the modules that it has launched from."""
    counts: dict[str, dict[str, list[int]]] = collections.defaultdict(dict)
    for path in folder.glob(f"{process or '*'}.*.covered"):
        with contextlib.suppress(ValueError):
            (module, firsts), words = sights.read_counts(path.read_bytes())
            for (name, first), end in zip(firsts.items(), [*[*firsts.values()][1:], len(words)], strict=True):
                pairs = itertools.zip_longest(counts[module].get(name, ()), words[first:end], fillvalue=0)
                counts[module][name] = [*map(sum, pairs)]
    found: Coverage = collections.defaultdict(FileCoverage)
    for path in [folder / name for name in counts] if process else folder.glob("*.module"):
        module = JudgedModule(Source(path.read_bytes(), path.name), overlook, True)
        files = {number: os.path.abspath(file) for number, file in module.files.items()}
        for function in dict.fromkeys(each for each in module.functions.values() if each.is_defined and files):
            with contextlib.suppress(Error):
                own = counts[path.name].get(function.name, [])
                _add_function(found, function.name, module.bind(function), files, own)
    return {file: each for file, each in sorted(found.items()) if is_the_users(file) and _reading.lines_of(file)}


def as_lcov(found: Coverage) -> str:
    return "".join(f"{record}\n" for file, each in found.items() if "\n" not in file for record in each.as_lcov(file))
