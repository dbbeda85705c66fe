"""Sizes that ptxas and every GPU hold a kernel to."""

MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
REGISTERS = 65536
"""Of a multiprocessor."""
MAX_THREADS = 1024
MAX_PARAMETER_BYTES = 32764
MAX_CONSTANT_BYTES = 65536
DEFAULT_SHARED_BYTES = 48 * 1024
"""A block has more only if its launch opts in, or if its target is an `a` target."""
_SHARED_KIB = {0: 48, 70: 96, 75: 64, 80: 163, 86: 99, 87: 163, 88: 99, 90: 227, 120: 99}


def most_shared_bytes(sm: int) -> int:
    """That one block can opt in to. An architecture that is not listed is like the nearest older one."""
    return 1024 * _SHARED_KIB[max(each for each in _SHARED_KIB if each <= sm)]
