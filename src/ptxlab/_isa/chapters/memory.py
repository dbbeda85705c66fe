"""Loads, stores, addresses and the stack. Cache modifiers are hints, and change nothing."""

from ptxlab._isa.definition import Op, instruction, traits
from ptxlab._isa.warp import RANK_SHIFT, Pointer, Warp
from ptxlab._lanes.operations import maximum, minimum
from ptxlab._lanes.values import BOOL, U32, U64, Value, constant

OWN_SHARED = "shared|shared::cta"
SHARED = f"{OWN_SHARED}|shared::cluster"
SCOPES = "cta|cluster|gpu|sys"
SPACE_FLOORS = {
    "shared::cta": "7.8 (7.8 sm_30)",
    "shared::cluster|cluster": "7.8 sm_90",
    "param::entry|param::func": "8.3",
    "L2::cache_hint": "7.4 sm_80",
}
_TYPES = "b8|b16|b32|b64|b128|u8|u16|u32|u64|s8|s16|s32|s64|f32|f64"
_LONG = "b64|u64|s64|f64"
_L1 = "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"
_L2 = "L2::evict_normal|L2::evict_first|L2::evict_last"
_PREFETCH = "L2::64B|L2::128B|L2::256B"
_CACHING = "ca|cg|cs|lu|cv|wb|wt"
_ORDERED = "relaxed|acquire|release"
_HINTS = f"{_L1}?.{_L2}?.L2::cache_hint?"
_NOT_GLOBAL = f"{SHARED}|local|const|param|param::entry|param::func"
_FLOORS = SPACE_FLOORS | {
    f"!global|{_NOT_GLOBAL}": "2.0 sm_20",
    "volatile": "1.1",
    _CACHING: "2.0 sm_20",
    "st param|param::func": "2.0 sm_20",
    f"weak|{_ORDERED}": "6.0 sm_70",
    _L1: "7.4 sm_70",
    _PREFETCH: "7.4 sm_75",
    "L2::256B": "7.4 sm_80",
    "mmio": "8.2 sm_70",
    "mmio acquire|release": "9.3",
    "nc": "3.1 sm_32",
    "b128": "8.3 sm_70",
    "b128 sys": "8.4",
    "v8": "8.8 sm_100",
    f"v4 {_LONG}": "8.8 sm_100",
    "volatile local": "9.1",
    "proxy::readonly": "9.4 sm_90",
}
_CONFLICTS = [
    f"{_ORDERED} !{SCOPES}",
    f"{SCOPES} !{_ORDERED}",
    f"{_ORDERED} local|const|param|param::entry|param::func",
    f"{_CACHING} volatile|{_ORDERED}|{_L1}",
    f"{_NOT_GLOBAL} mmio|nc|{_L1}|{_L2}|L2::cache_hint|{_PREFETCH}|proxy::readonly",
    f"volatile|mmio {_L1}|{_L2}|L2::cache_hint",
    f"{_L2} !v4|v8",
    f"{_L2} v4 !{_LONG}",
    f"proxy::readonly b128|weak|volatile|nc|{_ORDERED}|{_CACHING}|{_L1}|{_L2}|L2::cache_hint|{_PREFETCH}",
    f"mmio v2|v4|v8|{_PREFETCH}",
    "volatile const|param|param::entry|param::func",
    "mmio !sys",
    f"nc volatile|weak|lu|cv|{_ORDERED}",
    "nc !global",
    "b128 v2|v4|v8",
    "v8 !b32|u32|s32|f32",
    f"v8 {_NOT_GLOBAL}",
    f"v4 {_LONG} {_NOT_GLOBAL}",
]


def order_before(op: Op) -> None:
    """Blocks run on different host threads; the threads of one block need no fence."""
    if op.satisfies("release|acq_rel !cta"):
        op.warp.fence("release")


def order_after(op: Op) -> None:
    if op.satisfies("acquire|acq_rel !cta"):
        op.warp.fence("acquire")


@instruction(
    f"ld.weak|volatile|relaxed|acquire?.mmio?.{SCOPES}?.global|{_NOT_GLOBAL}?.ca|cg|cs|lu|cv?.nc?.{_HINTS}"
    f".{_PREFETCH}?.proxy::readonly?.v2|v4|v8?.{_TYPES} d*v+, [a], _policy:b64^?",
    "1.0",
    _FLOORS,
    never=_CONFLICTS,
)
@instruction(f"ldu.global?.v2|v4?.{_TYPES} d*v+, [a]", "2.0 sm_20 (2.0)", _FLOORS, never=["b128 v2|v4", f"v4 {_LONG}"])
def load(op: Op, a: Pointer) -> list[Value]:
    values = op.warp.load(a, op.result.lanes_type, 2 if "b128" in op else op.vector)
    if op.pick("volatile|relaxed|acquire|cv"):
        op.warp.polled(a, values[0])
    order_after(op)
    return values


