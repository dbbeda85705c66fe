"""`ptxlab debug`: commands from a terminal or a pipe."""

import contextlib
import sys
from collections.abc import Sequence

from ptxlab._exec.debugging.commands import DebugCommands, expanded
from ptxlab._exec.debugging.target import DebugTarget
from ptxlab._tools.debugging.values import DebugError

_PROMPT = "(ptxlab) "


class Terminal:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments, self._target = arguments, DebugTarget()
        self._commands = DebugCommands(self._target)
        self._status: int | None = None
        self._found: set[int] = set()

    def run(self) -> int:
        """The command's status, if it has ended, and else 0."""
        if sys.stdin.isatty():
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401 - importing it gives `input` its editing and history
        previous = ""
        try:
            while self._status is None and (line := self._read()) is not None:
                # As in gdb, an empty line does the last one again.
                line = previous = line.strip() or (previous if sys.stdin.isatty() else "")
                if expanded(line)[0] == "quit":
                    break
                if line and not line.startswith("#"):
                    self._execute(line)
        finally:
            self._target.end()
        return self._status or 0

    def _read(self) -> str | None:
        try:
            line = input(_PROMPT)
        except EOFError:
            print()
            return None
        except KeyboardInterrupt:
            print()
            return "#"
        if not sys.stdin.isatty():
            print(line, flush=True)
        return line

    def _execute(self, line: str) -> None:
        try:
            if expanded(line)[0] != "run":
                text = self._commands.execute(line)
            elif self._target.has_started:
                raise DebugError("it has started already: use `continue`")
            else:
                self._target.start(self._arguments, None, {}, has_pipes=False)
                text = None
            text = self._wait() if text is None else text
        except DebugError as error:
            text = f"Error: {error}"
        if text:
            print(text, flush=True)

    def _wait(self) -> str:
        interrupts = 0
        while True:
            try:
                event = self._target.events.get()
            except KeyboardInterrupt:
                if (interrupts := interrupts + 1) > 1:
                    raise
                print("\nIt stops when a kernel runs. Another Ctrl-C ends it.")
                self._target.pause()
                continue
            if event["event"] == "stopped":
                return self._commands.arrive(event)
            if event["event"] == "found":
                self._found.add(event["number"])
            elif event["event"] == "note":
                print(event["text"], flush=True)
            else:
                self._status = event["status"]
                unused = [number for number in self._target.breakpoints if number not in self._found]
                notes = [f"No kernel that ran has code at breakpoint {number}" for number in unused]
                return "\n".join([*notes, f"The program has ended with status {self._status}"])
