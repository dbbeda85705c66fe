"""What a form does besides computing its results. Packing, tier 2, the tools and the conformance suite all ask here.

Most of it is found by running the meaning once, on symbolic lanes, with a warp that only notes what is asked of it.
What such a run cannot show is declared on the definition, with `@traits`.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from ptxlab._isa.definition import REFERENCES, Definition, Form, Note, Op, Parameter, Traits
from ptxlab._isa.warp import Pointer, Registers, TensorMemory, Warp
from ptxlab._lanes.builder import building, current
from ptxlab._lanes.memory import Field
from ptxlab._lanes.routines import leaves
from ptxlab._lanes.values import BOOL, U32, U64, WARP, Type, Value

ALL_LANES = (1 << WARP) - 1
_ANY_GPU = 90
_PRIVATE = {"load", "store", "window", "carry", "set_carry", "stack_top", "move_stack_top", "own rank"}
_PRIVATE |= {"branch", "branch_indexed", "end"}
"""Requests whose answers do not depend on who else is in the warp."""
_MEMORY = {"load", "store", "update", "reach", "reach_cells", "reach_barrier", "later", "routine"}
_BETWEEN_LANES = {"meet", "gather", "count_at_barrier"}
_CONTROL = {"branch", "branch_indexed", "call", "end", "trap"}


class Effects(NamedTuple):
    """Operands are given by their places in `Form.flat_parameters`."""

    asks: frozenset[str]
    """The members of `Warp` that it uses itself, some told apart by an argument as in `_NotingWarp`."""
    traits: Traits
    """As they hold for this form, and with what its modifiers say."""
    has_results: bool = False
    access: str = ""
    """`load`, `store` or `update`, if that is all it does to memory, and at the very address that it is given."""
    queue: str = ""
    """Where it issues operations that complete later."""
    awaited_queue: str = ""
    members: int | None = None
    """The operand that names the lanes that it meets."""
    exchanged: int | None = None
    """The operand that it takes from another lane."""
    passes_exchanged_on: bool = False
    """Its first result is that operand, bit for bit."""
    addressing_lanes: int = ALL_LANES
    """Those whose addresses it uses."""

    @property
    def is_collective(self) -> bool:
        return "meet" in self.asks

    @property
    def works_between_lanes(self) -> bool:
        return not self.asks.isdisjoint(_BETWEEN_LANES)

    @property
    def reaches_memory(self) -> bool:
        """Other than by a plain access."""
        return not self.access and not self.asks.isdisjoint(_MEMORY)

    @property
    def steers(self) -> bool:
        return not self.asks.isdisjoint(_CONTROL)

    @property
    def is_private(self) -> bool:
        """It gives a thread no way to learn who else is in its warp, and does not synchronise."""
        traits = self.traits
        synchronises = traits.is_strong or traits.is_aligned or traits.is_fence or traits.is_proxy_fence
        return self.asks <= _PRIVATE and not synchronises


def effects_of(form: Form) -> Effects:
    """Found when first wanted, and then kept."""
    return _effects(form.definition, form.name, form.words)


def ends_block(form: Form) -> bool:
    """Whether no lane that does it goes on to the next instruction.

    Linking asks this, so it runs only meanings without operands. A wrong no would cost one jump that nobody takes.
    """
    if form.parameters:
        return any(parameter.role in ("label", "table") for parameter in form.parameters)
    return effects_of(form).steers


@functools.cache
def _effects(definition: Definition, name: str, words: tuple[str, ...]) -> Effects:
    form, warp = Form(definition, name, words), _NotingWarp()
    if form.refusal:
        return Effects(frozenset({"refusal"}), form.traits)
    with building():
        operands = [_symbolic(form, parameter) for parameter in form.flat_parameters]
        pairs = list(zip(form.flat_parameters, operands, strict=True))
        op = Op(form, {each.name: Note() for each, _ in pairs}, lambda: cast(Warp, warp), _ANY_GPU)
        results = op.run({each.name: operand for each, operand in pairs if each.is_passed})

    def place_of(value: Value | None) -> int | None:
        places = (place for place, operand in enumerate(operands) if _is_same(operand, value))
        return next(places, None)

    asks = frozenset(warp.asks)
    touches = asks & _MEMORY
    is_plain = len(touches) == 1 and any(
        operand is warp.accessed and each.points_to != "mbarrier" for each, operand in pairs
    )
    access = next(iter(touches)) if is_plain else ""
    exchanged = place_of(warp.brought) if warp.taken is not None else None
    return Effects(
        asks,
        _with_modifiers(form, access, asks),
        any(each.role == "destination" for each in form.parameters),
        access,
        warp.queue,
        warp.awaited_queue,
        place_of(warp.members),
        exchanged,
        exchanged is not None and _is_same(next(leaves(results)), warp.taken),
        warp.addressing_lanes if touches else 0,
    )


def _with_modifiers(form: Form, access: str, asks: frozenset[str]) -> Traits:
    """These modifiers mean the same on every instruction that has them."""
    own = form.traits
    is_strong_access = access == "update" or (access and form.pick("volatile|relaxed|acquire|release"))
    return own._replace(
        is_strong=bool(own.is_strong or is_strong_access),
        acquires=bool(own.acquires or form.pick("acquire|acq_rel")),
        releases=bool(own.releases or form.pick("release|acq_rel")),
        is_aligned=bool(own.is_aligned or "aligned" in form or "gather" in asks),
    )


def _is_same(a: object, b: object) -> bool:
    return isinstance(a, Value) and isinstance(b, Value) and a.ref == b.ref


def _unknown(type: Type, lanes: int = WARP) -> Value:
    return Value(type, lanes, current().name())


def _unknown_field(type: Type) -> Field:
    return Field(_unknown(U64, 1), type)


def _symbolic(form: Form, parameter: Parameter) -> Any:
    """An operand in the shape in which a meaning gets it."""
    if parameter.role in REFERENCES:
        return _unknown(U64, 1)
    if parameter.role == "address":
        space = form.space_of(parameter)
        return Pointer(space, _unknown(Pointer.address_type(space)))
    if "@" in parameter.flags:
        return Registers(_unknown(U64, 1), _unknown(U64, 1))
    if parameter.type.bits == 128:
        return [_unknown(U64), _unknown(U64)]
    type, lanes = parameter.type.lanes_type, 1 if "#" in parameter.flags else WARP
    if parameter.length is None:
        return _unknown(type, lanes)
    return [_unknown(type, lanes) for _ in range(parameter.length)]


_ANSWERS: dict[str, Callable[[], object]] = {
    "nanoseconds": lambda: _unknown(U64, 1),
    "carry": lambda: _unknown(BOOL),
    "window": lambda: 0,
    "geometry": lambda: _unknown(U32, 1),
    "reach": lambda: _unknown(U64, 1),
    "reach_cells": lambda: _unknown_field(U32),
    "reach_barrier": lambda: _unknown_field(U64),
    "complete_next": lambda: _unknown(BOOL, 1),
    "cancel_cluster": lambda: _unknown(BOOL, 1),
    "claim_registers": lambda: _unknown(BOOL, 1),
    "tensor_memory": lambda: TensorMemory(*(_unknown_field(U32) for _ in TensorMemory._fields)),
    "stack_top": lambda: _unknown(U32),
    "count_at_barrier": lambda: _unknown(U32, 1),
}
"""To the requests of which only the name is noted. Those that are not here have none."""


class _NotingWarp:
    def __init__(self) -> None:
        self.asks: set[str] = set()
        self.accessed: Pointer | None = None
        self.queue = self.awaited_queue = ""
        self.members: Value | None = None
        self.brought: Value | None = None
        self.taken: Value | None = None
        self.addressing_lanes = ALL_LANES

    def __getattr__(self, name: str) -> Callable[..., object]:
        if not hasattr(Warp, name):
            raise AttributeError(name)
        self.asks.add(name)
        return lambda *arguments, **named: _ANSWERS[name]() if name in _ANSWERS else None

    def carried(self) -> list[Value]:
        """A routine that gets the warp may do anything to memory."""
        self.asks.add("routine")
        return []

    def returned(self) -> None:
        """After a routine, which is not run here."""

    @property
    def active(self) -> Value:
        self.asks.add("active")
        return _unknown(U32, 1)

    def fact(self, name: str) -> Value:
        self.asks.add("own rank" if name == "cluster_ctarank" else "fact")
        return _unknown(U32, 1)

    def _access(self, how: str, pointer: Pointer, type: Type, count: int) -> list[Value]:
        self.asks.add(how)
        self.accessed = pointer
        if type.bits == 128:
            return [_unknown(U64), _unknown(U64)]
        return [_unknown(type) for _ in range(count)]

    def load(self, pointer: Pointer, type: Type, count: int) -> list[Value]:
        return self._access("load", pointer, type, count)

    def store(self, pointer: Pointer, type: Type, values: Sequence[Value | None]) -> None:
        self._access("store", pointer, type, 0)

    def update(
        self, pointer: Pointer, type: Type, operands: Sequence[object], combine: object, with_host: bool = True
    ) -> list[Value]:
        return self._access("update", pointer, type, len(operands))

    @contextmanager
    def each_thread(self, among: int = ALL_LANES) -> Iterator[Value]:
        self.asks.add("each_thread")
        self.addressing_lanes = among
        yield _unknown(U32, 1)

    @contextmanager
    def each_group(self, keys: Value) -> Iterator[Value]:
        self.asks.add("each_group")
        yield _unknown(keys.type, 1)

    def later(self, queue: str, *arguments: object, signals: Pointer | None = None) -> None:
        self.asks.add("later")
        self.queue = queue

    def wait(self, queue: str, newest: Value | None = None) -> None:
        self.asks.add("wait")
        self.awaited_queue = queue

    def barrier(self, number: Value, threads: Value | None, *, wait: bool) -> None:
        self.asks.add("barrier sync" if wait else "barrier arrive")

    def cluster_barrier(self, step: str) -> None:
        self.asks.add(f"cluster {step}")

    def finish(self, how: str) -> None:
        self.asks.add("trap" if how == "trap" else "end")

    def meet(self, members: Value, value: Value) -> tuple[Value, Value]:
        self.asks.add("meet")
        self.members, self.brought = members, value
        return _unknown(U32), _unknown(value.type)

    def took(self, value: Value, source: Value, is_present: Value) -> None:
        self.asks.add("took")
        self.taken = value
