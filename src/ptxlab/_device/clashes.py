"""Words for a race between two operations, or between one and the host."""

from typing import Any, NamedTuple

from ptxlab._device import journal, origins
from ptxlab._device.memory import SPACE
from ptxlab._device.operations import NodeType, Operation
from ptxlab._device.origins import CallOrigin
from ptxlab._device.streams import Stream
from ptxlab._errors import Access, Hazard
from ptxlab._ptx.mangling import plain_name
from ptxlab._tools.chosen import ChosenTools
from ptxlab._tools.native import W

_ROLES = {NodeType.MEM_ALLOC: "allocation", NodeType.MEM_FREE: "free"}


class Actor(NamedTuple):
    """What is kept of an operation, for as long as its accesses are. Many share one."""

    type: NodeType
    title: str
    kernel: str
    stream: str
    origin: CallOrigin
    advice: str = ""

    @classmethod
    def of(cls, operation: Operation) -> "Actor":
        action, stream, origin = operation.action, operation.stream, operation.origin
        assert origin
        title = action.title or origin.symbol or "an operation"
        where = stream.title if isinstance(stream, Stream) else ""
        return cls(action.type, title, action.kernel_name, where, origin, action.advice)

    @classmethod
    def host(cls, place: int) -> "Actor":
        return cls(NodeType.HOST, "the host", "", "", origins.here(place))

    def role(self, kind: int) -> str:
        access = ("atomic " if kind & W.TOUCH_ATOMIC else "") + ("write" if kind & W.TOUCH_WRITE else "read")
        return _ROLES.get(self.type, access)

    def access(self, kind: int) -> Access:
        place = self.origin.place(plain_name(self.kernel))
        text = f"{self}, in {place.function}" if place.function and not place.file else str(self)
        return Access(self.role(kind), None, None, text, None, None, place.file, place.line, ())

    def __str__(self) -> str:
        return f"{self.title} in {self.stream}" if self.stream else self.title


def _buffer(address: int) -> tuple[str, str]:
    """Its name if it has one, and the words for the place in it."""
    block = SPACE.find(address) or SPACE.dead.overlapping(address)
    if not block:
        return "", f"{address:#x}"
    made = block.origin and str(block.origin.place())
    details = f"{block.size:,} bytes" + (f", allocated {made}" if made else "")
    return block.name.partition("'")[2].rstrip("'"), f"offset {address - block.start:,} of {block.label()} ({details})"


def _cure(earlier: Actor, later: Actor, is_early: bool) -> str:
    if is_early:
        return "`cudaGridDependencySynchronize()` (`griddepcontrol.wait`) before it, since its launch is programmatic"
    is_python = bool(later.origin.python)
    if later.type is NodeType.HOST:
        call = "`synchronize()`" if is_python else "`cudaStreamSynchronize` or `cudaEventSynchronize`"
        return f"a wait of the host for {earlier.stream} between them: {call}"
    if earlier.stream == later.stream:
        return "an edge between the two nodes of the graph"
    calls = "`wait_stream` or `wait_event`" if is_python else "`cudaEventRecord` and `cudaStreamWaitEvent`"
    return f"a wait in {later.stream} for {earlier.stream}: {calls}"


def report(tools: ChosenTools, clash: Any, earlier: Actor, later: Actor, is_early: bool) -> None:
    variable, place = _buffer(clash.address)
    own, other = later.access(clash.kind), earlier.access(clash.earlier_kind)
    title = "race with the host" if later.type is NodeType.HOST else "race between operations"
    message = (
        f"{title} on {place}: the {own.role} by {later} is not ordered with the {other.role} by {earlier}; "
        f"missing {_cure(earlier, later, is_early)}"
    )
    hazard = Hazard(". ".join(filter(None, (message, later.advice, earlier.advice))))
    hazard.kind, hazard.variable, hazard.address, hazard.accesses = (
        "race",
        variable or None,
        clash.address,
        (own, other),
    )
    hazard.source_file, hazard.source_line = own.source_file, own.source_line
    places = [f"{each.source_file}:{each.source_line}" for each in (own, other) if each.source_file]
    kernels = [each.kernel for each in (later, earlier) if each.kernel]
    calls = [each.origin.symbol for each in (later, earlier) if not each.kernel]
    hazard._key = "race", *sorted((later.title, earlier.title)), *sorted(places)
    hazard._names = (*map(plain_name, kernels), *kernels, variable, *places, *calls)
    if not tools.hides(hazard):
        journal.report_hazard(hazard, fails=True)
