"""The threads of a launch that has stopped: where each is, and what its names stand for."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

from ptxlab import _reading
from ptxlab._engine.handlers.warp import window
from ptxlab._engine.native import C
from ptxlab._isa.symbols import Placed, alignment, size_of
from ptxlab._tools.debugging import dwarf
from ptxlab._tools.debugging.code import DebuggedCode
from ptxlab._tools.debugging.dwarf import ByteReader, DebugEntry
from ptxlab._tools.debugging.values import (
    BOOL,
    DOUBLE,
    FLOAT,
    NAMED_TYPES,
    CType,
    CValue,
    DebugError,
    type_of,
    vector_of,
)

_UNSIGNED = {8: "unsigned char", 16: "unsigned short", 32: "unsigned int", 64: "unsigned long"}
_DIM3 = vector_of("uint", 3)._replace(name="dim3")
_ADDRESS, _DEREFERENCE, _CONSTANT, _SIGNED, _SWAP, _IN_SPACE, _PLUS = 3, 6, 0x10, 0x11, 0x16, 0x18, 0x23
_LITERALS, _REGISTER, _FROM_REGISTER, _PIECE, _BIT_PIECE, _IS_VALUE = range(0x30, 0x50), 0x90, 0x92, 0x93, 0x9D, 0x9F
_NAMED = dwarf.VARIABLE, dwarf.PARAMETER


class Activation(NamedTuple):
    site: int
    frame: int
    """The address of its `struct Frame`."""


class DebuggedThread:
    def __init__(self, code: DebuggedCode, warp: int, lane: int, running: tuple[int, int] | None) -> None:
        """running: the site and the lanes that the warp is about to run, if it is the one that has stopped."""
        self.code, self.warp, self.lane = code, C.Warp.from_address(warp), lane
        self.block = C.Block.from_address(self.warp.block)
        self.launch, self._running = C.Launch.from_address(self.block.launch), running

    @property
    def index(self) -> tuple[int, ...]:
        return tuple(self.warp.tid[self.lane :: C.LANES])

    @property
    def is_running(self) -> bool:
        return bool(self._running and self._running[1] >> self.lane & 1)

    def __str__(self) -> str:
        return f"block {tuple(self.block.ctaid)}, thread {self.index}"

    def paths(self) -> Iterator[tuple[int, Activation, str]]:
        """Those of its warp: the lanes, where they are, and what they wait for."""
        if self._running and self._running[1]:
            yield self._running[1], Activation(self._running[0], self.warp.frame), ""
        for path in self.warp.path[: self.warp.paths]:
            wait = f"barrier {path.key}" if path.ask < C.ASK_MEET else "other lanes"
            wait = "the cluster's barrier" if path.ask == C.ASK_CLUSTER_WAIT else wait
            yield (
                path.lanes,
                Activation(self.code.site_at(path.parked_at or path.pc), path.frame),
                wait * bool(path.parked_at),
            )

    def stack(self) -> list[Activation]:
        """Innermost first."""
        found = [place for lanes, place, _ in self.paths() if lanes >> self.lane & 1][:1]
        if not found:
            raise DebugError(f"{self} has exited")
        while (frame := C.Frame.from_address(found[-1].frame)).depth:
            found.append(Activation(self.code.site_at(frame.resume - 8), frame.caller))
        return found

    def place(self) -> str:
        """The innermost in the user's own source."""
        places = [self.code.place(each.site) for each in self.stack()]
        return next((each for each in places if not each.startswith("PTX line")), places[0])

    def host_address(self, address: int, size: int) -> int:
        """Of a generic one."""
        space, offset = (address >> 32) - C.WINDOW_TAG, address & 0xFFFF_FFFF
        if space == C.SPACE_LOCAL:
            regions = [(0, self.warp.stack_top[self.lane], self.warp.local + self.lane * self.warp.local_stride)]
        elif 0 < space < C.SPACE_GENERIC:
            own = self.block.spaces[space]
            regions = [(own.start, own.size, own.delta), (0, own.size, own.start + own.delta)]
        else:
            offset, regions = address, allocations_of(self.launch)
        for start, extent, delta in regions:
            if start <= offset and offset + size <= start + extent:
                return int((offset + delta) % (1 << 64))
        raise DebugError(f"the {size:,} bytes at {address:#x} are not memory that this thread has")


def allocations_of(launch: Any) -> list[tuple[int, int, int]]:
    tables = (launch.arguments, launch.argument_count), (launch.globals, launch.global_count)
    return [
        (each.start, each.size, each.delta)
        for address, count in (*tables, (launch.granted, launch.granted_count))
        for each in ((C.Allocation * count).from_address(address) if count else ())
    ]


