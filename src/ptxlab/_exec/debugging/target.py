"""The command that is being debugged, and the sockets of its processes."""

import contextlib
import itertools
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

from ptxlab._device import sights
from ptxlab._errors import SetupError
from ptxlab._tools.debugging import expressions
from ptxlab._tools.debugging.values import DebugError

Message = dict[str, Any]


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class DebugTarget:
    """`events` gets `stopped`, `found`, `note`, `output` and at last `exited`. One process is stopped at a time."""

    def __init__(self) -> None:
        self.events = queue.Queue[Message]()
        self.breakpoints: dict[int, Message] = {}
        self.watchpoints: dict[int, str] = {}
        self._numbers = itertools.count(1)
        self._replies = queue.Queue[Message]()
        self._links: list[socket.socket] = []
        self._stopped: socket.socket | None = None
        self._turn, self._sending = threading.Semaphore(), threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_stopped(self) -> bool:
        return self._stopped is not None

    @property
    def has_started(self) -> bool:
        return self._process is not None

    def start(self, arguments: Sequence[str], cwd: str | None, variables: Mapping[str, str], has_pipes: bool) -> None:
        """arguments: those of `ptxlab exec`."""
        self._folder = tempfile.TemporaryDirectory(prefix="ptxlab-")
        listener, path = socket.socket(socket.AF_UNIX), os.path.join(self._folder.name, "debugger")
        pipe = subprocess.PIPE if has_pipes else None
        try:
            listener.bind(path)
            listener.listen()
            self._process = subprocess.Popen(
                [sys.executable, "-m", "ptxlab", "exec", *arguments],
                cwd=cwd,
                env={**os.environ, **variables, sights.VARIABLE: json.dumps({"debugger": path})},
                stdin=subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                # Ctrl-C is ours.
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise SetupError(f"cannot start the command: {error}") from None
        streams = {"stdout": self._process.stdout, "stderr": self._process.stderr}
        readers = [in_background(self._pass_output, name, stream) for name, stream in streams.items() if stream]
        in_background(self._accept, listener)
        in_background(self._wait, self._process, readers)

    def _pass_output(self, name: str, stream: IO[bytes]) -> None:
        for line in stream:
            self.events.put({"event": "output", "stream": name, "text": line.decode(errors="replace")})

    def _wait(self, process: "subprocess.Popen[bytes]", readers: list[threading.Thread]) -> None:
        status = process.wait()
        for reader in readers:
            reader.join(1)
        self.events.put({"event": "exited", "status": status})

    def _accept(self, listener: socket.socket) -> None:
        while True:
            link = listener.accept()[0]
            with self._sending:
                self._links.append(link)
                self._send(link, self._listed())
            in_background(self._listen, link)

    def _listen(self, link: socket.socket) -> None:
        with contextlib.suppress(OSError), link.makefile("rb") as lines:
            for message in map(json.loads, lines):
                if message.get("event") == "stopped":
                    self._turn.acquire()
                    self._stopped = link
                (self.events if "event" in message else self._replies).put(message)
        with self._sending:
            self._links.remove(link)
        if self._stopped is link:
            self._replies.put({"error": "the process has ended", "has_ended": True})

    def _send(self, link: socket.socket, message: Message) -> None:
        with self._sending, contextlib.suppress(OSError):
            link.sendall(json.dumps(message).encode() + b"\n")

    def _listed(self) -> Message:
        return {"do": "breakpoints", "breakpoints": [*self.breakpoints.values()], "watched": [*self.watchpoints]}

    def _tell_all(self, message: Message) -> None:
        with self._sending:
            for link in self._links:
                self._send(link, message)

    def add_breakpoint(self, **place: Any) -> int:
        expressions.parse(place.get("condition") or "1")
        number = next(self._numbers)
        with self._sending:
            self.breakpoints[number] = {"number": number, **place}
            self._tell_all(self._listed())
        return number

    def add_watchpoint(self, text: str, **scope: Any) -> int:
        self.ask("watch", text=text, number=(number := next(self._numbers)), **scope)
        self.watchpoints[number] = text
        return number

    def delete(self, numbers: Sequence[int]) -> None:
        with self._sending:
            for number in numbers:
                if self.breakpoints.pop(number, None) is None and self.watchpoints.pop(number, None) is None:
                    raise DebugError(f"there is no breakpoint {number}")
            self._tell_all(self._listed())

    def pause(self) -> None:
        self._tell_all({"do": "pause"})

    def ask(self, do: str, **given: Any) -> Any:
        """None if the program now runs."""
        if not self._stopped:
            raise DebugError("no kernel has stopped")
        link = self._stopped
        self._send(link, {"do": do, **given})
        answer = self._replies.get()
        if answer.get("has_ended") or ("reply" in answer and answer["reply"] is None):
            self._stopped = None
            self._turn.release()
        if "error" in answer:
            raise DebugError(answer["error"])
        return answer["reply"]

    def end(self) -> None:
        if self._process and self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
