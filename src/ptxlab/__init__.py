"""Test NVIDIA GPU code without the GPU.

The public interface is ``__all__``, here and in ``toolkits`` and ``testing``. All else is private.
"""

from typing import TYPE_CHECKING

from ptxlab._errors import (
    Deadlock,
    Error,
    Hazard,
    HazardWarning,
    InvalidPtxWarning,
    LaunchError,
    MemoryFault,
    ParseError,
    SetupError,
    Timeout,
    Trap,
    UnsupportedError,
    ValidationError,
)

if TYPE_CHECKING:
    from ptxlab._api import Device, Kernel, Module, TensorMap, load
    from ptxlab._api.texture import Texture

__version__ = "0.1.0"
__all__ = [
    "Deadlock",
    "Device",
    "Error",
    "Hazard",
    "HazardWarning",
    "InvalidPtxWarning",
    "Kernel",
    "LaunchError",
    "MemoryFault",
    "Module",
    "ParseError",
    "SetupError",
    "TensorMap",
    "Texture",
    "Timeout",
    "Trap",
    "UnsupportedError",
    "ValidationError",
    "load",
]


def __getattr__(name: str) -> object:
    # The engine loads on first use, so that work which only reads PTX starts fast.
    if name not in __all__:
        raise AttributeError(f"module 'ptxlab' has no attribute {name!r}")
    from ptxlab._garbage import import_for_good

    home = import_for_good("ptxlab._api.texture" if name == "Texture" else "ptxlab._api")
    value = globals()[name] = getattr(home, name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