class SiteScope:
    """The names at one instruction."""

    def __init__(self, code: DebuggedCode, site: int) -> None:
        self._code, (_, self._function, self._position, *_) = code, code.sites[site]

    def _holds(self, low: int, high: int) -> bool:
        labels, symbol = self._function.usage.labels, self._code.information.symbol
        return labels.get(symbol(low)[0], 1 << 32) <= self._position < labels.get(symbol(high)[0], 0)

    def variables(self) -> dict[str, DebugEntry]:
        """Those in scope. An inner one hides an outer."""
        found: dict[str, DebugEntry] = {}
        scopes = self._code.information.top
        while scopes := [
            each for each in scopes if dwarf.HIGH in each.own and self._holds(each.own[dwarf.LOW], each.own[dwarf.HIGH])
        ]:
            scopes = [child for each in scopes for child in each.children]
            named = (each for each in scopes if each.tag in _NAMED and each.get(dwarf.NAME))
            found |= {each.get(dwarf.NAME): each for each in named}
        return found

    def _global(self, name: str) -> DebugEntry | None:
        top = self._code.information.top
        return next((each for each in top if each.tag == dwarf.VARIABLE and each.get(dwarf.NAME) == name), None)

    def registers(self) -> dict[str, tuple[int, CType]]:
        return self._code.registers_of(self._function)

    def location(self, variable: DebugEntry) -> bytes:
        location = variable.get(dwarf.LOCATION, b"")
        if isinstance(location, int):
            choices = self._code.information.locations(location)
            return next((where for low, high, where in choices if self._holds(low, high)), b"")
        return bytes(location)


def _register_name(reader: ByteReader) -> str:
    """Its number is the bytes of its name."""
    return reader.varying().to_bytes(16, "big").lstrip(b"\0").decode(errors="replace")


def register_of(code: DebuggedCode, site: int, name: str) -> tuple[int, int] | None:
    """The offset and the bits of the register that a whole number is in there."""
    scope = SiteScope(code, site)
    if variable := scope.variables().get(name):
        reader, type = ByteReader(scope.location(variable)), type_of(variable.type)
        name = _register_name(reader) if reader.data and reader.fixed(1) == _REGISTER else ""
        found = scope.registers().get(name) if reader.at == len(reader.data) else None
        return (
            (found[0], 8 * type.size)
            if found and type.kind in ("int", "unsigned") and type.size == found[1].size
            else None
        )
    found = scope.registers().get(name.replace("$", "%", 1))
    return (found[0], 8 * found[1].size) if found and found[1].kind in ("int", "unsigned") else None


