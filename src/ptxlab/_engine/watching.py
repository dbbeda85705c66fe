"""What the engine asks of whoever watches its kernels. `_tools` implements this."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ptxlab._engine.memory import Allocation, Grants
from ptxlab._errors import Error
from ptxlab._validate.binder import Bound

if TYPE_CHECKING:
    from ptxlab._engine.program import Program


class Watch(Protocol):
    """Of one launch."""

    def attend(self) -> None:
        """Between turns."""

    def end(self, error: Error | None) -> Error | None:
        """After the launch has been released. Returns what it should raise."""


class Watcher(Protocol):
    """Of one program."""

    seed: int | None

    def sites(self, bound: Bound) -> Sequence[int | None]:
        """For each step that it observes, the number by which it knows it."""

    def begin(
        self, program: "Program", launch: Any, arguments: Sequence[Allocation], grants: Grants | None
    ) -> Watch: ...
