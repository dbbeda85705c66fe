"""One launch in a file, with all the memory that it can reach. docs/reference/seeing.md describes the format."""

import ctypes
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptxlab import _files
from ptxlab._device.memory import SPACE
from ptxlab._engine.memory import Allocation, Buffer, Grants
from ptxlab._engine.native import C, packer
from ptxlab._engine.program import Program
from ptxlab._errors import SetupError, UnsupportedError

FORMAT, VERSION = "ptxlab launch", 1
_IMAGE_INSTRUCTIONS = {"tex", "tld4", "txq", "suld", "sust", "sured", "suq"}
_ENTRY = packer(C.Allocation)


class LaunchShape(NamedTuple):
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int
    cluster: tuple[int, int, int] | None
    is_cooperative: bool


def _reachable(roots: list[bytes], lent: list[Allocation]) -> dict[Allocation, bytes]:
    """Any aligned word that points into an allocation is taken for a pointer."""
    blocks = sorted([*((each.described(), each.host) for each in SPACE.live), *((e, e.start) for e in lent)])
    starts, sizes = (np.array([each[0][field] for each in blocks], np.uint64) for field in (0, 1))
    found: dict[Allocation, bytes] = {}
    while roots and blocks:
        words = np.frombuffer(data := roots.pop(), np.uint64, len(data) // 8)
        words = words[words >= starts[0]]
        places = np.searchsorted(starts, words, "right") - 1
        for place in np.unique(places[words - starts[places] <= sizes[places]]):
            allocation, host = blocks[place]
            if allocation not in found:
                found[allocation] = bytes((ctypes.c_char * allocation.size).from_address(host))
                roots.append(found[allocation])
    return found


def save(path: Path, program: Program, shape: LaunchShape, parameters: bytes, lent: list[Allocation]) -> None:
    if program.has_children or any(each.form.name in _IMAGE_INSTRUCTIONS for each in program.variants):
        raise UnsupportedError("a launch with textures, surfaces or children cannot be saved")
    placed = program.memory.placed()
    own = {address for variable, (address, _) in placed.items() if variable.space == "global"}
    reachable = _reachable([parameters, *(bytes(data) for _, data in placed.values())], lent)
    memory = {each: data for each, data in reachable.items() if each.start not in own}
    description = {
        "format": FORMAT,
        "version": VERSION,
        "gpu": str(program.gpu),
        "kernel": program.kernel.name,
        **shape._asdict(),
        "parameters": parameters.hex(),
        "memory": [[each.start, each.is_writable, each.name] for each in memory],
        "variables": [[each.name, each.line, address] for each, (address, _) in placed.items()],
    }
    with _files.replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("launch.json", json.dumps(description, indent=1))
        archive.writestr("module.ptx", program.source.text)
        for number, data in enumerate([*memory.values(), *(bytes(data) for _, data in placed.values())]):
            archive.writestr(f"{number}.bin", data)


class SavedLaunch:
    def __init__(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                self._read(json.loads(archive.read("launch.json")), archive)
        except (OSError, zipfile.BadZipFile, KeyError, TypeError, ValueError, EOFError) as error:
            raise SetupError(f"cannot read {path} as a saved launch: {_files.cause(error)}") from None

    def _read(self, given: dict[str, Any], archive: zipfile.ZipFile) -> None:
        if (given["format"], given["version"]) != (FORMAT, VERSION):
            raise ValueError(f"it has version {given['version']}, and this ptxlab reads {VERSION}")
        self.gpu, self.kernel, self.ptx = str(given["gpu"]), str(given["kernel"]), archive.read("module.ptx")
        parts = [tuple(each) if isinstance(each := given[name], list) else each for name in LaunchShape._fields]
        self.shape, self.parameters = LaunchShape._make(parts), bytes.fromhex(given["parameters"])
        self.memory: dict[Allocation, Buffer] = {}
        for number, (start, is_writable, name) in enumerate(given["memory"]):
            data = archive.read(f"{number}.bin")
            buffer = self.memory[Allocation(start, len(data), is_writable, name)] = Buffer(len(data))
            buffer.bytes[:] = data
        self._variables = {
            (name, line): (address, archive.read(f"{number}.bin"))
            for number, (name, line, address) in enumerate(given["variables"], len(self.memory))
        }

    def restore(self, program: Program) -> Grants:
        """Each allocation gets the address that it had. So does each variable, besides its new one."""
        hosts = {allocation: buffer.address for allocation, buffer in self.memory.items()}
        for variable, (address, memory) in program.memory.placed().items():
            if saved := self._variables.get((variable.name, variable.line)):
                memory[:] = saved[1][: len(memory)].ljust(len(memory), b"\0")
                if variable.space == "global":
                    hosts[Allocation(saved[0], len(memory), True, f"variable '{variable.name}'")] = address
        entries = [_ENTRY.pack(*each[:3], (host - each.start) % (1 << 64), 0) for each, host in sorted(hosts.items())]
        return Grants(b"".join(entries), 1, lambda _: [*hosts], False)
