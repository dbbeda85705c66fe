"""What `exec` or a debugger has asked to see of every kernel in a process, through whichever interface it is launched.

Counts go straight into files of the journal, so a process may end in any way.
"""

import ctypes
import fnmatch
import functools
import hashlib
import json
import mmap
import os
from typing import TYPE_CHECKING, Any, NamedTuple

from ptxlab._device import journal
from ptxlab._ptx.mangling import plain_name
from ptxlab._tools.settings import Settings
from ptxlab._validate.module import JudgedModule

if TYPE_CHECKING:
    from ptxlab._engine.counting import OpenCounters

VARIABLE = "PTXLAB_SIGHTS"
_mapped: list[mmap.mmap] = []


class Sights(NamedTuple):
    coverage: bool = False
    profile: bool = False
    times: bool = False
    trace: list[list[int]] | None = None
    """A block and a thread."""
    kernel: str = "*"
    """Those that are traced, profiled or saved."""
    saved_launch: int = 0
    """Counted from 1."""
    debugger: str = ""
    """The path of its socket."""

    def chooses(self, kernel: str) -> bool:
        return any(fnmatch.fnmatchcase(name, self.kernel) for name in (kernel, plain_name(kernel)))


@functools.cache
def parse(text: str) -> Sights:
    return Sights(**json.loads(text or "{}"))


def current() -> Sights:
    return parse(os.environ.get(VARIABLE, ""))


def tools_for(kernel: str, watched: Settings) -> Settings:
    sights = current()
    if sights.debugger:
        from ptxlab._tools.debugging.link import debugger_at

        watched = watched._replace(debugger=debugger_at(sights.debugger))
    if sights.trace and sights.chooses(kernel):
        watched = watched._replace(traced_if_there=sights.trace, write_trace=_write_trace)
    if sights.profile and sights.chooses(kernel):
        watched = watched._replace(open_profile=functools.partial(open_counts, "profile"))
    return watched


def _write_trace(line: str) -> None:
    os.write(2, f"{line}\n".encode(errors="backslashreplace"))


def open_counts(suffix: str, description: Any, size: int) -> int:
    """The address of zeros that lie in a file, after a line of JSON and the padding to the next page."""
    pages = mmap.mmap(-1, size or 1)
    if folder := journal.folder():
        with open(folder / f"{os.getpid()}.{os.urandom(6).hex()}.{suffix}", "w+b") as file:
            start = file.write(json.dumps(description).encode() + b"\n")
            start += -start % mmap.PAGESIZE
            file.truncate(start + (size or 1))
            address = _map(file.fileno(), start, size or 1)
        if address:
            return address
    _mapped.append(pages)
    return ctypes.addressof(ctypes.c_char.from_buffer(pages))


def _map(descriptor: int, start: int, size: int) -> int:
    """Python's own `mmap` would keep a descriptor for each kernel."""
    call, word = ctypes.CDLL(None)["mmap"], ctypes.c_int64
    call.restype = word
    return max(
        int(call(None, word(size), mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, word(start))), 0
    )


def read_counts(data: bytes) -> tuple[Any, memoryview]:
    """Of a file that `open_counts` has made."""
    end = data.index(b"\n") + 1
    words = data[end + -end % mmap.PAGESIZE :]
    return json.loads(data[:end]), memoryview(words[: len(words) // 8 * 8]).cast("Q")


def note_module(module: JudgedModule) -> str:
    """Its kernels then count as not covered, until they run."""
    if not current().coverage or not (folder := journal.folder()):
        return ""
    text = module.source.text.encode(errors="replace")
    if not (path := folder / f"{hashlib.sha256(text).hexdigest()}.module").exists():
        (partial := path.with_suffix(f".{os.getpid()}")).write_bytes(text)
        partial.replace(path)
    return path.name


def counters_for(module: JudgedModule) -> "OpenCounters | None":
    if not current().coverage or current().debugger:
        return None
    return lambda firsts, count: open_counts("covered", [note_module(module), firsts], 8 * count)
