"""The emulated GPUs: their memory, textures and modules, and the timeline of what they are asked to do.

The Python API and the drop-in libraries are two faces of this. Nothing here knows which of them has called.
"""
