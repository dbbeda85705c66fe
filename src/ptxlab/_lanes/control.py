"""Functions, branches, loops and variables. Conditions here are scalars; lanes choose with `select`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ptxlab._lanes.builder import FunctionCode, building, current
from ptxlab._lanes.operations import trailing_zeros
from ptxlab._lanes.values import U32, U64, Operand, Type, Value, as_value, ballot, emit, perform, select

ENTRY = "entry_point"
"""The name of every generated function; each is linked on its own."""
_THREADED = "preserve_nonecc"
"""Saves no registers, so a function that ends by jumping to the next needs no prologue."""
_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
_METADATA = ['!0 = !{!"branch_weights", i32 2000, i32 1}', '!1 = !{!"branch_weights", i32 1, i32 2000}']


def function(
    body: Callable[..., None], parameters: Sequence[Type | Value], *, threaded: bool, padding: int = 0
) -> FunctionCode:
    """One without a result. A threaded one is entered by `jump` or `enter`, any other from C or as a routine.

    A parameter is a scalar of a type, or is like a value.
    """
    with building() as builder:
        shapes = ((each.type, each.lanes) if isinstance(each, Value) else (each, 1) for each in parameters)
        arguments = [Value(*shape, builder.name()) for shape in shapes]
        body(*arguments)
    head = (
        f"define {_THREADED if threaded else ''} void @{ENTRY}({', '.join(argument.typed for argument in arguments)})"
    )
    prefix = f"prefix [{padding} x i8] zeroinitializer" if padding else ""
    lines = [f"{head} nounwind {prefix} {{", *builder.slots, *builder.lines, "ret void", "}"]
    text = "\n".join(lines)
    routines = {symbol: generate for symbol, generate in builder.routines.items() if symbol in text}
    return FunctionCode("\n".join([text, *builder.declarations.values(), *_METADATA]), routines)


class JumpLabel:
    def __init__(self) -> None:
        self.name, self._known = current().name(), len(current().known)

    def goto(self) -> None:
        _terminate(f"br label {self.name}")

    def goto_if(self, condition: Value, likely: bool | None = None) -> None:
        after = current().name()
        branch = f"br {condition.typed}, label {self.name}, label {after}{_WEIGHTS[likely]}"
        current().lines += [branch, f"{after[1:]}:"]

    def place_apart(self) -> None:
        """Where what was computed before it was made is not at hand."""
        self._known = 0
        self.place()

    def place(self) -> None:
        current().forget(self._known)
        current().lines += [f"br label {self.name}", f"{self.name[1:]}:"]


def _terminate(line: str) -> None:
    # What follows lands in a block that nothing reaches, so callers need not track dead code.
    current().lines += [line, f"{current().name()[1:]}:"]


def switch(number: Value, labels: Mapping[int, JumpLabel]) -> None:
    """It must be one of the keys."""
    cases, otherwise = (f"{number.type.ir()} {key}, label {label.name}" for key, label in labels.items()), JumpLabel()
    current().lines += [f"switch {number.typed}, label {otherwise.name} [{' '.join(cases)}]", f"{otherwise.name[1:]}:"]
    _terminate("unreachable")


def leave() -> None:
    _terminate("ret void")


def _through_pointer(target: Value, arguments: Sequence[Value]) -> str:
    pointer = current().assign(f"inttoptr {target.typed} to ptr")
    return f"{pointer}({', '.join(argument.typed for argument in arguments)})"


def _indirect(target: Value, arguments: Sequence[Value]) -> str:
    return f"call {_THREADED} void {_through_pointer(target, arguments)}"


def jump(target: Value, *arguments: Value) -> None:
    """Continue in another threaded function, without growing the stack."""
    current().lines.append("musttail " + _indirect(target, arguments))
    leave()


def enter(target: Value, *arguments: Value) -> None:
    """Call a threaded function from an ordinary one."""
    current().lines.append(_indirect(target, arguments))


def call(name: str, result: Type, *arguments: Value) -> Value:
    """Call a C function of scalars."""
    parameters = ", ".join(argument.type.ir() for argument in arguments)
    current().declarations[name] = f"declare {result.ir()} @{name}({parameters}) nounwind"
    return perform(result, 1, f"call {result.ir()} @{name}({', '.join(argument.typed for argument in arguments)})")


def call_at(function: Value, *arguments: Value) -> None:
    """Call the C function at an address."""
    current().lines.append(f"call void {_through_pointer(function, arguments)} nounwind")


def result_at(function: Value, result: Type, *arguments: Value) -> Value:
    """As `call_at`, for one with a result."""
    return perform(result, 1, f"call {result.ir()} {_through_pointer(function, arguments)} nounwind")


def buffer(size: int) -> Value:
    """The address of bytes that last until the function ends."""
    slot = current().name()
    current().slots.append(f"{slot} = alloca [{size} x i8], align 64")
    return emit(U64, 1, f"ptrtoint ptr {slot} to i64")


def text(words: str) -> Value:
    """The address of a C string."""
    name, data = f"@text_{len(current().declarations)}", words.encode() + b"\0"
    spelled = "".join(f"\\{byte:02x}" for byte in data)
    current().declarations[name] = f'{name} = private constant [{len(data)} x i8] c"{spelled}"'
    return emit(U64, 1, f"ptrtoint ptr {name} to i64")


class Mutable:
    def __init__(self, type: Type, lanes: int = 1) -> None:
        self.type, self.lanes, self._slot = type, lanes, current().name()
        current().slots.append(f"{self._slot} = alloca {type.ir(lanes)}")

    @staticmethod
    def of(value: Value) -> "Mutable":
        variable = Mutable(value.type, value.lanes)
        variable.set(value)
        return variable

    def get(self) -> Value:
        return perform(self.type, self.lanes, f"load {self.type.ir(self.lanes)}, ptr {self._slot}")

    def set(self, value: Operand) -> None:
        current().lines.append(f"store {as_value(value, self.type).spread(self.lanes).typed}, ptr {self._slot}")


@contextmanager
def when(condition: Value, likely: bool | None = None) -> Iterator[None]:
    inside, after = JumpLabel(), JumpLabel()
    branch = f"br {condition.typed}, label {inside.name}, label {after.name}{_WEIGHTS[likely]}"
    current().lines += [branch, f"{inside.name[1:]}:"]
    yield
    after.place()


@contextmanager
def block() -> Iterator[JumpLabel]:
    """Gives the label of its end."""
    end = JumpLabel()
    yield end
    end.place()


@contextmanager
def loop() -> Iterator[JumpLabel]:
    """Repeats until the body goes to the label."""
    start, end = JumpLabel(), JumpLabel()
    start.place()
    yield end
    start.goto()
    end.place()


@contextmanager
def counting(stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
    """From 0. The body runs at least once."""
    counter = Mutable(U32)
    counter.set(0)
    with loop() as end:
        yield counter.get()
        counter.set(counter.get() + step)
        with when(counter.get() >= stop):
            end.goto()


@contextmanager
def each_lane(bits: Value) -> Iterator[Value]:
    """The index of each set bit, from the lowest. At least one must be set."""
    remaining = Mutable.of(bits)
    with loop() as end:
        yield trailing_zeros(remaining.get())
        remaining.set(remaining.get() & (remaining.get() - 1))
        with when(remaining.get() == 0):
            end.goto()


@contextmanager
def each_group(bits: Value, keys: Value) -> Iterator[tuple[Value, Value]]:
    """Each distinct key of the lanes whose bits are set, with the lanes that have it. At least one must be set."""
    remaining = Mutable.of(bits)
    with loop() as end:
        key = keys.lane(trailing_zeros(remaining.get()))
        same = ballot(keys == key) & remaining.get()
        yield key, same
        remaining.set(remaining.get() & ~same)
        with when(remaining.get() == 0):
            end.goto()


def rarely(condition: Value, exceptional: Callable[[], Operand], usual: Value) -> Value:
    """`select`, but the exceptional value is computed only if some lane needs it."""
    if assume := current().assume:
        assume(~condition)
        return usual
    result = Mutable.of(usual.spread(max(usual.lanes, condition.lanes)))
    with when(ballot(condition) != 0, likely=False):
        result.set(select(condition, exceptional(), usual))
    return result.get()


@contextmanager
def aside() -> Iterator[list[str]]:
    """Gives the lines that are emitted meanwhile, to be placed later or never. They reuse no earlier expression."""
    builder = current()
    before, builder.lines, builder.known = (builder.lines, builder.known), [], {}
    try:
        yield builder.lines
    finally:
        builder.lines, builder.known = before


class Gap:
    """A place for code that can be written only once what follows it is known."""

    def __init__(self) -> None:
        self._lines, self._index = current().lines, len(current().lines)
        self._lines.append("")

    @contextmanager
    def filling(self) -> Iterator[None]:
        with aside() as lines:
            yield
        self._lines[self._index] = "\n".join(lines)


def size() -> int:
    """Roughly how many operations the function has so far."""
    return len(current().lines)
