"""Turns what the native checkers have found into hazards that say where, who, and what is missing."""

import ctypes
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ptxlab._engine import faults
from ptxlab._engine.memory import Allocation, Grants
from ptxlab._engine.native import C
from ptxlab._engine.program import Program
from ptxlab._errors import Access, Hazard
from ptxlab._isa.definition import Form
from ptxlab._isa.effects import Effects, effects_of
from ptxlab._ptx.mangling import plain_name
from ptxlab._reading import is_the_users
from ptxlab._tools import nans
from ptxlab._tools.arrays import ArrayBounds
from ptxlab._tools.native import W
from ptxlab._tools.suppressions import KINDS
from ptxlab._validate.binder import Bound, Step

_ACTS = ("read", "atomic read", "atomic write", "write", "instruction", "read", "first use", "shuffle", "read")
_USES = {
    W.REASON_BRANCH: "decides a branch",
    W.REASON_ADDRESS: "makes an address",
    W.REASON_STORE: "is stored to global memory",
}
_TITLES = {
    W.KIND_SAME_VALUE: "race with the same value",
    W.KIND_VOLATILE: "volatile race",
    W.KIND_UNUSED: "race with an unused read",
    W.KIND_ROUNDING: "race with the same value but for rounding",
    W.KIND_LOCKSTEP: "race that lockstep settles",
}
_WAITS = {
    "products": "`wgmma.wait_group`",
    "stores": "`tcgen05.wait::st`",
    "pipeline": "a wait on the mbarrier of its `tcgen05.commit`",
    "bulk": "`cp.async.bulk.wait_group` after its commit",
    "copies": "`cp.async.wait_group` after its commit",
    "signals": "a wait on its mbarrier",
    "after_copies": "a wait on its mbarrier",
}
"""For each queue, what completes its operations."""
_MISUSES = {
    W.REASON_DIVERGENT: (
        "threads meet at two different aligned barriers; take it out of the branch, or use `barrier.sync`",
        "other barrier",
    ),
    W.REASON_BYPASSED: (
        "some threads go round this aligned barrier, which all must reach or none; take it out of the branch",
        "store that one made instead",
    ),
    W.REASON_COUNTS: (
        "this barrier is for {detail} threads, but another warp has given it another count",
        "other barrier",
    ),
    W.REASON_NOT_A_MEMBER: ("the member mask {detail:#010x} omits the lane that runs this", ""),
    W.REASON_MASKS: ("the member mask {detail:#010x} names a lane that gives another mask", "other lane"),
    W.REASON_UNWAITED: (
        "the block ends while this copy may still read its shared memory; `cp.async.bulk.wait_group` is missing",
        "",
    ),
    W.REASON_OVERWRITTEN: ("the mbarrier at {place} has been overwritten", "last store or use"),
    W.REASON_STALE: (
        "the mbarrier at {place} has not been initialised since its block began; `mbarrier.init` is missing",
        "",
    ),
    W.REASON_REINITIALISED: ("the mbarrier at {place} is initialised again in the middle of a phase", "last use"),
    W.REASON_PHASE_SKIPPED: (
        "the mbarrier at {place} ends a phase, but nobody waited for the one before; is its count too low?",
        "end of that phase",
    ),
    W.REASON_NO_PRODUCT_FENCE: (
        "no `wgmma.fence` comes between this product and the writes of its registers; ptxas adds one, at a cost",
        "",
    ),
    W.REASON_REFILL: (
        "this refills {place} with no `fence.proxy.async` since it was read by plain loads; the manual asks for one",
        "",
    ),
}


class KnownSite(NamedTuple):
    """A site, as Python knows it."""

    record: int
    function: Bound
    position: int
    """Among the function's steps."""
    array: ArrayBounds | None = None

    @property
    def step(self) -> Step:
        return self.function.steps[self.position]

    @property
    def form(self) -> Form:
        return self.step[0].form

    @property
    def effects(self) -> Effects:
        return effects_of(self.form)

    def register_at(self, offset: int) -> str:
        for offsets, name in self.function.usage.registers.items():
            if offset in offsets:
                return name if len(offsets) == 1 else f"{name}.{'xyzw'[offsets.index(offset) % 4]}"
        return "a register"


def unflattened(number: int, shape: Sequence[int]) -> tuple[int, int, int]:
    return number % shape[0], number // shape[0] % shape[1], number // shape[0] // shape[1]


def _can_hand_over(effects: Effects) -> bool:
    """It uses an mbarrier, or is an atomic that reads, so its kernel may be meant to do without barriers."""
    return effects.asks >= {"update", "polled"} or not effects.asks.isdisjoint(("signalled", "awaited"))


def folded(hazards: Iterable[Hazard]) -> list[Hazard]:
    """Those of an unrolled loop differ only in their lines of PTX."""
    first: dict[object, Hazard] = {}
    for hazard in hazards:
        if (kept := first.setdefault(hazard._key, hazard)) is not hazard:
            kept.count += hazard.count
    return list(first.values())


