"""Scripts for the debugger's two faces."""

import contextlib
import importlib.util
import itertools
import json
import subprocess
from pathlib import Path

import jsonschema
from programs import PTXLAB, environment


def debugged(commands, *command, options=()):
    """The answer to each command, and the status."""
    call, script = [*PTXLAB, "debug", *options, "--", *command], "".join(f"{line}\n" for line in commands)
    done = subprocess.run(call, input=script, capture_output=True, text=True, env=environment(), timeout=300)
    answers = [each.partition("\n")[2].strip() for each in done.stdout.split("(ptxlab) ")[1:]]
    assert len(answers) >= len(commands), done.stdout + done.stderr
    return answers[: len(commands)], done.returncode


def converse(script, *command, options=(), status=0):
    """Each line of the script is a command, and may end with ` => ` and a part of its answer."""
    pairs = [line.strip().partition(" => ")[::2] for line in script.strip().splitlines()]
    answers, found = debugged([typed for typed, _ in pairs], *command, options=options)
    for (typed, expected), answer in zip(pairs, answers, strict=True):
        is_value = typed.startswith(("print", "p ")) and not expected.startswith("Error")
        assert answer == expected if is_value else expected in answer, f"{typed}: {answer}"
        assert answer.startswith("Error") == expected.startswith("Error"), f"{typed}: {answer}"
    assert found == status
    return answers


class Editor:
    """A client of `ptxlab dap`, which holds each message that it gets to the protocol's schema."""

    def __init__(self, process):
        debugpy = Path(importlib.util.find_spec("debugpy").origin).parent
        self._definitions = json.loads(next(debugpy.rglob("debugProtocol.json")).read_bytes())["definitions"]
        self._process, self._numbers, self._events, self.output = process, itertools.count(1), [], ""

    def _receive(self):
        length = int(self._process.stdout.readline().partition(b":")[2])
        message = json.loads(self._process.stdout.read(length + 2))
        name = message.get("event") or (message["command"] if message["success"] else "error")
        kind = f"#/definitions/{name[0].upper()}{name[1:]}{message['type'].title()}"
        jsonschema.Draft4Validator({"$ref": kind, "definitions": self._definitions}).validate(message)
        if name == "output":
            self.output += message["body"]["output"]
        elif "event" in message:
            self._events.append(message)
        return message

    def ask(self, command, succeeds=True, **arguments):
        request = {"seq": next(self._numbers), "type": "request", "command": command, "arguments": arguments}
        data = json.dumps(request).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(data), data))
        self._process.stdin.flush()
        while (answer := self._receive()).get("request_seq") != request["seq"]:
            pass
        assert answer["success"] == succeeds, answer
        return answer["body"] if succeeds else answer["message"]

    def wait(self, event):
        while not (found := [each for each in self._events if each["event"] in (event, "exited")]):
            self._receive()
        assert found[0]["event"] == event, self.output
        self._events.remove(found[0])
        return found[0]["body"]

    def start(self, file, line, condition, program, *arguments):
        self.ask("initialize", adapterID="ptxlab")
        self.wait("initialized")
        self.ask("launch", program=str(program), args=[*map(str, arguments)])
        self.ask("setBreakpoints", source={"path": str(file)}, breakpoints=[{"line": line, "condition": condition}])
        return self.go("configurationDone")

    def go(self, command):
        """The line at which it stops."""
        self.ask(command, threadId=getattr(self, "thread", 0))
        self.thread = self.wait("stopped")["threadId"]
        self.frame = self.ask("stackTrace", threadId=self.thread)["stackFrames"][0]
        return self.frame["line"]

    def value(self, expression):
        return self.ask("evaluate", expression=expression, frameId=self.frame["id"])["result"]

    def finish(self, file):
        self.ask("setBreakpoints", source={"path": str(file)}, breakpoints=[])
        self.ask("continue", threadId=self.thread)
        status = self.wait("exited")["exitCode"]
        self.wait("terminated")
        self.ask("disconnect")
        return status


@contextlib.contextmanager
def editor():
    pipe = subprocess.PIPE
    with subprocess.Popen(["timeout", "300", *PTXLAB, "dap"], stdin=pipe, stdout=pipe, env=environment()) as process:
        yield Editor(process)
    assert process.returncode == 0
