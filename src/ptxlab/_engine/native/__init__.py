"""The scheduler's C library, and the constants and structs of `state.h` as Python sees them."""

import ctypes
import functools
import os
import re
import struct
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ptxlab._errors import SetupError

_FOLDER = Path(__file__).parent
_SCALARS: dict[str, Any] = {
    "u32": ctypes.c_uint32,
    "s32": ctypes.c_int32,
    "u64": ctypes.c_uint64,
    "char": ctypes.c_char,
}
_MEMBER = re.compile(r"(\w+) (\*?)(\w+)(?:\[(\w+)\])?;")
_FUNCTION_POINTER = re.compile(r"\(\*(\w+)\)\(.*?\);", re.DOTALL)
_CALLED_BY_HANDLERS = (
    *("translate", "complain", "polled", "stall", "blocked", "grow_stack", "nanoseconds"),
    *("defer", "wait_for_groups", "wait_for_all", "complete_next", "cancel_cluster", "open_tensor_memory"),
    *("is_ahead_of_warpgroup", "claim_registers"),
)
_FROM_LIBC = (
    "memcpy",
    "memset",
    *(name + size for name in ("fma", "rint", "trunc", "floor", "ceil") for size in ("", "f")),
)
"""What LLVM calls where the processor has no instruction. All are exact, so every libm gives the same bits."""


def read_header(path: Path) -> tuple[dict[str, int], dict[str, Any]]:
    text = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
    text = _FUNCTION_POINTER.sub(r"function *\1;", text)
    constants: dict[str, int] = {}
    for body in re.findall(r"enum \{(.*?)\}", text, re.DOTALL):
        for index, (name, value) in enumerate(re.findall(r"(\w+)(?: = (\w+))?", body)):
            constants[name] = int(value, 0) if value else index
    structs: dict[str, Any] = {}
    for name, body in re.findall(r"struct (\w+) \{(.*?)\}", text, re.DOTALL):
        fields = []
        for type_name, pointer, member, length in _MEMBER.findall(body):
            element = ctypes.c_uint64 if pointer else _SCALARS.get(type_name) or structs[type_name]
            fields.append((member, element * (constants.get(length) or int(length)) if length else element))
        structs[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
    return constants, structs


_constants, _structs = read_header(_FOLDER / "state.h")
C = SimpleNamespace(**_constants, **_structs)
"""Pointers are plain integers here."""


def constant(group: str, name: str) -> int:
    """`constant("space", "shared")` is SPACE_SHARED."""
    return _constants[f"{group}_{name}".upper()]


@functools.cache
def listener_layout() -> Any:
    return read_header(_FOLDER / "events.h")[1]["Listener"]


def packer(layout: Any) -> struct.Struct:
    """Makes the bytes of a struct of scalars faster than ctypes does."""
    return struct.Struct("".join(member._type_ for _, member in layout._fields_))


def open_library(path: Path) -> ctypes.CDLL:
    """`make sanitize` has its own builds, in the folder that the variable names."""
    folder = os.environ.get("PTXLAB_NATIVE_DIR")
    try:
        return ctypes.CDLL(str(Path(folder, path.name) if folder else path))
    except OSError as error:
        raise SetupError(
            f"the scheduler is not built ({error}): install ptxlab with pip, or run `make setup`"
        ) from None


@functools.cache
def library() -> ctypes.CDLL:
    loaded = open_library(_FOLDER / "libscheduler.so")
    loaded.ptxlab_advance.restype = ctypes.c_bool
    loaded.ptxlab_begin.argtypes = (ctypes.c_uint64,) * 3
    return loaded


def address_in(library: ctypes.CDLL, symbol: str) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(library, symbol))


def symbols() -> dict[str, int]:
    """Everything that a handler may call."""
    names = [*(f"ptxlab_{name}" for name in _CALLED_BY_HANDLERS), *_FROM_LIBC]
    libraries = (library(), ctypes.CDLL(None))
    found = ((name, next(getattr(lib, name) for lib in libraries if hasattr(lib, name))) for name in names)
    return {name: ctypes.cast(function, ctypes.c_void_p).value or 0 for name, function in found}
