"""A GPU behind a CUDA driver. Only what every version of the driver API has is used."""

import ctypes
from ctypes import byref, c_int, c_void_p
from pathlib import Path
from typing import Any

from ptxlab._errors import SetupError
from ptxlab._ptx.target import Version

_MAJOR, _MINOR = 75, 76
_OUR_DRIVER = "ptxlab_driver"
"""A symbol by which a driver that runs on ptxlab says so. Its device's name may say so too."""


class DriverError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


def open_library(path: str, symbol: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(Path(path).resolve()) if Path(path).is_file() else path)
    except OSError as error:
        raise SetupError(f"cannot load {path}: {error}") from None
    if not hasattr(library, symbol):
        raise SetupError(f"{path} does not export {symbol}")
    return library


class Card:
    def __init__(self, path: str, ordinal: int = 0) -> None:
        self._library, self._device, self._context = open_library(path, "cuInit"), c_int(), c_void_p()
        major, minor, version, name = c_int(), c_int(), c_int(), ctypes.create_string_buffer(256)
        try:
            self.call("cuInit", 0)
            self.call("cuDeviceGet", byref(self._device), ordinal)
            self.call("cuDeviceGetName", name, len(name), self._device)
            self.call("cuDeviceGetAttribute", byref(major), _MAJOR, self._device)
            self.call("cuDeviceGetAttribute", byref(minor), _MINOR, self._device)
            self.call("cuDriverGetVersion", byref(version))
        except DriverError as error:
            raise SetupError(f"{path} has no GPU to use: {error}") from None
        self.name, self.sm = name.value.decode(errors="replace"), 10 * major.value + minor.value
        self.cuda = Version(version.value // 1000, version.value % 1000 // 10)
        self.is_hardware = not hasattr(self._library, _OUR_DRIVER) and "ptxlab" not in self.name.lower()
        self.resets = 0

    @staticmethod
    def every(path: str) -> "list[Card]":
        first, count = Card(path), c_int()
        first.call("cuDeviceGetCount", byref(count))
        return [first, *(Card(path, ordinal) for ordinal in range(1, count.value))]

    def enter(self) -> None:
        """Makes it the GPU of this thread."""
        try:
            if not self._context:
                self.call("cuDevicePrimaryCtxRetain", byref(self._context), self._device)
            self.call("cuCtxSetCurrent", self._context)
        except DriverError as error:
            raise SetupError(f"{self.name} cannot be used: {error}") from None

    def reset(self) -> None:
        """After a fault, which spoils the context and all that was loaded in it."""
        self._context, self.resets = c_void_p(), self.resets + 1
        self._library.cuDevicePrimaryCtxReset(self._device)

    def call(self, name: str, *arguments: Any, log: Any = None) -> None:
        if not hasattr(self._library, name):
            raise SetupError(f"this driver does not export {name}")
        if status := self._library[name](*arguments):
            text = ctypes.c_char_p()
            if hasattr(self._library, "cuGetErrorName"):
                self._library.cuGetErrorName(status, byref(text))
            details = (text.value or b"error %d" % status) + b" " + (log.value if log else b"")
            raise DriverError(status, f"{name}: {details.decode(errors='replace').strip()}")
