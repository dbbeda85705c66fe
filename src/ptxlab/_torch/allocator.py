"""Gives each storage an allocation of exactly its size, where PyTorch's caching allocator would hide overruns."""

import ctypes
import functools
import os
import struct
import sys
import threading
import weakref
from typing import Any

import torch

from ptxlab._device.contexts import primary
from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.graphs import Free, HeldObject
from ptxlab._device.handles import OPEN
from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind
from ptxlab._device.operations import Operation
from ptxlab._device.status import Failure
from ptxlab._device.streams import CAPTURES, Stream, default_stream
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import entry, threads
from ptxlab._torch import reuse, statistics

_LIBRARIES = os.path.dirname(torch.__file__) + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep
_ALLOCATION, _TWO_WORDS = struct.Struct("Qi4xQ"), struct.Struct("2Q")
_FRAMES_OF_AN_OPERATOR = 7
_by_address: dict[int, "TensorBlock"] = {}


@functools.cache
def _is_in_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


class _Handover(threading.local):
    """Between the Python that asks for a tensor, and the allocation that PyTorch then asks for."""

    result: Any = None
    """A CPU tensor whose memory becomes the next allocation's."""
    failure: str = ""


handover = _Handover()


class _LateFree(Free):
    def accesses(self) -> Any:
        """PyTorch waits for the streams that it has been told of, but only as far as they had come."""
        assert SPACE.observer
        SPACE.observer.released(self.block)
        return ()


class TensorBlock(MemoryBlock):
    is_collected = True
    described_as: tuple[Any, Any] | None = None
    """The dtype and the shape of the tensor that it was made for."""

    def __init__(self, size: int, device: CudaDevice, stream: int, own_frames: int) -> None:
        """own_frames: how many of its callers are known to be ours. Looking at each would take long."""
        super().__init__(MemoryKind.DEVICE, size, device, name="tensor")
        self.stream, self.streams = stream, {stream}
        """Whose work it must outlive."""
        self.users = 1
        """Its storage, and the graph that was being captured when it was made."""
        frame: Any = sys._getframe(own_frames)
        while frame and _is_in_library(frame.f_code.co_filename):
            frame = frame.f_back
        self._made_at = (frame.f_code.co_filename, frame.f_lineno) if frame else None

    def label(self) -> str:
        what = "a tensor's storage"
        if self.described_as:
            dtype, shape = self.described_as
            what = f"the {str(dtype).removeprefix('torch.')}{list(shape)} tensor"
        return "{} made at {}:{}".format(what, *self._made_at) if self._made_at else f"{what} made in a backward pass"

    def let_go(self) -> None:
        self.users -= 1
        if self.users:
            return
        if TIMELINE.is_race_checked and len(self.streams) == 1 and not self._unfinished_work():
            SPACE.release(self, keeps_history=True)
            reuse.note_free(self, find_stream(self.device, self.stream))
        elif TIMELINE.pending and (after := self._unfinished_work()):
            self.count_as(is_used=False)
            TIMELINE.advance(TIMELINE.add(_LateFree(self), primary(self.device), None, after))
        else:
            SPACE.release(self)

    def _unfinished_work(self) -> list[Operation]:
        streams = (find_stream(self.device, word) for word in self.streams if not word or word in OPEN)
        return [each.last for each in streams if each.last and not each.last.is_done]


def find_stream(device: CudaDevice, word: int) -> Stream:
    """Whatever its context's error."""
    found = OPEN.get(word)
    return found if isinstance(found, Stream) else default_stream(threads.hold_for_runtime(primary(device)))


def describe(tensor: Any) -> Any:
    """A tensor that has just been given memory. Returns it, unless there was none."""
    if block := _by_address.get(tensor.data_ptr()):
        block.described_as = tensor.dtype, tensor.shape
    elif handover.failure:
        failure, handover.failure = handover.failure, ""
        raise torch.OutOfMemoryError(failure)
    return tensor


def note_use(tensor: Any, address: int) -> TensorBlock | None:
    """The block that starts there. If no tensor has described it yet, one that fills it does."""
    block = _by_address.get(address)
    if block and not block.described_as and tensor.nbytes == block.size:
        describe(tensor)
    return block


def keep_for(owner: object, tensor: Any) -> None:
    """Its memory then lasts as long as the owner too."""
    if block := _by_address.get(tensor.untyped_storage().data_ptr()):
        block.users += 1
        weakref.finalize(owner, SPACE.postponed.append, block.let_go)


def _allocate(call: bytes) -> int:
    """It returns no address if it fails, and has no way to say why."""
    size, ordinal, word = _ALLOCATION.unpack_from(call)
    if not size:
        return 0
    device, result, handover.result = DEVICES[ordinal], handover.result, None
    block = TensorBlock(size, device, word, 1 if result is None else _FRAMES_OF_AN_OPERATOR)
    if result is not None:
        block.storage, block.host = result, result.data_ptr()
    with LOCK:
        SPACE.do_postponed()
        try:
            SPACE.allocate(block)
        except Failure:
            free, total = device.memory_bytes - device.used_bytes, device.memory_bytes
            handover.failure = (
                f"CUDA out of memory. Tried to allocate {size:,} bytes. GPU {ordinal} has {free:,} free of {total:,}."
            )
            return 0
        if CAPTURES and (capture := find_stream(device, word).capture):
            block.users += 1
            capture.graph.holds[HeldObject(block.let_go)] += 1
        if TIMELINE.is_race_checked and not CAPTURES:
            reuse.note_allocation(size, find_stream(device, word))
    _by_address[block.start] = block
    statistics.count(ordinal, size)
    return block.start


def _free(call: bytes) -> int:
    """A collection of garbage can call this at any point, also in the middle of an allocation."""
    address, _ = _TWO_WORDS.unpack_from(call)
    if block := _by_address.pop(address, None):
        SPACE.postponed.append(block.let_go)
        statistics.count(block.device.ordinal, -block.size)
    return 0


def _record_stream(call: bytes) -> int:
    address, word = _TWO_WORDS.unpack_from(call)
    if block := _by_address.get(address):
        block.streams.add(word)
    return 0


def functions() -> list[int]:
    """As PyTorch calls them: through the runtime that the process has loaded."""
    runtime = ctypes.CDLL(f"libcudart.so.{str(torch.version.cuda).partition('.')[0]}")
    named = {"ptxlab_allocate_tensor": _allocate, "ptxlab_free_tensor": _free, "ptxlab_record_tensor": _record_stream}
    entry.DIRECT.update(named)
    return [ctypes.cast(runtime[name], ctypes.c_void_p).value or 0 for name in named]
