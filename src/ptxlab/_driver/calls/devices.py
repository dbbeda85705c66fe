"""Devices and what they say of themselves."""

import re
import struct

from ptxlab._driver.abi import I32, U32, Int, Word, array, export, write_bytes, write_string
from ptxlab._driver.core import boards
from ptxlab._driver.core.devices import DEVICES, Device
from ptxlab._driver.status import Failure, Status, require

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
def by_ordinal(result: Int, device: Device) -> None:
    result.value = device.ordinal


@export("cuDeviceGetName")
def name(text: int, capacity: I32, device: Device) -> None:
    write_string(text, capacity, device.name)


@export("cuDeviceGetUuid cuDeviceGetUuid_v2")
def uuid(result: int, device: Device) -> None:
    write_bytes(result, device.uuid.bytes)


@export("cuDeviceTotalMem_v2")
def total_memory(result: Word, device: Device) -> None:
    result.value = device.memory_bytes


@export("cuDeviceGetAttribute cudaDeviceGetAttribute")
def attribute(result: Int, number: I32, device: Device) -> None:
    require(0 < number <= boards.LAST_ATTRIBUTE)
    result.value = device.attributes.get(number, 0)


@export("cuDeviceComputeCapability")
def capability(major: Int, minor: Int, device: Device) -> None:
    major.value, minor.value = divmod(device.gpu.sm, 10)


@export("cuDeviceGetProperties")
def old_properties(result: int, device: Device) -> None:
    array(Int, result, len(_OLD_PROPERTIES))[:] = [device.attributes[number] for number in _OLD_PROPERTIES]


def _write_properties(result: int, device: Device, fields: list[str]) -> None:
    layout = "256s16s12xN" + "".join("N" if "z" in field else "i" for field in fields) + f"{4 * _RESERVED_PROPERTIES}x"
    values = [device.attributes.get(int(field.rstrip("z-")), 0) for field in fields]
    write_bytes(result, struct.pack(layout, device.name.encode(), device.uuid.bytes, device.memory_bytes, *values))


@export("cudaGetDeviceProperties@13")
def properties(result: int, device: Device) -> None:
    _write_properties(result, device, [field for field in _PROPERTIES.split() if "-" not in field])


@export("cudaGetDeviceProperties_v2")
def properties_of_12(result: int, device: Device) -> None:
    _write_properties(result, device, _PROPERTIES.split())


@export("cuDeviceGetPCIBusId cudaDeviceGetPCIBusId")
def bus_id(text: int, capacity: I32, device: Device) -> None:
    write_string(text, capacity, device.bus_id)


@export("cuDeviceGetByPCIBusId cudaDeviceGetByPCIBusId")
def by_bus_id(result: Int, text: str) -> None:
    found = re.fullmatch(r"(?:0+:)?([0-9a-fA-F]+):0+(?:\.0)?", text)
    for device in DEVICES:
        if found and int(found[1], 16) == int(device.bus_id.split(":")[1], 16):
            result.value = device.ordinal
            return
    raise Failure(Status.INVALID_DEVICE)


@export("cuDeviceCanAccessPeer cudaDeviceCanAccessPeer")
def can_access(result: Int, device: Device, peer: Device) -> None:
    result.value = device.can_access(peer)


@export("cuDeviceGetP2PAttribute cudaDeviceGetP2PAttribute")
def peer_attribute(result: Int, number: U32, device: Device, peer: Device) -> None:
    require(device is not peer, Status.INVALID_DEVICE)
    require(0 < number <= _LAST_PEER_ATTRIBUTE)
    result.value = number == _PEER_ACCESS and device.can_access(peer)


@export("cuDeviceGetExecAffinitySupport")
def supports_affinity(result: Int, kind: U32, device: Device) -> None:
    result.value = False
