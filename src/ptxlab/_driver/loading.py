"""From what a program hands over as code to a parsed module, or to the error that NVIDIA's driver gives."""

import collections
from collections.abc import Iterator
from contextlib import contextmanager

from ptxlab import _containers
from ptxlab._device import journal
from ptxlab._device.journal import ReportKind
from ptxlab._device.status import Failure, Status, require
from ptxlab._engine.gpus import Gpu
from ptxlab._engine.program import preparing
from ptxlab._errors import Error, UnsupportedError
from ptxlab._ptx import linker
from ptxlab._ptx.source import Source
from ptxlab._validate.module import JudgedModule, overlook

_STATUSES: dict[type[Error], tuple[Status, ReportKind]] = {
    _containers.NoPtx: (Status.NO_BINARY_FOR_GPU, ReportKind.UNSUPPORTED),
    _containers.WrongGpu: (Status.NO_BINARY_FOR_GPU, ReportKind.MISUSE),
    _containers.DamagedImage: (Status.INVALID_IMAGE, ReportKind.MISUSE),
    UnsupportedError: (Status.NOT_SUPPORTED, ReportKind.UNSUPPORTED),
}
ORIGINALS = collections.deque[tuple[bytes, list[str]]](maxlen=16)
"""Cubins that an adapter saw being made, with their PTX. The copy inside a cubin has lost its source lines."""


@contextmanager
def loading() -> Iterator[None]:
    try:
        with preparing():
            yield
    except Error as error:
        status, kind = _STATUSES.get(type(error), (Status.INVALID_PTX, ReportKind.MISUSE))
        raise Failure(status, str(error) if type(error) in _STATUSES else journal.describe(error), kind) from None


def parse(image: bytes, gpu: Gpu, name: str) -> JudgedModule:
    with loading():
        is_text = _containers.is_text(image)
        require(not is_text or b".version" in image, Status.INVALID_IMAGE, f"{name} is not PTX, a cubin or a fatbin")
        units = next((units for cubin, units in list(ORIGINALS) if cubin.startswith(image)), None)
        module = JudgedModule(Source(linker.link(units or _containers.extract_ptx(image, gpu.sm)), name), overlook)
        if not module.target.runs_on(gpu.sm):
            note = f"code for {module.target} does not run on {gpu}: use `ptxlab exec --gpu sm_{module.target.sm}`"
            raise Failure(Status.INVALID_PTX, note)
        # A driver compiles text as it loads it, so that is when programs expect to hear of errors.
        if is_text:
            module.judge_all()
        return module


def read_image(address: int) -> bytes:
    require(address)
    with loading():
        return _containers.read_image(address)


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        raise Failure(Status.FILE_NOT_FOUND) from None
