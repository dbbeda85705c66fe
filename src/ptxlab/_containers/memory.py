"""Copies an image out of a C caller's memory. The caller gives no length, so the image's headers must."""

import ctypes
import itertools
import struct

from ptxlab._containers import elf, fatbin
from ptxlab._containers.errors import damaged

_WRAPPER_MAGIC = b"\xb1\x43\x62\x46"
_WRAPPER = struct.Struct("<4xIQQ")
"""`__fatBinC_Wrapper_t`: its version, its fatbin, and in version 2 the fatbins which that one was linked from."""
_POINTER = struct.Struct("<Q")
_LARGEST_IMAGE = (1 << 31) - 1


def read_image(address: int) -> bytes:
    # No magic number has a NUL, so this reads past the end of nothing, however short a text is.
    start = ctypes.string_at(_not_null(address))
    if start.startswith(_WRAPPER_MAGIC):
        return _unwrap(address)
    if start.startswith(fatbin.MAGIC):
        return _read_fatbin(address)
    if start.startswith(elf.MAGIC):
        return _read(address, elf.size(lambda offset, size: memoryview(_read(address, size, offset))))
    return start


def _unwrap(address: int) -> bytes:
    version, data, inputs_at = _WRAPPER.unpack(_read(address, _WRAPPER.size))
    if version == 2 and inputs_at:
        # The inputs come first: their PTX has its `.loc` lines and suits later GPUs, unlike that in the linked cubin.
        pointers = (_POINTER.unpack(_read(at, _POINTER.size))[0] for at in itertools.count(inputs_at, _POINTER.size))
        inputs = b"".join(map(_read_fatbin, itertools.takewhile(bool, pointers)))
        if inputs and not any(map(fatbin.lacks_ptx, fatbin.split(memoryview(inputs)))):
            return inputs
    return _read_fatbin(data)


def _read_fatbin(address: int) -> bytes:
    magic, header_size, size = fatbin.HEADER.unpack(_read(_not_null(address), fatbin.HEADER.size))
    if magic != fatbin.MAGIC:
        raise damaged("its wrapper does not point to a fatbin")
    return _read(address, header_size + size)


def _read(address: int, size: int, offset: int = 0) -> bytes:
    if offset + size > _LARGEST_IMAGE:
        raise damaged(f"its header claims {offset + size:,} bytes")
    return ctypes.string_at(address + offset, size)


def _not_null(address: int) -> int:
    if not address:
        raise damaged("its address is null")
    return address
