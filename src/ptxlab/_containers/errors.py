"""Why an image gives no PTX. Each message is a cause, then the way round."""

from collections.abc import Iterable

from ptxlab._errors import LaunchError, ParseError, UnsupportedError
from ptxlab._ptx.target import Target


class NoPtx(UnsupportedError):
    """The image has machine code or an intermediate form, but not its PTX."""


class WrongGpu(LaunchError):
    """The image has code, but none for this GPU."""


class DamagedImage(ParseError):
    """The image is cut short, corrupted or of no known format."""


def ptx_option(sm: int) -> str:
    return f"`-gencode arch=compute_{sm},code=compute_{sm}`"


def machine_code_only(target: Target) -> NoPtx:
    return NoPtx(
        f"the image has machine code for {target} without its PTX, and ptxlab runs only PTX: "
        f"build with `-lineinfo`, which keeps the PTX in the cubin, or with {ptx_option(target.sm)}"
    )


def lto_only(sm: int) -> NoPtx:
    return NoPtx(
        "the image has LTO-IR without its PTX, and ptxlab runs only PTX: link it with `-lineinfo`, "
        f"which keeps the PTX in the cubin, or build without `-dlto` and with {ptx_option(sm)}"
    )


def wrong_gpu(sm: int, targets: Iterable[Target], suggested: Target) -> WrongGpu:
    return WrongGpu(
        f"the image has code for {', '.join(map(str, sorted(set(targets))))}, and none that runs on sm_{sm}: "
        f"use `ptxlab exec --gpu sm_{suggested.sm}`, or build with {ptx_option(sm)}"
    )


def damaged(cause: str) -> DamagedImage:
    return DamagedImage(f"the image is damaged: {cause}; check that all of it was passed, or build it again")
