"""Launching kernels."""

import ctypes
import itertools

from ptxlab._device import settings
from ptxlab._device.contexts import CudaContext
from ptxlab._device.handles import OPEN
from ptxlab._device.journal import ReportKind
from ptxlab._device.status import Failure, Status, require, unsupported
from ptxlab._device.streams import Event, Stream
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver import threads
from ptxlab._driver.abi import I32, U32, Word, array, at, export, laid_out, words
from ptxlab._driver.calls.streams import PRIORITY, attribute_value
from ptxlab._driver.functions import CudaFunction, DriverLaunch, LaunchForm
from ptxlab._driver.libraries import LibraryKernel
from ptxlab._engine.launch import Shape
from ptxlab._isa.symbols import alignment, round_up
from ptxlab._toolkit.launch_layout import CLUSTER, COOPERATIVE, Dim3, LaunchAttribute, LaunchConfiguration

_END, _BUFFER, _BUFFER_SIZE = range(3)
_PROGRAMMATIC_EVENT, _COMPLETION_EVENT, _DEVICE_UPDATABLE = 7, 12, 13
_LAST_ATTRIBUTE = 18
_PARTS_OF_FORM = {COOPERATIVE: "is_cooperative", 6: "starts_early", 17: "cluster_mode", 18: "shared_mode"}
_PLAIN = LaunchForm()
_LOW = 0xFFFF_FFFF


class Configuration(LaunchConfiguration):
    def listed(self) -> list[tuple[int, bytes]]:
        given = array(LaunchAttribute, self.attributes, self.attribute_count)
        return [(each.number, bytes(each.value)) for each in given]

    def form(self) -> LaunchForm:
        form = _PLAIN
        for number, value in self.listed():
            form = with_attribute(form, number, value)
        return form


@laid_out
class Described(ctypes.Structure):
    """A graph's kernel, as far as all versions of both APIs agree."""

    function: int
    grid: Dim3
    block: Dim3
    shared: U32
    pointers: int
    extra: int

    def read(self) -> tuple[Shape, Shape, int, int, int]:
        return self.grid.read(), self.block.read(), self.shared, self.pointers, self.extra

    def describe(self, launch: DriverLaunch) -> None:
        if not launch.kept:
            copy = ctypes.create_string_buffer(bytes(launch.parameters))
            pointers = [ctypes.addressof(copy) + each.offset for each in launch.function.program.parameters]
            launch.kept = (Word * len(pointers))(*pointers), copy
        self.function = launch.function.handle
        if threads.local.thread.site.is_runtime:
            # `<<<>>>` launches by a handle, but the program knows the kernel by its host function.
            named = OPEN.get(launch.named_as)
            self.function = (isinstance(named, LibraryKernel) and named.stub) or launch.named_as
        self.grid, self.block, self.shared = Dim3(*launch.grid), Dim3(*launch.block), launch.shared
        self.pointers, self.extra = ctypes.addressof(launch.kept[0]), 0


@laid_out
class DescribedInContext(Described):
    kernel: int
    context: int

    def describe(self, launch: DriverLaunch) -> None:
        super().describe(launch)
        library = launch.function.module.library
        self.kernel = library.kernel(launch.function.name).handle if library else 0
        self.context = launch.function.module.context.handle


def described(given: Described) -> DriverLaunch:
    return _prepare(given.function, None, *given.read())


def described_in_context(given: DescribedInContext) -> DriverLaunch:
    context = CudaContext.find(given.context) if given.context and not given.function else None
    return _prepare(given.function or given.kernel, context, *given.read())


def _packed(extra: int, function: CudaFunction) -> bytearray:
    given: dict[int, int] = {}
    for index in itertools.count(0, 2):
        if (key := at(Word, extra + 8 * index).value) == _END:
            break
        require(key in (_BUFFER, _BUFFER_SIZE))
        given[key] = at(Word, extra + 8 * index + 8).value
    size, needed = at(Word, given.get(_BUFFER_SIZE, 0)).value, function.program.parameter_bytes
    # A GPU refuses more bytes than the kernel takes. The padding that ends a struct of its arguments is let through.
    widest = max((alignment(each.variable) for each in function.program.parameters), default=1)
    if not needed <= size <= round_up(needed, widest):
        status = Status.INVALID_VALUE if size < needed else Status.LAUNCH_OUT_OF_RESOURCES
        raise Failure(status, f"'{function.name}' takes {needed:,} bytes of arguments, but was given {size:,}")
    return bytearray(array(ctypes.c_uint8, given.get(_BUFFER, 0), needed))


def _gathered(pointers: int, function: CudaFunction) -> bytearray:
    parameters, data = function.program.parameters, bytearray(function.program.parameter_bytes)
    for parameter, pointer in zip(parameters, words(pointers, len(parameters)), strict=True):
        require(pointer)
        data[parameter.offset : parameter.offset + parameter.size] = ctypes.string_at(pointer, parameter.size)
    return data


