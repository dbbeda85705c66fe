"""The tools' C library, and the constants and structs of `layouts.h` as Python sees them."""

import ctypes
import functools
from pathlib import Path
from types import SimpleNamespace

from ptxlab._engine.native import open_library, read_header

_constants, _structs = read_header(Path(__file__).with_name("layouts.h"))
W = SimpleNamespace(**_constants, **_structs)


@functools.cache
def library() -> ctypes.CDLL:
    return open_library(Path(__file__).with_name("libtools.so"))
