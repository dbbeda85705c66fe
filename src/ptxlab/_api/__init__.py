"""What `import ptxlab` offers."""

from ptxlab._api.device import Device, load
from ptxlab._api.kernel import Kernel
from ptxlab._api.module import Module
from ptxlab._api.tensor_map import TensorMap

__all__ = ["Device", "Kernel", "Module", "TensorMap", "load"]
