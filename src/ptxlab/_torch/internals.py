"""All that ptxlab uses of PyTorch's private names. It imports nothing of the engine, since `import torch` runs it."""

import functools
import importlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from ptxlab._errors import SetupError

TESTED = ("2.14", "2.13")
CPU = torch.device("cpu")
_C: Any = torch._C
_HOOKS = """
    _cuda_init _cuda_customAllocator _cuda_changeCurrentAllocator _cuda_getCurrentRawStream _cuda_getDevice
    _construct_storage_from_data_pointer _dispatch_get_registrations_for_dispatch_key
    _dispatch_get_computed_kernel_for_dispatch_key _ExcludeDispatchKeyGuard _set_cudnn_enabled DisableTorchFunction
    _dispatch_has_kernel_for_dispatch_key
""".split()
_HOST_KEYS = (
    "CPU",
    "SparseCPU",
    "SparseCsrCPU",
    "NestedTensorCPU",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)


def before_cuda_starts(install: Callable[[], None]) -> None:
    start = _C._cuda_init

    def install_and_start() -> None:
        if missing := [name for name in _HOOKS if not hasattr(_C, name)]:
            problem = f"ptxlab needs torch._C.{missing[0]}, which PyTorch {torch.__version__} lacks"
            raise SetupError(f"{problem}: {_advice()}")
        if ".".join(torch.__version__.split(".")[:2]) not in TESTED:
            warnings.warn(f"ptxlab has not been tested with PyTorch {torch.__version__}: {_advice()}", stacklevel=1)
        # Without a device this raises PyTorch's own error, before anything has been changed.
        if torch.cuda.is_available():
            install()
            _C._cuda_init = start
        start()

    _C._cuda_init = install_and_start


def _advice() -> str:
    return f"it is tested with {' and '.join(TESTED)}"


def keep_cudnn_off() -> None:
    """Whatever the program sets. PyTorch then uses its own operators."""
    _C._set_cudnn_enabled(False)
    _C._set_cudnn_enabled = vars(type(torch.backends.cudnn))["enabled"].setter = lambda is_enabled: None


def adapt_inductor(benchmarking: Any) -> None:
    """Its candidates run once each, where it would time hundreds of runs."""

    def run_once(self: object, call: Callable[[], object], *options: object, **more: object) -> float:
        call()
        return 1.0

    for each in vars(benchmarking).values():
        if isinstance(each, type) and "benchmark_gpu" in vars(each):
            each.benchmark_gpu = run_once  # type: ignore[attr-defined]


def adapt_graph_trees(trees: Any) -> None:
    """Their graphs share memory by checkpoints of the caching allocator. Here each graph keeps its own."""
    importlib.import_module("torch._inductor.config").triton.slow_path_cudagraph_asserts = False
    free = _C._free_And_Remove_DeleterFn
    _C._free_And_Remove_DeleterFn = lambda storage: _C._has_Standard_Deleter(storage) and free(storage)
    _C._cuda_getCheckpointState = lambda *arguments: object()
    _C._cuda_setCheckpointPoolState = _C._cuda_cudaCachingAllocator_raw_delete = lambda *arguments: None
    _C._cuda_isHistoryEnabled = lambda: False
    _keep_inputs(trees)


def _keep_inputs(trees: Any) -> None:
    """A tree frees a graph's inputs, and counts on the caching allocator to keep their addresses for it."""
    allocate = trees.CUDAGraphNode._allocate_and_copy_recording_inputs

    def allocate_and_keep(node: Any, inputs: list[Any]) -> Any:
        made = allocate(node, inputs)
        for index in node.non_static_input_idx:
            if isinstance(made[index], torch.Tensor):
                importlib.import_module("ptxlab._torch.allocator").keep_for(node, made[index])
        return made

    trees.CUDAGraphNode._allocate_and_copy_recording_inputs = allocate_and_keep


def use_allocator(allocate: int, free: int, record_stream: int) -> None:
    """The addresses of C functions."""
    allocator = _C._cuda_customAllocator(allocate, free)
    allocator.set_record_stream_fn(record_stream)
    _C._cuda_changeCurrentAllocator(allocator)


