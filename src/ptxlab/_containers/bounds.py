"""Reads that stay inside an image."""

import struct
from typing import Any

from ptxlab._containers.errors import damaged


def part(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    if offset + size > len(data):
        raise damaged(f"it ends before {what} does")
    return data[offset : offset + size]


def fields(layout: struct.Struct, data: memoryview, offset: int, what: str) -> tuple[Any, ...]:
    return layout.unpack(part(data, offset, layout.size, what))
