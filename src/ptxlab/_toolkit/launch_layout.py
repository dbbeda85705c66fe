"""CUDA's `CUlaunchConfig`, which the plugin hands to a real driver and ptxlab's own driver reads."""

import ctypes
from ctypes import c_uint8, c_uint32, c_uint64

COOPERATIVE, CLUSTER = 2, 4
"""Numbers of attributes."""


class Dim3(ctypes.Structure):
    _fields_ = (("x", c_uint32), ("y", c_uint32), ("z", c_uint32))

    def read(self) -> tuple[int, int, int]:
        return self.x, self.y, self.z


class LaunchAttribute(ctypes.Structure):
    _fields_ = (("number", c_uint32), ("padding", c_uint32), ("value", c_uint8 * 64))


class LaunchConfiguration(ctypes.Structure):
    """The runtime's `shared` is a size_t, whose low half lies where the driver's does."""

    _fields_ = (
        ("grid", Dim3),
        ("block", Dim3),
        ("shared", c_uint32),
        ("stream", c_uint64),
        ("attributes", c_uint64),
        ("attribute_count", c_uint32),
    )
