"""Modules and kernels that run on a card, with the interface of the emulator's. Arrays are copied for each launch."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptxlab._api.arguments import Arguments, KernelSignature
from ptxlab._api.kernel import shape_of
from ptxlab._api.module import Module
from ptxlab._api.tensor_map import TensorMap
from ptxlab._api.texture import Texture
from ptxlab._engine.launch import Shape
from ptxlab._engine.program import TILE_MARK
from ptxlab._errors import Error, LaunchError, MemoryFault, Timeout, Trap, UnsupportedError, ValidationError
from ptxlab._isa.symbols import Placed, alignment, round_up, size_of
from ptxlab._ptx.module import Function
from ptxlab._testing import baseline, lanes
from ptxlab._toolkit.card import Card, DriverError
from ptxlab._toolkit.launch_layout import CLUSTER, COOPERATIVE, Dim3, LaunchAttribute, LaunchConfiguration

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_ERROR_LOG, _ERROR_LOG_SIZE, _MOST_DYNAMIC_SHARED, _ALLOWS_LARGE_CLUSTERS = 5, 6, 8, 14
_ALIGNMENT = 256
_FAULTS: dict[int, type[Error]] = {700: MemoryFault, 702: Timeout, 710: Trap, 714: MemoryFault, 715: Trap}
_FAULTS |= {716: MemoryFault, 717: MemoryFault, 718: Trap, 719: Trap}


class CardModule:
    def __init__(self, card: Card, parsed: Module) -> None:
        self.kernel_names, self.ptx = parsed.kernel_names, parsed.ptx
        self._card, self._parsed, self._handle, self._loaded_at = card, parsed, c_void_p(), -1
        self._mirrors: dict[str, NDArray[np.uint8]] = {}
        """Of the variables that the test has asked for."""
        self._load()

    def _load(self) -> c_void_p:
        self._card.enter()
        if self._loaded_at != self._card.resets:
            # An older driver takes newer text, if that uses nothing new.
            text = baseline.stamp(self.ptx, min(self._parsed._module.version, lanes.driver_ceiling(self._card)))
            log = ctypes.create_string_buffer(8192)
            options, values = (c_int * 2)(_ERROR_LOG, _ERROR_LOG_SIZE), (c_void_p * 2)(ctypes.addressof(log), len(log))
            try:
                self._card.call("cuModuleLoadDataEx", byref(self._handle), text.encode(), 2, options, values, log=log)
            except DriverError as error:
                raise ValidationError(f"{self._card.name} refuses the module: {error}") from None
            self._loaded_at = self._card.resets
        return self._handle

    def forget(self) -> None:
        """The next launch loads it anew."""
        self._loaded_at = -1

    def get_function(self, name: str) -> "CardKernel":
        return CardKernel(self, self._parsed._kernel_named(name))

    def _place(self, name: str) -> tuple[c_uint64, int]:
        address, size = c_uint64(), c_size_t()
        self._card.call("cuModuleGetGlobal_v2", byref(address), byref(size), self._load(), name.encode())
        return address, size.value

    def get_global(self, name: str, dtype: "DTypeLike" = "uint8") -> "NDArray[Any]":
        """A copy that is written before each launch, and read back after it."""
        name = self._parsed._variable_named(name).name
        if name not in self._mirrors:
            try:
                address, size = self._place(name)
                self._mirrors[name] = mirror = np.empty(size, np.uint8)
                self._card.call("cuMemcpyDtoH_v2", c_void_p(mirror.ctypes.data), address, c_size_t(size))
            except DriverError as error:
                raise LaunchError(f"{self._card.name} cannot read '{name}': {error}") from None
        return self._mirrors[name].view(dtype)


class _MirroredArray(NamedTuple):
    host: int
    device: int
    size: int
    is_writable: bool = True


class CardKernel:
    def __init__(self, module: CardModule, function: Function) -> None:
        self.name, self._module, self._card = function.name, module, module._card
        self._parameters, end = list[Placed](), 0
        for variable in function.header.signature.parameters:
            start, size = round_up(end, alignment(variable)), size_of(variable, function.source)
            self._parameters.append(Placed(variable, "param", start, size))
            end = start + size
        self._signature = KernelSignature(self._parameters)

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
        arguments = self._signature.bind(args, ())
        described = next((each for each in args if isinstance(each, TensorMap | Texture)), None)
        if len(reachable) or described:
            what = f"a `{type(described).__name__}`" if described else "`reachable`"
            raise UnsupportedError(f"{what} does not work on a card, where arrays have other addresses")
        if TILE_MARK in self._module._parsed._module.variables:
            block = self._module._parsed.get_function(self.name)._program.block_for(shape_of("block", block))
        attributes = {} if cluster is None else {CLUSTER: shape_of("cluster", cluster)}
        if "%envreg" in self._module.ptx and self._module._parsed.get_function(self.name)._program.reads_workspace:
            attributes[COOPERATIVE] = (1, 0, 0)
        shape = (*shape_of("grid", grid), *shape_of("block", block), int(shared_mem))
        buffers: list[c_uint64] = []
        try:
            self._launch(shape, attributes, arguments, buffers)
        except DriverError as error:
            if error.status in _FAULTS:
                buffers.clear()
                self._card.reset()
            failure = _FAULTS.get(error.status, LaunchError)(f"on {self._card.name}: {error}")
            failure.kernel = self.name
            raise failure from None
        finally:
            for buffer in buffers:
                self._card.call("cuMemFree_v2", buffer)

    def _launch(
        self, shape: tuple[int, ...], attributes: dict[int, Shape], arguments: Arguments, buffers: list[c_uint64]
    ) -> None:
        """shape: the grid, the block and the bytes of dynamic shared memory."""
        call, function = self._card.call, c_void_p()
        call("cuModuleGetFunction", byref(function), self._module._load(), self.name.encode())
        call("cuFuncSetAttribute", function, _MOST_DYNAMIC_SHARED, shape[-1])
        copies = self._allocate(arguments, buffers)
        for name, mirror in self._module._mirrors.items():
            copies.append(_MirroredArray(mirror.ctypes.data, self._module._place(name)[0].value, mirror.size))
        copies = [copy for copy in copies if copy.size]
        for copy in copies:
            call("cuMemcpyHtoD_v2", c_uint64(copy.device), c_void_p(copy.host), c_size_t(copy.size))
        data = ctypes.create_string_buffer(bytes(arguments.parameters))
        pointers = (c_void_p * len(self._parameters))(
            *(ctypes.addressof(data) + each.offset for each in self._parameters)
        )
        if attributes:
            listed = (LaunchAttribute * len(attributes))()
            for entry, (number, value) in zip(listed, attributes.items(), strict=True):
                entry.number, entry.value[: ctypes.sizeof(Dim3)] = number, bytes(Dim3(*value))
            sizes = Dim3(*shape[:3]), Dim3(*shape[3:6]), shape[6]
            configuration = byref(LaunchConfiguration(*sizes, 0, ctypes.addressof(listed), len(listed)))
            if CLUSTER in attributes:
                call("cuFuncSetAttribute", function, _ALLOWS_LARGE_CLUSTERS, 1)
            call("cuLaunchKernelEx", configuration, function, pointers if self._parameters else None, None)
        else:
            call("cuLaunchKernel", function, *shape, None, pointers if self._parameters else None, None)
        call("cuCtxSynchronize")
        for copy in (copy for copy in copies if copy.is_writable):
            call("cuMemcpyDtoH_v2", c_void_p(copy.host), c_uint64(copy.device), c_size_t(copy.size))

    def _allocate(self, arguments: Arguments, buffers: list[c_uint64]) -> list[_MirroredArray]:
        """Arrays keep their overlaps and their alignment. Their parameters are given the new addresses."""
        groups: list[list[Any]] = []
        for each in sorted(arguments.allocations, key=lambda each: each.start):
            if not groups or each.start >= max(other.start + other.size for other in groups[-1]):
                groups.append([])
            groups[-1].append(each)
        copies = []
        for group in groups:
            start, buffer = group[0].start // _ALIGNMENT * _ALIGNMENT, c_uint64()
            size = max(each.start + each.size for each in group) - start
            self._card.call("cuMemAlloc_v2", byref(buffer), c_size_t(max(size, 1)))
            buffers.append(buffer)
            for each in group:
                copies.append(
                    _MirroredArray(
                        each.start, address := buffer.value + each.start - start, each.size, each.is_writable
                    )
                )
                arguments.parameters[self._signature.place_of(each.name)] = address.to_bytes(8, "little")
        return copies
