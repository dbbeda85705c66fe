"""The tables of one program's sites, and the watch over each of its launches."""

import ctypes
import functools
import weakref
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from ptxlab._engine import native
from ptxlab._engine.handlers.store import handlers
from ptxlab._engine.memory import Allocation, Grants
from ptxlab._engine.program import Program
from ptxlab._engine.watching import Run
from ptxlab._errors import Error, Hazard, LaunchError, UnsupportedError
from ptxlab._isa.effects import effects_of
from ptxlab._isa.symbols import AddressOf
from ptxlab._tools import findings, harmless, patterns, sites, trace
from ptxlab._tools.arrays import ArrayFinder
from ptxlab._tools.chosen import ChosenTools
from ptxlab._tools.listing import StepListing
from ptxlab._tools.native import W, library
from ptxlab._tools.sites import Template
from ptxlab._validate.binder import Bound, Step

_TOOLS = {"race": W.WATCH_RACE, "init": W.WATCH_INIT, "sync": W.WATCH_SYNC, "bounds": W.WATCH_BOUNDS}
_ACCESSES = (W.EFFECT_LOAD, W.EFFECT_STORE, W.EFFECT_UPDATE)
_OPERAND_WORDS = ctypes.sizeof(W.Operand) // 4


class Watcher:
    def __init__(self, settings: ChosenTools) -> None:
        self.settings, self.seed = settings, settings.seed
        wanted = {tool: name in settings.checks for name, tool in _TOOLS.items()}
        wanted[W.WATCH_SHUFFLE] = settings.seed is not None
        wanted[W.WATCH_TRACE], wanted[W.WATCH_PROFILE] = bool(settings.traced), settings.is_profiled
        self.tools = sum(tool for tool, is_wanted in wanted.items() if is_wanted)
        self.table, self.operands = array("I"), array("I")
        self.known: list[findings.KnownSite] = []
        self.judge = harmless.RaceJudge(self.known)
        self.counts: Any = None
        """Of the latest launch, for each site."""
        self._steps, self._has_refills = 0, False

    def sites(self, bound: Bound, resolve: Callable[[AddressOf], int]) -> list[int | None]:
        templates = [sites.template(variant) for variant, _, _ in bound.steps]
        has_products = any(each.effect == W.EFFECT_PRODUCT for each in templates)
        sees_all = self.tools & ~(W.WATCH_RACE | W.WATCH_SHUFFLE | W.WATCH_BOUNDS) or has_products
        flags, finder = self._study(bound, has_products)
        shadows, used_bytes, numbers = {-1: 0}, dict(bound.used_bytes), list[int | None]()
        first, words = len(self.table), ctypes.sizeof(W.Site) // 4
        for index, (step, template) in enumerate(zip(bound.steps, templates, strict=True)):
            if not sees_all and template.effect in (W.EFFECT_NONE, W.EFFECT_BRANCH):
                numbers.append(None)
                continue
            numbers.append(len(self.known))
            array = finder.bounds(index, resolve) if finder and template.effect in _ACCESSES else None
            self.known.append(findings.KnownSite(self._steps + index, bound, index, array))
            used = used_bytes.get(index, 0) & (1 << 32) - 1 if template.effect == W.EFFECT_LOAD else 0
            limits = (array.start, array.size, native.constant("space", array.space)) if array else (0, 0, 0)
            self.table.extend((len(self.operands) // _OPERAND_WORDS, 0, used, *limits, *template.tail))
            if index in flags:
                self.table[W.Site.flags.offset // 4 - words] |= flags[index]
            self._add_operands(step, template, shadows)
        for site in range(first, len(self.table), words):
            self.table[site + W.Site.shadows.offset // 4] = len(shadows)
        if len(self.known) > W.MOST_SITES:
            raise UnsupportedError(f"a kernel that is watched can have {W.MOST_SITES:,} instructions at most")
        self._steps += len(bound.steps)
        return numbers

    def _study(self, bound: Bound, has_products: bool) -> tuple[dict[int, int], ArrayFinder | None]:
        """More flags for some steps, and their arrays. Few functions need reading as a whole."""
        code, flags = functools.cache(lambda: StepListing(bound)), dict[int, int]()
        if self.tools & W.WATCH_RACE:
            traits = [effects_of(variant.form).traits for variant in {step[0] for step in bound.steps}]
            self._has_refills |= any(each.uses_async_proxy for each in traits)
            if any(each.swaps_if_equal for each in traits):
                flags |= dict.fromkeys(patterns.first_guesses(code()), W.IS_STRONG)
            if has_products:
                flags |= dict.fromkeys(patterns.unfenced_products(code()), W.LACKS_FENCE)
        has_neighbours = len(bound.usage.shared) > 1 or bound.usage.declared_local_bytes
        return flags, ArrayFinder(code()) if has_neighbours and self.tools & W.WATCH_BOUNDS else None

    def _add_operands(self, step: Step, template: Template, shadows: dict[int, int]) -> None:
        for kind, field, bits, group, offset in template.leaves:
            if kind <= W.OPERAND_NEGATED:
                register = step[1][field]
                assert isinstance(register, int)
                register += offset
                self.operands.extend((shadows.setdefault(register, len(shadows)), register, kind, bits, group))
            else:
                self.operands.extend((0, field, kind, bits, group))

    def begin(
        self, program: Program, launch: Any, arguments: Sequence[Allocation], grants: Grants | None, run: Run
    ) -> "Watch":
        state = W.Watch(self.tools, sites=self.table.buffer_info()[0], operands=self.operands.buffer_info()[0])
        state.tools |= 0 if run.touches is None else W.WATCH_TOUCHES
        state.starts_early, state.has_refills = run.starts_early, self._has_refills
        state.engine = native.address_in(native.library(), "ptxlab_services")
        state.stop = handlers(program.gpu.sm, True).stop
        if self.settings.traced:
            state.traced_block, state.traced_thread = _traced(launch, *self.settings.traced)
        if self.settings.is_profiled:
            self.counts = (W.Counts * len(self.known))()
            state.counts = ctypes.addressof(self.counts)
        watch = Watch(self, state, findings.Scene(program, self.known, launch, arguments, grants), run)
        weakref.finalize(watch, library().ptxlab_close_watch, ctypes.byref(state)).atexit = False
        return watch


def _traced(launch: Any, block: int, thread: int) -> tuple[int, int]:
    """The checkers number blocks cluster by cluster."""
    x, y, z = launch.ntid
    if block >= launch.blocks or thread >= x * y * z:
        raise LaunchError("the launch has no such thread to trace")
    cluster = rank = 0
    ctaid = findings.unflattened(block, launch.nctaid)
    for at, size, count in reversed([*zip(ctaid, launch.cluster_nctaid, launch.nclusterid, strict=True)]):
        cluster, rank = cluster * count + at // size, rank * size + at % size
    return cluster * (launch.blocks // launch.clusters) + rank, thread


class Watch:
    def __init__(self, watcher: Watcher, state: Any, scene: findings.Scene, run: Run) -> None:
        self._settings, self._state, self._scene, self._run = watcher.settings, state, scene, run
        self._judge = watcher.judge
        self.listener, self.state = native.address_in(library(), "ptxlab_listener"), ctypes.addressof(state)
        self._trace = trace.Trace(scene, watcher.settings.write_trace) if watcher.settings.traced else None

    def attend(self) -> None:
        if self._trace and (count := self._state.trace_words):
            self._state.trace_words = 0
            self._trace.add((ctypes.c_uint64 * count).from_address(self._state.trace)[:])

    def end(self, error: Error | None) -> Error | None:
        """A hazard goes before a fault, which it may well have caused."""
        self.attend()
        if self._trace:
            self._trace.flush()
        state, settings, failing = self._state, self._settings, list[Hazard]()
        found = (W.Finding * state.finding_count).from_address(state.findings) if state.finding_count else ()
        for finding in found:
            finding.kind = self._judge.kind_of(finding, self._scene.launch.ntid)
        # A race often leaves a value undefined, so that comes last.
        ordered = sorted(found, key=lambda finding: finding.kind == W.KIND_INIT)
        for hazard in findings.folded(map(self._scene.explain, ordered)):
            if settings.hides(hazard):
                continue
            if hazard.kind in settings.checks:
                failing.append(hazard)
            else:
                settings.note(hazard)
        if self._run.touches is not None and state.touch_count:
            self._run.touches.append(ctypes.string_at(state.touches, state.touch_count * ctypes.sizeof(W.Touch)))
        # Nothing may keep the shadow memory, as a traceback would.
        library().ptxlab_close_watch(ctypes.byref(state))
        state.state = state.findings = state.trace = state.touches = 0
        if not failing:
            return error
        failing[0].others, failing[0].__cause__ = tuple(failing[1:]), error
        return failing[0]
