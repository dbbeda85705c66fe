import numbers
import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ptxlab._api.module import Module
from ptxlab._device.contexts import CudaContext
from ptxlab._device.devices import CudaDevice
from ptxlab._engine import gpus
from ptxlab._engine.hot.forcing import MOST_THREADS, read_tier
from ptxlab._engine.launch import Options, cores
from ptxlab._engine.memory import DEFAULT_HEAP_BYTES, LARGEST_HEAP_BYTES, Heap
from ptxlab._engine.program import preparing
from ptxlab._errors import LaunchError, SetupError
from ptxlab._ptx import limits
from ptxlab._ptx.source import TILE_MAGIC, Source, check_size, decode
from ptxlab._tools import settings
from ptxlab._validate.module import JudgedModule, overlook, refuse, warn

SourceLike = str | bytes | bytearray | memoryview | os.PathLike[str]


class Device:
    """An emulated GPU.

    gpu: an architecture such as "sm_90" or a name such as "h100". By default, the oldest that runs each module.
    threads: how many host threads run blocks. By default, one for each core that this process may use.
    checks: any of "race", "init", "sync" and "nan". A launch raises `Hazard` for what they find.
    seed: shuffles the order of lanes, warps, blocks and completions, in the same way for the same number.
    suppress: hazards to leave out, as a file's path or a list of its lines.
    timeout: the seconds after which a launch raises `Timeout`.
    heap_size: the bytes that device `malloc` can hand out.
    tier: 1 never fuses a kernel, and 2 fuses each at once. By default, one is fused when that pays.
    strict: refuse, at `load`, a module that ptxas would refuse. Otherwise one whose meaning is plain runs, with an
        `InvalidPtxWarning`, and each function is looked at only when it is first needed.
    """

    __module__ = "ptxlab"

    def __init__(
        self,
        gpu: str | None = None,
        threads: int | None = None,
        checks: Iterable[str] = (),
        seed: int | None = None,
        timeout: float | None = None,
        *,
        heap_size: int = DEFAULT_HEAP_BYTES,
        suppress: settings.Rules = (),
        tier: int | None = None,
        strict: bool = False,
    ) -> None:
        if not isinstance(strict, bool):
            raise SetupError(f"strict must be True or False, not {strict!r}")
        self._is_strict = strict
        if not isinstance(gpu, str | None):
            raise SetupError(f"gpu must be a name such as 'sm_90' or 'h100', not {gpu!r}")
        if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout > 0):
            raise SetupError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self._watched = settings.read(checks, seed, suppress)
        self._gpu = None if gpu is None else gpus.find(gpu)
        self._heap_size = _in_range("heap_size", heap_size, 0, LARGEST_HEAP_BYTES)
        threads = cores() if threads is None else _in_range("threads", threads, 1, MOST_THREADS)
        self._options = Options(threads, None if timeout is None else float(timeout), tier=read_tier(tier))
        self._loads_once = False
        if tier == 2 and self._watched.watcher():
            raise SetupError("checks and seeds need tier 1, so they cannot be combined with tier=2")

    @cached_property
    def _heap(self) -> Heap:
        return Heap(self._heap_size)

    def load(self, source: SourceLike, *, nvrtc_options: Sequence[str] = ()) -> Module:
        """Load a `.ptx` or `.cu` file, PTX as text or bytes, or Tile IR."""
        if isinstance(nvrtc_options, str) or not all(isinstance(option, str) for option in nvrtc_options):
            raise SetupError("nvrtc_options must be a list of strings, such as ['-DN=4']")
        text, is_assembled = self._read(source, nvrtc_options)
        module = JudgedModule(text, overlook if is_assembled else refuse if self._is_strict else warn)
        if self._is_strict:
            with preparing():
                module.judge_all()
        gpu = self._gpu or gpus.of_architecture(module.target.sm)
        if not module.target.runs_on(gpu.sm):
            raise module.source.error(
                LaunchError, f"code for {module.target} does not run on {gpu}", module.target_line
            )
        context = CudaContext(CudaDevice(gpu, self._options, self._watched))
        context.heap = self._heap
        return Module(context, module)

    def _read(self, source: SourceLike, nvrtc_options: Sequence[str]) -> tuple[Source, bool]:
        """The text, and whether it comes out of a cubin."""
        is_path = isinstance(source, os.PathLike) or (isinstance(source, str) and _looks_like_path(source))
        if not is_path and not isinstance(source, str | bytes | bytearray | memoryview):
            raise SetupError(f"the source must be a path, or PTX as text or bytes, not {type(source).__name__}")
        path = Path(os.fsdecode(source)) if is_path and isinstance(source, str | os.PathLike) else None
        if path and path.suffix.lower() == ".cu":
            from ptxlab._toolkit.nvrtc import compile_cuda

            text = decode(_contents(path), str(path))
            return Source(
                compile_cuda(text, path, self._gpu and self._gpu.sm, nvrtc_options, self._loads_once),
                f"{path} (as PTX)",
            ), False
        if nvrtc_options:
            raise SetupError("nvrtc_options apply only to a .cu file")
        data = _contents(path) if path else source if isinstance(source, str) else bytes(source)  # type: ignore[arg-type]
        if isinstance(data, bytes) and data.startswith(TILE_MAGIC):
            from ptxlab._api import tile_ir

            return Source(tile_ir.to_ptx(data, self._gpu and self._gpu.sm), f"{path or '<Tile IR>'} (as PTX)"), True
        return Source(data, str(path or "<ptx>")), False

    def __repr__(self) -> str:
        return f"<ptxlab.Device {self._gpu or 'for any target'}, {self._options.threads} threads>"


def load(
    source: SourceLike,
    gpu: str | None = None,
    threads: int | None = None,
    checks: Iterable[str] = (),
    seed: int | None = None,
    timeout: float | None = None,
    *,
    heap_size: int = DEFAULT_HEAP_BYTES,
    nvrtc_options: Sequence[str] = (),
    suppress: settings.Rules = (),
    tier: int | None = None,
    strict: bool = False,
) -> Module:
    """Load a module on a `Device` of its own."""
    device = Device(
        gpu, threads, checks, seed, timeout, heap_size=heap_size, suppress=suppress, tier=tier, strict=strict
    )
    return device.load(source, nvrtc_options=nvrtc_options)


def _looks_like_path(text: str) -> bool:
    return 0 < len(text) < 4096 and not any(mark in text for mark in ("\n", "\r", "\0", ".version ", ".version\t"))


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            check_size(os.fstat(file.fileno()).st_size, str(path))
            # A pipe has no size, so stop reading just beyond the limit.
            return file.read(limits.SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _in_range(name: str, value: object, lowest: int, highest: int) -> int:
    if not isinstance(value, numbers.Integral) or not lowest <= int(value) <= highest:
        raise SetupError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}")
    return int(value)
