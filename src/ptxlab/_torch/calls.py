"""One call of an operator, as an operation on the timeline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ptxlab._device import journal
from ptxlab._device.contexts import CudaContext
from ptxlab._device.journal import ReportKind
from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE
from ptxlab._device.operations import Action, NodeType, Patch, Range, Steps
from ptxlab._device.status import Failure, Status
from ptxlab._device.timeline import TIMELINE
from ptxlab._tools import written as definedness
from ptxlab._torch import internals, tensors
from ptxlab._torch.kernels import HostKernel, mapped, members_of, tensors_in


class OperatorCall(Action):
    """Its arguments are *views*: CPU tensors over the memory of the CUDA ones."""

    type = NodeType.KERNEL
    result: Any = None
    draw: Callable[[], Any] | None = None
    """Gives the generator for a run."""
    _destinations: list[Any] | None = None
    """If it runs after its caller has returned, for each result the view of a new tensor, or else None."""

    def __init__(self, kernel: HostKernel, arguments: Any, keywords: dict[str, Any]) -> None:
        self.kernel = kernel
        self.originals: dict[int, Any] = {}
        """The tensor that each view stands for, by the view's id. A CPU tensor is its own view."""
        self.arguments = [mapped(self.view, each) for each in arguments]
        self.keywords = mapped(self.view, keywords) if keywords else {}
        if "device" in keywords:
            self.keywords["device"] = "cpu"
        self.written = kernel.written(self.arguments, self.keywords)

    def view(self, tensor: Any) -> Any:
        view = tensors.on_host(tensor) if tensor.is_cuda else tensor
        self.originals[id(view)] = tensor
        return view

    def replace(self, views: list[Any], make: Callable[[Any], Any]) -> None:
        made = {id(view): make(view) for view in views}
        self.originals = {id(made[key]) if key in made else key: tensor for key, tensor in self.originals.items()}
        self.arguments, self.keywords, self.written = mapped(
            lambda view: made.get(id(view), view), (self.arguments, self.keywords, self.written)
        )

    def put_off(self, destinations: list[Any]) -> None:
        """It then keeps no CUDA tensor alive, any more than a GPU's queue does."""
        self._destinations = destinations
        self._patches = self.patches([]) if TIMELINE.is_race_checked else []
        self._ranges, self.originals = self.ranges(), {}
        with LOCK:
            self._blocks = [block for each in self._ranges if (block := SPACE.find(each.start))]

    def _all_written(self) -> list[Any]:
        return self.written + tensors_in(self._destinations)

    @property
    def title(self) -> str:
        return f"aten::{self.kernel.name}"

    def accesses(self) -> list[Patch]:
        return self._patches

    def patches(self, results: list[Any]) -> list[Patch]:
        written = {id(view) for view in self._all_written()}
        inputs = [tensor for key, tensor in self.originals.items() if key not in written]
        outputs = [tensor for key, tensor in self.originals.items() if key in written]
        outputs += [each for each in results if all(each is not other for other in outputs)]
        return tensors.patches_of(inputs, is_written=False) + tensors.patches_of(outputs, is_written=True)

    def ranges(self) -> list[Range]:
        if self._destinations is not None and not self.originals:
            return self._ranges
        written = {id(view) for view in self._all_written()}
        return [
            tensors.range_of(tensor, key in written)
            for key, tensor in self.originals.items()
            if tensors.is_dense(tensor)
        ]

    def run(self, context: CudaContext) -> Steps | None:
        if self._destinations is not None:
            return self._run_late(context)
        self.result = self._compute(context)
        return None

    def _run_late(self, context: CudaContext) -> Steps:
        """Its caller has gone, so what goes wrong is a fault, as a failed assertion on a GPU is."""
        name = f"aten::{self.kernel.name}"
        if freed := next((block for block in self._blocks if not block.is_live), None):
            note = f"use after free: {name} ran after {freed.label()} had been freed"
            raise Failure(Status.ILLEGAL_ADDRESS, note, ReportKind.FAULT)
        try:
            internals.plainly(self._deliver)(context)
        except (RuntimeError, IndexError) as error:
            raise Failure(Status.ASSERT, f"{name}: {error}", ReportKind.FAULT) from None
        yield from ()

    def _deliver(self, context: CudaContext) -> None:
        for destination, result in zip(self._destinations or (), members_of(self._compute(context)), strict=True):
            if destination is None or result is None or not destination.numel():
                continue
            # Outside training the CPU gives no statistics, and its backward pass reads none.
            if result.numel() or "batch_norm" not in self.kernel.name:
                destination.copy_(result)

    def _compute(self, context: CudaContext) -> Any:
        journal.count("host_operators")
        keywords = self.keywords | {"generator": self.draw()} if self.draw else self.keywords
        result = self.kernel.compute(self.arguments, keywords)
        if "init" in context.device.watched.checks:
            for start, size, _ in (tensors.range_of(view, True) for view in self._all_written()):
                definedness.mark(start, size, is_written=True)
        return result


@dataclass(eq=False)
class PerformedCall(Action):
    """Takes the place in its stream of a call that has run at once, for the race check."""

    type = NodeType.KERNEL
    name: str
    patches: list[Patch]

    @property
    def title(self) -> str:
        return self.name

    def accesses(self) -> list[Patch]:
        return self.patches