def _prepare(
    name: int,
    context: CudaContext | None,
    grid: Shape,
    block: Shape,
    shared: int,
    pointers: int,
    extra: int,
    form: LaunchForm = _PLAIN,
) -> DriverLaunch:
    try:
        function = CudaFunction.find(name, context)
        require(function.program)
    except Failure as failure:
        # `<<<>>>` returns nothing, so many programs would never notice.
        raise Failure((failure.status, failure.runtime_status), failure.note, ReportKind.NOT_RUN) from None
    require(not (pointers and extra), note="arguments are given both one by one and packed")
    plan = function.plan(grid, block, shared, form)
    parameters = _packed(extra, function) if extra else _gathered(pointers, function)
    return DriverLaunch(function, name, grid, block, shared, form, plan, parameters, threads.local.lent)


def _launch(
    name: int,
    grid: Shape,
    block: Shape,
    shared: int,
    stream: Stream,
    pointers: int,
    extra: int,
    form: LaunchForm = _PLAIN,
) -> None:
    context = threads.current() if threads.local.thread.site.is_runtime else stream.context
    try:
        launch = _prepare(name, context, grid, block, shared, pointers, extra, form)
    except Failure:
        if stream.capture:
            stream.capture.is_valid = False
        raise
    is_at_home = launch.function.module.context is stream.context
    require(is_at_home, Status.INVALID_HANDLE, "the kernel and the stream belong to different contexts")
    stream.enqueue(launch)
    if stream.capture:
        (node,) = stream.frontier
        node.attributes[PRIORITY] = attribute_value(stream, PRIORITY)
        return
    stream.context.has_printed |= launch.function.program.prints
    if not extra and not settings.current().launches_block:
        threads.local.thread.latest_launch = launch, stream
    # A program that hands over its own arrays reads them next, with no call in between.
    may_be_late = TIMELINE.pending or TIMELINE.is_race_checked
    if settings.current().launches_block or (may_be_late and launch.takes_pageable_memory()):
        stream.synchronize()


@export("cuLaunchKernel")
def launch(
    name: int,
    gx: U32,
    gy: U32,
    gz: U32,
    bx: U32,
    by: U32,
    bz: U32,
    shared: U32,
    stream: Stream,
    pointers: int,
    extra: int,
) -> None:
    _launch(name, (gx, gy, gz), (bx, by, bz), shared, stream, pointers, extra)


@export("cudaLaunchKernel __cudaLaunchKernel")
def launch_with_dim3(
    name: int, gxy: int, gz: U32, bxy: int, bz: U32, pointers: int, shared: int, stream: Stream
) -> None:
    _launch(name, (gxy & _LOW, gxy >> 32, gz), (bxy & _LOW, bxy >> 32, bz), shared, stream, pointers, 0)


def with_attribute(form: LaunchForm, number: int, value: bytes) -> LaunchForm:
    """The rest are hints."""
    require(number <= _LAST_ATTRIBUTE)
    x, y, z = memoryview(value).cast("I")[:3]
    if number == _DEVICE_UPDATABLE and x:
        raise unsupported("graphs that kernels update", ReportKind.NOT_RUN)
    if number == CLUSTER:
        return form._replace(cluster=(x, y, z) if x or y or z else None)
    return form._replace(**{_PARTS_OF_FORM[number]: x}) if number in _PARTS_OF_FORM else form  # type: ignore[arg-type]


def attribute_of(form: LaunchForm, number: int) -> bytes:
    require(number <= _LAST_ATTRIBUTE)
    numbers = form.cluster or () if number == CLUSTER else (getattr(form, _PARTS_OF_FORM.get(number, ""), 0),)
    return b"".join(each.to_bytes(4, "little") for each in numbers)


@export("cuLaunchKernelEx")
@export("cudaLaunchKernelExC", without="extra")
def launch_configured(given: Configuration, name: int, pointers: int, extra: int) -> None:
    stream, form = threads.find_stream(given.stream), given.form()
    recorded = (value for number, value in given.listed() if number in (_PROGRAMMATIC_EVENT, _COMPLETION_EVENT))
    events = [Event.find(Word.from_buffer_copy(value).value) for value in recorded]
    _launch(name, given.grid.read(), given.block.read(), given.shared, stream, pointers, extra, form)
    if stream.capture:
        (node,) = stream.frontier
        node.attributes.update(given.listed())
    for event in events:
        stream.record(event)


@export("cuLaunchCooperativeKernel")
def launch_cooperative(
    name: int, gx: U32, gy: U32, gz: U32, bx: U32, by: U32, bz: U32, shared: U32, stream: Stream, pointers: int
) -> None:
    _launch(name, (gx, gy, gz), (bx, by, bz), shared, stream, pointers, 0, LaunchForm(is_cooperative=True))


@export("cudaLaunchCooperativeKernel")
def launch_cooperative_with_dim3(
    name: int, gxy: int, gz: U32, bxy: int, bz: U32, pointers: int, shared: int, stream: Stream
) -> None:
    launch_cooperative(name, gxy & _LOW, gxy >> 32, gz, bxy & _LOW, bxy >> 32, bz, shared, stream, pointers)


@export("cuFuncSetBlockShape")
def remember_block(function: CudaFunction, x: I32, y: I32, z: I32) -> None:
    """Only `cuLaunchGrid` would use it, which is not supported. But PyCUDA calls this before every kind of launch."""
    require(min(x, y, z) > 0)
