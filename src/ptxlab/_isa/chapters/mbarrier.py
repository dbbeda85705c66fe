"""`mbarrier`. Its opaque word holds the pending and the expected arrivals, the bytes that are owed, and the phase."""

from collections.abc import Iterator
from contextlib import contextmanager

from ptxlab._isa.chapters.memory import OWN_SHARED
from ptxlab._isa.definition import Form, Meaning, Op, instruction, only_if, traits
from ptxlab._isa.floors import RUBIN
from ptxlab._isa.warp import OFFSET_MASK, Pointer, Warp
from ptxlab._lanes.control import Mutable, buffer, each_lane, loop, when
from ptxlab._lanes.memory import Field
from ptxlab._lanes.operations import count_ones
from ptxlab._lanes.values import BOOL, U8, U32, U64, WARP, Mask, Value, as_value, ballot, constant, select

_COUNT_BITS = 20
_MOST = (1 << _COUNT_BITS) - 1
_EXPECTED, _OWED, _LAYOUT, _PHASE = 20, 40, 61, 63
"""Where the fields start. The layout is 1 or 2, which tells an mbarrier from zeros and from ones."""
BYTES = "mbarrier::complete_tx::bytes"
MULTICAST = "multicast::cluster|multicast::cluster::16b|multicast::cluster::32b"
MULTICAST_FLOORS = {"multicast::cluster::16b": "9.4", "multicast::cluster::32b": RUBIN}


def mask(form: Form) -> list[str]:
    """The operand that names the blocks of a multicast."""
    return only_if(form.pick(MULTICAST), f"mask:b{32 if 'multicast::cluster::32b' in form else 16}^")


@contextmanager
def each_receiver(warp: Warp, mask: Value) -> Iterator[Value]:
    """The rank of each block that a multicast names."""
    mask, blocks = mask.to(U32), warp.fact("cluster_nctarank")
    warp.require(mask >> blocks == 0, "the mask {:#x} names a block outside the cluster of {}", mask, blocks)
    with when(mask != 0), each_lane(mask) as rank:
        yield rank


def describe(bits: int) -> str:
    pending, expected = (bits >> at & _MOST for at in (0, _EXPECTED))
    owed = (bits >> _OWED & _MOST) - (bits >> _OWED & _MOST + 1)
    lacks = [f"lacks {pending} of {expected} arrivals"] if pending > 0 or not owed else []
    if owed:
        lacks.append(f"awaits {owed:,} bytes" if owed > 0 else f"has had {-owed:,} bytes more than it expects")
    return f"in a phase of parity {bits >> _PHASE} {' and '.join(lacks)}"


def checked(warp: Warp, barrier: Pointer) -> Field:
    word = warp.reach_barrier(barrier)
    offset = barrier.address & OFFSET_MASK
    warp.require((word.get() >> _LAYOUT & 3) - 1 < 2, "no mbarrier has been initialised at shared offset {:#x}", offset)
    return word


def _change(
    warp: Warp, word: Field, arrivals: Value | int, received: Value | int = 0, dropped: Value | int = 0
) -> None:
    old, (arrivals, received, dropped) = (
        word.get(),
        (as_value(each, U32).signed.to(U64) for each in (arrivals, received, dropped)),
    )
    pending, expected = old - arrivals & _MOST, (old >> _EXPECTED) - dropped & _MOST
    owed = (old >> _OWED) - received & 2 * _MOST + 1
    ends = (pending | owed) == 0
    marks = (old >> _LAYOUT << _LAYOUT) ^ ends.to(U64) << _PHASE
    word.set(marks | owed << _OWED | expected << _EXPECTED | select(ends, expected, pending))
    warp.signalled(word, ends)


def signal(warp: Warp, barrier: Pointer, arrivals: Value | int, received: Value | int = 0) -> None:
    """As an asynchronous operation does when it completes."""
    _change(warp, warp.reach_barrier(barrier), arrivals, received)


def _settle(warp: Warp, barrier: Pointer) -> None:
    with loop() as end, when(~warp.complete_next(barrier)):
        end.goto()


