"""The GPUs that the environment asks for, and which of them the program may see."""

import atexit
import hashlib
import os
from typing import NamedTuple
from uuid import UUID

from ptxlab._device import origins, settings, sights
from ptxlab._device.devices import DEVICES, CudaDevice
from ptxlab._device.locking import LOCK
from ptxlab._device.status import Failure, Status, require
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._engine.gpus import GpuProfile
from ptxlab._errors import SetupError

_started_in: list[int] = []
_FORKED = (
    "CUDA was initialised before this process was forked, and NVIDIA's driver refuses that too: "
    "fork first, or start processes with 'spawn'"
)


class InstalledGpu(NamedTuple):
    position: int
    """Among all, visible or not."""
    profile: GpuProfile

    @classmethod
    def of(cls, device: CudaDevice) -> "InstalledGpu":
        return cls(device.position, device.gpu)

    @property
    def name(self) -> str:
        return f"{self.profile.name} (ptxlab)"

    @property
    def uuid(self) -> UUID:
        return UUID(bytes=hashlib.sha256(f"ptxlab {self.position} {self.profile}".encode()).digest()[:16])

    @property
    def bus_id(self) -> str:
        return f"0000:{self.position + 1:02X}:00.0"


def all_gpus() -> list[InstalledGpu]:
    return [InstalledGpu(*each) for each in enumerate(settings.current().gpus)]


def _visible(installed: list[InstalledGpu]) -> list[int]:
    """As with NVIDIA's driver, the list ends at the first entry that names no GPU."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(range(len(installed)))
    positions: list[int] = []
    for word in map(str.strip, chosen.split(",")):
        names = [(str(gpu.position), f"GPU-{gpu.uuid}") for gpu in installed]
        found = [int(number) for number, long in names if word == number or (word[4:] and long.startswith(word))]
        if len(found) != 1 or found[0] in positions:
            break
        positions += found
    return positions


def ensure_started(may_start: bool) -> None:
    if not _started_in:
        require(may_start, Status.NOT_INITIALIZED)
        with LOCK:
            _start()
    require(_started_in[0] == os.getpid(), Status.NOT_INITIALIZED, _FORKED)


def _start() -> None:
    if _started_in:
        return
    try:
        asked = settings.current()
    except SetupError as error:
        raise Failure(Status.NO_DEVICE, str(error)) from None
    positions = _visible(all_gpus())
    require(positions, Status.NO_DEVICE)
    for ordinal, position in enumerate(positions):
        DEVICES.append(CudaDevice(asked.gpus[position], settings.options(), asked.watched, ordinal, position))
    if asked.watched.seed is not None:
        TIMELINE.shuffle(asked.watched.seed)
    if sights.current().profile or sights.current().times:
        from ptxlab._device.schedule import ScheduleWriter

        TIMELINE.observe(ScheduleWriter(), sees_launches=sights.current().profile)
    origins.current_call = threads.current_call
    if "race" in asked.watched.checks:
        from ptxlab._device import races

        races.start(asked.watched)
    _started_in.append(os.getpid())


@atexit.register
def catch_up_at_exit(call: bytes = b"") -> int:
    """A seed puts operations off, but one that faults must fail the run even if the program never waits for it."""
    if _started_in == [os.getpid()] and TIMELINE.is_shuffled:
        with LOCK:
            TIMELINE.catch_up()
    return 0
