"""The tables of one program's sites, and the watch over each of its launches."""

import ctypes
import functools
import time
import weakref
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from ptxlab import _reading
from ptxlab._engine import faults, native
from ptxlab._engine.handlers.store import handlers
from ptxlab._engine.memory import Allocation, Grants
from ptxlab._engine.program import Program
from ptxlab._engine.watching import Attempts, ObservedStep, WatchedRun
from ptxlab._errors import Error, Hazard, LaunchError, UnsupportedError
from ptxlab._isa.effects import effects_of
from ptxlab._isa.symbols import AddressOf
from ptxlab._tools import findings, harmless, patterns, sites, trace, unset
from ptxlab._tools.arrays import ArrayFinder
from ptxlab._tools.chosen import ChosenTools
from ptxlab._tools.listing import StepListing
from ptxlab._tools.native import W, library
from ptxlab._tools.sites import Template
from ptxlab._validate.binder import Bound, Step

_TOOLS = {
    "race": W.WATCH_RACE,
    "init": W.WATCH_INIT,
    "sync": W.WATCH_SYNC,
    "bounds": W.WATCH_BOUNDS,
    "nan": W.WATCH_NAN,
}
_ACCESSES = (W.EFFECT_LOAD, W.EFFECT_STORE, W.EFFECT_UPDATE)
_SEE_EVERY_STEP = W.WATCH_TRACE | W.WATCH_PROFILE | W.WATCH_NAN | W.WATCH_DEBUG
_OF_TEAMS = W.WATCH_RACE | W.WATCH_INIT | W.WATCH_SYNC | W.WATCH_BOUNDS
_WORTH_A_TEAM = 1 << 17
"""Warps times instructions. A kernel with loops proves its worth by its time."""
_SECONDS_WORTH_A_TEAM = 0.005
_OPERAND_WORDS = ctypes.sizeof(W.Operand) // 4