class Scene(NamedTuple):
    program: Program
    sites: list[KnownSite]
    launch: Any
    arguments: Sequence[Allocation]
    grants: Grants | None

    def explain(self, finding: Any) -> Hazard:
        found = finding.found
        parties, (variable, place) = [found, finding.other], self._place(finding)
        roles = [self._role(party) for party in parties]
        if finding.reason in _MISUSES:
            message, roles[1] = _MISUSES[finding.reason]
            message = message.format(detail=finding.place.detail, place=place)
        elif finding.reason == W.REASON_NEIGHBOUR:
            (variable, message), roles[1] = self._overrun(finding, roles[0], place), ""
        elif finding.reason == W.REASON_NAN:
            message, roles = self._nan(finding, place), ["birth", "store"]
        elif finding.reason == W.REASON_NONCOHERENT:
            message = (
                f"race on {place}: this read goes through the non-coherent cache, which may not have the {roles[1]} of "
                "the same launch, whatever orders them; use a plain load, not `__ldg` or `const __restrict__`"
            )
        elif finding.reason in _USES:
            message, roles[0] = self._undefined(finding, place), "use"
            if finding.other.act == W.ACT_SHUFFLE:
                parties, roles = parties[::-1], roles[::-1]
        else:
            # An operation that completes late is found last, but what did not wait for it is at fault.
            if self._wait_for(parties[0]) and not self._wait_for(parties[1]) and finding.reason != W.REASON_PROXY:
                parties, roles = parties[::-1], roles[::-1]
            message = self._race(finding, parties, roles, place)
        calls = [*filter(None, finding.callers)]
        located = [
            (self._located(party, message, calls if party is found else []), role)
            for party, role in zip(parties, roles, strict=True)
            if role
        ]
        hazard = located[0][0]
        hazard.kind, hazard.variable, hazard.count = KINDS[finding.kind], variable, finding.count
        hazard.address = finding.place.address if finding.place.space != C.SPACE_GENERIC else None
        hazard.accesses = tuple(Access._of(role, each) for each, role in located)
        places = [each._places() for each, _ in located]
        reason = W.REASON_UNORDERED if finding.reason == W.REASON_ONE_STORE else finding.reason
        hazard._key = hazard.kind, reason, hazard.kernel, *sorted(each[1:] or each for each in places)
        kernel = self.program.kernel.name
        hazard._names = (kernel, plain_name(kernel), variable or "", *(name for each in places for name in each))
        return hazard

    def _located(self, party: Any, message: str, calls: list[int]) -> Hazard:
        program, launch = self.program, self.launch
        pc = program.address_of(self.sites[party.site].record)
        hazard = program.source.error(Hazard, message, program.describe(pc)[0])
        cluster, rank = divmod(party.block, launch.blocks // launch.clusters)
        corner, offset = unflattened(cluster, launch.nclusterid), unflattened(rank, launch.cluster_nctaid)
        x, y, z = (a * size + b for a, size, b in zip(corner, launch.cluster_nctaid, offset, strict=True))
        hazard.kernel, hazard.block, hazard.thread = (
            program.kernel.name,
            (x, y, z),
            unflattened(party.thread, launch.ntid),
        )
        faults.add_source_lines(hazard, [pc, *calls], program)
        return hazard

    def _source_line(self, party: Any) -> object:
        line, locations = self.program.describe(self.program.address_of(self.sites[party.site].record))
        return locations[-1][:2] if locations else line

    def _role(self, party: Any) -> str:
        form = self.sites[party.site].form
        if party.act > W.ACT_WRITE:
            return _ACTS[party.act]
        if party.act == W.ACT_STRONG_READ and not effects_of(form).access:
            return "use of an mbarrier"
        role = _ACTS[party.act].replace("atomic", "volatile" if "volatile" in form else "atomic")
        return f"asynchronous {role}" if self._wait_for(party) else role

    def _wait_for(self, party: Any) -> str:
        """What completes it, if it is asynchronous."""
        return "" if party.act == W.ACT_STRONG_READ else _WAITS.get(self.sites[party.site].effects.queue, "")

    def _place(self, finding: Any) -> tuple[str | None, str]:
        """The variable, and the words for the place in it."""
        address, space, detail = finding.place.address, finding.place.space, finding.place.detail
        if finding.reason == W.REASON_IN_FLIGHT or finding.other.act == W.ACT_UNSET:
            party = finding.found if finding.reason == W.REASON_IN_FLIGHT else finding.other
            name = self.sites[party.site].register_at(detail)
            return name, f"register {name}"
        if space == W.SPACE_TENSOR:
            return None, f"column {address // 512}, lane {address % 512 // 4} of tensor memory"
        if space == C.SPACE_LOCAL:
            return None, f"offset {address:,} of local memory"
        if space == C.SPACE_SHARED:
            owner = f" of block {detail} in the cluster" if self.launch.blocks != self.launch.clusters else ""
            variables = [(start, each.name) for each, start in self.program.shared.items() if start <= address]
            start, name = max(variables, default=(0, ""))
            name = plain_name(name)
            return name or None, f"offset {address - start:,} of shared {repr(name) if name else 'memory'}{owner}"
        near = self.grants.near(address) if self.grants else ()
        for each in (*self.arguments, *self.program.memory.allocations, *near):
            if 0 <= address - each.start < each.size:
                quoted = re.search("'(.*)'", each.name)
                size = "" if quoted else f" ({each.size:,} bytes)"
                return quoted[1] if quoted else None, f"offset {address - each.start:,} of {each.name}{size}"
        return None, f"{address:#x} in " + ("host memory or the heap" if self.grants else "the heap")

    def _overrun(self, finding: Any, role: str, place: str) -> tuple[str | None, str]:
        array, offset = self.sites[finding.found.site].array, ctypes.c_int32(finding.place.detail).value
        assert array
        names = [plain_name(each.name) for each, start in self.program.shared.items() if start == array.start]
        name = names[0] if array.space == "shared" else None
        what = f"shared {name!r}" if name else "a local array"
        if offset < 0:
            return name, f"out-of-bounds {role}, {-offset:,} bytes before the start of {what}; it lands at {place}"
        where = f"{max(offset - array.size, 0):,} bytes past the end of {what} ({array.size:,} bytes)"
        return name, f"out-of-bounds {role}, {where}; it lands at {place}"

    def _nan(self, finding: Any, place: str) -> str:
        births = W.Births.from_buffer_copy(finding.lanes)
        message = (
            f"{nans.describe(self.sites[finding.found.site].step, births.operands)} makes a NaN, which reaches {place}"
        )
        if not births.has_infinity:
            return message
        step = self.sites[births.infinity.site].step
        where = self._located(births.infinity, "", [*filter(None, births.infinity_callers)])._places()
        own = next((each for each in where[1:] if is_the_users(each)), where[0])
        source = f"{nans.why_infinite(step)} at {own}: {nans.describe(step, births.infinity_operands)}"
        return f"{message}. Its infinity is from {source}"

    def _undefined(self, finding: Any, place: str) -> str:
        use = _USES[finding.reason]
        if finding.other.act == W.ACT_SHUFFLE:
            return f"this shuffle reads lane {finding.place.detail}, which takes no part, and the value {use}"
        was = "was never set" if finding.other.act == W.ACT_UNSET else "was never written"
        return f"an uninitialised value {use}: it comes from {place}, which {was}"

    def _race(self, finding: Any, parties: list[Any], roles: list[str], place: str) -> str:
        (own, other), size = parties, self.launch.blocks // self.launch.clusters
        if own.block != other.block:
            who = "another block"
            cure = "a release and an acquire at `.gpu` scope: `__threadfence()` on both sides of an atomic flag"
            if own.block // size == other.block // size:
                cure = "`cluster.sync()` (`barrier.cluster`, not `.relaxed`) between them"
        elif own.thread // C.LANES != other.thread // C.LANES:
            who, cure = "another warp", "`__syncthreads()` (`bar.sync`) between them"
        else:
            who, cure = "another lane of its warp", "`__syncwarp()` (`bar.warp.sync`) between them"
        is_same = (own.block, own.thread) == (other.block, other.thread)
        who, wait = "the same thread" if is_same else who, self._wait_for(other) or self._wait_for(own)
        if wait and (is_same or finding.reason == W.REASON_UNFINISHED):
            cure = wait
            if "bulk" in wait and finding.place.space == C.SPACE_GLOBAL and "write" in roles[1]:
                cure += ", without `.read`"
            if not is_same:
                cure += ", or a barrier after that"
        elif wait and self._wait_for(finding.found):
            cure = f"{cure}: before the operation issues, or else after {wait}"
        elif wait:
            cure = f"{wait} in this thread" if "mbarrier" in wait else f"{cure}, after {wait}"
        if not wait and own.block == other.block and any(_can_hand_over(each.effects) for each in self.sites):
            cure += ", or a release and an acquire"
        acts = {own.act, other.act}
        if not wait and W.ACT_STRONG_WRITE in acts:
            cure += ", or make both atomic"
        elif not wait and (acts == {W.ACT_WRITE} or self._source_line(own) == self._source_line(other)):
            cure += ", or use an atomic if both update one value"
        advice = {
            W.REASON_SCOPE: "the scope of one does not include the other thread; use `.gpu`",
            W.REASON_NO_ACQUIRE: "missing a fence after the read of the flag, or `.acquire` on it",
            W.REASON_EARLY_RELEASE: "missing `__syncthreads()` in that block, before the one thread that releases",
            W.REASON_EARLY_USE: "missing `__syncthreads()` in this block, after the one thread that acquires",
            W.REASON_PROXY: "missing `fence.proxy.async` between them",
        }.get(finding.reason, f"missing {cure}")
        title = _TITLES.get(finding.kind, "race")
        return f"{title} on {place}: this {roles[0]} conflicts with the {roles[1]} by {who}; {advice}"