@traits(resets_mbarrier=True)
def initialise(op: Op, barrier: Pointer, count: Value | None = None) -> None:
    with op.warp.each_thread() as lane:
        own, bits = barrier._replace(address=barrier.address.lane(lane)), constant(U64, 0)
        if count is not None:
            bits = count.lane(lane).to(U64)
            op.warp.require(bits - 1 < _MOST, f"an mbarrier's count is from 1 to {_MOST:,}, not {{}}", bits)
            bits |= bits << _EXPECTED | 1 + ("layout::v1" in op) << _LAYOUT
        _settle(op.warp, own)
        (word := op.warp.reach_barrier(own)).set(bits)
        op.warp.signalled(word, constant(BOOL, 0))


def _update(op: Op, barrier: Pointer, count: Value, owed: Value) -> Value:
    warp, arrives = op.warp, bool(op.pick("arrive|arrive_drop"))
    word = checked(warp, barrier)
    if arrives:
        # On a GPU, what was to end the phase before might have come by now.
        with when((word.get() & _MOST) < count.to(U64), likely=False):
            _settle(warp, barrier)
            pending = word.get() & _MOST
            warp.require(pending >= count.to(U64), "{} arrivals at an mbarrier that lacks only {}", count, pending)
    before = word.get()
    received, dropped = owed if "complete_tx" in op else -owed, count if "arrive_drop" in op else 0
    _change(warp, word, count if arrives else 0, received, dropped)
    if "noComplete" in op:
        warp.require((before ^ word.get()) >> _PHASE == 0, "this arrival completes the phase, in spite of .noComplete")
    return before


@traits(releases="arrive|arrive_drop !relaxed")
def arrive(op: Op, barrier: Pointer, mask: Value | None = None, **amounts: Value) -> Value:
    states = Field(buffer(8 * WARP), U64)
    op.warp.progressed()
    with op.warp.each_thread() as lane:
        own = barrier._replace(address=barrier.address.lane(lane))
        count, owed = (
            amounts.get(name, constant(U32, usual)).lane(lane) for name, usual in (("count", 1), ("bytes", 0))
        )
        if mask is None:
            states.at(lane).set(_update(op, own, count, owed))
        else:
            with each_receiver(op.warp, mask.lane(lane)) as rank:
                _update(op, own.in_block(rank), count, owed)
    return states.get(WARP)


@traits(acquires="!relaxed")
def test(op: Op, barrier: Pointer, **named: Value) -> Value:
    """It completes only as much as it takes to pass."""
    warp, passed = op.warp, Mutable.of(constant(U32, 0))
    phase = named["parity"] & 1 if "parity" in op else (named["state"] >> _PHASE).to(U32)
    with warp.each_group(barrier.address) as address:
        own = barrier._replace(address=address)
        word = checked(warp, own)
        with loop() as end:
            waiting = ballot(phase == (word.get() >> _PHASE).to(U32)) & warp.active
            passed.set(passed.get() | warp.active & ~waiting)
            warp.awaited(word, warp.active & ~waiting)
            with when(waiting == 0):
                end.goto()
            with when(~warp.complete_next(own)):
                warp.blocked(own, word.get())
                end.goto()
    return Mask(passed.get())


@traits(acquires="!relaxed")
def test_with_report(op: Op, barrier: Pointer, **phase: Value) -> tuple[tuple[Value, Value], Value]:
    """Only operations that do not run here can make a report."""
    return (test(op, barrier, **phase), constant(BOOL, 0)), constant(U8, 0)


def has_layout(op: Op, barrier: Pointer) -> Value:
    word = op.warp.load(barrier.in_cluster, U64, 1)[0]
    return (word >> _LAYOUT & 3) == 1 + ("layout::v1" in op)


@traits(is_opaque=True)
def pending_count(op: Op, state: Value) -> Value:
    return state.to(U32) & _MOST


