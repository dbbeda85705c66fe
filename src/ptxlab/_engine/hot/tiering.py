"""Decides when a kernel is fused. The fuser is imported only then, so short work never pays for it."""

import math
import time
import warnings
import weakref
from typing import TYPE_CHECKING

from ptxlab._cache import KERNEL
from ptxlab._engine.handlers.store import loader
from ptxlab._engine.hot.layout import Layout, TooIntricate
from ptxlab._engine.program import Program, preparing

if TYPE_CHECKING:
    from ptxlab._engine.hot.fused import Fused
    from ptxlab._engine.hot.machine import Caution

_FUSING = 0.005, 0.0007
"""Seconds for a kernel, and for each of its instructions."""
_LONG = 10_000
"""Instructions at which each takes twice that."""
_LONGEST = 50_000
_LOADING = 0.002, 0.00004
_INSTRUCTION_SECONDS = 5e-9
"""For a warp, in tier 1."""
_BUGS = ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError


class Tiering:
    """For one kernel and layout. Fusing waits until it is likely to save more time than it takes."""

    def __init__(self, program: Program, layout: Layout, is_forced: bool) -> None:
        # The program owns this, and its memory should go as soon as its user lets go.
        self._program, self._layout, self._is_forced = weakref.proxy(program), layout, is_forced
        self._fusing, self._loading = (fixed + each * program.length for fixed, each in (_FUSING, _LOADING))
        self._fusing *= 1 + program.length / _LONG
        self._linked: list[Fused] = []
        """Launches in flight may still use the older ones."""
        self._cost = 0.0 if is_forced else self._loading
        self._spent, self._launches = 0.0, 0
        self.address = 0
        self.obstacle = ""

    def add_launch(self, seconds: float) -> None:
        self._spent += seconds
        self._launches += 1

    def _gain(self, elapsed: float, finished: float) -> float:
        if self._linked:
            return self._linked[-1].lost() * _INSTRUCTION_SECONDS
        # A kernel that has come back is taken to run as long again, and twice as long if it has done so often.
        later = self._spent * min(self._launches / 2, 2)
        return later + elapsed * ((1 - finished) / finished if finished else 1) / 2

    def update(self, elapsed: float = 0.0, finished: float = 0.0) -> int:
        """Returns the address of the `struct Hot` to use, or 0. A running launch gives its time and progress."""
        if self._gain(elapsed, finished) >= self._cost:
            started = time.monotonic()
            with preparing():
                try:
                    self._advance(self._gain(elapsed, finished))
                except TooIntricate as reason:
                    self._cost, self.obstacle = math.inf, str(reason)
                except _BUGS as error:
                    if self._is_forced:
                        raise
                    self._cost, name = math.inf, self._program.kernel.name
                    message = f"'{name}' runs slowly, since a fault in ptxlab kept it from being fused: {error!r}"
                    warnings.warn(message, RuntimeWarning, stacklevel=1)
            self._program.compiling_seconds += time.monotonic() - started
        return self.address

    def _advance(self, gain: float) -> None:
        if gain < self._cost:
            # Another thread was first.
            return
        if self._program.length > _LONGEST:
            raise TooIntricate(f"it has over {_LONGEST:,} instructions")
        # The true key takes milliseconds to make, so a look in the cache starts with a rough one.
        hint, cache = f"{KERNEL}{self._program.kernel.name} {self._program.length} {self._layout}", loader().cache
        remembered = cache.get(hint)
        must_be_cached = gain < self._fusing and not self._is_forced
        if must_be_cached and remembered is None:
            self._cost = self._fusing
            return
        from ptxlab._engine.hot.fused import Fused

        caution = self._next_caution(frozenset(map(int, (remembered or b"").split())))
        if self._linked and caution == self._linked[-1].caution:
            self._cost = math.inf
            return
        fused = Fused(self._program, self._layout, caution)
        if must_be_cached and not fused.is_cached():
            self._cost = self._fusing
            return
        fused.link()
        self._linked.append(fused)
        self.address, self._cost = fused.address, self._loading
        if not must_be_cached and not self._is_forced:
            cache.put(hint, " ".join(map(str, sorted(caution.split))).encode())

    def _next_caution(self, remembered_splits: frozenset[int]) -> "Caution":
        from ptxlab._engine.hot.machine import Caution

        # A kernel that is fused at once has shown nothing of its branches.
        split = frozenset(self._program.edges) if self._is_forced else self._program.split_edges() | remembered_splits
        if not self._linked:
            return Caution(split=split)
        last = self._linked[-1]
        if not split <= last.caution.split:
            return last.caution._replace(split=split | last.caution.split)
        return last.caution._replace(careful=last.caution.careful | last.wrong_records())


def tier_of(program: Program, forced: int | None) -> str:
    """In words, with the reason for what is slow."""
    if fused := [each._linked[-1] for each in program.tierings.values() if each._linked]:
        return "tier 2" + (f", with {', '.join(fused[-1].handled)} left in tier 1" if fused[-1].handled else "")
    if obstacles := [each.obstacle for each in program.tierings.values() if each.obstacle]:
        return f"tier 1, since {obstacles[0]}"
    if program.watcher:
        return "tier 1, since it was watched"
    return f"tier 1, since {'that was asked for' if forced == 1 else 'fusing it would not have paid'}"
