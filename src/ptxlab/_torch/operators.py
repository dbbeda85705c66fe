"""What stands in for each operator's CUDA kernel. It refuses what a GPU does, and runs the call now or in its turn."""

import contextlib
import ctypes
import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from ptxlab._device import journal
from ptxlab._device.devices import DEVICES
from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE
from ptxlab._device.status import Failure
from ptxlab._device.streams import Stream
from ptxlab._device.timeline import TIMELINE
from ptxlab._driver.calls.errors import runtime_text
from ptxlab._torch import allocator, determinism, internals, planning, random_values, reuse, tensors
from ptxlab._torch.calls import OperatorCall, PerformedCall
from ptxlab._torch.kernels import HostKernel, mapped, tensors_in

_MAY_BE_ON_HOST = {
    **dict.fromkeys(("index", "_index_put_impl_"), ("indices",)),
    **dict.fromkeys(
        ("_ctc_loss", "_use_cudnn_ctc_loss", "_use_miopen_ctc_loss"), ("targets", "input_lengths", "target_lengths")
    ),
    "_ctc_loss_backward": ("input_lengths", "target_lengths"),
}
"""Any other argument must be on the operator's GPU, or a scalar that it only reads."""
_WAITING = """
    _local_scalar_dense equal nonzero masked_select index bincount _unique2 unique_dim unique_consecutive copy_
""".split()
"""The host needs their values, or the size of their results."""
_WAIT_IS_ERROR = 2


class StandIn:
    def __init__(self, name: str) -> None:
        self._name, self._kernel = name, HostKernel(name)
        self._names = [each.name for each in self._kernel.arguments]
        is_seeded = torch.Tag.nondeterministic_seeded in self._kernel.operator.tags
        self._is_random = "generator" in self._names or (is_seeded and "backward" not in name)
        self._may_wait = name.partition(".")[0] in _WAITING
        self._is_unrepeatable = determinism.is_listed(name)

    def call(self, arguments: Any, keywords: dict[str, Any]) -> Any:
        generator = keywords.pop("generator", None)
        if self._is_random and arguments and self._names[len(arguments) - 1] == "generator":
            arguments, generator = arguments[:-1], arguments[-1]
        try:
            return self._submit(arguments, keywords, generator)
        except Failure as failure:
            if failure.note:
                journal.report(failure.kind, f"aten::{self._name}: {failure.note}")
            text = ctypes.string_at(runtime_text(failure.runtime_status)).decode()
            raise torch.AcceleratorError(f"CUDA error: {text}") from None

    def _submit(self, arguments: Any, keywords: dict[str, Any], generator: Any) -> Any:
        self._kernel.check(arguments)
        if self._is_unrepeatable and torch.are_deterministic_algorithms_enabled():
            determinism.alert(self._name, dict(zip(self._names, arguments, strict=False)) | keywords)
        call = OperatorCall(self._kernel, arguments, keywords)
        if call.written and not all(map(tensors.is_dense, call.written)):
            self._kernel.refuse("in place on a sparse tensor")
        devices = [tensor.device for tensor in call.originals.values()]
        device, is_mixed = self._gpu_among(devices, keywords), len(set(devices)) > 1
        if is_mixed and self._name != "copy_":
            self._refuse_other_devices(device, dict(zip(self._names, arguments, strict=False)) | keywords)
        if self._may_wait and internals.sync_debug_mode():
            self._tell_of_wait(arguments)
        stream = _current_stream(device)
        if self._is_random:
            elements = arguments[0].numel() if random_values.is_reproduced(self._name, arguments) else None
            call.draw = _drawing(generator, device, elements, is_captured=bool(stream.capture))
        if TIMELINE.is_race_checked and self._name == "copy_" and is_mixed:
            for on_host in (each for each in arguments[:2] if each.is_cpu):
                reuse.note_copy(on_host)
        if TIMELINE.runs_at_once and not stream.capture and not TIMELINE.is_race_checked:
            return self._run_now(call, stream, device)
        with LOCK:
            is_late = stream.capture or TIMELINE.is_shuffled or stream.pending()
        if (
            is_late
            and all(map(tensors.is_dense, call.originals.values()))
            and not (self._name == "copy_" and is_mixed and _copy_waits(*arguments))
        ):
            with contextlib.suppress(planning.NeedsValues):
                result = planning.put_off(call, device)
                with LOCK:
                    stream.enqueue(call)
                return result
        gpus = [each for each in dict.fromkeys((device, *devices)) if each.type == "cuda"]
        with LOCK:
            for each in gpus if is_late or len(gpus) > 1 else ():
                _current_stream(each).synchronize()
        result = self._run_now(call, stream, device)
        if TIMELINE.is_race_checked:
            with LOCK:
                stream.submit(PerformedCall(call.title, call.patches(tensors_in(result))))
                if is_late or len(gpus) > 1 or self._waits(arguments):
                    stream.synchronize()
        return result

    def _waits(self, arguments: Any) -> bool:
        """Whether the host does, on a GPU."""
        if self._name == "copy_":
            return arguments[0].is_cpu != arguments[1].is_cpu and _copy_waits(*arguments)
        if self._name.startswith("index."):
            return any(each.dtype == torch.bool for each in tensors_in(arguments[1]))
        return self._may_wait

    def _tell_of_wait(self, arguments: Any) -> None:
        """As `torch.cuda.set_sync_debug_mode` asks."""
        if self._name == "copy_":
            target, source, *is_non_blocking = arguments
            if any(is_non_blocking) or not (target.is_cpu or source.is_cpu):
                return
        if self._name.startswith("index") and all(each.dtype != torch.bool for each in tensors_in(arguments[1])):
            return
        if internals.sync_debug_mode() == _WAIT_IS_ERROR:
            raise RuntimeError("called a synchronizing CUDA operation")
        warnings.warn("called a synchronizing CUDA operation", stacklevel=1)

    def _gpu_among(self, devices: list[Any], keywords: dict[str, Any]) -> Any:
        for device in devices:
            if device.index is not None:
                return device
        index = torch.device(keywords.get("device") or "cuda").index
        return torch.device("cuda", internals.current_device() if index is None else index)

    def _refuse_other_devices(self, device: Any, given: dict[str, Any]) -> None:
        on_host = _MAY_BE_ON_HOST.get(self._name.partition(".")[0], ())
        for argument in self._kernel.arguments:
            for tensor in tensors_in(given.get(argument.name)):
                is_scalar = not tensor.dim() and not argument.is_written
                if tensor.device != device and not (tensor.is_cpu and (is_scalar or argument.name in on_host)):
                    raise RuntimeError(
                        "Expected all tensors to be on the same device, but found at least two devices, "
                        f"{device} and {tensor.device}! (argument '{argument.name}' of aten::{self._name})"
                    )

    def _run_now(self, call: OperatorCall, stream: Stream, device: Any) -> Any:
        try:
            stream.perform(call)
        except RuntimeError as error:
            # An `out` of another size must grow, and a view of the device's memory cannot.
            if "not resizable" not in str(error) or not call.written:
                raise
            call.replace(call.written, lambda view: view.new_empty(0))
            stream.perform(call)
        if not call.written and isinstance(call.result, torch.Tensor):
            return tensors.on_device(call.result, device)
        for view in call.written:
            _keep_shape(call.originals[id(view)], view)
        in_place = {id(view): call.originals[id(view)] for view in call.written}
        return mapped(
            lambda each: in_place[id(each)] if id(each) in in_place else tensors.on_device(each, device), call.result
        )


