"""What a definition may ask of the warp that runs it, beyond its operands. The engine implements this."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ptxlab._lanes import host
from ptxlab._lanes.formats import Canonical
from ptxlab._lanes.memory import Field
from ptxlab._lanes.operations import gather
from ptxlab._lanes.values import U32, U64, WARP, Type, Value, select

RANK_SHIFT = 24
"""A shared address is its block's rank in the cluster, shifted by this, and an offset."""
OFFSET_MASK = (1 << RANK_SHIFT) - 1


class Pointer(NamedTuple):
    space: str
    """`global`, `shared`, `cluster`, `local`, `const`, `param` or `generic`; or `tensor` or `image`."""
    address: Value
    """A u64, or a u32 in a space that is no wider."""

    @staticmethod
    def address_type(space: str) -> Type:
        return U64 if space in ("global", "generic", "image") else U32

    def moved(self, offset: Value | int) -> "Pointer":
        return Pointer(self.space, self.address + (offset if isinstance(offset, int) else offset.to(self.address.type)))

    @property
    def in_cluster(self) -> "Pointer":
        """For an instruction that knows only shared memory, and so ignores the window of a generic address."""
        return Pointer("cluster", self.address.to(U32)) if self.space == "generic" else self

    def in_block(self, rank: Value) -> "Pointer":
        """The same place in the shared memory of another block."""
        return Pointer("cluster", self.address.to(U32) & OFFSET_MASK | rank << RANK_SHIFT)


class Registers(NamedTuple):
    """A long vector of 32-bit registers, which a loop can index and a deferred operation can write."""

    base: Value
    offsets: Value

    def at(self, index: Value | int) -> Value:
        """The address of one's 32 lanes."""
        return self.base + Field(self.offsets, U64).at(index).get()


@dataclass(eq=False, repr=False)
class Bytes:
    """As an argument of a deferred operation, these are copied when it issues."""

    address: Value
    size: int


class TensorMemory(NamedTuple):
    allocated: Field
    """A bit for each 32 columns."""
    is_relinquished: Field
    granted: Field
    """One more than the first column that the other block of the pair has allocated for this one, or 0."""


