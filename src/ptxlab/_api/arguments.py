"""Python objects to a kernel's parameters, and to the allocations that it may access."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ptxlab._api.tensor_map import TensorMap
from ptxlab._engine.memory import Allocation, Buffer
from ptxlab._errors import LaunchError, UnsupportedError
from ptxlab._isa.symbols import Placed

_POINTER_BYTES = 8
_ON_THE_HOST = (1, 3, 11, 13)
"""DLPack's devices: the CPU, CUDA's and ROCm's pinned memory, and CUDA's managed memory."""
_VERSIONED, _FLAGS_OFFSET, _READ_ONLY = b"dltensor_versioned", 24, 1
_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_first_byte: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer
_SEQUENCES = (tuple, list)
_NUMBERS = (int, float)
_C_VALUES = (ctypes._SimpleCData, ctypes.Structure, ctypes.Union)


class ImageArgument:
    """What a launch needs of a `Texture`, which is imported only by those who use one."""

    _array: np.ndarray[Any, Any]
    handle: int


class KernelSignature:
    def __init__(self, parameters: Sequence[Placed]) -> None:
        self._slots = [
            (f"argument {index} '{each.variable.name}'", each, slice(each.offset, each.offset + each.size))
            for index, each in enumerate(parameters)
        ]
        self._size = self._slots[-1][2].stop if parameters else 0

    def place_of(self, name: str) -> slice:
        """In the parameters, of the argument that an allocation is named after."""
        return next(place for each, _, place in self._slots if each == name)

    def bind(self, values: Sequence[object], reachable: Sequence[object]) -> "Arguments":
        if not isinstance(values, _SEQUENCES) or not isinstance(reachable, _SEQUENCES):
            name, wrong = ("reachable", reachable) if isinstance(values, _SEQUENCES) else ("args", values)
            raise LaunchError(f"{name} must be a tuple, such as (x,), not {type(wrong).__name__}")
        if len(values) != len(self._slots):
            declared = ", ".join(f"{_type_of(parameter)} {parameter.variable.name}" for _, parameter, _ in self._slots)
            raise LaunchError(f"the kernel takes {len(self._slots)} arguments ({declared}), but got {len(values)}")
        arguments = Arguments(self._size)
        for (name, parameter, place), value in zip(self._slots, values, strict=True):
            arguments.parameters[place] = arguments.encode(name, parameter, value)
        for index, value in enumerate(reachable):
            name = f"reachable[{index}]"
            if isinstance(value, ImageArgument):
                arguments.register_texture(name, value)
            else:
                arguments.register(name, _array(name, value))
        return arguments


class Arguments:
    """Keeps the arrays alive, and so must outlive the launch."""

    def __init__(self, size: int) -> None:
        self.parameters = bytearray(size)
        self.allocations: list[Allocation] = []
        self.arrays: list[np.ndarray[Any, Any]] = []
        self.textures: list[ImageArgument] = []

    def encode(self, name: str, parameter: Placed, value: object) -> bytes:
        if isinstance(value, np.generic):
            data = value.tobytes()
        elif isinstance(value, _NUMBERS):
            return _python_number(name, parameter, value)
        elif isinstance(value, TensorMap):
            data, tensor = value._bytes, value._array
            size = (
                sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.strides, strict=True))
                + tensor.itemsize
            )
            self._allow(Allocation(tensor.ctypes.data, size, tensor.flags.writeable, f"the array of {name}"), tensor)
            if parameter.size == _POINTER_BYTES:
                (copy := Buffer(len(data))).bytes[:] = data
                data = self.register(name, np.asarray(copy.bytes)).to_bytes(_POINTER_BYTES, "little")
        elif isinstance(value, ImageArgument):
            data = self.register_texture(name, value).to_bytes(_POINTER_BYTES, "little")
        elif isinstance(value, _C_VALUES):
            data = bytes(value)
        else:
            array = None if value is None else _array(name, value)
            is_aggregate = bool(parameter.variable.shape) or parameter.variable.vector > 1
            if array is not None and (is_aggregate or (array.ndim == 0 and parameter.size != _POINTER_BYTES)):
                data = array.tobytes()
            elif parameter.size != _POINTER_BYTES or parameter.variable.type == "f64":
                raise LaunchError(
                    f"{name} is {'None' if array is None else 'an array'}, but a {_type_of(parameter)} is no pointer"
                )
            elif array is not None and (space := parameter.variable.points_to) not in (None, "generic", "global"):
                raise UnsupportedError(f"{name} points to .{space} memory, where an array cannot be placed yet")
            else:
                return (0 if array is None else self.register(name, array)).to_bytes(_POINTER_BYTES, "little")
        if len(data) != parameter.size:
            found = f"{type(value).__name__}, of {len(data)} bytes"
            raise LaunchError(f"{name} is {found}, but the parameter is a {_type_of(parameter)}, of {parameter.size}")
        return data

    def register(self, name: str, array: np.ndarray[Any, Any]) -> int:
        flags = array.flags
        if not (flags.forc or array.transpose(np.argsort(array.strides)).flags.f_contiguous):
            raise LaunchError(
                f"{name} is a view with gaps or in reverse, but a kernel gets only its address: pass a contiguous array"
            )
        # The first is several times as quick, but not for every array.
        is_plain = flags.carray and array.size and array.dtype.kind in "biufc"
        address: int = ctypes.addressof(_first_byte(array)) if is_plain else array.ctypes.data
        self._allow(Allocation(address, array.nbytes, flags.writeable, name), array)
        return address

    def register_texture(self, name: str, texture: ImageArgument) -> int:
        array = texture._array
        self.textures.append(texture)
        self._allow(Allocation(array.ctypes.data, array.nbytes, False, f"the array of {name}"), array)
        return texture.handle

    def _allow(self, allocation: Allocation, array: np.ndarray[Any, Any]) -> None:
        self.arrays.append(array)
        self.allocations.append(allocation)


def _array(name: str, value: Any) -> np.ndarray[Any, Any]:
    """A view of any kind of array, never a copy."""
    if isinstance(value, np.ndarray):
        array = value
    else:
        try:
            array = _from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(memoryview(value))
        except (TypeError, ValueError, RuntimeError, BufferError) as error:
            kinds = "an array in host memory (NumPy, torch, DLPack or a buffer), a scalar or a ctypes structure"
            raise LaunchError(f"{name} is {type(value).__name__}, but must be {kinds}: {error}") from None
    if array.dtype.hasobject or not array.dtype.isnative:
        raise LaunchError(f"{name} has the dtype {array.dtype.str}, which a kernel cannot read")
    return array


def _from_dlpack(value: Any) -> np.ndarray[Any, Any]:
    if value.__dlpack_device__()[0] not in _ON_THE_HOST:
        raise ValueError("it is on another device")
    if type(value).__module__.partition(".")[0] == "torch" or hasattr(value, "untyped_storage"):
        import torch  # type: ignore[import-not-found,unused-ignore]

        # NumPy has no bfloat16 or float8, and only the bytes matter here.
        as_integers = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}.get(value.element_size())
        if value.is_conj() or value.is_neg():
            raise LaunchError("a tensor is a conjugated or negated view, whose memory holds other values: clone it")
        value = value.detach().view(as_integers) if as_integers else value.detach()
    array = np.from_dlpack(value)
    return array if array.flags.writeable or _is_read_only(value) else np.asarray(_Writable(array))


def _is_read_only(value: Any) -> bool:
    """NumPy says so of all that comes from before DLPack 1.0, and until 2.2.5 of all that comes at all."""
    try:
        capsule = value.__dlpack__(max_version=(1, 0))
    except TypeError:
        return False
    if not _is_capsule(capsule, _VERSIONED):
        return False
    return bool(ctypes.c_uint64.from_address(_address_in(capsule, _VERSIONED) + _FLAGS_OFFSET).value & _READ_ONLY)


class _Writable:
    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self._owner = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def _type_of(parameter: Placed) -> str:
    return f".{parameter.variable.type}" + "".join(f"[{extent}]" for extent in parameter.variable.shape)


def _python_number(name: str, parameter: Placed, value: float) -> bytes:
    """It takes the parameter's type, if it fits."""
    kind, size = parameter.variable.type[0], parameter.size
    shown = "huge" if isinstance(value, int) and value.bit_length() > 256 else repr(value)
    problem = f"{name} is {shown}, which is not a {_type_of(parameter)}"
    if parameter.variable.shape:
        raise LaunchError(f"{problem}: pass its bytes, a NumPy scalar or a ctypes structure")
    try:
        if kind == "f" or (kind == "b" and isinstance(value, float)):
            return struct.pack({2: "<e", 4: "<f", 8: "<d"}[size], value)
        # Compilers declare C's signed integers as .u32 too, so either reading of the bits is allowed.
        if isinstance(value, int):
            return value.to_bytes(size, "little", signed=value < 0)
    except (OverflowError, KeyError, struct.error):
        pass
    raise LaunchError(problem)
