"""`ptxlab dap`: the Debug Adapter Protocol. A warp is one of its threads, seen through one lane."""

import json
import os
from typing import IO, Any

from ptxlab._errors import Error
from ptxlab._exec.debugging.commands import DebugCommands, first_of_the_user
from ptxlab._exec.debugging.target import DebugTarget, Message, in_background
from ptxlab._tools.debugging.values import DebugError

_CAPABILITIES = """
    ConfigurationDoneRequest FunctionBreakpoints ConditionalBreakpoints EvaluateForHovers StepBack DataBreakpoints
    SteppingGranularity TerminateRequest
""".split()
_STEPS = {"next": "over", "stepIn": "in", "stepOut": "out", "stepBack": "over"}
_SCOPES = {"Locals": "locals", "Thread": "indices", "Registers": "registers"}
_PASSED_ON = ("gpu", "check", "seed", "suppress")
_PTX, _IDLE = 1, 1
"""The reference of the PTX as a source, and the id of the one thread that there is while no kernel has stopped."""


def _thread_id(focus: list[int]) -> int:
    return _IDLE + 1 + (32 * focus[0] + focus[1]) % (1 << 30)


class DebugAdapter:
    def __init__(self, requests: IO[bytes], responses: IO[bytes]) -> None:
        self._requests, self._responses, self._sent = requests, responses, 0
        self._target = DebugTarget()
        self._commands = DebugCommands(self._target)
        self._groups: dict[object, list[int]] = {}
        """Breakpoints, which a client replaces by file or by kind."""
        self._references: list[Message] = []
        """Frames and variables, each with the focus and the level that it belongs to."""
        self._threads: dict[int, list[int]] = {}
        self._launch: Message | None = None
        self._is_configured, self._first_line = False, 1
        self._afterwards: list[tuple[str, Message]] = []

    def run(self) -> None:
        in_background(self._read)
        try:
            while (message := self._target.events.get()).get("command") != "disconnect":
                self._respond(message) if "command" in message else self._pass_on(message)
            if "seq" in message:
                self._respond(message)
        finally:
            self._target.end()

    def _read(self) -> None:
        try:
            while True:
                lines = [*iter(lambda: self._requests.readline(1024).strip().lower(), b"")]
                [length] = [int(line.partition(b":")[2]) for line in lines if line.startswith(b"content-length")]
                message = json.loads(self._requests.read(length))
                if (
                    isinstance(message, dict)
                    and {"command", "seq"} <= message.keys()
                    and message.get("type") == "request"
                ):
                    self._target.events.put(message)
        except ValueError:
            self._target.events.put({"command": "disconnect"})

    def _send(self, **message: Any) -> None:
        self._sent += 1
        data = json.dumps({"seq": self._sent, **message}).encode()
        self._responses.write(b"Content-Length: %d\r\n\r\n%s" % (len(data), data))
        self._responses.flush()

    def _event(self, name: str, body: Message) -> None:
        self._send(type="event", event=name, body=body)

    def _respond(self, request: Message) -> None:
        name, given = request["command"], request.get("arguments") or {}
        common = {"type": "response", "request_seq": request["seq"], "command": name}
        try:
            handler = (
                self._step if name in (*_STEPS, "continue", "reverseContinue") else getattr(self, f"on_{name}", None)
            )
            if not handler:
                raise DebugError(f"ptxlab does not support '{name}'")
            self._send(**common, success=True, body=handler(given | {"command": name}) or {})
        except (DebugError, Error) as error:
            self._send(**common, success=False, message=str(error), body={})
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            self._send(**common, success=False, message=f"the arguments of '{name}' are wrong: {error!r}", body={})
        while self._afterwards:
            self._event(*self._afterwards.pop(0))

    def _pass_on(self, event: Message) -> None:
        kind = event["event"]
        if kind == "stopped":
            self._event(*self._stopped(event))
        elif kind == "found" and event["number"] in self._target.breakpoints:
            self._event("breakpoint", {"reason": "changed", "breakpoint": self._breakpoint(event["number"], True)})
        elif kind in ("note", "output"):
            text = event["text"] + "\n" * (kind == "note")
            self._event("output", {"category": event.get("stream", "console"), "output": text})
        elif kind == "exited":
            self._event("exited", {"exitCode": event["status"]})
            self._event("terminated", {})

    def _stopped(self, event: Message) -> tuple[str, Message]:
        self._references, self._threads = [], {_thread_id(event["focus"]): event["focus"]}
        self._commands.frames, self._commands.frame = event["frames"], 0
        if text := event.get("text"):
            self._event("output", {"category": "console", "output": f"{text}\n"})
        body = {
            "reason": event.get("reason", "goto"),
            "threadId": _thread_id(event["focus"]),
            "allThreadsStopped": True,
        }
        body |= {"text": text, "description": text.partition("\n")[0]} if text else {}
        return "stopped", body | ({"hitBreakpointIds": [event["number"]]} if event.get("number") else {})

    def on_initialize(self, given: Message) -> Message:
        self._first_line = int(given.get("linesStartAt1", True))
        self._afterwards.append(("initialized", {}))
        return {f"supports{name}": True for name in _CAPABILITIES}

    def on_launch(self, given: Message) -> None:
        options = [f"--{name}={given[name]}" for name in _PASSED_ON if given.get(name) is not None]
        if not isinstance(given.get("program"), str) or not isinstance(given.get("args", []), list):
            raise DebugError("`launch` needs `program`, a string, and `args` must be a list")
        if given.get("stopOnEntry"):
            self._groups["entry"] = [self._target.add_breakpoint(function="*")]
        self._launch = given | {"arguments": [*options, "--", given["program"], *map(str, given.get("args", []))]}
        self._start()

    def on_configurationDone(self, _: Message) -> None:
        self._is_configured = True
        self._start()

    def _start(self) -> None:
        if self._launch and self._is_configured and not self._target.has_started:
            variables = {name: str(value) for name, value in (self._launch.get("env") or {}).items()}
            try:
                self._target.start(self._launch["arguments"], self._launch.get("cwd"), variables, has_pipes=True)
            except Error:
                self._afterwards.append(("terminated", {}))
                raise

    def on_disconnect(self, _: Message) -> None:
        self._target.end()

    on_terminate = on_disconnect

    def _breakpoint(self, number: int, is_found: bool = False) -> Message:
        """Code is loaded as the program runs, so any line may yet get some."""
        line = self._target.breakpoints.get(number, {}).get("line")
        return {"id": number, "verified": True} | ({"line": line + self._first_line - 1} if line else {})

    def _replace(self, group: object, wanted: list[Message], add: Any) -> Message:
        kept = (*self._target.breakpoints, *self._target.watchpoints)
        self._target.delete([number for number in self._groups.pop(group, []) if number in kept])
        answers = []
        for each in wanted:
            try:
                self._groups.setdefault(group, []).append(number := add(each))
                answers.append(self._breakpoint(number))
            except DebugError as error:
                answers.append({"verified": False, "message": str(error)})
        return {"breakpoints": answers}

    def on_setBreakpoints(self, given: Message) -> Message:
        file = "" if given["source"].get("sourceReference") else given["source"]["path"]

        def add(each: Message) -> int:
            line = each["line"] + 1 - self._first_line
            return self._target.add_breakpoint(file=file, line=line, condition=each.get("condition") or "")

        return self._replace(("lines", file), given.get("breakpoints", []), add)

    def on_setFunctionBreakpoints(self, given: Message) -> Message:
        def add(each: Message) -> int:
            return self._target.add_breakpoint(function=each["name"], condition=each.get("condition") or "")

        return self._replace("functions", given["breakpoints"], add)

    def on_setExceptionBreakpoints(self, _: Message) -> None:
        """It always stops at a fault or a hazard."""

    def on_dataBreakpointInfo(self, given: Message) -> Message:
        parent = self._references[(given.get("variablesReference") or given.get("frameId") or 1) - 1]
        text = next(
            (each["expression"] for each in self._children(parent) if each["name"] == given["name"]), given["name"]
        )
        place = json.dumps({"text": text, **parent["scope"]})
        return {"dataId": place, "description": text, "accessTypes": ["write"]}

    def on_setDataBreakpoints(self, given: Message) -> Message:
        return self._replace(
            "data", given["breakpoints"], lambda each: self._target.add_watchpoint(**json.loads(each["dataId"]))
        )

    def on_threads(self, _: Message) -> Message:
        if not self._target.is_stopped:
            return {"threads": [{"id": _IDLE, "name": "GPU"}]}
        warps = [each for each in self._target.ask("warps") if each["paths"]]
        self._threads = {_thread_id(each["focus"]): each["focus"] for each in warps}
        return {
            "threads": [{"id": _thread_id(e["focus"]), "name": f"{e['name']}, lane {e['focus'][2]}"} for e in warps]
        }

    def _refer(self, **what: Any) -> int:
        self._references.append(what)
        return len(self._references)

    def on_stackTrace(self, given: Message) -> Message:
        focus, frames = self._threads.get(given["threadId"]), []
        listed = self._target.ask("frames", thread=focus)
        # An editor opens the first, which should not be a toolkit's header.
        for each in listed[first_of_the_user(listed) :]:
            source: Message = {
                "name": os.path.basename(each["file"]),
                "path": os.path.join((self._launch or {}).get("cwd") or os.getcwd(), each["file"]),
            }
            source = source if each["file"] else {"name": "kernel.ptx", "sourceReference": _PTX}
            line = (each["line"] if each["file"] else each["ptx_line"]) + self._first_line - 1
            number = self._refer(scope={"thread": focus, "level": each["level"]})
            frames.append({"id": number, "name": each["name"], "source": source, "line": line, "column": 1})
        start = given.get("startFrame", 0)
        return {"stackFrames": frames[start : start + (given.get("levels") or len(frames))], "totalFrames": len(frames)}

    def on_source(self, _: Message) -> Message:
        return {"content": self._target.ask("ptx")["text"]}

    def on_scopes(self, given: Message) -> Message:
        scope = self._references[given["frameId"] - 1]["scope"]
        scopes = {name: self._refer(scope=scope, kind=kind) for name, kind in _SCOPES.items()}
        return {
            "scopes": [{"name": n, "variablesReference": r, "expensive": n == "Registers"} for n, r in scopes.items()]
        }

    def _children(self, parent: Message) -> list[Message]:
        if "text" in parent:
            return [*self._target.ask("parts", text=parent["text"], **parent["scope"])]
        return [*self._target.ask("variables", kind=parent.get("kind", "locals"), **parent["scope"])]

    def _variable(self, found: Message, scope: Message) -> Message:
        reference = self._refer(scope=scope, text=found["expression"]) if found["has_parts"] else 0
        return {"type": found["type"], "variablesReference": reference}

    def on_variables(self, given: Message) -> Message:
        parent = self._references[given["variablesReference"] - 1]
        return {
            "variables": [
                {"name": each["name"], "value": each["value"], "evaluateName": each["expression"]}
                | self._variable(each, parent["scope"])
                for each in self._children(parent)
            ]
        }

    def on_evaluate(self, given: Message) -> Message:
        text, scope = (
            given["expression"],
            self._references[given["frameId"] - 1]["scope"] if given.get("frameId") else {},
        )
        if given.get("context") == "repl" and text.partition(" ")[0] in (
            "cuda",
            "lanes",
            "who",
            "watch",
            "info",
            "help",
            "print",
        ):
            answer = self._commands.execute(text)
            if answer and text.startswith("cuda"):
                self._afterwards.append(self._stopped(self._target.ask("where")))
            return {"result": answer or "", "variablesReference": 0}
        found = self._target.ask("evaluate", text=text, **scope)
        return {"result": found["value"]} | self._variable(found, scope)

    def on_pause(self, _: Message) -> None:
        self._target.pause()

    def _step(self, given: Message) -> Message:
        name, focus = given["command"], self._threads.get(given.get("threadId", 0))
        if name in _STEPS:
            unit = "instruction" if given.get("granularity") == "instruction" else _STEPS[name]
            self._target.ask("step", thread=focus, unit=unit, backwards=name == "stepBack")
        else:
            self._target.ask("continue", backwards=name != "continue")
        return {"allThreadsContinued": True} if name == "continue" else {}
