"""The codecs of fatbin entries, each imported when first needed. A size is checked before it is allocated."""

from ptxlab._containers.errors import damaged
from ptxlab._ptx.source import check_size

_LZ4_BEST_RATIO = 255
_SIZE_NOT_RECORDED = -1


def expand_zstd(data: memoryview, size: int) -> bytes:
    import zstandard

    try:
        _check_claim(size, zstandard.frame_content_size(data) in (size, _SIZE_NOT_RECORDED))
        return _of_size(size, zstandard.decompress(data, max_output_size=size))
    except zstandard.ZstdError as error:
        raise damaged(f"a fatbin entry is not valid zstd ({error})") from None


def expand_lz4(data: memoryview, size: int) -> bytes:
    import lz4.block  # type: ignore[import-untyped]

    _check_claim(size, size <= len(data) * _LZ4_BEST_RATIO)
    try:
        return _of_size(size, lz4.block.decompress(data, uncompressed_size=size))
    except lz4.block.LZ4BlockError:
        raise damaged("a fatbin entry is not valid lz4") from None


def _check_claim(size: int, is_possible: bool) -> None:
    if not is_possible:
        raise damaged(f"a fatbin entry cannot expand to the {size:,} bytes that it claims")
    check_size(size, "a fatbin entry")


def _of_size(size: int, expanded: bytes) -> bytes:
    _check_claim(size, len(expanded) == size)
    return expanded
