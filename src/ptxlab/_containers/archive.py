"""Static libraries, in the format of `ar`."""

import struct
from collections.abc import Iterator

from ptxlab._containers.bounds import fields, part
from ptxlab._containers.errors import damaged

MAGIC = b"!<arch>\n"

_MEMBER = struct.Struct("16s32x10s2s")
_INDEXES = (b"/", b"//", b"/SYM64/")


def members(data: memoryview) -> Iterator[memoryview]:
    offset = len(MAGIC)
    while offset < len(data):
        name, digits, end = fields(_MEMBER, data, offset, "a library member's header")
        if end != b"`\n" or not digits.strip().isdigit():
            raise damaged("a library member's header is malformed")
        member = part(data, offset + _MEMBER.size, int(digits), "a library member")
        if name.strip() not in _INDEXES:
            yield member
        offset += _MEMBER.size + len(member) + len(member) % 2
