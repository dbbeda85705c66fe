"""One launch under the debugger: where it stops, and how it goes back.

Going back is running again. A launch has one host thread and no clock, so a *moment* names the same instruction in
every run: the number of the turn, what is left of the warp's budget, and the site.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from ptxlab._engine.native import C
from ptxlab._errors import Hazard
from ptxlab._tools.debugging import expressions
from ptxlab._tools.debugging.breakpoints import Breakpoint, Watchpoint, filters_for
from ptxlab._tools.debugging.code import DebuggedCode
from ptxlab._tools.debugging.threads import Activation, DebuggedThread, FrameScope, allocations_of
from ptxlab._tools.debugging.values import CValue, DebugError
from ptxlab._tools.native import W

Moment = tuple[int, int, int]
_NEVER: Moment = (0, 0, 0)
_Pause = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint32, ctypes.c_uint32)


class Focus(NamedTuple):
    block: int
    """Its number, in the order in which blocks start."""
    warp: int
    lane: int


class Stop(NamedTuple):
    moment: Moment
    focus: Focus
    reason: str
    text: str = ""
    number: int = 0
    """Of a breakpoint."""


class Owner(Protocol):
    breakpoints: list[Breakpoint]
    watchpoints: dict[int, Watchpoint]

    def serve(self, launch: "DebuggedLaunch", stop: Stop) -> None:
        """Until the user lets it go on."""

    def attend(self, launch: "DebuggedLaunch") -> None: ...

    def tell(self, text: str) -> None: ...

    def found(self, breakpoint: Breakpoint) -> None: ...


class DebuggedLaunch:
    def __init__(self, owner: Owner, code: DebuggedCode) -> None:
        self.owner, self.code = owner, code
        self.focus, self.runs_again, self.obstacle = Focus(0, 0, 0), False, ""
        """`obstacle` says why it cannot go back."""
        self._goal: Stop | None = None
        self._at_goal: Callable[[], Stop | None] | None = None
        """On a survey up to the present, it chooses where to go next."""
        self._hits: list[Stop] = []
        self._only_watched: Watchpoint | None = None
        self._path: list[tuple[Moment, int]] = []
        self._path_of: Focus | None = None
        self._is_far_enough: Callable[[int, int], bool] | None = None
        self._written: tuple[int, Watchpoint, str, str] | None = None
        self._visit: Breakpoint | None = None
        self._hazards: list[Hazard] = []
        self._callback = _Pause(self._pause)
        self._passages: Any = None

    def begin(self, watch: Any, launch: Any, explain: Callable[[int], str], flush_output: Callable[[], None]) -> None:
        """Of each run. `explain` words the fault or the finding of a pause, or gives nothing for a note."""
        self._launch, self._explain, self.runs_again = launch, explain, False
        self._state = W.Pausing(ctypes.cast(self._callback, ctypes.c_void_p).value)
        self._running: tuple[int, int, int] | None = None
        # The watch is closed by its address, and must not outlive what it points to.
        watch.pausing, watch.kept, self.flush_output = ctypes.addressof(self._state), self._state, flush_output
        if self._at_goal and self._path_of:
            self._passages = self._passages or (W.Passage * W.LONGEST_PATH)()
            self._state.is_recording, self._state.path = True, ctypes.addressof(self._passages)
            self._follow(self._path_of)
        self.owner.attend(self)
        self.prepare()

    def attend(self) -> None:
        """Between turns."""
        if self._launch.has_given_way:
            self.obstacle = "it has waited for other operations"
        self.owner.attend(self)

    def _follow(self, focus: Focus) -> None:
        self._state.block, self._state.warp, self._state.lanes = focus.block, focus.warp, 1 << focus.lane

    def prepare(self) -> None:
        """Tells the C what to look for."""
        state, is_travelling = self._state, bool(self._goal and not self._at_goal)
        is_searching = not is_travelling and not self._visit and not self._only_watched and not state.is_recording
        self._sites: dict[int, list[Breakpoint]] = {}
        for breakpoint in [self._visit] if self._visit else self.owner.breakpoints if is_searching else ():
            for site in breakpoint.sites_in(self.code):
                self._sites.setdefault(site, []).append(breakpoint)
                self.owner.found(breakpoint)
        filters = [
            each for site, listed in self._sites.items() for one in listed for each in filters_for(one, site, self.code)
        ]
        self._filters = (W.Filter * len(filters))(*filters)
        state.filters, state.filter_count = ctypes.addressof(self._filters), len(filters)
        watched = {0: self._only_watched} if self._only_watched else self.owner.watchpoints if is_searching else {}
        regions = allocations_of(self._launch) if watched else []
        self._watched = [(number, each, native) for number, each in watched.items() if (native := each.native(regions))]
        self._natives = (W.Watched * len(self._watched))(*(native for _, _, native in self._watched))
        state.watched, state.watched_count = ctypes.addressof(self._natives), len(self._watched)
        state.goal = self._goal.moment if self._goal else _NEVER
        self.code.arm(None if state.stepping else [*self._sites, *([self._goal.moment[2]] if self._goal else ())])

    def blocks(self) -> dict[int, Any]:
        """Those that are resident, by their numbers."""
        count = self._state.cluster_count
        clusters = map(C.Cluster.from_address, (ctypes.c_uint64 * count).from_address(self._state.clusters))
        blocks = (C.Block.from_address(each) for cluster in clusters for each in cluster.blocks[: cluster.size])
        return {block.number: block for block in blocks if block.live_warps}

    def thread(self, focus: Focus | None = None) -> DebuggedThread:
        block, warp, lane = focus or self.focus
        if not (found := self.blocks().get(block)) or warp >= self._launch.warps:
            raise DebugError("that thread is not resident")
        address = found.warps + warp * ctypes.sizeof(C.Warp)
        running = self._running[1:] if self._running and self._running[0] == address else None
        return DebuggedThread(self.code, address, lane, running)

    @property
    def shape(self) -> Any:
        return self._launch

    def _pause(self, reason: int, warp: int, site: int, lanes: int) -> int:
        """Returns whether this run is to be abandoned."""
        try:
            self._on_pause(reason, warp, site, lanes)
        except Exception as error:
            # It cannot pass through the C.
            self.owner.tell(f"the debugger has met a bug in ptxlab, and lets the kernel run on: {error!r}")
        return self.runs_again

    def _on_pause(self, reason: int, warp: int, site: int, lanes: int) -> None:
        if reason == W.PAUSE_START:
            return self.code.arm(None)
        own, latest = C.Warp.from_address(warp), self._state.latest
        now = latest.turn, latest.budget, latest.site
        is_observed = self._state.latest_warp == warp and latest.site == site and latest.turn == self._launch.turns
        if not is_observed or reason == W.PAUSE_FAULT:
            now = self._launch.turns, own.budget, site
        apart = sum(path.lanes for path in own.path[: own.paths])
        self._running = None if reason == W.PAUSE_DEADLOCK else (warp, site, own.live & ~apart)
        lowest = lanes or own.live & ~apart or own.live
        focus = Focus(C.Block.from_address(own.block).number, own.index, (lowest & -lowest).bit_length() - 1)
        if reason == W.PAUSE_GOAL:
            return self._arrive()
        if reason >= W.PAUSE_WRITE:
            number, watchpoint, _ = self._watched[reason - W.PAUSE_WRITE]
            return self._note_write(number, watchpoint, Stop(now, focus, "data breakpoint"))
        if reason in (W.PAUSE_FAULT, W.PAUSE_DEADLOCK, W.PAUSE_FINDING):
            if self._goal and reason != W.PAUSE_FINDING:
                self._goal = self._goal._replace(moment=now) if self._at_goal else self._goal
                return self._arrive()
            text = "" if self._goal or (self._visit and reason == W.PAUSE_FINDING) else self._explain(reason)
            return self._stop(Stop(now, focus, "exception", text)) if text else None
        stop = self._at_breakpoint(now, focus, lanes)
        if stop and self._visit:
            return self._stop(Stop(now, stop.focus, "step"))
        if stop and self._goal:
            return self._hits.append(stop)
        stop = stop or (self._at_step(now, focus) if reason == W.PAUSE_STEP else None)
        return self._stop(stop) if stop else None

    def _at_breakpoint(self, now: Moment, focus: Focus, lanes: int) -> Stop | None:
        for breakpoint in self._sites.get(now[2], ()):
            for lane in (lane for lane in range(C.LANES) if lanes >> lane & 1):
                thread, stop = (
                    self.thread(focus._replace(lane=lane)),
                    Stop(now, focus._replace(lane=lane), "breakpoint"),
                )
                try:
                    if breakpoint.holds(FrameScope(thread, Activation(now[2], thread.warp.frame))):
                        return stop._replace(text=f"Breakpoint {breakpoint.number}", number=breakpoint.number)
                except DebugError as error:
                    return stop._replace(text=f"Breakpoint {breakpoint.number}, whose condition fails: {error}")
        return None

    def _at_step(self, now: Moment, focus: Focus) -> Stop | None:
        has_exited = self._state.stepping == W.STEP_ANY and self._is_far_enough
        if self._state.stepping != W.STEP_ANY:
            focus = Focus(self._state.block, self._state.warp, self._state.lanes.bit_length() - 1)
        if self._written:
            (number, watchpoint, old, writer), self._written = self._written, None
            text = (
                f"Watchpoint {number}: {watchpoint.text} was {old}, and is {self._shown(watchpoint, focus)}; {writer}"
            )
            return Stop(now, focus, "data breakpoint", text, number)
        if has_exited:
            return Stop(now, focus, "step", "The thread has exited, and this one runs next")
        if not self._is_far_enough:
            return Stop(now, focus, "pause")
        depth = C.Frame.from_address(self.thread(focus).warp.frame).depth
        return Stop(now, focus, "step") if self._is_far_enough(now[2], depth) else None

    def _shown(self, watchpoint: Watchpoint, focus: Focus) -> str:
        thread = self.thread(focus)
        return FrameScope(thread, Activation(0, 0)).at(watchpoint.address, watchpoint.type).shown()

    def _note_write(self, number: int, watchpoint: Watchpoint, stop: Stop) -> None:
        thread = self.thread(stop.focus)
        writer = f"written by {thread} at {thread.place() if thread.is_running else self.code.place(stop.moment[2])}"
        old = self._shown(watchpoint, stop.focus)
        if self._goal:
            text = f"{watchpoint.text} was {old}, and is {writer}" if number else f"{watchpoint.text} was last {writer}"
            self._hits.append(stop._replace(text=f"Watchpoint {number}: {text}" if number else text, number=number))
        elif not self._written:
            self._written, self._state.stepping = (number, watchpoint, old, writer), W.STEP_THREAD
            self._follow(stop.focus)
            self.code.arm(None)

    def _arrive(self) -> None:
        goal, choose = self._goal, self._at_goal
        assert goal
        self._goal = self._at_goal = None
        if self._state.is_recording:
            self._state.is_recording, length = False, self._state.path_length
            passages = (self._passages[at % W.LONGEST_PATH] for at in range(max(length - W.LONGEST_PATH, 0), length))
            self._path = [((each.moment.turn, each.moment.budget, each.moment.site), each.depth) for each in passages]
        chosen = (choose() if choose else None) or goal
        self._only_watched = None
        if chosen.moment == goal.moment:
            self._stop(chosen)
        else:
            self._travel(chosen)

    def _stop(self, stop: Stop) -> None:
        self.now, self.focus, self._is_far_enough, self._visit = stop, stop.focus, None, None
        self._state.stepping, self._written = W.STEP_NONE, None
        self.owner.serve(self, stop)
        if not self.runs_again:
            self.prepare()

    def visit(self, start: Breakpoint, is_earlier: bool) -> None:
        """Runs to the start of a thread whose block is not resident."""
        if is_earlier:
            self._travel(None)
        self._visit, self._path_of = start, None

    def _travel(self, goal: Stop | None, then: Callable[[], Stop | None] | None = None) -> None:
        if self.obstacle or C.Heap.from_address(self.code.program.heap.address).granules:
            raise DebugError(f"this launch cannot go back: {self.obstacle or 'kernels have used malloc'}")
        self._goal, self._at_goal, self._hits, self.runs_again = goal, then, [], True

    def interrupt(self) -> None:
        if not self._goal:
            self._state.stepping = W.STEP_ANY
            self.code.arm(None)

    def _distance(self, unit: str, backwards: bool = False) -> Callable[[int, int], bool]:
        """Whether a site, at a depth of calls, is as far from here as a step should go."""
        stack, lines = self.thread().stack(), self.code.lines
        start, start_depth = lines(stack[0].site), len(stack) - 1

        def is_far_enough(site: int, depth: int) -> bool:
            if unit == "instruction" or not (here := lines(site)):
                return unit == "instruction"
            if depth != start_depth:
                return depth < start_depth or (unit == "in" and (backwards or not self.code.is_in_prologue(site)))
            kept = {"in": None, "over": len(start) or 1, "out": max(len(start) - 1, 0)}[unit]
            return here[:kept] != start[:kept] or (unit == "out" and len(here) < len(start))

        return is_far_enough

    def step(self, unit: str) -> None:
        self._is_far_enough, self._state.stepping, self._path_of = self._distance(unit), W.STEP_THREAD, None
        self._follow(self.focus)

    def go_on(self) -> None:
        self._path_of = None

    def step_back(self, unit: str) -> None:
        is_far_enough, now = (
            self._distance(unit, backwards=True),
            self.now._replace(focus=self.focus, reason="step", text="", number=0),
        )
        # A thread that is not the one about to run is one past the last that it ran.
        is_running = self.thread().is_running

        def choose() -> Stop:
            path = self._path
            if is_running and path and path[-1][0] == now.moment:
                path.pop()
            at = next((at for at in reversed(range(len(path))) if is_far_enough(path[at][0][2], path[at][1])), None)
            if at is None:
                start = path[0][0] if path else now.moment
                self._path = [*path[:1]]
                return now._replace(moment=start, text="This is as far back as the thread goes")
            at = at if unit == "instruction" else self._start_of_line(at, unit)
            del path[at + 1 :]
            return now._replace(moment=path[at][0])

        if self._path_of == self.focus and self._path and self._path[-1][0] == now.moment:
            self._travel(choose())
        else:
            self._travel(now, choose)
            self._path_of = self.focus

    def _start_of_line(self, at: int, unit: str) -> int:
        (_, _, site), depth = self._path[at]
        line = self.code.lines(site)
        line = line if unit == "in" else line[: len(self.code.lines(self.now.moment[2])) or 1]
        for earlier in reversed(range(at)):
            (_, _, site), its_depth = self._path[earlier]
            here = self.code.lines(site)
            if its_depth > depth and unit != "in":
                continue
            if its_depth != depth or (here and (here if unit == "in" else here[: len(line)]) != line):
                break
            at = earlier if here else at
        return at

    def continue_back(self) -> None:
        first = Stop((1, C.SLICE, 0), Focus(0, 0, 0), "step", "This is the start of the launch")
        self._travel(
            self.now, lambda: next((each for each in self._hits[::-1] if each.moment != self.now.moment), first)
        )
        self._path_of = None

    def find_writer(self, watchpoint: Watchpoint) -> None:
        here, nobody = (
            self.now._replace(focus=self.focus, reason="step"),
            f"Nothing in this launch has written {watchpoint.text}",
        )
        self._travel(here, lambda: here._replace(text=self._hits[-1].text if self._hits else nobody))
        self._path_of, self._only_watched = None, watchpoint

    def evaluate(self, text: str, focus: Focus | None = None, level: int = 0) -> CValue:
        thread = self.thread(focus)
        return expressions.evaluate(expressions.parse(text), FrameScope(thread, thread.stack()[level]))

    def end(self, hazards: list[Hazard]) -> list[Hazard]:
        """Those of all its runs, once it is over. A later run may not find again what an earlier one had defined."""
        self._hazards += [each for each in hazards if all(each._key != other._key for other in self._hazards)]
        if self._goal and not self.runs_again:
            self.owner.tell("the launch went another way this time, as it may if it reads a clock, and has ended")
        if self._written and not self.runs_again:
            self.owner.tell(f"Watchpoint {self._written[0]}: {self._written[3]}, as the launch ended")
        return [] if self.runs_again else self._hazards
