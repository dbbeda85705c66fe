"""What the `gpu` fixture gives: the emulator, a card, or both with their outputs compared."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ptxlab._api.device import Device, SourceLike
from ptxlab._api.module import Module
from ptxlab._errors import Deadlock, Hazard, MemoryFault, Trap
from ptxlab._testing import arrays
from ptxlab._testing.hardware import CardModule
from ptxlab._testing.lanes import Lane
from ptxlab._tools.settings import Settings

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

__tracebackhide__ = True


class Gpu(Device):
    """The device of one test."""

    __module__ = "ptxlab.testing"

    def __init__(self, lane: Lane, compares: bool, watched: Settings) -> None:
        super().__init__(lane.gpu)
        self._watched = watched
        self.target = str(lane.target)
        """One that meets the test's needs, and that this GPU runs."""
        self.is_hardware = lane.card is not None and lane.card.is_hardware
        self._card, self._compares = lane.card, compares
        self._ulps: float | None = 0

    def load(self, source: SourceLike, *, nvrtc_options: Sequence[str] = ()) -> Module:
        module = super().load(source, nvrtc_options=nvrtc_options)
        if self._card is None:
            return module
        real = CardModule(self._card, module)
        return cast(Module, _BothModules(self, module, real) if self._compares else real)

    @contextlib.contextmanager
    def tolerance(self, ulps: float | None) -> Iterator[None]:
        """In this block, the floats of the emulator and of the card may be so far apart. With None, anything may."""
        before, self._ulps = self._ulps, ulps
        try:
            yield
        finally:
            self._ulps = before


class _BothModules:
    def __init__(self, gpu: Gpu, emulated: Module, real: CardModule) -> None:
        self.kernel_names, self.ptx = emulated.kernel_names, emulated.ptx
        self._gpu, self._emulated, self._real = gpu, emulated, real
        self._variables: dict[str, NDArray[Any]] = {}
        """The card's, as the test has asked for them."""

    def get_function(self, name: str) -> "_BothKernels":
        return _BothKernels(self, name)

    def get_global(self, name: str, dtype: "DTypeLike" = "uint8") -> "NDArray[Any]":
        return self._variables.setdefault(name, self._real.get_global(name, dtype)).view(dtype)

    def _start_afresh(self) -> None:
        """After a fault, which only one of them has had."""
        old = self._emulated
        self._emulated = Module(old._loaded.context, old._module)
        self._real.forget()


class _BothKernels:
    """The emulator goes first, since it names a fault's line. The test is left with the card's results."""

    def __init__(self, module: _BothModules, name: str) -> None:
        self._module = module
        self._real = module._real.get_function(name)
        self.name = module._emulated.get_function(name).name

    def __call__(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[object] = (),
        shared_mem: int = 0,
        *,
        reachable: Sequence[object] = (),
        cluster: int | Sequence[int] | None = None,
    ) -> None:
        module = self._module._emulated
        bound = (kernel := module.get_function(self.name))._signature.bind(args, reachable)
        outputs = {
            each.name: array for each, array in zip(bound.allocations, bound.arrays, strict=True) if each.is_writable
        }
        inputs = {name: array.copy() for name, array in outputs.items()}
        variables = {
            f"'{name}'": (module.get_global(name, real.dtype), real) for name, real in self._module._variables.items()
        }
        for emulated, real in variables.values():
            emulated[...] = real
        try:
            kernel(grid, block, args, shared_mem, reachable=reachable, cluster=cluster)
        except (MemoryFault, Trap, Deadlock, Hazard):
            self._module._start_afresh()
            raise
        pairs = {name: (array.copy(), array) for name, array in outputs.items()}
        for name, array in outputs.items():
            array[...] = inputs[name]
        self._real(grid, block, args, shared_mem, reachable=reachable, cluster=cluster)
        pairs |= variables
        for name, (emulated, real) in pairs.items() if (ulps := self._module._gpu._ulps) is not None else ():
            if not (real.dtype.kind in "biu" or arrays.is_float(real.dtype)) or real.itemsize > 8:
                emulated, real = (np.frombuffer(each.tobytes(), np.uint8) for each in (emulated, real))
            try:
                arrays.compare(
                    emulated, real, ulps if ulps and arrays.is_float(real.dtype) else None, ("emulator", "card")
                )
            except AssertionError as error:
                raise AssertionError(
                    f"{self.name} leaves {name} otherwise on the emulator than on the card: {error}"
                ) from None
