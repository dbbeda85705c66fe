"""The debugger's commands, in cuda-gdb's words. The terminal has them all, and an editor's console too."""

import re
from collections.abc import Callable
from typing import Any

from ptxlab import _reading
from ptxlab._errors import did_you_mean
from ptxlab._exec.debugging.target import DebugTarget, Message
from ptxlab._tools.debugging.values import DebugError

_STEPS = {"step": "in", "next": "over", "finish": "out", "stepi": "instruction"}
_SHORT = {"b": "break", "c": "continue", "s": "step", "n": "next", "si": "stepi", "p": "print", "bt": "backtrace"}
_SHORT |= {"rc": "reverse-continue", "rs": "reverse-step", "rn": "reverse-next", "rsi": "reverse-stepi", "i": "info"}
_SHORT |= {"r": "run", "q": "quit", "l": "list", "f": "frame", "d": "delete", "where": "backtrace", "h": "help"}
_FOCUS = re.compile(r"\s*(block|thread|warp|lane)\s*\(?\s*(\d{1,10}(?:\s*,\s*\d{1,10}){0,2})\s*\)?")
HELP = """\
break FILE:LINE | FUNCTION | * | *PTX_LINE  [if CONDITION]      delete [N...]      info breakpoints
run    continue    step    next    finish    stepi              and each of the last five after `reverse-`
watch PLACE    who PLACE                                        who last wrote it in this launch
print[/x] EXPRESSION    lanes EXPRESSION                        PLACE@N is N elements, and %r1 a register
backtrace    frame N    up    down    list    info locals    info registers
cuda block X,Y,Z thread X,Y,Z    cuda warp N lane N    info cuda warps    quit"""


def expanded(line: str) -> tuple[str, str]:
    word, rest = re.split(r"(?=/)|\s+|$", line.strip(), maxsplit=1)
    return _SHORT.get(word, word), rest.strip()


def first_of_the_user(frames: list[Message]) -> int:
    return next((number for number, each in enumerate(frames) if each["is_own"]), 0)