def answer_statistics(
    statistics: Callable[[int], object], reset_peaks: Callable[[int], None], reset_totals: Callable[[int], None]
) -> None:
    """An allocator that is plugged in has none of its own."""
    _C._cuda_memoryStats = _C._accelerator_getDeviceStats = statistics
    _C._cuda_resetPeakMemoryStats = _C._accelerator_resetPeakStats = reset_peaks
    _C._cuda_resetAccumulatedMemoryStats = _C._accelerator_resetAccumulatedStats = reset_totals


def replace_sleep(sleep: Callable[[int], None]) -> None:
    _C._cuda_sleep = sleep


def current_device() -> int:
    return int(_C._cuda_getDevice())


def current_stream(device: int) -> int:
    return int(_C._cuda_getCurrentRawStream(device))


def storage_at(address: int, size: int) -> Any:
    """On the host. It owns nothing, and cannot grow."""
    return _C._construct_storage_from_data_pointer(address, CPU, size)


def with_lazy_bits_of(model: Any, tensor: Any) -> Any:
    """A conjugate or a negation that has yet to be applied."""
    tensor = tensor.conj() if model.is_conj() else tensor
    return torch._neg_view(tensor) if model.is_neg() else tensor


@functools.cache
def _keys_above_kernels() -> Any:
    keys = _C.DispatchKeySet(_C.DispatchKey.AutogradFunctionality)
    for name in ("AutogradOther", "ADInplaceOrView", "AutocastCPU", "AutocastCUDA", "Python", "PythonTLSSnapshot"):
        keys = keys.add(getattr(_C.DispatchKey, name))
    return keys


def plainly(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, out of sight of autograd, autocast, the program's modes and torch.compile's tracing."""
    set_tracer, exclude, keys = _C._dynamo.eval_frame.set_eval_frame, _C._ExcludeDispatchKeyGuard, _keys_above_kernels()

    def call(*arguments: Any, **keywords: Any) -> Any:
        tracer = set_tracer(None)
        try:
            with exclude(keys), _C.DisableTorchFunction():
                return function(*arguments, **keywords)
        finally:
            set_tracer(tracer)

    _C._dynamo.eval_frame.set_code_exec_strategy(call.__code__, _never_traced())
    return call


@functools.cache
def _never_traced() -> Any:
    frames = _C._dynamo.eval_frame
    return frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)


def operators_of(key: str) -> Iterator[str]:
    """Such as `add.Tensor`: those of aten that have a kernel for this dispatch key."""
    names = _C._dispatch_get_registrations_for_dispatch_key(key)
    return (name.removeprefix("aten::") for name in names if name.startswith("aten::"))


def has_host_kernel(name: str) -> bool:
    return any(_C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", key) for key in _HOST_KEYS)


def cuda_kernel(name: str) -> Callable[..., Any]:
    """PyTorch's own, which goes on working after it has been replaced."""
    kernel = _C._dispatch_get_computed_kernel_for_dispatch_key(f"aten::{name}", _C.DispatchKey.CUDA)
    return functools.partial(kernel.call_boxed, _C.DispatchKeySet(_C.DispatchKey.CUDA))


def decomposition(operator: Any) -> Callable[..., Any] | None:
    table: dict[Any, Callable[..., Any]] = importlib.import_module("torch._decomp").decomposition_table
    return table.get(operator)


class SchemaArgument(NamedTuple):
    name: str
    is_tensor: bool
    """Or an optional one, but no list."""
    is_written: bool


def overload(name: str) -> Any:
    packet, _, variant = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), variant or "default")


def returns_nothing(operator: Any) -> bool:
    return not operator._schema.returns


def sync_debug_mode() -> int:
    return int(_C._cuda_get_sync_debug_mode())


def bare_call(operator: Any) -> Callable[..., Any]:
    call: Callable[..., Any] = operator._op
    return call


def arguments_of(operator: Any) -> list[SchemaArgument]:
    return [
        SchemaArgument(
            each.name,
            str(each.type) in ("Tensor", "Optional[Tensor]"),
            bool(each.alias_info and each.alias_info.is_write),
        )
        for each in operator._schema.arguments
    ]
