"""Memory and events that processes share. Memory moves into a file, which the others open through /proc."""

import ctypes
import os
import struct

from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind, map_pages
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.streams import Event
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver.abi import U32, Word, export, write_bytes
from ptxlab._driver.calls.events import INTERPROCESS, NO_TIMING
from ptxlab._driver.threads import current
from ptxlab._engine import native

_HANDLE = struct.Struct("8s4Q24x")
"""A mark, a process, its descriptor, and the file's inode and size."""
_MARK, _EVENT_MARK = b"ptxlab\0\0", b"ptxlab\0e"


@export("cuIpcGetMemHandle cudaIpcGetMemHandle")
def share(result: int, address: int) -> None:
    TIMELINE.wait_for_context(current())
    block = SPACE.find(address)
    if not block or block.kind is not MemoryKind.DEVICE or block.pool or block.is_imported:
        raise Failure(Status.INVALID_VALUE)
    native.library().ptxlab_share_memory()
    if not block.is_exported:
        file = open(os.memfd_create("ptxlab"), "r+b", buffering=0)  # noqa: SIM115 - it lasts as long as the storage
        file.truncate(block.size)
        pages, host = map_pages(block.size, file.fileno())
        SPACE.export(block, (pages, file), host)
        block.notes["shared"] = _HANDLE.pack(
            _MARK, os.getpid(), file.fileno(), os.fstat(file.fileno()).st_ino, block.size
        )
    write_bytes(result, block.notes["shared"])


@export("cuIpcOpenMemHandle cudaIpcOpenMemHandle")
def open_shared(result: Word, handle: int, flags: U32) -> None:
    context = current()
    mark, process, descriptor, inode, size = _HANDLE.unpack(ctypes.string_at(handle, _HANDLE.size))
    native.library().ptxlab_share_memory()
    require(mark == _MARK and flags <= 1)
    require(process != os.getpid(), Status.INVALID_CONTEXT, "a process cannot open its own handle")
    block = next((each for each in SPACE.live if each.notes.get("inode") == inode), None)
    if not block:
        block = MemoryBlock(MemoryKind.DEVICE, size, context.device, context)
        block.notes, block.is_imported = {"inode": inode, "opened": 0}, True
        path = f"/proc/{process}/fd/{descriptor}"
        try:
            require(os.stat(path).st_ino == inode, Status.INVALID_HANDLE, "the shared memory has been freed")
            with open(path, "r+b", buffering=0) as file:
                block.storage, block.host = map_pages(size, file.fileno())
        except OSError as error:
            raise Failure(Status.INVALID_HANDLE, f"the memory of process {process} cannot be opened: {error}") from None
        SPACE.allocate(block)
    block.notes["opened"] += 1
    result.value = block.start


@export("cuIpcCloseMemHandle cudaIpcCloseMemHandle")
def close_shared(address: int) -> None:
    TIMELINE.wait_for_context(current())
    block = SPACE.to_free(address, MemoryKind.DEVICE)
    require(block.is_imported)
    block.notes["opened"] -= 1
    if not block.notes["opened"]:
        SPACE.release(block)


@export("cuIpcGetEventHandle cudaIpcGetEventHandle")
def share_event(result: int, event: Event) -> None:
    require(event.flags & INTERPROCESS, note="the event was made without the flag for sharing between processes")
    TIMELINE.wait(event.context, event.latest())
    event.is_shared = True
    write_bytes(result, _HANDLE.pack(_EVENT_MARK, os.getpid(), 0, 0, 0))


@export("cuIpcOpenEventHandle cudaIpcOpenEventHandle")
def open_event(result: Word, handle: int) -> None:
    mark, process, *_ = _HANDLE.unpack(ctypes.string_at(handle, _HANDLE.size))
    require(mark == _EVENT_MARK)
    require(process != os.getpid(), Status.INVALID_CONTEXT, "a process cannot open its own handle")
    event = Event(current(), INTERPROCESS | NO_TIMING)
    event.is_shared, result.value = True, event.handle