class DebugCommands:
    """Each returns its text, or None if the program now runs."""

    def __init__(self, target: DebugTarget) -> None:
        self._target, self.frame = target, 0
        self.frames: list[Message] = []

    def execute(self, line: str) -> str | None:
        word, rest = expanded(line)
        plain = word.removeprefix("reverse-")
        if plain in _STEPS:
            return self._ask("step", unit=_STEPS[plain], backwards=plain != word)  # type: ignore[no-any-return]
        if plain == "continue":
            return self._ask("continue", backwards=plain != word)  # type: ignore[no-any-return]
        command: Callable[[str], str | None] | None = getattr(self, f"do_{word}", None)
        if not command:
            known = [*_STEPS, "continue", *(name[3:] for name in dir(self) if name.startswith("do_"))]
            raise DebugError(f"there is no command '{word}'{did_you_mean(word, known) or '; try `help`'}")
        return command(rest)

    def _ask(self, do: str, **given: Any) -> Any:
        return self._target.ask(do, level=self.frames[self.frame]["level"] if self.frames else 0, **given)

    def arrive(self, where: Message) -> str:
        """Takes in a stop or a new focus, and says where that is."""
        self.frames = where["frames"]
        self.frame = first_of_the_user(self.frames)
        return "\n".join(
            filter(None, (where.get("text"), f"[{where['thread']}] {self._place(self.frame)}", self._text()))
        )

    def _place(self, number: int) -> str:
        frame = self.frames[number]
        return f"{frame['name']} at " + (
            f"{frame['file']}:{frame['line']}" if frame["file"] else f"PTX line {frame['ptx_line']}"
        )

    def _text(self, around: int = 0) -> str:
        frame = self.frames[self.frame]
        lines, line = _reading.lines_of(frame["file"]), frame["line"]
        if not 0 < line <= len(lines):
            lines, line = self._ask("ptx")["text"].split("\n"), frame["ptx_line"]
        shown = range(max(line - around, 1), min(line + around, len(lines)) + 1)
        return "\n".join(f"{'>' if at == line and around else ''}{at}\t{lines[at - 1]}" for at in shown)

    def do_help(self, _: str) -> str:
        return HELP

    def do_break(self, text: str) -> str:
        place, *condition = re.split(r"(?:^|\s)if\b", text, maxsplit=1)
        file, _, line = (place := place.strip()).rpartition(":")
        if re.fullmatch(r"\*\d{1,9}", place):
            found: Message = {"line": int(place[1:])}
        elif re.fullmatch(r"\d{1,9}", line):
            found = {"file": file or (self.frames[self.frame]["file"] if self.frames else ""), "line": int(line)}
            if not found["file"]:
                raise DebugError("name the file too, as in `break kernel.cu:12`")
        elif re.fullmatch(r"[\w:$]+|\*", place):
            found = {"function": place}
        else:
            raise DebugError("break at FILE:LINE, at a function, at `*` for every kernel, or at `*` and a line of PTX")
        return f"Breakpoint {self._target.add_breakpoint(**found, condition=''.join(condition).strip())} at {place}"

    def do_delete(self, text: str) -> str:
        if not re.fullmatch(r"[\d ]{0,200}", text):
            raise DebugError("delete takes the numbers of breakpoints")
        self._target.delete([*map(int, text.split())] or [*self._target.breakpoints, *self._target.watchpoints])
        return ""

    def do_watch(self, text: str) -> str:
        level = self.frames[self.frame]["level"] if self.frames else 0
        return f"Watchpoint {self._target.add_watchpoint(text, level=level)}: {text}"

    def do_who(self, text: str) -> None:
        self._ask("who", text=text)

    def do_print(self, text: str) -> str:
        return str(self._ask("evaluate", text=text.removeprefix("/x"), is_hex=text.startswith("/x"))["value"])

    def do_lanes(self, text: str) -> str:
        return "\n".join(f"{lanes}: {value}" for lanes, value in self._ask("lanes", text=text))

    def do_backtrace(self, _: str) -> str:
        return "\n".join(f"#{number} {self._place(number)}" for number in range(len(self._ask("frames"))))

    def do_frame(self, text: str) -> str:
        number = int(text) if re.fullmatch(r"-?\d{1,9}", text) else None if text else self.frame
        if number not in range(len(self._ask("frames"))):
            raise DebugError("there is no such frame")
        self.frame = number or 0
        return f"#{self.frame} {self._place(self.frame)}\n{self._text()}"

    def do_up(self, _: str) -> str:
        return self.do_frame(str(self.frame + 1))

    def do_down(self, _: str) -> str:
        return self.do_frame(str(self.frame - 1))

    def do_list(self, _: str) -> str:
        self._ask("frames")
        return self._text(around=5)

    def do_cuda(self, text: str) -> str | None:
        if _FOCUS.sub("", text).strip():
            raise DebugError("say for example `cuda block 1,0 thread 5`, or `cuda warp 2 lane 0`")
        numbers = {name: [*map(int, given.split(","))] for name, given in _FOCUS.findall(text)}
        singles = {name: numbers[name][0] for name in ("warp", "lane") if name in numbers}
        where = self._ask("focus", block=numbers.get("block"), index=numbers.get("thread"), **singles)
        return where and self.arrive(where)

    def do_info(self, text: str) -> str:
        if text in ("locals", "registers"):
            return "\n".join(f"{each['name']} = {each['value']}" for each in self._ask("variables", kind=text))
        if text in ("cuda warps", "warps"):
            warps = self._ask("warps")
            return "\n".join(
                f"{'*' if e['is_in_hand'] else ' '} {e['name']}: {'; '.join(e['paths']) or 'exited'}" for e in warps
            )
        if text in ("breakpoints", "b"):
            listed = {
                n: " ".join(str(v) for v in [*each.values()][1:] if v) for n, each in self._target.breakpoints.items()
            }
            return "\n".join(
                f"{number}: {each}" for number, each in sorted((listed | self._target.watchpoints).items())
            )
        raise DebugError("info has `locals`, `registers`, `cuda warps` and `breakpoints`")
