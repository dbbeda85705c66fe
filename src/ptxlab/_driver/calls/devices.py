"""Devices and what they say of themselves."""

import re
import struct

from ptxlab._device.attributes import LAST_ATTRIBUTE, attributes
from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.status import Failure, Status, require
from ptxlab._driver.abi import I32, U32, Int, Word, array, export, write_bytes, write_string
from ptxlab._driver.installed import InstalledGpu

_PROPERTIES = """
    8z 12 10 11z 1 2 3 4 5 6 7 13- 9z 75 76 14z 51z 15- 16 17- 18 19 20- 21 77 69- 22 23 73 74 70 71 72 45 46 24 25 26
    47 48 49 52 42 43 27 28 29 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 30z 31 32 33 34 50 35 40 41 36- 37 38
    108 39 78 79 80 81z 82 83 84 85 86 87- 88 89 90 91 95 96- 97z 100 101 106 109 111z 99 112 113 114 115 116 117 118
    119 121 125 120 129 130 131 133 134 139 140 143
"""
"""The attribute behind each field of `cudaDeviceProp` after `totalGlobalMem`. z: a size_t. -: gone in CUDA 13."""
_RESERVED_PROPERTIES = 56
_OLD_PROPERTIES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14)
_PEER_ACCESS, _LAST_PEER_ATTRIBUTE = 2, 5


@export("cuDeviceGetCount cudaGetDeviceCount")
def count(result: Int) -> None:
    result.value = len(DEVICES)


@export("cuDeviceGet")
def by_ordinal(result: Int, device: CudaDevice) -> None:
    result.value = device.ordinal


@export("cuDeviceGetName")
def name(text: int, capacity: I32, device: CudaDevice) -> None:
    write_string(text, capacity, InstalledGpu.of(device).name)


@export("cuDeviceGetUuid cuDeviceGetUuid_v2")
def uuid(result: int, device: CudaDevice) -> None:
    write_bytes(result, InstalledGpu.of(device).uuid.bytes)


@export("cuDeviceTotalMem_v2")
def total_memory(result: Word, device: CudaDevice) -> None:
    result.value = device.memory_bytes


@export("cuDeviceGetAttribute cudaDeviceGetAttribute")
def attribute(result: Int, number: I32, device: CudaDevice) -> None:
    require(0 < number <= LAST_ATTRIBUTE)
    result.value = attributes(device.gpu, device.position).get(number, 0)


@export("cuDeviceComputeCapability")
def capability(major: Int, minor: Int, device: CudaDevice) -> None:
    major.value, minor.value = divmod(device.gpu.sm, 10)


@export("cuDeviceGetProperties")
def old_properties(result: int, device: CudaDevice) -> None:
    array(Int, result, len(_OLD_PROPERTIES))[:] = [
        attributes(device.gpu, device.position)[number] for number in _OLD_PROPERTIES
    ]


def _write_properties(result: int, device: CudaDevice, fields: list[str]) -> None:
    layout = "256s16s12xN" + "".join("N" if "z" in field else "i" for field in fields) + f"{4 * _RESERVED_PROPERTIES}x"
    values = [attributes(device.gpu, device.position).get(int(field.rstrip("z-")), 0) for field in fields]
    write_bytes(
        result,
        struct.pack(
            layout,
            InstalledGpu.of(device).name.encode(),
            InstalledGpu.of(device).uuid.bytes,
            device.memory_bytes,
            *values,
        ),
    )


@export("cudaGetDeviceProperties@13")
def properties(result: int, device: CudaDevice) -> None:
    _write_properties(result, device, [field for field in _PROPERTIES.split() if "-" not in field])


@export("cudaGetDeviceProperties_v2")
def properties_of_12(result: int, device: CudaDevice) -> None:
    _write_properties(result, device, _PROPERTIES.split())


@export("cuDeviceGetPCIBusId cudaDeviceGetPCIBusId")
def bus_id(text: int, capacity: I32, device: CudaDevice) -> None:
    write_string(text, capacity, InstalledGpu.of(device).bus_id)


@export("cuDeviceGetByPCIBusId cudaDeviceGetByPCIBusId")
def by_bus_id(result: Int, text: str) -> None:
    found = re.fullmatch(r"(?:0+:)?([0-9a-fA-F]+):0+(?:\.0)?", text)
    for device in DEVICES:
        if found and int(found[1], 16) == device.position + 1:
            result.value = device.ordinal
            return
    raise Failure(Status.INVALID_DEVICE)


@export("cuDeviceCanAccessPeer cudaDeviceCanAccessPeer")
def can_access(result: Int, device: CudaDevice, peer: CudaDevice) -> None:
    result.value = device.can_access(peer)


@export("cuDeviceGetP2PAttribute cudaDeviceGetP2PAttribute")
def peer_attribute(result: Int, number: U32, device: CudaDevice, peer: CudaDevice) -> None:
    require(device is not peer, Status.INVALID_DEVICE)
    require(0 < number <= _LAST_PEER_ATTRIBUTE)
    result.value = number == _PEER_ACCESS and device.can_access(peer)


@export("cuDeviceGetExecAffinitySupport")
def supports_affinity(result: Int, kind: U32, device: CudaDevice) -> None:
    result.value = False
