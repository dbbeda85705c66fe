"""One GPU, and how its kernels are run."""

from ptxlab._device.status import Status, require
from ptxlab._engine.gpus import GpuProfile
from ptxlab._engine.launch import Options
from ptxlab._tools.settings import Settings

DEVICES: list["CudaDevice"] = []
"""Those that a program sees through the drop-in libraries, from `cuInit` on. The Python API makes its own."""


class CudaDevice:
    word_format = "i4x"

    def __init__(
        self, gpu: GpuProfile, options: Options, watched: Settings, ordinal: int = 0, position: int = 0
    ) -> None:
        """`position` is its place among all GPUs, visible or not."""
        self.gpu, self.options, self.watched = gpu, options, watched
        self.ordinal, self.position, self.bit = ordinal, position, 1 << ordinal
        self.granted_bit = self.bit << 32
        """For pools and mappings, whose memory is opened to single devices, and not by peer access."""
        self.memory_bytes, self.used_bytes = gpu.memory_gib << 30, 0

    @classmethod
    def find(cls, ordinal: int) -> "CudaDevice":
        require(0 <= ordinal < len(DEVICES), Status.INVALID_DEVICE)
        return DEVICES[ordinal]

    def can_access(self, other: "CudaDevice") -> bool:
        return other is not self and other.gpu.sm // 10 == self.gpu.sm // 10
