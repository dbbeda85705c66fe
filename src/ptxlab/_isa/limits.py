"""Sizes that ptxas and every GPU hold a kernel to."""

MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_THREADS = 1024
MAX_PARAMETER_BYTES = 32764
MAX_CONSTANT_BYTES = 65536
DEFAULT_SHARED_BYTES = 48 * 1024
"""A block has more only if its launch opts in, or if its target is an `a` target."""