class FrameScope(SiteScope):
    """The names of one call in one thread."""

    def __init__(self, thread: DebuggedThread, activation: Activation) -> None:
        super().__init__(thread.code, activation.site)
        self._thread, self._frame = thread, activation.frame

    def at(self, address: int, type: CType, space: str = "") -> CValue:
        address += window(space) if space and address < 1 << 32 else 0
        host = self._thread.host_address
        return CValue(type, lambda offset, size: ctypes.string_at(host(address + offset, size), size), address)

    def value_of(self, name: str) -> CValue:
        thread = self._thread
        built_in = {"threadIdx": thread.index, "blockIdx": thread.block.ctaid}
        built_in |= {"blockDim": thread.launch.ntid, "gridDim": thread.launch.nctaid}
        if name in built_in:
            return CValue.of_bytes(_DIM3, bytes((ctypes.c_uint32 * 3)(*built_in[name])))
        if name[0] in "%$":
            return self.register(name.replace("$", "%", 1))
        if entry := self.variables().get(name) or self._global(name):
            return self.read(entry)
        if parameter := self.parameters().get(name):
            return parameter
        everything = [each for top in self._code.information.top for each in top.walk()]
        for type in (type_of(each) for each in everything if each.tag == dwarf.ENUMERATION):
            for number, known in (type.names or {}).items():
                if f"::{known}".endswith(f"::{name}"):
                    return CValue.of(type, number)
        if any(each.tag == dwarf.VARIABLE and each.get(dwarf.NAME) == name for each in everything):
            raise DebugError(f"'{name}' is not in scope here; `up` goes to the caller")
        if shared := self._shared(name):
            return shared
        hint = "" if self._code.information.top else "; source names need `-G`, but registers such as %r1 do not"
        raise DebugError(f"there is no '{name}' here{hint}")

    def _shared(self, name: str) -> CValue | None:
        """One that only the PTX declares, and without a type, as words of its alignment. NVRTC describes none."""
        for variable, start in self._code.program.shared.items():
            if _reading.demangled(variable.name).rpartition("::")[2] == name:
                word = NAMED_TYPES[_UNSIGNED.get(8 * alignment(variable), "unsigned int")]
                count = size_of(variable, self._code.program.source) // word.size
                return self.at(start, word.array(count or 1), "shared")
        return None

    def parameters(self) -> dict[str, CValue]:
        """The kernel's, as the PTX has them."""
        found = {}
        for number, each in enumerate(self._code.program.parameters):
            type = {"f32": FLOAT, "f64": DOUBLE}.get(each.variable.type) or NAMED_TYPES.get(
                _UNSIGNED.get(8 * each.size, "")
            )
            found[f"param_{number}"] = self.at(
                each.offset, type or NAMED_TYPES["unsigned char"].array(each.size), "param"
            )
        return found

    def register(self, name: str) -> CValue:
        if not (found := self.registers().get(name) or self.registers().get(name[1:])):
            raise DebugError(f"there is no register {name} here")
        (offset, type), lane = found, self._thread.lane
        start = self._frame + C.FRAME_HEADER_BYTES + offset
        if type is BOOL:
            return CValue.of(BOOL, ctypes.c_uint32.from_address(start).value >> lane & 1)
        return CValue.of_bytes(type, ctypes.string_at(start + lane * type.size, type.size))

    def read(self, variable: DebugEntry) -> CValue:
        type, location = type_of(variable.type), self.location(variable)
        if (constant := variable.get(dwarf.VALUE)) is not None:
            data = constant if isinstance(constant, bytes) else (constant % (1 << 64)).to_bytes(8, "little")
            return CValue.of_bytes(type, data)
        if not location:
            raise DebugError(f"'{variable.get(dwarf.NAME)}' has no value here")
        value = self._located(ByteReader(location), type)
        return self.at(int(value.number), type.element, type.space) if type.kind == "reference" else value

    def _located(self, reader: ByteReader, type: CType) -> CValue:
        """DWARF's stack machine, as far as NVIDIA's compilers use it."""
        stack, pieces, value = list[int](), b"", None
        while reader.at < len(reader.data):
            operation = reader.fixed(1)
            if operation == _ADDRESS:
                stack.append(self._address_of(*self._code.information.symbol(reader.fixed(8))))
            elif operation in (_REGISTER, _FROM_REGISTER):
                value = self.register(_register_name(reader))
                if operation == _FROM_REGISTER:
                    stack.append(int(value.number) + reader.varying(is_signed=True))
                    value = None
            elif operation in (_CONSTANT, _SIGNED) or operation in _LITERALS:
                stack.append(
                    operation - _LITERALS[0] if operation in _LITERALS else reader.varying(operation == _SIGNED)
                )
            elif operation == _PLUS and stack:
                stack[-1] += reader.varying()
            elif operation == _SWAP and len(stack) > 1 and reader.take(1) == bytes([_IN_SPACE]):
                # A symbol has said its space already.
                stack.pop()
            elif operation == _DEREFERENCE and stack:
                stack[-1] = int(self.at(stack[-1], NAMED_TYPES["unsigned long"]).number)
            elif operation == _IS_VALUE:
                value = value or CValue.of(NAMED_TYPES["long"], stack.pop())
            elif operation in (_PIECE, _BIT_PIECE):
                size = reader.varying() if operation == _PIECE else (reader.varying(), reader.varying())[0] // 8
                if not value and not stack:
                    raise DebugError("part of it has no value here")
                whole = value.read(0, value.type.size) if value else self.at(stack.pop(), type).read(0, size)
                pieces, value = pieces + whole[:size].ljust(size, b"\0"), None
            else:
                raise DebugError(f"its place is given by DWARF's operation {operation:#x}, which ptxlab lacks")
        if value:
            return CValue.of_bytes(type, value.read(0, value.type.size))
        return CValue.of_bytes(type, pieces) if pieces or not stack else self.at(stack[-1], type)

    def _address_of(self, symbol: str, offset: int) -> int:
        program, placed = self._code.program, self._function.usage.placed.get(symbol)
        if isinstance(placed, Placed):
            start = C.Frame.from_address(self._frame).locals if placed.space == "local" else 0
            return int(window(placed.space) + start + placed.offset + offset)
        for variable, start in program.shared.items():
            if variable.name == symbol:
                return window("shared") + start + offset
        for variable, (start, _) in program.memory.placed().items():
            if variable.name == symbol:
                return (window("const") if variable.space == "const" else 0) + start + offset
        raise DebugError(f"this kernel does not use '{symbol}'")