class Watcher:
    def __init__(self, settings: ChosenTools) -> None:
        self.settings, self.seed = settings, settings.seed
        wanted = {tool: name in settings.checks for name, tool in _TOOLS.items()}
        wanted[W.WATCH_SHUFFLE] = settings.seed is not None
        wanted[W.WATCH_TRACE], wanted[W.WATCH_PROFILE] = (
            bool(settings.traced or settings.traced_if_there),
            settings.is_profiled or bool(settings.open_profile),
        )
        wanted[W.WATCH_DEBUG] = bool(settings.debugger)
        self.tools = sum(tool for tool, is_wanted in wanted.items() if is_wanted)
        self.table, self.operands = array("I"), array("I")
        self.known: list[findings.KnownSite] = []
        self.judge = harmless.RaceJudge(self.known)
        self.counts: Any = None
        """Of the latest launch, for each site."""
        self._profile = 0
        self._code: Any = None
        """The debugger's."""
        self._steps, self._has_refills = 0, False
        self.works_alone = bool(self.tools & ~_OF_TEAMS)
        """Whether launches keep to one host thread. `native/team.c` says how others go."""
        self.latest_seconds = 0.0

    def sites(self, bound: Bound, resolve: Callable[[AddressOf], int]) -> list[ObservedStep | None]:
        templates = [sites.template(variant) for variant, _, _ in bound.steps]
        has_products = any(each.effect == W.EFFECT_PRODUCT for each in templates)
        sees_all = self.tools & ~(W.WATCH_RACE | W.WATCH_SHUFFLE | W.WATCH_BOUNDS) or has_products
        flags, finder = self._study(bound, has_products)
        used_bytes, numbers = dict(bound.used_bytes), list[ObservedStep | None]()
        # The registers that may be read unset have the first shadows. A product reads what it seems only to write.
        uses = [*map(unset.registers_of, bound.steps, templates)]
        flags |= self._blind_updates(templates, uses)
        is_exact = not has_products and not self.tools & _SEE_EVERY_STEP
        doubtful = unset.maybe_unset(bound, uses) if is_exact else [each for a, b in uses for each in a + b]
        shadows = {register: number for number, register in enumerate(dict.fromkeys([-1, *doubtful]))}
        sure_from, doubted = len(shadows), set(doubtful)
        first, words = len(self.table), ctypes.sizeof(W.Site) // 4
        for index, (step, template) in enumerate(zip(bound.steps, templates, strict=True)):
            if not sees_all and template.effect in (W.EFFECT_NONE, W.EFFECT_BRANCH):
                numbers.append(None)
                continue
            is_sure = is_exact and doubted.isdisjoint(uses[index][0]) and doubted.isdisjoint(uses[index][1])
            numbers.append(ObservedStep(len(self.known), is_sure and template.is_private))
            array = finder.bounds(index, resolve) if finder and template.effect in _ACCESSES else None
            self.known.append(findings.KnownSite(self._steps + index, bound, index, array))
            used = used_bytes.get(index, 0) & (1 << 32) - 1 if template.effect == W.EFFECT_LOAD else 0
            limits = (array.start, array.size, native.constant("space", array.space)) if array else (0, 0, 0)
            self.table.extend((len(self.operands) // _OPERAND_WORDS, 0, sure_from, used, *limits, *template.tail))
            self.table[W.Site.flags.offset // 4 - words] |= flags.get(index, 0) | W.IS_SURE * is_sure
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

    def _blind_updates(
        self, templates: Sequence[Template], uses: Sequence[tuple[list[int], list[int]]]
    ) -> dict[int, int]:
        """Any other strong access of global memory may be a word to another block or to the host, which no team has."""
        strong = [index for index, template in enumerate(templates) if template.strong_access]
        read = {register for reads, _ in uses for register in reads} if strong else set()
        blind = [at for at in strong if templates[at].strong_access == "update" and read.isdisjoint(uses[at][1])]
        self.works_alone |= len(blind) < len(strong)
        return dict.fromkeys(blind, W.IS_BLIND)

    def _threads_for(self, program: Program, launch: Any) -> int:
        is_long = launch.blocks * launch.warps * self._steps > _WORTH_A_TEAM
        is_long = is_long or self.latest_seconds > _SECONDS_WORTH_A_TEAM
        may_share = program.is_undoable and not self.works_alone
        return int(min(launch.threads, launch.clusters)) if is_long and may_share else 1

    def _add_operands(self, step: Step, template: Template, shadows: dict[int, int]) -> None:
        for kind, field, bits, group, offset, format in template.leaves:
            if kind <= W.OPERAND_NEGATED:
                register = step[1][field]
                assert isinstance(register, int)
                register += offset
                self.operands.extend((shadows.setdefault(register, len(shadows)), register, kind, bits, group, format))
            else:
                self.operands.extend((0, field, kind, bits, group, format))

    def begin(
        self,
        program: Program,
        launch: Any,
        arguments: Sequence[Allocation],
        grants: Grants | None,
        run: WatchedRun,
        attempts: Attempts,
    ) -> "Watch":
        state = W.Watch(self.tools, sites=self.table.buffer_info()[0], operands=self.operands.buffer_info()[0])
        state.tools |= 0 if run.touches is None else W.WATCH_TOUCHES
        state.starts_early, state.has_refills = run.starts_early, self._has_refills
        state.engine = native.address_in(native.library(), "ptxlab_services")
        state.stop = handlers(program.gpu.sm, True).stop
        if self.settings.traced:
            state.traced_block, state.traced_thread = _traced(launch, *self.settings.traced)
        elif self.settings.traced_if_there:
            self._trace_if_there(state, launch, program)
        if self.settings.is_profiled:
            self.counts = (W.Counts * len(self.known))()
            state.counts = ctypes.addressof(self.counts)
        elif self.settings.open_profile:
            state.counts = self._profile = self._profile or self._open_profile(program, self.settings.open_profile)
        if self.settings.debugger and not attempts.kept:
            from ptxlab._tools.debugging.code import DebuggedCode
            from ptxlab._tools.debugging.launch import DebuggedLaunch

            self._code = self._code or DebuggedCode(program, self.known, self.tools != W.WATCH_DEBUG)
            attempts.kept = DebuggedLaunch(self.settings.debugger, self._code)
        watch = Watch(self, state, findings.Scene(program, self.known, launch, arguments, grants), run, attempts)
        watch.threads = self._threads_for(program, launch)
        weakref.finalize(watch, library().ptxlab_close_watch, ctypes.byref(state)).atexit = False
        return watch

    def _trace_if_there(self, state: Any, launch: Any, program: Program) -> None:
        state.traced_block, numbers = -1, []
        for (x, y, z), shape in zip(self.settings.traced_if_there or (), (launch.nctaid, launch.ntid), strict=True):
            if x >= shape[0] or y >= shape[1] or z >= shape[2]:
                return
            numbers.append(x + shape[0] * (y + shape[1] * z))
        state.traced_block, state.traced_thread = _traced(launch, *numbers)
        self.settings.write_trace(f"## {_reading.demangled(program.kernel.name)}")

    def _open_profile(self, program: Program, open_profile: Callable[[Any, int], int]) -> int:
        from ptxlab._tools.profile import places_of

        return open_profile([program.kernel.name, places_of(program)], len(self.known) * ctypes.sizeof(W.Counts))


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
    def __init__(
        self, watcher: Watcher, state: Any, scene: findings.Scene, run: WatchedRun, attempts: Attempts
    ) -> None:
        self._settings, self._state, self._scene, self._run = watcher.settings, state, scene, run
        self._watcher, self._judge, self.threads, self._started = watcher, watcher.judge, 1, time.monotonic()
        self.listener, self.state = native.address_in(library(), "ptxlab_listener"), ctypes.addressof(state)
        self._trace = trace.Trace(scene, watcher.settings.write_trace) if state.tools & W.WATCH_TRACE else None
        self._attempts, self._debugged = attempts, attempts.kept
        if self._debugged:
            self._debugged.begin(state, scene.launch, self._explain, attempts.flush_output)

    def _explain(self, reason: int) -> str:
        """For the debugger, which stops only for what fails a run."""
        scene = self._scene
        if reason != W.PAUSE_FINDING:
            error = faults.explain(scene.launch, scene.program, scene.arguments, scene.grants)
            return f"{type(error).__name__}: {error}"
        seen = W.Pausing.from_address(self._state.pausing).findings_seen
        finding = W.Finding.from_buffer_copy((W.Finding * (seen + 1)).from_address(self._state.findings)[seen])
        finding.kind = self._judge.kind_of(finding, scene.launch.ntid)
        hazard, settings = scene.explain(finding), self._settings._replace(count_hidden=lambda: None)
        return f"Hazard: {hazard}" if hazard.kind in settings.checks and not settings.hides(hazard) else ""

    def attend(self) -> None:
        if self._debugged:
            self._debugged.attend()
        if self._trace and (count := self._state.trace_words):
            self._state.trace_words = 0
            self._trace.add((ctypes.c_uint64 * count).from_address(self._state.trace)[:])

    def _has_team_held(self) -> bool:
        self._watcher.latest_seconds = (time.monotonic() - self._started) * self.threads
        if self.threads == 1:
            return True
        # A finding stops a team as a fault does.
        has_held = not self._scene.launch.fault.kind and library().ptxlab_join_team(ctypes.byref(self._state))
        self._watcher.works_alone |= not has_held
        return bool(has_held)

    def end(self, error: Error | None) -> Error | None:
        """A hazard goes before a fault, which it may well have caused."""
        debugged, self._debugged = self._debugged, None
        self.attend()
        if self._trace:
            self._trace.flush()
        self._attempts.is_over = not (debugged and debugged.runs_again) and self._has_team_held()
        state, settings, failing = self._state, self._settings, list[Hazard]()
        found = (W.Finding * state.finding_count).from_address(state.findings) if state.finding_count else ()
        for finding in found:
            finding.kind = self._judge.kind_of(finding, self._scene.launch.ntid)
        # A race often leaves a value undefined, so that comes last.
        ordered = sorted(found, key=lambda finding: finding.kind == W.KIND_INIT)
        for hazard in findings.folded(map(self._scene.explain, ordered)):
            if (not self._attempts.is_over and hazard.kind not in settings.checks) or settings.hides(hazard):
                continue
            if hazard.kind in settings.checks:
                failing.append(hazard)
            else:
                settings.note(hazard)
        if debugged:
            failing = debugged.end(failing)
        if not self._attempts.is_over:
            library().ptxlab_undo(ctypes.byref(state))
            error = None
        elif self._run.touches is not None and state.touch_count:
            library().ptxlab_sort_touches(ctypes.byref(state))
            self._run.touches.append(ctypes.string_at(state.touches, state.touch_count * ctypes.sizeof(W.Touch)))
        # Nothing may keep the shadow memory, as a traceback would.
        library().ptxlab_close_watch(ctypes.byref(state))
        state.state = state.findings = state.trace = state.touches = state.pausing = 0
        if not failing:
            return error
        failing[0].others, failing[0].__cause__ = tuple(failing[1:]), error
        return failing[0]
