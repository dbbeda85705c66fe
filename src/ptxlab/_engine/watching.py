"""What the engine asks of whoever watches its kernels. `_tools` implements this, and `native/events.h` in C."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from ptxlab._engine.memory import Allocation, Grants
from ptxlab._errors import Error
from ptxlab._isa.symbols import AddressOf
from ptxlab._validate.binder import Bound

_Program = TypeVar("_Program", contravariant=True)


class WatchedRun:
    """What one launch and its device tell each other."""

    starts_early = False
    stack_limit = 0
    begun: Any = None
    """The `BriefLaunch` that has had its first turn."""
    touches: list[bytes] | None = None
    """If it is a list, it gets the launch's `struct Touch`es."""

    def is_left_alone(self) -> bool:
        """Whether nothing else can write its memory while it waits."""
        return True


class Attempts:
    """What outlasts one run of a launch."""

    kept: Any = None
    """The watcher's."""
    printed = 0
    """Bytes, which a later run does not print again."""
    is_over = True
    """False if the last run has been undone, and the watcher wants another."""
    flush_output: Callable[[], None]


class LaunchWatcher(Protocol):
    listener: int
    """The address of its `struct Listener`."""
    state: int
    """An address of its own, which its C finds in the launch's `watched`."""
    threads: int

    def attend(self) -> None:
        """Between turns."""

    def end(self, error: Error | None) -> Error | None:
        """After the launch has been released. Returns what it should raise."""


class ObservedStep(NamedTuple):
    number: int
    """By which the watcher knows it."""
    is_calm: bool
    """It is observed only in a warp that the watcher has marked as eventful."""


class ProgramWatcher(Protocol[_Program]):
    seed: int | None
    """Of a shuffled schedule."""

    def sites(self, bound: Bound, resolve: Callable[[AddressOf], int]) -> Sequence[ObservedStep | None]:
        """None for each step that it does not observe."""

    def begin(
        self,
        program: _Program,
        launch: Any,
        arguments: Sequence[Allocation],
        grants: Grants | None,
        run: "WatchedRun",
        attempts: "Attempts",
    ) -> LaunchWatcher: ...


def attach(launch: Any, watcher: LaunchWatcher, seed: int | None) -> None:
    launch.listener, launch.watched, launch.threads = watcher.listener, watcher.state, watcher.threads
    launch.random = 0 if seed is None else 2 * seed + 1
