"""`ptxlab run` on a launch that `exec` has saved."""

from typing import Any

import numpy as np

import ptxlab
from ptxlab._device.saved import SavedLaunch


def arrays_of(saved: SavedLaunch, kernel: ptxlab.Kernel) -> dict[int, Any]:
    """For each parameter that points into memory, the bytes from there on."""
    found = {}
    for position, parameter in enumerate(kernel._program.parameters):
        address = int.from_bytes(saved.parameters[parameter.offset :][: parameter.size], "little")
        for allocation, buffer in saved.memory.items():
            if 0 <= address - allocation.start < allocation.size:
                found[position] = np.frombuffer(buffer.bytes, np.uint8)[address - allocation.start :]
    return found


def launch(saved: SavedLaunch, kernel: ptxlab.Kernel) -> None:
    for _ in kernel._loaded.plan(*saved.shape).turns(saved.parameters, (), saved.restore(kernel._program)):
        pass
