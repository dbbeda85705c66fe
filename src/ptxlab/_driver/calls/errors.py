"""The names of errors, and the runtime's last one."""

import functools
from typing import NamedTuple

from ptxlab._device.status import Status, require
from ptxlab._driver import native, threads
from ptxlab._driver.abi import I32, Word, export, lasting_string


class _ErrorCode(NamedTuple):
    driver_name: str | None
    runtime_name: str | None
    text: str


@functools.cache
def _codes() -> dict[int, _ErrorCode]:
    codes = {}
    for number, driver, runtime, *text in native.rows("codes"):
        prefixes = ("CUDA_ERROR_", "cudaError") if int(number) else ("CUDA_", "cuda")
        names = [None if end == "-" else start + end for start, end in zip(prefixes, (driver, runtime), strict=True)]
        codes[int(number)] = _ErrorCode(names[0], names[1], " ".join(text))
    return codes


def _driver_code(number: int, text: Word) -> _ErrorCode:
    text.value = 0
    require(number in _codes() and _codes()[number].driver_name)
    return _codes()[number]


@export("cuGetErrorName", needs_init=False)
def driver_name(number: I32, text: Word) -> None:
    text.value = lasting_string(str(_driver_code(number, text).driver_name))


@export("cuGetErrorString", needs_init=False)
def driver_text(number: I32, text: Word) -> None:
    text.value = lasting_string(_driver_code(number, text).text)


_UNKNOWN = "unrecognized error code"


@export("cudaGetErrorName", needs_init=False)
def runtime_name(number: I32) -> int:
    return lasting_string(_codes().get(number, _ErrorCode(None, None, "")).runtime_name or _UNKNOWN)


@export("cudaGetErrorString", needs_init=False)
def runtime_text(number: I32) -> int:
    code = _codes().get(number)
    return lasting_string(code.text if code and code.runtime_name else _UNKNOWN)


@export("cudaPeekAtLastError", needs_init=False)
def peek() -> int:
    """A GPU's launch returns before its kernel faults, so a fault counts only after some call has reported it."""
    thread = threads.local.thread
    sticky = [context.error for context in thread.contexts[-1:] if context.has_told_error]
    return thread.last_error or (sticky or [Status.SUCCESS])[0]


@export("cudaGetLastError", needs_init=False)
def take() -> int:
    error, threads.local.thread.last_error = peek(), Status.SUCCESS
    return error
