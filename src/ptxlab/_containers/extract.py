"""From an image of any kind to its PTX."""

import re

from ptxlab._containers import archive, cubin, elf, errors, fatbin

_LTO_IR = (b"\xed\x43\x4e\x7f", b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_TILE_IR = b"\x7fTileIR"
_BINARY = (elf.MAGIC, fatbin.MAGIC, archive.MAGIC, _TILE_IR, *_LTO_IR)
_STARTS_AS_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?[\t-\r -~][\t-\r -~\x80-\xff]{0,63}(?:\0|\Z|(?<=.{64}))", re.DOTALL)


def is_text(image: bytes) -> bool:
    return not image.startswith(_BINARY) and _STARTS_AS_TEXT.match(image) is not None


def extract_ptx(image: bytes, sm: int) -> list[str]:
    """The translation units that a GPU of this architecture would run."""
    if is_text(image):
        return [image.partition(b"\0")[0].decode(errors="replace")]
    if image.startswith(_LTO_IR):
        raise errors.lto_only(sm)
    if image.startswith(_TILE_IR):
        raise errors.NoPtx("the image is Tile IR, and ptxlab runs only PTX: pass PTX, or a cubin that has it inside")
    return _from_container(memoryview(image), sm)


def _from_container(data: memoryview, sm: int) -> list[str]:
    if _starts(data, fatbin.MAGIC):
        return _from_fatbins(data, sm)
    if _starts(data, elf.MAGIC):
        return _from_elf(data, sm)
    if _starts(data, archive.MAGIC):
        objects = (member for member in archive.members(data) if _starts(member, elf.MAGIC))
        return [unit for member in objects for unit in _from_elf(member, sm)]
    raise errors.damaged("it is not PTX, a cubin, a fatbin, an object file or a static library")


def _from_fatbins(data: memoryview, sm: int) -> list[str]:
    return [unit for entries in fatbin.split(data) for unit in fatbin.ptx_for(entries, sm)]


def _from_elf(data: memoryview, sm: int) -> list[str]:
    file = elf.Elf(data)
    if file.header.machine == cubin.MACHINE:
        return cubin.ptx_for(file, sm)
    # Where a host file has both, the second holds the result of linking the first.
    sections = file.contents("__nv_relfatbin") or file.contents(".nv_fatbin")
    return [unit for section in sections for unit in _from_fatbins(section, sm)]


def _starts(data: memoryview, magic: bytes) -> bool:
    return data[: len(magic)] == magic
