"""A context: one user of a device, with the objects that it has made and the error that ends it."""

import functools
from typing import Any

from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.handles import OPEN, Handle
from ptxlab._device.status import Failure, Status
from ptxlab._engine.memory import DEFAULT_HEAP_BYTES, Heap

STACK_LIMIT, PRINTF_LIMIT, HEAP_LIMIT, SYNC_DEPTH_LIMIT, FETCH_LIMIT, PERSISTING_LIMIT = 0, 1, 2, 3, 5, 6
LAST_CACHE_CONFIG, LAST_BANK_CONFIG = 3, 2
# Stack, printf buffer, heap, two of dynamic parallelism, L2 fetch and persisting L2. Stack and heap have effect.
_DEFAULT_LIMITS = (1024, 1 << 20, DEFAULT_HEAP_BYTES, 2, 2048, 64, 0)


class CudaContext(Handle):
    invalid = Status.INVALID_CONTEXT

    def __init__(self, device: CudaDevice, flags: int = 0) -> None:
        super().__init__()
        self.device, self.flags = device, flags
        self.references = 0
        """Of a primary context, which sleeps while it has none. Any other has one until it is destroyed."""
        self.is_held_by_runtime = False
        self.clear()

    def clear(self) -> None:
        for handle in list(self.owned):
            handle.close()
        self.error = Status.SUCCESS
        """Sticky: once a kernel has faulted, everything in the context fails with it."""
        self.has_told_error = self.has_printed = False
        self.peers: set[CudaContext] = set()
        self.limits = list(_DEFAULT_LIMITS)
        self.cache_config, self.bank_config = 0, 1
        self.default_streams: dict[object, Any] = {}
        """The legacy stream under None, and each thread's own."""
        self.heap: Heap | None = None

    @property
    def reachable(self) -> int:
        """The bits of the devices whose memory it may use."""
        if not self.peers:
            return self.device.bit | self.device.granted_bit
        return sum({each.device.bit for each in (self, *self.peers)}) | self.device.granted_bit

    @property
    def is_primary(self) -> bool:
        return self is primary(self.device)

    def fail(self, error: Status) -> None:
        self.error = self.error or error

    def check(self) -> None:
        if self.error:
            self.has_told_error = True
            raise Failure(self.error)

    def open_heap(self) -> Heap:
        self.heap = self.heap or Heap(self.limits[HEAP_LIMIT])
        return self.heap


@functools.cache
def primary(device: CudaDevice) -> CudaContext:
    return CudaContext(device)


def every() -> list[CudaContext]:
    return [*map(primary, DEVICES), *(each for each in OPEN.values() if isinstance(each, CudaContext))]


def forget_errors() -> None:
    """Between tests. We see overruns that a GPU does not, and one must not fail all the tests that follow."""
    for context in every():
        context.error, context.has_told_error = Status.SUCCESS, False
