"""Contexts, and which one is current."""

import functools
from typing import TYPE_CHECKING

from ptxlab._driver import journal
from ptxlab._driver.core import threads
from ptxlab._driver.core.devices import DEVICES, Device
from ptxlab._driver.core.handles import Handle
from ptxlab._driver.core.memory import SPACE
from ptxlab._driver.status import Failure, Status, require
from ptxlab._engine.memory import DEFAULT_HEAP_BYTES, Heap

if TYPE_CHECKING:
    from ptxlab._driver.core.streams import Stream

HEAP_LIMIT, LAST_CACHE_CONFIG, LAST_BANK_CONFIG = 2, 3, 2
# Stack, printf buffer, heap, the two of dynamic parallelism, L2 fetch and persisting L2. Only the heap's has effect.
_DEFAULT_LIMITS = (1024, 1 << 20, DEFAULT_HEAP_BYTES, 2, 2048, 64, 0)


class Context(Handle):
    invalid = Status.INVALID_CONTEXT

    def __init__(self, device: Device, flags: int = 0) -> None:
        super().__init__()
        self.device, self.flags = device, flags
        self.references = 0
        """Of a primary context, which sleeps while it has none. Any other has one until it is destroyed."""
        self.is_held_by_runtime = False
        self.owned: set[Handle] = set()
        self.busy: set[Stream] = set()
        self._clear()

    def _clear(self) -> None:
        self._error, self._failed_test, self.has_told_error = Status.SUCCESS, "", False
        self.peers: set[Context] = set()
        self.limits = list(_DEFAULT_LIMITS)
        self.cache_config, self.bank_config = 0, 1
        self.default_streams: dict[threads.Thread | None, Stream] = {}
        self.heap: Heap | None = None

    @property
    def is_primary(self) -> bool:
        return self is primary(self.device)

    @property
    def error(self) -> Status:
        """Sticky: once a kernel has faulted, everything in the context fails with it.

        But only until pytest begins another test. We see overruns that a GPU does not, and one must not fail them all.
        """
        if self._error and self._failed_test != journal.current_test():
            self._error, self.has_told_error = Status.SUCCESS, False
        return self._error

    def fail(self, error: Status) -> None:
        if not self.error:
            self._error, self._failed_test = error, journal.current_test()

    def check(self) -> None:
        if self.error:
            self.has_told_error = True
            raise Failure(self.error)

    def open_heap(self) -> Heap:
        self.heap = self.heap or Heap(self.limits[HEAP_LIMIT])
        return self.heap

    def wait(self) -> None:
        pending = [stream.last for stream in self.busy if stream.last]
        threads.CHANGED.wait_for(lambda: all(work.is_done for work in pending))

    def reset(self) -> None:
        self.wait()
        for handle in list(self.owned):
            handle.close()
        SPACE.release_all(self)
        self._clear()


@functools.cache
def primary(device: Device) -> Context:
    return Context(device)


def hold_for_runtime(context: Context) -> Context:
    if not context.is_held_by_runtime or not context.references:
        context.is_held_by_runtime = True
        context.references += 1
    return context


def make_current(context: Context | None) -> None:
    threads.local.thread.contexts[-1:] = [context] if context else []


def bound() -> Context:
    """The current context, whatever its error. The runtime falls back on the first device's."""
    thread = threads.local.thread
    if not thread.contexts:
        require(thread.site.is_runtime, Status.INVALID_CONTEXT)
        thread.contexts.append(hold_for_runtime(primary(DEVICES[0])))
    context = thread.contexts[-1]
    if not context.references:
        require(thread.site.is_runtime and context.is_primary, Status.CONTEXT_IS_DESTROYED)
        hold_for_runtime(context)
    return context


def current() -> Context:
    context = bound()
    context.check()
    return context


def any_context(device: Device | None = None) -> Context:
    """For a call that needs none to be current."""
    stack = threads.local.thread.contexts
    if stack and stack[-1].references and device in (None, stack[-1].device):
        return stack[-1]
    return primary(device or DEVICES[0])


def current_device() -> Device:
    """Without waking a context."""
    contexts = threads.local.thread.contexts
    return contexts[-1].device if contexts else DEVICES[0]
