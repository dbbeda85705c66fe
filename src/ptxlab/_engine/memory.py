"""The memory of a loaded module: its global variables, made when first needed, its constants, and the heap."""

import ctypes
import mmap
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from ptxlab._engine import native
from ptxlab._engine.handlers.warp import window
from ptxlab._engine.native import C
from ptxlab._errors import UnsupportedError, ValidationError
from ptxlab._isa import limits
from ptxlab._isa.symbols import alignment, element_bytes, round_up, size_of
from ptxlab._ptx import declarations
from ptxlab._ptx.module import Function
from ptxlab._ptx.syntax import Variable
from ptxlab._validate.initialisers import Link
from ptxlab._validate.module import JudgedModule

DEFAULT_HEAP_BYTES = 8 << 20
LARGEST_HEAP_BYTES = 512 << 20
_GUARD = 256
"""Unowned bytes on both sides of a variable, so that an overrun cannot land in its neighbour."""
_LAZILY_ZEROED = 1 << 20


class Allocation(NamedTuple):
    start: int
    size: int
    is_writable: bool
    name: str
    is_freed: bool = False


class Grants(NamedTuple):
    """What a driver lets a kernel use besides its module's memory."""

    table: bytes
    """Of `C.Allocation`, sorted."""
    peers: int
    near: Callable[[int], list[Allocation]]
    """The allocations, live or freed, that best explain a fault at an address."""
    host_memory: bool
    """Whether a parameter may point to the program's own memory, which then opens all that the process has mapped."""


class Buffer:
    """Zeroed memory, aligned as a GPU's is."""

    def __init__(self, size: int, align: int = 1) -> None:
        align = max(align, _GUARD)
        total = size + align + 2 * _GUARD
        storage = mmap.mmap(-1, total, mmap.MAP_PRIVATE) if total > _LAZILY_ZEROED else bytearray(total)
        base = ctypes.addressof(ctypes.c_char.from_buffer(storage))
        self.address = round_up(base + _GUARD, align)
        self.bytes = memoryview(storage)[self.address - base :][:size]


class Heap:
    def __init__(self, capacity: int) -> None:
        self._state = C.Heap(capacity)
        self.address = ctypes.addressof(self._state)
        # At exit a daemon thread may still be running a kernel.
        weakref.finalize(self, native.library().ptxlab_close_heap, ctypes.byref(self._state)).atexit = False

    def resize(self, capacity: int) -> bool:
        """Possible until a kernel has used it."""
        if not self._state.granules:
            self._state.capacity = capacity
        return bool(self._state.capacity == capacity)


class ModuleMemory:
    def __init__(self, module: JudgedModule) -> None:
        self.module = module
        self.allocations: list[Allocation] = []
        self.table = (C.Allocation * 0)()
        """The allocations, sorted. It is replaced and never changed, since a launch may be reading it."""
        self.constants: Buffer | None = None
        self.constant_bytes = 0
        self._places: dict[Variable, tuple[int, memoryview]] = {}
        self._initialised: set[Variable] = set()

    @cached_property
    def function_indices(self) -> dict[Function, int]:
        return {function: index for index, function in enumerate(dict.fromkeys(self.module.functions.values()))}

    def function_address(self, function: Function) -> int:
        # One that is declared only inside another is new here.
        index = self.function_indices.setdefault(function, len(self.function_indices))
        return int(C.FUNCTION_BASE + C.FUNCTION_STEP * index)

    def place(self, variable: Variable) -> tuple[int, memoryview]:
        """A variable's address in its own space, and its bytes. Those that it points to are made too."""
        pending = [variable]
        while pending:
            if (each := pending.pop()) not in self._initialised:
                try:
                    pending += self._initialise(each)
                except BaseException:
                    self._initialised.discard(variable)
                    raise
                self._initialised.add(each)
        return self._places[variable]

    def placed(self) -> dict[Variable, tuple[int, memoryview]]:
        """The variables that have been needed so far."""
        return dict(self._places)

    def share(self, variable: Variable, address: int, memory: memoryview) -> None:
        """Put a variable where another module has it already."""
        self._places[variable] = address, memory
        self._initialised.add(variable)

    def publish(self) -> None:
        """Make the variables so far known to launches."""
        if len(self.table) != len(self.allocations):
            self.table = (C.Allocation * len(self.allocations))(*sorted(each[:3] for each in self.allocations))

    def _allocate(self, variable: Variable) -> tuple[int, memoryview]:
        source = self.module.source
        if variable.external:
            message = f"'{variable.name}' is defined in another module, and linking is not supported"
            raise source.error(UnsupportedError, message, variable.line)
        if variable.space == "const" and self.constants is None:
            self.constants = Buffer(limits.MAX_CONSTANT_BYTES)
        if variable not in self._places:
            size = size_of(variable, source)
            if variable.space == "global":
                try:
                    buffer = Buffer(size, alignment(variable))
                except (OSError, MemoryError):
                    message = f"the host has no memory for the {size:,} bytes of '{variable.name}'"
                    raise source.error(UnsupportedError, message, variable.line) from None
                self._places[variable] = buffer.address, buffer.bytes
                self.allocations.append(Allocation(buffer.address, size, True, f"variable '{variable.name}'"))
            else:
                assert self.constants is not None
                start = round_up(self.constant_bytes, alignment(variable))
                if start + size > limits.MAX_CONSTANT_BYTES:
                    message = f"the module's constants need more than the {limits.MAX_CONSTANT_BYTES:,} bytes a GPU has"
                    raise source.error(ValidationError, message, variable.line)
                self.constant_bytes = start + size
                self._places[variable] = start, self.constants.bytes[start : start + size]
        return self._places[variable]

    def _initialise(self, variable: Variable) -> list[Variable]:
        """Returns the variables whose addresses it holds."""
        _, memory = self._allocate(variable)
        size, referenced = element_bytes(variable) // variable.vector, list[Variable]()
        mask = (1 << 8 * size) - 1
        for offset, row in self.module.initial_values(variable):
            numbers = [(value if isinstance(value, int) else self._address(value, referenced)) & mask for value in row]
            data = bytes(numbers) if size == 1 else b"".join(number.to_bytes(size, "little") for number in numbers)
            memory[offset : offset + len(data)] = data
        return referenced

    def _address(self, link: Link, referenced: list[Variable]) -> int:
        target, reference = link
        if isinstance(target, Function):
            address = self.function_address(target)
        else:
            address = self._allocate(target)[0] + (window(target.space) if reference.generic else 0)
            referenced.append(target)
        address += reference.offset
        return declarations.extract(address, reference.mask) if reference.mask else address
