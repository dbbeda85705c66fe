"""NVIDIA's compilers: find and install them, ask their ceilings, and run them. Importing this needs none."""

import os
from collections.abc import Iterable

from ptxlab._ptx.target import Version
from ptxlab._toolkit import search as _search
from ptxlab._toolkit import wheels as _wheels
from ptxlab._toolkit.kit import Assembly, Resources, Toolkit
from ptxlab._toolkit.tiles import bytecode_version, negotiate_bytecode, tile_mismatch

__all__ = [
    "Assembly",
    "Resources",
    "Toolkit",
    "Version",
    "available",
    "bytecode_version",
    "find",
    "install",
    "negotiate_bytecode",
    "tile_mismatch",
]


def available() -> list[Toolkit]:
    """Those that ptxlab installed, and those in the Python environment, CUDA_HOME and PATH. Oldest first."""
    return _search.available()


def find(name: str | os.PathLike[str] | None = None) -> Toolkit:
    """By a release such as `12.8`, or by the path of a ptxas or its toolkit. By default, the newest."""
    return _search.find(name)


def install(release: str, components: Iterable[str] = ()) -> Toolkit:
    """ptxas, and any of `nvrtc`, `nvvm`, `nvjitlink` and `tileiras`. What is there already is kept."""
    _wheels.install(release, [components] if isinstance(components, str) else components, lambda text: None)
    return find(release)
