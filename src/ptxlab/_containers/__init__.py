"""Finds the PTX in what programs hand to the driver: text, cubins, fatbins, host objects and static libraries.

Only container headers and embedded text are read, never machine code. NVIDIA documents neither a fatbin's entries nor
a cubin's PTX sections, so every offset and size is checked before it is used.
"""

from ptxlab._containers.cubin import Assembled
from ptxlab._containers.errors import DamagedImage, NoPtx, WrongGpu
from ptxlab._containers.extract import extract_ptx, is_text
from ptxlab._containers.memory import read_image
from ptxlab._containers.resources import register_limit, registers_of

__all__ = [
    "Assembled",
    "DamagedImage",
    "NoPtx",
    "WrongGpu",
    "extract_ptx",
    "is_text",
    "read_image",
    "register_limit",
    "registers_of",
]