class Warp(Protocol):
    """Effects apply to the active lanes: those that are here and whose guard is true."""

    @property
    def active(self) -> Value:
        """One bit per lane."""

    def geometry(self, name: str, axis: int) -> Value:
        """`tid`, `ntid`, `ctaid`, `nctaid`, `cluster_ctaid`, `cluster_nctaid` or `nclusterid`.

        Where blocks share a warp, `ctaid` is the first one's, and `packed` is what each lane adds to it.
        """

    def fact(self, name: str) -> Value:
        """A scalar about the launch or the GPU, named as its special register is; or `completing`, as in `state.h`."""

    def nanoseconds(self) -> Value: ...

    def carry(self) -> Value: ...

    def set_carry(self, carry: Value) -> None: ...

    def window(self, space: str) -> int:
        """The generic address at which a space starts. A window spans 2^32 bytes."""

    def load(self, pointer: Pointer, type: Type, count: int) -> list[Value]: ...

    def store(self, pointer: Pointer, type: Type, values: Sequence[Value | None]) -> None:
        """An element that is None is left as it was."""

    def update(
        self,
        pointer: Pointer,
        type: Type,
        operands: Sequence[Sequence[Value]],
        combine: Callable[..., Value],
        with_host: bool = True,
    ) -> list[Value]:
        """Atomically replace element i by `combine(old, *operands[i])`, lane by lane, and return the old values.

        `with_host` says whether it must be atomic against the host's own code too.

        `combine` works on scalars. A 128-bit old value is returned as two halves.
        """

    def reach(self, pointer: Pointer, size: Value | int, align: Value | int, *, writes: bool) -> Value:
        """The host address of one run of bytes, at least one, after the checks of any access."""

    def reach_cells(self, rank: Value, cell: Value, lanes: Value | int, columns: Value | int, *, writes: bool) -> Field:
        """The first of a rectangle in a block's tensor memory, which the caller has checked."""

    def reach_barrier(self, barrier: Pointer) -> Field:
        """An mbarrier's word."""

    def signalled(self, word: Field, ends_phase: Value) -> None:
        """After any change to an mbarrier."""

    def awaited(self, word: Field, lanes: Value) -> None:
        """These lanes, if any, have found its phase complete."""

    def require(self, truth: Value, complaint: str, *numbers: Value, kind: str = "misuse") -> None:
        """Fault unless it holds in every active lane. Up to two numbers go into the text's braces.

        The kind is `misuse`, `address` or `unsupported`.
        """

    def each_thread(self, among: int = -1) -> AbstractContextManager[Value]:
        """Repeat with one of the active lanes that have a bit in `among`, and give its number."""

    def each_group(self, keys: Value) -> AbstractContextManager[Value]:
        """Repeat with the lanes active that have the same key, and give that."""

    def gather(self) -> None:
        """Wait for all 32 lanes to be at this instruction. It must come before any effect."""

    def later(self, queue: str, body: Callable[..., None], *arguments: Any, signals: Pointer | None = None) -> None:
        """Issue `body(warp, *arguments)`, to run as a routine when it is waited for. `state.h` describes the queues.

        signals: the mbarrier whose waits complete it.
        """

    def commit(self, queue: str) -> None: ...

    def wait(self, queue: str, newest: Value | None = None) -> None:
        """Complete all but so many groups; with None, everything."""

    def complete_next(self, barrier: Pointer) -> Value:
        """Complete the oldest operation that signals an mbarrier, and return whether there was one."""

    def blocked(self, barrier: Pointer, bits: Value) -> None:
        """Note a test of an mbarrier that failed, so that the others run, or a deadlock is reported."""

    def progressed(self) -> None: ...

    def try_again(self) -> None:
        """Let the others run, and then start this instruction anew."""

    def claim_registers(self, count: Value) -> Value:
        """Whether the block has enough for each of its threads to have that many from now on."""

    def count(self, counter: Value) -> None:
        """For coverage: adds the active lanes to a counter."""

    def cluster_barrier(self, step: str) -> None:
        """`arrive` or `wait`."""

    def cancel_cluster(self, into: Value) -> Value:
        """Whether a cluster was left to cancel. The three ids of its first block go to a host address."""

    def tensor_memory(self, rank: Value | None = None) -> TensorMemory:
        """That of another block; or this block's own, which is then made if need be."""

    def fence(self, ordering: str) -> None:
        """`acquire`, `release` or `seq_cst`, between blocks."""

    def polled(self, pointer: Pointer, value: Value) -> None:
        """Note a read that may be waiting for another thread, so that a spin lets the others run."""

    def sleep(self) -> None: ...

    def stack_top(self) -> Value: ...

    def move_stack_top(self, top: Value) -> None: ...

    def meet(self, members: Value, value: Value) -> tuple[Value, Value]:
        """Wait for the lanes in `members` to reach the same form, here or elsewhere.

        Returns the members that have not exited, and the value that each lane brought.
        """

    def took(self, value: Value, source: Value, is_present: Value) -> None:
        """Each lane has a value from the lane `source`, if that one is present. Definitions call `exchange`."""

    def barrier(self, number: Value, threads: Value | None, *, wait: bool) -> None: ...

    def count_at_barrier(self, number: Value, threads: Value | None, truth: Value) -> Value:
        """Wait, and return for how many of the threads it was true."""

    def branch(self, target: Value) -> None: ...

    def branch_indexed(self, table: Value, index: Value) -> None: ...

    def call(self, site: Value, function: Value) -> None: ...

    def finish(self, how: str) -> None:
        """`ret`, `exit` or `trap`."""


def exchange(warp: Warp, members: Value, value: Value, source: Value) -> Value:
    """Meet the lanes in `members`, and give each lane the value that its `source`, from 0 to 31, has brought."""
    members, values = warp.meet(members, value)
    is_present = (members >> source & 1) != 0
    # What a lane that takes no part supplies is undefined. As 0, it does not depend on the tier.
    is_by_host = host.has("avx512f") and values.type.bits == 32 and source.lanes == values.lanes == WARP
    choose = host.chosen_words if is_by_host else gather
    if isinstance(values, Canonical):
        taken: Value = Canonical(select(is_present, choose(values.raw, source), 0), values.type, values.is_flushed)
    else:
        taken = select(is_present, choose(values, source), 0)
    warp.took(taken, source, is_present)
    return taken
