"""Tile IR: a file's bytecode version, and the version that an emitter and tileiras share."""

import os
from collections.abc import Iterable
from pathlib import Path

from ptxlab._errors import ParseError, SetupError
from ptxlab._ptx.source import TILE_MAGIC
from ptxlab._ptx.target import Target, Version
from ptxlab._toolkit import search
from ptxlab._toolkit.kit import Toolkit


def bytecode_version(source: bytes | str | os.PathLike[str]) -> Version:
    """Of Tile IR bytecode, given as bytes or by its path."""
    try:
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {source!s}: {error.strerror}") from None
    if not data.startswith(TILE_MAGIC) or len(data) < len(TILE_MAGIC) + 4:
        raise ParseError("this is not Tile IR bytecode")
    return Version(data[len(TILE_MAGIC)], data[len(TILE_MAGIC) + 1])


def _as_version(given: Version | str | bytes) -> Version:
    if isinstance(given, bytes):
        return bytecode_version(given)
    return given if isinstance(given, Version) else Version.of(str(given))


def tile_mismatch(bytecode: Version | str | bytes, toolkit: Toolkit | str, gpu: str) -> str | None:
    """In one sentence, why a tileiras would refuse this bytecode or version for a GPU. None if it would not."""
    version, arch = _as_version(bytecode), str(Target.of(gpu))
    toolkit = search.find(toolkit) if isinstance(toolkit, str) else toolkit
    versions, tool = toolkit.bytecode_versions, f"tileiras {toolkit.name}"
    if version not in versions:
        remedy = f"emit {versions[-1]}"
        if version > versions[-1]:
            remedy += f" or install tileiras {version}"
        return f"{tool} reads bytecode {', '.join(map(str, versions))}, not {version}, so {remedy}."
    if arch not in toolkit.tile_archs:
        return f"{tool} compiles for {', '.join(toolkit.tile_archs)}, not {arch}, whatever the bytecode."
    return None


def negotiate_bytecode(emitter: Iterable[Version | str] | Version | str, toolkit: Toolkit | str, gpu: str) -> Version:
    """The newest version that the emitter writes and tileiras compiles for the GPU.

    `emitter` is the versions that it can write, or its newest if it can write all older ones too.
    """
    toolkit = search.find(toolkit) if isinstance(toolkit, str) else toolkit
    if isinstance(emitter, Version | str):
        offered = [_as_version(emitter), *(each for each in toolkit.bytecode_versions if each < _as_version(emitter))]
    elif not (offered := [*map(_as_version, emitter)]):
        raise SetupError("the emitter offers no version of the bytecode")
    best = max(set(offered) & set(toolkit.bytecode_versions), default=min(offered))
    if problem := tile_mismatch(best, toolkit, gpu):
        raise SetupError(problem)
    return best