@instruction(
    f"cp.async.mbarrier.arrive.noinc?.{OWN_SHARED}?.b64 [barrier:mbarrier]", "7.0 sm_80", {"shared::cta": "7.8"}
)
def arrive_after_copies(op: Op, barrier: Pointer) -> None:
    with op.warp.each_group(barrier.address) as address:
        own, count = barrier._replace(address=address), count_ones(op.warp.active)
        word = checked(op.warp, own)
        if "noinc" not in op:
            _change(op.warp, word, -count)
        op.warp.later("after_copies", signal, own, count, signals=own)


_FLOORS = MULTICAST_FLOORS | {
    "shared::cta": "7.8",
    "cta": "8.0",
    "cluster|shared::cluster|expect_tx": "8.0 sm_90",
    "relaxed arrive|arrive_drop|test_wait|try_wait": "8.6 sm_90",
    "parity": "7.1",
    "try_wait": "7.8 sm_90",
    "layout::v0|layout::v1|phase_type::primary|phase_type::conditional": "9.3 sm_90",
}
_CONFLICTS = [
    "release|acquire|relaxed !cta|cluster",
    "cta|cluster !release|acquire|relaxed",
    "multicast::cluster::32b !shared::cluster",
    "phase_type::conditional !parity",
]


def _barrier(meaning: Meaning, syntax: str, operands: str, floor: str = "7.0 sm_80") -> None:
    def spelled(form: Form) -> str:
        state, phase = "d_$" if "shared::cluster" in form else "d^$", "parity:u32=0-1" if "parity" in form else "state^"
        return ", ".join([operands.format(state=state, phase=phase), *mask(form)])

    instruction(f"mbarrier.{syntax}.b64", floor, _FLOORS, never=_CONFLICTS, operands=spelled)(meaning)


_ANYWHERE = f"cta|cluster?.{OWN_SHARED}|shared::cluster?"
_WIDE_MULTICAST = "multicast::cluster::32b?"
_COUNT = "count:u32=1-1048575"
_barrier(initialise, f"init.layout::v0|layout::v1?.{OWN_SHARED}?", f"[barrier:mbarrier], {_COUNT}")
_barrier(initialise, f"inval.{OWN_SHARED}?", "[barrier:mbarrier]")
_barrier(has_layout, f"check_layout.layout::v0|layout::v1.{OWN_SHARED}?", "p:pred, [barrier:mbarrier]")
_barrier(pending_count, "pending_count.layout::v0?", "d:u32, state^")
_barrier(
    arrive,
    f"expect_tx|complete_tx.relaxed?.{_ANYWHERE}.{_WIDE_MULTICAST}",
    "[barrier:mbarrier], bytes:u32",
    "8.0 sm_90",
)
_barrier(arrive, f"arrive|arrive_drop.release|relaxed?.{_ANYWHERE}.{_WIDE_MULTICAST}", "{state}, [barrier:mbarrier]")
_barrier(
    arrive,
    f"arrive|arrive_drop.release|relaxed?.{_ANYWHERE}.{_WIDE_MULTICAST}",
    f"{{state}}, [barrier:mbarrier], {_COUNT}",
    "7.8 sm_90",
)
_barrier(
    arrive,
    f"arrive|arrive_drop.expect_tx.release|relaxed?.{_ANYWHERE}.{_WIDE_MULTICAST}",
    "{state}, [barrier:mbarrier], bytes:u32",
)
_barrier(arrive, f"arrive|arrive_drop.noComplete.release?.cta?.{OWN_SHARED}?", f"d^$, [barrier:mbarrier], {_COUNT}")
for _wait, _hint in (("test_wait", ""), ("try_wait", ", _nanoseconds:u32?")):
    _rest = f"acquire|relaxed?.cta|cluster?.{OWN_SHARED}?"
    _barrier(
        test,
        f"{_wait}.parity?.phase_type::primary|phase_type::conditional?.{_rest}",
        f"p:pred, [barrier:mbarrier], {{phase}}{_hint}",
    )
    _barrier(
        test_with_report,
        f"{_wait}.parity?.phase_type::primary.{_rest}",
        f"p:pred|q:pred$, d2:b8?, [barrier:mbarrier], {{phase}}{_hint}",
    )
