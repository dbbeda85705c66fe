"""For the race check: when PyTorch's own allocators would have handed memory out again."""

import collections
import weakref
from dataclasses import dataclass
from typing import Any

from ptxlab._device.contexts import CudaContext
from ptxlab._device.memory import SPACE, MemoryBlock
from ptxlab._device.operations import Action, NodeType, Patch
from ptxlab._device.streams import Stream

_LARGEST_SMALL, _UNIT, _REMEMBERED = 1 << 20, 512, 64
_freed: dict[Stream, collections.deque["_Reuse"]] = collections.defaultdict(collections.deque)
_pinned: set[int] = set()


@dataclass(eq=False)
class _Reuse(Action):
    type = NodeType.KERNEL
    advice = "The tensor had been freed, so that wait must come before the free, unless `record_stream` is called on it"
    block: MemoryBlock

    @property
    def title(self) -> str:
        return "the next tensor to get its memory"

    def run(self, context: CudaContext) -> None:
        """Here no memory is used twice."""

    def accesses(self) -> Any:
        yield Patch(self.block.start, self.block.size, is_written=True)
        self.forget()

    def forget(self) -> None:
        assert SPACE.observer
        SPACE.observer.released(self.block)


def note_free(block: MemoryBlock, stream: Stream) -> None:
    """The caching allocator gives it to a later tensor of the same stream, and waits for nothing."""
    _freed[stream].append(_Reuse(block))
    if len(_freed[stream]) > _REMEMBERED:
        _freed[stream].popleft().forget()


def note_allocation(size: int, stream: Stream) -> None:
    """Any that is large enough may be the one."""
    for each in list(_freed[stream]):
        room = each.block.size + -each.block.size % _UNIT
        if room >= size and (room <= _LARGEST_SMALL) == (size <= _LARGEST_SMALL):
            _freed[stream].remove(each)
            stream.submit(each)


def note_copy(tensor: Any) -> None:
    """Pinned memory is used again only when the copies that used it are over, which ours do not tell PyTorch."""
    storage = tensor.untyped_storage()
    start, size = storage.data_ptr(), storage.nbytes()

    def forget() -> None:
        _pinned.discard(start)
        assert SPACE.observer
        SPACE.observer.forget(start, size)

    if start not in _pinned and SPACE.find(start):
        _pinned.add(start)
        weakref.finalize(storage, forget).atexit = False
