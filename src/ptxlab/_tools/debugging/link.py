"""This process's end of the socket to a debugger's face. Each message is a line of JSON.

The face sends its breakpoints whenever they change, and `pause`. All else is a request to a launch that has stopped,
which gets a `reply` or an `error`. One that lets it run gets its real answer as the next `stopped`.
"""

import contextlib
import functools
import json
import os
import select
import socket
from collections.abc import Sequence
from typing import Any

from ptxlab._engine.native import C
from ptxlab._tools.debugging.breakpoints import Breakpoint, Watchpoint
from ptxlab._tools.debugging.launch import DebuggedLaunch, Focus, Stop
from ptxlab._tools.debugging.questions import Questions
from ptxlab._tools.debugging.values import DebugError


class DebuggerLink:
    def __init__(self, path: str) -> None:
        self.breakpoints: list[Breakpoint] = []
        self.watchpoints: dict[int, Watchpoint] = {}
        self._found: set[Breakpoint] = set()
        self._received = b""
        self._socket: socket.socket | None = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError):
            self._socket.connect(path)
        self._take(self._receive(), None)

    def _send(self, **message: object) -> None:
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _receive(self) -> dict[str, Any]:
        """Without a face, the program runs on as if it had never had one."""
        while self._socket and b"\n" not in self._received:
            try:
                more = self._socket.recv(1 << 16)
            except OSError:
                more = b""
            self._received, self._socket = self._received + more, self._socket if more else None
        if not self._socket:
            self.breakpoints, self.watchpoints = [], {}
            return {"do": "continue"}
        line, _, self._received = self._received.partition(b"\n")
        message: dict[str, Any] = json.loads(line)
        return message

    def tell(self, text: str) -> None:
        self._send(event="note", text=text)

    def found(self, breakpoint: Breakpoint) -> None:
        if breakpoint not in self._found:
            self._found.add(breakpoint)
            self._send(event="found", number=breakpoint.number)

    def _take(self, message: dict[str, Any], launch: DebuggedLaunch | None) -> bool:
        """Whether it was one that needs no stop."""
        if message["do"] == "breakpoints":
            self.breakpoints = [Breakpoint(**each) for each in message["breakpoints"]]
            self.watchpoints = {
                number: each for number, each in self.watchpoints.items() if number in message["watched"]
            }
        elif message["do"] == "pause" and launch:
            launch.interrupt()
        return message["do"] in ("breakpoints", "pause")

    def attend(self, launch: DebuggedLaunch) -> None:
        while self._socket and (b"\n" in self._received or select.select([self._socket], [], [], 0)[0]):
            self._take(self._receive(), launch)
            launch.prepare()

    def serve(self, launch: DebuggedLaunch, stop: Stop) -> None:
        launch.flush_output()
        self._send(event="stopped", reason=stop.reason, text=stop.text, number=stop.number, **Questions(launch).where())
        while True:
            message = self._receive()
            if self._take(message, None):
                continue
            try:
                reply = self._answer(launch, message.pop("do"), **message)
            except DebugError as error:
                self._send(error=str(error))
                continue
            self._send(reply=reply)
            if reply is None:
                return

    def _answer(self, launch: DebuggedLaunch, do: str, thread: Any = None, level: int = 0, **given: Any) -> object:
        """None lets it run."""
        if hasattr(Questions, do):
            return getattr(Questions(launch, thread, level), do)(**given)
        launch.focus = Focus(*thread) if thread else launch.focus
        if do in ("watch", "who"):
            value = launch.evaluate(given["text"], None, level)
            value.read(0, value.type.size)
            watchpoint = Watchpoint.of(given["text"], value.address, value.type, launch.focus.block)
            if do == "watch":
                self.watchpoints[given["number"]] = watchpoint
                return {}
            launch.find_writer(watchpoint)
        elif do == "focus":
            return self._focus(launch, **given)
        elif do == "step":
            (launch.step_back if given["backwards"] else launch.step)(given["unit"])
        elif given.get("backwards"):
            launch.continue_back()
        else:
            launch.go_on()
        return None

    def _focus(
        self, launch: DebuggedLaunch, block: Any = None, index: Any = None, warp: Any = None, lane: Any = None
    ) -> object:
        shape, now = launch.shape, launch.thread()
        number = _flat("thread", index, shape.ntid) if index else launch.focus.warp * C.LANES + launch.focus.lane
        warp, lane = number // C.LANES if warp is None else warp, number % C.LANES if lane is None else lane
        x, y, z = shape.ntid
        if lane >= C.LANES or (number := warp * C.LANES + lane) >= x * y * z:
            raise DebugError(f"a block has {x * y * z} threads, and none is lane {lane} of warp {warp}")
        place = [*block, 0, 0][:3] if block else [*now.block.ctaid]
        _flat("block", place, shape.nctaid)
        for resident, each in launch.blocks().items():
            if [*each.ctaid] == place:
                launch.thread(Focus(resident, warp, lane)).stack()
                launch.focus = Focus(resident, warp, lane)
                return Questions(launch).where()
        wanted = zip(
            ["blockIdx"] * 3 + ["threadIdx"] * 3,
            "xyz" * 2,
            [*place, number % x, number // x % y, number // x // y],
            strict=True,
        )
        visit = Breakpoint(0, "*", condition=" && ".join(f"{name}.{axis} == {at}" for name, axis, at in wanted))
        launch.visit(visit, is_earlier=place[::-1] < [*now.block.ctaid][::-1])
        return None


def _flat(what: str, given: Sequence[int], extents: Sequence[int]) -> int:
    x, y, z = [*given, 0, 0][:3]
    if x >= extents[0] or y >= extents[1] or z >= extents[2]:
        raise DebugError(f"there is no {what} {(x, y, z)} among {tuple(extents)}")
    return x + extents[0] * (y + extents[1] * z)


@functools.cache
def _link_of(process: int, path: str) -> DebuggerLink:
    return DebuggerLink(path)


def debugger_at(path: str) -> DebuggerLink:
    return _link_of(os.getpid(), path)
