"""Host memory. An address is a scalar u64."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ptxlab._lanes import host
from ptxlab._lanes.builder import current
from ptxlab._lanes.values import BOOL, U32, U64, WARP, Type, Value, as_value, emit, perform, select


def _pointer(address: Value) -> str:
    return "ptr " + current().assign(f"inttoptr {address.typed} to ptr")


def load(address: Value, type: Type, lanes: int = 1) -> Value:
    """Consecutive elements, one a lane."""
    return perform(type, lanes, f"load {type.ir(lanes)}, {_pointer(address)}, align 1")


def load_to_blend(address: Value, type: Type, lanes: int) -> Value:
    """For a value of which some lanes will be stored back."""
    # Were the load not volatile, LLVM would make a masked store, which with AVX2 is ten times slower on AMD.
    return perform(type, lanes, f"load volatile {type.ir(lanes)}, {_pointer(address)}, align 1")


def blend(address: Value, changed: Value, value: Value) -> None:
    """Store some lanes, and write the others back as they were."""
    store(address, select(changed, value, load_to_blend(address, value.type, value.lanes)))


def _masked(name: str, result: str, type: Type, mask: Value, *arguments: str) -> str:
    pointer = f"v{mask.lanes}p0" if name in ("gather", "scatter") else "p0"
    symbol = f"@llvm.masked.{name}.v{mask.lanes}i{type.bits}.{pointer}"
    parameters = (each[: each.index(">") + 1] if each[0] == "<" else each.split()[0] for each in arguments)
    current().declarations[symbol] = f"declare {result} {symbol}({', '.join(parameters)})"
    return f"call {result} {symbol}({', '.join(arguments)})"


def _load_masked(name: str, type: Type, mask: Value, arguments: Sequence[str]) -> Value:
    loaded = perform(type, mask.lanes, _masked(name, type.ir(mask.lanes), type, mask, *arguments))
    # Else LLVM 22 moves the load to a later select by the same mask, even past a store.
    return emit(type, mask.lanes, f"freeze {loaded.typed}")


def load_lanes(address: Value, type: Type, mask: Value) -> Value:
    """Consecutive integers. Where the mask is false, memory is not touched and the result is 0."""
    vector = type.ir(mask.lanes)
    arguments = _pointer(address), "i32 1", mask.typed, f"{vector} zeroinitializer"
    return _load_masked("load", type, mask, arguments)


def load_scattered(origin: Value, offsets: Value, type: Type, mask: Value) -> Value:
    """As `load_lanes`, at offsets in bytes that are below 2^31."""
    vector, pointers = type.ir(mask.lanes), current().assign(f"getelementptr i8, {_pointer(origin)}, {offsets.typed}")
    arguments = f"<{mask.lanes} x ptr> {pointers}", "i32 1", mask.typed, f"{vector} zeroinitializer"
    return _load_masked("gather", type, mask, arguments)


def look_up(name: str, table: Sequence[int], index: Value) -> Value:
    """In words that go with the code. The index must be in range in every lane, idle or not."""
    if index.lanes == WARP and host.has("avx512f"):
        return host.word_in_table(table, index)
    elements = ", ".join(f"i32 {each}" for each in table)
    current().declarations[name] = f"@table_{name} = private constant [{len(table)} x i32] [{elements}]"
    origin = emit(U64, 1, f"ptrtoint ptr @table_{name} to i64")
    if index.lanes == 1:
        return load(origin + index.to(U64) * U32.bytes, U32)
    return load_scattered(origin, index * U32.bytes, U32, as_value(1, BOOL).spread(index.lanes))


def store_lanes(address: Value, value: Value, mask: Value) -> None:
    arguments = value.typed, _pointer(address), "i32 1", mask.typed
    current().lines.append(_masked("store", "void", value.type, mask, *arguments))


def store_scattered(origin: Value, offsets: Value, value: Value, mask: Value) -> None:
    """The inverse of `load_scattered`. Of lanes with one address, the last wins."""
    pointers = current().assign(f"getelementptr i8, {_pointer(origin)}, {offsets.typed}")
    arguments = value.typed, f"<{mask.lanes} x ptr> {pointers}", "i32 1", mask.typed
    current().lines.append(_masked("scatter", "void", value.type, mask, *arguments))


def store(address: Value, value: Value, *, is_volatile: bool = False) -> None:
    current().lines.append(f"store {'volatile ' if is_volatile else ''}{value.typed}, {_pointer(address)}, align 1")


def prefetch(address: Value, *, is_far_ahead: bool = False) -> None:
    """What is far ahead goes only to the second cache, which can wait for many more lines at once."""
    current().declarations["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
    current().lines.append(f"call void @llvm.prefetch.p0({_pointer(address)}, i32 0, i32 {3 - is_far_ahead}, i32 1)")


def compare_and_swap(address: Value, expected: Value, new: Value) -> tuple[Value, Value]:
    """What was there, and whether it was replaced."""
    pair = current().perform(f"cmpxchg {_pointer(address)}, {expected.typed}, {new.typed} seq_cst seq_cst")
    typed = f"{{{new.type.ir()}, i1}} {pair}"
    return emit(new.type, 1, f"extractvalue {typed}, 0"), emit(BOOL, 1, f"extractvalue {typed}, 1")


def fence(ordering: str) -> None:
    current().lines.append(f"fence {ordering}")


class Field(NamedTuple):
    """A typed place in memory, such as a member of a struct."""

    address: Value
    type: Type

    def get(self, lanes: int = 1) -> Value:
        return load(self.address, self.type, lanes)

    def set(self, value: Value | int) -> None:
        store(self.address, as_value(value, self.type))

    def at(self, index: Value | int) -> "Field":
        """An element, if this is the start of an array."""
        offset = index if isinstance(index, int) else index.to(self.address.type)
        return Field(self.address + offset * self.type.bytes, self.type)


@functools.cache
def element_of(layout: Any, name: str) -> Any:
    """The type of a member of a ctypes structure or, for an array, of its elements."""
    declared = dict(layout._fields_)[name]
    return declared._type_ if issubclass(declared, ctypes.Array) else declared


def member(layout: Any, address: Value, name: str) -> Field:
    """Of a ctypes structure at an address. For an array, it is the first element."""
    element = element_of(layout, name)
    kind = "f" if element._type_ in "fd" else "s" if element._type_ in "bhilq" else "u"
    return Field(address + getattr(layout, name).offset, Type(kind, 8 * ctypes.sizeof(element)))


def copy(to: Value, source: Value, size: Value | int) -> None:
    _transfer("memcpy.p0.p0.i64", to, _pointer(source), size)


def fill(to: Value, byte: int, size: Value | int) -> None:
    _transfer("memset.p0.i64", to, f"i8 {byte}", size)


def _transfer(name: str, to: Value, source: str, size: Value | int) -> None:
    current().declarations[name] = f"declare void @llvm.{name}(ptr, {source.split()[0]}, i64, i1)"
    current().lines.append(
        f"call void @llvm.{name}({_pointer(to)}, {source}, {as_value(size, U64).to(U64).typed}, i1 0)"
    )
