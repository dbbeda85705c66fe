import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from ptxlab._api.arguments import KernelSignature
from ptxlab._device.modules import Launch, LoadedKernel
from ptxlab._device.timeline import TIMELINE
from ptxlab._engine import launch
from ptxlab._errors import LaunchError, UnsupportedError
from ptxlab._toolkit.registers import RegisterCount

_WHOLE_NUMBERS = (int, Integral)


class Kernel:
    """A kernel that is ready to launch. It comes from `Module.get_function`."""

    __module__ = "ptxlab"

    def __init__(self, loaded: LoadedKernel) -> None:
        self._loaded, self._program = loaded, loaded.program
        self._signature = KernelSignature(self._program.parameters)
        self._registers = RegisterCount(self._program)
        self._checked: launch.Plan | None = None

    @property
    def name(self) -> str:
        return self._program.kernel.name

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
        """Run the kernel to its end. Arrays are used in place.

        shared_mem: the bytes of dynamic shared memory for each block.
        reachable: arrays and textures that the kernel reaches only through what is stored in other arguments.
        cluster: the blocks of each cluster, unless the kernel says so itself.

        The launch is cooperative if the kernel can synchronise its grid.
        """
        try:
            if self._program.is_tiled and isinstance(args, Sequence) and len(args) < len(self._program.parameters):
                self._program.refuse_hidden_parameters()
            plan = self._plan(shape_of("grid", grid), shape_of("block", block), shared_mem, cluster)
            arguments = self._signature.bind(args, reachable)
        except (LaunchError, UnsupportedError) as error:
            error.kernel = self.name
            raise
        context, peers = self._loaded.context, None
        if arguments.textures:
            from ptxlab._device import images

            # Their descriptors lie in the memory that all devices share.
            images.show_table(context.device)
            peers = 0
        TIMELINE.perform(Launch(plan, arguments.parameters, arguments.allocations, peers), context)

    def _plan(self, grid: launch.Shape, block: launch.Shape, shared_mem: Any, cluster: Any) -> launch.Plan:
        if not isinstance(shared_mem, _WHOLE_NUMBERS) or shared_mem < 0:
            raise LaunchError(f"shared_mem must be a number of bytes, not {shared_mem!r}")
        cluster = None if cluster is None else shape_of("cluster", cluster)
        plan = self._loaded.plan(grid, block, int(shared_mem), cluster, self._program.reads_workspace)
        if plan is not self._checked:
            self._registers.check(block)
            self._checked = plan
        return plan

    def __repr__(self) -> str:
        return f"<ptxlab.Kernel {self.name}>"


def shape_of(name: str, extents: Any) -> launch.Shape:
    if type(extents) is int:
        return extents, 1, 1
    try:
        numbers = [*map(operator.index, extents if hasattr(extents, "__len__") else (extents,))]
    except TypeError:
        numbers = []
    if not 1 <= len(numbers) <= 3:
        raise LaunchError(f"the {name} must be one to three whole numbers, not {extents!r}")
    numbers += (1, 1)
    return numbers[0], numbers[1], numbers[2]
