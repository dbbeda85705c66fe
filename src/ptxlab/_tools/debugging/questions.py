"""What a face can ask of a launch that has stopped. Each answer is plain data."""

import itertools
from collections.abc import Callable
from typing import Any

from ptxlab._engine.native import C
from ptxlab._reading import is_the_users
from ptxlab._tools.debugging.launch import DebuggedLaunch, Focus
from ptxlab._tools.debugging.threads import DebuggedThread, FrameScope
from ptxlab._tools.debugging.values import CValue, DebugError

_MOST_PARTS = 1024
Answer = dict[str, Any]


def _described(name: str, expression: str, value: Callable[[], CValue], is_hex: bool = False) -> Answer:
    try:
        found = value()
        has_parts = found.type.kind in ("struct", "array", "pointer")
        return {
            "name": name,
            "expression": expression,
            "value": found.shown(is_hex),
            "type": found.type.name,
            "has_parts": has_parts,
        }
    except DebugError as error:
        return {"name": name, "expression": expression, "value": f"<{error}>", "type": "", "has_parts": False}


def _spans(lanes: list[int]) -> str:
    runs = [[lane for _, lane in run] for _, run in itertools.groupby(enumerate(lanes), lambda each: each[1] - each[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _lanes_in(mask: int) -> list[int]:
    return [lane for lane in range(C.LANES) if mask >> lane & 1]


class Questions:
    """`thread` is a focus, and by default the one in hand. `level` counts real calls from the innermost."""

    def __init__(self, launch: DebuggedLaunch, thread: list[int] | None = None, level: int = 0) -> None:
        self._launch, self._code, self._level = launch, launch.code, level
        self._focus = Focus(*thread) if thread else launch.focus

    @property
    def _thread(self) -> DebuggedThread:
        return self._launch.thread(self._focus)

    def _value(self, text: str) -> CValue:
        return self._launch.evaluate(text, self._focus, self._level)

    def where(self) -> Answer:
        return {"focus": self._focus, "thread": str(self._thread), "frames": self.frames()}

    def frames(self) -> list[Answer]:
        """With those that were inlined."""
        found = []
        lines = self._code.program.source.code.split("\n")
        for level, (site, _) in enumerate(self._thread.stack()):
            line, name = self._code.ptx_line(site), self._code.function_name(site)
            common = {"level": level, "ptx_line": line, "instruction": " ".join(lines[line - 1].split())}
            chain = self._code.nearest_chain(site) or [("", 0)]
            for depth, (file, source_line, *_) in enumerate(chain, 1):
                title = name if depth == len(chain) else f"inlined into {name}"
                is_own = bool(file) and is_the_users(file)
                found.append({"name": title, "file": file, "line": source_line, "is_own": is_own, **common})
        return found

    def ptx(self) -> Answer:
        return {"name": self._code.program.source.name, "text": self._code.program.source.text}

    def variables(self, kind: str) -> list[Answer]:
        scope = FrameScope(self._thread, self._thread.stack()[self._level])
        if kind == "registers":
            names = [name if name[0] == "%" else f"%{name}" for name in scope.registers()]
        else:
            names = (
                [*(scope.variables() or scope.parameters())]
                if kind == "locals"
                else ["threadIdx", "blockIdx", "blockDim", "gridDim"]
            )
        return [_described(name, name, lambda name=name: scope.value_of(name)) for name in names]  # type: ignore[misc]

    def evaluate(self, text: str, is_hex: bool = False) -> Answer:
        (value := self._value(text)).shown()
        return _described(text, text, lambda: value, is_hex)

    def parts(self, text: str) -> list[Answer]:
        value = self._value(text)
        if value.type.kind == "pointer":
            return [_described("*", f"*({text})", lambda: self._value(f"*({text})"))]
        parts = value.parts(_MOST_PARTS).items()
        return [_described(name.lstrip("."), f"({text}){name}", lambda part=part: part) for name, part in parts]  # type: ignore[misc]

    def lanes(self, text: str) -> list[tuple[str, str]]:
        """Each value that it has in the warp, with the lanes that have that."""
        found: dict[str, list[int]] = {}
        for lane in _lanes_in(self._thread.warp.live):
            focus = self._focus._replace(lane=lane)
            value = _described("", "", lambda focus=focus: self._launch.evaluate(text, focus, self._level))  # type: ignore[misc]
            found.setdefault(value["value"], []).append(lane)
        return [(_spans(lanes), value) for value, lanes in found.items()]

    def warps(self) -> list[Answer]:
        found = []
        for number, block in sorted(self._launch.blocks().items()):
            for warp in range(self._launch.shape.warps):
                thread = self._launch.thread(Focus(number, warp, 0))
                paths = [
                    f"lanes {_spans(_lanes_in(lanes))} at {self._code.place(site)}"
                    + f", waiting for {wait}" * bool(wait)
                    for lanes, (site, _), wait in thread.paths()
                ]
                is_in_hand = (number, warp) == self._launch.focus[:2]
                lane = self._launch.focus.lane if is_in_hand else next(iter(_lanes_in(thread.warp.live)), 0)
                name = f"block {tuple(block.ctaid)}, warp {warp}"
                found.append({"focus": (number, warp, lane), "name": name, "paths": paths, "is_in_hand": is_in_hand})
        return found
