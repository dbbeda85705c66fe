"""From what a program hands over as code to a parsed module, or to the error that NVIDIA's driver gives."""

import collections
import re
from collections.abc import Iterator
from contextlib import contextmanager

from ptxlab import _containers
from ptxlab._device import journal, settings
from ptxlab._device.journal import ReportKind
from ptxlab._device.status import Failure, Status, require
from ptxlab._engine.gpus import GpuProfile
from ptxlab._engine.program import preparing
from ptxlab._errors import Error, InvalidPtxWarning, UnsupportedError, ValidationError
from ptxlab._ptx import linker
from ptxlab._ptx.source import Source
from ptxlab._validate import header
from ptxlab._validate.module import JudgedModule, overlook

_STATUSES: dict[type[Error], tuple[Status, ReportKind]] = {
    _containers.NoPtx: (Status.NO_BINARY_FOR_GPU, ReportKind.UNSUPPORTED),
    _containers.WrongGpu: (Status.NO_BINARY_FOR_GPU, ReportKind.MISUSE),
    _containers.DamagedImage: (Status.INVALID_IMAGE, ReportKind.MISUSE),
    UnsupportedError: (Status.NOT_SUPPORTED, ReportKind.UNSUPPORTED),
}
_POINTS_TO_SHARED = re.compile(r"\.ptr\s*\.shared")
_WAY_ROUND = "  `ptxlab exec --lenient` loads it all the same"
LINKED = "\n// Linked by ptxlab\n"
"""Ends the linker's output. Only its units are judged, since it does not keep declarations ahead of their uses."""
ORIGINALS = collections.deque[tuple[bytes, list[str]]](maxlen=16)
"""Cubins that an adapter saw being made, with their PTX. The copy inside a cubin has lost its source lines."""
ASSEMBLED = collections.deque[tuple[bytes, bytes]](maxlen=16)
"""Text that an adapter loads in place of a cubin, with that cubin, which has its count of registers."""


@contextmanager
def loading() -> Iterator[None]:
    try:
        with preparing():
            yield
    except Error as error:
        status, kind = _STATUSES.get(type(error), (Status.INVALID_PTX, ReportKind.MISUSE))
        raise Failure(status, str(error) if type(error) in _STATUSES else journal.describe(error), kind) from None


def warn(flaw: ValidationError) -> None:
    journal.report(ReportKind.INVALID_PTX, f"InvalidPtxWarning: {InvalidPtxWarning(flaw)}")


def _refuse(flaw: ValidationError) -> None:
    is_of_version = flaw.message.startswith(header.NO_SUCH_VERSION)
    status = Status.UNSUPPORTED_PTX_VERSION if is_of_version else Status.INVALID_PTX
    raise Failure(status, f"{journal.describe(flaw)}\n{_WAY_ROUND}")


def judge(unit: str, name: str, is_text: bool, is_relocatable: bool) -> JudgedModule:
    """A driver compiles text as it loads it. A fatbin can hold many megabytes, so each function waits for its use."""
    is_judged = isinstance(unit, _containers.Assembled) or unit.endswith(LINKED)
    objection = overlook if is_judged else warn if settings.current().is_lenient else _refuse
    try:
        module = JudgedModule(Source(unit, name), objection, is_relocatable)
    except UnsupportedError as error:
        # ptxas has given up 32-bit addresses too.
        require(".address_size" not in (error.text or ""), Status.INVALID_PTX, journal.describe(error))
        raise
    if is_text and not is_judged:
        module.judge_all()
    return module


def parse(image: bytes, gpu: GpuProfile, name: str) -> JudgedModule:
    with loading():
        is_text = _containers.is_text(image)
        require(not is_text or b".version" in image, Status.INVALID_IMAGE, f"{name} is not PTX, a cubin or a fatbin")
        originals = next((units for cubin, units in list(ORIGINALS) if cubin.startswith(image)), None)
        units = originals or _containers.extract_ptx(image, gpu.sm)
        # The linker leaves debug information out.
        text = linker.link(units) + LINKED if len(units) != 1 else units[0] + LINKED if originals else units[0]
        module = judge(text, name, is_text, is_relocatable=not is_text)
        if not module.target.runs_on(gpu.sm):
            note = f"code for {module.target} does not run on {gpu}: use `ptxlab exec --gpu sm_{module.target.sm}`"
            raise Failure(Status.INVALID_PTX, note)
        _check_pointers(module)
        return module


def _check_pointers(module: JudgedModule) -> None:
    """OpenCL compilers write `.ptr .shared`. ptxas takes it, but NVIDIA's driver is reported not to."""
    for kernel in module.kernels.values() if _POINTS_TO_SHARED.search(module.source.code) else ():
        for parameter in kernel.header.signature.parameters:
            if parameter.points_to == "shared":
                complaint = (
                    f"NVIDIA's driver loads no kernel with a '.ptr .shared' parameter, such as '{parameter.name}'"
                )
                note = journal.describe(module.source.error(ValidationError, complaint, parameter.line))
                require(settings.current().is_lenient, Status.INVALID_IMAGE, f"{note}\n{_WAY_ROUND}")
                journal.report(ReportKind.INVALID_PTX, note)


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
