"""The C library that keeps the history of operations' accesses, and its `layouts.h` as Python sees it."""

import ctypes
import functools
from pathlib import Path
from types import SimpleNamespace

from ptxlab._engine.native import read_header

PATH = Path(__file__).with_name("libhistory.so")
_constants, _structs = read_header(Path(__file__).with_name("layouts.h"))
H = SimpleNamespace(**_constants, **_structs)


@functools.cache
def library() -> ctypes.CDLL:
    """Under `exec` the process has it already."""
    loaded, word, pointer = ctypes.CDLL(str(PATH)), ctypes.c_uint64, ctypes.c_void_p
    for name, parameters in {
        "enter_touches": (pointer, pointer, word),
        "enter_pattern": (pointer, pointer),
        "forget": (word, word),
        "guard": (pointer,),
        "add_host_memory": (word, word),
        "remove_host_memory": (word,),
        "host_knows": (pointer, word),
        "at_work": (ctypes.c_int,),
    }.items():
        function = getattr(loaded, f"ptxlab_{name}")
        function.argtypes, function.restype = parameters, ctypes.c_bool
    return loaded
