"""The process's GPUs, which exist from `cuInit` on."""

import hashlib
import os
import uuid

from ptxlab._driver import settings
from ptxlab._driver.core import boards, threads
from ptxlab._driver.status import Failure, Status, require
from ptxlab._engine import gpus
from ptxlab._errors import SetupError

DEVICES: list["Device"] = []
_started_in: list[int] = []
_FORKED = (
    "CUDA was initialised before this process was forked, and NVIDIA's driver refuses that too: "
    "fork first, or start processes with 'spawn'"
)


class Device:
    word_format = "i4x"

    def __init__(self, ordinal: int, position: int, gpu: gpus.Gpu) -> None:
        """`position` is its place among all GPUs, visible or not."""
        self.ordinal, self.gpu, self.board = ordinal, gpu, boards.board_of(gpu)
        self.bit = 1 << ordinal
        self.name = f"{self.board.name} (ptxlab)"
        self.attributes = boards.attributes(gpu, position)
        self.uuid = _uuid(position, gpu)
        self.bus_id = f"0000:{position + 1:02X}:00.0"
        self.memory_bytes, self.used_bytes = self.board.memory_gib << 30, 0

    @classmethod
    def find(cls, ordinal: int) -> "Device":
        require(0 <= ordinal < len(DEVICES), Status.INVALID_DEVICE)
        return DEVICES[ordinal]

    def can_access(self, other: "Device") -> bool:
        return other is not self and other.gpu.sm // 10 == self.gpu.sm // 10


def _uuid(position: int, gpu: gpus.Gpu) -> uuid.UUID:
    return uuid.UUID(bytes=hashlib.sha256(f"ptxlab {position} {gpu}".encode()).digest()[:16])


def _visible(installed: list[gpus.Gpu]) -> list[int]:
    """As with NVIDIA's driver, the list ends at the first entry that names no GPU."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(range(len(installed)))
    positions: list[int] = []
    for word in map(str.strip, chosen.split(",")):
        names = [(str(position), f"GPU-{_uuid(position, gpu)}") for position, gpu in enumerate(installed)]
        found = [int(number) for number, long in names if word == number or (word[4:] and long.startswith(word))]
        if len(found) != 1 or found[0] in positions:
            break
        positions += found
    return positions


def ensure_started(may_start: bool) -> None:
    if not _started_in:
        require(may_start, Status.NOT_INITIALIZED)
        with threads.LOCK:
            _start()
    require(_started_in[0] == os.getpid(), Status.NOT_INITIALIZED, _FORKED)


def _start() -> None:
    if _started_in:
        return
    try:
        installed = settings.current().gpus
    except SetupError as error:
        raise Failure(Status.NO_DEVICE, str(error)) from None
    positions = _visible(installed)
    require(positions, Status.NO_DEVICE)
    DEVICES[:] = [Device(ordinal, position, installed[position]) for ordinal, position in enumerate(positions)]
    _started_in.append(os.getpid())