@instruction(
    f"st.weak|volatile|relaxed|release?.mmio?.{SCOPES}?.global|{SHARED}|local|param|param::func?.wb|cg|cs|wt?.{_HINTS}"
    f".v2|v4|v8?.{_TYPES} [a], values*v+-, _policy:b64^?",
    "1.0",
    _FLOORS,
    never=_CONFLICTS,
)
def store(op: Op, a: Pointer, values: list[Value | None]) -> None:
    order_before(op)
    op.warp.store(a, op.types[0].lanes_type, values)


def is_in(warp: Warp, pointer: Pointer, space: str) -> Value:
    """Whether each lane's address lies in a space with a window of its own."""
    if pointer.space != "generic":
        return constant(BOOL, ("shared" if pointer.space == "cluster" else pointer.space) == space)
    return (pointer.address >> 32) == warp.window(space) >> 32


_WINDOWS = f"global|local|const|{SHARED}|param|param::entry"
_WINDOW_FLOORS = SPACE_FLOORS | {"const": "3.1", "param|param::entry": "7.7 sm_70"}


@instruction(f"isspacep.{_WINDOWS} p:pred, a:u64", "2.0 sm_20", _WINDOW_FLOORS)
@traits(is_opaque=True)
def is_in_space(op: Op, a: Value) -> Value:
    """Kernel parameters count as global too."""
    warp, pointer = op.warp, Pointer("generic", a)
    if op.pick("shared|shared::cta"):
        return is_in(warp, pointer, "shared") & (a.to(U32) >> RANK_SHIFT == warp.fact("cluster_ctarank"))
    if op.space != "global":
        return is_in(warp, pointer, op.space)
    return ~(is_in(warp, pointer, "shared") | is_in(warp, pointer, "local") | is_in(warp, pointer, "const"))


@instruction(f"cvta.to?.{_WINDOWS}.u64 d, a", "2.0 sm_20", _WINDOW_FLOORS)
@traits(is_opaque=True)
def convert_address(op: Op, a: Value) -> Value:
    # A device function's parameters live in local memory, whatever the instruction calls them.
    window = op.warp.window(op.notes["a"].space or op.space)
    if op.space == "global":
        return a
    return a - window if "to" in op else a & 0xFFFFFFFF | window


@instruction("prefetch.global|local?.L1|L2 [_a]", "2.0 sm_20")
@instruction("prefetch.global?.L2::evict_last|L2::evict_normal [_a]", "7.4 sm_80")
@instruction("prefetch.global?.L1::32B.valid_addr [_a]", "9.4 sm_90")
@instruction("prefetch.const|param?.tensormap [_a]", "8.0 sm_90")
@instruction("prefetchu.L1 [_a]", "2.0 sm_20")
@instruction("applypriority.global?.L2::evict_normal [_a], _size:u32#=128", "7.4 sm_80")
@instruction("discard.global?.L2 [_a], _size:u32#=128", "7.4 sm_80")
def hint(op: Op) -> None:
    """There is no cache. Discarded data is undetermined, and the old data is one such outcome."""


_PRIORITIES = "L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged.L2::evict_first|L2::evict_unchanged?"


@instruction(f"createpolicy.range.global?.{_PRIORITIES}.b64 d^, [_a], _primary:u32, _total:u32", "7.4 sm_80")
@instruction(f"createpolicy.fractional.{_PRIORITIES}.b64 d^, _fraction:f32?", "7.4 sm_80")
@instruction("createpolicy.cvt.L2.b64 d^, _property^", "7.4 sm_80")
@traits(is_opaque=True)
def create_policy(op: Op) -> Value:
    """A policy is opaque, and only hints read it."""
    return constant(U64, 0)


@instruction("stacksave.u32|u64 d", "7.3 sm_52")
def save_stack(op: Op) -> Value:
    return op.warp.stack_top().to(op.result.lanes_type)


@instruction("stackrestore.u32|u64 top!", "7.3 sm_52")
def restore_stack(op: Op, top: Value) -> None:
    op.warp.move_stack_top(top.to(U64))


@instruction("alloca.u32|u64 d, size, align:u32#=1/2/4/8/16/32/64/128/256/512/1024?", "7.3 sm_52")
def allocate(op: Op, size: Value, align: Value | None) -> Value:
    step = constant(U64, 16) if align is None else maximum(align.to(U64), 16)
    start = op.warp.stack_top().to(U64) + step - 1 & -step
    op.warp.move_stack_top(start + minimum(size.to(U64), U32.highest))
    return start.to(size.type)
