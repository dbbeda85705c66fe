"""The `nvidia-smi` that `ptxlab exec` puts on PATH. Scripts ask it whether there is a GPU, and which."""

import argparse
import sys
from collections.abc import Callable

from ptxlab._driver import installed
from ptxlab._driver.calls.startup import VERSION
from ptxlab._driver.installed import InstalledGpu
from ptxlab._errors import SetupError
from ptxlab._libraries.nvml import DRIVER_VERSION

_NO_SUCH_DEVICE = 6
_FIELDS: dict[str, Callable[[InstalledGpu], object]] = {
    "index": lambda gpu: gpu.position,
    "count": lambda gpu: len(installed.all_gpus()),
    "name": lambda gpu: gpu.name,
    "uuid": lambda gpu: f"GPU-{gpu.uuid}",
    "pci.bus_id": lambda gpu: f"0000{gpu.bus_id.upper()}",
    "driver_version": lambda gpu: DRIVER_VERSION,
    "compute_cap": lambda gpu: gpu.profile.sm / 10,
    "compute_mode": lambda gpu: "Default",
    "memory.total": lambda gpu: gpu.profile.memory_gib << 10,
    "memory.free": lambda gpu: gpu.profile.memory_gib << 10,
    "memory.used": lambda gpu: 0,
    "clocks.max.sm": lambda gpu: gpu.profile.clock_mhz,
    "clocks.max.memory": lambda gpu: gpu.profile.memory_clock_mhz,
}
_ALIASES = {"gpu_name": "name", "gpu_uuid": "uuid", "gpu_bus_id": "pci.bus_id"}
_UNITS = {"memory": "MiB", "clocks": "MHz"}
_UNMEASURED = ("utilization", "temperature", "power", "fan", "clocks", "pstate", "serial", "pcie", "ecc", "mig")
"""A GPU has these, and an emulator has nothing to say."""


def _options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("nvidia-smi", description="ptxlab's: it shows the emulated GPUs.")
    parser.add_argument("-L", "--list-gpus", action="store_true")
    parser.add_argument("-i", "--id", help="indices or UUIDs, with commas")
    parser.add_argument("--query-gpu", metavar="FIELDS", help=", ".join(_FIELDS))
    parser.add_argument("--format", default="csv", help="csv, and perhaps noheader and nounits")
    parser.add_argument("--version", action="store_true")
    return parser


def _table(gpus: list[InstalledGpu], fields: list[str], format: list[str]) -> list[str]:
    units = [_UNITS.get(field.partition(".")[0]) for field in fields]
    rows = [[f"{field} [{unit}]" if unit else field for field, unit in zip(fields, units, strict=True)]]
    for gpu in gpus:
        rows.append([])
        for field, unit in zip(fields, units, strict=True):
            suffix = f" {unit}" if unit and "nounits" not in format else ""
            rows[-1].append(f"{_FIELDS[field](gpu)}{suffix}" if field in _FIELDS else "[N/A]")
    return [", ".join(row) for row in (rows[1:] if "noheader" in format else rows)]


def main() -> int:
    parser = _options()
    given, others = parser.parse_known_args()
    if others:
        parser.error(f"this is ptxlab's stand-in, which has no {others[0]}")
    try:
        gpus = installed.all_gpus()
    except SetupError as error:
        parser.error(str(error))
    if given.id:
        gpus = [gpu for gpu in gpus if {str(gpu.position), f"GPU-{gpu.uuid}"} & {*given.id.split(",")}]
        if not gpus:
            print("No devices were found")
            return _NO_SUCH_DEVICE
    lines = [f"GPU {gpu.position}: {gpu.name} (UUID: GPU-{gpu.uuid})" for gpu in gpus]
    if given.query_gpu:
        fields = [_ALIASES.get(field, field) for field in map(str.strip, given.query_gpu.split(","))]
        if unknown := [each for each in fields if each not in _FIELDS and each.partition(".")[0] not in _UNMEASURED]:
            parser.error(f"ptxlab has no field '{unknown[0]}'")
        lines = _table(gpus, fields, given.format.replace(" ", "").split(","))
    elif not given.list_gpus:
        cuda = f"{VERSION // 1000}.{VERSION % 1000 // 10}"
        lines.insert(0, f"Emulated by ptxlab.  Driver Version: {DRIVER_VERSION}  CUDA Version: {cuda}")
    print("\n".join(lines))
    return 0


if __name__ == "__main__":
    sys.exit(main())
