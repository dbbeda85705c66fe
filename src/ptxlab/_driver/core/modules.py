"""Code: an image, a library that loads it into each context, and a module that has it in one."""

import collections
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from ptxlab import _containers
from ptxlab._driver import journal
from ptxlab._driver.core.contexts import Context
from ptxlab._driver.core.devices import DEVICES
from ptxlab._driver.core.handles import OPEN, Handle
from ptxlab._driver.core.memory import SPACE, Block, Memory
from ptxlab._driver.journal import Kind
from ptxlab._driver.status import Failure, Status, require
from ptxlab._engine.gpus import Gpu
from ptxlab._engine.memory import ModuleMemory
from ptxlab._engine.program import preparing
from ptxlab._errors import Error, UnsupportedError
from ptxlab._ptx import linker
from ptxlab._ptx.source import Source
from ptxlab._validate.module import JudgedModule, overlook

_STATUSES: dict[type[Error], tuple[Status, Kind]] = {
    _containers.NoPtx: (Status.NO_BINARY_FOR_GPU, Kind.UNSUPPORTED),
    _containers.WrongGpu: (Status.NO_BINARY_FOR_GPU, Kind.MISUSE),
    _containers.DamagedImage: (Status.INVALID_IMAGE, Kind.MISUSE),
    UnsupportedError: (Status.NOT_SUPPORTED, Kind.UNSUPPORTED),
}
ORIGINALS = collections.deque[tuple[bytes, list[str]]](maxlen=16)
"""Cubins that an adapter saw being made, with their PTX. The copy inside a cubin has lost its source lines."""


@contextmanager
def loading() -> Iterator[None]:
    try:
        with preparing():
            yield
    except Error as error:
        status, kind = _STATUSES.get(type(error), (Status.INVALID_PTX, Kind.MISUSE))
        raise Failure(status, str(error) if type(error) in _STATUSES else journal.describe(error), kind) from None


def parse(image: bytes, gpu: Gpu, name: str) -> JudgedModule:
    with loading():
        is_text = _containers.is_text(image)
        require(not is_text or b".version" in image, Status.INVALID_IMAGE, f"{name} is not PTX, a cubin or a fatbin")
        units = next((units for cubin, units in list(ORIGINALS) if cubin.startswith(image)), None)
        module = JudgedModule(Source(linker.link(units or _containers.extract_ptx(image, gpu.sm)), name), overlook)
        if not module.target.runs_on(gpu.sm):
            note = f"code for {module.target} does not run on {gpu}: use `ptxlab exec --gpu sm_{module.target.sm}`"
            raise Failure(Status.INVALID_PTX, note)
        # A driver compiles text as it loads it, so that is when programs expect to hear of errors.
        if is_text:
            module.judge_all()
        return module


class Module(Handle):
    def __init__(self, context: Context, parsed: JudgedModule, library: "Library | None" = None) -> None:
        super().__init__(context)
        self.context, self.parsed, self.library = context, parsed, library
        self.memory = ModuleMemory(parsed)
        self.functions: dict[str, Handle] = {}
        self._blocks: list[Block] = []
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
            block = Block(Memory.VARIABLE, size, self.context.device, self.context, None, 0, start, start, self.memory)
            block.name = name
            SPACE.commit(block)
            self._blocks.append(block)

    def close(self) -> None:
        super().close()
        for function in self.functions.values():
            function.close()
        for block in self._blocks:
            if block.context:
                SPACE.release(block)


class Library(Handle):
    def __init__(self, read: Callable[[], bytes], name: str) -> None:
        super().__init__()
        self._read, self._name = read, name
        self._parsed: dict[int, JudgedModule] = {}
        self._modules: dict[Context, Module] = {}
        self.kernels: dict[str, Kernel] = {}
        self.managed: dict[str, tuple[Block, memoryview]] = {}
        """Variables of which all contexts have the one copy."""

    def parsed(self, gpu: Gpu) -> JudgedModule:
        if gpu.sm not in self._parsed:
            with loading():
                self._parsed[gpu.sm] = parse(self._read(), gpu, self._name)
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

    def module(self, context: Context) -> Module:
        if context not in self._modules or self._modules[context].handle not in OPEN:
            self._modules[context] = module = Module(context, self.parsed(context.device.gpu), self)
            for name, variable in module.parsed.variables.items():
                if variable.is_managed and not variable.external and name not in self.managed:
                    address, memory = module.variable(name)
                    if block := SPACE.find(address):
                        block.context, self.managed[name] = None, (block, memory)
        return self._modules[context]

    def kernel(self, name: str) -> "Kernel":
        return self.kernels.get(name) or self.kernels.setdefault(name, Kernel(self, name))

    def close(self) -> None:
        super().close()
        for handle in [*self._modules.values(), *self.kernels.values()]:
            handle.close()
        for block, _ in self.managed.values():
            SPACE.release(block)


class Kernel(Handle):
    """A library's kernel, in no particular context."""

    def __init__(self, library: Library, name: str) -> None:
        super().__init__()
        self.library, self.name = library, name
        self.attributes: dict[int, dict[int, int]] = {}
        """What was set, by device."""


def read_image(address: int) -> bytes:
    require(address)
    with loading():
        return _containers.read_image(address)


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        raise Failure(Status.FILE_NOT_FOUND) from None
