"""`cuLink*`, and the logs of a compilation. What the linker calls a cubin is PTX here."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from ptxlab import _containers
from ptxlab._device.handles import Handle
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._driver import threads
from ptxlab._driver.abi import U32, Int, Word, array, export, put, words, write_string
from ptxlab._driver.loading import LINKED, judge, loading, read_file, read_image
from ptxlab._ptx import linker

_WALL_TIME, _INFO_LOG, _ERROR_LOG, _TARGET = 2, 3, 5, 9
"""The option after a log is its size."""
_LTO_INPUT = 5
_ARCHITECTURE_BITS = 0xFFFF


class Logs:
    def __init__(self, count: int, options: int, values: int) -> None:
        self._values = words(values, count)
        self._places = {option: index for index, option in enumerate(array(Int, options, count))}
        self.options = {option: self._values[index] for option, index in self._places.items()}

    @contextmanager
    def written(self) -> Iterator[None]:
        self._answer(_WALL_TIME, 0)
        self._write(_INFO_LOG, "")
        self._write(_ERROR_LOG, "")
        try:
            yield
        except Failure as failure:
            self._write(_ERROR_LOG, failure.note)
            raise

    def _write(self, log: int, text: str) -> None:
        address, capacity = self.options.get(log, 0), self.options.get(log + 1, 0) & 0xFFFF_FFFF
        self._answer(log + 1, write_string(address, capacity, text) if address and capacity else 0)

    def _answer(self, option: int, value: int) -> None:
        if option in self._places:
            self._values[self._places[option]] = value


class LinkState(Handle):
    def __init__(self, logs: Logs) -> None:
        context = threads.current()
        super().__init__()
        self.logs, self.sm = logs, logs.options.get(_TARGET, 0) & _ARCHITECTURE_BITS or context.device.gpu.sm
        self.units: list[str] = []
        self.outputs: list[object] = []

    def add(self, kind: int, image: bytes, name: str) -> None:
        if kind == _LTO_INPUT:
            raise unsupported("linking LTO-IR with cuLink: use nvJitLink with -lineinfo")
        require(kind < _LTO_INPUT)
        with loading():
            units = _containers.extract_ptx(image, self.sm)
            for unit in units:
                judge(unit, name, _containers.is_text(image), is_relocatable=True)
        self.units += units


@export("cuLinkCreate cuLinkCreate_v2")
def create(count: U32, options: int, values: int, result: Word) -> None:
    with (logs := Logs(count, options, values)).written():
        result.value = LinkState(logs).handle


@export("cuLinkAddData cuLinkAddData_v2")
def add(link: LinkState, kind: U32, data: int, size: int, name: str | None) -> None:
    require(data)
    with link.logs.written():
        link.add(kind, ctypes.string_at(data, size) if size else read_image(data), name or "<input>")


@export("cuLinkAddFile cuLinkAddFile_v2")
def add_file(link: LinkState, kind: U32, path: str) -> None:
    with link.logs.written():
        link.add(kind, read_file(path), path)


@export("cuLinkComplete")
def complete(link: LinkState, image: Word, size: Word | None) -> None:
    with link.logs.written(), loading():
        require(link.units, note="there is nothing to link")
        text = linker.link(link.units) + LINKED
        # A kernel that needs the device runtime is refused when it is launched, so that the others still run.
        missing = [name for name in linker.undefined(text) if not name.startswith(("cuda", "__cuda"))]
        require(not missing, Status.NOT_FOUND, "\n".join(f"Undefined reference to '{name}'" for name in missing))
    link.outputs.append(output := ctypes.create_string_buffer(text.encode()))
    image.value = ctypes.addressof(output)
    put(size, len(output))


@export("cuLinkDestroy")
def destroy(link: LinkState) -> None:
    link.close()