def _current_stream(device: Any) -> Stream:
    stream = allocator.find_stream(DEVICES[device.index], internals.current_stream(device.index))
    stream.context.check()
    return stream


def _copy_waits(target: Any, source: Any, is_non_blocking: bool = False) -> bool:
    """Between devices it does, unless it is told not to and the other side is pinned memory."""
    on_host = target if target.is_cpu else source
    return not (is_non_blocking and on_host.is_cpu and SPACE.find(on_host.data_ptr()))


def _keep_shape(tensor: Any, view: Any) -> None:
    """If the operator has given its `out` another shape, or new memory."""
    if view is tensor:
        return
    if view.untyped_storage().resizable():
        source = view if tensors.range_of(view, False).size == view.nbytes else view.contiguous()
        if view.numel() or view.shape != tensor.shape:
            tensor.resize_(view.numel()).as_strided_(view.shape, source.stride())
            allocator.describe(tensor).copy_(source)
    elif view.shape != tensor.shape or view.stride() != tensor.stride():
        tensor.as_strided_(view.shape, view.stride())


def _drawing(generator: Any, device: Any, elements: int | None, is_captured: bool) -> Callable[[], Any]:
    """Without `elements`, a CPU generator follows from the CUDA one. A graph draws anew on each replay."""
    generator = generator or torch.cuda.default_generators[device.index]
    if generator.device.type != "cuda":
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")

    def draw() -> Any:
        seed, offset = generator.initial_seed(), generator.get_offset()
        threads, turns = random_values.grid_for(1 if elements is None else elements, DEVICES[device.index].gpu)
        generator.set_offset(offset + turns * random_values.WORDS)
        if elements is None:
            return torch.Generator("cpu").manual_seed(hash((seed, offset)))
        return random_values.Draw(seed, offset, threads)

    if is_captured:
        return draw
    drawn = draw()
    return lambda: drawn


def stand_in(name: str) -> Callable[..., Any]:
    """Most operators are never called, so each is looked at when it first is."""
    made = functools.cache(lambda: StandIn(name).call)
    return internals.plainly(lambda *arguments, **keywords: made()(arguments, keywords))
