"""How many registers a kernel takes on a GPU. PTX has no end of them, so only NVIDIA's assembler knows."""

import functools
import hashlib
import itertools
import math
from collections.abc import Callable

from ptxlab import _containers
from ptxlab._cache import Cache
from ptxlab._engine.program import Program
from ptxlab._errors import Error, LaunchError
from ptxlab._validate.binder import Bound

_MOST = 255
_SPARE = 16
"""With twice the values that the PTX keeps alive, more than ptxas is taken to need."""


@functools.cache
def _cache() -> Cache:
    return Cache("registers")


def _alive_at_once(bound: Bound) -> int:
    """In words, taking each register to live from its first mention to its last."""
    from ptxlab._tools.listing import StepListing

    spans: dict[int, tuple[int, int, int]] = {}
    for position, statement in enumerate(StepListing(bound).statements):
        for term in (*statement.inputs, *statement.outputs):
            if term.register is not None and term.bits > 1:
                first = spans.get(term.register, (position,))[0]
                spans[term.register] = first, position, -(-term.bits // 32)
    changes = [0] * (len(bound.steps) + 1)
    for first, last, words in spans.values():
        changes[first] += words
        changes[last] -= words
    return max(itertools.accumulate(changes))


def _assembled(text: str, kernel: str, sm: int, options: list[str]) -> int:
    from ptxlab._toolkit import search

    for toolkit in reversed(search.available()):
        if f"sm_{sm}" in toolkit.archs:
            target = next((f"sm_{sm}{each}" for each in "af" if f".target sm_{sm}{each}" in text), f"sm_{sm}")
            found = toolkit.assemble(text, target, ["-e", kernel, *options]).resources
            return next((each.registers for each in found if each.kernel == kernel), 0)
    return 0


class RegisterCount:
    def __init__(
        self, program: Program, image: Callable[[], bytes] = bytes, unchecked: Callable[[], None] = lambda: None
    ) -> None:
        """image: what the program was loaded from. unchecked: is called if the count matters, and is unknown."""
        self._program, self._image, self._unchecked = program, image, unchecked

    @functools.cached_property
    def exact(self) -> int:
        """Or 0 if nothing here can tell."""
        program, image = self._program, self._image()
        name, sm, text = program.kernel.name, program.gpu.sm, program.source.text
        try:
            if not (count := _containers.registers_of(image, name, sm)):
                options = _containers.register_limit(image)
                key = f"{sm} {name} {options} {hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
                if not (count := int(_cache().get(key) or 0)) and (count := _assembled(text, name, sm, options)):
                    _cache().put(key, str(count).encode())
        except Error:
            count = 0
        program.registers = count
        return count

    @functools.cached_property
    def _surely_enough(self) -> int:
        kernel = self._program.kernel
        bound = self._program.memory.module.bind(kernel)
        estimate = _MOST if bound.calls else 2 * _alive_at_once(bound) + _SPARE
        return min((_MOST, estimate, *kernel.header.directives.get("maxnreg", ())))

    def check(self, block: tuple[int, int, int]) -> None:
        """ptxas is asked only if the block may be too large. It fits a kernel to its launch bounds by itself."""
        threads, directives, gpu = math.prod(block), self._program.kernel.header.directives, self._program.gpu
        if threads <= gpu.most_threads(_MOST) or "maxntid" in directives or "reqntid" in directives:
            return
        if threads <= gpu.most_threads(self._surely_enough):
            return
        if not self.exact:
            self._unchecked()
        elif threads > (most := gpu.most_threads(self.exact)):
            raise LaunchError(
                f"too many resources: the kernel takes {self.exact} registers on {gpu}, so a block can "
                f"have {most:,} threads, not {threads:,}; use `__launch_bounds__({threads})`, or smaller blocks"
            )
