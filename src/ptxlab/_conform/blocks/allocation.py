"""The steps that every `tcgen05` kernel takes, from allocating tensor memory to freeing it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ptxlab._conform.blocks.kernel import BlockKernel, vector, wait_for

_COLUMNS = 128
_AT_ONCE = 4


class TensorAllocation:
    """`%base` is its address, and `%own` that of this warp's lanes. Thread `t` reads and writes lane `t`."""

    def __init__(self, kernel: BlockKernel, blocks: int) -> None:
        self.kernel, self.blocks, self.group = kernel, blocks, f"cta_group::{blocks}"

    def synchronise(self) -> None:
        meet = (
            ["barrier.cluster.arrive.aligned;", "barrier.cluster.wait.aligned;"]
            if self.blocks == 2
            else ["bar.sync 0;"]
        )
        self.kernel.add("tcgen05.fence::before_thread_sync;", *meet, "tcgen05.fence::after_thread_sync;")

    def write(self, column: int, registers: Sequence[str]) -> None:
        for first in range(0, len(registers), _AT_ONCE):
            values = vector(registers[first : first + _AT_ONCE])
            self.kernel.add(f"tcgen05.st.sync.aligned.32x32b.x{_AT_ONCE}.b32 [%own+{column + first}], {values};")
        self.kernel.add("tcgen05.wait::st.sync.aligned;")

    def read(self, name: str, column: int, count: int) -> list[str]:
        registers = self.kernel.registers(name, count)
        for first in range(0, count, _AT_ONCE):
            values = vector(registers[first : first + _AT_ONCE])
            self.kernel.add(f"tcgen05.ld.sync.aligned.32x32b.x{_AT_ONCE}.b32 {values}, [%own+{column + first}];")
        self.kernel.add("tcgen05.wait::ld.sync.aligned;")
        return registers

    def describe(self, descriptor: str) -> str:
        """Makes a descriptor of `wgmma` one of `tcgen05`."""
        self.kernel.add(f"or.b64 {descriptor}, {descriptor}, {1 << 46:#x};")
        return descriptor

    def issue(self, instruction: str) -> None:
        """One thread issues it when all have written their data, and all wait until it is complete."""
        kernel, commit = self.kernel, f"tcgen05.commit.{self.group}.mbarrier::arrive::one.shared::cluster"
        kernel.declare(".shared .align 8 .b64 done;")
        kernel.add("@%is_first mbarrier.init.shared::cta.b64 [done], 1;")
        if self.blocks == 2:
            kernel.declare(".reg .b16 %both;")
            kernel.add("fence.mbarrier_init.release.cluster;", "mov.b16 %both, 3;")
        kernel.add("fence.proxy.async;")
        self.synchronise()
        kernel.add(
            f"rem.u32 %word0, %row, {128 * self.blocks};",
            "setp.ne.u32 %idle, %word0, 0;",
            "@%idle bra ISSUED;",
            instruction,
            f"{commit}.multicast::cluster.b64 [done], %both;" if self.blocks == 2 else f"{commit}.b64 [done];",
            "ISSUED:",
            *wait_for("done"),
            # The lanes leave the loop one by one, and the aligned instructions need them together.
            "bar.warp.sync -1;",
            "tcgen05.fence::after_thread_sync;",
        )


@contextmanager
def allocated(kernel: BlockKernel, blocks: int = 1) -> Iterator[TensorAllocation]:
    memory = TensorAllocation(kernel, blocks)
    kernel.declare(".shared .align 4 .b32 allocation;", ".reg .b32 %base, %own;", ".reg .pred %allocates;")
    if blocks == 2:
        kernel.directives = " .explicitcluster .reqnctapercluster 2, 1, 1"
        memory.synchronise()
    kernel.add(
        "setp.eq.u32 %allocates, %warp, 0;",
        f"@%allocates tcgen05.alloc.{memory.group}.sync.aligned.shared::cta.b32 [allocation], {_COLUMNS};",
        f"@%allocates tcgen05.relinquish_alloc_permit.{memory.group}.sync.aligned;",
    )
    memory.synchronise()
    kernel.add("ld.shared.b32 %base, [allocation];", f"mad.lo.u32 %own, %warp, {32 << 16}, %base;")
    yield memory
    memory.synchronise()
    kernel.add(f"@%allocates tcgen05.dealloc.{memory.group}.sync.aligned.b32 %base, {_COLUMNS};")
