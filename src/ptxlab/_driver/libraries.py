"""A library, which loads its code into each context, and a module, which has it in one."""

from collections.abc import Callable, Collection

from ptxlab._device.contexts import CudaContext
from ptxlab._device.devices import DEVICES
from ptxlab._device.handles import Handle
from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind
from ptxlab._device.modules import LoadedModule
from ptxlab._device.status import Failure, Status
from ptxlab._driver import threads
from ptxlab._driver.loading import loading, parse
from ptxlab._engine.gpus import GpuProfile
from ptxlab._validate.module import JudgedModule


class CudaModule(Handle, LoadedModule):
    def __init__(
        self,
        context: CudaContext,
        parsed: JudgedModule,
        read_image: Callable[[], bytes],
        library: "CudaLibrary | None" = None,
    ) -> None:
        Handle.__init__(self, context)
        LoadedModule.__init__(self, context, parsed)
        self.library, self.read_image = library, read_image
        self.functions: dict[str, Handle] = {}
        self._blocks: list[MemoryBlock] = []
        self._published = 0
        for name, (block, memory) in library.managed.items() if library else ():
            if name in parsed.variables:
                self.memory.share(parsed.variables[name], block.start, memory)

    def variable(self, name: str) -> tuple[int, memoryview]:
        """Its address for the host's calls, and its bytes."""
        variable = self.parsed.variables.get(name)
        if not variable or variable.space not in ("global", "const"):
            raise Failure(Status.NOT_FOUND)
        with loading():
            address, memory = self.memory.place(variable)
        if variable.space == "const":
            assert self.memory.constants
            address += self.memory.constants.address
            self._grant(address, len(memory), f"constant '{name}'")
        self.publish()
        return address, memory

    def publish(self) -> None:
        """A variable's address may reach the host or another module, so all must know of it."""
        self.memory.publish()
        for start, size, _, name, _ in self.memory.allocations[self._published :]:
            self._grant(start, size, name)
        self._published = len(self.memory.allocations)

    def _grant(self, start: int, size: int, name: str) -> None:
        if size and not SPACE.find(start):
            block = MemoryBlock(MemoryKind.VARIABLE, size, self.context.device, self.context, name=name)
            block.start, block.host, block.storage = start, start, self.memory
            SPACE.commit(block)
            self._blocks.append(block)

    def close(self) -> None:
        super().close()
        threads.REPEATABLE.clear()
        for function in self.functions.values():
            function.close()
        for block in self._blocks:
            if block.context:
                SPACE.release(block)


class CudaLibrary(Handle):
    def __init__(self, read: Callable[[], bytes], name: str) -> None:
        super().__init__()
        self._read, self.name = read, name
        self._parsed: dict[int, JudgedModule] = {}
        self.modules: dict[CudaContext, CudaModule] = {}
        self.kernels: dict[str, LibraryKernel] = {}
        self.managed: dict[str, tuple[MemoryBlock, memoryview]] = {}
        """Variables of which all contexts have the one copy."""

    def parsed(self, gpu: GpuProfile) -> JudgedModule:
        if gpu.sm not in self._parsed:
            with loading():
                self._parsed[gpu.sm] = parse(self._read(), gpu, self.name)
        return self._parsed[gpu.sm]

    def kernel_names(self) -> Collection[str]:
        """As the first GPU that can load it has them."""
        failures = []
        for device in DEVICES:
            try:
                return self.parsed(device.gpu).kernels
            except Failure as failure:
                failures.append(failure)
        raise failures[0]

    def module(self, context: CudaContext) -> CudaModule:
        if context not in self.modules or not self.modules[context].is_open:
            self.modules[context] = module = CudaModule(context, self.parsed(context.device.gpu), self._read, self)
            for name, variable in module.parsed.variables.items():
                if variable.is_managed and not variable.external and name not in self.managed:
                    address, memory = module.variable(name)
                    if block := SPACE.find(address):
                        block.context, self.managed[name] = None, (block, memory)
        return self.modules[context]

    def kernel(self, name: str) -> "LibraryKernel":
        return self.kernels.get(name) or self.kernels.setdefault(name, LibraryKernel(self, name))

    def close(self) -> None:
        super().close()
        for handle in [*self.modules.values(), *self.kernels.values()]:
            handle.close()
        for block, _ in self.managed.values():
            SPACE.release(block)


class LibraryKernel(Handle):
    """A library's kernel, in no particular context."""

    stub = 0
    """The host function that stands for it in a program of nvcc's."""

    def __init__(self, library: CudaLibrary, name: str) -> None:
        super().__init__()
        self.library, self.name = library, name
        self.attributes: dict[int, dict[int, int]] = {}
        """What was set, by device."""
